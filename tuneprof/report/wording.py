"""What the terminal and the pages both say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import fmean

from tuneprof.measure.advise.diagnosis import Advice
from tuneprof.measure.advise.rates import DiskRates
from tuneprof.measure.advise.symptom import Suggestion
from tuneprof.measure.search.bisect import Bisection
from tuneprof.measure.search.optimize import Level, Optimum, Searched
from tuneprof.measure.search.statistics import Effect
from tuneprof.measure.search.trial import Trial, Tried

DISK_HEADER = "Device r/s w/s rKiB/s wKiB/s r_await w_await rareq-sz wareq-sz aqu-sz %util".split()
TRIAL_HEADER = ("Verdict", "Change", "Effect", "Interval", "Mean", "Source")


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.1f}"


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def figures(values: Mapping[str, float]) -> str:
    return ", ".join(
        f"{name[:-2]} {number(value)}%" if name.endswith(" %") else f"{name} {number(value)}"
        for name, value in values.items()
    )


def bottleneck(advice: Advice) -> str:
    name = {"cpu": "CPU"}.get(advice.bottleneck, advice.bottleneck)
    return "No bottleneck" if name == "none" else f"Bottleneck: {name}"


def suggestion(change: Suggestion) -> str:
    pairs = [*change.selectors.items(), (change.key, change.value)]
    return f"[{change.type}] " + ", ".join(f"{key} = {value}" for key, value in pairs)


def disk_row(disk: DiskRates) -> list[str]:
    return [disk.name, *(f"{value:.1f}" for value in disk[1:])]


def trial_row(tried: Tried) -> tuple[str, ...]:
    interval = f"{tried.low:+.1f}% to {tried.high:+.1f}%"
    return (
        tried.verdict,
        tried.name,
        f"{tried.effect:+.1f}%",
        interval,
        f"{tried.mean:.4g}",
        tried.source,
    )


def trial_verdict(trial: Trial) -> str:
    better = sum(tried.verdict == "better" for tried in trial.results)
    return f"{better} of {_counted(len(trial.results), 'change')} helped"


def interval(effect: Effect | Optimum | Level) -> str:
    return f"{effect.effect:+.1f}% ({effect.low:+.1f}% to {effect.high:+.1f}%)"


def optimum_verdict(result: Optimum) -> str:
    if result.verdict != "better":
        verdict = "No result" if result.verdict == "inconclusive" else "Nothing here helps"
        return f"{verdict}: in {len(result.runs)} runs, {result.note}"
    fresh = sum(run.phase == "confirm" for run in result.runs)
    what = "The metric" if result.metric else "The time"
    return f"{what} changes by {interval(result)}, as the last {fresh} runs confirm"


def own_effect(setting: Searched) -> str:
    """Give what a chosen value adds to the other chosen ones, as the search estimates it."""
    return interval(setting.chosen_level) if setting.chosen_level else ""


def optimum_remarks(result: Optimum, requirements: Sequence[str]) -> list[str]:
    failed = [run for run in result.runs if run.failure]
    lines = [
        f"{len(failed)} of {len(result.runs)} runs failed,"
        f" the last with {', '.join(run.values)}: {run.failure}"
        for run in failed[-1:]
    ]
    base = tuple(setting.in_force for setting in result.settings)
    sides = {
        "with the values in force": [r for r in result.runs if r.required and r.values == base],
        "with the proposed ones": [
            r for r in result.runs if r.required and r.values != base and r.phase == "confirm"
        ],
    }
    for index, requirement in enumerate(requirements):
        means = (
            f"{fmean(r.required[index] for r in runs):.4g} {side}"
            for side, runs in sides.items()
            if runs
        )
        lines.append(f"Required {requirement}: it is {', and '.join(means)}.")
    if result.stopped_early:
        lines.append("The search stopped early, since more runs were unlikely to find more.")
    return lines


def bisection_verdict(result: Bisection) -> str:
    runs, count = f"{len(result.runs)} runs", len(result.culprits)
    if result.verdict == "found":
        return f"{_counted(count, 'culprit')} among {len(result.suspects)}, in {runs}"
    if result.verdict == "no-regression":
        return f"There is no regression since transaction {result.good} that {runs} could show"
    return f"No culprit could be confirmed in {runs}"


def bisection_evidence(result: Bisection) -> list[str]:
    if result.pass_or_fail:
        passes = f"It passes with the tuning of transaction {result.good}, and fails now."
        return [] if result.verdict == "no-regression" else [passes]
    lines = [
        f"{label}: {interval(effect)}."
        for label, effect in (
            (f"Now, against transaction {result.good}", result.regression),
            ("Without the culprits, against now, on fresh runs", result.recovery),
        )
        if effect
    ]
    if not result.explains_all:
        lines.append("Without them it is still worse than it was.")
    return lines
