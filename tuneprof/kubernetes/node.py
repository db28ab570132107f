"""Performs operations on the node for the agent, and says what may be told of them."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import Any

from tuneprof import paths
from tuneprof.commands.owned_layer import OwnedLayer
from tuneprof.engine.context import Caller, Context
from tuneprof.engine.results import Result
from tuneprof.errors import FORCE_HINT, Problem, ProfileError, TuneprofError
from tuneprof.host import Host, files
from tuneprof.host.node import NodeHost
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.journal import public
from tuneprof.journal.state import State
from tuneprof.kubernetes import steps
from tuneprof.kubernetes.objects import ABSENT, Object, layer_name
from tuneprof.operations import prepare, resolve
from tuneprof.operations.table import OPERATIONS
from tuneprof.plugin import UNSET, Want
from tuneprof.plugin.held import HeldKnob
from tuneprof.profile.library import is_shipped, short

AGENT = "kubernetes"
_OWNER, _SOURCE = f"{AGENT}, revision ", "TuningPolicy/"
_NO_SCRIPTS = "scripts are off; set the chart's allowScripts, and then edit the policy"
_CALLER = Caller(AGENT, is_owner=True)
_OF_ONE_LINE = ("syntax", "unknown", "missing", "not-for-pods", "not-run")


class _CountingBoots(Host):
    """The agent says that a boot has completed, once the node is Ready."""

    def run_once_booted(self, words: Sequence[str]) -> bool:
        return True

    def has_booted(self) -> bool:
        return True


class _Live(_CountingBoots, NodeHost):
    pass


class _Snapshot(_CountingBoots, SnapshotHost):
    def wake_daemon(self) -> bool:
        return True  # The agent's own timer keeps the deadline.


class TunedNode:
    def __init__(self, root: str | None, allows_scripts: bool) -> None:
        self._root, self._allows_scripts = root, allows_scripts
        self._has_read_private = False
        self.host = self._open()

    def _open(self) -> Host:
        return _Live() if self._root is None else _Snapshot(self._root)

    def context(self) -> Context:
        return Context(self.host, _CALLER)

    def state(self) -> State:
        return Context(self._open()).read_state()

    def perform(self, name: str, owned: OwnedLayer | None = None, **given: object) -> Any:
        operation = OPERATIONS[name]
        context, arguments = prepare(operation, given, self._open(), _CALLER)
        if owned:
            arguments["owned"] = owned
        try:
            return resolve(operation.function)(context, **arguments)
        finally:
            self._has_read_private |= context.has_read_private

    def change(self, verb: str, layer: Object, spec: Object, **given: object) -> Result:
        """Plans or applies one policy's layer, or with no revision its removal."""
        name, owned = layer_name(layer["policy"]), None
        if layer["revision"] == ABSENT:
            given["remove"] = [name]
        else:
            given |= {"add": [name], "variables": layer["variables"]}
            owned = OwnedLayer(
                name,
                _OWNER + layer["revision"],
                layer["profile"],
                _SOURCE + layer["policy"],
                list(map(layer_name, steps.stronger(layer, spec))),
                "" if self._allows_scripts else _NO_SCRIPTS,
                self._refusal,
            )
        result: Result = self.perform(verb, owned, **given)
        return result

    def _refusal(self, want: Want) -> str:
        knob = want.knob
        if knob.id.startswith("script:") and not self._allows_scripts:
            return _NO_SCRIPTS
        if knob.id.startswith("bootloader:"):
            return "the agent cannot see a boot through, so set boot arguments on the node"
        if isinstance(knob, HeldKnob) and knob.lag and want.goal and want.goal.value != UNSET:
            return "it would end with the agent; run tuneprof.service on the node, or drop the line"
        return ""

    @property
    def is_closed(self) -> bool:
        """Could a message quote what only root on the node may read, and no policy holds?"""
        return self._has_read_private or public.withholds(self.state(), to_owner=True)

    def _public_problems(self, problems: Iterable[Problem]) -> list[str]:
        """A fault in a policy's own line quotes nothing else, unless it is about another layer."""
        is_closed = self.is_closed
        return [
            spelled(str(problem))
            for problem in problems
            if not is_closed
            or (problem.source.file.startswith(_SOURCE) and problem.code in _OF_ONE_LINE)
        ]

    def public_warnings(self, warnings: Iterable[Problem]) -> list[str]:
        """Only those of a policy's or a built-in's line, since any other file may be closed."""
        own = (
            w for w in warnings if w.source.file.startswith(_SOURCE) or is_shipped(w.source.file)
        )
        rival = "a sysctl.d file on the node gives this another value"
        return self._public_problems(
            w._replace(message=rival) if w.code == "competing" else w for w in own
        )

    def public_lines(self, error: TuneprofError) -> list[str]:
        if isinstance(error, ProfileError):
            lines = self._public_problems(error.problems)
        else:
            lines = [] if self.is_closed else spelled(str(error)).splitlines()
        return lines or [
            f"it failed, and only root on the node can see why, in {paths.AGENT_NOTES}"
        ]

    def read_notes(self) -> steps.Notes:
        """Without them the agent brings the node to its spec, which is all that is lost."""
        try:
            row = json.loads(self.host.read_bytes(paths.AGENT_NOTES))
            row["attempt"] = row["attempt"] and steps.Attempt(**row["attempt"])
            row["failures"] = {p: steps.Failure(**each) for p, each in row["failures"].items()}
            return steps.Notes(**row)
        except (OSError, ValueError, LookupError, TypeError):
            return steps.Notes()

    def save_notes(self, notes: steps.Notes) -> None:
        if notes != self.read_notes():
            text = json.dumps(dataclasses.asdict(notes), indent=1)
            files.replace(self.host.real(paths.AGENT_NOTES), text, 0o600)


def policies_on(state: State) -> dict[str, str]:
    """The revision of each policy that is a layer."""
    return {
        layer.names[0].removeprefix(layer_name("")): layer.owner.removeprefix(_OWNER)
        for layer in state.layers
        if layer.owner.startswith(_OWNER)
    }


def spelled(text: str) -> str:
    """Puts a message in a policy's terms."""
    return short(text).replace("--var: ", "spec.variables: ").replace(f" ({FORCE_HINT})", "")
