"""What `audit` returns. Its times are UTC, in the journal's form."""

from __future__ import annotations

from typing import Literal

from tuneprof.errors import Problem
from tuneprof.tuples import NamedTuple

# These spellings are printed in JSON.
Standing = Literal["compliant", "excepted", "drifted", "untuned", "unobserved", "powered-off"]
STANDINGS: tuple[Standing, ...] = (
    "compliant", "excepted", "drifted", "untuned", "unobserved", "powered-off",
)  # fmt: skip


class Interval(NamedTuple):
    since: str
    until: str
    seconds: float
    standing: Standing
    reason: str  # what had drifted or was excepted, or why nobody was watching
    digest: str | None  # as `verify --json` gives it
    layers: str  # the lasting ones


class Difference(NamedTuple):
    """A time in which a setting was not as wanted."""

    since: str
    until: str | None  # None while it lasts
    seconds: float
    status: Literal["drift", "pending", "unmatched", "error"]
    setting: str
    name: str
    wanted: str
    found: str
    writer: str | None
    origin: str | None  # FILE:LINE that holds the value
    command_line: str | None  # the writer's; only with --private
    earliest: str | None  # with no writer: it began between this and `since`
    note: str  # its cause if that was no writer, and how it ended
    times: int  # above 1 if the details of that many were pruned


class Command(NamedTuple):
    time: str
    user: str
    command: str
    reason: str  # as given with -m
    outcome: str  # a transaction's state, or `refused`
    transaction: int | None
    changes: int
    note: str  # the first settings that it changed, or with --private why it was refused
    times: int  # above 1 if the details of that many were pruned


class Excepted(NamedTuple):
    """An override, an accepted value, or a sysctl.d file that wins."""

    since: str
    until: str | None  # None while it lasts
    setting: str
    name: str
    value: str
    origin: str
    user: str
    reason: str
    expires: str | None
    ran_out: bool


class Happening(NamedTuple):
    time: str
    kind: Literal["boot", "fallback", "ran-out", "clock"]
    text: str


class Audit(NamedTuple):
    exit_code: int
    host: str
    version: str
    since: str
    until: str
    allow_gap: float  # in seconds
    failed_on: tuple[Standing, ...]
    longest_gap: float  # the most seconds for which the host was unobserved at a stretch
    totals: dict[str, float]  # seconds, by standing
    intervals: tuple[Interval, ...]
    differences: tuple[Difference, ...]
    commands: tuple[Command, ...]
    exceptions: tuple[Excepted, ...]
    events: tuple[Happening, ...]
    blind_spots: tuple[str, ...]
    warnings: tuple[Problem, ...] = ()
