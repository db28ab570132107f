"""What the live host says of a line."""

from __future__ import annotations

import os
import re

from tuneprof.commands.capture_files.reading import Line
from tuneprof.engine.context import Context
from tuneprof.plugin import Want


class Evidence:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._records = context.read_state().records
        booted = re.search(r"(?m)^btime ([0-9]+)$", context.host.read_or("/proc/stat"))
        self._booted = int(booted[1]) if booted else 0

    def has_booted_with(self, line: Line) -> bool:
        """Is the file as it was when the host booted? A snapshot cannot tell."""
        try:
            return os.stat(self._context.host.real(line.path_on_host)).st_ctime < self._booted
        except OSError:
            return False

    def is_telling(self, id: str) -> bool:
        """Does the value tell what the boot did? Not if tuneprof has set it since."""
        return id not in self._records

    def agrees(self, want: Want) -> bool:
        """Does the host have the value, or did it before tuneprof set another?"""
        knob, goal, record = want.knob, want.goal, self._records.get(want.knob.id)
        values = (self._context.live(knob).value, record.original if record else None)
        return goal is not None and any(
            knob.kind.meets(goal, value)
            or knob.kind.is_near(goal.value, value)
            or value in knob.roundings(goal.value)
            for value in values
            if value is not None
        )

    def against(self, want: Want) -> str:
        """Say what the host has instead, if it is seen to have another value."""
        knob = want.knob
        live = None if knob.persistent else self._context.live(knob).value
        if live is None or self.agrees(want):
            return ""
        return f"{knob.name} is {'different' if knob.is_private() else knob.kind.show(live)} now"
