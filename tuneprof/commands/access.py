"""What a caller on the bus may ask for, and what one who is not root may see."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from tuneprof.engine import verify
from tuneprof.engine.context import Context
from tuneprof.engine.results import History, Result, Setting, Verification
from tuneprof.errors import TuneprofError, UsageError, quoted
from tuneprof.journal import public
from tuneprof.journal.history import Change, Transaction
from tuneprof.journal.public import HIDDEN
from tuneprof.plugin.knob import MissingKnob
from tuneprof.profile.library import is_built_in, is_name

if TYPE_CHECKING:
    from tuneprof.commands.listing import Listing, Status

T = TypeVar("T", Change, Setting)
_VALUE_FIELDS = """before before_text after after_text asked wanted wanted_text found found_text
    note""".split()
_WISH_FIELDS = ["wanted", "wanted_text", "note"]
_APPLIED = ("ok", "held", "drift", "pending", "foreign", "final")


def require_no_paths(arguments: Mapping[str, Any], names_any_setting: bool) -> None:
    """A path would have root read, write or run any file for the caller."""
    hint = "paths are not accepted here"
    for key in ("add", "remove", "profiles"):
        for name in arguments.get(key, ()):
            if not (is_name(name) or is_built_in(name)):
                raise UsageError(f"{quoted(name)} is not a profile name", hint)
    setting = (arguments.get("setting") or arguments.get("assignment", "")).partition("=")[0]
    if names_any_setting and "/" in setting:
        raise UsageError(f"{quoted(setting)} is not the name of a setting", hint)


def shown(context: Context, items: Sequence[T], for_root: bool) -> tuple[T, ...]:
    """Without the values of files that only root can read, and what is said of private layers."""
    if for_root or not items:
        return tuple(items)
    state = context.read_state()
    everyones = public.for_everyone(state, context.caller.is_owner)
    failures, public_failures = state.shortfalls, everyones.shortfalls
    is_closed = everyones.withheld or context.has_read_private

    def screened(item: T) -> T:
        id = item[0]
        if (state.withheld or id in state.hidden) and item.note == verify.UNCHECKED:
            return item
        knob = context.registry.knob(id)
        if knob.is_private():
            return _hidden(item, _VALUE_FIELDS)
        if is_closed and isinstance(item, Setting) and item.status not in _APPLIED:
            # Nothing of such a line has reached a file that others can read, not even its key.
            is_unknown = isinstance(knob, MissingKnob)
            return _hidden(item, [*_WISH_FIELDS, "id", "name"] if is_unknown else _WISH_FIELDS)
        has_own_note = is_closed or failures.get(id) != public_failures.get(id)
        return _hidden(item, ["note"]) if item.note and has_own_note else item

    return tuple(map(screened, items))


def _hidden(item: T, fields: Sequence[str]) -> T:
    blanks: dict[str, Any] = {name: HIDDEN for name in fields if name in item._fields}
    return item._replace(**blanks)


def transactions(
    context: Context, found: Sequence[Transaction], for_root: bool
) -> list[Transaction]:
    if for_root:
        return list(found)
    changes = iter(shown(context, [c for each in found for c in each.changes], for_root=False))
    return [
        each._replace(
            command=public.command_of(each.command),
            changes=tuple(islice(changes, len(each.changes))),
            retunings=(),
            reason="",
        )
        for each in found
    ]


def listing(context: Context, listed: Listing) -> Listing:
    """The profiles that only root can read stayed closed while it was made."""
    return listed


def plan(context: Context, result: Result) -> Result:
    return result._replace(
        changes=shown(context, result.changes, context.caller.for_root),
        skipped=shown(context, result.skipped, context.caller.for_root),
        overrides=(),
        warnings=(),
        variables={},
        layers=(),
        combined=(),
        next_boot=None,
    )


def verification(context: Context, result: Verification) -> Verification:
    # The bus has one list, so skipped lines join it for a caller who fails on them.
    settings = (*result.settings, *(result.skipped if "skipped" in result.failed_on else ()))
    return result._replace(
        settings=shown(context, settings, context.caller.for_root),
        skipped=(),
        overrides=(),
        warnings=(),
        digest=None,
        layers=(),
    )


def history(context: Context, result: History) -> History:
    return History(tuple(transactions(context, result.transactions, context.caller.for_root)), ())


def status(context: Context, result: Status) -> Status:
    """It was made from the public state, but root's worker has read the live values and files."""
    if context.caller.for_root:
        return result
    knob = context.registry.knob
    return result._replace(
        attention=shown(context, result.attention, for_root=False),
        overrides=tuple(row for row in result.overrides if not knob(row.setting).is_private()),
        warnings=tuple(warning for warning in result.warnings if warning.code == "next-boot"),
        next_boot=result.next_boot and result.next_boot._replace(differences=()),
    )


@contextlib.contextmanager
def screening_errors(context: Context) -> Iterator[None]:
    """An error can quote the stored layers, their variables, or an override."""
    try:
        yield
    except TuneprofError as error:
        if context.caller.for_root or not public.withholds(context.read_state()):
            raise
        screened = TuneprofError(f"it failed, and {public.WITHHELD_REASON}")
        screened.code = error.code
        raise screened from error


def holds_private(context: Context, settings: Sequence[Setting] = ()) -> bool:
    """Could a report of this command hold something that is root's alone?"""
    state = context.read_state()
    return (
        context.has_read_private
        or state != public.for_everyone(state)
        or any(context.registry.knob(setting.id).is_private() for setting in settings)
    )
