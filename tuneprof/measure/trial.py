"""Runs a benchmark with and without each change, as one transaction that is always taken back."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from statistics import fmean

from tuneprof.engine import describe, signals
from tuneprof.engine.context import Context
from tuneprof.engine.guardian import guarding
from tuneprof.engine.planner import Scope
from tuneprof.engine.request import Request
from tuneprof.engine.results import Result, Setting
from tuneprof.engine.session import require_confirmed, writing
from tuneprof.engine.transaction import Writer
from tuneprof.errors import Problem, RefusedError
from tuneprof.host import other_tuner
from tuneprof.journal import store
from tuneprof.journal.history import CHANGE, Change
from tuneprof.journal.state import Failure, Override
from tuneprof.measure import candidates, statistics
from tuneprof.measure.benchmark import Benchmark, Runner, TrialError
from tuneprof.measure.candidates import Candidate
from tuneprof.measure.tentative import Tentative
from tuneprof.tuples import NamedTuple


class Design(NamedTuple):
    runs: int
    warmups: int
    together: bool
    keep: bool
    seed: int
    force: bool = False


class Tried(NamedTuple):
    """`effect`, `low` and `high` are the change in the metric, in percent."""

    name: str
    source: str
    verdict: statistics.Verdict
    effect: float
    low: float
    high: float
    mean: float
    kept: bool
    changes: tuple[Change, ...]


class Run(NamedTuple):
    at: float  # seconds into the trial
    result: int | None  # its index in `results`; None for the baseline
    value: float


class Trial(NamedTuple):
    exit_code: int
    profiles: tuple[str, ...]
    command: tuple[str, ...]
    metric: str | None  # None for wall time, in seconds
    higher_is_better: bool
    seed: int
    baseline: float
    results: tuple[Tried, ...]
    runs: tuple[Run, ...]
    winners: str  # as a profile
    changes: tuple[Change, ...]  # those that were kept
    skipped: tuple[Setting, ...]
    failures: tuple[Failure, ...]
    warnings: tuple[Problem, ...]
    transaction: int | None = None  # the one that kept the winners


def trial(context: Context, names: Sequence[str], benchmark: Benchmark, design: Design) -> Trial:
    store.require_permission(context.host)
    other_tuner.require_not_tuning(context.host)
    benchmark.check()
    profile = context.read_layers(names, context.variables, may_run=True)
    context.read_state()
    layered = context.wants_of(profile)
    context.require_programs_ran()
    with guarding(context.host.root) as on_group, writing(context) as writer:
        require_confirmed(writer)
        found, skipped = candidates.find(
            context, profile, layered, writer.state, design.together, design.force
        )
        if not found:
            reasons = "; ".join(f"{each.name}: {each.note}" for each in skipped[:3])
            raise RefusedError("there is nothing to try", reasons or "it is all in place already")
        runs = _measure(writer, f"trial {' '.join(names)}", found, benchmark, design, on_group)
        baseline = [run.value for run in runs if run.result is None]
        results = []
        for index, each in enumerate(found):
            values = [run.value for run in runs if run.result == index]
            effect = statistics.compare(baseline, values, len(found), benchmark.higher_is_better)
            changes = tuple(describe.planned(each.plan.steps, {}, CHANGE))
            source = "" if design.together else str(next(iter(each.wants.values())).source)
            results.append(Tried(each.name, source, *effect, fmean(values), False, changes))
        better = [(c, r) for c, r in zip(found, results) if r.verdict == "better"]
        kept = (
            _keep(writer, [each for each, _ in better], design.force)
            if design.keep and better
            else None
        )
    measured = {
        want.source: f"measured: {r.effect:+.1f}% ({r.low:+.1f}% to {r.high:+.1f}%)"
        for candidate, r in better
        for want in candidate.wants.values()
    }
    summary = f"What helped {benchmark.command[0]} on {context.host.uname[1]}"
    is_kept = bool(kept and not kept.exit_code)
    return Trial(
        kept.exit_code if kept else 0,
        profile.names,
        tuple(benchmark.command),
        benchmark.metric,
        benchmark.higher_is_better,
        design.seed,
        fmean(baseline),
        tuple(each._replace(kept=is_kept and each.verdict == "better") for each in results),
        tuple(runs),
        candidates.as_profile(context, profile, measured, summary),
        kept.changes if kept else (),
        tuple(skipped),
        kept.failures if kept else (),
        context.warnings(),
        kept.transaction if kept else None,
    )


def _measure(
    writer: Writer,
    command: str,
    found: Sequence[Candidate],
    benchmark: Benchmark,
    design: Design,
    on_group: Callable[[int], None],
) -> list[Run]:
    host = writer.context.host
    order = [0] * design.warmups + statistics.schedule(
        len(found), design.runs, random.Random(design.seed)
    )
    report, start, runs = host.progress, time.monotonic(), []
    with signals.deferred(host) as was_interrupted, Tentative(writer, command) as tentative:
        runner = Runner(benchmark, was_interrupted, on_group)
        for done, chosen in enumerate(order):
            elapsed = time.monotonic() - start
            left = f", about {_duration(elapsed / done * (len(order) - done))} left" if done else ""
            report(f"run {done + 1} of {len(order)}{left}")
            with tentative.applied(found[chosen - 1].plan.steps if chosen else ()):
                try:
                    value = runner.measure()
                except TrialError as error:
                    setting = f" (with {found[chosen - 1].name})" if chosen else ""
                    raise TrialError(error.message + setting, "the host is as it was") from error
            if done >= design.warmups:
                runs.append(Run(elapsed, chosen - 1 if chosen else None, value))
    return runs


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def _keep(writer: Writer, winners: Sequence[Candidate], force: bool) -> Result:
    context, state = writer.context, writer.state
    new = {
        id: Override(want.knob.name, want.goal, "trial", want.knob.is_private())
        for each in winners
        for id, want in each.wants.items()
    }
    context.live.clear()
    overrides = state.overrides | new
    plan = context.plan(
        context.in_force(state._replace(overrides=overrides)), state, Scope(new, overrules=force)
    )
    return writer.carry_out(
        Request("trial --keep", state.layers, overrides, keep_going=bool(plan.blocked())), plan
    )
