"""The pages of advise, trial, optimize, bisect and verify."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from tuneprof.engine.results import Setting, Verification
from tuneprof.engine.verify import FAILING
from tuneprof.measure.advise.diagnosis import Advice
from tuneprof.measure.advise.rates import Span
from tuneprof.measure.advise.sampling import Recording
from tuneprof.measure.search.bisect import Bisection
from tuneprof.measure.search.optimize import Optimum
from tuneprof.measure.search.trial import Trial
from tuneprof.profile.library import short
from tuneprof.report import page, plots, wording

_STYLE = "".join(
    f".{word} {{ color: {colour}; font-weight: 600 }}\n" for word, colour in plots.COLOURS.items()
)


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return page.table(title, header, ([*map(short, row)] for row in rows), plots.COLOURS)


def _page(title: str, host: str, lead: str, parts: Iterable[str]) -> str:
    return page.page(title, host, lead, parts, _STYLE)


def _settings(title: str, settings: Iterable[Setting]) -> str:
    rows = ((s.status, s.name, s.wanted_text, s.found_text, s.source, s.note) for s in settings)
    return _table(title, ("Status", "Setting", "Wanted", "Found", "Source", "Note"), rows)


def verification(result: Verification, host: str) -> str:
    layers = " ".join(result.profiles) or "the overrides"
    title = f"{host} {'does not match' if result.exit_code else 'matches'} {layers}"
    tally: dict[str, int] = dict(
        Counter(setting.status for setting in result.settings).most_common()
    )
    ordered = sorted(
        result.settings, key=lambda setting: (setting.status == "ok", setting.status not in FAILING)
    )
    warnings = _table(
        "Warnings", ("Source", "Warning"), ((str(w.source), w.message) for w in result.warnings)
    )
    lead = ", ".join(f"{count:,} {status}" for status, count in tally.items()) or "No settings"
    return _page(
        title,
        host,
        lead + ".",
        [
            plots.counts("settings", tally) if tally else "",
            _settings("Settings", ordered),
            _settings("Skipped lines", result.skipped),
            warnings,
        ],
    )


def advice(result: Advice, recording: Recording) -> str:
    whole = Span(recording)
    parts = whole.parts()

    def plot(title: str, names: Iterable[str], of: Callable[[Span, str], float]) -> str:
        series = {name: [(p.end, of(p, name)) for p in parts] for name in names}
        return plots.over_time(title, series) if series else ""

    disks = [disk.name for disk in result.disks[:6]]
    nics = [nic for nic in whole.after["net"] if nic != "lo" and any(whole.growth("net", nic))][:6]
    findings = (
        (f.resource, f.summary, wording.figures(f.evidence), f.advice) for f in result.findings
    )
    suggestions = (
        (wording.suggestion(s), f.summary) for f in result.findings for s in f.suggestions
    )
    return _page(
        wording.bottleneck(result),
        result.host,
        f"Over {result.seconds:.0f} s: {wording.figures(result.figures)}.",
        [
            _table("Findings", ("Resource", "Finding", "Evidence", "Advice"), findings),
            _table("Settings to try", ("Setting", "Because"), suggestions),
            "<h2>Over time</h2>",
            plot(
                "CPU, %",
                ("busy", "iowait", "interrupts", "steal"),
                lambda p, n: getattr(p.cpu(), n),
            ),
            plot("Time in which tasks waited, %", whole.after["pressure"], Span.pressure),
            plot("Swap, pages a second", ("pswpin", "pswpout"), Span.rate),
            plot("Disks, % busy", disks, lambda p, n: p.disk(n).utilisation),
            plot(
                "Network, Mb/s",
                nics,
                lambda p, n: sum(p.growth("net", n, 16)[::8]) * 8e-6 / p.seconds,
            ),
            _table("Disks", wording.DISK_HEADER, map(wording.disk_row, result.disks)),
        ],
    )


def trial(result: Trial, host: str) -> str:
    metric = "wall time, s" if result.metric is None else "the metric"
    names: dict[int | None, str] = {None: "baseline"}
    names |= {index: f"{index + 1}. {tried.name}" for index, tried in enumerate(result.results)}
    series = {
        name: [(r.at, r.value) for r in result.runs if r.result == index]
        for index, name in names.items()
    }
    effects = [(names[i], r.verdict, r.effect, r.low, r.high) for i, r in enumerate(result.results)]
    changes = (
        (c.name, c.before_text, c.after_text, "kept" if tried.kept else "put back", c.source)
        for tried in result.results
        for c in tried.changes
    )
    return _page(
        wording.trial_verdict(result),
        host,
        f"{shlex.join(result.command)}: {len(series['baseline'])} runs each, in random order."
        f" The baseline's mean is {result.baseline:.4g}."
        " The intervals hold together with 95% confidence.",
        [
            plots.intervals(_caption(result), effects),
            _table("Results", wording.TRIAL_HEADER, map(wording.trial_row, result.results)),
            "<h2>Runs</h2>",
            plots.over_time(metric, series, from_zero=False),
            _table("Settings", ("Setting", "Without", "With", "Now", "Source"), changes),
            _settings("Not tried", result.skipped),
        ],
    )


def _caption(result: Trial | Optimum | Bisection) -> str:
    what = "wall time" if result.metric is None else "the metric"
    return f"change in {what}, % ({'higher' if result.higher_is_better else 'lower'} is better)"


def _runs(points: Iterable[tuple[str, float, float | None]]) -> str:
    series: dict[str, list[tuple[float, float]]] = {}
    for label, at, value in points:
        if value is not None:
            series.setdefault(label, []).append((at, value))
    return "<h2>Runs</h2>" + plots.over_time("result", series, from_zero=False) if series else ""


def optimum(result: Optimum, host: str) -> str:
    base = tuple(setting.in_force for setting in result.settings)
    estimates = []
    for setting in result.settings:
        for level in setting.levels:
            if level.effect is not None and not level.in_force:
                label = f"{setting.name} = {level.value}"
                verdict = "better" if level.value == setting.chosen else ""
                estimates.append((label, verdict, level.effect, level.low or 0, level.high or 0))

    def kind_of(phase: str, values: Sequence[str]) -> str:
        if phase != "confirm":
            return "search"
        return "in force" if values == base else "best"

    confirmation = ""
    if result.effect is not None:
        row = ("all together", result.verdict, result.effect, result.low or 0, result.high or 0)
        confirmation = "<h2>Confirmation</h2>" + plots.intervals(_caption(result), [row])
    settings = (
        (e.name, e.in_force, e.chosen or "as it is", wording.own_effect(e)) for e in result.settings
    )
    bad = ((e.name, v.value, v.bad) for e in result.settings for v in e.levels if v.bad)
    return _page(
        wording.optimum_verdict(result),
        host,
        f"{shlex.join(result.command)}. Only the confirmation counts as the gain. It holds with 95%"
        " confidence. Each value's effect is an estimate, beside the value in force.",
        [
            confirmation,
            _table("Settings", ("Setting", "In force", "Best", "Own effect, estimated"), settings),
            "<h2>Each value's effect</h2>" + plots.intervals(_caption(result), estimates)
            if estimates
            else "",
            _table("Bad values", ("Setting", "Value", "Why"), bad),
            _runs((kind_of(run.phase, run.values), run.at, run.value) for run in result.runs),
        ],
    )


def bisection(result: Bisection, host: str) -> str:
    guilty = [suspect for culprit in result.culprits for suspect in culprit.suspects]
    labels = {(): "good", tuple(range(len(result.suspects))): "now"}
    rows = []
    for suspect in sorted(result.suspects, key=lambda suspect: suspect not in guilty):
        verdict = "worse" if suspect in guilty else ""
        for c in suspect.changes:
            rows.append((verdict, str(c.id or ""), c.name, c.before_text, c.after_text, c.source))
    effects = (("now, against good", result.regression), ("without the culprits", result.recovery))
    shown = [(label, *effect) for label, effect in effects if effect]
    return _page(
        wording.bisection_verdict(result),
        host,
        f"{shlex.join(result.command)}. {' '.join(wording.bisection_evidence(result))}",
        [
            plots.intervals(_caption(result), shown) if shown else "",
            _table("Changes", ("", "Number", "Setting", "Good", "Now", "Source"), rows),
            _runs((labels.get(r.in_force, "a mix"), r.at, r.value) for r in result.runs),
            _settings("Not tried", result.skipped),
        ],
    )
