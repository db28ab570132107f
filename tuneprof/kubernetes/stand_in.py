"""Runs the daemon's classes in the agent, on a node that has no daemon of its own.

So such a node also has hotplug, the drift watch with its writers, and a revert that needs no fork.
"""

from __future__ import annotations

import asyncio
import logging
import os
import select
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from tuneprof import paths
from tuneprof.daemon.clock import Action
from tuneprof.daemon.device_events import DeviceEvents
from tuneprof.daemon.log import INFO, Log
from tuneprof.daemon.memory_lock import MemoryLock
from tuneprof.daemon.pool import Pool
from tuneprof.daemon.published import Published
from tuneprof.daemon.service import Service
from tuneprof.host import Host, daemon_link, files
from tuneprof.journal.state import boot_clock


def is_needed(host: Host) -> bool:
    """A daemon that is enabled will come, even if it is not running yet."""
    is_running = daemon_link.wake(paths.WAKE, "")
    return not (is_running or daemon_link.is_enabled(host, daemon_link.DAEMON_UNIT))


class _Loop:
    """asyncio's loop, as the `Loop` that the daemon's classes are given."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()

    def now(self) -> float:
        return boot_clock()

    def wall_time(self) -> float:
        return time.time()

    def call_later(self, seconds: float, action: Action) -> Action:
        return self._loop.call_later(seconds + 0.001, action).cancel

    def watch(
        self, descriptor: int, action: Action, *, for_data: bool = True, is_urgent: bool = True
    ) -> Action:
        # asyncio waits only for data. An epoll of our own has data when its file has an event.
        poll = select.epoll()
        poll.register(descriptor, select.EPOLLIN if for_data else select.EPOLLPRI)
        self._loop.add_reader(poll, action)

        def stop() -> None:
            self._loop.remove_reader(poll)
            poll.close()

        return stop


class PodLog(Log):
    """More people can read a pod's log than the node's journal, so no private value goes there."""

    def __init__(self, published: Published) -> None:
        super().__init__(print)
        self._published = published

    def send(self, message: str, priority: int = INFO, id: str = "", **fields: object) -> None:
        if not fields:
            level = logging.INFO if priority == INFO else logging.WARNING
            logging.getLogger("tuneprof").log(level, "%s", message)

    def error(self, message: str) -> None:
        is_closed = self._published.state().get("withheld")
        super().error("a job has failed; run `tuneprof verify` here" if is_closed else message)

    def problems(self, problems: list[Any]) -> None:
        if not self._published.state().get("withheld"):
            super().problems(problems)


class StandIn:
    """It is the `System` of its `Service`, with neither systemd nor a bus to tell."""

    def __init__(self, on_news: Action) -> None:
        """Raises OSError."""
        self._on_news = on_news
        loop, log, devices = _Loop(), PodLog(Published()), DeviceEvents()
        self.receive_device = devices.receive
        self._service = Service(loop, Pool(loop).start, log, self, MemoryLock(log.warning))
        devices.report_to(self._service.hotplug, loop)
        self._service.start()
        files.replace(paths.STAND_IN, "", durable=False)
        self._pipe = os.stat(paths.WAKE)
        self.beat = self._service.beat

    @property
    def is_replaced(self) -> bool:
        """Has the node's own daemon started since?"""
        try:
            return not os.path.samestat(self._pipe, os.stat(paths.WAKE))
        except FileNotFoundError:
            return True

    async def stop(self) -> None:
        """Lets a change that is under way finish first."""
        stopped = asyncio.Event()
        self._service.stop(stopped.set)
        await stopped.wait()
        if not self.is_replaced:  # or the pipe and the trace ring are the other daemon's by now
            self._service.close(is_shutting_down=False)
            files.remove(paths.WAKE)
            files.remove(paths.STAND_IN)

    def notify(self, state: str) -> None:
        pass

    def watch_caller(self, name: str, on_owner: Callable[[str], None]) -> Any:
        return SimpleNamespace(cancel=lambda: None)

    def properties_changed(self, changed: dict[str, Any]) -> None:
        self._on_news()

    def transaction_finished(self, transaction: Any) -> None:
        self._on_news()

    def drift_detected(self, settings: list[Any]) -> None:
        self._on_news()
