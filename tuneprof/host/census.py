"""A cheap mark of which devices exist, by which the daemon tells that none has come since."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from collections.abc import Collection, Iterable

from tuneprof import paths
from tuneprof.host import files

_FOLDERS = {
    "block": "/sys/class/block",
    "net": "/sys/class/net",
    "pci": "/sys/bus/pci/devices",
    "memory": "/sys/bus/memory/devices",
    "module": "/sys/module",
    "scsi_host": "/sys/class/scsi_host",
    "usb": "/sys/bus/usb/devices",
    "drm": "/sys/class/drm",
}
_FILES = {"cpu": "/sys/devices/system/cpu/online", "mount": "/proc/1/mountinfo"}
KNOWN = (*_FOLDERS, *_FILES)


def take(subsystems: Iterable[str]) -> dict[str, int]:
    """Returns a checksum of each subsystem's devices. One that has come back has another inode."""
    return {name: zlib.crc32(_listing(name)) for name in subsystems if name in KNOWN}


def note_devices(root: str) -> None:
    """Notes which devices exist, for the daemon's next start."""
    with contextlib.suppress(OSError):
        files.replace(root + paths.DEVICES_SEEN, "\n".join(_marks(root)), durable=False)


def come_since_noted(root: str) -> set[str]:
    """Names the devices that are new since that note, or that have gone and come back."""
    try:
        noted = files.read_text(root + paths.DEVICES_SEEN).split("\n")
    except OSError:
        return set()
    return {line.rpartition(" ")[0] for line in _marks(root).difference(noted)}


def note_checked(root: str, subsystems: Collection[str], but_for: Collection[str]) -> None:
    """Notes the devices of these subsystems, as ones that root has held against the layers."""
    checked = {
        subsystem: [mark for mark, name in names.items() if name not in but_for]
        for subsystem, names in _devices(root, subsystems).items()
    }
    with contextlib.suppress(OSError):
        files.replace(root + paths.DEVICES_CHECKED, json.dumps(checked), durable=False)


def unchecked(root: str) -> list[str]:
    """Names the devices of those subsystems that are not in that note."""
    try:
        noted = json.loads(files.read_bytes(root + paths.DEVICES_CHECKED))
        checked = {subsystem: set(marks) for subsystem, marks in noted.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return []
    return [
        name
        for subsystem, names in _devices(root, checked).items()
        for mark, name in names.items()
        if mark not in checked[subsystem]
    ]


def _devices(root: str, subsystems: Collection[str] = KNOWN) -> dict[str, dict[str, str]]:
    """Gives each subsystem's devices: their names, by a mark that differs for one that is back."""
    return {
        subsystem: {f"{name} {inode}": name for name, inode in _entries(root + folder)}
        for subsystem, folder in _FOLDERS.items()
        # A host has thousands of memory blocks, and no setting is named after one.
        if subsystem in subsystems and subsystem != "memory"
    }


def _marks(root: str) -> set[str]:
    return {mark for of_subsystem in _devices(root).values() for mark in of_subsystem}


def _listing(name: str) -> bytes:
    if name in _FOLDERS:
        return ascii(_entries(_FOLDERS[name])).encode()
    try:
        return files.read_bytes(_FILES[name])
    except OSError:
        return b""


def _entries(folder: str) -> list[tuple[str, int]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry.name, entry.inode()) for entry in entries)
    except OSError:
        return []
