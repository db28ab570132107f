"""Queues, and stacks of devices."""

import pytest

from tests.command import moves, statuses
from tests.vm.guest_host import LUN_WWID, differences


def changed(guest, before):
    return {
        name.removeprefix("/sys/block/")
        for name in differences(before, guest.state())
        if "iosched" not in name
    }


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


def test_a_repair_of_the_elevator_gives_it_its_own_queue_depth(guest):
    guest.afterwards("udevadm settle; modprobe -r null_blk")
    guest.sh("modprobe null_blk nr_devices=1 hw_queue_depth=64; udevadm settle")
    guest.apply("[disk]\ndevices = nullb0\nelevator = mq-deadline")
    assert guest.queue("nullb0", "nr_requests") == "128"
    guest["/sys/block/nullb0/queue/scheduler"] = "none"
    assert guest.queue("nullb0", "nr_requests") == "64"
    guest.tuneprof("repair")
    assert guest.queue("nullb0", "nr_requests") == "128"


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


def test_lvm_on_crypt_on_md_on_partitions(guest):
    guest.afterwards("""
        umount /mnt; vgchange -an vg; cryptsetup close secret; mdadm --stop /dev/md0
        udevadm settle; modprobe -r scsi_debug
    """)
    guest.sh(
        "modprobe scsi_debug dev_size_mb=32 add_host=2 per_host_store=1 num_parts=1; udevadm settle"
    )
    lower = guest.sh("ls /sys/bus/pseudo/devices/*/host*/target*/*/block | grep ^sd").split()
    guest.sh(f"""set -e
        mdadm --create /dev/md0 --run --level=0 --raid-devices=2 /dev/{lower[0]}1 /dev/{lower[1]}1
        cryptsetup open --type plain --key-file /dev/urandom /dev/md0 secret
        vgcreate -q vg /dev/mapper/secret
        lvcreate -qy -L 16M -n data vg
        mkfs.ext4 -q /dev/vg/data
        mount /dev/vg/data /mnt
        mkdir /mnt/db
        udevadm settle
    """)
    volume = guest.sh("basename $(realpath /dev/vg/data)")
    before = guest.state()
    expected = {f"{volume}/queue/read_ahead_kb"}
    expected |= {
        f"{disk}/{file}" for disk in lower for file in ("queue/nomerges", "device/queue_depth")
    }
    guest.apply("[disk]\nmount = /mnt/db\nreadahead = 8\nnomerges = 1\nqueue_depth = 4")
    assert changed(guest, before) == expected
    # Naming the bottom of the stack comes to the same.
    text = f"[disk]\ndevices = {' '.join(lower)}\nreadahead = 8\nnomerges = 1\nqueue_depth = 4"
    assert guest.apply(text)["changes"] == []


def test_a_multipath_map_queues_for_its_paths(guest):
    guest.apply(f"[disk]\ndevices = {guest.paths[0]}\nreadahead = 16\nelevator = none")
    assert (guest.queue(guest.map, "read_ahead_kb"), guest.queue(guest.map, "scheduler")) == (
        "16",
        "none",
    )
    assert not [name for name in changed(guest, guest.baseline) if not name.startswith(guest.map)]
    refused = guest.apply(f"[disk]\ndevices = {LUN_WWID}\nmax_sectors_kb = 256", exits=2)
    assert "can fail I/O" in refused["error"]["message"]


@pytest.mark.exhaustive
@pytest.mark.spoils_boot
def test_btrfs_and_nfs_get_the_read_ahead_that_they_use(guest):
    guest.afterwards("umount /mnt/nfs; systemctl stop nfs-server; umount /mnt/pool; rm /tmp/pool")
    guest.sh("""
        mkdir -p /mnt/pool /mnt/nfs; truncate -s 200M /tmp/pool; mkfs.btrfs -q /tmp/pool
        mount -o loop /tmp/pool /mnt/pool; ip link set lo up; systemctl start nfs-server
        exportfs -o fsid=0,no_root_squash 127.0.0.1:/mnt/pool; mount -t nfs4 127.0.0.1:/ /mnt/nfs
    """)
    guest.baseline = None
    files = "cat /sys/class/bdi/{btrfs-*,$(mountpoint -d /mnt/nfs)}/read_ahead_kb"
    original = guest.sh(files)
    guest.apply("[disk]\nmount = /mnt/pool, /mnt/nfs\nreadahead = 640K")
    assert (guest.sh(files).split(), guest.queue("loop0", "read_ahead_kb")) == (["640"] * 2, "128")
    guest.tuneprof("off")
    assert guest.sh(files) == original


def test_a_discard_limit_that_the_kernel_only_shows_goes_back_as_nearly_as_it_can(guest):
    guest.afterwards("udevadm settle; modprobe -r zram")
    guest.sh("modprobe zram")
    limit = "/sys/block/zram0/queue/discard_max_bytes"
    assert (guest[limit], guest.accepts(limit, 2**32)) == ("2199023255040", False)
    guest.tuneprof("set", "zram0:discard_max_bytes=1G")
    assert guest[limit] == str(2**30)
    guest.tuneprof("off")
    assert guest[limit] == str(2**32 - 4096)
    assert guest.tuneprof("off")["changes"] == []


def test_a_mapped_disk_with_no_uuid_is_restored_under_its_new_name(guest):
    guest.afterwards("udevadm settle; dmsetup remove data1 || dmsetup remove data3")
    guest.sh("dmsetup create data1 --table '0 2048 zero'; udevadm settle")
    disk = guest.sh("basename $(realpath /dev/mapper/data1)")
    original = guest.queue(disk, "read_ahead_kb")
    guest.apply("[disk]\ndevices = data1\nreadahead = 2M")
    guest.sh("dmsetup rename data1 data3; udevadm settle")
    assert guest.queue(disk, "read_ahead_kb") == "2048" != original
    guest.tuneprof("off")
    assert guest.queue(disk, "read_ahead_kb") == original
