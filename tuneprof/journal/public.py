"""The state as other users may see it. Pure."""

from __future__ import annotations

from collections.abc import Mapping

from tuneprof.journal.state import LeftOut, Override, State
from tuneprof.profile.layer import BOUND, LASTING, LEASED, TIMED, Layer, Layers, of_kind

HIDDEN = "(hidden)"
WITHHELD_REASON = "only root can see why"


def command_of(text: str) -> str:
    """Cut the value off a `set` command's text."""
    return text.partition("=")[0]


def withholds(state: State, to_owner: bool = False) -> bool:
    """Is a layer or an override for root alone to read?

    With `to_owner`, the text that a program gave its own layers does not count.
    """
    # A staged layer's boot arguments are in force already, and need its text to be worked out.
    layers = (*state.layers, *state.bindings, *state.temporary.layers, *state.staged.layers)
    overrides = (*state.overrides.values(), *state.temporary.overrides.values())
    is_closed = any(layer.is_closed(to_owner) for layer in layers)
    return is_closed or any(override.private for override in overrides)


def for_everyone(state: State, to_owner: bool = False) -> State:
    """Leave out what an ordinary user could not read for themselves, and all free text."""
    temporary, withheld = state.temporary, withholds(state, to_owner)
    layers = _without_closed_text((*state.layers, *state.bindings, *temporary.layers), to_owner)
    staged = state.staged._replace(layers=_without_closed_text(state.staged.layers, to_owner))
    overrides, timed = _public(state.overrides), _public(temporary.overrides)
    records = {id: record for id, record in state.records.items() if not record.private}
    closed_ends = [override.until for override in temporary.overrides.values() if override.private]
    left_out = {id: _screened(entry, withheld) for id, entry in state.left_out.items()}
    # A reason can quote a value or a program's output, so it is shown only if known to be harmless.
    failures = {
        id: failure._replace(reason=left_out[id].reason if id in left_out else WITHHELD_REASON)
        for id, failure in state.failures.items()
    }
    unfinished = state.unfinished
    return state._replace(
        layers=of_kind(layers, LASTING),
        bindings=tuple(
            _without_forced(layer) if withheld else layer for layer in of_kind(layers, BOUND)
        ),
        staged=staged._replace(reason=None, forced={} if withheld else staged.forced),
        temporary=temporary._replace(
            layers=of_kind(layers, TIMED, LEASED),
            overrides=timed,
            forced={} if withheld else temporary.forced,
            ends=closed_ends or temporary.ends,
        ),
        overrides=overrides,
        records=records,
        failures=failures,
        unfinished=unfinished and unfinished._replace(command=command_of(unfinished.command)),
        withheld=withheld,
        forced={} if withheld else state.forced,
        left_out=left_out,
        held={id: value for id, value in state.held.items() if id in overrides},
        reason=None,
        hidden={
            id: r.name for id, r in state.records.items() if r.private and (r.goal or r.is_owed)
        },
    )


def _public(overrides: Mapping[str, Override]) -> dict[str, Override]:
    return {id: _without_reason(row) for id, row in overrides.items() if not row.private}


def _without_forced(layer: Layer) -> Layer:
    return layer._replace(lifetime=layer.lifetime._replace(forced={}))


def _without_closed_text(layers: Layers, to_owner: bool) -> Layers:
    """If one layer is closed, drop the text of all, since what each comes to depends on it."""
    if not any(layer.is_closed(to_owner) for layer in layers):
        return layers
    closed = {
        name
        for layer in layers
        for name in layer.variables
        if layer.is_closed() and name not in layer.public_variables
    }
    shown = {name for layer in layers for name in layer.variables} - closed
    return tuple(
        Layer(
            layer.names, {n: v for n, v in layer.variables.items() if n in shown}, {}, {}, {}
        )._replace(
            private=True,
            takes=layer.takes and [name for name in layer.takes if name in shown],
            sizes=[name for name in layer.sizes if name in shown],
            owner=layer.owner,
            lifetime=layer.lifetime,
        )
        for layer in layers
    )


def _without_reason(override: Override) -> Override:
    earlier = override.earlier
    return override._replace(reason=None, earlier=earlier and earlier._replace(reason=None))


def _screened(entry: LeftOut, withheld: bool) -> LeftOut:
    if withheld or entry.private:
        return entry._replace(goal=None, reason=WITHHELD_REASON, instead=None)
    return entry._replace(reason=WITHHELD_REASON) if entry.extent == "check" else entry
