"""What an operation's options take. A value is read in the same way whichever face it came by."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tuneprof import times, units
from tuneprof.errors import UsageError, quoted
from tuneprof.legible import as_unicode
from tuneprof.tuples import NamedTuple

_LONGEST_REASON = 1000


class Kind(NamedTuple):
    python: str  # its annotation in the API
    bus: str = ""  # its D-Bus signature; without one, D-Bus does not take it
    # Is given the value, the flag to name in an error, and the host, for its units.
    read: Callable[[Any, str, Any], object] = lambda value, flag, host: value
    default: object = None
    repeats: bool = False  # on the command line
    nargs: str = ""  # of a flag: ? if its value may be left out, and * if it takes any number


class Option(NamedTuple):
    flag: str  # with no dashes, it is a word that stands alone
    help: str
    kind: Kind = Kind("bool", "b", default=False)
    value: str = ""  # what the help calls its value
    keyword: str = ""  # its name in the API and on D-Bus, if not the flag's
    short: str = ""
    is_required: bool = False
    is_local: bool = False  # it has root run or read what the caller names, so D-Bus lacks it
    is_for_output: bool = False  # it only says how the command line prints the result

    @property
    def is_positional(self) -> bool:
        return not self.flag.startswith("-")

    @property
    def dest(self) -> str:
        return self.flag.lstrip("-").replace("-", "_")

    @property
    def name(self) -> str:
        return self.keyword or self.dest

    @property
    def is_on_the_bus(self) -> bool:
        return bool(self.kind.bus) and not (self.is_local or self.is_for_output)


def _profiles(value: Any, flag: str, host: object) -> list[str]:
    several = [value] if isinstance(value, (str, os.PathLike)) else value
    return [name if isinstance(name, str) else os.path.abspath(name) for name in several]


def _words(value: str | Iterable[str], flag: str, host: object) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def count(value: object, flag: str, host: object = None) -> int:
    if not (str(value).isascii() and str(value).isdigit()):
        raise UsageError(f"{flag} takes a number, not {quoted(str(value))}")
    return int(str(value)[:15])


def _seconds(value: str | float, flag: str, host: units.Memory) -> float:
    return units.seconds(value, host) if isinstance(value, str) else value


def _whole_seconds(value: str | int, flag: str, host: units.Memory) -> int:
    return units.parse(value, units.SECONDS, host) if isinstance(value, str) else value


def _duration(value: Any, flag: str, host: object) -> float:
    if isinstance(value, str):
        return times.length(value)
    return float(value.total_seconds() if hasattr(value, "total_seconds") else value)


def _text(value: Any, flag: str, host: object) -> str:
    is_datetime = hasattr(value, "astimezone")
    return str(value.astimezone().isoformat(timespec="seconds") if is_datetime else value)


def _variables(value: Mapping[str, object] | list[str], flag: str, host: object) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {name: str(text) for name, text in value.items()}
    for pair in value:
        if "=" not in pair or not as_unicode(pair).isprintable():
            raise UsageError(f"{flag} takes NAME=VALUE, not {quoted(pair)}", "try --var heap=16G")
    return {name.strip(): text for name, _, text in (pair.partition("=") for pair in value)}


def _folders(value: Any, flag: str, host: object) -> tuple[str, ...]:
    several = [value] if isinstance(value, (str, os.PathLike)) else value
    folders = [os.fsdecode(folder) for folder in several]
    for folder in folders:
        if not os.path.isdir(folder):
            raise UsageError(f"{flag} takes a folder, and {quoted(folder)} is not one")
    return tuple(map(os.path.abspath, folders))


def _reason(text: str, flag: str, host: object) -> str:
    if not 0 < len(text.strip()) <= _LONGEST_REASON or "\0" in text:
        raise UsageError(f"a reason takes 1 to {_LONGEST_REASON:,} characters of text")
    return " ".join(text.split())


TEXT = Kind("str", "s", _text)
WORDS = Kind("str | Sequence[str]", "as", _words, (), repeats=True)
PROFILES = Kind("Profiles", "as", _profiles, repeats=True)
FOLDERS = Kind("Path | Sequence[Path]", "", _folders, (), repeats=True)
COUNT = Kind("int", "u", count)
SECONDS = Kind("float | str", "u", _seconds)
WHOLE_SECONDS = Kind("int | str", "u", _whole_seconds)
DURATION = Kind("str | float | timedelta", "u", _duration)
MOMENT = Kind("str | datetime", "s", _text)
NUMBER_OR_TEXT = Kind("int | str | datetime", "s", _text)
# A number, or True for the newest. On D-Bus the number is the method's first argument.
NEWEST_OR_NUMBER = Kind("bool | int", "b", default=False, nargs="?")
REASON = Kind("str", "s", _reason)
VARIABLES = Kind("Mapping[str, str]", "", _variables, repeats=True)
COMMAND = Kind("str | Sequence[str]")  # a command line, or its words
FILES = Kind("Sequence[str]", repeats=True, nargs="*")
