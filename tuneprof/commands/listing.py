"""list, show and status."""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof.commands import boot_unit
from tuneprof.engine import verify
from tuneprof.engine.context import Context, require_whole, unfinished_text
from tuneprof.engine.results import ActiveOverride, Setting
from tuneprof.errors import Problem, ProfileError, UsageError
from tuneprof.journal import store
from tuneprof.journal.state import Failure, Tuning
from tuneprof.profile.library import changed_files
from tuneprof.profile.load import summary_of
from tuneprof.profile.model import Entry
from tuneprof.tuples import NamedTuple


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
    overrides: tuple[ActiveOverride, ...]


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
    fallback: str | None  # the notice that a boot has gone back to earlier tuning
    forced: tuple[str, ...]  # the settings whose values `--force` let past a guard
    reason: str  # as given with -m when the layers last changed
    user: str  # who gave it
    watch: str | None  # what keeps the daemon from naming those who write settings


def listing(context: Context) -> Listing:
    context.require_valid_config()
    library = context.disk()
    active = context.read_state().profiles
    found = []
    for name in library.names():
        path = library.find(name)[0]
        try:
            summary = summary_of(path, library)
        except ProfileError as error:
            summary = f"({error.problems[0].message})"
        found.append(Listed(name, " ".join(summary.split()), path, name in active))
    return Listing(tuple(found))


def _line(entry: Entry) -> Line:
    value = None if entry.unknown else entry.value
    return Line(entry.key, value, str(entry.source), tuple(map(_line, reversed(entry.shadowed))))


def show(
    context: Context,
    names: Sequence[str],
    allow_exec: bool = False,
    transaction: int | str | None = None,
) -> Merged:
    state = None if names else context.read_state()
    if transaction is not None:
        if state is None or context.variables:
            raise UsageError("--transaction takes no profile or variable")
        layers, overrides = _in_force_after(context, transaction)
        state = state._replace(layers=layers, overrides=overrides)
        if layers is None:
            return Merged((), "", "", (), (), (), (), context.listed(overrides))
    if state is None or state.layers is None or context.variables:
        profile = context.read_named_or_active(names, state, allow_exec)
        layered = context.wants_of(profile)
    else:
        require_whole(state)
        profile = context.stored_profile(state.layers)
        layered = context.wants_of(profile, stored=True)
        context.findings.warnings += profile.faults
    overrides = state.overrides if state else {}
    context.winning(layered, overrides)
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
        context.listed(overrides),
    )


def _in_force_after(context: Context, transaction: int | str) -> Tuning:
    from tuneprof.commands.rollback import transaction_number
    from tuneprof.engine.undo import tuning_after

    with store.copy_in_memory(context.host) as journal:
        return tuning_after(journal, transaction_number(transaction))


def status(context: Context) -> Status:
    state = context.read_state()
    settings: list[Setting] = []
    changed: list[str] = []
    try:
        winning = context.in_force(state)
        settings = verify.check_all(context, winning, state)
        changed = changed_files(state.layers, context.disk()) if state.layers else []
        warnings = context.warnings() if state.withheld else context.config.problems
    except ProfileError as error:
        warnings = error.problems
    return Status(
        tuple(state.profiles),
        state.layers.variables if state.layers else {},
        len(settings),
        context.listed(state.overrides),
        tuple(
            each
            for each in settings
            if each.status in verify.FAILING or (each.status == "held" and each.note)
        ),
        tuple(state.shortfalls.values()),
        tuple(changed),
        unfinished_text(state) or None,
        int(state.unconfirmed.seconds_left(context.host.boot_id)) if state.unconfirmed else None,
        (*warnings, *boot_unit.warnings(context.host, state)),
        state.fallback or None,
        tuple(each.name for each in settings if each.id in state.forced),
        *(state.reason or ("", "")),
        context.host.watch_lacks(),
    )
