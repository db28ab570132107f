"""A loaded profile."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Final

from tuneprof.errors import Problem, ProfileError, Source, suggest
from tuneprof.profile.library import Library
from tuneprof.tuples import NamedTuple

NO_MATCH: Final = "no-match"  # the code of a warning that a later write may outdate
MOST_SEARCHES = 20  # for a "did you mean", each of which may go through thousands of names


class Entry(NamedTuple):
    """One `key = value` line."""

    key: str
    value: str
    source: Source
    comment: str = ""
    layer: int = 0  # the file's place in its layer's load order; a later one wins
    lenient: bool = False  # from a tuned.conf: what cannot be used is skipped with a warning
    unknown: bool = False  # the value needs a program that was not run
    shadowed: tuple["Entry", ...] = ()  # the same key in earlier files, oldest first
    fault: str = ""  # why a stored value cannot be worked out on this host now; it is `unknown`

    @property
    def words(self) -> list[str]:
        """The value's items, which commas or spaces separate."""
        return self.value.replace(",", " ").split()


class Section(NamedTuple):
    name: str
    type: str
    source: Source
    entries: Mapping[str, Entry]
    priority: int = 0
    lenient: bool = False  # declared only in tuned.conf files
    exclusive: bool = False  # gives up any device that an earlier exclusive section matched
    literal: bool = False  # tunes the devices that it names, not those above or below them
    inactive: str = ""  # why it does not apply on this host
    conditions: tuple[Source, ...] = ()  # the lines that decide that
    in_turn: bool = False  # beats the earlier such sections, whichever files their lines are from
    switches: tuple[Source, ...] = ()  # those of its `conditions` that cover all of its lines


class Profile(NamedTuple):
    """One layer, with its includes merged and its variables worked out."""

    names: tuple[str, ...]
    summary: str
    description: str
    files: tuple[str, ...]
    variables: Mapping[str, Entry]
    sections: tuple[Section, ...]
    library: Library  # where its text came from; once its wants are known, `layer` is whole
    faults: tuple[Problem, ...] = ()  # of stored layers, which fail only the lines that they reach
    uses: Mapping[Source, frozenset[str]] = {}  # by line: the `--var` variables that it rests on
    variables_under: Callable[[Source], set[str]] = lambda source: set()  # all that a line does
    spread: Mapping[str, Source] = {}  # variables given to no layer in particular, and where
    declared: Mapping[str, Sequence[Entry]] = {}  # by section: the lines that its files give it


class Findings:
    """Collects every fault, so that a user sees them all at once."""

    def __init__(self) -> None:
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []
        self.skipped: list[Problem] = []  # the warnings of lines that have no effect
        self._searches: dict[str, int] = {}

    def may_search(self, kind: str) -> bool:
        """May one more unknown word of this kind be compared with all the known ones?"""
        self._searches[kind] = self._searches.get(kind, 0) + 1
        return self._searches[kind] <= MOST_SEARCHES

    def suggest(self, kind: str, word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
        return suggest(word, known, cutoff) if self.may_search(kind) else ""

    def add(self, problem: Problem, lenient: bool = False) -> None:
        if lenient:
            self.skip(problem._replace(message=f"{problem.message} (skipped)"))
        else:
            self.errors.append(problem)

    def warn(self, problem: Problem) -> None:
        self.warnings.append(problem)

    def skip(self, problem: Problem) -> None:
        self.skipped.append(problem)
        self.warn(problem)

    def raise_errors(self) -> None:
        if self.errors:
            raise ProfileError(*sorted(self.errors, key=lambda problem: problem.source))
