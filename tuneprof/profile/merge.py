"""Merges the files' sections by name, key by key."""

from __future__ import annotations

from collections.abc import Iterable

from tuneprof.errors import BadValueError, Problem
from tuneprof.profile.includes import File
from tuneprof.profile.model import Entry, Findings, Section
from tuneprof.profile.syntax import RawSection
from tuneprof.profile.text import split_list, unquote
from tuneprof.values import parse_boolean

# TuneD puts these back to their defaults whenever a section is declared again.
_RESET_BY_TUNED = ("type", "enabled", "devices")


def is_true(entry: Entry, findings: Findings) -> bool:
    try:
        meant = parse_boolean(unquote(entry.value))
    except BadValueError as error:
        if not entry.lenient:
            findings.add(error.at(entry.source, entry.key))
            return False
        meant = True
    if entry.lenient and meant and entry.value not in ("true", "True", "1"):
        message = f"{entry.key}: TuneD reads {entry.value!r} as false, and so does this tuned.conf"
        findings.warn(Problem(entry.source, message, "write true or false"))
        return False
    return meant


def overlay(entries: dict[str, Entry], newer: Iterable[Entry]) -> None:
    """Add the newer entries. A repeated key keeps its first place and takes the last value."""
    for entry in newer:
        if old := entries.get(entry.key):
            # Bounded, or a file of one repeated line would take quadratic time.
            entry = entry._replace(shadowed=(*old.shadowed[-255:], old._replace(shadowed=())))
        entries[entry.key] = entry


def merge(files: list[File], findings: Findings) -> dict[str, Section]:
    merged: dict[str, Section] = {}
    for layer, file in enumerate(files):
        for raw in _sections_of(file, findings):
            own: dict[str, Entry] = {}
            overlay(own, (entry._replace(layer=layer) for entry in raw.entries))
            earlier = merged.get(raw.name)
            entries = _inherit(earlier, own, file.tuned, findings)
            prepend = own.pop("prepend", None) if raw.name == "variables" else None
            if prepend and is_true(prepend, findings):
                entries = {key: own.pop(key) for key in list(own) if key not in entries} | entries
            for entry in own.values():
                overlay(entries, [*entry.shadowed, entry._replace(shadowed=())])
            lenient = file.tuned and (earlier is None or earlier.lenient)
            conditions = raw.conditions or (earlier.conditions if earlier else ())
            section = Section(raw.name, "", raw.source, entries, lenient=lenient)
            merged[raw.name] = section._replace(conditions=conditions)
    return merged


def _sections_of(file: File, findings: Findings) -> list[RawSection]:
    """Make one section for each name, with the file's [DEFAULT] keys in each."""
    headless, *sections = file.sections
    for entry in headless.entries[:1]:
        hint = "put a header such as [sysctl] above it"
        findings.add(
            Problem(entry.source, f"{entry.key} comes before any [section]", hint, "syntax")
        )
    defaults = [entry for raw in sections if raw.name == "DEFAULT" for entry in raw.entries]
    by_name: dict[str, RawSection] = {}
    for raw in sections:
        if raw.name != "DEFAULT":
            start = [] if raw.name in ("main", "variables") or raw.name in by_name else defaults
            whole = by_name.get(raw.name) or RawSection(raw.name, raw.source, list(start))
            whole.entries.extend(raw.entries)
            by_name[raw.name] = whole._replace(conditions=whole.conditions or raw.conditions)
    return list(by_name.values())


def _inherit(
    earlier: Section | None, own: dict[str, Entry], tuned: bool, findings: Findings
) -> dict[str, Entry]:
    """Give what is left of the earlier section, and take `replace` and `drop` out of `own`."""
    replace, drop = own.pop("replace", None), own.pop("drop", None)
    inherited = dict(earlier.entries) if earlier else {}
    for key in split_list(drop.value) if drop else ():
        if drop and inherited.pop(key, None) is None:
            message = f"drop: {key} is not inherited, so there is nothing to drop"
            findings.warn(Problem(drop.source, message, findings.suggest("key", key, inherited)))
    if replace and is_true(replace, findings):
        return {}
    if tuned and earlier and earlier.name not in ("main", "variables"):
        for key in _RESET_BY_TUNED:
            if key in inherited and key not in own:
                message = f"{key} is reset, as in TuneD, by a later [{earlier.name}] that omits it"
                findings.warn(Problem(inherited.pop(key).source, message))
    return inherited
