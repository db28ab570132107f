"""The settings that reshape all the CPUs: SMT, the P-state driver's mode, and the clock source."""

from __future__ import annotations

import errno
from collections.abc import Collection, Iterable, Mapping, Sequence

from tuneprof.plugin import (
    UNSET,
    Guard,
    Harm,
    Host,
    Knob,
    Objection,
    Option,
    Plugin,
    Unsupported,
    Want,
    WayBack,
    cpulist,
    guards,
    topology,
)
from tuneprof.plugin.named_file import NamedFile
from tuneprof.plugins.cpu import options
from tuneprof.plugins.cpu.knobs import CPU, SHARED, CpuKnob, every_policy, knob_of

_ALL_THREADS = 1 << 16
_CANNOT_SWITCH = {
    "notsupported": "these CPUs have no SMT, or the firmware has turned it off",
    "notimplemented": "this kernel cannot switch SMT while it runs",
}
_WORKQUEUES = "/sys/devices/virtual/workqueue/cpumask"


def _threads(value: str) -> int:
    """Count the threads of each core that run under this value of `smt`."""
    if value.isdigit():
        return int(value)
    return _ALL_THREADS if value == "on" else 1


def _thread_numbers(host: Host) -> dict[int, int]:
    """Give each online CPU's place among the threads of its core, from 0."""
    return {cpu: sum(other < cpu for other in topology.siblings(host, cpu)) for cpu in host.cpus()}


def of_stopping_cpus(host: Host, smt: str, wants: Mapping[str, Want]) -> list[Want]:
    """Give up the policies that are about to stop, since no undo could reach them afterwards."""
    numbers = host.once(_thread_numbers)
    stopping = {f"cpu{cpu}" for cpu in numbers if numbers[cpu] >= _threads(smt)}
    return [
        want._replace(status="unsupported", why=f"its CPUs are offline while smt is {smt}")
        for want in wants.values()
        if isinstance(want.knob, CpuKnob) and want.knob.devices and want.goal
        if stopping.issuperset(want.knob.devices)
    ]


class Smt(NamedFile):
    """CPUs start before all other writes and stop after them, so that those reach every CPU."""

    is_contained = False

    def __init__(self, plugin: Plugin, option: Option) -> None:
        super().__init__(plugin, option)
        self._stopped = self.host.cpus("present") - self.host.cpus()  # before any write

    def read(self) -> str:
        if (value := super().read()) in _CANNOT_SWITCH:
            raise Unsupported(_CANNOT_SWITCH[value])
        return value

    def lacks(self, value: str) -> str:
        live = self.host.read_or(self.path)
        if live == "forceoff" and _threads(value) > 1:
            return "SMT is forced off until a reboot"
        if not value.isdigit() or live in _CANNOT_SWITCH:
            return ""
        most = max(self.host.once(_thread_numbers).values(), default=0) + 1
        if live == "on" and not self._stopped and int(value) > most:
            return f"each core has only {most} threads"
        return "" if self.host.kernel_version >= (6, 6) else "a number needs Linux 6.6"

    def _running(self, value: str) -> frozenset[int]:
        """Give the CPUs that run under this value. Any that is offline now may be among them."""
        numbers = self.host.once(_thread_numbers)
        staying = frozenset(cpu for cpu in numbers if numbers[cpu] < _threads(value))
        starts = _threads(value) > _threads(self.host.read_or(self.path))
        return staying | self._stopped if starts else staying

    @property
    def tied_to(self) -> Sequence[str]:  # type: ignore[override]
        files = [option.path for option in options.OPTIONS if "{policy}" in option.path]
        policies = every_policy(self.host)
        return [f"cpu:{file.format(policy=policy)}" for policy in policies for file in files]

    def roundings(self, asked: str) -> Collection[str]:
        return ["on"] if asked.isdigit() else ()  # if that is all the threads of a core

    def is_final(self, value: str) -> bool:
        return value == "forceoff"

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        if self.is_final(after):
            return Objection("this could not be undone: the kernel keeps it until a reboot", True)
        running = self._running(after)
        for id, cpus in planned.items() if running and _threads(after) < _threads(before) else ():
            is_pinning = id.startswith("unit:") and id.endswith(":cpus") and cpus != UNSET
            if is_pinning and running.isdisjoint(cpulist.parse(cpus)):
                unit = id.removeprefix("unit:").removesuffix(":cpus")
                return Objection(f"no CPU of {unit} would run; give it a core's first thread", True)
        return None

    def hard_to_undo(self, before: str, after: str) -> str:
        if _threads(after) >= _threads(before):
            return ""
        return "a program that is pinned only to CPUs that stop loses its pinning"

    def wakes(self, before: str, after: str) -> Collection[str]:
        if _threads(after) <= _threads(before):
            return ()
        return {"subsystem:cpu", *(f"cpu{cpu}" for cpu in self.host.cpus("present"))}

    def disturbs(self, after: str) -> Iterable[Knob]:
        # Every CPU, because `on` also starts those that someone else has stopped.
        for cpu in sorted(self.host.cpus("present")):
            yield self.registry.at_path(f"{CPU}/cpu{cpu}/online")
        # The kernel moves an interrupt that loses its last CPU, and virtio_net moves all its own.
        yield from self.registry["irq"].named("irq[0-9]*:affinity")

    def guards(self) -> Iterable[Guard]:
        def only_isolated(values: Sequence[str]) -> Harm | None:
            isolated = cpulist.parse(values[1]) if values[1][:1].isdigit() else frozenset()
            running = self._running(values[0])
            if not running or running - isolated - topology.isolated(self.host):
                return None
            return Harm("only isolated CPUs would run", "leave a core's first thread unisolated")

        def no_workqueues(values: Sequence[str]) -> Harm | None:
            running = self._running(values[0])
            if not (running and values[1]) or running & cpulist.parse_mask(values[1]):
                return None
            return Harm("no CPU of the workqueues would run", "give them a core's first thread")

        isolation = self.registry.knob("scheduler:isolated_cores")
        yield Guard("housekeeping", [self, isolation], only_isolated)
        yield Guard("housekeeping", [self, self.registry.at_path(_WORKQUEUES)], no_workqueues)

    def plain_way_back(self, ours: Collection[str], before: str) -> WayBack | None:
        if any(map(self.is_final, ours)):
            return None
        stops = [(f"{CPU}/cpu{cpu}/online", "0") for cpu in sorted(self._stopped)]
        return WayBack(self.path, list(ours), [(self.path, before), *stops])


class PstateMode(NamedFile):
    """The driver registers anew, with new policies and with its own settings at their defaults."""

    is_contained = False
    write_refusals = {
        errno.EEXIST: "another driver has the CPUs' frequencies",
        errno.EBUSY: "the driver cannot stop while the hardware picks frequencies (HWP)",
    }

    @property
    def drivers(self) -> Mapping[str, str]:
        return options.DRIVERS[self.path]

    def read(self) -> str:
        if not self.host.exists(self.path):
            raise Unsupported("this host has no intel_pstate or amd-pstate that can be switched")
        return super().read()

    def write(self, value: str) -> None:
        super().write(value)
        for policy in every_policy(self.host):
            self.host.mirror(f"{CPU}/{policy}/scaling_driver", self.drivers.get(value, ""))
            offered = " ".join(options.ALWAYS_OFFERED[value == "active"])
            self.host.mirror(f"{CPU}/{policy}/scaling_available_governors", offered)

    def lacks(self, value: str) -> str:
        if value in self.drivers or not self.host.exists(self.path):
            return ""
        return f"this driver offers only {', '.join(self.drivers)}"

    def _of_policies(self, *chosen: Option) -> list[CpuKnob]:
        policies = every_policy(self.host)
        return [knob_of(self.host, option, policy) for policy in policies for option in chosen]

    @property
    def tied_to(self) -> Sequence[str]:  # type: ignore[override]
        return [knob.id for knob in self._of_policies(options.GOVERNOR, options.PREFERENCE)]

    def disturbs(self, after: str) -> Iterable[Knob]:
        yield from (knob_of(self.host, option) for option in options.RESET_BY_MODE)
        yield knob_of(self.host, options.BOOST, SHARED)
        yield from self._of_policies(options.BOOST, options.MAX_FREQ, options.MIN_FREQ)
        for governor in self._of_policies(options.GOVERNOR):
            yield governor
            yield from governor.disturbs("")

    def guards(self) -> Iterable[Guard]:
        what = "nothing would set the CPUs' frequencies"
        yield guards.never(self, lambda mode: self.drivers.get(mode) == "", what, "try passive")


class Clocksource(NamedFile):
    def offers(self) -> Sequence[str]:
        """List the usable clocks, the best first."""
        return self.host.read_or(self.path.replace("current_", "available_")).split()

    def lacks(self, value: str) -> str:
        # The kernel takes any name, and ignores one that it does not know.
        offered = self.offers()
        if value in offered or not offered:
            return ""
        return f"this host offers only {', '.join(offered)}"

    def original(self, value: str) -> str:
        return value.removesuffix("-early")  # `tsc` replaces it once it is calibrated

    def _spelled(self, value: str) -> str:
        """Spell the clock that the kernel would pick as nothing, which lets it pick again."""
        words = self.host.read_or("/proc/cmdline").split()
        is_named_at_boot = any(word.startswith("clocksource=") for word in words)
        return "" if [value] == self.offers()[:1] and not is_named_at_boot else value

    def write(self, value: str) -> None:
        if why := self.lacks(value):
            raise Unsupported(why)
        super().write(self._spelled(value))
        if self.read() != value:
            super().write(value)

    def refuses_every_value(self, why: str) -> bool:
        return False

    def plain_way_back(self, ours: Collection[str], before: str) -> WayBack | None:
        return super().plain_way_back(ours, self._spelled(before))

    def moves_by_itself(self, left: str, found: str) -> bool:
        return left not in self.offers()  # The kernel has found that clock unstable.

    def guards(self) -> Iterable[Guard]:
        what = "time would move only once in each tick"
        yield guards.never(self, lambda name: name.endswith("jiffies"), what)


_CLASSES = {
    options.SMT.name: Smt,
    options.PSTATE_MODE.name: PstateMode,
    options.CLOCKSOURCE.name: Clocksource,
}


def of_option(plugin: Plugin, option: Option) -> NamedFile:
    if not option.path:
        path = next(filter(plugin.host.exists, options.MODE_FILES), options.MODE_FILES[0])
        option = option._replace(path=path)
    return _CLASSES[option.name](plugin, option)
