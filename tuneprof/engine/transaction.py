"""Carries a proposal out: the intent on disk, the writes, and then the outcome on disk."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from tuneprof import paths
from tuneprof.engine import abort, audit_trail, briefing, commit, records, reporting, signals
from tuneprof.engine.passes import Passes, WriteOptions
from tuneprof.engine.planner import Scope
from tuneprof.engine.proposal import (
    Proposal,
    Request,
    for_undo,
    propose,
    refuse_if_blocked,
    result_of,
    shown,
)
from tuneprof.engine.results import BLOCKING, INCOMPLETE, Result
from tuneprof.engine.session import Session
from tuneprof.engine.steps import Step
from tuneprof.engine.timed_revert import RevertPlan
from tuneprof.engine.wanted import Wanted
from tuneprof.errors import (
    EXIT_OK,
    EXIT_PARTIAL,
    EXIT_PUT_BACK,
    Problem,
    Source,
    TuneprofError,
    UnavailableError,
)
from tuneprof.journal import encoding, spare
from tuneprof.journal.history import CHANGE, Change, TransactionState
from tuneprof.journal.state import Failure, Replaced, Revertible, State, Unconfirmed
from tuneprof.journal.timeline import Timeline

_NO_MEMORY = Failure("", "journal", "no memory is left to record the changes", "")


def change(session: Session, request: Request, wanted: Wanted, scope: Scope) -> Result:
    """Brings the settings in scope to what is wanted."""
    return carry_out(session, propose(session.context, request, wanted, scope))


def carry_out(session: Session, proposal: Proposal) -> Result:
    """In a preview it only shows the proposal."""
    if not proposal.request.keep_going:
        # A preview may be unable to read or run what root's command can.
        refuse_if_blocked(proposal.plan, ("refused",) if session.is_preview else BLOCKING)
    if session.is_preview:
        return shown(session.context, proposal, session.state)
    return _Transaction(session, proposal).run()


class _Transaction:
    def __init__(self, session: Session, proposal: Proposal) -> None:
        self.session, self.context, self.before = session, session.context, session.state
        self.proposal, self.request = proposal, proposal.request
        goal = commit.goal_of(proposal.wanted.state, session.state, session.reason)
        if self.request.probe is None:
            self.passes = Passes(self.context, goal, proposal)
        else:
            from tuneprof.engine.stepwise import Checked

            self.passes = Checked(self.context, goal, proposal, self.request.probe)
        seconds = self.request.confirm_within
        self.revert = RevertPlan(self.context.host, seconds) if seconds else None
        self.number: int | None = None

    def run(self) -> Result:
        request, passes, revert = self.request, self.passes, self.revert
        is_undo = request.restated or request.undone_transaction
        if passes.goal.asked_for == self.before.asked_for and not (passes.plan.steps or is_undo):
            state = commit.state_after(self.context, self.before, request, passes)
            if state.rulings == self.before.rulings:
                self.session.save(state, self._brief_if_news)
                self._note_unchanged(state)
                return self._kept([], [])
        if revert:
            revert.arm(passes.plan.steps)
        heartbeat = revert.extend if revert else lambda: None
        with signals.deferred(self.context.host, heartbeat) as was_signalled:
            timeline, steps = self.session.timeline(), passes.plan.steps
            self.number = self.session.begin(request.verb, request.command, steps, timeline)
            self._write(self.number, was_signalled)
            if was_signalled():
                passes.fatal = Failure("", request.command, signals.INTERRUPTED, "")
            failures = passes.failures() + ([] if request.keep_going else passes.plan.blocked())
            failures += filter(None, [passes.fatal])
            has_failed = passes.fatal or (passes.has_failed() and not request.keep_going)
            # A boot that runs out of time keeps what worked. A person's Ctrl-C takes it all back.
            if request.is_unattended or not has_failed:
                try:
                    changes, can_undo = self._commit(self.number, timeline, failures)
                except UnavailableError as error:
                    failures = [Failure("", "journal", error.message, "")]
                except MemoryError:  # A forced value may have taken it away from every program.
                    failures = [_NO_MEMORY]
                else:
                    self._publish(changes)
                    return self._kept(changes, failures)._replace(can_undo=can_undo)
            return self._abort(self.number, [f for f in failures if f not in passes.held_lines])

    def _write(self, number: int, was_signalled: Callable[[], bool]) -> None:
        passes, revert = self.passes, self.revert

        def should_stop() -> bool:
            return was_signalled() or bool(revert and revert.is_spent)

        def record_intent(steps: Sequence[Step]) -> None:
            self.session.intend(number, steps)
            if revert:
                revert.arm(steps)

        try:
            passes.run(WriteOptions(self.request.keep_going, should_stop, record_intent))
            if revert:
                revert.correct(list(passes.steps.values()), passes.outcomes)
                revert.require_held()
        except Exception as error:  # even a plugin's bug must end in a put-back
            why = str(error) if isinstance(error, TuneprofError) else repr(error)
            passes.fatal = Failure("", self.request.command, f"could not go on: {why}", "")

    def _commit(
        self, number: int, timeline: Timeline, failures: list[Failure]
    ) -> tuple[list[Change], bool]:
        """Returns the numbered changes, and whether it can be undone as a whole."""
        request, passes, old, journal = self.request, self.passes, self.before, self.session.journal
        state = commit.state_after(self.context, old, request, passes)
        changes, lasting = for_undo(self.context, request.linked(passes.changes), old, state)
        is_undoable = request.kind == CHANGE or request.is_undoable
        previous = commit.replaced(old, state, changes, passes.brought) if is_undoable else None
        if self.revert:  # the journal and the daemon must go by the very same moment
            waiting = Unconfirmed(number if previous else None, self.revert.deadline, old.boot_id)
            state = state._replace(unconfirmed=waiting)
            previous = previous and self._revertible(previous)
        earlier = {id: record.goal for id, record in passes.found_records().items()} | lasting
        goals = [earlier.get(change.setting) for change in changes]
        own = {change.setting for change in changes}
        made = [row for row in request.made if row[0].setting not in own]
        rows = [*made, *zip(changes, goals)]
        outcome: TransactionState = "partial" if failures or passes.plan.blocked() else "done"
        timeline.resume()
        self._note(timeline, state)
        audit_trail.end_command(timeline, outcome, [c for c, _ in rows], request.undone_transaction)
        changes = journal.finish(
            number,
            outcome,
            state,
            rows,
            previous,
            request.restated,
            request.undone_transaction,
            (state.tuning, state.rulings) != (old.tuning, old.rulings),
            timeline.changed,
        )
        self.session.state = state
        return changes, previous is not None

    def _publish(self, changes: list[Change]) -> None:
        journal, state = self.session.journal, self.session.state
        briefing.leave(self.context, journal, state, self._ending(), self.number, changes)
        self.session.publish(state)

    def _note(self, timeline: Timeline, state: State) -> None:
        wanted = self.passes.wanted._replace(state=state)
        kind, seen = self.request.verb, (self.passes.steps, self.passes.watches_all)
        audit_trail.note_transaction(timeline, self.context, kind, self.before, wanted, *seen)

    def _note_unchanged(self, state: State) -> None:
        """A command that has changed nothing must not fail for want of room in the journal."""
        self._note(timeline := self.session.timeline(), state)
        try:
            timeline.save()
        except UnavailableError as error:
            message = f"cannot save the audit's record: {error.message}"
            self.context.findings.warn(Problem(Source("journal"), message, error.hint))

    def _revertible(self, previous: Replaced) -> Replaced:
        """Adds what the daemon may put back by itself, and leaves a spare copy of the undo."""
        steps, request = self.passes.steps.items(), self.request
        rows = {id: Revertible(step.before, self.before.records.get(id)) for id, step in steps}
        previous = previous._replace(revertible=rows)
        body = {"kind": request.verb, "command": request.command, "user": self.context.caller.name}
        body["previous"] = encoding.named(previous)
        spare.write(self.context.host, paths.SPARE_UNDO, body, durable=True)
        return previous

    def _abort(self, number: int, failures: list[Failure]) -> Result:
        passes, steps = self.passes, list(self.passes.steps.values())
        # If the journal cannot be written, the intent stays, and the next command recovers.
        with contextlib.suppress(UnavailableError, MemoryError):
            self.session.intend(number, steps, passes.attempted())
        back = abort.put_back(self.context, steps, passes.attempted(), passes.bystanders())
        changes = reporting.reverted(passes.changes, stuck := records.stuck(back))
        is_clean = not stuck and all(change.state != "stuck" for change in changes)
        # Closing would withdraw the revert plan, which may yet do what has failed here.
        if is_clean or not self.revert or self.revert.is_spent:
            with contextlib.suppress(UnavailableError, MemoryError):
                outcome: TransactionState = "failed" if is_clean else "partial"
                changes = abort.close(self.session, number, outcome, changes, back)
        result = self._result(changes, failures + abort.not_back(back))
        return result._replace(exit_code=EXIT_PUT_BACK if is_clean else EXIT_PARTIAL)

    def _ending(self) -> Proposal:
        return Proposal(self.request, self.passes.wanted, self.passes.plan)

    def _brief_if_news(self, state: State) -> None:
        if state != self.before or self.request.census:
            briefing.leave(self.context, self.session.journal, state, self._ending())

    def _kept(self, changes: list[Change], failures: list[Failure]) -> Result:
        result, skipped = self._result(changes, failures), self.passes.skipped()
        is_partial = failures or any(skip.status in INCOMPLETE for skip in skipped)
        is_in_doubt = any(warning.code == "in-doubt" for warning in result.warnings)
        rows = [*map(reporting.skipped, skipped + self.passes.remaining())]
        # At a boot, and while a bound service starts or stops, the services are yet to settle.
        if not self.request.is_unattended and self.passes.wanted.has_needs:
            rows += self.context.check_services(self.passes.wanted)
        return result._replace(
            exit_code=EXIT_PARTIAL if is_partial or is_in_doubt else EXIT_OK, skipped=tuple(rows)
        )

    def _result(self, changes: list[Change], failures: list[Failure]) -> Result:
        wanted = self.passes.wanted._replace(state=self.session.state)
        plan = self.proposal.plan._replace(overruled=self.passes.overruled)
        return result_of(self.context, self.request, wanted, plan, self.before)._replace(
            changes=tuple(changes),
            transaction=self.number,
            failures=tuple(failures),
            recovered=self.session.recovered,
        )
