"""What lint reports."""

from typing import Final, Literal

from tuneprof.tuples import NamedTuple

Severity = Literal["error", "warning"]
ERROR: Final = "error"
WARNING: Final = "warning"


class Finding(NamedTuple):
    severity: Severity
    code: str  # stable; the manual lists them
    source: str
    message: str
    fix: str
