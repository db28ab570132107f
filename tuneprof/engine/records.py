"""What the journal's records become, given what the executor did. Pure."""

from __future__ import annotations

from collections.abc import Mapping

from tuneprof.engine.executor import FAILED, GONE, UNSUPPORTED, WRITTEN, Outcome
from tuneprof.engine.planner import new_record
from tuneprof.engine.readings import is_foreign
from tuneprof.journal.state import Record


def after_execution(
    records: Mapping[str, Record], outcomes: Mapping[str, Outcome]
) -> dict[str, Record]:
    updated = dict(records)
    for id, outcome in outcomes.items():  # Causes come first.
        step = outcome.step
        if step.optional and id not in updated:
            continue
        record = updated.get(id) or new_record(step.knob, step.before)
        written = [
            cause
            for cause in step.causes
            if cause in outcomes and outcomes[cause].state in (WRITTEN, FAILED)
        ]
        if written:
            causes = tuple(
                cause
                for cause in dict.fromkeys([*record.causes, *written])
                if _is_changed(updated.get(cause))
            )
            if not causes and id not in updated and outcome.state != WRITTEN:
                continue  # It came after its cause was tuned, so it has no earlier value.
            moved = outcome.found if _was_moved(record, outcome) else record.unmanaged
            record = record._replace(causes=causes, unmanaged=moved if causes else record.original)
        updated[id] = _after_step(record, outcome)
    return _still_needed(updated, outcomes)


def _was_moved(record: Record, outcome: Outcome) -> bool:
    """Tell whether its causes moved the knob as they would have with no layer wanting it."""
    found, step = outcome.found, outcome.step
    if found is None or record.unmanaged is None:
        return found != step.before
    return found != step.before and step.knob.would_move(record.unmanaged, found)


def _after_step(record: Record, outcome: Outcome) -> Record:
    step = outcome.step
    if step.optional:
        return record
    if outcome.state == FAILED:
        read_back = record.read_back if outcome.now == step.before else outcome.now
        return record._replace(read_back=read_back, asked=None)
    record = record._replace(name=step.knob.name, goal=step.goal, source=step.source)
    if outcome.state == UNSUPPORTED:
        return record._replace(unsupported=outcome.why)
    if outcome.state == GONE:
        return record._replace(read_back=None, asked=None)
    if step.own is not None:
        return record._replace(read_back=step.own, asked=None, own=None)
    if outcome.state == WRITTEN:
        # A stand-in is as near to the original as the kernel goes, so nothing more is owed.
        read_back = outcome.now if step.goal else step.after
        return record._replace(read_back=read_back, asked=step.after, own=None)
    return record._replace(read_back=outcome.now, asked=outcome.now)


def _is_changed(record: Record | None) -> bool:
    return record is not None and record.read_back not in (record.unmanaged, None)


def _still_needed(records: dict[str, Record], outcomes: Mapping[str, Outcome]) -> dict[str, Record]:
    kept = {}
    for id, record in records.items():
        if record.causes:
            # Someone else may have taken a cause over, and its side effects with it.
            causes = tuple(cause for cause in record.causes if _is_changed(records.get(cause)))
            record = record._replace(causes=causes)
        if record.goal or record.causes or _is_still_changed(record, outcomes.get(id)):
            kept[id] = record
    return kept


def _is_still_changed(record: Record, outcome: Outcome | None) -> bool:
    is_taken_over = (
        outcome and outcome.step.optional and is_foreign(outcome.step.knob, record, outcome.now)
    )
    return _is_changed(record) and not is_taken_over


def stuck(back: Mapping[str, Outcome]) -> dict[str, Outcome]:
    return {id: outcome for id, outcome in back.items() if outcome.state in (FAILED, UNSUPPORTED)}


def after_put_back(records: Mapping[str, Record], back: Mapping[str, Outcome]) -> dict[str, Record]:
    """Keep the records, and add the original of each knob that would not go back, for `off`."""
    updated = dict(records)
    for id, outcome in stuck(back).items():
        record = records.get(id) or new_record(outcome.step.knob, outcome.step.after)
        updated[id] = record._replace(read_back=outcome.now, asked=None)
    return updated
