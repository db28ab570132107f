"""list, show and status."""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof.commands import boot_unit
from tuneprof.commands.service_checks import of_services
from tuneprof.engine import layering, loading, verify
from tuneprof.engine.context import Context, require_whole, unfinished_text
from tuneprof.engine.results import ActiveLayer, ActiveOverride, Combined, NextBoot, Setting
from tuneprof.engine.wanted import Wanted, in_force, of_stack, overrides_of
from tuneprof.errors import Problem, ProfileError, UsageError
from tuneprof.journal import public, store
from tuneprof.journal.state import Failure, Tuning, empty_state
from tuneprof.profile.layer import names_of, variables_of
from tuneprof.profile.library import changed_files, is_shipped
from tuneprof.profile.load import summary_of
from tuneprof.profile.model import Entry, Findings
from tuneprof.tuples import NamedTuple


class Listed(NamedTuple):
    name: str
    summary: str
    path: str
    active: bool
    hides: tuple[str, ...] = ()  # the files of that name that come later in the search order


class Listing(NamedTuple):
    profiles: tuple[Listed, ...]


class Line(NamedTuple):
    key: str
    value: str | None  # None if it needs a program that was not run
    source: str
    overrides: tuple[Line, ...] = ()
    layer: str = ""


class Block(NamedTuple):
    name: str
    type: str
    inactive: str
    entries: tuple[Line, ...]
    layer: str = ""


class Merged(NamedTuple):
    profiles: tuple[str, ...]
    summary: str
    description: str
    files: tuple[str, ...]
    variables: tuple[Line, ...]
    sections: tuple[Block, ...]
    warnings: tuple[Problem, ...]
    overrides: tuple[ActiveOverride, ...]
    layers: tuple[ActiveLayer, ...] = ()
    combined: tuple[Combined, ...] = ()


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
    layers: tuple[ActiveLayer, ...] = ()
    combined: tuple[Combined, ...] = ()
    next_boot: NextBoot | None = None


def listing(context: Context) -> Listing:
    context.require_valid_config()
    library = context.disk()
    active = names_of(context.read_state().stack)
    found = []
    for name in library.names():
        path, *hidden = library.find(name)
        try:
            summary = summary_of(path, library)
        except ProfileError as error:
            summary = f"({error.problems[0].message})"
        is_active = name in active or (is_shipped(path) and f"built-in/{name}" in active)
        found.append(Listed(name, " ".join(summary.split()), path, is_active, tuple(hidden)))
    return Listing(tuple(found))


def _line(entry: Entry, layer: str) -> Line:
    value = None if entry.unknown else entry.value
    beaten = tuple(_line(each, layer) for each in reversed(entry.shadowed))
    return Line(entry.key, value, str(entry.source), beaten, layer)


def show(
    context: Context,
    profiles: Sequence[str] = (),
    allow_exec: bool = False,
    transaction: int | str | None = None,
) -> Merged:
    state = empty_state() if profiles else context.read_state()
    if transaction is not None:
        if profiles or context.caller.variables:
            raise UsageError("--transaction takes no profile or variable")
        state = state.with_tuning(_in_force_after(context, transaction)).for_good
    if context.caller.variables or not (state.all_layers or transaction is not None):
        loaded = loading.named_or_active(context, profiles, state, allow_exec, Findings())
    else:
        require_whole(state if state.all_layers else empty_state())
        loaded = loading.stored(context, state.all_layers)
        loaded.findings.warnings += (fault for p in loaded.stack.profiles for fault in p.faults)
    stack, wanted = loaded.stack, of_stack(context, loaded, state._replace(left_out={}))
    labelled = list(zip(stack.labels, stack.profiles))
    return Merged(
        stack.names,
        stack.summary,
        stack.description,
        tuple(dict.fromkeys(path for profile in stack.profiles for path in profile.files)),
        tuple(_line(entry, label) for label, p in labelled for entry in p.variables.values()),
        tuple(
            Block(
                s.name,
                s.type,
                s.inactive,
                tuple(_line(e, label) for e in s.entries.values()),
                label,
            )
            for label, profile in labelled
            for s in profile.sections
        ),
        context.warnings(*wanted.warnings),
        overrides_of(context, wanted),
        layering.listed(wanted.state),
        layering.combined(wanted.of_layers),
    )


def _in_force_after(context: Context, transaction: int | str) -> Tuning:
    from tuneprof.commands.rollback import transaction_number
    from tuneprof.engine.undo import tuning_after

    with store.copy_in_memory(context.host) as journal:
        return tuning_after(journal, transaction_number(transaction))


def status(context: Context) -> Status:
    state = context.read_state()
    if not context.caller.for_root:
        state = public.for_everyone(state)
    settings: list[Setting] = []
    unsettled: list[Setting] = []
    changed: list[str] = []
    try:
        wanted = in_force(context, state)
        settings = verify.check_all(context, wanted.wants, state)
        changed = changed_files(state.all_layers, context.disk()) if state.all_layers else []
        unsettled = of_services(context, state, wanted)
        warnings = context.warnings(*wanted.warnings) if state.withheld else context.config.problems
    except ProfileError as error:
        wanted, warnings = Wanted(state, None), error.problems
    return Status(
        tuple(state.profiles),
        variables_of(state.layers),
        len(settings),
        overrides_of(context, wanted),
        tuple(
            each
            for each in (*settings, *unsettled)
            if each.status in verify.FAILING or (each.status == "held" and each.note)
        ),
        tuple(verify.failures(context, state).values()),
        tuple(changed),
        unfinished_text(state) or None,
        int(state.unconfirmed.seconds_left(context.host.boot_id)) if state.unconfirmed else None,
        (*warnings, *boot_unit.warnings(context.host, state)),
        state.fallback or None,
        tuple(each.name for each in settings if each.id in state.forced | state.temporary.forced),
        *(state.reason or ("", "")),
        context.host.watch_lacks(),
        layering.listed(state),
        layering.combined(wanted.wants),
        layering.next_boot(context, state) if wanted.stack or state.withheld else None,
    )
