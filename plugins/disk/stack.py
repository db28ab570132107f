"""Which level of a storage stack a setting has effect on. Each function takes a device's name."""

from tuneprof.plugins.disk.devices import Disk, Disks


def tops(disks: Disks, name: str) -> list[Disk]:
    """The devices that hold filesystems: read-ahead counts only there."""
    if name in disks.above:
        return [top for upper in disks.above[name] for top in tops(disks, upper.name)]
    disk = disks.holding(name)
    if disk is None:
        return []
    if disk.name != name or not any(part.startswith(name) for part in disks.above):
        return [disk]
    partitions = [each for each in disks.host.names_in(disk.folder) if each.startswith(name)]
    return [top for each in partitions for top in tops(disks, each)] or [disk]


def queues(disks: Disks, name: str) -> list[Disk]:
    """The devices that queue requests. LVM, md and dm-crypt only pass I/O on.

    A multipath map queues for its paths, and bypasses their schedulers.
    """
    disk = disks.holding(name)
    if disk is None:
        return []
    if (upper := disks.map_of(disk)) and _queues_for_its_paths(upper):
        return [upper]
    if not disks.below.get(disk.name) or _queues_for_its_paths(disk):
        return [disk]
    return [queue for lower in disks.below[disk.name] for queue in queues(disks, lower)]


def _queues_for_its_paths(disk: Disk) -> bool:
    return disk.is_multipath and "[" in disk.fact("queue/scheduler")  # a bio-based map does not


def with_all_below(disks: Disks, name: str) -> list[Disk]:
    disk = disks.holding(name)
    if disk is None:
        return []
    lowers = disks.below.get(disk.name, ())
    return [disk, *(each for lower in lowers for each in with_all_below(disks, lower))]


def bottoms(disks: Disks, name: str) -> list[Disk]:
    """The hardware."""
    return [disk for disk in with_all_below(disks, name) if not disks.below.get(disk.name)]
