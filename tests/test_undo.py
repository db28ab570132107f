import contextlib

import pytest

from tests.command import moves, statuses
from tests.fakekernel import Killed

TWO = "[sysctl]\nvm.swappiness = {}\nvm.vfs_cache_pressure = {}"


def test_rollback_walks_back_one_change_at_a_time(tuneprof, host):
    original = host.state()
    tuneprof.apply(TWO.format(1, 50))
    tuneprof.apply("[sysctl]\nvm.swappiness = 2")
    assert [moves(tuneprof("rollback")) for _ in range(4)] == [
        {"vm.swappiness": ("2", "1")},
        {"vm.vfs_cache_pressure": ("100", "50")},
        {"vm.vfs_cache_pressure": ("50", "100")},
        {"vm.swappiness": ("1", "60")},
    ]
    assert host.state() == original
    assert "no change left" in tuneprof.error("rollback")


def test_a_rollback_lasts_until_unset(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    tuneprof("rollback", "vm/swappiness")
    assert [each["name"] for each in tuneprof.apply(TWO.format(2, 50))["overrides"]] == [
        "vm.swappiness"
    ]
    assert statuses(tuneprof("verify")) == {"vm.swappiness": "held", "vm.vfs_cache_pressure": "ok"}
    assert moves(tuneprof("unset", "vm.swappiness")) == {"vm.swappiness": ("60", "2")}
    assert "no override" in tuneprof.error("unset", "vm.swappiness")


def test_rollback_needs_no_profile(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    host.path("/etc/tuneprof/profiles/p.conf").unlink()
    assert moves(tuneprof("rollback", "1")) == {"vm.swappiness": ("1", "60")}


def test_naming_an_undo_redoes_the_change(tuneprof):
    tuneprof.apply(TWO.format(1, 50))
    (undo,) = tuneprof("rollback")["changes"]
    redo = tuneprof("rollback", str(undo["id"]))
    assert (moves(redo), redo["overrides"]) == ({"vm.vfs_cache_pressure": ("100", "50")}, [])
    assert tuneprof("rollback")["changes"][0]["undoes"] == 2


def test_undo_refuses_a_buried_change(tuneprof):
    tuneprof.apply(TWO.format(1, 100))
    tuneprof.apply(TWO.format(2, 100))
    assert "change 2 has set" in tuneprof.error("rollback", "1")
    assert moves(tuneprof("rollback", "1", "--force")) == {"vm.swappiness": ("2", "60")}
    assert "not in force" in tuneprof.error("rollback", "2")
    assert "no change 9" in tuneprof.error("rollback", "9")


@pytest.mark.parametrize("how", [(), ("--transaction",)])
def test_undo_refuses_someone_elses_value(tuneprof, host, how):
    tuneprof.apply(TWO.format(1, 100))
    host["vm.swappiness"] = 33
    assert "someone else" in tuneprof.error("rollback", *how)
    assert moves(tuneprof("rollback", *how, "--force")) == {"vm.swappiness": ("33", "60")}


def test_undo_leaves_other_drift_alone_and_skips_repairs(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    host["vm.swappiness"] = 33
    assert tuneprof("apply")["changes"][0]["kind"] == "repair"
    host["vm.swappiness"] = 34
    assert list(moves(tuneprof("rollback"))) == ["vm.vfs_cache_pressure"]
    assert host["vm.swappiness"] == "34"


def test_transactions_walk_back_with_their_layers(tuneprof, host):
    states = [(host.state(), [])]
    for words in (("apply", "jvm"), ("set", "vm.swappiness=7"), ("apply", "postgresql"), ("off",)):
        profiles = tuneprof(*words)["profiles"]
        states.append((host.state(), profiles))
    for expected in reversed(states[:-1]):
        profiles = tuneprof("rollback", "--transaction")["profiles"]
        assert (host.state(), profiles) == expected
    assert tuneprof("status")["overrides"] == []
    tuneprof("rollback", "--transaction", exits=2)


def test_set_beats_every_layer_and_takes_globs_and_units(tuneprof, host):
    assert moves(tuneprof("set", "*:readahead=1M")) == {
        "nvme0n1:readahead": ("128", "1024"), "sda:readahead": ("128", "1024"),
    }  # fmt: skip
    tuneprof("apply", "jvm")
    assert host["/sys/block/sda/queue/read_ahead_kb"] == "1024"
    assert len(tuneprof("unset", "*:readahead")["changes"]) == 2
    assert "did you mean vm.swappiness?" in tuneprof.error("set", "vm.swapiness=1")
    assert "SETTING=VALUE" in tuneprof.error("set", "vm.swappiness")
    tuneprof("set", "vm.swappiness=999", exits=3)
    assert tuneprof("status")["overrides"] == []


def test_a_knob_id_names_a_setting(tuneprof):
    (change,) = tuneprof("set", "sda:readahead=64")["changes"]
    assert moves(tuneprof("rollback", change["setting"])) == {"sda:readahead": ("64", "128")}


def test_an_override_follows_its_disk_to_a_new_name(tuneprof, host):
    tuneprof.apply("[disk]\nreadahead = 256")
    tuneprof("rollback", "sda:readahead")
    host.unplug("sda")
    host.disk("sdb", "naa.1")
    host.disk("sda", "naa.9", slot=2)
    assert list(moves(tuneprof("apply"))) == ["sda:readahead"]
    assert statuses(tuneprof("verify"))["sdb:readahead"] == "held"


BUSY = """
    [vm]
    transparent_hugepages = never
    dirty_bytes = 64M
    [disk]
    elevator = mq-deadline
    readahead = 258
    [sysctl]
    vm.swappiness = {}
"""


@pytest.mark.parametrize("swappiness", [1, 999])
@pytest.mark.parametrize("first", range(14))
def test_a_kill_at_any_write_loses_nothing(tuneprof, host, kernel, first, swappiness):
    """With 999 the later kills land in the put-back. The recovery is killed too."""
    host["vm.min_free_kbytes"] = 20000
    host["/sys/block/sda/queue/nr_requests"] = 16
    original = host.state()
    kernel.kill_before_write(first)
    with contextlib.suppress(Killed):
        tuneprof.apply(BUSY.format(swappiness), exits=0 if swappiness == 1 else 3)
    kernel.kill_before_write(first % 5)
    with contextlib.suppress(Killed):
        tuneprof("off")
    kernel.before_write = lambda: None
    tuneprof("off")
    assert host.state() == original


def test_recovery_reports_what_someone_else_has_set_since(tuneprof, host, kernel):
    kernel.kill_before_write(2)
    with pytest.raises(Killed):
        tuneprof.apply(TWO.format(1, 50) + "\nvm.max_map_count = 5000")
    host["vm.swappiness"] = 33
    assert "transaction 1" in tuneprof("status")["unfinished"]
    assert {each["state"] for each in tuneprof("history")["changes"]} == {"unfinished"}
    recovered = tuneprof("off")["recovered"]["changes"]
    assert {each["name"]: each["state"] for each in recovered} == {
        "vm.swappiness": "skipped", "vm.vfs_cache_pressure": "reverted",
    }  # fmt: skip
    assert (host["vm.swappiness"], host["vm.vfs_cache_pressure"]) == ("33", "100")


def test_recovery_after_a_reboot_writes_no_kernel_value(tuneprof, host, kernel):
    kernel.kill_before_write(1)
    with pytest.raises(Killed):
        tuneprof.apply(TWO.format(1, 50))
    host.reboot({})
    assert tuneprof("off")["recovered"]["changes"] == []
    assert host["vm.swappiness"] == "1"
