"""The state folder: who may open what, the lock, and the published state."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tuneprof import paths, times
from tuneprof.errors import (
    BusyError,
    DamagedJournalError,
    JournalError,
    NotPermittedError,
    UnavailableError,
    reason_of,
)
from tuneprof.host import Host, files
from tuneprof.host.daemon_link import LOCKED, UNLOCKED, stamp
from tuneprof.journal import TABLES_FORMAT, encoding
from tuneprof.journal import state as states
from tuneprof.journal.public import for_everyone
from tuneprof.journal.state import State

if TYPE_CHECKING:
    from tuneprof.journal.database import Journal

LOCK_WAIT = 30.0


def read_state(host: Host) -> State:
    """Read the journal's state if this user may and the copy could lag, or else the copy."""
    state = sealed_copy(host)
    if state is None and os.access(host.real(paths.JOURNAL), os.R_OK):
        with reading(host) as journal:
            state = checked_state(host, journal) if journal else None
    if state and state.unfinished:
        with contextlib.suppress(DamagedJournalError):  # only the copy lists what it writes
            listed = (read_copy(host) or state).unfinished or state.unfinished
            state = state._replace(unfinished=state.unfinished._replace(settings=listed.settings))
    state = state or _newest_copy(host)
    return state.in_boot(host.boot_id).with_lapses()


def _newest_copy(host: Host) -> State:
    """Read the copy, unless the seal shows that a later one has been lost."""
    sealed = host.read_or(paths.SEAL).partition(" ")[0]  # first: it lags
    state = read_copy(host) or states.empty_state()
    if sealed.isdecimal() and state.serial < int(sealed) and host.exists(paths.JOURNAL):
        message = f"{host.real(paths.PUBLISHED)} is missing or out of date"
        raise JournalError(message, "run this with sudo; `tuneprof repair-journal` mends the file")
    return state


def _seal(host: Host, journal: Journal) -> None:
    """Note the state's serial, and vouch for the copy, so that a reader need not load SQLite."""
    with contextlib.suppress(OSError, MemoryError, UnavailableError):
        stored, is_unfinished = journal.encoded_state()
        copy = host.read_or(paths.PRIVATE_COPY) or host.read_or(paths.PUBLISHED)
        serial = encoding.serial_of(files.encoded(stored))
        stamps = _stamps(host) if stored and stored == copy and not is_unfinished else ""
        files.replace(host.real(paths.SEAL), f"{serial} {stamps}", durable=False)


def _stamps(host: Host) -> str:
    sealed = (paths.JOURNAL, paths.PUBLISHED, paths.PRIVATE_COPY)
    return str([TABLES_FORMAT, host.boot_id, *(stamp(host.real(path)) for path in sealed)])


def sealed_copy(host: Host) -> State | None:
    """Read the copy, if nothing has touched it or the journal since they were found to agree."""
    with contextlib.suppress(OSError, DamagedJournalError):
        journal, seal = (os.stat(host.real(path)) for path in (paths.JOURNAL, paths.SEAL))
        # A change within the same tick of the kernel's clock would have left the same stamp.
        is_later = seal.st_mtime_ns > journal.st_ctime_ns
        if is_later and host.read(paths.SEAL).partition(" ")[2] == _stamps(host):
            return read_copy(host)
    return None


def published_serial(host: Host) -> int:
    try:
        return encoding.serial_of(files.read_bytes(host.real(paths.PUBLISHED)))
    except OSError:
        return 0


def checked_state(host: Host, journal: Journal) -> State | None:
    """Read the journal's state, unless its copy shows that later ones have been lost."""
    copied = published_serial(host)  # first: it lags
    state = journal.state()
    if state and state.serial < copied:
        raise DamagedJournalError(journal.path, f"it is older than {host.real(paths.PUBLISHED)}")
    return state


def read_copy(host: Host) -> State | None:
    """Read the state as it was last published; whole, if this user may read all of it."""
    if not os.access(host.real(paths.PRIVATE_COPY), os.R_OK):
        return _read(host.real(paths.PUBLISHED))
    whole = _read(host.real(paths.PRIVATE_COPY))
    with contextlib.suppress(DamagedJournalError):
        # Only the public one is written when a transaction begins.
        public = _read(host.real(paths.PUBLISHED)) if whole else None
        if whole and public and public.serial == whole.serial:
            return whole._replace(unfinished=public.unfinished)
    return whole


def _read(path: str) -> State | None:
    try:
        return encoding.from_json(files.read_bytes(path), path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except PermissionError as error:
        raise NotPermittedError(f"cannot read {path}: {reason_of(error)}") from error
    except OSError as error:
        raise DamagedJournalError(path, reason_of(error)) from error


def publish(host: Host, state: State) -> None:
    """Write the copies of the state, which also serve if the journal is ever lost."""
    public = for_everyone(state)
    is_settled = state.unfinished is None
    if is_settled:
        if public == state:
            files.remove(host.real(paths.PRIVATE_COPY))
        else:
            files.replace(host.real(paths.PRIVATE_COPY), encoding.to_json(state), 0o600)
    text = encoding.to_json(public)
    if text != host.read_or(paths.PUBLISHED):
        files.replace(host.real(paths.PUBLISHED), text, durable=is_settled)
        if is_settled:
            host.wake_daemon()


@contextlib.contextmanager
def copy_in_memory(host: Host) -> Iterator[Journal]:
    """Open a copy for a preview, which may then do all that its command does to the journal."""
    from tuneprof.journal.database import Journal

    with reading(host) as stored, contextlib.closing(stored or Journal(":memory:")) as journal:
        journal.detach()
        yield journal


@contextlib.contextmanager
def reading(host: Host) -> Iterator[Journal | None]:
    from tuneprof.journal.database import Journal

    if not host.exists(paths.JOURNAL):
        yield None
    elif not os.access(host.real(paths.JOURNAL), os.R_OK):
        raise NotPermittedError("only root may read the journal", "run this with sudo")
    else:
        with contextlib.closing(Journal(host.real(paths.JOURNAL))) as journal:
            yield journal


def require_permission(host: Host) -> None:
    if not host.is_privileged:
        raise NotPermittedError("only root may change this host", "run this with sudo")


@contextlib.contextmanager
def writing(host: Host) -> Iterator[Journal]:
    """Take the lock, and open the journal."""
    with locked(host), changing(host) as journal:
        yield journal


@contextlib.contextmanager
def changing(host: Host) -> Iterator[Journal]:
    """Open the journal, for a caller who holds the lock."""
    from tuneprof.journal.database import Journal

    if not host.exists(paths.JOURNAL):  # A new journal may count its serials from the start.
        with contextlib.suppress(OSError):
            files.remove(host.real(paths.SEAL))
    with contextlib.closing(Journal(host.real(paths.JOURNAL), create=True)) as journal:
        yield journal
        _seal(host, journal)


@contextlib.contextmanager
def locked(host: Host, patience: float | None = None) -> Iterator[None]:
    require_permission(host)
    try:
        files.make_folders(host.real(paths.STATE))
        lock = os.open(host.real(paths.LOCK), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        kind = NotPermittedError if isinstance(error, PermissionError) else JournalError
        raise kind(f"cannot write in {host.real(paths.STATE)}: {reason_of(error)}") from error
    with contextlib.ExitStack() as closing:
        closing.callback(os.close, lock)
        _wait_for(lock, host, LOCK_WAIT if patience is None else patience)
        host.tell_daemon(LOCKED.format(os.getpid()))
        closing.callback(host.tell_daemon, UNLOCKED)
        yield


def _wait_for(lock: int, host: Host, patience: float) -> None:
    if _takes(lock):
        return
    with _queue(host) as queue:
        fcntl.flock(queue, fcntl.LOCK_SH)
        for _ in times.polling(patience, 0.05):
            if _takes(lock):
                return
            host.progress("waiting for another tuneprof command")
    message = f"another tuneprof command has been running for over {patience:g} s"
    raise BusyError(message, "try again when it has finished")


def _takes(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _queue(host: Host) -> Iterator[int]:
    descriptor = os.open(host.real(paths.QUEUE), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def is_awaited(host: Host) -> bool:
    with _queue(host) as queue:
        return not _takes(queue)
