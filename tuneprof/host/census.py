"""A cheap mark of which devices exist, by which the daemon tells that none has come since."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Iterable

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
        files.replace(root + paths.DEVICES_SEEN, "\n".join(_devices(root)), durable=False)


def come_since_noted(root: str) -> set[str]:
    """Names the devices that are new since that note, or that have gone and come back."""
    try:
        noted = files.read_text(root + paths.DEVICES_SEEN).split("\n")
    except OSError:
        return set()
    return {line.rpartition(" ")[0] for line in _devices(root).difference(noted)}


def _devices(root: str) -> set[str]:
    # A host has thousands of memory blocks, and no setting is named after one.
    folders = (root + folder for name, folder in _FOLDERS.items() if name != "memory")
    return {f"{name} {inode}" for folder in folders for name, inode in _entries(folder)}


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
