"""The words that can follow a partly typed command. With none, the shell offers file names."""

from collections.abc import Iterable, Sequence

from tuneprof.engine import loading
from tuneprof.engine.context import Caller, Context
from tuneprof.host import open_host
from tuneprof.operations.table import COMMANDS, COMMON
from tuneprof.profile.model import Findings


def complete(words: Sequence[str]) -> list[str]:
    *before, typed = words or [""]
    return sorted({word for word in _choices(before, typed) if word.startswith(typed)})


def _choices(before: Sequence[str], typed: str) -> Iterable[str]:
    operation = next((COMMANDS[word] for word in before if word in COMMANDS), None)
    options = [*(operation.options if operation else ()), *COMMON]
    flags = [option for option in options if not option.is_positional]
    takes_value = {name for flag in flags if flag.value for name in (flag.flag, flag.short) if name}
    previous = before[-1] if before else ""
    if "--" in before or previous in takes_value - {"--var", "--add", "--remove"}:
        return ()
    if typed.startswith("-"):
        return (flag.flag for flag in flags)
    if operation is None:
        return COMMANDS
    host = open_host(before[before.index("--root") + 1] if "--root" in before else None)
    checkouts = (word for flag, word in zip(before, before[1:]) if flag == "--profile-dir")
    context = Context(host, Caller(profile_dirs=tuple(checkouts)))
    if previous == "--remove":
        return context.read_state().profiles
    if previous == "--var":
        return _variables(context, before, typed)
    values = {option.value for option in options if option.is_positional}
    if values & {"NAME", "A"}:
        return context.disk().names()
    if operation.name in ("unset", "rollback", "repair", "history", "accept", "drift"):
        state = context.read_state()
        known = state.overrides if operation.name == "unset" else state.records
        return (setting.name for setting in known.values())
    if any("SETTING" in value for value in values):
        ending = "=" if operation.name == "set" else ""
        return (knob.name + ending for plugin in context.registry.all() for knob in plugin.knobs())
    return ()


def _variables(context: Context, before: Sequence[str], typed: str) -> Iterable[str]:
    installed = context.disk().names()
    layers = loading.new_layers(context, [word for word in before if word in installed], Findings())
    layers = layers or list(context.read_state().layers)
    is_open = "." in typed or len(layers) > 1
    names = loading.variable_names(context, layers)
    return (f"{name}=" for name in names if is_open or "." not in name)
