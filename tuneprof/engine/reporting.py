"""Turns a plan's steps, and their outcomes, into the changes that are reported. Pure."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from tuneprof.engine.describe import setting, shown, taken_as
from tuneprof.engine.executor import FAILED, UNTOUCHED, WRITTEN, Outcome
from tuneprof.engine.planner import SkippedSetting
from tuneprof.engine.results import Setting
from tuneprof.engine.steps import Step
from tuneprof.journal.history import (
    ACTION,
    AUTOMATIC,
    ONE_WAY,
    REPAIR,
    UNDO,
    Change,
    ChangeKind,
    ChangeState,
    SideEffect,
)
from tuneprof.journal.state import Failure, Record
from tuneprof.plugin import Want


def skipped(skip: SkippedSetting) -> Setting:
    return setting(skip.knob, skip.status, skip.wanted, skip.found, skip.source, skip.why)


def _kind(step: Step, record: Record | None, default: ChangeKind, has_lapsed: bool) -> ChangeKind:
    if step.knob.action:
        return ACTION
    if step.knob.is_final(step.after or ""):
        return ONE_WAY
    if step.knob.companion:
        return AUTOMATIC
    if default != UNDO and record and record.goal == step.goal:
        return REPAIR
    if has_lapsed and default in (REPAIR, AUTOMATIC):
        return REPAIR
    return AUTOMATIC if default == REPAIR else default  # as the daemon would have made it


def planned(
    steps: Sequence[Step],
    records: Mapping[str, Record],
    kind: ChangeKind,
    wants: Mapping[str, Want] = {},
    lapsed: Collection[str] = (),
) -> list[Change]:
    """A change for each write, with the existing knobs that it may disturb."""
    effects: dict[str, list[SideEffect]] = {}
    owners: dict[str, str] = {}
    for step in steps:
        id = step.knob.id
        owners[id] = owners.get(step.causes[0], id) if step.is_effect else id
        if step.is_effect:
            effects.setdefault(owners[id], []).append(
                SideEffect(id, step.knob.name, step.before, step.after)
            )
    changes = []
    for step in steps:
        if not step.is_effect:
            knob = step.knob
            before = step.before if step.effective is None else step.effective
            remark = knob.remark(step.after or "")
            change = Change(
                knob.id,
                knob.name,
                before,
                step.after,
                step.source,
                shown(knob, before),
                shown(knob, step.after),
                _kind(step, records.get(knob.id), kind, knob.id in lapsed),
                note="; ".join(filter(None, (step.hard_to_undo, remark, knob.lag))),
                hard_to_undo=bool(step.hard_to_undo),
                side_effects=tuple(effects.get(knob.id, ())),
                layer=wants[knob.id].layer if step.goal and knob.id in wants else "",
            )
            changes.append(change)
    return changes


def executed(changes: Sequence[Change], outcomes: Mapping[str, Outcome]) -> list[Change]:
    """The changes that were reached, with what the kernel really took and what else moved."""
    return [_executed(each, outcomes) for each in changes if each.setting in outcomes]


def _executed(change: Change, outcomes: Mapping[str, Outcome]) -> Change:
    outcome = outcomes[change.setting]
    effects = tuple(
        effect._replace(after=outcomes[effect.setting].now)
        for effect in change.side_effects
        if effect.setting in outcomes and outcomes[effect.setting].now != effect.before
    )
    if outcome.state not in (WRITTEN, UNTOUCHED):
        state: ChangeState = "failed" if outcome.state == FAILED else "skipped"
        return change._replace(state=state, note=outcome.why, side_effects=effects)
    change = change._replace(state="applied", side_effects=effects)
    if outcome.now is None or outcome.now == change.after:
        return change
    taken = change._replace(after=outcome.now, after_text=shown(outcome.step.knob, outcome.now))
    if outcome.state == UNTOUCHED or outcome.step.knob.kind.is_near(
        change.after or "", outcome.now
    ):
        return taken
    note = taken_as(outcome.step.knob, change.after or "", outcome.found, outcome.now)
    return taken._replace(asked=change.after, note=note)


def reverted(changes: Sequence[Change], stuck: Mapping[str, Outcome]) -> list[Change]:
    def state_of(change: Change) -> ChangeState:
        if change.setting in stuck or (change.kind, change.state) == (ACTION, "applied"):
            return "stuck"
        return "reverted" if change.state == "applied" else change.state

    return [change._replace(state=state_of(change), side_effects=()) for change in changes]


def failures(outcomes: Mapping[str, Outcome], verb: str = "set it to") -> list[Failure]:
    return [
        Failure(
            id,
            outcome.step.knob.name,
            f"could not {verb} {shown(outcome.step.knob, outcome.step.after)}: {outcome.why}",
            outcome.step.source,
        )
        for id, outcome in outcomes.items()
        if outcome.state == FAILED
    ]
