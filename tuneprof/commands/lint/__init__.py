"""Everything that is wrong or doubtful in a set of layers, at once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tuneprof.commands.lint import combinations, keys
from tuneprof.commands.lint.finding import Finding, Severity
from tuneprof.engine import loading
from tuneprof.engine.context import Context
from tuneprof.engine.planner import Plan, Scope
from tuneprof.engine.proposal import plan_for
from tuneprof.engine.wanted import contested, of_stack
from tuneprof.errors import EXIT_DRIFT, EXIT_OK, Problem, ProfileError
from tuneprof.host.base import natural_order
from tuneprof.journal.state import empty_state
from tuneprof.plugin import Harm, Want
from tuneprof.profile.model import Findings
from tuneprof.tuples import NamedTuple

_FIXES = {
    "syntax": "write `[section]` or `key = value`, or make the line a comment",
    "assertion": "give the variables the values that the profile asks for",
    "undefined": "define it under [variables], above this line",
    "not-run": "use --allow-exec",
}


class Lint(NamedTuple):
    exit_code: int
    profiles: tuple[str, ...]
    findings: tuple[Finding, ...]


def lint(
    context: Context, profiles: Sequence[str] = (), allow_exec: bool = False, strict: bool = False
) -> Lint:
    """Check these profiles, or else the active layers and the live values that they leave alone."""
    state = empty_state() if profiles else context.read_state()
    findings: list[Finding] = []
    from_loader = Findings()
    winning: Mapping[str, Want] = {}
    try:
        if profiles or state.layers or context.caller.variables:
            loaded = loading.named_or_active(context, profiles, state, allow_exec, from_loader)
            findings += (f for p in loaded.stack.profiles for f in keys.check(p, context.registry))
            wanted = of_stack(context, loaded, state._replace(left_out={}), despite_errors=True)
            winning, from_loader.errors = wanted.wants, list(wanted.errors)
            from_loader.warnings = [*wanted.warnings, *contested(context, wanted)]
    except ProfileError as error:
        from_loader.errors += error.problems
    # The loader says only that it does not know such a key.
    explained = {finding.source: finding for finding in findings}
    errors = {explained.get(str(problem.source)) for problem in from_loader.errors}
    findings = [f._replace(severity="error") if f in errors else f for f in dict.fromkeys(findings)]
    by_severity: dict[Severity, Sequence[Problem]] = {
        "error": from_loader.errors,
        "warning": context.warnings(*from_loader.warnings),
    }
    for severity, problems in by_severity.items():
        findings += (_of_problem(severity, p) for p in problems if str(p.source) not in explained)
    findings += _refusals(context, winning)
    findings += combinations.check(context, winning, with_live=not profiles)
    ordered = sorted(dict.fromkeys(findings), key=lambda finding: natural_order(finding.source))
    # To hide a profile is the way to replace it, so that is only named.
    failing = (f for f in findings if f.severity == "error" or (strict and f.code != "hidden"))
    exit_code = EXIT_DRIFT if any(failing) else EXIT_OK
    return Lint(exit_code, tuple(profiles or state.profiles), tuple(ordered))


def _of_problem(severity: Severity, problem: Problem) -> Finding:
    fix = problem.hint or _FIXES.get(problem.code, "correct the line, or remove it")
    if problem.code == "competing":
        fix = f"{problem.hint}; remove one of the two lines"
    return Finding(severity, problem.code, str(problem.source), problem.message, fix)


def _harmful_in_place(context: Context, plan: Plan) -> Iterator[Finding]:
    """Judge the values that are in place already, since a plan judges only its writes."""
    moving = {step.knob.id for step in plan.steps} | {skip.knob.id for skip in plan.skipped}
    harms: dict[object, Harm | None] = {}  # by guard, which many knobs may share
    for id, want in plan.wants.items():
        for guard in want.knob.guards() if want.goal and id not in moving else ():
            if (key := guard.key) not in harms:
                values = [context.live(knob).value or "" for knob in guard.knobs]
                is_still = moving.isdisjoint(knob.id for knob in guard.knobs)
                harms[key] = guard.judge(values) if is_still else None
            if harm := harms[key]:
                message = f"{want.knob.name}: {harm.what}"
                fix = harm.meant or "choose another value"
                yield Finding("error", "refused", str(want.source), message, fix)


def _refusals(context: Context, winning: Mapping[str, Want]) -> Iterator[Finding]:
    plan = plan_for(context, winning, empty_state(), Scope())
    yield from _harmful_in_place(context, plan)
    for skip in plan.skipped:
        message = f"{skip.knob.name}: {skip.why}"
        if skip.status == "refused":
            yield Finding("error", "refused", skip.source, message, "choose another value")
        elif skip.status == "unmatched":
            yield Finding("warning", "unmatched", skip.source, message, "check the name")
    for want in winning.values():
        if want.goal and not want.status and (limits := want.knob.out_of_range(want.goal.value)):
            message = f"{want.knob.name}: {want.goal.value} is out of range"
            yield Finding("error", "out-of-range", str(want.source), message, limits)
