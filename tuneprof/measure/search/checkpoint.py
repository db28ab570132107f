"""Saves each answer that a search gets, so that it can be played again to where it stopped.

A search is decided by its method, its seed and these answers alone.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tuneprof import __version__, paths
from tuneprof.errors import JournalError, RefusedError, reason_of
from tuneprof.host import Host, files
from tuneprof.measure.search.optimizer import METHODS, NEWEST, Method

T = TypeVar("T")
PATH = paths.SEARCH_CHECKPOINT
_START_ANEW = "start it anew, without --resume"


def _method_of(head: dict[str, Any]) -> Method:
    return METHODS[head.get("method", 1)]  # Release 0.2.0 had only one, and did not name it.


def saved_flags(host: Host) -> dict[str, Any]:
    """Return the flags with which the last search was started."""
    try:
        first = json.loads(files.read_bytes(host.real(PATH)).partition(b"\n")[0])
        _method_of(first)  # A later release may have one that this cannot play again.
        return dict(first["order"])
    except PermissionError as error:
        raise JournalError(f"cannot read {host.real(PATH)}", "run this with sudo") from error
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    raise RefusedError("there is no search of this tuneprof's to resume", _START_ANEW)


class Checkpoint:
    def __init__(self, host: Host, flags: dict[str, Any], subject: object, resumes: bool) -> None:
        """Start a checkpoint, or resume the saved one if its `subject` has not changed."""
        self._path = host.real(PATH)
        head = json.dumps(
            {"version": __version__, "method": NEWEST, "order": flags, "subject": subject}
        )
        lines = (
            files.read_bytes(self._path).decode(errors="replace").split("\n") if resumes else [head]
        )
        self._saved: deque[Any] = deque()
        with contextlib.suppress(ValueError):  # A crash may have cut the last line short.
            for line in lines[1:]:
                self._saved.append(json.loads(line))
        first = json.loads(lines[0])
        self.method = _method_of(first)
        if first["subject"] != json.loads(head)["subject"]:
            hint = f"unless that was its own --keep, {_START_ANEW}"
            raise RefusedError("the host's settings have changed since that search", hint)
        with self._explained():
            files.replace(self._path, "\n".join(lines[: len(self._saved) + 1]) + "\n", 0o600)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise JournalError(
                f"cannot save the search in {self._path}: {reason_of(error)}"
            ) from error

    def answer(self, question: list[Any], ask: Callable[[], T]) -> T:
        if self._saved:
            answer: T
            asked, answer = self._saved.popleft()
            if asked != question:
                raise RefusedError(f"{self._path} does not fit this search", _START_ANEW)
            return answer
        answer = ask()
        with self._explained(), open(self._path, "a") as file:
            file.write(json.dumps([question, answer]) + "\n")
            if question[0] == "run":
                file.flush()
                os.fsync(file.fileno())
        return answer
