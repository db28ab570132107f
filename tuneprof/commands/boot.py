"""boot: tunes a host as it starts, or falls back if boots with this tuning do not complete."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping

from tuneprof import paths
from tuneprof.commands.unattended import carry_out_unasked, unasked, with_another_try
from tuneprof.engine import loading
from tuneprof.engine.context import Context, fallback_warning
from tuneprof.engine.left_out import for_an_apply
from tuneprof.engine.locking import writing
from tuneprof.engine.planner import Plan, Scope
from tuneprof.engine.proposal import Request, propose
from tuneprof.engine.results import Result
from tuneprof.engine.session import Session
from tuneprof.engine.transaction import change
from tuneprof.engine.wanted import in_force, of_stack
from tuneprof.errors import (
    EXIT_OK,
    EXIT_PARTIAL,
    DamagedJournalError,
    Problem,
    Source,
)
from tuneprof.host import boot_arguments, census
from tuneprof.journal import boots, store
from tuneprof.journal.state import Failure, LeftOut, Staged, State, Tuning
from tuneprof.plugin import Want
from tuneprof.plugin.boot_arguments import KNOB_ID
from tuneprof.profile.layer import names_of

_FIRST_PASS_SECONDS = 900
_COMPLETED = ("boot", "--completed")


def boot(context: Context, completed: bool = False) -> Result:
    if completed:
        return _note_completion(context)
    if "tuneprof=off" in context.host.read_or("/proc/cmdline").split():
        warning = Problem(Source("/proc/cmdline"), "tuneprof=off, so nothing is tuned")
        return Result(EXIT_OK, (), warnings=(warning,))
    devices = census.take(census.KNOWN) if context.host.is_early_in_boot else {}
    try:
        return _boot(context, devices)
    except DamagedJournalError as error:  # nobody is there to be asked
        from tuneprof.commands.repair_journal import repair_journal

        kept = ", ".join(repair_journal(context).kept_aside)
        context.findings.warn(Problem(Source("journal"), error.message, f"it is kept as {kept}"))
        return _boot(context, devices)


def _boot(context: Context, devices: Mapping[str, int]) -> Result:
    with writing(context) as session:
        state = with_another_try(session.state)
        is_new = not (state.is_tuned or session.journal.newest_outcome())
        replaced: set[str] = set()
        if is_staged := state.staged.boot_id not in ("", state.boot_id):
            replaced = set(in_force(context, state).wants)
            state = state.at_next_boot()._replace(left_out=for_an_apply(state.left_out))
            session.reason = state.reason
        if context.config.profiles and is_new:
            loaded = loading.named(context, context.config.profiles, may_run=True)
            wanted = of_stack(context, loaded, state)
        else:
            wanted = in_force(context, state)
        notice = ""
        if has_probation := boot_arguments.has_probation(context.host):
            from tuneprof.commands import boot_probation

            wanted, notice = boot_probation.as_boot_begins(context, wanted)
        # Only what is owed is released: a device that is not there yet is not thereby unwanted.
        owed = (id for id, record in state.records.items() if record.is_owed)
        request = unasked("boot")._replace(census=devices, is_undoable=is_staged, fallback=notice)
        proposal = propose(context, request, wanted, Scope({*wanted.wants, *owed, *replaced}))
        state, plan = wanted.state, proposal.plan
        if notice:  # the earlier arguments were forced only for this write
            state = state._replace(forced={k: v for k, v in state.forced.items() if k != KNOB_ID})
        booted = _as_booted(state, plan, plan.blocked())
        if has_probation:
            context.host.run_once_booted(_COMPLETED)
        if good := _count_boot(session, booted, bool(notice)):
            return _fall_back(session, state, booted, good)
        context.findings.warnings += fallback_warning(notice or state.fallback)
        result = carry_out_unasked(session, proposal)
        record = boots.read(context.host) if result.failures else None
        if record and (record.tried, record.boot_id) == (booted, context.host.boot_id):
            booted = _as_booted(state, plan, [*plan.blocked(), *result.failures])
            boots.write(context.host, record._replace(tried=booted))
        return _as_fallback(result, "earlier boot arguments") if notice else result


def _value_of(want: Want) -> str:
    """By its line and not its device, so that one more disk makes no new tuning."""
    return f"{want.source} {want.goal}"


def _as_booted(state: State, plan: Plan, failures: Iterable[Failure]) -> boots.Booted:
    unwritten = {failure.setting for failure in failures}
    values = {
        _value_of(want)
        for id, want in plan.wants.items()
        if want.goal and not want.status and id not in unwritten
    }
    values |= {f"{id} forced" for id in state.forced}
    return boots.Booted(state.tuning, state.rulings, frozenset(values))


def _count_boot(
    session: Session, booted: boots.Booted, drops_arguments: bool
) -> boots.Booted | None:
    """Notes the attempt on disk, before any write. Returns what to fall back to, if it must."""
    host = session.context.host
    record = boots.read(host) or _from_history(session)
    if record.boot_id == host.boot_id:
        return None
    if drops_arguments:  # which must not restart the count, since the rest may be what fails
        record = record._replace(tried=record.tried._replace(rulings=booted.rulings))
    if record.must_fall_back(booted):
        return record.good
    if record.good.vouches_for(booted):
        if not host.exists(paths.BOOTS) and booted.text != boots.Booted().text:
            boots.write(host, record)
    elif host.run_once_booted(_COMPLETED):  # or nothing would ever clear the count
        boots.write(host, record.begun(booted, host.boot_id))
    return None


def _from_history(session: Session) -> boots.Boots:
    """A release that kept no such record was upgraded during a boot, which so had completed."""
    number = session.journal.newest_boot()
    tuning = session.journal.tuning_after(number) if number else None
    return boots.Boots(boots.Booted(tuning)) if tuning else boots.Boots()


def _fall_back(
    session: Session, failing: State, booted: boots.Booted, good: boots.Booted
) -> Result:
    context, (forced, left_out) = session.context, good.rulings
    # Temporary tuning goes too, since it may be what the boots have failed of.
    state = failing.with_tuning(good.tuning._replace(staged=Staged())).for_good
    state = state._replace(forced=forced, left_out=left_out)
    number = session.journal.next_number()
    outcome = f"fell back to {_described(good.tuning)}"
    where = f"show --transaction {number - 1}"
    if booted.text == good.text:
        state = state._replace(
            left_out=left_out | _never_booted(in_force(context, state).wants, good)
        )
        outcome, where = "left out the values with which it has never booted", "status"
    notice = (
        f"{boots.MOST_FAILED} boots with {_described(failing.tuning)} did not complete, so the host"
        f" {outcome}. See what was left out with `tuneprof {where}`. Then apply a mended profile,"
        " or keep this tuning with `tuneprof confirm`"
    )
    request = Request("fallback", "fallback", keep_going=True, fallback=notice)
    context.findings.warnings += fallback_warning(notice)
    result = change(session, request, in_force(context, state), Scope())
    if record := boots.read(context.host):  # whoever applies it again gets a fresh count
        boots.write(
            context.host, record._replace(tried=record.good, failed=0, boot_id=context.host.boot_id)
        )
    return _as_fallback(result, "earlier tuning")


def _as_fallback(result: Result, what: str) -> Result:
    return result._replace(
        exit_code=result.exit_code or EXIT_PARTIAL,
        failures=(*result.failures, Failure("", "boot", f"it fell back to {what}", "")),
    )


def _never_booted(wants: Mapping[str, Want], good: boots.Booted) -> dict[str, LeftOut]:
    reason = "no boot has completed with it"
    return {
        id: LeftOut(want.knob.name, want.goal, str(want.source), reason, "setting")._replace(
            private=want.knob.is_private()
        )
        for id, want in (wants.items() if good.values is not None else ())
        if want.goal and not (want.status or want.left_out or want.knob.companion)
        if _value_of(want) not in (good.values or ())
    }


def _described(tuning: Tuning) -> str:
    parts = [" ".join(names_of(tuning.layers))] if tuning.layers else []
    if tuning.overrides:
        parts.append(f"{len(tuning.overrides)} overridden")
    return f"the tuning ({', '.join(parts)})" if parts else "no tuning"


def _note_completion(context: Context) -> Result:
    """That this program could start is part of the proof."""
    host = context.host
    # The daemon's first pass may still hold the lock, for a minute for each script.
    with store.locked(host, patience=_FIRST_PASS_SECONDS):
        record = boots.read(host)
        is_awaited = record and record.boot_id == host.boot_id and record.tried != record.good
        has_probation, has_completed = boot_arguments.has_probation(host), False
        with contextlib.suppress(OSError):
            # A boot into the rescue target has shown nothing about the ordinary one.
            has_completed = bool(is_awaited or has_probation) and host.has_booted()
        if record and is_awaited and has_completed:
            boots.write(host, record.completed())
        if has_probation and has_completed:
            from tuneprof.commands import boot_probation

            boot_probation.as_boot_completes(context)
    return Result(EXIT_OK, tuple(context.read_state().profiles))
