"""The one place where settings are written."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Final, Literal

from tuneprof.engine.readings import read
from tuneprof.engine.steps import Step, in_order
from tuneprof.errors import reason_of
from tuneprof.plugin import Absent, Dormant, Unsupported
from tuneprof.tuples import NamedTuple

WRITTEN: Final = "written"
UNTOUCHED: Final = "untouched"
UNSUPPORTED: Final = "unsupported"  # only the write revealed it
GONE: Final = "gone"
FAILED: Final = "failed"


class Outcome(NamedTuple):
    step: Step
    state: Literal["written", "untouched", "unsupported", "gone", "failed"]
    found: str | None  # once its causes were written, and before its own write
    now: str | None
    why: str = ""


def execute(
    steps: Sequence[Step],
    keep_going: bool,
    should_stop: Callable[[], bool] = lambda: False,
    reread: bool = False,
    into: dict[str, Outcome] | None = None,
) -> dict[str, Outcome]:
    """Take the steps, and return their outcomes. Steps that were not reached have none.

    Each write is noted in `into` before it is made, so that an exception cannot hide it.
    """
    outcomes = {} if into is None else into
    tried: set[str] = set()
    for _, group in groupby(steps, key=lambda step: step.knob.batch or step.knob.id):
        if should_stop():
            break
        due = []
        for step in group:
            found = step.before
            if reread or not tried.isdisjoint(step.causes):
                found = read(step.knob).value
            outcomes[step.knob.id] = outcome = _without_writing(step, found, reread)
            missed = [outcomes[id] for id in step.needs if id in outcomes and _missed(outcomes[id])]
            if outcome.state == WRITTEN and missed:
                why = f"it is unsafe without the change to {missed[0].step.knob.name}"
                outcomes[step.knob.id] = _failed(outcome, found, why)
                if not keep_going:
                    return outcomes
            elif outcome.state == WRITTEN:
                due.append(outcome)
        results = _write(due) if due else []
        for outcome in results:
            outcomes[outcome.step.knob.id] = outcome
            tried.add(outcome.step.knob.id)
        failed = [outcome for outcome in results if outcome.state == FAILED]
        if has_failed(failed) and not keep_going:
            break
        if failed and not reread:  # A refused write may have changed part of the value.
            refused = [outcome.step._replace(before=outcome.found) for outcome in failed]
            for id, back in put_back(refused).items():
                outcomes[id] = outcomes[id]._replace(now=back.now)
    return outcomes


def has_failed(outcomes: Iterable[Outcome]) -> bool:
    """Tell whether a step failed in a way that undoes a command which does not keep going."""
    return any(outcome.state == FAILED and not outcome.step.is_owed for outcome in outcomes)


def _missed(outcome: Outcome) -> bool:
    return outcome.state in (FAILED, UNSUPPORTED)


def _without_writing(step: Step, found: str | None, reread: bool) -> Outcome:
    """Return the step's outcome so far, in which WRITTEN means that a write is still due."""
    if found is None and not step.knob.action:
        return Outcome(step, GONE, None, None, "it does not exist now")
    stands = (
        step.yields
        and found is not None
        and found != step.before
        and step.knob.would_move(step.after or found, found)
        and (step.goal is None or step.knob.kind.meets(step.goal, found))
    )
    # A file can hold the right word while something else is in force.
    may_be_stale = not (reread or step.is_effect or step.knob.lag)
    is_stale = may_be_stale and step.effective not in (None, found)
    is_due = step.after is not None and not stands and (step.after != found or is_stale)
    return Outcome(step, WRITTEN if is_due else UNTOUCHED, found, found)


def _write(due: list[Outcome]) -> list[Outcome]:
    try:
        due[0].step.knob.write_batch(
            {outcome.step.knob: outcome.step.after or "" for outcome in due}
        )
    except (Absent, Dormant) as why:
        return [outcome._replace(state=GONE, why=str(why)) for outcome in due]
    except Unsupported as why:
        return _unsupported(due, str(why))
    except Exception as error:  # Even a plugin's bug must end in a put-back.
        why_not = reason_of(error) if isinstance(error, OSError) else repr(error)
        results = [_after_error(outcome, why_not) for outcome in due]
        if len(due) > 1 and any(outcome.state != WRITTEN for outcome in results):
            return results
        return [_failed(outcome, outcome.now, why_not) for outcome in results]
    return [_read_back(outcome) for outcome in due]


def _unsupported(due: list[Outcome], why: str) -> list[Outcome]:
    """Put back any part of the write that the driver took before it gave up."""
    moved = {
        outcome.step.knob: outcome.found
        for outcome in due
        if outcome.found is not None and read(outcome.step.knob).value not in (outcome.found, None)
    }
    if moved:
        with contextlib.suppress(Exception):  # The reading below shows whether it worked.
            due[0].step.knob.write_batch(moved)
    outcomes = []
    for outcome in due:
        now = read(outcome.step.knob).value if outcome.step.knob in moved else outcome.found
        is_back = now == outcome.found
        outcomes.append(
            outcome._replace(state=UNSUPPORTED, why=why) if is_back else _failed(outcome, now, why)
        )
    return outcomes


def _after_error(outcome: Outcome, why: str) -> Outcome:
    """Find out whether a failed batch has set this knob all the same."""
    reading = read(outcome.step.knob)
    if (
        not reading.status
        and reading.value == outcome.step.after
        and reading.effective in (None, reading.value)
    ):
        return outcome._replace(now=reading.value)
    return _failed(outcome, reading.value, why)


def _read_back(outcome: Outcome) -> Outcome:
    step = outcome.step
    if step.knob.action:
        return outcome
    reading = read(step.knob)
    if reading.value is None:
        if reading.status == "error":
            return _failed(outcome, None, reading.why)
        return outcome._replace(state=GONE, now=None, why=reading.why)
    # The kernel may round a wanted value, but it once held the value that is being restored.
    if reading.value == step.after or (
        step.knob.took(outcome.found, step.after or "", reading.value)
        if step.goal
        else reading.value in step.knob.stand_ins(step.after or "")
    ):
        return outcome._replace(now=reading.value)
    why = f"the write was accepted, but it reads {step.knob.kind.show(reading.value)}"
    return _failed(outcome, reading.value, why)


def _failed(outcome: Outcome, now: str | None, why: str) -> Outcome:
    return outcome._replace(state=UNTOUCHED if outcome.step.optional else FAILED, now=now, why=why)


def attempted(outcomes: Mapping[str, Outcome]) -> list[str]:
    """Return the knobs to put back. A refused write may have changed part of the value."""
    return [id for id, outcome in outcomes.items() if outcome.state in (WRITTEN, FAILED)]


def touched_by(steps: Iterable[Step], written: Collection[str]) -> list[Step]:
    """Return the steps that were written, and those that writing or undoing them may disturb."""
    reached = set(written)
    for step in steps:  # Causes come first.
        if not reached.isdisjoint(step.causes):
            reached.add(step.knob.id)
    return [step for step in steps if step.knob.id in reached]


def put_back(steps: Sequence[Step]) -> dict[str, Outcome]:
    """Return each knob to its value before the step, and read it back."""
    return execute(reversal(steps), keep_going=True, reread=True)


def reversal(steps: Sequence[Step]) -> list[Step]:
    needed_by: dict[str, tuple[str, ...]] = {}
    for step in steps:
        for id in step.needs:
            needed_by[id] = (*needed_by.get(id, ()), step.knob.id)
    reverse = [
        Step(
            step.knob,
            step.after,
            step.before,
            causes=step.causes,
            needs=needed_by.get(step.knob.id, ()),
        )
        for step in reversed(steps)
        if step.before is not None
    ]
    return in_order(reverse)
