"""list, show, status and history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tuneprof.engine import describe, verify
from tuneprof.engine.context import Context, require_whole, unfinished_text
from tuneprof.engine.results import ActiveOverride, History, Setting
from tuneprof.errors import Problem, ProfileError
from tuneprof.journal import store
from tuneprof.journal.history import CHANGE
from tuneprof.journal.state import Failure
from tuneprof.profile import syntax
from tuneprof.profile.includes import File, is_tuned
from tuneprof.profile.library import changed_files
from tuneprof.profile.load import main_text
from tuneprof.profile.model import Entry, Findings


class Listed(NamedTuple):
    name: str
    summary: str
    path: str
    active: bool


class Listing(NamedTuple):
    profiles: tuple[Listed, ...]


class Line(NamedTuple):
    key: str
    value: str | None  # None if it needs a program that was not run
    source: str
    overrides: tuple[Line, ...] = ()


class Block(NamedTuple):
    name: str
    type: str
    inactive: str
    entries: tuple[Line, ...]


class Merged(NamedTuple):
    profiles: tuple[str, ...]
    summary: str
    description: str
    files: tuple[str, ...]
    variables: tuple[Line, ...]
    sections: tuple[Block, ...]
    warnings: tuple[Problem, ...]


class Status(NamedTuple):
    profiles: tuple[str, ...]
    variables: dict[str, str]
    managed: int
    overrides: tuple[ActiveOverride, ...]
    attention: tuple[Setting, ...]  # what has drifted, is pending or is unmatched
    failures: tuple[Failure, ...]
    changed_files: tuple[str, ...]
    unfinished: str | None
    confirm_within: int | None  # seconds left before the last apply is reverted
    warnings: tuple[Problem, ...]


def listing(context: Context) -> Listing:
    library = context.disk()
    active = context.read_state().profiles
    found = []
    for name in library.names():
        path = library.find(name)[0]
        try:
            sections = syntax.parse(library.text(path) or "", path, Findings(), is_tuned(path))
            summary = main_text(File(path, is_tuned(path), True, sections), "summary")
        except ProfileError as error:
            summary = f"({error.problems[0].message})"
        found.append(Listed(name, " ".join(summary.split()), path, name in active))
    return Listing(tuple(found))


def _line(entry: Entry) -> Line:
    value = None if entry.unknown else entry.value
    return Line(entry.key, value, str(entry.source), tuple(map(_line, reversed(entry.shadowed))))


def show(context: Context, names: Sequence[str], allow_exec: bool = False) -> Merged:
    state = None if names else context.read_state()
    if state is None or state.layers is None or context.variables:
        profile = context.read_named_or_active(names, state, allow_exec)
        context.wants_of(profile)
    else:
        require_whole(state)
        context.stored_wants(state)
        profile = context.stored_profile(state.layers)
    return Merged(
        profile.names,
        profile.summary,
        profile.description,
        profile.files,
        tuple(map(_line, profile.variables.values())),
        tuple(
            Block(s.name, s.type, s.inactive, tuple(map(_line, s.entries.values())))
            for s in profile.sections
        ),
        context.warnings(),
    )


def status(context: Context) -> Status:
    state = context.read_state()
    settings: list[Setting] = []
    changed: list[str] = []
    try:
        winning = context.winning(context.stored_wants(state), state.overrides)
        settings = verify.check(context, winning, state)
        changed = changed_files(state.layers, context.disk()) if state.layers else []
        warnings = context.warnings() if state.withheld else ()
    except ProfileError as error:
        warnings = error.problems
    return Status(
        tuple(state.profiles),
        state.layers.variables if state.layers else {},
        len(settings),
        context.listed(state.overrides),
        tuple(each for each in settings if each.status in verify.FAILING),
        tuple(state.failures.values()),
        tuple(changed),
        unfinished_text(state) or None,
        int(state.unconfirmed.seconds_left(context.host.boot_id)) if state.unconfirmed else None,
        warnings,
    )


def history(context: Context, limit: int | None = None) -> History:
    from tuneprof.engine.recovery import intended_steps

    transactions = []
    with store.reading(context.host) as journal:
        for each in journal.transactions(limit) if journal else ():
            if journal and each.state == "unfinished":
                steps = intended_steps(journal.intent(each.id)[0], context.registry)
                planned = describe.planned(steps, {}, CHANGE)
                changes = (c._replace(state="unfinished", transaction=each.id) for c in planned)
                each = each._replace(changes=tuple(changes))
            transactions.append(each)
    return History(tuple(transactions), tuple(c for each in transactions for c in each.changes))
