import re

import pytest

from tests.command import moves, statuses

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


@pytest.mark.parametrize("has_rebooted", [False, True])
def test_undo_spares_someone_elses_value_where_its_transaction_wrote_nothing(
    tuneprof, host, has_rebooted
):
    tuneprof.apply(TWO.format(1, 50))
    host["vm.swappiness"] = 2
    assert list(moves(tuneprof.apply(TWO.format(2, 70)))) == ["vm.vfs_cache_pressure"]
    if has_rebooted:
        host.reboot({})
        tuneprof("boot")
    host["vm.swappiness"] = 33
    if has_rebooted:
        assert "someone else" in tuneprof.error("rollback", "--transaction", "2")
    else:
        assert list(moves(tuneprof("rollback", "--transaction", "2"))) == ["vm.vfs_cache_pressure"]
    assert host["vm.swappiness"] == "33"


def test_an_undo_is_not_undone_whole_and_the_refusal_names_the_way(tuneprof, host):
    tuneprof("set", "vm.swappiness=1")
    tuneprof("set", "vm.swappiness=2")
    tuneprof("rollback", "--transaction", "2")
    assert "undone already" in tuneprof.error("rollback", "--transaction", "2")
    assert "`tuneprof rollback --to 2`" in tuneprof.error("rollback", "--transaction", "3")
    (undo,) = tuneprof("rollback")["changes"]
    assert f"`tuneprof rollback {undo['id']}`" in tuneprof.error("rollback", "--transaction", "4")
    assert host["vm.swappiness"] == "60"


def test_what_has_no_undo_is_refused_with_the_reason(tuneprof, host):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1\nvm.drop_caches = 3\nkernel.modules_disabled = 1")
    host["vm.swappiness"] = 33
    tuneprof("repair")
    errors = [tuneprof("rollback", number, exits=2)["error"] for number in "234"]
    for error, said in zip(errors, ["was an action", "until reboot", "had drifted"]):
        assert said in error["message"]
        assert ("rollback vm.swappiness" in str(error)) == (said == "had drifted")
    assert "no change to" in tuneprof.error("rollback", "vm.vfs_cache_pressure")
    assert "there is no transaction 0" in tuneprof.error("rollback", "--transaction", "0")


def test_a_setting_can_be_named_after_its_device_has_gone(tuneprof, host):
    tuneprof("set", "sda:readahead=8")
    tuneprof("set", "nvme0n1:readahead=8")
    host.unplug("sda")
    assert [each["name"] for each in tuneprof("unset", "sda:readahead")["overrides"]] == [
        "nvme0n1:readahead"
    ]
    host.unplug("nvme0n1")
    host.disk("nvme1n1", "eui.2")
    assert "no setting" in tuneprof.error("unset", "nvme0n1:readahead")


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_the_way_past_later_transactions_is_the_one_just_before(tuneprof, host, number):
    for value in range(1, 6):
        tuneprof("set", f"vm.swappiness={value}")
    said = str(tuneprof("rollback", "--transaction", str(number), exits=2)["error"])
    assert "`tuneprof rollback --transaction 5`" in said
    assert re.findall(r"--to (\d+)", said) == [str(number - 1)] * (number > 1)


def test_each_further_undo_flips_the_whole_chain(tuneprof):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    for newest in (1, 2, 3):
        tuneprof("rollback", str(newest))
        states = {each["id"]: each["state"] for each in tuneprof("history")["changes"]}
        assert states == {n: "undone" if (newest - n) % 2 == 0 else "applied" for n in states}


def test_a_redo_holds_its_value_where_the_layer_now_wants_another(tuneprof, host):
    for wanted in (1, 9):
        tuneprof.apply("[sysctl]\nvm.swappiness = 5")
        (undo,) = tuneprof("rollback")["changes"]
        tuneprof.apply(f"[sysctl]\nvm.swappiness = {wanted}")
        assert len(tuneprof("rollback", str(undo["id"]))["overrides"]) == 1
        assert host["vm.swappiness"] == "5"
        tuneprof("off")


def test_undo_brings_back_an_override_that_was_dropped_without_a_write(tuneprof, host):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    tuneprof("set", "vm.swappiness=1")
    dropped = tuneprof("unset", "vm.swappiness")
    tuneprof("set", "vm.vfs_cache_pressure=50")
    undone = tuneprof("rollback", "--transaction", str(dropped["transaction"]))
    assert {each["name"] for each in undone["overrides"]} == {
        "vm.swappiness",
        "vm.vfs_cache_pressure",
    }
