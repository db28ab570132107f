"""Declares the signals of a D-Bus object."""

from collections.abc import Callable
from typing import Any

import dbus.service


def bus_signal(interface: str, signature: str) -> Callable[[Callable[..., None]], Any]:
    def declare(function: Callable[..., None]) -> Any:
        function.__annotations__ = {}  # dbus-python 1.2.16 refuses a signal that has any
        return dbus.service.signal(interface, signature)(function)

    return declare
