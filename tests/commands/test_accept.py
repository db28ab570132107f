import time

import pytest

from tests.command import statuses
from tuneprof import paths
from tuneprof.commands.unattended import hotplug
from tuneprof.daemon.jobs import watch
from tuneprof.engine.context import Context
from tuneprof.host import open_host


@pytest.fixture
def drifted(tuneprof, host):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1\n[disk]\nreadahead = 64")
    host["vm.swappiness"] = 33


@pytest.fixture
def a_day_later(monkeypatch):
    now = time.time()
    return lambda: monkeypatch.setattr(time, "time", lambda: now + 86400)


def test_the_live_value_becomes_an_override_and_the_original_stays(tuneprof, host, drifted):
    accepted = tuneprof("accept", "vm.swappiness", "-m", "INC-1")
    assert [(o["value"], o["reason"]) for o in accepted["overrides"]] == [("33", "INC-1")]
    assert (accepted["changes"], host["vm.swappiness"]) == ([], "33")
    tuneprof("verify")
    tuneprof("off")
    assert host["vm.swappiness"] == "60"


def test_when_its_time_is_up_it_is_drift_again(tuneprof, host, drifted, a_day_later):
    tuneprof("accept", "vm.swappiness", "-m", "INC-1", "--until", "2h")
    assert ", until 20" in tuneprof.text("status").out
    tuneprof("verify")
    a_day_later()
    assert statuses(tuneprof("verify", exits=1))["vm.swappiness"] == "drift"
    assert tuneprof("status")["overrides"] == []
    hotplug(Context(open_host(str(host.root))), maybe_missed=True)
    assert host["vm.swappiness"] == "33"
    tuneprof("repair")
    assert host["vm.swappiness"] == "1"
    assert "has no override" in tuneprof.error("unset", "vm.swappiness")


@pytest.mark.parametrize("by", ["repair", "the daemon"])
def test_the_write_after_its_time_is_a_repair_which_no_undo_takes_back(
    tuneprof, host, drifted, a_day_later, by
):
    tuneprof("accept", "vm.swappiness", "-m", "INC-1", "--until", "2h")
    a_day_later()
    assert [change["kind"] for change in tuneprof("repair", "--dry-run")["changes"]] == ["repair"]
    if by == "repair":
        tuneprof("repair")
    else:
        host[paths.CONFIG] = "repair = true"
        watch.check(Context(open_host(str(host.root))), spare=())
    (change,) = tuneprof("history")["transactions"][-1]["changes"]
    assert (change["kind"], host["vm.swappiness"]) == ("repair", "1")
    assert "had drifted" in tuneprof.error("rollback", str(change["id"]))


def test_an_earlier_override_comes_back(tuneprof, host, drifted, a_day_later):
    tuneprof("set", "vm.swappiness=5")
    host["vm.swappiness"] = 34
    tuneprof("accept", "vm.swappiness", "-m", "a", "--until", "1h")
    tuneprof("accept", "vm.swappiness", "-m", "longer", "--until", "3h")
    a_day_later()
    tuneprof("repair")
    assert host["vm.swappiness"] == "5"
    assert [each["origin"] for each in tuneprof("status")["overrides"]] == ["set"]


def test_a_boot_writes_the_accepted_value_only_while_it_lasts(tuneprof, host, drifted, a_day_later):
    tuneprof("accept", "vm.swappiness", "-m", "a", "--until", "1h")
    for value in ("33", "1"):
        host.reboot({"vm.swappiness": "60"})
        tuneprof("boot")
        assert host["vm.swappiness"] == value
        a_day_later()


def test_a_glob_takes_only_what_has_drifted(tuneprof, host, drifted):
    host["/sys/block/sda/queue/read_ahead_kb"] = 512
    found = tuneprof("accept", "*:readahead", "-m", "a")
    assert [each["name"] for each in found["overrides"]] == ["sda:readahead"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["vm.swappiness"], "needs a reason"),
        (["vm.swappiness", "-m", "a", "--until", "yesterday"], "in the past"),
        (["vm.swappiness", "-m", "a", "--until", "2h ago"], "not a time"),
        (["vm.swappiness", "-m", "a", "--until", "999999999w"], "not a time"),
        (["sda:readahead", "-m", "a"], "has not drifted"),
        (["net.core.somaxconn", "-m", "a"], "no layer or override sets"),
    ],
)
def test_refusals(tuneprof, drifted, words, complaint):
    assert complaint in tuneprof.error("accept", *words)
    assert tuneprof("status")["overrides"] == []
