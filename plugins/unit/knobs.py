"""One option of one service."""

from __future__ import annotations

import contextlib
import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from tuneprof.plugin import (
    UNSET,
    Guard,
    Host,
    Knob,
    Objection,
    Option,
    Unsupported,
    cpulist,
    guards,
    processes,
    service_manager,
    times,
    topology,
    unit_files,
    units,
)
from tuneprof.plugin.dropin import DropInKnob
from tuneprof.plugin.rlimits import INFINITY, Limit, size_of, within_nr_open
from tuneprof.plugins.unit import changes, obstacles, settings, weights
from tuneprof.plugins.unit.options import CGROUP_FILES, DEFAULTS, IO_LIMITS, OPTIONS

_OF_A_PROCESS = ("memlock", "nofile")  # these have a soft limit and a hard one
_PLAIN = [option for option in OPTIONS if option not in IO_LIMITS.values()]
_OVER_ITS_LIMIT = {"memory_max": "be killed", "memory_high": "all but stop"}
_PATIENCE = 10


def _update_cgroups(host: Host, unit: str) -> None:
    """Set a property, since after a reload systemd 257 leaves a running cgroup until then."""
    for cgroup in unit_files.cgroups_of(host, unit):
        # An empty list of markers changes nothing. Version 247 has none, and needs none.
        with contextlib.suppress(OSError):
            instance = cgroup.rpartition("/")[2]
            host.run(["systemctl", "set-property", "--runtime", "--", instance, "Markers="])


class UnitKnob(DropInKnob):
    batch = "unit"  # one daemon-reload for all
    stands_for: Sequence[str] = ()  # the ids of the plain file, if a [sysfs] line has named that

    def __init__(self, host: Host, unit: str, option: Option) -> None:
        self.host, self.unit, self.key = host, unit, option.name
        self.file = CGROUP_FILES.get(option.name, "")  # without one, it is set as a process starts
        self.path = unit_files.drop_in_of(unit)
        self.id, self.name = f"unit:{unit}:{option.name}", f"{unit}:{option.name}"
        self.aliases = [f"{unit.removesuffix('.service')}:{option.name}"]
        self.option, self.kind, self.help = option, option.kind, option.help
        if isinstance(option.kind, Limit):
            self.kind = option.kind.over(cache(lambda: [soft for soft, _ in self._own(option)]))
        for name in unit_files.covered(host, unit):
            host.once(settings.Loaded).announce(name)

    @property
    def lag(self) -> str:  # type: ignore[override]
        # Worked out each time, since the same command may change a disk's scheduler.
        if not self.file:
            if self._is_replaced_by_the_program():
                if self.key == "numa_policy":
                    return (
                        "its start script runs numactl, or it sets a policy itself: change it there"
                    )
                return "the program has set its own value since it started, so change it there"
            return f"takes effect when {self.unit} next starts"
        if self.key == "io_weight" and not weights.counts(self.host, self.unit):
            return "has no effect until a disk that it uses has the bfq scheduler, or iocost"
        return ""

    def _is_replaced_by_the_program(self) -> bool:
        """Was every process that lacks the value started with it?"""
        written = self.read()
        running = self._running() if self.host.runs_programs and written != UNSET else []
        others = [
            process for _, process in running if self._of_process(process, written) != written
        ]
        return bool(others) and all(map(self._started_with_it, others))

    def _own(self, option: Option) -> list[tuple[str, str]]:
        """List the soft and hard limit of each service that the drop-in reaches, without it."""
        names = unit_files.covered(self.host, self.unit)
        return [settings.own(self.host, name, option) for name in names]

    def over(self, value: str) -> UnitKnob:
        """Copy an instance's knob, for a template that is given this value."""
        knob = copy.copy(self)
        if isinstance(self.kind, Limit):
            knob.kind = self.kind.over(lambda: [value])
        return knob

    @staticmethod
    def parse(text: str) -> dict[str, str]:
        """Parse a drop-in of tuneprof's, by option."""
        lines = unit_files.assignments(text)
        entries = {o.name: lines[o.path].partition(":")[0] for o in _PLAIN if lines.get(o.path)}
        for option in IO_LIMITS.values():
            for disk, rate in re.findall(rf"(?m)^{option.path}=(/\S*) (\S+)$", text):
                entries[f"{option.name}@{disk}"] = rate
        if "numa_policy" in entries and lines.get("NUMAMask"):
            entries["numa_policy"] += ":" + lines["NUMAMask"]
        return entries

    def render(self, entries: Mapping[str, str]) -> str:
        lines = ["[Slice]" if self.unit.endswith(".slice") else "[Service]"]
        for option in IO_LIMITS.values():
            for key, rate in entries.items():
                if key.startswith(f"{option.name}@"):
                    lines.append(f"{option.path}={key.partition('@')[2]} {rate}")
        for option in (option for option in _PLAIN if option.name in entries):
            value = entries[option.name]
            # systemd adds a set to the one before, unless that is emptied first.
            if option.name in ("cpus", "memory_nodes"):
                lines.append(f"{option.path}=")
            elif option.name == "numa_policy":
                value, _, mask = value.partition(":")
                lines += ["NUMAMask=", *([f"NUMAMask={mask}"] if mask else [])]
            elif option.name in _OF_A_PROCESS:
                value += ":" + max(value, *(hard for _, hard in self._own(option)), key=size_of)
            lines.append(f"{option.path}={value}")
        return "\n".join(lines) + "\n"

    def write_batch(self, values: Mapping[Knob, str]) -> None:
        moved = {
            knob.id: value
            for knob, value in values.items()
            if isinstance(knob, UnitKnob) and not knob.file and knob.read() != value
        }
        super().write_batch(values)
        if moved and self.host.runs_systemd:
            change = changes.Change(changes.now(self.host))
            changes.note(self.host, {id: None if moved[id] == UNSET else change for id in moved})

    def activate(self, written: Sequence[UnitKnob]) -> None:
        if not self.host.runs_systemd:
            return
        for knob in written:
            if knob.read() == UNSET:
                knob._lift()
        self.host.reload_systemd()
        at_once = [knob for knob in written if knob.file]
        for unit in dict.fromkeys(knob.unit for knob in at_once):
            _update_cgroups(self.host, unit)
        waiting = [knob for knob in at_once if knob.read() != UNSET]
        for _ in times.polling(_PATIENCE, 0.1):
            stale = {knob: value for knob in waiting if (value := knob._left_by_systemd())}
            if not (waiting := list(stale)):
                return
        raise TimeoutError(f"systemd left {waiting[0].name} at {stale[waiting[0]]}")

    def _left_by_systemd(self) -> str:
        """Find a value in a cgroup's file that is not the drop-in's."""
        values = (self._in_cgroup(cgroup) for cgroup, _ in self._running())
        return next((value for value in values if value != self.read()), "")

    def _lift(self) -> None:
        """Take back what systemd would leave. When it drops a cpuset, the tasks keep theirs."""
        host, file = self.host, self.file
        if not file.startswith("cpuset.") or unit_files.lines_of(host, self.unit, self.option.path):
            return
        everything = host.cpus("present") if self.key == "cpus" else topology.memory_nodes(host)
        for cgroup in unit_files.cgroups_of(host, self.unit):
            if host.read_or(f"{cgroup}/{file}"):
                host.write(f"{cgroup}/{file}", cpulist.pack(everything))

    def _running(self) -> list[tuple[str, str]]:
        """List the cgroup and main process of each instance that has no entry of its own."""
        host = self.host
        if self.file and (why := obstacles.of_kernel(host, self.file)):
            raise Unsupported(why)
        running = []
        for cgroup in unit_files.cgroups_of(host, self.unit):
            name = cgroup.rpartition("/")[2]
            drop_in = "" if name == self.unit else host.read_or(unit_files.drop_in_of(name))
            if self.key in self.parse(drop_in):
                continue
            if name.endswith(".slice"):
                running.append((cgroup, ""))
            elif process := unit_files.main_process(host, cgroup):
                running.append((cgroup, process))
        return running

    def effective(self) -> str | None:
        """Give None while it is stopped, and of several instances a value that differs."""
        written = self.read()
        running = self._running() if self.host.runs_programs else []
        if self.key == "io_weight" and self.lag and written != UNSET:
            return DEFAULTS[self.key]
        if not self.file:
            values = [self._of_process(process, written) for _, process in running]
        else:
            values = [self._granted(cgroup) for cgroup, _ in running]
            # With no entry, a cgroup that has the service's own value leaves nothing to write.
            if written == UNSET and isinstance(self.kind, Limit):
                values = [value for value in values if not self._is_own(value)]
        return next((value for value in values if value != written), written if values else None)

    def _is_own(self, value: str) -> bool:
        page = self.host.page_size if self.file.startswith("memory.") else 0
        assert isinstance(self.kind, Limit)
        # The kernel rounds a size down to pages, and tuneprof rounds it up.
        return any(size_of(own) - size_of(value) in (0, page) for own in self.kind.own())

    def _granted(self, cgroup: str) -> str:
        """Give what the kernel grants of a set, which is only what the slices above allow."""
        asked = self._in_cgroup(cgroup)
        if self.key not in ("cpus", "memory_nodes") or asked == "all":
            return asked
        usable = cpulist.parse(asked)
        granted = cpulist.parse(self.host.read_or(f"{cgroup}/{self.file}.effective"))
        if self.key == "cpus":
            usable &= self.host.cpus()
            affinity, _ = obstacles.affinity(self.host, cgroup.rpartition("/")[2])
            granted = (granted & affinity) or granted
        return asked if granted in (usable, frozenset()) else cpulist.pack(granted)

    def _in_cgroup(self, cgroup: str) -> str:
        text = self.host.read_or(f"{cgroup}/{self.file}")
        if self.key == "io_weight":
            return weights.of_cgroup(self.host, cgroup, DEFAULTS[self.key])
        if self.file.startswith("cpuset."):
            return cpulist.pack(cpulist.parse(text)) or "all"
        # The file is there only while systemd has a use for its controller.
        return INFINITY if text == "max" else text or DEFAULTS[self.key]

    def _of_process(self, process: str, written: str) -> str:
        host = self.host
        if self.key == "nice":
            return str(stat.nice) if (stat := host.stat_of(process)) else ""
        if self.key == "oom_score_adj":
            return host.read_or(f"{process}/oom_score_adj")
        if self.key == "numa_policy":
            return _numa_policy(host, process)
        soft, _ = processes.limit(host, process, self.key) or (INFINITY, INFINITY)
        if self.key == "nofile" and self._is_infinity(soft, written):
            return INFINITY
        # A JVM, like many programs, raises the soft limit that it was started with.
        is_raised = written != UNSET and size_of(soft) > size_of(written)
        return written if is_raised and self._started_with_it(process) else soft

    def _is_infinity(self, open_files: str, written: str) -> bool:
        """Is this what the service gets for `infinity`? Go's runtime stops one short of it."""
        assert isinstance(self.kind, Limit)
        is_most = size_of(open_files) >= size_of(processes.most_files(self.host)) - 1
        return is_most and INFINITY in (self.kind.own() if written == UNSET else [written])

    def _started_with_it(self, process: str) -> bool:
        change, stat = changes.noted(self.host).get(self.id), self.host.stat_of(process)
        return change is None or (stat is not None and stat.started >= change.at)

    def _obstacle(self, value: str, systemd_cpus: str = "") -> str:
        host, unit = self.host, self.unit
        if value == UNSET:
            return ""
        if why := obstacles.later_file(host, unit, self.option, value):
            return why
        if self.key == "cpus":
            return obstacles.for_cpus(host, unit, service_manager.listed(value), systemd_cpus)
        if self.key == "memory_nodes" or value.startswith(("bind:", "preferred:")):
            return obstacles.for_nodes(host, unit, service_manager.listed(value.rpartition(":")[2]))
        return ""

    def fault(self) -> str:
        return self._obstacle(self.read())

    def drift_note(self) -> str:
        masking = self.kind.masking(self.read()) if isinstance(self.kind, Limit) else ""
        return self.fault() or masking

    def guards(self) -> Iterable[Guard]:
        if self.key in _OVER_ITS_LIMIT:
            harm = f"the service would {_OVER_ITS_LIMIT[self.key]} as it starts"
            yield guards.at_least(self, 4 << 20, harm)
        elif self.key == "memory_min":
            yield obstacles.leaving_memory(self.host, [self])
        elif self.key == "nofile":
            yield within_nr_open(self.host, self, "the service would get less, or fail to start")
            if re.fullmatch(unit_files.VITAL, self.unit):
                yield guards.at_least(self, 256, "a service that logins need could not work")

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        if why := self._obstacle(after, planned.get("systemd:cpu_affinity", "")):
            return Objection(f"the service would not get it: {why}")
        if (self.key, after) == ("memlock", UNSET) and (
            why := obstacles.to_leaving_pool(self.host, self.unit, planned)
        ):
            return Objection(why, forceable=True)
        if self.key not in _OVER_ITS_LIMIT:
            return None
        for cgroup in unit_files.cgroups_of(self.host, self.unit):
            stat = self.host.read_or(f"{cgroup}/memory.stat")
            held = re.findall(r"(?m)^(?:anon|shmem) (\d+)", stat)
            if (used := sum(map(int, held))) > size_of(after):
                harm = _OVER_ITS_LIMIT[self.key]
                reason = f"it holds {units.show_roughly(used)} now, and could {harm}"
                return Objection(reason, forceable=True)
        return None


def _numa_policy(host: Host, process: str) -> str:
    if not host.exists(f"{process}/numa_maps"):
        raise Unsupported("this kernel has no NUMA")
    policy = "".join(host.read_start(f"{process}/numa_maps").split()[1:2])
    return policy.replace("prefer:", "preferred:")
