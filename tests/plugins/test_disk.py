import pytest


@pytest.fixture(autouse=True)
def stacks(host):
    """/ on sda1; /srv/my data on LVM on sda2; /san on LVM on a two-path LUN."""
    host.partition("sda", "sda1")
    host.partition("sda", "sda2")
    host.mapped("dm-0", "vg-data", "LVM-a", "sda2")
    host.disk("sdb", "naa.5", rotational=1, slot=2)
    host.disk("sdc", "naa.5", rotational=1, slot=3)
    host.mapped("dm-1", "mpatha", "mpath-35", "sdb", "sdc")
    host.mapped("dm-2", "san-lv", "LVM-b", "dm-1")
    host.disk("loop0")
    host.mount("/", "sda1")
    host.mount("/srv/my data", "dm-0")
    host.mount("/san", "dm-2")
    host.mount("/tmp", None, "tmpfs")
    host.path("/san/deep/folder").mkdir(parents=True)
    host["/dev/sda1"] = ""
    host.link("/dev/disk/by-label/root", "/dev/sda1")
    host.facts["udev"]["block/nvme0n1"] = {"ID_MODEL": "Fast", "DEVTYPE": "disk"}
    host.save_facts()


@pytest.mark.parametrize(
    ("selector", "read_ahead", "scheduler", "depth"),
    [
        ("", "sda vg-data san-lv nvme0n1", "sda mpatha nvme0n1", "sda sdb sdc"),
        ("mount = /srv/my data", "vg-data", "sda", "sda"),
        ("mount = /san/deep/folder, /", "san-lv sda", "mpatha sda", "sdb sdc sda"),
        ("mount = /, /san\nkind = multipath", "san-lv", "mpatha", "sdb sdc"),
        ("devices = sdb", "san-lv", "mpatha", "sdb"),
        ("devices = mpath*", "san-lv", "mpatha", "sdb sdc"),
        ("devices = sda2", "vg-data", "sda", "sda"),
        ("devices = /dev/disk/by-label/root", "sda", "sda", "sda"),
        ("devices = !sd* !dm-*", "loop0 nvme0n1", "loop0 nvme0n1", ""),
        ("devices_udev_regex = ^ID_MODEL=Fast$", "nvme0n1", "nvme0n1", ""),
        ("kind = hdd", "sda vg-data", "sda", "sda"),
        ("kind = ssd", "", "", ""),
    ],
)
def test_each_setting_goes_to_its_layer(tuneprof, selector, read_ahead, scheduler, depth):
    targets = tuneprof.targets(
        f"[disk]\n{selector}\nreadahead = 8\nnr_requests = 8\nqueue_depth = 8"
    )
    expected = {"readahead": read_ahead, "nr_requests": scheduler, "queue_depth": depth}
    assert set(targets) == {
        f"{disk}:{option}" for option in expected for disk in expected[option].split()
    }


def test_tuned_conf_tunes_the_device_that_it_names(tuneprof, host):
    plan = tuneprof("plan", host.profile("old", "[disk]\ndevices = sdb\nreadahead = 8", tuned=True))
    assert [each["name"] for each in plan["changes"]] == ["sdb:readahead"]


def test_the_paths_of_one_lun_are_different_knobs(tuneprof):
    plan = tuneprof.plan("[disk]\nkind = multipath\nqueue_depth = 8")
    assert len({each["setting"] for each in plan["changes"]}) == 2


def test_what_is_named_and_missing(tuneprof, host):
    host["/etc/fstab"] = "/dev/x /late ext4 nofail 0 0"
    host.path("/late").mkdir()
    plan = tuneprof.plan("[disk]\nmount = /nosuch, /late/db, /tmp\nreadahead = 8")
    assert plan["changes"] == []
    assert [each["status"] for each in plan["skipped"]] == ["unmatched", "unmatched", "unsupported"]


def test_the_first_scheduler_on_offer_is_chosen(tuneprof, host):
    text = "[disk]\ndevices = nvme0n1\nelevator = kyber|cfq|deadline"
    assert tuneprof.targets(text) == {"nvme0n1:elevator": "mq-deadline"}
    assert tuneprof.plan(text.removesuffix("|deadline"))["skipped"][0]["status"] == "unsupported"
    host["/lib/modules/6.12.0/modules.dep"] = "kernel/block/bfq.ko.xz:"
    assert tuneprof.targets(text) == {"nvme0n1:elevator": "bfq"}


@pytest.mark.parametrize("device", ["mpatha", "sdb"])
def test_max_sectors_is_refused_on_a_map_and_its_paths(tuneprof, device):
    assert "multipath.conf" in tuneprof.error("set", f"{device}:max_sectors_kb=512", "--force")


def test_like_disks_fold_into_one_line(tuneprof, host):
    for number in range(100):
        host.disk(f"nullb{number}")
    lines = tuneprof.text(
        "apply", host.profile("p", "[disk]\ndevices = null*\nreadahead = 1M")
    ).out.splitlines()
    assert len(lines) == 2
    assert lines[0].startswith("1-100  nullb0..nullb99:readahead (100 devices)  128 KiB  ->  1 MiB")


def test_turning_discards_off_is_guarded_and_off_says_that_it_lasts(tuneprof, host):
    host["/sys/block/sda/queue/discard_max_bytes"] = 1 << 30
    assert "until a reboot" in tuneprof.error("set", "sda:discard_max_bytes=0")
    tuneprof("set", "sda:discard_max_bytes=0", "--force")
    host["/sys/block/sda/queue/discard_granularity"] = 0
    assert [each["status"] for each in tuneprof("off", exits=4)["skipped"]] == ["final"]
