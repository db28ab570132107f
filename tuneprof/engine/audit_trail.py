"""What commands and checks put on the timeline, for `audit` to read."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tuneprof import paths
from tuneprof.engine import describe, verify
from tuneprof.engine.context import Context
from tuneprof.engine.kinds import KINDS
from tuneprof.engine.readings import is_foreign
from tuneprof.engine.results import ActiveOverride, Setting
from tuneprof.engine.wanted import SYSCTL_D, Wanted, overrides_of
from tuneprof.host import Host
from tuneprof.journal.history import Change, TransactionKind, TransactionState
from tuneprof.journal.periods import DIFFERENCES, sha256_of
from tuneprof.journal.public import HIDDEN
from tuneprof.journal.state import State, Tuning, unlapsed
from tuneprof.journal.timeline import Timeline
from tuneprof.profile.layer import names_of

if TYPE_CHECKING:
    from tuneprof.engine.steps import Step

_LONGEST_TEXT, _MOST_NAMES = 300, 8
FOUND_RIGHT = "a check found it right"
BENCHMARK: TransactionKind = "measure"


def cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."


def digest_of(tuning: Tuning, listed: Sequence[ActiveOverride] = ()) -> str:
    return sha256_of(_asked_for(tuning, listed))


def _asked_for(tuning: Tuning, listed: Sequence[ActiveOverride]) -> str:
    """Give the text of a digest. Folders and devices' ids differ between hosts, and stay out."""
    layers, overrides = (*tuning.layers, *tuning.bindings), tuning.overrides
    asked: list[object] = [
        [name.rpartition("/")[2] for name in names_of(layers)],
        [text for layer in layers for text in layer.texts.values() if text is not None],
        [text for layer in layers for text, _ in layer.attached.values()],
        sorted(pair for layer in layers[:1] for pair in layer.variables.items()),
        sorted([each.name, *(each.goal or ())] for each in unlapsed(overrides).values()),
        *sorted(
            [each.name, each.value_text] for each in listed if each.origin.startswith(SYSCTL_D)
        ),
        *([len(layer.names), sorted(layer.variables.items())] for layer in layers[1:]),
        *(layer.lifetime.unit for layer in tuning.bindings),
    ]
    return json.dumps(asked)


def begin_command(
    timeline: Timeline, context: Context, kind: str, command: str, reason: str, number: int | None
) -> None:
    detail = {"kind": kind, "command": cut(command), "reason": reason, "transaction": number}
    timeline.add("command", context.caller.name, timeline.now, None, detail)


def end_command(
    timeline: Timeline,
    outcome: TransactionState,
    changes: Sequence[Change],
    undoes: int | None = None,
) -> None:
    names = list(dict.fromkeys(change.name for change in changes if change.state == "applied"))
    for period in list(timeline.open("command").values()):
        detail: dict[str, Any] = {"changed": names[:_MOST_NAMES], "changes": len(names)}
        if undoes:
            detail["undoes"] = undoes
        if outcome == "recovered" or period.detail["kind"] == BENCHMARK:
            detail["makes_interval"] = True  # So it is never summed up with others.
        timeline.end(period, timeline.now, outcome=outcome, **detail)


def note_refusal(timeline: Timeline, context: Context, message: str) -> None:
    caller = context.caller
    detail = {"command": cut(caller.command), "reason": caller.message, "message": cut(message)}
    timeline.add("refused", caller.name, timeline.now, timeline.now, detail)


def note_tuning(timeline: Timeline, context: Context, wanted: Wanted, user: str = "") -> None:
    """Note the layers and overrides. With a `user`, that person's command has just made them so."""
    state, at = wanted.state, timeline.now
    overrides, listed = state.overrides_now, overrides_of(context, wanted)
    ends = {id: override.until for id, override in overrides.items()}
    for id, period in list(timeline.open("exception").items()):
        until = period.detail["until"]
        if until and until <= time.time() and ends.get(id) != until:
            # An accept ends by itself, and a timed override only by the write that is being noted.
            is_accept = period.detail["origin"] == "accept"
            ended = (
                timeline.tick_of_this_boot(until - timeline.offset) if is_accept else timeline.now
            )
            timeline.end(period, ended, ran_out=True)
            if not user:
                at = max([ended, *(tuning.began for tuning in timeline.open("tuning").values())])
    exceptions = {}
    for each in listed:
        override = overrides.get(each.setting)
        exceptions[each.setting] = {
            "name": each.name,
            "value": HIDDEN if override and override.private else cut(each.value_text),
            "origin": each.origin,
            "reason": each.reason,
            "user": each.user,
            "until": ends.get(each.setting),
        }
    timeline.keep("exception", exceptions, at, by=user)
    tuning = {"layers": state.profiles, "is_tuned": bool(state.stack or overrides)}
    digest = timeline.table.digest(_asked_for(state.tuning, listed))
    timeline.keep("tuning", {digest: tuning}, at)
    note_fallback(timeline, state)


def note_fallback(timeline: Timeline, state: State) -> None:
    notice = {"": {"notice": state.fallback}} if state.fallback else {}
    timeline.keep("fallback", notice, timeline.now)


def last_look(host: Host) -> float | None:
    """Give the uptime at which every managed setting was last compared in this boot."""
    with contextlib.suppress(ValueError):
        return float(host.read_or(paths.DRIFT_LOOKED))
    return None


def note_settings(
    timeline: Timeline,
    context: Context,
    state: State,
    settings: Iterable[Setting],
    judged: Collection[str],
    endings: Mapping[str, str],
) -> None:
    """Note which settings differ. The others that were `judged` differ no longer."""
    by_id = {setting.id: setting for setting in settings}
    differing = {id: setting for id, setting in by_id.items() if setting.status in DIFFERENCES}
    # A line that is left out whole does not reach the devices that come later either.
    lost_lines = {entry.source for entry in state.left_out.values() if entry.extent == "line"}
    for kind in DIFFERENCES:
        for id, period in list(timeline.open(kind).items()):
            is_right = id not in differing and id in judged
            if is_right or (id in differing and differing[id].status != kind):
                timeline.end(period, timeline.now, ending=endings.get(id) or _ending(by_id.get(id)))
        for id, setting in differing.items():
            if setting.status == kind and id not in timeline.open(kind):
                texts = setting.name, setting.wanted_text, setting.found_text
                is_lost = setting.source in lost_lines
                began, detail = _found(timeline, context, state, id, *texts, is_lost)
                if kind != "drift":
                    began, detail["earliest"] = timeline.now, None
                timeline.add(kind, id, began, None, detail)


def _ending(setting: Setting | None) -> str:
    if setting is None:
        return "it is no longer managed"
    return FOUND_RIGHT if setting.status == "ok" else f"it became {setting.status}"


def _found(
    timeline: Timeline,
    context: Context,
    state: State,
    id: str,
    name: str,
    wanted: str,
    found: str,
    is_of_a_lost_line: bool = False,
) -> tuple[int, dict[str, Any]]:
    """Say when a difference began that no write has explained, and what is known of it."""
    is_left_out = is_of_a_lost_line or id in state.left_out
    is_closed = is_left_out and any(layer.is_closed() for layer in state.all_layers)
    if is_closed or context.registry.knob(id, name).is_private():
        wanted = found = HIDDEN
    detail: dict[str, Any] = {"name": name, "wanted": cut(wanted), "found": cut(found)}
    record, override = state.records.get(id), state.overrides.get(id)
    if is_of_a_lost_line or id in state.shortfalls or (record and record.is_owed):
        return timeline.now, {**detail, "cause": "tuneprof could not set it"}
    looked = timeline.written_since(id, timeline.tick_of_this_boot(last_look(context.host) or 0))
    if override and override.until and override.has_lapsed():
        lapsed = timeline.tick_of_this_boot(override.until - timeline.offset)
        if lapsed >= looked:
            return lapsed, {**detail, "cause": "its exception ran out"}
    return timeline.now, {**detail, "earliest": looked}


def note_transaction(
    timeline: Timeline,
    context: Context,
    kind: TransactionKind,
    old: State,
    wanted: Wanted,
    steps: Mapping[str, Step],
    is_thorough: bool,
) -> None:
    """Note what a transaction has found and left. `wanted` has the state that it leaves.

    One that `is_thorough` has read every managed setting, and not only those that it wrote.
    """
    new = wanted.state
    has_lapse = any(override.has_lapsed() for override in old.overrides.values())
    is_retuned = (new.asked_for, new.fallback) != (old.asked_for, old.fallback)
    if is_retuned or has_lapse or not timeline.open("tuning"):
        note_tuning(timeline, context, wanted, context.caller.name if is_retuned else "")

    def is_touched(id: str) -> bool:
        return id in steps or old.records.get(id) != new.records.get(id)

    read = (id for id in old.records if is_thorough or is_touched(id))
    foreign = _foreign_values(context, old, wanted, steps, read) if KINDS[kind].meets_drift else {}
    # What it has left alone is judged below, as `verify` would judge it.
    for id, texts in foreign.items():
        if is_touched(id) and id not in timeline.open("drift"):
            began, detail = _found(timeline, context, old, id, *texts)
            timeline.add("drift", id, began, None, detail)
    owed = (id for id, record in new.records.items() if record.is_owed)
    lasting = (id for each in DIFFERENCES for id in timeline.open(each))
    left_out = (id for id, want in wanted.wants.items() if want.left_out) if new.left_out else ()
    if ids := {*new.shortfalls, *owed, *left_out, *foreign, *lasting}:
        wants = {id: want for id, want in wanted.wants.items() if id in ids}
        settings = verify.check_all(context, wants, new)
        commands = (period.detail["transaction"] for period in timeline.open("command").values())
        ending = next(
            (f"ended by transaction {number} ({kind})" for number in commands), f"ended by {kind}"
        )
        endings = {id: ending for id in ids if is_touched(id) or id not in wants}
        note_settings(timeline, context, new, settings, ids, endings)


def _foreign_values(
    context: Context, old: State, wanted: Wanted, steps: Mapping[str, Step], ids: Iterable[str]
) -> dict[str, tuple[str, str, str]]:
    """Give the drift that it overwrote, accepted, let go or passed. No check may have seen it.

    Each has its name, and the texts of what was wanted and found.
    """
    values = {}
    for id in ids:
        record, step, want = old.records[id], steps.get(id), wanted.wants.get(id)
        if record.goal is None:
            continue
        knob = step.knob if step else want.knob if want else context.registry.knob(id, record.name)
        found = step.before if step else context.live(knob).value
        if found is not None and is_foreign(knob, record, found):
            has_lapsed = id in old.overrides and old.overrides[id].has_lapsed()
            if has_lapsed or not knob.kind.meets(record.goal, found):
                goal = describe.shown_goal(knob, record.goal)
                values[id] = record.name, goal, describe.shown(knob, found)
    return values
