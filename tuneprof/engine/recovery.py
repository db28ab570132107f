"""Undoes a transaction that has crashed, from its intent alone."""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof.engine import abort, intents, records, reporting, signals
from tuneprof.engine.planner import new_record
from tuneprof.engine.readings import read
from tuneprof.engine.results import Recovery
from tuneprof.engine.session import Session
from tuneprof.engine.steps import Step
from tuneprof.journal.history import AUTOMATIC, Change
from tuneprof.journal.state import State, Unfinished
from tuneprof.plugin.registry import Registry


def recover(session: Session, crashed: Unfinished) -> Recovery:
    """Puts back each knob that holds what the transaction wrote, and reports the others."""
    context, journal, state = session.context, session.journal, session.state
    recorded, boot_id = journal.intent(crashed.transaction)
    recorded = intents.renamed(recorded, context.host)
    steps = intents.steps_of(recorded, context.registry, files_only=boot_id != state.boot_id)
    live = {step.knob.id: read(step.knob).value for step in steps}
    ours = {step.knob.id for step in steps if _holds_our_write(step, live[step.knob.id])}
    undoing = ours | set(recorded["undoing"])
    foreign = {
        step.knob.id: step
        for step in steps
        if live[step.knob.id] not in (step.before, None)
        if step.knob.id not in ours and undoing.isdisjoint(step.causes)
    }
    kept = dict(state.records)
    for id, step in foreign.items():
        # With no rule, the kernel's rounding looks like someone else's value: keep the original.
        if not (step.knob.is_exact or step.is_effect):
            kept.setdefault(id, new_record(step.knob, step.before)._replace(read_back=step.after))
    session.state = state._replace(records=kept)

    def reported(change: Change) -> Change:
        if change.setting in foreign:
            note = f"left at {live[change.setting]}, which someone else set"
            return change._replace(state="skipped", note=note)
        if change.setting in stuck:
            return change._replace(state="stuck", note=stuck[change.setting].why)
        return change._replace(state="reverted", note="")

    with signals.deferred(context.host):
        if ours:
            journal.amend(crashed.transaction, {**recorded, "undoing": list(undoing)})
        vanished = _vanished(state, steps, context.registry) if undoing else []
        back = abort.put_back(context, steps, undoing, vanished, spared=foreign)
        stuck = records.stuck(back)
        concerned = {*undoing, *foreign, *stuck}
        changes = [
            reported(change)._replace(side_effects=())
            for change in reporting.planned(steps, {}, AUTOMATIC)
            if change.setting in concerned
        ]
        changes = abort.close(session, crashed.transaction, "recovered", changes, back)
    return Recovery(crashed.transaction, crashed.command, tuple(changes))


def _vanished(state: State, steps: Sequence[Step], registry: Registry) -> list[Step]:
    """A module that is loaded again brings its settings back with their defaults."""
    known = {id: (r.name, r.read_back) for id, r in state.records.items() if r.goal}
    known |= {step.knob.id: (step.knob.name, step.before) for step in steps}
    held = (Step(registry.knob(id, name), value, value) for id, (name, value) in known.items())
    return [step for step in held if not step.knob.action and read(step.knob).value is None]


def _holds_our_write(step: Step, live: str | None) -> bool:
    if live is None or step.before is None or step.after is None or live == step.before:
        return False
    return live == step.after or step.knob.is_part_way(step.before, step.after, live)
