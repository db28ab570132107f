"""Values and settings as they are shown to people. Pure."""

from __future__ import annotations

from tuneprof.engine.results import Setting, Status
from tuneprof.journal.state import Override
from tuneprof.plugin import UNSET, Knob, Want
from tuneprof.values import Goal


def shown(knob: Knob, value: str | None) -> str:
    if value is None:
        return "-"
    return value if value == UNSET else knob.kind.show(value) or '""'


def shown_goal(knob: Knob, goal: Goal | None) -> str:
    return "leave alone" if goal is None else knob.kind.show_goal(goal) or '""'


def setting(
    knob: Knob,
    status: Status,
    goal: Goal | None,
    found: str | None,
    source: str,
    note: str,
    layer: str = "",
) -> Setting:
    wanted = None if goal is None else str(goal)
    texts = shown_goal(knob, goal), shown(knob, found)
    return Setting(knob.id, knob.name, status, wanted, found, source, *texts, note, layer=layer)


def masking(override: Override, layered: Want | None) -> str:
    """What an override does to the layers' own wish."""
    if layered is None or layered.goal is None:
        return "" if override.goal else "now redundant: no layer sets it"
    if layered.goal == override.goal:
        return f"now redundant: {layered.source} says the same"
    return f"masks {layered.source}, which says {shown_goal(layered.knob, layered.goal)}"


def taken_as(knob: Knob, asked: str, before: str | None, found: str) -> str:
    """Why the knob reads `found` after a successful write of `asked`."""
    if found != before and found in knob.roundings(asked):
        return f"the kernel rounded {shown(knob, asked)}"
    return f"the kernel took {shown(knob, asked)} as {shown(knob, found)}"
