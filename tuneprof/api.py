"""tuneprof from Python. This module is the public interface; all others are internal.

Every function takes `root`, a snapshot folder to act on in place of this machine. Those that
write take `message`, a reason or a ticket to record.
Read the results' fields by name, since later releases add more.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Union

from tuneprof.commands import change
from tuneprof.commands import history as recalling
from tuneprof.commands import repair as repairing
from tuneprof.commands import rollback as rolling_back
from tuneprof.commands import verify as verifying
from tuneprof.engine.context import Context
from tuneprof.engine.results import History, Result, Setting, Verification
from tuneprof.errors import (
    BusyError,
    JournalError,
    NotPermittedError,
    Problem,
    ProfileError,
    RefusedError,
    TuneprofError,
    UnavailableError,
    UsageError,
)
from tuneprof.host import open_host
from tuneprof.journal.history import Change, Transaction

__all__ = [
    "BusyError",
    "Change",
    "ChangeError",
    "History",
    "JournalError",
    "NotPermittedError",
    "Problem",
    "ProfileError",
    "RefusedError",
    "Result",
    "Setting",
    "Transaction",
    "TuneprofError",
    "UnavailableError",
    "UsageError",
    "Verification",
    "apply",
    "confirm",
    "history",
    "off",
    "plan",
    "repair",
    "rollback",
    "verify",
]

Path = Union[str, os.PathLike[str]]
Profiles = Union[Path, Sequence[Path]]


class ChangeError(TuneprofError):
    """A change failed. `exit_code` is 3 if all was put back, and 4 if `result` is partly done."""

    code = "failed"

    def __init__(self, result: Result) -> None:
        super().__init__(result.failure_text())
        self.result = result
        self.exit_code = result.exit_code


def plan(
    profiles: Profiles = (),
    *,
    variables: Mapping[str, str] | None = None,
    root: Path | None = None,
    allow_exec: bool = False,
    force: bool = False,
    add: Profiles | None = None,
    remove: Profiles | None = None,
) -> Result:
    """What `apply` would change. Writes nothing."""
    context = _context(root, variables)
    return change.plan(context, _names(profiles), allow_exec, force, _given(add), _given(remove))


def apply(
    profiles: Profiles = (),
    *,
    variables: Mapping[str, str] | None = None,
    root: Path | None = None,
    keep_going: bool = False,
    force: bool = False,
    confirm_within: int | None = None,
    check: str | Sequence[str] | None = None,
    check_timeout: float | None = None,
    one_by_one: bool = False,
    pause: float | None = None,
    add: Profiles | None = None,
    remove: Profiles | None = None,
    message: str | None = None,
) -> Result:
    """Make these the active layers; with none, reread the active ones.

    `add` and `remove` change the active layers, and keep the others and the variables.
    With `confirm_within`, the daemon reverts them unless `confirm` follows in that many seconds.
    `check` is a health check, as a command line or a list of words. Its times are in seconds.
    """
    health = None
    if one_by_one or any(each is not None for each in (check, check_timeout, pause)):
        from tuneprof.commands.health import health_of

        health = health_of(check, check_timeout, one_by_one, pause)
    return _checked(
        change.apply(
            _context(root, variables, message),
            _names(profiles),
            keep_going,
            force,
            confirm_within,
            _given(add),
            _given(remove),
            health,
        )
    )


def confirm(*, root: Path | None = None, message: str | None = None) -> Result:
    """Keep an apply that is waiting to be confirmed."""
    return change.confirm(_context(root, message=message))


def verify(
    profiles: Profiles = (),
    *,
    variables: Mapping[str, str] | None = None,
    root: Path | None = None,
    strict: bool = False,
    allow_exec: bool = False,
    fail_on: str | Sequence[str] = (),
) -> Verification:
    """Live state against these layers, or the active ones. Drift is a result, not an error."""
    remarks = [fail_on] if isinstance(fail_on, str) else fail_on
    context = _context(root, variables)
    return verifying.verify(context, _names(profiles), strict, allow_exec, remarks)


def rollback(
    target: int | str | None = None,
    *,
    root: Path | None = None,
    transaction: bool | int = False,
    force: bool = False,
    to: int | str | datetime | None = None,
    dry_run: bool = False,
    message: str | None = None,
    keep_going: bool = False,
) -> Result:
    """Undo a change, given by number or by setting; by default the newest that stands.

    `transaction` undoes a whole one: that with this number, or with True the newest. `to` returns
    to what was in force after a transaction, or at a time such as "2h ago".
    """
    context = _context(root, message=message)
    return _checked(
        rolling_back.rollback(context, target, transaction, force, _moment(to), dry_run, keep_going)
    )


def repair(
    setting: str | None = None,
    *,
    root: Path | None = None,
    force: bool = False,
    dry_run: bool = False,
    message: str | None = None,
) -> Result:
    """Write drifted settings again, from the stored layers."""
    return _checked(repairing.repair(_context(root, message=message), setting, force, dry_run))


def off(
    *,
    root: Path | None = None,
    force: bool = False,
    dry_run: bool = False,
    message: str | None = None,
) -> Result:
    """Restore every original, and drop the layers and overrides."""
    return _checked(change.off(_context(root, message=message), force, dry_run))


def history(
    setting: str | None = None,
    *,
    root: Path | None = None,
    limit: int | None = None,
    since: str | datetime | None = None,
) -> History:
    """The newest `limit` transactions, or all of them, oldest first."""
    return recalling.history(_context(root), limit, setting, _moment(since))


def _context(
    root: Path | None, variables: Mapping[str, str] | None = None, message: str | None = None
) -> Context:
    context = Context(open_host(None if root is None else os.fspath(root)))
    context.variables = {name: str(value) for name, value in (variables or {}).items()}
    context.give_reason(message)
    return context


def _moment(given: int | str | datetime | None) -> str | None:
    if isinstance(given, datetime):
        return given.astimezone().isoformat(timespec="seconds")
    return None if given is None else str(given)


def _names(profiles: Profiles) -> list[str]:
    several = [profiles] if isinstance(profiles, (str, os.PathLike)) else profiles
    return [each if isinstance(each, str) else os.path.abspath(each) for each in several]


def _given(profiles: Profiles | None) -> list[str] | None:
    return None if profiles is None else _names(profiles)


def _checked(result: Result) -> Result:
    if result.exit_code:
        raise ChangeError(result)
    return result
