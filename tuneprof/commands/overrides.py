"""set and unset."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from tuneprof import paths, times
from tuneprof.commands.stack import why_irreversible
from tuneprof.engine import left_out, naming
from tuneprof.engine.context import Context
from tuneprof.engine.locking import writing
from tuneprof.engine.planner import Scope
from tuneprof.engine.proposal import Request
from tuneprof.engine.readings import read
from tuneprof.engine.results import Result
from tuneprof.engine.session import Session
from tuneprof.engine.transaction import carry_out, change
from tuneprof.engine.undo_changes import refuse_foreign
from tuneprof.engine.wanted import contested, in_force
from tuneprof.errors import BadValueError, RefusedError, UsageError, quoted
from tuneprof.journal import store
from tuneprof.journal.history import TEMPORARY
from tuneprof.journal.state import Override, State
from tuneprof.plugin import Dormant, Knob, is_glob
from tuneprof.profile.text import unquote
from tuneprof.values import Goal


def set_override(
    context: Context,
    assignment: str,
    duration: float | None = None,
    until: str | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> Result:
    setting, has_value, text = (part.strip() for part in assignment.partition("="))
    if not (setting and has_value):
        raise UsageError(f"{quoted(assignment)} is not SETTING=VALUE", "try vm.swappiness=10")
    end = None if (duration, until) == (None, None) else times.end_of(duration, until)
    if not dry_run:
        store.require_permission(context.host)
        if end and not context.host.wake_daemon():
            raise RefusedError(
                "no daemon is running to keep the deadline", "start tuneprof.service"
            )
    if not context.host.exists(paths.JOURNAL):
        meant(context, setting, text)  # so that a bad value does not even leave a journal
    with writing(context, dry_run=dry_run) as session:
        request = Request("set", f"set {setting}={text}")
        if end:
            new = {id: row._replace(until=end) for id, row in meant(context, setting, text).items()}
            state = _with_timed(context, session.state, new)
            request = Request("begin", f"{request.command} --until {times.stored(end)}", TEMPORARY)
        else:
            session.require_confirmed()
            state = session.state.with_overrides(new := meant(context, setting, text))
        wanted = in_force(context, state)
        context.findings.warnings += contested(context, wanted, list(new))
        return change(session, request, wanted, Scope(new, overrules=force))


def _with_timed(context: Context, state: State, new: Mapping[str, Override]) -> State:
    for id, override in new.items():
        if why := why_irreversible(context.registry.knob(id, override.name), override.goal):
            raise RefusedError(f"{override.name} {why}", "set it without --for or --until")
    overrides = {**state.temporary.overrides, **new}
    return state._replace(temporary=state.temporary._replace(overrides=overrides))


def meant(context: Context, setting: str, text: str) -> dict[str, Override]:
    knobs = naming.required_knobs(setting, context.registry)
    goals = _goals(context, knobs, unquote(text), skip_lacking=is_glob(setting))
    return {
        knob.id: Override(knob.name, goal, "set", knob.is_private(), context.caller.reason)
        for knob, goal in goals
    }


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


def unset_override(
    context: Context, setting: str, force: bool = False, dry_run: bool = False
) -> Result:
    with writing(context, dry_run=dry_run) as session:
        state = session.state
        named = naming.knobs_named(setting, context.registry, state)
        if timed := {knob.id for knob in named} & state.temporary.overrides.keys():
            return _end_early(session, timed, force)
        session.require_confirmed()
        dropped = {knob.id for knob in named if knob.id in state.overrides}
        if not dropped:
            raise RefusedError(f"{setting} has no override", "`tuneprof status` lists them")
        overrides = {id: each for id, each in state.overrides.items() if id not in dropped}
        trusted = left_out.after_unset(state.left_out, dropped)
        wanted = in_force(context, state._replace(overrides=overrides, left_out=trusted))
        for knob in () if force else named:
            if knob.id in dropped and (want := wanted.wants.get(knob.id)):
                refuse_foreign(session, knob, want.goal, was_written=knob.id in state.held)
        request = Request("unset", f"unset {setting}")
        return change(session, request, wanted, Scope(dropped, force, force))


def _end_early(session: Session, ids: Collection[str], force: bool) -> Result:
    """A lasting override beneath one of these stays, as it would at the end of its time."""
    from tuneprof.engine.lifetimes import ending

    temporary = session.state.temporary
    kept = {id: override for id, override in temporary.overrides.items() if id not in ids}
    target = session.state._replace(temporary=temporary._replace(overrides=kept))
    return carry_out(session, ending(session, target, force=force))
