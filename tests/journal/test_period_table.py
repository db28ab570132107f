import contextlib
import hashlib

import pytest

from tuneprof.errors import DamagedJournalError
from tuneprof.journal import timeline_pruning
from tuneprof.journal.database import Journal
from tuneprof.journal.periods import BOOT, Period, end_of_boot


def test_a_boots_last_tick_is_one_at_which_something_ran():
    rows = [
        *(("clock", boot * BOOT + 1, boot * BOOT + 1) for boot in range(1, 6)),
        ("drift", BOOT + 50, end_of_boot(BOOT)),
        ("horizon", end_of_boot(BOOT), end_of_boot(BOOT)),
        ("tuning", 2 * BOOT + 60, 3 * BOOT + 70),
        ("command", 3 * BOOT + 5, 3 * BOOT + 9),
        ("exception", 4 * BOOT + 80, None),
    ]
    with contextlib.closing(Journal(":memory:")) as journal:
        periods = [Period(id, kind, "", *ticks, {}) for id, (kind, *ticks) in enumerate(rows, 1)]
        journal.periods.save(periods)
        last = {boot: tick % BOOT for boot, tick in journal.periods.last_ticks().items()}
    assert last == {1: 50, 2: 60, 3: 70, 4: 80, 5: 1}


def period(id, kind="drift", began=10, ended=None):
    return Period(id, kind, f"key {id}", began, ended, {"n": id})


def test_the_ticks_at_the_very_start_and_end_of_a_boot_count(journal):
    ends = [BOOT, end_of_boot(2 * BOOT) - 1]
    journal.periods.save([period(n, "clock", n * BOOT, end) for n, end in enumerate(ends, 1)])
    assert repr(journal.periods.last_ticks()) == repr({1: ends[0], 2: ends[1]})


def test_periods_are_found_by_kind_and_time_oldest_first(journal):
    table = journal.periods
    assert (table.of_kind("drift"), table.newest("drift"), table.next_id()) == ([], None, 1)
    late, early, lasting = period(1, "drift", 30, 40), period(2, "drift", 0, 0), period(3)
    far = period(7, "gap", 900_000 * BOOT, None)
    table.save([late, early, lasting, far])
    assert table.of_kind("drift") == [early, lasting, late]
    assert table.of_kind("gap") == [far]
    assert table.of_kind("drift", 40, 30) == [lasting, late]
    assert table.of_kind("drift", 41) == table.of_kind("drift", 1, 29) == [lasting]
    assert (table.lasting(), table.newest("drift"), table.next_id()) == ([lasting, far], late, 8)


def test_a_period_that_is_not_json_is_damage(connections, journal):
    journal.periods.save([period(1)])
    for damage in ("{", b"{}"):
        connections[-1].execute("UPDATE periods SET detail = ?", (damage,))
        with pytest.raises(DamagedJournalError):
            journal.periods.lasting()


@pytest.mark.parametrize(
    ("stored", "saved", "is_pruned"),
    [
        (2046, [2047], False),
        (2047, [2048], True),
        (2040, [2047, 2048, 2049], True),
        (2048, [2049], False),
        (2048, [2048], False),  # Its end is saved, and it is not new.
        (4095, [4096], True),
    ],
)
def test_each_2048th_new_period_prunes_the_table(journal, stored, saved, is_pruned):
    table, old = journal.periods, period(1, "gap", BOOT, BOOT)
    table.save([period(stored)])
    table.save([old])
    table.save([period(id, began=3 * BOOT // 2) for id in saved])
    assert table.of_kind("gap") == ([] if is_pruned else [old])
    assert len(table.of_kind("horizon")) == is_pruned


def test_pruning_stores_each_summary_in_the_place_of_its_first_period(journal, monkeypatch):
    monkeypatch.setattr(timeline_pruning, "MOST_OF_A_KIND", 3)
    for ids, keys in [(range(2045, 2049), "aaaa"), (range(4093, 4097), "abcd")]:
        rows = [Period(id, "drift", key, id, id, {}) for id, key in zip(ids, keys)]
        journal.periods.save(rows)
        kept = journal.periods.of_kind("drift")
        assert sum(each.detail.get("count", 1) for each in kept) == 4 * (1 + (keys == "abcd"))
        assert kept[-2:] == rows[-2:]


def test_the_last_eight_digests_need_no_hashing(journal, monkeypatch):
    texts = [f"tuning {number}" for number in range(20)]
    expected = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
    for text, digest in zip(texts, expected):
        assert journal.periods.digest(text) == digest
        journal.periods.save([])
    monkeypatch.setattr(hashlib, "sha256", hashlib.md5)
    is_kept = [journal.periods.digest(text) == digest for text, digest in zip(texts, expected)]
    assert is_kept == [False] * 12 + [True] * 8
