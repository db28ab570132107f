"""Sets aside the blocks whose conditions do not hold, before the sections are merged.

A block is a header and its lines. Its conditions cover only those, so that one under [sysctl]
cannot switch off the [sysctl] of an included profile.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tuneprof.errors import BadValueError, Problem, suggest_or_list
from tuneprof.host import Host
from tuneprof.profile import conditions
from tuneprof.profile.includes import File
from tuneprof.profile.model import Entry, Findings, Section
from tuneprof.profile.syntax import RawSection
from tuneprof.profile.text import unquote


def sorted_out(
    files: Sequence[File], host: Host, findings: Findings
) -> tuple[list[File], list[Section]]:
    """Give the files with the blocks that apply here, and an inactive section for each other."""
    for problem in _without_defaults(files):
        findings.add(problem)
    kept, unmet = [], []
    types: dict[str, str] = {}
    absent: dict[str, str] = {}  # the named sections of which earlier files have left nothing
    present: set[str] = set()
    for file in files:
        blocks, lost = [], dict[str, str]()
        defaults = [e for raw in file.sections if raw.name == "DEFAULT" for e in _conditions(raw)]
        for raw in file.sections:
            own = _conditions(raw)
            taken = {entry.source for entry in own}
            entries = [entry for entry in raw.entries if entry.source not in taken]
            lines = {entry.key: entry for entry in entries}
            why, asked = "", list[Entry]()
            if raw.name not in ("", "main", "DEFAULT"):
                asked = own if raw.name == "variables" else [*defaults, *own]
                why = _why_unmet(asked, host, findings)
            sources = tuple(entry.source for entry in asked)
            # Without the section that it amends, it would lack that one's choice of devices.
            if raw.name in absent and "replace" not in lines:
                why = why or absent[raw.name]
            if "type" in lines:
                types[raw.name] = unquote(lines["type"].value)
            if not why:
                present.add(raw.name)
                blocks.append(raw._replace(entries=entries, conditions=sources))
            elif raw.name != "variables":
                type = types.get(raw.name, raw.name.partition(".")[0])
                lines.pop("type", None)
                section = Section(raw.name, type, raw.source, lines, lenient=file.tuned)
                unmet.append(section._replace(inactive=why, conditions=sources or (raw.source,)))
                lost |= {raw.name: why} if raw.name != type else {}
        absent = {name: why for name, why in (lost | absent).items() if name not in present}
        kept.append(file._replace(sections=blocks))
    return kept, unmet


def _conditions(raw: RawSection) -> list[Entry]:
    """Any `if_` key counts, since a misspelt one must not let its block apply everywhere."""
    return [
        entry
        for entry in (() if raw.name in ("", "main") else raw.entries)
        if entry.key in conditions.KEYS
        or (entry.key.lower().startswith("if_") and raw.name != "variables" and not entry.lenient)
    ]


def _why_unmet(lines: Sequence[Entry], host: Host, findings: Findings) -> str:
    reasons = []
    for entry in {line.key: line for line in lines}.values():
        try:
            if entry.key[-1] in "<>!":
                sign = "!" if entry.key[-1] == "!" else f"{entry.key[-1]}="
                meant = f"{entry.key[:-1].strip()} = {sign}"
                raise BadValueError("a condition needs its own `=`", f"write {meant} {entry.value}")
            if entry.key not in conditions.KEYS:
                hint = suggest_or_list(entry.key, conditions.KEYS)
                raise BadValueError("there is no such condition", hint)
            reasons.append(conditions.why_unmet(entry.key, entry.value, host))
        except BadValueError as error:
            if (problem := error.at(entry.source, entry.key)) not in findings.errors:
                findings.add(problem)
            reasons.append(f"{entry.key} cannot be worked out")
    return next(filter(None, reasons), "")


def _without_defaults(files: Sequence[File]) -> Iterator[Problem]:
    """A layer must have the same variables on every host, and after every upgrade."""
    blocks = [raw for file in files for raw in file.sections if raw.name == "variables"]
    plain = {entry.key for raw in blocks if not _conditions(raw) for entry in raw.entries}
    for entry in (entry for raw in blocks if _conditions(raw) for entry in raw.entries):
        if entry.key == "include":
            yield Problem(entry.source, "a file of variables cannot be included on a condition")
        elif entry.key not in plain and entry.key not in conditions.KEYS:
            hint = "give it a value in an earlier [variables] that has no condition"
            yield Problem(
                entry.source, f"{entry.key} has no value on other hosts", hint, "undefined"
            )
