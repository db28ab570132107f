"""plan, apply, confirm and off."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuneprof.commands import boot_unit
from tuneprof.commands.stack import Stack, dropped_variables, read_active, read_named
from tuneprof.engine import left_out
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Plan, Scope
from tuneprof.engine.request import Request
from tuneprof.engine.results import Result
from tuneprof.engine.session import require_confirmed, writing
from tuneprof.errors import EXIT_OK, Problem, RefusedError, UsageError
from tuneprof.host import other_tuner
from tuneprof.journal import store
from tuneprof.journal.state import State
from tuneprof.profile.library import Layers
from tuneprof.profile.model import Profile

if TYPE_CHECKING:
    from tuneprof.commands.health import Health


def plan(
    context: Context,
    names: Sequence[str],
    allow_exec: bool = False,
    force: bool = False,
    add: Sequence[str] | None = None,
    remove: Sequence[str] | None = None,
) -> Result:
    stack = Stack(names, add, remove)
    with writing(context, dry_run=True) as preview:
        state = preview.state
        profile = read_named(context, stack, allow_exec) or read_active(
            context, stack, state, allow_exec
        )
        layers, planned = _planned(context, profile, state, force)
        context.findings.warnings += (dropped := _dropped(context, stack, state, layers))
        if not (force or context.ask):
            _refuse_losses(dropped, planned)
        return preview.carry_out(Request("plan", layers, state.overrides), planned)


def apply(
    context: Context,
    names: Sequence[str],
    keep_going: bool = False,
    force: bool = False,
    confirm_within: int | None = None,
    add: Sequence[str] | None = None,
    remove: Sequence[str] | None = None,
    health: Health | None = None,
) -> Result:
    store.require_permission(context.host)
    if confirm_within is not None and confirm_within < 1:
        raise UsageError("the time to confirm must be a second or more")
    if confirm_within and not context.host.wake_daemon():
        raise RefusedError("no daemon is running to keep the deadline", "start tuneprof.service")
    if not force:
        other_tuner.require_not_tuning(context.host)
    stack = Stack(names, add, remove)
    named = read_named(context, stack, may_run=True)
    if named and (context.findings.errors or not context.host.exists(store.JOURNAL)):
        context.wants_of(named)  # so that a bad profile does not even leave a journal
    if named and context.ask and not force:
        _ask_before_loss(context, stack, named)
    probing = health.probing(context.host) if health else contextlib.nullcontext()
    with probing as probe:
        with writing(context) as writer:
            require_confirmed(writer)
            state = writer.state
            profile = named or read_active(context, stack, state, may_run=True)
            layers, planned = _planned(context, profile, state, force)
            context.require_programs_ran()
            context.findings.warnings += (dropped := _dropped(context, stack, state, layers))
            if not (force or context.ask):
                _refuse_losses(dropped, planned)
            command = " ".join(["apply", *stack.words()])
            request = Request(
                command,
                layers,
                state.overrides,
                keep_going=keep_going,
                confirm_within=confirm_within,
                probe=probe,
                leaves_out=True,
            )
            result = writer.carry_out(request, planned)
        return probe.after(result) if probe else result


def _planned(
    context: Context, profile: Profile | None, state: State, force: bool
) -> tuple[Layers | None, Plan]:
    layers, layered = None, []
    if profile:
        is_new = bool(state.layers and profile.library.layers.variables != state.layers.variables)
        layered = context.wants_of(profile, has_new_variables=is_new)
        layers = profile.library.layers  # only now is it whole, and known to be private or not
    state = state._replace(left_out=left_out.for_an_apply(state.left_out))
    winning = context.winning(layered, state.overrides, state.left_out)
    context.warn_of_rivals(winning, layered)
    planned = context.plan(winning, state, Scope(overrules=force))
    if profile and any(
        step.goal and step.knob.id.startswith("hugepages:") for step in planned.steps
    ):
        from tuneprof.commands.recommend import unused_pool

        given = {name: entry.value for name, entry in profile.variables.items()}
        context.findings.warnings += unused_pool(context.host, given)
    return layers, planned


def _dropped(context: Context, stack: Stack, state: State, new: Layers | None) -> list[Problem]:
    return dropped_variables(state.layers, new, context) if stack.names else []


def _losses(dropped: Sequence[Problem], planned: Plan) -> list[str]:
    """What would be hard to get back, if a variable has been forgotten."""
    losses = [f"{s.knob.name}: {s.hard_to_undo}" for s in planned.steps if s.hard_to_undo]
    return [*map(str, dropped), *losses] if dropped and losses else []


def _refuse_losses(dropped: Sequence[Problem], planned: Plan) -> None:
    """Where nobody can be asked."""
    if losses := _losses(dropped, planned):
        raise RefusedError("\n".join(losses), "--force goes ahead")


def _ask_before_loss(context: Context, stack: Stack, profile: Profile) -> None:
    """Before the lock is taken, which a person's thinking must not hold."""
    state = context.read_state()
    if context.ask and (dropped := _dropped(context, stack, state, profile.library.layers)):
        _, planned = _planned(context, profile, state, force=False)
        if (losses := _losses(dropped, planned)) and not context.ask(losses):
            raise RefusedError("nothing was written", dropped[0].hint)
        context.look_afresh(reshaped=True)


def confirm(context: Context) -> Result:
    with writing(context) as writer:
        state = writer.state
        if (state.fallback or boot_unit.was_late(context.host, state)) and not state.unconfirmed:
            writer.save(state._replace(fallback="", missed_boot=False))
            return Result(EXIT_OK, tuple(state.profiles))
        reason = f"confirmed: {context.reason}" if context.reason else ""
        if state.unconfirmed and writer.confirm(reason):
            number = state.unconfirmed.transaction
            return Result(EXIT_OK, tuple(state.profiles), transaction=number)
        if state.unconfirmed:
            from tuneprof.engine import undo

            context.on_revert(undo.revert_unconfirmed(writer))
        raise RefusedError(
            "nothing is waiting to be confirmed", "`tuneprof history` shows any revert"
        )


def decline(context: Context) -> Result:
    """Unlike a rollback, it can never reach an apply that was confirmed or has been reverted."""
    from tuneprof.engine import undo

    with writing(context) as writer:
        return undo.revert_unconfirmed(writer)


def off(context: Context, force: bool = False, dry_run: bool = False) -> Result:
    if not dry_run and context.host.exists(store.MEASURING):
        store.require_permission(context.host)
        context.host.replace_file(store.MEASURING, None)  # which ends that command
    with writing(context, reverts=False, dry_run=dry_run) as writer:
        planned = context.plan({}, writer.state, Scope(None, force, force, is_off=True))
        return writer.carry_out(Request("off", None, {}, keep_going=True), planned)
