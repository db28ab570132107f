"""The current state. A new field needs a default, which is what older states then have."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Mapping
from typing import Literal

from tuneprof.host import files, process_stat
from tuneprof.profile.layer import (
    BOUND,
    LASTING,
    LEASED,
    TIMED,
    Layers,
    each_once,
    names_of,
    of_kind,
    owned,
)
from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal


class Record(NamedTuple):
    """What is known of one managed knob. A value of None means that the knob did not exist."""

    name: str
    original: str | None  # before tuneprof touched it
    unmanaged: str | None  # with no layer wanting it: the original, or a standing side effect
    read_back: str | None  # as tuneprof last left it; any other value is someone else's
    goal: Goal | None = None
    source: str = ""
    asked: str | None = None  # what was written to get `read_back`
    causes: tuple[str, ...] = ()  # the knobs whose side effect `unmanaged` is
    persistent: bool = False
    private: bool = False
    unsupported: str = ""  # why, if only a write revealed it
    own: str | None = (
        None  # if `read_back` was taken over from someone else: what tuneprof had left
    )

    @property
    def is_owed(self) -> bool:
        """Is tuneprof's value no longer wanted, although it could not be taken back?"""
        return not (self.goal or self.causes) and self.read_back not in (self.unmanaged, None)


class Reason(NamedTuple):
    """What was given with -m, and by whom."""

    text: str
    user: str

    def __str__(self) -> str:
        return f"{self.text} ({self.user})"


class Override(NamedTuple):
    name: str
    goal: Goal | None  # None means "leave it alone"
    origin: str
    private: bool = False
    reason: Reason | None = None
    until: int | None = None  # seconds since 1970
    earlier: Override | None = None  # the one that is back in force from then on

    def has_lapsed(self) -> bool:
        return self.until is not None and self.until <= time.time()


def unlapsed(overrides: Mapping[str, Override]) -> dict[str, Override]:
    """Give the overrides that count now."""
    now = (
        (id, override.earlier if override.has_lapsed() else override)
        for id, override in overrides.items()
    )
    return {id: override for id, override in now if override}


class Failure(NamedTuple):
    setting: str
    name: str
    reason: str
    source: str


class LeftOut(NamedTuple):
    """A want that a guard refused, that the kernel refused, or that failed the health check."""

    name: str
    goal: Goal | None  # None stands for whatever that line asks for
    source: str
    reason: str
    # `boot` is this setting until the next boot, and `setting` is for good. `line` and `check`
    # also keep the line from the devices that come later.
    extent: Literal["boot", "setting", "line", "check"]
    instead: Goal | None = None  # what was in force, and stays so
    private: bool = False

    @property
    def lasts(self) -> bool:
        return self.extent != "boot"


def lasting(left_out: Mapping[str, LeftOut]) -> dict[str, LeftOut]:
    return {id: entry for id, entry in left_out.items() if entry.lasts}


class Rulings(NamedTuple):
    """Where what is in force departs from the layers, or from the guards."""

    forced: dict[str, Goal] = {}
    left_out: dict[str, LeftOut] = {}


class Unfinished(NamedTuple):
    """A transaction whose outcome is not recorded: it is running, or it crashed."""

    transaction: int
    command: str
    process: str
    settings: tuple[str, ...] = ()  # those that it may write

    def is_running(self) -> bool:
        return self.process == process_token(self.process.partition(" ")[0])


class Unconfirmed(NamedTuple):
    """An apply that is reverted unless it is confirmed in time."""

    transaction: int | None  # None if it changed no layer, and so has nothing to revert
    deadline: float  # on the boot clock, which nobody can set
    boot_id: str

    def seconds_left(self, boot_id: str) -> float:
        return max(0.0, self.deadline - boot_clock()) if boot_id == self.boot_id else 0.0


def boot_clock() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Interface(NamedTuple):
    """What tells a network interface or a mapped disk from others, whatever it is called."""

    number: str  # its ifindex or diskseq, which holds for one boot
    boot_id: str
    slot: str  # its PCI function and port, if it has them


class Staged(NamedTuple):
    """The layers that the next boot puts in the place of the lasting ones."""

    layers: Layers = ()  # and after those, new versions of bound ones
    boot_id: str = ""  # in which they were stored; empty if none are waiting
    forced: dict[str, Goal] = {}
    reason: Reason | None = None


class Temporary(NamedTuple):
    """What is in force only for now. No undo restores it, and no boot is counted against it."""

    layers: Layers = ()  # those with an end in time, and then those that leases keep
    overrides: dict[str, Override] = {}  # each stays until a transaction ends it
    leases: dict[str, list[str]] = {}  # by name, the profiles that each keeps
    started: list[str] = []  # the units whose bindings are in force
    boot_id: str = ""  # which those leases and units belong to
    forced: dict[str, Goal] = {}
    returning: list[str] = []  # the knobs that an end could not give back yet
    ends: list[int | None] = []  # in the public copy: those of the overrides that it leaves out

    def with_leases(self, leases: Mapping[str, list[str]]) -> Temporary:
        """Keeps only the leased layers that these name, and only the leases that have one."""
        named = {name for names in leases.values() for name in names}
        layers = (e for e in self.layers if e.lifetime.kind != LEASED or e.names[0] in named)
        kept = tuple(layers)
        present = set(names_of(of_kind(kept, LEASED)))
        held = {name: names for name, names in leases.items() if present.intersection(names)}
        return self._replace(layers=kept, leases=held)


class Tuning(NamedTuple):
    """What is asked for, for good. Records and live values follow from it."""

    layers: Layers
    overrides: dict[str, Override]
    bindings: Layers = ()
    staged: Staged = Staged()


class Revertible(NamedTuple):
    """Of a setting that the daemon may put back by itself: its value and its record before."""

    before: str | None
    record: Record | None


class Replaced(NamedTuple):
    """What the undo of a transaction needs. An entry of None means that there was none."""

    layers: Layers | None = None  # None if it left them as they were
    overrides: dict[str, Override | None] = {}
    unwritten: dict[str, Record] = {}  # those that it gave another goal without a write
    boot_id: str = ""
    forced: dict[str, Goal | None] = {}
    left_out: dict[str, LeftOut | None] = {}
    brought: list[str] = []  # the settings that exist only since one of its writes
    revertible: dict[str, Revertible] = {}
    bindings: Layers | None = None  # None if it left them as they were
    staged: Staged | None = None


class State(NamedTuple):
    boot_id: str
    layers: Layers
    overrides: dict[str, Override]
    records: dict[str, Record]
    failures: dict[str, Failure]  # what a command that kept going could not do
    unfinished: Unfinished | None = None
    withheld: bool = False  # the layers or overrides are for root alone to read
    unconfirmed: Unconfirmed | None = None
    held: dict[str, str] = {}  # the values that were left where an override says "leave alone"
    namespaces: str = ""  # those that the kernel originals belong to
    interfaces: dict[str, Interface] = {}  # the devices behind the names that ids hold
    forced: dict[str, Goal] = {}  # what `--force` let through, so that boot does too
    fallback: str = ""  # the notice that a boot has gone back to earlier tuning
    serial: int = 0  # counts the saves, so that an outdated journal is noticed
    reason: Reason | None = None  # for the last change of the layers
    left_out: dict[str, LeftOut] = {}
    missed_boot: bool = False  # this boot began with tuning, and the boot unit has not applied it
    hidden: dict[str, str] = {}  # in the public copy: the names of the records that it leaves out
    bindings: Layers = ()  # the layers that are in force while a unit is active
    staged: Staged = Staged()
    temporary: Temporary = Temporary()

    def in_boot(self, boot_id: str) -> State:
        """Drop the kernel originals of an earlier boot. Those of files outlast it."""
        if boot_id == self.boot_id:
            return self
        records = {id: record for id, record in self.records.items() if record.persistent}
        return self._replace(
            boot_id=boot_id,
            records=records,
            failures={},
            held={},
            namespaces="",
            left_out=lasting(self.left_out),
            missed_boot=bool(
                self.layers or self.overrides or self.staged.layers or self.temporary.layers
            ),
        )

    @property
    def lapsed(self) -> set[str]:
        """The knobs that are left at an accepted value whose time is up, which is mere drift."""
        ended = ((id, each.goal) for id, each in self.overrides.items() if each.has_lapsed())
        return {id for id, goal in ended if id in self.records and self.records[id].goal == goal}

    def with_lapses(self) -> State:
        """Make each accepted value whose time is up the other person's again."""
        records = {
            id: record._replace(read_back=record.own, asked=None, own=None)
            for id in self.lapsed
            if (record := self.records[id]).own is not None
        }
        return self._replace(records=self.records | records) if records else self

    @property
    def rulings(self) -> Rulings:
        return Rulings(self.forced, lasting(self.left_out))

    @property
    def shortfalls(self) -> dict[str, Failure]:
        """What has failed in this boot, and what stays out since an earlier one."""
        left_out = {
            id: Failure(id, entry.name, entry.reason, entry.source)
            for id, entry in self.left_out.items()
            if entry.extent in ("setting", "line")
        }
        return left_out | self.failures

    @property
    def tuning(self) -> Tuning:
        return Tuning(self.layers, self.overrides, self.bindings, self.staged)

    def with_tuning(self, tuning: Tuning) -> State:
        return self._replace(**tuning._asdict())

    @property
    def all_layers(self) -> Layers:
        """Lowest first, with those that wait for their units."""
        return each_once((*self.layers, *self.bindings, *self.temporary.layers))

    @property
    def above_named(self) -> Layers:
        """Those that stay when the administrator names other layers."""
        return (*owned(self.layers), *self.bindings, *self.temporary.layers)

    @property
    def stack(self) -> Layers:
        """The layers that are in force, lowest first."""
        bound = (layer for layer in self.bindings if layer.lifetime.unit in self.temporary.started)
        return each_once((*self.layers, *bound, *self.temporary.layers))

    def with_layers(self, layers: Layers) -> State:
        """Puts these in the place of all layers, but for leased ones that others now hide."""
        shown = set(names_of(layers))
        leased = {tuple(layer.names): layer for layer in of_kind(layers, LEASED)}
        old = (e for e in of_kind(self.temporary.layers, LEASED) if shown.intersection(e.names))
        temporary = (*of_kind(layers, TIMED), *(leased.get(tuple(e.names), e) for e in old))
        return self._replace(
            layers=of_kind(layers, LASTING),
            bindings=of_kind(layers, BOUND),
            temporary=self.temporary._replace(layers=temporary).with_leases(self.temporary.leases),
        )

    def with_started(self, units: Collection[str]) -> State:
        """Puts the bindings of these units in force, with what was forced for them."""
        temporary = self.temporary
        for lifetime in (layer.lifetime for layer in self.bindings):
            if lifetime.unit in units and lifetime.unit not in self.temporary.started:
                forced = {id: Goal(text[0], text[1:]) for id, text in lifetime.forced.items()}
                temporary = temporary._replace(
                    started=list(dict.fromkeys([*temporary.started, lifetime.unit])),
                    forced=temporary.forced | forced,
                )
        return self._replace(temporary=temporary)

    @property
    def overrides_now(self) -> dict[str, Override]:
        return unlapsed(self.overrides) | self.temporary.overrides

    def with_overrides(self, new: Mapping[str, Override]) -> State:
        """Adds lasting overrides, which end any temporary ones of the same settings."""
        timed = {id: each for id, each in self.temporary.overrides.items() if id not in new}
        temporary = self.temporary._replace(overrides=timed)
        return self._replace(overrides={**self.overrides, **new}, temporary=temporary)

    @property
    def asked_for(self) -> object:
        """A change in any of this is a transaction, even if it takes no write."""
        return self.tuning, self.stack, self.temporary.overrides

    @property
    def has_temporary(self) -> bool:
        return bool(self.temporary.layers or self.temporary.overrides or self.temporary.started)

    @property
    def for_good(self) -> State:
        """As it would be once all that is temporary had ended."""
        return self._replace(temporary=Temporary())

    def at_next_boot(self) -> State:
        """With the layers that are waiting for a boot, if there are any, as the lasting ones."""
        if not self.staged.boot_id:
            return self
        stored, _, forced, reason = self.staged
        newer = {(*e.names, e.lifetime.unit): e for e in of_kind(stored, BOUND)}
        bound = (newer.get((*e.names, e.lifetime.unit), e) for e in self.bindings)
        named = (layer for layer in of_kind(stored, LASTING) if not layer.is_owned)
        layers = (*named, *owned(self.layers))
        bindings = of_kind(each_once((*layers, *bound)), BOUND)
        return self._replace(
            layers=layers,
            bindings=bindings,
            staged=Staged(),
            reason=reason,
            forced=self.forced | forced,
        )

    @property
    def is_tuned(self) -> bool:
        return bool(self.all_layers or self.overrides or self.has_temporary or self.staged.boot_id)

    @property
    def profiles(self) -> list[str]:
        return names_of(self.layers)


def empty_state() -> State:
    return State("", (), {}, {}, {})


def process_token(pid: str) -> str:
    """Give what tells a process from any other with its number. Empty once it has ended."""
    try:
        stat = process_stat.of_live(f"/proc/{pid}")
        boot = files.read_text("/proc/sys/kernel/random/boot_id").strip()
    except OSError:
        return ""
    return "" if stat.is_zombie else f"{pid} {stat.started} {boot}"


def own_process() -> str:
    return process_token(str(os.getpid())) or "unknown"
