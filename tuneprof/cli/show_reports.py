"""How the read-only commands are printed."""

from collections import Counter
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING

from tuneprof.cli.folding import count, fold
from tuneprof.cli.show_changes import (
    RULES,
    apply_command,
    combination_lines,
    override_lines,
    program_of,
    with_layer,
)
from tuneprof.cli.terminal import Terminal
from tuneprof.engine.results import Setting, Verification
from tuneprof.profile.library import is_shipped, short

if TYPE_CHECKING:
    from tuneprof.commands.explain import Explanation
    from tuneprof.commands.install import Installation
    from tuneprof.commands.listing import Line, Listing, Merged, Status
    from tuneprof.commands.repair_journal import Salvage
    from tuneprof.commands.snapshot import Snapshot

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


def verification(terminal: Terminal, found: Verification, given: SimpleNamespace) -> None:
    listed = {each.source for each in found.skipped}
    terminal.warn(each for each in found.warnings if str(each.source) not in listed)
    settings = [*found.settings, *found.skipped]
    shown = [s for s in settings if given.all or s.status != "ok" or s.note]
    _setting_table(terminal, shown, with_layers=len(found.profiles) > 1)
    for line in override_lines(found.overrides):
        terminal.line(f"override in force: {line}")
    for path in found.changed_files:
        terminal.line(f"changed since the last apply: {path}")
    statuses = Counter(
        "held but moved" if s.status == "held" and s.note else s.status for s in settings
    )
    tally = ", ".join(f"{number:,} {status}" for status, number in statuses.most_common())
    layers = " ".join(found.profiles) or ("the overrides" if found.overrides else "its originals")
    verdict = {0: "matches", 1: "differs from"}.get(
        found.exit_code, "could not be fully checked against"
    )
    words = [f"The host {verdict} {layers}: {tally or 'no settings'}."]
    if found.failed_on:
        words.append(f"Failed on: {', '.join(found.failed_on)}.")
    if statuses["drift"] and (given.names or given.var):
        words.append(f"To apply: {apply_command(given)}")
    elif found.can_repair:
        words.append(f"To repair: {program_of(given)} repair")
    terminal.line(" ".join(words), "bold")


def listing(terminal: Terminal, found: "Listing") -> None:
    rows = []
    for each in found.profiles:
        hidden = () if is_shipped(each.path) else map(short, each.hides)
        note = "".join(f" (hides {path})" for path in hidden)
        rows.append(("*" if each.active else " ", each.name, (each.summary + note).strip()))
    terminal.table(rows)


def merged(terminal: Terminal, found: "Merged") -> None:
    def block(title: str, lines: Sequence["Line"]) -> None:
        terminal.line()
        terminal.line(title, "bold")
        rows = []
        for line in lines:
            lost = ", ".join(f"{old.value} at {short(old.source)}" for old in line.overrides)
            value = "(unknown without --allow-exec)" if line.value is None else line.value
            rows.append(
                (line.key, f"= {value}", f"# {short(line.source)}" + (lost and f", over {lost}"))
            )
        terminal.table(rows)

    terminal.warn(found.warnings)
    for text in filter(None, (found.summary, *found.description.split("\n"))):
        terminal.line(f"# {text}")
    if found.layers[1:]:
        terminal.line(f"# Layers, lowest first: {', '.join(each.name for each in found.layers)}")
    terminal.line("# Files: " + (", ".join(map(short, found.files)) or "none"))
    for line in override_lines(found.overrides):
        terminal.line(f"# Override: {line}")
    for line in combination_lines(found.combined):
        terminal.line(f"# Combined: {line}")
    for layer in found.layers:
        if found.layers[1:]:
            terminal.line()
            terminal.line(f"# ---- Layer {layer.name} ----", "bold")
        if variables := [line for line in found.variables if line.layer == layer.name]:
            block("[variables]", variables)
        for section in found.sections:
            if section.entries and section.layer == layer.name:
                why = section.inactive and f"  # not applied: {section.inactive}"
                block(f"[{section.name}]{why}", section.entries)


def status(terminal: Terminal, found: "Status") -> None:
    terminal.warn(found.warnings)
    if found.fallback:
        terminal.line(f"FELL BACK: {found.fallback}.", "red")
    rows = [("Profiles:", " ".join(found.profiles) or "none"), ("Settings:", f"{found.managed:,}")]
    rows += [("Reason:", f"{found.reason} ({found.user})")] * bool(found.reason)
    rows += [("Variable:", f"{name} = {value}") for name, value in found.variables.items()]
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
    if found.confirm_within is not None:
        rows.append(
            ("Unconfirmed:", f"reverts in {found.confirm_within} s without `tuneprof confirm`")
        )
    if found.unfinished:
        rows.append(("Unfinished:", found.unfinished))
    if found.watch and found.managed:
        rows.append(("Watch:", found.watch))
    terminal.table(rows)
    if found.attention:
        terminal.line()
        _setting_table(terminal, found.attention, with_layers=len(found.layers) > 1)


def explanation(terminal: Terminal, found: "Explanation") -> None:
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


def installation(terminal: Terminal, found: "Installation", closing: str) -> None:
    terminal.warn(found.warnings)
    for path in found.files:
        terminal.line(path)
    terminal.line(closing, "bold")


def snapshot(terminal: Terminal, found: "Snapshot") -> None:
    withheld = f" ({len(found.unreadable):,} without their contents)" if found.unreadable else ""
    copied = f"Copied {count(found.files, 'file')}{withheld} to {found.folder}."
    terminal.line(
        f"{copied} Try: tuneprof --root {found.folder} plan throughput-performance", "bold"
    )


def salvage(terminal: Terminal, found: "Salvage") -> None:
    terminal.warn(found.warnings)
    for path in found.kept_aside:
        terminal.line(f"Kept aside: {path}")
    verdict = "Repaired" if found.kept_aside else "Nothing is damaged"
    layers = " ".join(found.profiles) or "none"
    terminal.line(
        f"{verdict}: {count(found.originals, 'original')} known. Active layers: {layers}.", "bold"
    )
