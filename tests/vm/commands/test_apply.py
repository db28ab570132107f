"""plan, apply and verify."""

import pytest

from tests.command import moves
from tests.fakehost import THP
from tests.vm.guest_host import NOBODY, differences
from tests.vm.profiles import SHARED


@pytest.mark.every_suite
def test_built_in_profiles_come_off_whole(guest):
    guest.tuneprof("apply", "postgresql")
    assert (guest["vm.swappiness"], guest[f"{THP}/enabled"]) == ("1", "never")
    # Linux 5.10 does not show the speed that tells this emulated disk from one of unknown kind.
    assert guest.queue(guest.hdd, "scheduler") == (
        "none" if guest.kernel == "5.10" else "mq-deadline"
    )
    guest.tuneprof("verify")
    guest.tuneprof("apply", "jvm")
    assert (guest[f"{THP}/enabled"], guest.queue(guest.hdd, "scheduler")) == ("madvise", "none")
    guest.tuneprof("off")
    assert differences(guest.baseline, guest.state()) == {}


@pytest.mark.every_suite
def test_a_switch_writes_only_the_difference(guest):
    guest.profile("other", SHARED.format(10, 512))
    guest.apply(SHARED.format(1, 256))
    written = guest.kernel_writes("apply", "other")
    names = [path.rpartition("/")[2] for path in written]
    assert names == ["swappiness", "read_ahead_kb"]
    assert guest.kernel_writes("apply", "other") == []


@pytest.mark.every_suite
def test_verify_names_each_drift_even_without_root(guest):
    guest.apply(SHARED.format(1, 256))
    guest["vm.swappiness"] = 33
    guest[f"{THP}/enabled"] = "madvise"
    guest[f"/sys/block/{guest.hdd}/queue/read_ahead_kb"] = 64
    report = guest.tuneprof("verify", exits=1, prefix=NOBODY)
    drifted = [each for each in report["settings"] if each["status"] == "drift"]
    source = "/etc/tuneprof/profiles/p.conf"
    assert [(s["name"], s["wanted"], s["found"], s["source"]) for s in drifted] == [
        ("vm.swappiness", "1", "33", f"{source}:2"),
        ("transparent_hugepages", "never", "madvise", f"{source}:6"),
        (f"{guest.hdd}:readahead", "256", "64", f"{source}:11"),
    ]
    assert len(guest.tuneprof("plan", prefix=NOBODY)["changes"]) == 3
    assert guest.tuneprof("status", prefix=NOBODY)["profiles"] == ["p"]
    guest.tuneprof("apply", exits=5, prefix=NOBODY)
    guest.tuneprof("history", exits=5, prefix=NOBODY)
    guest.tuneprof("apply")


def test_text_reaches_the_kernel_and_goes_back_byte_for_byte(guest):
    pattern = "/proc/sys/kernel/core_pattern"
    guest.preset(pattern, "a  b\tc")
    guest.profile("p", "")
    guest.sh(
        r"printf '[sysctl]\nkernel.core_pattern = /\351/\303\251' > /etc/tuneprof/profiles/p.conf"
    )
    guest.tuneprof("apply", "p")
    assert guest.sh(f"od -An -tx1 {pattern}") == "2f e9 2f c3 a9 0a"
    guest.tuneprof("off")
    assert guest.sh(f"cat {pattern}") == "a  b\tc"


def test_a_refused_value_changes_nothing(guest):
    failed = guest.apply(
        SHARED.format(1, 256) + "    [sysctl.late]\n    vm.swappiness = 999", exits=3
    )
    assert "p.conf:13: vm.swappiness" in failed["error"]["message"]
    late = "    [sysctl.late]\n    vm.overcommit_memory = 7"
    failed = guest.apply(SHARED.format(1, 256) + late, exits=3)
    assert [each["state"] for each in failed["changes"]].count("reverted") == 7
    assert differences(guest.baseline, guest.state()) == {}


def test_mistakes_get_suggestions(guest):
    failed = guest.apply("[sysclt]\n[vm]\ndirty_byte = 1\n[sysctl]\nnet.core.somaxcon = 1", exits=2)
    assert [each["hint"] for each in failed["error"]["problems"]] == [
        f"did you mean {word}?" for word in ("sysctl", "dirty_bytes", "net.core.somaxconn")
    ]


def test_exec_runs_only_from_trusted_files_and_is_stored(guest):
    text = "[sysctl]\nvm.swappiness = ${f:exec:cat:/etc/swappiness}"
    guest.put("/etc/swappiness", "7")
    guest.put("/tmp/p.conf", text)
    assert (
        "others can write /tmp"
        in guest.tuneprof("apply", "/tmp/p.conf", exits=2)["error"]["message"]
    )
    guest.apply(text)
    assert guest["vm.swappiness"] == "7"
    guest.put("/etc/swappiness", "8")
    guest.tuneprof("verify")
    assert moves(guest.tuneprof("plan")) == {}
    assert moves(guest.tuneprof("plan", "--allow-exec")) == {"vm.swappiness": ("7", "8")}


def test_a_snapshot_plans_as_its_host_does(guest):
    guest.afterwards("rm -rf /tmp/copy")
    guest.profile("p", """
        [main]
        include = postgresql
        [disk.a]
        devices_udev_regex = ID_SERIAL_SHORT=NVME1
        nomerges = 1
        [disk.b]
        mount = /var/lib
        elevator = bfq
        [disk.c]
        devices = /dev/disk/by-id/dm-uuid-mpath-*
        readahead = 16
        queue_depth = 8
    """)  # fmt: skip
    guest.tuneprof("snapshot", "/tmp/copy")
    live, copy = (
        [(each["setting"], each["before"], each["after"]) for each in plan["changes"]]
        for plan in (
            guest.tuneprof("plan", "p"),
            guest.tuneprof("plan", "p", "--root", "/tmp/copy"),
        )
    )
    assert live == copy
    assert len([each for each in live if each[0].startswith("disk:")]) == 6
