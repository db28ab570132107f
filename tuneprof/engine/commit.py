"""What the journal keeps of a transaction: the new state, and what an undo of it needs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from tuneprof.engine import left_out, records, reporting
from tuneprof.engine.context import Context
from tuneprof.engine.kinds import KINDS
from tuneprof.engine.passes import Passes
from tuneprof.engine.proposal import Request
from tuneprof.engine.wanted import in_force
from tuneprof.journal.history import (
    CHANGE,
    Change,
)
from tuneprof.journal.state import (
    Failure,
    LeftOut,
    Override,
    Reason,
    Replaced,
    State,
    Unconfirmed,
    boot_clock,
    unlapsed,
)
from tuneprof.plugin import Want, renaming
from tuneprof.values import Goal

T = TypeVar("T")


def goal_of(target: State, old: State, reason: Reason | None) -> State:
    """The state that is aimed at. What is new in it carries the command's reason."""
    overrides = {}
    for id, each in target.overrides.items():
        earlier = old.overrides.get(id)
        if earlier and each == earlier._replace(reason=None) and not reason:
            each = earlier
        elif each != earlier and not each.reason:
            each = each._replace(reason=reason)
        overrides[id] = each
    temporary, bound = target.temporary, {layer.lifetime.unit for layer in target.bindings}
    started = [unit for unit in temporary.started if unit in bound]
    boot_id = old.boot_id if started or temporary.leases else ""
    return old._replace(
        layers=target.layers,
        overrides=overrides,
        bindings=target.bindings,
        staged=target.staged,
        temporary=temporary._replace(started=started, boot_id=boot_id),
        reason=old.reason if target.layers == old.layers else reason,
        forced=target.forced,
        left_out=target.left_out if target.is_tuned else {},
    )


def state_after(context: Context, old: State, request: Request, passes: Passes) -> State:
    only = passes.plan.scope.only
    failures = {id: f for id, f in old.failures.items() if only is not None and id not in only}
    failed = passes.plan.blocked() + reporting.failures(passes.outcomes)
    failures |= {failure.setting: failure for failure in failed}
    kind, layers = KINDS[request.verb], passes.goal.layers
    unconfirmed = old.unconfirmed if kind.runs_while_unconfirmed else None
    if request.confirm_within is not None:
        unconfirmed = Unconfirmed(None, boot_clock() + request.confirm_within, old.boot_id)
    host, kept = context.host, records.after_execution(passes.records, {})
    forced, for_now = _forced(context, passes)
    tried = {*old.temporary.returning, *((only or ()) if request.verb == "end" else ())}
    for skip in passes.plan.skipped:
        if skip.knob.id in tried and skip.status == "dormant":
            failures[skip.knob.id] = Failure(skip.knob.id, skip.knob.name, skip.why, skip.source)
    returning = sorted(id for id in tried if id in failures or (id in kept and kept[id].is_owed))
    is_awaited = (bool(kept) or request.verb == "end") and request.verb not in ("boot", "fallback")
    return old._replace(
        layers=layers,
        bindings=passes.goal.bindings,
        staged=passes.goal.staged,
        temporary=passes.goal.temporary._replace(forced=for_now, returning=returning, ends=[]),
        overrides=passes.goal.overrides if request.is_unattended else _swept(passes),
        reason=passes.goal.reason,
        fallback=request.fallback or ("" if kind.ends_fallback else old.fallback),
        records=kept,
        forced=forced,
        left_out=_left_out(old, request, passes, failed),
        missed_boot=old.missed_boot and is_awaited,
        held=_held(context, old, passes),
        namespaces=host.namespaces() if passes.steps or kept or layers else old.namespaces,
        interfaces=renaming.survey(
            host, [*kept, *passes.goal.overrides_now, *passes.goal.overrides], old.interfaces
        ),
        failures=failures,
        unconfirmed=unconfirmed,
        serial=old.serial + 1,
        # A journal that was rebuilt from the public copy is whole once it has other layers.
        withheld=old.withheld and layers == old.layers,
        hidden={},
    )


def _forced(context: Context, passes: Passes) -> tuple[dict[str, Goal], dict[str, Goal]]:
    """What is forced for good, even where temporary tuning covers it; and what only for now."""
    goal, standing = passes.goal, passes.forced
    if not (goal.has_temporary and (standing or goal.forced)):
        return standing, {}
    wants = in_force(context, goal.for_good).wants
    lasting = {
        id: value
        for id, value in (*goal.forced.items(), *standing.items())
        if (
            wants[id].asked.goal == value
            if id in wants
            else standing.get(id) == goal.forced.get(id)
        )
    }
    return lasting, {id: value for id, value in standing.items() if lasting.get(id) != value}


def _left_out(
    old: State, request: Request, passes: Passes, failed: Sequence[Failure]
) -> dict[str, LeftOut]:
    only, goal = passes.plan.scope.only, passes.goal
    untried = {
        id: entry
        for id, entry in old.left_out.items()
        if not entry.lasts and only is not None and id not in only
    }
    # A line that failed the check is held for as long as its override lasts.
    standing = {
        id: entry
        for id, entry in goal.left_out.items()
        if entry.extent != "check" or id in goal.overrides
    }
    wants = passes.plan.wants
    refused = {skip.knob.id for skip in passes.plan.skipped if skip.status == "refused"}
    ids = {id for id in (f.setting for f in failed) if id in refused or id in passes.outcomes}
    lasting = ids if KINDS[request.verb].chooses_layers else ids & _tried_again(old, wants)
    failures = (failure for failure in failed if failure.setting in ids)
    return untried | standing | left_out.of_failures(failures, wants, passes.records, lasting)


def _tried_again(old: State, wants: Mapping[str, Want]) -> set[str]:
    return {
        id for id, want in left_out.masked(wants, old.rulings.left_out).items() if want.left_out
    }


def _swept(passes: Passes) -> dict[str, Override]:
    """Without the lapsed overrides whose values have been replaced."""
    overrides = passes.goal.overrides
    standing = {
        id: each
        for id, each in overrides.items()
        if id in passes.records and passes.records[id].goal == each.goal
    }
    return unlapsed(overrides) | standing


def _held(context: Context, old: State, passes: Passes) -> dict[str, str]:
    """Nothing keeps such a value in place, but `verify` says if it moves."""
    found = {}
    for id, override in passes.goal.overrides.items():
        if override.goal is None:
            is_as_before = id not in passes.outcomes and old.overrides.get(id) == override
            value = old.held.get(id) if is_as_before else None
            knob = context.registry.knob(id, override.name)
            if (value := value or context.live(knob).value) is not None:
                found[id] = value
    return found


def replaced(
    old: State, new: State, changes: Sequence[Change], brought: Collection[str]
) -> Replaced | None:
    """What an undo of the transaction needs. None if it only wrote drifted values again."""
    if (new.tuning, new.rulings) == (old.tuning, old.rulings) and not any(
        (c.kind, c.state) == (CHANGE, "applied") for c in changes
    ):
        return None
    ids = set(_displaced(old.overrides, new.overrides))
    ids |= {change.setting for change in changes if change.setting in old.overrides}
    changed = {change.setting for change in changes}
    changed |= {effect.setting for change in changes for effect in change.side_effects}
    goals = {id: record.goal for id, record in new.records.items()}
    unwritten = {
        id: record
        for id, record in old.records.items()
        if record.goal and id not in changed and record.goal != goals.get(id)
    }
    return Replaced(
        None if new.layers == old.layers else old.layers,
        {id: old.overrides.get(id) for id in ids},
        unwritten,
        old.boot_id,
        _displaced(old.forced, new.forced),
        _displaced(old.left_out, new.left_out),
        sorted(brought),
        bindings=None if new.bindings == old.bindings else old.bindings,
        staged=None if new.staged == old.staged else old.staged,
    )


def _displaced(old: Mapping[str, T], new: Mapping[str, T]) -> dict[str, T | None]:
    """The old entries that have changed, and None for each new one."""
    return {id: old.get(id) for id in {**old, **new} if old.get(id) != new.get(id)}
