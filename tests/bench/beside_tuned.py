"""Runs in the guest: the same tuned.conf profiles through TuneD and through tuneprof."""

import re
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

ROUNDS, RUNS = 2, 4
PROFILE = """[sysctl]
vm.swappiness = {}
vm.vfs_cache_pressure = 50
vm.dirty_expire_centisecs = 500
vm.max_map_count = 262144
net.core.somaxconn = 8192
kernel.shmmni = 8192
kernel.sem = 250 32000 100 128
[vm]
transparent_hugepages = never
[cpu]
governor = performance
[disk]
readahead = {}
"""
VALUES = {"a": ("1", "256"), "b": ("10", "512")}
COMMANDS = {
    "tuned": ("tuned-adm profile", "tuned-adm verify -i", "tuned-adm off"),
    "tuneprof": ("tuneprof apply", "tuneprof verify", "tuneprof off"),
}


def sh(command):
    return subprocess.run(
        ["bash", "-c", command], check=True, capture_output=True, text=True
    ).stdout


def wait_until_idle():
    def busy():
        fields = Path("/proc/stat").read_text().split()
        return sum(map(int, fields[1:4]))

    while True:
        before = busy()
        time.sleep(1)
        if busy() - before < 15:
            return


def timed(command):
    wait_until_idle()
    start = time.monotonic()
    subprocess.run(command.split(), check=True, capture_output=True)
    return time.monotonic() - start


def resident(unit):
    wait_until_idle()
    status = sh(f"cat /proc/$(systemctl show -P MainPID {unit})/status")
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024


def compare(suffix, disk):
    found = defaultdict(lambda: defaultdict(list))
    for unit, (switch, verify, off) in list(COMMANDS.items()) * ROUNDS:
        sh(f"systemctl start {unit}; {switch} b")
        for name in "ab" * (RUNS // 2):
            found[f"Switch{suffix} (s)"][unit].append(timed(f"{switch} {name}"))
            held = sh(f"cat /proc/sys/vm/swappiness /sys/block/{disk}/queue/read_ahead_kb")
            assert tuple(held.split()) == VALUES[name], (unit, held)
            found[f"Verify{suffix} (s)"][unit].append(timed(verify))
        found[f"Idle daemon{suffix} (MiB)"][unit].append(resident(unit))
        sh(f"{off}; systemctl stop {unit}")
    for label, each in found.items():
        ours, theirs = each["tuneprof"], each["tuned"]
        ratios = [a / b for a, b in zip(ours, theirs)]
        print(
            f"{label:36} tuneprof {median(ours):6.2f}  TuneD {median(theirs):6.2f}"
            f"  ratio {median(ours) / median(theirs):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def memory_over_hotplug():
    sh("systemctl start tuneprof; tuneprof apply a")
    sizes = [resident("tuneprof")]
    for _ in range(4):
        sh("for n in $(seq 250); do echo add > /sys/block/nullb$n/uevent; done; udevadm settle")
        sizes.append(resident("tuneprof"))
    print("Daemon after each 250 hotplug events (MiB):", *(f"{each:.2f}" for each in sizes))


def main():
    for name, values in VALUES.items():
        Path(f"/etc/tuned/{name}").mkdir(exist_ok=True)
        Path(f"/etc/tuned/{name}/tuned.conf").write_text(PROFILE.format(*values))
    # TuneD at its best: as Debian ships it, it runs hdparm once for each disk.
    sh("sed -i 's/^dynamic_tuning.*/dynamic_tuning = 0/' /etc/tuned/tuned-main.conf")
    sh("rm -f /sbin/hdparm; cd /; tuneprof install; systemctl stop tuneprof")
    sh("echo > /etc/tuned/active_profile; echo manual > /etc/tuned/profile_mode")
    compare("", "vda")
    # Probing a thousand empty disks takes the emulator many minutes, and tells nothing.
    sh("ln -sf /dev/null /etc/udev/rules.d/60-multipath.rules; udevadm control -R")
    sh("modprobe null_blk nr_devices=1000; udevadm settle -t 900")
    compare(", 1,000 disks", "nullb999")
    memory_over_hotplug()
    sh("tuneprof off; tuneprof uninstall; modprobe -r null_blk; udevadm settle -t 900")


main()
