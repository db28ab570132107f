"""The affinity of one interrupt, and the default for new ones."""

from __future__ import annotations

import errno
from collections.abc import Iterable, Sequence
from functools import lru_cache

from tuneprof.plugin import (
    EXACTLY,
    BadValueError,
    Dormant,
    FileKnob,
    Goal,
    Host,
    Kind,
    Knob,
    Unsupported,
    cpulist,
    topology,
    units,
)
from tuneprof.plugins.irq.balancer import BAN_ID
from tuneprof.plugins.irq.interrupts import PCI, Irq

WITHIN = "&"
LOCAL = "local"
DEFAULT_PATH = "/proc/irq/default_smp_affinity"
_MANAGED = "the kernel places this interrupt itself"
_STALLED = "it was shut down while it was being moved, and cannot move until its device is up"
_REFUSALS: dict[int | None, str] = {
    # On Linux 6.1 such a file looks writable, and only the write tells.
    errno.EIO: _MANAGED,
    errno.EPERM: _MANAGED,
    errno.EINVAL: "its controller cannot move it, as Intel VMD cannot before Linux 6.12",
    errno.ENOSPC: "those CPUs have no interrupt vector free: each has about 200, so name more",
}


@lru_cache(64)
def _within(cpus: str, bound: str) -> str:
    return cpulist.pack(cpulist.parse(cpus) & cpulist.parse(bound))


class Affinity(Kind):
    """A CPU set. `&2-3` means the CPUs that it already has among 2-3, or all of 2-3 if none."""

    description = "CPU list, nodeN or local"

    def __init__(self, is_mask: bool = False) -> None:
        self.is_mask = is_mask

    def parse(self, text: str, memory: units.Memory) -> str:
        if text.strip() == LOCAL:
            return LOCAL
        assert isinstance(memory, Host)
        if not (cpus := topology.parse_usable_cpus(memory, text, topology.isolated(memory))):
            raise BadValueError("this names no CPU")
        return cpulist.pack(cpus)

    def goals(self, text: str, memory: units.Memory) -> list[Goal]:
        operator = WITHIN if text.startswith(WITHIN) else EXACTLY
        return [Goal(operator, self.parse(text.removeprefix(WITHIN), memory))]

    def from_kernel(self, raw: str) -> str:
        return cpulist.pack(cpulist.parse_mask(raw)) if self.is_mask else _within(raw, raw)

    def to_kernel(self, value: str) -> str:
        return cpulist.to_mask(cpulist.parse(value)) if self.is_mask else value

    def fit(self, goal: Goal, base: str) -> str:
        if goal.operator == EXACTLY:
            return goal.value
        return _within(goal.value, base) or goal.value

    def show(self, value: str) -> str:
        return f"CPU {value}" if value[:1].isdigit() else value

    def show_goal(self, goal: Goal) -> str:
        return ("within " if goal.operator == WITHIN else "") + self.show(goal.value)


AFFINITY = Affinity()


def _local(host: Host, node: str, reserved: frozenset[int] | None) -> str:
    kept_free = topology.isolated(host) if reserved is None else reserved
    return cpulist.pack(topology.local_cpus(host, node, kept_free))


class _AffinityKnob(FileKnob):
    is_exact = is_contained = True
    reserved: frozenset[int] | None = None  # if the layers have a say in it

    def node(self) -> str:
        return ""

    def lacks(self, value: str) -> str:
        if value != LOCAL and cpulist.parse(value).isdisjoint(self.host.once(Host.cpus)):
            raise Dormant(f"CPU {value} is offline")
        return ""

    def write(self, value: str) -> None:
        try:
            super().write(value)
        except (OSError, Unsupported):
            if cpulist.parse(value).isdisjoint(self.host.cpus()):  # Another write stopped them.
                raise Dormant(f"CPU {value} is offline") from None
            raise

    def share_out(self, goal: Goal) -> Sequence[tuple[Knob, Goal]]:
        if goal.value == LOCAL:
            goal = goal._replace(value=self.host.once(_local, self.node(), self.reserved))
        return [(self, goal)]


class DefaultKnob(_AffinityKnob):
    def __init__(self, host: Host) -> None:
        help = "The CPUs that a new interrupt starts with"
        super().__init__(
            host, "irq:default", "irq:default_affinity", DEFAULT_PATH, Affinity(is_mask=True), help
        )


class IrqKnob(_AffinityKnob):
    write_refusals = _REFUSALS

    def __init__(self, host: Host, irq: Irq) -> None:
        self.irq = irq
        self.device = f"irq{irq.number}"
        # The kernel moves an interrupt off CPUs that go offline, and does not move it back.
        self.devices = [irq.pci, "subsystem:cpu"]
        self.aliases = [f"{handler}:affinity" for handler in irq.handlers]
        path = f"/proc/irq/{irq.number}/smp_affinity_list"
        help = "The CPUs that may handle " + (", ".join(irq.handlers) or "this interrupt")
        super().__init__(
            host, f"irq:{irq.identity}", f"{self.device}:affinity", path, AFFINITY, help
        )

    @property
    def is_movable(self) -> bool:
        return bool((self.host.mode(self.path) or 0) & 0o200)

    def node(self) -> str:
        if self.irq.pci:
            return self.host.read_or(f"{PCI}/{self.irq.pci}/numa_node")
        return self.host.read_or(f"/proc/irq/{self.irq.number}/node")

    def read(self) -> str:
        value = super().read()
        if not self.is_movable:
            raise Unsupported(_MANAGED)
        return value

    def write(self, value: str) -> None:
        super().write(value)
        # x86 moves an interrupt when it next fires. Until then the file shows that move, and
        # a write to one that has been shut down meanwhile does not replace it.
        if not self.irq.handlers and super().read() != value:
            raise Unsupported(_STALLED)
        self.host.mirror(self.path.removesuffix("_list"), cpulist.to_mask(cpulist.parse(value)))

    def refuses_every_value(self, why: str) -> bool:
        return why != _REFUSALS[errno.ENOSPC]

    def still_refuses(self, why: str) -> bool:
        return why != _STALLED or not self.irq.handlers

    def moves_by_itself(self, left: str, found: str) -> bool:
        # migrate_one_irq() gives every online CPU to an interrupt that has lost its last.
        online, had, has = self.host.cpus(), cpulist.parse(left), cpulist.parse(found)
        return has == had & online if had & online else has >= online

    def follows(self, before: str, after: str) -> Iterable[str]:
        return [BAN_ID, "irqbalance:banned_cpus"]

    def remark(self, after: str) -> str:
        return ", ".join(self.irq.handlers)
