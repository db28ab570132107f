"""The journal's periods, as a command or a check begins and ends them."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tuneprof.host.daemon_link import SMALLEST_STEP
from tuneprof.journal import state as states
from tuneprof.journal.periods import BOOT, DIFFERENCES, Kind, Period, end_of_boot

if TYPE_CHECKING:
    from tuneprof.journal.database import Journal

Detail = Mapping[str, Any]


class Timeline:
    """Collects changes to the periods, for the journal to commit. The caller holds the lock."""

    def __init__(self, journal: Journal, boot_id: str) -> None:
        self.table, self._journal, self._boot_id = journal.periods, journal, boot_id
        self._changed: dict[int, Period] = {}
        self._open: dict[Kind, dict[str, Period]] = defaultdict(dict)
        for period in self.table.lasting():
            self._open[period.kind][period.key] = period
        self._ends_since: dict[int, dict[int | None, int | None]] = {}  # then by transaction
        self._next_id = self.table.next_id()
        self._clock = self.table.newest("clock")
        self._read_clocks()

    def _read_clocks(self) -> None:
        clock, uptime = self._clock, states.boot_clock()
        self.offset = time.time() - uptime
        is_same_boot = clock is not None and clock.key == self._boot_id
        self._booted = (clock.began // BOOT + (not is_same_boot) if clock else 1) * BOOT
        self.now = max(self._booted + round(uptime * 1000), clock.began if clock else 0)
        if clock and not is_same_boot:
            for period in (p for kind in DIFFERENCES for p in list(self.open(kind).values())):
                self.end(period, end_of_boot(period.began), ending="the host went down")
        step = self.offset - clock.detail["offset"] if clock else 0
        if not is_same_boot or abs(step) > SMALLEST_STEP:
            detail = {"offset": round(self.offset, 3)}
            self._clock = self.add("clock", self._boot_id, self.now, self.now, detail)

    def resume(self) -> None:
        """Go on from the present moment, once the journal has committed the changes so far."""
        self._changed.clear()
        self._read_clocks()

    @property
    def changed(self) -> list[Period]:
        return list(self._changed.values())

    def save(self) -> None:
        if self._changed:
            self.table.save(self.changed)
            self._changed.clear()

    def tick(self, uptime: float, boot_id: str = "") -> int | None:
        """Give the tick of a past moment, unless it is of a boot that the journal does not know."""
        if boot_id in ("", self._boot_id):
            return self.tick_of_this_boot(uptime)
        clocks = self.table.of_kind("clock")
        began = next((clock.began for clock in clocks if clock.key == boot_id), None)
        return None if began is None else began - began % BOOT + max(0, round(uptime * 1000))

    def tick_of_this_boot(self, uptime: float) -> int:
        return min(self._booted + max(0, round(uptime * 1000)), self.now)

    def open(self, kind: Kind) -> dict[str, Period]:
        """Give the periods of that kind that still last, by key."""
        return self._open[kind]

    def ended_since(self, kind: Kind, tick: int) -> list[Period]:
        stored = {period.id: period for period in self.table.of_kind(kind, tick)}
        periods = (stored | self._changed).values()
        return [p for p in periods if p.kind == kind and p.ended is not None and p.ended >= tick]

    def written_since(self, id: str, tick: int) -> int:
        """Give the end of the last command that wrote that setting, if that is after the tick."""
        change = self._journal.last_write(id, self._boot_id)
        if change is None:
            return tick
        if tick not in self._ends_since:  # A thousand disks may have drifted together.
            commands = self.ended_since("command", tick)
            self._ends_since[tick] = {p.detail.get("transaction"): p.ended for p in commands}
        return self._ends_since[tick].get(change.transaction) or tick

    def add(self, kind: Kind, key: str, began: int, ended: int | None, detail: Detail) -> Period:
        self._next_id += 1
        return self.put(Period(self._next_id - 1, kind, key, began, ended, dict(detail)))

    def put(self, period: Period) -> Period:
        self._changed[period.id] = period
        if period.ended is None:
            self.open(period.kind)[period.key] = period
        return period

    def end(self, period: Period, at: int, **detail: object) -> Period:
        self.open(period.kind).pop(period.key, None)
        ended = max(at, period.began)
        return self.put(period._replace(ended=ended, detail={**period.detail, **detail}))

    def keep(self, kind: Kind, present: Mapping[str, Detail], at: int, **on_start: object) -> None:
        """Make these the periods of that kind that last from then on."""
        for period in list(self.open(kind).values()):
            detail = present.get(period.key)
            if detail is None or any(period.detail.get(k) != v for k, v in detail.items()):
                self.end(period, at)
        for key, detail in present.items():
            if key not in self.open(kind):
                self.add(kind, key, at, None, {**detail, **on_start})

    def add_gap(self, reason: str, began: int, ended: int) -> None:
        """Note that writes may have gone unseen. A storm's many gaps become one."""
        earlier = self.ended_since("gap", began - 1000)
        if last := next((gap for gap in earlier if gap.key == reason and gap.began <= ended), None):
            self.put(last._replace(began=min(began, last.began), ended=max(ended, last.ended or 0)))
        else:
            self.add("gap", reason, began, ended, {})
