"""Roll-outs, and what happens in the middle of them."""

import time

from tests.cluster.lab import wait_for
from tests.cluster.test_policies import SWAP, complete


def values(nodes):
    return [node["vm.swappiness"] for node in nodes]


def stopped(plane):
    return plane.wait_for_phase("tuningpolicy", "a", "Stopped")["message"]


def test_batches_go_on_through_restarts_of_the_server_the_controller_and_an_agent(plane, join):
    nodes = join(3)
    plane.policy("a", SWAP.format(1), batch="34%", soak="8s")
    nodes[0].reaches("Soaking")
    nodes[1].reaches("Soaking")
    plane.controller.stop()
    nodes[0].restart_agent()
    plane.server.stop()
    time.sleep(8)
    assert values(nodes) == ["1", "1", "60"]
    plane.server.start()
    plane.wait_until_ready()
    plane.controller.start()
    nodes[2].reaches("Soaking")
    plane.server.stop()
    plane.server.start()
    plane.wait_until_ready()
    complete(plane, "a")
    assert values(nodes) == ["1"] * 3
    for node in nodes:
        assert [each["state"] for each in node.tuneprof("history")["transactions"]] == ["done"]


def test_a_broken_edit_and_a_node_that_is_not_ready_stop_it_and_change_nothing(plane, join):
    nodes = join(2)
    plane.policy("a", SWAP.format(1), batch="100%")
    complete(plane, "a")
    plane.policy("a", SWAP.format(2) + "vm.swapiness = 3")
    assert stopped(plane).startswith(f"{nodes[0].name}: TuningPolicy/a:3: vm.swapiness: ")
    (error,) = nodes[0].reaches("Failed")["errors"]
    assert "did you mean vm.swappiness?" in error["message"]
    assert values(nodes) == ["1", "1"]

    plane.policy("a", SWAP.format(2), soak="1h")
    nodes[0].reaches("Soaking")
    assert values(nodes) == ["2", "1"]
    nodes[0].set_status(conditions=[{"type": "Ready", "status": "Unknown"}])
    assert nodes[0].name in stopped(plane)
    nodes[0].reaches("Failed")
    assert values(nodes) == ["1", "1"]
    about = "--field-selector=involvedObject.kind=TuningPolicy,reason=Stopped"
    assert any(nodes[0].name in each["message"] for each in plane.get("events", about)["items"])


def test_a_node_that_is_cut_off_reverts_by_itself(plane, join):
    nodes = join(2)
    plane.policy("a", SWAP.format(1), soak="6s", grace="5s")
    nodes[0].reaches("Soaking")
    nodes[0].relay.stop()
    wait_for(lambda: nodes[0]["vm.swappiness"] == "60")
    assert stopped(plane) == f"{nodes[0].name}: its agent does not answer"
    nodes[0].relay.start()
    assert "cut off" in nodes[0].reaches("Failed")["message"]
    assert [node.host.state() for node in nodes] == [node.untuned for node in nodes]
