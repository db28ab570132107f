"""The only door to the API server."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import random
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import httpx2
from lightkube import ApiError, AsyncClient, ConfigError
from lightkube.generic_resource import create_global_resource
from lightkube.resources import core_v1
from lightkube.types import PatchType
from lightkube.utils.quantity import parse_quantity

from tuneprof import times
from tuneprof.errors import UnavailableError, UsageError
from tuneprof.kubernetes.objects import GROUP, VERSION, Node, Object

T = TypeVar("T")
POLICIES: Any = create_global_resource(GROUP, VERSION, "TuningPolicy", "tuningpolicies")
TUNINGS: Any = create_global_resource(GROUP, VERSION, "NodeTuning", "nodetunings")
NODES: Any = core_v1.Node
_WATCH_SECONDS = 300  # A connection that has died without a word is given up after this long.
log = logging.getLogger("tuneprof")


class ClusterError(UnavailableError):
    """The API server did not answer, or with a `status` it refused."""

    status = 0


@contextlib.contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        refusal = ClusterError(f"the API server refused: {error}")
        refusal.status = error.status.code or 0
        raise refusal from error
    except (httpx2.HTTPError, OSError, ConfigError) as error:
        raise ClusterError(f"cannot reach the API server: {error!r}") from error


async def pause() -> None:
    """Waits before another try. The spread keeps a cluster's agents from returning all at once."""
    await asyncio.sleep(random.uniform(1, 4))


def as_object(stored: Any) -> Object:
    return dict(stored.to_dict())


def as_node(stored: Any) -> Node:
    status = stored.status
    ready = next((each for each in status.conditions or () if each.type == "Ready"), None)
    pools = (
        (int(parse_quantity(name.removeprefix("hugepages-")) or 1), int(parse_quantity(size) or 0))
        for name, size in sorted((status.capacity or {}).items())
        if name.startswith("hugepages-")
    )
    return Node(
        stored.metadata.uid,
        stored.metadata.labels or {},
        bool(ready and ready.status == "True"),
        str(ready.lastTransitionTime) if ready else "",
        [taint.key for taint in stored.spec.taints or ()],
        [(page >> 10, size // page) for page, size in pools],
    )


class Cluster:
    def __init__(self) -> None:
        """Goes by the pod's service account, or else by KUBECONFIG."""
        try:
            self.client: Any = AsyncClient(field_manager="tuneprof")
        except (ConfigError, OSError) as error:
            raise UsageError(f"there is no cluster: {error}", "set KUBECONFIG") from error

    async def get(self, kind: Any, name: str) -> Any:
        """Gives None if there is no such object."""
        try:
            with _asking():
                return await self.client.get(kind, name)
        except ClusterError as error:
            if error.status != 404:
                raise
        return None

    async def create(self, kind: Any, fields: Object) -> Any:
        with _asking():
            return await self.client.create(kind(fields))

    async def replace(self, kind: Any, old: Object, part: str, fields: Object) -> Any:
        """Writes the `spec` or the `status`, unless the object has changed since it was read."""
        new = (kind.Status if part == "status" else kind)({**old, part: fields})
        with _asking():
            return await self.client.replace(new)

    async def delete(self, kind: Any, name: str) -> None:
        with _asking():
            await self.client.delete(kind, name)

    async def remove_taint(self, node: str, place: int, key: str) -> Any:
        path = f"/spec/taints/{place}"
        patch = [
            {"op": "test", "path": f"{path}/key", "value": key},
            {"op": "remove", "path": path},
        ]
        with _asking():
            return await self.client.patch(NODES, node, patch, patch_type=PatchType.JSON)

    async def raise_event(self, about: Object, reason: str, message: str, is_warning: bool) -> None:
        name, now = about["metadata"]["name"], times.now()
        subject = {key: about[key] for key in ("apiVersion", "kind")}
        fields = {
            "metadata": {"generateName": f"{name[:200]}.", "namespace": "default"},
            "involvedObject": {**subject, "name": name, "uid": about["metadata"]["uid"]},
            "type": "Warning" if is_warning else "Normal",
            "reason": reason,
            "message": message,
            "source": {"component": "tuneprof"},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        with _asking():
            await self.client.create(core_v1.Event.from_dict(fields))


class Mirror(Generic[T]):
    """A copy of the objects of one kind, or of one of them, that follows the cluster."""

    def __init__(
        self,
        cluster: Cluster,
        kind: Any,
        digest: Callable[[Any], T],
        on_change: Callable[[], None],
        name: str = "",
    ) -> None:
        """`digest` takes from an object what matters, and `on_change` hears if that differs."""
        self._client, self._kind, self._digest = cluster.client, kind, digest
        self._on_change = on_change
        self._fields = {"metadata.name": name} if name else None
        self._versions: dict[str, int] = {}
        self.items: dict[str, T] = {}
        self.is_current = False

    def put(self, stored: Any) -> str:
        """Takes it unless it is older than what is here, as the echo of an earlier write is."""
        metadata = stored.metadata
        name, version = str(metadata.name), int(metadata.resourceVersion)
        if version > self._versions.get(name, 0):
            self._versions[name], digest = version, self._digest(stored)
            if digest != self.items.get(name):
                self.items[name] = digest
                self._on_change()
        return name

    def forget(self, name: str) -> None:
        self._versions.pop(name, None)
        if self.items.pop(name, None) is not None:
            self._on_change()

    async def follow(self) -> None:
        complaint = ""
        while True:
            try:
                with _asking():
                    await self._list_and_watch()
            except ClusterError as error:
                if self.is_current or str(error) != complaint:
                    log.warning("%s", complaint := str(error))
                # A server that comes back from a backup gives lower versions.
                self._versions.clear()
                if self.is_current:
                    self.is_current = False
                    self._on_change()
                await pause()

    async def _list_and_watch(self) -> None:
        listing = self._client.list(self._kind, fields=self._fields, chunk_size=250)
        names = {self.put(stored) async for stored in listing}
        for name in self.items.keys() - names:
            self.forget(name)
        if not self.is_current:
            self.is_current = True
            self._on_change()
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._watch(listing.resourceVersion), _WATCH_SECONDS)

    async def _watch(self, version: str) -> None:
        events = self._client.watch(self._kind, fields=self._fields, resource_version=version)
        async for event, stored in events:
            if event == "DELETED":
                self.forget(stored.metadata.name)
            else:
                self.put(stored)
