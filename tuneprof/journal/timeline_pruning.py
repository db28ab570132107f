"""Bounds the periods that an audit is made from. Pure.

What goes is never forgotten in silence: it is summed up, or it lies before the horizon.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from tuneprof.journal.periods import BOOT, DIFFERENCES, Kind, Period, end_of_boot

KEPT_DAYS = 400  # of running time, so that a clock which leaps ahead prunes nothing
MOST_OF_A_KIND = 20_000
MOST_SUMMARIES = 500  # for what one pruning takes from one source
_SUMMED: tuple[Kind, ...] = (*DIFFERENCES, "gap", "command", "refused")


def pruned(periods: Sequence[Period]) -> list[Period]:
    """Give the periods to keep."""
    by_kind: dict[Kind, list[Period]] = defaultdict(list)
    for period in sorted(periods, key=lambda period: period.began):
        by_kind[period.kind].append(period)
    horizon = max([_oldest_kept(periods), *(period.began for period in by_kind.pop("horizon", ()))])
    for kind, rows in by_kind.items():
        while kind in _SUMMED and len(rows) > MOST_OF_A_KIND:
            fewer = _thinned(rows)
            if len(fewer) >= len(rows):
                break
            by_kind[kind] = rows = fewer
        ends = sorted(period.ended for period in rows if period.ended is not None)
        if len(ends) > MOST_OF_A_KIND:
            horizon = max(horizon, ends[-MOST_OF_A_KIND * 9 // 10])
    # The clock that was in force at the horizon still places what follows it.
    clock = [period for period in by_kind["clock"] if period.began <= horizon][-1:]
    rest = [period for rows in by_kind.values() for period in rows]
    kept = [p for p in rest if p.ended is None or p.ended >= horizon or p in clock]
    if len(kept) == len(rest) and all(period.kind != "horizon" for period in periods):
        return kept
    return [*kept, Period(0, "horizon", "", horizon, horizon, {})]


def _oldest_kept(periods: Sequence[Period]) -> int:
    uptimes: dict[int, int] = {}
    for period in periods:
        boot, uptime = divmod(period.began, BOOT)
        uptimes[boot] = max(uptime, uptimes.get(boot, 0))
    left = KEPT_DAYS * 86_400_000
    for boot in sorted(uptimes, reverse=True):
        left -= uptimes[boot]
        if left <= 0:
            return boot * BOOT - left
    return 0


def _source(period: Period) -> str:
    """Name what makes such periods, so that a storm from one source cannot push out another's."""
    if period.kind in DIFFERENCES:
        return str(period.detail.get("source", ""))
    return f"{period.key} {period.detail.get('kind', '')}"


def _thinned(rows: Sequence[Period]) -> list[Period]:
    """Sum up the older half of the busiest source's periods."""
    by_source: dict[str, list[Period]] = defaultdict(list)
    for period in rows:
        if period.ended is not None and not period.detail.get("makes_interval"):
            by_source[_source(period)].append(period)
    busiest = max(by_source.values(), key=len, default=[])
    older = busiest[: len(busiest) // 2]
    gone = {period.id for period in older}
    kept = [period for period in rows if period.id not in gone]
    return sorted([*kept, *map(_summary, _clusters(older))], key=lambda period: period.began)


def _clusters(periods: Sequence[Period]) -> Iterator[list[Period]]:
    """Part them at the longest pauses, and at each boot."""
    pauses, reached = [], 0
    for period in periods:
        pauses.append(period.began - reached)
        reached = max(reached, period.ended or 0)
    most = min(MOST_SUMMARIES, len(periods) // 4)
    longest = sorted(range(len(periods)), key=lambda index: -pauses[index])[:most]
    starts = {index for index in longest if pauses[index] > 0}
    for _, of_a_boot in groupby(enumerate(periods), lambda row: end_of_boot(row[1].began)):
        cluster: list[Period] = []
        for index, period in of_a_boot:
            if cluster and index in starts:
                yield cluster
                cluster = []
            cluster.append(period)
        yield cluster


def _summary(cluster: Sequence[Period]) -> Period:
    first, *others = cluster
    if not others:
        return first
    common = {k: v for k, v in first.detail.items() if all(p.detail.get(k) == v for p in others)}
    common["count"] = sum(period.detail.get("count", 1) for period in cluster)
    key = first.key if all(period.key == first.key for period in others) else ""
    return first._replace(key=key, ended=max(p.ended or 0 for p in cluster), detail=common)
