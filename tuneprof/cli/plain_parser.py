"""Reads the plain cases without argparse, which costs a tenth of a short command's time."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from tuneprof.cli.arguments import COMMANDS, COMMON, Command


def parse_plainly(words: Sequence[str]) -> tuple[Command, SimpleNamespace] | None:
    at = 2 if words and words[0] == "--root" else 0
    command = next((each for each in COMMANDS if each.name in words[at : at + 1]), None)
    if command is None:
        return None
    arguments = (*command.arguments, *COMMON)
    options = {each.name: each for each in arguments if each.name[0] == "-"}
    given: dict[str, Any] = {name: None if each.value else False for name, each in options.items()}
    names = []
    rest = iter([*words[:at], *words[at + 1 :]])
    for word in rest:
        if not word.startswith("-"):
            names.append(word)
        elif (option := options.get(word)) is None or option.nargs:
            return None
        elif not option.value:
            given[word] = True
        elif (value := next(rest, "-")).startswith("-"):
            return None
        else:
            given[word] = [*(given[word] or ()), value] if option.repeats else value
    positional = [each for each in arguments if each.name not in options]
    if [each.nargs for each in positional] == ["*"]:
        given[positional[0].name] = names
    elif positional or names:
        return None
    values = {name.lstrip("-").replace("-", "_"): value for name, value in given.items()}
    return command, SimpleNamespace(**values, command=[])
