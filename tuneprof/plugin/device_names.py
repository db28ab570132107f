"""Finds the device in a setting's name, and folds the settings of like devices into one row."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from typing import Protocol, TypeVar

from tuneprof.plugins import DEVICE_IN_NAME, NOT_DEVICE_FIRST

_FOLD_FROM = 4


def split_at_device(name: str) -> tuple[str, str, str]:
    """Split a setting's name into what comes before its device, the device, and the rest."""
    if not name.startswith(NOT_DEVICE_FIRST):
        device, colon, option = name.rpartition(":")
        return ("", device, colon + option) if device and option else (name, "", "")
    match = re.fullmatch(DEVICE_IN_NAME, name)
    parts = [part for part in match.groups() if part is not None] if match else [name, "", ""]
    return parts[0], parts[1], parts[2]


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Named)


def fold(
    items: Iterable[T], likeness: Callable[[T], Hashable], enabled: bool = True
) -> list[tuple[str, list[T]]]:
    """Give a label and its items, for each row. The settings of like devices share a row."""
    groups: dict[Hashable, list[T]] = {}
    for index, item in enumerate(items):
        prefix, device, suffix = split_at_device(item.name)
        groups.setdefault(
            (prefix, suffix, likeness(item)) if device and enabled else index, []
        ).append(item)
    rows = []
    for group in groups.values():
        if len(group) < _FOLD_FROM:
            rows += [(item.name, [item]) for item in group]
        else:
            prefix, _, suffix = split_at_device(group[0].name)
            devices = sorted(
                (split_at_device(each.name)[1] for each in group), key=lambda d: (len(d), d)
            )
            rows.append(
                (f"{prefix}{devices[0]}..{devices[-1]}{suffix} ({len(group):,} devices)", group)
            )
    return rows
