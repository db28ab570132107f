import fcntl
import json
import sqlite3

from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.journal import store


def test_the_journal_is_private_and_the_state_is_public(tuneprof, host):
    host.profile("secret", "[variables]\npassword = hunter2")
    host.path("/etc/tuneprof/profiles/secret.conf").chmod(0o600)
    tuneprof("apply", "jvm", "secret")
    modes = [
        host.path(path).stat().st_mode & 0o777 for path in (store.JOURNAL, store.LOCK, PUBLISHED)
    ]
    assert modes == [0o600, 0o600, 0o644]
    published = host.path(PUBLISHED).read_text()
    assert "hunter2" not in published
    assert json.loads(published)["withheld"]


def test_a_held_lock_is_busy(tuneprof, host, monkeypatch):
    tuneprof("apply", "jvm")
    monkeypatch.setattr(store, "LOCK_WAIT", 0.1)
    with host.path(store.LOCK).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert tuneprof("off", exits=5)["error"]["code"] == "busy"
        tuneprof("verify")


def test_an_unusable_journal_stops_all_writing(tuneprof, host):
    tuneprof("apply", "jvm")
    tuned = host.state()
    assert host["vm.swappiness"] == "1"
    database = sqlite3.connect(host.path(store.JOURNAL))
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "newer" in tuneprof.error("off", exits=5)
    host.path(store.JOURNAL).write_bytes(b"not a database" * 100)
    assert "journal.db" in tuneprof.error("apply", "postgresql", exits=5)
    assert host.state() == tuned
