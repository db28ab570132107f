"""What is written without a person asking: on hotplug, at a deadline, and to repair drift."""

from __future__ import annotations

from collections.abc import Collection

from tuneprof.engine import verify
from tuneprof.engine.context import Context
from tuneprof.engine.locking import writing
from tuneprof.engine.planner import Scope
from tuneprof.engine.proposal import Proposal, Request, propose
from tuneprof.engine.readings import Readings, is_foreign
from tuneprof.engine.results import Result, Setting
from tuneprof.engine.session import Session
from tuneprof.engine.transaction import carry_out
from tuneprof.engine.wanted import Wanted, stored, under
from tuneprof.errors import EXIT_OK
from tuneprof.host import other_tuner
from tuneprof.journal.history import AUTOMATIC, TransactionKind
from tuneprof.journal.state import Record, State, lasting
from tuneprof.plugin import Want
from tuneprof.tuples import NamedTuple


class Arrivals(NamedTuple):
    """What the daemon has seen since it last looked."""

    added: Collection[str]  # kernel names of devices, and "subsystem:NAME"
    reloaded: Collection[str]
    maybe_missed: bool  # events were lost, or there are none for what happened
    unseen: Collection[str] = ()  # the devices that may have come while it was not running


class DriftCheck(NamedTuple):
    drifted: list[Setting]
    repaired: list[str]
    settings: list[Setting]  # all of them, after the repair


def with_another_try(state: State) -> State:
    """What has failed only in this boot is still wanted, unlike a line that is left out."""
    return state._replace(left_out=lasting(state.left_out))


def hotplug(
    context: Context,
    added: Collection[str] = (),
    reloaded: Collection[str] = (),
    maybe_missed: bool = False,
    unseen: Collection[str] = (),
) -> Result:
    arrivals = Arrivals(set(added), set(reloaded), maybe_missed, set(unseen))
    context.host.device_notes.forget([*added, *reloaded])
    if maybe_missed:
        context.host.device_notes.clear()
    with writing(context) as session:
        state = with_another_try(session.state)
        wanted = stored(context, state)
        winning, records = wanted.wants, dict(state.records)
        for id in state.lapsed & winning.keys():
            records[id] = records[id]._replace(goal=winning[id].goal)
        due = {
            id
            for id, want in winning.items()
            if is_due(want, records.get(id), id in state.failures, arrivals, context.live)
        }
        for id in {*state.records, *state.failures} - winning.keys():
            if id not in state.records or not state.records[id].persistent:
                due.add(id)
        return carry_out_unasked(session, propose(context, unasked("hotplug"), wanted, Scope(due)))


def is_due(
    want: Want, record: Record | None, has_failed: bool, arrivals: Arrivals, live: Readings
) -> bool:
    """Should hotplug write this knob? Mere drift is not its business."""
    knob = want.knob
    devices = {knob.device, *knob.devices}
    if want.status or knob.is_check or (want.left_out and want.goal is None):
        return False
    if not devices.isdisjoint(arrivals.added):
        return True
    if has_failed:  # its own failed write may be what raised the event
        return False
    if record is None or not devices.isdisjoint(arrivals.reloaded):
        return True
    if record.goal != want.goal:
        return not is_foreign(knob, record, live(knob).value)
    # A device that has come back has the value that it first had.
    is_doubted = arrivals.maybe_missed or not devices.isdisjoint(arrivals.unseen)
    return is_doubted and devices != {""} and live(knob).value == record.original


def check_drift(
    session: Session, wanted: Wanted, settings: list[Setting], spare: Collection[str]
) -> DriftCheck:
    """If the config says so, what has drifted is written again, except for `spare`."""
    context = session.context
    drifted = [setting for setting in settings if setting.status == "drift"]
    due = [setting.id for setting in drifted if context.config.repair and setting.id not in spare]
    if due:
        wanted = under(context, wanted, with_another_try(session.state))
        due = [id for id in due if id not in wanted.wants or _is_mendable(wanted.wants[id])]
    if due:
        carry_out_unasked(session, propose(context, unasked("auto-repair"), wanted, Scope(due)))
        context.live.clear()
        settings = verify.check_all(context, stored(context, session.state).wants, session.state)
    return DriftCheck(drifted, due, settings)


def _is_mendable(want: Want) -> bool:
    return not (want.knob.is_check or want.left_out)


def catch_up(context: Context) -> Result:
    """Extends what is in force to the processes that have started since."""
    with writing(context) as session:
        for name in {id.partition(":")[0] for id in session.state.records}:
            if name in context.registry:
                context.registry[name].catch_up()
    return Result(EXIT_OK, ())


def expire(context: Context) -> Result:
    """Reverts an unconfirmed apply whose time has passed, as opening the journal does."""
    with writing(context) as session:
        return session.reverted or Result(EXIT_OK, ())


def unasked(verb: TransactionKind) -> Request:
    return Request(verb, verb.removeprefix("auto-"), AUTOMATIC, keep_going=True)


def carry_out_unasked(session: Session, proposal: Proposal) -> Result:
    if proposal.plan.steps:
        other_tuner.require_not_tuning(session.context.host)
    return carry_out(session, proposal)
