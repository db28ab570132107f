"""Runs a command's handler, and prints its result."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from types import SimpleNamespace

from tuneprof.cli import show_changes
from tuneprof.cli.arguments import Command
from tuneprof.cli.terminal import Terminal, error_json
from tuneprof.engine.context import Context
from tuneprof.engine.results import Result, plain
from tuneprof.errors import UsageError, quoted
from tuneprof.host import open_host
from tuneprof.legible import as_unicode
from tuneprof.profile.library import short


def run(command: Command, arguments: SimpleNamespace, terminal: Terminal) -> int:
    terminal.program = show_changes.program_of(arguments)
    context = Context(open_host(arguments.root))
    context.host.progress = terminal.progress
    context.on_recovery = lambda recovered: show_changes.recovery(terminal, recovered)
    context.on_revert = lambda _: terminal.message("reverted", "an apply was not confirmed in time")
    context.on_line = lambda line: terminal.message("applying", short(line), "dim")
    context.on_note = lambda text: terminal.message("note", text, "dim")
    context.ask = terminal.ask if terminal.can_ask() else None
    context.variables = _variables(getattr(arguments, "var", None) or ())
    context.give_reason(getattr(arguments, "message", None))
    module, _, function = command.handler.partition(".")
    found, show = getattr(import_module(f"tuneprof.cli.{module}"), function)(context, arguments)
    exit_code: int = getattr(found, "exit_code", 0)
    if terminal.as_json:
        fields = {"exit_code": exit_code, **plain(found)}
        if exit_code and isinstance(found, Result):
            fields["error"] = error_json("failed", found.failure_text())
        terminal.json(command.name, fields)
    else:
        show(terminal, found)
    return exit_code


def _variables(assignments: Iterable[str]) -> dict[str, str]:
    for each in assignments:
        if "=" not in each or not as_unicode(each).isprintable():
            raise UsageError(f"--var takes NAME=VALUE, not {quoted(each)}", "try --var heap=16G")
    return {each.partition("=")[0].strip(): each.partition("=")[2] for each in assignments}
