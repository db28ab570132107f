"""What is written without a person asking: on hotplug, at a deadline, and to repair drift."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from tuneprof.config import Config
from tuneprof.engine import verify
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Scope, is_foreign
from tuneprof.engine.readings import Readings
from tuneprof.engine.request import Request
from tuneprof.engine.results import Result, Setting
from tuneprof.engine.session import writing
from tuneprof.engine.transaction import Writer
from tuneprof.errors import (
    EXIT_OK,
    ProfileError,
)
from tuneprof.host import other_tuner
from tuneprof.journal.history import AUTOMATIC
from tuneprof.journal.state import Record, State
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


def tolerate_bad_config(context: Context) -> None:
    """A mistake in the config must not leave the host untuned."""
    try:
        context.config  # noqa: B018
    except ProfileError as error:
        context.config = Config()
        for problem in error.problems:
            context.findings.warn(problem._replace(hint="the defaults are used"))


def hotplug(
    context: Context,
    added: Collection[str] = (),
    reloaded: Collection[str] = (),
    maybe_missed: bool = False,
) -> Result:
    tolerate_bad_config(context)
    arrivals = Arrivals(set(added), set(reloaded), maybe_missed)
    context.host.device_notes.forget([*added, *reloaded])
    if maybe_missed:
        context.host.device_notes.clear()
    with writing(context) as writer:
        state = writer.state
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
    if want.status or knob.is_check:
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
    context, state = writer.context, writer.state
    settings = verify.check(context, winning, state)
    drifted = [each for each in settings if each.status == "drift"]
    mendable = (each.id for each in drifted if not winning[each.id].knob.is_check)
    due = [id for id in mendable if context.config.repair and id not in spare]
    if due:
        write_unasked(writer, "repair", state, winning, due)
        context.live.clear()
        settings = verify.check(context, winning, writer.state)
    return DriftCheck(drifted, due, settings)


def catch_up(context: Context) -> Result:
    """Extends what is in force to the processes that have started since."""
    with writing(context) as writer:
        for name in {id.partition(":")[0] for id in writer.state.records}:
            if name in context.registry:
                context.registry[name].catch_up()
    return Result(EXIT_OK, ())


def expire(context: Context) -> Result:
    """Reverts an unconfirmed apply whose time has passed, as opening the journal does."""
    tolerate_bad_config(context)
    reverted = [Result(EXIT_OK, ())]
    context.on_revert = reverted.append
    with writing(context):
        return reverted[-1]


def write_unasked(
    writer: Writer, command: str, state: State, winning: Mapping[str, Want], only: Collection[str]
) -> Result:
    plan = writer.context.plan(winning, state, Scope(only))
    if plan.steps:
        other_tuner.require_not_tuning(writer.context.host)
    request = Request(
        command,
        state.layers,
        state.overrides,
        AUTOMATIC,
        keep_going=True,
        unconfirmed=state.unconfirmed,
    )
    return writer.carry_out(request, plan)
