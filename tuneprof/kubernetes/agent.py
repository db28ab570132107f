"""Waits for news of its node, has `sync.py` act on it, and reports to the cluster."""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import time
from typing import TYPE_CHECKING, Any

from tuneprof.host import Host, daemon_link
from tuneprof.kubernetes import cluster
from tuneprof.kubernetes.cluster import NODES, TUNINGS, ClusterError, Mirror, log
from tuneprof.kubernetes.objects import Node, Object, notice_of

if TYPE_CHECKING:
    from tuneprof.kubernetes.stand_in import StandIn

_SYNC = [*daemon_link.PYTHON, "-m", "tuneprof.kubernetes.sync"]


class Agent:
    def __init__(
        self, api: cluster.Cluster, host: Host, name: str, allows_scripts: bool, interval: float
    ) -> None:
        self._api, self._host, self._name, self._interval = api, host, name, interval
        self._options = {"root": host.root, "allow_scripts": allows_scripts}
        self._news = asyncio.Event()
        self._working = asyncio.Lock()
        self._stand_in: StandIn | None = None
        self._deadline = math.inf  # of an unconfirmed change, on the monotonic clock
        self._said = ""

    async def run(self) -> None:
        """Returns if the node's own daemon takes over, so that the agent starts afresh."""
        # These only wake it. It asks again before it acts, which shows that it is not cut off.
        mirrors: tuple[Mirror[Any], ...] = (
            Mirror(self._api, TUNINGS, _spec_of, self._news.set, self._name),
            Mirror(self._api, NODES, _health_of, self._news.set, self._name),
        )
        tasks = [asyncio.ensure_future(mirror.follow()) for mirror in mirrors]
        tasks.append(asyncio.ensure_future(self._keep_working()))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            async with self._working:  # An exit in the middle of a change would undo it.
                for task in tasks:
                    task.cancel()
                if self._stand_in:
                    await self._stand_in.stop()

    async def _keep_working(self) -> None:
        await self._sync(None, None)  # After a reboot, the tuning does not wait for the cluster.
        while not (self._stand_in and self._stand_in.is_replaced):
            self._news.clear()
            try:
                wait = await self._round()
            except ClusterError as error:
                if error.status != 409:
                    self._say(str(error))
                    await cluster.pause()
                wait = 0
            if time.monotonic() > self._deadline:
                await self._sync(None, None)
                wait = 0
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._news.wait(), wait)
        log.info("the node's own daemon has taken over")

    async def _round(self) -> float:
        """Returns how long it may rest."""
        tuning, node = [await self._api.get(kind, self._name) for kind in (TUNINGS, NODES)]
        if tuning is None or node is None:
            self._say(f"there is no {'NodeTuning' if node else 'Node'} {self._name} yet")
            return min(self._interval, self._deadline - time.monotonic())
        tuning = cluster.as_object(tuning)
        answer = await self._sync(tuning, cluster.as_node(node))
        status = answer.get("status")
        if "error" in answer:
            trouble = {"phase": "Waiting", "message": answer["error"]}
            status = {**tuning.get("status", {}), **trouble}
        if status:
            self._say(": ".join(filter(None, (status["phase"], notice_of(status)))))
            if status != tuning.get("status"):
                await self._api.replace(TUNINGS, tuning, "status", status)
            if status["phase"] == "Waiting":  # Nothing tells of its end, and a retry must not spin.
                return min(self._interval, 5 if answer.get("due_in") is not None else 30)
        due_in = answer.get("due_in")
        return self._interval if due_in is None else float(min(due_in, self._interval))

    async def _sync(self, tuning: Object | None, node: Node | None) -> Object:
        request = json.dumps({**self._options, "tuning": tuning, "node": node}).encode()
        async with self._working:
            pipe = asyncio.subprocess.PIPE
            worker = await asyncio.create_subprocess_exec(
                *_SYNC, stdin=pipe, stdout=pipe, cwd="/", start_new_session=True
            )
            output, _ = await worker.communicate(request)
        failure = {"error": f"the agent's worker ended with status {worker.returncode}"}
        answer: Object = failure if worker.returncode else json.loads(output.splitlines()[-1])
        if "error" in answer:
            self._say(answer["error"])
            self._deadline = max(self._deadline, time.monotonic() + 5)
            return answer
        left = answer["deadline_in"]
        self._deadline = math.inf if left is None else time.monotonic() + left
        if self._host.root is None and answer["may_watch"]:
            self._be_the_daemon()
        return answer

    def _be_the_daemon(self) -> None:
        from tuneprof.kubernetes import stand_in

        if self._stand_in:
            self._stand_in.beat()
        elif stand_in.is_needed(self._host):
            self._stand_in = stand_in.StandIn(self._news.set)
            log.info("the node has no daemon, so the agent watches it")

    def _say(self, text: str) -> None:
        if text != self._said:
            log.info("%s", text)
        self._said = text


def _spec_of(tuning: Any) -> object:
    return tuning.metadata.uid, tuning.metadata.generation


def _health_of(node: Any) -> object:
    return cluster.as_node(node)._replace(labels={}, taints=[])
