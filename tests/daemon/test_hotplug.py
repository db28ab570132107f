import pytest

from tests.command import moves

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
