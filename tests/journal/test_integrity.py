"""A journal that opens, and is wrong."""

import contextlib
import random
import shutil
import sqlite3

import pytest

from tuneprof.errors import JournalError
from tuneprof.journal import state, store

ONE = "[sysctl]\nvm.swappiness = 1"


def edit_state(host, edit):
    with contextlib.closing(sqlite3.connect(host.path(store.JOURNAL))) as database, database:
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
    data = host.path(store.PRIVATE_COPY).read_bytes()
    assert state.from_json(data, "f").records
    ends = [*range(24 * 8), *range((len(data) - 24) * 8, len(data) * 8)]
    for bit in ends + random.Random(1).sample(range(len(data) * 8), 500):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(JournalError, match="damaged"):
            state.from_json(bytes(flipped), "f")


def test_an_older_journal_beside_a_newer_copy_is_noticed_and_mended(tuneprof, host, tmp_path):
    original = host.state()
    tuneprof.apply(ONE)
    shutil.copy(host.path(store.JOURNAL), tmp_path / "backup")
    tuneprof("set", "vm.vfs_cache_pressure=50")
    shutil.copy(tmp_path / "backup", host.path(store.JOURNAL))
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
