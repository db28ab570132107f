import pytest

from tests.command import moves
from tuneprof.journal import state

PROFILE = "[sysctl]\nvm.swappiness = {}\n[disk]\nreadahead = 256"


def test_confirm_within_needs_a_daemon(tuneprof):
    assert "no daemon" in tuneprof.error("apply", "jvm", "--confirm-within", "1m")


def test_an_unconfirmed_apply_blocks_others_and_then_reverts(
    tuneprof, host, job, daemon_runs, monkeypatch
):
    tuneprof.apply(PROFILE.format(1))
    before = host.state()
    tuneprof("apply", "jvm", "--confirm-within", "60s")
    assert 50 < tuneprof("status")["confirm_within"] <= 60
    assert "confirm" in tuneprof.error("set", "vm.swappiness=3")
    assert job("expire")["changes"] == []
    late = state.boot_clock() + 61
    monkeypatch.setattr(state, "boot_clock", lambda: late)
    assert "nothing is waiting" in tuneprof.error("confirm")
    assert (host.state(), tuneprof("status")["profiles"]) == (before, ["p"])


@pytest.mark.parametrize(("confirmed", "swappiness"), [(True, "2"), (False, "1")])
def test_a_reboot_keeps_only_what_was_confirmed(tuneprof, host, daemon_runs, confirmed, swappiness):
    pristine = host.state()
    tuneprof.apply(PROFILE.format(1))
    tuneprof.apply(PROFILE.format(2), "--confirm-within", "1h")
    if confirmed:
        tuneprof("confirm")
    host.reboot(pristine)
    tuneprof("boot")
    assert host["vm.swappiness"] == swappiness


def test_an_apply_that_changed_nothing_reverts_nothing(tuneprof, host, daemon_runs):
    tuneprof.apply(PROFILE.format(1))
    tuneprof("apply", "--confirm-within", "1h")
    assert 3000 < tuneprof("status")["confirm_within"] <= 3600
    host.reboot({})
    assert tuneprof("boot")["profiles"] == ["p"]


def test_a_timed_revert_leaves_someone_elses_value(tuneprof, host, job, daemon_runs, monkeypatch):
    text = "[sysctl]\nvm.swappiness = {0}\nvm.vfs_cache_pressure = {0}"
    tuneprof.apply(text.format(1))
    tuneprof.apply(text.format(2), "--confirm-within", "60s")
    host["vm.swappiness"] = 33
    late = state.boot_clock() + 61
    monkeypatch.setattr(state, "boot_clock", lambda: late)
    assert moves(job("expire")) == {"vm.vfs_cache_pressure": ("2", "1")}
    assert (host["vm.swappiness"], tuneprof("status")["confirm_within"]) == ("33", None)
