"""advise and trial, under real loads."""

import json

import pytest

from tests.command import checked_json
from tests.vm.guest_host import NOBODY

SLOW_DISK = "modprobe null_blk nr_devices=1 gb=1 irqmode=2 completion_nsec=20000000; udevadm settle"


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
    churn = "b = bytearray(80 << 20)\nwhile True: b[::4096] = bytes(len(b) >> 12)"
    under(guest, f"python3 -c '{churn}'", "-p MemoryMax=40M")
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


@pytest.mark.exhaustive
def test_trial_keeps_read_ahead_and_not_an_irrelevant_sysctl(guest):
    guest.afterwards("modprobe -r null_blk")
    guest.sh(SLOW_DISK + "; echo 16 > /sys/block/nullb0/queue/read_ahead_kb")
    guest.profile("p", "[disk]\ndevices = nullb0\nreadahead = 1M\n[sysctl]\nkernel.msgmni = 31000")
    read = "dd if=/dev/nullb0 of=/dev/null bs=16k count=100".split()
    found = guest.tuneprof(
        "trial", "p", "--keep", "--prepare", "blockdev --flushbufs /dev/nullb0", "--", *read
    )
    print(
        [
            (each["name"], each["verdict"], each["effect"], each["low"], each["high"])
            for each in found["results"]
        ]
    )
    assert found["results"][0]["verdict"] == "better"
    # One honest trial in eighty calls such a change better, so that alone must not fail the suite.
    assert found["results"][1]["high"] > -10
    assert guest["kernel.msgmni"] == (
        "31000" if found["results"][1]["verdict"] == "better" else "32000"
    )
    assert guest.queue("nullb0", "read_ahead_kb") == "1024"
    guest.tuneprof("rollback", "nullb0:readahead")
    hang = "grep -qx 16 /sys/block/nullb0/queue/read_ahead_kb || { id -un > /tmp/who; sleep 99; }"
    guest.afterwards("rm /tmp/who")
    guest.tuneprof(
        "trial", "p", "--user", "nobody", "--timeout", "2", "--", "sh", "-c", hang, exits=3
    )
    assert (guest.queue("nullb0", "read_ahead_kb"), guest["/tmp/who"]) == ("16", "nobody")
