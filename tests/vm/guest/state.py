#!/usr/bin/env python3
"""Print every tunable of this machine, one `name = value` a line, without using tuneprof.

Run it in the guest before and after, and diff: whatever differs was changed, on purpose or
as a side effect. With two saved outputs as arguments, print their differences and exit 1 if any.
"""

import glob
import hashlib
import os
import re
import subprocess
import sys

PATTERNS = """/proc/sys/**/* /proc/irq/*/smp_affinity_list /proc/irq/default_smp_affinity
    /sys/block/*/queue/* /sys/block/*/queue/iosched/* /sys/block/*/device/queue_depth
    /sys/block/*/device/timeout /sys/kernel/mm/transparent_hugepage/**/* /sys/kernel/mm/ksm/run
    /sys/kernel/mm/ksm/pages_to_scan /sys/kernel/mm/ksm/sleep_millisecs /sys/kernel/mm/lru_gen/*
    /sys/module/zswap/parameters/* /sys/kernel/debug/sched/preempt
    /sys/devices/virtual/workqueue/cpumask /sys/devices/system/cpu/smt/control
    /sys/devices/system/cpu/online
    /sys/devices/system/node/node*/hugepages/*/nr_hugepages
    /sys/kernel/mm/hugepages/*/nr_overcommit_hugepages /sys/kernel/debug/sched/*_ns
    /sys/devices/system/cpu/cpufreq/policy*/scaling_governor
    /sys/devices/system/cpu/cpufreq/policy*/scaling_m??_freq
    /sys/devices/system/cpu/cpu*/power/pm_qos_resume_latency_us
    /sys/fs/cgroup/system.slice/memory.low /sys/fs/cgroup/system.slice/memory.min
    /sys/class/net/*/mtu /sys/class/net/*/tx_queue_len /sys/class/net/*/queues/*/?ps_cpus""".split()
FILES = """/etc/multipath.conf /etc/multipath/conf.d/* /etc/modprobe.d/* /etc/sysctl.d/*
    /etc/default/grub* /etc/default/grub.d/* /etc/default/irqbalance /etc/security/limits.d/*
    /etc/systemd/system*.d/* /etc/systemd/system/*.d/* /etc/systemd/system.control/*/*""".split()
COUNTERS = re.compile(
    r"/(random/.*|dentry-state|file-nr|inode-(nr|state)|aio-nr|ns_last_pid|pty/nr|quota/.*|stat_refresh"
    r"|binfmt_misc/.*|nf_conntrack_count|stats/.*|full_scans|pages_collapsed|tainted|perf_event_max_sample_rate"
    r"|tcp_available_.*|tcp_allowed_.*|tcp_fastopen_key|netdev_rss_key|cdrom/.*|nr_hugepages_mempolicy"
    r"|max_newidle_lb_cost)$"
)
SELECTED = re.compile(r"\[(\S+)\]")


def contents(path):
    """With the fewest calls: this runs after every test, in an emulator."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 16384).decode(errors="replace")
    finally:
        os.close(descriptor)


def matches(pattern):
    if not pattern.endswith("/**/*"):
        return glob.glob(pattern)
    tree = os.walk(pattern.removesuffix("/**/*"))
    return [f"{folder}/{name}" for folder, _, names in tree for name in names]


def live():
    for path in sorted({path for pattern in PATTERNS for path in matches(pattern)}):
        if COUNTERS.search(path):
            continue
        try:
            text = " ".join(contents(path).split())
        except OSError:  # a folder, or a file that can only be written
            continue
        selected = SELECTED.search(text)
        yield path, selected[1] if selected else text
    for path in sorted(
        path for pattern in FILES for path in glob.glob(pattern) if os.path.isfile(path)
    ):
        with open(path, "rb") as file:
            yield path, hashlib.sha256(file.read()).hexdigest()[:12]
    tables = subprocess.run(
        ["dmsetup", "table", "--target", "multipath"], capture_output=True, text=True
    )
    for line in tables.stdout.splitlines():
        name, _, table = line.partition(": ")
        paths = len(re.findall(r"\d+:\d+", table))
        selectors = re.findall(r"[a-z]+(?:-[a-z]+)+", table)
        yield (
            f"multipath/{name}",
            f"groups={selectors} paths={paths} queue={'queue_if_no_path' in table}",
        )


def load(path):
    with open(path) as file:
        return dict(line.rstrip("\n").split(" = ", 1) for line in file)


if len(sys.argv) == 3:
    old, new = load(sys.argv[1]), load(sys.argv[2])
    changed = [name for name in sorted(old | new) if old.get(name) != new.get(name)]
    for name in changed:
        print(f"{name}: {old.get(name)} -> {new.get(name)}")
    sys.exit(bool(changed))
for name, value in live():
    print(f"{name} = {value}")
