"""A damaged or lost journal, vanishing devices, a long history, and stored formats."""

import shutil
import sqlite3
import tarfile
from pathlib import Path

import pytest

from tests.command import moves
from tuneprof.journal import retention, store

FIXTURES = Path(__file__).parent / "fixtures"


def garbage(path):
    path.write_bytes(b"not a database" * 500)


def torn(path):
    path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xff"))


def bad_state(path):
    with sqlite3.connect(path) as database:
        database.execute("UPDATE state SET body = '{'")
    database.close()


@pytest.mark.parametrize("damage", [garbage, torn, bad_state])
def test_a_damaged_journal_is_kept_aside_and_no_original_is_lost(damage, tuneprof, host):
    host.path("vm.swappiness").chmod(0o600)  # so that the published copy lacks its original
    original = host.state()
    tuneprof("apply", "postgresql")
    damage(host.path(store.JOURNAL))
    damaged, tuned = host.path(store.JOURNAL).read_bytes(), host.state()
    for command in ("status", "off"):
        assert "repair-journal" in tuneprof.error(command, exits=5)
    repaired = tuneprof("repair-journal")
    assert (repaired["profiles"], host.state()) == (["postgresql"], tuned)
    assert Path(repaired["kept_aside"][-1]).read_bytes() == damaged
    assert "Nothing is damaged" in tuneprof.text("repair-journal").out
    tuneprof("off")
    assert host.state() == original


@pytest.mark.parametrize("lose", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_lost_journal_does_not_make_tuned_values_the_originals(lose, tuneprof, host):
    original = host.state()
    tuneprof("apply", "postgresql")
    lose(host.path(store.JOURNAL))
    assert "the journal is new" in tuneprof.text("apply", "jvm").err
    tuneprof("off")
    assert host.state() == original


def test_boot_goes_on_from_a_damaged_journal(tuneprof, host):
    original = host.state()
    tuneprof("apply", "postgresql")
    garbage(host.path(store.JOURNAL))
    host.reboot(original)
    assert ".damaged-" in tuneprof.text("boot").err
    assert host["vm.swappiness"] == "1"


def test_a_newer_journal_is_not_taken_for_damaged(tuneprof, host):
    tuneprof("apply", "jvm")
    database = sqlite3.connect(host.path(store.JOURNAL))
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "newer" in tuneprof.error("repair-journal", exits=5)


def test_a_device_that_vanishes_in_the_middle_of_an_apply(tuneprof, host, kernel):
    def vanish():
        kernel.before_write = lambda: None
        shutil.rmtree(host.path("/sys/block/sda").resolve())
        host.unplug("sda")

    kernel.before_write = vanish
    done = tuneprof.apply("[disk]\nreadahead = 16\nelevator = mq-deadline")
    states = {each["name"]: each["state"] for each in done["changes"]}
    assert (states["sda:readahead"], states["nvme0n1:readahead"]) == ("skipped", "applied")
    assert set(moves(tuneprof("off"))) == {"nvme0n1:readahead", "nvme0n1:elevator"}


def test_the_history_is_bounded_and_undo_still_works(tuneprof, host, monkeypatch):
    for name in (
        "KEPT_CHANGES",
        "KEPT_TRANSACTIONS",
        "UNDOABLE_TRANSACTIONS",
        "EVERY_TRANSACTIONS",
    ):
        monkeypatch.setattr(retention, name, 4)
    original = host.state()
    for value in range(1, 25):
        tuneprof.apply(f"[sysctl]\nvm.vfs_cache_pressure = 50\nvm.swappiness = {value}")
    history = tuneprof("history")
    assert [each["after"] for each in history["changes"]] == ["50", "21", "22", "23", "24"]
    assert len(history["transactions"]) == 5
    for _ in range(12):  # repairs do not push out what can be rolled back
        host["vm.swappiness"] = 99
        tuneprof("apply")
    assert moves(tuneprof("rollback", "--transaction", "24")) == {"vm.swappiness": ("24", "23")}
    assert "pruned" in tuneprof.error("show", "--transaction", "1")
    assert moves(tuneprof("rollback")) == {"vm.swappiness": ("23", "22")}
    assert moves(tuneprof("rollback", "vm.vfs_cache_pressure")) == {
        "vm.vfs_cache_pressure": ("50", "100")
    }
    tuneprof("off")
    assert host.state() == original


def test_a_snapshot_and_a_journal_of_format_1_open_whole(tuneprof, host):
    """The fixture is never made again: a later format gets one of its own."""
    shutil.rmtree(host.root)
    with tarfile.open(FIXTURES / "format-1.tar.gz") as archive:
        archive.extractall(host.root, filter="tar")
    status = tuneprof("status")
    assert (status["profiles"], status["variables"]) == (["orders"], {"shared_memory": "1G"})
    assert [each["name"] for each in status["overrides"]] == [
        "vm.vfs_cache_pressure",
        "sda:elevator",
    ]
    assert "interrupted" in status["unfinished"]
    assert [each["state"] for each in tuneprof("history")["transactions"]] == ["done"] * 3 + [
        "unfinished"
    ]
    assert moves(tuneprof("rollback")) == {"vm.vfs_cache_pressure": ("50", "100")}
    tuneprof("verify")
    assert tuneprof("rollback", "--transaction")["profiles"] == ["orders"]
    tuneprof("off")
    assert [host[name] for name in ("vm.swappiness", "vm.nr_hugepages", "vm.min_free_kbytes")] == [
        "60",
        "0",
        "90112",
    ]
