"""Prints an audit, and writes its page."""

from __future__ import annotations

from argparse import Namespace

from tuneprof.cli.terminal import Terminal
from tuneprof.commands.audit.results import Audit
from tuneprof.engine.context import Context
from tuneprof.report import audit_wording
from tuneprof.report.audit_wording import Tables

_COLOURS = {"drifted": "red", "untuned": "red", "unobserved": "yellow", "powered-off": "dim"}


def show_audit(terminal: Terminal, audit: Audit, given: Namespace) -> None:
    terminal.warn(audit.warnings)
    for title, table in _tables(audit, given).items():
        terminal.line(title, "bold")
        colours = [_COLOURS.get(standing, "") for standing in table.get("Standing", ())]
        columns = ([heading.upper(), *cells] for heading, cells in table.items())
        terminal.columns(columns, ["dim", *colours], "  ")
        terminal.line()
    terminal.line("What this report cannot show", "bold")
    for text in audit.blind_spots:
        terminal.line(f"  {text}")
    terminal.line()
    terminal.table(audit_wording.totals(audit))
    verdict = f"{audit_wording.verdict(audit)}. {audit_wording.summary(audit)}"
    terminal.line(verdict, "red" if audit.failed_on else "green")


def write_page(context: Context, audit: Audit, given: Namespace) -> Audit:
    if given.html:
        from tuneprof.profile import writing
        from tuneprof.report import audit_page

        writing.require_writable(given.html, may_replace=True)
        page = audit_page.audit(audit, _tables(audit, given))
        writing.save(given.html, page, private=True)  # It holds people's reasons.
    return audit


def _tables(audit: Audit, given: Namespace) -> Tables:
    """Make the tables once for a command, though it may show them both as a page and as text."""
    if "audit_tables" not in given:
        given.audit_tables = audit_wording.tables(audit)
    tables: Tables = given.audit_tables
    return tables
