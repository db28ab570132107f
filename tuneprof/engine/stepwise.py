"""Applies one line at a time, with a health check after each."""

from __future__ import annotations

import math
import shlex
import time
from collections.abc import Sequence

from tuneprof.engine import abort, executor, records, reporting
from tuneprof.engine.context import Context
from tuneprof.engine.executor import Outcome
from tuneprof.engine.left_out import FAILED_THE_CHECK
from tuneprof.engine.passes import MOST_PASSES, Passes, WriteOptions
from tuneprof.engine.proposal import Probe, Proposal
from tuneprof.engine.steps import Step, by_line, may_reshape
from tuneprof.journal.history import Change
from tuneprof.journal.state import Failure, LeftOut, Override, Record, State


class Checked(Passes):
    def __init__(self, context: Context, goal: State, proposal: Proposal, probe: Probe) -> None:
        super().__init__(context, goal, proposal)
        self.probe = probe
        self._dropped: dict[str, Change] = {}

    def run(self, options: WriteOptions) -> None:
        if self.probe.one_by_one and not self._line_by_line(options):
            return
        # What cannot be undone waits until the rest has passed.
        one_way = {
            s.knob.id for s in self.plan.steps if s.knob.action or s.knob.is_final(s.after or "")
        }
        self.spared |= one_way
        self.plan = self.plan._replace(
            steps=[s for s in self.plan.steps if s.knob.id not in one_way]
        )
        if self._passes_check(options) and one_way:
            self.spared -= one_way
            self._plan_again(reshaped=False)
            self._passes_check(options)

    def _passes_check(self, options: WriteOptions) -> bool:
        has_work = bool(self.plan.steps)
        super().run(options)
        if options.should_stop() or (self.has_failed() and not options.keep_going):
            return False
        if has_work and (why := self._check()):
            self.fatal = Failure("", "--check", f"it failed after the changes: {why}", "")
        return self.fatal is None

    def _line_by_line(self, options: WriteOptions) -> bool:
        """Apply and check one line at a time. Return False if the command must be put back."""
        keep_going, should_stop, record_intent = options
        turns: list[str] = []
        while self.plan.steps and not should_stop():
            lines = by_line(self.plan.steps, self._line_of)
            steps = lines[0]
            written = [step for step in steps if not step.is_effect]
            name = ", ".join(dict.fromkeys(map(self._line_of, written)))
            if turns.count(name) >= MOST_PASSES:
                break  # It does not stay, which the ordinary passes report.
            turns.append(name)
            self._context.reporter.applying(f"[{len(turns)}/{len(turns) + len(lines) - 1}] {name}")
            before = dict(self.records), dict(self.outcomes)
            self._record_steps(steps)
            record_intent(list(self.steps.values()))
            outcomes = self._execute(steps, False, should_stop)
            refused = reporting.failures(outcomes) if executor.has_failed(outcomes.values()) else []
            why = refused[0].reason if refused else self._check()
            if should_stop():
                return False
            if why:
                names = ", ".join(step.knob.name for step in written)
                failure = Failure(
                    steps[0].knob.id, names, why if refused else f"it broke the check: {why}", name
                )
                if not (keep_going and self._drop(steps, failure, *before)):
                    self.fatal = self.fatal or (None if refused else failure)
                    return False
            self._keep_records_of([step for line in lines[1:] for step in line])
            self._plan_again(may_reshape(steps) or bool(why))
            if self.plan.blocked() and not keep_going:
                return False
        return not should_stop()

    def _keep_records_of(self, waiting: Sequence[Step]) -> None:
        """Keep the records of settings not yet released, so that they are planned again."""
        old = self.goal.records
        released = (step.knob.id for step in waiting if step.goal is None and not step.is_effect)
        self.records = self.records | {id: old[id] for id in released if id in old}

    def _line_of(self, step: Step) -> str:
        old = self.goal.records.get(step.knob.id)
        if step.goal is None and old and old.source:
            return f"{old.source} (no longer set)"
        return step.source

    def _check(self) -> str:
        try:
            end = time.monotonic() + self.probe.pause
            while (left := end - time.monotonic()) > 0:
                self._context.host.progress(f"pausing for {math.ceil(left)} s")
                time.sleep(min(left, 0.2))
            return self.probe.check()
        except InterruptedError:
            return "interrupted"

    def _drop(
        self,
        steps: Sequence[Step],
        failure: Failure,
        old_records: dict[str, Record],
        old_outcomes: dict[str, Outcome],
    ) -> bool:
        """Undo one line and hold it. Return False if the check still fails."""
        back = abort.put_back(self._context, steps, self.attempted())
        if why := "it would not go back" if records.stuck(back) else self._check():
            reason = f"{failure.reason}; and undoing it did not help: {why}"
            self.fatal = failure._replace(reason=reason)
            return False
        ids = [step.knob.id for step in steps]
        self._dropped |= {
            c.setting: c for c in reporting.reverted(super().changes, {}) if c.setting in ids
        }
        release = shlex.join(["tuneprof", "unset", steps[0].knob.name])
        self.held_lines.append(
            failure._replace(reason=f"{failure.reason}; it is held until `{release}`")
        )
        overrides, left_out = dict(self.goal.overrides), dict(self.goal.left_out)
        held = [step for step in steps if not (step.is_effect or step.knob.companion)]
        for step in held:
            old = self.goal.records.get(step.knob.id)
            goal = old.goal if old and old.goal != step.goal else None
            name, is_private = step.knob.name, step.knob.is_private()
            overrides[step.knob.id] = Override(name, goal, FAILED_THE_CHECK, is_private)
            if step.goal:
                left_out[step.knob.id] = LeftOut(
                    name, step.goal, step.source, failure.reason, "check", goal, is_private
                )
        self.goal = self.goal._replace(overrides=overrides, left_out=left_out)
        self.outcomes = old_outcomes
        self.records = {id: record for id, record in old_records.items() if id not in ids}
        self.records |= {id: self.goal.records[id] for id in ids if id in self.goal.records}
        self.spared |= {step.knob.id for step in held}
        return True

    @property
    def changes(self) -> list[Change]:
        made = {change.setting: change for change in super().changes}
        changes = (made.get(id) or self._dropped.get(id) for id in self._changes)
        return list(filter(None, changes))
