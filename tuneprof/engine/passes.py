"""A transaction's writes: a pass over the plan, a fresh look, and further passes while it differs.

A module may bring new settings, and a driver that resets itself may drop some. No plan can
foresee that, so success rests on the look alone.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tuneprof.engine import executor, records, reporting
from tuneprof.engine.context import Context
from tuneprof.engine.executor import FAILED, UNTOUCHED, WRITTEN, Outcome
from tuneprof.engine.planner import Plan, SkippedSetting, new_record
from tuneprof.engine.proposal import Proposal, amiss, left_out_lines, plan_for
from tuneprof.engine.steps import Step, may_reshape, rewrite, woken_by
from tuneprof.engine.wanted import in_force
from tuneprof.journal.history import AUTOMATIC, Change
from tuneprof.journal.state import Failure, Record, State
from tuneprof.plugin import Want
from tuneprof.profile.model import NO_MATCH
from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal

MOST_PASSES = 3


class WriteOptions(NamedTuple):
    """How a transaction wants its writes made."""

    keep_going: bool
    should_stop: Callable[[], bool]
    record_intent: Callable[[Sequence[Step]], None]  # is given every step so far, before more


class Passes:
    """The writes that lead to `goal`: the new layers and overrides, with the old records."""

    def __init__(self, context: Context, goal: State, proposal: Proposal) -> None:
        plan, kind = proposal.plan, proposal.request.kind
        self._context, self.goal, self._kind = context, goal, kind
        self.wanted, self.plan = proposal.wanted, plan  # the newest
        self.overruled = list(plan.overruled)
        self.records = plan.records
        self._forced = goal.forced | dict(plan.scope.forced) | plan.forced
        self.steps: dict[str, Step] = {}  # each from the value that the transaction found
        self.outcomes: dict[str, Outcome] = {}
        self.fatal: Failure | None = None  # a reason to put all back, even under --keep-going
        self.brought: set[str] = set()  # knobs that exist only since one of its writes
        self.held_lines: list[Failure] = []
        self.spared: set[str] = set()  # knobs that no further pass may write
        self._changes: dict[str, Change] = {}
        self._given_up = _given_up(plan)
        # Hotplug looks at its own devices alone, unless a write may reach others.
        self.watches_all = kind != AUTOMATIC or may_reshape(self.plan.steps)
        self._first = {id: (w.knob, context.live(w.knob)) for id, w in self._watched().items()}

    def run(self, options: WriteOptions) -> None:
        keep_going, should_stop, record_intent = options
        for done in range(MOST_PASSES):
            steps = self.plan.steps
            self._record_steps(steps)
            if done or self.outcomes:
                record_intent(list(self.steps.values()))
            outcomes = self._execute(steps, keep_going, should_stop)
            if should_stop() or (executor.has_failed(outcomes.values()) and not keep_going):
                return
            self._plan_again(
                may_reshape([outcomes[id].step for id in executor.attempted(outcomes)])
            )
            if not self.plan.steps:
                break
            if self.plan.blocked() and not keep_going:
                return
        else:
            why = f"it does not stay, even after {MOST_PASSES} passes of writing"
            self._fail([(step, why) for step in self.plan.steps if not step.is_effect])
        self._fail(self._faults())

    @property
    def changes(self) -> list[Change]:
        return reporting.executed(list(self._changes.values()), self.outcomes)

    @property
    def forced(self) -> dict[str, Goal]:
        """Return the goals for which `--force` still holds, since the layers still want them."""
        wants, only = self.plan.wants, self.plan.scope.only

        def holds(id: str, goal: Goal) -> bool:
            if id in wants and not wants[id].status:
                return wants[id].asked.goal == goal
            # A device that is away keeps its own, unless the layers are chosen anew.
            return only is not None and (id not in only or self._kind == AUTOMATIC)

        return {id: goal for id, goal in self._forced.items() if holds(id, goal)}

    def found_records(self) -> dict[str, Record]:
        """Return the records from before the writes, but for the knobs that those have brought."""
        return {id: record for id, record in self.goal.records.items() if id not in self.brought}

    def skipped(self) -> list[SkippedSetting]:
        return list({skip.knob.id: skip for skip in (*self._given_up, *self.plan.skipped)}.values())

    def remaining(self) -> list[SkippedSetting]:
        """Return what else `verify` would fail on, none of which was this command's to set."""
        named = {skip.knob.id for skip in self.plan.skipped} | self._failed()
        live, watched = self._context.live, self._watched()
        others = (want for id, want in watched.items() if id not in named)
        return left_out_lines(self.plan, live) + [
            # It may be waiting for the restart that other settings need.
            skip._replace(status="pending")
            if skip.status == "drift" and self._is_in_scope(skip.knob.id)
            else skip
            for skip in amiss(others, self.records, live)
        ]

    def bystanders(self) -> list[Step]:
        """Give each setting in force a step that leaves it at what the transaction found."""
        values = {id: (knob, r.value) for id, (knob, r) in self._first.items() if not r.status}
        values |= {id: (s.knob, s.before) for id, s in self.steps.items() if not s.is_effect}
        return [Step(knob, value, value) for knob, value in values.values() if not knob.persistent]

    def failures(self) -> list[Failure]:
        return [*self.held_lines, *reporting.failures(self.outcomes)]

    def has_failed(self) -> bool:
        is_blocked = self.held_lines or self.plan.blocked()
        return bool(is_blocked) or executor.has_failed(self.outcomes.values())

    def attempted(self) -> list[str]:
        return executor.attempted(self.outcomes)

    def _is_in_scope(self, id: str) -> bool:
        return self.plan.scope.only is None or id in self.plan.scope.only

    def _watched(self) -> dict[str, Want]:
        wants = self.plan.wants
        ids = wants if self.watches_all else filter(self._is_in_scope, wants)
        return {id: wants[id] for id in ids if wants[id].goal}

    def _failed(self) -> set[str]:
        return {id for id, outcome in self.outcomes.items() if outcome.state == FAILED}

    def _record_steps(self, steps: Sequence[Step]) -> None:
        found, wants = self.found_records(), self.plan.wants
        for change in reporting.planned(steps, found, self._kind, wants, self.goal.lapsed):
            self._changes.setdefault(change.setting, change)
        for step in steps:
            id = step.knob.id
            first = self._first[id][1].value if id in self._first else None
            before = self.steps[id].before if id in self.steps else first
            self.steps[id] = step if before in (None, step.before) else step._replace(before=before)

    def _execute(
        self, steps: Sequence[Step], keep_going: bool, should_stop: Callable[[], bool]
    ) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {}
        try:
            return executor.execute(steps, keep_going, should_stop, into=outcomes)
        finally:
            self._record_outcomes(outcomes)

    def _record_outcomes(self, outcomes: Mapping[str, Outcome]) -> None:
        for id, outcome in outcomes.items():
            earlier = self.outcomes.get(id)
            is_still_written = earlier and (earlier.state, outcome.state) == (WRITTEN, UNTOUCHED)
            self.outcomes[id] = outcome._replace(state=WRITTEN) if is_still_written else outcome
        self.records = records.after_execution(self.plan.records, outcomes)

    def _fail(self, failures: Sequence[tuple[Step, str]]) -> None:
        if failures:
            self._record_steps([step for step, _ in failures])
            self._record_outcomes(
                {s.knob.id: Outcome(s, FAILED, s.before, s.before, why) for s, why in failures}
            )

    def _plan_again(self, reshaped: bool) -> None:
        """Plan again, from the host as it now is."""
        context, old = self._context, self.plan
        context.look_afresh(reshaped)
        context.use_originals(self.records)
        if reshaped:
            # A glob that matched nothing may match now. The rest of the warnings still hold.
            earlier = (warning for warning in self.wanted.warnings if warning.code != NO_MATCH)
            anew = in_force(context, self.goal._replace(records=self.records))
            self.wanted = anew._replace(warnings=(*earlier, *anew.warnings))
        wants = self.wanted.wants
        appeared = self._appeared(wants)
        self.brought |= appeared | (wants.keys() - old.wants.keys())
        self.records = {id: record for id, record in self.records.items() if id not in appeared}
        moved = self._moved(wants)
        self.records = {**self.records, **moved}
        only = old.scope.only
        if only is not None:
            reselected = _reselected(old.wants, wants) if reshaped else []
            only = {*only, *appeared, *moved, *reselected, *self._woken()}
        scope = old.scope._replace(only=only, without=self._failed() | self.spared)
        self.plan = plan_for(context, wants, self.goal._replace(records=self.records), scope)
        self.records = self.plan.records
        self._forced |= self.plan.forced
        self.overruled += self.plan.overruled
        self._given_up += _given_up(self.plan)

    def _woken(self) -> list[str]:
        """Return the knobs that may have been out of reach until a write brought them back."""
        if not any(map(woken_by, self.steps.values())):
            return []
        dormant = [id for id, (_, reading) in self._first.items() if reading.status == "dormant"]
        return dormant + [id for id, record in self.records.items() if record.is_owed]

    def _appeared(self, wants: Mapping[str, Want]) -> set[str]:
        """Return the knobs that a write has brought. Any older record of theirs is void."""
        missing = (
            id
            for id, (_, reading) in self._first.items()
            if reading.value is None and reading.status in ("unsupported", "absent")
        )
        return {
            id
            for id in missing
            if id in wants
            and id not in self.outcomes
            and self._context.live(wants[id].knob).value is not None
        }

    def _moved(self, wants: Mapping[str, Want]) -> dict[str, Record]:
        """Make new records for the knobs that have moved since this transaction last saw them."""
        context, moved = self._context, {}
        for id, want in wants.items():
            record = self.records.get(id)
            was_seen = id in self._first or id in self.outcomes
            if record and record.goal and not want.status and was_seen:
                seen = self.outcomes[id].now if id in self.outcomes else self._first[id][1].value
                now = context.live(want.knob).value
                if now not in (seen, None) and record.read_back in (seen, None):
                    moved[id] = record._replace(read_back=now, asked=None)
        for id, outcome in self.outcomes.items():
            step = outcome.step
            if outcome.state == WRITTEN and id not in self.records and not step.optional:
                knob = context.registry.knob(id, step.knob.name)  # It was given its original back.
                if (now := context.live(knob).value) not in (outcome.now, None):
                    moved[id] = new_record(knob, now)._replace(
                        original=outcome.now, unmanaged=outcome.now
                    )
        return moved

    def _faults(self) -> list[tuple[Step, str]]:
        """Return the written knobs that fail their own check, each with the reason."""
        live = self._context.live
        written = [
            want
            for id, want in self.plan.wants.items()
            if want.goal and id in self.outcomes and self.outcomes[id].state == WRITTEN
        ]
        faults = [(want, why) for want in written if (why := want.knob.fault())]
        # While other settings wait for a restart, a script's check may fail for want of them.
        if faults and any(skip.status == "pending" for skip in self.remaining() if skip.knob.lag):
            return []
        return [
            (rewrite(want, live(want.knob).value), f"its check fails: {why}")
            for want, why in faults
        ]


def _given_up(plan: Plan) -> list[SkippedSetting]:
    return [skip for skip in plan.skipped if skip.status in ("foreign", "final")]


def _reselected(old: Mapping[str, Want], new: Mapping[str, Want]) -> list[str]:
    def meaning(want: Want | None) -> object:
        return want and (want.goal, want.status)

    return [id for id in {**old, **new} if meaning(old.get(id)) != meaning(new.get(id))]
