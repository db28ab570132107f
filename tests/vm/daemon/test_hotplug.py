"""Devices that come and go."""

import shutil

import pytest

from tests.vm.daemon.talk import SERVER, main_pid, records, wait_until_idle
from tests.vm.guest_host import LUN_WWID, NOBODY
from tests.vm.lab.image import GUEST_FILES

DRIFT_ID = "c4e8a2f17d3b4a59b6d0e9f2357a81de"
GOVERNORS = "/sys/devices/system/cpu/cpufreq/policy[02]/scaling_governor"


def swap_interrupt_numbers(guest):
    """Rebind the NIC and the NVMe controller in the other order."""
    nic, nvme = (
        guest.sh(f"basename $(realpath {path})")
        for path in (
            f"/sys/class/net/{guest.nic}/device/..",
            f"/sys/class/nvme/{guest.nvme[:-2]}/device",
        )
    )
    before = list(guest.nic_affinities())
    drivers = [("virtio-pci", nic), ("nvme", nvme)]
    for order in (drivers, drivers[::-1]):
        for verb in ("unbind", "bind"):
            for driver, address in order:
                guest.sh(f"echo {address} > /sys/bus/pci/drivers/{driver}/{verb}; udevadm settle")
        if list(guest.nic_affinities()) != before:
            break
    assert list(guest.nic_affinities()) != before
    guest.baseline = None


@pytest.mark.exhaustive
@pytest.mark.every_suite
def test_fifty_disks_a_late_mount_and_lost_events(guest):
    guest.afterwards("umount /mnt; udevadm settle; modprobe -r scsi_debug null_blk; udevadm settle")
    guest.apply("""
        [disk]
        devices = sd* nullb*
        readahead = 64
        [disk.late]
        mount = /mnt
        kind = ssd
        nomerges = 2
    """)
    wait_until_idle(guest)
    guest.sh("modprobe scsi_debug max_luns=50 dev_size_mb=8")
    guest.sh("udevadm settle --timeout=280")  # the emulator can take minutes to probe them
    added = "/sys/bus/pseudo/devices/*/host*/target*/*/block/*"
    guest.wait_for(lambda: guest[f"{added}/queue/read_ahead_kb"].split() == ["64"] * 50)
    disk = guest.sh(f"udevadm settle; ls -d {added} | head -1 | xargs basename")
    guest.sh(f"mkfs.ext4 -q /dev/{disk}; udevadm settle")
    wait_until_idle(guest)
    guest.sh(f"mount /dev/{disk} /mnt")
    guest.wait_for(lambda: guest.queue(disk, "nomerges") == "2")

    # While the daemon is frozen, its socket fills before the disks that matter arrive.
    wait_until_idle(guest)
    pid = main_pid(guest)
    shutil.copy(GUEST_FILES / "squeeze.py", guest.machine.io)
    print("the socket held", guest.sh(f"python3 /io/squeeze.py {pid}"))
    guest.afterwards("systemctl restart tuneprof")
    flood = "for n in $(seq 60); do echo change > /sys/devices/system/cpu/cpu0/uevent; done"
    guest.sh(f"kill -STOP {pid}; {flood}; udevadm settle")
    guest.sh(f"modprobe null_blk nr_devices=2; udevadm settle; kill -CONT {pid}")
    guest.wait_for(lambda: guest["/sys/block/nullb?/queue/read_ahead_kb"] == "64 64")
    assert records(guest, "-g 'events were lost'")
    assert main_pid(guest) == pid


@pytest.mark.exhaustive
def test_paths_cpus_and_nics_that_come_back_are_tuned(guest):
    guest.apply(SERVER + "    queue_depth = 8")
    guest.machine.qmp("device_del", id="lun1")
    slaves = f"/sys/block/{guest.map}/slaves/*/device/queue_depth"
    guest.wait_for(lambda: guest.sh(f"dmsetup deps {LUN_WWID}").startswith("1 "))
    path = {"bus": "hba1.0", "drive": "path1", "serial": "LUN1", "wwn": "0x5000c50000000001"}
    assert "return" in guest.machine.qmp("device_add", driver="scsi-hd", id="lun1", **path)
    guest.wait_for(
        lambda: (
            guest.sh(f"cat {slaves} /sys/block/{guest.map}/queue/read_ahead_kb", None).split()
            == ["8", "8", "16"]
        )
    )

    guest.sh("chcpu -d 2,3")
    guest.apply(SERVER.replace("performance", "powersave"))
    guest.sh("chcpu -e 2,3")
    guest.wait_for(lambda: guest[GOVERNORS] == "powersave powersave")
    guest.wait_for(lambda: set(guest.nic_affinities().values()) == {"2-3"})

    swap_interrupt_numbers(guest)
    guest.wait_for(lambda: set(guest.nic_affinities().values()) == {"2-3"})
    wait_until_idle(guest)
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert (set(guest.nic_affinities().values()), guest[GOVERNORS]) == (
        {"0-3"},
        "schedutil schedutil",
    )
    guest.find_devices()


@pytest.mark.parametrize("count", [12, pytest.param(1000, marks=pytest.mark.exhaustive)])
def test_a_burst_of_disks_is_no_drift(guest, count):
    guest.afterwards("rm -f /var/lib/tuneprof/drift*.json")
    guest.afterwards("udevadm control -S; modprobe -r null_blk; udevadm settle --timeout=280")
    guest.afterwards("systemctl reload tuneprof")
    guest.put("/etc/tuneprof/tuneprof.conf", "drift_interval = 1s")
    guest.afterwards("echo 60 > /proc/sys/vm/swappiness")
    guest.apply("[sysctl]\nvm.swappiness = 1\n[disk]\ndevices = nullb* sd*\nreadahead = 64")
    earlier = len(records(guest, f"MESSAGE_ID={DRIFT_ID}"))

    def logged():
        return [
            each["TUNEPROF_NAME"] for each in records(guest, f"MESSAGE_ID={DRIFT_ID}")[earlier:]
        ]

    # With udev held up, a check is sure to come before hotplug does.
    guest.sh(f"udevadm control -s; modprobe null_blk nr_devices={count} hw_queue_depth=4")
    guest["vm.swappiness"] = 44
    guest.wait_for(logged)
    guest.sh("udevadm control -S; udevadm settle --timeout=280")
    guest.wait_for(lambda: guest["/sys/block/nullb*/queue/read_ahead_kb"].split() == ["64"] * count)
    assert logged() == ["vm.swappiness"]
    guest["/sys/block/nullb0/queue/read_ahead_kb"] = 128
    guest.wait_for(lambda: logged() == ["vm.swappiness", "nullb0:readahead"])


def test_a_disk_that_came_back_while_the_daemon_was_stopped_is_tuned(guest):
    guest.afterwards("systemctl start tuneprof; udevadm settle; modprobe -r null_blk")
    guest.sh("modprobe null_blk nr_devices=1; udevadm settle")
    hdd = f"/sys/block/{guest.hdd}/queue/read_ahead_kb"
    original = guest[hdd]
    guest.apply(f"[disk]\ndevices = nullb* {guest.hdd}\nreadahead = 64")
    wait_until_idle(guest)
    guest.sh("systemctl stop tuneprof; modprobe -r null_blk; modprobe null_blk nr_devices=1")
    guest[hdd] = original
    guest.sh("udevadm settle; systemctl start tuneprof")
    guest.wait_for(lambda: guest.queue("nullb0", "read_ahead_kb") == "64")
    assert guest[hdd] == original


def test_to_tune_a_new_disk_gives_udev_no_more_work(guest):
    """To close a disk after opening it for writing, for one, has udev probe it again."""

    def events_of_new_disks():
        before = int(guest["/sys/kernel/uevent_seqnum"])
        guest.sh("modprobe null_blk nr_devices=2; udevadm settle")
        wait_until_idle(guest)
        return int(guest["/sys/kernel/uevent_seqnum"]) - before

    guest.afterwards("modprobe -r null_blk; udevadm settle")
    guest.sh("modprobe null_blk nr_devices=0; modprobe -r null_blk; udevadm settle")
    untuned = events_of_new_disks()
    guest.sh("modprobe -r null_blk; udevadm settle")
    guest.apply("[disk]\ndevices = nullb*\nreadahead = 64\nscheduler = mq-deadline")
    assert events_of_new_disks() == untuned > 0
    assert guest["/sys/block/nullb?/queue/read_ahead_kb"] == "64 64"


@pytest.mark.exhaustive
def test_the_daemon_follows_cpus_that_smt_stops_and_starts(guest):
    def settled():
        guest.sh("udevadm settle")
        wait_until_idle(guest)
        return guest["/sys/devices/system/cpu/online"], set(guest.nic_affinities().values())

    guest.apply(f"[cpu]\nsmt = off\n[irq]\nof = net:{guest.nic}\naffinity = 2")
    assert settled() == ("0,2", {"2"})
    guest["/sys/devices/system/cpu/smt/control"] = "on"
    guest.wait_for(lambda: settled() == ("0-3", {"2"}))
    drifted = [
        s["name"] for s in guest.tuneprof("verify", exits=1)["settings"] if s["status"] == "drift"
    ]
    assert drifted == ["cpu:smt"]
    guest.tuneprof("repair")
    assert settled() == ("0,2", {"2"})


def test_another_user_is_not_told_that_all_is_well_beside_an_untuned_disk(guest):
    guest.afterwards("systemctl start tuneprof; udevadm settle; modprobe -r null_blk")
    guest.profile("p", "[disk]\ndevices = nullb* vda\nreadahead = 64")
    guest.sh("chmod 600 /etc/tuneprof/profiles/p.conf; tuneprof apply p; systemctl stop tuneprof")
    guest.sh("modprobe null_blk nr_devices=1; udevadm settle")
    assert guest["/sys/block/nullb0/queue/read_ahead_kb"] != "64"
    assert "only root can check it" in guest.sh(f"{NOBODY} tuneprof verify", exits=4)
    guest.sh("rm /var/lib/tuneprof/state.json")
    assert "out of date" in guest.sh(f"{NOBODY} tuneprof status 2>&1", exits=5)
    guest.sh(f"tuneprof repair-journal && {NOBODY} tuneprof status")


def test_a_disk_that_came_while_the_journal_was_damaged_is_tuned_after_its_repair(guest):
    guest.afterwards("udevadm settle; modprobe -r null_blk; rm -f /var/lib/tuneprof/*.damaged-*")
    guest.apply("[disk]\ndevices = nullb* vda\nreadahead = 64")
    wait_until_idle(guest)
    since = guest.sh("date +@%s")
    guest.sh("echo damage > /var/lib/tuneprof/journal.db; modprobe null_blk nr_devices=1")
    guest.wait_for(lambda: "is damaged" in guest.sh(f"journalctl -u tuneprof -S {since}"))
    assert guest["/sys/block/nullb0/queue/read_ahead_kb"] != "64"
    guest.tuneprof("repair-journal")
    guest.wait_for(lambda: guest["/sys/block/nullb0/queue/read_ahead_kb"] == "64")
