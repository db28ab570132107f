"""[scheduler]: the scheduler's tunables, isolated CPUs, and rules for threads."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tuneprof.plugin import (
    BOOLEAN,
    TEXT,
    BadValueError,
    Choice,
    Collector,
    CpuMask,
    Entry,
    Host,
    Integer,
    Kind,
    Knob,
    Option,
    Plugin,
    Section,
    Sections,
    cpulist,
    quoted,
    regexes,
    topology,
    units,
    values_of,
)
from tuneprof.plugins.scheduler.knobs import Rule, put_in_force

if TYPE_CHECKING:
    from tuneprof.plugin import Copier

_NANO, _MILLI = Integer(units.NANOSECONDS), Integer(units.MILLISECONDS)
_TUNABLES = (
    Option("sched_base_slice_ns", _NANO, "Shortest time slice", "", ("sched_min_granularity_ns",)),
    Option("sched_latency_ns", _NANO, "Period in which every task runs once; gone in Linux 6.6"),
    Option("sched_wakeup_granularity_ns", _NANO, "Lead needed to preempt; gone in Linux 6.6"),
    Option("sched_migration_cost_ns", _NANO, "Time for which a task counts as cache-hot"),
    Option("sched_nr_migrate", Integer(), "Tasks moved in one balancing pass"),
    Option(
        "sched_tunable_scaling",
        Integer(units.NUMBER),
        "How the slice and latency tunables grow with the CPU count",
    ),
    Option("numa_balancing_scan_delay_ms", _MILLI, "Time before a new task's memory is scanned"),
    Option("numa_balancing_scan_period_min_ms", _MILLI, "Shortest time between scans"),
    Option("numa_balancing_scan_period_max_ms", _MILLI, "Longest time between scans"),
    Option("numa_balancing_scan_size_mb", Integer(units.MIB), "Memory covered by one scan"),
)


class _Isolated(Kind):
    description = "CPU list or nodeN"

    def parse(self, text: str, memory: units.Memory) -> str:
        assert isinstance(memory, Host)
        cpus = topology.parse_cpus(memory, text)
        if not memory.cpus() - cpus:
            raise BadValueError("this leaves no CPU for anything else")
        return cpulist.pack(cpus)


class _Mask(CpuMask):
    def parse(self, text: str, memory: units.Memory) -> str:
        if (mask := super().parse(text, memory)) == "0":
            raise BadValueError("this names no CPU")
        return mask


class _ListedMask(_Mask):
    """A mask that users give as a list."""

    description = "CPU list or nodeN"

    def parse(self, text: str, memory: units.Memory) -> str:
        assert isinstance(memory, Host)
        return super().parse(cpulist.to_mask(topology.parse_cpus(memory, text)), memory)


class _Regexes(Kind):
    description = "regexes, separated by ;"

    def parse(self, text: str, memory: units.Memory) -> str:
        for pattern in text.split(";"):
            regexes.compiled(pattern)
        return text


class _Group(Kind):
    description = "ORDER:POLICY:PRIORITY:MASK:REGEX"

    def parse(self, text: str, memory: units.Memory) -> str:
        fields = re.fullmatch(r"[^:]*:[frboi*]:(?:\*|[0-9]{1,2}):([^:]+):(.*)", text)
        if not fields:
            hint = "POLICY is f, r, b, o, i or *; PRIORITY is 0 to 99 or *"
            raise BadValueError(f"{quoted(text)} is not {self.description}", hint)
        if fields[1].startswith("cgroup."):
            raise BadValueError("cgroup v1 cpusets are left out", "use a mask, or [unit] cpus")
        if fields[1] != "*" and not cpulist.parse_mask(fields[1]):
            raise BadValueError("the mask names no CPU")
        regexes.compiled(fields[2])
        return text


_FILTERS = (
    Option("ps_whitelist", _Regexes(), "`isolated_cores` moves only the threads with these names"),
    Option("ps_blacklist", _Regexes(), "`isolated_cores` moves no thread with these names"),
    Option("cgroup_ps_blacklist", _Regexes(), "`isolated_cores` moves no thread in these cgroups"),
    Option(
        "kthread_process",
        BOOLEAN,
        "False leaves the kernel's threads and workqueues where they are",
    ),
)
_ISOLATED = Option(
    "isolated_cores", _Isolated(), "Move threads, interrupts and workqueues off these CPUs"
)
_WORKQUEUES = Option(
    "workqueue_cpus",
    _ListedMask(),
    "The CPUs for the kernel's work that is not bound to one CPU",
    "/sys/devices/virtual/workqueue/cpumask",
)
_PREEMPT = Option(
    "preempt",
    Choice("none", "voluntary", "full", "lazy"),
    "When a task that runs in the kernel must give way to another",
    "/sys/kernel/debug/sched/preempt",
)
_GROUP = Option(
    "group.*",
    _Group(),
    "Sets the policy, priority and CPU mask of processes whose command line matches "
    "REGEX. POLICY is f (FIFO), r (round robin), b (batch), o (other) or i (idle), and "
    "`*` leaves a field as it is. If several groups match, the last by ORDER wins",
)
_RUNTIME = Option(
    "runtime", BOOLEAN, "False keeps the daemon from applying groups to new processes"
)


class SchedulerPlugin(Plugin):
    name = "scheduler"
    help = (
        "The scheduler's tunables, wherever this kernel keeps them, and rules for threads. "
        "A thread that someone moves onto an isolated CPU afterwards stays there."
    )
    options = (*_TUNABLES, _PREEMPT, _WORKQUEUES, _ISOLATED, *_FILTERS, _GROUP, _RUNTIME)
    selectors = (
        Option("irq_process", BOOLEAN, "False leaves interrupts on the isolated CPUs"),
        Option(
            "default_irq_smp_affinity",
            TEXT,
            "The CPUs for new interrupts: `calc` for those that are not isolated, `ignore` to "
            "change nothing, or a CPU list",
        ),
        Option("perf_process_fork", TEXT, "Has no effect: new threads are always followed"),
        Option("perf_mmap_pages", TEXT, "Has no effect: no perf buffer is used"),
    )
    guarded = {
        "isolated_cores": "Every online CPU. This is an error, which `--force` does not override",
        "group.*": "A real-time or idle policy for every process",
    }
    left_out = dict.fromkeys(
        ("cgroup.*", "cgroup_for_*", "cgroup_mount_*", "cgroup_groups_*"),
        "cgroup v1 cpusets are left out; use [unit] cpus",
    )

    def wants(self, section: Section, out: Collector) -> None:
        isolated = section.entries.get("isolated_cores")
        isolates = bool(isolated and isolated.value)
        has_groups = any(key.startswith("group.") for key in section.entries)
        for option, entry in self.settings(section):
            if option in (*_TUNABLES, _PREEMPT, _WORKQUEUES):
                out.want(self.knob(option.name), entry)
            elif has_groups if option in (_GROUP, _RUNTIME) else isolates:
                out.want(self.knob(entry.key), entry)
        if isolated and isolates and not isolated.unknown:
            # In TuneD, only a [sysfs] line moves the workqueues.
            if not section.lenient and out.switch(section, "kthread_process", default=True):
                self._move_workqueues(isolated, out)
            self._move_interrupts(section, isolated, out)

    def _move_workqueues(self, isolated: Entry, out: Collector) -> None:
        """Take the isolated CPUs out of an earlier layer's mask, or else the host's own."""
        knob = self.knob(_WORKQUEUES.name)
        if not (mask := self.untuned(knob)):
            return
        own = cpulist.parse_mask(mask)
        # What an earlier isolation left is not the base, since this isolation replaces that one.
        lines = (s.entries.get(_ISOLATED.name) for s in out.sections if s.type == self.name)
        isolations = {line.source for line in lines if line}
        for want in out.wants:
            is_earlier = want.knob.id == knob.id and want.layer != out.layer
            if is_earlier and want.goal and not want.status and want.source not in isolations:
                own = cpulist.parse_mask(want.goal.value)
        host, cpus = self.host, topology.parse_cpus(self.host, isolated.value)
        others = own - cpus if (own - cpus) & host.cpus() else host.cpus("present") - cpus
        entry = isolated._replace(value=cpulist.pack(others), shadowed=())
        out.want(knob, entry, weak=True)

    def _move_interrupts(self, section: Section, isolated: Entry, out: Collector) -> None:
        if not out.switch(section, "irq_process", default=True):
            return
        cpus = topology.parse_cpus(self.host, isolated.value)
        self._ban(cpus, isolated, out)
        others = self.host.cpus("present") - cpus
        values = {"affinity": cpulist.pack(others), "mode": "intersect", "devices": "irq* DEFAULT"}
        default = section.entries.get("default_irq_smp_affinity")
        if default and default.value != "calc":
            values["devices"] = "irq*"
            if default.value != "ignore":
                values["default_affinity"] = default.value
        own = {key: isolated._replace(key=key, value=v, shadowed=()) for key, v in values.items()}
        out.section = section._replace(exclusive=False)
        self.registry["irq"].wants(section._replace(entries=own), out)

    def _ban(self, cpus: frozenset[int], isolated: Entry, out: Collector) -> None:
        """Keep irqbalance off these CPUs. It goes on balancing over the others."""
        from tuneprof.plugins import irqbalance
        from tuneprof.plugins.irq.balancer import is_in_use

        if is_in_use(self.host):
            entry = isolated._replace(value=irqbalance.with_all_bans(cpus, out), shadowed=())
            out.want(irqbalance.BannedCpus(self.host), entry, weak=True)

    def _tunable(self, option: Option) -> Knob:
        path = f"/proc/sys/kernel/{option.name}"
        if option.name.startswith("numa_") and not self.host.exists(path):
            leaf = option.name.removeprefix("numa_balancing_")
            knob = self.registry.at_path(f"/sys/kernel/debug/sched/numa_balancing/{leaf}")
            knob.name, knob.kind = f"kernel.{option.name}", option.kind
            return knob
        return self.registry.at_path(path)

    def knob(self, key: str) -> Knob:
        option = self.known_option(key)
        if option is _WORKQUEUES:
            from tuneprof.plugins.scheduler.workqueues import WorkqueueCpus

            return WorkqueueCpus(self, option)
        if option is _PREEMPT:
            knob = self.registry.at_path(option.path)
            knob.name, knob.help = f"{self.name}:{option.name}", option.help
            return knob
        return self._tunable(option) if option in _TUNABLES else Rule(self.host, key, option)

    def at_path(self, path: str) -> Knob | None:
        if path != _WORKQUEUES.path:
            return None
        knob = self.knob(_WORKQUEUES.name)
        knob.kind = _Mask()
        return knob

    def knobs(self) -> Iterable[Knob]:
        return [self.knob(option.name) for option in (_ISOLATED, _PREEMPT, _WORKQUEUES)]

    def capture(self, everything: bool) -> Sections:
        # The preemption is left out, since only root may read it.
        masks = values_of({_WORKQUEUES.name: self.knob(_WORKQUEUES.name)}) if everything else {}
        present = self.host.cpus("present")
        lists = {key: cpulist.pack(cpulist.parse_mask(m) & present) for key, m in masks.items()}
        return {self.name: lists} if lists else {}

    def snapshot(self, copier: Copier) -> None:
        copier.copy(_PREEMPT.path, f"{_WORKQUEUES.path}*")

    def catch_up(self) -> None:
        put_in_force(self.host, {})

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        return self.registry["irq"].watches(keys) if _ISOLATED.name in keys else ()


PLUGIN = SchedulerPlugin
