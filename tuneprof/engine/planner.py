"""Decides what to write, from the wants, the live values and the journal's records.

Nothing here writes. Apply, switch, set, undo, off, boot and hotplug differ only in the wants
that they pass and in their Scope.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from tuneprof.engine import guarding
from tuneprof.engine.readings import Reading, is_foreign, is_rounded, reported
from tuneprof.engine.results import BLOCKING, Status
from tuneprof.engine.steps import Step, in_order, woken_by
from tuneprof.errors import FORCE_HINT
from tuneprof.journal.state import Failure, LeftOut, Record
from tuneprof.plugin import Knob, Objection, Want
from tuneprof.tuples import NamedTuple
from tuneprof.values import EXACTLY, Goal


class Scope(NamedTuple):
    only: Collection[str] | None = None  # the knobs to bring into line; None means all
    restores_foreign: bool = False  # put an original back even over someone else's value
    overrules: bool = False  # go ahead despite objections that allow it
    without: Collection[str] = ()
    forced: Mapping[str, Goal] = {}  # goals for which that was allowed earlier
    left_out: Mapping[str, LeftOut] = {}  # of the state that is planned for
    earlier: Mapping[str, str] = {}  # for an undo: values to return to, if they meet their bounds
    is_off: bool = False  # every original goes back, whatever has come to rely on ours
    is_for_later: bool = False  # it only judges values that are not to be written now

    def covers(self, knob: Knob) -> bool:
        is_named = self.only is None or knob.id in self.only or knob.companion
        return is_named and knob.id not in self.without


class SkippedSetting(NamedTuple):
    """A knob that the plan does not bring into line, and why."""

    knob: Knob
    status: Status
    why: str
    wanted: Goal | None
    found: str | None
    source: str


class Plan(NamedTuple):
    steps: list[Step]
    records: dict[str, Record]  # as they will be before any step has run
    skipped: list[SkippedSetting]
    in_place: int  # wants that need no write
    scope: Scope
    wants: Mapping[str, Want]
    forced: dict[str, Goal]  # the goals that it pursues despite an objection
    overruled: list[Failure]  # the objections that this command's `--force` has passed over

    def blocked(self) -> list[Failure]:
        blocking = (skip for skip in self.skipped if skip.status in BLOCKING)
        return [Failure(skip.knob.id, skip.knob.name, skip.why, skip.source) for skip in blocking]


def target_for(knob: Knob, goal: Goal, record: Record | None, live: str | None) -> str:
    """Choose the value to write. A bound starts from someone else's value, never from ours."""
    kind = knob.kind
    if record is None or is_foreign(knob, record, live):
        return kind.fit(goal, live or "")
    if record.unmanaged is not None and kind.meets(goal, record.unmanaged):
        return record.unmanaged
    return kind.fit(goal, record.original or record.unmanaged or "")


def new_record(knob: Knob, value: str | None) -> Record:
    original = knob.original(value or "") if value is not None or knob.persistent else None
    return Record(
        knob.name, original, original, value, persistent=knob.persistent, private=knob.is_private()
    )


def plan(
    wants: Mapping[str, Want],
    records: Mapping[str, Record],
    live: Callable[[Knob], Reading],
    rebuild: Callable[[str, str], Knob],
    scope: Scope,
) -> Plan:
    return _Planner(wants, records, live, rebuild, scope).plan()


class _Planner:
    def __init__(
        self,
        wants: Mapping[str, Want],
        records: Mapping[str, Record],
        live: Callable[[Knob], Reading],
        rebuild: Callable[[str, str], Knob],
        scope: Scope,
    ) -> None:
        self.wants = wants
        self.old = dict(records)
        self.live = live
        self.rebuild = rebuild
        self.scope = scope
        self.records = dict(records)
        self.steps: dict[str, Step] = {}
        self.skipped: dict[str, SkippedSetting] = {}
        self.in_place = 0
        self.forced: dict[str, Goal] = {}
        self.overruled: dict[str, Failure] = {}
        self._knobs: dict[str, Knob] = {}
        self._taken_over: dict[str, Step] = {}  # each as the next boot would have to write it

    def plan(self) -> Plan:
        self._widen_scope()
        for id, record in list(self.old.items()):
            if record.goal and record.read_back != record.original:
                for heir in self._knob(id).heirs():
                    self._record_heir(heir, id, record)
        # Originals go back first, newest first: the reverse of an order that the kernel took.
        for id, record in reversed(list(self.old.items())):
            want = self.wants.get(id)
            if want is None or want.goal is None or want.status in ("unsupported", "unmatched"):
                knob = self._rebuilt(id)
                if self.scope.covers(knob):
                    self._release(knob, record, want)
        for want in self.wants.values():
            if want.goal is not None and self.scope.covers(want.knob):
                self._pursue(want, want.goal)
        self._drop_implied()
        self._drop_refused()
        self._drop_harmful()
        self._add_effects()
        if any(step.before is None and step.goal for step in self.steps.values()):
            self._drop_harmful()  # The settings that another step brings are judged too.
        self._expect_woken()
        steps = in_order(list(self.steps.values()))
        return Plan(
            steps,
            self.records,
            list(self.skipped.values()),
            self.in_place,
            self.scope,
            self.wants,
            self.forced,
            list(self.overruled.values()),
        )

    def _expect_woken(self) -> None:
        """Mark the dormant settings that a step brings back, and that the next pass then sets."""
        for step in self.steps.values():
            woken = set(woken_by(step))
            for id, skip in list(self.skipped.items()) if woken else ():
                want = self.wants.get(id)
                is_dormant = "dormant" in (self.live(skip.knob).status, want and want.status)
                if is_dormant and not woken.isdisjoint([skip.knob.device, *skip.knob.devices]):
                    why = f"it is set once {step.knob.name} has brought it back"
                    self.skipped[id] = skip._replace(status="pending", why=why)

    def _widen_scope(self) -> None:
        """Add the knobs that are tied to those in scope, if their goals have changed too."""
        if (only := self.scope.only) is None:
            return
        knobs = (self._knob(id) for id in only if id in self.wants or id in self.old)
        if tied := [id for knob in knobs for id in knob.tied_to if self._has_new_goal(id)]:
            self.scope = self.scope._replace(only={*only, *tied})

    def _has_new_goal(self, id: str) -> bool:
        want, record = self.wants.get(id), self.old.get(id)
        goal = want.goal if want and want.status != "unsupported" else None
        return goal != (record and record.goal)

    def _drop_implied(self) -> None:
        """Drop the steps that another write brings about by itself, as its side effect."""
        for id, step in list(self.steps.items()):
            if step.knob.implied_by in self.steps:
                del self.steps[id]
                record = self.old.get(id) or new_record(step.knob, step.before)
                self.records[id] = record._replace(goal=step.goal, source=step.source)

    def _knob(self, id: str) -> Knob:
        return self.wants[id].knob if id in self.wants else self._rebuilt(id)

    def _rebuilt(self, id: str) -> Knob:
        if id not in self._knobs:
            self._knobs[id] = self.rebuild(id, self.old[id].name)
        return self._knobs[id]

    def _record_heir(self, heir: Knob, id: str, record: Record) -> None:
        """Give that knob's original to a new device, if it started with tuneprof's value."""
        if heir.id not in self.old and self.live(heir).value == record.read_back:
            inherited = new_record(heir, record.read_back)._replace(
                original=record.original, causes=(id,)
            )
            want = self.wants.get(heir.id)
            if want and want.goal and not want.status:
                inherited = inherited._replace(goal=want.goal, source=str(want.source))
            self.old[heir.id] = self.records[heir.id] = inherited

    def _skip(self, knob: Knob, status: Status, why: str, goal: Goal | None, source: str) -> None:
        self.skipped[knob.id] = SkippedSetting(
            knob, status, why, goal, self.live(knob).value, source
        )

    def _add_step(self, knob: Knob, after: str, goal: Goal | None, source: str) -> None:
        reading = self.live(knob)
        hard = "" if reading.value is None else knob.hard_to_undo(reading.value, after)
        if knob.action:
            hard = "an action: it cannot be read back or undone"
        elif knob.is_final(after):
            hard = "it cannot be undone until reboot"
        self.steps[knob.id] = Step(
            knob, reading.value, after, goal, source, effective=reading.effective, hard_to_undo=hard
        )

    def _pursue(self, want: Want, goal: Goal) -> None:
        knob, source = want.knob, str(want.source)
        if want.status:
            self._skip(knob, reported(want.status), want.why, goal, source)
            return
        reading, record = self.live(knob), self.old.get(knob.id)
        if knob.action:
            if record is None or record.goal != goal:
                self._add_step(knob, goal.value, goal, source)
            return
        if reading.value is None or reading.status:
            self._skip(knob, reported(reading.status), reading.why, goal, source)
            return
        if knob.is_check:
            if not knob.kind.meets(goal, reading.value):
                self._skip(knob, "drift", knob.drift_note(), goal, source)
            return
        if record and record.unsupported:
            applies = record.goal == goal or knob.refuses_every_value(record.unsupported)
            if applies and knob.still_refuses(record.unsupported):
                self._skip(knob, "unsupported", record.unsupported, goal, source)
                return
            self.records[knob.id] = record = record._replace(unsupported="")
        own = target = target_for(knob, goal, record, reading.value)
        earlier = None if knob.companion else self.scope.earlier.get(knob.id)
        if earlier is not None and goal.operator != EXACTLY and knob.kind.meets(goal, earlier):
            target = earlier
        settled = target == reading.value or (
            record is not None
            and (record.goal == goal or record.asked == target)
            and is_rounded(knob.kind, goal, record, reading.value)
        )
        if not settled or not (knob.lag or reading.effective in (None, reading.value)):
            self._add_step(knob, target, goal, source)
            if target != own:
                self.steps[knob.id] = self.steps[knob.id]._replace(own=own)
            return
        self.in_place += 1
        kept = record or new_record(knob, reading.value)
        if goal == (EXACTLY, reading.value):  # Whoever set it, it is now the layer's.
            if kept.read_back != reading.value:
                kept = kept._replace(own=kept.own or kept.read_back)
                if kept.goal != goal and kept.original not in (None, reading.value):
                    step = Step(knob, kept.original, reading.value, goal, source)
                    self._taken_over[knob.id] = step
            kept = kept._replace(read_back=reading.value, asked=reading.value)
        if (kept.goal, kept.source, kept.name) != (goal, source, knob.name):
            kept = kept._replace(goal=goal, source=source, name=knob.name)
        self.records[knob.id] = kept

    def _release(self, knob: Knob, record: Record, want: Want | None) -> None:
        if record.goal is None and record.causes:
            return  # It is a side effect, and goes when its cause does.
        reading = self.live(knob)
        source = str(want.source) if want else "original"
        unmanaged = None if record.unmanaged is None else Goal(EXACTLY, record.unmanaged)
        self.records[knob.id] = released = record._replace(goal=None, asked=None, source="")
        is_out_of_reach = reading.value is None and reading.status in ("dormant", "error")
        if is_out_of_reach and record.read_back != record.unmanaged:
            self._skip(knob, "dormant", reading.why, unmanaged, source)
        elif reading.value is None or record.unmanaged in (None, reading.value):
            self.records[knob.id] = released._replace(read_back=record.unmanaged)
        elif knob.is_final(reading.value) and reading.value == record.read_back:
            self._skip(knob, "final", "it lasts until reboot", unmanaged, source)
            del self.records[knob.id]
        elif is_foreign(knob, record, reading.value) and not self.scope.restores_foreign:
            self._skip(knob, "foreign", "someone else set it", unmanaged, source)
            del self.records[knob.id]
        elif record.unmanaged is not None:
            self._add_step(knob, record.unmanaged, None, source)
            self.steps[knob.id] = self.steps[knob.id]._replace(is_owed=record.is_owed)

    def _drop_refused(self) -> None:
        planned = {id: step.after for id, step in self.steps.items() if step.after is not None}
        kept = {
            id: record.read_back
            for id, record in self.records.items()
            if record.goal and record.read_back is not None
        }
        ending = kept | planned
        for id, after in planned.items():
            step = self.steps[id]
            objection = step.knob.objection(step.before or "", after, ending)
            if objection and not (objection.is_for_now and self.scope.is_for_later):
                self._object(step, objection)

    def _drop_harmful(self) -> None:
        def original(id: str) -> str | None:
            return self.old[id].original if id in self.old else None

        def start(knob: Knob) -> str | None:
            taken_over = self._taken_over.get(knob.id)
            return taken_over.before if taken_over else self.live(knob).value

        steps = self._taken_over | self.steps
        overruled = {id for id, step in steps.items() if self._is_overruled(step)}
        judgement = guarding.judge(steps, start, original, overruled, self.scope.is_off)
        for id, harm in judgement.harms.items():
            step = steps[id]
            value = step.knob.kind.show(step.after or "")
            why = "; ".join(filter(None, (f"at {value}, {harm.what}", harm.meant)))
            self._object(step, Objection(why, forceable=True))
        for id, needs in judgement.needs.items():
            if needs and id in self.steps:
                self.steps[id] = self.steps[id]._replace(needs=tuple(sorted(needs)))

    def _is_overruled(self, step: Step) -> bool:
        was_allowed = step.goal is not None and self.scope.forced.get(step.knob.id) == step.goal
        return self.scope.overrules or was_allowed

    def _object(self, step: Step, objection: Objection) -> None:
        id = step.knob.id
        if not (objection.forceable and self._is_overruled(step)):
            why = objection.reason + (f" ({FORCE_HINT})" if objection.forceable else "")
            status: Status = "refused" if objection.stops_all and not step.is_owed else "dormant"
            self._skip(step.knob, status, why, Goal(EXACTLY, step.after or ""), step.source)
            self.steps.pop(id, None)
            if self._taken_over.pop(id, None):
                self.records[id] = self.old[id]
                self.in_place -= 1
            return
        if step.goal:
            self.forced[id] = step.goal
        if self.scope.overrules:
            self.overruled[id] = Failure(id, step.knob.name, objection.reason, step.source)

    def _add_effects(self) -> None:
        """Give every disturbed knob a step that runs after its causes."""
        remembered: dict[str, list[str]] = {}
        for id, record in self.records.items():
            for cause_id in record.causes:
                remembered.setdefault(cause_id, []).append(id)
        writes = list(self.steps.values())
        for cause in writes:  # The list grows, because an effect may be a write too.
            disturbed = {knob.id: knob for knob in cause.knob.disturbs(cause.after or "")}
            for id in remembered.get(cause.knob.id, ()):
                disturbed.setdefault(id, self.rebuild(id, self.records[id].name))
            disturbed.pop(cause.knob.id, None)
            for id, knob in disturbed.items():
                known = self.steps.get(id)
                step = self._disturbed(knob, (*(known.causes if known else ()), cause.knob.id))
                if step is not None:
                    self.steps[id] = step
                    if step.after is not None and (known is None or known.after is None):
                        writes.append(step)

    def _disturbed(self, knob: Knob, causes: tuple[str, ...]) -> Step | None:
        id = knob.id
        reading, record, own = self.live(knob), self.records.get(id), self.steps.get(id)
        live = reading.value
        is_freed = record is not None and all(map(self._ends_unmanaged, {*record.causes, *causes}))
        if record and is_freed:
            record = record._replace(unmanaged=record.original)

        want, skip = self.wants.get(id), self.skipped.get(id)
        if want and skip and live is None and reading.status == "unsupported" and not want.status:
            # It does not exist yet, but the cause may create it.
            del self.skipped[id]
            own = Step(want.knob, None, None, want.goal, str(want.source))
        if own and not own.is_effect:
            if own.goal:
                after = own.after if own.own else target_for(knob, own.goal, record, live)
                return own._replace(after=after, causes=causes, yields=own.goal.operator != EXACTLY)
            unmanaged = record.unmanaged if record and record.unmanaged is not None else own.after
            return own._replace(after=unmanaged, causes=causes, yields=not is_freed)

        effect = Step(knob, live, None, is_effect=True, causes=causes)
        if record is None:
            # It was just left to someone else, or was set after an earlier boot's file was written.
            is_theirs = id in self.old or any(
                self.steps[cause].knob.persistent and self._ends_unmanaged(cause)
                for cause in causes
            )
            if is_theirs and live is not None:
                return effect._replace(after=live, optional=True)
            return None if live is None else effect
        # If someone else has written its cause, then that write has moved it.
        if is_foreign(knob, record, live) and not any(map(self._mends_drift, causes)):
            return effect._replace(after=live, optional=True)
        if record.goal is None:
            return effect._replace(after=record.original if is_freed else None)
        after = target_for(knob, record.goal, record, live)
        yields = record.goal.operator != EXACTLY and not is_freed
        return effect._replace(after=after, goal=record.goal, source=record.source, yields=yields)

    def _mends_drift(self, id: str) -> bool:
        step = self.steps[id]
        return not step.is_effect and is_foreign(step.knob, self.old.get(id), step.before)

    def _ends_unmanaged(self, id: str) -> bool:
        """Tell whether this cause will end at the value that it would have without tuneprof."""
        step, record = self.steps.get(id), self.records.get(id)
        if step is None or step.is_effect:
            return record is None or record.goal is None or record.read_back == record.unmanaged
        return step.after == (record.unmanaged if record else step.before)
