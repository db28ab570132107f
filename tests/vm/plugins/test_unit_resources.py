"""A service's protected memory, its weight and its limits on I/O."""

import re

import pytest

from tests.command import statuses
from tests.vm.guest_host import LUN_WWID
from tests.vm.plugins.test_unit import start

CGROUPS = "/sys/fs/cgroup"
DB = f"{CGROUPS}/system.slice/db.service"
M = 1 << 20


@pytest.mark.every_suite
def test_each_limit_reaches_the_cgroup_and_leaves_it(guest):
    start(guest, "db", "ExecStart=sleep infinity\nIOAccounting=yes\nCPUWeight=50")
    files = f"{DB}/{{memory.{{low,min,high,swap.max}},cpu.weight}} {DB}/../memory.{{low,min}}"
    guest.apply(f"""
        [unit]
        name = db
        memory_low = 64M
        memory_min = 32M
        memory_high = 1G
        memory_swap_max = 0
        cpu_weight = 500
        devices = {guest.hdd} {guest.paths[0]}
        io_read_bandwidth_max = 2M
        io_write_bandwidth_max = 3M
        io_read_iops_max = 40
        io_write_iops_max = 50
    """)
    assert guest[files] == f"{64 * M} {32 * M} {1024 * M} 0 500 {64 * M} {32 * M}"
    limits = dict(line.split(" ", 1) for line in guest.sh(f"cat {DB}/io.max").splitlines())
    numbers = [guest[f"/sys/block/{disk}/dev"] for disk in (guest.hdd, guest.map)]
    assert limits == dict.fromkeys(numbers, f"rbps={2 * M} wbps={3 * M} riops=40 wiops=50")

    guest[f"{DB}/io.max"] = f"{numbers[1]} wiops=max"
    guest[f"{DB}/../memory.low"] = 0
    verified = statuses(guest.tuneprof("verify", exits=1))
    assert {name for name in verified if verified[name] != "ok"} == {
        f"db.service:io_write_iops_max@{LUN_WWID}",
        "system.slice:memory_low",
    }
    guest.tuneprof("off")
    assert guest[files] == "0 0 max max 50 0 0"
    assert guest[f"{DB}/io.max"] == ""


def cached(guest, name):
    stat = guest.sh(f"cat {CGROUPS}/lab.slice/*/{name}.service/memory.stat")
    return int(re.search(r"(?m)^file (\d+)", stat)[1]) // M


def test_under_pressure_a_protected_service_keeps_its_pages_and_another_does_not(guest):
    # The limit of the outer slice makes the pressure. The inner one caps what is in it.
    guest.put("/etc/systemd/system/lab.slice", "[Slice]\nMemoryMax=160M")
    guest.afterwards("systemctl stop lab.slice; rm -f /var/tmp/kept /var/tmp/lost")
    for name in ("kept", "lost"):
        guest.sh(f"fallocate -l 40M /var/tmp/{name}")
        read = f"ExecStartPre=dd if=/var/tmp/{name} of=/dev/null bs=1M status=none"
        start(guest, name, f"{read}\nExecStart=sleep infinity\nSlice=lab-apps.slice")
    guest.apply("[unit]\nname = kept\nmemory_low = 50M")
    before = cached(guest, "kept"), cached(guest, "lost")
    squeeze = "systemd-run -q --wait --slice=lab dd if=/dev/zero of=/dev/null bs=104M count=1"
    guest.sh(squeeze)
    after = cached(guest, "kept"), cached(guest, "lost")
    guest[f"{CGROUPS}/lab.slice/lab-apps.slice/memory.low"] = 0
    guest.sh(f"systemctl restart lost; {squeeze}")
    without_share = cached(guest, "kept")
    assert min(before) >= 39
    assert after[0] >= 39 and after[1] <= 20
    assert without_share <= 36


@pytest.mark.exhaustive
def test_the_share_follows_instances_restarts_and_a_slices_own_protection(guest):
    guest.put("/etc/systemd/system/my-pg@.service", "[Service]\nExecStart=sleep infinity")
    guest.put("/etc/systemd/system/system.slice.d/own.conf", "[Slice]\nMemoryLow=15M")
    guest.afterwards("systemctl stop 'my-pg@*'; rm -r /etc/systemd/system/system.slice.d/own.conf")
    guest.cleanups.insert(0, "systemctl daemon-reload")
    inner = f"{CGROUPS}/system.slice/system-my?x2dpg.slice"
    files = f"{CGROUPS}/system.slice/memory.low {inner}/memory.low {inner}/*/memory.low"

    def in_force():
        return [int(amount) // M for amount in guest[files].split()]

    guest.sh("systemctl daemon-reload")
    guest.apply("[unit]\nname = my-pg@\nmemory_low = 10M")
    guest.sh("systemctl start my-pg@a")
    assert in_force() == [15, 10, 10]
    guest.sh("systemctl start my-pg@b")
    guest.tuneprof("verify", exits=1)
    guest.tuneprof("repair")
    guest.sh("systemctl stop my-pg@a my-pg@b")
    guest.tuneprof("verify")
    guest.sh("systemctl start my-pg@a my-pg@b")
    assert in_force() == [20, 20, 10, 10]
    guest.tuneprof("rollback", "my-pg@:memory_low")
    assert in_force() == [15, 0, 0, 0]


@pytest.mark.exhaustive
def test_a_limit_on_a_folder_of_a_volume_slows_the_service(guest):
    guest.afterwards("umount /mnt; dmsetup remove --retry vol; losetup -D; rm /var/tmp/disk")
    disk = guest.sh("truncate -s 80M /var/tmp/disk; losetup -f --show /var/tmp/disk")
    guest.sh(f"""
        dmsetup create vol --table '0 163840 linear {disk} 0'
        mkfs.ext4 -q /dev/mapper/vol && mount /dev/mapper/vol /mnt
    """)
    guest.baseline = None  # a loop device keeps some of its limits
    own = f"IOReadIOPSMax={disk} 900"
    write = "dd if=/dev/zero of=/mnt/file bs=1M count=60 oflag=direct"
    start(guest, "db", f"ExecStart=sleep infinity\n{own}")
    guest.apply("[unit]\nname = db\nmount = /mnt\nio_write_bandwidth_max = 1M")
    number = guest[f"/sys/block/{disk[5:]}/dev"]
    assert guest[f"{DB}/io.max"] == f"{number} rbps=max wbps={M} riops=900 wiops=max"
    guest.sh(f"(echo $BASHPID > {DB}/cgroup.procs; timeout 5 {write})", exits=124)
    assert int(guest.sh("stat -c %s /mnt/file")) < 10 * M
    guest.tuneprof("off")
    assert guest[f"{DB}/io.max"] == f"{number} rbps=max wbps=max riops=900 wiops=max"
