"""The state that commands publish, as far as the daemon needs it."""

from __future__ import annotations

import contextlib
import json
import time
from typing import Any

from tuneprof.host import files
from tuneprof.host.daemon_link import PUBLISHED, stamp
from tuneprof.journal import FORMAT


class Published:
    def __init__(self) -> None:
        self._stamp: list[int] = []
        self._state: dict[str, Any] = {}

    def now(self) -> dict[str, Any]:
        """Without the records, which are most of it."""
        if (found := stamp(PUBLISHED)) != self._stamp:
            self._stamp, self._state = found, {}
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                state = json.loads(files.read_bytes(PUBLISHED))
                if state["format"] < FORMAT:
                    from tuneprof.journal import migration

                    state = migration.state(state)
                self._state = {**state, "records": None}
        return self._state

    def profiles(self) -> list[str]:
        return [name for layer in self.now().get("layers", ()) for name in layer["names"]]

    def _ends(self) -> list[tuple[dict[str, Any], float | None]]:
        return [(row, row.get("until")) for row in self.now().get("overrides", {}).values()]

    def overrides(self) -> dict[str, str]:
        """Those that count now, by name. An empty value means "leave it alone"."""
        now = time.time()
        rows = (row.get("earlier") if end and end <= now else row for row, end in self._ends())
        return {row["name"]: (row["goal"] or "").removeprefix("=") for row in rows if row}

    def seconds_to_a_lapse(self) -> float | None:
        left = (end - time.time() for _, end in self._ends() if end)
        return min((each for each in left if each > 0), default=None)
