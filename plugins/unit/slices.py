"""The slices' shares of protected memory. The kernel caps a service's at each slice above it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tuneprof.plugin import (
    AT_LEAST,
    UNSET,
    Goal,
    Guard,
    Host,
    Objection,
    Option,
    Source,
    Want,
    unit_files,
)
from tuneprof.plugin.rlimits import INFINITY, size_of
from tuneprof.plugins.unit import obstacles, settings
from tuneprof.plugins.unit.knobs import UnitKnob


class Share(UnitKnob):
    """It is wanted as a minimum, so a slice that has enough of its own is left alone."""

    companion = True
    outermost: Sequence[Share] = ()  # all the shares at the top, if it is one of them
    conflict = ""  # with a [sysfs] line for the same file

    def remark(self, after: str) -> str:
        if after == UNSET:
            return "its services need no more than it has of its own"
        return "the sum of its units', without which they are not protected"

    def guards(self) -> Iterable[Guard]:
        if self.key == "memory_min":
            yield obstacles.leaving_memory(self.host, self.outermost or [self])

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        if self.conflict:
            return Objection(self.conflict)
        return super().objection(before, after, planned)


def _as_value(amount: int) -> str:
    return str(amount) if amount < 2**63 else INFINITY


def _parent(name: str) -> str:
    return "".join(unit_files.cgroups_down_to(name)[-2:-1]).rpartition("/")[2]


class _Units:
    """Where the host's units are, and which have protection in other people's files."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._running = {
            cgroup.split("/")[-1]: cgroup.split("/")[-2] for cgroup in unit_files.running(host)
        }
        with_files = unit_files.with_files(host)
        known = (*self._running, *with_files, *unit_files.enabled(host))
        services = (unit_files.real_name(host, name) for name in known if "@" in name)
        self._instances: dict[str, list[str]] = {}
        for name in dict.fromkeys(filter(None, services)):
            if not unit_files.is_template(name):
                self._instances.setdefault(unit_files.template_of(name), []).append(name)
        others = [name for name in with_files if "@" not in name and self._is_real(name)]
        instances = [name for names in self._instances.values() for name in names]
        self.protected = list(filter(self._has_protection, (*others, *instances)))

    def _is_real(self, name: str) -> bool:
        if name.endswith(".service"):
            return unit_files.real_name(self._host, name) == name
        return "-." not in name  # that names the drop-ins of all units with the prefix

    def _has_protection(self, name: str) -> bool:
        paths = unit_files.paths_of(self._host, name)
        texts = (self._host.read_or(path) for path in paths if path and not unit_files.is_own(path))
        return any("MemoryLow" in text or "MemoryMin" in text for text in texts)

    def instances(self, unit: str) -> list[str]:
        """List the service, or a template's instances. A template with none stands for one."""
        return self._instances.get(unit, [unit])

    def slice_of(self, name: str) -> str:
        """Name the slice that a unit is in, or nothing for the root."""
        if name.endswith(".slice"):
            return _parent(name)
        above = self._running.get(name) or unit_files.configured_slice(self._host, name)
        return above if unit_files.cgroups_down_to(above) else ""


def _entry(want: Want) -> str:
    """Give what the service's drop-in will say."""
    if want.status in ("error", "dormant", "unknown"):  # such a line changes nothing
        return want.knob.read()
    return want.knob.kind.fit(want.goal, UNSET) if want.goal and not want.status else UNSET


def _of_services(
    host: Host, wants: Iterable[Want], option: Option
) -> dict[str, tuple[int, Source]]:
    """Give what each service that the layers protect will have, and the line that says so."""
    by_unit = {
        want.knob.unit: want
        for want in wants
        if isinstance(want.knob, UnitKnob) and want.knob.option is option and want.goal
    }
    entries: dict[str, tuple[str, Source]] = {}
    # An instance's own entry beats its template's.
    for unit in sorted(by_unit, key=lambda unit: not unit_files.is_template(unit)):
        entry = _entry(by_unit[unit])
        for name in host.once(_Units).instances(unit):
            if entry != UNSET or name not in entries:
                entries[name] = entry, by_unit[unit].source
    return {
        name: (size_of(settings.own(host, name, option)[0] if entry == UNSET else entry), source)
        for name, (entry, source) in entries.items()
    }


def shares(host: Host, wants: Mapping[str, Want], option: Option) -> list[Want]:
    """Give each slice above a protected service at least the sum of what is in it."""
    tuned = _of_services(host, wants.values(), option)
    if not tuned:
        return []
    units = host.once(_Units)
    sources: dict[str, Source] = {}
    for name, (amount, source) in tuned.items():
        for cgroup in unit_files.cgroups_down_to(units.slice_of(name)) if amount else ():
            sources.setdefault(cgroup.rpartition("/")[2], source)

    # Where a slice's units claim more than it has, the kernel cuts them all. So others' count too.
    others = [name for name in units.protected if name not in tuned and name not in sources]
    others = [name for name in others if units.slice_of(name) in sources]
    for name in others:
        host.once(settings.Loaded).announce(name)
    amounts = {name: size_of(settings.own(host, name, option)[0]) for name in others}
    amounts |= {name: amount for name, (amount, _) in tuned.items()}
    sums: dict[str, int] = {}
    for name, amount in amounts.items():
        above = units.slice_of(name)
        sums[above] = sums.get(above, 0) + amount

    knobs = {name: Share(host, name, option) for name in sources}
    outermost = [knob for name, knob in knobs.items() if not _parent(name)]
    wanted = []
    for name in sorted(knobs, key=lambda name: -name.count("-")):  # the innermost first
        knob, above = knobs[name], _parent(name)
        knob.outermost = () if above else outermost
        # systemd writes the file at each reload, so it has to know of a [sysfs] line's value.
        by_hand = wants.get(f"sysfs:{unit_files.cgroups_down_to(name)[-1]}/{knob.file}")
        least = sums[name]
        if by_hand and by_hand.goal and not by_hand.status:
            least = max(least, held := size_of(by_hand.goal.value))
            if by_hand.goal.operator != AT_LEAST and held < least:
                needed = knob.kind.show(_as_value(least))
                knob.conflict = f"its units need {needed}, and {by_hand.source} holds it lower"
        sums[above] = sums.get(above, 0) + max(least, size_of(settings.own(host, name, option)[0]))
        wanted.append(Want(knob, Goal(AT_LEAST, _as_value(least)), sources[name]))
    return wanted
