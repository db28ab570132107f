"""optimize: searches for the best values, and claims only what fresh runs confirm."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

from tuneprof.commands.drafting import Draft, spelling
from tuneprof.engine.audit_trail import digest_of
from tuneprof.engine.context import Context
from tuneprof.engine.locking import writing
from tuneprof.engine.temporary import WriteError
from tuneprof.errors import EXIT_DRIFT, EXIT_PUT_BACK, Problem, RefusedError
from tuneprof.journal.history import Change
from tuneprof.journal.state import Failure
from tuneprof.measure.search import optimizer, space
from tuneprof.measure.search.benchmark import StoppedError, TrialError
from tuneprof.measure.search.checkpoint import Checkpoint
from tuneprof.measure.search.effects import Combination
from tuneprof.measure.search.optimizer import Limit, Phase, Suggestion
from tuneprof.measure.search.session import BenchmarkSession, Progress, Setup, benchmarking
from tuneprof.measure.search.space import Dimension
from tuneprof.plugin import Want
from tuneprof.tuples import NamedTuple

DEFAULT_RUNS = 120
_MOST_RUNS_IN_A_TIME = 2000
_MOST_FAILURES_IN_A_ROW = 2
SearchVerdict = Literal["better", "nothing-helps", "inconclusive", "planned"]


class Search(NamedTuple):
    tries: Sequence[str]
    presets: Sequence[str]
    max_runs: int | None
    max_time: float | None
    limits: Sequence[Limit]
    seed: int
    keep: bool = False


class Level(NamedTuple):
    """`effect` is an unconfirmed estimate in percent, beside the value in force."""

    value: str
    in_force: bool
    bad: str = ""  # why it is left out, or how the benchmark failed under it
    effect: float | None = None
    low: float | None = None
    high: float | None = None


class Searched(NamedTuple):
    name: str
    levels: tuple[Level, ...]
    chosen: str | None = None  # if it is part of the confirmed result

    @property
    def in_force(self) -> str:
        return next(level.value for level in self.levels if level.in_force)

    @property
    def chosen_level(self) -> Level | None:
        return next((level for level in self.levels if level.value == self.chosen), None)


class SearchRun(NamedTuple):
    at: float  # seconds into the search
    phase: Phase
    values: tuple[str, ...]  # as in `settings`
    value: float | None
    failure: str = ""
    required: tuple[float, ...] = ()  # the figures that --require names


class Optimum(NamedTuple):
    """`effect`, `low` and `high` are the change in the metric in percent, in the confirmation."""

    exit_code: int
    verdict: SearchVerdict
    note: str
    command: tuple[str, ...]
    metric: str | None
    higher_is_better: bool
    seed: int
    settings: tuple[Searched, ...]
    runs: tuple[SearchRun, ...] = ()
    effect: float | None = None
    low: float | None = None
    high: float | None = None
    winners: str = ""  # as a profile
    changes: tuple[Change, ...] = ()  # those that were kept
    failures: tuple[Failure, ...] = ()
    warnings: tuple[Problem, ...] = ()
    transaction: int | None = None
    stopped_early: bool = False  # since more runs were unlikely to change the answer


def preview(context: Context, setup: Setup, search: Search) -> Optimum:
    with writing(context, dry_run=True) as locked:
        session = BenchmarkSession(context, "", setup, lambda group: None)
        session.locked = locked
        dimensions, refused = _space(session, setup, search)
    settings = tuple(_searched(dimension, refused, None, 0, {}) for dimension in dimensions)
    return _result(
        setup, search, "planned", _cost(context, setup, search, dimensions), settings
    )._replace(warnings=context.warnings())


def optimize(
    context: Context, setup: Setup, search: Search, flags: dict[str, Any], resumes: bool
) -> Optimum:
    """Search for the best values. `flags` are saved with the runs, for `--resume`."""
    setup.check(context)
    space.dimensions(context, search.tries, search.presets)  # A mistake here must leave no journal.
    with benchmarking(context, "optimize", setup) as session:
        dimensions, refused = _space(session, setup, search)
        context.reporter.note(_cost(context, setup, search, dimensions))
        subject = [[d.name, d.axis.base, [value.text for value in d.values]] for d in dimensions]
        tuning = digest_of(session.locked.state.tuning)
        saved = Checkpoint(context.host, flags, [tuning, subject], resumes)
        runner = _Runner(session, dimensions, search, saved)
        axes, is_higher = [d.axis for d in dimensions], setup.benchmark.higher_is_better
        suggestion = optimizer.optimize(
            axes, runner, is_higher, search.limits, search.seed, saved.method
        )
        verdict, note = _verdict(suggestion, runner)
        won = runner.wants_of(suggestion.proposed) if verdict == "better" else {}
        if search.keep and won:
            session.keep_winners(won, "optimize")
    why_bad = {(i, at): runner.why_bad(i, at) for i, at in suggestion.bad}
    shown = suggestion._replace(
        curves=[[_percent(p, is_higher) for p in c] for c in suggestion.curves]
    )
    settings = [_searched(d, refused, shown, i, why_bad) for i, d in enumerate(dimensions)]
    result = _result(
        setup, search, verdict, note, tuple(s if won else s._replace(chosen=None) for s in settings)
    )
    if suggestion.effect:
        result = result._replace(
            effect=suggestion.effect.effect, low=suggestion.effect.low, high=suggestion.effect.high
        )
    return result._replace(
        exit_code=session.exit_code() or (EXIT_DRIFT if verdict == "inconclusive" else 0),
        runs=tuple(runner.runs),
        winners=_as_profile(context, won, result),
        changes=session.kept.changes,
        failures=(*session.kept.failures, *session.failures),
        warnings=context.warnings(),
        transaction=session.kept.transaction,
        stopped_early=suggestion.stopped_early,
    )


def _result(
    setup: Setup, search: Search, verdict: SearchVerdict, note: str, settings: tuple[Searched, ...]
) -> Optimum:
    benchmark = setup.benchmark
    what = tuple(benchmark.command), benchmark.metric, benchmark.higher_is_better
    return Optimum(0, verdict, note, *what, search.seed, settings)


def _space(
    session: BenchmarkSession, setup: Setup, search: Search
) -> tuple[list[Dimension], dict[str, list[Level]]]:
    """Return the settings with the values that can be tried, and the others by setting."""
    usable, refused = [], dict[str, list[Level]]()
    for dimension in space.dimensions(session.context, search.tries, search.presets):
        values = []
        for value in dimension.values:
            plan = session.plan(value.wants)
            reasons = [skip.why for skip in plan.skipped]
            reasons += (w.knob.out_of_range(w.goal.value) for w in value.wants.values() if w.goal)
            reasons += (setup.why_not(step) for step in plan.steps if not step.is_effect)
            if why := next(filter(None, reasons), "") if value.wants else "":
                refused.setdefault(dimension.name, []).append(Level(value.text, False, why))
            else:
                values.append(value)
        usable.append(dimension._replace(values=values))
    if all(len(dimension.values) < 2 for dimension in usable):
        reasons = [f"{name}: {levels[0].bad}" for name, levels in refused.items()]
        raise RefusedError(
            "there is nothing to try", "; ".join(reasons[:3]) or "this host has none of it"
        )
    return usable, refused


def _cost(context: Context, setup: Setup, search: Search, dimensions: Sequence[Dimension]) -> str:
    mixes = math.prod(len(dimension.values) for dimension in dimensions)
    runs = search.max_runs or (None if search.max_time else DEFAULT_RUNS)
    budget = [f"{runs} runs"] if runs else []
    if search.max_time:
        budget.append(f"{search.max_time:g} s")
    restarts = setup.restarts(context, f"up to {runs or _MOST_RUNS_IN_A_TIME}")
    cost = f"the space has {mixes:,} combinations; the search takes up to {' or '.join(budget)}"
    return "; ".join(filter(None, (cost, restarts)))


class _Runner:
    def __init__(
        self,
        session: BenchmarkSession,
        dimensions: Sequence[Dimension],
        search: Search,
        saved: Checkpoint,
    ) -> None:
        self._session, self._dimensions = session, dimensions
        self._search, self._checkpoint = search, saved
        self._progress = Progress(session.context)
        self._budget = search.max_runs or DEFAULT_RUNS
        self._last_run = 0  # its number, once that is known
        self._spent = self._last_run_at = 0.0  # seconds, in the runs so far
        self._choices: list[Combination] = []
        self.runs: list[SearchRun] = []

    def _values_of(self, choice: Combination) -> list[space.Value]:
        return [dimension.values[at] for dimension, at in zip(self._dimensions, choice)]

    def wants_of(self, choice: Combination) -> dict[str, Want]:
        return {id: want for value in self._values_of(choice) for id, want in value.wants.items()}

    def allows(self, choice: Combination) -> bool:
        return self._checkpoint.answer(
            ["allows", *choice], lambda: not self._session.refusal(self.wants_of(choice))
        )

    def budget(self) -> int:
        """Count the runs by the saved times alone, so that a resumed search decides alike."""
        limit, done = self._search.max_time, len(self.runs)
        if limit and self._spent:
            most = self._search.max_runs or _MOST_RUNS_IN_A_TIME
            self._budget = min(most, done + max(0, int((limit - self._spent) * done / self._spent)))
        return self._budget

    def will_end_after(self, runs: int) -> None:
        self._last_run = len(self.runs) + runs

    @property
    def was_cut_short(self) -> bool:
        """Tell whether --max-time ended the search. One with nothing to confirm ends early too."""
        return self._budget < optimizer.LEAST_RUNS and len(self.runs) < optimizer.LEAST_RUNS - 2

    def run(self, choice: Combination, phase: Phase) -> Sequence[float] | None:
        figures, failure, seconds = self._checkpoint.answer(
            ["run", *choice], lambda: self._run(choice, phase)
        )
        texts = tuple(value.text for value in self._values_of(choice))
        metric, required = (figures[0], tuple(figures[1:])) if figures else (None, ())
        self.runs.append(SearchRun(self._spent, phase, texts, metric, failure, required))
        self._choices.append(choice)
        self._spent += seconds
        return figures

    def _run(self, choice: Combination, phase: Phase) -> tuple[list[float] | None, str, float]:
        what = " (confirming)" if phase == "confirm" else ""
        self._progress.begin_run(len(self.runs) + 1, self._last_run or self._budget, what)
        try:
            return self._session.run(self.wants_of(choice)), "", self._seconds_since_last_run()
        except StoppedError as error:
            hint = "its settings are put back"
            if self._session.was_signalled():
                hint += "; `tuneprof optimize --resume` goes on"
            raise TrialError(error.message, hint) from error
        except (TrialError, WriteError) as error:
            if error.exit_code != EXIT_PUT_BACK:
                raise
            recent = [run.failure for run in self.runs[-_MOST_FAILURES_IN_A_ROW:]]
            if not self.wants_of(choice) and all(recent):  # So the values are not what breaks it.
                raise TrialError(
                    f"{error.message} (with nothing changed)", "the host is as it was"
                ) from error
            return None, error.message, self._seconds_since_last_run()

    def _seconds_since_last_run(self) -> float:
        """Time a run from the end of the one before, so that the time to choose it counts too."""
        earlier, self._last_run_at = self._last_run_at, self._progress.elapsed
        return self._last_run_at - earlier

    def why_bad(self, axis: int, at: int) -> str:
        return next(
            r.failure
            for c, r in zip(self._choices[::-1], self.runs[::-1])
            if r.failure and c[axis] == at
        )


def _verdict(suggestion: Suggestion, runner: _Runner) -> tuple[SearchVerdict, str]:
    if runner.was_cut_short and not (
        suggestion.effect and suggestion.effect.verdict == "better" and suggestion.is_within_limits
    ):
        return "inconclusive", "the time was up before there were enough"
    if not runner.wants_of(suggestion.proposed):
        return "nothing-helps", "no value did better than the one in force"
    if suggestion.effect is None:
        failure = next(run.failure for run in reversed(runner.runs) if run.failure)
        return "inconclusive", f"too many confirming runs failed: {failure}"
    if suggestion.effect.verdict != "better":
        return "nothing-helps", "fresh runs did not confirm the most promising values"
    if not suggestion.is_within_limits:
        return "nothing-helps", "the most promising values did not meet --require in fresh runs"
    return "better", ""


def _percent(point: tuple[float, float, float], is_higher: bool) -> tuple[float, float, float]:
    effect, *ends = (100 * math.expm1(min(50, gain if is_higher else -gain)) for gain in point)
    return effect, min(ends), max(ends)


def _searched(
    dimension: Dimension,
    refused: dict[str, list[Level]],
    suggestion: Suggestion | None,
    index: int,
    why_bad: dict[tuple[int, int], str],
) -> Searched:
    levels = []
    for at, value in enumerate(dimension.values):
        level = Level(value.text, not value.wants, why_bad.get((index, at), ""))
        if suggestion and not level.bad:
            level = Level(*level[:3], *suggestion.curves[index][at])
        levels.append(level)
    chosen = dimension.values[suggestion.proposed[index]] if suggestion else None
    text = chosen.text if chosen and chosen.wants else None
    return Searched(dimension.name, (*levels, *refused.get(dimension.name, ())), text)


def _as_profile(context: Context, won: dict[str, Want], result: Optimum) -> str:
    draft, remarks = Draft(), []
    for want in won.values():
        if want.goal and (form := spelling(context, want.knob, want.goal)):
            draft.add(form, "")
        else:
            remarks.append(f"no line can say {want.knob.name} = {want.goal}")
    if won:
        remarks.append(
            f"measured together: {result.effect:+.1f}% ({result.low:+.1f}% to {result.high:+.1f}%)"
        )
    return draft.text(f"What helped {result.command[0]} on {context.host.uname[1]}", remarks)
