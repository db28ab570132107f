"""rollback, of single changes or of a whole transaction."""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof.engine import describe, naming
from tuneprof.engine.planner import Scope, is_foreign
from tuneprof.engine.results import Result
from tuneprof.engine.transaction import Request, Writer
from tuneprof.errors import EXIT_OK, RefusedError
from tuneprof.journal.history import ACTION, AUTOMATIC, CHANGE, ONE_WAY, REPAIR, UNDO, Undoable
from tuneprof.journal.state import Override, layers_from_json, override_from_json
from tuneprof.plugin import Knob
from tuneprof.values import Goal

_NO_UNDO = {
    ACTION: "was an action, which cannot be undone",
    ONE_WAY: "lasts until reboot",
    REPAIR: "only put back a value that had drifted",
}


def changes(writer: Writer, target: int | str | None, force: bool) -> Result:
    context = writer.context
    state = writer.state
    overrides = dict(state.overrides)
    restated: dict[int, str] = {}
    undoes = {}
    chosen = _choose(writer, target)
    is_redo = any(each.change.kind == UNDO for each in chosen)
    # A redo may give a knob back to its layer.
    layered = context.winning(context.stored_wants(state), {}) if is_redo else {}
    for each in chosen:
        change, id = each.change, each.change.id or 0
        knob = context.registry.knob(change.setting, change.name)
        later = writer.journal.standing_after(knob.id, id)
        if later and not force:
            message = f"change {max(later)} has set {knob.name} since change {id}"
            raise RefusedError(message, "roll that back first, or use --force")
        if not force:
            _refuse_foreign(writer, knob, each, each.previous)
        restated |= dict.fromkeys(later, "undone") | _toggled(writer, each)
        undoes[knob.id] = id
        layer = layered.get(knob.id)
        if change.kind == UNDO and (layer.goal if layer else None) == each.previous:
            overrides.pop(knob.id, None)
        else:
            origin = f"rollback of change {id}"
            overrides[knob.id] = Override(knob.name, each.previous, origin, knob.is_private())
    winning = context.in_force(state._replace(overrides=overrides))
    command = "rollback" if target is None else f"rollback {target}"
    request = Request(command, state.layers, overrides, UNDO, undoes=undoes, restated=restated)
    return writer.carry_out(request, context.plan(winning, state, Scope(undoes, True, force)))


def _choose(writer: Writer, target: int | str | None) -> Sequence[Undoable]:
    if target is None:
        newest = writer.journal.newest_standing()
        if newest is None:
            raise RefusedError("there is no change left to roll back")
        return [newest]
    if isinstance(target, int) or (target.isascii() and target.isdigit()):
        return [_numbered(writer, str(target))]
    found = []
    for knob in naming.knobs_named(target, writer.context.registry, writer.state):
        newest = writer.journal.newest_of(knob.id, CHANGE)
        record = writer.state.records.get(knob.id)
        if newest is None and record and record.goal and not knob.companion:
            newest = writer.journal.newest_of(knob.id, AUTOMATIC)  # a hot-added device
        if newest:
            found.append(newest)
    if not found:
        raise RefusedError(f"no change to {target} is left to roll back", "see `tuneprof history`")
    return found


def _numbered(writer: Writer, number: str) -> Undoable:
    found = writer.journal.change(int(number)) if len(number) < 18 else None
    if found is None:
        raise RefusedError(f"there is no change {number}", "see `tuneprof history`")
    change = found.change
    if change.state != "applied":
        raise RefusedError(f"change {number} is not in force: its state is {change.state}")
    if change.kind in _NO_UNDO:
        hint = f"try `tuneprof rollback {change.name}`" if change.kind == REPAIR else ""
        raise RefusedError(f"change {number} {_NO_UNDO[change.kind]}", hint)
    if writer.context.registry.knob(change.setting).companion:
        raise RefusedError(f"change {number} serves other changes, and goes when they do")
    return found


def _toggled(writer: Writer, undone: Undoable) -> dict[int, str]:
    """Undoing an undo puts its change back in force, and so on down the chain."""
    states: dict[int, str] = {}
    link: Undoable | None = undone
    while link is not None:
        states[link.change.id or 0] = "applied" if len(states) % 2 else "undone"
        link = writer.journal.change(link.change.undoes) if link.change.undoes else None
    return states


def _refuse_foreign(writer: Writer, knob: Knob, undone: Undoable | None, goal: Goal | None) -> None:
    live = writer.context.live(knob).value
    record = writer.state.records.get(knob.id)
    if record:
        expected, target = record.left, goal.value if goal else record.resting
    elif undone and goal and undone.boot_id == writer.state.boot_id:
        expected, target = undone.change.after, goal.value
    else:
        return
    if live is not None and expected is not None and live not in (expected, target):
        found, left = describe.shown(knob, live), describe.shown(knob, expected)
        message = f"{knob.name} is {found}, but tuneprof left it at {left}: someone else changed it"
        raise RefusedError(message, "use --force to overwrite their value")


def transaction(writer: Writer, force: bool, unattended: bool = False) -> Result:
    context = writer.context
    state = writer.state
    number = writer.journal.newest_undoable()
    if number is None:
        raise RefusedError("there is no transaction left to roll back")
    previous = writer.journal.replaced_since(number)[number]
    changes = {each.change.setting: each for each in writer.journal.changes_of(number)}
    # Overrides made since, of other knobs, are not this transaction's to drop.
    rows = dict.fromkeys(changes) | previous["overrides"]
    overrides = {id: each for id, each in state.overrides.items() if id not in rows}
    overrides |= {id: override_from_json(row) for id, row in rows.items() if row}
    layers = layers_from_json(previous["layers"]) if "layers" in previous else state.layers
    winning = context.winning(context.stored_wants(state._replace(layers=layers)), overrides)
    goals = {id: want.goal for id, want in winning.items()}
    current = {id: record.goal for id, record in state.records.items()}
    affected = [id for id in current | goals if goals.get(id) != current.get(id)]
    for id in () if force or unattended else affected:
        if id in changes:
            knob = context.registry.knob(id, changes[id].change.name)
            _refuse_foreign(writer, knob, changes[id], goals.get(id))
        elif goals.get(id):
            _refuse_foreign(writer, winning[id].knob, None, goals[id])
    restated = {
        each.change.id or 0: "undone"
        for each in changes.values()
        if each.change.state == "applied" and each.change.kind not in _NO_UNDO
    }
    request = Request(
        "revert (not confirmed)" if unattended else "rollback --transaction",
        layers,
        overrides,
        UNDO,
        keep_going=unattended,
        restated=restated,
        undone_transaction=number,
    )
    if unattended:  # nobody is there to be asked, so other people's values stay
        affected = [
            id
            for id in affected
            if not (
                goals.get(id)
                and is_foreign(
                    winning[id].knob, state.records.get(id), context.live(winning[id].knob).value
                )
            )
        ]
    return writer.carry_out(
        request, context.plan(winning, state, Scope(set(affected), force, force))
    )


def revert_unconfirmed(writer: Writer) -> Result:
    if writer.state.unconfirmed and writer.state.unconfirmed.transaction is not None:
        return transaction(writer, force=False, unattended=True)
    writer.save(writer.state._replace(unconfirmed=None))
    return Result(EXIT_OK, tuple(writer.state.profiles))
