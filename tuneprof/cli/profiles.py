"""The commands for choosing and writing profiles."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuneprof.cli.rows import combination_lines, count, override_lines
from tuneprof.cli.terminal import Terminal
from tuneprof.engine.context import Context
from tuneprof.plugin.device_names import fold
from tuneprof.profile.library import short

if TYPE_CHECKING:
    from tuneprof.commands.capture import Capture
    from tuneprof.commands.diff import Diff
    from tuneprof.commands.diff.side import Side
    from tuneprof.commands.lint import Lint
    from tuneprof.commands.listing import Line, Merged
    from tuneprof.commands.recommend import Recommendation
    from tuneprof.commands.snapshot import Snapshot


def show_layers(terminal: Terminal, stack: Merged, given: Namespace) -> None:
    def block(title: str, lines: Sequence[Line]) -> None:
        terminal.line()
        terminal.line(title, "bold")
        rows = []
        for line in lines:
            lost = ", ".join(f"{old.value} at {short(old.source)}" for old in line.overrides)
            value = "(unknown without --allow-exec)" if line.value is None else line.value
            remark = f"# {short(line.source)}" + (f", over {lost}" if lost else "")
            rows.append((line.key, f"= {value}", remark))
        terminal.table(rows)

    terminal.warn(stack.warnings)
    for text in filter(None, (stack.summary, *stack.description.split("\n"))):
        terminal.line(f"# {text}")
    if len(stack.layers) > 1:
        terminal.line(f"# Layers, lowest first: {', '.join(layer.name for layer in stack.layers)}")
    terminal.line("# Files: " + (", ".join(map(short, stack.files)) or "none"))
    for line in override_lines(stack.overrides):
        terminal.line(f"# Override: {line}")
    for line in combination_lines(stack.combined):
        terminal.line(f"# Combined: {line}")
    for layer in stack.layers:
        if len(stack.layers) > 1:
            terminal.line()
            terminal.line(f"# ---- Layer {layer.name} ----", "bold")
        if variables := [line for line in stack.variables if line.layer == layer.name]:
            block("[variables]", variables)
        for section in stack.sections:
            if section.entries and section.layer == layer.name:
                why = section.inactive and f"  # not applied: {section.inactive}"
                block(f"[{section.name}]{why}", section.entries)


def show_recommendation(terminal: Terminal, advice: Recommendation, given: Namespace) -> None:
    for reason in advice.reasons:
        terminal.line(f"# {reason}")
    if advice.path:
        terminal.line(f"# Wrote {advice.path}.")
    terminal.line(advice.command, "bold")


def show_lint(terminal: Terminal, lint: Lint, given: Namespace) -> None:
    for finding in lint.findings:
        colour = "red" if finding.severity == "error" else "yellow"
        terminal.line(
            f"{short(finding.source)}: {finding.severity} [{finding.code}]: {finding.message}",
            colour,
        )
        terminal.line(f"  fix: {finding.fix}")
    tally = Counter(finding.severity for finding in lint.findings)
    terminal.line(
        f"{count(tally['error'], 'error')}, {count(tally['warning'], 'warning')}.", "bold"
    )


def capture(
    context: Context, everything: bool, files: Sequence[str] | None = None, write: str | None = None
) -> Capture:
    from tuneprof.commands.capture import from_host
    from tuneprof.commands.capture_files import from_files
    from tuneprof.profile import writing

    if write:
        writing.require_writable(write)
    captured = from_host(context, everything) if files is None else from_files(context, files)
    return captured._replace(path=write and writing.save(write, captured.text, captured.private))


def show_capture(terminal: Terminal, captured: Capture, given: Namespace) -> None:
    from tuneprof.commands.capture_files import advice

    terminal.warn(captured.warnings)
    outcomes = Counter(key.outcome for key in captured.keys)
    tally = ", ".join(f"{number:,} {outcome}" for outcome, number in outcomes.items()) or "none"
    if captured.path:
        for row in advice(captured.removable, captured.staying):
            terminal.line(row)
        terminal.line(
            f"Wrote {captured.path}. Keys: {tally}. Try: {terminal.program} plan {captured.path}",
            "bold",
        )
    else:
        terminal.line(captured.text.rstrip("\n"))
        terminal.message("keys", tally, "dim")


def _cells(side: Side | None) -> tuple[str, str]:
    return (side.value_text, short(side.source)) if side else ("-", "")


def show_diff(terminal: Terminal, diff: Diff, given: Namespace) -> None:
    terminal.warn(diff.warnings)
    groups = fold(diff.differences, lambda pair: (_cells(pair.a), _cells(pair.b)))
    rows = [(label, *_cells(first.a), *_cells(first.b)) for label, (first, *_) in groups]
    if rows:
        terminal.table([("SETTING", given.a, "", given.b, ""), *rows], ["dim"])
    terminal.line(f"{count(len(diff.differences), 'difference')}; {diff.same:,} the same.", "bold")


def show_snapshot(terminal: Terminal, snapshot: Snapshot, given: Namespace) -> None:
    unreadable = len(snapshot.unreadable)
    withheld = f" ({unreadable:,} without their contents)" if unreadable else ""
    copied = f"Copied {count(snapshot.files, 'file')}{withheld} to {snapshot.folder}."
    terminal.warn(snapshot.warnings)
    if snapshot.private:
        closed = count(len(snapshot.private), "path")
        terminal.message(
            "private", f"{closed} for root alone; .gitignore keeps them out of git", "dim"
        )
    terminal.line(
        f"{copied} Try: tuneprof --root {snapshot.folder} plan throughput-performance", "bold"
    )
