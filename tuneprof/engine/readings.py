"""Live values, and whose they are. Each is read once, so that a plan sees one picture."""

from __future__ import annotations

from typing import Literal

from tuneprof.engine.results import Status
from tuneprof.errors import reason_of
from tuneprof.journal.state import Record
from tuneprof.plugin import Absent, Dormant, Knob, Unsupported
from tuneprof.plugin.wants import Obstacle
from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal, Kind

Unread = Literal["", "unsupported", "absent", "dormant", "error"]


class Reading(NamedTuple):
    """A value, or the reason why there is none. A file's value can come with such a reason too."""

    value: str | None
    status: Unread = ""
    why: str = ""
    effective: str | None = None

    @property
    def in_force(self) -> str | None:
        return self.value if self.effective is None else self.effective


def reported(status: Unread | Obstacle) -> Status:
    """Turn the reason for a missing value into the status that users are shown."""
    if status == "absent":
        return "unmatched"
    return "unsupported" if status == "dormant" else status or "ok"


def read(knob: Knob) -> Reading:
    value = None
    try:
        if not knob.action:
            value = knob.read()
        return Reading(value, effective=knob.effective())
    except Absent as why:
        return Reading(value, "absent", str(why))
    except Dormant as why:
        return Reading(value, "dormant", str(why))
    except Unsupported as why:
        return Reading(value, "unsupported", str(why))
    except OSError as error:
        return Reading(value, "error", f"cannot read it: {reason_of(error)}")


class Readings:
    def __init__(self) -> None:
        self._known: dict[str, Reading] = {}

    def clear(self) -> None:
        self._known.clear()

    def __call__(self, knob: Knob) -> Reading:
        reading = self._known.get(knob.id)
        if reading is None:
            reading = self._known[knob.id] = read(knob)
        return reading


def is_foreign(knob: Knob, record: Record | None, live: str | None) -> bool:
    """Tell whether someone else has changed the value since tuneprof read it back."""
    if record is None or live is None or record.read_back is None or record.read_back == live:
        return False
    return not knob.moves_by_itself(record.read_back, live)


def is_rounded(kind: Kind, goal: Goal, record: Record | None, live: str) -> bool:
    """Tell whether `live` is what the kernel made of a value that meets the goal."""
    if record is None or record.asked is None:
        return False
    return record.read_back == live and kind.meets(goal, record.asked)
