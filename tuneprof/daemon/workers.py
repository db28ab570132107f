"""Runs jobs in child processes, so that no job can block the loop or swell the daemon."""

import json
import os
import subprocess
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from gi.repository import GLib

from tuneprof.host.daemon_link import PYTHON

Answer = dict[str, Any]
_TIME_LIMIT = 900
_MOST_WAITING = 64


class Job(NamedTuple):
    name: str
    arguments: dict[str, Any]
    done: Callable[[Answer], None]
    user: str = "tuneprof.service"
    for_root: bool = True


def failure(code: str, message: str) -> Answer:
    return {"error": {"code": code, "message": message}}


class Lane:
    """A queue of jobs, of which `width` run at once."""

    def __init__(self, width: int, on_idle: Callable[[], None]) -> None:
        self.width = width
        self.running = 0
        self._on_idle = on_idle
        self._waiting: deque[Job] = deque()

    def submit(self, job: Job, may_refuse: bool = False) -> None:
        if may_refuse and len(self._waiting) >= _MOST_WAITING:
            job.done(failure("busy", "too many requests are waiting"))
        else:
            self._waiting.append(job)
            self._start_next()

    def close(self) -> None:
        self.width = 0

    def _start_next(self) -> None:
        while self._waiting and self.running < self.width:
            job = self._waiting.popleft()
            try:
                _Worker(job, self._finished)
                self.running += 1
            except OSError as error:
                job.done(failure("unavailable", f"cannot start a worker: {error}"))

    def _finished(self, job: Job, answer: Answer) -> None:
        self.running -= 1
        try:
            job.done(answer)
        finally:
            self._start_next()
            self._on_idle()


class _Worker:
    def __init__(self, job: Job, finished: Callable[[Job, Answer], None]) -> None:
        self._job, self._finished = job, finished
        self._output = bytearray()
        request = {
            "job": job.name,
            "arguments": job.arguments,
            "user": job.user,
            "for_root": job.for_root,
        }
        # A file and not a pipe, which a large request would fill.
        with open(os.memfd_create("request"), "w+") as stdin:
            json.dump(request, stdin)
            stdin.seek(0)
            argv = [*PYTHON, "-m", "tuneprof.daemon.worker"]
            self._child = subprocess.Popen(argv, stdin=stdin, stdout=subprocess.PIPE, cwd="/")
        assert self._child.stdout
        self._pipe = self._child.stdout
        self._timer = GLib.timeout_add_seconds(_TIME_LIMIT, self._kill)
        GLib.io_add_watch(
            self._pipe.fileno(), GLib.PRIORITY_DEFAULT, GLib.IO_IN | GLib.IO_HUP, self._read
        )

    def _kill(self) -> bool:
        self._child.kill()
        return True

    def _read(self, descriptor: int, condition: int) -> bool:
        if chunk := os.read(descriptor, 1 << 16):
            self._output += chunk
            return True
        GLib.source_remove(self._timer)
        self._pipe.close()
        code = self._child.wait()
        try:
            answer = json.loads(self._output)
        except ValueError:
            answer = failure("unavailable", f"the {self._job.name} job ended with status {code}")
        self._finished(self._job, answer)
        return False
