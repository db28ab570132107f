"""The way back from an unconfirmed apply, as plain files and values.

The command writes it before its first write. The daemon holds it in memory, and follows it at the
deadline, when the host may no longer be able to start a program. Whoever removes the file owns the
outcome: the daemon to revert, or a command to keep the apply.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Sequence

from tuneprof.host import files
from tuneprof.host.daemon_link import RUNTIME
from tuneprof.tuples import NamedTuple

PATH = f"{RUNTIME}/way-back"  # the deadline, a name for the text that follows, and the entries
HELD = f"{RUNTIME}/daemon/way-back"  # the name of the text that the daemon holds
DEADLINE_WIDTH = 20  # fixed, so that it can be moved in place, which needs no memory


class WayBack(NamedTuple):
    """Of one setting."""

    path: str
    ours: Sequence[str]  # what it reads while it holds the apply's value
    writes: Sequence[tuple[str, str]]  # files and texts
    span: Sequence[int] = ()  # the lowest and highest number that is ours too


def deadline_text(deadline: float) -> str:
    return f"{deadline:{DEADLINE_WIDTH}.3f}"


def text_of(deadline: float, name: str, entries: Sequence[WayBack]) -> str:
    return f"{deadline_text(deadline)}\n{name}\n{json.dumps(entries)}\n"


def parse(data: bytes) -> tuple[str, list[WayBack]]:
    _, name, entries = data.decode().splitlines()
    return name, [WayBack(*row) for row in json.loads(entries)]


def is_ours(entry: WayBack, text: str) -> bool:
    words = text.split()
    words = [word[1:-1] for word in words if word[0] + word[-1] == "[]"] or words
    found = " ".join(words)
    if entry.span and found.isdigit():
        return entry.span[0] <= int(found) <= entry.span[1]
    # The kernel pads a CPU mask with zeros.
    return any(found.lstrip("0,") == " ".join(each.split()).lstrip("0,") for each in entry.ours)


def follow(entries: Sequence[WayBack], root: str = "") -> int:
    """Returns how many settings went back. One that fails must not stop the others."""
    due = []
    for entry in entries:  # all first, since one write may move another's file
        with contextlib.suppress(OSError):
            if is_ours(entry, os.fsdecode(files.read_attribute(root + entry.path))):
                due.append(entry)
    done = 0
    for entry in due:
        with contextlib.suppress(OSError):
            for path, text in entry.writes:
                files.write_once(root + path, text + "\n", os.O_TRUNC)
            done += 1
    return done
