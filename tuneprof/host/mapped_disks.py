"""Device-mapper disks. One that has no UUID is known by its name, which can change."""

from __future__ import annotations

import os

from tuneprof.host.base import Host
from tuneprof.tuples import NamedTuple

_BLOCK = "/sys/block"


class MappedDisk(NamedTuple):
    node: str  # such as dm-3
    label: str
    has_uuid: bool


def by_identity(host: Host) -> dict[str, MappedDisk]:
    """By the identity that [disk] gives each."""
    disks = {}
    for node, notes in host.devices_in(_BLOCK).items():
        if node.startswith("dm-"):
            for file in {"dm/name", "dm/uuid"} - notes.keys():
                notes[file] = host.read_or(f"{_BLOCK}/{node}/{file}")
            label, uuid = notes["dm/name"] or node, notes["dm/uuid"]
            disks[f"dm-{uuid or label}"] = MappedDisk(node, label, bool(uuid))
    return disks


def number_of(host: Host, disk: MappedDisk) -> str:
    """It keeps this under a new name, and no later disk of this boot gets it."""
    folder = f"{_BLOCK}/{disk.node}"
    if sequence := host.read_or(f"{folder}/diskseq"):
        return f"{disk.node}#{sequence}"
    try:  # before Linux 5.15; a snapshot's inodes do not survive a copy
        return disk.node if host.root else f"{disk.node}#{os.lstat(folder).st_ino}"
    except OSError:
        return ""
