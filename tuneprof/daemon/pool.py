"""Worker processes. One stays for a while after its job, since to start one costs far more."""

from __future__ import annotations

import contextlib
import json
import os
import signal
from collections.abc import Callable
from typing import Any

from gi.repository import GLib

from tuneprof.host import daemon_link

_TIME_LIMIT, _STAYS = 900, 60
_MOST_KIB = 64 << 10  # one that has grown beyond this does not stay
_REQUESTS = 3  # the worker's descriptor for the file with its job
_CODE = f"{daemon_link.PACKAGE}/daemon/worker.py"  # every upgrade replaces it
Done = Callable[[Any], None]  # is given the answer, or else the exit status


class Process:
    def __init__(self) -> None:
        """Raises OSError."""
        self.code = daemon_link.stamp(_CODE)
        self._done: Done | None = None
        self._output = bytearray()
        self._timer = 0
        argv = [*daemon_link.PYTHON, "-m", "tuneprof.daemon.worker", str(_REQUESTS)]
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            # A file and not a pipe, which a large request would fill.
            self._requests = os.memfd_create("request")
            ours.callback(os.close, self._requests)
            (stdin, self._bell), (self._answers, stdout) = os.pipe(), os.pipe()
            for own, other in ((self._bell, stdin), (self._answers, stdout)):
                ours.callback(os.close, own)
                theirs.callback(os.close, other)
            given = enumerate((stdin, stdout, 2, self._requests))
            actions = [(os.POSIX_SPAWN_DUP2, old, new) for new, old in given if old != new]
            self._pid = os.posix_spawn(argv[0], argv, os.environ, file_actions=actions)
            self._closing = ours.pop_all()
        condition = GLib.IO_IN | GLib.IO_HUP
        GLib.io_add_watch(self._answers, GLib.PRIORITY_DEFAULT, condition, self._read)

    def begin(self, request: dict[str, Any], done: Done) -> None:
        """Raises OSError."""
        text = json.dumps(request).encode()
        os.ftruncate(self._requests, len(text))
        os.pwrite(self._requests, text, 0)
        os.write(self._bell, b"!")
        self._done = done
        self._end_in(_TIME_LIMIT)

    def kill(self) -> None:
        if self in _spare:
            _spare.remove(self)
        if self._pid:
            os.kill(self._pid, signal.SIGKILL)

    def _end_in(self, seconds: int) -> None:
        if self._timer:
            GLib.source_remove(self._timer)
        self._timer = seconds and GLib.timeout_add_seconds(seconds, self._on_timer)

    def _on_timer(self) -> bool:
        self._timer = 0
        self.kill()
        return False

    def _read(self, descriptor: int, condition: int) -> bool:
        chunk = os.read(descriptor, 1 << 16)
        self._output += chunk
        if chunk and not chunk.endswith(b"\n"):
            return True
        answer: Any = None
        with contextlib.suppress(ValueError):  # a plugin may print
            answer = json.loads(self._output.splitlines()[-1]) if self._output else None
        self._output.clear()
        if not chunk:
            answer = self._reap()
        elif not isinstance(answer, dict):
            return True
        elif _spare or self._size() > _MOST_KIB:
            self.kill()
        else:
            _spare.append(self)
            self._end_in(_STAYS)
        done, self._done = self._done, None
        if done:
            done(answer)
        return bool(chunk)

    def _size(self) -> int:
        with contextlib.suppress(OSError), open(f"/proc/{self._pid}/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 10
        return 0

    def _reap(self) -> int:
        self.kill()
        self._end_in(0)
        self._closing.close()
        pid, self._pid = self._pid, 0
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


_spare: list[Process] = []


def start(request: dict[str, Any], done: Done) -> Process:
    """Raises OSError."""
    if _spare:
        warm = _spare.pop()
        with contextlib.suppress(OSError):
            if warm.code == daemon_link.stamp(_CODE):
                warm.begin(request, done)
                return warm
        warm.kill()
    process = Process()
    try:
        process.begin(request, done)
    except OSError:
        process.kill()
        raise
    return process
