"""Prints the state of the host: list, status, verify, explain and history."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tuneprof.cli.rows import (
    RULES,
    change_table,
    combination_lines,
    lifetime_lines,
    override_lines,
    show_next_boot,
    with_layer,
)
from tuneprof.cli.terminal import Terminal
from tuneprof.engine.context import Context
from tuneprof.engine.results import History, Setting, Verification
from tuneprof.errors import UsageError
from tuneprof.journal.history import Retuning
from tuneprof.plugin.device_names import fold
from tuneprof.profile.library import is_shipped, short

if TYPE_CHECKING:
    from tuneprof.commands.explain import Explanation
    from tuneprof.commands.listing import Listing, Status

_COLOURS = {"ok": "green", "drift": "red", "error": "red", "held": "dim", "unsupported": "dim"}


def _setting_table(terminal: Terminal, settings: Sequence[Setting], with_layers: bool) -> None:
    groups = fold(settings, lambda s: (s.status, s.wanted, s.found, s.source, s.note, s.layer))
    rows = [("STATUS", "SETTING", "WANTED", "FOUND", "SOURCE", "")]
    for label, (first, *_) in groups:
        note = first.note and f"({first.note})"
        source = with_layer(first.source, first.layer if with_layers else "")
        rows.append((first.status, label, first.wanted_text, first.found_text, source, note))
    if groups:
        terminal.table(rows, ["dim", *(_COLOURS.get(row[0], "yellow") for row in rows[1:])])


def verification_outputs(context: Context, found: Verification, given: Namespace) -> Verification:
    """Writes the page, and fits the result for a monitoring system, which others read."""
    if given.nagios and given.json:
        raise UsageError("--nagios and --json exclude each other")
    if given.html:
        from tuneprof.cli.advising import verification_page

        verification_page(context, given.html, found)
    if given.nagios and found.exit_code:
        from tuneprof.commands import access

        return found._replace(settings=access.shown(context, found.settings, for_root=False))
    return found


def show_verification(terminal: Terminal, found: Verification, given: Namespace) -> int | None:
    """Returns the exit code of a monitoring plugin, if it is to be one."""
    if given.nagios:
        from tuneprof.cli import nagios

        code, line = nagios.report(found)
        terminal.line(line)
        return code
    listed = {each.source for each in found.skipped}
    terminal.warn(each for each in found.warnings if str(each.source) not in listed)
    settings = [*found.settings, *found.skipped]
    shown = [s for s in settings if given.all or s.status != "ok" or s.note]
    _setting_table(terminal, shown, with_layers=len(found.layers) > 1 or len(found.profiles) > 1)
    for line in override_lines(found.overrides):
        terminal.line(f"override in force: {line}")
    for line in lifetime_lines(found.layers):
        terminal.line(f"layer: {line}")
    for path in found.changed_files:
        terminal.line(f"changed since the last apply: {path}")
    statuses = Counter(
        "held but moved" if s.status == "held" and s.note else s.status for s in settings
    )
    tally = ", ".join(f"{number:,} {status}" for status, number in statuses.most_common())
    in_force = (name for layer in found.layers if layer.in_force for name in layer.profiles)
    layers = " ".join(in_force) or ("the overrides" if found.overrides else "its originals")
    verdict = {0: "matches", 1: "differs from"}.get(
        found.exit_code, "could not be fully checked against"
    )
    words = [f"The host {verdict} {layers}: {tally or 'no settings'}."]
    if found.failed_on:
        words.append(f"Failed on: {', '.join(found.failed_on)}.")
    if statuses["drift"] and (given.names or given.var):
        from tuneprof.cli.changing import apply_command

        words.append(f"To apply: {apply_command(terminal.program, given)}")
    elif found.can_repair:
        words.append(f"To repair: {terminal.program} repair")
    terminal.line(" ".join(words), "bold")
    return None


def show_list(terminal: Terminal, found: Listing, given: Namespace) -> None:
    rows = []
    for each in found.profiles:
        hidden = () if is_shipped(each.path) else map(short, each.hides)
        note = "".join(f" (hides {path})" for path in hidden)
        rows.append(("*" if each.active else " ", each.name, (each.summary + note).strip()))
    terminal.table(rows)


def show_status(terminal: Terminal, found: Status, given: Namespace) -> None:
    terminal.warn(found.warnings)
    if found.fallback:
        terminal.line(f"FELL BACK: {found.fallback}.", "red")
    rows = [("Profiles:", " ".join(found.profiles) or "none"), ("Settings:", f"{found.managed:,}")]
    if found.confirm_within is not None:
        rows.append(
            ("Unconfirmed:", f"reverts in {found.confirm_within} s without `tuneprof confirm`")
        )
    if found.reason:
        rows.append(("Reason:", f"{found.reason} ({found.user})"))
    rows += [("Variable:", f"{name} = {value}") for name, value in found.variables.items()]
    rows += [("Layer:", line) for line in lifetime_lines(found.layers)]
    merged = (each.name for each in found.layers if each.profiles[1:])
    rows += [("Merged:", f"{name} is one layer") for name in merged]
    rows += [("Combined:", line) for line in combination_lines(found.combined)]
    rows += [("Override:", line) for line in override_lines(found.overrides)]
    rows += [("Forced:", f"{name} (a guard would refuse its value)") for name in found.forced]
    for label, (first, *_) in fold(found.failures, lambda each: each.reason):
        source = first.source and f" ({short(first.source)})"
        rows.append(("Failed:", f"{label}: {first.reason}{source}"))
    rows += [
        ("Changed:", f"{path} (not live until the next apply)") for path in found.changed_files
    ]
    if found.unfinished:
        rows.append(("Unfinished:", found.unfinished))
    if found.watch and found.managed:
        rows.append(("Watch:", found.watch))
    terminal.table(rows)
    show_next_boot(terminal, found.next_boot)
    if found.attention:
        terminal.line()
        _setting_table(terminal, found.attention, with_layers=len(found.layers) > 1)


def show_explanation(terminal: Terminal, found: Explanation, given: Namespace) -> None:
    for label, (each, *_) in fold(
        found.settings, lambda s: (s.found, s.original, s.wishes, s.status, s.reason, s.writer)
    ):
        terminal.line(label + (each.help and f": {each.help}"), "bold")
        state = ", ".join(filter(None, (each.status or "not managed", each.note)))
        rows = [("live", each.found_text, f"({state})", "")]
        if each.original is not None:
            rows.append(("original", each.original_text, "", ""))
        rows += [("moved by", name, "", "") for name in each.side_effect_of]
        has_layers = len({wish.layer for wish in each.wishes} - {""}) > 1
        for wish in each.wishes:
            is_part = wish.note in ("needs", "adds")
            role = wish.note if is_part else "wins" if wish.wins else "loses"
            reason = wish.reason if is_part else wish.note or wish.reason
            source = with_layer(wish.source, wish.layer if has_layers else "")
            rows.append((role, wish.value_text, source, reason and f"# {reason}"))
        rows += [
            ("wins" if w.wins else "competes", w.value_text, w.source, "") for w in each.competing
        ]
        terminal.table(rows, indent="  ")
        if each.rule:
            terminal.line(f"  combined: {RULES[each.rule]}")
        if each.writer:
            terminal.line(f"  written by: {each.writer}")
        if each.reason:
            terminal.line(f"  reason: {each.reason} ({each.user})")
        terminal.line(f"  type: {each.type}", "dim")


def _retuning_line(each: Retuning) -> str:
    if each.what == "file":
        return f"  file {short(each.name)} has other text"
    before, after = ("(none)" if value is None else value for value in (each.before, each.after))
    return f"  {each.what} {each.name}".rstrip() + f": {before} -> {after}"


def show_history(terminal: Terminal, found: History, given: Namespace) -> None:
    from tuneprof import times

    folded = not given.all
    for each in found.transactions:
        state = "" if each.state == "done" else f"  [{each.state}]"
        when = times.local(each.time)
        terminal.line(f"Transaction {each.id}  {when}  {each.user}  {each.command}{state}", "bold")
        if each.reason:
            terminal.line(f"  reason: {each.reason}")
        for label, (first, *_) in fold(
            each.retunings, lambda r: (r.what, r.before, r.after), folded
        ):
            terminal.line(_retuning_line(first._replace(name=label)), "dim")
        change_table(terminal, each.changes, folded, indent="  ")
    if not found.transactions:
        terminal.line("No transaction to show.")
