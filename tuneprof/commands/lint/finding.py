"""What lint reports."""

from tuneprof.tuples import NamedTuple

ERROR, WARNING = "error", "warning"


class Finding(NamedTuple):
    severity: str
    code: str  # stable; the manual lists them
    source: str
    message: str
    fix: str
