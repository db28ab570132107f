"""Undoes a whole transaction, or returns to what was in force after one."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from tuneprof.engine import describe, restacking, transaction
from tuneprof.engine.kinds import KINDS
from tuneprof.engine.planner import Scope, new_record
from tuneprof.engine.proposal import Proposal, Request, propose
from tuneprof.engine.readings import is_foreign
from tuneprof.engine.results import Result
from tuneprof.engine.session import Session
from tuneprof.engine.undo_changes import (
    NO_UNDO,
    earlier_values,
    foreign_change,
    refuse_foreign,
    toggled,
)
from tuneprof.engine.wanted import Wanted, in_force, under, with_active_units
from tuneprof.errors import EXIT_PARTIAL, Problem, RefusedError, Source
from tuneprof.journal.database import Journal
from tuneprof.journal.history import CHANGE, UNDO, Change, ChangeState, Transaction, Undoable
from tuneprof.journal.state import (
    Override,
    Record,
    Replaced,
    Staged,
    State,
    Tuning,
)
from tuneprof.plugin import Want
from tuneprof.profile.layer import Layers, names_of
from tuneprof.values import Goal

UNDO_COMMAND, REVERT_COMMAND = "rollback --transaction", "revert (not confirmed)"


def head_of(journal: Journal, number: int) -> Transaction:
    found = journal.heads(number, number) if 0 < number < 2**62 else []
    if not found:
        raise RefusedError(f"there is no transaction {number}", "see `tuneprof history`")
    return found[0]


def tuning_after(journal: Journal, number: int) -> Tuning:
    head_of(journal, number)
    tuning = journal.tuning_after(number)
    if tuning is None:
        raise RefusedError(
            f"the journal does not hold enough to say what was in force after transaction {number}",
            "an earlier release recorded it, or it has been pruned; `rollback --transaction` and "
            "`rollback SETTING` may still reach that far",
        )
    return tuning


def newest(journal: Journal) -> int:
    """What the bare `rollback --transaction` means. It never passes over a newer apply."""
    number = journal.newest_undoable()
    if number is None:
        raise RefusedError("there is no transaction left to roll back")
    walked_back_to, is_newest = None, True
    for each in reversed(journal.heads(number + 1)):
        kind = KINDS[each.kind]
        if each.kind == "undo" and each.state in ("done", "partial"):
            # Whoever has undone an older transaction has gone past those above it knowingly.
            undone = each.undoes or number
            walked_back_to = min(undone, walked_back_to or undone)
        elif each.state != "undone" and (kind.is_asked_for or each.kind == "revert"):
            stands = each.state in ("done", "partial") and each.kind != "revert"
            if is_newest or (stands and each.id < (walked_back_to or each.id + 1)):
                raise RefusedError(
                    f"transaction {each.id} ({each.command}) {_why_no_undo(journal, each)}",
                    f"the one before it that can be undone is {_named(journal, number)}: "
                    f"`tuneprof {UNDO_COMMAND} {number}`",
                )
        is_newest &= not (kind.is_rollback or kind.is_asked_for)
    return number


def _named(journal: Journal, number: int) -> str:
    return f"{number} ({head_of(journal, number).command})"


def _why_no_undo(journal: Journal, head: Transaction) -> str:
    if head.state in ("failed", "recovered"):
        return "did not finish, and has been put back already"
    if head.state == "undone":
        return "has been undone already"
    if head.kind in ("undo", "revert"):
        return f"is itself an undo, which `tuneprof rollback --to {head.id - 1}` takes back"
    changes = [each.change for each in journal.changes_of(head.id)]
    if undo := next((change for change in changes if change.undoes), None):
        return f"is itself an undo, which `tuneprof rollback {undo.id}` takes back"
    if any(change.kind == CHANGE for change in changes):
        return "can no longer be undone whole; `rollback SETTING` still works"
    return "only wrote again what was wanted already, so it has nothing to undo"


def undo_transaction(
    session: Session, number: int, force: bool, keep_going: bool = False, unattended: bool = False
) -> Result:
    journal, state = session.journal, session.state
    head, replaced = head_of(journal, number), journal.replaced_since(number)
    if number not in replaced:
        raise RefusedError(f"transaction {number} ({head.command}) {_why_no_undo(journal, head)}")
    previous = replaced.pop(number)
    made = {each.change.setting: each for each in journal.changes_of(number)}
    changes = {id: each for id, each in made.items() if each.change.kind not in NO_UNDO}
    put_back = _note_timed_revert(session, previous, made)
    # Overrides made since, of other knobs, are not this transaction's to drop.
    rows = {**dict.fromkeys(changes), **previous.overrides}
    overrides = {id: each for id, each in state.overrides.items() if id not in rows}
    overrides |= {id: each for id, each in rows.items() if each}
    without = _layers_without(session, number, previous)
    layers = (previous.layers or ()) if without is None else without
    target = _with_earlier_rulings(state, previous)._replace(layers=layers, overrides=overrides)
    bindings = _bindings_without(session, number, previous)
    target = target._replace(bindings=state.bindings if bindings is None else bindings)
    if previous.staged is not None and head.kind != "boot":  # What a boot has taken up stays gone.
        if waiting := " ".join(names_of(state.staged.layers)):
            message = f"{waiting} no longer waits for the next boot"
            session.context.findings.warn(Problem(Source("--next-boot"), message, "", "next-boot"))
        target = target._replace(
            staged=previous.staged._replace(boot_id=_anew(previous.staged, state))
        )
    target = with_active_units(session.context.host, target)
    now, wanted = in_force(session.context, state).wants, in_force(session.context, target)
    has_other_layers = (previous.layers, previous.bindings, previous.staged) != (None, None, None)
    retuned = has_other_layers or bool(previous.overrides or previous.left_out)
    # What came with a module goes with it, and what later layers want is theirs: neither is held.
    has_later_layers = previous.layers is not None and layers != previous.layers
    lasting = [c for id, c in changes.items() if not (id in previous.brought or has_later_layers)]
    for_good = in_force(session.context, target.for_good) if target.has_temporary else wanted
    if holds := dict(_holds(session, lasting, for_good.wants, retuned)):
        target = target._replace(overrides=overrides | holds)
        wanted = under(session.context, wanted, target)
    winning = wanted.wants
    affected = _affected(session, now, winning, made)
    _refuse_if_built_on(
        journal, number, previous, replaced, {*rows, *affected}, None not in (without, bindings)
    )
    restated = dict(_back_in_force(session, number, rows))
    for id, each in changes.items():
        # Where that uncovers a later layer's value, the change stands for the way to that.
        goal = winning[id].goal if id in winning else None
        is_carried = has_later_layers and goal != each.previous
        if each.change.state == "applied" and not (
            is_carried and not journal.standing_after(id, each.change.id or 0)
        ):
            restated |= toggled(session, each)
    request = Request(
        "revert" if unattended else "undo",
        REVERT_COMMAND if unattended else f"{UNDO_COMMAND} {number}",
        UNDO,
        keep_going=keep_going or unattended,
        restated=restated,
        undone_transaction=number,
        made=put_back,
    )
    spared = {} if force else _spared(session, previous)
    target = target._replace(records={**session.state.records, **spared})
    due = [id for id in affected if id not in spared]
    # Under other layers than it found, a value from before it may be that of one that has gone.
    earlier = {} if has_later_layers else earlier_values(session, changes.values())
    scope = Scope(due, force, force, earlier=earlier)
    return _carry_out(session, request, wanted._replace(state=target), scope, made)


def _with_earlier_rulings(state: State, previous: Replaced) -> State:
    """What a transaction had forced or left out goes with it, and what it displaced comes back."""
    forced = {**state.forced, **previous.forced}
    left_out = {**state.left_out, **previous.left_out}
    is_same_boot = previous.boot_id == state.boot_id
    return state._replace(
        forced={id: goal for id, goal in forced.items() if goal},
        left_out={id: e for id, e in left_out.items() if e and (e.lasts or is_same_boot)},
    )


def _note_timed_revert(
    session: Session, previous: Replaced, made: Mapping[str, Undoable]
) -> list[tuple[Change, Goal | None]]:
    """Where the daemon has put a value back by itself, the record goes back with it.

    Returns those writes for the history, each with the goal that it has ended.
    """
    context, records, put_back = session.context, dict(session.state.records), []
    for id, (before, record) in previous.revertible.items() if session.state.unconfirmed else ():
        knob = context.registry.knob(id, made[id].change.name if id in made else "")
        if before is not None and context.live(knob).value == before:
            ended = records.pop(id, None)
            records |= {id: record} if record else {}
            if id in made and (change := made[id].change).state == "applied":
                source = record.source if record and record.goal else "original"
                texts = change.after_text, describe.shown(knob, before)
                row = Change(id, knob.name, change.after, before, source, *texts, UNDO, "applied")
                put_back.append((row, ended and ended.goal))
    session.state = session.state._replace(records=records)
    return [(row, goal) for row, goal in put_back if row.before != row.after]


def _spared(session: Session, previous: Replaced) -> dict[str, Record]:
    """Other people's values that the transaction did not overwrite, and so nor does its undo."""
    context, found = session.context, {}
    for id, record in (
        previous.unwritten.items() if previous.boot_id == session.state.boot_id else ()
    ):
        knob = context.registry.knob(id, record.name)
        if is_foreign(knob, record, context.live(knob).value):
            found[id] = record
    return found


def _holds(
    session: Session, changes: Collection[Undoable], winning: Mapping[str, Want], retuned: bool
) -> Iterator[tuple[str, Override]]:
    """For changes that the earlier layers want too, such as those to a device that came since."""
    for each in changes:
        change, want = each.change, winning.get(each.change.setting)
        goal, record = want and want.goal, session.state.records.get(change.setting)
        if (
            change.kind != CHANGE
            or change.state not in ("applied", "undone")
            or goal == each.previous
        ):
            continue
        knob = session.context.registry.knob(change.setting, change.name)
        would_stay = (
            goal == (record and record.goal) and session.context.live(knob).value == change.after
        )
        if not retuned or (would_stay and change.state == "applied"):
            origin = f"rollback of transaction {change.transaction}"
            yield knob.id, Override(knob.name, each.previous, origin, knob.is_private())


def _layers_without(session: Session, number: int, previous: Replaced) -> Layers | None:
    """The active layers, less that transaction's change to them. None if it has been built on."""
    now = session.state.layers
    if previous.layers is None:
        return now
    after = session.journal.tuning_after(number)
    return restacking.taken_back(previous.layers, after.layers if after else now, now)


def _bindings_without(session: Session, number: int, previous: Replaced) -> Layers | None:
    now, after = session.state.bindings, session.journal.tuning_after(number)
    if previous.bindings is None:
        return now
    return restacking.taken_back(previous.bindings, after.bindings if after else now, now)


def _anew(staged: Staged, state: State) -> str:
    """Layers that an undo puts back to wait, wait for the next boot from now."""
    return staged.boot_id and state.boot_id


def _refuse_if_built_on(
    journal: Journal,
    number: int,
    previous: Replaced,
    later: Mapping[int, Replaced],
    touched: set[str],
    are_layers_free: bool,
) -> None:
    """`--add` and `--remove` name no setting, so they can stand while an older change goes."""

    def is_in_the_way(id: int) -> bool:
        if previous.staged is not None and later[id].staged is not None:
            return True
        pairs = (previous.layers, later[id].layers), (previous.bindings, later[id].bindings)
        if any(None not in pair for pair in pairs):
            return not (are_layers_free and head_of(journal, id).kind in ("restack", "bind"))
        own = (c.change.setting for c in journal.changes_of(id) if c.change.kind == CHANGE)
        return not touched.isdisjoint([*later[id].overrides, *own])

    if found := [id for id in sorted(later, reverse=True) if is_in_the_way(id)]:
        named = ", ".join(_named(journal, id) for id in found[:10]) + (
            ", ..." if found[10:] else ""
        )
        hint = f"`tuneprof {UNDO_COMMAND} {found[0]}` undoes the newest"
        if number > 1:
            hint += f", or `tuneprof rollback --to {number - 1}` goes back behind them all"
        raise RefusedError(
            f"later transactions stand in the way of undoing {number}: {named}", hint
        )


def _back_in_force(
    session: Session, number: int, ids: Collection[str]
) -> Iterator[tuple[int, ChangeState]]:
    """Earlier changes that were rolled back since, by overrides that this undo drops."""
    journal = session.journal
    for id in session.state.overrides.keys() & ids:
        undo = journal.newest_of(id, UNDO)
        if undo and undo.change.undoes and (undo.change.transaction or 0) > number:
            undone = journal.change(undo.change.undoes)
            if undone and (undone.change.transaction or 0) < number:
                yield from toggled(session, undo).items()


def return_to(session: Session, number: int, force: bool, keep_going: bool = False) -> Result:
    state, tuning = session.state, tuning_after(session.journal, number)
    tuning = tuning._replace(staged=tuning.staged._replace(boot_id=_anew(tuning.staged, state)))
    forced, left_out = session.journal.rulings_after(number) or state.rulings
    # The command can be repeated to finish what it could not do before.
    unfinished = [id for id in state.failures if id in state.records]
    left_out = {
        id: entry for id, entry in state.left_out.items() if not (entry.lasts or id in unfinished)
    } | left_out
    target = state.with_tuning(tuning)._replace(forced=forced, left_out=left_out)
    target = with_active_units(session.context.host, target)
    now, wanted = in_force(session.context, state).wants, in_force(session.context, target)
    due = _affected(session, now, wanted.wants, unfinished)
    due += [id for id, record in state.records.items() if record.is_owed and id not in due]
    request = Request("return", f"rollback --to {number}", keep_going=keep_going)
    return _carry_out(session, request, wanted, Scope(due, force, force), due)


def _affected(
    session: Session, now: Mapping[str, Want], then: Mapping[str, Want], written: Collection[str]
) -> list[str]:
    """The knobs whose goals the undo changes. Whatever else differs is not an undo's to repair."""
    before, after = (
        {id: want.goal for id, want in wants.items() if want.status != "error"}
        for wants in (now, then)
    )
    current = {id: record.goal for id, record in session.state.records.items()}
    return [
        id
        for id in current | after
        if after.get(id) != current.get(id) and (after.get(id) != before.get(id) or id in written)
    ]


def _carry_out(
    session: Session, request: Request, wanted: Wanted, scope: Scope, written: Collection[str]
) -> Result:
    proposal, is_short = sparing_others(session, request, wanted, scope, written)
    result = transaction.carry_out(session, proposal)
    is_partial = is_short and request.verb != "revert"
    return result._replace(exit_code=result.exit_code or EXIT_PARTIAL) if is_partial else result


def sparing_others(
    session: Session, request: Request, wanted: Wanted, scope: Scope, written: Collection[str]
) -> tuple[Proposal, bool]:
    """Proposes an undo that leaves other people's values alone, and says whether there are any."""
    context, records, target = session.context, session.state.records, wanted.state
    spared, is_short = set(), False
    for id in () if scope.restores_foreign else scope.only or ():
        want = wanted.wants.get(id)
        goal = want.goal if want else None
        if not (goal or id in written):
            continue
        knob = want.knob if want else context.registry.knob(id, records[id].name)
        if not request.keep_going:
            refuse_foreign(session, knob, goal, was_written=id in written)
        elif foreign_change(session, knob, goal, was_written=id in written):
            is_short = True
            if goal:  # with none, the plan leaves their value by itself
                spared.add(id)
                # With a record it is drift, which hotplug leaves alone too.
                drifted = new_record(knob, context.live(knob).value)._replace(read_back=goal.value)
                target = target._replace(records={id: drifted._replace(goal=goal)} | target.records)
    scope = scope._replace(only=set(scope.only or ()) - spared)
    return propose(context, request, wanted._replace(state=target), scope), is_short


def revert_unconfirmed(session: Session) -> Result:
    unconfirmed = session.state.unconfirmed
    if unconfirmed and unconfirmed.transaction is not None:
        return undo_transaction(session, unconfirmed.transaction, force=False, unattended=True)
    # There is nothing to take back, but the result must still name what `verify` fails on.
    request = Request("revert", REVERT_COMMAND, UNDO, keep_going=True)
    return transaction.change(session, request, in_force(session.context, session.state), Scope(()))
