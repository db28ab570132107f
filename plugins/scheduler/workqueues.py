"""The CPUs of the kernel's unbound workqueues."""

from __future__ import annotations

from collections.abc import Collection

from tuneprof.plugin import Dormant, Option, Plugin, WayBack, cpulist
from tuneprof.plugin.named_file import NamedFile


class WorkqueueCpus(NamedFile):
    def __init__(self, plugin: Plugin, option: Option) -> None:
        super().__init__(plugin, option)
        # Where the kernel has this file, `cpumask` reads without the CPUs that a cpuset isolates.
        requested = f"{self.path}_requested"
        self._shown_in = requested if self.host.exists(requested) else self.path

    def read(self) -> str:
        in_effect = super().read()
        return self.kind.from_kernel(self.host.read_or(self._shown_in, in_effect))

    def write(self, value: str) -> None:
        super().write(value)
        self.host.mirror(self._shown_in, self.host.read_or(self.path))

    def lacks(self, value: str) -> str:
        # The kernel takes such a mask, and then runs the work wherever it can.
        cpus = cpulist.parse_mask(value)
        if cpus and cpus.isdisjoint(self.host.cpus()):
            raise Dormant(f"CPU {cpulist.pack(cpus)} is offline")
        return ""

    def roundings(self, asked: str) -> Collection[str]:
        possible = cpulist.parse_mask(asked) & self.host.cpus("possible")
        return [self.kind.from_kernel(cpulist.to_mask(possible))] if possible else ()

    def plain_way_back(self, ours: Collection[str], before: str) -> WayBack | None:
        return WayBack(self._shown_in, list(ours), [(self.path, before)])
