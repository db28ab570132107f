"""The controller's decisions and the agents' rounds in one process, on a clock that tests move."""

import itertools
import json
import time

from tests.command import Tuneprof
from tests.fakehost import FakeHost
from tuneprof.engine import commit, timed_revert
from tuneprof.journal import state
from tuneprof.kubernetes import rollout, sync
from tuneprof.kubernetes.objects import Node
from tuneprof.kubernetes.policy import Policy

TAINT = "untuned"


def _through_json(value):
    return json.loads(json.dumps(value))


class Member:
    def __init__(self, name, folder, capsys, uid, role, taints):
        self.name, self.host = name, FakeHost(folder / name)
        self.tuneprof = Tuneprof(self.host, capsys)
        self.untuned = self.host.state()
        self.facts = Node(uid, {"role": role}, True, "at first", list(taints), [])
        self.tuning = None
        self.is_cut_off = self.allows_scripts = False

    def __getitem__(self, name):
        return self.host[name]

    @property
    def status(self):
        return self.tuning.get("status", {})

    def change(self, **facts):
        self.facts = self.facts._replace(**facts)

    def sync(self):
        request = {"root": str(self.host.root), "allow_scripts": self.allows_scripts}
        tuning, node = (None, None) if self.is_cut_off else (self.tuning, self.facts)
        answer = sync.answer(_through_json({**request, "tuning": tuning, "node": node}))
        if "status" in answer:
            self.tuning["status"] = _through_json(answer["status"])
        elif tuning and answer["due_in"] == 0:
            self.sync()


class Simulation:
    def __init__(self, folder, capsys, monkeypatch):
        self._folder, self._capsys, self._uids = folder, capsys, map(str, itertools.count())
        self.nodes, self.policies, self.overdue, self._now = [], {}, set(), 1000.0
        for module in (state, commit, timed_revert, sync):
            monkeypatch.setattr(module, "boot_clock", lambda: self._now)
        wall = time.time
        monkeypatch.setattr(time, "time", lambda: wall() + self._now - 1000)

    def join(self, role="db", taints=()):
        name = f"n{len(self.nodes)}"
        self.nodes.append(Member(name, self._folder, self._capsys, next(self._uids), role, taints))
        return self.nodes[-1]

    def policy(self, name, profile, role="db", batch=1, soak="0s", **more):
        old = self.policies.get(name, {"metadata": {"uid": next(self._uids), "generation": 0}})
        spec = {"nodeSelector": {"matchLabels": {"role": role}}, "profile": profile}
        spec |= {"priority": 0, "paused": False, "dryRun": False, **more}
        spec["rollout"] = {"batch": batch, "soak": soak, "grace": "1m"}
        generation = old["metadata"]["generation"] + (spec != old.get("spec"))
        metadata = {**old["metadata"], "name": name, "generation": generation}
        self.policies[name] = {**old, "metadata": metadata, "spec": spec}

    def status(self, policy):
        return self.policies[policy]["status"]

    def decide(self):
        nodes = {node.name: node for node in self.nodes}
        decision = rollout.decide(
            list(map(Policy, self.policies.values())),
            {name: node.facts for name, node in nodes.items()},
            {name: node.tuning for name, node in nodes.items() if node.tuning},
            self.overdue,
            TAINT,
        )
        for name, status in decision.statuses.items():
            self.policies[name]["status"] = _through_json(status)
        for name, spec in decision.specs.items():
            new = {"metadata": {"uid": next(self._uids), "generation": 0}, "spec": None}
            tuning = nodes[name].tuning = nodes[name].tuning or new
            tuning["metadata"]["generation"] += spec != tuning["spec"]
            tuning["spec"] = _through_json(spec)
        for name in decision.tuned:
            nodes[name].change(taints=[])

    def pass_time(self, seconds):
        self._now += seconds

    def settle(self, seconds=0):
        """Lets that time pass, and then lets everyone act until nothing changes."""
        self.pass_time(seconds)
        for _ in range(40):
            before = json.dumps([self.policies, [node.tuning for node in self.nodes]])
            self.decide()
            for node in self.nodes:
                node.sync()
            if before == json.dumps([self.policies, [node.tuning for node in self.nodes]]):
                return
        raise AssertionError("it never settles")

    def values(self, key="vm.swappiness"):
        return [int(node[key]) for node in self.nodes]
