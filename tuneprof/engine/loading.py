"""Loads layers, from the disk or from their stored text."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from tuneprof.engine.context import Context, require_whole
from tuneprof.errors import UsageError, quoted
from tuneprof.journal.state import State
from tuneprof.profile.includes import absolute
from tuneprof.profile.layer import (
    BOUND,
    LASTING,
    TIMED,
    Layer,
    Layers,
    each_once,
    names_of,
    of_kind,
    unread,
)
from tuneprof.profile.library import Library
from tuneprof.profile.load import outline_of
from tuneprof.profile.model import Findings
from tuneprof.profile.stack import Stack, grouped, load_stack
from tuneprof.tuples import NamedTuple


class Loaded(NamedTuple):
    """Its faults wait for those that the plugins find, so that a user sees them all at once."""

    stack: Stack
    findings: Findings
    is_stored: bool = False  # they are a state's own layers in force, as it has them


def as_layer(name: str) -> str:
    if not name or "\0" in name:
        raise UsageError(f"{quoted(name)} cannot name a profile")
    return absolute(name, "/" if name[:1] == "/" else os.getcwd())


def new_layers(
    context: Context, names: Sequence[str], findings: Findings, is_merged: bool = False
) -> list[Layer]:
    """The layers that naming these profiles makes. With `is_merged`, they are one layer."""
    names = list(map(as_layer, names))
    return list(map(unread, [names] if is_merged else grouped(names, context.disk(), findings)))


def from_disk(
    context: Context,
    layers: Sequence[Layer],
    variables: Mapping[str, str],
    may_run: bool,
    findings: Findings,
    above: Sequence[Layer] = (),
) -> Loaded:
    """The layers `above` keep their stored text, unless the same profile is among the new ones."""
    libraries: list[Library] = [context.disk(may_run, layer=layer) for layer in layers]
    libraries += map(Library, each_once((*layers, *above))[len(layers) :])
    stack = load_stack(
        libraries,
        context.host,
        findings,
        variables,
        names_of(layers) if above else (),
        reopen=lambda layer: context.disk(may_run, [layer], layer),
    )
    return Loaded(stack, findings)


def named(
    context: Context,
    names: Sequence[str],
    may_run: bool,
    is_merged: bool = False,
    above: Sequence[Layer] = (),
) -> Loaded:
    findings = Findings()
    layers = new_layers(context, names, findings, is_merged)
    return from_disk(context, layers, context.caller.variables, may_run, findings, above)


def named_or_active(
    context: Context, names: Sequence[str], state: State, may_run: bool, findings: Findings
) -> Loaded:
    """The active layers keep their variables, unless they are given again."""
    context.require_valid_config()
    if not names:
        if not state.all_layers:
            raise UsageError("no profile is active", "name one; `tuneprof list` shows them")
        require_whole(state)
    # A program that runs under a leased layer keeps the tuning that it began with.
    active = of_kind(state.all_layers, LASTING, BOUND, TIMED)
    layers = new_layers(context, names, findings) if names else active
    above = () if state.withheld else state.above_named
    return from_disk(context, layers, context.caller.variables, may_run, findings, above)


def stored(context: Context, layers: Layers) -> Loaded:
    """They were accepted once, so what fails on the host as it is now must not stop the rest."""
    findings = Findings()
    return Loaded(load_stack(list(map(Library, layers)), context.host, findings), findings, True)


def variable_names(context: Context, layers: Sequence[Layer]) -> list[str]:
    """All that `--var` may name for these layers."""
    from tuneprof.profile.given import spellings

    libraries = (context.disk(layer=layer) for layer in layers)
    return spellings([outline_of(library, context.host, Findings()) for library in libraries])
