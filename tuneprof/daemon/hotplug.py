"""Gathers each burst of new devices, links and mounts, and has a worker tune what has come."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any

from tuneprof.daemon.clock import Action, Clock, Timer
from tuneprof.daemon.log import Log
from tuneprof.daemon.workers import Answer, CoalescedJob, Submit, is_busy
from tuneprof.host import census, files
from tuneprof.host.daemon_link import FIRST_PASS_AT, UDEV_QUEUE
from tuneprof.tuples import NamedTuple

# A burst ends after this long without an event, or at the latest this long after it began.
_QUIET_SECONDS, _LONGEST_BURST = 0.3, 3.0
_MOST_NAMES = 20000  # Beyond this it is cheaper to look at every device.
_EVENTS_IN_ONE_TURN = 256  # The loop's other work must not wait for a flood to end.


class DeviceEvent(NamedTuple):
    action: str
    subsystem: str
    name: str
    is_synthetic: bool = False  # It came from a write to the device's `uevent` file.


class Hotplug:
    def __init__(
        self,
        clock: Clock,
        submit: Submit,
        log: Log,
        receive: Callable[[], DeviceEvent | None],
        on_new_folders: Action,
        on_pass_ended: Action,
        root: str = "",
    ) -> None:
        """`receive` gives udev's next event, and raises OSError if some were lost.

        `on_new_folders` is called when /proc/sys or /proc/irq may have gained a folder.
        """
        self._clock, self._log, self._receive, self._root = clock, log, receive, root
        self._on_new_folders, self._on_pass_ended = on_new_folders, on_pass_ended
        self.subsystems: set[str] | None = None  # those that are tuned; None while that is unknown
        self._added: set[str] = set()
        self._reloaded: set[str] = set()
        self._maybe_missed = False
        self._failed: dict[str, Any] = {}  # what a pass that could not run was told
        self._is_first_pass = True
        self._burst_ends = clock.now()
        self._job = CoalescedJob("hotplug", submit, log, self._take_arguments, self._on_answer)
        self._burst_timer = Timer(clock, self.request_pass)
        self._retry_timer = Timer(clock, self.request_pass)

    def request_pass(self) -> None:
        self._job.request()

    def retry_failed(self) -> None:
        """Is called after each command, which may have removed what stopped the last pass."""
        if self._failed:
            self.request_pass()

    def suspect_missed(self) -> None:
        """Has the next pass look at every device."""
        self._maybe_missed = True

    def end_first_pass(self) -> None:
        self._is_first_pass = False
        with contextlib.suppress(OSError):
            files.replace(self._root + FIRST_PASS_AT, f"{time.monotonic()}\n", durable=False)
        if not self._failed:
            census.note_devices(self._root)

    def close(self) -> None:
        """With work left, the earlier note stays, so that the next start looks at those devices."""
        if not (self._is_first_pass or self._failed) and self.arriving() is None:
            census.note_devices(self._root)

    def arriving(self) -> list[str] | None:
        """Returns the devices that no pass has taken yet, or None if there is no work left."""
        # udev is asked first, so that an event that it finishes meanwhile is still read here.
        is_udev_busy = os.path.exists(self._root + UDEV_QUEUE)
        self.read_devices()
        names = [*self._added, *self._reloaded]
        has_work = names or is_udev_busy or self._burst_timer.is_set or self._job.is_under_way
        return names if has_work else None

    def read_devices(self) -> None:
        try:
            for _ in range(_EVENTS_IN_ONE_TURN):
                if (event := self._receive()) is None:
                    break
                self._on_device(event)
        except OSError:
            self._log.send("udev events were lost, so every device is looked at again")
            self.suspect_missed()
            self._extend_burst()

    def on_link(self) -> None:
        self._on_new_folders()
        if self._is_tuned("link"):
            self._extend_burst()

    def on_mount(self) -> None:
        if self._is_tuned("mount"):
            self._extend_burst()

    def _is_tuned(self, subsystem: str) -> bool:
        return self.subsystems is None or subsystem in self.subsystems

    def _on_device(self, event: DeviceEvent) -> None:
        if event.subsystem in ("net", "module", "pci"):
            self._on_new_folders()
        if not self._is_tuned(event.subsystem):
            return
        if event.action in ("add", "online", "bind", "move"):
            self._added |= {event.name, f"subsystem:{event.subsystem}"}
        # udev makes a synthetic change whenever a disk is closed after writing.
        elif (event.action, event.subsystem) == ("change", "block") and not event.is_synthetic:
            self._reloaded.add(event.name)
        elif event.action != "remove":
            return
        self._bound_names()
        self._extend_burst()

    def _bound_names(self) -> None:
        if len(self._added) + len(self._reloaded) > _MOST_NAMES:
            self._added, self._reloaded = set(), set()
            self.suspect_missed()

    def _take_back(self, arguments: dict[str, Any]) -> None:
        self._added.update(arguments["added"])
        self._reloaded.update(arguments["reloaded"])
        self._maybe_missed |= arguments["maybe_missed"]
        self._bound_names()

    def _extend_burst(self) -> None:
        now = self._clock.now()
        if not self._burst_timer.is_set:
            self._burst_ends = now + _LONGEST_BURST
        self._burst_timer.set(min(_QUIET_SECONDS, self._burst_ends - now))

    def _take_arguments(self) -> dict[str, Any]:
        if self._failed:
            self._take_back(self._failed)
            self._failed = {}
        arguments = {
            "added": list(self._added),
            "reloaded": list(self._reloaded),
            "maybe_missed": self._maybe_missed,
            "is_first_pass": self._is_first_pass,
        }
        self._added, self._reloaded, self._maybe_missed = set(), set(), False
        return arguments

    def _on_answer(self, answer: Answer) -> None:
        taken = self._job.arguments
        if is_busy(answer):
            self._take_back(taken)
            self._retry_timer.set(1)
        else:
            # With an exit code it has run, and the journal knows of the writes that failed.
            self._failed = taken if "error" in answer and "exit_code" not in answer else {}
            if taken["is_first_pass"]:
                self.end_first_pass()
        self._on_pass_ended()
