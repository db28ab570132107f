"""What a writing command asks of a transaction, beside its plan."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tuneprof.journal.history import (
    AUTOMATIC,
    CHANGE,
    ChangeKind,
    ChangeState,
    TransactionKind,
)
from tuneprof.journal.state import Override, Unconfirmed
from tuneprof.profile.layer import Layers
from tuneprof.tuples import NamedTuple

if TYPE_CHECKING:
    from tuneprof.engine.stepwise import Probe


class Request(NamedTuple):
    verb: TransactionKind
    command: str  # as people read it
    layers: Layers
    overrides: dict[str, Override]
    kind: ChangeKind = CHANGE
    keep_going: bool = False
    undoes: Mapping[str, int] | None = None  # by knob, the change that this takes back
    restated: Mapping[int, ChangeState] | None = None  # earlier changes, and their new states
    undone_transaction: int | None = None
    unconfirmed: Unconfirmed | None = None  # an earlier apply that stays unconfirmed
    confirm_within: int | None = None  # seconds until this one is reverted
    probe: Probe | None = None
    fallback: str = ""  # the notice, if it is a boot's return to earlier tuning
    leaves_out: bool = False  # what fails stays out for good, and not only for this boot
    is_undoable: bool = False  # as a whole, although its kind is not CHANGE

    @property
    def is_unattended(self) -> bool:
        return self.kind == AUTOMATIC or bool(self.fallback)
