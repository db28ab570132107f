"""Starts a new journal on a host that is tuned already, from the copies beside the lost one."""

from __future__ import annotations

from tuneprof import paths
from tuneprof.engine.context import Context, require_whole
from tuneprof.errors import Problem, Source
from tuneprof.journal import encoding, spare, store
from tuneprof.journal.database import Journal
from tuneprof.journal.state import State, empty_state


def resume(context: Context, journal: Journal) -> State:
    """Fill a new journal from the copies, so that the originals and any timed revert survive."""
    host, source = context.host, Source(journal.path)
    copy = (carried := context.carried_state()) or store.read_copy(host) or empty_state()
    if carried:
        require_whole(carried)
    elif copy.records or copy.is_tuned:
        message = "the journal is new, so the originals come from the copy of its state"
        context.findings.warn(Problem(source, message))
    state = copy._replace(unfinished=None, unconfirmed=None)
    if state != empty_state():
        journal.start_from(state)

    if (unconfirmed := copy.unconfirmed) and unconfirmed.transaction is not None:
        if undo := spare.read(host, paths.SPARE_UNDO):
            head = undo["kind"], undo["command"], undo["user"]
            number = journal.begin(*head, state.boot_id, {}).transaction
            state = state._replace(unconfirmed=unconfirmed._replace(transaction=number))
            journal.finish(number, "done", state, [], encoding.replaced_from(undo["previous"]))
        else:
            message = "the last apply was not confirmed, and what would revert it is lost"
            context.findings.warn(Problem(source, message, "", "unfinished"))

    crashed = spare.read(host, paths.SPARE_INTENT)
    if crashed.get("serial") == copy.serial:
        begun = journal.begin(
            crashed["kind"],
            crashed["command"],
            crashed["user"],
            crashed["boot_id"],
            crashed["intent"],
        )
        return state._replace(unfinished=begun)
    if copy.unfinished and copy.boot_id == host.boot_id:
        names = (context.registry.knob(id).name for id in copy.unfinished.settings)
        message = f"`{copy.unfinished.command}` was cut short, and its old values are lost"
        hint = f"check by hand: {', '.join(names) or 'all that it sets'}"
        context.findings.warn(Problem(source, message, hint, "in-doubt"))
    return state
