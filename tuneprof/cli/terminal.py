"""Data goes to stdout and messages to stderr. Colour and progress are for terminals only."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any, TextIO

from tuneprof.engine.results import plain
from tuneprof.errors import Problem, ProfileError, Source, TuneprofError, reason_of
from tuneprof.legible import each_visible, visible

_COLOURS = {"red": 31, "green": 32, "yellow": 33, "dim": 2, "bold": 1}
_BATCH = 256  # records to encode at once, which bounds the memory


class Terminal:
    def __init__(self, as_json: bool = False) -> None:
        self.as_json = as_json
        self.program = "tuneprof"  # as hints must spell it, to reach the same host
        self._lost_output = ""  # why stdout could not be written
        self._progress_shown = False
        self._next_progress = time.monotonic() + 1

    def _emit(self, stream: TextIO | None, text: str) -> None:
        if stream is None:
            return
        if self._progress_shown:
            self._progress_shown = False
            self._emit(sys.stderr, "\r\x1b[K")
        try:
            if not text.isascii():
                encoding = stream.encoding or "utf-8"
                text = text.encode(encoding, "backslashreplace").decode(encoding)
            stream.write(text)
            stream.flush()
        except OSError as error:  # The work must go on.
            # Whoever closes a pipe wants no more, so nothing is lost.
            if stream is sys.stdout and not isinstance(error, ConnectionError):
                self._lost_output = reason_of(error)
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

    def finish(self, exit_code: int, if_lost: int) -> int:
        """Flush the output, and return the exit code, which is `if_lost` if some was lost."""
        self._emit(sys.stdout, "")
        if not self._lost_output:
            return exit_code
        self.message("error", f"cannot write the output: {self._lost_output}", "red")
        return if_lost

    def _has_colour(self, stream: TextIO | None) -> bool:
        wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return bool(wanted and stream and stream.isatty())

    def _painted(self, text: str, colour: str, stream: TextIO | None) -> str:
        is_painted = colour and self._has_colour(stream)
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if is_painted else text

    def line(self, text: str = "", colour: str = "") -> None:
        self._emit(sys.stdout, self._painted(visible(text), colour, sys.stdout) + "\n")

    def table(
        self, rows: Sequence[Sequence[str]], colours: Sequence[str] = (), indent: str = ""
    ) -> None:
        self.columns(zip(*rows), colours, indent)

    def columns(
        self, columns: Iterable[Sequence[str]], colours: Sequence[str] = (), indent: str = ""
    ) -> None:
        """Print aligned columns, but for the empty ones. `colours` go to the rows, from the top."""
        fitted = [_fitted(column) for column in columns if any(column)]
        form = indent + "".join(f"%-{width}s  " for _, width in fitted[:-1]) + "%s"
        lines = [(form % row).rstrip() for row in zip(*(cells for cells, _ in fitted))]
        if self._has_colour(sys.stdout):
            coloured = zip_longest(lines, colours[: len(lines)], fillvalue="")
            lines = [self._painted(line, colour, sys.stdout) for line, colour in coloured]
        self._emit(sys.stdout, "\n".join([*lines, ""]))

    def message(self, label: str, text: str, colour: str = "yellow") -> None:
        text = text.replace("`tuneprof ", f"`{self.program} ")
        prefix = self._painted(f"{label}:", colour, sys.stderr)
        self._emit(sys.stderr, "".join(f"{prefix} {line}\n" for line in visible(text).split("\n")))

    def warn(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.message("warning", str(problem))

    def can_ask(self) -> bool:
        streams = (sys.stdin, sys.stderr)
        return not self.as_json and all(stream and stream.isatty() for stream in streams)

    def ask(self, reasons: Sequence[str]) -> bool:
        for reason in reasons:
            self.message("warning", reason)
        self._emit(sys.stderr, "Go on? [y/N] ")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def progress(self, text: str) -> None:
        """Show progress, but only once the command has taken a while."""
        if time.monotonic() >= self._next_progress and sys.stderr:
            is_terminal = sys.stderr.isatty()
            self._next_progress = time.monotonic() + (0.2 if is_terminal else 5)
            self._emit(sys.stderr, visible(text) + ("" if is_terminal else "\n"))
            self._progress_shown = is_terminal

    def json(self, schema: str, fields: Mapping[str, Any]) -> None:
        document = {"schema": f"tuneprof.{schema}/1", **fields}
        text = "".join(_json_pieces(document))
        if sys.stdout and sys.stdout.isatty():
            text = json.dumps(json.loads(text), indent=2) + "\n"
        self._emit(sys.stdout, text)

    def fail(self, schema: str, error: TuneprofError) -> None:
        if self.as_json:
            self.json(schema, {"exit_code": error.exit_code, "error": error_json(error)})
        else:
            self.message("error", str(error), "red")


def _fitted(column: Sequence[str]) -> tuple[Sequence[str], int]:
    """Make each cell legible, and give the column's width."""
    texts = set(column)
    if not "".join(texts).isprintable():
        joined = "\0".join(each_visible(column))
        texts = set(column := joined.replace("\n", " ").replace("\t", " ").split("\0"))
    # One very long value must not push every row off the screen.
    return column, max((length for length in set(map(len, texts)) if length <= 48), default=0)


def _json_pieces(document: Mapping[str, Any]) -> Iterator[str]:
    """Encode a result's fields as one line of JSON."""
    for index, (name, value) in enumerate(document.items()):
        yield f'{", " if index else "{"}"{name}": '
        kinds = set(map(type, value)) if type(value) in (tuple, list) else set()
        if len(kinds) == 1 and Source not in kinds and hasattr(value[0], "_fields"):
            for start in range(0, len(value), _BATCH):
                yield ", " if start else "["
                yield _json_records(value[start : start + _BATCH])
            yield "]"
        else:
            yield json.dumps(plain(value))
    yield "}\n"


def _json_records(records: Sequence[Any]) -> str:
    """Encode records of one type, in half the time that it takes with a dict for each."""
    cells = plain(list(chain.from_iterable(records)))
    # JSON has no newline of its own, so only a cell of several items can add a line.
    texts = json.dumps(cells, separators=("\n", ": "))[1:-1].split("\n")
    if len(texts) != len(cells):
        return json.dumps(plain(records))[1:-1]
    form = "{" + ", ".join(f'"{field}": %s' for field in records[0]._fields) + "}"
    return ", ".join([form] * len(records)) % tuple(texts)


def error_json(error: TuneprofError) -> dict[str, Any]:
    problems = error.problems if isinstance(error, ProfileError) else ()
    return {"code": error.code, "message": str(error), "problems": plain(problems)}
