"""audit: whether the host was as its tuning wants over a period, and who changed what."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import get_args

from tuneprof import __version__, paths, times
from tuneprof.commands import drift
from tuneprof.commands.audit import intervals, listing
from tuneprof.commands.audit.clocks import Calendar
from tuneprof.commands.audit.downtime import Downtime, logged_boots
from tuneprof.commands.audit.intervals import BLIND, UNRECORDED, WATCHED, Span
from tuneprof.commands.audit.results import STANDINGS, Audit, Standing
from tuneprof.engine.context import Context
from tuneprof.errors import EXIT_DRIFT, EXIT_OK, NotPermittedError, UsageError
from tuneprof.host import Host, watch_log
from tuneprof.host.watch_log import Watch
from tuneprof.journal import store
from tuneprof.journal.database import Journal
from tuneprof.journal.periods import BOOT, DIFFERENCES, Kind, Period, end_of_boot
from tuneprof.journal.timeline import Timeline

_WEEK = 7 * 86400
_BEFORE_ALL = float("-inf")


def audit(
    context: Context,
    since: str | None = None,
    until: str | None = None,
    allow_gap: float = 300,
    private: bool = False,
) -> Audit:
    host = context.host
    start, end = (None if text is None else times.parse_seconds(text) for text in (since, until))
    if start is not None and end is not None and start >= end:
        raise UsageError("--since must be earlier than --until")
    if not host.is_privileged:
        raise NotPermittedError("only root may read the journal", "run this with sudo")
    state, _, warnings = drift.brought_up_to_date(context)
    with (
        store.reading(host) as stored,
        contextlib.closing(stored or Journal(":memory:")) as journal,
    ):
        record = _Record(host, journal)
        calendar = record.calendar
        end = calendar.now if end is None else min(end, calendar.now)
        start = end - _WEEK if start is None else min(max(start, 0), end)
        periods = record.between(start, end)

    is_running = bool(state.unfinished and state.unfinished.is_running())
    spans = [
        *record.spans(),
        *record.downtime.spans(start, end, allow_gap, cache(lambda: logged_boots(host))),
        *listing.spans(periods, calendar, is_running),
    ]
    found = intervals.intervals(spans, start, end)
    totals = dict.fromkeys(STANDINGS, 0.0)
    for interval in found:
        totals[interval.standing] += interval.seconds

    last = calendar.tick(end)

    def within(*kinds: Kind) -> list[Period]:
        """A drift counts from the earliest that it may have begun."""
        rows = (period for kind in kinds for period in periods[kind])
        rows = (p for p in rows if p.began <= last or (p.detail.get("earliest") or last) < last)
        return sorted(rows, key=attrgetter("began", "id"))

    differences = listing.differences(within(*DIFFERENCES), calendar, private)
    longest_gap = intervals.longest_gap(found)
    faults: dict[Standing, object] = {
        "drifted": within("fallback") or any(row.status == "drift" for row in differences),
        "untuned": totals["untuned"],
        "unobserved": longest_gap > allow_gap,
    }
    failed_on = tuple(standing for standing, fault in faults.items() if fault)
    happenings = sorted([*record.downtime.happenings(), *listing.happenings(periods, calendar)])
    return Audit(
        EXIT_DRIFT if failed_on else EXIT_OK,
        host.uname[1],
        __version__,
        times.stored(start),
        times.stored(end),
        allow_gap,
        failed_on,
        longest_gap,
        {standing: round(seconds, 3) for standing, seconds in totals.items()},
        tuple(found),
        tuple(differences),
        tuple(listing.commands(within("command", "refused"), calendar, private)),
        tuple(listing.exceptions(within("exception"), calendar)),
        tuple(happening for moment, happening in happenings if start <= moment <= end),
        _blind_spots(record.watching(start, end)),
        context.warnings(*warnings),
    )


class _Record:
    """The journal's timeline and the daemon's log, on one calendar."""

    def __init__(self, host: Host, journal: Journal) -> None:
        self._table = journal.periods
        timeline = Timeline(journal, host.boot_id)
        clocks = [
            *self._table.of_kind("clock"),
            *(p for p in timeline.changed if p.kind == "clock"),
        ]
        self._boots = {clock.key: clock.began // BOOT for clock in clocks}
        pruned = self._table.newest("horizon")
        self._horizon = pruned.began if pruned else clocks[0].began
        self._why_unrecorded = (
            "the records were pruned" if pruned else "the journal is younger than this"
        )

        watches = [w for w in watch_log.read(host.root or "") if w.boot_id in self._boots]
        now = Watch(host.boot_id, timeline.now % BOOT / 1000, timeline.offset, watch_log.WATCHING)
        self._stints = list(watch_log.stints(watches, now if host.exists(paths.WAKE) else None))
        offsets = [(clock.began, clock.detail["offset"]) for clock in clocks]
        offsets += [(self._tick(watch), watch.offset) for watch in (*watches, now)]
        last = self._table.last_ticks()
        for tick, _ in offsets:
            last[tick // BOOT] = max(tick, last.get(tick // BOOT, 0))
        self.calendar = Calendar(offsets, last)
        self.downtime = Downtime(
            self.calendar,
            {boot: id for id, boot in self._boots.items()},
            {self._boots[watch.boot_id]: watch for watch in watches},
        )

    def _tick(self, watch: Watch) -> int:
        return self._boots[watch.boot_id] * BOOT + round(watch.uptime * 1000)

    def between(self, since: float, until: float) -> Mapping[Kind, Sequence[Period]]:
        # A drift that was found later in the boot may have begun unseen in the period.
        first, last = self.calendar.tick(since), end_of_boot(self.calendar.tick(until))
        if first and self.calendar.time(first) < since - 0.001:  # The host was off at the start.
            is_boot_over = self.calendar.time(end_of_boot(first)) < since
            first = end_of_boot(first) + 1 if is_boot_over else first + 1
        return {kind: self._table.of_kind(kind, first, last) for kind in get_args(Kind)}

    def _timed_stints(self) -> Iterator[tuple[float, float, Watch]]:
        time = self.calendar.time
        for watch, following in self._stints:
            yield time(self._tick(watch)), time(self._tick(following)), watch

    def spans(self) -> Iterator[Span]:
        yield _BEFORE_ALL, self.calendar.time(self._horizon), UNRECORDED, self._why_unrecorded
        for since, until, watch in self._timed_stints():
            why = watch_log.WHY_BLIND.get(watch.state, "")
            yield since, until, BLIND if why else WATCHED, why

    def watching(self, since: float, until: float) -> list[Watch]:
        stints = self._timed_stints()
        inside = (watch for start, end, watch in stints if start <= until and end >= since)
        return [watch for watch in inside if watch.state == watch_log.WATCHING]


def _blind_spots(watches: Sequence[Watch]) -> tuple[str, ...]:
    longest = max((watch.interval for watch in watches), default=0)
    apart = f" (up to {times.span(longest)} apart)" if longest else ""
    return (
        f"A change that is put back between two checks{apart} leaves no trace if it is made by a"
        " system call (as blockdev and ethtool make them), in cgroupfs or debugfs, in a"
        " configuration file, or by a process with a /proc of its own.",
        "Nor does a value that one process writes and puts back within a moment.",
        *(
            f"For some or all of the period, {lacks}."
            for lacks in {w.lacks: 0 for w in watches}
            if lacks
        ),
        "Powered off means that neither tuneprof nor journald has a record of the host running.",
        "Root can alter these records.",
    )
