"""A service's cgroup files, as [sysfs] names them. systemd would undo a plain write at a reload.

Each stands for the knobs of [unit]. It is written itself only while a record of that lasts.
"""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof.plugin import Goal, Host, Knob, Option, block, unit_files
from tuneprof.plugins.sysfs import tables
from tuneprof.plugins.sysfs.knobs import OriginalOf, SysfsKnob
from tuneprof.plugins.sysfs.table_knobs import TableFile, TableKey
from tuneprof.plugins.unit import io_limits
from tuneprof.plugins.unit.knobs import UnitKnob
from tuneprof.plugins.unit.options import CGROUP_FILES, IO_LIMITS, OPTIONS

# The other files hold sets or tables, and so more than an option can say.
_OPTIONS = {
    file: option
    for option in OPTIONS
    if (file := CGROUP_FILES.get(option.name, "")).startswith(("memory.", "cpu."))
}


def _translated(knob: Knob, goal: Goal, *plain_ids: str) -> tuple[Knob, Goal]:
    if isinstance(knob, UnitKnob):
        knob.stands_for = plain_ids
        goal = goal._replace(value=knob.kind.parse(goal.value, knob.host))
    return knob, goal


class _Number(SysfsKnob):
    def __init__(
        self, host: Host, path: str, original_of: OriginalOf, unit: str, option: Option
    ) -> None:
        super().__init__(host, path, original_of)
        self._unit, self._option = unit, option

    def parts(self) -> Sequence[Knob]:
        is_recorded = self.original_of(self.id) is not None
        return [self if is_recorded else UnitKnob(self.host, self._unit, self._option)]

    def share_out(self, goal: Goal) -> Sequence[tuple[Knob, Goal]]:
        return [_translated(part, goal, self.id) for part in self.parts()]


class _IoMax(TableFile):
    unit: str

    def _part(self, part: Knob) -> Knob:
        if not isinstance(part, TableKey) or self.original_of(part.id) is not None:
            return part
        number, _, field = part.key.partition("/")
        name = block.name_of_number(self.host, number)
        limits = io_limits.named(self.host, [self.unit], IO_LIMITS[field], name)
        # systemd cannot limit a volume apart from the one disk below it.
        return next((limit for limit in limits if limit.device == name), part)

    def parts(self) -> Sequence[Knob]:
        entries = UnitKnob.parse(self.host.read_or(unit_files.drop_in_of(self.unit)))
        limits = [
            io_limits.IoLimit(self.host, self.unit, option, key.partition("@")[2])
            for option in IO_LIMITS.values()
            for key in entries
            if key.startswith(f"{option.name}@")
        ]
        return [*limits, *(part for part in super().parts() if part is not self or not limits)]

    def share_out(self, goal: Goal) -> Sequence[tuple[Knob, Goal]]:
        shares = super().share_out(goal)
        return [_translated(self._part(part), share, part.id, self.id) for part, share in shares]


def at_path(host: Host, path: str, original_of: OriginalOf) -> Knob | None:
    above, unit, name = path.rsplit("/", 2)
    if name not in (*_OPTIONS, "io.max") or unit_files.real_name(host, unit) != unit:
        return None
    # A transient service has no lasting name for a drop-in, and the users' are not looked for.
    is_passing = "/transient/" in unit_files.paths_of(host, unit)[0] or "/user.slice" in above
    if (
        is_passing
        or above not in (unit_files.slices_above(host, unit) or [unit_files.CGROUPS])[-1:]
    ):
        return None
    if table := tables.by_path(path):
        file = _IoMax(host, path, original_of, table)
        file.unit = unit
        return file
    return _Number(host, path, original_of, unit, _OPTIONS[name])
