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


@pytest.mark.every_suite
def test_a_reconfigure_loads_no_unread_edit_and_says_which_map_it_moves(guest):
    def active_group():
        status = guest.sh(f"dmsetup status {LUN_WWID}")
        return re.findall(r" ([AED]) \d+ \d+ \d+ \d+:", status)

    guest.afterwards("multipathd reconfigure; sleep 2; udevadm settle")
    guest.put("/etc/multipath/conf.d/own.conf", "defaults {\nremove_retries 7\n}")
    refusal = guest.apply("[multipath]\npath_selector = queue-length", exits=2)["error"]["message"]
    assert "remove_retries in defaults" in refusal
    assert "remove_retries 7" not in guest.sh("multipathd show config")

    guest.sh("echo '# a remark' > /etc/multipath/conf.d/own.conf")
    guest.sh(f"multipathd switch map {LUN_WWID} group 2")
    read = f"dd if=/dev/{guest.map} of=/dev/null count=1 bs=4k iflag=direct"
    guest.sh(read)
    assert active_group() == ["E", "A"]
    (change,) = guest.tuneprof("apply", "p")["changes"]
    assert f"moves {LUN_WWID}" in change["note"]
    guest.sh(read)
    assert active_group() == ["A", "E"]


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


@pytest.mark.exhaustive
def test_nvmes_own_policy_is_set_and_undone_and_a_pulled_path_fails_verify(guest):
    policy = f"/sys/block/{guest.shared_nvme}/device/iopolicy"
    guest.apply(f"[multipath]\ndevices = {guest.shared_nvme}\niopolicy = round-robin")
    assert guest[policy] == "round-robin"
    guest.apply(f"[multipath]\ndevices = {guest.shared_nvme} {LUN_WWID}\nmin_paths = 2")
    assert guest[policy] == "numa"

    controller = guest.sh(f"realpath /sys/block/{guest.shared_nvme}/device/nvme?/device | tail -1")
    slot, driver = controller.rpartition("/")[2], "/sys/bus/pci/drivers/nvme"
    guest.afterwards(f"echo {slot} > {driver}/bind; sleep 3; udevadm settle")
    guest.afterwards(f"echo running > /sys/block/{guest.paths[0]}/device/state; sleep 6")
    guest.sh(
        f"echo {slot} > {driver}/unbind; echo offline > /sys/block/{guest.paths[0]}/device/state"
    )
    found = guest.tuneprof("verify", exits=1)["settings"]
    assert [(each["status"], each["found"]) for each in found] == [("drift", "1")] * 2
    guest.baseline = None  # the path comes back under another name


ARRAY = """
    modprobe -a scsi_dh_alua target_core_mod tcm_loop; cd /sys/kernel/config/target
    disk=$PWD/core/rd_mcp_0/lun; mkdir -p $disk
    echo rd_pages=4096 > $disk/control; echo ALUA1 > $disk/wwn/vpd_unit_serial
    echo 1 > $disk/enable
    for n in 1 2; do
        port=loopback/naa.500140500000000$n/tpgt_1; mkdir -p $port/lun/lun_0
        echo naa.500140500000001$n > $port/nexus; ln -s $disk $port/lun/lun_0/disk
    done
    until multipathd show maps raw format '%n %N' | grep '^36001405.* 2'; do sleep 1; done
    udevadm settle
"""


@pytest.mark.exhaustive
@pytest.mark.every_suite
@pytest.mark.spoils_boot
def test_on_an_alua_array_the_policy_takes_effect_or_is_refused_in_the_plan(guest):
    name = guest.sh(ARRAY).split()[-2]
    guest.baseline = None
    original = guest.sh(f"dmsetup table {name}")
    # Debian 11's multipathd starts with a group for each path, and later ones with one group.
    policy, groups = ("failover", 2) if " 1 alua 1 1 " in original else ("multibus", 1)
    assert f" 1 alua {3 - groups} 1 " in original
    text = f"[multipath]\ndevices = {name}\npath_grouping_policy = {policy}"
    if "detect_pgpolicy" in guest.sh("multipathd show config"):
        assert "ALUA" in guest.apply(text, exits=2)["error"]["message"]
        text += "\ndetect_pgpolicy = no"
    guest.apply(text)
    assert f" 1 alua {groups} 1 " in guest.sh(f"dmsetup table {name}")
    guest.tuneprof("off")
    assert guest.sh(f"dmsetup table {name}") == original
