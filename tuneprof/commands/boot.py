"""boot: tunes a host as it starts, or falls back if boots with this tuning do not complete."""

from __future__ import annotations

import contextlib

from tuneprof.commands.unattended import tolerate_bad_config, write_unasked
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Scope
from tuneprof.engine.request import Request
from tuneprof.engine.results import Result
from tuneprof.engine.session import writing
from tuneprof.engine.transaction import Writer
from tuneprof.errors import (
    EXIT_OK,
    EXIT_PARTIAL,
    DamagedJournalError,
    Problem,
    Source,
)
from tuneprof.host import census
from tuneprof.journal import boots, store
from tuneprof.journal.state import Failure, State, Tuning
from tuneprof.plugin import Want


def boot(context: Context) -> Result:
    if "tuneprof=off" in context.host.read_or("/proc/cmdline").split():
        warning = Problem(Source("/proc/cmdline"), "tuneprof=off, so nothing is tuned")
        return Result(EXIT_OK, (), warnings=(warning,))
    tolerate_bad_config(context)
    if context.host.is_early_in_boot:
        context.census = census.take(census.KNOWN)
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
        return write_unasked(writer, "boot", state, winning, set(winning))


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
