"""The record of other programs' writes. It lies beside the journal, so as not to endanger it."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Sequence

from tuneprof import paths
from tuneprof.host import Host, files
from tuneprof.host.observed_writes import ForeignWriter, writer_from_json
from tuneprof.tuples import NamedTuple

FORMAT = 2
MOST_MANAGED, MOST_UNMANAGED, MOST_OF_ONE = 2000, 500, 100
MOST_GAPS = 500
DROPPED = "the older events of a busy writer were dropped"
DROPPED_UNMANAGED = "older events of settings that are not managed were dropped"


class Event(NamedTuple):
    time: str
    setting: str
    name: str
    old: str | None  # None if it is not known
    new: str | None
    old_text: str
    new_text: str
    managed: bool
    writer: ForeignWriter | None
    since: str | None = None  # with no writer: it happened between this and `time`
    origin: str | None = None  # FILE:LINE that holds the value
    writes: int = 1
    note: str = ""


class Seen(NamedTuple):
    """A setting's value after its newest event."""

    value: str | None
    time: str
    after: int  # the newest transaction that had finished


class Gap(NamedTuple):
    """A time in which other programs' writes may have left no event."""

    since: str
    until: str
    reason: str


class DriftLog(NamedTuple):
    events: tuple[Event, ...] = ()
    boot_id: str = ""
    seen: dict[str, Seen] = {}  # in that boot
    cursor: str = ""  # the id of the last observed write that is in it
    gaps: tuple[Gap, ...] = ()


def with_gap(gaps: Sequence[Gap], new: Gap) -> tuple[Gap, ...]:
    """Add a gap, or extend the last. Past the limit the oldest two are joined, and none is lost."""
    if gaps and gaps[-1].reason == new.reason and gaps[-1].since <= new.since <= gaps[-1].until:
        return (*gaps[:-1], gaps[-1]._replace(until=max(gaps[-1].until, new.until)))
    if len(gaps) >= MOST_GAPS:
        return (Gap(gaps[0].since, gaps[1].until, "several gaps, joined"), *gaps[2:], new)
    return (*gaps, new)


def bounded(
    events: Sequence[Event], gaps: Sequence[Gap]
) -> tuple[tuple[Event, ...], tuple[Gap, ...]]:
    """Keep the newest events of each writer, and give the time of the others as a gap.

    No busy writer, nor the unmanaged settings, can push out the rest.
    """
    dropped: set[int] = set()
    for managed, most, reason in (
        (True, MOST_MANAGED, DROPPED),
        (False, MOST_UNMANAGED, DROPPED_UNMANAGED),
    ):
        ranks = _ranks(events, managed)
        kept = sorted(
            (index for index in ranks if ranks[index][1] <= MOST_OF_ONE), key=ranks.__getitem__
        )
        if gone := ranks.keys() - kept[:most]:
            dropped |= gone
            moments = [events[index].time for index in gone]
            moments += (end for gap in gaps if gap.reason == reason for end in gap[:2])
            others = (gap for gap in gaps if gap.reason != reason)
            gaps = [Gap(min(moments), max(moments), reason), *others]
    return tuple(e for index, e in enumerate(events) if index not in dropped), tuple(gaps)


def _ranks(events: Sequence[Event], managed: bool) -> dict[int, tuple[int, int]]:
    """Count from the newest: each event's place among its writer's, and those of one setting."""
    ranks, counts = {}, Counter[object]()
    for index, event in reversed(list(enumerate(events))):
        if event.managed == managed:
            source = event.writer and event.writer.source
            counts.update((source, (source, event.setting)))
            ranks[index] = counts[source], counts[source, event.setting]
    return ranks


def read(host: Host) -> DriftLog:
    """Read all that this user may see. Raises ValueError if it is damaged."""
    private = host.real(paths.DRIFT_PRIVATE)
    path = private if os.access(private, os.R_OK) else host.real(paths.DRIFT_PUBLIC)
    try:
        version, *fields = json.loads(files.read_bytes(path))
        if version > FORMAT:
            raise ValueError("a newer tuneprof wrote it")
        if version < FORMAT:
            from tuneprof.journal import migration

            fields = migration.drift_log(fields)
        rows, boot_id, seen, cursor, gaps = fields
        events = tuple(Event(*row)._replace(writer=writer_from_json(row[8])) for row in rows)
        now = {id: Seen(*row) for id, row in seen.items()} if boot_id == host.boot_id else {}
        return DriftLog(events, host.boot_id, now, cursor, tuple(map(Gap._make, gaps)))
    except (FileNotFoundError, NotADirectoryError):
        return DriftLog(boot_id=host.boot_id)
    except (OSError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from error


def write(host: Host, log: DriftLog) -> None:
    """Write root's log, and the public one. Raises OSError."""
    files.replace(host.real(paths.DRIFT_PRIVATE), json.dumps([FORMAT, *log]), 0o600)
    # `seen` alone holds the values of files that only root can read.
    shown = {event.setting for event in log.events if event.new is not None}
    seen = {id: last for id, last in log.seen.items() if id in shown}
    events = tuple(
        e._replace(writer=e.writer and e.writer._replace(command_line=None)) for e in log.events
    )
    public = log._replace(events=events, seen=seen)
    files.replace(host.real(paths.DRIFT_PUBLIC), json.dumps([FORMAT, *public]), durable=False)
