"""What TuneD and saptune have been told to set."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tuneprof.commands.drafting import Form
from tuneprof.commands.inventory import tables
from tuneprof.commands.inventory.places import unless_enabled
from tuneprof.commands.inventory.statement import (
    ANYTHING,
    Deed,
    Statement,
    logical_lines,
    sets,
    unclear,
)
from tuneprof.engine import wants
from tuneprof.engine.combining import winners
from tuneprof.engine.context import Context
from tuneprof.errors import ProfileError, Source
from tuneprof.host import other_tuner
from tuneprof.plugin import Collector, Findings, Host, Want
from tuneprof.profile.layer import unread
from tuneprof.profile.library import TUNED_FOLDERS, DiskLibrary
from tuneprof.profile.stack import load_stack

_CHOICE = "/etc/tuned/active_profile"
SAPTUNE = ("/var/lib/saptune/config/saptune", "/etc/sysconfig/saptune")  # the first from SLES 16
NOTES = ("/var/lib/saptune/working/notes/{}", "/etc/saptune/extra/{}.conf")
NOTE_OVERRIDE = "/etc/saptune/override/{}"


def tuned(context: Context) -> Iterator[tuple[Statement, Want | None, str, str, str]]:
    """Yield each setting's line, its want, a note, why it is not in use, and the unit."""
    host = context.host
    names = host.read_or(_CHOICE).split()
    if not names or "tuneprof" in host.read_or("/etc/systemd/system/tuned.service"):
        return
    choice = Deed().at(Source(_CHOICE, 1), " ".join(names))
    if not other_tuner.is_tuning(host) and (why := unless_enabled(host, "tuned")):
        yield choice, None, "", why, "tuned.service"
        return
    out = Collector(host, Findings(), stored=True)
    try:
        library = DiskLibrary(host, TUNED_FOLDERS)
        library.layer = unread(names)
        stack = load_stack([library], host, out.findings)
        winning = winners(wants.collect(stack, context.registry, out), context.registry.untuned)
        out.findings.raise_errors()
    except ProfileError as error:
        yield choice._replace(reach=ANYTHING), None, error.problems[0].message, "", "tuned.service"
        return
    lines = {e.source: f"{e.key} = {e.value}" for s in stack.sections for e in s.entries.values()}
    for want in winning.values():
        source = want.source._replace(file=want.source.file.removeprefix(host.root or ""))
        statement = Deed().at(source, lines.get(want.source, ""))._replace(recurs="hotplug")
        yield statement, want, "", want.status and want.why, "tuned.service"


def saptune(host: Host) -> Iterator[Statement]:
    """Read the enabled notes, in their order. An override's line replaces its note's."""
    config = next(filter(None, map(host.read_or, SAPTUNE)), "")
    order = re.findall(r'^NOTE_APPLY_ORDER="([^"]*)"', config, re.MULTILINE)
    for note in re.findall(r"[\w.-]+", "".join(order[-1:]))[:100]:
        by_key: dict[tuple[str, str], Statement | None] = {}
        for path in (pattern.format(note) for pattern in (*NOTES, NOTE_OVERRIDE)):
            by_key |= _note(host.read_or(path)[: 1 << 20], path)
        yield from filter(None, by_key.values())


def _note(text: str, path: str) -> Iterator[tuple[tuple[str, str], Statement | None]]:
    section = ""
    for lines, line in logical_lines(text):
        key, has_value, value = (part.strip() for part in line.partition("="))
        if line.startswith("["):
            section = line.strip("[]")
        elif has_value and section not in ("version", "reminder", "rpm", "grub"):
            if section == "sysctl":
                deed = tables.sysctl(line)[0]
            elif (section, key) == ("vm", "THP"):
                deed = sets(Form("vm", "transparent_hugepages", value))
            else:
                deed = unclear(f"only saptune knows what [{section}] means on this host", ANYTHING)
            # An empty value tells saptune to leave the setting alone.
            yield (section, key), deed.at(Source(path, lines[0]), line) if value else None
