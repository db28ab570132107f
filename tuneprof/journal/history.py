"""Transactions and their changes, as the journal and the commands report them."""

from __future__ import annotations

from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal

# What a change is. A bare `rollback` walks back over the first kind only.
CHANGE = "change"
REPAIR = "repair"  # the same want, written again
AUTOMATIC = "automatic"  # made by boot or hotplug, or on another change's behalf
UNDO = "undo"
ACTION = "action"
ONE_WAY = "one-way"


class SideEffect(NamedTuple):
    setting: str
    name: str
    before: str | None
    after: str | None


class Change(NamedTuple):
    """`state` is planned, applied, undone, failed, reverted, stuck, skipped or unfinished."""

    setting: str
    name: str
    before: str | None
    after: str | None
    source: str
    before_text: str  # with units, for people
    after_text: str
    kind: str = CHANGE
    state: str = "planned"
    id: int | None = None
    transaction: int | None = None
    asked: str | None = None  # what was written, if the kernel rounded it to `after`
    note: str = ""
    hard_to_undo: bool = False
    side_effects: tuple[SideEffect, ...] = ()
    undoes: int | None = None


class Undoable(NamedTuple):
    """A journaled change, with what is needed to take it back."""

    change: Change
    previous: Goal | None  # the want before it
    boot_id: str


class Retuning(NamedTuple):
    """A change in what is asked for. `what` is layers, variable, file or override."""

    what: str
    name: str
    before: str | None
    after: str | None


class Transaction(NamedTuple):
    """`state` is done, partial, failed, undone, recovered or unfinished."""

    id: int
    time: str
    user: str
    command: str
    state: str
    changes: tuple[Change, ...] = ()
    retunings: tuple[Retuning, ...] = ()
