"""The command line in full, with its help and its errors."""

import argparse
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

from tuneprof import __version__
from tuneprof.cli.arguments import COMMANDS, COMMON, GROUPS, Argument, Command
from tuneprof.errors import UsageError, suggest

_INTRODUCTION = """\
Preview, apply, verify and roll back Linux tuning profiles.

Profiles stack, and each one in the stack is a layer. Each command that changes
the host is one numbered transaction, and needs root."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"see `{self.prog} --help`")

    def add(self, argument: Argument) -> None:
        how: dict[str, Any] = (
            {"metavar": argument.value} if argument.value else {"action": "store_true"}
        )
        if argument.nargs:
            how["nargs"] = argument.nargs
        if argument.nargs == "?" and argument.name[0] == "-":
            how["const"] = True
        if argument.repeats:
            how["action"] = "extend" if argument.nargs else "append"
        self.add_argument(*filter(None, (argument.short, argument.name)), help=argument.help, **how)


def parse_fully(words: Sequence[str]) -> tuple[Command, SimpleNamespace]:
    at = next(
        (i for i, w in enumerate(words) if w[:1] != "-" and "--root" not in words[i - 1 : i]), None
    )
    if at is None or words[at] == "help":
        return _overview(words if at is None else [*words[at + 1 :], "--help"])
    command = next((each for each in COMMANDS if each.name == words[at]), None)
    if command is None:
        hint = suggest(words[at], (each.name for each in COMMANDS)) or "see `tuneprof --help`"
        raise UsageError(f"there is no command {words[at]!r}", hint)
    parser = _Parser(
        f"tuneprof {command.name}",
        description=sentence(command.help),
        epilog=examples(command),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if command.takes_command:
        names = "NAME... " * (command.arguments[0].name == "names")
        parser.usage = f"tuneprof {command.name} {names}[OPTIONS] -- COMMAND..."
    for argument in (*command.arguments, *COMMON):
        parser.add(argument)
    end = words.index("--") if command.takes_command and "--" in words else len(words)
    given = parser.parse_intermixed_args([*words[:at], *words[at + 1 : end]])
    return command, SimpleNamespace(**vars(given), command=list(words[end + 1 :]))


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def examples(command: Command) -> str:
    shown = (f"  # {sentence(does)}\n  tuneprof {line}" for line, does in command.examples.items())
    return "examples:\n" + "\n\n".join(shown)


def _overview(words: Sequence[str]) -> NoReturn:
    if words and not words[0].startswith("-"):
        parse_fully(words)
    width = max(len(command.name) for command in COMMANDS)
    groups = (
        "\n".join([f"{job}:", *(f"  {each.name:{width}}  {each.help}" for each in commands)])
        for job, commands in GROUPS.items()
    )
    parser = _Parser(
        "tuneprof",
        usage="tuneprof COMMAND [ARGUMENTS] [--json] [--root DIR]",
        description="\n\n".join([_INTRODUCTION, *groups]),
        epilog="`tuneprof COMMAND --help` describes one command, with examples.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"tuneprof {__version__}")
    for argument in COMMON:
        parser.add(argument)
    parser.parse_args(words or ["--help"])
    parser.error("name a command")
