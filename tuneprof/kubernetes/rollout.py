"""Decides which revision of each policy each node gets next. Pure.

A node's `layers` are those that it keeps. It tries one `candidate` at a time, which joins them once
its agent says that the soak is over. All progress is in the objects, so a restart loses none.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from tuneprof.kubernetes.objects import (
    ABSENT,
    FAILED,
    KEPT,
    SOAKING,
    Node,
    Object,
    layer_name,
    selects,
    without_empty,
)
from tuneprof.kubernetes.policy import STOPPED, Policy
from tuneprof.tuples import NamedTuple

COMPLETE = "Complete"


class Decision(NamedTuple):
    statuses: dict[str, Object]  # by policy. A stop is in these, so they are written first.
    specs: dict[str, Object]  # by node
    tuned: list[str]  # the nodes whose start-up taint can go


class _Assignment:
    """One node's spec while it is being decided, and what its agent last said."""

    def __init__(self, name: str, node: Node, tuning: Object | None, taint: str) -> None:
        self.name, self.node = name, node
        self._before: Object = tuning["spec"] if tuning else {}
        self.status: Object = tuning.get("status", {}) if tuning else {}
        generation = tuning["metadata"]["generation"] if tuning else 0
        self._has_answered = self.status.get("observedGeneration") == generation
        self.is_new = tuning is None or taint in node.taints
        self.layers = {layer["policy"]: layer for layer in self._before.get("layers", ())}
        self.candidate: Object | None = self._before.get("candidate")
        self.rejected: dict[str, str] = dict(self._before.get("rejected", {}))
        self.dry_runs: list[Object] = []

    @property
    def spec(self) -> Object:
        layers = sorted(self.layers.values(), key=lambda each: (each["priority"], each["policy"]))
        fields = {"layers": layers, "candidate": self.candidate, "rejected": self.rejected}
        return without_empty({**fields, "dryRuns": self.dry_runs})

    @property
    def is_idle(self) -> bool:
        """Has its agent dealt with all that it has been given?"""
        kept = self.spec.get("layers") == self._before.get("layers")
        return self._has_answered and kept and not self.candidate

    @property
    def is_silent(self) -> bool:
        """Does a Ready node owe its word on the candidate?"""
        outcome = self.outcome()
        return self.node.is_ready and (outcome == SOAKING or not (outcome or self._has_answered))

    def revision_of(self, policy: str) -> str:
        return str(self.layers.get(policy, {}).get("revision", ABSENT))

    def has_in_force(self, policy: str, revision: str) -> bool:
        layer = {"name": layer_name(policy), "revision": revision}
        return self.revision_of(policy) == revision and layer in self.status.get("layers", ())

    def tries(self, policy: str) -> bool:
        return bool(self.candidate and self.candidate["layer"]["policy"] == policy)

    def outcome(self) -> str:
        said = self.status.get("candidate", {})
        return said["outcome"] if self.candidate and said.get("id") == self.candidate["id"] else ""

    def drop(self, policy: str) -> None:
        self.layers.pop(policy, None)
        self.rejected.pop(policy, None)
        if self.tries(policy):
            self.candidate = None

    def trouble(self, policy: str) -> str:
        """Says why the node does not have what the policy asks for."""
        errors = (e["message"] for e in self.status.get("errors", ()) if e.get("policy") == policy)
        if error := next(errors, ""):
            return f"{self.name}: {error}"
        if not self.node.is_ready:
            return f"{self.name} is not Ready"
        if not self._has_answered:
            return f"{self.name}: its agent has yet to report"
        is_held_up = self.status.get("phase") in ("Waiting", "Overridden", SOAKING)
        why = self.status["message"] if is_held_up else "it is busy with another policy"
        return f"{self.name}: {why}"


def decide(
    policies: Sequence[Policy],
    nodes: Mapping[str, Node],
    tunings: Mapping[str, Object],
    overdue: Collection[str] = (),
    taint: str = "",
) -> Decision:
    """`overdue` has the nodes that should have reported on their candidate by now."""
    everyone = [_Assignment(name, nodes[name], tunings.get(name), taint) for name in sorted(nodes)]
    known = {policy.name for policy in policies}
    for each in everyone:
        tried = [each.candidate["layer"]["policy"]] if each.candidate else []
        for deleted in {*each.layers, *each.rejected, *tried} - known:
            each.drop(deleted)
    statuses, untuned = {}, set()
    for policy in sorted(policies, key=lambda policy: policy.name):
        rollout = _Rollout(policy, everyone)
        rollout.advance(overdue)
        statuses[policy.name] = rollout.status()
        untuned |= rollout.untuned()
    tainted = (each.name for each in everyone if taint in each.node.taints)
    specs = {each.name: each.spec for each in everyone}
    return Decision(statuses, specs, [name for name in tainted if name not in untuned])


class _Rollout:
    def __init__(self, policy: Policy, everyone: Sequence[_Assignment]) -> None:
        self._policy, self._name = policy, policy.name
        self._why_stopped, self._proven = policy.why_stopped, policy.proven
        self._members: list[_Assignment] = []
        self._planners: list[tuple[_Assignment, str]] = []  # with the revision that each plans
        for each in everyone:
            if selects(policy.selector, each.node.labels):
                self._members.append(each)
            else:
                each.drop(policy.name)
            if policy.is_dry_run:
                self._ask_for_plan(each)

    def _ask_for_plan(self, each: _Assignment) -> None:
        if selects(self._policy.asked_selector, each.node.labels):
            each.dry_runs.append(self._policy.layer)
        elif self._name in each.layers:
            each.dry_runs.append({"policy": self._name, "revision": ABSENT})
        else:
            return
        self._planners.append((each, each.dry_runs[-1]["revision"]))

    def advance(self, overdue: Collection[str]) -> None:
        for each in self._members:
            if not self._policy.why_stopped:
                each.rejected.pop(self._name, None)
            # A node that has just joined has nothing to lose, and its pods are waiting.
            if each.is_new and self._proven:
                each.layers.setdefault(self._name, self._proven)
            if each.candidate and each.tries(self._name):
                self._judge(each, each.candidate, each.name in overdue)
        trying = [each for each in self._members if each.tries(self._name)]
        if self._why_stopped:
            for each in trying:
                each.candidate = None
        elif not (trying or self._policy.is_held):
            self._begin_batch()

    def _judge(self, each: _Assignment, candidate: Object, is_overdue: bool) -> None:
        is_outdated = candidate["layer"]["revision"] != self._policy.revision
        if each.outcome() == KEPT:
            each.layers[self._name], each.candidate = candidate["layer"], None
        elif is_outdated and not self._policy.is_held:
            each.candidate = None
        elif each.outcome() == FAILED or is_overdue or not each.node.is_ready:
            why = f"{each.name}: its agent does not answer" if each.is_silent else ""
            self._why_stopped = self._why_stopped or why or each.trouble(self._name)
            each.rejected[self._name], each.candidate = candidate["id"], None

    def _begin_batch(self) -> None:
        """A node that is down, or has never had an agent, gets its turn when it is back."""
        policy = self._policy
        available = [each for each in self._members if each.node.is_ready and each.status]
        due = [each for each in available if each.revision_of(self._name) != policy.revision]
        idle = [each for each in due if each.is_idle]
        for each in idle[: policy.batch_size(len(self._members))]:
            each.candidate = policy.candidate
        if not due and any(each.has_in_force(self._name, policy.revision) for each in available):
            self._proven = policy.layer

    def untuned(self) -> set[str]:
        """The nodes that have no revision of it in force, or are about to change theirs."""
        if self._policy.is_dry_run and not self._proven:
            return set()
        return {
            each.name
            for each in self._members
            if each.tries(self._name)
            or not each.has_in_force(self._name, each.revision_of(self._name))
        }

    def status(self) -> Object:
        policy = self._policy
        behind = [e for e in self._members if not e.has_in_force(self._name, policy.revision)]
        phase, message = self._phase(behind)
        fields = {
            "observedGeneration": policy.generation,
            "phase": phase,
            "message": message,
            "revision": policy.revision,
            "nodes": len(self._members),
            "updated": len(self._members) - len(behind),
            "proven": self._proven,
        }
        return {**without_empty(fields), "nodeSelector": policy.selector}

    def _phase(self, behind: Sequence[_Assignment]) -> tuple[str, str]:
        if self._why_stopped:
            return STOPPED, self._why_stopped
        if self._policy.is_dry_run:
            return "DryRun", self._plans()
        if self._policy.is_paused:
            return "Paused", ""
        if trying := [each.name for each in behind if each.tries(self._name)]:
            others = f" and {len(trying) - 1} more" if trying[1:] else ""
            return "RollingOut", f"trying it on {trying[0]}{others}"
        if behind:
            return "Waiting", behind[0].trouble(self._name)
        return COMPLETE, "" if self._members else "it selects no node"

    def _plans(self) -> str:
        plans = [
            plan
            for each, revision in self._planners
            for plan in each.status.get("plans", ())
            if (plan["policy"], plan["revision"]) == (self._name, revision)
        ]
        changing, failing = (sum(key in plan for plan in plans) for key in ("changes", "errors"))
        planned = f"{len(plans)} of {len(self._planners)} nodes have planned it"
        return f"{planned}: {changing} would change, and {failing} would refuse"
