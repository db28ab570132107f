"""Lines that were refused, or that failed: no later command takes them for wanted. Pure.

Only a person's `apply` or `repair` tries such a line again.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from tuneprof.errors import Source
from tuneprof.journal.state import Failure, LeftOut, Record
from tuneprof.plugin import Want

FAILED_THE_CHECK = "failed the check"  # the origin of the overrides that hold such a line


def masked(wants: Mapping[str, Want], left_out: Mapping[str, LeftOut]) -> dict[str, Want]:
    """In the place of a want that is left out stands what its setting had before."""
    whole_lines = {entry.source: entry for entry in left_out.values() if entry.extent == "line"}
    changed = {}
    for id, want in wants.items() if left_out else ():
        if want.goal is None or want.status:
            continue
        if (entry := left_out.get(id)) and _is_about(entry, want):
            changed[id] = _standing_in(want, entry)
        elif entry := whole_lines.get(str(want.source)):
            changed[id] = _standing_in(want, entry._replace(instead=None))
    return {**wants, **changed}


def _is_about(entry: LeftOut, want: Want) -> bool:
    return entry.source == str(want.source) and entry.goal in (None, want.goal)


def _standing_in(want: Want, entry: LeftOut) -> Want:
    asked = want._replace(why=why(entry)) if entry.lasts else want
    source = Source(f"kept in place of {want.source}")
    return want._replace(goal=entry.instead, source=source, left_out=asked)


def why(entry: LeftOut) -> str:
    return f"it was not set, and stays out until an apply or a repair: {entry.reason}"


def with_failed_lines_held(
    wants: Mapping[str, Want], left_out: Mapping[str, LeftOut]
) -> dict[str, Want]:
    """A line that failed the health check does not reach the devices that come later either."""
    lines = {}
    for id, entry in left_out.items():
        if entry.extent == "check":
            # An edit may have moved the line since.
            is_there = id in wants and wants[id].goal == entry.goal
            lines[str(wants[id].source) if is_there else entry.source, entry.goal] = entry
    held = {
        id: want._replace(goal=None, source=Source(f"{want.source} ({FAILED_THE_CHECK})"))
        for id, want in (wants.items() if lines else ())
        if (str(want.source), want.goal) in lines and id not in left_out
    }
    return {**wants, **held}


def after_unset(left_out: Mapping[str, LeftOut], ids: Collection[str]) -> dict[str, LeftOut]:
    """To unset one override of a line that failed the check is to trust that line again."""
    checked = {id: entry for id, entry in left_out.items() if entry.extent == "check"}
    trusted = {entry.source for id, entry in checked.items() if id in ids}
    return {
        id: entry
        for id, entry in left_out.items()
        if not (id in checked and entry.source in trusted)
    }


def for_an_apply(left_out: Mapping[str, LeftOut]) -> dict[str, LeftOut]:
    return {id: entry for id, entry in left_out.items() if entry.extent == "check"}


def for_a_repair(left_out: Mapping[str, LeftOut], retried: Iterable[Want]) -> dict[str, LeftOut]:
    sources = {want.knob.id: str(want.source) for want in retried}
    lines = set(sources.values())
    return {
        id: entry._replace(extent="setting")
        if entry.extent == "line" and entry.source in lines
        else entry
        for id, entry in left_out.items()
        if id not in sources or entry.extent == "check"
    }


def of_failures(
    failures: Iterable[Failure],
    wants: Mapping[str, Want],
    records: Mapping[str, Record],
    lasting: Collection[str],
) -> dict[str, LeftOut]:
    """Those in `lasting` stay out from now on. The others are tried again at the next boot."""
    in_force = {record.source for record in records.values() if record.goal}
    entries = {}
    for failure in failures:
        id, want = failure.setting, wants.get(failure.setting)
        if not (want and want.goal) or want.status or want.left_out or want.knob.companion:
            continue
        source, record = str(want.source), records.get(id)
        instead = record.goal if record and record.goal != want.goal else None
        entry = LeftOut(want.knob.name, want.goal, source, failure.reason, "boot", instead)
        # What was in force before, and could not be written again, is still wanted.
        if id in lasting and not (record and record.goal == want.goal):
            is_whole_line = want.source.line and source not in in_force
            entry = entry._replace(extent="line" if is_whole_line else "setting")
        elif record and record.goal == want.goal:
            continue
        # A program that fails to take a drop-in may quote any file in its complaint.
        entries[id] = entry._replace(private=want.knob.is_private() or want.knob.persistent)
    return entries
