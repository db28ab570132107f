"""Appends to the file of observed writes, and notes there when writes have gone unseen."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence

from tuneprof.host import observed_writes
from tuneprof.host.observed_writes import Loss, ObservedWrite


class ObservedFile:
    def __init__(
        self,
        on_loss: Callable[[str], None],
        path: str = observed_writes.PATH,
        boot_id: str = "",
        offset: Callable[[], float | None] = lambda: None,
    ) -> None:
        """`offset` gives the wall clock, less the uptime."""
        self._on_loss, self._path, self._boot_id, self._offset = on_loss, path, boot_id, offset
        self._last_id = ""
        self._unsaved: Loss | None = None
        self.is_filling = False  # If so, it is time for a check to empty it.

    def add(self, seen: Sequence[ObservedWrite], since: float) -> None:
        """Saves the writes that were made from `since` on, or else notes their loss."""
        self._save_loss()
        if not self._append(seen):
            self.lose(since, seen[-1].time, "the daemon had no room to note writes")

    def lose(self, since: float, until: float, reason: str) -> None:
        since = self._unsaved.since if self._unsaved else since
        self._unsaved = Loss(
            os.urandom(6).hex(), since, until, reason, self._boot_id, self._offset()
        )
        self._save_loss()
        self._on_loss(reason)

    def forget_up_to(self, id: str) -> None:
        """Empties the file if a check has recorded all that is in it."""
        if id and self._last_id in (id, ""):
            with contextlib.suppress(OSError):
                os.unlink(self._path)
            self.is_filling = False
        self._save_loss()

    def _save_loss(self) -> None:
        """Saves the last loss. If there is no room for it, it is kept until there is."""
        if self._unsaved and self._append([self._unsaved]):
            self._unsaved = None

    def _append(self, notes: Sequence[ObservedWrite | Loss]) -> bool:
        try:
            with open(
                os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "w"
            ) as file:
                size = os.fstat(file.fileno()).st_size
                self.is_filling = size > observed_writes.LARGEST // 4
                if size >= observed_writes.LARGEST:
                    return False
                # A full disk may have cut the last line short.
                if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                    file.write("\n")
                file.write("".join(map(observed_writes.line_of, notes)))
        except OSError:
            return False
        self._last_id = notes[-1].id
        return True
