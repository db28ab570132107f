"""The sentences and tables of an audit, for the terminal and for its page."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from tuneprof import times
from tuneprof.commands.audit.results import Audit, Command, Difference, Excepted

Table = tuple[str, Sequence[str], list[Sequence[str]]]  # its title, its header and its rows
# Most moments and lengths stand in two rows or more.
_local, _span = cache(times.local), cache(times.span)


def verdict(audit: Audit) -> str:
    return f"{audit.host} {'fails' if audit.failed_on else 'passes'} the audit"


def summary(audit: Audit) -> str:
    drifts = sum(row.times for row in audit.differences if row.status == "drift")
    gap, allowed = times.span(audit.longest_gap), times.span(audit.allow_gap)
    faults = {
        "drifted": f"it drifted {drifts:,} time{'' if drifts == 1 else 's'}"
        if drifts
        else "a boot fell back",
        "untuned": f"it was untuned for {times.span(audit.totals['untuned'])}",
        "unobserved": f"it was unobserved for {gap} at a stretch, and {allowed} is allowed",
    }
    found = "; ".join(faults[standing] for standing in audit.failed_on)
    fine = f"there was no drift, no untuned time, and no unobserved gap over {allowed}"
    return f"From {_local(audit.since)} to {_local(audit.until)} {found or fine}."


def totals(audit: Audit) -> list[tuple[str, str, str]]:
    """Give each standing that occurs, with its time and its share."""
    whole = sum(audit.totals.values())
    return [
        (standing, times.span(seconds), _share(100 * seconds / whole))
        for standing, seconds in audit.totals.items()
        if seconds
    ]


def _share(percent: float) -> str:
    return "<0.1%" if percent < 0.1 else ">99.9%" if 99.9 < percent < 100 else f"{percent:.1f}%"


def tables(audit: Audit) -> Iterator[Table]:
    yield (
        "Intervals",
        ("From", "For", "Standing", "Digest", "Layers", "Why"),
        [
            (_local(since), _span(seconds), standing, (digest or "")[:12], layers, reason)
            for since, _, seconds, standing, reason, digest, layers in audit.intervals
        ],
    )
    header = ("From", "For", "Setting", "Wanted", "Found")
    drift = [row for row in audit.differences if row.status == "drift"]
    yield (
        "Drift",
        (*header, "Writer", "Note"),
        [(*_found(row), _writer(row), _note(row)) for row in drift],
    )
    yield (
        "Settings that were not in force yet, matched nothing, or could not be read",
        (*header, "Status"),
        [(*_found(row), row.status) for row in audit.differences if row.status != "drift"],
    )
    yield (
        "Exceptions",
        ("From", "Until", "Setting", "Value", "Kind", "User", "Reason"),
        [
            (_local(row.since), _end(row), row.name, row.value, row.origin, row.user, row.reason)
            for row in audit.exceptions
        ],
    )
    yield (
        "Commands",
        ("Time", "Number", "User", "Command", "Outcome", "Reason", "Note"),
        list(map(_command, audit.commands)),
    )
    yield "Events", ("Time", "Event"), [(_local(row.time), row.text) for row in audit.events]


def _found(row: Difference) -> tuple[str, ...]:
    length = _span(row.seconds) + ("" if row.until else ", so far")
    return _local(row.since), length, row.name, row.wanted, row.found


def _writer(row: Difference) -> str:
    if row.writer is None:
        return f"unknown, after {_local(row.earliest)}" if row.earliest else "-"
    origin = f", from {row.origin}" if row.origin else ""
    return row.writer + origin + (f": {row.command_line}" if row.command_line else "")


def _note(row: Difference | Command) -> str:
    return f"{row.times:,} of them, whose details were pruned" if row.times > 1 else row.note


def _end(row: Excepted) -> str:
    if row.until:
        return _local(row.until) + (" (ran out)" if row.ran_out else "")
    return f"lasts, until {_local(row.expires)}" if row.expires else "lasts"


def _command(row: Command) -> tuple[str, ...]:
    number = str(row.transaction or "")
    return _local(row.time), number, row.user, row.command, row.outcome, row.reason, _note(row)
