"""Unconfirmed applies."""

import shlex
import time

import pytest

from tests.vm.daemon.talk import WITH_HEAP, bus_property, call, main_pid, records
from tests.vm.lab.image import GUEST_FILES

pytestmark = pytest.mark.every_arch


def seconds_until_back(guest, apply, key):
    """From the apply's end, timed from outside: in the guest not even `cat` may be able to run."""

    def read():
        return guest.machine.ask(f"cat /proc/sys/{key}")

    before = read()
    guest.sh(f"{apply} &>/tmp/said", exits=None)
    start = time.monotonic()
    assert read() != before, guest.sh("cat /tmp/said")
    guest.wait_for(lambda: read() == before)
    return time.monotonic() - start


def memory_lock(guest):
    process = f"/proc/{main_pid(guest)}"
    locked = int(guest.sh(f"grep VmLck {process}/status").split()[1])
    return locked > 0, guest[f"{process}/oom_score_adj"]


@pytest.mark.exhaustive
@pytest.mark.every_suite
def test_an_unconfirmed_apply_reverts_even_across_a_restart(guest):
    guest.apply("[sysctl]\nvm.swappiness = 1", "--confirm-within", "60s")
    call(guest, "Confirm")
    guest.apply("[sysctl]\nvm.swappiness = 2", "--confirm-within", "12s")
    assert (guest["vm.swappiness"], bus_property(guest, "AwaitingConfirmation")) == ("2", True)
    guest.sh("systemctl restart tuneprof")
    guest.wait_for(lambda: guest["vm.swappiness"] == "1")
    guest.sh("systemctl stop tuneprof")
    guest.tuneprof("apply", "jvm", "--confirm-within", "60s", exits=2)
    guest.sh("systemctl start tuneprof")


@pytest.mark.every_suite
def test_a_host_that_can_start_no_program_is_reverted_at_the_deadline(guest):
    guest.apply("[sysctl]\nvm.swappiness = 1")
    guest.profile("bad", "[sysctl]\nvm.swappiness = 2\nvm.max_map_count = 10")
    guest.tuneprof("apply", "bad", "--confirm-within", "10s", exits=2)
    apply = f"{WITH_HEAP} tuneprof apply bad --force --confirm-within 10s"
    seconds = seconds_until_back(guest, apply, "vm/max_map_count")
    print(f"reverted after {seconds:.1f} s, with 10 s to confirm")
    assert (seconds < 15, guest["vm.swappiness"]) == (True, "1")
    guest.wait_for(lambda: guest.tuneprof("status")["profiles"] == ["p"])
    guest.tuneprof("verify")
    assert memory_lock(guest) == (False, "0")


@pytest.mark.every_suite
def test_the_daemons_timers_and_watches_need_no_new_mapping(guest):
    script = (GUEST_FILES / "starved_loop.py").read_text()
    assert guest.sh(f"python3 -c {shlex.quote(script)}") == "True"


@pytest.mark.exhaustive
def test_a_host_that_is_starved_of_memory_is_reverted_at_the_deadline(guest):
    """The watcher may be killed for its memory, so the daemon's own record gives the time."""
    reserve = guest["vm.min_free_kbytes"]
    guest.profile("bad", "[sysctl]\nvm.min_free_kbytes = 5800M")
    guest.tuneprof("apply", "bad", exits=2)
    guest.sh("systemd-run --unit=starve tuneprof apply bad --force --confirm-within 20s")
    time.sleep(45)
    guest.wait_for(guest.machine.answers, 240)
    assert guest["vm.min_free_kbytes"] == reserve
    guest.wait_for(lambda: not guest.sh("tuneprof status | grep -E 'bad|Unfinished'", exits=None))
    record = guest.sh("journalctl -b -u tuneprof -o cat | grep 'put back at once' | tail -n 1")
    print(record, guest.sh("dmesg | grep -c 'Out of memory'", exits=None), "kills")
    assert float(record.partition(" s late")[0].split()[-1]) < 10
    guest.restart(guest.machine.reboot)


@pytest.mark.exhaustive
def test_a_confirmed_apply_stays_and_a_killed_one_is_reverted(guest):
    guest.apply("[sysctl]\nvm.swappiness = 1", "--confirm-within", "30s")
    assert memory_lock(guest) == (True, "-1000")
    guest.tuneprof("confirm")
    time.sleep(30)
    assert (guest["vm.swappiness"], memory_lock(guest)) == ("1", (False, "0"))
    guest.profile("q", "[sysctl]\nvm.max_map_count = 70000\nvm.vfs_cache_pressure = 50")
    kill = "strace -qq -o /dev/null -P /proc/sys/vm/vfs_cache_pressure -e inject=write:signal=KILL"
    apply = f"{kill} tuneprof apply q --confirm-within 10s"
    assert seconds_until_back(guest, apply, "vm/max_map_count") < 15
    guest.wait_for(lambda: guest.tuneprof("status")["unfinished"] is None)
    guest.tuneprof("verify")


def test_the_daemon_is_locked_in_memory_or_says_that_it_is_not(guest):
    complaint = "-g 'cannot lock'"
    earlier = len(records(guest, complaint))
    guest.apply("[sysctl]\nvm.swappiness = 1", "--confirm-within", "10m")
    assert (memory_lock(guest), len(records(guest, complaint))) == ((True, "-1000"), earlier)
    guest.afterwards("systemctl daemon-reload; systemctl restart tuneprof")
    guest.put(
        "/run/systemd/system/tuneprof.service.d/x.conf",
        "[Service]\nCapabilityBoundingSet=~CAP_IPC_LOCK\nLimitMEMLOCK=0",
    )
    guest.sh("systemctl daemon-reload; systemctl restart tuneprof")
    assert memory_lock(guest) == (False, "-1000")
    (logged,) = records(guest, complaint)[earlier:]
    assert "Operation not permitted" in logged["MESSAGE"]


def test_a_revert_does_not_write_a_value_that_a_guard_had_refused(guest):
    guest.profile("a", "[sysctl]\nvm.max_map_count = 10\nvm.swappiness = 3")
    guest.tuneprof("apply", "a", "--keep-going", exits=4)
    guest.profile("b", "[sysctl]\nvm.swappiness = 4")
    guest.sh("tuneprof apply b --confirm-within 8s")
    guest.wait_for(lambda: guest.tuneprof("status")["profiles"] == ["a"])
    assert (guest["vm.swappiness"], guest["vm.max_map_count"]) == ("3", "65530")
    assert guest.tuneprof("export", "--format", "sysctl")["left_out"] == ["vm.max_map_count"]


@pytest.mark.exhaustive
def test_a_confirmation_on_a_full_disk_fails_and_the_revert_still_comes(guest):
    guest.profile("b", "[sysctl]\nvm.swappiness = 4")
    # In one go, since the guest's agent needs room on the disk too.
    said = guest.sh("""said=$(
        tuneprof apply b --confirm-within 20s >/dev/null; sync
        fallocate -l 100G /var/filler 2>/dev/null; cat /dev/zero >/var/filler2 2>/dev/null
        tuneprof confirm 2>/dev/null; echo $? $(< /proc/sys/vm/swappiness)
        for n in $(seq 30); do grep -qx 60 /proc/sys/vm/swappiness || sleep 1; done
        cat /proc/sys/vm/swappiness; rm /var/filler*
    ); echo $said""")
    assert said == "5 4 60"
    guest.wait_for(lambda: guest.tuneprof("status")["profiles"] == [])
