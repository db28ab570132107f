"""Connects each command to the engine, and its result to the terminal.

The imports are inside the functions, so that a command loads only what it uses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from tuneprof import units
from tuneprof.cli import show_changes, show_reports
from tuneprof.cli.arguments import Command
from tuneprof.cli.terminal import Terminal, error_json
from tuneprof.engine.context import Context
from tuneprof.engine.results import Result, plain
from tuneprof.errors import UsageError, quoted
from tuneprof.host import open_host
from tuneprof.legible import as_unicode

Printer = Callable[[Terminal, Any], None]


def run(command: Command, arguments: SimpleNamespace, terminal: Terminal) -> int:
    context = Context(open_host(arguments.root))
    context.host.progress = terminal.progress
    context.on_recovery = lambda recovered: show_changes.recovery(terminal, recovered)
    context.on_revert = lambda _: terminal.message("reverted", "an apply was not confirmed in time")
    context.variables = _variables(getattr(arguments, "var", None) or ())
    found: Any
    show: Printer
    if command.module:
        handlers = import_module(f"tuneprof.cli.{command.module}")
        found, show = getattr(handlers, command.name)(context, arguments)
    elif command.name in ("plan", "apply", "set", "unset", "off", "rollback", "confirm", "boot"):
        found = _change(command.name, context, arguments)
        show = lambda t, r: show_changes.result(t, command.name, r, arguments)  # noqa: E731
    else:
        found, show = _report(command.name, context, arguments)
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


def whole_number(text: str | None, option: str, default: int) -> int:
    if text is not None and not (text.isascii() and text.isdigit()):
        raise UsageError(f"{option} takes a number, not {quoted(text)}")
    return default if text is None else int(text[:15])


def _change(name: str, context: Context, given: SimpleNamespace) -> Result:
    if name == "boot":
        from tuneprof.commands.unattended import boot

        return boot(context)
    from tuneprof.commands import change

    if name == "rollback":
        return change.rollback(context, given.target, given.transaction, given.force)
    if name == "confirm":
        return change.decline(context) if given.no else change.confirm(context)
    if name == "plan" and given.off:
        if given.names or given.var:
            raise UsageError("--off takes no profile or variable")
        return change.plan_off(context, given.force)
    if name == "plan":
        return change.plan(context, given.names, given.allow_exec, given.force)
    if name == "apply":
        seconds = (
            None
            if given.confirm_within is None
            else units.parse(given.confirm_within, units.SECONDS, context.host)
        )
        return change.apply(context, given.names, given.keep_going, given.force, seconds)
    if name == "set":
        return change.set_override(context, given.assignment, given.force)
    if name == "unset":
        return change.unset_override(context, given.setting, given.force)
    return change.off(context, given.force)


def _report(name: str, context: Context, given: SimpleNamespace) -> tuple[Any, Printer]:
    if name == "verify":
        from tuneprof.commands.verify import verify

        found = verify(context, given.names, given.strict, given.allow_exec, given.fail_on or ())
        if given.html:
            from tuneprof.cli.measuring import verification_page

            verification_page(context, given, found)
        return found, lambda t, r: show_reports.verification(t, r, given)
    if name == "explain":
        from tuneprof.commands.explain import explain

        return explain(context, given.setting), show_reports.explanation
    if name in ("install", "uninstall"):
        from tuneprof.commands import install

        destdir = given.root if given.destdir is None else given.destdir
        if name == "install":
            closing = "Installed and enabled. To undo: tuneprof uninstall"
            return install.install(destdir), lambda t, r: show_reports.installation(t, r, closing)
        closing = "Uninstalled. Any tuning stays until `tuneprof off` or a reboot."
        return install.uninstall(destdir), lambda t, r: show_reports.installation(t, r, closing)
    if name == "repair-journal":
        from tuneprof.commands.repair_journal import repair_journal

        return repair_journal(context), show_reports.salvage
    if name == "snapshot":
        from tuneprof.commands.snapshot import snapshot

        return snapshot(context, given.folder), show_reports.snapshot
    if name == "tuned-adm":
        raise UsageError("tuned-adm must come first, and takes no --json")
    from tuneprof.commands import listing

    if name == "list":
        return listing.listing(context), show_reports.listing
    if name == "show":
        return listing.show(context, given.names, given.allow_exec), show_reports.merged
    if name == "status":
        return listing.status(context), show_reports.status
    limit = None if given.limit is None else whole_number(given.limit, "--limit", 0)
    history = listing.history(context, limit)
    return history, lambda t, r: show_changes.history(t, r, not given.all)
