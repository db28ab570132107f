"""advise, under real loads."""

import json

import pytest

from tests.command import checked_json
from tests.vm.guest_host import NOBODY
from tests.vm.measure.loads import SLOW_DISK


def under(guest, load, *properties):
    guest.afterwards("systemctl stop load")
    guest.sh(f"systemd-run -q -u load {' '.join(properties)} {load}; sleep 1")


def advise(guest):
    found = guest.tuneprof("advise", "--seconds", "4", prefix=NOBODY)
    return found["bottleneck"], [each["code"] for each in found["findings"]]


@pytest.mark.exhaustive
def test_idle_cpu_and_exhausted_shared_memory(guest):
    guest.wait_for(
        lambda: guest.sh("sleep 1; cut -d' ' -f4 /proc/loadavg").startswith(("1/", "2/"))
    )
    assert advise(guest) == ("none", [])
    guest.preset("kernel.shmall", 4096)
    guest.sh("while ipcmk -M 5M; do :; done")
    assert advise(guest) == ("memory", ["shmall-exhausted"])
    guest.sh("ipcrm --all=shm")
    under(guest, "sh -c 'for n in 1 2 3 4 5 6; do yes >/dev/null & done; wait'", "--nice=19")
    assert advise(guest) == ("cpu", ["cpu-saturated"])


@pytest.mark.exhaustive
def test_swapping(guest):
    guest.afterwards("swapoff /swap; rm /swap")
    guest.sh("fallocate -l 200M /swap; chmod 600 /swap; mkswap /swap; swapon /swap")
    # Not zeros: Linux 6.12 drops such pages without a write, and does not count them as swapped.
    churn = "b = bytearray(80 << 20)\nwhile True: b[::4096] = bytes([1]) * (len(b) >> 12)"
    under(guest, f"python3 -c '{churn}'", "-p MemoryMax=40M")
    guest.wait_for(
        lambda: (
            int(guest["/sys/fs/cgroup/system.slice/load.service/memory.swap.current"]) > 30 << 20
        )
    )
    bottleneck, codes = advise(guest)
    assert (bottleneck, codes[0]) == ("memory", "swapping")


@pytest.mark.exhaustive
def test_disk_figures_agree_with_iostat(guest):
    guest.afterwards("modprobe -r null_blk")
    guest.sh(SLOW_DISK)
    under(guest, "dd if=/dev/nullb0 of=/dev/null bs=16k iflag=direct")
    guest.sh(
        f"(sleep 1.5; iostat -xy -o JSON nullb0 10 1 > /io/iostat) &"
        f" {NOBODY} tuneprof advise --json > /io/advice; wait"
    )
    found = checked_json((guest.machine.io / "advice").read_text())
    theirs = json.loads((guest.machine.io / "iostat").read_text())["sysstat"]["hosts"][0][
        "statistics"
    ][0]["disk"][0]
    assert (found["bottleneck"], found["disks"][0]["name"]) == ("disk", "nullb0")
    names = {
        "reads": "r/s",
        "read_kib": "rkB/s",
        "read_await": "r_await",
        "read_size": "rareq-sz",
        "queue": "aqu-sz",
        "utilisation": "util",
    }
    for ours, name in names.items():
        print(f"{name}: {found['disks'][0][ours]:.2f}, iostat {theirs[name]}")
        assert found["disks"][0][ours] == pytest.approx(theirs[name], rel=0.1)


DATABASE = """
import os, socket
os.sched_setaffinity(0, {2, 3})
memory = bytearray(b"x") * (200 << 20)
os.sched_setaffinity(0, {0, 1})
listener = socket.create_server(("127.0.0.1", 9778), backlog=1)
open("/tmp/ready", "w").close()
while True:
    with socket.socket() as link:
        link.setblocking(False)
        link.connect_ex(("127.0.0.1", 9778))
        sum(range(20000))
"""


@pytest.mark.exhaustive
def test_a_full_listen_queue_a_cpu_quota_and_memory_on_the_wrong_node(guest):
    guest.preset("kernel.numa_balancing", 0)
    guest.put("/tmp/database.py", DATABASE)
    guest.afterwards("systemctl stop database; rm /tmp/ready")
    guest.sh("systemd-run -q -u database python3 /tmp/database.py")
    guest.sh("until test -e /tmp/ready; do sleep 1; done")
    guest.sh("systemctl set-property --runtime database CPUQuota=20%")
    found = guest.tuneprof("advise", "--seconds", "5")
    codes = {each["code"] for each in found["findings"]}
    assert codes >= {"listen-overflows", "cgroup-throttled", "memory-on-wrong-node"}
    assert guest.sh(found["optimize"].replace("-- COMMAND", "--dry-run")).endswith("was run.")
