"""What the commands return. Read fields by name: later releases add more."""

from __future__ import annotations

from typing import Any, Literal

from tuneprof.errors import Problem, Source
from tuneprof.journal.history import Change, Transaction
from tuneprof.journal.state import Failure
from tuneprof.plugin.wants import Rule
from tuneprof.tuples import NamedTuple

# These spellings are printed in JSON.
Status = Literal[
    "ok", "held", "drift", "pending", "unmatched", "unsupported", "error", "skipped",  # of verify
    "unknown", "refused", "foreign", "final", "dormant",  # of writing commands, with some of those
]  # fmt: skip

BLOCKING: tuple[Status, ...] = ("refused", "error", "unknown")  # stop it, but for --keep-going
INCOMPLETE: tuple[Status, ...] = (*BLOCKING, "final", "dormant")  # leave it partly done


class Setting(NamedTuple):
    """One setting's status."""

    id: str
    name: str
    status: Status
    wanted: str | None
    found: str | None
    source: str
    wanted_text: str  # with units, for people
    found_text: str
    note: str = ""
    competing: str | None = None  # FILE:LINE of a sysctl.d entry that disagrees
    writer: str | None = None  # who wrote the drifted value, if that is known
    layer: str = ""  # the one that wants it


class ActiveOverride(NamedTuple):
    setting: str
    name: str
    value: str | None  # None means "leave it alone"
    value_text: str
    origin: str
    note: str = ""  # the line that it masks, or that it has become redundant
    reason: str = ""  # as given with -m
    user: str = ""  # who gave it
    until: str | None = None


class ActiveLayer(NamedTuple):
    name: str  # as in `--var NAME.VARIABLE`; a layer of several profiles has them joined by `+`
    profiles: tuple[str, ...]
    variables: dict[str, str]  # those that it was given
    owner: str
    lifetime: str  # lasting, while, until or run
    in_force: bool = True  # false while it waits for its unit
    until: str | None = None
    unit: str | None = None
    kept_by: tuple[str, ...] = ()  # the processes and D-Bus clients whose leases keep it


class Upcoming(NamedTuple):
    setting: str
    name: str
    now_text: str
    then_text: str


class NextBoot(NamedTuple):
    """What `apply --next-boot` has stored."""

    profiles: tuple[str, ...]
    variables: dict[str, str]
    differences: tuple[Upcoming, ...]  # in what is wanted


class LayerWant(NamedTuple):
    layer: str
    value: str
    value_text: str
    source: str


class Combined(NamedTuple):
    """A setting of which several layers want different things."""

    setting: str
    name: str
    value: str
    value_text: str
    rule: Rule
    wants: tuple[LayerWant, ...]  # lowest layer first


class Recovery(NamedTuple):
    """The undoing of a transaction that a crash had left unfinished."""

    transaction: int
    command: str
    changes: tuple[Change, ...]


class Result(NamedTuple):
    """Of plan, apply, set, unset, rollback and off."""

    exit_code: int
    profiles: tuple[str, ...]
    changes: tuple[Change, ...] = ()
    transaction: int | None = None
    unchanged: int = 0  # settings that were already as wanted
    skipped: tuple[Setting, ...] = ()
    failures: tuple[Failure, ...] = ()
    overrides: tuple[ActiveOverride, ...] = ()
    warnings: tuple[Problem, ...] = ()
    recovered: Recovery | None = None
    can_undo: bool = False  # by `rollback --transaction`, with its number
    variables: dict[str, str] = {}  # those given to the layers, as the command leaves them
    layers: tuple[ActiveLayer, ...] = ()
    dropped: tuple[str, ...] = ()  # the profiles that were active before it, and are not now
    changes_layers: bool = False  # their names, variables or text
    combined: tuple[Combined, ...] = ()  # of plan and apply
    next_boot: NextBoot | None = None

    def failure_text(self) -> str:
        """What went wrong, a line for each setting."""
        rows = [(each.source, each.name, each.reason) for each in self.failures]
        rows += [
            (each.source, each.name, each.note)
            for each in self.skipped
            if each.status in INCOMPLETE
        ]
        return "\n".join(": ".join(filter(None, row)) for row in rows)


class Verification(NamedTuple):
    exit_code: int
    profiles: tuple[str, ...]
    settings: tuple[Setting, ...]
    warnings: tuple[Problem, ...] = ()
    overrides: tuple[ActiveOverride, ...] = ()
    changed_files: tuple[str, ...] = ()  # looked for only if it is to fail on them
    failed_on: tuple[str, ...] = ()  # the remarks that it was told to fail on, and found
    skipped: tuple[Setting, ...] = ()  # the lines that have no effect
    can_repair: bool = False  # some drift is of a kind that `repair` mends
    host: str = ""
    time: str = ""
    version: str = ""
    digest: str | None = None  # of the layers, variables and overrides
    layers: tuple[ActiveLayer, ...] = ()


class History(NamedTuple):
    transactions: tuple[Transaction, ...]
    changes: tuple[Change, ...]


_PLAIN = {str, int, float, bool, type(None)}


def plain(value: Any) -> Any:
    """A result as JSON's types."""
    if isinstance(value, Source):
        return str(value)
    if not isinstance(value, (tuple, list)):
        return value
    items = value if _PLAIN.issuperset(map(type, value)) else map(plain, value)
    return dict(zip(value._fields, items)) if hasattr(value, "_fields") else list(items)
