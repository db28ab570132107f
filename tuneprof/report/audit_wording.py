"""The sentences and tables of an audit, for the terminal and for its page."""

from __future__ import annotations

from collections.abc import Callable

from tuneprof import times
from tuneprof.commands.audit.results import Audit, Command, Difference, Excepted

Tables = dict[str, dict[str, list[str]]]  # by its title, the columns of each by their headings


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
    return f"From {times.local(audit.since)} to {times.local(audit.until)} {found or fine}."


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


def tables(audit: Audit) -> Tables:
    """Give the tables that have rows."""
    local, span = times.local_by_day(), times.span

    def found(rows: list[Difference]) -> dict[str, list[str]]:
        return {
            "From": [local(row.since) for row in rows],
            "For": [span(row.seconds) + ("" if row.until else ", so far") for row in rows],
            "Setting": [row.name for row in rows],
            "Wanted": [row.wanted for row in rows],
            "Found": [row.found for row in rows],
        }

    intervals, exceptions, commands = audit.intervals, audit.exceptions, audit.commands
    drift = [row for row in audit.differences if row.status == "drift"]
    others = [row for row in audit.differences if row.status != "drift"]
    short = {digest: (digest or "")[:12] for digest in {row.digest for row in intervals}}
    every: Tables = {
        "Intervals": {
            "From": [local(row.since) for row in intervals],
            "For": [span(row.seconds) for row in intervals],
            "Standing": [row.standing for row in intervals],
            "Digest": [short[row.digest] for row in intervals],
            "Layers": [row.layers for row in intervals],
            "Why": [row.reason for row in intervals],
        },
        "Drift": {
            **found(drift),
            "Writer": [_writer(row, local) for row in drift],
            "Note": [_note(row) for row in drift],
        },
        "Settings that were not in force yet, matched nothing, or could not be read": {
            **found(others),
            "Status": [row.status for row in others],
        },
        "Exceptions": {
            "From": [local(row.since) for row in exceptions],
            "Until": [_end(row, local) for row in exceptions],
            "Setting": [row.name for row in exceptions],
            "Value": [row.value for row in exceptions],
            "Kind": [row.origin for row in exceptions],
            "User": [row.user for row in exceptions],
            "Reason": [row.reason for row in exceptions],
        },
        "Commands": {
            "Time": [local(row.time) for row in commands],
            "Number": [str(row.transaction or "") for row in commands],
            "User": [row.user for row in commands],
            "Command": [row.command for row in commands],
            "Outcome": [row.outcome for row in commands],
            "Reason": [row.reason for row in commands],
            "Note": [_note(row) for row in commands],
        },
        "Events": {
            "Time": [local(row.time) for row in audit.events],
            "Event": [row.text for row in audit.events],
        },
    }
    return {title: columns for title, columns in every.items() if any(columns.values())}


def _writer(row: Difference, local: Callable[[str], str]) -> str:
    if row.writer is None:
        return f"unknown, after {local(row.earliest)}" if row.earliest else "-"
    origin = f", from {row.origin}" if row.origin else ""
    return row.writer + origin + (f": {row.command_line}" if row.command_line else "")


def _note(row: Difference | Command) -> str:
    return f"{row.times:,} of them, whose details were pruned" if row.times > 1 else row.note


def _end(row: Excepted, local: Callable[[str], str]) -> str:
    if row.until:
        return local(row.until) + (" (ran out)" if row.ran_out else "")
    return f"lasts, until {local(row.expires)}" if row.expires else "lasts"
