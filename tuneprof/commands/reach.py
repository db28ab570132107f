"""What `--add` and `--remove` may write: what they change, and the added layers' settings. Pure."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from tuneprof.engine import verify
from tuneprof.engine.layering import parts_of
from tuneprof.engine.readings import Readings
from tuneprof.journal.state import LeftOut, Record
from tuneprof.plugin import Want


def settings(
    before: Mapping[str, Want],
    after: Mapping[str, Want],
    added: Collection[str],
    records: Mapping[str, Record],
    live: Readings,
) -> set[str]:
    due = before.keys() - after.keys()
    for id, want in after.items():
        old = before.get(id)
        is_changed = old is None or (old.goal, old.status) != (want.goal, want.status)
        if is_changed or _is_of(want, added):
            due.add(id)
        elif old and old.source != want.source and id in records:
            # Another line wants the same now. That is noted, unless it would take a write.
            is_in_place = verify.judge(want, live(want.knob), records[id])[0] == "ok"
            due.update([id] if is_in_place else [])
    return due


def _is_of(want: Want, layers: Collection[str]) -> bool:
    is_sum = want.combination and want.combination.rule in ("sum", "joined")
    return any(each.layer in layers for each in (want, *(parts_of(want) if is_sum else ())))


def still_left_out(
    left_out: Mapping[str, LeftOut],
    before: Sequence[Want],
    after: Sequence[Want],
    added: Collection[str],
) -> dict[str, LeftOut]:
    """An added layer's lines are tried again. Those of a removed one are forgotten."""
    if not left_out:
        return {}
    others = {str(want.source) for want in after if want.layer not in added}
    lapsed = {str(want.source) for want in (*before, *after)} - others
    goals = {(want.knob.id, want.goal) for want in after}
    gone = {(want.knob.id, want.goal) for want in before} - goals
    return {
        id: entry._replace(instead=None) if (id, entry.instead) in gone else entry
        for id, entry in left_out.items()
        if entry.extent == "check" or entry.source not in lapsed
    }
