"""Prints drift, inventory and export."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from typing import TYPE_CHECKING

from tuneprof import times
from tuneprof.cli.rows import count
from tuneprof.cli.terminal import Terminal
from tuneprof.plugin.device_names import fold
from tuneprof.profile.library import short
from tuneprof.tuples import NamedTuple

if TYPE_CHECKING:
    from tuneprof.commands.drift import Drift
    from tuneprof.commands.export import Export
    from tuneprof.commands.inventory import Inventory, Item
    from tuneprof.journal.drift_log import Event

_RELATION_COLOURS = {"fights": "red", "agrees": "green", "inactive": "dim"}


def show_drift(terminal: Terminal, drift: Drift, given: Namespace) -> None:
    terminal.warn(drift.warnings)
    for label, (event, *_) in fold(drift.events, lambda e: (e.time, e.old, e.new, e.writer)):
        _show_event(terminal, label, event)
    for gap in drift.gaps:
        span = f"{times.local(gap.since)} to {times.local(gap.until)}"
        terminal.line(f"Gap from {span}: {gap.reason}, so events may be missing", "yellow")
    if drift.watch:
        terminal.message("note", drift.watch)
    gaps = f", and {count(len(drift.gaps), 'gap')}" if drift.gaps else ""
    terminal.line(f"{count(len(drift.events), 'event')}{gaps}.", "bold")


def _show_event(terminal: Terminal, label: str, event: Event) -> None:
    remarks = [] if event.managed else ["not managed"]
    if event.writes > 1:
        remarks.append(count(event.writes, "write"))
    move = f"{label}  {event.old_text} -> {event.new_text}"
    terminal.line(f"{times.local(event.time)}  {move}  {', '.join(remarks)}".rstrip(), "bold")
    writer, rows = event.writer, []
    if writer is None:
        start = times.local(event.since) if event.since else "the boot"
        rows.append(("by", f"an unknown writer, between {start} and this time"))
    else:
        rows += [("by", str(writer)), ("command", writer.command_line or "")]
    rows += [("from", event.origin or ""), ("note", event.note)]
    terminal.table([row for row in rows if row[1]], indent="  ")


class _Row(NamedTuple):
    name: str
    item: Item


def show_inventory(terminal: Terminal, inventory: Inventory, given: Namespace) -> None:
    terminal.warn(inventory.warnings)
    shown = [item for item in inventory.items if given.all or item.relation != "inactive"]
    named = [_Row(item.name or item.text[:48], item) for item in shown]
    rows, colours = [("RELATION", "SETTING", "VALUE", "SOURCE", "")], ["dim"]
    for label, ((_, item), *_) in fold(named, lambda row: row.item._replace(name="")):
        rows.append((item.relation, label, item.value_text or "-", item.source, _remark(item)))
        colours.append(_RELATION_COLOURS.get(item.relation, ""))
    if shown:
        terminal.table(rows, colours)
    tally = Counter(item.relation for item in inventory.items)
    words = ", ".join(f"{number:,} {relation}" for relation, number in tally.items())
    hidden = " --all lists the inactive ones." if len(shown) < len(inventory.items) else ""
    terminal.line(f"Other tuning: {words or 'none'}.{hidden}", "bold")


def _remark(item: Item) -> str:
    wins = {"this": "this wins", "tuneprof": "tuneprof wins", "either": "either may win"}
    words = []
    if item.at_boot:
        words.append(f"{short(item.wanted_source or '')} wants {item.wanted_text}")
        words.append(f"{wins[item.at_boot]} at boot")
    if item.on_hotplug:
        words.append(f"{wins[item.on_hotplug]} on hotplug")
    remark = "; ".join(filter(None, (*words, item.note)))
    return remark and f"({remark})"


def show_export(terminal: Terminal, export: Export, given: Namespace) -> None:
    terminal.line(export.text.rstrip("\n"))
    terminal.warn(export.warnings[:10])
    if len(export.warnings) > 10:
        terminal.message("warning", f"{len(export.warnings) - 10:,} more are named in the text")
