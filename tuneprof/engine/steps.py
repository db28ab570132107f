"""The steps of a plan, and the order in which they must run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from tuneprof.plugin import Knob, Want
from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal


class Step(NamedTuple):
    """A write, or an effect: a knob to look at again once its causes have been written."""

    knob: Knob
    before: str | None
    after: str | None  # None for an effect that is left to stand
    goal: Goal | None = None  # None if no layer wants the knob
    source: str = ""
    is_effect: bool = False
    causes: tuple[str, ...] = ()
    yields: bool = False  # no write if a cause has already moved it somewhere acceptable
    optional: bool = False  # keeps someone else's value, and may fail without harm
    effective: str | None = None  # what was in force, where `before` is only the file's word
    hard_to_undo: str = ""
    needs: tuple[str, ...] = ()  # it is safe only once these steps have been taken
    own: str | None = None  # if it brings someone else's value back: what tuneprof would write
    is_owed: bool = False  # an earlier command's undo, whose failure must not stop this one


def in_order(steps: Sequence[Step]) -> list[Step]:
    """Sort causes and prerequisites first, batches together, and what is hard to undo last."""
    by_id = {step.knob.id: step for step in steps}
    needs = {
        id: [other for other in _prerequisites(step) if other in by_id]
        for id, step in by_id.items()
    }
    batches: dict[object, list[str]] = {}
    followers: dict[str, list[str]] = {}
    for id, step in by_id.items():
        if step.knob.batch is not None:
            batches.setdefault(step.knob.batch, []).append(id)
        for needed in needs[id]:
            followers.setdefault(needed, []).append(id)

    late = set()
    waiting = [id for id, step in by_id.items() if step.hard_to_undo]
    while waiting:
        if (id := waiting.pop()) not in late:
            late.add(id)
            waiting += [*followers.get(id, ()), *batches.get(by_id[id].knob.batch, ())]

    ordered: list[Step] = []
    placed = set()

    def place(id: str) -> None:
        if id in placed:
            return
        group = batches.get(by_id[id].knob.batch, [id])
        placed.update(group)  # This comes before the recursion, so that a cycle ends.
        for member in group:
            for needed in needs[member]:
                place(needed)
        ordered.extend(by_id[member] for member in group)

    for id in sorted(by_id, key=lambda id: (not woken_by(by_id[id]), id in late)):
        place(id)
    return ordered


def woken_by(step: Step) -> Collection[str]:
    """Name the devices that the step brings back."""
    if step.before is None or step.after is None:
        return ()
    return step.knob.wakes(step.before, step.after)


def _prerequisites(step: Step) -> list[str]:
    if step.before is None or step.after is None:
        return [*step.causes, *step.needs]
    return [*step.causes, *step.needs, *step.knob.follows(step.before, step.after)]


def by_line(steps: Sequence[Step], line_of: Callable[[Step], str]) -> list[list[Step]]:
    """Group the steps by profile line. Lines that depend on each other share a group."""
    group_of = {step.knob.id: step.knob.id if step.is_effect else line_of(step) for step in steps}
    merged: dict[str, str] = {}

    def root(group: str) -> str:
        while group in merged:
            group = merged[group]
        return group

    for step in steps:
        for needed in filter(group_of.__contains__, _prerequisites(step)):
            ours, theirs = root(group_of[step.knob.id]), root(group_of[needed])
            if ours != theirs:
                merged[ours] = theirs
    groups: dict[str, list[Step]] = {}
    for step in steps:
        groups.setdefault(root(group_of[step.knob.id]), []).append(step)
    return list(groups.values())


def may_reshape(steps: Sequence[Step]) -> bool:
    """Tell whether these writes could bring, remove or reset other settings."""
    return any(step.after is not None and not step.knob.is_contained for step in steps)


def rewrite(want: Want, value: str | None) -> Step:
    """Make a step that writes a knob's value again, because the knob fails its own check."""
    return Step(want.knob, value, value, want.goal, str(want.source), effective="failing")
