"""`apply --next-boot`: checks and stores layers now, for the boot to put in force."""

from __future__ import annotations

from tuneprof.commands.stack import (
    Selection,
    read_active,
    read_named,
    require_reversible,
    with_forced,
)
from tuneprof.engine import wanted
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Scope
from tuneprof.engine.proposal import Proposal, Request, judge, propose
from tuneprof.engine.session import Session
from tuneprof.errors import Problem, Source, UsageError
from tuneprof.host import daemon_link
from tuneprof.journal.state import Staged, State
from tuneprof.profile.layer import names_of


def proposal(
    session: Session, request: Request, selection: Selection, may_run: bool, force: bool
) -> Proposal:
    """It writes only what must be in place before the boot, such as the kernel's arguments."""
    context, state = session.context, session.state
    # `--add` and `--remove` build on what is waiting already.
    base = state.at_next_boot()._replace(left_out={}).for_good
    loaded = read_named(context, selection, may_run, base.above_named)
    later = wanted.of_stack(context, loaded or read_active(context, selection, base, may_run), base)
    if not session.is_preview:
        wanted.require_programs_ran(later)
    _check_bindings(context, selection, base, later.state)
    require_reversible(later)
    present = [layer.meaning for layer in state.bindings]
    rebound = [e for e in with_forced(context, later, force) if e.meaning not in present]
    forced = judge(context, wanted.in_force_of(context, later), None, force)
    layers = (*later.state.layers, *rebound)
    staged = Staged(layers, state.boot_id, forced, session.reason)
    if [layer.meaning for layer in layers] == [layer.meaning for layer in state.layers]:
        staged = Staged()  # The next boot has them anyway.
    elif staged[:3] == state.staged[:3]:
        staged = state.staged
    else:
        context.findings.warnings += _without_boot_unit(context)
    before, after = (
        wanted.stored(context, state),
        wanted.stored(context, state._replace(staged=staged)),
    )
    due = {id for w in (before, after) for id, want in w.wants.items() if want.knob.waits_for_boot}
    after = after._replace(warnings=later.warnings)
    return propose(context, request._replace(verb="stage"), after, Scope(due, overrules=force))


def _check_bindings(context: Context, selection: Selection, before: State, after: State) -> None:
    for name in set(names_of(before.bindings)) - set(names_of(after.bindings)):
        if not selection.names:
            hint = "remove it without --next-boot"
            raise UsageError(f"{name} is bound to a service, so no boot switches it off", hint)
        message = f"{name} will be a lasting layer, and no longer bound"
        hint = f"`--add {name} --next-boot` keeps it bound"
        context.findings.warn(Problem(Source("--next-boot"), message, hint, "next-boot"))


def _without_boot_unit(context: Context) -> list[Problem]:
    if daemon_link.is_enabled(context.host, daemon_link.BOOT_UNIT):
        return []
    message = "the boot unit is not enabled, so nothing puts these layers in force"
    return [Problem(Source("--next-boot"), message, "run `tuneprof install`", "next-boot")]
