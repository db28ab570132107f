"""What kind of disk a device is."""

import re

from tuneprof.plugin import BadValueError, Host, kernel, quoted, suggest_or_list
from tuneprof.plugins.disk.devices import Disk, Disks
from tuneprof.plugins.disk.options import KINDS

NOT_STORAGE = ("loop", "ram", "zram")
_VIRTUAL_NAME = r"x?vd[a-z]+|(?:zd|rbd|nbd|drbd|ublkb)[0-9]+"
_VIRTUAL_MAKER = r"QEMU|VMware|VBOX|Virtual|VIRTUAL|Google|VDASD|BlockVolume|NUTANIX"
_ROTATION_PAGE = "device/vpd_pgb1"


def is_virtual(disk: Disk) -> bool:
    """Such a disk says `rotational` or not, whatever is behind it, unless it gives a speed."""
    if re.fullmatch(_VIRTUAL_NAME, disk.name):
        return True
    if not re.search(_VIRTUAL_MAKER, disk.fact("device/vendor") + disk.fact("device/model")):
        return False
    page = disk.fact(_ROTATION_PAGE).encode(errors="surrogateescape")
    return disk.fact("queue/rotational") == "1" and not any(page[4:6])


def is_zoned(disk: Disk) -> bool:
    return disk.fact("queue/zoned") == "host-managed"


def needs_deadline(host: Host, disk: Disk) -> bool:
    """Before Linux 6.10 only mq-deadline keeps a zone's writes in order."""
    return kernel.version(host) < (6, 10) and is_zoned(disk)


def kind_of(disks: Disks, disk: Disk) -> str:
    """Empty for a device that is built on others, or that is a path of a map."""
    if disk.is_multipath:
        return "multipath"
    if disk.name.startswith("nvme") and not disks.map_of(disk):
        return "nvme"
    if disks.below.get(disk.name) or disks.map_of(disk) or disk.name.startswith(NOT_STORAGE):
        return ""
    return "hdd" if disk.fact("queue/rotational") == "1" else "ssd"


def of_kind(disks: Disks, names: list[str], value: str) -> list[str]:
    words = re.findall(r"[^\s,|]+", value)
    for kind in (word.removeprefix("!") for word in words or [""]):
        if kind not in KINDS:
            raise BadValueError(
                f"{quoted(kind)} is not a kind of disk", suggest_or_list(kind, KINDS)
            )
    wanted, unwanted = [w for w in words if w[0] != "!"], [w[1:] for w in words if w[0] == "!"]
    traits = {"virtual": is_virtual, "zoned": is_zoned}

    def is_any(disk: Disk, kinds: list[str]) -> bool:
        return kind_of(disks, disk) in kinds or any(traits[k](disk) for k in kinds if k in traits)

    return [
        name
        for name in names
        if (disk := disks.holding(name))
        and (not wanted or is_any(disk, wanted))
        and not (unwanted and is_any(disk, unwanted))
    ]
