"""A service's limits on I/O."""

import pytest

from tests.command import statuses

UNITS, ADMIN = "/usr/lib/systemd/system", "/etc/systemd/system"
DROP_IN = f"{ADMIN}/db.service.d/zz-tuneprof.conf"
LINK = "/dev/disk/by-id/wwn-0x7"


@pytest.fixture(autouse=True)
def disks(host):
    host[f"{UNITS}/db.service"] = "[Service]"
    for name in ("sdx", "sdy", "sdz"):
        host.disk(name, f"naa.{name}")
        host[f"/dev/{name}"] = ""
    host.link(LINK, "/dev/sdx")
    host.link("/dev/disk/by-id/scsi-7", "/dev/sdx")


def lines(host):
    return host.path(DROP_IN).read_text().split("\n")[2:-1]


def test_each_limit_of_each_disk_is_a_setting(tuneprof, host):
    text = "[unit]\nname = db\ndevices = sdx sdy\nnice = 1\nio_read_bandwidth_max = 10M/s\n"
    tuneprof.apply(text + "io_write_iops_max = 500")
    tuneprof("rollback", "db:io_write_iops_max@sdy")
    tuneprof("set", "db:io_read_iops_max@sdz=1k")
    assert lines(host) == [
        f"IOReadBandwidthMax={LINK} 10485760",
        "IOReadBandwidthMax=/dev/sdy 10485760",
        "IOReadIOPSMax=/dev/sdz 1024",
        f"IOWriteIOPSMax={LINK} 500",
        "Nice=1",
    ]
    assert statuses(tuneprof("verify"))["db.service:io_read_bandwidth_max@sdx"] == "ok"


@pytest.mark.parametrize(
    ("uuid", "lower", "limited"),
    [
        ("LVM-a", ["sdy"], "sdy"),
        ("LVM-a", ["sdy", "sdz"], "data"),
        ("mpath-a", ["sdy", "sdz"], "data"),
    ],
)
def test_a_folder_means_the_disk_that_systemd_limits(tuneprof, host, uuid, lower, limited):
    host.mapped("dm-7", "data", uuid, *lower)
    host.mount("/srv", "dm-7")
    targets = tuneprof.targets("[unit]\nname = db\nmount = /srv\nio_read_iops_max = 100")
    assert targets == {f"db.service:io_read_iops_max@{limited}": "100"}


def test_a_path_means_its_map_unless_it_is_the_only_one(tuneprof, host):
    host.mapped("dm-7", "mpatha", "mpath-a", "sdx")
    host.mapped("dm-8", "mpathb", "mpath-b", "sdy", "sdz")
    done = tuneprof.plan("[unit]\nname = db\ndevices = sd[xyz]\nio_read_iops_max = 100")
    assert [change["name"] for change in done["changes"]] == ["db.service:io_read_iops_max@mpathb"]
    assert "only path" in done["skipped"][0]["note"]


def test_the_services_own_spelling_and_limit_are_respected(tuneprof, host):
    host[f"{UNITS}/db.service"] = "[Service]\nIOReadBandwidthMax=/dev/disk/by-id/scsi-7 5M"
    text = "[unit]\nname = db\ndevices = sdx\nio_read_bandwidth_max = <5000000\n"
    tuneprof.apply(text + "io_write_bandwidth_max = <5000000")
    assert lines(host) == ["IOWriteBandwidthMax=/dev/disk/by-id/scsi-7 5000000"]


def test_a_later_file_for_the_same_disk_is_named(tuneprof, host):
    text = "[unit]\nname = db\ndevices = sdx\nio_read_iops_max = 100"
    host[f"{ADMIN}/db.service.d/zzz.conf"] = "[Service]\nIOReadIOPSMax=/dev/sdy 7"
    assert tuneprof.targets(text)
    host[f"{ADMIN}/db.service.d/zzz.conf"] = "[Service]\nIOReadIOPSMax=/dev/sdx 7"
    assert "zzz.conf is read later" in tuneprof.error("apply", "p")


def test_the_entry_goes_although_its_disk_has(tuneprof, host):
    tuneprof.apply("[unit]\nname = db\ndevices = sdx\nio_read_iops_max = 100")
    host.unplug("sdx")
    host.reboot({})
    tuneprof("off")
    assert not host.path(DROP_IN).exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("io_read_iops_max = 100", "p.conf:3: io_read_iops_max: no disk is named"),
        ("devices = sdx\nio_read_bandwidth_max = 100", "did you mean 100M"),
        ("devices = sdx\nio_write_iops_max = 2", "stall"),
        ("devices = sdx\nio_write_iops_max = 0", "p.conf:4"),
        ("devices = sdx\nio_read_bandwidth_max = 50%", "no percentage"),
    ],
)
def test_mistakes(tuneprof, host, text, said):
    assert said in tuneprof.apply(f"[unit]\nname = db\n{text}", exits=2)["error"]["message"]
    assert not host.path(DROP_IN).exists()


def test_a_sysfs_line_for_the_service_is_the_same_setting(tuneprof, host):
    path = "/sys/fs/cgroup/system.slice/db.service/io.max"
    host[path] = ""
    host.mapped("dm-7", "data", "LVM-a", "sdy")
    disk, volume = host["/sys/block/sdx/dev"], host["/sys/block/dm-7/dev"]
    assert "stall" in str(tuneprof.apply(f"[sysfs]\n{path} = {disk} wiops=2", exits=2))
    tuneprof.apply(f"[sysfs]\n{path} = {disk} wiops=20 rbps=max {volume} riops=30")
    assert lines(host) == [f"IOReadBandwidthMax={LINK} infinity", f"IOWriteIOPSMax={LINK} 20"]
    assert host[path] == f"{volume} rbps=max wbps=max riops=30 wiops=max"
    tuneprof("rollback", path)
    assert (host[path], host.path(DROP_IN).exists()) == ("", False)
