"""How changes are printed: by plan, the writing commands and history."""

import shlex
from collections.abc import Sequence
from types import SimpleNamespace

from tuneprof.cli.folding import count, fold, numbers
from tuneprof.cli.terminal import Terminal
from tuneprof.engine.results import ActiveOverride, Combined, History, Recovery, Result, Setting
from tuneprof.errors import EXIT_PARTIAL, EXIT_PUT_BACK
from tuneprof.journal.history import ACTION, CHANGE, ONE_WAY, REPAIR, Change, Retuning
from tuneprof.journal.state import Failure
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
    lines = []
    for label, (first, *_) in fold(combined, lambda each: each[2:]):
        wants = "; ".join(f"{want.layer} wants {want.value_text}" for want in first.wants)
        lines.append(f"{label} = {first.value_text}: {RULES[first.rule]} ({wants})")
    return lines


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
        from tuneprof import times

        origin += f", until {times.local(override.until)}"
    reason = override.reason and f"reason: {override.reason} ({override.user})"
    return "; ".join(
        filter(None, (f"{override.value_text} ({origin})", short(override.note), reason))
    )


def recovery(terminal: Terminal, recovered: Recovery) -> None:
    put_back = sum(change.state == "reverted" for change in recovered.changes)
    subject = f"transaction {recovered.transaction} ({recovered.command})"
    terminal.message(
        "recovered", f"{subject} was unfinished; put back {count(put_back, 'setting')}"
    )
    for change in recovered.changes:
        if change.state != "reverted":
            terminal.message("recovered", f"{change.name} was {change.before_text}: {change.note}")


def result(terminal: Terminal, command: str, outcome: Result, given: SimpleNamespace) -> None:
    terminal.warn(outcome.warnings)
    change_table(terminal, outcome.changes, with_layers=len(outcome.layers) > 1)
    for line in combination_lines(outcome.combined) if command == "plan" else ():
        terminal.line(f"combined: {line}")
    shortfalls(terminal, outcome.skipped, outcome.failures)
    if command in ("plan", "apply", "accept"):
        for line in override_lines(outcome.overrides):
            terminal.line(f"override in force: {line}")
    if outcome.dropped and command != "off":
        verb = "would drop" if command == "plan" or getattr(given, "dry_run", False) else "dropped"
        terminal.line(f"{verb} from the layers: {' '.join(outcome.dropped)}", "yellow")
    program = program_of(given)
    terminal.line(_closing_line(command, outcome, given), "bold")
    if command == "apply" and given.confirm_within and outcome.exit_code != EXIT_PUT_BACK:
        terminal.line(
            f"This reverts in {given.confirm_within} unless you run: {program} confirm", "yellow"
        )


def program_of(given: SimpleNamespace) -> str:
    return "tuneprof" if given.root is None else f"tuneprof --root {shlex.quote(given.root)}"


def apply_command(given: SimpleNamespace) -> str:
    """With no names if none were given, which keeps the stored variables."""
    flags = [
        word
        for flag in ("add", "remove", "var")
        for each in getattr(given, flag, None) or ()
        for word in (f"--{flag}", each)
    ]
    return f"{program_of(given)} {shlex.join(['apply', *given.names, *flags])}"


def _closing_line(command: str, outcome: Result, given: SimpleNamespace) -> str:
    program = program_of(given)
    layers = " ".join(outcome.profiles) or ("the overrides" if outcome.overrides else "no layers")
    made = [change for change in outcome.changes if change.state in ("planned", "applied", "stuck")]
    changes = count(len(made), "change")
    tally = f"{changes}, {outcome.unchanged:,} already in place"
    active = f"Active layers: {' '.join(outcome.profiles) or 'none'}."
    if command == "plan":
        if not (made or outcome.dropped):
            return f"Nothing to change: {count(outcome.unchanged, 'setting')} already in place."
        how = f"{program} off" if given.off else apply_command(given)
        return f"Plan: {tally}. Nothing was written. To apply: {how}"
    if getattr(given, "dry_run", False):
        overrides = count(len(outcome.overrides), "override")
        after = f"the layers {layers} and {overrides}" if outcome.profiles else overrides
        return f"Plan: {changes}, leaving {after}. Nothing was written."
    if outcome.exit_code == EXIT_PUT_BACK:
        return "Failed. Everything was put back and read back; the host is as it was."
    undo = _undo_hint(outcome, made, program)
    if outcome.exit_code == EXIT_PARTIAL:
        return (
            f"Partly done: {changes} in force; the rest is above, and in `{program} status`.{undo}"
        )
    if command == "confirm":
        return f"{'Nothing is waiting to be confirmed now' if given.no else 'Confirmed'}. {active}"
    if command == "boot":
        return f"Boot: {tally}. {active}"
    if outcome.transaction is None:
        idle = {"off": "Nothing is tuned.", "repair": "Nothing has drifted."}
        return idle.get(command, f"Nothing to change: {layers} already in place.")
    done = {
        "off": f"Off: {count(len(made), 'setting')} restored.",
        "apply": f"Applied {layers}: {tally}.",
        "set": f"Override set: {changes}.",
        "accept": "Accepted. No setting was written.",
        "unset": f"Override dropped: {changes}.",
        "repair": f"Repaired {count(len(made), 'setting')}.",
        "rollback": f"Rolled back: {changes}. {active} Overrides: {len(outcome.overrides):,}.",
    }
    undone = [change for change in made if change.undoes]
    if len(undone) != 1:
        return done[command] + undo
    is_held = any(each.setting == undone[0].setting for each in outcome.overrides)
    other_way = f" (or unset {shlex.quote(undone[0].name)})" * is_held
    redo = f"{program} rollback {undone[0].id}{other_way}"
    return f"Rolled back change {undone[0].undoes}. To redo: {redo}"


def _undo_hint(outcome: Result, made: Sequence[Change], program: str) -> str:
    """With the transaction's number, so that it is still right after other commands."""
    if not outcome.can_undo:
        return ""
    lasting = sum(change.kind in (REPAIR, ACTION, ONE_WAY) for change in made)
    but = f" all but the {lasting:,} that repaired drift or cannot be undone" * bool(lasting)
    return f" To undo{but}: {program} rollback --transaction {outcome.transaction}"


def _retuning_line(each: Retuning) -> str:
    if each.what == "file":
        return f"  file {short(each.name)} has other text"
    before, after = ("none" if value is None else value for value in (each.before, each.after))
    return f"  {each.what} {each.name}".rstrip() + f": {before} -> {after}"


def history(terminal: Terminal, found: History, folded: bool) -> None:
    from tuneprof import times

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
