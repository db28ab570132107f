"""Which node gets which revision, and when."""

import random

import pytest

from tests.kubernetes.simulation import TAINT
from tuneprof.kubernetes.objects import selects

SWAP = "[sysctl]\nvm.swappiness = {}\n"


def join(cluster, count):
    nodes = [cluster.join() for _ in range(count)]
    cluster.settle()
    return nodes


def test_a_batch_begins_when_the_last_has_soaked(cluster):
    join(cluster, 3)
    cluster.policy("a", SWAP.format(1), batch="34%", soak="5m")
    for seconds, values, updated in ((0, [1, 1, 60], 0), (299, [1, 1, 60], 0), (1, [1, 1, 1], 2)):
        cluster.settle(seconds)
        assert (cluster.values(), cluster.status("a")["updated"]) == (values, updated)
    assert "proven" not in cluster.status("a")
    cluster.settle(300)
    assert (cluster.status("a")["phase"], "proven" in cluster.status("a")) == ("Complete", True)


def test_a_failure_takes_its_batch_back_and_outlasts_the_node_until_an_edit(cluster):
    first, *_ = join(cluster, 3)
    cluster.policy("a", SWAP.format(1), batch=2, soak="5m")
    cluster.settle()
    first.change(ready_since="a moment ago")
    cluster.settle(10)
    assert cluster.values() == [60] * 3
    assert cluster.status("a")["message"].endswith("the node did not stay Ready")
    assert [node.status["phase"] for node in cluster.nodes] == ["Failed", "Untuned", "Untuned"]
    cluster.nodes.remove(first)
    cluster.settle(3600)
    assert (cluster.status("a")["phase"], cluster.values()) == ("Stopped", [60, 60])
    cluster.policy("a", SWAP.format(1))
    cluster.settle()
    assert cluster.values() == [1, 1]


def test_a_node_that_is_down_is_passed_over_and_named(cluster):
    down, _ = join(cluster, 2)
    down.change(is_ready=False)
    cluster.policy("a", SWAP.format(1))
    cluster.settle()
    assert (cluster.values(), cluster.status("a")["message"]) == ([60, 1], "n0 is not Ready")
    down.change(is_ready=True)
    cluster.settle()
    assert cluster.status("a")["phase"] == "Complete"


def test_an_agent_is_not_blamed_before_its_time_is_up(cluster, node):
    cluster.policy("b", SWAP.format(2), dryRun=True)
    cluster.decide()
    cluster.policy("a", SWAP.format(3))
    cluster.decide()
    assert cluster.status("a")["message"] == "n0: its agent has yet to report"


def test_a_remark_of_a_tuned_node_is_not_given_as_the_reason_to_wait(cluster, node):
    node.tuneprof("set", "vm.swappiness=5")
    cluster.settle()
    for name in "bc":
        cluster.policy(name, SWAP.format(2))
    cluster.decide()
    assert cluster.status("c")["message"] == "n0: it is busy with another policy"


def test_an_agent_that_does_not_answer_stops_it(cluster):
    silent, _ = join(cluster, 2)
    silent.is_cut_off = True
    cluster.policy("a", SWAP.format(1))
    cluster.settle()
    cluster.overdue = {silent.name}
    cluster.settle()
    assert cluster.status("a")["message"] == "n0: its agent does not answer"
    silent.is_cut_off = False
    cluster.settle()
    assert cluster.values() == [60, 60]


@pytest.mark.parametrize("hold", ["paused", "dryRun"])
def test_an_edit_of_the_selector_waits_too_but_a_label_does_not(cluster, node, hold):
    web = cluster.join("web")
    cluster.policy("a", SWAP.format(2), role="web", **{hold: True})
    cluster.settle()
    assert cluster.values() == [1, 60]
    if hold == "dryRun":
        changes = [each.status["plans"][0]["changes"] for each in (node, web)]
        assert changes == [["vm.swappiness: 1 -> 60"], ["vm.swappiness: 60 -> 2"]]
        assert cluster.status("a")["message"].startswith("2 of 2 nodes have planned it: 2 would")
    node.change(labels={})
    cluster.settle()
    assert cluster.values() == [60, 60]


def test_two_dry_runs_are_each_counted(cluster, node):
    cluster.policy("b", SWAP.format(2), dryRun=True)
    cluster.policy("c", SWAP.format("x"), dryRun=True)
    cluster.settle()
    assert cluster.status("b")["message"].endswith("1 would change, and 0 would refuse")
    assert cluster.status("c")["message"].endswith("0 would change, and 1 would refuse")


def test_a_new_node_gets_the_last_good_revision_while_an_edit_is_stopped(cluster, node):
    cluster.policy("a", SWAP.format("x"))
    cluster.settle()
    new = cluster.join(taints=[TAINT])
    cluster.decide()
    assert new.facts.taints == [TAINT]
    cluster.settle()
    assert (new["vm.swappiness"], new.facts.taints) == ("1", [])


def test_a_new_node_that_cannot_take_it_stays_tainted_and_tries_again(cluster, node):
    new = cluster.join(taints=[TAINT])
    new.host.path("vm.swappiness").unlink()
    new.host.path("vm.swappiness").mkdir()
    cluster.settle()
    assert (new.status["phase"], new.facts.taints) == ("Failed", [TAINT])
    assert cluster.status("a")["message"].startswith("n1: TuningPolicy/a:4: ")
    new.host.path("vm.swappiness").rmdir()
    new.host["vm.swappiness"] = 60
    cluster.settle(20)
    assert (new.status["phase"], new.facts.taints) == ("Tuned", [])


@pytest.mark.parametrize(
    ("operator", "expected"),
    [("In", "100"), ("NotIn", "011"), ("Exists", "110"), ("DoesNotExist", "001")],
)
def test_selectors_mean_what_they_do_in_kubernetes(operator, expected):
    selector = {"matchExpressions": [{"key": "k", "operator": operator, "values": ["a"]}]}
    matches = (selects(selector, labels) for labels in ({"k": "a"}, {"k": "b"}, {}))
    assert "".join(str(int(each)) for each in matches) == expected
    assert selects({}, {})


@pytest.mark.parametrize("seed", range(4))
def test_whatever_happens_each_node_ends_with_its_policies_and_then_as_it_was(cluster, seed):
    chance, nodes, wanted = random.Random(seed), join(cluster, 2), {}

    def edit(name):
        wanted[name] = chance.randrange(1, 50), chance.randrange(2), chance.choice(["db", "web"])
        value, priority, role = wanted[name]
        cluster.policy(name, SWAP.format(value), role, soak="30s", priority=priority)

    for _ in range(25):
        node, name = chance.choice(nodes), chance.choice("ab")
        action = chance.choice("edit edit break delete label cut reboot flap".split())
        if action == "edit":
            edit(name)
        elif action == "break" and name in wanted:
            cluster.policy(name, SWAP.format(99) + "vm.nonesuch = 1", wanted[name][2])
        elif action == "delete" and wanted.pop(name, None):
            del cluster.policies[name]
        elif action == "label":
            node.change(labels={"role": chance.choice(["db", "web"])})
        elif action == "cut":
            node.is_cut_off = not node.is_cut_off
        elif action == "reboot" and not node.is_cut_off:
            node.host.reboot(node.untuned)
        elif action == "flap":
            node.change(ready_since=str(chance.random()))
        cluster.pass_time(chance.choice([0, 10, 40, 200]))
        cluster.decide()
        chance.choice(nodes).sync()
        assert 99 not in cluster.values()
        for policy in cluster.policies:
            candidates = (each.tuning["spec"].get("candidate") for each in nodes)
            assert sum(bool(c) and c["layer"]["policy"] == policy for c in candidates) <= 1
    for node in nodes:
        node.is_cut_off = False
    cluster.settle(10_000)
    for name in list(wanted):
        edit(name)
    for _ in range(5):
        cluster.settle(31)
    for node in nodes:
        own = [(p, n, v) for n, (v, p, role) in wanted.items() if role == node.facts.labels["role"]]
        assert int(node["vm.swappiness"]) == max(own, default=[60])[-1]
    cluster.policies.clear()
    cluster.settle()
    assert [(node.status["phase"], node["vm.swappiness"]) for node in nodes] == [
        ("Untuned", "60")
    ] * 2
