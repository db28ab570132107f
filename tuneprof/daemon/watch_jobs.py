"""The jobs by which the daemon keeps up with the host: the survey, and the check for drift."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence

from tuneprof.commands import access, unattended
from tuneprof.daemon import metrics
from tuneprof.engine import briefing, session, verify
from tuneprof.engine.context import Context
from tuneprof.engine.results import Setting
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
    cursor: str  # the last sighting that has become an event
    idle_paths: list[str]
    serial: int  # of the state for which those are idle


def survey(context: Context, after: int | None) -> Survey:
    """`after` is the last transaction logged; None means none of this boot."""
    unattended.tolerate_bad_config(context)
    state = context.read_state()
    with store.reading(context.host) as journal:
        finished = journal.finished_after(after or 0, context.host.boot_id) if journal else []
    if context.config.metrics_file and not state.unfinished:
        _write_metrics(context, state, verify.check(context, context.stored_winning(state), state))
    return Survey(
        context.config.drift_interval,
        context.config.repair,
        context.config.watch_writes,
        _watches(context, state),
        access.transactions(context, finished, for_root=False),
        tuple(
            each
            for each in context.warnings()
            if each.source.file.endswith(("tuneprof.conf", ".prom"))
        ),
    )


def _watches(context: Context, state: State) -> list[str]:
    sections: Sequence[Section] = ()
    with contextlib.suppress(ProfileError):  # the next hotplug or check reports it
        sections = context.stored_profile(state.layers).sections if state.layers else ()
    return briefing.watches(context, state, sections)


def check(context: Context, spare: Sequence[str], after_writes: bool = False) -> Check:
    """Under the lock, or a change under way would look like drift."""
    from tuneprof.commands import drift

    unattended.tolerate_bad_config(context)
    with session.writing(context) as writer:
        witness = drift.opened(context, writer.state, writer.journal)
        serial = writer.state.serial
        is_idle = after_writes and not any(each.managed for each in witness.new)
        if is_idle or (after_writes and not context.config.drift_interval):
            cursor = drift.save(context, witness, has_looked=False).cursor
            return Check(None, [], (), cursor, sorted(witness.idle_paths), serial)
        winning = context.stored_winning(writer.state)
        witness.look(winning)
        log = drift.save(context, witness, has_looked=True)
        found = unattended.check_drift(writer, winning, spare)
        context.findings.warnings = [
            w for w in context.findings.warnings if w.source.file == "drift"
        ]
        if context.config.metrics_file:
            _write_metrics(context, writer.state, found.settings)
    drifted = drift.with_writers(found.drifted, drift.writers_in(log))
    shown = list(access.shown(context, drifted, for_root=False))
    return Check(
        shown, found.repaired, context.warnings(), log.cursor, sorted(witness.idle_paths), serial
    )


def _write_metrics(context: Context, state: State, settings: Sequence[Setting]) -> None:
    with store.reading(context.host) as journal:
        outcome = journal.newest_outcome() if journal else None
    path = context.config.metrics_file
    try:
        context.host.replace_file(path, metrics.render(state, settings, outcome, int(time.time())))
    except OSError as error:
        context.findings.warn(
            Problem(Source(path), f"cannot write the metrics: {reason_of(error)}")
        )
