"""The settings on which two sets of layers, or two snapshots, differ."""

from __future__ import annotations

import os
from collections.abc import Mapping

from tuneprof.commands.diff.side import Side
from tuneprof.engine import describe, loading
from tuneprof.engine.context import Context
from tuneprof.engine.wanted import of_stack
from tuneprof.errors import EXIT_DRIFT, EXIT_OK, Problem, UsageError
from tuneprof.host.manifest import FACTS_FILE
from tuneprof.journal.state import empty_state
from tuneprof.plugin import Want
from tuneprof.profile.model import Findings
from tuneprof.tuples import NamedTuple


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
    are_snapshots = list(map(_is_snapshot, (a, b)))
    if all(are_snapshots):
        from tuneprof.commands.diff.snapshots import contents_of_both

        left, right, warnings = contents_of_both(a, b)
        return _compared(left, right)._replace(warnings=warnings)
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


def _is_snapshot(word: str) -> bool:
    """One that was cut short counts, so that it is refused for what it is."""
    return any(os.path.exists(word + mark) for mark in (FACTS_FILE, "/proc", "/sys") if word)


def _side(want: Want) -> Side:
    text = describe.shown_goal(want.knob, want.goal)
    return Side(want.knob.name, str(want.goal), text, str(want.source))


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
