"""The options of [unit]. Each one's path is its directive in a unit file."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence

from tuneprof.plugin import (
    AT_LEAST,
    EXACTLY,
    UNSET,
    BadValueError,
    Choice,
    Goal,
    Guard,
    Harm,
    Host,
    Integer,
    Kind,
    Knob,
    Option,
    cpulist,
    is_integer,
    knob_by_id,
    quoted,
    topology,
    units,
)
from tuneprof.plugins.hugepages.pools import nodes, ordinary_nodes

INFINITY = "infinity"


class Limit(Integer):
    """A number or `infinity`. A bound never takes away what the host's own files give."""

    def __init__(self, unit: units.Unit, lowest: int, highest: int | None = None) -> None:
        super().__init__(unit)
        self.lowest, self.highest = lowest, highest
        self.own: Callable[[], Sequence[str]] = lambda: [INFINITY]
        self.description += " or infinity" if highest is None else f", {lowest} to {highest}"

    def parse(self, text: str, memory: units.Memory) -> str:
        if self.highest is None and text.strip().lower() in (INFINITY, "unlimited"):
            return INFINITY
        number = int(super().parse(text, memory))
        if not self.lowest <= number <= (self.highest or 2**63):
            most = self.show(str(self.highest or INFINITY))
            raise BadValueError(f"this takes {self.show(str(self.lowest))} to {most}")
        if self.unit is units.BYTES:  # the kernel counts these in pages
            number += -number % memory.page_size
        return str(number)

    def over(self, own: Callable[[], Sequence[str]]) -> Limit:
        """`own` gives the values that an entry would replace. Only a bound asks for them."""
        limit = copy.copy(self)
        limit.own = own
        return limit

    def fit(self, goal: Goal, base: str) -> str:
        """One entry serves several users or instances, so it has to suit the furthest of them."""
        if goal.operator == EXACTLY:
            return goal.value
        own = self.own()
        furthest = (max if goal.operator == AT_LEAST else min)(goal.value, *own, key=size_of)
        needed = goal if base in own else Goal(goal.operator, furthest)
        if base != UNSET and is_within(needed, base):
            return base
        return UNSET if all(is_within(goal, value) for value in own) else furthest

    def nearest(self, goal: Goal, value: str) -> str:
        if value == UNSET:
            value = max(self.own(), key=size_of, default=goal.value)
        is_met = goal.operator != EXACTLY and is_within(goal, value)
        return value if is_met else goal.value

    def masking(self, written: str) -> str:
        """For `verify`, where a bound's entry is drift because other files have overtaken it."""
        own = self.own() if written != UNSET else ()
        if not own or written in own:
            return ""
        shown = " or ".join(map(self.show, sorted(set(own), key=size_of)))
        return f"without tuneprof's entry it would be {shown}"


def size_of(limit: str) -> int:
    return int(limit) if is_integer(limit) else 2**64


def is_within(goal: Goal, limit: str) -> bool:
    if goal.operator == EXACTLY:
        return limit == goal.value
    excess = size_of(limit) - size_of(goal.value)
    return excess >= 0 if goal.operator == AT_LEAST else excess <= 0


def within_nr_open(host: Host, limit: Knob, harm: str) -> Guard:
    """Both knobs give this guard, so that it is judged whichever of them moves."""

    def judge(values: Sequence[str]) -> Harm | None:
        if not all(map(is_integer, values)) or (excess := int(values[0]) - int(values[1])) <= 0:
            return None
        what = f"{harm}, as fs.nr_open is {values[1]} and {limit.name} is {values[0]}"
        return Harm(what, "fs.nr_open must be at least as high", excess)

    return Guard("nr_open", [limit, knob_by_id(host, "sysctl:fs.nr_open")], judge)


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
        known = frozenset(nodes(memory))
        listed = cpulist.pack(ordinary_nodes(memory)) if text.strip() == "all" else text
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


OPTIONS = (
    Option("cpus", Cpus(), "The CPUs that it may run on", "AllowedCPUs"),
    Option("memory_nodes", Nodes(), "The nodes that it may allocate on", "AllowedMemoryNodes"),
    Option("memory_max", Limit(units.BYTES, 1 << 20), "Its memory limit", "MemoryMax"),
    Option("io_weight", Limit(units.COUNT, 1, 10000), "Its share of busy disks", "IOWeight"),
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
    "memory_max": "memory.max",
    "io_weight": "io.weight",
}
# systemd 252's own, for where it cannot be asked. SOFT:HARD is for a limit of a process.
DEFAULTS = {
    "memory_max": INFINITY,
    "io_weight": "100",
    "oom_score_adj": "0",
    "nice": "0",
    "memlock": "8388608",
    "nofile": "1024:524288",
}
