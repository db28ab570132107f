"""Turns the timeline's periods into the rows of a report, and into the spans of its intervals."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tuneprof import times
from tuneprof.commands.audit.clocks import Calendar
from tuneprof.commands.audit.intervals import DRIFT, EXCEPTED, GAP, TUNING, Span
from tuneprof.commands.audit.results import Command, Difference, Excepted, Happening
from tuneprof.engine.audit_trail import BENCHMARK
from tuneprof.journal import public
from tuneprof.journal.periods import Kind, Period

Periods = Mapping[Kind, Sequence[Period]]
_SEVERAL = "several settings"


def spans(periods: Periods, calendar: Calendar, is_running: bool) -> Iterator[Span]:
    """`is_running` says whether a transaction that has not finished is still at work."""
    time = calendar.time
    for _, _, digest, began, ended, detail in periods["tuning"]:
        tuning = digest, " ".join(detail["layers"]), detail["is_tuned"]
        yield time(began), time(ended), TUNING, tuning
    for _, _, _, began, ended, detail in periods["drift"]:
        name, since = detail.get("name", _SEVERAL), time(began)
        yield since, time(ended), DRIFT, f"{name}, on and off" if "count" in detail else name
        if detail.get("earliest") is not None:
            yield time(detail["earliest"]), since, GAP, f"{name} changed unseen, in this time"
    for _, _, _, began, ended, _ in periods["fallback"]:
        yield time(began), time(ended), DRIFT, "a boot fell back to earlier tuning"
    for _, _, reason, began, ended, _ in periods["gap"]:
        yield time(began), time(ended), GAP, reason
    for _, _, _, began, ended, detail in periods["exception"]:
        text = _with_reason(detail["name"], detail["reason"], detail["user"] or detail["by"])
        yield time(began), time(ended), EXCEPTED, text
    for _, _, user, began, ended, detail in periods["command"]:
        if detail.get("outcome") == "recovered" or (ended is None and not is_running):
            text = f"transaction {detail['transaction']} had been interrupted"
            yield time(began), time(ended), GAP, text
        elif detail.get("kind") == BENCHMARK:
            text = _with_reason("a benchmark", detail["reason"], user)
            yield time(began), time(ended), EXCEPTED, text


def _with_reason(what: str, reason: str, user: str) -> str:
    return what + (f": {reason}" if reason else "") + (f" ({user})" if user else "")


def differences(periods: Iterable[Period], calendar: Calendar, private: bool) -> list[Difference]:
    rows, stored, time = [], times.stored, calendar.time
    status: Any
    for _, status, id, began, ended, detail in periods:
        get = detail.get
        earliest, cause, ending = get("earliest"), get("cause", ""), get("ending", "")
        rows.append(
            Difference(
                stored(time(began)),
                None if ended is None else stored(time(ended)),
                calendar.running(began, ended),
                status,
                id,
                get("name", _SEVERAL),
                get("wanted", "-"),
                get("found", "-"),
                get("writer") or get("source") or None,
                get("origin") or None,
                (private and get("command_line")) or None,
                None if earliest is None else stored(time(earliest)),
                f"{cause}; {ending}" if cause and ending else cause or ending,
                get("count", 1),
            )
        )
    return rows


def commands(periods: Iterable[Period], calendar: Calendar, private: bool) -> list[Command]:
    rows = []
    for _, kind, user, began, _, detail in periods:
        get = detail.get
        command, changed, changes = (
            get("command") or get("kind", ""),
            get("changed", ()),
            get("changes", 0),
        )
        note = ", ".join(changed)
        if changes > len(changed) > 0:
            note += f" and {changes - len(changed):,} more"
        if "undoes" in detail:
            note = f"undoes transaction {detail['undoes']}" + (note and f": {note}")
        rows.append(
            Command(
                times.stored(calendar.time(began)),
                user,
                command if private else public.command_of(command),
                get("reason", ""),
                kind
                if kind == "refused"
                else get("outcome", "-" if "count" in detail else "unfinished"),
                get("transaction"),
                changes,
                get("message", note) if private else note,
                get("count", 1),
            )
        )
    return rows


def exceptions(periods: Iterable[Period], calendar: Calendar) -> list[Excepted]:
    return [
        Excepted(
            times.stored(calendar.time(began)),
            None if ended is None else times.stored(calendar.time(ended)),
            id,
            detail["name"],
            detail["value"],
            detail["origin"],
            detail["user"] or detail["by"],
            detail["reason"],
            detail["until"] and times.stored(detail["until"]),
            detail.get("ran_out", False),
        )
        for _, _, id, began, ended, detail in periods
    ]


def happenings(periods: Periods, calendar: Calendar) -> Iterator[tuple[float, Happening]]:
    for _, _, _, began, _, detail in periods["fallback"]:
        moment = calendar.time(began)
        # The rest of the notice tells an administrator what to do now.
        yield moment, Happening(times.stored(moment), "fallback", detail["notice"].split(". ")[0])
    for _, _, _, _, ended, detail in periods["exception"]:
        if detail.get("ran_out"):
            moment = calendar.time(ended)
            text = _with_reason(detail["name"], detail["reason"], detail["user"] or detail["by"])
            yield (
                moment,
                Happening(times.stored(moment), "ran-out", f"an exception ran out: {text}"),
            )
