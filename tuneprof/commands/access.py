"""What a caller on the bus may ask for, and what one who is not root may see."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from tuneprof.engine.context import Context
from tuneprof.engine.results import Result, Setting, Verification
from tuneprof.errors import UsageError, quoted
from tuneprof.journal.history import Change, Transaction
from tuneprof.profile.library import is_name

T = TypeVar("T", Change, Setting)
HIDDEN = "(hidden)"
_VALUE_FIELDS = """before before_text after after_text asked wanted wanted_text found found_text
    note""".split()


def require_names(profiles: Sequence[str], options: Mapping[str, Any]) -> None:
    """A path would have root read any file for the caller."""
    for name in (*options.get("add", ()), *options.get("remove", ()), *profiles):
        if not is_name(name):
            raise UsageError(f"{quoted(name)} is not a profile name", "paths are not accepted here")


def shown(context: Context, items: Sequence[T], for_root: bool) -> tuple[T, ...]:
    """Without the values of files that only root can read."""

    def hidden(item: T) -> T:
        if not context.registry.knob(item[0]).is_private():
            return item
        blanks: dict[str, Any] = {name: HIDDEN for name in _VALUE_FIELDS if name in item._fields}
        return item._replace(**blanks)

    return tuple(items if for_root else map(hidden, items))


def transactions(
    context: Context, found: Sequence[Transaction], for_root: bool
) -> list[Transaction]:
    def hidden(each: Transaction) -> Transaction:
        changes = shown(context, each.changes, for_root=False)
        # A `set` command's text holds its value.
        return each._replace(command=each.command.partition("=")[0], changes=changes, retunings=())

    return list(found if for_root else map(hidden, found))


def plan(context: Context, found: Result) -> Result:
    return found._replace(
        changes=shown(context, found.changes, context.for_root),
        skipped=shown(context, found.skipped, context.for_root),
        overrides=(),
    )


def verification(context: Context, found: Verification) -> Verification:
    layers = context.read_state().layers
    is_closed = not context.for_root and layers is not None and layers.private
    skipped = tuple(each._replace(note=HIDDEN) if is_closed else each for each in found.skipped)
    settings = shown(context, found.settings, context.for_root)
    return found._replace(settings=settings, overrides=(), skipped=skipped)
