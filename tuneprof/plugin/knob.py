"""A knob: one setting, with a stable id and a way to read and write it."""

from __future__ import annotations

import errno
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence

from tuneprof.host import Host
from tuneprof.host.revert_plan import WayBack
from tuneprof.tuples import NamedTuple
from tuneprof.values import TEXT, Goal, Integer, Kind, Vector, is_integer

UNSET = "unset"  # what a knob kept in one of tuneprof's files reads while the file lacks it


class Unsupported(Exception):
    """This host lacks the setting, or the kernel manages it."""


class Absent(Unsupported):
    """The device is not there. If it comes back, it has the kernel's defaults."""


class Dormant(Unsupported):
    """The setting cannot be reached now, but keeps its value meanwhile."""


def require_booted(host: Host) -> None:
    """Put off a knob whose write may wait for services, which wait for the boot unit."""
    if host.is_early_in_boot:
        raise Dormant("it is too early in the boot, so the daemon will see to it")


class Objection(NamedTuple):
    reason: str
    forceable: bool = False
    stops_all: bool = True  # if not, the rest is written, and the command is partly done
    is_for_now: bool = False  # it rests on what programs are using, and says nothing of later


class Harm(NamedTuple):
    what: str
    meant: str = ""  # the likely intention, or else what would be safe
    excess: float = 1  # how far past the limit; a step towards safety is never refused


class Guard(NamedTuple):
    """`judge` is given a value for each of the knobs: as planned, or else as it is now."""

    name: str  # guards of one name over the same knobs are one
    knobs: Sequence[Knob]
    judge: Callable[[Sequence[str]], Harm | None]
    judges_originals: bool = False  # other people's files may have come to need the tuned value
    counts: Sequence[Knob] = ()  # those of its knobs whose number is never safer for being higher

    @property
    def key(self) -> tuple[str, ...]:
        return (self.name, *[knob.id for knob in self.knobs])


class Knob:
    """Subclasses give `read` and `write`. The rest have defaults that suit a plain setting."""

    id: str  # "PLUGIN:KEY"; `Plugin.knob(KEY)` rebuilds the knob
    name: str
    kind: Kind = TEXT
    help: str = ""
    aliases: Sequence[str] = ()
    device: str = ""  # the kernel's name for the device, as udev events give it
    devices: Sequence[str] = ()  # further devices whose arrival may have reset it
    action: bool = False  # writing does something, and there is nothing to read or undo
    is_check: bool = False  # it is only read and judged, and never written
    persistent: bool = False  # kept in a file, so its original outlives the boot
    companion: bool = False  # follows from other wants, and is never rolled back alone
    tied_to: Sequence[str] = ()  # ids of the knobs whose wants are reconciled with this one's
    implied_by: str = ""  # the id of a knob whose write gives this one its wanted value
    lag: str = ""  # what must happen before a written value takes effect
    waits_for_boot: bool = False  # only a boot takes it up, so it cannot come and go with a layer
    is_exact: bool = False  # the kernel takes a value as it is, or as `roundings` says
    is_contained: bool = False  # a write changes only it and `disturbs`, and no selector's answer
    batch: Hashable | None = None  # knobs that share this are given to `write_batch` together

    def read(self) -> str:
        """Read the canonical value. Raises Unsupported, or OSError."""
        raise NotImplementedError

    def write(self, value: str) -> None:
        """Set the value. Raises OSError if it is refused, and Unsupported if none would do."""
        raise NotImplementedError

    def write_batch(self, values: Mapping[Knob, str]) -> None:
        for knob, value in values.items():
            knob.write(value)

    def effective(self) -> str | None:
        """Give the value in force of a knob that is kept in a file. Raises as `read` does."""
        return None

    def fault(self) -> str:
        """Say what a further check finds wrong, although the value is right."""
        return ""

    def why_unchecked(self) -> str:
        """Say why this process cannot make the check of `fault`, if `ok` would then be a guess."""
        return ""

    def drift_note(self) -> str:
        """Add to `verify`'s report of a wrong value, such as the file that has lost it."""
        return ""

    def original(self, value: str) -> str:
        """Give what it would hold without tuneprof, from the value that it is first seen with."""
        return UNSET if self.persistent else value

    def is_private(self) -> bool:
        """Is the value for root alone to see?"""
        return False

    def disturbs(self, after: str) -> Iterable[Knob]:
        """List the knobs that writing `after` may change, create or remove."""
        return ()

    def would_move(self, start: str, found: str) -> bool:
        """Another knob's write has left it at `found`. Would it have from `start` too?"""
        return True

    def plain_way_back(self, ours: Collection[str], before: str) -> WayBack | None:
        """Say how a program that knows no knobs takes it from one of these values to `before`."""
        return None

    def heirs(self) -> Iterable[Knob]:
        """List the knobs of devices that take this one's value when they appear."""
        return ()

    def follows(self, before: str, after: str) -> Iterable[str]:
        """List the ids of knobs that must be written first, or the kernel refuses this write."""
        return ()

    def wakes(self, before: str, after: str) -> Collection[str]:
        """Name the devices whose dormant settings this write brings back. It is made first."""
        return ()

    def hard_to_undo(self, before: str, after: str) -> str:
        """Say why, if it is. Such a write is flagged in the plan and made last."""
        return ""

    def is_final(self, value: str) -> bool:
        """Does `value` last until reboot?"""
        return False

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        """Give a reason not to write at all. `planned` has each value written or wanted, by id."""
        return None

    def guards(self) -> Iterable[Guard]:
        """Give the rules that it is part of. `--force` overrules them."""
        return ()

    def remark(self, after: str) -> str:
        """Say something that a reader of the plan should know."""
        return self.out_of_range(after)

    def out_of_range(self, value: str) -> str:
        """Say what the kernel takes, if it is known to refuse `value`."""
        return ""

    def lacks(self, value: str) -> str:
        """Say why this host does not offer `value`. Raises Dormant if that is only for now."""
        return ""

    def refuses_every_value(self, why: str) -> bool:
        """A write has raised Unsupported with this reason. Would another value fare no better?"""
        return True

    def still_refuses(self, why: str) -> bool:
        """A write has raised Unsupported with this reason. Does the reason still hold?"""
        return True

    def offers(self) -> Sequence[str]:
        """List the words that this host takes, to suggest one for a misspelt value."""
        return ()

    def roundings(self, asked: str) -> Collection[str]:
        """List what the kernel is known to make of `asked`, if it rounds or clamps it."""
        return ()

    def stand_ins(self, original: str) -> Collection[str]:
        """List what it may read after an undo, if the kernel showed a value that it refuses."""
        return ()

    def took(self, before: str | None, asked: str, found: str) -> bool:
        """Was the write a success, although the knob reads `found`, not `asked`?"""
        if self.kind.is_near(asked, found) or found in self.roundings(asked):
            return True
        # With no rule to go by, a number that has moved is the kernel's answer.
        return not self.is_exact and found != before and isinstance(self.kind, (Integer, Vector))

    def is_part_way(self, before: str, after: str, found: str) -> bool:
        """After a crash: could the write of `after` have left `found`?"""
        return self.kind.is_part_way(before, after, found) or found in self.roundings(after)

    def moves_by_itself(self, left: str, found: str) -> bool:
        """Is it the kernel, and not a person, that has turned `left` into `found`?"""
        return False

    def parts(self) -> Sequence[Knob]:
        """List the real knobs, if this one only stands for several."""
        return (self,)

    def share_out(self, goal: Goal) -> Sequence[tuple[Knob, Goal]]:
        """Say what a goal for this knob means for its parts."""
        return [(part, goal) for part in self.parts()]


class BatchedKnob(Knob):
    """A knob that gives `write_batch` in place of `write`."""

    def write(self, value: str) -> None:
        self.write_batch({self: value})


def follows_in_pair(id: str, floor: str, ceiling: str, rises: bool) -> list[str]:
    """Answer `Knob.follows`, where the kernel keeps the floor from passing the ceiling."""
    if id == floor:
        return [ceiling] if rises else []
    return [] if rises else [floor]


class FileKnob(Knob):
    """One file of /proc or /sys."""

    lowest: int | None = None  # the kernel raises smaller values to this
    highest: int | None = None
    # By errno: what a failed read or write means, where that is that the host lacks the setting.
    read_refusals: Mapping[int | None, str] = {}
    write_refusals: Mapping[int | None, str] = {}

    def __init__(
        self, host: Host, id: str, name: str, path: str, kind: Kind, help: str = ""
    ) -> None:
        self.host = host
        self.id = id
        self.name = name
        self.path = path
        self.kind = kind
        self.help = help

    def read(self) -> str:
        try:
            return self.kind.from_kernel(self.host.read(self.path))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENODEV, errno.ENXIO):
                raise Unsupported(f"this host has no {self.path}") from error
            if error.errno in (errno.EINVAL, errno.EOPNOTSUPP):
                raise Unsupported(f"the kernel has no value for {self.path}") from error
            if why := self.read_refusals.get(error.errno):
                raise Unsupported(why) from error
            raise

    def write(self, value: str) -> None:
        try:
            self.host.write(self.path, self.kind.to_kernel(value))
        except OSError as error:
            mode = self.host.mode(self.path)
            if mode is None:
                raise Absent(f"{self.path} has gone") from error
            if error.errno == errno.EOPNOTSUPP:
                raise Unsupported("this device does not support it") from error
            if not mode & 0o222:
                raise Unsupported(f"{self.path} is read-only here") from error
            if why := self.write_refusals.get(error.errno):
                raise Unsupported(why) from error
            raise

    def plain_way_back(self, ours: Collection[str], before: str) -> WayBack | None:
        spelled = self.kind.to_kernel
        return WayBack(self.path, list(map(spelled, ours)), [(self.path, spelled(before))])

    def clamped(self, value: str) -> str:
        if not is_integer(value):
            return value
        number = int(value) if self.lowest is None else max(int(value), self.lowest)
        return str(number if self.highest is None else min(number, self.highest))

    def roundings(self, asked: str) -> Collection[str]:
        return (self.clamped(asked),)


class MissingKnob(Knob):
    """Stands in for a knob that cannot be built, so that it can still be reported."""

    def __init__(self, id: str, name: str, why: Unsupported) -> None:
        self.id = id
        self.name = name
        self.why = why

    def read(self) -> str:
        raise self.why

    def write(self, value: str) -> None:
        raise self.why
