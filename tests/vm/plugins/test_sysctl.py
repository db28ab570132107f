"""The habits of sysctls that break naive tuning."""

import re
import shlex

import pytest

from tests.command import statuses
from tests.fakehost import path_of
from tests.vm.guest_host import differences
from tuneprof.plugin import Integer
from tuneprof.plugins.sysctl.catalogue import CATALOGUE

pytestmark = pytest.mark.every_arch
HAS_SIDE_EFFECTS = "_disabled|ptrace_scope|_bytes|_kbytes|overcommit_memory|forward|watchdog"
ONE_WAY = {
    "kernel.kexec_load_disabled": "1",
    "kernel.yama.ptrace_scope": "3",
    "kernel.unprivileged_bpf_disabled": "1",
    "kernel.modules_disabled": "1",
}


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


@pytest.mark.spoils_boot
def test_one_way_sysctls_are_flagged_written_last_and_reported(guest):
    text = "[sysctl]\n" + "".join(f"{key} = {value}\n" for key, value in ONE_WAY.items())
    guest.apply(text + "vm.swappiness = 999", exits=3)
    assert [key for key, value in ONE_WAY.items() if guest[key] == value] == []
    changes = guest.apply(text + "vm.swappiness = 1")["changes"]
    assert [(each["name"], each["hard_to_undo"]) for each in changes] == [
        ("vm.swappiness", False),
        *((key, True) for key in ONE_WAY),
    ]
    left = guest.tuneprof("off", exits=4)["skipped"]
    assert {each["name"]: each["found"] for each in left} == ONE_WAY
    assert guest["vm.swappiness"] == "60"
    for key in ONE_WAY:
        guest.sh(f"sysctl -w {key}=0", exits=None)
        assert guest[key] == ONE_WAY[key]
    guest.baseline = None


@pytest.mark.both_kernels
@pytest.mark.parametrize("key", ["kernel.watchdog", "kernel.soft_watchdog"])
def test_a_lockup_detector_comes_back_after_all_were_off(guest, key):
    both = "cat /proc/sys/kernel/{,soft_}watchdog"
    # The first is 1 while any detector is on, and POWER has one for hard lockups too.
    left_on = guest["kernel.nmi_watchdog"] if key == "kernel.soft_watchdog" else "0"
    guest.apply(f"[sysctl]\n{key} = 0")
    assert guest.sh(both).split() == [left_on, "0"]
    guest.tuneprof("off")
    assert guest.sh(both).split() == ["1", "1"]


NEW_NAMESPACES = """
import subprocess
from pathlib import Path
from tuneprof.plugins.sysctl.on_a_node import misses_pods
patterns = "net/ipv4/tcp_* net/ipv4/ip_local_* net/ipv4/udp_* net/unix/* kernel/sh* kernel/msg*"
patterns += " kernel/sem fs/mqueue/* net/core/somaxconn net/core/?mem_max"
moved = {}
for path in (path for glob in patterns.split() for path in Path("/proc/sys").glob(glob)):
    old = path.read_text()
    *rest, last = old.split() or [""]
    for step in (1, -1) if last.isdigit() and not path.name.endswith("next_id") else ():
        try:
            path.write_text(" ".join([*rest, str(int(last) + step)]))
        except OSError:
            continue
        if path.read_text() != old:
            moved[path] = old, path.read_text()
            break
argv = ["unshare", "--net", "--ipc", "grep", "-s", "", *moved]
rows = subprocess.run(argv, capture_output=True, text=True).stdout.splitlines()
seen = dict(row.split(":") for row in rows)
for path, (old, new) in moved.items():
    key = str(path).removeprefix("/proc/sys/").replace("/", ".")
    if misses_pods(key) != (seen.get(str(path), new).split() != new.split()):
        print(key)
    path.write_text(old)
print(len(moved) > 60)
"""


@pytest.mark.exhaustive
@pytest.mark.spoils_boot
def test_the_sysctls_that_are_said_to_miss_pods_are_those_that_a_new_namespace_lacks(guest):
    assert guest.sh(f"python3 -c {shlex.quote(NEW_NAMESPACES)}") == "True"
    guest.baseline = None
