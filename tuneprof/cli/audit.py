"""Prints an audit, and writes its page."""

from __future__ import annotations

from argparse import Namespace

from tuneprof.cli.terminal import Terminal
from tuneprof.commands.audit.results import Audit
from tuneprof.engine.context import Context
from tuneprof.report import audit_wording

_COLOURS = {"drifted": "red", "untuned": "red", "unobserved": "yellow", "powered-off": "dim"}


def show_audit(terminal: Terminal, audit: Audit, given: Namespace) -> None:
    terminal.warn(audit.warnings)
    for title, header, rows in audit_wording.tables(audit):
        if rows:
            terminal.line(title, "bold")
            colours = [_COLOURS.get(row[2], "") for row in rows] if "Standing" in header else []
            terminal.table([[name.upper() for name in header], *rows], ["dim", *colours], "  ")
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
        writing.save(
            given.html, audit_page.audit(audit), private=True
        )  # It holds people's reasons.
    return audit
