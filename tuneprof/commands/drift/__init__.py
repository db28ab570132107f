"""drift: who wrote a setting, and when."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from tuneprof import paths, times
from tuneprof.commands.drift import episodes
from tuneprof.commands.drift.origins import with_origins
from tuneprof.commands.drift.recorder import DriftRecorder
from tuneprof.engine import audit_trail, naming, verify
from tuneprof.engine.context import Context, unfinished_warning
from tuneprof.engine.results import Setting
from tuneprof.engine.wanted import Wanted, in_force
from tuneprof.errors import (
    BusyError,
    JournalError,
    NotPermittedError,
    Problem,
    Source,
    UsageError,
    reason_of,
)
from tuneprof.host import Host, files, observed_writes, watch_log
from tuneprof.journal import drift_log, store
from tuneprof.journal import state as states
from tuneprof.journal.drift_log import DriftLog, Event, Gap
from tuneprof.journal.periods import DIFFERENCES
from tuneprof.journal.state import State
from tuneprof.journal.timeline import Timeline
from tuneprof.plugin import Want
from tuneprof.tuples import NamedTuple

if TYPE_CHECKING:
    from tuneprof.journal.database import Journal


class Drift(NamedTuple):
    events: tuple[Event, ...]  # oldest first
    watch: str | None  # what keeps the daemon from naming writers
    warnings: tuple[Problem, ...]
    gaps: tuple[Gap, ...] = ()  # the times in which writes may have left no event


class Look(NamedTuple):
    """A comparison of every managed setting."""

    wanted: Wanted
    settings: Sequence[Setting]
    unreached: Collection[str]  # Hotplug may still come to these, so they are not judged.


def drift(
    context: Context, setting: str | None = None, since: str | None = None, everything: bool = False
) -> Drift:
    moment = "" if since is None else times.parse(since)
    state, log, warnings = brought_up_to_date(context)
    events = log.events if setting is None else _about(context, state, setting, log.events)
    chosen = (e for e in events if e.time >= moment and (e.managed or everything))
    gaps = (
        gap
        for gap in (*log.gaps, *_absences(context.host))
        if gap.until >= moment and (everything or gap.reason != drift_log.DROPPED_UNMANAGED)
    )
    return Drift(
        tuple(sorted(chosen, key=lambda e: e.time)),
        context.host.watch_lacks(),
        context.warnings(*warnings),
        tuple(sorted(gaps)),
    )


def brought_up_to_date(context: Context) -> tuple[State, DriftLog, list[Problem]]:
    """Look at the host as the daemon's check does, and store what is found if that is allowed."""
    with contextlib.ExitStack() as closing:
        may_save = False
        if context.host.exists(paths.JOURNAL):
            with contextlib.suppress(BusyError, NotPermittedError):
                closing.enter_context(store.locked(context.host, patience=3))
                may_save = True
        state = context.read_state()
        warnings, look = unfinished_warning(state), None
        journal = _journal(context, closing)
        recorder = opened(context, state, journal)
        if not state.unfinished:
            recorder.look((wanted := in_force(context, state)).wants)
            warnings += (w for w in wanted.warnings if w.source.file == "journal")
            # Only the daemon knows whether hotplug is still to come to a new device.
            new = wanted.wants.keys() - state.records.keys() - state.shortfalls.keys()
            look = Look(wanted, verify.check_all(context, wanted.wants, state), new)
        log = save(context, journal, recorder, look) if may_save else _full_log(context, recorder)
    return state, log, warnings


def _absences(host: Host) -> Sequence[Gap]:
    gaps: Sequence[Gap] = ()
    now = None if host.exists(paths.WAKE) else time.time()
    for since, until in watch_log.absences(watch_log.read(host.root or ""), now):
        gap = Gap(times.stored(since), times.stored(until), watch_log.NOT_RUNNING)
        gaps = drift_log.with_gap(gaps, gap)
    return gaps


def _about(
    context: Context, state: State, setting: str, events: Sequence[Event]
) -> tuple[Event, ...]:
    ids: set[str] = set()
    try:
        ids = {knob.id for knob in naming.knobs_named(setting, context.registry, state)}
    except UsageError:  # Its device may have gone.
        if not any(fnmatchcase(event.name, setting) for event in events):
            raise
    return tuple(e for e in events if e.setting in ids or fnmatchcase(e.name, setting))


def _journal(context: Context, closing: contextlib.ExitStack) -> Journal | None:
    with contextlib.suppress(NotPermittedError):
        return closing.enter_context(store.reading(context.host))
    return None


def opened(context: Context, state: State, journal: Journal | None) -> DriftRecorder:
    """Make a recorder with the stored events, and with those that the daemon has seen since."""
    host = context.host
    try:
        log = drift_log.read(host)
    except ValueError as error:
        context.findings.warn(Problem(Source("drift"), str(error), "earlier events are left out"))
        log = DriftLog(boot_id=host.boot_id)
    recorder = DriftRecorder(context, state, journal, log)
    with contextlib.suppress(OSError):
        recorder.take(
            observed_writes.parse(files.read_bytes(host.real(paths.OBSERVED_WRITES)), log.cursor)
        )
    return recorder


def _full_log(context: Context, recorder: DriftRecorder) -> DriftLog:
    recorder.new = with_origins(context, recorder.new)
    return recorder.log


def save(
    context: Context, journal: Journal | None, recorder: DriftRecorder, look: Look | None
) -> DriftLog:
    """Store the events, and put them and the look on the timeline. The caller holds the lock."""
    log, host = _full_log(context, recorder), context.host
    try:
        if journal:
            _note(context, Timeline(journal, host.boot_id), recorder, look)
        if recorder.has_news:
            drift_log.write(host, log)
        if look:
            files.replace(host.real(paths.DRIFT_LOOKED), str(states.boot_clock()), durable=False)
    except (OSError, JournalError) as error:
        context.findings.warn(Problem(Source("drift"), f"cannot save events: {reason_of(error)}"))
    return log


def _note(context: Context, timeline: Timeline, recorder: DriftRecorder, look: Look | None) -> None:
    episodes.note_losses(timeline, recorder.losses)
    episodes.note_moves(timeline, recorder.moves, recorder.new)
    if look:
        audit_trail.note_tuning(timeline, context, look.wanted)
        lasting = (id for kind in DIFFERENCES for id in timeline.open(kind))
        judged = set(lasting).difference(look.unreached)
        settings = (setting for setting in look.settings if setting.id not in look.unreached)
        audit_trail.note_settings(timeline, context, look.wanted.state, settings, judged, {})
    timeline.save()


def writers_in(log: DriftLog) -> dict[str, str]:
    """Say for each setting who gave it the value that it has, where that is known."""
    moves = {
        e.setting: e
        for e in log.events
        if e.setting in log.seen and (e.old != e.new or e.new is None)
    }
    return {
        id: f"{event.writer} at {times.local(event.time)}"
        + (f", from {event.origin}" if event.origin else "")
        for id, event in moves.items()
        if event.writer and event.managed
    }


def with_writers(settings: Sequence[Setting], known: Mapping[str, str]) -> list[Setting]:
    def with_writer(setting: Setting) -> Setting:
        if setting.status != "drift" or setting.id not in known:
            return setting
        writer = known[setting.id]
        note = "; ".join(filter(None, (setting.note, f"written by {writer}")))
        return setting._replace(writer=writer, note=note)

    return list(map(with_writer, settings))


def attributed(
    context: Context, state: State, winning: Mapping[str, Want], settings: Sequence[Setting]
) -> list[Setting]:
    """Name the writer of each drifted value that is not tuneprof's own. Nothing is saved."""
    moved = {
        id: winning[id]
        for id in (setting.id for setting in settings if setting.status == "drift")
        if id in state.records
        and id in winning
        and context.live(winning[id].knob).value != state.records[id].read_back
    }
    if not moved or state.unfinished:
        return list(settings)
    with contextlib.ExitStack() as closing:
        recorder = opened(context, state, _journal(context, closing))
        recorder.look(moved)
        known = writers_in(_full_log(context, recorder))
    return with_writers(settings, {id: text for id, text in known.items() if id in moved})
