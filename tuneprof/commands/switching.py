"""What `plan` shows and `apply` carries out."""

from __future__ import annotations

from tuneprof.commands.stack import (
    Selection,
    read_active,
    read_named,
    require_reversible,
    with_forced,
)
from tuneprof.engine import left_out, wanted
from tuneprof.engine.context import Context, require_whole
from tuneprof.engine.kinds import KINDS
from tuneprof.engine.loading import Loaded
from tuneprof.engine.planner import Scope
from tuneprof.engine.proposal import Proposal, Request, judge, propose
from tuneprof.engine.session import Session
from tuneprof.engine.wanted import Wanted
from tuneprof.errors import Problem, Source
from tuneprof.journal import public
from tuneprof.journal.history import TEMPORARY, TransactionKind
from tuneprof.journal.state import Staged, State
from tuneprof.profile.layer import BOUND, Layers, names_of
from tuneprof.values import Goal


def proposal(
    session: Session,
    request: Request,
    selection: Selection,
    named: Loaded | None,
    may_run: bool,
    force: bool,
) -> Proposal:
    """`named` has the named layers, if they were read before the lock was taken."""
    context, state = session.context, session.state
    if not session.is_preview and (request.verb == "apply" or selection.next_boot):
        session.require_confirmed()
    if selection.next_boot:
        from tuneprof.commands import next_boot

        return next_boot.proposal(session, request, selection, may_run, force)
    if above := state.above_named:
        require_whole(state if context.caller.for_root else public.for_everyone(state))
        named = None
    loaded = named or read_named(context, selection, may_run, above)
    loaded = loaded or read_active(context, selection, state, may_run)
    base = _without_staged(context, state, selection)
    if request.verb == "apply":
        base = base._replace(left_out=left_out.for_an_apply(state.left_out))
    new = wanted.of_stack(context, loaded, base)
    if selection.owned:
        from tuneprof.commands import owned_layer

        owned_layer.require_keepable(selection.owned, new)
    request = request._replace(verb=_verb(request.verb, selection, state, new.state))
    if not (session.is_preview or KINDS[request.verb].runs_while_unconfirmed):
        session.require_confirmed()
    if above or selection.lifetime:
        new = _beside_lifetimes(context, state, new, request, force)
    if request.verb == "end":
        from tuneprof.engine.lifetimes import ending

        context.findings.warnings += new.warnings
        return ending(session, new.state, force=force)
    only = None
    if request.verb != "apply":
        new, only = _within_reach(context, state, new, loaded.stack.fresh)
    if request.verb == "begin":
        request = request._replace(kind=TEMPORARY)
    context.findings.warnings += wanted.contested(context, new)
    made = propose(context, request, new, Scope(only, overrules=force))
    if any(step.goal and step.knob.id.startswith("hugepages:") for step in made.plan.steps):
        from tuneprof.commands.hugepages.findings import crowding
        from tuneprof.commands.recommend import unused_pool

        variables = (pair for p in loaded.stack.profiles for pair in p.variables.items())
        given = {name: entry.value for name, entry in variables if entry.value}
        context.findings.warnings += [
            *unused_pool(context.host, given),
            *crowding(context.host, new),
        ]
    return made


def _without_staged(context: Context, state: State, selection: Selection) -> State:
    """Naming the layers says what the host is to have, also after its next boot."""
    is_bare = not (selection.words() or context.caller.variables)
    if not state.staged.boot_id or selection.lifetime or is_bare:
        return state
    waiting = " ".join(names_of(state.staged.layers)) or "no layer"
    if selection.names:
        message, hint = f"{waiting} no longer waits for the next boot", ""
        state = state._replace(staged=Staged())
    else:
        message = f"the next boot switches to {waiting}, as it was stored"
        hint = "to change that too, give this command with --next-boot"
    context.findings.warn(Problem(Source("--next-boot"), message, hint, "next-boot"))
    return state


def _verb(
    asked: TransactionKind, selection: Selection, before: State, after: State
) -> TransactionKind:
    """The most lasting thing that `--add` or `--remove` changes says what kind of command it is."""

    def differ(old: Layers, new: Layers) -> bool:
        return [layer.meaning for layer in old] != [layer.meaning for layer in new]

    if asked == "apply" or differ(before.layers, after.layers):
        return asked
    is_bound = selection.lifetime and selection.lifetime.kind == BOUND
    if is_bound or differ(before.bindings, after.bindings):
        return "bind"
    if differ(before.temporary.layers, after.temporary.layers) or selection.lifetime:
        return "begin" if selection.add else "end"
    # A layer that has just ended by itself can be removed once more, also while an apply waits.
    return "end" if before.unconfirmed and not selection.add else asked


def _beside_lifetimes(
    context: Context, before: State, loaded: Wanted, request: Request, force: bool
) -> Wanted:
    """Judges now what will be written later, and leaves out the bindings that are waiting."""
    require_reversible(loaded)
    state = loaded.state
    if KINDS[request.verb].runs_while_unconfirmed:  # It must leave the tuning just as it is.
        state = state.with_tuning(before.tuning)
    else:
        state = state._replace(bindings=with_forced(context, loaded, force))
    state = wanted.with_active_units(context.host, state)
    new = wanted.in_force_of(context, wanted.under(context, loaded, state))
    if state.has_temporary and state.layers != before.layers and not request.keep_going:
        forced = _judged_beneath(context, before, new, force)
        new = new._replace(state=state._replace(forced=state.forced | forced))
    return new


def _judged_beneath(context: Context, before: State, new: Wanted, force: bool) -> dict[str, Goal]:
    """A lasting value that temporary tuning covers is written only at that tuning's end."""
    old, lasting = (wanted.in_force(context, state.for_good) for state in (before, new.state))
    covered = {
        id
        for id, want in lasting.wants.items()
        if all(id not in other.wants or other.wants[id].goal != want.goal for other in (old, new))
    }
    return judge(context, lasting, covered, force)


def _within_reach(
    context: Context, state: State, new: Wanted, added: set[str]
) -> tuple[Wanted, set[str]]:
    """`--add` and `--remove` write only what they change, and the added layers' settings."""
    from tuneprof.commands import reach

    old = wanted.stored(context, state)
    omitted = reach.still_left_out(state.left_out, old.layered, new.layered, added)
    if omitted != state.left_out:
        new = wanted.under(context, new, new.state._replace(left_out=omitted))
    return new, reach.settings(old.wants, new.wants, added, state.records, context.live)
