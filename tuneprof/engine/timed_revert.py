"""The command's side of a timed revert: it hands the daemon the revert plan before it writes."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence

from tuneprof.engine.executor import Outcome, reversal
from tuneprof.engine.steps import Step
from tuneprof.errors import RefusedError
from tuneprof.host import Host, files, revert_plan
from tuneprof.journal.state import boot_clock


class RevertPlan:
    def __init__(self, host: Host, seconds: int) -> None:
        self._host, self._seconds = host, seconds
        self._is_armed = False
        self.deadline = 0.0

    def arm(self, steps: Sequence[Step]) -> None:
        """Returns once the daemon holds the plan that reverts these steps."""
        name = self._write(steps, {})
        if not self._host.await_daemon(revert_plan.HELD, name):
            disarm(self._host)
            raise RefusedError(
                "the daemon did not take the revert plan", "restart tuneprof.service"
            )

    def correct(self, steps: Sequence[Step], outcomes: Mapping[str, Outcome]) -> None:
        """Adds what the kernel really took. The host may be too ill for this by now."""
        if any(outcome.now != outcome.step.after for outcome in outcomes.values()):
            with contextlib.suppress(OSError, MemoryError):
                self._write(steps, outcomes)
                self._host.wake_daemon()

    def _write(self, steps: Sequence[Step], outcomes: Mapping[str, Outcome]) -> str:
        self.require_held()
        entries = []
        for step in reversal(steps):
            values = _written_values(step, outcomes.get(step.knob.id))
            if not values or values == [step.after]:
                continue
            if entry := step.knob.plain_way_back(values, step.after or ""):
                entries.append(entry)
        name = f"{os.getpid()} {boot_clock()}"
        text = revert_plan.text_of(self._new_deadline(), name, entries)
        files.replace(self._host.real(revert_plan.PATH), text, 0o600, durable=False)
        self._is_armed = True
        return name

    def extend(self) -> None:
        """Moves the deadline, since the time to confirm does not run while the command works."""
        with contextlib.suppress(OSError):
            deadline = revert_plan.deadline_text(self._new_deadline())
            files.write_once(self._host.real(revert_plan.PATH), deadline)

    def _new_deadline(self) -> float:
        self.deadline = round(boot_clock() + self._seconds, 3)
        return self.deadline

    @property
    def is_spent(self) -> bool:
        """Has the daemon followed the plan already? Nothing would then take a new write back."""
        return self._is_armed and not self._host.exists(revert_plan.PATH)

    def require_held(self) -> None:
        if self.is_spent:
            raise RefusedError("it stalled for longer than the time to confirm, and was reverted")


def _written_values(reverse: Step, outcome: Outcome | None) -> list[str]:
    """Returns what the setting may read after the write that this step reverses."""
    if outcome and outcome.now is not None:
        return [outcome.now]
    if reverse.before is None:
        return []
    return [reverse.before, *reverse.knob.roundings(reverse.before)]


def disarm(host: Host) -> bool:
    """Takes the plan away from the daemon. Returns False if there was none."""
    try:
        os.unlink(host.real(revert_plan.PATH))
    except OSError:
        return False
    return True
