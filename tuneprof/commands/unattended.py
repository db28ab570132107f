"""What is written without a person asking: on hotplug, at a deadline, and to repair drift."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from tuneprof.engine import verify
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Plan, Scope, is_foreign
from tuneprof.engine.readings import Readings
from tuneprof.engine.request import Request
from tuneprof.engine.results import Result, Setting
from tuneprof.engine.session import writing
from tuneprof.engine.transaction import Writer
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
) -> Result:
    arrivals = Arrivals(set(added), set(reloaded), maybe_missed)
    context.host.device_notes.forget([*added, *reloaded])
    if maybe_missed:
        context.host.device_notes.clear()
    with writing(context) as writer:
        state = with_another_try(writer.state)
        winning = context.stored_winning(state)
        records = dict(state.records)
        for id, each in state.overrides.items():
            if each.has_lapsed() and id in records and id in winning:  # so it is mere drift
                records[id] = records[id]._replace(goal=winning[id].goal)
        due = {
            id
            for id, want in winning.items()
            if is_due(want, records.get(id), id in state.failures, arrivals, context.live)
        }
        for id in {*state.records, *state.failures} - winning.keys():
            if id not in state.records or not state.records[id].persistent:
                due.add(id)
        return write_unasked(writer, "hotplug", state, winning, due)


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
    return arrivals.maybe_missed and devices != {""} and live(knob).value == record.original


def check_drift(writer: Writer, winning: Mapping[str, Want], spare: Collection[str]) -> DriftCheck:
    """If the config says so, what has drifted is written again, except for `spare`."""
    context, state = writer.context, with_another_try(writer.state)
    settings = verify.check_all(context, winning, writer.state)
    drifted = [each for each in settings if each.status == "drift"]
    due = [each.id for each in drifted if context.config.repair and each.id not in spare]
    if due:
        wanted = context.stored_winning(state) if state != writer.state else winning
        due = [id for id in due if id not in wanted or _is_mendable(wanted[id])]
    if due:
        write_unasked(writer, "auto-repair", state, wanted, due)
        context.live.clear()
        settings = verify.check_all(context, context.stored_winning(writer.state), writer.state)
    return DriftCheck(drifted, due, settings)


def _is_mendable(want: Want) -> bool:
    return not (want.knob.is_check or want.left_out)


def catch_up(context: Context) -> Result:
    """Extends what is in force to the processes that have started since."""
    with writing(context) as writer:
        for name in {id.partition(":")[0] for id in writer.state.records}:
            if name in context.registry:
                context.registry[name].catch_up()
    return Result(EXIT_OK, ())


def expire(context: Context) -> Result:
    """Reverts an unconfirmed apply whose time has passed, as opening the journal does."""
    reverted = [Result(EXIT_OK, ())]
    context.on_revert = reverted.append
    with writing(context):
        return reverted[-1]


def write_unasked(
    writer: Writer,
    verb: TransactionKind,
    state: State,
    winning: Mapping[str, Want],
    only: Collection[str],
) -> Result:
    plan = writer.context.plan(winning, state, Scope(only))
    return carry_out_unasked(writer, verb, state, plan)


def carry_out_unasked(writer: Writer, verb: TransactionKind, state: State, plan: Plan) -> Result:
    if plan.steps:
        other_tuner.require_not_tuning(writer.context.host)
    request = Request(
        verb,
        verb.removeprefix("auto-"),
        state.layers,
        state.overrides,
        AUTOMATIC,
        keep_going=True,
        unconfirmed=state.unconfirmed,
    )
    return writer.carry_out(request, plan)
