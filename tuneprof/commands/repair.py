"""repair: writes drifted settings again, from the stored layers. It reads no profile file."""

from __future__ import annotations

from tuneprof.engine import left_out, naming, verify
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Scope
from tuneprof.engine.request import Request
from tuneprof.engine.results import Result
from tuneprof.engine.session import writing
from tuneprof.errors import EXIT_PARTIAL, RefusedError
from tuneprof.host import other_tuner
from tuneprof.journal.history import CHANGE, REPAIR


def repair(
    context: Context, setting: str | None = None, force: bool = False, dry_run: bool = False
) -> Result:
    if not (force or dry_run):
        other_tuner.require_not_tuning(context.host)
    with writing(context, dry_run=dry_run) as writer:
        state = writer.state
        owed = {id for id, record in state.records.items() if record.is_owed}
        if not (state.layers or state.overrides or state.withheld or owed):
            raise RefusedError("there is nothing to repair: no profile is active")
        winning = context.in_force(state)
        chosen = verify.check_all(context, winning, state)
        if setting is not None:
            named = {knob.id for knob in naming.knobs_named(setting, context.registry, state)}
            chosen = [each for each in chosen if each.id in named and each.wanted is not None]
            if not chosen:
                hint = f"see `tuneprof explain {setting}`"
                raise RefusedError(f"no layer or override sets {setting}", hint)
        # What cannot be read or worked out is in the plan too, so that it is not passed over.
        drifted = {each.id for each in chosen if each.status in ("drift", "error")}
        drifted |= {each.id for each in chosen if each.source == "original"}
        retried = [want.left_out for id, want in winning.items() if id in drifted and want.left_out]
        if retried:
            state = state._replace(left_out=left_out.for_a_repair(state.left_out, retried))
            winning = context.in_force(state)
        is_retuning = state.rulings != writer.state.rulings and not state.unconfirmed
        request = Request(
            "repair",
            " ".join(filter(None, ["repair", setting])),
            state.layers,
            state.overrides,
            CHANGE if is_retuning else REPAIR,
            keep_going=True,
            unconfirmed=state.unconfirmed,
        )
        plan = context.plan(winning, state, Scope(drifted, overrules=force))
        result = writer.carry_out(request, plan._replace(in_place=len(chosen) - len(drifted)))
        is_unmended = any(each.status == "drift" for each in result.skipped)
        return result._replace(exit_code=result.exit_code or EXIT_PARTIAL * is_unmended)
