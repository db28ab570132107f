"""Says which layers there are, and how their wants were combined."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tuneprof import times
from tuneprof.engine.context import Context
from tuneprof.engine.describe import shown_goal
from tuneprof.engine.results import ActiveLayer, Combined, LayerWant, NextBoot, Upcoming
from tuneprof.engine.wanted import in_force
from tuneprof.journal.state import Staged, State
from tuneprof.plugin import Want
from tuneprof.profile.layer import LASTING, Layer, labels_of, names_of, variables_of


def listed(state: State) -> tuple[ActiveLayer, ...]:
    layers, in_force = state.all_layers, names_of(state.stack)
    rows = []
    for label, layer in zip(labels_of(layers), layers):
        row = ActiveLayer(
            label, tuple(layer.names), layer.variables, layer.owner, layer.lifetime.kind
        )
        rows.append(row if row.lifetime == LASTING else _with_end(row, layer, state, in_force))
    return tuple(rows)


def _with_end(row: ActiveLayer, layer: Layer, state: State, in_force: list[str]) -> ActiveLayer:
    from tuneprof.host.leases import holder_of

    leases, until = state.temporary.leases, layer.lifetime.until
    return row._replace(
        in_force=layer.names[0] in in_force,
        until=times.stored(until) if until else None,
        unit=layer.lifetime.unit or None,
        kept_by=tuple(holder_of(name) for name in leases if layer.names[0] in leases[name]),
    )


def next_boot(context: Context, state: State) -> NextBoot | None:
    """It compares the lasting tuning now and then, each as if every bound service ran."""
    staged = state.staged
    if not staged.boot_id:
        return None
    units = [layer.lifetime.unit for layer in state.bindings]
    sides = state._replace(staged=Staged()), state.at_next_boot()
    now, then = (in_force(context, e.for_good.with_started(units)).of_layers for e in sides)
    differences = []
    for id, want in {**now, **then}.items():
        texts = [
            shown_goal(want.knob, side[id].goal) if id in side else "untuned"
            for side in (now, then)
        ]
        if texts[0] != texts[1]:
            differences.append(Upcoming(id, want.knob.name, *texts))
    return NextBoot(tuple(names_of(staged.layers)), variables_of(staged.layers), tuple(differences))


def parts_of(want: Want) -> Iterator[Want]:
    """What each layer has asked for, where a want is made of several."""
    for part in want.combination.parts if want.combination else ():
        yield from parts_of(part) if part.combination else (part,)


def combined(wants: Mapping[str, Want]) -> tuple[Combined, ...]:
    found = []
    for id, want in wants.items():
        parts = list(parts_of(want)) if want.combination and not want.left_out else []
        if want.combination and len({part.layer for part in parts}) > 1:
            each = (
                LayerWant(p.layer, str(p.goal), shown_goal(p.knob, p.goal), str(p.source))
                for p in parts
            )
            value = str(want.goal), shown_goal(want.knob, want.goal)
            found.append(Combined(id, want.knob.name, *value, want.combination.rule, tuple(each)))
    return tuple(found)
