import re

import pytest

from tests.command import moves
from tuneprof.host.snapshot import SnapshotHost

PROFILE = "[sysctl]\nvm.swappiness = {}\n[disk]\nreadahead = 256"


@pytest.fixture
def hotplug(job):
    return lambda added=(), reloaded=(), missed=False: moves(
        job("hotplug", added=added, reloaded=reloaded, maybe_missed=missed)
    )


def test_hotplug_tunes_what_arrives_and_leaves_drift_alone(tuneprof, host, hotplug):
    tuneprof.apply(PROFILE.format(1))
    host["vm.swappiness"] = 60
    host["/sys/block/sda/queue/read_ahead_kb"] = 8
    host["/sys/block/nvme0n1/queue/read_ahead_kb"] = 128
    host.disk("sdb", "naa.7", slot=2)
    assert list(hotplug()) == ["sdb:readahead"]
    assert list(hotplug(missed=True)) == ["nvme0n1:readahead"]
    assert list(hotplug(added=["sda"])) == ["sda:readahead"]
    assert hotplug(added=["sda", "sdb"], missed=True) == {}
    assert moves(tuneprof("rollback", "sdb:readahead")) == {"sdb:readahead": ("256", "128")}


def test_a_failing_write_is_not_tried_again_on_its_own_events(tuneprof, host, hotplug, kernel):
    tuneprof.apply(PROFILE.format(1))
    host.disk("sdb", "naa.7", slot=2)
    kernel.refused.add(("read_ahead_kb", "256"))
    hotplug(added=["sdb"])
    kernel.writes.clear()
    hotplug(reloaded=["sdb"], missed=True)
    assert kernel.writes == []
    assert len(tuneprof("status")["failures"]) == 1
    host.unplug("sdb")
    hotplug()
    assert tuneprof("status")["failures"] == []


@pytest.fixture
def disks_read(monkeypatch):
    """The disks of which any file has been read."""
    names, read, link_target = set(), SnapshotHost.read, SnapshotHost.link_target

    def noting(function):
        def noted(self, path):
            names.update(re.findall(r"^/sys/block/([^/]+)", path))
            return function(self, path)

        return noted

    monkeypatch.setattr(SnapshotHost, "read", noting(read))
    monkeypatch.setattr(SnapshotHost, "link_target", noting(link_target))
    return names


def test_a_warm_worker_looks_at_the_new_disk_alone(tuneprof, host, hotplug, disks_read):
    tuneprof.apply(PROFILE.format(1))
    hotplug()
    assert disks_read == {"sda", "nvme0n1"}
    disks_read.clear()
    host.disk("sdb", "naa.7", slot=2)
    assert list(hotplug(added=["sdb"])) == ["sdb:readahead"]
    assert disks_read == {"sdb"}


@pytest.mark.parametrize("news", ["added", "reloaded", "missed", "another job", "another inode"])
def test_a_warm_worker_sees_that_a_name_now_means_another_disk(tuneprof, host, job, hotplug, news):
    tuneprof.apply(PROFILE.format(1))
    hotplug()
    host["/sys/block/nvme0n1/device/wwid"] = "eui.9"
    host["/sys/block/nvme0n1/queue/read_ahead_kb"] = 64
    if news == "another job":
        job("list")
    elif news == "another inode":
        link = host.path("/sys/block/nvme0n1")
        link.with_name("new").symlink_to(link.readlink())
        link.with_name("new").replace(link)
    arguments = {"added": ["nvme0n1"], "reloaded": ["nvme0n1"], "missed": True}
    assert hotplug(**{key: arguments[key] for key in arguments if key == news}) == {
        "nvme0n1:readahead": ("64", "256")
    }
    tuneprof("off")
    assert host["/sys/block/nvme0n1/queue/read_ahead_kb"] == "64"
