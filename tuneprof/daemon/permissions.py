"""Who may ask for which job on the bus. A job that is in neither table is for nobody."""

from __future__ import annotations

# Anyone may ask for these. Their answers are screened by `commands/access.py`.
READING = frozenset({"list", "plan", "verify", "history"})
# Each with its polkit action.
WRITING = {
    "apply": "org.tuneprof.apply",
    "repair": "org.tuneprof.apply",
    "rollback": "org.tuneprof.rollback",
    "confirm": "org.tuneprof.confirm",
    "off": "org.tuneprof.off",
}
