"""Makes a NodeTuning's status, from the policies and what any user of the node could find out."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from tuneprof.commands import access
from tuneprof.engine.results import INCOMPLETE, Result, Setting, Verification
from tuneprof.errors import TuneprofError
from tuneprof.journal.state import State, unlapsed
from tuneprof.kubernetes import steps
from tuneprof.kubernetes.node import TunedNode, policies_on, spelled
from tuneprof.kubernetes.objects import (
    FAILED,
    KEPT,
    SOAKING,
    Node,
    Object,
    layer_name,
    without_empty,
)
from tuneprof.plugin.device_names import fold
from tuneprof.profile.layer import names_of

_MOST_ROWS, _LONGEST_LINE = 40, 500  # An object holds about a megabyte.
_POOLS = "/sys/kernel/mm/hugepages"


def status(
    node: TunedNode, tuning: Object, facts: Node, notes: steps.Notes, obstacle: str
) -> Object:
    spec, state = tuning["spec"], node.state()
    on_node = policies_on(state)
    revisions = {layer_name(policy): revision for policy, revision in on_node.items()}
    names = names_of(state.stack)
    errors = [
        {"policy": policy, "message": line}
        for policy, failure in sorted(notes.failures.items())
        for line in _cut(failure.public_errors)
    ]
    try:
        settings, digest = _verified(node, state)
    except TuneprofError as error:
        settings, digest = (), None
        errors += ({"message": line} for line in _cut(node.public_lines(error)))
    drift = [_drift(setting) for setting in settings if setting.status == "drift"]
    pending = list(_kubelet_restarts(node, facts))
    pending += _remarks(settings, ("pending", "unmatched", "error"))
    warnings = [line for _, lines in sorted(notes.warnings.items()) for line in lines]
    overrides = sorted(o.name for o in unlapsed(state.overrides).values() if not o.private)
    undone = steps.overridden(spec, on_node, notes)
    if obstacle:
        phase, message = "Waiting", obstacle
    elif notes.attempt:
        phase, message = SOAKING, f"trying {notes.attempt.policy} {notes.attempt.revision}"
    elif errors:
        phase, message = FAILED, errors[0]["message"]
    elif undone or state.fallback:
        changed = f"someone on the node has changed or removed {', '.join(undone)}"
        phase, message = "Overridden", state.fallback or changed
    elif drift:
        phase, message = "Drifted", "{setting} is {found}, not {wanted}".format_map(drift[0])
    else:
        masked = (f"an override on the node decides {name}" for name in overrides)
        phase, message = "Tuned" if names else "Untuned", next(chain(pending, masked), "")
    fields = {
        "observedGeneration": tuning["metadata"]["generation"],
        "phase": phase,
        "message": message,
        "layers": [without_empty({"name": n, "revision": revisions.get(n)}) for n in names],
        "layerNames": " ".join(names),
        "digest": digest,
        "driftCount": len(drift),
        "drift": drift[:_MOST_ROWS],
        "pendingCount": len(pending),
        "pending": _cut(pending),
        "overrides": _cut(overrides),
        "errors": errors,
        "warnings": _cut(warnings),
        "candidate": _candidate(spec.get("candidate"), on_node, notes),
        "plans": [_plan(node, layer, spec) for layer in spec.get("dryRuns", ())],
    }
    return without_empty(fields)


def _cut(lines: Sequence[str]) -> list[str]:
    more = [f"and {len(lines) - _MOST_ROWS} more"] if lines[_MOST_ROWS:] else []
    return [*(line[:_LONGEST_LINE] for line in lines[:_MOST_ROWS]), *more]


def _verified(node: TunedNode, state: State) -> tuple[Sequence[Setting], str | None]:
    if not state.is_tuned:
        return (), None
    verified: Verification = node.perform("verify")
    settings = access.shown(node.context(), verified.settings, for_root=False)
    # A digest would let anyone test a guess at a private value.
    return settings, None if node.is_closed else verified.digest


def _drift(setting: Setting) -> Object:
    values = {"setting": setting.name, "wanted": setting.wanted_text, "found": setting.found_text}
    return values | without_empty({"source": spelled(setting.source), "writer": setting.writer})


def _remarks(settings: Sequence[Setting], statuses: Collection[str]) -> list[str]:
    """A line for each setting with such a status. Like devices share one."""
    chosen = (setting for setting in settings if setting.status in statuses)
    return [
        spelled(f"{first.source}: {label}: {first.note or first.status}")
        for label, (first, *_) in fold(chosen, lambda each: (each.source, each.status, each.note))
    ]


def _kubelet_restarts(node: TunedNode, facts: Node) -> Iterator[str]:
    """The kubelet counts the huge pages only as it starts."""
    for kib, offered in facts.huge_pages:
        pages, surplus = (
            int(node.host.read_or(f"{_POOLS}/hugepages-{kib}kB/{name}_hugepages", "0"))
            for name in ("nr", "surplus")
        )
        if offered not in (pages, pages - surplus):
            counts = f"the node has {pages - surplus} huge pages of {kib} KiB, and offers {offered}"
            yield f"a kubelet restart is due: {counts}"


def _candidate(candidate: Object | None, on_node: dict[str, str], notes: steps.Notes) -> Object:
    if not candidate:
        return {}
    layer, id = candidate["layer"], candidate["id"]
    failure = notes.failures.get(layer["policy"])
    if failure and failure.candidate == id:
        return {"id": id, "outcome": FAILED}
    if notes.attempt and notes.attempt.policy == layer["policy"]:
        return {"id": id, "outcome": SOAKING} if notes.attempt.candidate == id else {}
    return {"id": id, "outcome": KEPT} if on_node.get(layer["policy"]) == layer["revision"] else {}


def warnings_of(node: TunedNode, result: Result) -> list[str]:
    """With the lines that this node cannot take, which would otherwise pass without a word."""
    skipped = access.shown(node.context(), result.skipped, for_root=False)
    idle = _remarks(skipped, ("unsupported", "unmatched"))
    return _cut([*node.public_warnings(result.warnings), *idle])


def _plan(node: TunedNode, layer: Object, spec: Object) -> Object:
    plan = {key: layer[key] for key in ("policy", "revision")}
    try:
        result = node.change("plan", layer, spec)
    except TuneprofError as error:
        return plan | {"errors": _cut(node.public_lines(error))}
    context = node.context()
    changes = access.shown(context, result.changes, for_root=False)
    skipped = access.shown(context, result.skipped, for_root=False)
    lines = {
        "changes": [f"{c.name}: {c.before_text} -> {c.after_text}" for c in changes],
        "errors": _remarks(skipped, INCOMPLETE),
        "warnings": warnings_of(node, result),
    }
    return plan | without_empty({key: _cut(rows) for key, rows in lines.items()})
