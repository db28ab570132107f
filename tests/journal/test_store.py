import contextlib
import fcntl
import json
import pwd
import sqlite3
import time
from types import SimpleNamespace

import pytest

from tests.command import moves
from tuneprof import paths
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.journal import encoding, store


def test_the_journal_is_private_and_the_state_is_public(tuneprof, host):
    host.profile("secret", "[variables]\npassword = hunter2")
    host.path("/etc/tuneprof/profiles/secret.conf").chmod(0o600)
    tuneprof("apply", "jvm", "secret")
    modes = [
        host.path(path).stat().st_mode & 0o777 for path in (paths.JOURNAL, paths.LOCK, PUBLISHED)
    ]
    assert modes == [0o600, 0o600, 0o644]
    published = host.path(PUBLISHED).read_text()
    assert "hunter2" not in published
    assert json.loads(published)["withheld"]


@pytest.mark.parametrize("how", [fcntl.LOCK_EX, fcntl.LOCK_SH])
def test_a_held_lock_is_busy(tuneprof, host, monkeypatch, how):
    tuneprof("apply", "jvm")
    monkeypatch.setattr(store, "LOCK_WAIT", 0.1)
    with host.path(paths.LOCK).open() as lock:
        fcntl.flock(lock, how)
        assert tuneprof("off", exits=5)["error"]["code"] == "busy"
        tuneprof("verify")


def test_an_unusable_journal_stops_all_writing(tuneprof, host):
    tuneprof("apply", "jvm")
    tuned = host.state()
    assert host["vm.swappiness"] == "1"
    database = sqlite3.connect(host.path(paths.JOURNAL))
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "newer" in tuneprof.error("off", exits=5)
    host.path(paths.JOURNAL).write_bytes(b"not a database" * 100)
    assert "journal.db" in tuneprof.error("apply", "postgresql", exits=5)
    assert host.state() == tuned


def test_a_command_waits_for_the_lock(tuneprof, host, monkeypatch):
    tuneprof("apply", "jvm")
    with host.path(paths.LOCK).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        monkeypatch.setattr(time, "sleep", lambda seconds: fcntl.flock(lock, fcntl.LOCK_UN))
        tuneprof("off")
    assert host["vm.swappiness"] == "60"


def test_a_private_value_is_in_no_file_that_others_can_read(tuneprof, host):
    host["net.ipv4.tcp_fastopen_key"] = "old-secret"
    host.path("net.ipv4.tcp_fastopen_key").chmod(0o600)
    tuneprof("set", "net.ipv4.tcp_fastopen_key=new-secret")
    holders = [path for path in host.path(paths.STATE).iterdir() if b"-secret" in path.read_bytes()]
    assert {path: path.stat().st_mode & 0o777 for path in holders} == {
        host.path(paths.JOURNAL): 0o600,
        host.path(paths.PRIVATE_COPY): 0o600,
    }
    tuneprof("off")
    assert not host.path(paths.PRIVATE_COPY).exists()


@pytest.mark.parametrize(
    "words", ["apply postgresql", "set vm.swappiness=5", "rollback", "off", "repair-journal"]
)
def test_only_root_may_write(tuneprof, host, monkeypatch, words):
    tuneprof("apply", "jvm")
    before = host.state(), host.path(paths.JOURNAL).read_bytes()
    monkeypatch.setattr(SnapshotHost, "is_privileged", False)
    assert "only root" in tuneprof.error(*words.split(), exits=5)
    assert (host.state(), host.path(paths.JOURNAL).read_bytes()) == before
    tuneprof("verify")


def test_another_user_goes_by_the_published_state(tuneprof, host, as_a_user):
    host.profile("p", "[sysctl]\nvm.swappiness = 1")
    host.path("/etc/tuneprof/profiles/p.conf").chmod(0o600)
    tuneprof("apply", "p")
    as_a_user()
    host["vm.swappiness"] = 33
    found = tuneprof("verify", exits=1)
    setting, layers = found["settings"]
    assert (setting["wanted"], setting["found"], layers["status"]) == ("1", "33", "error")
    assert "as last applied" in found["warnings"][0]["message"]
    assert "only root may read the journal" in tuneprof.error("history", exits=5)
    assert "only root may read" in tuneprof.error("plan", exits=5)


def test_a_state_folder_that_cannot_be_made_stops_all_writing(tuneprof, host):
    host[paths.STATE] = "a file"
    assert "cannot write in" in tuneprof.error("set", "vm.swappiness=1", exits=5)
    assert host["vm.swappiness"] == "60"


def test_a_state_that_cannot_be_published_is_only_a_warning(tuneprof, host):
    tuneprof("set", "vm.swappiness=1")
    host.path(PUBLISHED).unlink()
    host.path(PUBLISHED).mkdir()
    (warning,) = tuneprof("set", "vm.swappiness=2")["warnings"]
    assert "other users will see an old status" in warning["message"]
    assert moves(tuneprof("off")) == {"vm.swappiness": ("2", "60")}


def test_a_journal_that_another_program_has_locked_is_busy(tuneprof, host, monkeypatch):
    tuneprof("set", "vm.swappiness=1")
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k | {"timeout": 0}))
    with contextlib.closing(connect(host.path(paths.JOURNAL))) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert tuneprof("off", exits=5)["error"]["code"] == "busy"
    assert tuneprof("repair-journal")["kept_aside"] == []


def test_the_daemon_is_woken_once_a_change_is_settled(tuneprof, host, monkeypatch):
    seen = []
    monkeypatch.setattr(SnapshotHost, "wake_daemon", lambda _: seen.append(host["vm.swappiness"]))
    tuneprof("set", "vm.swappiness=1")
    tuneprof("verify")
    assert seen == ["1"]


@pytest.mark.parametrize(("behind", "user"), [("ann", "ann as me"), ("me", "me"), ("", "me")])
def test_the_journal_says_who_did_it(tuneprof, monkeypatch, behind, user):
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: SimpleNamespace(pw_name="me"))
    monkeypatch.setenv("SUDO_USER", behind)
    tuneprof("set", "vm.swappiness=1")
    assert tuneprof("history")["transactions"][0]["user"] == user


def test_the_wait_for_the_lock_ends_after_half_a_minute(tuneprof, host, monkeypatch):
    tuneprof("apply", "jvm")
    clock = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[-1])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock[-1] + 1))
    with host.path(paths.LOCK).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "over 30 s" in tuneprof.error("off", exits=5)
    assert clock[-1] == 1031


def test_the_journal_and_its_copies_share_one_encoding_of_the_records(tuneprof, host, monkeypatch):
    encoded, encode = [], encoding._named_record
    monkeypatch.setattr(encoding, "_named_record", lambda row: encoded.append(row) or encode(row))
    host.profile("p", "[sysctl]\nvm.swappiness = 37")
    tuneprof("apply", "p")
    assert [record.read_back for record in encoded] == ["37"]
