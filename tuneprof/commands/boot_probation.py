"""What a boot does about boot arguments that are on probation."""

from __future__ import annotations

from tuneprof.engine.context import Context
from tuneprof.engine.wanted import Wanted, under
from tuneprof.errors import UnavailableError, reason_of
from tuneprof.journal.state import LeftOut
from tuneprof.plugin import EXACTLY, Goal
from tuneprof.plugins.bootloader import loaders, probation
from tuneprof.plugins.bootloader.knob import Arguments
from tuneprof.plugins.bootloader.probation import record

_PANIC = "sysctl:kernel.panic"


def as_boot_begins(context: Context, wanted: Wanted) -> tuple[Wanted, str]:
    """Leave out arguments that have failed their probation, and give the notice of that."""
    host, state = context.host, wanted.state
    if _PANIC in wanted.wants:  # now, or ours would pass for its original
        probation.end_reset_on_panic(host)
    tried, want = record.read(host), wanted.wants.get(Arguments.id)
    if not (tried and want and want.goal == Goal(EXACTLY, tried.words)):
        return wanted, ""
    try:
        if probation.stage_of(host, loaders.find(host), tried) != "failed":
            return wanted, ""
    except OSError:  # the plan names the file that cannot be read
        return wanted, ""
    why = probation.why_failed(host, tried)
    earlier = Goal(EXACTLY, tried.fallback) if tried.fallback else None
    entry = LeftOut(want.knob.name, want.goal, str(want.source), why, "setting", earlier)
    # The host has just booted with the earlier ones, so no guard has a say on them.
    forced = {id: goal for id, goal in (state.forced | {Arguments.id: earlier}).items() if goal}
    state = state._replace(left_out=state.left_out | {Arguments.id: entry}, forced=forced)
    notice = (
        f"the new boot arguments were dropped, since {why}: {tried.words}."
        " Apply a mended profile, or the same one to try them again"
    )
    return under(context, wanted, state), notice


def as_boot_completes(context: Context) -> None:
    """Give every later boot the arguments, if this one has them."""
    host = context.host
    try:
        if _PANIC not in context.read_state().records:
            probation.end_reset_on_panic(host)
        tried = record.read(host)
        if tried and probation.stage_of(host, loaders.find(host), tried) == "running":
            Arguments(host).write_for_good(tried.words)
    except OSError as error:
        message = f"the boot arguments are still on probation: {reason_of(error)}"
        raise UnavailableError(message, "mend that, and run `tuneprof boot --completed`") from error
