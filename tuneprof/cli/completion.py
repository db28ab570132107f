"""The words that can follow a partly typed command. With none, the shell offers file names."""

from collections.abc import Iterable, Sequence

from tuneprof.cli.arguments import COMMANDS, COMMON
from tuneprof.engine.context import Context
from tuneprof.host import open_host


def complete(words: Sequence[str]) -> list[str]:
    *before, typed = words or [""]
    return sorted({each for each in _choices(before, typed) if each.startswith(typed)})


def _choices(before: Sequence[str], typed: str) -> Iterable[str]:
    command = next((each for word in before for each in COMMANDS if each.name == word), None)
    arguments = [*(command.arguments if command else ()), *COMMON]
    takes_value = {each.name for each in arguments if each.value and each.name[0] == "-"}
    takes_value |= {each.short for each in arguments if each.short}
    previous = before[-1] if before else ""
    if "--" in before or previous in takes_value - {"--var", "--add", "--remove"}:
        return ()
    if typed.startswith("-"):
        return (each.name for each in arguments)
    if command is None:
        return (each.name for each in COMMANDS)
    context = Context(open_host(before[before.index("--root") + 1] if "--root" in before else None))
    if previous == "--remove":
        return context.read_state().profiles
    if previous == "--var":
        installed = context.disk().names()
        names = [word for word in before if word in installed]
        layers = context.new_layers(names) if names else context.read_state().layers
        is_open = "." in typed or len(layers) > 1
        return (f"{name}=" for name in context.variable_names(layers) if is_open or "." not in name)
    kinds = {each.value for each in command.arguments if each.name[0] != "-"}
    if kinds & {"NAME", "A"}:
        return context.disk().names()
    if command.name in ("unset", "rollback", "repair", "history", "accept", "drift"):
        state = context.read_state()
        return (
            each.name
            for each in (state.overrides if command.name == "unset" else state.records).values()
        )
    if any("SETTING" in kind for kind in kinds):
        ending = "=" if command.name == "set" else ""
        return (knob.name + ending for plugin in context.registry.all() for knob in plugin.knobs())
    return ()
