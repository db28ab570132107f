"""udev's events, from libudev itself. pyudev would cost the idle daemon a tenth of its memory."""

from __future__ import annotations

import ctypes
import errno
import os
from collections.abc import Iterable
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

from tuneprof.tuples import NamedTuple

_BUFFER = 32 << 20  # for a burst of thousands; the kernel takes only what is in use


class Event(NamedTuple):
    action: str
    subsystem: str
    name: str
    is_made_up: bool  # by a write to its `uevent` file


class Monitor:
    """Raises OSError."""

    def __init__(self, subsystems: Iterable[str]) -> None:
        self._library = ctypes.CDLL("libudev.so.1", use_errno=True)
        context = c_void_p(self._call("new", c_void_p))
        # udev's events and not the kernel's, so that udev's rules have had their say first.
        self._monitor = c_void_p(self._call("monitor_new_from_netlink", c_void_p, context, b"udev"))
        if not self._monitor:
            raise OSError(ctypes.get_errno(), "cannot listen to udev")
        for each in subsystems:
            self._call(
                "monitor_filter_add_match_subsystem_devtype",
                c_int,
                self._monitor,
                each.encode(),
                None,
            )
        self._call("monitor_set_receive_buffer_size", c_int, self._monitor, _BUFFER)
        if (code := self._call("monitor_enable_receiving", c_int, self._monitor)) < 0:
            raise OSError(-code, "cannot listen to udev")
        self.descriptor: int = self._call("monitor_get_fd", c_int, self._monitor)

    def _call(self, name: str, result: Any, *arguments: object) -> Any:
        function = getattr(self._library, f"udev_{name}")
        function.restype = result
        return function(*arguments)

    def receive(self) -> Event | None:
        """None if there is none now. Raises OSError if some were lost."""
        ctypes.set_errno(0)
        device = c_void_p(self._call("monitor_receive_device", c_void_p, self._monitor))
        if not device:
            if ctypes.get_errno() == errno.ENOBUFS:
                raise OSError(errno.ENOBUFS, os.strerror(errno.ENOBUFS))
            return None
        try:
            facts = (
                self._call(f"device_get_{f}", c_char_p, device)
                for f in ("action", "subsystem", "sysname")
            )
            action, subsystem, name = (os.fsdecode(each or b"") for each in facts)
            synthetic = self._call("device_get_property_value", c_char_p, device, b"SYNTH_UUID")
            return Event(action, subsystem, name, synthetic is not None)
        finally:
            self._call("device_unref", c_void_p, device)
