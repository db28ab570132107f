"""Everything else on a host that sets a value, as knobs and goals. Nothing that is read is run."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from tuneprof.commands.drafting import Form
from tuneprof.commands.inventory import formats, jobs, programs, shell, tables, tuners
from tuneprof.commands.inventory.effects import NoEffectError, effect_of
from tuneprof.commands.inventory.places import Place, places, unless_enabled
from tuneprof.commands.inventory.statement import (
    ANYTHING,
    OTHER,
    Acts,
    Deed,
    Kind,
    Statement,
    sets,
    under_condition,
)
from tuneprof.engine.context import Context
from tuneprof.errors import BadValueError, Problem, ProfileError, Source
from tuneprof.host import boot_arguments, unit_files
from tuneprof.plugin import Host, Want
from tuneprof.plugins.sysctl import files as sysctl_files
from tuneprof.plugins.sysctl.catalogue import EXCLUDE
from tuneprof.profile import text as texts
from tuneprof.tuples import NamedTuple

_KEPT_IN = ("/etc/default/grub", "/etc/default/grub.d/*.cfg", "/etc/kernel/cmdline")
# The boot arguments that give a knob its first value.
_SAME_AS = {
    "transparent_hugepage": Form("vm", "transparent_hugepages", ""),
    "numa_balancing": Form("sysctl", "-kernel.numa_balancing", ""),
    "nmi_watchdog": Form("sysctl", "-kernel.nmi_watchdog", ""),
}
_DEEPEST_CALL = 2


class Claim(NamedTuple):
    kind: Kind
    statement: Statement
    want: Want | None  # None if it is not known what the statement sets
    note: str = ""
    inactive: str = ""
    unit: str = ""


def claims(context: Context, kinds: Iterable[Kind], unit: str = "") -> list[Claim]:
    """List the claims of these kinds of file, in the order in which they act."""
    every_claim: list[Claim] = []
    for kind in kinds:
        if kind == "TuneD":
            every_claim += (Claim(kind, *row) for row in tuners.tuned(context))
        for place, statement in stated(context, kind, unit):
            if statement.role == "malformed" and statement.source.file == place.path:
                context.findings.warn(Problem(statement.source, statement.why_not, code="syntax"))
            elif statement.role == "tunes":
                every_claim += _claims_of(context, kind, place, statement)
    return every_claim


def _claims_of(context: Context, kind: Kind, place: Place, statement: Statement) -> list[Claim]:
    if statement.acts == Acts.NO:
        return [Claim(kind, statement, None, "", place.inactive or statement.why_not, place.unit)]
    claim = Claim(kind, statement, None, statement.why_not, place.inactive, place.unit)
    if statement.effect and statement.effect[0].key == EXCLUDE:
        return []
    try:
        _, wants, lack = effect_of(context, statement)
    except NoEffectError as error:
        return [claim._replace(inactive=claim.inactive or str(error))]
    except BadValueError as error:
        return [claim._replace(note=str(error))]
    if lack or not (wants or statement.why_not):
        claim = claim._replace(inactive=claim.inactive or lack or "it matches nothing on this host")
    return [
        claim._replace(want=want, inactive=claim.inactive or (want.status and want.why))
        for want in wants.values()
    ] or [claim]


def stated(context: Context, kind: Kind, unit: str = "") -> Iterator[tuple[Place, Statement]]:
    """Yield every line of this kind of file, and of the files that those run, in their order."""
    host = context.host
    if kind == "cmdline":
        yield from ((Place(""), argument) for argument in _boot_arguments(context))
    elif kind == "saptune":
        place = Place("", unless_enabled(host, "saptune"), "saptune.service")
        yield from ((place, line) for line in tuners.saptune(host))
    elif kind == "irqbalance" and not unless_enabled(host, "irqbalance"):
        why = "it moves every interrupt that no layer pins"
        yield Place(""), Deed(why_not=why).at(Source("irqbalance.service"), "irqbalance")
    lines = [
        (place, statement._replace(recurs="timer") if place.is_timed else statement)
        for place in places(host, kind, unit)
        for statement in _with_called(host, _read(context, kind, place), set())
    ]
    statements = [statement for _, statement in lines]
    if kind == "tmpfiles.d":
        statements = tables.first_for_each_path(statements)
    yield from zip((place for place, _ in lines), statements)


def _read(context: Context, kind: Kind, place: Place) -> list[Statement]:
    host, paths = context.host, [place.path]
    if kind == "unit":
        paths = [p for p in unit_files.paths_of(host, place.unit) if not unit_files.is_own(p)]
    read = [(path, _text(context, path)) for path in paths if os.path.isfile(host.real(path))]
    unread = [_unread(path) for path, text in read if text is None and not place.is_script]
    known = [(path, text or "") for path, text in read]
    if kind == "unit":
        return [*unread, *jobs.unit(known, host)]
    text = "".join(text for _, text in known)
    if place.is_script:
        return _script(text, place.path, host, () if place.is_timed else ["start"])
    return [*unread, *formats.read(kind, text, place.path, host)]


def _unread(path: str) -> Statement:
    return OTHER._replace(reach=ANYTHING).at(Source(path), "")


def _text(context: Context, path: str) -> str | None:
    try:
        return texts.read(context.host.real(path))
    except ProfileError as error:
        for problem in error.problems:
            context.findings.warn(problem._replace(source=problem.source._replace(file=path)))
        return None


def _script(text: str, path: str, host: Host, arguments: Sequence[str]) -> list[Statement]:
    if re.match(formats.SHEBANG, text):
        return shell.read(text, path, host, arguments)
    return [_unread(path)] if re.search(programs.OF_THE_KERNEL, text) else []


def _with_called(
    host: Host, statements: Iterable[Statement], seen: set[object], depth: int = 0
) -> Iterator[Statement]:
    """Add what the scripts that the statements start, and the files that they load, would set."""
    for statement in statements:
        call = (statement.calls, statement.acts, statement.recurs)
        if not statement.calls or statement.acts == Acts.NO or call in seen:
            yield statement
            continue
        seen.add(call)
        called = _called(host, statement)
        if depth >= _DEEPEST_CALL:
            may_tune = any(line.role == "tunes" for line in called)
            yield statement._replace(reach=ANYTHING) if may_tune else statement
            continue
        yield statement
        why = f"it is not sure that {statement.source} runs it"
        lines = (under_condition(line, statement.acts, why) for line in called)
        lines = (line._replace(recurs=statement.recurs) for line in lines)
        yield from _with_called(host, lines, seen, depth + 1)


def _called(host: Host, statement: Statement) -> list[Statement]:
    name, *arguments = statement.calls
    paths = [name]
    if name == programs.EVERY_SYSCTL_FILE:
        paths = [*sysctl_files.at_boot(host), sysctl_files.MAIN_FILE]
    called: list[Statement] = []
    for path in (path for path in paths if os.path.isfile(host.real(path))):
        try:
            if statement.role == "tunes":  # `sysctl -p`, with the pattern that keys must match
                lines = tables.read(texts.read(host.real(path)), path, tables.sysctl)
                called += (n for n in lines if re.search(arguments[0], n.text.lstrip("-")))
            elif host.read_start(path).startswith("#!"):
                called += _script(texts.read(host.real(path)), path, host, arguments)
        except (OSError, ProfileError):
            called.append(_unread(path))
    return called


def _boot_arguments(context: Context) -> Iterator[Statement]:
    """Yield this boot's arguments, each with the line that keeps it, if that can be found."""
    host = context.host
    paths = (p for pattern in _KEPT_IN for p in host.glob(pattern) if "zz-tuneprof" not in p)
    kept = {
        argument.effect[0].value: argument.source
        for path in paths
        for argument in tables.read(_text(context, path) or "", path, tables.boot_arguments)
        if argument.effect
    }
    words = boot_arguments.of_others(host).split()
    for word in words:
        name, _, value = word.partition("=")
        deed = tables.boot_argument(word)
        if name in _SAME_AS:
            deed = sets(
                _SAME_AS[name]._replace(value={"enable": "1", "disable": "0"}.get(value, value))
            )
        elif name.startswith("sysctl."):
            deed = sets(Form("sysctl", "-" + name.removeprefix("sysctl."), value))
        elif name == "hugepages" and not any(other.startswith("hugepagesz") for other in words):
            deed = sets(Form("sysctl", "-vm.nr_hugepages", value))
        yield deed.at(kept.get(word, Source("/proc/cmdline", 1)), word)
