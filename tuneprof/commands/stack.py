"""Which layers an apply means: those named, the active ones, or more or fewer of them."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from tuneprof import times
from tuneprof.engine import loading
from tuneprof.engine.context import Context, require_whole
from tuneprof.engine.loading import Loaded, as_layer
from tuneprof.engine.proposal import judge
from tuneprof.engine.wanted import Wanted
from tuneprof.errors import Problem, ProfileError, RefusedError, Source, UsageError, quoted, suggest
from tuneprof.host import Host
from tuneprof.journal import public
from tuneprof.journal.history import TransactionKind
from tuneprof.journal.state import State
from tuneprof.plugin import Knob
from tuneprof.profile.includes import is_tuned
from tuneprof.profile.layer import (
    BOUND,
    LASTING,
    LEASED,
    LIFETIMES,
    TIMED,
    Layer,
    Layers,
    Lifetime,
    names_of,
    of_kind,
    owned,
    short_names,
    unread,
    variables_of,
)
from tuneprof.profile.library import BUILT_IN_FOLDER, Library, changed_files, is_shipped
from tuneprof.profile.load import outline_of
from tuneprof.profile.model import Findings
from tuneprof.profile.stack import Stack, load_stack
from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal

if TYPE_CHECKING:
    from tuneprof.commands.owned_layer import OwnedLayer


class Selection(NamedTuple):
    names: Sequence[str] = ()
    add: Sequence[str] | None = None
    remove: Sequence[str] | None = None
    is_merged: bool = False  # the names make one layer, as TuneD's do
    lifetime: Lifetime | None = (
        None  # for the added layers; without it, an active one keeps its own
    )
    next_boot: bool = False
    flags: Sequence[str] = ()  # those that gave the lifetime, as people read them
    owned: OwnedLayer | None = None  # what the one added name stands for

    @property
    def verb(self) -> TransactionKind:
        is_whole = self.names or (self.add is None and self.remove is None)
        return "apply" if is_whole else "restack"

    def words(self) -> list[str]:
        flags = [("--add", self.add or ()), ("--remove", self.remove or ())]
        words = [*self.names, *(word for flag, names in flags for n in names for word in (flag, n))]
        return [*words, *self.flags, *(["--next-boot"] if self.next_boot else [])]

    def for_a_while(
        self, host: Host, duration: float | None, until: str | None, unit: str | None
    ) -> Selection:
        """Gives the added layers the lifetime that these flags mean, if any is given."""
        if (duration, until, unit) == (None, None, None):
            return self
        if self.next_boot:
            hint = "bind the layer first; `--add NAME --next-boot` then keeps it bound"
            raise UsageError("--next-boot excludes --for, --until and --while", hint)
        if not self.add:
            hint = "write `tuneprof apply --add NAME`"
            raise UsageError("--for, --until and --while are for layers that are added", hint)
        if unit is None:
            end = times.end_of(duration, until)
            lifetime, flags = Lifetime(TIMED, end), ["--until", times.stored(end)]
        elif (duration, until) != (None, None):
            raise UsageError("--while excludes --for and --until")
        else:
            from tuneprof.host.bound_units import parts_of, service_named

            unit = service_named(host, unit)
            lifetime, flags = Lifetime(BOUND, None, unit, parts_of(host, unit)), ["--while", unit]
        return self._replace(lifetime=lifetime, flags=flags)


def read_named(
    context: Context, selection: Selection, may_run: bool, above: Layers = ()
) -> Loaded | None:
    """Needs no state, and so no lock while a profile's programs run."""
    if selection.names and (selection.add or selection.remove):
        raise UsageError("--add and --remove change the active layers, so they take no other names")
    if selection.names or selection.add:
        context.require_valid_config()
    if not selection.names:
        return None
    return loading.named(context, selection.names, may_run, selection.is_merged, above)


def read_active(context: Context, selection: Selection, state: State, may_run: bool) -> Loaded:
    """It is empty if only overrides are left."""
    if not context.caller.for_root:  # a plan without one layer shows what those below it want
        require_whole(public.for_everyone(state._replace(overrides={})))
    if selection.owned:
        from tuneprof.commands import owned_layer

        return owned_layer.loaded(context, selection.owned, state)
    if selection.verb == "restack":
        return _restacked(context, selection, state, may_run)
    if state.is_tuned and not (state.all_layers or context.caller.variables):
        return Loaded(Stack(), Findings())
    return loading.named_or_active(context, (), state, may_run, Findings())


def _restacked(context: Context, selection: Selection, state: State, may_run: bool) -> Loaded:
    """The layers that stay keep their stored text: adding one must not make an edit go live."""
    require_whole(state)
    old, findings, lifetime = state.all_layers, Findings(), selection.lifetime
    removed = [_by_stem(context, as_layer(name), old) for name in selection.remove or ()]
    findings.warnings += _inactive(context, removed, names_of(old))
    remaining = [layer for layer in old if set(layer.names) - set(removed)]
    added = [_as_active(context, as_layer(name), remaining) for name in selection.add or ()]
    for layer in owned(old):
        if layer.names[0] in added:
            raise RefusedError(f"{layer.names[0]} belongs to {layer.owner}", "change it there")
    for name in set(added) - set(removed) if lifetime and lifetime.kind == TIMED else ():
        if name in names_of(of_kind(old, LASTING, BOUND)):
            hint = f"if that is meant, give --remove {name} too"
            raise RefusedError(f"{name} is a layer already, and would be gone at that time", hint)
    # A layer that gets another kind of lifetime moves to the top of that kind.
    kinds = [kind for kind in LIFETIMES if kind != lifetime.kind] if lifetime else [LEASED]
    removed += set(added).intersection(names_of(of_kind(old, *kinds)))
    staying = [layer for layer in (_less(context, each, removed) for each in old) if layer.names]
    named = [layer for layer in of_kind(staying, LASTING) if not layer.is_owned]
    below_top = names_of(named)[:-1]
    for name in () if context.caller.variables else set(added).intersection(below_top):
        hint = "give it to --remove as well, to move it to the top"
        findings.warn(
            Problem(Source("--add"), f"{name} is active already, and keeps its place", hint)
        )
    new = loading.new_layers(context, [n for n in added if n not in names_of(staying)], findings)
    lasting = [] if lifetime else named
    layers = [layer for layer in staying if layer not in lasting]
    layers += _with_new(context, lasting, new, old)
    if lifetime:
        layers = [_given(context, e, lifetime) if e.names[0] in added else e for e in layers]
    layers.sort(key=lambda layer: (LIFETIMES.index(layer.lifetime.kind), layer.is_owned))
    if not layers and context.caller.variables:
        raise UsageError("no layer is left to take a variable")
    libraries: list[Library] = []
    for layer in layers:
        if again := [name for name in layer.names if name in added]:
            kept = [_kept_of(each, again, is_own=each.names[0] in layer.names) for each in staying]
            libraries.append(context.disk(may_run, kept, layer))
        else:
            libraries.append(Library(layer) if layer in old else context.disk(may_run, old, layer))
    stack = load_stack(
        libraries,
        context.host,
        findings,
        context.caller.variables,
        added,
        reopen=lambda layer: context.disk(may_run, [layer], layer),
    )
    findings.warnings += _outdated(context, stack, added)
    return Loaded(stack, findings)


def _given(context: Context, layer: Layer, lifetime: Lifetime) -> Layer:
    """A binding is part of the tuning, and so no one person's. It keeps what was forced for it."""
    if lifetime.kind == BOUND:
        return layer._replace(lifetime=lifetime._replace(forced=layer.lifetime.forced))
    return layer._replace(lifetime=lifetime, owner=context.caller.name)


def with_lease(context: Context, names: Sequence[str], state: State) -> tuple[Loaded, State]:
    """The layers in force with these on top, and the state with the caller's lease on them."""
    require_whole(state)
    context.require_valid_config()
    findings, known = Findings(), (*state.stack, *state.temporary.layers)
    names = [_as_active(context, as_layer(name), known) for name in names]
    shared = [layer for layer in state.stack if not set(names).isdisjoint(layer.names)]
    new = loading.new_layers(context, [n for n in names if n not in names_of(shared)], findings)
    libraries = [*map(Library, state.stack)]
    libraries += (
        context.disk(True, state.stack, _given(context, e, Lifetime(LEASED))) for e in new
    )
    # A layer that is in force already is shared as it is, so a variable must agree with it.
    variables = {
        key: value
        for key, value in context.caller.variables.items()
        if new or not any(e.variables.get(key.rpartition(".")[2]) == value for e in shared)
    }

    def refuse(layer: Layer) -> Library:
        hint = "runs that overlap share one layer; `tuneprof status` shows its variables"
        raise RefusedError(f"{' '.join(layer.names)} is in force with other variables", hint)

    stack = load_stack(libraries, context.host, findings, variables, names, reopen=refuse)
    temporary = state.temporary
    leased = [_given(context, e, Lifetime(LEASED)) for e in (*shared, *new)]
    kept = names_of(of_kind(temporary.layers, LEASED))
    mine = list(dict.fromkeys([*temporary.leases.get(context.caller.lease, ()), *names_of(leased)]))
    temporary = temporary._replace(
        layers=(*temporary.layers, *(layer for layer in leased if layer.names[0] not in kept)),
        leases=temporary.leases | {context.caller.lease: mine},
    )
    return Loaded(stack, findings), state._replace(temporary=temporary)


def require_reversible(wanted: Wanted) -> None:
    """Refuses each line of a new temporary or bound layer that could not come and go with it."""
    stack = wanted.stack or Stack()
    passing = {label for label, e in zip(stack.labels, stack.layers) if e.lifetime.kind != LASTING}
    hint = "put it in a lasting layer"
    problems = [
        Problem(want.source, f"{want.knob.name} {why}", hint)
        for want in wanted.layered
        if want.layer in passing & stack.fresh and (why := why_irreversible(want.knob, want.goal))
    ]
    if problems:
        raise ProfileError(*problems)


def with_forced(context: Context, loaded: Wanted, force: bool) -> Layers:
    """The bindings, each with the values that may pass a guard whenever its unit starts."""
    stack, bindings = loaded.stack or Stack(), []
    units = [layer.lifetime.unit for layer in loaded.state.bindings]
    everything = loaded._replace(state=loaded.state.with_started(units))
    for label, layer in zip(stack.labels, stack.layers):
        if layer.lifetime.kind == BOUND and label in stack.fresh:
            own = {want.knob.id for want in loaded.layered if want.layer == label}
            judged = judge(context, everything, own, force)
            forced = {id: "".join(goal) for id, goal in judged.items()}
            kept = {id: text for id, text in layer.lifetime.forced.items() if id in own}
            layer = layer._replace(lifetime=layer.lifetime._replace(forced=kept | forced))
        if layer.lifetime.kind == BOUND:
            bindings.append(layer)
    return tuple(bindings)


def why_irreversible(knob: Knob, goal: Goal | None) -> str:
    if knob.waits_for_boot:
        return "takes a reboot, so it cannot come and go"
    return (
        "lasts until a reboot, so it cannot go again" if goal and knob.is_final(goal.value) else ""
    )


def _by_stem(context: Context, name: str, layers: Layers) -> str:
    """The active layer that output shows under this name, unless a profile has the name too."""
    shown = {short: each for each, short in short_names(layers).items()}
    is_free = name in shown and name not in names_of(layers) and not context.disk().find(name)
    return shown[name] if is_free else _as_active(context, name, layers)


def _inactive(context: Context, removed: Sequence[str], active: Sequence[str]) -> Iterator[Problem]:
    """To remove a layer twice is no error, but a name that is only nearly right is."""
    for name in (name for name in removed if name not in active):
        listed = f"the layers are: {' '.join(active) or 'none'}"
        message, near = f"{quoted(name)} is not one of the active layers", suggest(name, active)
        if near and not context.disk().find(name):
            raise UsageError(message, f"{near} {listed}")
        yield Problem(Source("--remove"), message, listed, "inactive")


def _less(context: Context, layer: Layer, removed: Collection[str]) -> Layer:
    """What is left of a layer of several profiles keeps the variables that it still has."""
    names = [name for name in layer.names if name not in removed]
    if names == layer.names or not names:
        return layer._replace(names=names)
    return _with_own_variables(context, layer._replace(names=names), [layer])


def _with_own_variables(context: Context, layer: Layer, kept: Sequence[Layer]) -> Layer:
    library = context.disk(kept=kept, layer=layer)
    declared = outline_of(library, context.host, Findings()).variables
    return layer._replace(variables={n: v for n, v in layer.variables.items() if n in declared})


def _as_active(context: Context, name: str, layers: Sequence[Layer]) -> str:
    """The name under which that profile's file is a layer already, if it is."""
    paths = {each: layer.lookups.get(each, [])[:1] for layer in layers for each in layer.names}
    if name in paths:
        return name
    path = context.disk().find(name)[:1]
    return next((each for each in paths if path and paths[each] == path), name)


def _with_new(
    context: Context, layers: list[Layer], added: list[Layer], old: Layers
) -> list[Layer]:
    """One that is only moved to the top keeps its variables."""
    new = []
    for layer in added:
        if earlier := [each for each in old if layer.names[0] in each.names and each.variables]:
            layer = _with_own_variables(context, unread(layer.names, earlier[0].variables), ())
        new.append(layer)
    if layers and new:
        top = layers[-1].lookups.get(layers[-1].names[-1], [])[:1]
        pair = [*top, *context.disk().find(new[0].names[0])[:1]]
        if len(pair) == 2 and all(map(is_tuned, pair)):  # side by side, as when named together
            names, variables = layers[-1].names + new[0].names, layers[-1].variables
            joined = layers[-1]._replace(names=names, variables=variables | new[0].variables)
            return [*layers[:-1], joined, *new[1:]]
    return [*layers, *new]


def _kept_of(layer: Layer, added: Sequence[str], is_own: bool) -> Layer:
    """What an added profile takes from an active layer, and does not read again."""
    if is_own and set(layer.names) <= set(added):
        return unread(())._replace(outputs=layer.outputs)
    fresh = {path for name in added for path in layer.lookups.get(name, ())}
    fresh.update(filter(is_shipped, layer.texts if is_own else ()))
    return layer._replace(
        lookups={name: paths for name, paths in layer.lookups.items() if name not in added},
        texts={path: text for path, text in layer.texts.items() if path not in fresh},
    )


def _outdated(context: Context, stack: Stack, added: Collection[str]) -> Iterator[Problem]:
    """Warns of each file whose stored text is kept although it has changed."""
    disk = context.disk()
    for layer in stack.layers:
        for path in changed_files([layer], disk):
            hint = "`tuneprof apply` reads all the files again"
            sizes_pool = path == f"{BUILT_IN_FOLDER}/hugepages.conf"
            if sizes_pool and any(name in added for name in layer.names):
                # Two releases may count a pool differently, and it would come out too small.
                message = f"the active layers have an earlier release's {path}"
                raise RefusedError(message, f"{hint}; run that first")
            yield Problem(Source(path), "it has changed or gone, and its stored text is kept", hint)


def dropped_variables(old: Layers, new: Layers) -> list[Problem]:
    """Naming a layer again forgets its variables, which is seldom meant."""
    old, new = (tuple(layer for layer in each if not layer.is_owned) for each in (old, new))
    before, kept, lost = set(names_of(old)), list(new), []
    for earlier in () if before.isdisjoint(names_of(new)) else old:
        same = [i for i, layer in enumerate(new) if set(layer.names) & set(earlier.names)]
        # A newcomer may stand in for it, as a profile of one's own that includes it does.
        heirs = same or [i for i, layer in enumerate(new) if before.isdisjoint(layer.names)]
        for name, value in earlier.variables.items():
            takers = [i for i in heirs if name in (new[i].takes or ())]
            if takers and not any(name in new[i].variables for i in takers):
                lost.append((new[takers[0]].names[0], name, value))
                for i in takers:
                    kept[i] = kept[i]._replace(variables=kept[i].variables | {name: value})
    # With the variables spelled out, it is as right after the apply as before it.
    spelled, short = variables_of(kept), short_names(new)
    flags = [word for pair in spelled.items() for word in ("--var", "=".join(pair))]
    hint = f"`{shlex.join(['tuneprof', 'apply', *names_of(new), *flags])}` keeps it"
    keys = {name if name in spelled else f"{short[of]}.{name}": value for of, name, value in lost}
    return [
        Problem(
            Source("--var"), f"{key} was {quoted(value)}, and is not given now", hint, "dropped"
        )
        for key, value in sorted(keys.items())
    ]
