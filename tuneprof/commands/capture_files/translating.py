"""Gives each line its words in a profile, or the reason why it has none."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cache

from tuneprof.commands.capture import why_obsolete
from tuneprof.commands.capture_files.evidence import Evidence
from tuneprof.commands.capture_files.reading import Line
from tuneprof.commands.drafting import Form, harm_of, meaning, spelling
from tuneprof.commands.inventory.effects import effect_of
from tuneprof.commands.inventory.statement import ACTIONS, ACTS, Acts, Translation
from tuneprof.engine.context import Context
from tuneprof.errors import BadValueError, Source
from tuneprof.plugin import Want, is_glob
from tuneprof.plugins.sysctl.catalogue import EXCLUDE, path_of

LISTS = ("modules", "bootloader")  # their lines add up
_GoalsOf = Callable[[tuple[Form, ...]], dict[str, object]]


def translated(context: Context, lines: Sequence[Line], scripts: Collection[str]) -> list[Line]:
    """Translate the named lines, and find what the others set. They keep their order at boot."""

    @cache
    def goals_of(forms: tuple[Form, ...]) -> dict[str, object]:
        """Rules that are each for one disk all propose the same line for every disk."""
        return {id: want.goal for id, want in meaning(context, forms).items()}

    named = {line.path_on_host for line in lines if line.is_named}
    lines = _with_exclusions(context, [_translated(context, n, named, goals_of) for n in lines])
    lines = _without_passing_values(lines, scripts)

    # A timed job loses to the boot's lines, and in sysctl.d a glob loses to every named key.
    def turn(index: int) -> tuple[bool, bool]:
        line = lines[index]
        is_weak = line.kind == "sysctl.d" and any(want.is_weak for want in line.wants.values())
        return line.statement.recurs != "timer", not is_weak

    order = sorted(range(len(lines)), key=turn)
    judge = _Judge(Evidence(context))
    judged = {index: judge.judged(lines[index]) for index in reversed(order)}
    return [judged[index] for index in order]


def is_exclusion(line: Line) -> bool:
    return any(form.key == EXCLUDE for form in line.statement.effect)


def _translated(context: Context, line: Line, named: Collection[str], goals_of: _GoalsOf) -> Line:
    statement = line.statement
    why_not = statement.why_not
    if statement.calls and statement.role == "other":
        hint = "" if statement.calls[0] in named else "; name that too, if it tunes"
        why_not = f"it runs {statement.calls[0]}{hint}"
    if line.place.inactive and statement.role == "tunes":
        why_not = f"it has no effect now: {line.place.inactive}"
    if statement.role != "tunes" or statement.acts == Acts.NO or line.kind == "TuneD":
        return line.left_out(why_not)
    if is_exclusion(line):
        return line._replace(
            forms=statement.effect if line.is_named and not why_not else (), note=why_not
        )
    try:
        effect, wants, note = effect_of(context, statement)
    except BadValueError as error:
        return line.left_out(why_not or str(error))
    line = line._replace(wants=wants)
    if why_not or not line.is_named:
        return line.left_out(why_not)
    obsolete = (why_obsolete(form.section, form.key) for form in effect)
    if why_not := next(filter(None, obsolete), "") or _why_not_settable(context, wants.values()):
        return line.left_out(why_not)
    if not statement.translations:
        return _with_doubt(
            line._replace(forms=_plainest(context, effect, wants.values()), note=note)
        )
    return _with_doubt(_first_that_fits(goals_of, line, statement.translations))


def _why_not_settable(context: Context, wants: Collection[Want]) -> str:
    """Say why applying these would fail, now or at a boot that starts from other values."""
    if wants and all(w.status == "unsupported" and not w.knob.persistent for w in wants):
        return next(iter(wants)).why
    for want in wants:
        knob = want.knob
        if knob.action or knob.name.rpartition(".")[2] in ACTIONS:
            return ACTS
        if want.goal is None or want.status or knob.id.startswith(LISTS):
            continue
        value, live = want.goal.value, context.live(knob).value
        if live is None:
            continue
        if knob.is_final(value):
            return "it cannot be undone, so it must keep its place in the boot"
        objection = knob.objection(live, value, {}) if knob.id.startswith("sysfs:") else None
        if (
            why := knob.out_of_range(value)
            or harm_of(context, knob, value)
            or (objection and objection.reason)
        ):
            return f"a profile would be refused: {why}"
    return ""


def _plainest(
    context: Context, forms: tuple[Form, ...], wants: Collection[Want]
) -> tuple[Form, ...]:
    """Prefer an option of [vm] to its path."""
    for want in wants if len(wants) == len(forms) == 1 and not is_glob(forms[0].key) else ():
        if want.goal and want.knob.id.startswith("vm:"):
            return (spelling(context, want.knob, want.goal) or forms[0],)
    return forms


def _first_that_fits(goals_of: _GoalsOf, line: Line, translations: Sequence[Translation]) -> Line:
    goals = {id: want.goal for id, want in line.wants.items()}
    for forms, remark in translations:
        if remark and not goals:
            break  # With no device to go by, a wider line cannot be checked.
        try:
            if forms and goals_of(forms) == goals:
                doubt = remark and f"it is captured {remark}; check it for future devices"
                return line._replace(forms=forms, note=remark, doubt=doubt)
        except BadValueError:
            continue
    return line.left_out("no section of a profile picks the very devices that it does")


def _with_doubt(line: Line) -> Line:
    if line.is_captured and line.statement.recurs == "timer":
        doubt = "a timed job sets this from time to time, and the profile sets it for good"
        return line._replace(doubt=doubt)
    if line.is_captured and line.kind == "cmdline":
        return line._replace(doubt="take the captured arguments out by hand, or they count twice")
    return line


def _with_exclusions(context: Context, lines: Sequence[Line]) -> list[Line]:
    """Keep sysctl.d's globs off the keys that any of its files excludes, named or not."""

    def knob_of(line: Line) -> str:
        return context.registry.at_path(path_of(line.statement.effect[0].value)).id

    def is_of_glob(line: Line) -> bool:
        return line.kind == "sysctl.d" and any(is_glob(f.key) for f in line.statement.effect)

    active = [line for line in lines if is_exclusion(line) and not line.place.inactive]
    excluded = {knob_of(line) for line in active}
    globbed = {id for line in lines if line.is_captured and is_of_glob(line) for id in line.wants}

    def narrowed(line: Line) -> Line:
        if is_exclusion(line) and not line.place.inactive and knob_of(line) in globbed:
            return line._replace(forms=line.statement.effect)
        if is_of_glob(line):
            return line._replace(wants={i: w for i, w in line.wants.items() if i not in excluded})
        return line

    return list(map(narrowed, lines))


def _without_passing_values(lines: Sequence[Line], scripts: Collection[str]) -> list[Line]:
    """Leave out values that hold only by night or during a backup, and those that are steps."""
    goals: dict[tuple[str, str], list[tuple[int, object]]] = {}
    busy = [0]  # how many commands that do other things have come so far
    for index, line in enumerate(lines):
        statement = line.statement
        busy.append(busy[-1] + (statement.role == "other"))
        for id, want in line.wants.items() if line.is_captured else ():
            scope = "timer" if statement.recurs == "timer" else statement.source.file
            goals.setdefault((scope, id), []).append((index, want.goal))
    notes: dict[int, str] = {}
    for (scope, id), writes in goals.items():
        indexes = [index for index, _ in writes]
        if len({goal for _, goal in writes}) == 1:
            continue
        if scope == "timer" or (scope in scripts and busy[indexes[-1]] > busy[indexes[0]]):
            notes |= dict.fromkeys(indexes, "its value holds only for a time")
        elif id.startswith("sysfs:"):
            why = "that file is written more than once, and each write may count"
            notes |= dict.fromkeys(indexes, why)
    return [line.left_out(notes[i]) if i in notes else line for i, line in enumerate(lines)]


class _Judge:
    """Is given the lines from the last to the first, and finds which of them count."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._captured: dict[object, Source] = {}  # by knob, and by a line's key
        self._others: dict[str, Want] = {}  # what the lines that are not captured end with
        self._unusable: dict[tuple[str, bool], Source] = {}  # by key, and whether of the host
        self._keys: set[str] = set()  # that later lines of sysctl.d have
        self._parameters: dict[tuple[str, str], Source] = {}  # likewise, of modules

    def judged(self, line: Line) -> Line:
        statement = line.statement
        if line.place.inactive or statement.acts != Acts.YES or is_exclusion(line):
            return line
        if any(form.section in LISTS for form in statement.effect):
            return self._of_list(line)
        if line.kind == "sysctl.d" and statement.effect:
            line = self._of_sysctl_file(line)
        own = {i: w for i, w in line.wants.items() if i not in self._captured and not w.status}
        if line.path_on_host:
            line = self._against_host(line, own)
        return self._against_captured(line) if line.is_captured else line

    def _of_sysctl_file(self, line: Line) -> Line:
        """systemd writes only the last line for a key, even if the kernel then refuses it."""
        key = line.statement.effect[0].key.removeprefix("-"), bool(line.path_on_host)
        if later := self._unusable.get(key):
            return line.left_out(f"{later} replaces it")._replace(wants={})
        if line.note and not (line.wants or line.is_captured) and key[0] not in self._keys:
            self._unusable[key] = line.statement.source
        self._keys.add(key[0])
        return line

    def _of_list(self, line: Line) -> Line:
        """A module's parameter must not pass a later line, by moving into tuneprof's file."""
        form = line.statement.effect[0]
        names = [(form.key, w.partition("=")[0].replace("-", "_")) for w in form.value.split()]
        later = next(filter(None, map(self._parameters.get, names)), None)
        if later and line.is_captured and line.path_on_host:
            line = line.left_out(f"{later} sets it later, and is not captured")
        if not line.is_captured:
            self._parameters |= dict.fromkeys(names, line.statement.source)
        return line

    def _against_host(self, line: Line, own: dict[str, Want]) -> Line:
        unbeaten = {id: want for id, want in own.items() if id not in self._others}
        differences = {id: self._evidence.against(want) for id, want in unbeaten.items()}
        is_tried = any(differences.values()) and self._evidence.has_booted_with(line)
        failed = {
            i for i, why in differences.items() if why and is_tried and self._evidence.is_telling(i)
        }
        beaten = (self._others[i] for i, w in own.items() if self._others.get(i, w).goal != w.goal)
        if line.is_captured and (winner := next(beaten, None)):
            line = line.left_out(f"{winner.source} sets it later, and is not captured")
        elif line.is_captured and failed:
            line = line.left_out(f"the host booted with this line, but {differences[min(failed)]}")
        elif line.is_captured and not line.doubt:
            why = next(filter(None, differences.values()), "")
            line = line._replace(doubt=why and f"{why}, so the profile would change it")
        if not line.is_captured and line.statement.recurs != "timer":
            self._others |= {id: want for id, want in unbeaten.items() if id not in failed}
        return line

    def _against_captured(self, line: Line) -> Line:
        keys = [form._replace(key=form.key.removeprefix("-"), value="") for form in line.forms]
        # A line for devices that may yet come stays, unless its very key is repeated.
        is_open = any(is_glob(form.key) or form.section == "disk" for form in line.forms)
        marks: Sequence[object]
        for marks in (keys, [] if is_open else list(line.wants)):
            if marks and all(mark in self._captured for mark in marks):
                return line._replace(replaced_by=self._captured[marks[0]])
        for mark in (*keys, *line.wants):
            self._captured.setdefault(mark, line.statement.source)
        return line
