"""Agents on snapshots, and the controller, each with the rights that the chart gives it."""

import itertools
import json
import os
import signal

import pytest

from tests.cluster.lab import ControlPlane, free_port, node_object, wait_for
from tests.command import Tuneprof
from tests.fakehost import FakeHost

_numbers = itertools.count(10)


class Node:
    """Its agent reaches the API server through a relay, which can be cut."""

    def __init__(self, plane, folder, capsys, flags, prepare, **fields):
        self._plane, self.name = plane, f"node{next(_numbers)}"
        self.host = FakeHost(folder / self.name)
        self.tuneprof = Tuneprof(self.host, capsys)
        prepare(self)
        self.untuned = self.host.state()
        plane.kubectl("create", "-f-", text=json.dumps(node_object(self.name, **fields)))
        port = free_port()
        ends = (f"TCP-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr", f"TCP:127.0.0.1:{plane.port}")
        self.relay = plane.start(f"{self.name}-relay", "socat", *ends)
        self.token = plane.agent_token(self.name)
        config = plane.kubeconfig(self.name, self.token, f"127.0.0.1:{port}")
        words = ("agent", "--node", self.name, "--root", self.host.root, *flags)
        self.agent = plane.tuneprof(self.name, config, *words)

    def __getitem__(self, name):
        return self.host[name]

    def reaches(self, phase):
        return self._plane.wait_for_phase("nodetuning", self.name, phase)

    def set_status(self, **status):
        patch = json.dumps({"status": status})
        self._plane.kubectl("patch", "node", self.name, "--subresource=status", "-p", patch)

    def restart_agent(self, meanwhile=lambda: None):
        assert self.agent.stop(signal.SIGTERM) == 0
        meanwhile()
        self.agent.start()


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    os.umask(0o022)
    plane = ControlPlane(tmp_path_factory.mktemp("plane"))
    try:
        plane.up()
        plane.controller = plane.start_controller()
        yield plane
    finally:
        plane.down()


@pytest.fixture
def join(plane, tmp_path, capsys):
    """Adds nodes, and waits until their agents have reported."""
    joined = []

    def join(count=1, flags=(), prepare=lambda node: None, **fields):
        nodes = [Node(plane, tmp_path, capsys, flags, prepare, **fields) for _ in range(count)]
        joined.extend(nodes)
        wait_for(lambda: all(plane.status("nodetuning", node.name) for node in nodes))
        return nodes

    yield join
    for node in joined:
        node.agent.stop()
        node.relay.stop()
    plane.kubectl("delete", "tuningpolicies,nodes", "--all")
    logs = [each.log.read_text() for each in (plane.controller, *(n.agent for n in joined))]
    print(*logs, sep="\n")
    assert not any("Traceback" in log for log in logs)
    assert plane.controller.child.poll() is None
