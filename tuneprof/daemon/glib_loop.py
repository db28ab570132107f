"""GLib's main loop, as the `Loop` that the daemon's classes are given.

For each `timeout_add` and `io_add_watch`, libffi may have to map a page of code. If a bad value
keeps it from that, the callback is dropped with no error, even the timed revert's. So all timers
and watches belong to two sources that are made at the start.
"""

from __future__ import annotations

import math
import sys
import time
from functools import partial

from gi.repository import GLib

from tuneprof.daemon.clock import Action

_LONGEST_MILLISECONDS = 2**31 - 1


class GLibLoop:
    def __init__(self) -> None:
        loop = GLib.MainLoop()
        self.run, self.quit = loop.run, loop.quit
        self._urgent, self._other = _Source(GLib.PRIORITY_DEFAULT), _Source(GLib.PRIORITY_LOW)

    def now(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def wall_time(self) -> float:
        return time.time()

    def call_later(self, seconds: float, action: Action) -> Action:
        return self._urgent.call_later(seconds, action)

    def call_every(self, seconds: float, action: Action) -> None:
        def again() -> None:
            self.call_every(seconds, action)
            action()

        self.call_later(seconds, again)

    def watch(
        self, descriptor: int, action: Action, *, for_data: bool = True, is_urgent: bool = True
    ) -> Action:
        condition = (GLib.IO_IN if for_data else GLib.IO_PRI) | GLib.IO_ERR | GLib.IO_HUP
        source = self._urgent if is_urgent else self._other
        return source.watch(GLib.PollFD(descriptor, condition), action)

    def on_signal(self, number: int, action: Action) -> None:
        def call() -> bool:
            action()
            return True

        GLib.unix_signal_add(GLib.PRIORITY_HIGH, number, call)


class _Source(GLib.Source):  # type: ignore[misc]
    def __init__(self, priority: int) -> None:
        super().__init__()
        self._timers: dict[object, tuple[float, Action]] = {}
        self._watches: dict[object, tuple[GLib.PollFD, Action]] = {}
        self.set_priority(priority)
        # Nothing recurses, but GLib would else drop and add each watch around each dispatch.
        self.set_can_recurse(True)
        self.attach(None)

    def __del__(self) -> None:
        """It lasts as long as the process, at whose end PyGObject's own tidying would fail."""

    def call_later(self, seconds: float, action: Action) -> Action:
        key = object()
        # A little more, so that the action never finds that its time has not come.
        self._timers[key] = time.monotonic() + seconds + 0.001, action
        return partial(self._cancel, key)

    def watch(self, poll: GLib.PollFD, action: Action) -> Action:
        key = object()
        self._watches[key] = poll, action
        self.add_poll(poll)
        return partial(self._cancel, key)

    def _cancel(self, key: object) -> None:
        self._timers.pop(key, None)
        if key in self._watches:
            self.remove_poll(self._watches.pop(key)[0])

    def prepare(self) -> tuple[bool, int]:
        if not self._timers:
            return False, -1
        left = min(end for end, _ in self._timers.values()) - time.monotonic()
        return False, min(max(math.ceil(left * 1000), 0), _LONGEST_MILLISECONDS)

    def check(self) -> bool:
        return self.prepare()[1] == 0 or any(poll.revents for poll, _ in self._watches.values())

    def dispatch(self, callback: object, arguments: object) -> bool:
        for key, (poll, action) in list(self._watches.items()):
            if poll.revents and key in self._watches and not _succeeds(action):
                self._cancel(key)  # It would fail again at once, and for ever.
        now = time.monotonic()
        for key, (end, action) in sorted(self._timers.items(), key=lambda item: item[1][0]):
            if end <= now and key in self._timers:
                self._cancel(key)
                _succeeds(action)
        return True


def _succeeds(action: Action) -> bool:
    """An exception that reached GLib would end the whole source."""
    try:
        action()
    except Exception:
        sys.excepthook(*sys.exc_info())
        return False
    return True
