"""The state that commands publish, as far as the daemon needs it."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable
from typing import Any

from tuneprof.host import files
from tuneprof.host.daemon_link import PUBLISHED, stamp
from tuneprof.journal import FORMAT, split_state


class Published:
    def __init__(self, wall_time: Callable[[], float] = time.time, root: str = "") -> None:
        self._wall_time, self._path = wall_time, root + PUBLISHED
        self._stamp: list[int] = []
        self._state: dict[str, Any] = {}

    def state(self) -> dict[str, Any]:
        """Returns the newest state without its records, which are most of it."""
        if (current := stamp(self._path)) != self._stamp:
            self._stamp, self._state = current, {}
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                state = json.loads(split_state(files.read_bytes(self._path))[0])
                if state["format"] < FORMAT:
                    from tuneprof.journal import migration

                    state = migration.state(state)
                self._state = {**state, "records": None}
        return self._state

    def profiles(self) -> list[str]:
        return [name for layer in self.state().get("layers", ()) for name in layer["names"]]

    def overrides(self) -> dict[str, str]:
        """Returns those that count now, by name. An empty value means "leave it alone"."""
        now = self._wall_time()
        rows = (row.get("earlier") if end and end <= now else row for row, end in self._ends())
        timed = self.state().get("temporary", {}).get("overrides", {}).values()
        return {
            row["name"]: (row["goal"] or "").removeprefix("=") for row in (*rows, *timed) if row
        }

    def seconds_until_an_override_ends(self) -> float | None:
        now = self._wall_time()
        return min((end - now for _, end in self._ends() if end and end > now), default=None)

    def _ends(self) -> list[tuple[dict[str, Any], float | None]]:
        return [(row, row.get("until")) for row in self.state().get("overrides", {}).values()]
