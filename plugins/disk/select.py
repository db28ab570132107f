"""Which devices a [disk] section means."""

from __future__ import annotations

from tuneprof.plugin import (
    BadValueError,
    Collector,
    Mount,
    NamedTuple,
    Section,
    Unsupported,
    by_folders,
    by_patterns,
    is_glob,
    matching,
    with_udev_property,
)
from tuneprof.plugins.disk import stack
from tuneprof.plugins.disk.devices import Disk, Disks
from tuneprof.plugins.disk.kinds import NOT_STORAGE, of_kind


class Selection(NamedTuple):
    names: list[str]  # disks or partitions
    filesystems: list[Disk] | None  # with `mount`: the devices that are mounted
    mounts: tuple[Mount, ...] = ()


def select(disks: Disks, section: Section, out: Collector) -> Selection:
    """Each selector narrows the others."""
    entries = section.entries
    by_udev = entries.get("devices_udev_regex")
    by_name = None if section.literal and by_udev else entries.get("devices")
    is_by_mount = "mount" in entries and entries["mount"].value != "any"
    by_folder = by_folders(entries["mount"], out) if is_by_mount else {}
    mounted = _mounted(disks, section, by_folder, out) if is_by_mount else None
    stacks = {top: stack.with_all_below(disks, top.name) for top in mounted or ()}
    beneath = {disk for each in stacks.values() for disk in each}
    if by_name:
        names = by_patterns(by_name, lambda word: resolve_disks(disks, word), out, "disk")
        names = [name for name in names if mounted is None or disks.holding(name) in beneath]
    elif mounted is not None:
        names = sorted(disk.name for disk in beneath if not disk.is_removable)
    elif section.literal or by_udev:
        names = disks.fixed
    else:
        names = [name for name in disks.fixed if not name.startswith(NOT_STORAGE)]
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
    tops = [top for top in mounted if not matched.isdisjoint(stacks[top])]
    return Selection(names, tops, tuple(by_folder.values()))


def resolve_disks(disks: Disks, word: str) -> list[str]:
    host = disks.host
    if word.startswith("/dev/") and word.count("/") > 2:
        nodes = (host.resolve(path).rpartition("/")[2] for path in host.glob(word))
        found = [name for name in nodes if disks.holding(name)]
        # Without udev, /dev/mapper holds device nodes in place of links.
        return found or (
            resolve_disks(disks, word.split("/")[3]) if word.startswith("/dev/mapper/") else []
        )
    word = word.removeprefix("/dev/")
    if is_glob(word):
        named = (d for label in matching(disks.labels, word) for d in disks.by_label[label])
        found = sorted({disk.name for disk in named if not disk.is_removable})
    else:
        found = sorted(disk.name for disk in disks.by_label.get(word, ()))
    return found or (
        [word] if not is_glob(word) and "/" not in word and disks.holding(word) else []
    )


def _mounted(
    disks: Disks, section: Section, by_folder: dict[str, Mount], out: Collector
) -> list[Disk]:
    found: list[Disk] = []
    has_only_read_ahead = section.entries.keys() <= {"mount", "readahead", "read_ahead_kb"}
    for path, mount in by_folder.items():
        if below := under(disks, mount):
            found += below
        elif not (has_only_read_ahead and mount.filesystem.startswith("nfs")):
            why = Unsupported(f"it is on {mount.filesystem}, with no block device")
            out.missing(path, section.entries["mount"], why)
    return list(dict.fromkeys(found))


def under(disks: Disks, mount: Mount) -> list[Disk]:
    host = disks.host
    names = [host.resolve(f"/sys/dev/block/{mount.device_number}").rpartition("/")[2]]
    if not disks.holding(names[0]) and mount.device.startswith("/dev/"):
        names = resolve_disks(disks, mount.device)
    if mount.filesystem == "btrfs":
        pools = (host.names_in(folder) for folder in host.glob("/sys/fs/btrfs/*/devices"))
        names = next((pool for pool in pools if set(names) & set(pool)), names)
    return [disk for disk in map(disks.holding, names) if disk]
