"""Handlers of the commands that report on a host, or look after tuneprof's own files."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from tuneprof.cli import show_changes, show_reports
from tuneprof.cli.numbers import whole_number
from tuneprof.cli.terminal import Printer
from tuneprof.engine.context import Context
from tuneprof.errors import UsageError

Handled = tuple[Any, Printer]


def list_profiles(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands import listing

    return listing.listing(context), show_reports.listing


def show(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands import listing

    return listing.show(
        context, given.names, given.allow_exec, given.transaction
    ), show_reports.merged


def status(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands import listing

    return listing.status(context), show_reports.status


def verify(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.verify import verify

    if given.nagios and given.json:
        raise UsageError("--nagios and --json exclude each other")
    remarks = given.fail_on or ()
    found = verify(context, given.names, given.strict, given.allow_exec, remarks, given.json)
    if given.html:
        from tuneprof.cli.measuring import verification_page

        verification_page(context, given, found)
    if given.nagios:
        from tuneprof.cli import nagios

        if found.exit_code:  # the line goes to a monitoring system, which others read
            from tuneprof.commands import access

            found = found._replace(settings=access.shown(context, found.settings, for_root=False))
        code, line = nagios.report(found)
        return found._replace(exit_code=code), lambda terminal, result: terminal.line(line)
    return found, lambda terminal, result: show_reports.verification(terminal, result, given)


def explain(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.explain import explain

    return explain(context, given.setting), show_reports.explanation


def history(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.history import history

    limit = None if given.limit is None else whole_number(given.limit, "--limit", 0)
    found = history(context, limit, given.setting, given.since)
    return found, lambda terminal, result: show_changes.history(terminal, result, not given.all)


def snapshot(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.snapshot import snapshot

    return snapshot(context, given.folder), show_reports.snapshot


def repair_journal(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.repair_journal import repair_journal

    return repair_journal(context), show_reports.salvage


def install(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.install import install

    found = install(given.root if given.destdir is None else given.destdir)
    closing = "Installed and enabled. To undo: tuneprof uninstall"
    return found, lambda terminal, result: show_reports.installation(terminal, result, closing)


def uninstall(context: Context, given: SimpleNamespace) -> Handled:
    from tuneprof.commands.install import uninstall

    found = uninstall(given.root if given.destdir is None else given.destdir)
    closing = "Uninstalled. Any tuning stays until `tuneprof off` or a reboot."
    return found, lambda terminal, result: show_reports.installation(terminal, result, closing)


def misplaced_tuned_adm(context: Context, given: SimpleNamespace) -> Handled:
    raise UsageError("tuned-adm must come first, and takes no --json")
