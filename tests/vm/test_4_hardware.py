"""Huge pages, cpufreq, interrupts and multipath."""

import re

import pytest

from tests.command import moves, statuses
from tests.vm.guest_host import LUN_WWID, NOBODY, differences

POLICY = "/sys/devices/system/cpu/cpufreq/policy"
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


def pools(guest, kib=2048, counter="nr"):
    return guest[
        f"/sys/devices/system/node/node[01]/hugepages/hugepages-{kib}kB/{counter}_hugepages"
    ]


def table(guest):
    return guest.sh(f"dmsetup table {LUN_WWID}")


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


def test_a_pool_in_use_shrinks_only_by_force_and_surplus_does_not_count(guest):
    guest.apply("[hugepages]\nnode0 = 20")
    guest.put("/tmp/hold.py", """
        import mmap, time
        held = mmap.mmap(-1, 10 << 21, mmap.MAP_PRIVATE | mmap.MAP_POPULATE | 0x40000)
        time.sleep(600)
    """)  # fmt: skip
    guest.afterwards("systemctl stop hold")
    guest.sh("systemd-run -q -u hold python3 /tmp/hold.py")
    guest.wait_for(lambda: pools(guest, counter="free") == "10 0")
    assert (
        "10 of its pages are in use"
        in guest.apply("[hugepages]\nnode0 = 5", exits=2)["error"]["message"]
    )
    guest.tuneprof("off", exits=4)
    guest.tuneprof("apply", "p", "--force")
    assert (pools(guest), pools(guest, counter="surplus")) == ("10 0", "5 0")
    guest.tuneprof("verify")
    guest.sh("systemctl stop hold")


def test_governors_tunables_and_frequencies(guest):
    guest.preset("/sys/devices/system/cpu/cpufreq/schedutil/rate_limit_us", 4321)
    applied = guest.apply("""
        [cpu]
        sampling_down_factor = 10
        ondemand.up_threshold = 70
        governor = ondemand
        [cpu.fast]
        cpus = 3
        min_freq = 2.5GHz
        pm_qos_resume_latency_us = 20
    """)
    tunables = "/sys/devices/system/cpu/cpufreq/ondemand"
    assert (guest[f"{tunables}/sampling_down_factor"], guest[f"{tunables}/up_threshold"]) == (
        "10",
        "70",
    )
    assert guest[f"{POLICY}[02]/scaling_min_freq"] == "1000000 3000000"
    assert guest["/sys/devices/system/cpu/cpu[23]/power/pm_qos_resume_latency_us"] == "0 20"
    assert [each["asked"] for each in applied["changes"] if each["asked"]] == ["2500000"]
    guest.tuneprof("verify")
    guest.tuneprof("set", "cpu2:max_freq=2GHz", exits=2)
    guest.tuneprof("rollback", "policy2:min_freq")
    guest.tuneprof("off")
    assert guest["/sys/devices/system/cpu/cpufreq/schedutil/rate_limit_us"] == "4321"


def test_the_minimum_frequency_reads_as_clamped_by_the_maximum(guest):
    guest.preset(f"{POLICY}0/scaling_min_freq", 2000000)
    guest.apply("[cpu]\ncpus = node0\nmax_freq = 1GHz")
    assert guest[f"{POLICY}0/scaling_m??_freq"] == "1000000 1000000"
    guest.tuneprof("off")
    assert guest[f"{POLICY}0/scaling_m??_freq"] == "3000000 2000000"


def test_an_offline_policy_keeps_its_way_back(guest):
    guest.apply("[cpu]\ngovernor = performance")
    guest.sh("chcpu -d 2,3")
    try:
        assert statuses(guest.tuneprof("verify"))["policy2:governor"] == "unsupported"
        assert [each["name"] for each in guest.tuneprof("off", exits=4)["skipped"]] == [
            "policy2:governor"
        ]
    finally:
        guest.sh("chcpu -e 2,3; udevadm settle")
    assert guest[f"{POLICY}[02]/scaling_governor"] == "schedutil performance"
    guest.tuneprof("off")
    assert guest[f"{POLICY}2/scaling_governor"] == "schedutil"
    guest.baseline = None  # going offline moves interrupts


@pytest.mark.both_kernels
def test_managed_interrupts_are_unsupported(guest):
    guest.apply(
        "[irq]\nof = block:nvme0n1\naffinity = 1-2\n[irq.timer]\ndevices = irq0\naffinity = 1"
    )
    admin, *queues = guest.sh("ls /sys/class/nvme/nvme0/device/msi_irqs | sort -n").split()
    expected = {f"irq{irq}:affinity": "unsupported" for irq in ("0", *queues)}
    assert statuses(guest.tuneprof("verify")) == expected | {f"irq{admin}:affinity": "ok"}
    assert guest[f"/proc/irq/{admin}/smp_affinity_list"] == "1-2"
    assert guest.kernel_writes("apply") == []


def test_spread_intersect_and_the_default(guest):
    guest.apply(
        "[irq]\nof = name:virtio*put.*\naffinity = 1,3\nmode = spread\ndefault_affinity = node0"
    )
    assert list(guest.nic_affinities().values())[1:] == ["1", "3"]
    assert guest["/proc/irq/default_smp_affinity"] == "3"
    guest.apply(f"[irq]\nof = net:{guest.nic}\naffinity = 0-2\nmode = intersect")
    assert set(guest.nic_affinities().values()) == {"0-2"}


@pytest.mark.exhaustive
def test_irqbalance_leaves_pinned_interrupts_alone(guest):
    saved = guest.sh("grep . /proc/irq/*/smp_affinity_list").splitlines()
    guest.afterwards(
        "; ".join("echo {2} 2>/dev/null > {0}".format(*row.partition(":")) for row in saved)
    )
    guest.afterwards("systemctl stop irqbalance; mv /tmp/irqbalance /etc/default/")
    guest.sh("cp -p /etc/default/irqbalance /tmp/")
    guest.sh("echo 'IRQBALANCE_ARGS=\"-t 1\"' > /etc/default/irqbalance")
    guest.sh("systemctl start irqbalance")
    guest.wait_for(lambda: "0-3" not in guest.nic_affinities().values())
    guest.profile("p", "[irq]\nof = net:e*\naffinity = 0,3")
    assert "irqbalance:banned" in moves(guest.tuneprof("plan", "p"))
    guest.tuneprof("apply", "p")
    for command in ("sleep 6", "systemctl restart irqbalance; sleep 6"):
        guest.sh(command)
        assert set(guest.nic_affinities().values()) == {"0,3"}
    guest.tuneprof("verify")
    guest.tuneprof("off")
    for irq in guest.nic_affinities():
        guest[f"/proc/irq/{irq}/smp_affinity_list"] = "0,3"
    guest.sh("systemctl restart irqbalance")
    guest.wait_for(lambda: "0,3" not in guest.nic_affinities().values())


@pytest.mark.both_kernels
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
