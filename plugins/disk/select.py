"""Which devices a [disk] section means."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from tuneprof.plugin import (
    BadValueError,
    Collector,
    Disk,
    Disks,
    Host,
    NamedTuple,
    Section,
    Unsupported,
    block,
    by_folders,
    by_patterns,
    is_glob,
    not_among,
    with_exact_property,
    with_udev_property,
)
from tuneprof.plugins.disk.options import KINDS

if TYPE_CHECKING:
    from tuneprof.plugin import Mount


class Selection(NamedTuple):
    names: list[str]  # disks or partitions
    filesystems: list[Disk] | None  # with `mount`: the devices that are mounted
    mounts: tuple[Mount, ...] = ()


def _listings(host: Host) -> dict[object, list[str]]:
    return {}


def select(disks: Disks, section: Section, out: Collector) -> Selection:
    """Find the devices that all of the section's selectors match."""
    entries = section.entries
    by_udev = entries.get("devices_udev_regex")
    by_name = None if section.literal and by_udev else entries.get("devices")
    is_by_mount = "mount" in entries and entries["mount"].value != "any"
    by_folder = by_folders(entries["mount"], out) if is_by_mount else {}
    mounted = _mounted(disks, section, by_folder, out) if is_by_mount else None
    beneath = set(block.reached(disks, (top.name for top in mounted or ()), block.ALL_BELOW))

    def by_names() -> list[str]:
        if by_name:
            names = by_patterns(by_name, lambda word: block.resolve_disks(disks, word), out, "disk")
            return [name for name in names if mounted is None or disks.holding(name) in beneath]
        if mounted is not None:
            return sorted(disk.name for disk in beneath if not disk.is_removable)
        if section.literal or by_udev:
            return disks.fixed
        return [name for name in disks.fixed if not name.startswith(block.NOT_STORAGE)]

    # Sections that differ only in a serial number share one listing of the disks.
    globs = tuple(by_name.words) if by_name else ()
    is_shared = (
        by_udev and mounted is None and (not by_name or (globs and all(map(is_glob, globs))))
    )
    if by_udev and is_shared:
        listings, key = disks.host.once(_listings), (disks, globs)
        if key not in listings:
            listings[key] = by_names()
        narrowed = with_exact_property(disks.host, "block", by_udev.value, key, listings[key])
        names = listings[key] if narrowed is None else narrowed
    else:
        names = by_names()
    try:
        if entry := entries.get("kind"):
            names = of_kind(disks, names, entry.value)
        if entry := by_udev:
            names = with_udev_property(disks.host, "block", names, entry.value)
    except BadValueError as error:
        if entry:
            out.reject(entry, error)
        names = []
    names = list(out.claim(names, str))
    if mounted is None:
        return Selection(names, None)
    matched = {disks.holding(name) for name in names}
    tops = [
        top
        for top in mounted
        if top in matched or not matched.isdisjoint(block.with_all_below(disks, top.name))
    ]
    return Selection(names, tops, tuple(by_folder.values()))


def _mounted(
    disks: Disks, section: Section, by_folder: dict[str, Mount], out: Collector
) -> list[Disk]:
    tops: list[Disk] = []
    has_only_read_ahead = section.entries.keys() <= {"mount", "readahead", "read_ahead_kb"}
    for path, mount in by_folder.items():
        if below := block.under(disks, mount):
            tops += below
        elif not (has_only_read_ahead and mount.filesystem.startswith("nfs")):
            why = Unsupported(f"it is on {mount.filesystem}, with no block device")
            out.missing(path, section.entries["mount"], why)
    return list(dict.fromkeys(tops))


def of_kind(disks: Disks, names: list[str], value: str) -> list[str]:
    words = re.findall(r"[^\s,|]+", value)
    for kind in (word.removeprefix("!") for word in words or [""]):
        if kind not in KINDS:
            raise not_among(kind, KINDS, "a kind of disk")
    wanted, unwanted = [w for w in words if w[0] != "!"], [w[1:] for w in words if w[0] == "!"]
    traits = {"virtual": block.is_virtual, "zoned": block.is_zoned}

    def is_any(disk: Disk, kinds: list[str]) -> bool:
        return block.kind_of(disks, disk) in kinds or any(
            traits[k](disk) for k in kinds if k in traits
        )

    return [
        name
        for name in names
        if (disk := disks.holding(name))
        and (not wanted or is_any(disk, wanted))
        and not (unwanted and is_any(disk, unwanted))
    ]
