"""The drift watch: when to check the host, and what to make of each check's answer."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from tuneprof.daemon.clock import Clock, RateLimit, Timer
from tuneprof.daemon.hotplug import Hotplug
from tuneprof.daemon.log import Log
from tuneprof.daemon.workers import Answer, CoalescedJob, Submit, is_busy
from tuneprof.host import census

_WRITE_DELAY = 0.3  # All of a script's writes then get one check.
_HOTPLUG_DELAY = 2  # between looks at whether devices are still arriving
_LONGEST_BACKOFF = 64  # in checks
_BACKOFF_MEMORY = 8  # A setting that needs no repair for this many checks starts afresh.


class DriftWatch:
    def __init__(
        self,
        clock: Clock,
        submit: Submit,
        log: Log,
        hotplug: Hotplug,
        on_recorded: Callable[[Answer], None],
        on_checked: Callable[[list[Any]], None],
    ) -> None:
        """`on_recorded` gets the answer of each check that has recorded the observed writes.

        If the check also read the settings, `on_checked` then gets those that have newly drifted.
        """
        self._log, self._hotplug = log, hotplug
        self._on_recorded, self._on_checked = on_recorded, on_checked
        self.on_outcome: Callable[[bool], None] = lambda has_failed: None  # of each full check
        self.drifted: list[str] = []  # by name
        self.interval = 0
        self._reported: dict[str, tuple[str, str]] = {}  # by id: the wanted and the found value
        self._backoff = RepairBackoff()
        self._unreached: list[str] = []  # They differ, but hotplug may still come to them.
        self._reached: list[str] = []
        self._has_lost_writes = False
        self._full_check = CoalescedJob("check", submit, log, self._arguments, self._on_full_check)
        self._write_check = CoalescedJob(
            "check", submit, log, self._write_arguments, self._on_write_check
        )
        self._write_limit = RateLimit(clock, burst=10, seconds=10)
        self._interval_timer = Timer(clock, self._full_check.request)
        self._write_timer = Timer(clock, self._write_check.request)
        self._hotplug_timer = Timer(clock, self._check_after_hotplug)

    def set_interval(self, seconds: int) -> None:
        """0 turns the periodic check off."""
        if seconds != self.interval:
            self.interval = seconds
            self._interval_timer.set(seconds or None)

    def check_now(self) -> None:
        if self.interval:
            self._full_check.request()

    def on_write(self) -> None:
        """Checks soon, since another program may have written a managed setting."""
        if not self._write_timer.is_set:
            self._write_timer.set(max(_WRITE_DELAY, self._write_limit.take_turn()))

    def on_lost_writes(self, reason: str) -> None:
        if not self._has_lost_writes:
            self._log.warning(f"{reason}, so some writes went unseen: see `tuneprof drift`")
        self._has_lost_writes = True
        self.on_write()

    def on_transaction(self, transaction: Any) -> None:
        """What the transaction has written no longer counts as drifted."""
        changes = transaction["changes"]
        written = {change["name"] for change in changes if change["state"] == "applied"}
        self.drifted = [name for name in self.drifted if name not in written]

    def _arguments(self) -> dict[str, Any]:
        has_lost_writes, self._has_lost_writes = self._has_lost_writes, False
        return {
            "spare": self._backoff.waiting(),
            "has_lost_writes": has_lost_writes,
            "devices": census.take(self._hotplug.subsystems or ()),
            "arriving": self._hotplug.arriving(),
            "reached": [*self._reported, *self._reached],
        }

    def _write_arguments(self) -> dict[str, Any]:
        return {**self._arguments(), "after_writes": True}

    def _check_after_hotplug(self) -> None:
        """Gives hotplug one more pass before the check, since some settings come with no event."""
        if self._hotplug.arriving() is not None or self._full_check.is_under_way:
            self._hotplug_timer.set(_HOTPLUG_DELAY)
        else:
            self._hotplug.request_pass()
            self._reached = self._unreached
            self._full_check.request()
            self._reached = []

    def _on_full_check(self, answer: Answer) -> None:
        self._interval_timer.set(self.interval or None)
        if not is_busy(answer):
            self.on_outcome("error" in answer)
        self._on_answer(answer, self._full_check.arguments)

    def _on_write_check(self, answer: Answer) -> None:
        if is_busy(answer):
            self.on_write()
        self._on_answer(answer, self._write_check.arguments)

    def _on_answer(self, answer: Answer, arguments: dict[str, Any]) -> None:
        if "error" in answer:
            self._has_lost_writes |= arguments["has_lost_writes"]
            return
        self._on_recorded(answer)
        if answer["drifted"] is None:
            return
        self._unreached = answer["unreached"]
        self._hotplug_timer.set(_HOTPLUG_DELAY if self._unreached else None)
        new = self._report(answer["drifted"], set(answer["repaired"]))
        if answer["warnings"]:
            self._log.problems(answer["warnings"])
        self._on_checked(new)

    def _report(self, drifted: Sequence[Any], repaired: Collection[str]) -> list[Any]:
        """Logs the drift that is new, and returns it."""
        new = [row for row in drifted if self._reported.get(row["id"]) != _values(row)]
        for setting in new:
            self._log.drift(setting)
        contested = self._backoff.record(repaired)
        for name in (setting["name"] for setting in drifted if setting["id"] in contested):
            self._log.warning(f"another program keeps writing {name}, so repair backs off")
        # A repaired setting is forgotten, so that it is reported if it drifts again.
        remaining = [setting for setting in drifted if setting["id"] not in repaired]
        self._reported = {setting["id"]: _values(setting) for setting in remaining}
        self.drifted = [setting["name"] for setting in remaining]
        return new


def _values(setting: Any) -> tuple[str, str]:
    return setting["wanted"], setting["found"]


class RepairBackoff:
    """Doubles the wait before each repair of a setting that another program keeps writing."""

    def __init__(self) -> None:
        self._checks = 0
        self._waits: dict[str, tuple[int, int]] = {}  # the last wait, and the check that ends it

    def waiting(self) -> list[str]:
        """Returns the settings that the next check must not repair."""
        return [id for id, (_, end) in self._waits.items() if self._checks < end]

    def record(self, repaired: Collection[str]) -> set[str]:
        """Counts a check. Returns those of its repairs that follow closely on an earlier one."""
        self._checks += 1
        contested = {id for id in repaired if id in self._waits}
        for id in repaired:
            wait = min(_LONGEST_BACKOFF, self._waits[id][0] * 2 or 2) if id in contested else 0
            self._waits[id] = (wait, self._checks + wait)
        self._waits = {
            id: (wait, end)
            for id, (wait, end) in self._waits.items()
            if self._checks < end + _BACKOFF_MEMORY
        }
        return contested
