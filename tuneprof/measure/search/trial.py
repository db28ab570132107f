"""Runs a benchmark with and without each change, as one transaction that is always taken back."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from statistics import fmean

from tuneprof.engine import describe, loading, reporting
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Plan
from tuneprof.engine.proposal import refuse_if_blocked
from tuneprof.engine.results import Setting
from tuneprof.engine.wanted import of_stack, require_programs_ran
from tuneprof.errors import Problem, RefusedError, Source
from tuneprof.journal.history import CHANGE, Change
from tuneprof.journal.state import Failure
from tuneprof.measure.search import statistics
from tuneprof.measure.search.benchmark import TrialError
from tuneprof.measure.search.session import BenchmarkSession, Progress, Setup, benchmarking
from tuneprof.plugin import Want
from tuneprof.profile.stack import Stack
from tuneprof.profile.writing import Line, profile_text
from tuneprof.tuples import NamedTuple


class Design(NamedTuple):
    runs: int
    warmups: int
    together: bool
    keep: bool
    seed: int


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


def trial(context: Context, names: Sequence[str], setup: Setup, design: Design) -> Trial:
    setup.check(context)
    benchmark = setup.benchmark
    loaded = loading.named(context, names, may_run=True)
    stack, wanted = loaded.stack, of_stack(context, loaded, context.read_state())
    require_programs_ran(wanted)
    with benchmarking(context, f"trial {' '.join(names)}", setup) as session:
        to_try, skipped = _candidates(stack, wanted.of_layers, session, setup, design.together)
        if not to_try:
            reasons = "; ".join(f"{skip.name}: {skip.note}" for skip in skipped[:3])
            raise RefusedError("there is nothing to try", reasons or "it is all in place already")
        runs = _measure(session, to_try, setup, design)
        baseline = [run.value for run in runs if run.result is None]
        results = []
        for index, candidate in enumerate(to_try):
            values = [run.value for run in runs if run.result == index]
            effect = statistics.compare(baseline, values, len(to_try), benchmark.higher_is_better)
            changes = tuple(reporting.planned(candidate.plan.steps, {}, CHANGE))
            source = "" if design.together else str(next(iter(candidate.wants.values())).source)
            results.append(Tried(candidate.name, source, *effect, fmean(values), False, changes))
        better = [(c, r) for c, r in zip(to_try, results) if r.verdict == "better"]
        winners = {id: want for candidate, _ in better for id, want in candidate.wants.items()}
        if design.keep and winners:
            session.keep_winners(winners, "trial")
    kept = session.kept
    measured = {
        want.source: f"measured: {r.effect:+.1f}% ({r.low:+.1f}% to {r.high:+.1f}%)"
        for candidate, r in better
        for want in candidate.wants.values()
    }
    summary = f"What helped {benchmark.command[0]} on {context.host.uname[1]}"
    is_kept = design.keep and not kept.exit_code
    return Trial(
        session.exit_code(),
        stack.names,
        tuple(benchmark.command),
        benchmark.metric,
        benchmark.higher_is_better,
        design.seed,
        fmean(baseline),
        tuple(tried._replace(kept=is_kept and tried.verdict == "better") for tried in results),
        tuple(runs),
        _as_profile(context, stack, measured, summary),
        kept.changes,
        tuple(skipped),
        (*kept.failures, *session.failures),
        context.warnings(*wanted.warnings),
        kept.transaction,
    )


def _measure(
    session: BenchmarkSession, to_try: Sequence[Candidate], setup: Setup, design: Design
) -> list[Run]:
    rounds = statistics.schedule(len(to_try), design.runs, random.Random(design.seed))
    order = [0] * design.warmups + rounds
    if restarts := setup.restarts(session.context, str(len(order))):
        session.context.reporter.note(restarts)
    progress, runs = Progress(session.context), []
    for done, chosen in enumerate(order):
        progress.begin_run(done + 1, len(order))
        elapsed = progress.elapsed
        try:
            value = session.run(to_try[chosen - 1].wants if chosen else {})[0]
        except TrialError as error:
            setting = f" (with {to_try[chosen - 1].name})" if chosen else ""
            raise TrialError(error.message + setting, "the host is as it was") from error
        if done >= design.warmups:
            runs.append(Run(elapsed, chosen - 1 if chosen else None, value))
    return runs


class Candidate(NamedTuple):
    name: str
    wants: dict[str, Want]
    plan: Plan


def _candidates(
    stack: Stack,
    winners: Mapping[str, Want],
    session: BenchmarkSession,
    setup: Setup,
    together: bool,
) -> tuple[list[Candidate], list[Setting]]:
    """Return a candidate for each line that would change something, and what cannot be tried."""
    whole = session.plan(winners)
    refuse_if_blocked(whole, ["refused"])
    skipped = [reporting.skipped(skip) for skip in whole.skipped]
    by_line: dict[Source, dict[str, Want]] = {}
    lines: dict[str, Source] = {}  # by knob: the first line of those that move together
    for step in whole.steps:
        if step.is_effect or (want := winners.get(step.knob.id)) is None:
            continue
        if why := setup.why_not(step):
            skipped.append(
                describe.setting(step.knob, "skipped", want.goal, step.before, step.source, why)
            )
        else:
            line = next((lines[id] for id in step.needs if id in lines), want.source)
            lines[step.knob.id] = line
            by_line.setdefault(Source("") if together else line, {})[step.knob.id] = want
    labels = {e.source: f"{e.key} = {e.value}" for s in stack.sections for e in s.entries.values()}
    candidates = []
    for own in by_line.values():
        name = ", ".join(
            dict.fromkeys(labels.get(want.source, want.knob.name) for want in own.values())
        )
        candidate = Candidate(" ".join(stack.names) if together else name, own, session.plan(own))
        if candidate.plan.steps:
            candidates.append(candidate)
        for skip in candidate.plan.skipped:
            skipped.append(reporting.skipped(skip._replace(why=f"{skip.why}; try --together")))
    return candidates, skipped


def _as_profile(context: Context, stack: Stack, reasons: dict[Source, str], summary: str) -> str:
    """Write the lines that have a reason, each in its section, with that section's selectors."""
    sections = {}
    for number, section in enumerate(stack.sections, 1):
        entries = section.entries.values()
        lines = [Line(e.key, e.value, reasons[e.source]) for e in entries if e.source in reasons]
        if lines:
            selectors = {option.name for option in context.registry[section.type].selectors}
            chosen = [Line(e.key, e.value) for e in entries if e.key in selectors]
            sections[f"{section.type}.trial{number}"] = [*chosen, *lines]
    return profile_text(summary, sections)
