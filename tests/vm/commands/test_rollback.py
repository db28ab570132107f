"""The ways to undo."""

import re

import pytest

from tests.command import moves, statuses
from tests.vm.guest_host import LUN_WWID, NOBODY, differences
from tests.vm.hardware import POLICY, pools, table
from tests.vm.profiles import SHARED

EVERYTHING = """
    [hugepages]
    node0 = 200
    node1 = 100
    [cpu]
    governor = performance
    [irq]
    of = net:{nic}
    affinity = node1
    [multipath]
    path_grouping_policy = multibus
    path_selector = queue-length
    [disk]
    kind = multipath
    readahead = 16K
"""


def kernel_view(guest):
    """By tuneprof's name for each setting of EVERYTHING."""
    live = table(guest)
    view = dict(zip(("node0:hugepages-2M", "node1:hugepages-2M"), pools(guest).split()))
    view |= {f"policy{n}:governor": guest[f"{POLICY}{n}/scaling_governor"] for n in (0, 2)}
    view |= {f"irq{irq}:affinity": cpus for irq, cpus in guest.nic_affinities().items()}
    selectors = re.findall(r"[a-z]+-[a-z]+", live)
    return view | {
        f"{LUN_WWID}:path_grouping_policy": "multibus" if len(selectors) == 1 else "failover",
        f"{LUN_WWID}:path_selector": selectors[0],
        f"{LUN_WWID}:readahead": guest.queue(guest.map, "read_ahead_kb"),
    }


@pytest.mark.exhaustive
def test_rollback_walks_back_to_the_first_state(guest):
    changes = guest.apply(SHARED.format(1, 256))["changes"]
    for change in reversed(changes):
        assert moves(guest.tuneprof("rollback")) == {
            change["name"]: (change["after"], change["before"])
        }
    assert differences(guest.baseline, guest.state()) == {}


@pytest.mark.every_suite
def test_rollback_by_setting_leaves_the_others_and_lasts(guest):
    guest.apply(SHARED.format(1, 256))
    tuned = guest.state()
    guest.tuneprof("rollback", "vm.swappiness")
    assert statuses(guest.tuneprof("verify"))["vm.swappiness"] == "held"
    guest.tuneprof("apply", "p")
    assert differences(tuned, guest.state()) == {"/proc/sys/vm/swappiness": ("1", "60")}


@pytest.mark.every_suite
def test_an_aimed_undo_does_what_it_said(guest):
    first = guest.apply("[sysctl]\nvm.swappiness = 1\nvm.vfs_cache_pressure = 50")["transaction"]
    guest["vm.swappiness"] = 33
    assert not guest.tuneprof("apply")["can_undo"]
    guest.tuneprof("rollback", "--transaction", exits=2)
    assert (guest["vm.swappiness"], guest["vm.vfs_cache_pressure"]) == ("1", "50")
    guest.apply("[sysctl]\nvm.swappiness = 99")
    guest.tuneprof("rollback", "--to", str(first))
    guest["vm.swappiness"] = 33
    guest.tuneprof("repair")
    assert (guest["vm.swappiness"], guest["vm.vfs_cache_pressure"]) == ("1", "50")


@pytest.mark.exhaustive
def test_one_profile_sets_it_all_and_each_change_rolls_back_alone(guest):
    guest.afterwards("rm -rf /tmp/copy")
    original = kernel_view(guest)
    guest.profile("p", EVERYTHING.format(nic=guest.nic))
    guest.tuneprof("snapshot", "/tmp/copy")
    changes = guest.tuneprof("apply", "p")["changes"]
    assert moves(guest.tuneprof("plan", "p", "--root", "/tmp/copy")) == moves({"changes": changes})
    tuned = kernel_view(guest)
    assert list(tuned.values()) == [
        "200",
        "100",
        *["performance"] * 2,
        *["2-3"] * 3,
        "multibus",
        "queue-length",
        "16",
    ]
    guest.tuneprof("verify")
    guest.tuneprof("verify", prefix=NOBODY)
    assert len(changes) == len(tuned)
    for change in changes:
        (undo,) = guest.tuneprof("rollback", str(change["id"]))["changes"]
        assert kernel_view(guest) == tuned | {change["name"]: original[change["name"]]}
        guest.tuneprof("rollback", str(undo["id"]))
    guest.tuneprof("off")
    assert differences(guest.baseline, guest.state()) == {}
