"""What the plugins that select devices share."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

from tuneprof.errors import BadValueError, quoted
from tuneprof.host.base import Host, is_glob
from tuneprof.plugin.knob import Absent
from tuneprof.plugin.wants import Collector
from tuneprof.profile.model import Entry
from tuneprof.profile.text import unquote

if TYPE_CHECKING:
    from tuneprof.host.mounts import Mount


def by_patterns(
    entry: Entry,
    resolve: Callable[[str], Sequence[str]],
    out: Collector,
    noun: str,
    is_there: Callable[[str], bool] = lambda word: False,
) -> list[str]:
    """Find the devices for a list of names and globs, in which `!glob` excludes.

    A name that matches nothing is `unmatched`. A glob that matches nothing is fine.
    `is_there` tells of a device that exists, although `resolve` gives nothing for it.
    """
    words = entry.words
    if not words:
        out.skip(entry, "this is empty, so the section matches nothing")
        return []
    excluded = {name for word in words if word[0] == "!" for name in resolve(word[1:])}
    names: list[str] = []
    for word in [word for word in words if word[0] != "!"] or ["*"]:
        matches = resolve(word)
        names += matches
        if not (matches or is_glob(word) or is_there(word)):
            out.missing(word, entry, Absent(f"there is no such {noun}"))
    return [name for name in dict.fromkeys(names) if name not in excluded]


def by_folders(entry: Entry, out: Collector) -> dict[str, Mount]:
    """Find the mount that each folder of a list is on."""
    from tuneprof.host.mounts import awaits_mount, is_unknown, mount_holding

    by_folder = {}
    for path in filter(None, (unquote(item.strip()) for item in re.split(r"[,\n]", entry.value))):
        if not path.startswith("/"):
            out.reject(entry, BadValueError(f"{quoted(path)} is not an absolute path"))
        elif awaits_mount(out.host, path):
            out.missing(path, entry, Absent("its filesystem is in fstab, but is not mounted"))
        elif (mount := mount_holding(out.host, path)) is None:
            unknown = "it is unknown whether the host has it: the snapshot lists no folders there"
            why = unknown if is_unknown(out.host, path) else "there is no such folder"
            out.missing(path, entry, Absent(why))
        else:
            by_folder[path] = mount
    return by_folder


def with_udev_property(host: Host, subsystem: str, names: Sequence[str], regex: str) -> list[str]:
    from tuneprof import regexes

    texts = host.once(_udev_texts, subsystem)
    for name in set(names) - texts.keys():
        properties = sorted(host.udev_properties(subsystem, name).items())
        texts[name] = "".join(f"{key}={value}\n" for key, value in properties)
    with regexes.limited(regex, re.MULTILINE) as pattern:
        return [name for name in names if pattern.search(texts[name])]


def with_exact_property(
    host: Host, subsystem: str, regex: str, listing: Hashable, names: Sequence[str]
) -> list[str] | None:
    """Look up a regex of the form `^KEY=(a|b)$`, if it is one. Each `listing` is indexed once."""
    exact = re.fullmatch(r"\^(\w+)=\(((?:[\w:|-]|\[[.+]\])+)\)\$", regex)
    if exact is None:
        return None
    indexes, key = host.once(_udev_indexes, subsystem), (listing, exact[1])
    if key not in indexes:
        index: dict[str | None, list[str]] = {}
        try:
            for name in names:
                index.setdefault(host.udev_properties(subsystem, name).get(exact[1]), []).append(
                    name
                )
        except BadValueError:  # It is reported where the regex is tried.
            return None
        indexes[key] = index
    values = dict.fromkeys(re.sub(r"[\[\]]", "", exact[2]).split("|"))
    return [name for value in values for name in indexes[key].get(value, ())]


def _udev_indexes(host: Host, subsystem: str) -> dict[Hashable, dict[str | None, list[str]]]:
    return {}


def _udev_texts(host: Host, subsystem: str) -> dict[str, str]:
    """Start a cache by device name, so that udev is asked once for all sections."""
    return {}
