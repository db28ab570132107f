"""Runs in the guest: the same tuned.conf profiles through TuneD and through tuneprof.

Its argument names a function below. Each figure is printed as a line of JSON.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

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
SERVICES = ("tuned", "tuneprof")
NULL_DISKS = Path("/sys/kernel/config/nullb")


def sh(command):
    done = subprocess.run(["bash", "-ec", command], capture_output=True, text=True, check=False)
    assert not done.returncode, (command, done.stdout, done.stderr)
    return done.stdout


def note(label, program, value):
    print(json.dumps([label, program, value]), flush=True)


def wait_until_idle():
    def busy():
        return sum(map(int, Path("/proc/stat").read_text().split()[1:4]))

    while True:
        before = busy()
        time.sleep(1)
        if busy() - before < 15:
            return


def in_cgroups(file):
    paths = (Path(f"/sys/fs/cgroup/system.slice/{name}.service/{file}") for name in SERVICES)
    return [path.read_text() for path in paths if path.exists()]


def services_cpu():
    """Seconds, of all that the running services have started. It is systemd's CPUUsageNSec."""
    return sum(int(text.split()[1]) for text in in_cgroups("cpu.stat")) / 1e6


def of_processes(pattern, field):
    pids = " ".join(in_cgroups("cgroup.procs")).split()
    paths = (path for pid in pids for path in Path(f"/proc/{pid}").glob(pattern))
    rows = (line.split() for path in paths for line in path.read_text().splitlines())
    return sum(int(row[1]) for row in rows if row[0] == field)


def wake_ups():
    return of_processes("task/*/status", "voluntary_ctxt_switches:")


def note_memory(program, suffix=""):
    for name, field in (("resident", "Rss:"), ("proportional", "Pss:")):
        note(
            f"Idle memory, {name} (MiB){suffix}",
            program,
            of_processes("smaps_rollup", field) / 1024,
        )


def timed(label, program, commands):
    """The wall time of each command, and its CPU time with the services' until they are idle."""

    def cpu():
        return services_cpu() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    wait_until_idle()
    used, start = cpu(), time.monotonic()
    for command in commands:
        subprocess.run(command.split(), check=True, capture_output=True)
    note(label.format("s"), program, (time.monotonic() - start) / len(commands))
    wait_until_idle()
    note(label.format("CPU s"), program, (cpu() - used) / len(commands))


def compare(program, suffix, disk, words=None, pairs=2):
    switch, verify, _ = words or COMMANDS[program]
    for name in "ab" * pairs:
        timed("A switch on an idle guest ({})" + suffix, program, [f"{switch} {name}"])
        paths = ("/proc/sys/vm/swappiness", f"/sys/block/{disk}/queue/read_ahead_kb")
        assert tuple(Path(path).read_text().strip() for path in paths) == VALUES[name], program
        timed("Verify ({})" + suffix, program, [verify])
    in_a_row = [f"{switch} {name}" for name in "ab" * (pairs + 1)]
    timed("Switches one after another ({})" + suffix, program, in_a_row)


def start(program):
    sh(f"systemctl start {program}; {COMMANDS[program][0]} b")


def stop(program):
    sh(f"{COMMANDS[program][2]}; systemctl stop {program}")


def prepare():
    for name, values in VALUES.items():
        Path(f"/etc/tuned/{name}").mkdir(exist_ok=True)
        Path(f"/etc/tuned/{name}/tuned.conf").write_text(PROFILE.format(*values))
    # TuneD at its best: as Debian ships it, it runs hdparm once for each disk.
    sh("sed -i 's/^dynamic_tuning.*/dynamic_tuning = 0/' /etc/tuned/tuned-main.conf")
    sh("rm -f /sbin/hdparm; cd /; tuneprof install; systemctl stop tuneprof")
    sh("systemctl disable tuneprof tuneprof-boot")
    sh("echo > /etc/tuned/active_profile; echo manual > /etc/tuned/profile_mode")
    # Probing an empty disk keeps the emulator busy, and tells nothing.
    rules = (
        'KERNEL=="nullb*", ENV{UDEV_DISABLE_PERSISTENT_STORAGE_RULES_FLAG}="1", ENV{nompath}="1"'
    )
    Path("/etc/udev/rules.d/10-bench.rules").write_text(rules + "\n")
    sh("udevadm control -R; sync")


def commands():
    for program in SERVICES * 2:
        start(program)
        compare(program, "", "vda")
        stop(program)


def idle():
    sh("modprobe null_blk nr_devices=0")
    for program in SERVICES:
        start(program)
        wait_until_idle()
        # TuneD's memory does not fall with time, so only tuneprof is given its 90 s.
        time.sleep(60 * (program == "tuneprof"))
        before = wake_ups()
        time.sleep(30)
        note("Wake-ups in 30 idle seconds", program, wake_ups() - before)
        note_memory(program)
        if program == "tuneprof":
            before = wake_ups()
            sh("for n in $(seq 200); do /bin/true; done")
            note("Wake-ups for 200 processes started", program, wake_ups() - before)
        hotplug(program)
        if program == "tuneprof":
            storm()
        stop(program)
    sh("modprobe -r null_blk")


def lifetimes():
    """The time from asking for a program to its start, less that time with no tuning to do."""

    def delay(*command):
        wait_until_idle()
        asked = time.time()
        sh(" ".join(command))
        return float(Path("/run/began").read_text()) - asked

    stamp = "/bin/bash -c 'echo $EPOCHREALTIME > /run/began'"
    for name in ("plain", "bound"):
        text = f"[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart={stamp.replace('$', '$$')}"
        Path(f"/etc/systemd/system/{name}.service").write_text(text + "\n")
    sh("systemctl daemon-reload")
    start("tuneprof")
    for _ in range(5):
        timed("A switch, to set beside the delays ({})", "tuneprof", ["tuneprof apply a"])
        note("The delay of `run` (s)", "tuneprof", delay("tuneprof run b --", stamp) - delay(stamp))
        sh("tuneprof apply --add b --while bound")
        bound, plain = (delay("systemctl start", name) for name in ("bound", "plain"))
        note("The delay of --while (s)", "tuneprof", bound - plain)
        sh("systemctl stop bound plain; tuneprof apply --remove b; tuneprof apply b")
    sh("tuneprof apply --add a --while bound; sleep 100")
    before = wake_ups()
    time.sleep(30)
    note("Wake-ups in 30 s, with a layer waiting", "tuneprof", wake_ups() - before)
    stop("tuneprof")


def hotplug(program, present=0):
    used, suffix = services_cpu(), f", {present:,} disks" if present else ""
    for number in range(present, present + 8):
        (NULL_DISKS / f"nullb{number}").mkdir()
        began = time.monotonic()
        (NULL_DISKS / f"nullb{number}/power").write_text("1")
        wait_until_tuned([f"nullb{number}"], 0.05)
        note("From a new disk to its tuning (s)" + suffix, program, time.monotonic() - began)
        time.sleep(max(0, began + 10 - time.monotonic()))
    label = "The service, for each of 8 new disks (CPU s)" + suffix
    note(label, program, (services_cpu() - used) / 8)
    for folder in NULL_DISKS.glob("nullb*"):
        folder.rmdir()
    wait_until_idle()


def wait_until_tuned(disks, pause):
    deadline = time.monotonic() + 900
    for disk in disks:
        while Path(f"/sys/block/{disk}/queue/read_ahead_kb").read_text().strip() != VALUES["b"][1]:
            assert time.monotonic() < deadline, f"{disk} was never tuned"
            time.sleep(pause)


def storm():
    used, began = services_cpu(), time.monotonic()
    file = os.open("/proc/sys/vm/swappiness", os.O_WRONLY)
    for number in range(100_000):
        os.pwrite(file, b"%d" % (11 - number % 2), 0)
    note("100,000 foreign writes take (s)", "tuneprof", time.monotonic() - began)
    time.sleep(12)
    wait_until_idle()
    note("100,000 foreign writes cost the service (CPU s)", "tuneprof", services_cpu() - used)
    logs = (
        path for name in ("drift*", "sightings") for path in Path("/var/lib/tuneprof").glob(name)
    )
    note(
        "100,000 foreign writes leave (KiB)", "tuneprof", sum(p.stat().st_size for p in logs) / 1024
    )


def enable(program):
    start(program)
    if program == "tuneprof":
        # As after a first boot with this tuning, which alone starts one more unit.
        from tuneprof.host import open_host
        from tuneprof.journal import boots, store

        host = open_host()
        boots.write(host, boots.Boots(boots.Booted(store.read_state(host).tuning)))
    sh(f"systemctl enable {program} {'tuneprof-boot' * (program == 'tuneprof')}; sync")


def note_start(program, when):
    time.sleep(30 if "boot" in when else 0)
    wait_until_idle()
    assert Path("/proc/sys/vm/swappiness").read_text().strip() == VALUES["b"][0], program
    own = services_cpu()
    first = (
        int(sh("systemctl show -P CPUUsageNSec tuneprof-boot")) / 1e9
        if program == "tuneprof"
        else 0
    )
    note(f"The boot unit, {when} (CPU s)", program, first or own)
    note(f"Both units, {when} (CPU s)", program, first + own)


def booted(program):
    note_start(program, "until 30 s after a real boot")
    stop(program)
    sh("systemctl disable tuned tuneprof tuneprof-boot")


def boot():
    """In a real boot the emulator's one thread is shared with udev, which distorts CPU times."""
    for program in SERVICES * 2:
        start(program)
        sh(f"systemctl stop {program} tuneprof-boot")
        if program == "tuneprof":  # it must take this for a new boot, on an untuned host
            shutil.copytree("/var/lib/tuneprof", "/run/kept")
            sh("tuneprof off; rm -rf /{var/lib,run}/tuneprof; mv /run/kept /var/lib/tuneprof")
            sh("cat /proc/sys/kernel/random/uuid > /run/id")
            sh("mount --bind /run/id /proc/sys/kernel/random/boot_id")
        wait_until_idle()
        sh(f"systemctl start {'tuneprof-boot' * (program == 'tuneprof')} {program}")
        note_start(program, "started on an idle guest")
        stop(program)
        sh("umount /proc/sys/kernel/random/boot_id" * (program == "tuneprof"))


def migrated():
    start("tuned")
    sh("cd /; tuneprof migrate --yes")
    compare("tuneprof", ", migrated", "vda", COMMANDS["tuned"])
    time.sleep(90)
    note_memory("tuneprof", ", migrated")
    sh("cd /; tuneprof migrate --undo; systemctl stop tuneprof")
    # Or the daemon would run beside TuneD after the next boot, and be counted as TuneD's.
    sh("systemctl disable tuned tuneprof tuneprof-boot")
    stop("tuned")


def disks(program):
    # With its rules, udev and those who listen to it would need many minutes of the emulator.
    sh("udevadm settle -t 300; systemctl stop multipathd.socket multipathd")
    sh("mount -t tmpfs none /usr/lib/udev/rules.d; udevadm control -R")
    start(program)
    wait_until_idle()
    used, began = services_cpu(), time.monotonic()
    sh("modprobe null_blk nr_devices=1000")
    wait_until_tuned([f"nullb{number}" for number in reversed(range(1000))], 1)
    note("A burst of 1,000 disks, until all are tuned (s)", program, time.monotonic() - began)
    sh("udevadm settle -t 900")
    wait_until_idle()
    note("A burst of 1,000 disks, the service (CPU s)", program, services_cpu() - used)
    compare(program, ", 1,000 disks", "nullb999", pairs=1)
    hotplug(program, 1000)
    stop(program)
    sh("sync")


def udev(program):
    """With all of udev's rules, a burst keeps the guest busy. Is that the tuner's doing?"""

    def events():
        return int(Path("/sys/kernel/uevent_seqnum").read_text())

    if program != "nothing":
        start(program)
    wait_until_idle()
    before, began = events(), time.monotonic()
    sh("modprobe null_blk nr_devices=100; udevadm settle -t 900")
    if program != "nothing":
        wait_until_tuned([f"nullb{number}" for number in range(100)], 1)
    wait_until_idle()
    label = "100 disks under udev's rules, beside no tuner"
    note(f"{label}: events", program, events() - before)
    note(f"{label}: until idle (s)", program, time.monotonic() - began)
    if program != "nothing":
        stop(program)
    sh("sync")


globals()[sys.argv[1]](*sys.argv[2:])
