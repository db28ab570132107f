"""The INI syntax.

configobj keeps no line numbers and rejects repeats, so it is given one line at a time. What it
does not know is done here: `;` comments, a `#` inside a value, and continuation lines.
"""

import re
from collections.abc import Iterator

from tuneprof.errors import Problem, Source, quoted
from tuneprof.profile.model import Entry, Findings
from tuneprof.tuples import NamedTuple

_COMMENT = r"(?<=\s)#"
_COMMENT_AFTER_HEADER = r"(?<=\])\s*[;#].*"
_ASSIGNMENT = r"[^\s=]+\s*="


class RawSection(NamedTuple):
    name: str  # empty for the keys before any header
    source: Source
    entries: list[Entry]
    conditions: tuple[Source, ...] = ()  # the `if_` lines, once they are taken out and judged


def parse(text: str, path: str, findings: Findings, tuned: bool = False) -> list[RawSection]:
    """List the sections in order, repeats included. The first holds the keys with no header."""
    from tuneprof.profile import ini_line

    sections = [RawSection("", Source(path), [])]
    continuations: dict[Source, list[str]] = {}
    key_indent = 0
    for number, line in enumerate(text.split("\n"), 1):
        body = line.strip()
        if not body or body[0] in "#;":
            continue
        parts = re.split(_COMMENT, body, maxsplit=1) if "#" in body else [body]
        body, *comment = map(str.strip, parts)
        source, entries = Source(path, number), sections[-1].entries
        indent = len(line) - len(line.lstrip())
        header = ini_line.header(re.sub(_COMMENT_AFTER_HEADER, "", body))
        is_indented = entries and indent > key_indent
        stands_alone = is_indented and (header or re.match(_ASSIGNMENT, body))
        if is_indented and (tuned or not stands_alone):
            continuations.setdefault(entries[-1].source, []).append(body)
            if stands_alone:
                findings.warn(_continues(source, entries[-1].source))
        elif header:
            sections.append(RawSection(header, source, []))
        elif pair := ini_line.assignment(body):
            entries.append(Entry(*pair, source, "".join(comment), lenient=tuned))
            key_indent = indent
        else:
            expected = "a [section] header" if body[0] == "[" else "`key = value`"
            problem = Problem(source, f"{quoted(body)} is not {expected}", code="syntax")
            # TuneD takes a line in quotes for a key that it does not know.
            findings.add(problem, lenient=tuned and body[0] in "'\"" and "=" in body)
    for section in sections:
        section.entries[:] = [_joined(entry, continuations) for entry in section.entries]
    findings.warnings += _repeated_keys(sections)
    return sections


def may_have_conditions(section: RawSection) -> bool:
    return any(entry.key[:3].lower() == "if_" for entry in section.entries)


def _repeated_keys(sections: list[RawSection]) -> Iterator[Problem]:
    """Warn of a key that is set twice. A file's sections of one name are one section."""
    last: dict[tuple[str, str], Entry] = {}
    for section in sections:
        # A block with a condition is there to replace earlier lines on some hosts.
        seen = {} if may_have_conditions(section) else last
        for entry in section.entries:
            if earlier := seen.get((section.name, entry.key)):
                lines = f"line {entry.source.line} replaces line {earlier.source.line}"
                message = f"{entry.key} is set twice in one section, so {lines}"
                yield Problem(entry.source, message, "remove one of the two lines", "unused")
            last[section.name, entry.key] = seen[section.name, entry.key] = entry


def _continues(source: Source, key: Source) -> Problem:
    message = f"this is indented, so as in TuneD it continues line {key.line}"
    return Problem(source, message, "unindent it to make it a line of its own")


def _joined(entry: Entry, continuations: dict[Source, list[str]]) -> Entry:
    if more := continuations.get(entry.source):
        return entry._replace(value="\n".join([entry.value, *more]).strip())
    return entry
