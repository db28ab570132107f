"""Why a setting has the value that it has."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from tuneprof.engine import describe, layering, loading, naming, verify
from tuneprof.engine.context import Context, require_whole
from tuneprof.engine.wanted import Wanted, of_stack
from tuneprof.errors import NotPermittedError
from tuneprof.journal import store
from tuneprof.journal.history import CHANGE, TEMPORARY, ChangeKind
from tuneprof.journal.state import Reason, State
from tuneprof.plugin import Knob, Want
from tuneprof.plugin.wants import Rule
from tuneprof.profile.layer import labels_of
from tuneprof.tuples import NamedTuple


class Wish(NamedTuple):
    value: str | None  # None means "leave it alone"
    value_text: str
    source: str
    reason: str
    wins: bool
    layer: str = ""
    note: str = ""  # its part in the value that wins, or why it has none


class Explained(NamedTuple):
    id: str
    name: str
    help: str
    type: str
    status: str | None  # None if nothing wants it
    note: str
    found: str | None
    found_text: str
    original: str | None
    original_text: str
    wishes: tuple[Wish, ...]  # lowest layer first
    competing: tuple[Wish, ...]
    side_effect_of: tuple[str, ...]
    reason: str = ""  # as given with -m to the command that set it
    user: str = ""  # who gave it
    writer: str | None = None  # who wrote the drifted value, if that is known
    rule: Rule | None = None  # by which the wants of several layers became one


class Explanation(NamedTuple):
    settings: tuple[Explained, ...]


def explain(context: Context, setting: str) -> Explanation:
    state = context.read_state()
    require_whole(state)
    knobs = naming.knobs_named(setting, context.registry, state)
    wanted = of_stack(context, loading.stored(context, state.stack), state, with_shadowed=True)
    winning = wanted.wants
    wishes: dict[str, list[Want]] = {}
    for want in sorted(wanted.layered, key=lambda want: want.rank):
        wishes.setdefault(want.knob.id, []).append(want)
    explained = [_explained(context, wanted, knob, wishes.get(knob.id, [])) for knob in knobs]
    if drifted := {one.id: winning[one.id] for one in explained if one.status == "drift"}:
        from tuneprof.commands.drift import attributed

        settings = attributed(context, state, drifted, verify.check(context, drifted, state))
        writers = {one.id: one.writer for one in settings}
        explained = [one._replace(writer=writers.get(one.id)) for one in explained]
    return Explanation(tuple(_with_reasons(context, state, explained)))


def _with_reasons(context: Context, state: State, settings: list[Explained]) -> Iterator[Explained]:
    overrides, passing = state.overrides_now, labels_of(state.stack)[len(state.layers) :]
    with contextlib.ExitStack() as closing:
        journal = None
        with contextlib.suppress(NotPermittedError):
            journal = closing.enter_context(store.reading(context.host))
        for setting in settings:
            reason = None
            if setting.id in overrides:
                reason = overrides[setting.id].reason
            elif setting.status:
                is_passing = any(wish.wins and wish.layer in passing for wish in setting.wishes)
                reason = None if is_passing else state.reason
                kind: ChangeKind = TEMPORARY if is_passing else CHANGE
                # An earlier apply may have brought this value, and a later one kept it.
                if journal and (newest := journal.newest_of(setting.id, kind)):
                    number = newest.change.transaction or 0
                    head = journal.heads(number, number)[0]
                    reason = Reason(head.reason, head.user) if head.reason else None
            yield setting._replace(reason=reason.text, user=reason.user) if reason else setting


def _explained(context: Context, wanted: Wanted, knob: Knob, wishes: list[Want]) -> Explained:
    state, winner, file = wanted.state, wanted.wants.get(knob.id), context.sysctl_d.get(knob.id)
    reading, record = context.live(knob), state.records.get(knob.id)
    status, note = (
        verify.judge(winner, reading, record, state.held.get(knob.id))
        if winner
        else (None, reading.why)
    )
    for source, (section, entry) in wanted.stack.inactive_lines.items() if wanted.stack else ():
        is_option = knob.id.startswith(f"{section.type}:") and knob.name.endswith(f":{entry.key}")
        if is_option or entry.key.lstrip("-") in (knob.name, *knob.aliases):
            why_not = f"{source} is not applied: {section.inactive}"
            note = f"{note}; {why_not}" if winner and note else why_not
    for problem in () if winner else wanted.skipped:
        key, _, why = problem.message.removesuffix(" (skipped)").partition(": ")
        if key.lstrip("-") in (knob.name, *knob.aliases):
            note = f"{problem.source} is skipped: {why}"
    shown = [wish for want in wishes for wish in _wishes(knob, want, winner)]
    if winner and winner is not file and not any(wish.wins for wish in shown):
        shown.append(_wish(knob, winner, wins=True))
    is_combined = winner and len({part.layer for part in layering.parts_of(winner)}) > 1
    found = reading.in_force
    original = record.original if record else None
    causes = record.causes if record else ()
    return Explained(
        knob.id,
        knob.name,
        knob.help,
        knob.kind.description,
        status,
        note,
        found,
        describe.shown(knob, found),
        original,
        describe.shown(knob, original),
        tuple(dict.fromkeys(shown)),
        (_wish(knob, file, file is winner),) if file else (),
        tuple(state.records[id].name for id in causes if id in state.records),
        rule=winner.combination.rule if winner and winner.combination and is_combined else None,
    )


def _wish(knob: Knob, want: Want, wins: bool, note: str = "") -> Wish:
    value = None if want.goal is None else str(want.goal)
    text = describe.shown_goal(knob, want.goal)
    return Wish(value, text, str(want.source), want.reason, wins, want.layer, note)


def _wishes(knob: Knob, want: Want, winner: Want | None) -> Iterator[Wish]:
    """List a layer's want, after the parts that it is made of."""
    parts = list(layering.parts_of(want))
    for part in parts if len(parts) > 1 else ():
        is_need = want.combination and want.combination.rule == "sum"
        yield _wish(part.knob, part, False, "needs" if is_need else "adds")
    note = ""
    if shared := want.inherited:
        note = f"{shared.layer} has {'dropped or replaced it' if shared.is_dropped else 'it first'}"
    line = (want.layer, want.source, want.goal)
    wins = winner is not None and line == (winner.layer, winner.source, winner.goal)
    yield _wish(knob, want, wins, note)
