"""plan, apply, confirm and off."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuneprof import paths
from tuneprof.commands import switching
from tuneprof.commands.stack import Selection, dropped_variables, read_named
from tuneprof.engine import wanted
from tuneprof.engine.context import Context
from tuneprof.engine.loading import Loaded
from tuneprof.engine.locking import writing
from tuneprof.engine.planner import Plan, Scope
from tuneprof.engine.proposal import Probe, Proposal, Request
from tuneprof.engine.results import Result
from tuneprof.engine.signals import INTERRUPTED
from tuneprof.engine.transaction import carry_out, change
from tuneprof.errors import EXIT_OK, EXIT_PUT_BACK, FORCE_HINT, Problem, RefusedError, UsageError
from tuneprof.host import other_tuner
from tuneprof.journal import store
from tuneprof.journal.state import Failure, State, empty_state

if TYPE_CHECKING:
    from tuneprof.commands.owned_layer import OwnedLayer


def plan(
    context: Context,
    profiles: Sequence[str] = (),
    add: Sequence[str] | None = None,
    remove: Sequence[str] | None = None,
    duration: float | None = None,
    until: str | None = None,
    while_unit: str | None = None,
    next_boot: bool = False,
    off: bool = False,
    allow_exec: bool = False,
    force: bool = False,
    is_merged: bool = False,
    owned: OwnedLayer | None = None,
) -> Result:
    if off:
        if any(
            (
                profiles,
                context.caller.variables,
                add,
                remove,
                duration,
                until,
                while_unit,
                next_boot,
            )
        ):
            raise UsageError("--off takes no profile, variable or lifetime")
        return turn_off(context, force, dry_run=True)._replace(exit_code=EXIT_OK)
    selection = Selection(profiles, add, remove, is_merged, next_boot=next_boot, owned=owned)
    selection = selection.for_a_while(context.host, duration, until, while_unit)
    with writing(context, dry_run=True) as session:
        request = Request(selection.verb, "plan")
        proposal = switching.proposal(session, request, selection, None, allow_exec, force)
        _weigh_losses(context, selection, session.state, proposal, force)
        return carry_out(session, proposal)


def apply(
    context: Context,
    profiles: Sequence[str] = (),
    add: Sequence[str] | None = None,
    remove: Sequence[str] | None = None,
    duration: float | None = None,
    until: str | None = None,
    while_unit: str | None = None,
    next_boot: bool = False,
    keep_going: bool = False,
    confirm_within: int | None = None,
    check: str | Sequence[str] | None = None,
    check_timeout: float | None = None,
    one_by_one: bool = False,
    pause: float | None = None,
    force: bool = False,
    is_merged: bool = False,
    owned: OwnedLayer | None = None,
) -> Result:
    probing: contextlib.AbstractContextManager[Probe | None] = contextlib.nullcontext()
    if one_by_one or (check, check_timeout, pause) != (None, None, None):
        from tuneprof.commands.health import health_of

        probing = health_of(check, check_timeout, one_by_one, pause).probing(context.host)
    store.require_permission(context.host)
    if confirm_within is not None and confirm_within < 1:
        raise UsageError("the time to confirm must be a second or more")
    selection = Selection(profiles, add, remove, is_merged, next_boot=next_boot, owned=owned)
    selection = selection.for_a_while(context.host, duration, until, while_unit)
    is_timed = selection.lifetime and selection.lifetime.until
    if (is_timed and confirm_within) or (next_boot and (confirm_within or check)):
        flag = "--next-boot changes nothing now" if next_boot else "a timed layer ends by itself"
        raise UsageError(f"{flag}, so there is nothing to confirm or check")
    if (confirm_within or is_timed) and not context.host.wake_daemon():
        raise RefusedError("no daemon is running to keep the deadline", "start tuneprof.service")
    if not force:
        other_tuner.require_not_tuning(context.host)
    command = " ".join(["apply", *selection.words()])
    request = Request(selection.verb, command, keep_going=keep_going, confirm_within=confirm_within)
    named = read_named(context, selection, may_run=True)
    if named and (named.findings.errors or not context.host.exists(paths.JOURNAL)):
        wanted.of_stack(context, named, empty_state())  # so a bad profile leaves no journal
    if named and context.reporter.can_ask and not force:
        _ask_before_loss(context, request, selection, named)
    with probing as probe:
        with writing(context) as session:
            request = request._replace(probe=probe)
            proposal = switching.proposal(session, request, selection, named, True, force)
            wanted.require_programs_ran(proposal.wanted)
            _weigh_losses(context, selection, session.state, proposal, force)
            result = carry_out(session, proposal)
        return _checked_again(result, probe) if probe else result


def _checked_again(result: Result, probe: Probe) -> Result:
    """The settings go back, but a service that they brought down may stay down."""
    was_signalled = any(failure.reason == INTERRUPTED for failure in result.failures)
    if result.exit_code != EXIT_PUT_BACK or was_signalled or not (why := probe.check()):
        return result
    reason = f"it still fails now that the settings are back: {why}"
    return result._replace(failures=(*result.failures, Failure("", "--check", reason, "")))


def _losses(dropped: Sequence[Problem], plan: Plan) -> list[str]:
    """What would be hard to get back, if a variable has been forgotten."""
    losses = [f"{s.knob.name}: {s.hard_to_undo}" for s in plan.steps if s.hard_to_undo]
    return [*map(str, dropped), *losses] if dropped and losses else []


def _weigh_losses(
    context: Context, selection: Selection, state: State, proposal: Proposal, force: bool
) -> None:
    """Warns of forgotten variables. Where nobody can be asked, it refuses a loss that follows."""
    after = proposal.wanted.state
    layers = after.at_next_boot().layers if selection.next_boot else after.layers
    dropped = dropped_variables(state.layers, layers) if selection.names else []
    context.findings.warnings += dropped
    if not (force or context.reporter.can_ask) and (losses := _losses(dropped, proposal.plan)):
        raise RefusedError("\n".join(losses), FORCE_HINT)


def _ask_before_loss(
    context: Context, request: Request, selection: Selection, named: Loaded
) -> None:
    """Asks before the lock is taken, which a person's thinking must not hold."""
    if dropped := dropped_variables(context.read_state().layers, named.stack.layers):
        with writing(context, dry_run=True) as session:
            proposal = switching.proposal(session, request, selection, named, True, force=False)
        losses = _losses(dropped, proposal.plan)
        if losses and not context.reporter.ask(losses):
            raise RefusedError("nothing was written", dropped[0].hint)
        context.look_afresh(reshaped=True)


def confirm(context: Context, no: bool = False) -> Result:
    """Unlike a rollback, `no` can never reach an apply that was confirmed or has been reverted."""
    from tuneprof.commands import boot_unit
    from tuneprof.engine import undo

    with writing(context) as session:
        state = session.state
        if no:
            return undo.revert_unconfirmed(session)
        if (state.fallback or boot_unit.was_late(context.host, state)) and not state.unconfirmed:
            session.save(state._replace(fallback="", missed_boot=False))
            session.note_command("confirm")
            return Result(EXIT_OK, tuple(state.profiles))
        given = session.reason
        reason = f"confirmed by {given.user}: {given.text}" if given else ""
        if state.unconfirmed and session.confirm(reason):
            number = state.unconfirmed.transaction
            session.note_command("confirm", number)
            return Result(EXIT_OK, tuple(state.profiles), transaction=number)
        if state.unconfirmed:
            undo.revert_unconfirmed(session)
            context.reporter.reverted()
        raise RefusedError(
            "nothing is waiting to be confirmed", "`tuneprof history` shows any revert"
        )


def turn_off(context: Context, force: bool = False, dry_run: bool = False) -> Result:
    if not dry_run and context.host.exists(paths.MEASURING):
        store.require_permission(context.host)
        context.host.replace_file(paths.MEASURING, None)  # which ends that command
    with writing(context, reverts=False, dry_run=dry_run) as session:
        request, scope = Request("off", "off", keep_going=True), Scope(None, force, force)
        return change(session, request, wanted.nothing(session.state), scope._replace(is_off=True))
