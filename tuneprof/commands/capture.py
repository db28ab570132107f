"""Profiles from the live settings, or from sysctl files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from tuneprof.engine.context import Context
from tuneprof.errors import BadValueError, Problem, Source, UsageError, quoted
from tuneprof.plugin import Collector, Entry, Findings, Section
from tuneprof.plugins.sysctl import files
from tuneprof.plugins.sysctl.keys import EXCLUDE, key_of, path_of
from tuneprof.profile import text as texts
from tuneprof.profile.writing import Line, can_hold, profile_text
from tuneprof.tuples import NamedTuple


class CapturedKey(NamedTuple):
    """A key is `excluded` from globs, or `replaced` by a later one."""

    key: str
    value: str
    source: str
    outcome: Literal["kept", "optional", "excluded", "replaced", "left-out"]
    note: str = ""


class Capture(NamedTuple):
    text: str
    path: str | None
    keys: tuple[CapturedKey, ...]
    warnings: tuple[Problem, ...] = ()


def from_host(context: Context, everything: bool) -> Capture:
    sections: dict[str, list[Line]] = {}
    keys = []
    for plugin in context.registry.all():
        for name, values in plugin.capture(everything).items():
            held = {key: value for key, value in values.items() if can_hold(value)}
            sections[name] = [Line(key, value) for key, value in held.items()]
            keys += [
                CapturedKey(key, value, name, "kept" if key in held else "left-out")
                for key, value in values.items()
                if plugin.free_keys or plugin.option(key)
            ]
    summary = f"Captured from {context.host.uname[1]}"
    return Capture(profile_text(summary, sections), None, tuple(keys))


def from_files(context: Context, given: Sequence[str]) -> Capture:
    """With no files: the host's own, in the order that it reads them at boot."""
    host = context.host
    paths = [path for each in given for path in _files_in(each)]
    if not given:
        paths = [
            host.real(path) for path in files.in_order(host) if os.path.isfile(host.real(path))
        ]
    keys = [key for path in paths for key in _keys_in(context, path)]
    last = {each.key: each for each in keys if each.outcome != "left-out"}
    keys = [
        each
        if each.outcome == "left-out" or last[each.key] is each
        else each._replace(outcome="replaced", note=f"by {last[each.key].source}")
        for each in keys
    ]
    lines = [
        Line(
            "-" * (each.outcome == "optional") + each.key,
            each.value,
            "; ".join(filter(None, (f"from {each.source}", each.note))),
            is_off=each.outcome in ("replaced", "left-out"),
        )
        for each in keys
        if each.outcome != "excluded"
    ]
    if excluded := [each for each in keys if each.outcome == "excluded"]:
        sources = ", ".join(each.source for each in excluded)
        lines.append(Line(EXCLUDE, " ".join(each.key for each in excluded), f"from {sources}"))
    warnings = tuple(
        Problem(Source(each.source), f"{each.key} is left out: {each.note}")
        for each in keys
        if each.outcome == "left-out"
    )
    text = profile_text("Captured from sysctl files", {"sysctl": lines})
    return Capture(text, None, tuple(keys), warnings)


def _files_in(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    try:
        paths = (os.path.join(path, name) for name in sorted(os.listdir(path)))
        return [each for each in paths if each.endswith(".conf") and os.path.isfile(each)]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error


def _keys_in(context: Context, path: str) -> Iterator[CapturedKey]:
    for number, line in enumerate(texts.read(path).split("\n"), 1):
        key, has_value, value = (part.strip() for part in line.partition("="))
        source = Source(path, number)
        if not line.strip() or line.strip()[0] in "#;":
            continue
        if not has_value and re.fullmatch(r"-\s*/?\w+([./][\w:@-]+)+", key):
            name = key_of(path_of(key[1:].strip()))
            yield CapturedKey(name, "", str(source), "excluded")
            continue
        if not has_value or key == EXCLUDE or not re.fullmatch(r"[^\s\[#;][^\s#]*", key):
            note = f"{quoted(line.strip())} is not `key = value`"
            yield CapturedKey(key, value, str(source), "left-out", note)
            continue
        # sysctl has no comments after a value, but people write them, and after a number they work.
        value = re.sub(r"^([-\d\s]*\d)\s*[#;].*|\s+#.*", r"\1", value)
        yield _tried(context, Entry(key, texts.unquote(value), source))


def _tried(context: Context, entry: Entry) -> CapturedKey:
    """Keeps the line only in a form that loads on this host."""
    found = CapturedKey(entry.key, entry.value, str(entry.source), "left-out")
    try:
        found = found._replace(key=key_of(path_of(entry.key.removeprefix("-"))))
    except BadValueError as error:
        return found._replace(note=error.message)
    if not can_hold(entry.value):
        return found._replace(note="a profile cannot hold this value")
    note = ""
    for key in dict.fromkeys(("-" * entry.key.startswith("-") + found.key, "-" + found.key)):
        out = Collector(context.host, Findings())
        section = Section("sysctl", "sysctl", entry.source, {key: entry._replace(key=key)})
        context.registry["sysctl"].wants(section, out)
        if not out.findings.errors:
            return found._replace(outcome="optional" if key[0] == "-" else "kept", note=note)
        problem = out.findings.errors[0]
        hint = problem.hint if problem.hint.startswith("did you") else ""
        note = "; ".join(filter(None, (problem.message.removeprefix(f"{key}: "), hint)))
    return found._replace(note=note)
