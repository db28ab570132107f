"""What has been read of devices, and holds until they raise an event.

A worker carries these from one hotplug to the next, so that a new disk costs no look at the others.
"""

from __future__ import annotations

import os
from collections.abc import Iterable

Notes = dict[str, str]


class DeviceNotes:
    def __init__(self) -> None:
        self._by_folder: dict[str, dict[str, tuple[int, Notes]]] = {}

    def of_each_in(self, folder: str) -> dict[str, Notes]:
        """By name, in order. A device that has gone and come back has another inode."""
        try:
            with os.scandir(folder) as entries:
                inodes = sorted((each.name, each.inode()) for each in entries)
        except OSError:
            inodes = []
        known = self._by_folder.get(folder, {})
        self._by_folder[folder] = present = {
            name: known[name] if name in known and known[name][0] == inode else (inode, {})
            for name, inode in inodes
        }
        return {name: notes for name, (_, notes) in present.items()}

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            for known in self._by_folder.values():
                known.pop(name, None)

    def clear(self) -> None:
        self._by_folder.clear()
