"""[cpu]: frequency and idle settings."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import filter as matching
from functools import cached_property, partial
from typing import TYPE_CHECKING

from tuneprof.plugin import (
    DYNAMIC,
    Absent,
    BadValueError,
    Collector,
    Knob,
    Option,
    Plugin,
    Section,
    Sections,
    Source,
    Unsupported,
    Want,
    by_likeness,
    by_patterns,
    cpulist,
    topology,
    values_of,
    with_udev_property,
)
from tuneprof.plugins.cpu import options
from tuneprof.plugins.cpu.knobs import (
    CPU,
    SELF_GOVERNING,
    SHARED,
    Boost,
    ForcedLatency,
    Governor,
    Preference,
    Turbo,
    knob_at,
    knob_of,
    policies,
    tunables_folder,
)

if TYPE_CHECKING:
    from tuneprof.plugin import Copier


class CpuPlugin(Plugin):
    name = "cpu"
    help = (
        "Frequency and idle settings. With no selector, a section means every CPU. CPUs that "
        "share a cpufreq policy share its settings. `smt`, `pstate_mode`, `clocksource` and "
        "intel_pstate's options are for the whole host."
    )
    selectors = options.SELECTORS
    options = (*options.OPTIONS, *options.HOST_WIDE)
    guarded = {
        "max_freq": (
            "Under a tenth of the hardware's lowest frequency, which suggests a wrong unit"
        ),
        "min_freq, max_freq": "Over ten times the hardware's highest frequency",
        "smt": (
            "`forceoff`, which lasts until a reboot; leaving only isolated CPUs; leaving the "
            "workqueues no CPU"
        ),
        "pstate_mode": "`off` and `disable`",
        "clocksource": "`jiffies` and `refined-jiffies`",
    }
    left_out = dict.fromkeys(("load_threshold", "latency_low", "latency_high"), DYNAMIC)

    @cached_property
    def _lenient_files(self) -> set[str]:
        return set()

    @cached_property
    def _governors(self) -> dict[Source, str]:
        """The text of each line that names governors."""
        return {}

    def wants(self, section: Section, out: Collector) -> None:
        self._lenient_files.update(e.source.file for e in section.entries.values() if e.lenient)
        cpus = self._selected(section, out)
        for option, entry in self.settings(section) if cpus else ():
            governor = self._governor(section, cpus, out) if option is options.DOWN_FACTOR else ""
            knobs = self._knobs_of(option, cpus, governor)
            first = len(out.wants)
            if option is options.GOVERNOR and not entry.unknown:
                self._governors[entry.source] = entry.value
            for knob in knobs:
                out.want(knob, entry)
            if option is options.BOOST and not any(knob.device for knob in knobs):
                self._note_boost(out, first, cpus)
            if not knobs:
                why = f"there is no {option.name} to set"
                if not self.host.once(policies):
                    why = "this host has no cpufreq"
                out.missing(f"cpu:{option.name}", entry, Unsupported(why))

    def _note_boost(self, out: Collector, first: int, cpus: Sequence[int]) -> None:
        """Tell the host's only switch which policies the newest line meant."""
        earlier = (w.knob.lines for w in reversed(out.wants[:first]) if isinstance(w.knob, Boost))
        lines = next((known for known in earlier if isinstance(known, list)), [])
        for want in out.wants[first:]:
            if isinstance(want.knob, Boost) and not want.status:
                lines.append((want, self._policies_of(cpus)))
                want.knob.lines = lines

    def _policies_of(self, cpus: Sequence[int]) -> list[str]:
        of_cpu = self.host.once(policies)
        return list(dict.fromkeys(of_cpu[cpu] for cpu in cpus if cpu in of_cpu))

    def reconcile(self, wants: Mapping[str, Want]) -> list[Want]:
        drivers = (
            by_mode.get(self._next_value(path, wants)) for path, by_mode in options.DRIVERS.items()
        )
        next_driver = next(filter(None, drivers), "")
        changed = self._under(next_driver, wants) if next_driver else []
        if threads := self._next_value(options.SMT.path, wants):
            from tuneprof.plugins.cpu.host_wide import of_stopping_cpus

            changed += of_stopping_cpus(self.host, threads, wants)
        if changed:
            wants = {**wants, **{want.knob.id: want for want in changed}}
        return changed + self._within_policies(wants, next_driver)

    def _within_policies(self, wants: Mapping[str, Want], next_driver: str) -> list[Want]:
        """Settle the boost switches, and each governor with its energy preference."""
        host, changed = self.host, []
        if any(isinstance(want.knob, Boost) for want in wants.values()):
            from tuneprof.plugins.cpu import boost

            changed += boost.reconciled(host, wants)
        paired = (w.knob for w in wants.values() if isinstance(w.knob, (Governor, Preference)))
        governing = (knob for knob in paired if (next_driver or knob.driver) in SELF_GOVERNING)
        for folder in {knob.folder: None for knob in governing}:
            from tuneprof.plugins.cpu.pairing import reconciled

            governor = Governor(host, options.GOVERNOR, folder)
            preference = Preference(host, options.PREFERENCE, folder)
            governor.next_driver = preference.next_driver = next_driver
            if next_driver or host.exists(preference.path):
                pair = wants.get(governor.id), wants.get(preference.id)
                changed += reconciled(governor, preference, pair, self._lenient_files, self.untuned)
        return changed

    def _next_value(self, path: str, wants: Mapping[str, Want]) -> str:
        """Give the value that these wants bring to a host-wide file, if it has another now."""
        want, value = wants.get(id := f"sysfs:{path}"), self.registry.original_of(id)
        if want and want.goal and not want.status:
            value = want.goal.value
        return value if value and self.host.read_or(path) not in ("", value) else ""

    def _under(self, driver: str, wants: Mapping[str, Want]) -> list[Want]:
        """Choose the governors again, among those that the coming driver offers."""
        chosen = []
        for want in wants.values():
            if isinstance(want.knob, Governor) and want.goal and want.status in ("", "unsupported"):
                knob = Governor(self.host, options.GOVERNOR, want.knob.folder)
                knob.next_driver = driver
                goals = knob.kind.goals(
                    self._governors.get(want.source, want.goal.value), self.host
                )
                if goal := next((each for each in goals if not knob.lacks(each.value)), None):
                    chosen.append(want._replace(knob=knob, goal=goal, status="", why=""))
                else:
                    chosen.append(
                        want._replace(status="unsupported", why=knob.lacks(goals[-1].value))
                    )
        return chosen

    def _governor(self, section: Section, cpus: Sequence[int], out: Collector) -> str:
        """Give the governor that this section, or else an earlier one, asks for."""
        if entry := section.entries.get("governor"):
            return entry.value.split("|")[0].strip()
        ids = {knob.id for knob in self._knobs_of(options.GOVERNOR, cpus)}
        asked = (w.goal.value for w in reversed(out.wants) if w.goal and w.knob.id in ids)
        return next(asked, "")

    def _selected(self, section: Section, out: Collector) -> list[int]:
        names = [f"cpu{cpu}" for cpu in sorted(self.host.cpus("present"))]
        for key in ("devices", "cpus", "devices_udev_regex"):
            if (entry := section.entries.get(key)) is None:
                continue
            try:
                if key == "devices":
                    names = by_patterns(entry, partial(matching, names), out, "CPU")
                elif key == "cpus":
                    chosen = topology.parse_cpus(self.host, entry.value)
                    names = [name for name in names if int(name[3:]) in chosen]
                    if absent := cpulist.pack(chosen - self.host.cpus("present")):
                        out.missing(f"cpu{absent}", entry, Absent("there is no such CPU now"))
                    elif not chosen:
                        out.skip(entry, "this names no CPU, so the section matches nothing")
                else:
                    names = with_udev_property(self.host, "cpu", names, entry.value)
            except BadValueError as error:
                out.reject(entry, error)
                return []
        return [int(name[3:]) for name in out.claim(names, str)]

    def _knobs_of(self, option: Option, cpus: Sequence[int], governor: str = "") -> Sequence[Knob]:
        if option in options.HOST_WIDE:
            return [self._host_wide(option)]
        host, folders = self.host, self._policies_of(cpus)
        if option is options.FORCE_LATENCY:
            return [ForcedLatency(host)]
        if option is options.BOOST:
            return self._boost(folders)
        if option is options.DOWN_FACTOR:
            own = (self.untuned(knob_of(host, options.GOVERNOR, folder)) for folder in folders)
            tunable = self.option(f"{governor or next(own, '')}.{option.name}")
            return self._knobs_of(tunable, cpus) if tunable else []
        if option.path.startswith("{cpu}"):
            folders = [f"cpu{cpu}" for cpu in cpus]
        elif "{policy}" not in option.path:
            folders = [""]
        elif "." in option.name:
            folders = list(dict.fromkeys(host.once(tunables_folder, folder) for folder in folders))
        return [knob_of(host, option, folder) for folder in folders]

    def _host_wide(self, option: Option) -> Knob:
        from tuneprof.plugins.cpu import host_wide

        return host_wide.of_option(self, option)

    def _boost(self, folders: Sequence[str]) -> list[Knob]:
        if self.host.exists(f"{CPU}/{options.NO_TURBO.path}"):
            return [Turbo(self.host)]
        own = [folder for folder in folders if self.host.exists(f"{CPU}/{folder}/boost")]
        is_all = set(folders) == set(self.host.once(policies).values())
        shared = (
            [SHARED] if (is_all or not own) and self.host.exists(f"{CPU}/{SHARED}/boost") else []
        )
        return [knob_of(self.host, options.BOOST, folder) for folder in shared + own]

    def knob(self, key: str) -> Knob:
        if key == options.FORCE_LATENCY.name:
            return ForcedLatency(self.host)
        if (knob := knob_at(self.host, key)) is None:
            raise Unsupported(f"[cpu] has no {key}")
        return knob

    def knobs(self) -> Iterable[Knob]:
        cpus = sorted(self.host.cpus("present"))
        return [
            k for o in self.options if o is not options.DOWN_FACTOR for k in self._knobs_of(o, cpus)
        ]

    def named(self, pattern: str) -> list[Knob]:
        return super().named(pattern) if ":" in pattern else []

    def at_path(self, path: str) -> Knob | None:
        if path in options.MODE_FILES:
            return self._host_wide(options.PSTATE_MODE._replace(path=path))
        if option := next((each for each in options.HOST_WIDE if each.path == path), None):
            return self._host_wide(option)
        return knob_at(self.host, path.removeprefix(CPU + "/"))

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        return ("cpu", "module")

    def capture(self, everything: bool) -> Sections:
        usual = ("governor", "energy_perf_bias", "energy_performance_preference")
        names = (*usual, "min_freq", "max_freq", "boost") if everything else usual
        chosen = [option for option in self.options if option.name in names]
        by_cpu = {}
        for cpu in sorted(self.host.cpus()):
            knobs = {option.name: k for option in chosen for k in self._knobs_of(option, [cpu])}
            by_cpu[str(cpu)] = values_of(knobs)
        sections = by_likeness("cpu", "cpus", by_cpu)
        for section in sections.values():
            section["cpus"] = cpulist.pack(cpulist.parse(section["cpus"]))
        shared = values_of({option.name: self._host_wide(option) for option in options.HOST_WIDE})
        if shared.get("smt") == "forceoff":  # Another host should not have to force it.
            shared["smt"] = "off"
        if shared.get("pstate_mode") in ("off", "disable"):  # Some other driver is in use.
            del shared["pstate_mode"]
        return {"cpu": shared, **sections} if shared else sections

    def snapshot(self, copier: Copier) -> None:
        cpus = f"{CPU}/cpu[0-9]*"
        copier.copy(
            f"{CPU}/cpufreq/*", f"{CPU}/cpufreq/*/*", f"{CPU}/intel_pstate/*", f"{cpus}/cpufreq"
        )
        copier.copy(*(f"{CPU}/cpufreq/policy*/{governor}/*" for governor in options.TUNABLES))
        copier.copy(f"{cpus}/power/energy_perf_bias", f"{cpus}/power/pm_qos_resume_latency_us")
        copier.copy(f"{cpus}/cpuidle/state*/name", f"{cpus}/cpuidle/state*/latency")
        clocks = options.CLOCKSOURCE.path.replace("current_", "*_")
        copier.copy(options.SMT.path, f"{cpus}/online", *options.MODE_FILES, clocks)
        for cpu in self.host.cpus("present"):
            copier.keep_udev("cpu", f"cpu{cpu}")


PLUGIN = CpuPlugin
