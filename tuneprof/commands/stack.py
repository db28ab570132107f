"""Which layers an apply means: those named, the active ones, or more or fewer of them."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from tuneprof.engine.context import Context, as_layer, require_whole
from tuneprof.errors import Problem, Source, UsageError, quoted, suggest
from tuneprof.journal.state import State
from tuneprof.profile.library import Layers, changed_files
from tuneprof.profile.model import Profile
from tuneprof.tuples import NamedTuple


class Stack(NamedTuple):
    names: Sequence[str] = ()
    add: Sequence[str] | None = None
    remove: Sequence[str] | None = None

    def words(self) -> list[str]:
        flags = [("--add", self.add or ()), ("--remove", self.remove or ())]
        return [*self.names, *(word for flag, names in flags for n in names for word in (flag, n))]


def read_named(context: Context, stack: Stack, may_run: bool) -> Profile | None:
    """Needs no state, and so no lock while a profile's programs run."""
    if stack.names and (stack.add or stack.remove):
        raise UsageError("--add and --remove change the active layers, so they take no other names")
    if stack.names or stack.add:
        context.require_valid_config()
    return context.read_layers(stack.names, context.variables, may_run) if stack.names else None


def read_active(context: Context, stack: Stack, state: State, may_run: bool) -> Profile | None:
    """None if only overrides are left."""
    if stack.add is not None or stack.remove is not None:
        return _restacked(context, stack, state, may_run)
    if state.overrides and not (state.layers or context.variables):
        return None
    return context.read_named_or_active((), state, may_run)


def _restacked(context: Context, stack: Stack, state: State, may_run: bool) -> Profile | None:
    """The layers that stay keep their stored text: adding one must not make an edit go live."""
    require_whole(state)
    old = state.layers or Layers([], {}, {}, {}, {})
    added, removed = (list(map(as_layer, each or ())) for each in (stack.add, stack.remove))
    for name in removed:
        if name not in old.names:
            hint = suggest(name, old.names) or f"they are: {' '.join(old.names) or 'none'}"
            raise UsageError(f"{quoted(name)} is not one of the active layers", hint)
    names = list(dict.fromkeys([*(name for name in old.names if name not in removed), *added]))
    for name in added:
        if name in old.names[:-1] and name not in removed:
            hint = "give it to --remove as well, to move it to the top"
            context.findings.warn(
                Problem(Source("--add"), f"{name} is active already, and keeps its place", hint)
            )
    if not names:
        if context.variables:
            raise UsageError("no layer is left to take a variable")
        return None
    fresh = {path for name in added for path in old.lookups.get(name, ())}
    kept = old._replace(
        lookups={name: paths for name, paths in old.lookups.items() if name not in added},
        texts={path: text for path, text in old.texts.items() if path not in fresh},
    )
    variables = old.variables
    if removed:
        declared = context.declared_variables(names, kept)
        variables = {name: value for name, value in variables.items() if name in declared}
    for name, value in context.variables.items() if added else ():
        if variables.get(name, value) != value:
            message = f"{name} was {quoted(variables[name])}, and changes for the other layers too"
            context.findings.warn(Problem(Source("--var"), message))
    profile = context.read_layers(names, variables | dict(context.variables), may_run, kept)
    for path in changed_files(profile.library.layers, context.disk()):
        hint = "`tuneprof apply` reads all the files again"
        context.findings.warn(
            Problem(Source(path), "it has changed or gone, and its stored text is kept", hint)
        )
    return profile


def dropped_variables(old: Layers | None, new: Layers | None, context: Context) -> list[Problem]:
    """Naming a layer again forgets its variables, which is seldom meant."""
    if not (old and new) or set(old.names).isdisjoint(new.names):
        return []
    kept = Stack(
        add=[name for name in new.names if name not in old.names],
        remove=[name for name in old.names if name not in new.names],
    )
    dropped = {name: value for name, value in old.variables.items() if name not in new.variables}
    # With the variables spelled out, it is as right after the apply as before it.
    pairs = (*dropped.items(), *context.variables.items())
    given = [word for pair in pairs for word in ("--var", "=".join(pair))]
    is_stacked = [name for name in old.names if name in new.names] + list(
        kept.add or ()
    ) == new.names
    words = Stack(add=kept.add).words() if is_stacked and not kept.remove else new.names
    hint = f"`{shlex.join(['tuneprof', 'apply', *words, *given])}` keeps it"
    return [
        Problem(
            Source("--var"), f"{name} was {quoted(value)}, and is not given now", hint, "dropped"
        )
        for name, value in sorted(dropped.items())
    ]
