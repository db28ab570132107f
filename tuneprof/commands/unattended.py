"""What is written without a person asking: at boot, on hotplug, and to repair drift."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tuneprof.config import Config
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Scope, is_foreign
from tuneprof.engine.readings import Readings
from tuneprof.engine.results import Result
from tuneprof.engine.session import require_no_tuned, writing
from tuneprof.engine.transaction import Request, Writer
from tuneprof.errors import EXIT_OK, DamagedJournalError, Problem, ProfileError, Source
from tuneprof.journal.history import AUTOMATIC
from tuneprof.journal.state import Record, State
from tuneprof.plugin import Want


class Arrivals(NamedTuple):
    """What the daemon has seen since it last looked."""

    added: Collection[str] = ()  # kernel names of devices, and "subsystem:NAME"
    reloaded: Collection[str] = ()
    maybe_missed: bool = False  # events were lost, or there are none for what happened


def tolerate_bad_config(context: Context) -> None:
    """A mistake in the config must not leave the host untuned."""
    try:
        context.config  # noqa: B018
    except ProfileError as error:
        context.config = Config()
        for problem in error.problems:
            context.findings.warn(problem._replace(hint="the defaults are used"))


def boot(context: Context) -> Result:
    if "tuneprof=off" in context.host.read_or("/proc/cmdline").split():
        warning = Problem(Source("/proc/cmdline"), "tuneprof=off, so nothing is tuned")
        return Result(EXIT_OK, (), warnings=(warning,))
    tolerate_bad_config(context)
    try:
        return _boot(context)
    except DamagedJournalError as error:  # nobody is there to be asked
        from tuneprof.commands.repair_journal import repair_journal

        kept = ", ".join(repair_journal(context).kept_aside)
        context.findings.warn(Problem(Source("journal"), error.message, f"it is kept as {kept}"))
        return _boot(context)


def _boot(context: Context) -> Result:
    with writing(context) as writer:
        state = writer.state
        is_new = not (state.layers or state.overrides or writer.journal.newest_outcome())
        if context.config.profiles and is_new:
            profile = context.read_layers(context.config.profiles, {}, may_run=True)
            layered = context.wants_of(profile)
            state = state._replace(layers=profile.library.layers)
        else:
            layered = context.stored_wants(state)
        winning = context.winning(layered, state.overrides)
        # Nothing is released: a device that is not there yet is not thereby unwanted.
        return _carry_out(writer, "boot", state, winning, set(winning))


def hotplug(context: Context, arrivals: Arrivals) -> Result:
    with writing(context) as writer:
        state = writer.state
        winning = context.winning(context.stored_wants(state), state.overrides)
        due = {
            id
            for id, want in winning.items()
            if is_due(want, state.records.get(id), id in state.failures, arrivals, context.live)
        }
        for id in {*state.records, *state.failures} - winning.keys():
            if id not in state.records or not state.records[id].persistent:
                due.add(id)
        return _carry_out(writer, "hotplug", state, winning, due)


def is_due(
    want: Want, record: Record | None, has_failed: bool, arrivals: Arrivals, live: Readings
) -> bool:
    """Should hotplug write this knob? Mere drift is not its business."""
    knob = want.knob
    devices = {knob.device, *knob.devices}
    if want.status:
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


def repair(writer: Writer, winning: Mapping[str, Want], drifted: Collection[str]) -> Result:
    return _carry_out(writer, "repair", writer.state, winning, drifted)


def _carry_out(
    writer: Writer, command: str, state: State, winning: Mapping[str, Want], only: Collection[str]
) -> Result:
    plan = writer.context.plan(winning, state, Scope(only))
    if plan.steps:
        require_no_tuned(writer.context.host)
    request = Request(
        command,
        state.layers,
        state.overrides,
        AUTOMATIC,
        keep_going=True,
        unconfirmed=state.unconfirmed,
    )
    return writer.carry_out(request, plan)
