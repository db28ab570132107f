"""repair-journal: the way forward from a damaged journal. Nothing is deleted."""

import contextlib
import os

from tuneprof import paths, times
from tuneprof.engine import audit_trail
from tuneprof.engine.context import Context
from tuneprof.engine.locking import opened
from tuneprof.engine.session import Session
from tuneprof.engine.wanted import in_force
from tuneprof.errors import (
    EXIT_OK,
    EXIT_PARTIAL,
    DamagedJournalError,
    JournalError,
    Problem,
    ProfileError,
    reason_of,
)
from tuneprof.host import Host, files
from tuneprof.journal import encoding, store
from tuneprof.journal.database import Journal
from tuneprof.tuples import NamedTuple


class Salvage(NamedTuple):
    kept_aside: tuple[str, ...]  # empty if nothing was damaged
    profiles: tuple[str, ...]
    originals: int
    warnings: tuple[Problem, ...] = ()  # of the undo data that was lost with the journal
    exit_code: int = EXIT_OK


def repair_journal(context: Context) -> Salvage:
    host = context.host
    with store.locked(host):
        kept = _rename_damaged(_damaged(host))
        with store.changing(host) as journal:
            session = opened(context, journal)
            session.save(session.state)
            if kept:
                _start_timeline(session)
    if kept:
        host.wake_daemon()  # Devices may have come that it could not tune.
    lost = tuple(note for note in context.warnings() if note.code in ("in-doubt", "unfinished"))
    state = session.state
    return Salvage(
        kept, tuple(state.profiles), len(state.records), lost, EXIT_PARTIAL if lost else EXIT_OK
    )


def _start_timeline(session: Session) -> None:
    with contextlib.suppress(ProfileError):  # The next check reports that.
        wanted, timeline = in_force(session.context, session.state), session.timeline()
        audit_trail.note_tuning(timeline, session.context, wanted)
        timeline.save()


def _damaged(host: Host) -> list[str]:
    damaged = []
    path = host.real(paths.JOURNAL)
    try:
        with contextlib.closing(Journal(path, create=True)) as journal:
            journal.check()
            if (state := store.checked_state(host, journal)) and state.unfinished:
                journal.intent(state.unfinished.transaction)
    except (DamagedJournalError, ValueError):
        damaged += [path + "-journal", path]
    for path in map(host.real, (paths.PRIVATE_COPY, paths.PUBLISHED)):
        try:
            encoding.from_json(files.read_bytes(path), path)
        except FileNotFoundError:
            continue
        except (DamagedJournalError, OSError):
            damaged.append(path)
    return list(filter(os.path.exists, damaged))


def _rename_damaged(damaged: list[str]) -> tuple[str, ...]:
    ending = ".damaged-" + times.now().replace("-", "").replace(":", "")
    while any(os.path.lexists(path + ending) for path in damaged):
        ending += "+"
    try:
        for path in damaged:
            os.rename(path, path + ending)
            files.sync_folder(os.path.dirname(path))
    except OSError as error:
        raise JournalError(f"cannot keep {error.filename} aside: {reason_of(error)}") from error
    return tuple(path + ending for path in damaged)
