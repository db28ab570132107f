"""Writes to kernel files, as the daemon saw them and noted them in a file."""

from __future__ import annotations

import contextlib
import json
from typing import Any

from tuneprof import paths
from tuneprof.tuples import NamedTuple

PATH = paths.OBSERVED_WRITES
LARGEST = 1 << 20


class ForeignWriter(NamedTuple):
    pid: int
    program: str | None
    command_line: str | None
    unit: str | None
    user: str | None
    login_user: str | None
    has_gone: bool = False
    ancestor: str | None = None  # if set, `unit` and `login_user` are this living program's
    started_by: tuple[str, ...] = ()  # the programs above it, nearest first

    @property
    def source(self) -> str:
        """What the many processes of one program, unit and person have in common."""
        return " ".join(filter(None, (self.program, self.unit, self.login_user)))

    def __str__(self) -> str:
        """Describes the writer without its command line, which may hold a secret."""
        own = [f"pid {self.pid}"]
        if self.has_gone:
            own.append("gone")
        if self.user:
            own.append(f"user {self.user}")
        context = list(filter(None, (self.unit, self.login_user and f"login {self.login_user}")))
        program = self.program or "an unnamed process"
        if not self.ancestor:
            return f"{program} ({', '.join(own + context)})"
        text = f"{program} ({', '.join(own)}), whose ancestor is {self.ancestor}"
        return f"{text} ({', '.join(context)})" if context else text


class ObservedWrite(NamedTuple):
    id: str
    boot_id: str
    time: float
    after: int  # the newest transaction that had finished
    path: str
    text: str | None  # of the file just afterwards; None if it was not read, or written again
    writes: int
    writer: ForeignWriter | None
    is_unmanaged: bool = False  # an earlier write to this file touched nothing that is managed
    offset: float | None = None  # the wall clock at that time, less the uptime


class Loss(NamedTuple):
    """A time in which writes went unseen. Its line is an object, and a write's an array."""

    id: str
    since: float
    until: float
    reason: str
    boot_id: str = ""
    offset: float | None = None


def writer_from_json(row: list[object] | None) -> ForeignWriter | None:
    writer = ForeignWriter._make(row) if row else None
    return writer and writer._replace(started_by=tuple(writer.started_by))


def line_of(note: ObservedWrite | Loss) -> str:
    return json.dumps(note._asdict() if isinstance(note, Loss) else note) + "\n"


def _from_json(row: Any) -> ObservedWrite | Loss:
    if isinstance(row, dict):
        return Loss(**row)
    return ObservedWrite(*row)._replace(writer=writer_from_json(row[7]))


def parse(data: bytes, after_id: str) -> list[ObservedWrite | Loss]:
    """Returns the notes after the one with that id, but not a line that a crash has cut short."""
    notes: list[ObservedWrite | Loss] = []
    for line in data.splitlines():
        with contextlib.suppress(ValueError, TypeError):
            notes.append(_from_json(json.loads(line)))
            if notes[-1].id == after_id:
                notes.clear()
    return notes
