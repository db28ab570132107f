"""The settings on which two sets of layers, or two snapshots, differ."""

from __future__ import annotations

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from tuneprof.engine import describe
from tuneprof.engine.context import Context
from tuneprof.errors import Problem, UsageError
from tuneprof.host import open_host
from tuneprof.plugins.sysctl.catalogue import NOT_SETTINGS
from tuneprof.tuples import NamedTuple


class Side(NamedTuple):
    name: str
    value: str
    value_text: str
    source: str


class Difference(NamedTuple):
    setting: str
    name: str
    a: Side | None  # None if that side does not have the setting
    b: Side | None


class Diff(NamedTuple):
    differences: tuple[Difference, ...]
    same: int
    warnings: tuple[Problem, ...]


def diff(context: Context, a: str, b: str) -> Diff:
    are_snapshots = [os.path.isdir(os.path.join(each, "proc/sys")) for each in (a, b)]
    if all(are_snapshots):
        return _compared(_of_snapshot(a), _of_snapshot(b))
    if any(are_snapshots):
        hint = "`tuneprof --root SNAPSHOT verify NAME` compares a snapshot with layers"
        raise UsageError("only one of the two is a snapshot", hint)
    layer_sets = [
        [each] if os.path.exists(each) else each.replace(",", " ").split() for each in (a, b)
    ]
    stacks = [context.new_layers(names) for names in layer_sets]
    # A variable may belong to one side only.
    declared = [set(context.variable_names(layers)) for layers in stacks]
    sides = []
    for layers, own in zip(stacks, declared):
        others = {name for each in declared for name in each} - own
        given = {name: value for name, value in context.variables.items() if name not in others}
        stack = context.read_layers(layers, given, may_run=False)
        sides.append(
            {
                id: Side(
                    w.knob.name, str(w.goal), describe.shown_goal(w.knob, w.goal), str(w.source)
                )
                for id, w in context.winners(context.wants_of(stack)).items()
            }
        )
    return _compared(sides[0], sides[1])._replace(warnings=context.warnings())


def _of_snapshot(folder: str) -> dict[str, Side]:
    context = Context(open_host(folder))
    knobs = (
        part for plugin in context.registry.all() for k in plugin.knobs() for part in k.parts()
    )
    found = {}
    for knob in knobs:
        reading = context.live(knob)
        value = reading.value if reading.effective is None else reading.effective
        if value is not None and not any(fnmatchcase(knob.name, each) for each in NOT_SETTINGS):
            found[knob.id] = Side(knob.name, value, describe.shown(knob, value), "")
    return found


def _compared(a: Mapping[str, Side], b: Mapping[str, Side]) -> Diff:
    """By id; and by name where that fails, since two hosts' disks have different ids."""
    unpaired = {side.name: id for id, side in b.items() if id not in a}
    pairs: list[tuple[str, Side | None, Side | None]] = [
        (id, side, b.get(id) or b.get(unpaired.pop(side.name, ""))) for id, side in a.items()
    ]
    pairs += [(id, None, b[id]) for id in unpaired.values()]
    differences = [
        Difference(id, named.name, left, right)
        for id, left, right in pairs
        if (named := left or right) and not (left and right and left.value == right.value)
    ]
    return Diff(tuple(differences), len(pairs) - len(differences), ())
