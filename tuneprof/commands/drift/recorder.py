"""Turns the writes that the daemon observed, and a fresh look at the host, into events."""

from __future__ import annotations

import contextlib
import math
import re
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tuneprof import cpulist, times
from tuneprof.commands.drift.episodes import Move
from tuneprof.engine import audit_trail, describe, verify
from tuneprof.engine.context import Context
from tuneprof.engine.wanted import in_force
from tuneprof.errors import BadValueError
from tuneprof.host.observed_writes import Loss, ObservedWrite
from tuneprof.journal import drift_log
from tuneprof.journal import state as states
from tuneprof.journal.drift_log import DriftLog, Event, Gap, Seen
from tuneprof.journal.public import HIDDEN
from tuneprof.journal.state import State
from tuneprof.plugin import FileKnob, Knob, Want
from tuneprof.plugin.knob import MissingKnob, Unsupported
from tuneprof.values import Goal

if TYPE_CHECKING:
    from tuneprof.journal.database import Journal

_FRESH = 60  # seconds for which the live value still says what a write did
_AS_IT_WAS = "it had the same value when it was read; if it changed, it was put back at once"
_SAME_AFTER_A_BOOT = ("/proc/sys/", "/sys/kernel/", "/sys/module/", "/sys/devices/system/")


def _without_doubtful_texts(notes: Sequence[ObservedWrite | Loss]) -> list[ObservedWrite]:
    """Drop the text of each file read while writes were lost: it may be another writer's."""
    writes, lost_since = [], math.inf
    for note in reversed(notes):
        if isinstance(note, Loss):
            lost_since = note.since
        else:
            writes.append(note._replace(text=None) if note.time > lost_since else note)
    return writes[::-1]


class DriftRecorder:
    """Collects events. With no journal, it cannot tell what tuneprof itself has written."""

    def __init__(
        self, context: Context, state: State, journal: Journal | None, log: DriftLog
    ) -> None:
        self._context, self._state, self._journal = context, state, journal
        self._log, self._seen, self._cursor = log, dict(log.seen), log.cursor
        self._gaps = log.gaps
        self.new: list[Event] = []
        self.moves: list[Move] = []
        self.losses: list[Loss] = []
        self.idle_paths: set[str] = set()  # written, and no write to them can touch what is managed

    @property
    def log(self) -> DriftLog:
        events, gaps = drift_log.bounded([*self._log.events, *self.new], self._gaps)
        seen = {e.setting: self._seen[e.setting] for e in events if e.setting in self._seen}
        return self._log._replace(events=events, seen=seen, cursor=self._cursor, gaps=gaps)

    @property
    def has_news(self) -> bool:
        return bool(self.new) or self._gaps != self._log.gaps

    def take(self, notes: Sequence[ObservedWrite | Loss]) -> None:
        losses = [note for note in notes if isinstance(note, Loss)]
        self.losses += losses
        for loss in losses:
            gap = Gap(times.stored(loss.since), times.stored(loss.until), loss.reason)
            self._gaps = drift_log.with_gap(self._gaps, gap)
        lost_until = max((loss.until for loss in losses), default=0.0)
        writes = _without_doubtful_texts(notes)
        last = {write.path: write for write in writes}
        for write in writes:
            is_fresh = last[write.path] is write and abs(time.time() - write.time) < _FRESH
            is_fresh = is_fresh and write.time > lost_until
            self._record_write(write, is_fresh and write.boot_id == self._state.boot_id)
        if notes:
            self._cursor = notes[-1].id
        for path, write in last.items():
            knob = self._knob(write)
            if write.boot_id == self._state.boot_id and not (
                knob.id in self._state.records
                or self._also_moved(knob, self._value(knob, write, False))
            ):
                self.idle_paths.add(path)

    def look(self, winning: Mapping[str, Want]) -> None:
        """Record any difference that no observed write explains, as an unknown writer's."""
        context, now = self._context, times.now()
        newest = self._journal.next_number() - 1 if self._journal else 0
        uptime = audit_trail.last_look(context.host)
        looked = "" if uptime is None else times.stored(time.time() - states.boot_clock() + uptime)
        for id, want in winning.items():
            record, reading = self._state.records.get(id), context.live(want.knob)
            if not (
                record and want.goal and record.read_back is not None and reading.value is not None
            ):
                continue
            is_unchanged = reading.value == record.read_back
            is_beaten = is_unchanged and reading.in_force != record.read_back and not want.knob.lag
            has_drifted = is_beaten and verify.judge(want, reading, record)[0] == "drift"
            value = reading.in_force if has_drifted else reading.value
            if value == record.read_back and not (id in self._seen and self._journal):
                continue
            old, since = self._known(id, newest)
            if value != old and not want.knob.moves_by_itself(old or record.read_back, value or ""):
                self._add(want.knob, old, value, now, newest, since=max(since, looked) or None)

    def _record_write(self, write: ObservedWrite, is_fresh: bool) -> None:
        knob, moment = self._knob(write), times.stored(write.time)
        new = self._value(knob, write, is_fresh)
        fields: dict[str, Any] = {"writer": write.writer, "writes": write.writes}
        if write.boot_id != self._state.boot_id:
            managed = not write.is_unmanaged and knob.id in self._in_force
            self.new.append(
                self._event(knob, None, new, moment)._replace(managed=managed, **fields)
            )
            self._note_move(
                knob, write, None, new, self._in_force[knob.id].goal if managed else None
            )
            return
        old = self._known(knob.id, write.after)[0]
        note = _AS_IT_WAS if old == new and new is not None else ""
        if write.writer is None:
            note, fields["since"] = "too many writes came at once to name each writer", moment
        managed = self._was_managed(knob.id, write, new)
        self._add(knob, old, new, moment, write.after, managed=managed, note=note, **fields)
        self._note_move(knob, write, old, new, self._goal(knob) if managed else None)
        for other in self._also_moved(knob, new) if is_fresh else ():
            before = self._known(other.id, write.after)[0]
            after = self._context.live(other).value
            if after not in (before, None) and self._was_managed(other.id, write, after):
                fields["note"] = f"a side effect of a write to {knob.name}"
                self._add(other, before, after, moment, write.after, **fields)
                self._note_move(other, write, before, after, self._goal(other))

    def _goal(self, knob: Knob) -> Goal | None:
        return self._state.records[knob.id].goal

    def _note_move(
        self, knob: Knob, write: ObservedWrite, old: str | None, new: str | None, goal: Goal | None
    ) -> None:
        """Judge the newest event. It has no `goal` if the setting is not managed, or no longer."""
        if write.is_unmanaged or (old == new and new is not None):
            return
        is_right: bool | None = goal is None or None
        if goal and new is not None:
            # The goal may have changed since, so what tuneprof had left then counts too.
            journal, record = self._journal, self._state.records.get(knob.id)
            left = journal.last_write(knob.id, write.boot_id, write.after) if journal else None
            ours = {record and record.read_back, left and left.after}
            is_own = new in ours or any(v and knob.moves_by_itself(str(v), new) for v in ours)
            is_right = is_own or (knob.kind.meets(goal, new) and not self._has_lapsed(knob))
        wanted = HIDDEN if knob.is_private() else describe.shown_goal(knob, goal)
        self.moves.append(Move(write, len(self.new) - 1, is_right, wanted if goal else ""))

    def _has_lapsed(self, knob: Knob) -> bool:
        return knob.id in self._state.overrides and self._state.overrides[knob.id].has_lapsed()

    @cached_property
    def _in_force(self) -> Mapping[str, Want]:
        return in_force(self._context, self._state).wants

    def _was_managed(self, id: str, write: ObservedWrite, new: str | None) -> bool:
        record = self._state.records.get(id)
        if write.is_unmanaged or not (record and record.goal):
            return False
        # As udev's rules do for a new device, it may have given the value that tuneprof then found.
        journal, boot_id = self._journal, self._state.boot_id
        is_first = journal and not journal.last_write(id, boot_id, write.after)
        return not (
            is_first and journal and journal.last_write(id, boot_id) and record.original == new
        )

    def _also_moved(self, knob: Knob, new: str | None) -> Sequence[Knob]:
        with contextlib.suppress(OSError, Unsupported, ValueError):
            others = (*knob.parts(), *knob.disturbs(new or ""))
            return [e for e in others if e.id != knob.id and e.id in self._state.records]
        return ()

    def _known(self, id: str, after: int) -> tuple[str | None, str]:
        """Return the value that it had as of that transaction, and since when, if that is known."""
        seen, record, journal = self._seen.get(id), self._state.records.get(id), self._journal
        boot_id = self._state.boot_id
        write = journal.last_write(id, boot_id, after) if journal else None
        if seen and not (write and (write.transaction or 0) > seen.after):
            return seen.value, seen.time
        is_outdated = journal and journal.last_write(id, boot_id) != write
        if journal and id in self._state.overrides and (journal.newest_retuning() or 0) > after:
            is_outdated = True  # An accept takes a value over without a write.
        if journal and write:
            number = write.transaction or 0
            value = record.read_back if record and not is_outdated else write.after
            return value, journal.heads(number, number)[0].time
        return record.read_back if record and not is_outdated else None, ""

    def _add(
        self,
        knob: Knob,
        old: str | None,
        new: str | None,
        moment: str,
        after: int,
        **fields: Any,
    ) -> None:
        self.new.append(self._event(knob, old, new, moment)._replace(**fields))
        self._seen[knob.id] = Seen(new, moment, after)

    def _event(self, knob: Knob, old: str | None, new: str | None, moment: str) -> Event:
        texts = ["?" if value is None else describe.shown(knob, value) for value in (old, new)]
        if knob.is_private():
            old, new, texts = None, None, [HIDDEN, HIDDEN]
        record = self._state.records.get(knob.id)
        name = record.name if record and not knob.device else knob.name
        return Event(moment, knob.id, name, old, new, texts[0], texts[1], True, None)

    def _knob(self, write: ObservedWrite) -> Knob:
        path, registry = write.path, self._context.registry
        knobs: Sequence[Knob] = ()
        if write.boot_id == self._state.boot_id or path.startswith(_SAME_AFTER_A_BOOT):
            with contextlib.suppress(BadValueError, Unsupported, OSError):
                if irq := re.fullmatch(r"/proc/irq/([0-9]+)/.*", path):
                    knobs = registry["irq"].named(f"irq{irq[1]}:affinity")
                else:
                    is_default = path.startswith("/proc/irq/")
                    knobs = [registry.knob("irq:default") if is_default else registry.at_path(path)]
        return knobs[0] if knobs else MissingKnob(f"file:{path}", path, Unsupported("it has gone"))

    def _value(self, knob: Knob, write: ObservedWrite, is_fresh: bool) -> str | None:
        host, text = self._context.host, write.text
        is_still_so = is_fresh and (text is None or text.strip() == host.read_or(write.path))
        if is_still_so and (value := self._context.live(knob).value) is not None:
            return value
        if text is None:
            return None
        try:
            if write.path.endswith("/smp_affinity"):
                return cpulist.pack(cpulist.parse_kernel_mask(text))
            if isinstance(knob, FileKnob):
                return knob.kind.from_kernel(text)
            return knob.kind.parse(text.strip(), host)
        except BadValueError:
            return None
