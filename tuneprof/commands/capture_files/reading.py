"""Reads the named files, and puts their lines among all that acts when this host boots."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from tuneprof.commands.drafting import Form
from tuneprof.commands.inventory import (
    BOOT_ORDER,
    formats,
    jobs,
    places,
    shell,
    tables,
    tuners,
)
from tuneprof.commands.inventory.claims import stated
from tuneprof.commands.inventory.places import Place
from tuneprof.commands.inventory.statement import Kind, Statement, malformed
from tuneprof.engine.context import Context
from tuneprof.errors import ProfileError, Source, UsageError
from tuneprof.plugin import Host, Want
from tuneprof.plugins.sysctl import files as sysctl_files
from tuneprof.profile import text as texts
from tuneprof.tuples import NamedTuple

_LEFT_OVER = ("~", ".bak", ".orig", ".rpmsave", ".rpmnew", ".dpkg-old", ".dpkg-dist", ".swp")
_BY_NAME = ("modprobe.d", "sysctl.d", "tmpfiles.d", "udev", "limits.d")
_TOPS = (*places.TOPS, "/usr/etc")
_IN_A_TOP = rf"(.*?)({'|'.join(_TOPS)})(/(?:\w+\.d|udev/rules\.d|security|systemd/system)/.+)"


class File(NamedTuple):
    path: str  # as it was named
    kind: Kind | None  # None if its format is unknown
    text: str
    name: str  # by which its program orders it
    fault: str = "its format is unknown, so none of it is captured"


class Line(NamedTuple):
    """A statement, and what has become of it."""

    kind: Kind | None
    place: Place
    statement: Statement
    is_named: bool
    path_on_host: str  # empty for a file that the boot knows nothing of, such as a copy
    wants: dict[str, Want] = {}  # what it sets
    forms: tuple[Form, ...] = ()  # its translation
    note: str = ""
    replaced_by: Source | None = None
    doubt: str = ""  # why the profile may not quite stand in for it

    @property
    def is_captured(self) -> bool:
        return bool(self.forms)

    def left_out(self, why: str) -> Line:
        return self._replace(forms=(), note=why, doubt="")


def named_files(host: Host, given: Sequence[str]) -> list[File]:
    """Read each file once, under its own name if both it and a link to it are given."""
    paths = [path for name in given for path in _files_in(name)]
    if not given:
        paths = [host.real(place.path) for place in places.places(host, "sysctl.d")]
    spellings: dict[str, list[str]] = {}
    for path in paths:
        spellings.setdefault(os.path.realpath(path), []).append(path)
    return [
        _read(min(own, key=os.path.islink), max(own, key=os.path.islink), len(spellings) == 1)
        for own in spellings.values()
    ]


def _files_in(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    try:
        names = sorted(os.listdir(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    ending = _ending_in(path)
    used = (n for n in names if n.endswith(ending) and n[0] != "." and not n.endswith(_LEFT_OVER))
    return list(filter(os.path.isfile, (os.path.join(path, name) for name in used)))


def _ending_in(folder: str) -> str:
    """Give the ending of the files that the program which reads this folder takes."""
    name = os.path.basename(os.path.normpath(folder))
    if name == "rules.d":
        return ".rules"
    return ".conf" if name.endswith(".d") and name not in ("cron.d", "init.d", "grub.d") else ""


def _read(path: str, link: str, is_alone: bool) -> File:
    try:
        text = texts.read(path)
    except ProfileError as error:
        if is_alone or not os.path.isfile(path):
            raise
        return File(path, None, "", "", error.problems[0].message)
    return File(path, formats.kind_of(os.path.abspath(path), text), text, os.path.basename(link))


def namesakes(path: str) -> tuple[list[str], list[str]]:
    """List the files of the same name that hide this one, and those that it hides."""
    parts = re.fullmatch(_IN_A_TOP, os.path.abspath(path))
    if parts is None:
        return [], []

    def among(tops: Sequence[str]) -> list[str]:
        others = filter(os.path.lexists, (parts[1] + top + parts[3] for top in tops))
        return [other for other in others if os.path.realpath(other) != os.path.realpath(path)]

    rank = _TOPS.index(parts[2])
    return among(_TOPS[:rank]), among(_TOPS[rank + 1 :])


def lines_at_boot(context: Context, files: Sequence[File]) -> list[Line]:
    """List the host's lines and the files', so that a line comes after those that it beats."""
    host = context.host
    named = {os.path.realpath(file.path): file.path for file in files if file.kind != "cmdline"}
    lines = list(_of_host(context, named))
    # A file that nothing reads in its own place may still be loaded by a script.
    used = {line.path_on_host for line in lines if not line.place.inactive}
    used = set(map(host.resolve, used))
    lines = [
        line
        for line in lines
        if not (line.place.inactive and host.resolve(line.path_on_host) in used and line.is_named)
    ]
    known = {line.statement.source.file for line in lines if line.is_named}
    lines += _of_copies(host, [file for file in files if file.path not in known])
    link = next(
        (p for p in sysctl_files.at_boot(host) if host.resolve(p) == sysctl_files.MAIN_FILE), ""
    )
    main_files = {"limits.conf": "", "sysctl.conf": os.path.basename(link)}

    def turn(line: Line) -> tuple[int, str]:
        name = os.path.basename(line.place.path) if line.kind in _BY_NAME else ""
        return (*BOOT_ORDER, None).index(line.kind), main_files.get(name, name)

    return sorted(lines, key=turn)


def _of_host(context: Context, named: Mapping[str, str]) -> Iterator[Line]:
    host = context.host
    given: dict[str, str] = {}  # by the host's path
    for kind in (kind for kind in BOOT_ORDER if kind != "cmdline"):
        for place, statement in stated(context, kind):
            path = statement.source.file
            if path not in given:
                given[path] = named.get(os.path.realpath(host.real(path)), "")
            source = statement.source._replace(file=given[path] or path)
            is_named = bool(given[path] and source.line)
            yield Line(kind, place, statement._replace(source=source), is_named, path)
    for statement, want, _, inactive, unit in tuners.tuned(context):
        path, wants = statement.source.file, {want.knob.id: want} if want else {}
        yield Line("TuneD", Place(path, inactive, unit), statement, False, path, wants)


def _of_copies(host: Host, files: Sequence[File]) -> list[Line]:
    """Read files that the boot does not, as if they were in their places."""
    units: dict[str, list[File]] = {}
    read: list[tuple[File, Statement]] = []
    for file in sorted(files, key=lambda file: file.name if file.kind in _BY_NAME else ""):
        if file.kind == "unit" and not _unless_read(host, file):
            units.setdefault(_unit_of(file.path), []).append(file)
        elif file.kind is None:
            read.append((file, malformed(file.fault).at(Source(file.path), "")))
        elif file.kind == "rc.local" and places.is_periodic(os.path.abspath(file.path)):
            lines = shell.read(file.text, file.path, host)
            read += ((file, line._replace(recurs="timer")) for line in lines)
        else:
            read += ((file, line) for line in formats.read(file.kind, file.text, file.path, host))
    for unit, parts in units.items():
        by_path = {p.path: p for p in sorted(parts, key=lambda p: (p.name != unit, p.name))}
        timer = os.path.splitext(next(iter(by_path)))[0] + ".timer"
        for line in jobs.unit([(path, part.text) for path, part in by_path.items()], host):
            timed = line._replace(recurs="timer") if os.path.exists(timer) else line
            read.append((by_path[line.source.file], timed))
    tmpfiles = iter(tables.first_for_each_path([s for f, s in read if f.kind == "tmpfiles.d"]))
    place_of = {file.path: Place(file.name, _unless_read(host, file)) for file in files}
    return [
        Line(f.kind, place_of[f.path], next(tmpfiles) if f.kind == "tmpfiles.d" else s, True, "")
        for f, s in read
    ]


def _unit_of(path: str) -> str:
    drop_in = re.search(r"([^/]+\.service)\.d/[^/]+$", os.path.abspath(path))
    return drop_in[1] if drop_in else os.path.basename(path)


def _unless_read(host: Host, file: File) -> str:
    path = os.path.abspath(file.path)
    if hiding := namesakes(path)[0]:
        return f"{hiding[0]} hides it"
    ending = _ending_in(os.path.dirname(path))
    if re.fullmatch(_IN_A_TOP, path) and file.kind in _BY_NAME and not path.endswith(ending):
        return f"its name does not end in {ending}"
    return places.unless_cron_reads(host, path)
