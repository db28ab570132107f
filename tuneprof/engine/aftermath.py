"""What the journal keeps of a transaction: the new state, and what an undo of it needs."""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof.engine import describe, records
from tuneprof.engine.context import Context
from tuneprof.engine.passes import Passes
from tuneprof.engine.request import Request
from tuneprof.journal.history import (
    CHANGE,
    Change,
)
from tuneprof.journal.state import Override, Reason, State, Unconfirmed, boot_clock, unlapsed
from tuneprof.plugin import renaming

# The commands that say nothing of the layers, and so leave the notice of a fallback standing.
_PASSING = (
    "boot",
    "hotplug",
    "repair",
    "set ",
    "unset ",
    "accept ",
    "trial",
    "optimize",
    "bisect",
    "revert",
)


def goal_of(request: Request, old: State, reason: Reason | None) -> State:
    """The state that is aimed at. What is new in it carries the command's reason."""
    overrides = {}
    for id, each in request.overrides.items():
        earlier = old.overrides.get(id)
        if earlier and each == earlier._replace(reason=None) and not reason:
            each = earlier
        elif each != earlier and not each.reason:
            each = each._replace(reason=reason)
        overrides[id] = each
    is_same = request.layers == old.layers
    return old._replace(
        layers=request.layers, overrides=overrides, reason=old.reason if is_same else reason
    )


def state_after(context: Context, old: State, request: Request, passes: Passes) -> State:
    only = passes.plan.scope.only
    failures = {id: f for id, f in old.failures.items() if only is not None and id not in only}
    failures |= {f.setting: f for f in passes.plan.blocked() + describe.failures(passes.outcomes)}
    unconfirmed = request.unconfirmed
    if request.confirm_within is not None:
        unconfirmed = Unconfirmed(None, boot_clock() + request.confirm_within, old.boot_id)
    host, kept = context.host, records.after_execution(passes.records, {})
    return old._replace(
        layers=request.layers,
        overrides=passes.goal.overrides if request.is_unattended else _swept(passes),
        reason=passes.goal.reason,
        fallback=request.fallback or (old.fallback if request.command.startswith(_PASSING) else ""),
        records=kept,
        forced=passes.forced,
        held=_held(context, old, passes),
        namespaces=host.namespaces() if passes.steps or kept or request.layers else old.namespaces,
        interfaces=renaming.survey(host, [*kept, *passes.goal.overrides], old.interfaces),
        failures=failures,
        unconfirmed=unconfirmed,
        serial=old.serial + 1,
    )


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


def replaced(old: State, new: State, changes: Sequence[Change]) -> dict[str, object] | None:
    """What an undo of the transaction needs. None if it only wrote drifted values again."""
    if new.tuning == old.tuning and not any(
        (c.kind, c.state) == (CHANGE, "applied") for c in changes
    ):
        return None
    ids = {
        id for id in old.overrides | new.overrides if old.overrides.get(id) != new.overrides.get(id)
    }
    ids |= {change.setting for change in changes if change.setting in old.overrides}
    layers = {} if new.layers == old.layers else {"layers": old.layers}
    changed = {change.setting for change in changes}
    changed |= {effect.setting for change in changes for effect in change.side_effects}
    goals = {id: record.goal for id, record in new.records.items()}
    unwritten = {
        id: record
        for id, record in old.records.items()
        if record.goal and id not in changed and record.goal != goals.get(id)
    }
    overrides = {id: old.overrides.get(id) for id in ids}
    return {**layers, "overrides": overrides, "unwritten": unwritten, "boot_id": old.boot_id}
