"""A real multipathd."""

import re

import pytest

from tests.command import statuses
from tests.vm.guest_host import LUN_WWID
from tests.vm.hardware import table


@pytest.mark.both_kernels
@pytest.mark.every_suite
def test_the_policy_changes_and_changes_back_under_io(guest):
    original = table(guest)
    guest.put("/tmp/io.sh", f"""
        while [ ! -e /tmp/stop ]; do
            dd if=/dev/zero of=/dev/{guest.map} bs=64k count=200 oflag=direct status=none || exit 1
            dd of=/dev/null if=/dev/{guest.map} bs=64k count=200 iflag=direct status=none || exit 1
            echo >> /tmp/rounds
        done
    """)  # fmt: skip
    guest.afterwards("systemctl stop io; rm -f /tmp/stop /tmp/rounds; udevadm settle")
    guest.sh("dmesg -C; systemd-run -q -u io --remain-after-exit sh /tmp/io.sh")
    guest.apply(
        """
        [multipath]
        path_grouping_policy = multibus
        path_selector = round-robin
        no_path_retry = 5
    """
    )
    assert re.search(r"queue_if_no_path 0 1 1 round-robin 0 2 ", table(guest))
    rounds = len(guest.sh("sed s/^/x/ /tmp/rounds"))
    guest.tuneprof("off")
    assert table(guest) == original
    guest.sh("touch /tmp/stop")
    guest.wait_for(lambda: guest.sh("systemctl show -P SubState io") != "running")
    assert guest.sh("systemctl show -P Result io") == "success"
    assert len(guest.sh("sed s/^/x/ /tmp/rounds")) > rounds
    assert not re.search("I/O error|Failing path", guest.sh("dmesg"))


def test_an_unknown_selector_never_reaches_multipathd(guest):
    original = table(guest)
    guest.apply("[multipath]\npath_selector = fastest-path", exits=2)
    skipped = guest.apply(
        "[multipath]\npath_selector = historical-service-time\nrr_min_io_rq = 100"
    )["skipped"]
    assert [each["status"] for each in skipped] == ["unsupported"] * 2
    assert (table(guest), guest.sh("ls /etc/multipath/conf.d/* 2>/dev/null", exits=2)) == (
        original,
        "",
    )


@pytest.mark.exhaustive
def test_what_lives_in_the_daemon_is_set_verified_and_undone(guest):
    guest.preset(f"/sys/block/{guest.map}/queue/read_ahead_kb", 32)
    guest.apply("[multipath]\nfailback = immediate\nno_path_retry = queue")
    assert guest.sh("multipathd show maps raw format '%F %Q'").split() == ["immediate", "on"]
    guest.sh(f"dmsetup message {LUN_WWID} 0 fail_if_no_path")
    assert statuses(guest.tuneprof("verify", exits=1))[f"{LUN_WWID}:no_path_retry"] == "drift"
    guest.tuneprof("apply")
    assert "queue_if_no_path" in table(guest)
    guest.tuneprof("rollback", f"{LUN_WWID}:no_path_retry")
    assert "queue_if_no_path" not in table(guest)
    guest.apply("[multipath]\nfailback = 15\npath_selector = round-robin")
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert guest.queue(guest.map, "read_ahead_kb") == "32"


def test_a_stopped_multipathd_is_named_and_stays_stopped(guest):
    guest.afterwards("systemctl start multipathd; udevadm settle")
    guest.sh("systemctl stop multipathd 2>/dev/null")
    (skipped,) = guest.apply("[multipath]\npath_selector = round-robin")["skipped"]
    assert (skipped["status"], skipped["note"]) == ("unsupported", "multipathd is not running")
    guest.sh("systemctl is-active multipathd", exits=3)


@pytest.mark.exhaustive
def test_a_hung_multipathd_is_given_up_on(guest):
    guest.afterwards("pkill -CONT -x multipathd; multipathd show daemon")
    guest.sh("pkill -STOP -x multipathd")
    done = guest.apply("[multipath]\npath_selector = queue-length", exits=2)
    assert "multipathd" in done["error"]["message"]
    assert "queue-length" not in table(guest)
