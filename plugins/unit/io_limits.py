"""One limit on a service's I/O to one disk."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence

from tuneprof.plugin import (
    UNSET,
    Absent,
    BadValueError,
    Collector,
    Disk,
    Disks,
    Entry,
    Guard,
    Host,
    Option,
    Section,
    Unsupported,
    block,
    by_folders,
    by_patterns,
    guards,
    mounts,
    unit_files,
)
from tuneprof.plugin.rlimits import INFINITY
from tuneprof.plugins.unit import obstacles
from tuneprof.plugins.unit.knobs import UnitKnob
from tuneprof.plugins.unit.options import IO_LIMITS

_FIELDS = {option.name: field for field, option in IO_LIMITS.items()}
_DIRECTIVES = {option.path for option in IO_LIMITS.values()}
_PLAIN_PATH = r"/[\w./:@+=-]+"
_LASTING = ("dm-uuid-", "md-uuid-", "wwn-", "nvme-eui.")  # unlike a label, these are the disk's own


def _throttled(disks: Disks, name: str) -> Disk | None:
    """Find the disk that systemd limits for a device: the one below, while there is only one."""
    disk = disks.holding(name)
    if disk is None or disk.is_multipath:
        return disk
    if upper := disks.map_of(disk):  # a map's requests pass its paths' limits by
        return upper
    is_stacked = disk.name.startswith(("dm-", "md", "bcache", "drbd"))
    lowers = {disks.holding(lower) for lower in disks.below.get(disk.name, ()) if is_stacked}
    only = lowers.pop() if len(lowers) == 1 else None
    return _throttled(disks, only.name) if only else disk


def _disk_at(host: Host, path: str) -> Disk | None:
    """Find the disk that a unit file means by a device's path, or by any other file's."""
    disks = host.once(Disks)
    if path.startswith("/dev/"):
        return _throttled(disks, host.resolve(path).rpartition("/")[2])
    mount = mounts.mount_holding(host, path)
    below = block.under(disks, mount) if mount else []
    return _throttled(disks, below[0].name) if below else None


def _lasting_paths(host: Host) -> dict[str, str]:
    """Give a link for each disk that has one, by the kernel's name."""
    links = sorted(
        (*host.glob("/dev/disk/by-id/*"), *host.glob("/dev/disk/by-path/*")),
        key=lambda link: (not link.rpartition("/")[2].startswith(_LASTING), link),
        reverse=True,
    )
    plain = (link for link in links if re.fullmatch(_PLAIN_PATH, link))
    return {host.resolve(link).rpartition("/")[2]: link for link in plain}


def _limits(lines: Iterable[unit_files.Assignment]) -> Iterator[tuple[str, str, str]]:
    """Yield the directive, path and rate of each line that limits a disk."""
    for line in lines:
        if line.directive in _DIRECTIVES and len(words := line.value.split()) == 2:
            yield line.directive, words[0], words[1]


def _paths_in_use(host: Host, unit: str) -> dict[str, str]:
    """Give what the service's files call each disk, by the kernel's name.

    systemd sets all four limits for each spelling, so a second spelling would undo the first.
    """
    paths = {
        path: None
        for name in unit_files.covered(host, unit)
        for path in unit_files.paths_of(host, name)
    }
    lines = unit_files.read(host, sorted(paths, key=lambda path: not unit_files.is_own(path)))
    plain = (path for _, path, _ in _limits(lines) if re.fullmatch(_PLAIN_PATH, path))
    return {disk.name: path for path in plain if (disk := _disk_at(host, path))}


def _rate(text: str) -> str:
    """Parse a unit file's rate, in which K is 1000. systemd passes over what gives nothing."""
    amount = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]+)?)([KMGTP]?)B?", text)
    if amount is None:
        return text if text == INFINITY else ""
    return str(round(float(amount[1]) * 1000 ** " KMGTP".index(amount[2] or " ")))


class IoLimit(UnitKnob):
    """Its id has the disk's path, so that the entry can be taken out while the disk is away."""

    def __init__(self, host: Host, unit: str, option: Option, path: str) -> None:
        super().__init__(host, unit, option)
        self.disk, self.field = _disk_at(host, path), _FIELDS[option.name]
        self.device = self.disk.name if self.disk else ""
        self.key = f"{option.name}@{path}"
        label = self.disk.label if self.disk else path
        self.id, self.name = f"unit:{unit}:{self.key}", f"{self.name}@{label}"
        self.aliases = [f"{alias}@{label}" for alias in self.aliases]

    @classmethod
    def on(cls, host: Host, unit: str, option: Option, disk: Disk) -> IoLimit:
        usual = host.once(_lasting_paths).get(disk.name, f"/dev/{disk.name}")
        return cls(host, unit, option, host.once(_paths_in_use, unit).get(disk.name, usual))

    def _rates(self, lines: Iterable[unit_files.Assignment]) -> list[str]:
        return [
            rate
            for directive, path, text in _limits(lines)
            if directive == self.option.path and _disk_at(self.host, path) is self.disk
            if (rate := _rate(text))
        ]

    def _own(self, option: Option) -> list[tuple[str, str]]:
        if option is not self.option:
            return super()._own(option)
        names = unit_files.covered(self.host, self.unit)
        rates = (self._rates(unit_files.lines_of(self.host, name, option.path)) for name in names)
        return [(last, last) for last in ([INFINITY, *each][-1] for each in rates)]

    def effective(self) -> str | None:
        if self.disk is None:
            raise Absent("the disk is not there")
        if self.disk.is_multipath and len(self.host.once(Disks).below[self.disk.name]) == 1:
            raise Unsupported("systemd would limit the map's only path, which has no effect")
        return super().effective()

    def _in_cgroup(self, cgroup: str) -> str:
        text = self.host.read_or(f"{cgroup}/{self.file}")
        number = self.disk.fact("dev") if self.disk else "none"
        rate = re.search(rf"(?m)^{number} .*\b{self.field}=([0-9]+)", text)
        return rate[1] if rate else INFINITY

    def _left_by_systemd(self) -> str:
        return super()._left_by_systemd() if self.disk else ""

    def _lift(self) -> None:
        """systemd leaves the limits of a disk that no line names any more."""
        with contextlib.suppress(Unsupported):
            for cgroup, _ in self._running():
                if self.disk and self._in_cgroup(cgroup) != INFINITY:
                    line = f"{self.disk.fact('dev')} {self.field}=max"
                    self.host.write(f"{cgroup}/{self.file}", line)

    def _obstacle(self, value: str, systemd_cpus: str = "") -> str:
        for lines in obstacles.later_lines(self.host, self.unit) if value != UNSET else ():
            for line in lines:
                is_reset = (line.directive, line.value) == (self.option.path, "")
                if is_reset or self._rates([line]) not in ([], [value]):
                    return f"{line.path} is read later, and sets {line.directive}={line.value}"
        return ""

    def guards(self) -> Iterable[Guard]:
        least = 1 << 20 if self.field.endswith("bps") else 10
        yield guards.at_least(self, least, "the service would stall, and hold up its filesystem")


def _distinct(disks: Disks, names: Iterable[str]) -> list[Disk]:
    # A path of NVMe's own multipathing has no device number.
    throttled = (_throttled(disks, name) for name in names)
    return [disk for disk in dict.fromkeys(throttled) if disk and disk.fact("dev")]


def _selected(section: Section, out: Collector) -> list[Disk]:
    disks, chosen = out.host.once(Disks), []
    if entry := section.entries.get("devices"):
        names = by_patterns(entry, lambda word: block.resolve_disks(disks, word), out, "disk")
        chosen.append(_distinct(disks, names))
    if entry := section.entries.get("mount"):
        names = []
        for path, mount in by_folders(entry, out).items():
            if not (below := block.under(disks, mount)):
                why = Unsupported(f"it is on {mount.filesystem}, with no block device")
                out.missing(path, entry, why)
            names += (disk.name for disk in below)
        chosen.append(_distinct(disks, names))
    both = set(chosen[-1])
    return [disk for disk in chosen[0] if disk in both]


def want(
    section: Section, units: Sequence[str], limits: Sequence[tuple[Option, Entry]], out: Collector
) -> None:
    if {"devices", "mount"}.isdisjoint(section.entries):
        error = BadValueError("no disk is named", "add mount = FOLDER, or devices = DISK")
        out.reject(limits[0][1], error)
        return
    for disk in _selected(section, out):
        for unit in units:
            for option, entry in limits:
                out.want(IoLimit.on(out.host, unit, option, disk), entry)


def named(host: Host, units: Sequence[str], option: Option, word: str) -> list[IoLimit]:
    disks = host.once(Disks)
    chosen = _distinct(disks, block.resolve_disks(disks, word))
    return [IoLimit.on(host, unit, option, disk) for unit in units for disk in chosen]
