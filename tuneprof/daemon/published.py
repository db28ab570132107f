"""The state that commands publish, as far as the daemon needs it."""

from __future__ import annotations

import contextlib
import json
import time
from typing import Any

from tuneprof.host import files
from tuneprof.host.daemon_link import PUBLISHED, stamp

_UNTIL, _EARLIER = 5, 6  # fields of journal.state.Override, which is too costly to import


class Published:
    def __init__(self) -> None:
        self._stamp: list[int] = []
        self._state: dict[str, Any] = {}

    def now(self) -> dict[str, Any]:
        """Without the records, which are most of it."""
        if (found := stamp(PUBLISHED)) != self._stamp:
            self._stamp, self._state = found, {}
            with contextlib.suppress(OSError, ValueError):
                self._state = {**json.loads(files.read_bytes(PUBLISHED)), "records": None}
        return self._state

    def _ends(self) -> list[tuple[list[Any], float | None]]:
        rows = self.now().get("overrides", {}).values()
        return [(row, row[_UNTIL] if len(row) > _UNTIL else None) for row in rows]

    def overrides(self) -> dict[str, str]:
        """Those that count now, by name. An empty value means "leave it alone"."""
        rows = (row[_EARLIER] if end and end <= time.time() else row for row, end in self._ends())
        return {row[0]: "".join(row[1] or ()).removeprefix("=") for row in rows if row}

    def seconds_to_a_lapse(self) -> float | None:
        left = (end - time.time() for _, end in self._ends() if end)
        return min((each for each in left if each > 0), default=None)
