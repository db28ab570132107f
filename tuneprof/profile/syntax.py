"""The INI syntax, read by configobj.

configobj keeps no line numbers, rejects repeats, and gives meaning to quotes and to every `#`.
So each key and section is tagged with its line number, which also makes it unique, and what
configobj must not interpret is escaped. Continuation lines are set aside and joined afterwards.
"""

import re
from typing import Any

from tuneprof.errors import Problem, ProfileError, Source, quoted
from tuneprof.profile.model import Entry, Findings
from tuneprof.tuples import NamedTuple

# Spaces too: configobj's patterns take quadratic time on long runs of them.
_SPECIAL = "%#'\"[] \t"
_ESCAPES = {ord(character): f"%{ord(character):02x}" for character in _SPECIAL}
_COMMENT = r"(?<=\s)#"
_ASSIGNMENT = r"[^\s=]+\s*="


class RawSection(NamedTuple):
    name: str  # empty for the keys before any header
    source: Source
    entries: list[Entry]


def parse(text: str, path: str, findings: Findings, tuned: bool = False) -> list[RawSection]:
    """The sections in file order, repeats included. The first holds keys that have no header."""
    from configobj import ConfigObj, ConfigObjError

    lines, continuations = _prepare(text, path, findings, tuned)
    try:
        parsed = ConfigObj(lines, list_values=False, interpolation=False, raise_errors=True)
    except ConfigObjError as error:
        source = Source(path, error.line_number)
        raise ProfileError(Problem(source, "this line cannot be read")) from error

    def entries(section: Any) -> list[Entry]:
        found = []
        for tagged in section.scalars:
            line, key = _untag(tagged)
            value = "\n".join([_unescape(section[tagged]), *continuations.get(line, ())]).strip()
            comment = _unescape((section.inline_comments[tagged] or "").lstrip("#"))
            found.append(Entry(key, value, Source(path, line), comment, lenient=tuned))
        return found

    sections = [RawSection("", Source(path), entries(parsed))]
    for tagged in parsed.sections:
        line, name = _untag(tagged)
        sections.append(RawSection(name, Source(path, line), entries(parsed[tagged])))
    return sections


def _prepare(
    text: str, path: str, findings: Findings, tuned: bool
) -> tuple[list[str], dict[int, list[str]]]:
    lines: list[str] = []
    continuations: dict[int, list[str]] = {}
    key_line = key_indent = 0
    for number, line in enumerate(text.split("\n"), 1):
        lines.append("")
        body = line.strip()
        if not body or body[0] in "#;":
            continue
        body, *comment = re.split(_COMMENT, body, maxsplit=1)
        body = body.rstrip()
        indent = len(line) - len(line.lstrip())
        header = re.fullmatch(r"\[([^\[\]]+)\](?:\s*[;#].*)?", body)
        stands_alone = header or re.match(_ASSIGNMENT, body)
        source = Source(path, number)
        if key_line and indent > key_indent and (tuned or not stands_alone):
            continuations.setdefault(key_line, []).append(body)
            if stands_alone:
                message = f"this is indented, so as in TuneD it continues line {key_line}"
                findings.warn(Problem(source, message, "unindent it to make it a line of its own"))
        elif header and header[1].strip():
            lines[-1] = f"[{number}:{_escape(header[1])}]"
            key_line = 0
        elif "=" in body[1:] and body[0] not in "[=":
            lines[-1] = f"{number}:{_escape(body)}" + "".join(f" #{_escape(c)}" for c in comment)
            key_line, key_indent = number, indent
        else:
            expected = "a [section] header" if body[0] == "[" else "`key = value`"
            findings.add(Problem(source, f"{quoted(body)} is not {expected}", code="syntax"))
    return lines, continuations


def _escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _unescape(text: str) -> str:
    first, *escaped = text.split("%")
    return "".join([first, *(chr(int(each[:2], 16)) + each[2:] for each in escaped)]).strip()


def _untag(tagged: str) -> tuple[int, str]:
    line, _, name = tagged.partition(":")
    return int(line), _unescape(name)
