"""What became of the host between two boots that are on record."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

from tuneprof import times
from tuneprof.commands.audit.clocks import Calendar, Stretch
from tuneprof.commands.audit.intervals import OFF, UNRECORDED, Span
from tuneprof.commands.audit.results import Happening
from tuneprof.host import Host
from tuneprof.host.daemon_link import SMALLEST_STEP
from tuneprof.host.watch_log import SHUT_DOWN, Watch
from tuneprof.journal.periods import BOOT

# The daemon notes every 45 s that it is alive, and the kernel may keep that in memory for 30 more.
_UNSAVED = 90
_LOGGED_BOOT = r" ([0-9a-f]{32}) \D*([-0-9]{10} [:0-9]{8})\D*([-0-9]{10} [:0-9]{8})"
LoggedBoots = Mapping[str, tuple[float, float]]  # by id, without dashes: its first and last entry


def logged_boots(host: Host) -> LoggedBoots:
    """Ask journald for its boots, since one in which tuneprof never ran leaves no other trace."""
    try:
        listed = host.query(["journalctl", "--list-boots", "--utc", "--no-pager", "--quiet"])
    except OSError:
        return {}
    return {
        id: (times.seconds(f"{first}Z"), times.seconds(f"{last}Z"))
        for id, first, last in re.findall(_LOGGED_BOOT, listed)
    }


class Downtime:
    def __init__(
        self, calendar: Calendar, boot_ids: Mapping[int, str], watches: Mapping[int, Watch]
    ) -> None:
        """By each boot's number: its id, and the last that the daemon logged in it."""
        self._pairs = list(zip(calendar.stretches, calendar.stretches[1:]))
        self._stretches, self._watches = calendar.stretches, watches
        self._ids = {boot: id.replace("-", "") for boot, id in boot_ids.items()}

    def _ending(self, stretch: Stretch) -> str:
        """Say how the boot that this stretch ends is known to have ended, if it is."""
        watch = self._watches.get(stretch.boot)
        if watch is None or stretch.ended % BOOT / 1000 - watch.uptime > _UNSAVED:
            return ""
        return "shutdown" if watch.state == SHUT_DOWN else "" if watch.has_ended else "crash"

    def spans(
        self, since: float, until: float, allowed: float, logged: Callable[[], LoggedBoots]
    ) -> Iterator[Span]:
        """Account for the time between stretches. journald is asked only about a long one."""
        for before, after in self._pairs:
            start, end = before.until, after.since
            if max(start, since) >= min(end, until):
                continue
            if before.boot == after.boot:
                yield start, end, OFF, "the host was paused, or its clock was stepped ahead"
                continue
            boots = logged() if end - start > allowed else {}
            yield from self._between_boots(before, end, boots)
            known = set(self._ids.values()) if boots else set()
            for id, (first, last) in boots.items():
                if id not in known and max(first, start) < min(last, end):
                    yield max(first, start), min(last, end), UNRECORDED, "tuneprof did not start"

    def _between_boots(self, before: Stretch, end: float, boots: LoggedBoots) -> Iterator[Span]:
        start, ending = before.until, self._ending(before)
        _, last_logged = boots.get(self._ids[before.boot], (0, None))
        yield start, end, OFF, ""
        if ending == "crash" and (last_logged or 0) < start + _UNSAVED:
            why = "the host went down without a shutdown, and its last moments were not saved"
            since_alive = before.ended % BOOT / 1000 - self._watches[before.boot].uptime
            alive = start - since_alive
            yield alive, min(end, alive + _UNSAVED), UNRECORDED, why
        elif ending != "shutdown" and last_logged:
            yield start, min(end, last_logged), UNRECORDED, "the daemon was not running"
        elif ending != "shutdown":
            why = "the daemon was not running, so nothing shows when the host went down"
            yield start, end, UNRECORDED, why

    def happenings(self) -> Iterator[tuple[float, Happening]]:
        causes = {"shutdown": " after a shutdown", "crash": " after a crash or a power cut", "": ""}
        for before, after in self._pairs:
            time = times.stored(after.since)
            if before.boot != after.boot:
                text = f"the host booted{causes[self._ending(before)]}"
                yield after.since, Happening(time, "boot", text)
            else:
                step = _amount(after.claimed - before.claimed - before.seconds, "back", "ahead")
                yield after.since, Happening(time, "clock", f"the clock was stepped {step}")
        for stretch in self._stretches:
            if abs(error := stretch.claimed - stretch.since) > SMALLEST_STEP:
                text = (
                    f"for the next {times.span(stretch.seconds)}, the host's clock and its logs"
                    f" were {_amount(error, 'behind', 'ahead of')} this report"
                )
                yield stretch.since, Happening(times.stored(stretch.since), "clock", text)


def _amount(seconds: float, if_negative: str, if_positive: str) -> str:
    return f"{times.span(abs(seconds))} {if_negative if seconds < 0 else if_positive}"
