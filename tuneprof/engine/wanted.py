"""What the layers, the overrides and the rulings of a state come to, setting by setting."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tuneprof import times
from tuneprof.engine import combining, describe, left_out, loading, wants
from tuneprof.engine.context import Context
from tuneprof.engine.loading import Loaded
from tuneprof.engine.results import ActiveOverride
from tuneprof.errors import Problem, ProfileError, Source, UsageError
from tuneprof.host import Host
from tuneprof.journal.state import Override, State, Tuning
from tuneprof.plugin import Collector, Want
from tuneprof.plugin.knob import MissingKnob
from tuneprof.profile.layer import names_of
from tuneprof.profile.model import Findings
from tuneprof.profile.stack import Stack
from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal

SYSCTL_D = "sysctl.d"  # starts the origin of a file's value that beats the layers


class Wanted(NamedTuple):
    state: State  # with the layers, overrides and rulings that all this follows from
    stack: Stack | None  # None where the values as last applied stand in for the layers
    layered: Sequence[Want] = ()  # every want of every layer, the losers too
    of_layers: Mapping[str, Want] = {}  # what the layers alone come to
    beneath: Mapping[str, Want] = {}  # that, with the sysctl.d files that the config lets win
    wants: Mapping[str, Want] = {}  # what is in force: that, with the overrides and rulings
    warnings: tuple[Problem, ...] = ()
    skipped: tuple[Problem, ...] = ()  # the warnings of lines that have no effect
    errors: tuple[Problem, ...] = ()  # only for a caller who asked to go on despite them
    staged: Mapping[str, Want] | None = None  # what the layers that wait for a boot come to

    @property
    def has_needs(self) -> bool:
        """Do the layers share out a pool, whose use is then to be checked?"""
        return any(want.combination and want.combination.rule == "sum" for want in self.layered)


def of_stack(
    context: Context,
    loaded: Loaded,
    state: State,
    with_shadowed: bool = False,
    despite_errors: bool = False,
) -> Wanted:
    """What is wanted with these layers in the place of the state's. Raises ProfileError."""
    stack, findings = loaded.stack, Findings()
    staged = None
    if state.staged.boot_id:
        later = state.at_next_boot()._replace(bindings=()).for_good
        staged = stored(context, later).of_layers
    findings.errors += loaded.findings.errors
    findings.warnings += [*context.config_warnings(), *loaded.findings.warnings]
    findings.skipped += loaded.findings.skipped
    _tell_plugins(context, stack, state)
    out = Collector(context.host, findings)
    out.with_shadowed = with_shadowed
    layered = wants.collect(stack, context.registry, out) if stack.profiles else []
    if not despite_errors:
        findings.raise_errors()
    # Only now are the layers whole, and known to be private or not.
    is_owner = context.caller.is_owner
    context.has_read_private |= any(layer.is_closed(is_owner) for layer in stack.layers)
    wanted = Wanted(state, stack, layered, combining.winners(layered, context.registry.untuned))
    wanted = wanted._replace(
        warnings=tuple(findings.warnings),
        skipped=tuple(findings.skipped),
        errors=tuple(findings.errors),
        staged=staged,
    )
    return under(context, wanted, state if loaded.is_stored else state.with_layers(stack.layers))


def in_force_of(context: Context, wanted: Wanted) -> Wanted:
    """Layers are loaded with every binding, so that all are checked. This drops those that wait."""
    if wanted.stack is None or wanted.stack.names == tuple(names_of(wanted.state.stack)):
        return wanted
    return stored(context, wanted.state)._replace(warnings=wanted.warnings)


def _tell_plugins(context: Context, stack: Stack, state: State) -> None:
    """Lets plugins see each knob's original, and the goal that it was last given."""
    earlier = {name: layer.variables for layer in state.stack for name in layer.names}
    # With other variables, a line may no longer mean what it was applied as.
    is_same = all(earlier.get(e.names[0], e.variables) == e.variables for e in stack.layers)

    def applied(id: str) -> tuple[Goal, str] | None:
        record = state.records.get(id) if is_same else None
        return (record.goal, record.source) if record and record.goal else None

    context.use_originals(state.records)
    context.registry.applied = applied


def stored(context: Context, state: State) -> Wanted:
    """What a state's stored layers and overrides want."""
    if state.withheld:
        why = "only root can read all the layers, so these are the values as last applied"
        return _as_last_applied(context, state, why)
    return of_stack(context, loading.stored(context, state.stack), state)


def in_force(context: Context, state: State) -> Wanted:
    """As `stored`, but a plugin that no longer loads does not stop it, so that undo still works."""
    try:
        return stored(context, state)
    except UsageError as error:
        return _as_last_applied(context, state, error.message)


def _as_last_applied(context: Context, state: State, why: str) -> Wanted:
    context.use_originals(state.records)
    applied = wants.of_records(state.records, context.registry)
    warnings = (Problem(Source("journal"), why), *context.config_warnings())
    wanted = Wanted(state, None, list(applied.values()), applied, warnings=warnings)
    return under(context, wanted, state)


def nothing(state: State) -> Wanted:
    return Wanted(state.with_tuning(Tuning((), {})).for_good, Stack())


def under(context: Context, wanted: Wanted, state: State) -> Wanted:
    """What the same layers come to under that state's overrides and rulings."""
    beneath, registry = wanted.of_layers, context.registry
    if context.config.rivals_win:
        beneath = wants.with_sysctl_d_winning(beneath, context.sysctl_d)
    best = left_out.with_failed_lines_held(beneath, state.left_out)
    if wanted.staged is not None:
        best = {id: want for id, want in best.items() if not want.knob.waits_for_boot}
        best |= {id: want for id, want in wanted.staged.items() if want.knob.waits_for_boot}
    best |= wants.of_overrides(state.overrides_now, registry)
    best = left_out.masked(wants.reconciled(best, registry), state.left_out)
    best = wants.with_companions(best, registry) | wants.of_bindings(state.bindings, registry)
    return wanted._replace(state=state, beneath=beneath, wants=best)


def require_programs_ran(wanted: Wanted) -> None:
    """A section or include that was left out is no basis for writing."""
    if not_run := [warning for warning in wanted.warnings if warning.code == "not-run"]:
        hint = "no program is run under --root"
        raise ProfileError(*(warning._replace(hint=hint) for warning in not_run))


def contested(context: Context, wanted: Wanted, only: Sequence[str] | None = None) -> list[Problem]:
    """Warns of each setting to which a sysctl.d file gives another value."""
    warnings = []
    for id, in_force in wanted.wants.items():
        file = context.sysctl_d.get(id)
        want = wanted.of_layers.get(id, in_force) if only is None else in_force
        if file and (only is None or id in only) and wants.competes(file, want):
            value = describe.shown_goal(want.knob, file.goal)
            message = f"{want.knob.name} is also set to {value} by {file.source}"
            winner = "that file wins" if in_force is file else "tuneprof's value wins"
            warnings.append(Problem(want.source, message, winner, "competing"))
    return warnings


def overrides_of(context: Context, wanted: Wanted) -> tuple[ActiveOverride, ...]:
    """The overrides that count now, and the sysctl.d files that act as such."""
    overrides = wanted.state.overrides_now
    listed = [_listed(context, wanted, id, override) for id, override in overrides.items()]
    for id, want in wanted.of_layers.items():
        if (file := wanted.beneath[id]) is not want and id not in overrides:
            origin = f"{SYSCTL_D}: {file.source}"
            note = describe.masking(Override(want.knob.name, file.goal, ""), want)
            text = describe.shown_goal(want.knob, file.goal)
            listed.append(ActiveOverride(id, want.knob.name, str(file.goal), text, origin, note))
    return tuple(listed)


def _listed(context: Context, wanted: Wanted, id: str, override: Override) -> ActiveOverride:
    knob, goal = context.registry.knob(id, override.name), override.goal
    value, text = None if goal is None else str(goal), describe.shown_goal(knob, goal)
    note = describe.masking(override, wanted.beneath.get(id)) if wanted.stack else ""
    if isinstance(knob, MissingKnob):  # Nothing tells what the layers would want of it.
        note = "it is not there now"
    reason, user = override.reason or ("", "")
    listed = ActiveOverride(id, knob.name, value, text, override.origin, note, reason, user)
    if override.until:
        return listed._replace(until=times.stored(override.until))
    return listed


def with_active_units(host: Host, state: State) -> State:
    """Puts in force the bindings whose units are running already."""
    if not state.bindings:
        return state
    from tuneprof.host import bound_units

    lifetimes = (layer.lifetime for layer in state.bindings)
    return state.with_started([e.unit for e in lifetimes if bound_units.is_active(host, e.units)])
