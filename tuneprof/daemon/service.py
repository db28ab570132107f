"""Joins the daemon's parts, and passes on to them what commands have changed."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from tuneprof import __version__, paths
from tuneprof.daemon.clock import Action, Loop, Timer
from tuneprof.daemon.drift import DriftWatch
from tuneprof.daemon.hotplug import DeviceEvent, Hotplug
from tuneprof.daemon.lifetimes import Lifetimes
from tuneprof.daemon.log import ERROR, FALLBACK_ID, Log
from tuneprof.daemon.memory_lock import MemoryLock
from tuneprof.daemon.presence import Presence
from tuneprof.daemon.processes import NewProcesses
from tuneprof.daemon.published import Published
from tuneprof.daemon.survey import Survey, is_as_boot_left_it
from tuneprof.daemon.timed_revert import TimedRevert
from tuneprof.daemon.watcher import WriteWatcher
from tuneprof.daemon.workers import Answer, CoalescedJob, Job, JobQueue, Readers, StartWorker
from tuneprof.host import files
from tuneprof.host.daemon_link import CHANGED, WAKE

_SURVEY_DELAY = 0.5  # The command can then finish first, and a run of commands gets one survey.
_FIRST_PASS_PATIENCE = 2  # The boot waits no longer for a first pass that has begun.


class System(Protocol):
    """What the daemon needs of systemd, udev and D-Bus."""

    def notify(self, state: str) -> None: ...
    def receive_device(self) -> DeviceEvent | None: ...
    def watch_caller(self, name: str, on_owner: Callable[[str], None]) -> Any: ...
    def properties_changed(self, changed: dict[str, Any]) -> None: ...
    def transaction_finished(self, transaction: Any) -> None: ...
    def drift_detected(self, settings: list[Any]) -> None: ...


class Follower(Protocol):
    """Something that a command asks for by writing a file. `follow` raises OSError."""

    name: str

    def follow(self) -> None: ...


class Service:
    def __init__(
        self,
        loop: Loop,
        start_worker: StartWorker,
        log: Log,
        system: System,
        memory_lock: MemoryLock,
        followers: Sequence[Follower] = (),
        root: str = "",
    ) -> None:
        self._loop, self._log, self._system = loop, log, system
        self._published = published = Published(loop.wall_time, root)
        # While memory is short, a fork would block the loop and a deadline would pass unseen.
        self._is_memory_short = memory_lock.is_memory_short
        # Callers who only read cannot hold up the daemon's own work, nor it theirs.
        self._writers = JobQueue(loop, start_worker, 1, self._is_memory_short)
        self._readers = Readers(loop, start_worker, system.watch_caller, self._is_memory_short)
        surveys = JobQueue(loop, start_worker, 1, self._is_memory_short)
        submit = self._writers.submit

        self._pipe = CommandPipe(loop, self._on_lock, self._on_change, root)
        self._survey = Survey(loop, surveys.submit, log, published, self._on_survey, root)
        self.hotplug = Hotplug(
            loop, submit, log, system.receive_device, self._on_new_folders, self._get_ready, root
        )
        self._drift = DriftWatch(loop, submit, log, self.hotplug, self._on_recorded, self._on_check)
        self.watcher = WriteWatcher(
            loop, self._drift.on_write, self._drift.on_lost_writes, self._pipe.read, root
        )
        self.watcher.newest_transaction = self._survey.logged or 0
        self._presence = Presence(loop, self.watcher.boot_id, root)
        self._drift.on_outcome = self._presence.on_check
        self._revert = TimedRevert(loop, submit, log, published, memory_lock, self._refresh, root)
        self.status = Status(log, system, published, self._drift)
        new_processes = NewProcesses(loop, CoalescedJob("catch_up", submit, log).request, root)
        lifetimes = Lifetimes(loop, submit, log, published, system.watch_caller, root)
        self._followers: list[Follower] = [*followers, new_processes, lifetimes]

        self._is_ready = False
        self._ready_timer = Timer(loop, self._get_ready)
        self._refresh_timer = Timer(loop, self._refresh)
        self._override_timer = Timer(loop, self._on_override_ended)
        self._root = root

    def start(self) -> None:
        files.remove(self._root + paths.STAND_IN)
        self._presence.start()
        self._pipe.open()
        self._refresh()
        if self._survey.logged is None:  # This is the first start of this boot.
            brief = self._survey.brief()
            if brief and is_as_boot_left_it(brief, self._root):
                self.hotplug.end_first_pass()
                self._survey.accept(brief)
                return
            self.hotplug.suspect_missed()  # Devices may have been reset since the boot unit ran.
        self.hotplug.request_pass()

    def reload(self) -> None:
        self._system.notify("RELOADING=1")
        self._log.problems([])  # Those that remain are then logged again.
        self._survey.job.request()

    def stop(self, on_stopped: Action) -> None:
        """Lets a change that is under way finish first."""
        self._system.notify("STOPPING=1")
        self._writers.close(on_stopped)

    def stop_after_any_revert(self, on_stopped: Action) -> None:
        """The apply that waits may be what keeps systemd from starting the daemon again."""
        if self._revert.has_plan:
            self._loop.call_later(1, lambda: self.stop_after_any_revert(on_stopped))
        else:
            self.stop(on_stopped)

    def close(self, is_shutting_down: bool) -> None:
        """Is called once the loop has ended."""
        self.watcher.stop()
        self.hotplug.close()
        self._presence.stop(is_shutting_down)

    def beat(self) -> None:
        """Tells systemd, and a later audit, that the daemon is alive."""
        self._system.notify("WATCHDOG=1")
        self._note_alive()

    def _note_alive(self) -> None:
        if not self._revert.has_plan:  # A disk that is stuck must not hold up the deadline.
            self._presence.beat()

    def submit(self, job: Job, writes: bool) -> None:
        """Queues a job for a caller on the bus."""
        (self._writers if writes else self._readers).submit(job, may_refuse=True)

    def _on_lock(self, holders: list[int], holder: int | None) -> None:
        self.watcher.note_lock_holders(holders, holder)
        self.watcher.collect()  # These writes came before the transaction that is finishing.
        # The wait begins once the first pass has the lock, or the boot could complete without it.
        if not self._is_ready:
            self._ready_timer.set_if_idle(_FIRST_PASS_PATIENCE)

    def _on_change(self) -> None:
        self.watcher.unmanaged_paths.clear()
        self._refresh()
        self._learn_changes(_SURVEY_DELAY)
        self.hotplug.retry_failed()

    def _get_ready(self) -> None:
        if not self._is_ready:
            self._learn_changes(0)

    def _refresh(self) -> None:
        """Catches up with the files that commands leave for the daemon."""
        if self._is_memory_short():
            self._refresh_timer.set(1)
            return
        self._revert.follow()
        for follower in self._followers:
            try:
                follower.follow()
            except OSError as error:
                self._log.error(f"cannot keep up the {follower.name}: {error}")
        # A device that is stuck must not hold up the deadline.
        self.watcher.may_read_sysfs = not self._revert.has_plan
        self._override_timer.set(self._published.seconds_until_an_override_ends())
        self.status.announce()

    def _learn_changes(self, delay: float) -> None:
        """Takes the command's brief, or else has a worker survey the journal after `delay`."""
        if not self._is_memory_short() and (brief := self._survey.brief()):
            self._survey.accept(brief)
        else:
            self.hotplug.subsystems = None
            self._survey.timer.set(delay)

    def _on_survey(self, answer: Answer) -> None:
        if "error" not in answer:
            self.hotplug.subsystems = set(answer["watches"])
            self._drift.set_interval(answer["drift_interval"])
            for transaction in answer["transactions"]:
                self._system.transaction_finished(transaction)
                self._drift.on_transaction(transaction)
            self.watcher.newest_transaction = self._survey.logged or 0
            self.status.announce()
        self.watcher.switch(answer.get("watch_writes", True))
        self._presence.configure(self._drift.interval, self.watcher.lacks)
        self._is_ready = True
        self._system.notify("READY=1")

    def _on_new_folders(self) -> None:
        self.watcher.on_new_folders()

    def _on_override_ended(self) -> None:
        self._refresh()
        self._drift.check_now()

    def _on_recorded(self, answer: Answer) -> None:
        self.watcher.file.forget_up_to(answer["cursor"])
        if answer["serial"] == self._published.state().get("serial", 0):
            self.watcher.note_unmanaged(answer["idle_paths"])

    def _on_check(self, newly_drifted: list[Any]) -> None:
        if newly_drifted:
            self._system.drift_detected(newly_drifted)
        self.status.announce()
        self._note_alive()  # Without a watchdog, this is the only sign of life.


class CommandPipe:
    """The FIFO through which commands say that they hold the lock, or have changed the state."""

    def __init__(
        self,
        loop: Loop,
        on_lock: Callable[[list[int], int | None], None],
        on_change: Action,
        root: str,
    ) -> None:
        """`on_lock` gets the pids that have taken the lock, and the one that holds it now."""
        self._loop, self._on_lock, self._on_change = loop, on_lock, on_change
        self._path = root + WAKE

    def open(self) -> None:
        files.make_folders(os.path.dirname(self._path))
        files.remove(self._path)
        os.mkfifo(self._path, 0o600)
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)
        self._loop.watch(self._descriptor, self.read)

    def read(self) -> None:
        try:
            messages = os.read(self._descriptor, 1 << 16).decode(errors="replace")
        except BlockingIOError:
            return
        if pids := re.findall(r"\+([0-9]+)\n|-", messages):  # An unlock gives an empty one.
            self._on_lock([int(pid) for pid in pids if pid], int(pids[-1]) if pids[-1] else None)
        if CHANGED in messages:
            self._on_change()


class Status:
    """Keeps the D-Bus properties and the line in `systemctl status` up to date."""

    def __init__(self, log: Log, system: System, published: Published, drift: DriftWatch) -> None:
        self._log, self._system, self._published, self._drift = log, system, published, drift
        self._announced: dict[str, Any] = {}
        self._fallback: str | None = None
        self._line = ""

    def properties(self) -> dict[str, Any]:
        return {
            "Version": __version__,
            "Profiles": self._published.profiles(),
            "Overrides": self._published.overrides(),
            "DriftedSettings": self._drift.drifted,
            "AwaitingConfirmation": bool(self._published.state().get("unconfirmed")),
        }

    def announce(self) -> None:
        fallback = self._published.state().get("fallback")
        if fallback and fallback != self._fallback:
            self._log.send(fallback, ERROR, FALLBACK_ID)
        self._fallback = fallback
        before, now = self._announced, self.properties()
        changed = {name: value for name, value in now.items() if before.get(name) != value}
        if changed and before:
            self._system.properties_changed(changed)
        self._announced = now
        parts = ["Active: " + (" ".join(now["Profiles"]) or "none")]
        for name, label in (("Overrides", "overridden"), ("DriftedSettings", "drifted")):
            if now[name]:
                parts.append(f"{len(now[name])} {label}")
        if now["AwaitingConfirmation"]:
            parts.append("waiting to be confirmed")
        if fallback:
            parts.append("fell back at boot: see `tuneprof status`")
        if (line := ascii("; ".join(parts))[1:-1]) != self._line:
            self._system.notify(f"STATUS={line}")
            self._line = line
