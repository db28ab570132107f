"""Folds the rows of like devices into one, and other small aids to reading."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Protocol, TypeVar

from tuneprof import cpulist
from tuneprof.profile.library import BUILT_IN_FOLDER

FOLD_FROM = 4
_PER_DEVICE = (
    r"(net\.ipv[46]\.(?:conf|neigh)\.)([^.]+)(\..+)"
    r"|(/sys/class/\w+/)([^/]+)(/.+)"
)


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Named)


def _split(name: str) -> tuple[str, str, str]:
    """What comes before the device, the device, and what comes after."""
    if not name.startswith(("net.ipv", "/")):
        device, colon, option = name.rpartition(":")
        return ("", device, colon + option) if device and option else (name, "", "")
    match = re.fullmatch(_PER_DEVICE, name)
    parts = [part for part in match.groups() if part is not None] if match else [name, "", ""]
    return parts[0], parts[1], parts[2]


def fold(
    items: Iterable[T], likeness: Callable[[T], Hashable], enabled: bool = True
) -> list[tuple[str, list[T]]]:
    """A label and its items, for each row."""
    groups: dict[Hashable, list[T]] = {}
    for index, item in enumerate(items):
        prefix, device, suffix = _split(item.name)
        groups.setdefault(
            (prefix, suffix, likeness(item)) if device and enabled else index, []
        ).append(item)
    rows = []
    for group in groups.values():
        if len(group) < FOLD_FROM:
            rows += [(item.name, [item]) for item in group]
        else:
            prefix, _, suffix = _split(group[0].name)
            devices = sorted((_split(each.name)[1] for each in group), key=lambda d: (len(d), d))
            rows.append(
                (f"{prefix}{devices[0]}..{devices[-1]}{suffix} ({len(group):,} devices)", group)
            )
    return rows


def numbers(ids: Sequence[int | None]) -> str:
    packed = cpulist.pack(id for id in ids if id is not None)
    return packed if len(packed) < 24 else f"{ids[0]}..{ids[-1]}"


def short(source: str) -> str:
    """A built-in profile's long path says nothing that its name does not."""
    return source.replace(BUILT_IN_FOLDER + "/", "built-in/")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
