"""Carries out a plan: intent on disk, the writes, and then the outcome on disk."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tuneprof.engine import describe, records, recovery, signals
from tuneprof.engine.context import Context
from tuneprof.engine.executor import Outcome, attempted, execute, put_back, touched_by
from tuneprof.engine.planner import Plan
from tuneprof.engine.results import BLOCKING, INCOMPLETE, Recovery, Result
from tuneprof.engine.steps import Step
from tuneprof.errors import (
    EXIT_OK,
    EXIT_PARTIAL,
    EXIT_PUT_BACK,
    Problem,
    RefusedError,
    Source,
    UnavailableError,
    reason_of,
)
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.journal import store
from tuneprof.journal.database import Journal
from tuneprof.journal.history import AUTOMATIC, CHANGE, Change
from tuneprof.journal.state import Failure, Override, State, Unconfirmed, boot_clock, empty_state
from tuneprof.profile.library import Layers


class Request(NamedTuple):
    command: str
    layers: Layers | None
    overrides: dict[str, Override]
    kind: str = CHANGE
    keep_going: bool = False
    undoes: Mapping[str, int] | None = None  # by knob, the change that this takes back
    restated: Mapping[int, str] | None = None  # earlier changes, and their new states
    undone_transaction: int | None = None
    unconfirmed: Unconfirmed | None = None  # an earlier apply that stays on trial
    confirm_within: int | None = None  # puts this one on trial


class Writer:
    """A writing command's hold on the journal."""

    def __init__(self, context: Context, journal: Journal) -> None:
        self.context = context
        self.journal = journal
        self.state = (store.checked_state(context.host, journal) or self._resume()).in_boot(
            context.host.boot_id
        )
        self.recovered: Recovery | None = None
        if crashed := self.state.unfinished:
            with signals.deferred(context.host):
                self.state, self.recovered = recovery.recover(
                    journal, self.state, crashed, context.registry
                )
            context.on_recovery(self.recovered)
            self._publish(self.state)
        context.records = self.state.records

    def _resume(self) -> State:
        """With a new journal, the tuned values must not be taken for the originals."""
        state = store.read_copy(self.context.host) or empty_state()
        if state.records or state.layers or state.overrides:
            message = "the journal is new, so the originals come from the copy of its state"
            self.context.findings.warn(Problem(Source(self.journal.path), message))
        state = state._replace(unfinished=None, unconfirmed=None)
        if state != empty_state():
            self.journal.start_from(state)
        return state

    def carry_out(self, request: Request, plan: Plan) -> Result:
        if not request.keep_going:
            refuse_if_blocked(plan)
        changes = describe.planned(plan.steps, self.state.records, request.kind)
        if request.undoes:
            changes = [each._replace(undoes=request.undoes.get(each.setting)) for each in changes]
        is_same = (request.layers, request.overrides) == (self.state.layers, self.state.overrides)
        if is_same and not plan.steps and not request.restated and not request.undone_transaction:
            self.save(self._state_after(request, plan, {}))
            return self._result(plan, None, [], [])
        with signals.deferred(self.context.host) as was_interrupted:
            transaction = self.begin(request.command, plan.steps)
            outcomes = execute(plan.steps, request.keep_going, was_interrupted)
            changes = describe.executed(changes, outcomes)
            failures = describe.failures(outcomes)
            stopped = (
                [Failure("", request.command, "interrupted by a signal", "")]
                if was_interrupted()
                else []
            )
            failures = failures + stopped if request.kind == AUTOMATIC else stopped or failures
            # A boot that runs out of time keeps what worked. A person's Ctrl-C takes it all back.
            if request.kind == AUTOMATIC or not failures or (request.keep_going and not stopped):
                try:
                    return self._keep(transaction, request, plan, outcomes, changes, failures)
                except UnavailableError as error:
                    failures = [Failure("", "journal", error.message, "")]
            return self._take_back(transaction, plan, outcomes, changes, failures)

    def begin(self, command: str, steps: Sequence[Step]) -> int:
        """Commits the intent, and returns the transaction's number."""
        user, intent = self.context.user or _user(), recovery.intent(steps)
        begun = self.journal.begin(command, user, self.state.boot_id, intent)
        self._publish(self.state._replace(unfinished=begun))
        return begun.transaction

    def save(self, state: State) -> None:
        """For a change of state that writes no setting."""
        state = state._replace(serial=self.state.serial)
        if state != self.state:
            state = state._replace(serial=state.serial + 1)
            self.journal.save(state)
        self._publish(state)
        self.state = state

    def _state_after(self, request: Request, plan: Plan, outcomes: Mapping[str, Outcome]) -> State:
        after = records.after_execution(plan.records, outcomes)
        only = plan.scope.only
        failures = {
            id: each
            for id, each in self.state.failures.items()
            if only is not None and id not in only
        }
        failures |= {each.setting: each for each in _blocked(plan) + describe.failures(outcomes)}
        boot_id, unconfirmed = self.state.boot_id, request.unconfirmed
        if request.confirm_within is not None:
            unconfirmed = Unconfirmed(None, boot_clock() + request.confirm_within, boot_id)
        return State(
            boot_id,
            request.layers,
            request.overrides,
            after,
            failures,
            unconfirmed=unconfirmed,
            serial=self.state.serial + 1,
        )

    def _keep(
        self,
        transaction: int,
        request: Request,
        plan: Plan,
        outcomes: Mapping[str, Outcome],
        changes: list[Change],
        failures: list[Failure],
    ) -> Result:
        old, state = self.state, self._state_after(request, plan, outcomes)
        previous = None
        if request.kind == CHANGE and (state.layers, state.overrides) != (
            old.layers,
            old.overrides,
        ):
            ids = {
                id
                for id in old.overrides | state.overrides
                if old.overrides.get(id) != state.overrides.get(id)
            }
            ids |= {change.setting for change in changes if change.setting in old.overrides}
            previous = {
                **({} if state.layers == old.layers else {"layers": old.layers}),
                "overrides": {id: old.overrides.get(id) for id in ids},
            }
            if state.unconfirmed:
                state = state._replace(
                    unconfirmed=state.unconfirmed._replace(transaction=transaction)
                )
        goals = [
            record.goal if (record := old.records.get(each.setting)) else None for each in changes
        ]
        changes = self.journal.finish(
            transaction,
            "partial" if failures or _blocked(plan) else "done",
            state,
            list(zip(changes, goals)),
            previous,
            request.restated,
            request.undone_transaction,
            state.tuning != old.tuning,
        )
        self.state = state
        self._publish(state)
        return self._result(plan, transaction, changes, failures)

    def _take_back(
        self,
        transaction: int,
        plan: Plan,
        outcomes: Mapping[str, Outcome],
        changes: list[Change],
        failures: list[Failure],
    ) -> Result:
        written = attempted(outcomes)
        # If the journal cannot be written, the intent stays, and the next command recovers.
        with contextlib.suppress(UnavailableError):
            self.journal.amend(transaction, recovery.intent(plan.steps, written))
        back = put_back(touched_by(plan.steps, written))
        stuck = records.stuck(back)
        changes = describe.reverted(changes, stuck)
        not_back = describe.failures(stuck, "put it back to")
        self.state = self.state._replace(
            records=records.after_put_back(self.state.records, back),
            failures=self.state.failures | {each.setting: each for each in not_back},
        )
        is_clean = not stuck and all(change.state != "stuck" for change in changes)
        with contextlib.suppress(UnavailableError):
            outcome = "failed" if is_clean else "partial"
            changes = self.journal.finish(
                transaction, outcome, self.state, [(each, None) for each in changes]
            )
            self._publish(self.state)
        result = self._result(plan, transaction, changes, failures + not_back)
        return result._replace(exit_code=EXIT_PUT_BACK if is_clean else EXIT_PARTIAL, skipped=())

    def _publish(self, state: State) -> None:
        try:
            store.publish(self.context.host, state)
        except OSError as error:
            message = f"other users will see an old status: {reason_of(error)}"
            self.context.findings.warn(Problem(Source(PUBLISHED), message))

    def _result(
        self, plan: Plan, transaction: int | None, changes: list[Change], failures: list[Failure]
    ) -> Result:
        is_partial = failures or any(aside.status in INCOMPLETE for aside in plan.asides)
        return Result(
            EXIT_PARTIAL if is_partial else EXIT_OK,
            tuple(self.state.profiles),
            tuple(changes),
            transaction,
            plan.in_place,
            tuple(map(describe.skipped, plan.asides)),
            tuple(failures),
            self.context.listed(self.state.overrides),
            self.context.warnings(),
            self.recovered,
        )


def _blocked(plan: Plan) -> list[Failure]:
    asides = (aside for aside in plan.asides if aside.status in BLOCKING)
    return [Failure(aside.knob.id, aside.knob.name, aside.why, aside.source) for aside in asides]


def refuse_if_blocked(plan: Plan) -> None:
    if blocked := _blocked(plan):
        raise RefusedError(
            "\n".join(f"{each.source}: {each.name}: {each.reason}" for each in blocked)
        )


def _user() -> str:
    import pwd

    try:
        name = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        name = str(os.getuid())
    behind = os.environ.get("SUDO_USER")
    return f"{behind} as {name}" if behind and behind != name else name
