"""Cuts a period into intervals, in each of which the host stood in one way to its tuning. Pure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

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


def intervals(spans: Sequence[Span], since: float, until: float) -> list[Interval]:
    rows: list[tuple[float, tuple[Standing, str, str | None, str]]] = []
    for moment, active in _sweep(spans, since, until):
        standing = _standing(active)
        if not rows or rows[-1][1] != standing:
            rows.append((moment, standing))
    moments = [*(moment for moment, _ in rows), until]
    texts = list(map(times.stored, moments))
    return [
        Interval(texts[index], texts[index + 1], round(moments[index + 1] - moment, 3), *standing)
        for index, (moment, standing) in enumerate(rows)
    ]


def _sweep(
    spans: Sequence[Span], since: float, until: float
) -> Iterator[tuple[float, Mapping[str, Mapping[int, Any]]]]:
    """Yield each moment at which something changes, with the spans that hold from then on."""
    edges = [(until, -1)]
    for index, (start, end, _, _) in enumerate(spans):
        if since < end and start < end and start < until:
            edges += ((start, index), (end, index))
    active: dict[str, dict[int, Any]] = {kind: {} for kind in _ALL}
    reached = since
    for moment, index in sorted(edges):
        # Less than a tick is only what rounding has left between two spans.
        if moment - reached > 0.0005:
            yield reached, active
            reached = moment
        if index < 0:
            return
        _, _, kind, text = spans[index]
        if active[kind].pop(index, None) is None:
            active[kind][index] = text


def _standing(active: Mapping[str, Mapping[int, Any]]) -> tuple[Standing, str, str | None, str]:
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
        longest = max(longest, current)
    return round(longest, 3)
