"""Hears of new processes, but only while a scheduler rule wants them."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
from collections.abc import Callable

from gi.repository import GLib

from tuneprof import regexes
from tuneprof.errors import BadValueError
from tuneprof.host import daemon_link, files

_NETLINK_CONNECTOR, _CN_IDX_PROC, _NLMSG_DONE = 11, 1, 3
_LISTEN, _IGNORE = 1, 2
_FORK, _EXEC, _COMM = 0x1, 0x2, 0x200
# From linux/cn_proc.h: the event, and its first four ids, after two headers.
_EVENT = struct.Struct("=36xI12x4i")
_DELAY_MS = 500  # most processes have ended by then, and a kernel thread has its name


class Processes:
    name = "watch on new processes"

    def __init__(self, report: Callable[[], None]) -> None:
        self._report = report
        self._patterns: list[str] = []
        self._socket: socket.socket | None = None
        self._watch = self._timer = 0
        self._seen: set[int] = set()
        self._has_missed = False

    def follow(self) -> None:
        """Start or stop listening, as the rules now need. Raises OSError."""
        self._patterns = []
        with contextlib.suppress(FileNotFoundError):
            self._patterns = os.fsdecode(files.read_bytes(daemon_link.FOLLOWED)).splitlines()
        if self._patterns and not self._socket:
            kind = socket.SOCK_DGRAM | socket.SOCK_NONBLOCK
            link = socket.socket(socket.AF_NETLINK, kind, _NETLINK_CONNECTOR)
            link.bind((0, _CN_IDX_PROC))
            _ask(link, _LISTEN)
            self._socket = link
            self._watch = GLib.io_add_watch(
                link.fileno(), GLib.PRIORITY_LOW, GLib.IO_IN | GLib.IO_ERR, self._on_events
            )
            self._report()  # for those that started while nobody listened
        elif self._socket and not self._patterns:
            GLib.source_remove(self._watch)
            with self._socket as link:
                self._socket = None
                _ask(link, _IGNORE)

    def _on_events(self, descriptor: int, condition: int) -> bool:
        for _ in range(1024):  # and then the loop's other work gets a turn
            try:
                event, _, process, _, child = _EVENT.unpack_from(os.read(descriptor, 256))
            except BlockingIOError:
                break
            except (OSError, struct.error):
                self._has_missed = True
                break
            if event in (_FORK, _EXEC, _COMM):
                self._seen.add(child if event == _FORK else process)
        if (self._seen or self._has_missed) and not self._timer:
            self._timer = GLib.timeout_add(_DELAY_MS, self._on_delay)
        return True

    def _on_delay(self) -> bool:
        seen, has_missed = self._seen, self._has_missed
        self._seen, self._has_missed, self._timer = set(), False, 0
        if has_missed or any(map(self._matters, seen)):
            self._report()
        return False

    def _matters(self, pid: int) -> bool:
        from tuneprof.host.threads import command_of

        try:
            command = command_of(pid)
        except OSError:
            return False
        # The worker that this starts must not start another.
        is_own = "tuneprof.daemon.worker" in command
        return not is_own and any(_matches(each, command) for each in self._patterns)


def _matches(pattern: str, command: str) -> bool:
    try:
        return regexes.search(pattern, command)
    except BadValueError:  # any user chooses a command line, and must not stall the loop with it
        return False


def _ask(link: socket.socket, operation: int) -> None:
    body = struct.pack("=4I2HI", _CN_IDX_PROC, 1, 0, 0, 4, 0, operation)
    link.send(struct.pack("=I2H2I", 16 + len(body), _NLMSG_DONE, 0, 0, 0) + body)
