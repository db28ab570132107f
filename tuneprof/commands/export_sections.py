"""Recasts a layer's sections, so that in one flat file they tune later devices as they do now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from tuneprof.errors import Problem
from tuneprof.plugin import Entry, Section, is_glob
from tuneprof.plugin.registry import Registry
from tuneprof.profile.model import Profile
from tuneprof.profile.text import path_beside, split_list

_OF_DEVICES = {"devices", "devices_udev_regex", "cpus", "irqs"}  # such sections' selectors
_DIVISIBLE = ("disk", "net", "cpu")  # each of their lines stands alone


def selectors_of(registry: Registry, section: Section) -> set[str]:
    return {option.name for option in registry[section.type].selectors}


def is_open(registry: Registry, section: Section, entry: Entry) -> bool:
    """May the line reach devices that this host does not have now?"""
    if not selectors_of(registry, section) & _OF_DEVICES:
        return section.type in ("sysctl", "sysfs") and is_glob(entry.key)
    named = section.entries.get("devices") or section.entries.get("cpus")
    return named is None or any(is_glob(word) or word[0] == "!" for word in named.words)


def recast(registry: Registry, profile: Profile) -> tuple[list[Section], list[Problem]]:
    """Give the sections in the order in which they count, and name what they cannot say."""
    active = [s for s in profile.sections if not s.inactive and s.type in registry]
    differences: list[Problem] = []
    sections = [
        part
        for section in _without_claims(registry, active, differences)
        for part in _with_whole_paths(registry, section)
    ]
    for type in _DIVISIBLE:
        alike = [section for section in sections if section.type == type]
        if len(alike) > 1 and not any(registry.is_hook(k) for s in alike for k in s.entries):
            first = sections.index(alike[0])
            rest = [section for section in sections[first:] if section.type != type]
            sections[first:] = [*_by_rank(registry, alike), *rest]
    return sections, differences


def _by_rank(registry: Registry, sections: Sequence[Section]) -> Iterator[Section]:
    """A later file's line wins, even in an earlier section. In one file, only the order counts."""
    ranked = sorted(
        (section.priority, entry.layer, entry.source.line, index, key)
        for index, section in enumerate(sections)
        for key, entry in section.entries.items()
        if key not in selectors_of(registry, section)
    )
    for index, rows in groupby(ranked, lambda row: row[3]):
        section = sections[index]
        keys = selectors_of(registry, section) | {row[4] for row in rows}
        yield section._replace(entries={k: e for k, e in section.entries.items() if k in keys})


def _without_claims(
    registry: Registry, sections: Sequence[Section], differences: list[Problem]
) -> Iterator[Section]:
    """In a tuned.conf a device belongs to the first section that matches it, so exclude it."""
    claiming: dict[str, list[Section]] = {}
    for section in sections:
        if not (section.exclusive and "devices" in selectors_of(registry, section)):
            yield section
            continue
        entries = dict(section.entries)
        if "devices_udev_regex" in entries:
            entries.pop("devices", None)  # TuneD ignores it then.
        earlier = claiming.setdefault(section.type, [])
        taken = [_plain_names(registry, other) for other in earlier]
        earlier.append(section._replace(entries=dict(entries)))
        if ["*"] in taken:
            continue
        if words := [f"!{word}" for names in taken for word in names]:
            own = entries.pop("devices", Entry("devices", "", section.source))
            entries = {"devices": own._replace(value=" ".join(own.words + words)), **entries}
        if not all(taken):
            message = f"[{section.name}] also tunes new devices that an earlier section takes here"
            differences.append(Problem(section.source, message))
        if section.type == "disk":
            message = (
                f"[{section.name}] tunes just the disks that it names here, and in the export "
                "follows new LVM, RAID and multipath devices to where each setting counts"
            )
            differences.append(Problem(section.source, message))
        yield section._replace(entries=entries)


def _plain_names(registry: Registry, section: Section) -> list[str]:
    """Give the names and globs that a section selects by, or none if they do not say it all."""
    if section.entries.keys() & (selectors_of(registry, section) - {"devices"}):
        return []
    words = section.entries["devices"].words if "devices" in section.entries else ["*"]
    return [] if any(word[0] == "!" for word in words) else words


def _with_whole_paths(registry: Registry, section: Section) -> Iterator[Section]:
    """A relative path starts at the file that has it. Each file's script runs, too."""

    def moved(entry: Entry) -> Entry:
        if registry.is_hook(entry.key) or (section.type, entry.key) == ("script", "script"):
            return entry._replace(value=path_beside(entry.source.file, entry.value), shadowed=())
        if section.type == "service" and "file:" in entry.value:
            words = (
                f"file:{path_beside(entry.source.file, word[5:])}"
                if word.startswith("file:")
                else word
                for word in split_list(entry.value)
            )
            return entry._replace(value=", ".join(words))
        return entry

    if section.type == "script" and "script" in section.entries:
        for earlier in section.entries["script"].shadowed:
            yield section._replace(entries={"script": moved(earlier)})
    yield section._replace(entries={key: moved(e) for key, e in section.entries.items()})
