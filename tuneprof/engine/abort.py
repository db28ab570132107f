"""The one way to give a transaction up: after a failure, after a crash, or after a benchmark."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from tuneprof.engine import audit_trail, executor, records, reporting
from tuneprof.engine.context import Context
from tuneprof.engine.executor import UNTOUCHED, Outcome
from tuneprof.engine.session import Session
from tuneprof.engine.steps import Step, may_reshape
from tuneprof.journal.history import Change, TransactionState
from tuneprof.journal.state import Failure
from tuneprof.plugin import renaming


def put_back(
    context: Context,
    steps: Sequence[Step],
    written: Collection[str],
    bystanders: Iterable[Step] = (),
    spared: Collection[str] = (),
) -> dict[str, Outcome]:
    """Restores what was written, and what that has disturbed.

    A module that comes or goes may reset anything, so then the `bystanders` are restored too.
    """
    touched = [step for step in executor.touched_by(steps, written) if step.knob.id not in spared]
    back = executor.put_back(touched)
    if may_reshape(touched):
        context.look_afresh(reshaped=True)
        ids, stuck = {step.knob.id for step in touched}, records.stuck(back)
        again = [step for step in bystanders if step.knob.id not in ids]
        again += [step for step in touched if step.knob.id not in stuck]
        back |= {id: o for id, o in executor.put_back(again).items() if o.state != UNTOUCHED}
    return back


def not_back(back: Mapping[str, Outcome]) -> list[Failure]:
    return reporting.failures(records.stuck(back), "put it back to")


def close(
    session: Session,
    transaction: int,
    outcome: TransactionState,
    changes: Sequence[Change],
    back: Mapping[str, Outcome],
) -> list[Change]:
    """Ends the transaction with the layers as they were, and returns its numbered changes.

    A knob that would not go back keeps its original, so that `off` can try again.
    """
    host, old = session.context.host, session.state
    session.state = old._replace(
        records=records.after_put_back(old.records, back),
        failures=old.failures | {failure.setting: failure for failure in not_back(back)},
        interfaces=renaming.survey(host, [*old.records, *back, *old.overrides], old.interfaces),
        unfinished=None,
        serial=old.serial + 1,
    )
    rows = [(change, None) for change in changes]
    journal, timeline = session.journal, session.timeline()
    audit_trail.end_command(timeline, outcome, changes)
    numbered = journal.finish(transaction, outcome, session.state, rows, periods=timeline.changed)
    session.publish(session.state)
    return numbered
