"""Writes what `rollout.py` decides, and raises the events."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Iterator

from tuneprof import times
from tuneprof.kubernetes import cluster, rollout
from tuneprof.kubernetes.cluster import NODES, POLICIES, TUNINGS, ClusterError, Mirror, log
from tuneprof.kubernetes.objects import GROUP, VERSION, Object, notice_of
from tuneprof.kubernetes.policy import Policy

_SHORTEST_REST = 0.1
# A decision looks at every node. To rest longer after it keeps the cost in step with their number.
_REST_PER_SECOND_OF_WORK = 20
_ALARMING = ("Stopped", "Failed", "Drifted", "Overridden")


class Controller:
    def __init__(self, api: cluster.Cluster, taint: str) -> None:
        self._api, self._taint = api, taint
        self._news = asyncio.Event()
        self._policies = Mirror(api, POLICIES, cluster.as_object, self._news.set)
        self._tunings = Mirror(api, TUNINGS, cluster.as_object, self._news.set)
        self._nodes = Mirror(api, NODES, cluster.as_node, self._news.set)
        self._deadlines: dict[tuple[str, str], float] = {}  # by node and candidate
        self._announced: dict[str, tuple[str, ...]] | None = None  # by uid
        self._rest = _SHORTEST_REST

    async def run(self) -> None:
        mirrors = (self._policies, self._tunings, self._nodes)
        await asyncio.gather(*(mirror.follow() for mirror in mirrors), self._keep_deciding())

    async def _keep_deciding(self) -> None:
        while True:
            waits = [end - time.monotonic() for end in self._deadlines.values()]
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._news.wait(), min(waits, default=None))
            await asyncio.sleep(self._rest)
            self._news.clear()
            if not all(each.is_current for each in (self._policies, self._tunings, self._nodes)):
                self._deadlines.clear()  # The agents could not have answered either.
                continue
            try:
                await self._reconcile()
            except ClusterError as error:
                if error.status != 409:  # A conflict means only that newer facts are on their way.
                    log.warning("%s", error)
                    await cluster.pause()
                self._news.set()

    async def _reconcile(self) -> None:
        await self._delete_orphans()
        began = time.process_time()
        policies, nodes = dict(self._policies.items), dict(self._nodes.items)
        tunings = dict(self._tunings.items)
        living = (e for e in policies.values() if "deletionTimestamp" not in e["metadata"])
        decision = rollout.decide(
            list(map(Policy, living)), nodes, tunings, self._overdue(), self._taint
        )
        self._rest = max(_SHORTEST_REST, (time.process_time() - began) * _REST_PER_SECOND_OF_WORK)
        for name, status in decision.statuses.items():
            old = policies[name].get("status", {})
            if (status := _with_condition(status, old)) != old:
                self._policies.put(
                    await self._api.replace(POLICIES, policies[name], "status", status)
                )
        for name, spec in decision.specs.items():
            with self._passing_over(name):
                if name not in tunings:
                    new = _tuning(name, nodes[name].uid, spec)
                    self._tunings.put(await self._api.create(TUNINGS, new))
                elif spec != tunings[name]["spec"]:
                    self._tunings.put(await self._api.replace(TUNINGS, tunings[name], "spec", spec))
        for name in decision.tuned:
            with self._passing_over(name):
                place = nodes[name].taints.index(self._taint)
                self._nodes.put(await self._api.remove_taint(name, place, self._taint))
        await self._announce()

    @contextlib.contextmanager
    def _passing_over(self, name: str) -> Iterator[None]:
        """What the server refuses for one object must not hold up the others."""
        try:
            yield
        except ClusterError as error:
            if not error.status:
                raise
            if error.status not in (404, 409):
                log.warning("%s: %s", name, error)
            asyncio.get_running_loop().call_later(5, self._news.set)

    async def _delete_orphans(self) -> None:
        """A new machine with an old one's name must not inherit its status."""
        for name, tuning in list(self._tunings.items.items()):
            owners = [owner["uid"] for owner in tuning["metadata"].get("ownerReferences", ())]
            if name not in self._nodes.items or [self._nodes.items[name].uid] != owners:
                with self._passing_over(name):
                    await self._api.delete(TUNINGS, name)
                self._tunings.forget(name)

    def _overdue(self) -> set[str]:
        """Counts from when this process first saw each candidate, and so trusts no other clock."""
        now, deadlines = time.monotonic(), {}
        for name, tuning in self._tunings.items.items():
            if candidate := tuning["spec"].get("candidate"):
                # One grace is the node's own, and the other is for the apply and the report.
                end = now + candidate["soakSeconds"] + 2 * candidate["graceSeconds"]
                key = name, candidate["id"]
                deadlines[key] = self._deadlines.get(key, end)
        self._deadlines = deadlines
        return {name for (name, _), end in deadlines.items() if end <= now}

    async def _announce(self) -> None:
        """Raises an event for each object whose phase, or the reason for it, has changed."""
        everything = [*self._policies.items.values(), *self._tunings.items.values()]
        reported = {each["metadata"]["uid"]: each for each in everything if "status" in each}
        before, now = self._announced, {uid: _news_of(each) for uid, each in reported.items()}
        self._announced = now
        for uid, (phase, message, *_) in now.items() if before is not None else ():
            if now[uid] != (before or {}).get(uid):
                name = reported[uid]["metadata"]["name"]
                log.info("%s %s is %s: %s", reported[uid]["kind"], name, phase, message)
                with self._passing_over(name):
                    await self._api.raise_event(reported[uid], phase, message, phase in _ALARMING)


def _news_of(stored: Object) -> tuple[str, ...]:
    status = stored["status"]
    otherwise = status.get("layerNames") or f"revision {status.get('revision', 'none')}"
    details = (status.get(key, "") for key in ("message", "digest"))
    return status.get("phase", ""), notice_of(status) or otherwise, *details


def _tuning(node: str, uid: str, spec: Object) -> Object:
    owner = {"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid}
    metadata = {"name": node, "ownerReferences": [owner]}
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": "NodeTuning",
        "metadata": metadata,
        "spec": spec,
    }


def _with_condition(status: Object, old: Object) -> Object:
    """Adds what `kubectl wait` and deployment tools look at."""
    truth = str(status["phase"] == rollout.COMPLETE)
    earlier: Object = next(iter(old.get("conditions", ())), {})
    since = earlier["lastTransitionTime"] if earlier.get("status") == truth else times.now()
    condition = {"type": "Ready", "status": truth, "reason": status["phase"]}
    condition |= {"observedGeneration": status["observedGeneration"], "lastTransitionTime": since}
    return {**status, "conditions": [condition]}
