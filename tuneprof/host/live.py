"""The machine that tuneprof runs on."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tuneprof.errors import BadValueError
from tuneprof.host import daemon_link, files
from tuneprof.host.base import Host

if TYPE_CHECKING:
    from tuneprof.host.threads import Thread

_DAEMON_PATIENCE = 30


class LiveHost(Host):
    def real(self, path: str) -> str:
        return path

    def resolve(self, path: str) -> str:
        return os.path.realpath(path)

    def _write(self, path: str, text: str) -> None:
        # Without the newline an empty value is no write at all.
        files.write_once(path, text + "\n")

    def settle(self, seconds: float, is_done: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + seconds
        while not is_done() and time.monotonic() < deadline:
            time.sleep(0.002)

    @property
    def uname(self) -> Sequence[str]:
        return tuple(os.uname())

    @cached_property
    def page_size(self) -> int:
        return os.sysconf("SC_PAGE_SIZE")

    def udev_properties(self, subsystem: str, name: str) -> Mapping[str, str]:
        import pyudev

        try:
            return dict(pyudev.Devices.from_name(self.once(_udev), subsystem, name).properties)
        except pyudev.DeviceNotFoundError:
            return {}

    def threads(self) -> list[Thread]:
        from tuneprof.host import threads

        return threads.survey()

    def place_thread(self, thread: Thread, attribute: str, value: str) -> None:
        from tuneprof.host import threads

        threads.place(thread, attribute, value)

    def wake_daemon(self) -> bool:
        return daemon_link.wake(daemon_link.WAKE)

    def tell_daemon(self, message: str) -> None:
        daemon_link.wake(daemon_link.WAKE, message)

    def watch_lacks(self) -> str | None:
        if not self.exists(daemon_link.WAKE):
            return "the daemon is not running, so nobody sees who writes a setting"
        return self.read_or(daemon_link.WATCH_LACKS) or None

    def await_daemon(self, path: str, text: str) -> bool:
        deadline = time.monotonic() + _DAEMON_PATIENCE
        if not self.wake_daemon():
            return False
        while self.read_or(path) != text:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def run_once_booted(self, words: Sequence[str]) -> bool:
        if list(words) != ["boot", "--completed"]:  # No unit runs any other words.
            return False
        try:
            if not self.is_early_in_boot or self.has_booted():
                return False
            self.run(["systemctl", "start", "--no-block", "tuneprof-booted.service"])
        except OSError:
            return False
        return True

    def has_booted(self) -> bool:
        show = ["systemctl", "show", "--property=ActiveState", "--value", "multi-user.target"]
        return self.run(show).strip() == "active"

    def read_int32(self, path: str) -> int | None:
        try:
            return int.from_bytes(files.read_bytes(path, 3)[:4], sys.byteorder, signed=True)
        except OSError:
            return None

    def send(self, path: str, message: bytes) -> None:
        import socket
        import struct

        credentials = struct.pack("iII", os.getpid(), os.geteuid(), os.getegid())
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(30)
            link.connect(path)
            link.sendmsg([message], [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS, credentials)])
            link.recv(1)  # The other side hangs up once it has acted.

    def run(
        self,
        argv: Sequence[str],
        timeout: float = 30,
        *,
        unconfined: bool = False,
        variables: Mapping[str, str] | None = None,
        folder: str = "/",
    ) -> str:
        from tuneprof.host import programs

        leaves_sandbox = unconfined and os.environ.get("TUNEPROF_SANDBOXED")
        run = programs.run_as_unit if leaves_sandbox else programs.run
        return programs.output_of(argv[0], run(argv, variables or {}, folder, timeout))


def _udev(host: Host) -> Any:
    import pyudev

    try:
        return pyudev.Context()
    except ImportError as error:
        raise BadValueError(f"udev properties need libudev: {error}") from error
