"""The periods that an audit is made from, and the clock that they are kept by.

A *tick* is a boot's number times `BOOT`, plus the milliseconds since that boot began. Ticks thus
keep their order and their distances, whatever is done to the wall clock.
"""

from __future__ import annotations

from typing import Any, Literal

from tuneprof.tuples import NamedTuple

BOOT = 10**13

# These spellings are stored. The comments say what each kind's key is.
Kind = Literal[
    "clock",  # a boot's id; there is one for each boot, and for each step of the wall clock
    "horizon",  # none; all before it has been pruned
    "tuning",  # the digest
    "fallback",  # none
    "exception",  # the id of the setting that is overridden
    "drift",  # the setting's id, as for the next three
    "pending",
    "unmatched",
    "error",
    "gap",  # why writes may have gone unseen
    "command",  # who gave it, as for the next
    "refused",
]
DIFFERENCES: tuple[Kind, ...] = ("drift", "pending", "unmatched", "error")  # which no boot outlasts


class Period(NamedTuple):
    id: int
    kind: Kind
    key: str
    began: int
    ended: int | None  # None while it lasts
    detail: dict[str, Any]


def end_of_boot(tick: int) -> int:
    """Give the tick that stands for the moment at which that boot ended."""
    return tick - tick % BOOT + BOOT - 1


def sha256_of(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode()).hexdigest()
