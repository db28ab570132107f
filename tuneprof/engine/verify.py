"""Live state against the wants."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tuneprof.engine import describe, wants
from tuneprof.engine.context import Context, unfinished_text
from tuneprof.engine.left_out import why
from tuneprof.engine.readings import Reading, is_foreign, is_rounded, reported
from tuneprof.engine.results import Setting, Status
from tuneprof.journal.state import Failure, Record, State
from tuneprof.plugin import Want
from tuneprof.values import EXACTLY, Goal

FAILING: tuple[Status, ...] = ("drift", "pending", "unmatched")
UNCHECKED = "only root can check it"


def judge(
    want: Want, reading: Reading, record: Record | None, held: str | None = None
) -> tuple[Status, str]:
    """A status, and a note on it."""
    if asked := want.left_out:
        status, note = judge(asked, reading, None)
        # Even if someone has set it by hand, the next boot will not.
        return ("drift", asked.why) if asked.why else (status, note)
    knob, goal = want.knob, want.goal
    if goal is None:
        if held is None or reading.value in (held, None):
            return "held", ""
        return "held", f"it has moved since it was left at {describe.shown(knob, held)}"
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
        if not fault and (obstacle := knob.why_unchecked()):
            return "error", obstacle
        return "drift" if fault else "ok", fault
    if is_written and knob.lag:
        return "pending", knob.lag
    if record and not is_written and is_rounded(knob.kind, goal, record, reading.value):
        return "ok", describe.taken_as(knob, record.asked or "", record.original, reading.value)
    if record and record.unsupported and knob.still_refuses(record.unsupported):
        return "unsupported", record.unsupported
    return "drift", knob.drift_note()


def unchecked(id: str, name: str) -> Setting:
    return Setting(id, name, "error", None, None, "", "-", "-", UNCHECKED)


def check(context: Context, winning: Mapping[str, Want], state: State) -> list[Setting]:
    settings = []
    files = context.sysctl_d
    for id, want in winning.items():
        reading, asked = context.live(want.knob), want.asked
        status, note = judge(want, reading, state.records.get(id), state.held.get(id))
        setting = describe.setting(
            want.knob, status, asked.goal, reading.in_force, str(asked.source), note, asked.layer
        )
        if id in files and wants.competes(files[id], asked):
            setting = setting._replace(competing=str(files[id].source))
        settings.append(setting)
    return settings


def check_all(
    context: Context, winning: Mapping[str, Want], state: State, is_named: bool = False
) -> list[Setting]:
    """`check` for all that is in force, with what else the state says is amiss."""
    settings = {setting.id: setting for setting in check(context, winning, state)}
    for setting in (*owed(context, winning, state), *_withheld(context, winning, state)):
        if not (setting.id in winning and winning[setting.id].left_out):
            settings[setting.id] = setting
    # Only the layers tell whether a device that has gone is missed. Named ones have been read.
    if state.withheld and not is_named:
        gone = (each for each in settings.values() if each.status == "unmatched")
        settings |= {each.id: unchecked(each.id, each.name) for each in gone}
    for id in settings.keys() & state.temporary.returning:
        if settings[id].status == "drift":
            why_not = state.failures[id].reason if id in state.failures else settings[id].note
            note = f"its layer has ended, and it is tried again: {why_not}"
            settings[id] = settings[id]._replace(status="pending", note=note)
    if (running := state.unfinished) and running.is_running():
        for id in settings.keys() & running.settings:
            if settings[id].status == "drift":
                settings[id] = settings[id]._replace(status="pending", note=unfinished_text(state))
    return list(settings.values())


def owed(context: Context, winning: Mapping[str, Want], state: State) -> Iterator[Setting]:
    """The values that an undo could not take back, and that are still there."""
    for id, record in state.records.items():
        want = winning.get(id)
        if not record.is_owed or (want and want.goal and not want.status):
            continue
        knob = context.registry.knob(id, record.name)
        reading = context.live(knob)
        if reading.value is None and reading.status not in ("dormant", "error"):
            continue
        if reading.value == record.unmanaged or is_foreign(knob, record, reading.value):
            continue
        cause = state.failures[id].reason if id in state.failures else reading.why
        note = ": ".join(filter(None, ("its undo is still owed", cause)))
        status: Status = "pending" if reading.value is None else "drift"
        goal = Goal(EXACTLY, record.unmanaged or "")
        yield describe.setting(knob, status, goal, reading.value, "original", note)


def failures(context: Context, state: State) -> dict[str, Failure]:
    """What could not be set, but for devices that are away. It counts again if they return."""
    return {
        id: failure
        for id, failure in state.shortfalls.items()
        if context.live(context.registry.knob(id, failure.name)).status != "absent"
    }


def _withheld(context: Context, winning: Mapping[str, Want], state: State) -> Iterator[Setting]:
    """A user who cannot read it all is still told what is unchecked, and what is not in force."""
    for id, name in state.hidden.items():
        if id not in winning:
            yield unchecked(id, name)
    if not state.withheld:
        return
    for id in failures(context, state):
        if (entry := state.left_out.get(id)) and id not in state.overrides:
            note = why(entry)
            yield Setting(id, entry.name, "drift", None, None, entry.source, "-", "-", note)
