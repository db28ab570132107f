"""Live state against the wants."""

from __future__ import annotations

from collections.abc import Mapping

from tuneprof.engine import describe, wants
from tuneprof.engine.context import Context
from tuneprof.engine.planner import is_rounded
from tuneprof.engine.readings import Reading, reported
from tuneprof.engine.results import Setting, Status
from tuneprof.journal.state import Record, State
from tuneprof.plugin import Want

FAILING: tuple[Status, ...] = ("drift", "pending", "unmatched")


def judge(
    want: Want, reading: Reading, record: Record | None, held: str | None = None
) -> tuple[Status, str]:
    """A status, and a note on it."""
    knob, goal = want.knob, want.goal
    if goal is None:
        has_moved = held is not None and reading.value not in (held, None)
        return "held", f"it has moved since it was left at {describe.shown(knob, held)}" * has_moved
    if want.status:
        return "error" if want.status == "unknown" else reported(want.status), want.why
    if knob.action:
        return "ok", "an action, with nothing to read"
    if reading.value is None or reading.status:
        return reported(reading.status), reading.why
    in_force = reading.value if reading.effective is None else reading.effective
    is_written = knob.kind.meets(goal, reading.value)
    if knob.kind.meets(goal, in_force):
        # Unless the file has lost it, in which case it would not last.
        fault = knob.fault() if is_written or record is None else "its file has changed"
        return "drift" if fault else "ok", fault
    if is_written and knob.lag:
        return "pending", knob.lag
    if record and not is_written and is_rounded(knob.kind, goal, record, reading.value):
        return "ok", describe.taken_as(knob, record.asked or "", record.original, reading.value)
    if record and record.unsupported and knob.still_refuses(record.unsupported):
        return "unsupported", record.unsupported
    return "drift", knob.drift_note()


def check(context: Context, winning: Mapping[str, Want], state: State) -> list[Setting]:
    settings = []
    rivals = context.rivals
    for id, want in winning.items():
        reading = context.live(want.knob)
        status, note = judge(want, reading, state.records.get(id), state.held.get(id))
        setting = describe.setting(
            want.knob, status, want.goal, reading.in_force, str(want.source), note
        )
        if id in rivals and wants.competes(rivals[id], want):
            setting = setting._replace(competing=str(rivals[id].source))
        settings.append(setting)
    return settings
