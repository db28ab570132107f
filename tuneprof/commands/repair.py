"""repair: writes drifted settings again, from the stored layers. It reads no profile file."""

from __future__ import annotations

from tuneprof.engine import naming, verify
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Scope
from tuneprof.engine.request import Request
from tuneprof.engine.results import Result
from tuneprof.engine.session import writing
from tuneprof.errors import EXIT_PARTIAL, RefusedError
from tuneprof.host import other_tuner
from tuneprof.journal.history import REPAIR


def repair(
    context: Context, setting: str | None = None, force: bool = False, dry_run: bool = False
) -> Result:
    if not (force or dry_run):
        other_tuner.require_not_tuning(context.host)
    with writing(context, dry_run=dry_run) as writer:
        state = writer.state
        if not (state.layers or state.overrides or state.withheld):
            raise RefusedError("there is nothing to repair: no profile is active")
        winning = chosen = context.in_force(state)
        if setting is not None:
            named = (knob.id for knob in naming.knobs_named(setting, context.registry, state))
            chosen = {id: winning[id] for id in named if id in winning and winning[id].goal}
            if not chosen:
                hint = f"see `tuneprof explain {setting}`"
                raise RefusedError(f"no layer or override sets {setting}", hint)
        # What cannot be read or worked out is in the plan too, so that it is not passed over.
        found = verify.check(context, chosen, state)
        drifted = {each.id for each in found if each.status in ("drift", "error")}
        request = Request(
            " ".join(filter(None, ["repair", setting])),
            state.layers,
            state.overrides,
            REPAIR,
            keep_going=True,
            unconfirmed=state.unconfirmed,
        )
        plan = context.plan(winning, state, Scope(drifted, overrules=force))
        result = writer.carry_out(request, plan._replace(in_place=len(chosen) - len(drifted)))
        is_unmended = any(each.status == "drift" for each in result.skipped)
        return result._replace(exit_code=result.exit_code or EXIT_PARTIAL * is_unmended)
