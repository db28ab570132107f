"""The types that a setting can have.

A value travels as canonical text, so equal values are equal strings, and the journal and JSON
need no conversion. A Kind turns users' and the kernel's spellings into that text.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from tuneprof import cpulist, units
from tuneprof.errors import BadValueError, quoted, suggest_or_list
from tuneprof.tuples import NamedTuple
from tuneprof.units import Memory, Unit

EXACTLY, AT_LEAST, AT_MOST = "=", ">", "<"


class Goal(NamedTuple):
    """A value, or a bound on one."""

    operator: str
    value: str

    def __str__(self) -> str:
        return self.value if self.operator == EXACTLY else self.operator + self.value


class Kind:
    """Free text, and the base of the other kinds."""

    description = "text"
    ordered = False  # takes > and <
    alternatives = False  # takes a|b

    def parse(self, text: str, memory: Memory) -> str:
        return " ".join(text.split())

    def from_kernel(self, raw: str) -> str:
        return " ".join(raw.split())

    def to_kernel(self, value: str) -> str:
        return value

    def show(self, value: str) -> str:
        return value

    def fit(self, goal: Goal, base: str) -> str:
        """Give the value nearest to `base` that meets the goal."""
        return goal.value

    def nearest(self, goal: Goal, value: str) -> str:
        """Do as `fit`, but by the two values alone, for a kind whose `fit` also asks the host."""
        return self.fit(goal, value)

    def meets(self, goal: Goal, value: str) -> bool:
        return self.fit(goal, value) == value

    def is_near(self, asked: str, found: str) -> bool:
        """Is `found` the kernel's own spelling of `asked`?"""
        return asked == found

    def is_part_way(self, before: str, after: str, found: str) -> bool:
        """Could an interrupted write of `after` have left `found`?"""
        return self.is_near(after, found)

    def goals(self, text: str, memory: Memory) -> list[Goal]:
        """Read a profile's value: one goal, or one for each of `a|b`."""
        if self.ordered and text[:1] in (AT_LEAST, AT_MOST):
            return [Goal(text[0], self.parse(text[1:], memory))]
        choices = text.split("|") if self.alternatives else [text]
        return [Goal(EXACTLY, self.parse(choice, memory)) for choice in choices]

    def show_goal(self, goal: Goal) -> str:
        bound = {AT_LEAST: "at least ", AT_MOST: "at most "}.get(goal.operator, "")
        return bound + self.show(goal.value)


class Verbatim(Kind):
    """Text whose spacing is kept, so that an original goes back byte for byte.

    Spacing alone is no difference: the kernel prints a list with tabs, however it was written.
    """

    def from_kernel(self, raw: str) -> str:
        return raw.removesuffix("\n")

    def fit(self, goal: Goal, base: str) -> str:
        return base if self.is_near(goal.value, base) else goal.value

    def is_near(self, asked: str, found: str) -> bool:
        return asked.split() == found.split()


def is_integer(text: str) -> bool:
    return text.isascii() and text.removeprefix("-").isdigit()


def number_or_zero(text: str) -> int:
    return int(text) if is_integer(text) else 0


def _bounded(operator: str, value: str, base: str) -> str:
    if operator == EXACTLY or not is_integer(base):
        return value
    return str((max if operator == AT_LEAST else min)(int(value), int(base)))


@lru_cache(256)  # a thousand like disks show the same few values
def _shown(value: str, unit: Unit) -> str:
    return units.show(int(value), unit) if is_integer(value) else value


class Integer(Kind):
    ordered = True

    def __init__(self, unit: Unit = units.COUNT, octal: bool = False) -> None:
        self.unit = unit
        self.octal = octal
        self.description = "percent" if unit is units.PERCENT else unit.name or "integer"

    def parse(self, text: str, memory: Memory) -> str:
        return str(units.parse(text, self.unit, memory, self.octal))

    def show(self, value: str) -> str:
        return _shown(value, self.unit)

    def fit(self, goal: Goal, base: str) -> str:
        return _bounded(goal.operator, goal.value, base)


class Vector(Kind):
    """Several numbers, compared field by field. Fields that a goal leaves out stay as they are."""

    ordered = True

    def __init__(self, length: int, unit: Unit = units.COUNT) -> None:
        self.length = length
        self.unit = unit
        self.description = f"{length} numbers" + (f" ({unit.name})" if unit.name else "")

    def parse(self, text: str, memory: Memory) -> str:
        fields: list[str] = []
        for word in text.split():
            is_unit = fields and " " not in fields[-1] and (word.isalpha() or word == "%")
            fields.append(f"{fields.pop()} {word}" if is_unit else word)
        if not 0 < len(fields) <= self.length:
            raise BadValueError(
                f"takes up to {self.length} numbers, and {quoted(text)} has {len(fields)}"
            )
        return " ".join(str(units.parse(field, self.unit, memory, octal=True)) for field in fields)

    def show(self, value: str) -> str:
        return f"{value} {self.unit.name}".rstrip()

    def fit(self, goal: Goal, base: str) -> str:
        fields = base.split()
        for index, field in enumerate(goal.value.split()):
            old = fields[index] if index < len(fields) else ""
            fields[index : index + 1] = [_bounded(goal.operator, field, old)]
        return " ".join(fields)

    def is_part_way(self, before: str, after: str, found: str) -> bool:
        fields = zip(before.split(), after.split(), found.split())
        return all(now in (old, new) for old, new, now in fields)


class Boolean(Kind):
    description = "boolean"

    def parse(self, text: str, memory: Memory) -> str:
        return "1" if parse_boolean(text) else "0"


def parse_boolean(text: str) -> bool:
    word = text.strip().lower()
    if word in ("1", "true", "yes", "on", "y"):
        return True
    if word in ("0", "false", "no", "off", "n"):
        return False
    raise BadValueError(f"{quoted(text)} is not true or false")


def selected(raw: str) -> str:
    """Give the word in brackets from a file that lists its choices, or else the whole text."""
    start, end = raw.find("["), raw.find("]")
    return raw[start + 1 : end] if 0 <= start < end else " ".join(raw.split())


def choice_marks(raw: str) -> str:
    """Give `[]` or `()`, if the file lists its choices and marks the one in force so."""
    words = raw.split()
    marked = [word[0] + word[-1] for word in words if word[0] in "[("]
    if marked == ["[]"]:
        return "[]"
    # After a number or `default`, a word in parentheses is a remark.
    is_list = len(words) > 1 and words[0] != "default" and not words[0][0].isdigit()
    return "()" if marked == ["()"] and is_list else ""


def not_among(word: str, known: Iterable[str], what: str = "a choice") -> BadValueError:
    return BadValueError(f"{quoted(word)} is not {what}", suggest_or_list(word, list(known)))


class Choice(Kind):
    """One word. With no `choices`, the host decides which words it offers."""

    alternatives = True

    def __init__(self, *choices: str, aliases: Mapping[str, str] | None = None) -> None:
        self.choices = choices
        self.aliases = aliases or {}
        self.description = ", ".join(choices) or "name"

    def parse(self, text: str, memory: Memory) -> str:
        word = " ".join(text.split())
        word = self.aliases.get(word, word)
        if self.choices and word not in self.choices:
            raise not_among(word, self.choices)
        if not self.choices and not re.fullmatch(r"[\w.+/-]+", word, re.ASCII):
            raise BadValueError(f"{quoted(word)} is not a single name")
        return word

    def from_kernel(self, raw: str) -> str:
        return selected(raw)


class RangeList(Kind):
    """A set of CPU or port numbers, such as `0-3,8`."""

    def __init__(self, what: str = "CPU") -> None:
        self.what = what
        self.description = f"{what} list"

    def parse(self, text: str, memory: Memory) -> str:
        return cpulist.pack(cpulist.parse(text, self.what))


class CpuMask(Kind):
    """A CPU set in a file that spells it in hexadecimal, whatever the padding."""

    description = "hexadecimal CPU mask"

    def parse(self, text: str, memory: Memory) -> str:
        return self.from_kernel(text)

    def from_kernel(self, raw: str) -> str:
        return cpulist.to_mask(cpulist.parse_kernel_mask(raw)).lstrip("0") or "0"

    def show(self, value: str) -> str:
        is_mask = re.fullmatch(r"[1-9a-f][0-9a-f]*(,[0-9a-f]{8})*", value)
        return f"{value} (CPU {cpulist.pack(cpulist.parse_mask(value))})" if is_mask else value


TEXT = Kind()
VERBATIM = Verbatim()
BOOLEAN = Boolean()
