"""The errors that tuneprof raises on purpose. Each knows its exit code."""

from collections.abc import Iterable, Sequence
from typing import Literal

from tuneprof.tuples import NamedTuple

EXIT_OK = 0
EXIT_DRIFT = 1
EXIT_REFUSED = 2
EXIT_PUT_BACK = 3
EXIT_PARTIAL = 4
EXIT_UNAVAILABLE = 5
FORCE_HINT = "--force goes ahead"
FAILURE_CODES = {EXIT_PUT_BACK: "failed", EXIT_PARTIAL: "partial"}  # of a change that was begun

ProblemCode = Literal[
    "invalid", "syntax", "value", "limit", "assertion", "missing", "untrusted", "unknown",
    "undefined", "unused", "empty", "not-run", "no-match", "competing", "dropped",
    "namespace", "unfinished", "fallback", "pool-unused", "forced", "in-doubt", "next-boot",
    "private", "conflict", "hidden", "inactive", "needs-include", "ambiguous", "pool-out-of-reach",
    "lacking", "not-for-pods",
]  # fmt: skip


class Source(NamedTuple):
    """Where a value was written. Line 0 means a whole file, or no file at all."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Problem(NamedTuple):
    """Something wrong or doubtful in a user's file."""

    source: Source
    message: str
    hint: str = ""
    code: ProblemCode = "invalid"

    def __str__(self) -> str:
        return f"{self.source}: {self.message}" + (f"; {self.hint}" if self.hint else "")


class TuneprofError(Exception):
    exit_code = EXIT_REFUSED
    code = "error"

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(f"{message}; {hint}" if hint else message)
        self.message = message
        self.hint = hint


class UsageError(TuneprofError):
    code = "usage"


class InternalError(TuneprofError):
    """A fault of tuneprof's own, after which nobody can say that nothing was written."""

    exit_code = EXIT_PARTIAL


class ProfileError(TuneprofError):
    """One or more faults in profiles or the config, each with its file and line."""

    code = "profile"

    def __init__(self, *problems: Problem) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))


class BadValueError(TuneprofError):
    """Text that cannot be used. Whoever knows the file and line turns it into a Problem."""

    code: ProblemCode = "value"

    def at(self, source: Source, subject: str = "") -> Problem:
        message = f"{subject}: {self.message}" if subject else self.message
        return Problem(source, message, self.hint, self.code)


class RefusedError(TuneprofError):
    """The request is well formed but unsafe, so nothing was written."""

    code = "refused"


class UnavailableError(TuneprofError):
    exit_code = EXIT_UNAVAILABLE
    code = "unavailable"


class NotPermittedError(UnavailableError):
    code = "permission"


class BusyError(UnavailableError):
    code = "busy"


class JournalError(UnavailableError):
    code = "journal"


class DamagedJournalError(JournalError):
    def __init__(self, path: str, cause: str) -> None:
        hint = "`tuneprof repair-journal` keeps it aside, and goes on from a copy of the originals"
        super().__init__(f"the journal {path} is damaged: {cause}", hint)


def suggest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A "did you mean" hint, or nothing if no known word is close."""
    by_lower_case = {each.lower(): each for each in known}
    if not by_lower_case:
        return ""
    from difflib import get_close_matches

    close = get_close_matches(word[:200].lower(), list(by_lower_case), 1, cutoff)
    return f"did you mean {by_lower_case[close[0]]}?" if close else ""


def suggest_or_list(word: str, known: Sequence[str]) -> str:
    return suggest(word, known) or "choose from " + ", ".join(known)


def quoted(text: str) -> str:
    """A user's text, made safe and short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...").replace("\\udc", "\\x")


def reason_of(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "no memory is left"
    return (error.strerror if isinstance(error, OSError) else None) or str(error)
