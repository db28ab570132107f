"""One option of one service."""

from __future__ import annotations

import contextlib
import copy
import re
import time
from collections.abc import Iterable, Mapping, Sequence

from tuneprof.plugin import (
    UNSET,
    BadValueError,
    Guard,
    Host,
    Objection,
    Option,
    Unsupported,
    cpulist,
    guards,
    units,
)
from tuneprof.plugin.dropin import DropInKnob
from tuneprof.plugins.hugepages.pools import nodes
from tuneprof.plugins.unit import files
from tuneprof.plugins.unit.options import CGROUP_FILES, DEFAULTS, INFINITY, OPTIONS, Limit, size_of

_LIMIT_ROWS = {"memlock": "Max locked memory", "nofile": "Max open files"}
_PATIENCE = 10


def _update_cgroups(host: Host, unit: str) -> None:
    """After a reload, systemd 257 leaves a running service's cgroup until a property is set."""
    for cgroup in files.cgroups_of(host, unit):
        # An empty list of markers changes nothing. Version 247 has none, and needs none.
        with contextlib.suppress(OSError):
            instance = cgroup.rpartition("/")[2]
            host.run(["systemctl", "set-property", "--runtime", "--", instance, "Markers="])


class UnitKnob(DropInKnob):
    batch = "unit"  # one daemon-reload for all

    def __init__(self, host: Host, unit: str, option: Option) -> None:
        self.host, self.unit, self.key = host, unit, option.name
        self.path = files.drop_in_of(unit)
        self.id, self.name = f"unit:{unit}:{option.name}", f"{unit}:{option.name}"
        self.aliases = [f"{unit.removesuffix('.service')}:{option.name}"]
        self.kind, self.help = option.kind, option.help
        if self.key not in CGROUP_FILES:
            self.lag = f"takes effect when {unit} next starts"
        if isinstance(option.kind, Limit):
            self.kind = limit = copy.copy(option.kind)
            limit.own = self._own(option)[0]

    def _own(self, option: Option) -> list[str]:
        """The service's own value; for a limit of a process, the soft one and the hard one."""
        text = files.own_setting(self.host, self.unit, option.path) or DEFAULTS[option.name]
        try:
            return [option.kind.parse(part, self.host) for part in text.split(":")]
        except BadValueError:  # systemd ignores it too
            return DEFAULTS[option.name].split(":")

    def parse(self, text: str) -> dict[str, str]:
        found = files.assignments(text)
        entries = {o.name: found[o.path].partition(":")[0] for o in OPTIONS if found.get(o.path)}
        if "numa_policy" in entries and found.get("NUMAMask"):
            entries["numa_policy"] += ":" + found["NUMAMask"]
        return entries

    def render(self, entries: Mapping[str, str]) -> str:
        lines = ["[Service]"]
        for option in (option for option in OPTIONS if option.name in entries):
            value = entries[option.name]
            # systemd adds a set to the one before, unless that is emptied first.
            if option.name in ("cpus", "memory_nodes"):
                lines.append(f"{option.path}=")
            elif option.name == "numa_policy":
                value, _, mask = value.partition(":")
                lines += ["NUMAMask=", *([f"NUMAMask={mask}"] if mask else [])]
            elif option.name in _LIMIT_ROWS:
                value += ":" + max(value, self._own(option)[-1], key=size_of)
            lines.append(f"{option.path}={value}")
        return "\n".join(lines) + "\n"

    def activate(self, written: Sequence[UnitKnob]) -> None:
        if not self.host.runs_systemd:
            return
        for knob in written:
            if knob.key in ("cpus", "memory_nodes") and knob.read() == UNSET:
                knob._widen()
        self.host.run(["systemctl", "daemon-reload"], timeout=90)
        for unit in dict.fromkeys(knob.unit for knob in written if not knob.lag):
            _update_cgroups(self.host, unit)
        deadline = time.monotonic() + _PATIENCE
        for knob in written:
            while (
                not knob.lag
                and knob.read() != UNSET
                and knob.effective() not in (None, knob.read())
            ):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"systemd left {knob.name} at {knob.effective()}")
                time.sleep(0.1)

    def _widen(self) -> None:
        """When systemd drops a cpuset, its tasks keep the CPUs and nodes that they had."""
        host, file = self.host, CGROUP_FILES[self.key]
        directive = next(option.path for option in OPTIONS if option.name == self.key)
        if not files.own_setting(host, self.unit, directive):
            everything = cpulist.pack(host.cpus("present") if self.key == "cpus" else nodes(host))
            for cgroup in files.cgroups_of(host, self.unit):
                if host.read_or(f"{cgroup}/{file}"):
                    host.write(f"{cgroup}/{file}", everything)

    def effective(self) -> str | None:
        """None while the service is stopped. Of several instances, one that differs."""
        host = self.host
        if not host.runs_programs:
            return None
        if self.key in CGROUP_FILES and not files.is_unified(host):
            raise Unsupported("this needs cgroup v2")
        found = [
            self._in_cgroup(cgroup) if self.key in CGROUP_FILES else self._of_process(process)
            for cgroup in files.cgroups_of(host, self.unit)
            if (process := files.main_process(host, cgroup))
        ]
        written = self.read()
        return next((each for each in found if each != written), written if found else None)

    def _in_cgroup(self, cgroup: str) -> str:
        controller = CGROUP_FILES[self.key].partition(".")[0]
        if controller not in self.host.read_or(f"{files.CGROUPS}/cgroup.controllers").split():
            raise Unsupported(f"this kernel has no {controller} controller")
        text = self.host.read_or(f"{cgroup}/{CGROUP_FILES[self.key]}")
        if self.key == "io_weight":
            return text.split()[1] if text else DEFAULTS[self.key]
        if self.key == "memory_max":
            return text if text.isdigit() else INFINITY
        return cpulist.pack(cpulist.parse(text)) or "all"

    def _of_process(self, process: str) -> str:
        host = self.host
        if self.key == "nice":
            return str(stat.nice) if (stat := host.stat_of(process)) else ""
        if self.key == "oom_score_adj":
            return host.read_or(f"{process}/oom_score_adj")
        if self.key == "numa_policy":
            if not host.exists(f"{process}/numa_maps"):
                raise Unsupported("this kernel has no NUMA")
            policy = "".join(host.read_start(f"{process}/numa_maps").split()[1:2])
            return policy.replace("prefer:", "preferred:")
        row = re.search(rf"{_LIMIT_ROWS[self.key]} +(\S+)", host.read_or(f"{process}/limits"))
        return row[1] if row and row[1].isdigit() else INFINITY

    def guards(self) -> Iterable[Guard]:
        if self.key == "memory_max":
            yield guards.at_least(self, 4 << 20, "the service would be killed as it starts")
        elif self.key == "nofile" and re.fullmatch(files.VITAL, self.unit):
            yield guards.at_least(self, 256, "a service that logins need could not work")

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        for cgroup in files.cgroups_of(self.host, self.unit) if self.key == "memory_max" else ():
            held = re.findall(
                r"^(?:anon|shmem) (\d+)", self.host.read_or(f"{cgroup}/memory.stat"), re.M
            )
            if (used := sum(map(int, held))) > size_of(after):
                reason = f"it holds {units.show_roughly(used)} now, and could be killed"
                return Objection(reason, forceable=True)
        return None
