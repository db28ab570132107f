"""force_latency. The kernel honours it only while a process holds it, so the daemon does."""

import time
from collections.abc import Sequence

from tuneprof.plugin import UNSET, Goal, Host, Knob, daemon_link
from tuneprof.plugins.cpu.knobs import idle_latency
from tuneprof.plugins.cpu.options import FORCE_LATENCY

_PATIENCE = 10


class ForcedLatency(Knob):
    id = name = "cpu:force_latency"
    kind = FORCE_LATENCY.kind
    help = FORCE_LATENCY.help

    def __init__(self, host: Host) -> None:
        self.host = host
        self.lag = (
            "" if host.exists(daemon_link.WAKE) else "it needs tuneprof.service to be running"
        )

    def read(self) -> str:
        return self.host.read_or(daemon_link.LATENCY_WANTED, UNSET)

    def effective(self) -> str:
        held = self.host.read_or(daemon_link.LATENCY_HELD, UNSET)
        # The kernel gives the lowest of all requests, so it can only show that ours is missing.
        lowest = self.host.read_int32(daemon_link.LATENCY_DEVICE)
        return UNSET if held.isdigit() and lowest is not None and lowest > int(held) else held

    def write(self, value: str) -> None:
        self.host.replace_file(daemon_link.LATENCY_WANTED, None if value == UNSET else value + "\n")
        deadline = time.monotonic() + _PATIENCE
        if self.host.wake_daemon():
            while self.effective() != value:
                if time.monotonic() > deadline:
                    raise TimeoutError(
                        "the daemon did not take it up; see `journalctl -u tuneprof`"
                    )
                time.sleep(0.02)

    def lacks(self, value: str) -> str:
        is_known = not value.startswith("cstate") or idle_latency(self.host, "cpu0", value)
        return "" if is_known else f"this host has no idle state {value}"

    def share_out(self, goal: Goal) -> Sequence[tuple[Knob, Goal]]:
        if goal.value.startswith("cstate"):
            goal = goal._replace(value=idle_latency(self.host, "cpu0", goal.value) or "0")
        return [] if goal.value == "None" else [(self, goal)]
