"""The jobs by which the daemon keeps up with the host: the survey, and the check for drift."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Mapping, Sequence

from tuneprof.commands import access, unattended
from tuneprof.daemon.jobs import metrics, unreached
from tuneprof.engine import briefing, loading, verify
from tuneprof.engine.context import Context
from tuneprof.engine.locking import writing
from tuneprof.engine.results import Setting
from tuneprof.engine.wanted import Wanted, stored
from tuneprof.errors import Problem, ProfileError, Source, reason_of
from tuneprof.journal import store
from tuneprof.journal.history import Transaction
from tuneprof.journal.state import State
from tuneprof.plugin import Section
from tuneprof.tuples import NamedTuple


class Survey(NamedTuple):
    """What the daemon needs to know after any change."""

    drift_interval: int
    repair: bool
    watch_writes: bool
    watches: list[str]
    transactions: list[Transaction]  # those that it has not logged yet
    warnings: tuple[Problem, ...]


class Check(NamedTuple):
    drifted: list[Setting] | None  # None if no write had touched a managed setting
    repaired: list[str]
    warnings: tuple[Problem, ...]
    cursor: str  # the last observed write that has become an event
    idle_paths: list[str]
    serial: int  # of the state for which those are idle
    unreached: Sequence[str] = ()  # they differ, but hotplug may still come to them


def survey(context: Context, after: int | None) -> Survey:
    """`after` is the last transaction logged; None means none of this boot."""
    state = context.read_state()
    with store.reading(context.host) as journal:
        finished = journal.finished_after(after or 0, context.host.boot_id) if journal else []
    if context.config.metrics_file and not state.unfinished:
        wanted = stored(context, state)
        settings = verify.check_all(context, wanted.wants, state)
        waiting = unreached.never_tuned(context, state, wanted.wants)
        _write_metrics(context, state, wanted, settings, waiting)
    return Survey(
        context.config.drift_interval,
        context.config.repair,
        context.config.watch_writes,
        _watches(context, state),
        access.transactions(context, finished, for_root=False),
        context.warnings(*context.config_warnings()),
    )


def _watches(context: Context, state: State) -> list[str]:
    sections: Sequence[Section] = ()
    with contextlib.suppress(ProfileError):  # the next hotplug or check reports it
        sections = loading.stored(context, state.stack).stack.sections
    return briefing.watches(context, state, sections)


def check(
    context: Context,
    spare: Sequence[str],
    after_writes: bool = False,
    has_lost_writes: bool = False,
    arriving: Sequence[str] | None = None,
    devices: Mapping[str, int] | None = None,
    reached: Sequence[str] = (),
) -> Check:
    """Looks for drift. It takes the lock, or a change under way would look like drift.

    `arriving` has the devices that hotplug has still to see, and is None if it has no work left.
    The settings in `reached` are judged whatever is arriving.
    """
    from tuneprof.commands import drift

    with writing(context) as session:
        if store.published_serial(context.host) < session.state.serial:
            session.publish(session.state)  # Other users have nothing else to go by.
        recorder = drift.opened(context, session.state, session.journal)
        serial = session.state.serial
        is_idle = after_writes and not (has_lost_writes or any(e.managed for e in recorder.new))
        if is_idle or (after_writes and not context.config.drift_interval):
            cursor = drift.save(context, session.journal, recorder, None).cursor
            return Check(None, [], (), cursor, sorted(recorder.idle_paths), serial)
        state, events = session.state, recorder.log.events
        wanted = stored(context, state)
        winning = wanted.wants
        waiting = unreached.never_tuned(context, state, winning)
        waiting |= unreached.being_set_up(context, state, winning, events, arriving, devices or {})
        waiting.difference_update(reached)
        recorder.look({id: want for id, want in winning.items() if id not in waiting})
        settings = verify.check_all(context, winning, state)
        log = drift.save(context, session.journal, recorder, drift.Look(wanted, settings, waiting))
        found = unattended.check_drift(session, wanted, settings, {*spare, *waiting})
        if context.config.metrics_file:
            _write_metrics(context, session.state, wanted, found.settings, waiting)
    drifted = [setting for setting in found.drifted if setting.id not in waiting]
    shown = drift.with_writers(access.shown(context, drifted, False), drift.writers_in(log))
    own = ("drift", context.config.metrics_file)
    warnings = tuple(warning for warning in context.warnings() if warning.source.file in own)
    return Check(
        shown, found.repaired, warnings, log.cursor, sorted(recorder.idle_paths), serial
    )._replace(unreached=[setting.id for setting in found.drifted if setting.id in waiting])


def _write_metrics(
    context: Context,
    state: State,
    wanted: Wanted,
    settings: Sequence[Setting],
    waiting: Collection[str],
) -> None:
    from tuneprof.commands import hugepages

    account = hugepages.report(context, wanted)
    settings = [
        s._replace(status="pending") if s.status == "drift" and s.id in waiting else s
        for s in (*settings, *account.pending)
    ]
    with store.reading(context.host) as journal:
        outcome = journal.newest_outcome() if journal else None
    path, failed = context.config.metrics_file, verify.failures(context, state)
    try:
        text = metrics.render(state, settings, failed, outcome, int(time.time()))
        context.host.replace_file(path, text + metrics.of_huge_pages(account.pools))
    except OSError as error:
        context.findings.warn(
            Problem(Source(path), f"cannot write the metrics: {reason_of(error)}")
        )
