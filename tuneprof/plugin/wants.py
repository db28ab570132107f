"""Wants, and the collector through which plugins state them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

from tuneprof.errors import BadValueError, Problem, Source, reason_of, suggest
from tuneprof.host import Host
from tuneprof.plugin.knob import Absent, Dormant, Knob, MissingKnob, Unsupported
from tuneprof.profile.library import Library
from tuneprof.profile.model import NO_MATCH, Entry, Findings, Profile, Section
from tuneprof.profile.text import LARGEST_FILE
from tuneprof.tuples import NamedTuple
from tuneprof.values import BOOLEAN, EXACTLY, Goal, Kind

T = TypeVar("T")
# Why a want cannot be tried. `unknown` needs the output of a program that was not run.
Obstacle = Literal["unsupported", "unmatched", "dormant", "unknown", "error"]
# How the wants of several layers became one. These spellings are printed in JSON.
Rule = Literal[
    "later-wins", "override-stands", "stricter-bound", "bound-on-value", "both-bounds", "sum",
    "joined",
]  # fmt: skip


class Inherited(NamedTuple):
    """Of a line that an earlier layer has from the same file."""

    layer: str
    rank: tuple[int, ...]  # of its file there
    is_dropped: bool  # that layer has dropped or replaced it, for all that it names here
    is_asked_for: bool  # this layer has chosen its value too, by a variable of its own


class Combination(NamedTuple):
    rule: Rule
    parts: tuple[Want, ...]  # what each layer wants
    broken: tuple[Want, ...] = ()  # the bounds and vendors' values among them that it goes against


class Want(NamedTuple):
    knob: Knob
    goal: Goal | None  # None means "leave it alone"
    source: Source
    # The layer's place, the priority, the file's place, whether it is outright, and the line.
    # Among one layer's wants for a knob, the highest wins.
    rank: tuple[int, ...] = ()
    reason: str = ""
    status: Obstacle | Literal[""] = ""
    why: str = ""
    left_out: Want | None = None  # the refused or failed want that this one stands in for
    layer: str = ""
    inherited: Inherited | None = None
    combination: Combination | None = None

    @property
    def is_weak(self) -> bool:
        return self.rank[3:4] == (False,)

    @property
    def asked(self) -> Want:
        """What the layers say, whether or not it is left out."""
        return self.left_out or self


class Collector:
    """Parses values, keeps their sources, and turns faults into findings."""

    def __init__(self, host: Host, findings: Findings, stored: bool = False) -> None:
        self.host = host
        self.findings = findings
        self.stored = stored  # the profile was accepted earlier, so a fault must not stop the rest
        self.with_shadowed = False
        self.wants: list[Want] = []
        self.section: Section | None = None
        self.sections: Sequence[Section] = ()  # of all the layers
        self.layer, self.place = "", 0  # the one that is being read
        self.fresh: set[str] = set()  # the layers that have just been read from the disk
        self.inherited: Mapping[Source, Inherited] = {}
        self.sizing: set[Source] = set()  # its lines whose amounts add up with other layers'
        self.variables: Mapping[str, Entry] = {}
        self.lends_variables = False  # a plugin hands them all to a program
        self.library: Library | None = None
        self.given_to: Collection[Source] = ()  # the lines that rest on a `--var`
        self._profile: Profile | None = None
        self._gathered: dict[Callable[..., Any], Any] = {}
        self._goals: dict[tuple[Kind, str], list[Goal]] = {}
        self._owners: dict[tuple[str, str], Section] = {}
        self._written: dict[str, Want] = {}  # by the sections that have taken their turns

    def begin(
        self, profile: Profile, layer: str, place: int, inherited: Mapping[Source, Inherited]
    ) -> None:
        """Turn to the next layer. `wants` still has those of the layers below."""
        self._profile, self.layer, self.place, self.inherited = profile, layer, place, inherited
        self.variables, self.given_to = profile.variables, profile.uses
        self.library = profile.library
        self.fresh |= set() if self.stored else {layer}
        self.lends_variables, self.sizing, self._owners, self._written = False, set(), {}, {}

    def gathered(self, make: Callable[[], T]) -> T:
        """Give one object for all layers. After the last, its `conclude(out)` states its wants."""
        if make not in self._gathered:
            self._gathered[make] = make()
        gatherer: T = self._gathered[make]
        return gatherer

    def conclude(self) -> None:
        for gatherer in self._gathered.values():
            gatherer.conclude(self)

    def identity_of(self, entry: Entry) -> Hashable:
        """Give what two layers' lines share only if they are one line, about one thing.

        That takes the same definitions under its value, and the same values for its file's
        variables, one of which may be all that tells two services apart.
        """
        under = self._profile.variables_under(entry.source) if self._profile else set()
        definitions = {line.source for name, line in self.variables.items() if name in under}
        neighbours = (
            (name, variable.value)
            for name, variable in self.variables.items()
            if any(line.source.file == entry.source.file for line in (variable, *variable.shadowed))
        )
        owner = self.layer if Source("--var") in definitions else ""
        return entry.source, entry.value, owner, frozenset(definitions), frozenset(neighbours)

    def variable_behind(self, entry: Entry) -> str:
        """Name the variable to change for a line, which is one that rests on no other."""
        if self._profile is None:
            return ""
        under = self._profile.variables_under
        roots = [name for name in under(entry.source) if not under(self.variables[name].source)]
        likely = self._profile.uses.get(entry.source) or roots
        return next((name for name in self.variables if name in likely), "")

    def may_be_secret(self, entry: Entry | None = None) -> bool:
        """Could that line, or else any variable, hold text that is root's alone?"""
        if self.library is None:
            return True
        layers = [library.layer for library in (self.library, *self.library.lenders)]
        if any(layer.is_closed() or layer.outputs for layer in layers):
            return True
        is_given = any(layer.variables for layer in layers)
        return is_given and (entry is None or entry.source in self.given_to)

    def stated(self, knob: Knob, goal: Goal, entry: Entry) -> Want:
        """Make that line's want, for a plugin that adds it to `wants` by itself."""
        return Want(knob, goal, entry.source, self._rank(entry), entry.comment, layer=self.layer)

    def want(self, knob: Knob, entry: Entry, weak: bool = False) -> None:
        """Want the line's value for the knob. A weak want loses to any other in the same file."""
        for old in entry.shadowed if self.with_shadowed else ():
            try:
                self._add(knob, old, weak)
            except (BadValueError, Dormant) as error:
                self._obstructed(knob, old, "error", str(error))
        if entry.unknown:
            cause = entry.fault.removeprefix(f"{entry.key}: ") or "it needs a program's output"
            self._obstructed(knob, entry, "error" if entry.fault else "unknown", cause)
            return
        try:
            self._add(knob, entry, weak)
        except Dormant as why:
            self._obstructed(knob, entry, "dormant", str(why))
        except BadValueError as error:
            self.reject(entry, error, knob)

    def _add(self, knob: Knob, entry: Entry, weak: bool) -> None:
        key = (knob.kind, entry.value)
        if key not in self._goals:
            self._goals[key] = knob.kind.goals(entry.value, self.host)
        rank = self._rank(entry, weak)
        for goal in self._goals[key]:
            if not (why := knob.lacks(goal.value)):
                for part, share in knob.share_out(goal):
                    want = Want(part, share, entry.source, rank, entry.comment, layer=self.layer)
                    self.wants.append(want)
                return
        offered = knob.offers()
        shuffled = (word for word in offered if sorted(word) == sorted(goal.value))
        if hint := suggest(goal.value, offered, 0.8) or suggest(goal.value, shuffled, 0):
            self.warn(entry, why, hint)
        self._obstructed(knob, entry, "unsupported", "; ".join(filter(None, (why, hint))))

    def _rank(self, entry: Entry, weak: bool = False) -> tuple[int, ...]:
        priority = self.section.priority if self.section else 0
        return (self.place, priority, entry.layer, not weak, entry.source.line)

    def _obstructed(self, knob: Knob, entry: Entry, status: Obstacle, why: str) -> None:
        goal = Goal(EXACTLY, entry.value)
        for part in knob.parts():
            self.wants.append(self.stated(part, goal, entry)._replace(status=status, why=why))

    def missing(self, name: str, entry: Entry, why: Unsupported) -> None:
        """Report a line with no knob: as `unmatched` for Absent, and else as `unsupported`."""
        status: Obstacle = "unmatched" if isinstance(why, Absent) else "unsupported"
        self._obstructed(MissingKnob(f"missing:{name}", name, why), entry, status, str(why))

    def reject(self, entry: Entry, error: BadValueError, knob: Knob | None = None) -> None:
        if entry.fault or (self.stored and not entry.lenient):
            knob = knob or MissingKnob(
                f"missing:{entry.key}", entry.key, Unsupported(error.message)
            )
            self._obstructed(knob, entry, "error", entry.fault or error.message)
        else:
            self.findings.add(error.at(entry.source, entry.key), entry.lenient)

    @contextlib.contextmanager
    def rejecting(self, entry: Entry) -> Iterator[None]:
        """Reject the line if the block raises BadValueError, and go on after the block."""
        try:
            yield
        except BadValueError as error:
            self.reject(entry, error)

    def fail(self, problem: Problem) -> None:
        """Report a fault of stored layers that belongs to no setting."""
        name = problem.message.partition(": ")[0] if ": " in problem.message else "layers"
        knob = MissingKnob(f"missing:{problem.source}", name, Unsupported(problem.message))
        why = problem.message.removeprefix(f"{name}: ")
        self._obstructed(knob, Entry(name, "", problem.source), "error", why)

    def warn(self, entry: Entry, message: str, hint: str = "") -> None:
        self.findings.warn(Problem(entry.source, f"{entry.key}: {message}", hint))

    def matches_nothing(self, entry: Entry, noun: str) -> None:
        self.findings.warn(
            Problem(entry.source, f"{entry.key}: this matches no {noun}", "", NO_MATCH)
        )

    def skip(self, entry: Entry, why: str) -> None:
        """Warn that the line has no effect, and have `verify` list it."""
        self.findings.skip(Problem(entry.source, f"{entry.key}: {why}"))

    def attached(self, path: str, entry: Entry) -> tuple[str, bool]:
        """Give the text that a named file had at `apply`, and whether it is private."""
        content = self.library.attachment(path) if self.library else None
        if content is None:
            try:
                content = self.host.local_text(path), not self.host.is_public(path)
            except OSError as error:
                raise BadValueError(f"{path}: {reason_of(error)}") from error
            if len(content[0]) > LARGEST_FILE:
                raise BadValueError(f"{path} is over the limit of 1 MiB")
            if why := self.host.distrusts(path, entry.source.file):
                raise BadValueError(f"{path} can run programs as root, and {why}")
        if self.library:
            self.library.attach(path, content)
        return content

    def parsed(self, entry: Entry, kind: Kind) -> str | None:
        """Parse an option that is not itself a knob. Give None if it has been rejected."""
        with self.rejecting(entry):
            return kind.parse(entry.value, self.host)
        return None

    def switch(self, section: Section, key: str, default: bool) -> bool:
        """Read a boolean option that is not itself a knob."""
        value = self.parsed(section.entries[key], BOOLEAN) if key in section.entries else None
        return default if value is None else value == "1"

    def claim(self, devices: Sequence[T], name_of: Callable[[T], str]) -> Sequence[T]:
        """Keep the devices that the current section may tune, of those that it matches."""
        section = self.section
        if section is None or not section.exclusive:
            return devices
        kept = []
        for device in devices:
            owner = self._owners.setdefault((section.type, name_of(device)), section)
            if owner is section:
                kept.append(device)
            else:
                message = (
                    f"[{section.name}] skips devices that [{owner.name}] matched first, as in TuneD"
                )
                self.findings.warn(Problem(section.source, message))
        return kept

    def take_turn(self, section: Section, first: int) -> None:
        """Let the section's wants, which start at `first`, beat those of earlier sections."""
        for index, want in enumerate(self.wants[first:], first):
            earlier = self._written.get(want.knob.id)
            if earlier and earlier.rank > want.rank and not (want.is_weak or want.status):
                self.wants[index] = want._replace(rank=(*earlier.rank, *want.rank))
                if want.goal != earlier.goal:
                    message = f"{earlier.knob.name} is set again at {want.source}"
                    hint = f"as in TuneD, [{section.name}] wins, since it was first declared later"
                    self.findings.warn(Problem(earlier.source, message, hint))
        for want in self.wants[first:]:
            if want.rank >= self._written.setdefault(want.knob.id, want).rank:
                self._written[want.knob.id] = want
