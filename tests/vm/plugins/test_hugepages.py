"""Pools on two nodes."""

import re

import pytest

from tests.vm.hardware import pools

pytestmark = pytest.mark.every_arch


@pytest.mark.both_kernels
def test_undo_restores_each_nodes_own_count(guest):
    guest.preset("/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages", 50)
    guest.apply("[sysctl]\nvm.nr_hugepages = 100\nvm.nr_overcommit_hugepages = 7")
    assert (pools(guest), guest["vm.nr_overcommit_hugepages"]) == ("50 50", "7")
    guest.tuneprof("off")
    assert pools(guest) == "50 0"


def test_a_huge_pool_is_refused_and_a_shortfall_is_put_back(guest):
    guest.apply("[sysctl]\nvm.swappiness = 1\nvm.nr_hugepages = 100000", exits=2)
    assert (pools(guest), guest["vm.swappiness"]) == ("0 0", "60")
    text = "[hugepages]\nnode1 = 10\n[hugepages.big]\nsize = 1G\nnode0 = 3"
    assert re.search(
        r"node0 gave [012] of 3", guest.apply(text, "--force", exits=3)["error"]["message"]
    )
    assert (pools(guest), pools(guest, 1048576)) == ("0 0", "0 0")


def hold_ten_pages(guest):
    guest.put("/tmp/hold.py", """
        import mmap, time
        held = mmap.mmap(-1, 10 << 21, mmap.MAP_PRIVATE | mmap.MAP_POPULATE | 0x40000)
        time.sleep(600)
    """)  # fmt: skip
    guest.afterwards("systemctl stop hold")
    guest.sh("systemd-run -q -u hold python3 /tmp/hold.py")
    guest.wait_for(lambda: pools(guest, counter="free") == "10 0")


@pytest.mark.exhaustive
def test_an_undo_can_keep_going_past_a_pool_in_use(guest):
    guest.apply("[sysctl]\nvm.swappiness = 1")
    first = guest.tuneprof("history")["transactions"][-1]["id"]
    guest.apply("[sysctl]\nvm.swappiness = 2\n[hugepages]\nnode0 = 20")
    hold_ten_pages(guest)
    guest.tuneprof("rollback", "--to", str(first), exits=2)
    guest.tuneprof("rollback", "--to", str(first), "--keep-going", exits=4)
    assert (guest["vm.swappiness"], pools(guest)) == ("1", "20 0")
    assert "still owed" in guest.sh("tuneprof verify", exits=1)
    guest.sh("systemctl stop hold")
    guest.tuneprof("repair")
    assert pools(guest) == "0 0"


def test_a_pool_in_use_shrinks_only_by_force_and_surplus_does_not_count(guest):
    guest.apply("[hugepages]\nnode0 = 20")
    hold_ten_pages(guest)
    assert (
        "10 of its pages are in use"
        in guest.apply("[hugepages]\nnode0 = 5", exits=2)["error"]["message"]
    )
    guest.tuneprof("off", exits=4)
    guest.tuneprof("apply", "p", "--force")
    assert (pools(guest), pools(guest, counter="surplus")) == ("10 0", "5 0")
    guest.tuneprof("verify")
    guest.sh("systemctl stop hold")
