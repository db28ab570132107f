"""Kills, power cuts, full disks and vanishing devices."""

import random
import shutil
import time

import pytest

from tests.vm.guest_host import NOBODY, differences
from tests.vm.lab.image import GUEST_FILES
from tests.vm.profiles import SHARED

pytestmark = pytest.mark.every_arch
PROFILE = """
    [sysctl]
    vm.swappiness = {0}
    kernel.sem = 25{0} 32000 10{0} 128
    net.ipv4.ip_forward = 1
    [vm]
    transparent_hugepages = {1}
    dirty_bytes = {0}G
    [hugepages]
    total = {0}0
    [disk]
    kind = hdd
    elevator = {2}
    nr_requests = {0}6
    [modules]
    brd = rd_size={0}
"""
OWN_FILE = "/etc/modprobe.d/zz-tuneprof.conf"


def two_profiles(guest):
    guest.profile("a", PROFILE.format(1, "never", "mq-deadline"))
    guest.profile("b", PROFILE.format(2, "madvise", "none"))
    guest.tuneprof("apply", "a")


def own_file_is_whole(guest):
    lines = guest.sh(f"cat {OWN_FILE} 2>/dev/null || echo gone").splitlines()
    return lines[-1] in ("gone", "options brd rd_size=1", "options brd rd_size=2")


def test_sigkill_in_the_middle_of_an_apply(guest):
    guest.profile("p", SHARED.format(1, 256))
    last = f"/sys/block/{guest.hdd}/queue/read_ahead_kb"
    kill = (
        f"strace -qq -o /dev/null -P $(realpath {last}) -e trace=write -e inject=write:signal=KILL"
    )
    guest.sh(f"{kill} tuneprof apply p; exit $?", exits=137)
    assert (guest["vm.swappiness"], guest.queue(guest.hdd, "scheduler")) == ("1", "mq-deadline")
    assert "interrupted" in guest.tuneprof("status", prefix=NOBODY)["unfinished"]
    assert guest.tuneprof("off")["recovered"]["transaction"] == 1
    assert differences(guest.baseline, guest.state()) == {}


@pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=pytest.mark.exhaustive)])
def test_kills_at_random_moments(guest, rounds):
    shutil.copy(GUEST_FILES / "killer.py", guest.machine.io)
    two_profiles(guest)
    for seed in range(rounds):
        guest.sh(f"python3 /io/killer.py 5 {seed}")
        assert own_file_is_whole(guest)
        guest.tuneprof("off")
        assert differences(guest.baseline, guest.state()) == {}, seed
    states = [each["state"] for each in guest.tuneprof("history")["transactions"]]
    print(f"{5 * rounds} kills, {states.count('recovered')} transactions recovered")
    assert states.count("recovered") >= rounds


@pytest.mark.exhaustive
def test_power_cuts_at_random_moments(guest):
    two_profiles(guest)
    guest.sh("sync")
    chance, recoveries = random.Random(6), []
    for _ in range(5):
        guest.sh("(while :; do tuneprof apply b; tuneprof apply a; done) &>/dev/null &")
        guest.sh("""
            while [ "$(< /proc/sys/vm/swappiness)" = 1 ]; do :; done
            while [ "$(< /proc/sys/vm/swappiness)" = 2 ]; do :; done
        """)
        time.sleep(chance.uniform(0, 0.1))
        guest.restart(guest.machine.powercut)
        assert own_file_is_whole(guest)
        untuned = guest.state()
        untuned.pop(OWN_FILE)
        recoveries.append(guest.tuneprof("boot")["recovered"])
        guest.tuneprof("verify")
        assert guest.tuneprof("repair-journal")["kept_aside"] == []
        guest.tuneprof("off")
        assert differences(untuned, guest.state()) == {}
        guest.tuneprof("apply", "a")
    print("recovered:", recoveries)
    assert any(recoveries)


def test_a_full_or_read_only_state_disk_stops_all_writing(guest):
    state = "/var/lib/tuneprof"
    guest.afterwards(f"umount {state}")
    guest.sh(f"mkdir -p {state}; mount -t tmpfs -o size=512k,mode=755 none {state}")
    guest.apply("[sysctl]\nvm.swappiness = 1")
    for spoil, mend in [
        (f"cat /dev/zero > {state}/fill", f"rm {state}/fill"),
        (f"mount -o remount,ro {state}", f"mount -o remount,rw {state}"),
    ]:
        guest.sh(spoil, exits=None)
        assert state in guest.apply("[sysctl]\nvm.swappiness = 2", exits=5)["error"]["message"]
        assert guest["vm.swappiness"] == "1"
        guest.tuneprof("verify")
        guest.sh(mend)


@pytest.mark.exhaustive
def test_ctrl_c_and_a_vanishing_disk_in_the_middle_of_an_apply(guest):
    guest.sh("modprobe null_blk nr_devices=1; udevadm settle")
    guest.profile("p", "[sysctl]\nvm.swappiness = 1\n[disk]\ndevices = nullb*\nreadahead = 16")
    at_first_write = "strace -qq -o /dev/null -P /proc/sys/vm/swappiness -e inject=write:when=1"
    guest.tuneprof("apply", "p", exits=3, prefix=f"{at_first_write}:signal=INT")
    assert (guest["vm.swappiness"], guest.queue("nullb0", "read_ahead_kb")) == ("60", "128")
    guest.sh("(until grep -qx 1 /proc/sys/vm/swappiness; do sleep .2; done; rmmod null_blk) &")
    done = guest.tuneprof("apply", "p", prefix=f"{at_first_write}:delay_exit=9s")
    assert [each["state"] for each in done["changes"]] == ["applied", "skipped"]
