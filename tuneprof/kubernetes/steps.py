"""Decides what the agent does next on its node, from the spec and from its own notes. Pure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tuneprof.kubernetes.objects import ABSENT, Node, Object

GRACE_SECONDS = 120  # for a change that has no soak, to reach the API server again
_FIRST_RETRY_SECONDS, _LONGEST_AFTER_A_REFUSAL = 15, 600
Verdict = Literal["wait", "confirm", "kept", "withdrawn", "not ready", "reverted"]


@dataclass
class Attempt:
    """A change that reverts by itself unless the agent confirms it."""

    policy: str
    revision: str
    candidate: str = ""  # its id, if it is part of a roll-out
    soak_ends: float = 0  # on the boot clock
    ready_since: str = ""


@dataclass
class Failure:
    revision: str
    candidate: str
    errors: list[str]
    public_errors: list[str]
    tries: int
    retry_at: float  # in seconds since 1970. A candidate is never tried again.


@dataclass
class Notes:
    tuning: str = ""  # the uid of the NodeTuning. With a new one, all is tried afresh.
    given: dict[str, str] = field(default_factory=dict)  # by policy, what the agent left there
    attempt: Attempt | None = None
    failures: dict[str, Failure] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    completed_boot: str = ""

    def fail(
        self, attempt: Attempt, errors: list[str], public: list[str], now: float, has_written: bool
    ) -> None:
        earlier = self.failures.get(attempt.policy)
        tries = earlier.tries + 1 if earlier and earlier.revision == attempt.revision else 1
        wait = _FIRST_RETRY_SECONDS * 2 ** min(tries - 1, 16)
        # A refusal costs nothing. A change that was taken back may have cut the node off.
        wait = wait * 20 if has_written else min(wait, _LONGEST_AFTER_A_REFUSAL)
        failure = Failure(attempt.revision, attempt.candidate, errors, public, tries, now + wait)
        self.failures[attempt.policy], self.attempt = failure, None

    def keep(self, attempt: Attempt) -> None:
        self.given[attempt.policy], self.attempt = attempt.revision, None
        self.failures.pop(attempt.policy, None)

    def follow(self, uid: str, spec: Object, on_node: Mapping[str, str]) -> None:
        """Forgets the failures and warnings of what is no longer asked for."""
        if uid != self.tuning:
            self.tuning, self.given, self.failures = uid, {}, {}
        candidates = {spec.get("candidate", {}).get("id"), *spec.get("rejected", {}).values()}
        asked = revisions(spec)
        # What is in force counts as given, so that its undo is respected after a fresh start too.
        if not self.attempt:
            self.given.update(asked.items() & on_node.items())

        def stands(policy: str, failure: Failure) -> bool:
            if failure.candidate:
                return failure.candidate in candidates
            return on_node.get(policy, ABSENT) != failure.revision == asked.get(policy, ABSENT)

        self.failures = {p: failure for p, failure in self.failures.items() if stands(p, failure)}
        self.warnings = {p: lines for p, lines in self.warnings.items() if p in on_node}


def revisions(spec: Object) -> dict[str, str]:
    return {layer["policy"]: layer["revision"] for layer in spec.get("layers", ())}


def judge(
    attempt: Attempt,
    is_unconfirmed: bool,
    on_node: Mapping[str, str],
    answer: tuple[Object, Node] | None,
    now: float,
) -> Verdict:
    """`answer` is the spec and the node, if the API server has given them since the change."""
    if not is_unconfirmed:
        return "kept" if on_node.get(attempt.policy, ABSENT) == attempt.revision else "reverted"
    if answer is None:
        return "wait"
    spec, node = answer
    if attempt.candidate:
        if spec.get("candidate", {}).get("id") != attempt.candidate:
            return "withdrawn"
        if not node.is_ready or node.ready_since != attempt.ready_since:
            return "not ready"
    return "confirm" if now >= attempt.soak_ends else "wait"


def differing(spec: Object, on_node: Mapping[str, str]) -> dict[str, str]:
    """By policy, the revision that the node is to keep and does not have. Removals come first."""
    asked = dict.fromkeys(on_node, ABSENT) | revisions(spec)
    if candidate := spec.get("candidate"):
        asked.pop(candidate["layer"]["policy"], None)
    due = (pair for pair in asked.items() if on_node.get(pair[0], ABSENT) != pair[1])
    return dict(sorted(due, key=lambda pair: pair[1] != ABSENT))


def overridden(spec: Object, on_node: Mapping[str, str], notes: Notes) -> list[str]:
    """The policies whose layers someone on the node, or a fallback, has changed since."""
    return [p for p, revision in differing(spec, on_node).items() if notes.given.get(p) == revision]


def next_change(
    spec: Object, on_node: Mapping[str, str], notes: Notes, now: float
) -> tuple[Object, Object] | None:
    """Gives a layer, and the candidate if it is one. What was undone on the node stays undone."""
    layers = {layer["policy"]: layer for layer in spec.get("layers", ())}
    for policy, revision in differing(spec, on_node).items():
        failure = notes.failures.get(policy)
        must_wait = failure and failure.revision == revision and failure.retry_at > now
        if notes.given.get(policy) != revision and not must_wait:
            return layers.get(policy, {"policy": policy, "revision": ABSENT}), {}
    if candidate := spec.get("candidate"):
        layer = candidate["layer"]
        failure = notes.failures.get(layer["policy"])
        has_failed = failure and failure.candidate == candidate["id"]
        if on_node.get(layer["policy"]) != layer["revision"] and not has_failed:
            return layer, candidate
    return None


def stronger(layer: Object, spec: Object) -> list[str]:
    """The policies that beat this layer: by priority, and then by name."""
    rank = layer["priority"], layer["policy"]
    others = spec.get("layers", ())
    return [other["policy"] for other in others if (other["priority"], other["policy"]) > rank]
