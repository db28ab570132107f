"""The settings on which two sets of layers, or two snapshots, differ."""

from __future__ import annotations

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase

from tuneprof.engine import describe, loading
from tuneprof.engine.context import Context
from tuneprof.engine.wanted import of_stack
from tuneprof.errors import EXIT_DRIFT, EXIT_OK, Problem, UsageError
from tuneprof.host import open_host
from tuneprof.journal.state import empty_state
from tuneprof.plugin import Want
from tuneprof.plugins.sysctl.catalogue import NOT_SETTINGS
from tuneprof.profile.model import Findings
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
    exit_code: int = EXIT_OK


def diff(context: Context, a: str, b: str, exit_code: bool = False) -> Diff:
    compared = _diff(context, a, b)
    return (
        compared._replace(exit_code=EXIT_DRIFT) if exit_code and compared.differences else compared
    )


def _diff(context: Context, a: str, b: str) -> Diff:
    are_snapshots = [os.path.isdir(os.path.join(side, "proc/sys")) for side in (a, b)]
    if all(are_snapshots):
        return _compared(_of_snapshot(a), _of_snapshot(b))
    if any(are_snapshots):
        hint = "`tuneprof --root SNAPSHOT verify NAME` compares a snapshot with layers"
        raise UsageError("only one of the two is a snapshot", hint)
    layer_sets = [
        [side] if os.path.exists(side) else side.replace(",", " ").split() for side in (a, b)
    ]
    findings = Findings()
    stacks = [loading.new_layers(context, names, findings) for names in layer_sets]
    # A variable may belong to one side only.
    declared = [set(loading.variable_names(context, layers)) for layers in stacks]
    sides = []
    for layers, own in zip(stacks, declared):
        others = set[str]().union(*declared) - own
        given = {n: value for n, value in context.caller.variables.items() if n not in others}
        loaded = loading.from_disk(context, layers, given, may_run=False, findings=Findings())
        wanted = of_stack(context, loaded, empty_state())
        findings.warnings += wanted.warnings
        sides.append({id: _side(want) for id, want in wanted.of_layers.items()})
    return _compared(sides[0], sides[1])._replace(warnings=context.warnings(*findings.warnings))


def _side(want: Want) -> Side:
    text = describe.shown_goal(want.knob, want.goal)
    return Side(want.knob.name, str(want.goal), text, str(want.source))


def _of_snapshot(folder: str) -> dict[str, Side]:
    context = Context(open_host(folder))
    knobs = (
        part for plugin in context.registry.all() for k in plugin.knobs() for part in k.parts()
    )
    sides = {}
    for knob in knobs:
        value = context.live(knob).in_force
        if value is not None and not any(fnmatchcase(knob.name, glob) for glob in NOT_SETTINGS):
            sides[knob.id] = Side(knob.name, value, describe.shown(knob, value), "")
    return sides


def _compared(a: Mapping[str, Side], b: Mapping[str, Side]) -> Diff:
    """Pair the settings by id, or else by name, since two hosts' disks have different ids."""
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
