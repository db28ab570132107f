"""Keeps the log of when the daemon was watching, from which an audit knows when nobody was."""

from __future__ import annotations

import contextlib
import os

from tuneprof import paths
from tuneprof.daemon.clock import Clock
from tuneprof.host import files, watch_log
from tuneprof.host.daemon_link import SMALLEST_STEP
from tuneprof.host.watch_log import FAILING, STARTING, UNCHECKED, WATCHING, Watch

MOST_LINES = 20_000
_ALIVE_BYTES = 128


class Presence:
    def __init__(self, clock: Clock, boot_id: str, root: str = "") -> None:
        self._clock, self._root = clock, root
        self._last = Watch(boot_id, 0, 0, STARTING)
        self._is_failing = False
        self._is_logged = False  # A full disk may have kept the last line out.

    def start(self) -> None:
        """Logs how long the last daemon is known to have lived, since it may have been killed."""
        earlier = watch_log.read(self._root)
        with contextlib.suppress(OSError):
            if len(earlier) >= MOST_LINES:
                kept = map(watch_log.line_of, earlier[-MOST_LINES * 3 // 4 :])
                files.replace(self._root + paths.WATCH_LOG, "".join(kept))
            elif earlier and not earlier[-1].has_ended:
                self._append(earlier[-1])
        self._note(self._last)

    def configure(self, interval: int, lacks: str) -> None:
        self._note(self._last._replace(state=self._state(interval), interval=interval, lacks=lacks))

    def on_check(self, has_failed: bool) -> None:
        self._is_failing = has_failed
        if self._last.state in (WATCHING, FAILING):
            self._note(self._last._replace(state=self._state(self._last.interval)))

    def _state(self, interval: int) -> str:
        return UNCHECKED if not interval else FAILING if self._is_failing else WATCHING

    def stop(self, is_shutting_down: bool) -> None:
        state = watch_log.SHUT_DOWN if is_shutting_down else watch_log.STOPPED
        self._note(self._last._replace(state=state))

    def beat(self) -> None:
        """Notes the time in place, where a power cut can cost only the newest one."""
        self._note(self._last)
        alive = self._last._replace(uptime=round(self._clock.now(), 3), lacks="")
        with contextlib.suppress(OSError):
            text = watch_log.line_of(alive).ljust(_ALIVE_BYTES)
            self._write(paths.WATCH_ALIVE, text, 0)

    def _note(self, watch: Watch) -> None:
        """Logs it if it is news, or if the wall clock has been stepped."""
        uptime = self._clock.now()
        offset = self._clock.wall_time() - uptime
        has_stepped = abs(offset - self._last.offset) > SMALLEST_STEP
        if self._is_logged and (self._last.has_ended or (watch == self._last and not has_stepped)):
            return
        self._last = watch._replace(uptime=round(uptime, 3), offset=round(offset, 3))
        self._is_logged = False
        with contextlib.suppress(OSError):
            self._append(self._last)
            self._is_logged = True

    def _append(self, watch: Watch) -> None:
        self._write(paths.WATCH_LOG, watch_log.line_of(watch), os.O_APPEND)

    def _write(self, path: str, text: str, flags: int) -> None:
        # Nothing is synced, since the loop must never wait for a disk.
        with open(os.open(self._root + path, os.O_WRONLY | os.O_CREAT | flags, 0o644), "w") as file:
            file.write(text)
