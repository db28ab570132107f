"""The cluster's objects, as far as the agent and the controller share them. Pure.

kubernetes/chart/crds describes their fields.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tuneprof.tuples import NamedTuple

GROUP, VERSION = "tuneprof.org", "v1alpha1"
Object = dict[str, Any]
ABSENT = ""  # the revision of a layer that is not there
SOAKING, KEPT, FAILED = "Soaking", "Kept", "Failed"  # what has become of a candidate
_QUOTING_NO_POLICY = (SOAKING, "Drifted", "Overridden", "RollingOut", "DryRun", "Complete")
_SEE = "see its status"


class Node(NamedTuple):
    uid: str
    labels: dict[str, str]
    is_ready: bool
    ready_since: str  # It differs once the node has been anything but Ready.
    taints: list[str]  # their keys
    huge_pages: list[tuple[int, int]]  # each size in KiB, and how many the kubelet offers


def layer_name(policy: str) -> str:
    return f"policy.{policy}"


def notice_of(status: Object) -> str:
    """Words a status for an event or a log, whose readers may have no right to the policies."""
    message: str = status.get("message", "")
    if not message or status["phase"] in _QUOTING_NO_POLICY:
        return message
    is_of_a_policy = "revision" in status  # Its message then begins with the name of a node.
    return f"{_SEE}, about {message.split()[0].rstrip(':')}" if is_of_a_policy else _SEE


def without_empty(fields: Object) -> Object:
    return {key: value for key, value in fields.items() if value or value == 0}


def selects(selector: Object, labels: Mapping[str, str]) -> bool:
    """Does a label selector match? An empty one matches every node."""

    def holds(rule: Object) -> bool:
        key, operator = str(rule["key"]), str(rule["operator"])
        if operator in ("Exists", "DoesNotExist"):
            return (key in labels) == (operator == "Exists")
        return (labels.get(key) in rule["values"]) == (operator == "In")

    has_labels = selector.get("matchLabels", {}).items() <= labels.items()
    return has_labels and all(map(holds, selector.get("matchExpressions", ())))
