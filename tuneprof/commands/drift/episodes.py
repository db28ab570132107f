"""Puts the writes that the daemon observed on the timeline, as the starts and ends of drift."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from tuneprof.engine.audit_trail import FOUND_RIGHT, cut
from tuneprof.host.observed_writes import Loss, ObservedWrite
from tuneprof.journal.drift_log import Event
from tuneprof.journal.periods import BOOT, Period, end_of_boot
from tuneprof.journal.timeline import Timeline
from tuneprof.tuples import NamedTuple

_UNREAD = "a setting was written again before its value could be read"


class Move(NamedTuple):
    """An observed write that changed a setting."""

    write: ObservedWrite
    event: int  # its place among the recorder's new events
    is_right: bool | None  # None if the value is not known
    wanted_text: str  # empty if the setting is not managed


def note_losses(timeline: Timeline, losses: Sequence[Loss]) -> None:
    for loss in losses:
        offset = timeline.offset if loss.offset is None else loss.offset
        began, ended = (timeline.tick(t - offset, loss.boot_id) for t in (loss.since, loss.until))
        if began is not None and ended is not None:
            timeline.add_gap(loss.reason, min(began, ended), ended)


def note_moves(timeline: Timeline, moves: Sequence[Move], events: Sequence[Event]) -> None:
    ticks = [_tick(timeline, move.write) for move in moves]
    # A command may have met the value, and have ended the drift, before the write was looked at.
    unexplained: dict[str, list[Period]] = defaultdict(list)
    earliest = min(filter(None, ticks), default=timeline.now)
    for period in (*timeline.ended_since("drift", earliest), *timeline.open("drift").values()):
        if period.detail.get("earliest") is not None:
            unexplained[period.key].append(period)
    for move, tick in zip(moves, ticks):
        if tick is not None and move.is_right is None:
            timeline.add_gap(_UNREAD, max(tick - 1000, tick - tick % BOOT), tick)
        elif tick is not None:
            event = events[move.event]
            _note(timeline, move, event, tick, unexplained[event.setting])
    for period in list(timeline.open("drift").values()):
        if end_of_boot(period.began) < timeline.now:
            timeline.end(period, end_of_boot(period.began), ending="the host went down")


def _tick(timeline: Timeline, write: ObservedWrite) -> int | None:
    offset = timeline.offset if write.offset is None else write.offset
    return timeline.tick(write.time - offset, write.boot_id)


def _note(
    timeline: Timeline, move: Move, event: Event, tick: int, unexplained: list[Period]
) -> None:
    detail = {"name": event.name, "found": cut(event.new_text), **_writer(event)}
    explained = next((p for p in unexplained if _is_explained(p, detail["found"], tick)), None)
    lasting = timeline.open("drift").get(event.setting)
    if lasting and lasting.began <= tick and not (explained and explained.id == lasting.id):
        timeline.end(lasting, tick, ending=_ending(move, detail))
        unexplained[:] = [period for period in unexplained if period.id != lasting.id]
        lasting = None
    elif move.is_right and move.wanted_text:
        _end_sooner(timeline, event.setting, tick, _ending(move, detail))
    if explained:
        unexplained.remove(explained)
        known = {**explained.detail, **detail, "earliest": None}
        timeline.put(explained._replace(began=min(tick, explained.began), detail=known))
    elif not move.is_right:
        detail["wanted"] = cut(move.wanted_text)
        ended = lasting and lasting.began
        # A command may have ended an earlier drift of it, before this write was looked at.
        over = (p for p in _ended_around(timeline, event.setting, tick) if p.ended != tick)
        if earlier := next(over, None):
            _cut_short(timeline, earlier, tick, _ending(move, detail))
            ended, detail["ending"] = earlier.ended, earlier.detail.get("ending", "")
            unexplained[:] = [period for period in unexplained if period.id != earlier.id]
        timeline.add("drift", event.setting, tick, ended, detail)


def _ending(move: Move, detail: dict[str, Any]) -> str:
    verb = "put back" if move.is_right else "written again"
    return f"{verb} by {detail.get('writer', 'an unknown writer')}"


def _end_sooner(timeline: Timeline, id: str, tick: int, ending: str) -> None:
    """A command may have found the value right before the write that made it so was looked at."""
    for period in _ended_around(timeline, id, tick):
        if period.detail.get("ending") == FOUND_RIGHT:
            _cut_short(timeline, period, tick, ending)


def _ended_around(timeline: Timeline, id: str, tick: int) -> list[Period]:
    """List the drifts of that setting which had begun by that tick, and ended then or since."""
    return [p for p in timeline.ended_since("drift", tick) if p.key == id and p.began <= tick]


def _cut_short(timeline: Timeline, period: Period, tick: int, ending: str) -> None:
    timeline.put(period._replace(ended=tick, detail={**period.detail, "ending": ending}))


def _is_explained(period: Period, found: object, tick: int) -> bool:
    is_within = period.detail["earliest"] <= tick and (period.ended is None or tick <= period.ended)
    return is_within and period.detail["found"] == found


def _writer(event: Event) -> dict[str, Any]:
    if (writer := event.writer) is None:
        return {}
    return {
        "writer": cut(str(writer)),
        "source": cut(writer.source),
        "command_line": cut(writer.command_line or ""),
        "origin": cut(event.origin or ""),
    }
