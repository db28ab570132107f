"""Which of this host's devices pass a udev rule's tests."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from tuneprof.errors import BadValueError
from tuneprof.host.base import matching
from tuneprof.host.block import namespace_of
from tuneprof.host.files import down_to
from tuneprof.plugin import Host
from tuneprof.tuples import NamedTuple

OF_PARENTS = ("KERNELS", "SUBSYSTEMS", "DRIVERS", "ATTRS")
DISKS, PARTITIONS = "/sys/block", "/sys/class/block"
_FOLLOWED = ("ACTION", "SUBSYSTEM", "KERNEL", "DRIVER", "ATTR", "ENV", "TEST", *OF_PARENTS)
_RENAMED = "4"  # NET_NAME_RENAMED


class Pair(NamedTuple):
    key: str
    attribute: str
    operator: str
    value: str

    @property
    def globs(self) -> list[str]:
        """udev uses fnmatch(3), which negates a set with `^` as well as with `!`."""
        return self.value.replace("[^", "[!").split("|")

    def holds_for(self, text: str) -> bool:
        return any(fnmatchcase(text, glob) for glob in self.globs) == (self.operator == "==")

    @property
    def is_followed(self) -> bool:
        is_plain = not re.search(r"\\|\[[:=.].*\]\]", self.value) and not re.search(
            r"\.\.|[\[*$%]|^[./]", self.attribute
        )
        if self.key == "TEST":
            is_plain &= not (self.attribute or re.search(r"\.\.|[\[*$%]", self.value))
        return is_plain and self.key in _FOLLOWED


def has_renamed_interface(host: Host) -> bool:
    """Then the name that a rule saw when the interface was added is no longer known."""
    for name in host.names_in("/sys/class/net"):
        how = host.read_or(f"/sys/class/net/{name}/name_assign_type")
        if how == _RENAMED or (not how and re.match(r"(en|wl|ib)[a-z]|em[0-9]", name)):
            return True
    return False


def passing(host: Host, folder: str, conditions: Sequence[Pair]) -> list[str]:
    """List the folder's devices for which every condition holds."""
    tests = [pair for pair in conditions if pair.key not in ("ACTION", "SUBSYSTEM")]
    # A thousand rules, each for one of a thousand disks, must not each look at every disk.
    likely = (
        host.once(_likely, folder, p) for p in tests if p.operator == "==" and p.key != "TEST"
    )
    names = min(likely, key=len, default=host.once(_names, folder))
    return [name for name in names if _passes(host, folder, name, tests)]


def _names(host: Host, folder: str) -> list[str]:
    # The kernel hides the paths to an NVMe namespace, and raises no event for them.
    names = [name for name in host.names_in(folder) if not namespace_of(name)]
    return sorted(set(names) - set(host.names_in(DISKS))) if folder == PARTITIONS else names


def _likely(host: Host, folder: str, pair: Pair) -> list[str]:
    texts, names = host.once(_by_text, folder, pair._replace(value=""))
    hits = (text for glob in pair.globs for text in (matching(texts, glob) if glob else [""]))
    return sorted({name for text in hits for name in names.get(text, ())})


def _by_text(host: Host, folder: str, pair: Pair) -> tuple[list[str], dict[str, list[str]]]:
    names: dict[str, list[str]] = {}
    for name in host.once(_names, folder):
        for device in _lineage(host, folder, name) if pair.key in OF_PARENTS else [""]:
            if (text := _text(host, folder, name, pair, device)) is not None:
                names.setdefault(text, []).append(name)
    return sorted(names), names


def _lineage(host: Host, folder: str, name: str) -> list[str]:
    return down_to(host.resolve(f"{folder}/{name}"))[2:][::-1]  # those below /sys/devices


def _passes(host: Host, folder: str, name: str, tests: Sequence[Pair]) -> bool:
    def holds(pair: Pair, device: str = "") -> bool:
        if pair.key == "TEST":
            path = pair.value if pair.value.startswith("/") else f"{folder}/{name}/{pair.value}"
            return host.exists(path) == (pair.operator == "==")
        text = _text(host, folder, name, pair, device)
        return text is not None and pair.holds_for(text)

    if not all(holds(pair) for pair in tests if pair.key not in OF_PARENTS):
        return False
    # These must all hold for one and the same of the device and its parents.
    upward = [pair for pair in tests if pair.key in OF_PARENTS]
    parents = _lineage(host, folder, name) if upward else [""]
    return any(all(holds(pair, parent) for pair in upward) for parent in parents)


def _text(host: Host, folder: str, name: str, pair: Pair, parent: str) -> str | None:
    """Give what a test compares, or None for a missing attribute, which fails every test."""
    key, device = pair.key.removesuffix("S"), parent or f"{folder}/{name}"
    if key == "ATTR":
        path = f"{device}/{pair.attribute}"
        return host.read_or(path) if host.exists(path) else None
    if key == "ENV":
        return _property(host, folder, name, pair.attribute)
    named = device if key == "KERNEL" else host.link_target(f"{device}/{key.lower()}")
    return (named or "").rpartition("/")[2]


def subsystem_of(folder: str) -> str:
    return folder.removesuffix("/devices").rpartition("/")[2]


def _property(host: Host, folder: str, name: str, key: str) -> str:
    if key == "DEVTYPE" and folder in (DISKS, PARTITIONS):
        return "disk" if folder == DISKS else "partition"
    try:
        return host.udev_properties(subsystem_of(folder), name).get(key, "")
    except BadValueError:
        return ""
