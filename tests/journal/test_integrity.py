"""A journal that opens, and is wrong."""

import contextlib
import json
import random
import shutil
import sqlite3

import pytest

from tuneprof import paths
from tuneprof.errors import JournalError
from tuneprof.host import open_host
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.journal import encoding, store

ONE = "[sysctl]\nvm.swappiness = 1"


def edit_state(host, edit):
    with contextlib.closing(sqlite3.connect(host.path(paths.JOURNAL))) as database, database:
        (body,) = database.execute("SELECT body FROM state").fetchone()
        assert edit(body) != body
        database.execute("UPDATE state SET body = ?", (edit(body),))


def test_one_flipped_bit_in_the_state_is_noticed_and_mended(tuneprof, host):
    tuneprof.apply(ONE)
    edit_state(host, lambda body: body.replace("sysctl:vm.swappiness", "sysctl:vm.swappinesr"))
    assert "checksum" in tuneprof.error("off", exits=5)
    tuneprof("repair-journal")
    tuneprof("off")
    assert host["vm.swappiness"] == "60"


def test_no_bit_of_a_stored_state_can_flip_unnoticed(tuneprof, host):
    tuneprof.apply(ONE)
    data = host.path(paths.PRIVATE_COPY).read_bytes()
    assert encoding.from_json(data, "f").records
    ends = [*range(24 * 8), *range((len(data) - 24) * 8, len(data) * 8)]
    for bit in ends + random.Random(1).sample(range(len(data) * 8), 500):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(JournalError, match="damaged"):
            encoding.from_json(bytes(flipped), "f")


def test_an_older_journal_beside_a_newer_copy_is_noticed_and_mended(tuneprof, host, tmp_path):
    original = host.state()
    tuneprof.apply(ONE)
    shutil.copy(host.path(paths.JOURNAL), tmp_path / "backup")
    tuneprof("set", "vm.vfs_cache_pressure=50")
    shutil.copy(tmp_path / "backup", host.path(paths.JOURNAL))
    for command in ("verify", "off"):
        assert "is older than" in tuneprof.error(command, exits=5)
    tuneprof("repair-journal")
    tuneprof("off")
    assert host.state() == original


def test_a_full_disk_is_not_taken_for_damage(tuneprof, host, monkeypatch):
    tuneprof.apply(ONE)
    connect = sqlite3.connect

    def with_no_room(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 1")
        return database

    monkeypatch.setattr(sqlite3, "connect", with_no_room)
    message = tuneprof.apply(f"{ONE}0  # {'x' * 60000}", exits=3)["error"]["message"]
    assert "is unusable: database or disk is full" in message


@pytest.mark.parametrize(
    ("words", "exits"),
    [(("set", "vm.swappiness=7"), 0), (("set", "vm.swappiness=8"), 3), (("confirm",), 0)],
)
def test_a_journal_that_has_lost_one_save_of_any_kind_is_noticed(
    tuneprof, host, kernel, daemon_runs, tmp_path, words, exits
):
    kernel.refused.add(("swappiness", "8"))
    tuneprof.apply(ONE, *["--confirm-within", "1h"] * ("confirm" in words))
    shutil.copy(host.path(paths.JOURNAL), tmp_path / "backup")
    tuneprof(*words, exits=exits)
    shutil.copy(tmp_path / "backup", host.path(paths.JOURNAL))
    assert "is older than" in tuneprof.error("off", exits=5)


def test_a_copy_that_lags_behind_the_journal_is_no_damage(tuneprof, host):
    tuneprof.apply(ONE)
    earlier = host.path(PUBLISHED).read_bytes()
    tuneprof("set", "vm.vfs_cache_pressure=50")
    host.path(PUBLISHED).write_bytes(earlier)
    tuneprof("off")
    assert host["vm.vfs_cache_pressure"] == "100"


@pytest.mark.parametrize("tuning", [("set", "vm.swappiness=1"), ("apply", "jvm")])
def test_a_lost_journal_is_reported_whatever_is_in_force(tuneprof, host, tuning):
    assert tuneprof(*tuning)["warnings"] == []
    host.path(paths.JOURNAL).unlink()
    assert "the journal is new" in str(tuneprof("off")["warnings"])
    assert host["vm.swappiness"] == "60"


def test_a_state_says_which_format_it_has(tuneprof, host):
    tuneprof.apply(ONE)
    with contextlib.closing(sqlite3.connect(host.path(paths.JOURNAL))) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
    assert (json.loads(host.path(PUBLISHED).read_text())["format"], version) == (4, 5)


def test_history_does_not_answer_from_a_journal_that_is_out_of_date(tuneprof, host):
    tuneprof("set", "vm.swappiness=1")
    old = host.path(paths.JOURNAL).read_bytes()
    tuneprof("set", "vm.swappiness=2")
    host.path(paths.JOURNAL).write_bytes(old)
    assert "it is older than" in tuneprof("history", exits=5)["error"]["message"]


def test_a_repaired_journal_knows_from_then_on_what_is_in_force(tuneprof, host):
    tuneprof("set", "vm.swappiness=1")
    host[paths.JOURNAL] = "damage" * 100
    tuneprof("repair-journal")
    with store.reading(open_host(str(host.root))) as journal:
        assert len(journal.periods.of_kind("tuning")) == 1
