"""The commands that change a host, and plan."""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof.engine import describe
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Scope
from tuneprof.engine.readings import read
from tuneprof.engine.results import Result
from tuneprof.engine.session import require_confirmed, require_no_tuned, writing
from tuneprof.engine.transaction import Request, refuse_if_blocked
from tuneprof.errors import (
    EXIT_OK,
    EXIT_PARTIAL,
    BadValueError,
    Problem,
    RefusedError,
    Source,
    UsageError,
    quoted,
)
from tuneprof.journal import store
from tuneprof.journal.history import CHANGE
from tuneprof.journal.state import Override, State
from tuneprof.plugin import Dormant, Knob, Want, is_glob
from tuneprof.profile.library import Layers
from tuneprof.profile.text import unquote
from tuneprof.values import Goal


def _from_disk(
    context: Context, names: Sequence[str], state: State | None, may_run: bool
) -> tuple[Layers | None, list[Want]]:
    """The named layers, or with no names the active ones, as their files are now."""
    if not names and state and state.overrides and not (state.layers or context.variables):
        return None, []
    profile = context.read_named_or_active(names, state, may_run)
    layered = context.wants_of(profile)
    return profile.library.layers, layered


def _warn_of_dropped_variables(context: Context, old: Layers | None, new: Layers | None) -> None:
    if old and new and not set(old.names).isdisjoint(new.names):
        for name in sorted(old.variables.keys() - new.variables.keys()):
            message = f"{name} was {quoted(old.variables[name])}, and is not given now"
            hint = "repeat it with --var, or name no profile, to keep it"
            context.findings.warn(Problem(Source("--var"), message, hint, "dropped"))


def plan(
    context: Context, names: Sequence[str], allow_exec: bool = False, force: bool = False
) -> Result:
    state = context.read_state()
    layers, layered = _from_disk(context, names, state, allow_exec)
    _warn_of_dropped_variables(context, state.layers, layers)
    winning = context.winning(layered, state.overrides)
    context.warn_of_rivals(winning, layered)
    context.warn_if_unfinished(state)
    planned = context.plan(winning, state, Scope(overrules=force))
    refuse_if_blocked(planned._replace(asides=[a for a in planned.asides if a.status == "refused"]))
    return Result(
        EXIT_PARTIAL if any(aside.status == "error" for aside in planned.asides) else EXIT_OK,
        tuple(layers.names if layers else ()),
        tuple(describe.planned(planned.steps, state.records, CHANGE)),
        unchanged=planned.in_place,
        skipped=tuple(map(describe.skipped, planned.asides)),
        overrides=context.listed(state.overrides),
        warnings=context.warnings(),
    )


def apply(
    context: Context,
    names: Sequence[str],
    keep_going: bool = False,
    force: bool = False,
    confirm_within: int | None = None,
) -> Result:
    store.require_permission(context.host)
    if confirm_within is not None and confirm_within < 1:
        raise UsageError("the time to confirm must be a second or more")
    if confirm_within and not context.host.wake_daemon():
        raise RefusedError("no daemon is running to keep the deadline", "start tuneprof.service")
    if not force:
        require_no_tuned(context.host)
    named = context.read_layers(names, context.variables, may_run=True) if names else None
    if named and (context.findings.errors or not context.host.exists(store.JOURNAL)):
        context.wants_of(named)  # so that a bad profile does not even leave a journal
    layers: Layers | None
    with writing(context) as writer:
        require_confirmed(writer)
        state = writer.state
        if named:
            layered, layers = context.wants_of(named), named.library.layers
        else:
            layers, layered = _from_disk(context, (), state, may_run=True)
        context.require_programs_ran()
        _warn_of_dropped_variables(context, state.layers, layers)
        winning = context.winning(layered, state.overrides)
        context.warn_of_rivals(winning, layered)
        request = Request(
            " ".join(["apply", *names]),
            layers,
            state.overrides,
            keep_going=keep_going,
            confirm_within=confirm_within,
        )
        return writer.carry_out(request, context.plan(winning, state, Scope(overrules=force)))


def set_override(context: Context, assignment: str, force: bool = False) -> Result:
    from tuneprof.engine import naming

    store.require_permission(context.host)
    setting, has_value, text = (part.strip() for part in assignment.partition("="))
    if not (setting and has_value):
        raise UsageError(f"{quoted(assignment)} is not SETTING=VALUE", "try vm.swappiness=10")
    knobs = naming.live_knobs(setting, context.registry)
    if not knobs:
        raise naming.no_such_setting(setting, context.registry, {})
    goals = _goals(context, knobs, unquote(text), skip_lacking=is_glob(setting))
    new = {knob.id: Override(knob.name, goal, "set", knob.is_private()) for knob, goal in goals}
    with writing(context) as writer:
        require_confirmed(writer)
        overrides = writer.state.overrides | new
        winning = context.winning(context.stored_wants(writer.state), overrides)
        context.warn_of_rivals({id: winning[id] for id in new}, ())
        request = Request(f"set {setting}={text}", writer.state.layers, overrides)
        return writer.carry_out(
            request, context.plan(winning, writer.state, Scope(new, overrules=force))
        )


def _goals(
    context: Context, knobs: Sequence[Knob], text: str, skip_lacking: bool
) -> list[tuple[Knob, Goal]]:
    found: list[tuple[Knob, Goal]] = []
    lacking = ""
    for knob in knobs:
        if knob.action or knob.companion:
            raise UsageError(f"{knob.name} holds no value of its own, so it cannot be overridden")
        try:
            goals = knob.kind.goals(text, context.host)
            goal = next((each for each in goals if not knob.lacks(each.value)), None)
            reading = read(knob)
            if goal is None or reading.status:
                lacking = f"{knob.name}: {reading.why or knob.lacks(goals[-1].value)}"
                if not skip_lacking:
                    raise RefusedError(lacking)
            else:
                found += knob.share_out(goal)
        except Dormant as why:
            raise RefusedError(f"{knob.name}: {why}") from why
        except BadValueError as error:
            raise UsageError(f"{knob.name}: {error.message}", error.hint) from error
    if not found:
        raise RefusedError(lacking or f"{quoted(text)} sets nothing")
    return found


def unset_override(context: Context, setting: str, force: bool = False) -> Result:
    from tuneprof.engine import naming

    with writing(context) as writer:
        require_confirmed(writer)
        state = writer.state
        named = naming.knobs_named(setting, context.registry, state)
        dropped = {knob.id for knob in named if knob.id in state.overrides}
        if not dropped:
            raise RefusedError(f"{setting} has no override", "`tuneprof status` lists them")
        overrides = {id: each for id, each in state.overrides.items() if id not in dropped}
        winning = context.winning(context.stored_wants(state), overrides)
        request = Request(f"unset {setting}", state.layers, overrides)
        return writer.carry_out(request, context.plan(winning, state, Scope(dropped, force, force)))


def rollback(
    context: Context,
    target: int | str | None = None,
    transaction: bool = False,
    force: bool = False,
) -> Result:
    from tuneprof.engine import undo

    if transaction and target is not None:
        raise UsageError(
            "--transaction undoes the newest transaction, so it takes no ID or setting"
        )
    with writing(context) as writer:
        if not transaction:
            require_confirmed(writer)
            return undo.changes(writer, target, force)
        unconfirmed = writer.state.unconfirmed
        if unconfirmed and unconfirmed.transaction is None:
            return undo.revert_unconfirmed(writer)
        return undo.transaction(writer, force)


def confirm(context: Context) -> Result:
    with writing(context) as writer:
        state = writer.state
        if state.unconfirmed is None:
            raise RefusedError(
                "nothing is waiting to be confirmed", "`tuneprof history` shows any revert"
            )
        writer.save(state._replace(unconfirmed=None))
        return Result(EXIT_OK, tuple(state.profiles), transaction=state.unconfirmed.transaction)


def off(context: Context, force: bool = False) -> Result:
    with writing(context, reverts=False) as writer:
        planned = context.plan({}, writer.state, Scope(None, force, force))
        return writer.carry_out(Request("off", None, {}, keep_going=True), planned)


def plan_off(context: Context, force: bool = False) -> Result:
    state = context.read_state()
    planned = context.plan({}, state, Scope(None, force, force))
    changes = tuple(describe.planned(planned.steps, state.records, CHANGE))
    return Result(EXIT_OK, (), changes, skipped=tuple(map(describe.skipped, planned.asides)))


def decline(context: Context) -> Result:
    """Unlike a rollback, it can never reach an apply that was confirmed or has been reverted."""
    from tuneprof.engine import undo

    with writing(context) as writer:
        return undo.revert_unconfirmed(writer)
