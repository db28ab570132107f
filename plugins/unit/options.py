"""The options of [unit]. Each one's path is its directive in a unit file."""

from __future__ import annotations

from tuneprof.plugin import (
    BadValueError,
    Choice,
    Host,
    Kind,
    Option,
    cpulist,
    quoted,
    topology,
    units,
)
from tuneprof.plugin.rlimits import INFINITY, Limit, size_of


class Cpus(Kind):
    description = "CPU list or nodeN"

    def parse(self, text: str, memory: units.Memory) -> str:
        assert isinstance(memory, Host)
        if not (cpus := topology.parse_cpus(memory, text)):
            raise BadValueError(f"{quoted(text)} has no CPU")
        return cpulist.pack(cpus)


class Nodes(Kind):
    description = "node list"

    def parse(self, text: str, memory: units.Memory) -> str:
        assert isinstance(memory, Host)
        known = frozenset(topology.memory_nodes(memory))
        listed = cpulist.pack(topology.ordinary_nodes(memory)) if text.strip() == "all" else text
        chosen = cpulist.parse(listed.replace("node", ""), "node")
        if not chosen or chosen - known:
            raise BadValueError(f"the nodes with memory here are {cpulist.pack(known)}")
        return cpulist.pack(chosen)


class Policy(Kind):
    """With its nodes, as one value: systemd will not start a service that has half of it."""

    description = "default, local, interleave, or interleave, bind or preferred with `:NODES`"

    def parse(self, text: str, memory: units.Memory) -> str:
        word, _, listed = text.partition(":")
        word = Choice("default", "local", "interleave", "bind", "preferred").parse(word, memory)
        if word in ("default", "local"):
            if listed:
                raise BadValueError(f"{word} takes no nodes")
            return word
        if not listed and word != "interleave":
            raise BadValueError(f"{word} needs nodes", f"write {word}:0")
        chosen = Nodes().parse(listed or "all", memory)
        if word == "preferred" and not chosen.isdigit():
            raise BadValueError("preferred takes one node")
        return f"{word}:{chosen}"


class Memory(Limit):
    """A size, for which the kernel's `max` is another word for infinity."""

    def __init__(self, lowest: int) -> None:
        super().__init__(units.BYTES, lowest)

    def parse(self, text: str, memory: units.Memory) -> str:
        size = super().parse(INFINITY if text.strip() == "max" else text, memory)
        return size if size_of(size) < 2**63 - memory.page_size else INFINITY  # as the kernel does


class Rate(Limit):
    """An amount a second. The kernel takes none under 2, and reads the highest as no limit."""

    def __init__(self, unit: units.Unit, unlimited: int) -> None:
        super().__init__(unit, 2)
        self._unlimited = unlimited
        self.description = f"{unit.name or 'requests'} a second, or {INFINITY}"

    def parse(self, text: str, memory: units.Memory) -> str:
        if "%" in text:
            raise BadValueError("a disk's speed is not known, so this takes no percentage")
        amount = text.strip().removesuffix("/s")
        rate = super().parse(INFINITY if amount == "max" else amount, memory)
        return rate if size_of(rate) < self._unlimited else INFINITY

    def show(self, value: str) -> str:
        return f"{super().show(value)}/s" if value.isdigit() else value


# Unlike units.BYTES, this is not rounded to pages.
_BANDWIDTH = Rate(units.Unit("bytes", "size"), 2**63)
_REQUESTS = Rate(units.COUNT, 2**32 - 1)
# By each one's field in io.max.
IO_LIMITS = {
    "rbps": Option(
        "io_read_bandwidth_max", _BANDWIDTH, "How fast it may read a disk", "IOReadBandwidthMax"
    ),
    "wbps": Option(
        "io_write_bandwidth_max", _BANDWIDTH, "How fast it may write a disk", "IOWriteBandwidthMax"
    ),
    "riops": Option("io_read_iops_max", _REQUESTS, "How often it may read a disk", "IOReadIOPSMax"),
    "wiops": Option(
        "io_write_iops_max", _REQUESTS, "How often it may write a disk", "IOWriteIOPSMax"
    ),
}
PROTECTIONS = (
    Option(
        "memory_low", Memory(0), "Memory that it keeps while any other can be taken", "MemoryLow"
    ),
    Option(
        "memory_min", Memory(0), "Memory that it keeps even if others must be killed", "MemoryMin"
    ),
)
OPTIONS = (
    Option("cpus", Cpus(), "The CPUs that it may run on", "AllowedCPUs"),
    Option("memory_nodes", Nodes(), "The nodes that it may allocate on", "AllowedMemoryNodes"),
    *PROTECTIONS,
    Option("memory_high", Memory(1 << 20), "Memory over which it is slowed down", "MemoryHigh"),
    Option("memory_max", Memory(1 << 20), "Its memory limit", "MemoryMax"),
    Option("memory_swap_max", Memory(0), "Its limit of swap", "MemorySwapMax"),
    Option(
        "cpu_weight", Limit(units.COUNT, 1, 10000), "Its share of its slice's CPU time", "CPUWeight"
    ),
    Option("io_weight", Limit(units.COUNT, 1, 10000), "Its share of busy disks", "IOWeight"),
    *IO_LIMITS.values(),
    Option("numa_policy", Policy(), "Where its memory is placed", "NUMAPolicy"),
    Option(
        "oom_score_adj",
        Limit(units.NUMBER, -1000, 1000),
        "How readily it is killed when memory runs out",
        "OOMScoreAdjust",
    ),
    Option("nice", Limit(units.NUMBER, -20, 19), "Its CPU priority; lower is higher", "Nice"),
    Option("memlock", Limit(units.BYTES, 0), "Memory that a process may lock", "LimitMEMLOCK"),
    Option("nofile", Limit(units.COUNT, 16), "Files that a process may have open", "LimitNOFILE"),
)
CGROUP_FILES = {
    "cpus": "cpuset.cpus",
    "memory_nodes": "cpuset.mems",
    "memory_low": "memory.low",
    "memory_min": "memory.min",
    "memory_high": "memory.high",
    "memory_max": "memory.max",
    "memory_swap_max": "memory.swap.max",
    "cpu_weight": "cpu.weight",
    "io_weight": "io.weight",
    **{option.name: "io.max" for option in IO_LIMITS.values()},
}
# systemd 252's own, for where it cannot be asked. SOFT:HARD is for a limit of a process.
DEFAULTS = {
    "memory_low": "0",
    "memory_min": "0",
    "memory_high": INFINITY,
    "memory_max": INFINITY,
    "memory_swap_max": INFINITY,
    "cpu_weight": "100",
    "io_weight": "100",
    "oom_score_adj": "0",
    "nice": "0",
    "memlock": "8388608",
    "nofile": "1024:524288",
}
