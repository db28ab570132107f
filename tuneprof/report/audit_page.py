"""The page of an audit. Each standing has a lane of its own, so a print needs no colour."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from tuneprof import times
from tuneprof.commands.audit.results import Audit
from tuneprof.report import audit_wording
from tuneprof.report.page import escape, page, table_of_columns

_COLOURS = {
    "compliant": "#1a7f37",
    "excepted": "#0969da",
    "drifted": "#cf222e",
    "untuned": "#8250df",
    "unobserved": "#9a6700",
    "powered-off": "#6e7781",
}
_STYLE = """
body { max-width: 76em } svg { font-size: 12px; break-inside: avoid }
td:first-child, td span { white-space: nowrap }
@page { size: landscape; margin: 12mm }
@media print { body { font-size: 9pt; margin: 0; max-width: none } }
""" + "".join(f".{word} {{ color: {hue}; font-weight: 600 }}\n" for word, hue in _COLOURS.items())
_LEFT, _WIDTH, _RIGHT, _LANE = 100, 860, 140, 24
_NARROWEST = 1.5  # so that a second's drift in a year can be seen
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_STEPS = (
    *(1, 5, 15),
    *(n * _MINUTE for n in (1, 5, 15, 30)),
    *(n * _HOUR for n in (1, 3, 6, 12)),
    *(n * _DAY for n in (1, 2, 7, 14, 28, 56, 182, 365, 3650, 36500, 365000)),
)


def audit(result: Audit, tables: audit_wording.Tables) -> str:
    limits = "".join(f"<li>{escape(text)}</li>" for text in result.blind_spots)
    parts = [
        _timeline(result),
        *(table_of_columns(title, t.keys(), t.values(), _COLOURS) for title, t in tables.items()),
        f"<h2>What this report cannot show</h2><ul>{limits}</ul>",
    ]
    title, lead = audit_wording.verdict(result), audit_wording.summary(result)
    return page(title, result.host, lead, parts, _STYLE)


def _timeline(result: Audit) -> str:
    whole = sum(result.totals.values())
    if not whole:
        return ""
    start, scale = times.seconds(result.since), _WIDTH / whole
    bars: dict[str, list[list[float]]] = {lane: [] for lane in (*_COLOURS, "commands", "events")}
    reached = 0.0
    for interval in result.intervals:
        left, reached = reached, reached + interval.seconds * scale
        _add_bar(bars[interval.standing], left, reached)
    for lane, moments in (("commands", result.commands), ("events", result.events)):
        for row in moments:
            place = (times.seconds(row.time) - start) * scale if row.time > result.since else 0
            _add_bar(bars[lane], place, place)
    figures = {
        standing: f"{length}, {share}" for standing, length, share in audit_wording.totals(result)
    }
    figures |= {"commands": f"{len(result.commands):,}", "events": f"{len(result.events):,}"}
    height = _LANE * len(bars)
    shapes = []
    for seconds, label in _axis(start, whole):
        x = round(_LEFT + seconds * scale, 1)
        shapes.append(f'<path d="M{x} 0V{height + 4}" stroke="#d0d7de"/>')
        shapes.append(f'<text x="{x}" y="{height + 18}" text-anchor="middle">{label}</text>')
    for index, (lane, spans) in enumerate(bars.items()):
        shapes.append(_lane(index * _LANE, lane, spans, figures.get(lane, "none")))
    size = f'viewBox="0 0 {_LEFT + _WIDTH + _RIGHT} {height + 24}"'
    return f'<svg {size} role="img" aria-label="Timeline">{"".join(shapes)}</svg>'


def _add_bar(lane: list[list[float]], left: float, right: float) -> None:
    """Add a bar at the right of a lane, or lengthen the last one if they touch."""
    if not lane or left > lane[-1][1]:
        lane.append([left, max(right, left + _NARROWEST)])
    elif right > lane[-1][1]:
        lane[-1][1] = right


def _lane(top: int, name: str, spans: Sequence[Sequence[float]], figure: str) -> str:
    bars = "".join(
        f"M{_LEFT + left:.1f} {top + 4}H{_LEFT + right:.1f}v16H{_LEFT + left:.1f}z"
        for left, right in spans
    )
    return (
        f'<path d="M{_LEFT} {top + 12}h{_WIDTH}" stroke="#eaeef2"/>'
        f'<path d="{bars}" fill="{_COLOURS.get(name, "#1f2328")}"/>'
        f'<text y="{top + 16}">{name}</text>'
        f'<text x="{_LEFT + _WIDTH + 12}" y="{top + 16}">{escape(figure)}</text>'
    )


def _axis(start: float, length: float) -> Iterator[tuple[float, str]]:
    """Give round local times, each with its seconds from the start."""
    step = next(step for step in _STEPS if length / step <= 9 or step == _STEPS[-1])
    form = "%H:%M:%S" if step < _MINUTE else "%b %d %H:%M" if step < _DAY else "%Y-%m-%d"
    first = datetime.fromtimestamp(start)
    midnight = first.replace(hour=0, minute=0, second=0)
    passed = (first - midnight).total_seconds()
    moment = midnight + timedelta(seconds=-(-passed // min(step, _DAY)) * min(step, _DAY))
    while (place := moment.timestamp() - start) <= length:
        yield place, moment.strftime(form)
        moment += timedelta(seconds=step)
