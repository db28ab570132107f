"""Follows names and includes to a flat list of files, the weakest first."""

from __future__ import annotations

import os
from collections.abc import Sequence

from tuneprof.errors import Problem, ProfileError, Source, quoted, suggest
from tuneprof.profile import syntax
from tuneprof.profile.expand import Expander
from tuneprof.profile.layer import stem_of
from tuneprof.profile.library import Library, beside, is_built_in, is_name, is_shipped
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


def named_again(name: str) -> Problem:
    return Problem(COMMAND_LINE, f"{name} is already in the layers, and keeps its earlier place")


def is_tuned(path: str) -> bool:
    return os.path.basename(path) == "tuned.conf"


def absolute(name: str, folder: str) -> str:
    """Make a path absolute, and leave a profile's name as it is."""
    is_path = not (is_name(name) or is_built_in(name))
    return os.path.normpath(os.path.join(folder, name)) if is_path else name


class IncludeWalker:
    def __init__(self, library: Library, expander: Expander, findings: Findings) -> None:
        self.library = library
        self.expander = expander
        self.findings = findings
        self.files: list[File] = []
        self._seen: set[str] = set()
        self._open: list[str] = []
        self._hiding: list[tuple[Source, list[str]]] = []  # a loaded file, and the copies below it

    def walk(self, names: Sequence[str]) -> list[File]:
        for name in names:
            self._load(name, COMMAND_LINE, optional=False)
        return self.files

    def hidden(self) -> list[Problem]:
        """Report the files that have taken the place of another with other text."""
        problems = []
        for source, (path, below, *_) in self._hiding:
            if below not in self._seen and self.library.differ(path, below):
                other = f"built-in/{stem_of(below)}" if is_shipped(below) else below
                hint = f"write {other} for that one"
                problems.append(Problem(source, f"{path} hides {other}", hint, "hidden"))
        return problems

    def _copies(self, name: str, source: Source) -> list[str]:
        copies = self.library.find(name)
        if not (self._open and is_name(name)):
            return copies
        copies = list(dict.fromkeys([*self.library.find(beside(name, source.file)), *copies]))
        return copies or self.library.find(f"{os.path.dirname(source.file)}/{name}.conf")

    def _load(self, name: str, source: Source, optional: bool) -> None:
        copies = self._copies(name, source)
        if not copies:
            if not optional:
                word = stem_of(name) if is_built_in(name) else name
                names = self.library.names() if self.findings.may_search("profile") else ()
                hint = suggest(word, names) or "see `tuneprof list`"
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
            raise ProfileError(Problem(source, f"a layer has more than {MOST_FILES} files"))
        self._seen.add(path)
        tuned = is_tuned(path)
        # The built-ins are meant to stand for TuneD's, and a tuned.conf to get one of its kind.
        is_meant = is_shipped(path) or (tuned and is_tuned(source.file))
        if (lower := copies[copies.index(path) :])[1:] and not is_meant:
            self._hiding.append((source, lower))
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
        """Pick a copy that has not loaded. A profile that includes its own name gets the next."""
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
            self.findings.warn(named_again(name))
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
                if item.removeprefix("-").startswith("/"):
                    name = self._on_the_host(name)
                self._load(name, entry.source, optional=item.startswith("-"))

    def _on_the_host(self, path: str) -> str:
        """Under --root, a whole path means the snapshot's file, if it has one."""
        copy = self.expander.host.real_profile(path)
        return copy if copy != path and self.library.holds(copy) else path
