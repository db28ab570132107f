"""The host's block devices: their lasting identities, their kinds, and how they are stacked."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Optional

from tuneprof.host import files
from tuneprof.host.base import PCI_ADDRESS, Host, is_glob, matching

if TYPE_CHECKING:
    from tuneprof.host.mounts import Mount

BLOCK = "/sys/block"
FC_PORT = "/sys/class/fc_transport/{}/port_name"
ISCSI_FACTS = (
    "/sys/class/iscsi_session/session{}/ifacename",
    "/sys/class/iscsi_connection/connection{}:0/persistent_address",
)
_STACKED = ("dm-", "md", "bcache", "drbd")
# scsi_debug, VMBus, a ccw device (below its subchannel, named alike), vio, and a platform device.
_ADAPTERS = (
    r"/(adapter[0-9]+|[0-9a-f-]{36}|0\.[0-9]\.[0-9a-f]{4}|(?<=/vio/)[0-9a-f]+"
    r"|[0-9a-f]{5,}\.[a-z][\w-]*)(?=/)"
)
_OFF_PCI = ("css", "vio/", "platform/")  # below /sys/devices
_FORMER_ADAPTERS = r"/(adapter[0-9]+|[0-9a-f-]{36}|0\.[0-9]\.[0-9a-f]{4})/"
NOT_STORAGE = ("loop", "ram", "zram")
_VIRTUAL_NAME = r"x?vd[a-z]+|(?:zd|rbd|nbd|drbd|ublkb)[0-9]+"
_VIRTUAL_MAKER = r"QEMU|VMware|VBOX|Virtual|VIRTUAL|Google|VDASD|BlockVolume|NUTANIX"


class Disk:
    """A whole block device. A host may have thousands, so it reads no more than names it."""

    def __init__(self, host: Host, name: str, notes: dict[str, str]) -> None:
        self.host = host
        self.name = name
        self.folder = f"{BLOCK}/{name}"
        self._notes = notes
        if "place" not in notes:
            notes["place"] = host.link_target(self.folder) or ""
        self.place = notes["place"]
        self.is_virtual = "/virtual/block/" in self.place
        is_mapped = name.startswith("dm-")
        # What an administrator calls it.
        self.label = (is_mapped and self._lasting("dm/name")) or name
        self.dm_uuid = self._lasting("dm/uuid") if is_mapped else ""
        if "identity" not in notes:
            notes["identity"] = self._identity(_ADAPTERS)
        self.identity = notes["identity"]

    def fact(self, file: str) -> str:
        return self.host.read_or(f"{self.folder}/{file}")

    def _lasting(self, file: str) -> str:
        if file not in self._notes:
            self._notes[file] = self.fact(file)
        return self._notes[file]

    @property
    def is_multipath(self) -> bool:
        return self.dm_uuid.startswith("mpath-")

    @property
    def is_removable(self) -> bool:
        return not self.is_virtual and self._lasting("removable") == "1"

    @property
    def former_identity(self) -> str:
        """Its identity in version 0.1, which differs only off PCI."""
        is_off_pci = self.place.partition("/devices/")[2].startswith(_OFF_PCI)
        return self._identity(_FORMER_ADAPTERS) if is_off_pci else self.identity

    @property
    def number(self) -> str:
        """A number that it keeps under a new name, and that no later disk of this boot gets."""
        if sequence := self.fact("diskseq"):
            return f"{self.name}#{sequence}"
        try:  # Linux 5.15 added diskseq. A snapshot's inodes do not survive a copy.
            return self.name if self.host.root else f"{self.name}#{os.lstat(self.folder).st_ino}"
        except OSError:
            return ""

    def _identity(self, adapters: str) -> str:
        if self.name.startswith("dm-"):
            return f"dm-{self.dm_uuid or self.label}"
        if self.name.startswith("md") and (uuid := self.fact("md/uuid")):
            return f"md-{uuid}"
        if self.is_virtual:
            return self.name
        serials = map(self.fact, ("wwid", "device/wwid", "serial", "device/serial"))
        serial = "_".join(next(filter(None, serials), "").split())
        is_scsi = "/target" in self.place and not re.search(r"/(ata|usb)[0-9]", self.place)
        if serial and not is_scsi and not namespace_of(self.name):
            return serial
        # Every path to a LUN has its serial, and a second path may appear at any time.
        return "@".join(filter(None, (serial, self._route(adapters)))) or self.name

    def _route(self, adapters: str) -> str:
        """Give the way to the disk, without the numbers that depend on the order of probing."""
        slots = re.findall(PCI_ADDRESS, self.place)
        route = slots[-1:] or re.findall(adapters, self.place)[-1:]
        if route and not slots and adapters == _ADAPTERS and "/css" in self.place:
            route[0] = f"ccw-{route[0]}"  # so that it cannot be taken for a former one
        if scsi := re.search(r"/(target[0-9]+:([0-9]+:[0-9]+))/[0-9:]+:([0-9]+)/", self.place):
            route += [self._target_port(scsi[1]) or scsi[2], scsi[3]]
        elif self.name.startswith("nvme"):
            route += [self.fact("device/address"), self.fact("nsid")]
        return "-".join(filter(None, route))

    def _target_port(self, target: str) -> str:
        if "/session" in self.place and (session := re.search(r"/session([0-9]+)/", self.place)):
            return ",".join(self.host.read_or(fact.format(session[1])) for fact in ISCSI_FACTS)
        return self.host.read_or(FC_PORT.format(target)) or self.fact("device/sas_address")


def namespace_of(name: str) -> str:
    """Give nvme0n1 for its path nvme0c2n1, and nothing for any other device."""
    may_be_path = name.startswith("nvme") and "c" in name
    path = re.fullmatch(r"(nvme[0-9]+)c[0-9]+(n[0-9]+)", name) if may_be_path else None
    return path[1] + path[2] if path else ""


class Disks:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.by_name = {
            name: Disk(host, name, notes) for name, notes in host.devices_in(BLOCK).items()
        }
        self.by_identity: dict[str, Disk] = {}
        for disk in sorted(self.by_name.values(), key=lambda disk: disk.place):
            if disk.identity in self.by_identity:  # a cloned serial number
                disk.identity += f"@{disk.name}"
            self.by_identity[disk.identity] = disk
        self.unsettled = [d for d in self.by_name.values() if d.former_identity != d.identity]

    def keep_former_ids(self, is_tuned: Callable[[str], bool]) -> None:
        """Keep the id by which version 0.1 tuned a disk in this boot, so its originals hold."""
        for disk in self.unsettled:
            if is_tuned(disk.former_identity):
                del self.by_identity[disk.identity]
                disk.identity = disk.former_identity
                self.by_identity[disk.identity] = disk
        self.unsettled = []

    def holding(self, name: str) -> Disk | None:
        """Find the disk of that name, or the one that has a partition of that name."""
        if name not in self.by_name:
            name = self.host.resolve(f"/sys/class/block/{name}").split("/")[-2]
        return self.by_name.get(name)

    @cached_property
    def by_label(self) -> dict[str, list[Disk]]:
        """The disks of each label, and of each of the kernel's names."""
        disks: dict[str, list[Disk]] = {}
        for disk in self.by_name.values():
            for label in {disk.name, disk.label}:
                disks.setdefault(label, []).append(disk)
        return disks

    @cached_property
    def fixed(self) -> list[str]:
        return [name for name, disk in self.by_name.items() if not disk.is_removable]

    @cached_property
    def labels(self) -> list[str]:
        return sorted(self.by_label)

    @cached_property
    def below(self) -> dict[str, list[str]]:
        """The disks and partitions that each stacked device is made of."""
        parts = {
            name: self.host.names_in(f"{disk.folder}/slaves")
            for name, disk in self.by_name.items()
            if name.startswith(_STACKED)
        }
        for name in self.by_name:
            if namespace := namespace_of(name):
                parts.setdefault(namespace, []).append(name)
        return parts

    @cached_property
    def above(self) -> dict[str, list[Disk]]:
        """The devices built on each disk or partition."""
        uppers: dict[str, list[Disk]] = {}
        for name, parts in self.below.items():
            for part in parts if name in self.by_name else ():
                uppers.setdefault(part, []).append(self.by_name[name])
        return uppers

    @cached_property
    def built_on(self) -> list[str]:
        return sorted(self.above)

    @cached_property
    def _maps(self) -> dict[str, Disk]:
        pairs = ((name, upper) for name in self.above for upper in reversed(self.above[name]))
        return {name: upper for name, upper in pairs if upper.is_multipath}

    def map_of(self, disk: Disk) -> Disk | None:
        """Find the multipath map of which this disk is a path."""
        return self._maps.get(disk.name)


def is_virtual(disk: Disk) -> bool:
    """Is it a virtual disk, whose `rotational` means nothing unless it also gives a speed?"""
    if re.fullmatch(_VIRTUAL_NAME, disk.name):
        return True
    if not re.search(_VIRTUAL_MAKER, disk.fact("device/vendor") + disk.fact("device/model")):
        return False
    page = files.encoded(disk.fact("device/vpd_pgb1"))
    return disk.fact("queue/rotational") == "1" and not any(page[4:6])


def is_zoned(disk: Disk) -> bool:
    return disk.fact("queue/zoned") == "host-managed"


def kind_of(disks: Disks, disk: Disk) -> str:
    """Name the kind of disk. A device built on others, or a path of a map, has none."""
    if disk.is_multipath:
        return "multipath"
    if disk.name.startswith("nvme") and not disks.map_of(disk):
        return "nvme"
    if disks.below.get(disk.name) or disks.map_of(disk) or disk.name.startswith(NOT_STORAGE):
        return ""
    return "hdd" if disk.fact("queue/rotational") == "1" else "ssd"


# Given a disk or partition, a level says which disk it stands for, if any, and where to go on to.
Level = Callable[[Disks, str], tuple[Optional[Disk], Sequence[str]]]


def reached(disks: Disks, names: Iterable[str], level: Level) -> list[Disk]:
    """List that level's devices in these stacks. What the stacks share is gone through once."""
    found: dict[Disk | None, None] = {}
    waiting, seen = list(names)[::-1], set()
    while waiting:
        if (name := waiting.pop()) not in seen:
            seen.add(name)
            disk, onward = level(disks, name)
            found[disk] = None
            waiting += reversed(onward)
    return [disk for disk in found if disk]


def _top(disks: Disks, name: str) -> tuple[Disk | None, Sequence[str]]:
    """Lead to the devices that hold filesystems: read-ahead counts only there."""
    if name in disks.above:
        return None, [upper.name for upper in disks.above[name]]
    disk = disks.holding(name)
    if disk is None or disk.name != name or not matching(disks.built_on, f"{name}*"):
        return disk, ()
    parts = (part for part in disks.host.names_in(disk.folder) if part.startswith(name))
    partitions = [part for part in parts if part in disks.above or disks.holding(part)]
    return None if partitions else disk, partitions


def _queue(disks: Disks, name: str) -> tuple[Disk | None, Sequence[str]]:
    """Lead to the devices that queue requests. LVM, md and dm-crypt only pass I/O on.

    A multipath map queues for its paths, and bypasses their schedulers.
    """
    disk, lowers = _any_below(disks, name)
    if disk and (upper := disks.map_of(disk)) and _queues_for_its_paths(upper):
        return upper, ()
    return (None, lowers) if disk and lowers and not _queues_for_its_paths(disk) else (disk, ())


def _queues_for_its_paths(disk: Disk) -> bool:
    return disk.is_multipath and "[" in disk.fact("queue/scheduler")  # a bio-based map does not


def _any_below(disks: Disks, name: str) -> tuple[Disk | None, Sequence[str]]:
    disk = disks.holding(name)
    return disk, disks.below.get(disk.name, ()) if disk else ()


def _bottom(disks: Disks, name: str) -> tuple[Disk | None, Sequence[str]]:
    disk, lowers = _any_below(disks, name)
    return None if lowers else disk, lowers


TOPS, QUEUES, ALL_BELOW, BOTTOMS = _top, _queue, _any_below, _bottom


def with_all_below(disks: Disks, name: str) -> list[Disk]:
    return reached(disks, [name], ALL_BELOW)


def bottoms(disks: Disks, name: str) -> list[Disk]:
    """List the hardware under a device."""
    return reached(disks, [name], BOTTOMS)


def resolve_disks(disks: Disks, word: str) -> list[str]:
    host = disks.host
    if word.startswith("/dev/") and word.count("/") > 2:
        nodes = (host.resolve(path).rpartition("/")[2] for path in host.glob(word))
        names = [name for name in nodes if disks.holding(name)]
        # Without udev, /dev/mapper holds device nodes in place of links.
        return names or (
            resolve_disks(disks, word.split("/")[3]) if word.startswith("/dev/mapper/") else []
        )
    word = word.removeprefix("/dev/")
    if is_glob(word):
        named = (d for label in matching(disks.labels, word) for d in disks.by_label[label])
        names = sorted({disk.name for disk in named if not disk.is_removable})
    else:
        names = sorted(disk.name for disk in disks.by_label.get(word, ()))
    return names or (
        [word] if not is_glob(word) and "/" not in word and disks.holding(word) else []
    )


def name_of_number(host: Host, number: str) -> str:
    """Give the kernel's name of the disk or partition MAJOR:MINOR."""
    return host.resolve(f"/sys/dev/block/{number}").rpartition("/")[2]


def under(disks: Disks, mount: Mount) -> list[Disk]:
    host = disks.host
    names = [name_of_number(host, mount.device_number)]
    if not disks.holding(names[0]) and mount.device.startswith("/dev/"):
        names = resolve_disks(disks, mount.device)
    if mount.filesystem == "btrfs":
        pools = (host.names_in(folder) for folder in host.glob("/sys/fs/btrfs/*/devices"))
        names = next((pool for pool in pools if set(names) & set(pool)), names)
    return [disk for disk in map(disks.holding, names) if disk]
