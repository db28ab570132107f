"""recommend, lint, capture and diff: each returns its result, and how to print it."""

from __future__ import annotations

from collections import Counter
from types import SimpleNamespace

from tuneprof.cli.folding import count, fold
from tuneprof.cli.show_changes import program_of
from tuneprof.cli.terminal import Printer, Terminal
from tuneprof.commands import capture as capturing
from tuneprof.commands.diff import Diff, Side
from tuneprof.commands.diff import diff as find_differences
from tuneprof.commands.lint import Lint
from tuneprof.commands.lint import lint as find_faults
from tuneprof.commands.recommend import Recommendation
from tuneprof.commands.recommend import recommend as choose
from tuneprof.engine.context import Context
from tuneprof.profile import writing
from tuneprof.profile.library import short


def recommend(context: Context, given: SimpleNamespace) -> tuple[Recommendation, Printer]:
    def show(terminal: Terminal, found: Recommendation) -> None:
        for reason in found.reasons:
            terminal.line(f"# {reason}")
        if found.path:
            terminal.line(f"# Wrote {found.path}.")
        terminal.line(found.command, "bold")

    return choose(context, given.write), show


def lint(context: Context, given: SimpleNamespace) -> tuple[Lint, Printer]:
    def show(terminal: Terminal, found: Lint) -> None:
        for each in found.findings:
            colour = "red" if each.severity == "error" else "yellow"
            terminal.line(
                f"{short(each.source)}: {each.severity} [{each.code}]: {each.message}", colour
            )
            terminal.line(f"  fix: {each.fix}")
        tally = Counter(each.severity for each in found.findings)
        terminal.line(
            f"{count(tally['error'], 'error')}, {count(tally['warning'], 'warning')}.", "bold"
        )

    return find_faults(context, given.names, given.allow_exec, given.strict), show


def capture(context: Context, given: SimpleNamespace) -> tuple[capturing.Capture, Printer]:
    from tuneprof.commands.capture_files import from_files, removal_text

    def show(terminal: Terminal, found: capturing.Capture) -> None:
        terminal.warn(found.warnings)
        outcomes = Counter(each.outcome for each in found.keys)
        tally = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items()) or "none"
        if found.path:
            if found.removable:
                terminal.line("Once the profile is applied, these can be removed:")
                for each in found.removable:
                    terminal.line(f"  {removal_text(each)}")
            terminal.line(
                f"Wrote {found.path}. Keys: {tally}. Try: {program_of(given)} plan {found.path}",
                "bold",
            )
        else:
            terminal.line(found.text.rstrip("\n"))
            terminal.message("keys", tally, "dim")

    if given.write:
        writing.require_writable(given.write)
    paths = getattr(given, "from")
    found = capturing.from_host(context, given.all) if paths is None else from_files(context, paths)
    path = given.write and writing.save(given.write, found.text, found.private)
    return found._replace(path=path), show


def diff(context: Context, given: SimpleNamespace) -> tuple[Diff, Printer]:
    def cells(side: Side | None) -> tuple[str, str]:
        return (side.value_text, short(side.source)) if side else ("-", "")

    def show(terminal: Terminal, found: Diff) -> None:
        terminal.warn(found.warnings)
        groups = fold(found.differences, lambda each: (cells(each.a), cells(each.b)))
        rows = [(label, *cells(each.a), *cells(each.b)) for label, (each, *_) in groups]
        if rows:
            terminal.table(
                [("SETTING", given.a, "", given.b, ""), *rows], ["dim", *[""] * len(rows)]
            )
        terminal.line(
            f"{count(len(found.differences), 'difference')}; {found.same:,} the same.", "bold"
        )

    return find_differences(context, given.a, given.b), show
