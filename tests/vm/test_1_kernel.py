"""The kernel's habits that break naive tuning.

The test files are numbered: this one needs a kernel whose min_free_kbytes was never set by hand.
"""

import re

import pytest

from tests.command import moves, statuses
from tests.fakehost import THP, path_of
from tests.vm.guest_host import differences
from tuneprof.plugin import Integer
from tuneprof.plugins.sysctl.catalogue import CATALOGUE

HAS_SIDE_EFFECTS = "_disabled|ptrace_scope|_bytes|_kbytes|overcommit_memory|forward|watchdog"


def test_thp_moves_the_reserve(guest):
    reserve = guest["vm.min_free_kbytes"]
    guest.apply("[vm]\ntransparent_hugepages = never")
    assert int(guest["vm.min_free_kbytes"]) < int(reserve) // 4
    guest.tuneprof("rollback")
    assert (guest[f"{THP}/enabled"], guest["vm.min_free_kbytes"]) == ("always", reserve)
    guest.tuneprof("off")

    guest.preset(f"{THP}/enabled", "never")
    guest["vm.min_free_kbytes"] = 20000
    guest.apply("[vm]\ntransparent_hugepages = always")
    assert guest["vm.min_free_kbytes"] == reserve
    guest.apply("[sysctl]\nvm.min_free_kbytes = 30000\n[vm]\ntransparent_hugepages = madvise")
    assert guest["vm.min_free_kbytes"] == "30000"
    guest.tuneprof("off")
    assert guest["vm.min_free_kbytes"] == "20000"


def test_the_other_thp_settings(guest):
    found = guest.apply("""
        [vm]
        transparent_hugepage.defrag = defer+madvise
        transparent_hugepage.shmem_enabled = advise
        transparent_hugepage.64K.enabled = madvise
        khugepaged.scan_sleep_millisecs = 2s
    """)
    files = ("defrag", "shmem_enabled", "khugepaged/scan_sleep_millisecs")
    assert [guest[f"{THP}/{file}"] for file in files] == ["defer+madvise", "advise", "2000"]
    if guest.kernel == "6.1":
        assert [each["status"] for each in found["skipped"]] == ["unsupported"]
    else:
        assert guest[f"{THP}/hugepages-64kB/enabled"] == "madvise"


@pytest.mark.parametrize(
    ("amount", "ratio", "written"),
    [
        ("vm.dirty_bytes", "vm.dirty_ratio", "67108864"),
        ("vm.dirty_background_bytes", "vm.dirty_background_ratio", "67108864"),
        ("vm.overcommit_kbytes", "vm.overcommit_ratio", "65536"),
    ],
)
def test_a_pair_is_one_knob(guest, amount, ratio, written):
    original = guest[ratio]
    assert len(guest.apply(f"[sysctl]\n{amount} = 64M\n{ratio} = 0")["changes"]) == 1
    assert (guest[amount], guest[ratio]) == (written, "0")
    guest.apply(f"[sysctl]\n{amount} = 0\n{ratio} = 0")
    assert (guest[amount], guest[ratio]) == ("0", "0")
    guest.tuneprof("rollback")
    assert (guest[amount], guest[ratio]) == (written, "0")
    guest.tuneprof("off")
    assert (guest[amount], guest[ratio]) == ("0", original)


def test_vectors(guest):
    original = guest["kernel.sem"].split()
    guest.apply("[sysctl]\nkernel.sem = 1 2 3 99999999", exits=3)
    assert guest["kernel.sem"].split() == original
    guest.apply("[sysctl]\nkernel.sem = 250 32000")
    assert guest["kernel.sem"].split() == ["250", "32000", *original[2:]]
    guest.tuneprof("verify")


def test_numbers(guest):
    shmall = guest["kernel.shmall"]
    guest.apply("""
        [sysctl]
        vm.swappiness = 010
        vm.vfs_cache_pressure = 0x10
        kernel.shmmax = 1G
        kernel.shmall = >50%
    """)
    keys = ("vm.swappiness", "vm.vfs_cache_pressure", "kernel.shmmax", "kernel.shmall")
    assert [guest[key] for key in keys] == ["8", "16", "1073741824", shmall]
    assert int(shmall) > 2**63


def test_rounding_is_not_drift_and_is_not_written_again(guest):
    applied = guest.apply(f"""
        [sysctl]
        net.ipv4.neigh.lo.base_reachable_time_ms = 30001
        fs.pipe-max-size = 100000
        [disk]
        devices = {guest.hdd}
        readahead = 6
        iosched.read_expire = 123
        nr_requests = 1
        max_sectors_kb = 999999
        elevator = mq-deadline
    """, "--keep-going", exits=None)  # fmt: skip
    kernel = {
        "30001": guest["net.ipv4.neigh.lo.base_reachable_time_ms"],
        "100000": guest["fs.pipe-max-size"],
        "6": guest.queue(guest.hdd, "read_ahead_kb"),
        "123": guest.queue(guest.hdd, "iosched/read_expire"),
        "1": guest.queue(guest.hdd, "nr_requests"),
        "999999": guest.queue(guest.hdd, "max_sectors_kb"),
    }
    if guest.kernel == "6.1":  # it refuses a size above the hardware's
        assert [each["name"] for each in applied["failures"]] == [f"{guest.hdd}:max_sectors_kb"]
        del kernel["999999"]
        guest.tuneprof("set", f"{guest.hdd}:max_sectors_kb=512")
    assert {c["asked"]: c["after"] for c in applied["changes"] if c["asked"]} == kernel
    assert list(kernel.values())[:5] == ["30004", "131072", "4", "124", "4"]
    assert set(statuses(guest.tuneprof("verify")).values()) == {"ok"}
    assert guest.kernel_writes("apply") == []


def test_catalogued_numbers_read_back_as_written_or_as_their_rule_says(guest):
    """One more than the live value, written without tuneprof, and then the live value again."""
    numbers = [key for key, known in CATALOGUE.items() if isinstance(known.kind, Integer)]
    keys = [key.replace("*", "lo") for key in numbers if not re.search(HAS_SIDE_EFFECTS, key)]
    rows = guest.sh(f"""
        for file in {" ".join(map(path_of, keys))}; do
            old=$(< $file) && [ ${{#old}} -lt 18 ] && echo $((old + 1)) > $file &&
                echo $file $((old + 1)) $(< $file) && echo $old > $file
        done 2>/dev/null; true
    """).splitlines()
    assert len(rows) > 60
    rounded = {row.split()[0].rpartition("/")[2] for row in rows if len(set(row.split())) > 2}
    assert rounded == {"base_reachable_time_ms", "pipe-max-size"}


def test_a_list_goes_back_to_empty(guest):
    guest.apply("[sysctl]\nnet.ipv4.ip_local_reserved_ports = 9,7,8")
    assert guest["net.ipv4.ip_local_reserved_ports"] == "7-9"
    guest.tuneprof("verify")
    guest.tuneprof("rollback")
    assert guest["net.ipv4.ip_local_reserved_ports"] == ""


def test_fan_out(guest):
    nic = f"net.ipv4.conf.{guest.nic}"
    guest.preset(f"{nic}.forwarding", 1)
    before = guest.state()
    guest.apply("""
        [sysctl]
        net.ipv4.conf.lo.forwarding = 0
        net.ipv4.ip_forward = 1
        net.ipv6.conf.all.forwarding = 1
        net.ipv4.conf.default.rp_filter = 2
    """)
    keys = ("lo.forwarding", "default.forwarding", "all.accept_redirects")
    assert [guest[f"net.ipv4.conf.{key}"] for key in keys] == ["0", "1", "0"]
    assert guest[f"{nic}.rp_filter"] == "2"
    for _ in range(3):
        guest.tuneprof("rollback")
    assert differences(before, guest.state()) == {}


def test_a_floor_and_its_ceiling_move_in_the_order_that_works(guest):
    guest.apply("""
        [sysctl]
        net.ipv4.ip_local_port_range = 500 60000
        net.ipv4.ip_unprivileged_port_start = 400
    """)
    assert guest["net.ipv4.ip_local_port_range"] == "500 60000"


def test_triggers_are_actions(guest):
    guest.profile(
        "p", "[sysctl]\nnet.ipv4.route.flush = 1\nvm.compact_memory = 1\nvm.drop_caches = 2"
    )
    assert {each["kind"] for each in guest.tuneprof("plan", "p")["changes"]} == {"action"}
    assert len(guest.kernel_writes("apply", "p")) == 3
    assert guest.kernel_writes("apply", "p") == []
    guest.tuneprof("verify")
    guest.tuneprof("rollback", exits=2)


def test_scheduler_sysctls_that_moved(guest):
    guest.apply("""
        [sysctl]
        kernel.sched_min_granularity_ns = 10ms
        kernel.sched_migration_cost_ns = 5000000
        kernel.sched_wakeup_granularity_ns = 15000000
    """)
    is_old = guest.kernel == "6.1"
    assert (
        guest["/sys/kernel/debug/sched/" + ("min_granularity_ns" if is_old else "base_slice_ns")]
        == "10000000"
    )
    assert guest["/sys/kernel/debug/sched/migration_cost_ns"] == "5000000"
    found = statuses(guest.tuneprof("verify"))
    assert found["kernel.sched_wakeup_granularity_ns"] == ("ok" if is_old else "unsupported")


def test_the_elevator_resets_its_neighbours(guest):
    disk = guest.hdd
    guest.preset(f"/sys/block/{disk}/queue/scheduler", "mq-deadline")
    guest[f"/sys/block/{disk}/queue/nr_requests"] = 32
    guest[f"/sys/block/{disk}/queue/iosched/fifo_batch"] = 7
    before = guest.state()
    section = f"[disk]\ndevices = {disk}\n"
    guest.apply(section + "iosched.low_latency = 0\nelevator = cfq")
    files = ("scheduler", "iosched/low_latency", "nr_requests")
    assert [guest.queue(disk, file) for file in files] == ["bfq", "0", "256"]
    assert guest.queue(disk, "wbt_lat_usec") == ("75000" if guest.kernel == "6.1" else "0")
    guest.apply(section + "nr_requests = 64\nelevator = kyber")
    assert list(moves(guest.apply(section + "nr_requests = 64\nelevator = noop"))) == [
        f"{disk}:elevator"
    ]
    assert [guest.queue(disk, file) for file in ("scheduler", "nr_requests")] == ["none", "64"]
    guest.apply(section + "elevator = deadline")
    assert differences(before, guest.state()) == {}


def test_queue_limits_reset_read_ahead(guest):
    section = f"[disk]\ndevices = {guest.hdd}\nreadahead = 16\n"
    guest.apply(section)
    guest.apply(section + "iostats = 0\nmax_sectors_kb = 256\nrq_affinity = 2\nnomerges = 1")
    assert [guest.queue(guest.hdd, file) for file in ("read_ahead_kb", "iostats")] == ["16", "0"]
    guest.tuneprof("rollback", f"{guest.hdd}:max_sectors_kb")
    assert guest.queue(guest.hdd, "read_ahead_kb") == "16"


def test_each_path_of_a_lun_has_its_own_original(guest):
    first, second = (f"/sys/block/{path}/device/queue_depth" for path in guest.paths)
    original = guest[first]
    guest.preset(second, 20)
    guest.apply("[disk]\nkind = multipath\nqueue_depth = 8")
    assert (guest[first], guest[second]) == ("8", "8")
    guest.tuneprof("off")
    assert (guest[first], guest[second]) == (original, "20")


def test_sysfs(guest):
    rps = f"/sys/class/net/{guest.nic}/queues/rx-0/rps_cpus"
    guest.apply("""
        [sysfs]
        /sys/kernel/mm/ksm/run = 1
        /sys/class/net/e*/queues/rx-*/rps_cpus = 0000000c
        /sys/block/nvme0n1/queue/read_ahead_kb = 1M
        /sys/module/printk/parameters/time = 0
    """)
    files = ("/sys/kernel/mm/ksm/run", rps, "/sys/module/printk/parameters/time")
    assert [guest[file] for file in files] == ["1", "c", "N"]
    assert list(moves(guest.tuneprof("rollback", "nvme0n1:readahead")).values()) == [
        ("1024", "128")
    ]
    guest.tuneprof("off")
    assert guest["/sys/module/printk/parameters/time"] == "Y"
