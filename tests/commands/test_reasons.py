import pytest

from tuneprof import api
from tuneprof.host import users

SWAP = "[sysctl]\nvm.swappiness = 1"


@pytest.fixture(autouse=True)
def behind_sudo(monkeypatch):
    monkeypatch.setenv("SUDO_USER", "alice")
    monkeypatch.setattr(users, "login_uid", lambda process: None)


def reasons(tuneprof):
    return [each["reason"] for each in tuneprof("history")["transactions"]]


def test_every_writing_command_records_its_reason(tuneprof, host):
    tuneprof.apply(SWAP, "-m", "one")
    tuneprof("set", "vm.swappiness=2", "-m", "two")
    tuneprof("unset", "vm.swappiness", "--message", "three")
    host["vm.swappiness"] = 9
    tuneprof("repair", "-m", "four")
    tuneprof("rollback", "vm.swappiness", "--force", "-m", "five")
    api.off(root=host.root, message="six")
    assert reasons(tuneprof) == "one two three four five six".split()


def test_history_status_and_explain_show_it_with_the_user(tuneprof, host):
    tuneprof.apply(SWAP, "-m", "CHG-1")
    host.profile("more", "[sysctl]\nvm.vfs_cache_pressure = 50")
    tuneprof("apply", "--add", "more", "-m", "CHG-2")
    tuneprof("set", "net.core.somaxconn=9000", "-m", "CHG-3")
    assert "reason: CHG-1" in tuneprof.text("history").out
    shown = tuneprof.text("status").out
    assert "CHG-2 (alice as " in shown and "CHG-3 (alice as " in shown
    for number, name in enumerate(("vm.swappiness", "vm.vfs_cache_pressure", "net.core.somaxconn")):
        assert f"reason: CHG-{number + 1} (alice as " in tuneprof.text("explain", name).out


def test_a_reason_does_not_outlive_what_it_was_given_for(tuneprof):
    tuneprof.apply(SWAP, "-m", "old")
    tuneprof("set", "sda:readahead=8", "-m", "kept")
    assert tuneprof("set", "sda:readahead=8")["transaction"] is None
    tuneprof.apply("[sysctl]\nvm.swappiness = 2")
    status = tuneprof("status")
    assert (status["reason"], status["overrides"][0]["reason"]) == ("", "kept")
    assert tuneprof("explain", "vm.swappiness")["settings"][0]["reason"] == ""
    assert tuneprof("set", "sda:readahead=16")["overrides"][0]["reason"] == ""


def test_a_confirmation_adds_its_reason_to_the_apply(tuneprof, daemon_runs):
    tuneprof.apply(SWAP, "--confirm-within", "1h", "-m", "try it")
    tuneprof("confirm", "-m", "looks good")
    assert reasons(tuneprof)[0].startswith("try it; confirmed by alice")
    assert reasons(tuneprof)[0].endswith(": looks good")


def test_the_login_user_counts_where_su_has_lost_sudos(monkeypatch):
    monkeypatch.delenv("SUDO_USER")
    monkeypatch.setattr(users, "login_uid", lambda process: 54321)
    assert users.own().startswith("54321 as ")


@pytest.mark.parametrize("text", ["", "  ", "x" * 1001])
def test_a_bad_reason_writes_nothing(tuneprof, host, text):
    assert "a reason takes" in tuneprof.error("set", "vm.swappiness=2", "-m", text)
    assert host["vm.swappiness"] == "60"


def test_a_reason_stays_text(tuneprof):
    tuneprof.apply(SWAP, "-m", "'); DROP TABLE changes;--\n\x1b[2J \udce9")
    assert reasons(tuneprof) == ["'); DROP TABLE changes;-- \x1b[2J \udce9"]
    assert "\x1b" not in tuneprof.text("history").out + tuneprof.text("status").out
