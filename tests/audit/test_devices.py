"""Disks that come and go, against what the daemon does and what the audit says of them."""

import pytest

from tests.audit.world import standings
from tuneprof.api import ChangeError

AHEAD = "/sys/block/{}/queue/read_ahead_kb"


@pytest.fixture
def disks(untuned, host):
    untuned.run("apply", host.profile("d", "[disk]\nreadahead = 256"))
    untuned.wait(100)
    return untuned


def plug(world, name):
    world.host.disk(name, "naa.7", slot=2)
    world.service.hotplug.request_pass()
    world.wait(1)


@pytest.mark.parametrize("end", ["stop_daemon", "kill_daemon"])
def test_a_disk_that_came_back_while_the_daemon_was_down_is_tuned(disks, host, end):
    getattr(disks, end)()
    link = host.path("/sys/class/block/sda")
    link.with_name("new").symlink_to(link.readlink())
    link.with_name("new").replace(link)
    host[AHEAD.format("sda")] = host[AHEAD.format("nvme0n1")] = 128
    disks.start_daemon()
    assert (host[AHEAD.format("sda")], host[AHEAD.format("nvme0n1")]) == ("256", "128")


def test_a_restart_does_not_take_an_earlier_hot_added_disk_for_one_that_came_back(disks, host):
    plug(disks, "sdb")
    host[AHEAD.format("sdb")] = 128
    disks.stop_daemon()
    disks.start_daemon()
    assert host[AHEAD.format("sdb")] == "128"


def test_an_unseen_change_is_not_dated_from_before_its_disk_was_tuned(disks, host):
    plug(disks, "sdb")
    disks.wait(19)
    host[AHEAD.format("sdb")] = 8
    assert standings(disks.audit()) == [("compliant", 100), ("unobserved", 20)]


def test_the_drift_of_a_disk_that_has_gone_was_not_found_right(disks, host):
    host[AHEAD.format("sda")] = 8
    disks.audit()
    host.unplug("sda")
    (drift,) = disks.audit().differences
    assert drift.note == "it is no longer managed"


def test_an_override_of_a_disk_that_is_away_stays_one_exception(disks, host):
    plug(disks, "sdb")
    disks.run("set", "sdb:readahead=512")
    disks.run("rollback", "sda:readahead")
    for name in ("sda", "sdb"):
        host.unplug(name)
    assert [row.value for row in disks.audit().exceptions] == ["512 KiB", "leave alone"]
    assert {row.note for row in disks.run("status").overrides} == {"it is not there now"}


@pytest.fixture
def refusing(untuned, host, kernel):
    """A closed profile's line has been left out, since each disk refused it."""
    kernel.refused.add(("read_ahead_kb", "256"))
    host.profile("d", "[disk]\nreadahead = 256")
    untuned.run("apply", "a")
    with pytest.raises(ChangeError):
        untuned.run("apply", add=["d"], keep_going=True)
    return untuned


def test_a_new_disk_drifts_from_a_line_that_was_left_out(refusing):
    plug(refusing, "sdb")
    refusing.wait(10)
    (drift,) = (row for row in refusing.audit().differences if row.name == "sdb:readahead")
    assert (round(drift.seconds), drift.wanted, drift.note) == (
        11,
        "(hidden)",
        "tuneprof could not set it",
    )


def test_a_line_that_was_left_out_ends_with_its_layer(refusing):
    refusing.run("apply", remove=["d"])
    notes = {row.note for row in refusing.audit().differences}
    assert notes == {"tuneprof could not set it; ended by transaction 3 (restack)"}
