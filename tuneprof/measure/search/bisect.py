"""bisect: finds which of the changes since a good transaction made things worse."""

from __future__ import annotations

from collections.abc import Sequence

from tuneprof import paths
from tuneprof.commands.drafting import Draft, spelling
from tuneprof.engine import describe, reporting, steps, undo
from tuneprof.engine.context import Context
from tuneprof.engine.proposal import Request
from tuneprof.engine.results import Setting
from tuneprof.engine.wanted import in_force
from tuneprof.errors import EXIT_DRIFT, Problem, RefusedError
from tuneprof.journal.history import CHANGE, UNDO, Change, ChangeState
from tuneprof.journal.state import Failure, Override
from tuneprof.measure.search import bisector
from tuneprof.measure.search.benchmark import StoppedError, TrialError
from tuneprof.measure.search.optimizer import Phase
from tuneprof.measure.search.session import BenchmarkSession, Changes, Progress, Setup, benchmarking
from tuneprof.measure.search.statistics import Effect
from tuneprof.measure.search.suspects import Term
from tuneprof.plugin import Want
from tuneprof.tuples import NamedTuple
from tuneprof.values import EXACTLY, Goal


class Suspect(NamedTuple):
    """One line, or lines that can only move together. Its changes lead from good to now."""

    source: str
    changes: tuple[Change, ...]


class Culprit(NamedTuple):
    suspects: tuple[Suspect, ...]  # several if they hurt only together


class BisectRun(NamedTuple):
    at: float
    phase: Phase
    in_force: tuple[int, ...]  # indexes in `suspects`; the others were undone
    value: float | None
    failure: str = ""


class Bisection(NamedTuple):
    exit_code: int
    verdict: bisector.BisectVerdict
    good: int  # the transaction
    command: tuple[str, ...]
    metric: str | None
    higher_is_better: bool
    pass_or_fail: bool
    seed: int
    suspects: tuple[Suspect, ...]
    culprits: tuple[Culprit, ...]
    regression: Effect | None  # now, against the good tuning
    recovery: Effect | None  # without the culprits, against now, on fresh runs
    explains_all: bool
    runs: tuple[BisectRun, ...]
    remedy: str  # a profile that gives the culprits their good values
    changes: tuple[Change, ...]  # of --keep
    skipped: tuple[Setting, ...]
    failures: tuple[Failure, ...]
    warnings: tuple[Problem, ...]
    transaction: int | None


def bisect(
    context: Context, setup: Setup, good: int | None, max_runs: int | None, seed: int, keep: bool
) -> Bisection:
    setup.check(context)
    if not context.host.exists(paths.JOURNAL):
        raise RefusedError("there is no change to search: nothing has been applied")
    with benchmarking(context, "bisect", setup) as session:
        good = _good(session, good)
        suspects, undoings, skipped = _suspects(session, setup, good)
        budget = max_runs or bisector.usual_budget(len(suspects))
        cost = f"changes since transaction {good}: {len(suspects)}; it takes up to {budget} runs"
        context.reporter.note(
            "; ".join(filter(None, (cost, setup.restarts(context, f"up to {budget}"))))
        )
        runner = _Runner(session, undoings, budget)
        conclusion = bisector.bisect(
            len(suspects), runner, setup.benchmark.higher_is_better, budget, seed
        )
        if conclusion.verdict == "good-fails":
            raise TrialError(
                f"{runner.runs[-1].failure} (both now and with the tuning of transaction {good})",
                "the host is as it was; name an earlier one with --good",
            )
        confirmed = conclusion.culprits if conclusion.verdict == "found" else ()
        at_fault = sorted(set[int]().union(*confirmed))
        remedy = {id: want for index in at_fault for id, want in undoings[index].items()}
        changes = [change for index in at_fault for change in suspects[index].changes]
        if keep and at_fault:
            _undo(session, remedy, changes, good)
    kept = session.kept
    benchmark = setup.benchmark
    return Bisection(
        session.exit_code() or (EXIT_DRIFT if conclusion.verdict == "unconfirmed" else 0),
        conclusion.verdict,
        good,
        tuple(benchmark.command),
        benchmark.metric,
        benchmark.higher_is_better,
        conclusion.is_pass_or_fail,
        seed,
        tuple(suspects),
        tuple(Culprit(tuple(suspects[i] for i in sorted(term))) for term in conclusion.culprits),
        conclusion.regression,
        conclusion.recovery,
        conclusion.is_whole,
        tuple(runner.runs),
        _as_profile(context, changes, good),
        kept.changes,
        tuple(skipped),
        (*kept.failures, *session.failures),
        context.warnings(),
        kept.transaction,
    )


def _good(session: BenchmarkSession, given: int | None) -> int:
    if given is not None:
        return given
    if (newest := session.locked.journal.newest_retuning()) is None:
        raise RefusedError("there is no change to search: nothing has been applied")
    return newest - 1


def _undoings(session: BenchmarkSession, good: int) -> tuple[Changes, dict[str, str]]:
    """Return what takes each changed knob back, and the line that changed it."""
    context, journal, state = session.context, session.locked.journal, session.locked.state
    # Before the first transaction is number 0, which has no entry of its own.
    tuning = journal.tuning_after(0) if good == 0 else None
    tuning = (tuning or undo.tuning_after(journal, good))._replace(staged=state.staged)
    then = in_force(context, state.with_tuning(tuning)).wants
    now = in_force(context, state).wants

    def goal(want: Want | None) -> object:
        return want.goal if want and not want.status else None

    changed = {
        id: str(want.source) + ("" if id in now else " (taken out)")
        for id, want in {**then, **now}.items()
        if goal(then.get(id)) != goal(now.get(id)) and not want.knob.companion
    }
    return {id: then[id] if goal(then.get(id)) else None for id in changed}, changed


def _suspects(
    session: BenchmarkSession, setup: Setup, good: int
) -> tuple[list[Suspect], list[Changes], list[Setting]]:
    """Return the suspects, what undoes each, and what cannot be undone for a run."""
    undoings, sources = _undoings(session, good)
    plan = session.plan(undoings)
    if blocked := plan.blocked():
        raise RefusedError(
            f"transaction {good} cannot be tried: {blocked[0].name}: {blocked[0].reason}"
        )
    skipped = [reporting.skipped(skip) for skip in plan.skipped]
    made: dict[str, Change] = {}
    for step in plan.steps:
        if step.is_effect or step.knob.id not in undoings:
            continue
        knob, source = step.knob, sources[step.knob.id]
        if why := setup.why_not(step):
            skipped.append(describe.setting(knob, "skipped", step.goal, step.before, source, why))
        else:
            made[knob.id] = _as_made(session, step, source)

    def line_of(step: steps.Step) -> str:
        """Name a step's line. The overrides of one transaction count as one line."""
        if (change := made.get(step.knob.id)) is None:
            return step.knob.id
        if change.source.startswith("override"):
            return f"{change.source} {change.transaction}"
        return change.source

    lines = (
        [made[step.knob.id] for step in line if step.knob.id in made]
        for line in steps.by_line(plan.steps, line_of)
    )
    groups = sorted(filter(None, lines), key=lambda changes: changes[0].id or 0)
    if not groups:
        why = "; ".join(f"{skip.name}: {skip.note}" for skip in skipped[:3])
        hint = why or "name an earlier one with --good; `tuneprof history` lists them"
        raise RefusedError(f"there is no change to search since transaction {good}", hint)
    suspects = [Suspect(", ".join(dict.fromkeys(c.source for c in g)), tuple(g)) for g in groups]
    return suspects, [{c.setting: undoings[c.setting] for c in g} for g in groups], skipped


def _as_made(session: BenchmarkSession, undoing: steps.Step, source: str) -> Change:
    knob, good, now = undoing.knob, undoing.after, undoing.before
    texts = describe.shown(knob, good), describe.shown(knob, now)
    change = Change(knob.id, knob.name, good, now, source, *texts, state="applied")
    journal = session.locked.journal
    made = journal.newest_of(knob.id, CHANGE), journal.newest_of(knob.id, UNDO)
    newest = max((entry.change for entry in made if entry), key=lambda c: c.id or 0, default=change)
    return change._replace(id=newest.id, transaction=newest.transaction)


class _Runner:
    def __init__(self, session: BenchmarkSession, undoings: Sequence[Changes], budget: int) -> None:
        self._session, self._undoings, self._budget = session, undoings, budget
        self._progress = Progress(session.context)
        self.runs: list[BisectRun] = []

    def _changes(self, choice: Term) -> Changes:
        undone = (undoing for index, undoing in enumerate(self._undoings) if index not in choice)
        return {id: want for undoing in undone for id, want in undoing.items()}

    def allows(self, choice: Term) -> bool:
        return not self._session.refusal(self._changes(choice))

    def run(self, choice: Term, phase: Phase) -> Sequence[float] | None:
        number, figures, failure = len(self.runs) + 1, None, ""
        self._progress.begin_run(number, max(number, self._budget), " at most")
        at = self._progress.elapsed
        try:
            figures = self._session.run(self._changes(choice))
        except StoppedError as error:
            raise TrialError(error.message, "the host is as it was") from error
        except TrialError as error:  # A WriteError says nothing of the changes, so it ends it all.
            failure = error.message
        self.runs.append(
            BisectRun(at, phase, tuple(sorted(choice)), figures[0] if figures else None, failure)
        )
        return figures


def _undo(session: BenchmarkSession, remedy: Changes, changes: Sequence[Change], good: int) -> None:
    """Hold each setting at its good value with an override, as `rollback` does."""
    journal, registry = session.locked.journal, session.context.registry
    overrides, restated = {}, dict[int, ChangeState]()
    for change in changes:
        want, knob = remedy[change.setting], registry.knob(change.setting, change.name)
        overrides[knob.id] = Override(
            knob.name, want.goal if want else None, "bisect", knob.is_private()
        )
        standing = filter(None, map(journal.change, journal.standing_after(knob.id, 0)))
        since = (entry.change for entry in standing if (entry.change.transaction or 0) > good)
        restated |= dict.fromkeys((later.id or 0 for later in since), "undone")
    undoes = {
        change.setting: change.id for change in changes if change.id and change.id in restated
    }
    request = Request("keep", "bisect --keep", UNDO, undoes=undoes, restated=restated)
    session.keep(request._replace(is_undoable=True), overrides)


def _as_profile(context: Context, changes: Sequence[Change], good: int) -> str:
    draft, remarks = Draft(), []
    for change in changes:
        knob = context.registry.knob(change.setting, change.name)
        if form := spelling(context, knob, Goal(EXACTLY, change.before or "")):
            draft.add(form, f"{change.source} made it {change.after_text}")
        else:
            remarks.append(f"no line can say {change.name} = {change.before_text}")
    return draft.text(f"The culprits' values as of transaction {good}", remarks)
