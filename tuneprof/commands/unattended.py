"""What is written without a person asking: at boot, on hotplug, and to repair drift."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping

from tuneprof.config import Config
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Scope, is_foreign
from tuneprof.engine.readings import Readings
from tuneprof.engine.request import Request
from tuneprof.engine.results import Result
from tuneprof.engine.session import writing
from tuneprof.engine.transaction import Writer
from tuneprof.errors import (
    EXIT_OK,
    EXIT_PARTIAL,
    DamagedJournalError,
    Problem,
    ProfileError,
    Source,
)
from tuneprof.host import other_tuner
from tuneprof.journal import boots, store
from tuneprof.journal.history import AUTOMATIC
from tuneprof.journal.state import Failure, Record, State, Tuning
from tuneprof.plugin import Want
from tuneprof.tuples import NamedTuple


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
        layered: list[Want] | None
        if context.config.profiles and is_new:
            profile = context.read_layers(context.config.profiles, {}, may_run=True)
            layered = context.wants_of(profile)
            state = state._replace(layers=profile.library.layers)
        else:
            layered = None
        if good := _count_boot(writer, state):
            return _fall_back(writer, state, good)
        winning = context.in_force(state) if layered is None else context.winning(layered, {})
        context.warn_of_fallback(state)
        # Nothing is released: a device that is not there yet is not thereby unwanted.
        return _carry_out(writer, "boot", state, winning, set(winning))


def _count_boot(writer: Writer, state: State) -> boots.Booted | None:
    """Notes the attempt on disk, before any write. Returns what to fall back to, if it must."""
    host, booted = writer.context.host, boots.as_booted(state.tuning, state.forced)
    record = boots.read(host) or _from_history(writer)
    if record.boot_id == host.boot_id:
        return None
    if record.must_fall_back(booted):
        return record.good
    if booted.text == record.good.text:
        if not host.exists(boots.PATH) and (state.layers or state.overrides):
            boots.write(host, record)
    elif host.run_once_booted(["boot", "--completed"]):  # or nothing would ever clear the count
        boots.write(host, record.begun(booted, host.boot_id))
    return None


def _from_history(writer: Writer) -> boots.Boots:
    """A release that kept no such record was upgraded during a boot, which so had completed."""
    number = writer.journal.newest_boot()
    tuning = writer.journal.tuning_after(number) if number else None
    return boots.Boots(boots.as_booted(tuning, {})) if tuning else boots.Boots()


def _fall_back(writer: Writer, state: State, good: boots.Booted) -> Result:
    context, (layers, overrides) = writer.context, good.tuning
    number = writer.journal.next_number()
    notice = (
        f"{boots.MOST_FAILED} boots with {_described(state.tuning)} did not complete, so the host"
        f" fell back to {_described(good.tuning)}. See what was left out with `tuneprof show"
        f" --transaction {number - 1}`. Then apply a mended profile, or keep this tuning with"
        " `tuneprof confirm`"
    )
    writer.state = state = writer.state._replace(forced=good.forced)
    winning = context.in_force(state._replace(layers=layers, overrides=overrides))
    request = Request("fallback", layers, overrides, keep_going=True, fallback=notice)
    context.warn_of_fallback(state._replace(fallback=notice))
    result = writer.carry_out(request, context.plan(winning, state, Scope()))
    if record := boots.read(context.host):  # whoever applies it again gets a fresh count
        boots.write(
            context.host, record._replace(tried=record.good, failed=0, boot_id=context.host.boot_id)
        )
    return result._replace(
        exit_code=result.exit_code or EXIT_PARTIAL,
        failures=(*result.failures, Failure("", "boot", "it fell back to earlier tuning", "")),
    )


def _described(tuning: Tuning) -> str:
    parts = [" ".join(tuning.layers.names)] if tuning.layers else []
    parts += [f"{len(tuning.overrides)} overridden"] * bool(tuning.overrides)
    return f"the tuning ({', '.join(parts)})" if parts else "no tuning"


def note_completion(context: Context) -> Result:
    """That this program could start is part of the proof."""
    host = context.host
    with store.locked(host):
        record = boots.read(host)
        is_awaited = (
            record and record.boot_id == host.boot_id and record.tried.text != record.good.text
        )
        with contextlib.suppress(OSError):
            # A boot into the rescue target has shown nothing about the ordinary one.
            if record and is_awaited and host.has_booted():
                boots.write(host, record.completed())
    return Result(EXIT_OK, tuple(context.read_state().profiles))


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
