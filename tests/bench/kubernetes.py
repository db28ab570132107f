"""The idle agent's memory and writes, and the controller's cost, with a real API server."""

import contextlib
import json
import os
import tempfile
import time
from pathlib import Path

from lightkube import ApiError, Client, KubeConfig
from lightkube.resources.core_v1 import Node

from tests.cluster.lab import ControlPlane, node_object, wait_for
from tests.fakehost import FakeHost
from tuneprof.kubernetes.cluster import POLICIES, TUNINGS

IDLE_SECONDS = 70  # more than the agent's interval
PROFILE = "[main]\ninclude = throughput-performance"


def usage(process):
    """CPU seconds, with those of its workers, and MiB that are resident now and at the most."""
    folder = Path(f"/proc/{process.child.pid}")
    ticks = sum(map(int, (folder / "stat").read_text().rpartition(")")[2].split()[11:15]))
    status = dict(line.split(":") for line in (folder / "status").read_text().splitlines())
    memory = (int(status[name].split()[0]) / 1024 for name in ("VmRSS", "VmHWM"))
    return ticks / os.sysconf("SC_CLK_TCK"), *memory


def writes(plane):
    rows = plane.kubectl("get", "--raw=/metrics").splitlines()
    ours = (r for r in rows if r.startswith("apiserver_request_total{") and "tuneprof.org" in r)
    return sum(int(r.split()[-1]) for r in ours if 'verb="PUT"' in r or 'verb="POST"' in r)


def idle_agent(plane):
    controller = plane.start_controller()
    plane.kubectl("create", "-f-", text=json.dumps(node_object("idle")))
    config = plane.kubeconfig("idle", plane.agent_token("idle"))
    root = FakeHost(plane.folder / "idle").root
    agent = plane.tuneprof("idle", config, "agent", "--node=idle", "--root", root)
    plane.policy("a", PROFILE)
    plane.wait_for_phase("tuningpolicy", "a", "Complete")
    time.sleep(5)
    before, (seconds, *_) = writes(plane), usage(agent)
    time.sleep(IDLE_SECONDS)
    after, memory, _ = usage(agent)
    print(f"idle agent: {memory:.1f} MiB, {after - seconds:.2f} s of CPU", end=" ")
    print(f"and {writes(plane) - before} writes in {IDLE_SECONDS} s")
    for process in (agent, controller):
        process.stop()
    plane.kubectl("delete", "tuningpolicies,nodes,nodetunings", "--all")


def roll_out(plane, count):
    """Ten batches. This process answers for the agents, each as soon as it is asked."""
    client = Client(KubeConfig.from_file(plane.admin))
    for number in range(count):
        client.create(Node.from_dict(node_object(f"n{number}")))
    controller = plane.start_controller()
    wait_for(lambda: len(list(client.list(TUNINGS))) == count, 600)
    plane.policy("a", PROFILE, batch="10%")
    while (client.get(POLICIES, "a").status or {}).get("phase") != "Complete":
        for tuning in list(client.list(TUNINGS)):
            if (status := _answer(tuning)) != tuning.status:
                with contextlib.suppress(ApiError):  # The controller has changed it meanwhile.
                    client.replace(TUNINGS.Status(tuning, status=status))
        time.sleep(0.2)
    seconds, _, most = usage(controller)
    controller.stop()
    for kind in (POLICIES, Node, TUNINGS):
        client.deletecollection(kind)
    print(f"controller, {count:,} nodes: {seconds:.1f} s of CPU, {most:.0f} MiB at most")
    return seconds


def _answer(tuning):
    status = {"observedGeneration": tuning.metadata.generation, "phase": "Tuned"}
    layers = tuning.spec.get("layers", [])
    if candidate := tuning.spec.get("candidate"):
        status["candidate"], layers = (
            {"id": candidate["id"], "outcome": "Kept"},
            [candidate["layer"]],
        )
    return status | {"layers": [{"name": "policy.a", "revision": e["revision"]} for e in layers]}


def main():
    with tempfile.TemporaryDirectory() as folder:
        plane = ControlPlane(Path(folder))
        try:
            plane.up()
            idle_agent(plane)
            small, large = (roll_out(plane, count) for count in (100, 1000))
            print(f"ten times the nodes cost {large / small:.1f} times the CPU")
        finally:
            plane.down()
