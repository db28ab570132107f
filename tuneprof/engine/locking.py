"""Opens a session, and first settles what is left over from other commands."""

import contextlib
from collections.abc import Iterator

from tuneprof.engine import audit_trail
from tuneprof.engine.context import Context, unfinished_warning
from tuneprof.engine.session import Session
from tuneprof.errors import DamagedJournalError, ProfileError, RefusedError, UnavailableError
from tuneprof.host import Host
from tuneprof.journal import store
from tuneprof.journal.database import Journal
from tuneprof.journal.state import State
from tuneprof.plugin import renaming


@contextlib.contextmanager
def writing(context: Context, reverts: bool = True, dry_run: bool = False) -> Iterator[Session]:
    """Takes the lock, unless it is for a dry run.

    With `reverts`, it undoes an apply whose time to be confirmed has passed, and ends the
    temporary tuning that has lapsed.
    """
    with contextlib.ExitStack() as closing:
        if dry_run:
            session = _preview(context, closing)
        else:
            session = opened(context, closing.enter_context(store.writing(context.host)))
            unconfirmed = session.state.unconfirmed
            if reverts and unconfirmed and not unconfirmed.seconds_left(context.host.boot_id):
                from tuneprof.engine import undo

                session.reverted = undo.revert_unconfirmed(session)
                context.reporter.reverted()
                context.live.clear()
            if reverts and session.state.has_temporary:
                _end_lapsed(session)
        session.reason = context.caller.reason
        try:
            yield session
        except RefusedError as error:
            if context.caller.command and not dry_run:
                _note_refusal(session, error)
            raise


def _note_refusal(session: Session, error: RefusedError) -> None:
    with contextlib.suppress(UnavailableError):  # The refusal is what the caller must hear of.
        timeline = session.timeline()
        audit_trail.note_refusal(timeline, session.context, error.message)
        timeline.save()


def _end_lapsed(session: Session) -> None:
    from tuneprof.engine import lifetimes

    context, state = session.context, session.state
    if (target := lifetimes.without_lapsed(context.host, state)) != state:
        try:
            session.ended = lifetimes.end(session, target, lifetimes.why_lapsed(state, target))
        except ProfileError as error:  # It must not block the command that would mend it.
            context.findings.warnings += error.problems
            return
        context.reporter.fell_short(session.ended)
        context.look_afresh(reshaped=True)


def _preview(context: Context, closing: contextlib.ExitStack) -> Session:
    state = context.read_state()
    context.findings.warnings += unfinished_warning(state)
    if state.has_temporary:
        from tuneprof.engine.lifetimes import without_lapsed

        state = without_lapsed(context.host, state)

    def copy() -> Journal:
        journal = closing.enter_context(store.copy_in_memory(context.host))
        _follow_renames(context.host, journal, journal.state() or state)
        return journal

    return Session(context, state, copy, is_preview=True)


def opened(context: Context, journal: Journal) -> Session:
    """For a caller who holds the lock. It undoes a transaction that has crashed."""
    host = context.host
    try:
        if (state := store.checked_state(host, journal)) is None:
            from tuneprof.engine.resume import resume

            state = resume(context, journal)
        state = state.in_boot(host.boot_id).with_lapses()
        _require_own_namespaces(host, state)
        session = Session(context, _follow_renames(host, journal, state), lambda: journal)
        if crashed := session.state.unfinished:
            from tuneprof.engine.recovery import recover

            session.recovered = recover(session, crashed)
            context.reporter.recovered(session.recovered)
    except (LookupError, ValueError, TypeError) as error:
        raise DamagedJournalError(journal.path, repr(error)) from error
    context.use_originals(session.state.records)
    return session


def _require_own_namespaces(host: Host, state: State) -> None:
    """Another namespace has other `net.*` and IPC values under the same names."""
    is_tuned = state.is_tuned or state.records
    theirs = state.namespaces or (host.namespaces("1") if is_tuned else "")
    if theirs and host.namespaces() not in ("", theirs):
        raise RefusedError(
            "this is another network or IPC namespace than the one that the journal belongs to",
            "run it outside `ip netns exec`, `unshare` or the container",
        )


def _follow_renames(host: Host, journal: Journal, state: State) -> State:
    if renamed := renaming.since(host, state.interfaces):
        state = renamed.state(state)
        if renamed.names:
            journal.rename(state, lambda id, name: (renamed.id(id), renamed.label(id, name)))
    return state
