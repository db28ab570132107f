"""Cuts a period into intervals, in each of which the host stood in one way to its tuning. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, Optional

from tuneprof import times
from tuneprof.commands.audit.results import Interval, Standing
from tuneprof.host.watch_log import NOT_RUNNING

# What a span can say of its time. The first that applies decides.
UNRECORDED = "unrecorded"  # the host may have run, and left nothing
OFF = "off"
TUNING = "tuning"  # its digest, its layers, and whether anything was in force
BLIND = "blind"  # the daemon ran, and could not check
WATCHED = "watched"
DRIFT = "drift"
GAP = "gap"
EXCEPTED = "excepted"
_ALL = (UNRECORDED, OFF, TUNING, BLIND, WATCHED, DRIFT, GAP, EXCEPTED)
_MOST_NAMED = 3
_NO_TUNING = (None, "", True)

Span = tuple[float, float, str, Any]  # since, until, one of the words above, and its text
_State = tuple[Standing, str, Optional[str], str]  # the last four fields of an interval


def intervals(spans: Sequence[Span], since: float, until: float) -> list[Interval]:
    moments, states = _changes(spans, since, until)
    moments.append(until)
    texts = list(map(times.stored, moments))
    lengths = [round((end - start) * 1000) / 1000 for start, end in zip(moments, moments[1:])]
    rows = zip(zip(texts, texts[1:], lengths), states)
    return [Interval._make(time + state) for time, state in rows]


def _changes(spans: Sequence[Span], since: float, until: float) -> tuple[list[float], list[_State]]:
    """Give each moment at which the host came to stand otherwise, and how it stood from then on."""
    edges = [(until, -1)]
    for index, (start, end, _, _) in enumerate(spans):
        if since < end and start < end and start < until:
            edges += ((start, index), (end, index))
    active: dict[str, dict[int, Any]] = {kind: {} for kind in _ALL}
    moments, states, reached, latest = [], [], since, None
    for moment, index in sorted(edges):
        # Less than a tick is only what rounding has left between two spans.
        if moment - reached > 0.0005:
            if (state := _standing(active)) != latest:
                moments.append(reached)
                states.append(latest := state)
            reached = moment
        if index < 0:
            break
        _, _, kind, text = spans[index]
        if active[kind].pop(index, None) is None:
            active[kind][index] = text
    return moments, states


def _standing(active: Mapping[str, Mapping[int, Any]]) -> _State:
    if active[UNRECORDED]:
        return "unobserved", _first(active[UNRECORDED]), None, ""
    if active[OFF]:
        return "powered-off", _first(active[OFF]), None, ""
    digest, layers, is_tuned = _first(active[TUNING]) if active[TUNING] else _NO_TUNING
    if not is_tuned:
        return "untuned", _named(active[DRIFT]), None, layers
    if active[BLIND] or not active[WATCHED]:
        return "unobserved", _first(active[BLIND]) if active[BLIND] else NOT_RUNNING, digest, layers
    if active[DRIFT]:
        return "drifted", _named(active[DRIFT]), digest, layers
    if active[GAP] or digest is None:
        return "unobserved", _named(active[GAP]) or "no check had been made yet", digest, layers
    if active[EXCEPTED]:
        return "excepted", _named(active[EXCEPTED]), digest, layers
    return "compliant", "", digest, layers


def _first(texts: Mapping[int, Any]) -> Any:
    return next(iter(texts.values()))


def _named(texts: Mapping[int, str]) -> str:
    if len(texts) < 2:
        return "".join(texts.values())
    named = "; ".join(dict.fromkeys(islice(texts.values(), _MOST_NAMED)))
    more = len(texts) - _MOST_NAMED
    return f"{named}; and {more:,} more" if more > 0 else named


def longest_gap(found: Iterable[Interval]) -> float:
    """Give the longest time for which the host was unobserved, for whatever reasons in turn."""
    longest = current = 0.0
    for interval in found:
        current = current + interval.seconds if interval.standing == "unobserved" else 0
        longest = current if current > longest else longest
    return round(longest, 3)
