"""tuneprof's part of a kernel command line.

Two marker words enclose it, wherever it is kept. The kernel ignores unknown words with a dot.
People and programs move the markers, and put words between them. So a word is tuneprof's only
if it stands by a marker and `written`, the values that tuneprof has written, accounts for it.
Where no such value is known, all the words between two markers are taken to be its own.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from tuneprof import paths
from tuneprof.host.base import Host

BEGIN, END = "tuneprof.begin", "tuneprof.end"
# A probation adds these beside the markers. The last is a variable, in GRUB's files.
ON_PROBATION, UNTRIED, VARIABLE = "tuneprof.probation", "tuneprof.untried", "tuneprof_arguments"
PANIC_SECONDS = "11"  # an odd choice, so that it is not taken for anyone else's
_OF_PROBATION = (
    rf"[ \t]?(?:\\?\${VARIABLE}|tuneprof\.untried|tuneprof\.probation(?: panic={PANIC_SECONDS})?)\b"
)
BLOCK = r" ?tuneprof\.begin ((?:(?!tuneprof\.(?:begin|end))[^\r\n])*?) tuneprof\.end"
_MARKER = r"[ \t]?(?<![A-Za-z0-9_.-])(tuneprof\.(?:begin|end))(?![^\s\"'])"
_WORD = r"[ \t]?([^\s\"']+(?:\"[^\"\s][^\"]*\"[^\s\"']*)*)"
_LINE = r"[^\r\n\0]+"


def for_kernel(line: str) -> list[str]:
    """List the words before `--`, since those after it are for init."""
    words = line.split()
    return words[: words.index("--")] if "--" in words else words


def size_of(text: str) -> int | None:
    """Read a size as memparse() does: in any of C's bases, and up to the unit's letter."""
    parsed = re.match(
        r"(?:0X([0-9A-F]{1,20})|(0[0-7]{0,24})|([0-9]{1,20}))([KMGTPE]?)", text.upper()
    )
    if not parsed:
        return None
    number = int(parsed[1], 16) if parsed[1] else int(parsed[2], 8) if parsed[2] else int(parsed[3])
    return number << 10 * " KMGTPE".index(parsed[4] or " ")


def has_marker(text: str) -> bool:
    return any(mark in text for mark in (BEGIN, END, ON_PROBATION, UNTRIED, VARIABLE))


def written_on(host: Host) -> list[str]:
    """List the values that were written. An empty one is a time when they were taken out."""
    try:
        return host.read(paths.BOOT_ARGUMENTS).splitlines()
    except OSError:
        return []


def own_words(text: str, written: Sequence[str] = ()) -> list[str]:
    """List tuneprof's words, in the first line of the text that has any."""
    for line in filter(has_marker, re.findall(_LINE, text)):
        if words := [part[1] for part in _own_parts(line, written) if not has_marker(part[1])]:
            return words
    return []


def without_own(text: str, written: Sequence[str] = ()) -> str:
    """Remove the markers and tuneprof's words, and keep every other byte."""

    def cleared(line: re.Match[str]) -> str:
        kept, at = [], 0
        for part in _own_parts(line[0], written) if has_marker(line[0]) else ():
            kept.append(line[0][at : part.start()])
            at = part.end()
        return "".join([*kept, line[0][at:]])

    return re.sub(_OF_PROBATION, "", re.sub(_LINE, cleared, text)) if has_marker(text) else text


def booted_with(host: Host) -> list[str]:
    booted = host.read_or("/proc/cmdline")
    return own_words(booted, written_on(host)) if has_marker(booted) else []


def has_probation(host: Host) -> bool:
    """Is one under way, or is this the boot that was to try the arguments?"""
    return host.exists(paths.BOOT_PROBATION) or ON_PROBATION in host.read_or("/proc/cmdline")


def of_others(host: Host) -> str:
    booted = host.read_or("/proc/cmdline")
    return without_own(booted, written_on(host)) if has_marker(booted) else booted


def _own_parts(line: str, written: Sequence[str]) -> list[re.Match[str]]:
    """Find the markers and tuneprof's words, in order, each with the space before it."""
    markers = list(re.finditer(_MARKER, line))
    newest = next(filter(None, reversed(written)), "").split()
    enclosed: list[re.Match[str]] = []
    beside: list[re.Match[str]] = []  # a marker that has lost its partner
    for left, right in zip([None, *markers], [*markers, None]):
        span = left.end() if left else 0, right.start() if right else len(line)
        words = list(re.compile(_WORD).finditer(line, *span))
        opens, closes = left and left[1] == BEGIN, right and right[1] == END
        if opens and closes:
            is_whole = not written or " ".join(word[1] for word in words) in written
            enclosed += words if is_whole else filter(None, _accounted_for(words, newest))
        elif opens or closes:
            outwards = _accounted_for(words if opens else reversed(words), newest)
            beside += filter(None, takewhile(bool, outwards))
    return sorted([*markers, *(enclosed or beside)], key=lambda part: part.start())


def _accounted_for(
    words: Iterable[re.Match[str]], own: Sequence[str]
) -> Iterator[re.Match[str] | None]:
    """Yield none in place of each word that is not among `own`, or is there less often."""
    unused = Counter(own)
    for word in words:
        unused[word[1]] -= 1
        yield word if unused[word[1]] >= 0 else None
