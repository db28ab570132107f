"""Follows names and includes to a flat list of files, lowest layer first."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tuneprof.errors import Problem, ProfileError, Source, quoted, suggest
from tuneprof.profile import syntax
from tuneprof.profile.expand import Expander
from tuneprof.profile.library import Library, is_name
from tuneprof.profile.model import Entry, Findings
from tuneprof.profile.syntax import RawSection
from tuneprof.profile.text import split_list
from tuneprof.tuples import NamedTuple

DEEPEST = 32
MOST_FILES = 256
COMMAND_LINE = Source("command line")


class File(NamedTuple):
    path: str
    tuned: bool
    named: bool  # asked for outright, not included
    sections: list[RawSection]


def is_tuned(path: str) -> bool:
    return os.path.basename(path) == "tuned.conf"


def absolute(name: str, folder: str) -> str:
    """A profile's name as it is, or a path made absolute."""
    return name if is_name(name) else os.path.normpath(os.path.join(folder, name))


class IncludeWalker:
    def __init__(self, library: Library, expander: Expander, findings: Findings) -> None:
        self.library = library
        self.expander = expander
        self.findings = findings
        self.files: list[File] = []
        self._seen: set[str] = set()
        self._open: list[str] = []

    def walk(self, names: Sequence[str]) -> list[File]:
        for name in names:
            self._load(name, COMMAND_LINE, optional=False)
        return self.files

    def _load(self, name: str, source: Source, optional: bool) -> None:
        copies = self.library.find(name)
        if not copies and self._open and is_name(name):
            copies = self.library.find(f"{os.path.dirname(source.file)}/{name}.conf")
        if not copies:
            if not optional:
                hint = suggest(name, self.library.names()) or "see `tuneprof list`"
                self.findings.add(
                    Problem(source, f"there is no profile {quoted(name)}", hint, "missing")
                )
            return
        path = self._choose(name, copies, source)
        if path is None:
            return
        if len(self._open) > DEEPEST:
            raise ProfileError(Problem(source, f"includes are nested deeper than {DEEPEST}"))
        if len(self._seen) >= MOST_FILES:
            raise ProfileError(Problem(source, f"the layers have more than {MOST_FILES} files"))
        self._seen.add(path)
        tuned = is_tuned(path)
        sections = syntax.parse(self.library.text(path) or "", path, self.findings, tuned)
        self._open.append(path)
        includes = [
            e for s in sections if s.name == "main" for e in s.entries if e.key == "include"
        ]
        # A repeated key replaces the earlier one in TuneD; here no include is lost.
        for entry in includes[-1:] if tuned else includes:
            self._include(entry)
        self._open.pop()
        self.files.append(File(path, tuned, not self._open, sections))

    def _choose(self, name: str, copies: list[str], source: Source) -> str | None:
        """A file loads once. A profile that includes its own name gets the next copy down."""
        unseen = next((path for path in copies if path not in self._seen), None)
        if copies[0] == unseen or (unseen and source.file in copies):
            return unseen
        tuned = is_tuned(source.file)
        if tuned and unseen and is_tuned(copies[0]) and is_tuned(unseen):
            self.findings.warn(
                Problem(source, f"{name} is named again, so as in TuneD {unseen} loads")
            )
            return unseen
        if copies[0] in self._open:
            loop = " -> ".join([*self._open[self._open.index(copies[0]) :], copies[0]])
            self.findings.add(Problem(source, f"the includes form a cycle: {loop}"), tuned)
        elif source == COMMAND_LINE:
            message = f"{name} is already in the layers, and keeps its earlier place"
            self.findings.warn(Problem(source, message))
        return None

    def _include(self, entry: Entry) -> None:
        expanded = self.expander.expand(entry)
        if expanded is None or expanded.fault:
            return
        for item in split_list(expanded.value):
            if expanded.unknown and "${" in item:
                message = f"the include {quoted(item)} needs a program's output, so it is left out"
                self.findings.warn(Problem(entry.source, message, code="not-run"))
            else:
                name = absolute(item.removeprefix("-"), os.path.dirname(entry.source.file))
                self._load(name, entry.source, optional=item.startswith("-"))
