"""What a command proposes to do. The one proposal is either shown or carried out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from tuneprof.engine import layering, planner, reporting, verify
from tuneprof.engine.context import Context
from tuneprof.engine.kinds import KINDS
from tuneprof.engine.planner import Plan, Scope, SkippedSetting
from tuneprof.engine.readings import Readings, is_foreign
from tuneprof.engine.results import BLOCKING, INCOMPLETE, Result, Status
from tuneprof.engine.steps import in_order, rewrite
from tuneprof.engine.wanted import Wanted, in_force, overrides_of
from tuneprof.errors import EXIT_OK, EXIT_PARTIAL, Problem, RefusedError, Source
from tuneprof.journal.history import (
    AUTOMATIC,
    CHANGE,
    TEMPORARY,
    UNDO,
    Change,
    ChangeKind,
    ChangeState,
    TransactionKind,
)
from tuneprof.journal.state import Record, State
from tuneprof.plugin import Want
from tuneprof.profile.layer import names_of, variables_of
from tuneprof.tuples import NamedTuple
from tuneprof.values import Goal


class Probe(NamedTuple):
    check: Callable[[], str]  # why the host is unwell, or nothing
    one_by_one: bool = False
    pause: float = 0


class Request(NamedTuple):
    """How a command wants its changes made and recorded."""

    verb: TransactionKind
    command: str  # as people read it
    kind: ChangeKind = CHANGE
    keep_going: bool = False
    undoes: Mapping[str, int] = {}  # by knob, the change that this takes back
    restated: Mapping[int, ChangeState] | None = None  # earlier changes, and their new states
    undone_transaction: int | None = None
    confirm_within: int | None = None  # seconds until this one is reverted
    probe: Probe | None = None
    fallback: str = ""  # the notice, if it is a boot's return to earlier tuning
    is_undoable: bool = False  # as a whole, although its kind is not CHANGE
    # Changes that are made already and are only to be recorded, each with its earlier goal.
    made: Sequence[tuple[Change, Goal | None]] = ()
    census: Mapping[str, int] = {}  # at boot: the devices, from before anything was planned

    @property
    def is_unattended(self) -> bool:
        return self.kind == AUTOMATIC or bool(self.fallback) or self.verb in ("start", "end")

    def linked(self, changes: Iterable[Change]) -> list[Change]:
        """Gives each change the number of the one that it takes back."""
        undoes = self.undoes
        return [c._replace(undoes=undoes[c.setting]) if c.setting in undoes else c for c in changes]


class Proposal(NamedTuple):
    request: Request
    wanted: Wanted
    plan: Plan


def propose(context: Context, request: Request, wanted: Wanted, scope: Scope) -> Proposal:
    if request.verb == "boot" and scope.only is not None:
        scope = scope._replace(only={*scope.only, *_no_longer_meant(wanted)})
    plan = plan_for(context, wanted.wants, wanted.state, scope)
    # To mend a fault is no business of an undo, or of a write that nobody has asked for.
    if request.kind not in (AUTOMATIC, UNDO, TEMPORARY):
        plan = _with_faulty(plan, context.live)
    return Proposal(request, wanted, plan)


def _no_longer_meant(wanted: Wanted) -> list[str]:
    """The settings whose sections an upgrade has switched off. Their files outlast the reboot."""
    lines = wanted.stack.inactive_lines if wanted.stack else {}
    return [id for id, record in wanted.state.records.items() if record.source in lines]


def plan_for(context: Context, wants: Mapping[str, Want], state: State, scope: Scope) -> Plan:
    for_now = state.temporary.forced.items()
    forced = state.forced | {
        id: goal for id, goal in for_now if id in wants and wants[id].goal == goal
    }
    scope = scope._replace(forced=forced, left_out=state.left_out)
    return planner.plan(wants, state.records, context.live, context.registry.knob, scope)


def judge(
    context: Context, wanted: Wanted, only: Collection[str] | None, force: bool
) -> dict[str, Goal]:
    """Lets the guards judge values that are written only later. Returns the forced ones."""
    scope = Scope(only, overrules=force, is_for_later=True)
    plan = plan_for(context, wanted.wants, wanted.state, scope)
    refuse_if_blocked(plan, ["refused"])
    context.findings.warnings += _forced(plan)
    return plan.forced


def _forced(plan: Plan) -> list[Problem]:
    return [
        Problem(Source(row.source), f"{row.name} is forced: {row.reason}", code="forced")
        for row in plan.overruled
    ]


def _with_faulty(plan: Plan, live: Readings) -> Plan:
    """Adds a write for each knob that holds the right value, and fails its own check."""
    planned = {step.knob.id for step in plan.steps} | {skip.knob.id for skip in plan.skipped}
    faulty = [
        want
        for id, want in plan.wants.items()
        if want.goal and id not in planned and plan.scope.covers(want.knob) and want.knob.fault()
    ]
    if not faulty:
        return plan
    kept = ((id, record.read_back) for id, record in plan.records.items() if record.goal)
    planned_values = ((step.knob.id, step.after) for step in plan.steps)
    ending = {id: value for id, value in (*kept, *planned_values) if value is not None}
    steps, skipped = list(plan.steps), list(plan.skipped)
    for want in faulty:
        knob, value = want.knob, live(want.knob).value or ""
        objection = knob.objection(value, value, ending)
        if objection and not objection.forceable:
            status: Status = "refused" if objection.stops_all else "dormant"
            why, source = objection.reason, str(want.source)
            skipped.append(SkippedSetting(knob, status, why, want.goal, value, source))
        else:
            steps.append(rewrite(want, live(knob).value))
    in_place = plan.in_place - len(faulty)
    return plan._replace(steps=in_order(steps), skipped=skipped, in_place=in_place)


def refuse_if_blocked(plan: Plan, statuses: Sequence[Status] = BLOCKING) -> None:
    if blocked := [skip for skip in plan.skipped if skip.status in statuses]:
        # A return to the original value has no line to name.
        lines = (f"{s.source}: {s.knob.name}: {s.why}".removeprefix("original: ") for s in blocked)
        raise RefusedError("\n".join(lines))


def left_out_lines(plan: Plan, live: Readings) -> list[SkippedSetting]:
    """The lines that `verify` will fail on, although the plan does not try them."""
    skipped = []
    for want in plan.wants.values():
        if asked := want.left_out:
            reading = live(want.knob)
            status, note = verify.judge(want, reading, None)
            if status != "ok":
                note, source = note or "it was not set in this boot", str(asked.source)
                skipped.append(
                    SkippedSetting(want.knob, status, note, asked.goal, reading.in_force, source)
                )
    return skipped


def amiss(
    wants: Iterable[Want], records: Mapping[str, Record], live: Readings
) -> list[SkippedSetting]:
    """Of wants that a command does not bring into line: those that `verify` will fail on."""
    skipped = []
    for want in wants:
        if want.left_out or not want.goal:
            continue
        reading, record = live(want.knob), records.get(want.knob.id)
        status, note = verify.judge(want, reading, record)
        if status == "drift" and is_foreign(want.knob, record, reading.value):
            status, note = "foreign", "someone else set it"
        if status in (*verify.FAILING, "foreign", "error"):
            note, source = note or "it differed already", str(want.source)
            skipped.append(
                SkippedSetting(want.knob, status, note, want.goal, reading.in_force, source)
            )
    return skipped


def shown(context: Context, proposal: Proposal, before: State) -> Result:
    """The result of a preview."""
    request, wanted, plan = proposal
    changes = reporting.planned(plan.steps, before.records, request.kind, plan.wants, before.lapsed)
    changes, _ = for_undo(context, changes, before, wanted.state)
    others = (want for want in plan.wants.values() if not plan.scope.covers(want.knob))
    skipped = [*plan.skipped, *left_out_lines(plan, context.live)]
    skipped += amiss(others, plan.records, context.live)
    # `plan` does not fail for what a later apply may still reach.
    partial = ("error",) if request.command == "plan" else INCOMPLETE
    return result_of(context, request, wanted, plan, before)._replace(
        exit_code=EXIT_PARTIAL if any(s.status in partial for s in plan.skipped) else EXIT_OK,
        changes=tuple(request.linked(changes)),
        skipped=tuple(map(reporting.skipped, skipped)),
    )


def for_undo(
    context: Context, changes: Sequence[Change], before: State, after: State
) -> tuple[list[Change], dict[str, Goal | None]]:
    """Marks the changes that only temporary tuning explains, and gives the others' earlier goals.

    An undo goes by the lasting tuning, or it would bring back a value whose time was up.
    """
    is_mixed = before.has_temporary or after.has_temporary
    if not (is_mixed and any(change.kind == CHANGE for change in changes)):
        return list(changes), {}
    old, new = (
        {id: want.goal for id, want in in_force(context, state.for_good).wants.items()}
        for state in (before, after)
    )
    marked = [
        change._replace(kind=TEMPORARY)
        if change.kind == CHANGE and old.get(change.setting) == new.get(change.setting)
        else change
        for change in changes
    ]
    return marked, {change.setting: old.get(change.setting) for change in changes}


def result_of(
    context: Context, request: Request, wanted: Wanted, plan: Plan, before: State
) -> Result:
    """All that a result says beside its changes, for a command that ends in `wanted.state`."""
    after, staying = wanted.state, names_of(wanted.state.all_layers)
    return Result(
        EXIT_OK,
        tuple(after.profiles),
        unchanged=plan.in_place,
        overrides=overrides_of(context, wanted),
        warnings=context.warnings(*wanted.warnings, *_forced(plan)),
        variables=variables_of(after.layers),
        layers=layering.listed(after),
        dropped=tuple(name for name in names_of(before.all_layers) if name not in staying),
        changes_layers=_texts(before) != _texts(after),
        next_boot=layering.next_boot(context, wanted.state),
        combined=layering.combined(plan.wants) if KINDS[request.verb].chooses_layers else (),
    )


def _texts(state: State) -> list[object]:
    """Leaves out programs' output, which a preview may not have."""
    layers = (*state.all_layers, None, *state.staged.layers)
    return [layer and layer.meaning._replace(outputs={}) for layer in layers]
