"""When the daemon was watching. It adds a line at each change, and notes that it is alive."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence

from tuneprof import paths
from tuneprof.host import files
from tuneprof.tuples import NamedTuple

# These spellings are stored.
STARTING, WATCHING, UNCHECKED, FAILING = "starting", "watching", "unchecked", "failing"
STOPPED, SHUT_DOWN = "stopped", "shutdown"
NOT_RUNNING = "the daemon was not running"
WHY_BLIND = {
    STARTING: NOT_RUNNING,
    STOPPED: NOT_RUNNING,
    SHUT_DOWN: NOT_RUNNING,
    UNCHECKED: "drift_interval was 0, so the daemon made no checks",
    FAILING: "the daemon's checks were failing",
}


class Watch(NamedTuple):
    """What the daemon did from one moment on."""

    boot_id: str
    uptime: float
    offset: float  # the wall clock, less the uptime
    state: str
    interval: int = 0  # between checks, in seconds
    lacks: str = ""  # what keeps it from seeing writes as they happen

    @property
    def time(self) -> float:
        return self.uptime + self.offset

    @property
    def has_ended(self) -> bool:
        return self.state in (STOPPED, SHUT_DOWN)


def line_of(watch: Watch) -> str:
    # It starts with the newline, since a power cut may have cut the last line short.
    return "\n" + json.dumps(watch)


def read(root: str) -> list[Watch]:
    """Read the lines, oldest first. If the daemon has not ended, the last is its sign of life."""
    watches = list(_lines(root + paths.WATCH_LOG))
    for alive in _lines(root + paths.WATCH_ALIVE) if watches else ():
        last = watches[-1]
        if alive.boot_id == last.boot_id and alive.uptime > last.uptime and not last.has_ended:
            watches.append(last._replace(uptime=alive.uptime))
    return watches


def _lines(path: str) -> Iterator[Watch]:
    with contextlib.suppress(OSError):
        for line in files.read_text(path).split("\n"):
            with contextlib.suppress(ValueError, TypeError):
                boot_id, uptime, offset, *rest = json.loads(line)
                yield Watch(boot_id, float(uptime), float(offset), *rest)


def stints(watches: Sequence[Watch], now: Watch | None) -> Iterator[tuple[Watch, Watch]]:
    """Pair each line with the one that ends it. `now` is given if the daemon is running."""
    for watch, following in zip(watches, [*watches[1:], *filter(None, [now])]):
        has_died = following.state == STARTING or following.boot_id != watch.boot_id
        if not (has_died or watch.has_ended):
            yield watch, following


def absences(watches: Sequence[Watch], now: float | None) -> Iterator[tuple[float, float]]:
    """Give the times in which the host may have run without the daemon.

    `now` is given if the daemon is not running.
    """
    for watch, following in zip(watches, watches[1:]):
        if following.state == STARTING:
            was_off = watch.state == SHUT_DOWN and following.boot_id != watch.boot_id
            yield min(following.offset if was_off else watch.time, following.time), following.time
    if watches and now is not None:
        yield min(watches[-1].time, now), now
