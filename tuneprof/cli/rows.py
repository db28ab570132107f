"""The rows that several commands print. Those of like devices are folded into one."""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof import cpulist, times
from tuneprof.cli.terminal import Terminal
from tuneprof.engine.results import ActiveLayer, ActiveOverride, Combined, NextBoot, Setting
from tuneprof.journal.history import CHANGE, Change
from tuneprof.journal.state import Failure
from tuneprof.plugin.device_names import fold
from tuneprof.profile.layer import ADMINISTRATOR, LASTING
from tuneprof.profile.library import short

_COLOURS = {
    "failed": "red",
    "stuck": "red",
    "skipped": "yellow",
    "undone": "dim",
    "reverted": "dim",
}
RULES = {
    "later-wins": "the later layer wins",
    "override-stands": "both inherit the line, and the earlier layer has replaced it",
    "stricter-bound": "the stricter bound wins",
    "bound-on-value": "the bound is judged against the earlier layer's value",
    "both-bounds": "it is held at a value within both bounds",
    "sum": "the needs add up, and the nodes share them",
    "joined": "the arguments are joined",
}
_SKIP_LABELS = {"foreign": "left alone", "final": "not restored", "dormant": "not restored"}


def numbers(ids: Sequence[int | None]) -> str:
    packed = cpulist.pack(id for id in ids if id is not None)
    return packed if len(packed) < 24 else f"{ids[0]}..{ids[-1]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def _remarks(change: Change, is_alone: bool) -> str:
    words: list[str] = [] if change.state in ("planned", "applied") else [change.state]
    if change.undoes:
        words.append(f"undoes change {change.undoes}" if is_alone else "undo")
    elif change.kind not in (CHANGE, "action", "one-way"):
        words.append(change.kind)
    words.append(("! " if change.hard_to_undo else "") + change.note)
    effects = change.side_effects
    if effects and change.state == "planned":
        names = list(dict.fromkeys(each.name.rpartition(":")[2] for each in effects))
        more = f" and {len(names) - 2} more" if len(names) > 3 else ""
        words.append("may also change " + ", ".join(names[:2] if more else names) + more)
    elif effects := tuple(each for each in effects if None not in (each.before, each.after)):
        moves = [
            f"{each.name.rpartition(':')[2]} {each.before} -> {each.after}" for each in effects
        ]
        words.append(
            "also " + ", ".join(moves[:2]) + (f" and {len(moves) - 2} more" if moves[2:] else "")
        )
    return "; ".join(filter(None, words))


def change_table(
    terminal: Terminal,
    changes: Sequence[Change],
    folded: bool = True,
    indent: str = "",
    with_layers: bool = False,
) -> None:
    groups = fold(
        changes, lambda c: (c.before, c.after, c.source, c.state, c.kind, c.note, c.layer), folded
    )
    rows, colours = [], []
    for label, group in groups:
        first = group[0]
        before = "" if first.kind == "action" else first.before_text
        remarks = _remarks(first, len(group) == 1)
        ids = numbers([change.id for change in group])
        rows.append(
            (
                ids,
                label,
                before,
                "->",
                first.after_text,
                with_layer(first.source, first.layer if with_layers else ""),
                remarks and f"({remarks})",
            )
        )
        colours.append(_COLOURS.get(first.state, "yellow" if first.hard_to_undo else ""))
    terminal.table(rows, colours, indent)


def with_layer(source: str, layer: str) -> str:
    return f"{short(source)} [{layer}]" if layer else short(source)


def combination_lines(combined: Sequence[Combined]) -> list[str]:
    def outcome(row: Combined) -> str:
        wants = "; ".join(f"{want.layer} wants {want.value_text}" for want in row.wants)
        return f"{row.value_text}: {RULES[row.rule]} ({wants})"

    return [f"{label} = {outcome(first)}" for label, (first, *_) in fold(combined, outcome)]


def shortfalls(terminal: Terminal, skipped: Sequence[Setting], failures: Sequence[Failure]) -> None:
    for label, (first, *_) in fold(skipped, lambda s: (s.status, s.note, s.source, s.found)):
        if first.status == "foreign":
            text = f"{label} is {first.found_text}, which someone else set, not {first.wanted_text}"
        else:
            text = f"{label}: {first.note} ({short(first.source)})"
        terminal.message(_SKIP_LABELS.get(first.status, first.status), text)
    for label, (failed, *_) in fold(failures, lambda each: (each.reason, each.source)):
        terminal.message(
            "error", ": ".join(filter(None, (failed.source, label, failed.reason))), "red"
        )


def override_lines(overrides: Sequence[ActiveOverride]) -> list[str]:
    groups = fold(overrides, lambda each: (each.value, each.note, each.reason, each.until))
    return [f"{label}: {_override_text(first)}" for label, (first, *_) in groups]


def _override_text(override: ActiveOverride) -> str:
    origin = override.origin
    if override.until:
        origin += f", until {times.local(override.until)}"
    reason = override.reason and f"reason: {override.reason} ({override.user})"
    return "; ".join(
        filter(None, (f"{override.value_text} ({origin})", short(override.note), reason))
    )


def lifetime_lines(layers: Sequence[ActiveLayer]) -> list[str]:
    """Says of each layer that does not simply last who owns it, and what ends it."""
    return [
        " ".join([layer.name, *map("=".join, layer.variables.items()), _lifetime(layer)])
        for layer in layers
        if (layer.lifetime, layer.owner) != (LASTING, ADMINISTRATOR)
    ]


def _lifetime(layer: ActiveLayer) -> str:
    if layer.lifetime == LASTING:
        return f"belongs to {layer.owner}"
    if layer.until:
        return f"is in force until {times.local(layer.until)} ({layer.owner})"
    if layer.unit and layer.in_force:
        return f"is in force while {layer.unit} is active, and for 40 s after"
    if layer.unit:
        return f"is waiting for {layer.unit} to start"
    return f"is in force while {' or '.join(layer.kept_by)} runs ({layer.owner})"


def show_next_boot(terminal: Terminal, waiting: NextBoot | None) -> None:
    if waiting:
        variables = (f"{name}={value}" for name, value in waiting.variables.items())
        words = " ".join([*waiting.profiles, *variables]) or "no layers"
        terminal.line(f"Waiting for the next boot: {words}", "yellow")
        groups = fold(waiting.differences, lambda row: (row.now_text, row.then_text))
        rows = [(label, row.now_text, "->", row.then_text) for label, (row, *_) in groups]
        terminal.table(rows, indent="  ")
