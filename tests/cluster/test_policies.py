"""Policies as layers, through a real API server."""

import json

import pytest

from tests.cluster.lab import TAINT, wait_for
from tests.kubernetes.nodes import make_a_node

SWAP = "[sysctl]\nvm.swappiness = {}\n"


def complete(plane, *names):
    for name in names:
        plane.wait_for_phase("tuningpolicy", name, "Complete")


def test_policies_stack_above_the_nodes_own_tuning_and_go_without_a_trace(plane, join):
    def tune_by_hand(node):
        node.tuneprof.apply(SWAP.format(30) + "vm.zone_reclaim_mode = 1")
        node.tuneprof("set", "vm.vfs_cache_pressure=70")

    (node,), (other,) = join(prepare=tune_by_hand), join(role="web")
    plane.policy("a", SWAP.format(1) + "vm.vfs_cache_pressure = 50", priority=10)
    text = "[variables]\nn = 1\n" + SWAP.format(2) + "vm.dirty_expire_centisecs = ${n}"
    plane.policy("b", text, variables={"n": 500})
    complete(plane, "a", "b")
    status = node.reaches("Tuned")
    assert status["layerNames"] == "p policy.b policy.a"
    keys = ("swappiness", "vfs_cache_pressure", "zone_reclaim_mode", "dirty_expire_centisecs")
    assert [node[f"vm.{key}"] for key in keys] == ["1", "70", "1", "500"]
    assert (other.reaches("Untuned")["driftCount"], other.host.state()) == (0, other.untuned)
    assert node.tuneprof("status")["user"] == "kubernetes"
    heading, *rows = plane.kubectl("get", "nodetunings").splitlines()
    assert heading.split() == "NAME PHASE LAYERS DRIFT PENDING MESSAGE".split()
    assert rows[0].split()[:9] == f"{node.name} Tuned p policy.b policy.a 0 0 an override".split()
    plane.kubectl("wait", "tuningpolicy/a", "--for=condition=Ready")

    plane.kubectl("delete", "tuningpolicy", "a")
    wait_for(lambda: node["vm.swappiness"] == "2")
    node.reaches("Tuned")

    def while_it_is_down():
        assert node["vm.swappiness"] == "2"
        plane.kubectl("label", "node", node.name, "role-")
        wait_for(lambda: plane.get("nodetuning", node.name)["spec"] == {})

    node.restart_agent(while_it_is_down)
    assert node.reaches("Tuned")["layerNames"] == "p"
    assert node.host.state() == node.untuned


def test_a_dry_run_reports_and_a_pause_holds(plane, join):
    (node,) = join()
    plane.policy("a", SWAP.format(1), dryRun=True)
    wait_for(lambda: "1 would change" in plane.status("tuningpolicy", "a").get("message", ""))
    (plan,) = node.reaches("Untuned")["plans"]
    assert plan["changes"] == ["vm.swappiness: 60 -> 1"]
    plane.policy("a", SWAP.format(1), paused=True)
    plane.wait_for_phase("tuningpolicy", "a", "Paused")
    assert ("plans" in node.reaches("Untuned"), node.host.state()) == (False, node.untuned)
    plane.policy("a", SWAP.format(1))
    complete(plane, "a")
    assert node["vm.swappiness"] == "1"


def test_drift_raises_an_event_and_an_idle_agent_writes_nothing(plane, join):
    (node,) = join(flags=["--interval=1s"])
    plane.policy("a", SWAP.format(1))
    complete(plane, "a")
    node.reaches("Tuned")

    def requests(verb):
        rows = plane.kubectl("get", "--raw=/metrics").splitlines()
        marks = ("apiserver_request_total{", 'resource="nodetunings"', f'verb="{verb}"')
        return sum(int(row.split()[-1]) for row in rows if all(mark in row for mark in marks))

    writes, reads = requests("PUT"), requests("GET")
    wait_for(lambda: requests("GET") >= reads + 3)
    assert requests("PUT") == writes > 0
    node.host["vm.swappiness"] = 9
    (drift,) = node.reaches("Drifted")["drift"]
    expected = {"setting": "vm.swappiness", "wanted": "1", "found": "9"}
    assert drift == {**expected, "source": "TuningPolicy/a:2"}
    about = f"--field-selector=involvedObject.name={node.name},type=Warning"
    (event,) = wait_for(lambda: plane.get("events", about).get("items"))
    assert (event["reason"], event["message"]) == ("Drifted", "vm.swappiness is 9, not 1")


def test_a_new_node_keeps_its_taint_until_it_is_tuned_and_needs_no_soak(plane, join):
    def taints(node):
        return [each["key"] for each in plane.get("node", node.name)["spec"].get("taints", ())]

    plane.policy("a", SWAP.format(1), paused=True)
    (first,) = join(taints=["other", TAINT])
    assert TAINT in taints(first)
    plane.policy("a", SWAP.format(1))
    wait_for(lambda: TAINT not in taints(first))
    assert (first["vm.swappiness"], "other" in taints(first)) == ("1", True)
    complete(plane, "a")
    plane.policy("a", SWAP.format(1), soak="1h")
    (second,) = join(taints=[TAINT])
    wait_for(lambda: TAINT not in taints(second))
    assert second["vm.swappiness"] == "1"


def test_the_node_is_known_and_tuned_again_after_a_reboot(plane, join):
    (node,) = join(prepare=lambda node: make_a_node(node.host), **{"hugepages-2Mi": "0"})
    pool = "[hugepages]\ntotal = {}\n"
    plane.policy("a", pool.format(100) + "[sysctl]\nnet.core.somaxconn = 8192")
    complete(plane, "a")
    status = node.reaches("Tuned")
    assert status["pending"][0].startswith("a kubelet restart is due: the node has 100 huge")
    assert "somaxconn does not reach pods" in status["warnings"][0]
    node.set_status(capacity={"hugepages-2Mi": "200Mi"})
    wait_for(lambda: node.reaches("Tuned")["pendingCount"] == 0)

    node.restart_agent(lambda: (node.relay.stop(), node.host.reboot(node.untuned)))
    wait_for(lambda: node["net.core.somaxconn"] == "8192")
    node.relay.start()

    plane.policy("b", "[sysctl]\nvm.overcommit_memory = 2")
    assert (
        "the kubelet sets it to 1"
        in plane.wait_for_phase("tuningpolicy", "b", "Stopped")["message"]
    )
    plane.policy("c", "[script]\nscript = /bin/true")
    assert "scripts are off" in plane.wait_for_phase("tuningpolicy", "c", "Stopped")["message"]


def test_an_agents_token_writes_only_its_own_status(plane, join):
    node, other = join(2)
    config = plane.kubeconfig("agent", node.token)

    def replace(name, *flags):
        text = json.dumps(plane.get("nodetuning", name))
        return plane.kubectl("replace", "-f-", *flags, text=text, config=config, check=False)

    assert replace(node.name, "--subresource=status").endswith("replaced")
    assert "only its own node's status" in replace(other.name, "--subresource=status")
    assert 'cannot update resource "nodetunings"' in replace(node.name)
    rules = plane.kubectl("auth", "can-i", "--list", config=config).splitlines()
    writing = [
        row.split()[0] for row in rules if any(v in row for v in ("create", "update", "patch"))
    ]
    assert [r for r in writing if "selfsubject" not in r] == ["nodetunings.tuneprof.org/status"]


@pytest.mark.parametrize(
    ("name", "fields", "complaint"),
    [
        ("a.conf", {}, "no dot"),
        ("a", {"batch": 0}, "a number from 1"),
        ("a", {"batch": "150%"}, "a number from 1"),
        ("a", {"soak": "soon"}, "spec.rollout.soak"),
        (
            "a",
            {"nodeSelector": {"matchExpressions": [{"key": "k", "operator": "In"}]}},
            "take values",
        ),
        ("a", {"profiles": "x"}, "unknown field"),
    ],
)
def test_the_api_server_refuses_a_policy_of_the_wrong_shape(plane, name, fields, complaint):
    with pytest.raises(AssertionError, match=complaint):
        plane.policy(name, SWAP.format(1), **fields)
