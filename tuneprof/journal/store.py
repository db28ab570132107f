"""The state folder: who may open what, the lock, and the published state."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tuneprof.errors import BusyError, JournalError, NotPermittedError, reason_of
from tuneprof.host import Host, files
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.journal import state as states
from tuneprof.journal.state import State

if TYPE_CHECKING:
    from tuneprof.journal.database import Journal

FOLDER = "/var/lib/tuneprof"
JOURNAL = f"{FOLDER}/journal.db"
LOCK = f"{FOLDER}/lock"
LOCK_WAIT = 30.0


def read_state(host: Host) -> State:
    """From the journal if this user may read it, else from the published copy."""
    if os.access(host.real(JOURNAL), os.R_OK):
        with reading(host) as journal:
            state = journal.state() if journal else states.empty_state()
    else:
        try:
            path = host.real(PUBLISHED)
            state = states.from_json(files.read_bytes(path), path)
        except FileNotFoundError:
            state = states.empty_state()
        except OSError as error:
            raise NotPermittedError(f"cannot read {PUBLISHED}: {reason_of(error)}") from error
    return state.in_boot(host.boot_id)


def publish(host: Host, state: State) -> None:
    host.replace_file(PUBLISHED, states.to_json(states.for_everyone(state)))
    if state.unfinished is None:
        host.wake_daemon()


@contextlib.contextmanager
def reading(host: Host) -> Iterator["Journal | None"]:
    from tuneprof.journal.database import Journal

    if not host.exists(JOURNAL):
        yield None
    elif not os.access(host.real(JOURNAL), os.R_OK):
        raise NotPermittedError("only root may read the journal", "run this with sudo")
    else:
        with contextlib.closing(Journal(host.real(JOURNAL))) as journal:
            yield journal


def require_permission(host: Host) -> None:
    if not host.is_privileged:
        raise NotPermittedError("only root may change this host", "run this with sudo")


@contextlib.contextmanager
def writing(host: Host) -> Iterator["Journal"]:
    """The journal, with the lock held."""
    from tuneprof.journal.database import Journal

    require_permission(host)
    try:
        files.make_folders(host.real(FOLDER))
        lock = os.open(host.real(LOCK), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        kind = NotPermittedError if isinstance(error, PermissionError) else JournalError
        raise kind(f"cannot write in {host.real(FOLDER)}: {reason_of(error)}") from error
    try:
        _wait_for(lock, host)
        with contextlib.closing(Journal(host.real(JOURNAL), create=True)) as journal:
            yield journal
    finally:
        os.close(lock)


def _wait_for(lock: int, host: Host) -> None:
    deadline = time.monotonic() + LOCK_WAIT
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                message = f"another tuneprof command has been running for over {LOCK_WAIT:g} s"
                raise BusyError(message, "try again when it has finished") from None
            host.progress("waiting for another tuneprof command")
            time.sleep(0.05)
