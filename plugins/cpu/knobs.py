"""The knobs of CPUs and cpufreq policies. A knob's key is its path below the CPU folder."""

from __future__ import annotations

import errno
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from tuneprof.plugin import (
    UNSET,
    Dormant,
    FileKnob,
    Goal,
    Guard,
    Host,
    Knob,
    Objection,
    Option,
    Unsupported,
    Want,
    daemon_link,
    follows_in_pair,
    guards,
    paths,
    topology,
)
from tuneprof.plugin.held import HeldKnob
from tuneprof.plugins.cpu import options
from tuneprof.plugins.cpu.options import OPTIONS, TUNABLES

CPU = topology.CPU
SHARED = "cpufreq"  # the folder of what all policies have in common
_PSTATE = "intel_pstate"
# Drivers that give each policy its own copy of a governor's tunables.
_PER_POLICY_DRIVERS = ("scmi", "scpi", "qcom", "mtk", "apple", "tegra")
# The governors lower a larger value of these tunables to this.
_HIGHEST = {"powersave_bias": 1000, "freq_step": 100}
PERFORMANCE = "performance"
SELF_GOVERNING = ("intel_pstate", "amd-pstate-epp")
_AMD_PREFERENCES = ("default", PERFORMANCE, "balance_performance", "balance_power", "power")
_CUSTOM = "custom"  # amd-pstate lists it if it takes numbers, and refuses the word itself
_BY_PATH = {option.path: option for option in OPTIONS}


def policies(host: Host) -> dict[int, str]:
    """Find each CPU's policy folder by its link: `related_cpus` is unreadable while offline."""
    links = (
        (cpu, host.link_target(f"{CPU}/cpu{cpu}/cpufreq")) for cpu in sorted(host.cpus("present"))
    )
    return {cpu: f"{SHARED}/{link.rpartition('/')[2]}" for cpu, link in links if link}


def _members(host: Host) -> dict[str, list[str]]:
    members: dict[str, list[str]] = {}
    for cpu, policy in host.once(policies).items():
        members.setdefault(policy, []).append(f"cpu{cpu}")
    return members


def every_policy(host: Host) -> list[str]:
    return list(dict.fromkeys(host.once(policies).values()))


def tunables_folder(host: Host, policy: str) -> str:
    if any(host.exists(f"{CPU}/{SHARED}/{governor}") for governor in TUNABLES):
        return SHARED
    is_own = any(host.exists(f"{CPU}/{policy}/{governor}") for governor in TUNABLES)
    driver = host.read_or(f"{CPU}/{policy}/scaling_driver")
    return policy if is_own or driver.startswith(_PER_POLICY_DRIVERS) else SHARED


def knob_of(host: Host, option: Option, folder: str = "") -> CpuKnob:
    return _CLASSES.get(option.name, CpuKnob)(host, option, folder)


def knob_at(host: Host, key: str) -> CpuKnob | None:
    parts = re.fullmatch(r"(?:(cpufreq(?:/policy[0-9]+)?)|(cpu[0-9]+))(/.+)", key)
    pattern = key if parts is None else ("{policy}" if parts[1] else "{cpu}") + parts[3]
    option = _BY_PATH.get(pattern) if key else None
    return option and knob_of(host, option, (parts[1] or parts[2]) if parts else "")


class CpuKnob(FileKnob):
    is_exact = is_contained = True

    def __init__(self, host: Host, option: Option, folder: str) -> None:
        key = option.path.format(policy=folder, cpu=folder)
        self.folder = folder
        self.device = "" if folder == SHARED else folder.rpartition("/")[2]
        name = f"{self.device or 'cpu'}:{option.name}"
        super().__init__(host, f"cpu:{key}", name, f"{CPU}/{key}", option.kind, option.help)
        members = host.once(_members).get(folder, [])
        self.aliases = [f"{member}:{option.name}" for member in members]
        self.devices = members
        self.highest = _HIGHEST.get(option.name.partition(".")[2])

    def sibling(self, option: Option) -> CpuKnob:
        return knob_of(self.host, option, self.folder)

    def read(self) -> str:
        try:
            return super().read()
        except Unsupported:
            raise Unsupported("this CPU or its driver does not offer it") from None
        except OSError as error:
            if error.errno == errno.EBUSY:
                raise Dormant("all the CPUs of its policy are offline") from error
            raise


class _Paired(CpuKnob):
    """A policy's governor or its energy preference. See pairing.py."""

    refusal = ""
    next_driver = ""  # if the P-state driver is about to change its mode

    @property
    def driver(self) -> str:
        return self.next_driver or self.host.read_or(f"{CPU}/{self.folder}/scaling_driver")

    @property
    def tied_to(self) -> Sequence[str]:  # type: ignore[override]
        both = (options.GOVERNOR, options.PREFERENCE)
        return [f"cpu:{option.path.format(policy=self.folder)}" for option in both]

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        return Objection(self.refusal) if self.refusal else None


class Governor(_Paired):
    def write(self, value: str) -> None:
        try:
            super().write(value)
        except OSError:
            if why := self.lacks(value):  # Another write has changed the driver's mode.
                raise Dormant(why) from None
            raise
        if value == PERFORMANCE and self.driver in SELF_GOVERNING:
            self.host.mirror(self.sibling(options.PREFERENCE).path, PERFORMANCE)

    def lacks(self, value: str) -> str:
        offered = self.host.read_or(f"{CPU}/{self.folder}/scaling_available_governors").split()
        # A driver that picks frequencies itself offers two governors and takes no others.
        takes_modules = self.driver not in SELF_GOVERNING
        if self.next_driver:
            offered = list(options.ALWAYS_OFFERED[not takes_modules])
        # A governor is not listed until a write has loaded its module.
        if not offered or value in offered:
            return ""
        if takes_modules and self.host.has_module(f"cpufreq_{value}"):
            return ""
        return f"this driver offers only {', '.join(offered)}"

    def disturbs(self, after: str) -> Iterable[Knob]:
        folder = tunables_folder(self.host, self.folder)
        prefixes = tuple(f"{governor}." for governor in (after, self.host.read_or(self.path)))
        tunables = [
            knob_of(self.host, option, folder)
            for option in OPTIONS
            if option.name.startswith(prefixes)
        ]
        return [*tunables, self.sibling(options.PREFERENCE)]


class Preference(_Paired):
    def offers(self) -> Sequence[str]:
        path = f"{CPU}/{self.folder}/energy_performance_available_preferences"
        listed = self.host.read_or(path).split()
        # amd-pstate hides the others for as long as the governor is `performance`.
        return _AMD_PREFERENCES if listed == [PERFORMANCE] else listed

    def lacks(self, value: str) -> str:
        offered = self.offers()
        if value.isdigit() and self._takes_numbers():
            return "" if int(value) <= 255 else "this driver takes no number above 255"
        words = [word for word in offered if word != _CUSTOM]
        if value in words or not (words or value.isdigit()):
            return ""
        return f"this driver offers only {', '.join(words) or 'words'}"

    def _takes_numbers(self) -> bool:
        if self.driver == "amd-pstate-epp":
            return _CUSTOM in self.offers() or self.host.kernel_version >= (7, 1)
        flags = self.host.once(_flags)
        return "hwp_epp" in flags or "hwp" not in flags

    def took(self, before: str | None, asked: str, found: str) -> bool:
        return asked == "default" or asked.isdigit()  # these read back under another name


def _flags(host: Host) -> set[str]:
    """Read the first CPU's features, among the other words of its description."""
    try:
        return set(host.read_start("/proc/cpuinfo").split())
    except OSError:
        return set()


def _numbers(knob: CpuKnob, file: str, folder: str = "") -> list[int]:
    words = knob.host.read_or(f"{CPU}/{folder or knob.folder}/{file}").split()
    return [int(word) for word in words if word.isdigit()]


class _Frequency(CpuKnob):
    def write(self, value: str) -> None:
        before = self.read()
        super().write(value)
        # The kernel files a request, and a worker then moves the limit.
        self.host.settle(0.2, lambda: self.read() != before)

    def roundings(self, asked: str) -> Collection[str]:
        """Round as cpufreq_set_policy() does: inwards to a step that the hardware has."""
        is_floor = self.path.endswith("min_freq")
        ceiling = _numbers(self, "scaling_max_freq" if is_floor else "cpuinfo_max_freq")
        number = min([max([int(asked), *_numbers(self, "cpuinfo_min_freq")]), *ceiling])
        steps = sorted(_numbers(self, "scaling_available_frequencies"), reverse=not is_floor)
        inside = [step for step in steps if (step >= number if is_floor else step <= number)]
        return [str((inside or steps[-1:] or [number])[0])]

    def took(self, before: str | None, asked: str, found: str) -> bool:
        # Firmware, thermal drivers and intel_pstate add limits that no file shows.
        is_held_inside = int(found) < int(asked) or self.path.endswith("min_freq")
        return super().took(before, asked, found) or (found != before and is_held_inside)

    def disturbs(self, after: str) -> Iterable[Knob]:
        return [self.sibling(options.MIN_FREQ)]  # which reads as clamped by the maximum

    def guards(self) -> Iterable[Guard]:
        slowest = min(_numbers(self, "cpuinfo_min_freq"), default=200_000)
        fastest = max(_numbers(self, "cpuinfo_max_freq"), default=10**7)
        if self.path.endswith("max_freq"):
            yield guards.at_least(self, slowest // 10, "the CPUs would stay at their slowest")
        yield guards.at_most(self, fastest * 10, "no CPU is that fast")

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        low, high = (
            planned.get(self.sibling(option).id) for option in (options.MIN_FREQ, options.MAX_FREQ)
        )
        if low and high and int(low) > int(high):
            return Objection(
                f"min_freq {self.kind.show(low)} is above max_freq {self.kind.show(high)}"
            )
        return None


class Boost(CpuKnob):
    """The host's switch, or a policy's own. See boost.py."""

    # Where it is the only switch: what each line wants, and for which policies.
    lines: Sequence[tuple[Want, Sequence[str]]] = ()
    tied_to = [f"cpu:{options.BOOST.path.format(policy=SHARED)}"]
    write_refusals = {  # See store_boost() and store_local_boost().
        errno.EPERM: "the firmware has turned turbo off",
        errno.EINVAL: "the firmware offers no boost, or it is off for the host",
    }

    def write(self, value: str) -> None:
        super().write(value)
        if self.folder == SHARED:
            for folder in every_policy(self.host):
                self.host.mirror(f"{CPU}/{folder}/boost", value)
        self.host.settle(0.01)  # for the worker that moves the frequency limits

    def disturbs(self, after: str) -> Iterable[Knob]:
        folders = [self.folder] if self.device else every_policy(self.host)
        moved = (options.BOOST, options.MAX_FREQ, options.MIN_FREQ)
        knobs = [knob_of(self.host, option, folder) for folder in folders for option in moved]
        if self.path.endswith("no_turbo"):  # store_no_turbo() lowers the floor with the ceiling.
            knobs.insert(0, knob_of(self.host, options.MIN_PERF))
        return knobs


class Turbo(Knob):
    """`boost` on a host where that is the opposite of intel_pstate's no_turbo."""

    kind = options.BOOST.kind

    def __init__(self, host: Host) -> None:
        self.no_turbo = knob_of(host, options.NO_TURBO)
        self.id, self.name = self.no_turbo.id, "cpu:boost"

    def read(self) -> str:
        return str(1 - int(self.no_turbo.read()))

    def parts(self) -> Sequence[Knob]:
        return [self.no_turbo]

    def share_out(self, goal: Goal) -> Sequence[tuple[Knob, Goal]]:
        return [(self.no_turbo, goal._replace(value=str(1 - int(goal.value))))]


class _PerformanceLevel(CpuKnob):
    def roundings(self, asked: str) -> Collection[str]:
        # intel_pstate keeps the two in order, from the slowest state's share up to 100.
        if self.path.endswith("max_perf_pct"):
            return [str(min(100, max([int(asked), *_numbers(self, "min_perf_pct", _PSTATE)])))]
        policy = next(iter(self.host.once(policies).values()), SHARED)
        slowest, fastest = (_numbers(self, f"cpuinfo_{end}_freq", policy) for end in ("min", "max"))
        least = slowest[0] * 100 // fastest[0] if slowest and any(fastest) else 0
        # The driver divides states, of which the frequencies are only a rounded picture.
        numbers = {max(int(asked), least + error) for error in (-1, 0, 1)}
        return [str(min([level, *_numbers(self, "max_perf_pct", _PSTATE)])) for level in numbers]

    def took(self, before: str | None, asked: str, found: str) -> bool:
        # With turbo off the frequencies no longer tell the driver's floor.
        return super().took(before, asked, found) or (found != before and int(found) > int(asked))

    def would_move(self, start: str, found: str) -> bool:
        return int(start) > int(found)  # no_turbo only ever lowers it

    def follows(self, before: str, after: str) -> Iterable[str]:
        floor, ceiling = self.sibling(options.MIN_PERF), self.sibling(options.MAX_PERF)
        return follows_in_pair(self.id, floor.id, ceiling.id, int(after) > int(before))

    def disturbs(self, after: str) -> Iterable[Knob]:
        limit = options.MIN_FREQ if self.path.endswith("min_perf_pct") else options.MAX_FREQ
        return [knob_of(self.host, limit, policy) for policy in every_policy(self.host)]


def idle_latency(host: Host, cpu: str, value: str) -> str | None:
    """Give the exit latency of `cstate.id:N` or `cstate.name:X`, if the CPU has that state."""
    how, _, which = value.removeprefix("cstate.").partition(":")
    for state in host.glob(f"{CPU}/{cpu}/cpuidle/state*"):
        number = state.rpartition("state")[2]
        if which == (number if how.startswith("id") else host.read_or(f"{state}/name")):
            latency = host.read_or(f"{state}/latency")
            return None if latency == "0" and how.endswith("_no_zero") else latency
    return None


class _ResumeLatency(CpuKnob):
    def lacks(self, value: str) -> str:
        is_known = not value.startswith("cstate") or idle_latency(self.host, self.folder, value)
        return "" if is_known else f"this CPU has no idle state {value}"

    def share_out(self, goal: Goal) -> Sequence[tuple[Knob, Goal]]:
        if goal.value.startswith("cstate"):
            latency = idle_latency(self.host, self.folder, goal.value) or "0"
            goal = goal._replace(value="n/a" if latency == "0" else latency)  # here 0 is no limit
        return [(self, goal)]


class ForcedLatency(HeldKnob):
    """The kernel honours it only while a process holds it, so the daemon does."""

    id = name = "cpu:force_latency"
    kind = options.FORCE_LATENCY.kind
    help = options.FORCE_LATENCY.help
    wanted_path, held_path = paths.LATENCY_WANTED, paths.LATENCY_HELD

    def effective(self) -> str:
        held = super().effective()
        # The kernel gives the lowest of all requests, so it can only show that ours is missing.
        lowest = self.host.read_int32(daemon_link.LATENCY_DEVICE)
        return UNSET if held.isdigit() and lowest is not None and lowest > int(held) else held

    def lacks(self, value: str) -> str:
        is_known = not value.startswith("cstate") or idle_latency(self.host, "cpu0", value)
        return "" if is_known else f"this host has no idle state {value}"

    def share_out(self, goal: Goal) -> Sequence[tuple[Knob, Goal]]:
        if goal.value.startswith("cstate"):
            goal = goal._replace(value=idle_latency(self.host, "cpu0", goal.value) or "0")
        return [] if goal.value == "None" else [(self, goal)]


_CLASSES: dict[str, type[CpuKnob]] = {
    options.GOVERNOR.name: Governor,
    options.PREFERENCE.name: Preference,
    options.MIN_FREQ.name: _Frequency,
    options.MAX_FREQ.name: _Frequency,
    options.BOOST.name: Boost,
    options.NO_TURBO.name: Boost,
    options.MIN_PERF.name: _PerformanceLevel,
    options.MAX_PERF.name: _PerformanceLevel,
    options.RESUME_LATENCY.name: _ResumeLatency,
}
