"""A device-mapper disk with no UUID, which is known by its name."""

import pytest

from tests.command import moves, statuses


@pytest.fixture(autouse=True)
def volumes(host):
    for number in (1, 2):
        host.mapped(f"dm-{number}", f"data{number}", "")
        host[f"/sys/block/dm-{number}/diskseq"] = number
    host[read_ahead(2)] = 256


def read_ahead(number):
    return f"/sys/block/dm-{number}/queue/read_ahead_kb"


def rename(host, number, name):
    host[f"/sys/block/dm-{number}/dm/name"] = name


@pytest.mark.parametrize(
    "undo", [["off"], ["rollback", "--transaction"], ["rollback", "1"], ["rollback", "data3:*"]]
)
def test_it_is_restored_under_its_new_name(tuneprof, host, undo):
    tuneprof.apply("[disk]\ndevices = data1\nreadahead = 1M")
    rename(host, 1, "data3")
    assert moves(tuneprof(*undo)) == {"data3:readahead": ("1024", "128")}
    assert host[read_ahead(1)] == "128"


def test_it_is_restored_once_it_has_been_given_a_uuid(tuneprof, host):
    tuneprof("set", "data1:readahead=1M")
    host["/sys/block/dm-1/dm/uuid"] = "late"
    assert moves(tuneprof("off")) == {"data1:readahead": ("1024", "128")}


def test_two_that_swap_names_keep_their_own_originals(tuneprof, host):
    tuneprof.apply("[disk]\ndevices = data*\nreadahead = 1M")
    rename(host, 1, "data2")
    rename(host, 2, "data1")
    tuneprof("off")
    assert (host[read_ahead(1)], host[read_ahead(2)]) == ("128", "256")


def test_an_override_follows_it_and_lasts_through_a_reboot(tuneprof, host):
    tuneprof("set", "data1:readahead=1M")
    rename(host, 1, "data3")
    assert statuses(tuneprof("verify")) == {"data3:readahead": "ok"}
    tuneprof("set", "vm.swappiness=5")
    host.reboot({read_ahead(1): "128"})
    assert moves(tuneprof("boot")) == {"data3:readahead": ("128", "1024")}


def test_a_later_disk_with_its_number_is_not_taken_for_it(tuneprof, host):
    tuneprof("set", "data1:readahead=1M")
    rename(host, 1, "other")
    host["/sys/block/dm-1/diskseq"] = 9
    assert statuses(tuneprof("verify", exits=1)) == {"data1:readahead": "unmatched"}
    assert tuneprof("off")["changes"] == []
