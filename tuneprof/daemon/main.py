"""Connects the daemon to GLib, D-Bus, udev and systemd, and runs it."""

from __future__ import annotations

import os
import signal
import sys
from typing import Any

import dbus
from dbus.mainloop.glib import DBusGMainLoop
from systemd.daemon import notify
from systemd.journal import sendv

from tuneprof.daemon.bus import Manager, setting_rows, typed
from tuneprof.daemon.device_events import DeviceEvents
from tuneprof.daemon.glib_loop import GLibLoop
from tuneprof.daemon.holders import holders
from tuneprof.daemon.log import Log
from tuneprof.daemon.memory_lock import MemoryLock
from tuneprof.daemon.pool import Pool
from tuneprof.daemon.service import Service


class Daemon:
    """It is the `System` of its `Service`."""

    def __init__(self) -> None:
        self._loop = loop = GLibLoop()
        log, devices = Log(sendv), DeviceEvents()
        bus = dbus.SystemBus(mainloop=DBusGMainLoop())
        # At a shutdown the bus may go first, and libdbus would end the process on the spot.
        bus.set_exit_on_disconnect(False)
        bus.call_on_disconnection(self._on_bus_lost)
        self._has_lost_the_bus = False
        self.notify, self.receive_device = notify, devices.receive
        self.watch_caller = bus.watch_name_owner
        self._service = service = Service(
            loop, Pool(loop).start, log, self, MemoryLock(log.warning), holders()
        )
        devices.report_to(service.hotplug, loop)
        self._manager = Manager(bus, service.submit, service.status.properties)

    def run(self) -> None:
        loop, service = self._loop, self._service
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.on_signal(number, lambda: service.stop(loop.quit))
        loop.on_signal(signal.SIGHUP, service.reload)
        if microseconds := int(os.environ.get("WATCHDOG_USEC", 0)):
            loop.call_every(microseconds / 1e6 / 2, service.beat)
        service.start()
        loop.run()
        is_shutting_down = _is_shutting_down()
        service.close(is_shutting_down)
        if self._has_lost_the_bus and not is_shutting_down:
            sys.exit("the system bus has gone")  # systemd then starts the daemon again.

    def _on_bus_lost(self, _: object) -> None:
        self._has_lost_the_bus = True
        self._service.stop_after_any_revert(self._loop.quit)

    def properties_changed(self, changed: dict[str, Any]) -> None:
        self._manager.PropertiesChanged("org.tuneprof.Manager1", typed(changed), [])

    def transaction_finished(self, transaction: Any) -> None:
        self._manager.TransactionFinished(*(transaction[key] for key in ("id", "command", "state")))

    def drift_detected(self, settings: list[Any]) -> None:
        self._manager.DriftDetected(setting_rows(settings))


def _is_shutting_down() -> bool:
    import subprocess

    try:
        asked = subprocess.run(["systemctl", "is-system-running"], capture_output=True, timeout=20)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return asked.stdout.strip() == b"stopping"


def main() -> None:
    if os.geteuid() != 0:
        sys.exit("only root can run the daemon")
    os.chdir("/")  # The workers inherit it.
    try:
        Daemon().run()
    except (dbus.DBusException, OSError, ImportError) as error:
        sys.exit(f"the daemon cannot run: {error}")
