"""Settings find their layer through real storage stacks."""

from tests.vm.guest_host import LUN_WWID, differences


def changed(guest, before):
    return {
        name.removeprefix("/sys/block/")
        for name in differences(before, guest.state())
        if "iosched" not in name
    }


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
