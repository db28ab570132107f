"""Reads a TuningPolicy. The API server has checked it, and filled in the defaults. Pure."""

from __future__ import annotations

import hashlib
import json
import math

from tuneprof import times
from tuneprof.kubernetes.objects import Object

STOPPED = "Stopped"


class Policy:
    def __init__(self, stored: Object) -> None:
        metadata, spec = stored["metadata"], stored["spec"]
        self.name: str = metadata["name"]
        self.generation: int = metadata["generation"]
        self.status: Object = stored.get("status", {})
        self.is_paused: bool = spec["paused"]
        self.is_dry_run: bool = spec["dryRun"]
        self.layer = _layer(self.name, metadata["uid"], spec)
        self.revision: str = self.layer["revision"]
        self.proven: Object | None = self.status.get("proven")  # the last that all nodes kept
        self.asked_selector: Object = spec["nodeSelector"]
        # While it is held, an edit of the selector waits like any other.
        earlier = self.status.get("nodeSelector", self.asked_selector)
        self.selector: Object = earlier if self.is_held else self.asked_selector
        # Any edit makes a new generation, and so ends a stop.
        stop = self.status.get("phase"), self.status.get("observedGeneration")
        self.why_stopped: str = self.status["message"] if stop == (STOPPED, self.generation) else ""
        self._batch: int | str = spec["rollout"]["batch"]
        self.candidate: Object = {
            "id": f"{metadata['uid']}/{self.generation}",
            "layer": self.layer,
            "soakSeconds": int(times.length(spec["rollout"]["soak"])),
            "graceSeconds": int(times.length(spec["rollout"]["grace"])),
        }

    @property
    def is_held(self) -> bool:
        return self.is_paused or self.is_dry_run

    def batch_size(self, nodes: int) -> int:
        if isinstance(self._batch, int):
            return self._batch
        return math.ceil(nodes * int(self._batch.removesuffix("%")) / 100)


def _layer(name: str, uid: str, spec: Object) -> Object:
    variables = {key: str(value) for key, value in spec.get("variables", {}).items()}
    layer = {"profile": spec["profile"], "variables": variables, "priority": spec["priority"]}
    # A node's users see the revision. They do not know the uid, so they cannot test a guess.
    revision = hashlib.sha256(json.dumps([uid, layer], sort_keys=True).encode()).hexdigest()[:10]
    return {"policy": name, "revision": revision, **layer}
