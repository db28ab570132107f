"""What the upgrade from format 1 can tell of the tuning after each transaction."""

import json
import sqlite3

import pytest

from tuneprof.journal import schema
from tuneprof.journal.history import CHANGE, UNDO

FORMAT_1 = """
CREATE TABLE state (only INTEGER PRIMARY KEY, body);
CREATE TABLE transactions (
    id INTEGER PRIMARY KEY, time, user, command, state, boot_id, process, intent, previous
);
CREATE TABLE changes (
    setting, name, before, after, source, before_text, after_text, kind, state,
    id INTEGER PRIMARY KEY, txn, asked, note, hard_to_undo, side_effects, undoes, previous
);
"""
SET = ("set", "done", {"layers": None, "overrides": {}}, [])
UNDONE = ("set", "undone", None, [])
UNDOING = ("rollback --transaction", "done", None, [])
ROLLBACK = ("rollback 1", "done", None, [("sysctl:a", UNDO)])


def known(*transactions, pruned=0):
    """The numbers after which the tuning is known. 0 stands for the time before them all."""
    db = sqlite3.connect(":memory:")
    db.executescript(FORMAT_1)
    for id, (command, state, previous, changes) in enumerate(transactions, 1 + pruned):
        row = (id, command, state, previous and json.dumps(previous))
        db.execute("INSERT INTO transactions VALUES (?, '', '', ?, ?, '', '', NULL, ?)", row)
        db.executemany(
            "INSERT INTO changes VALUES"
            " (?, '', '', '', '', '', '', ?, '', NULL, ?, '', '', 0, NULL, NULL, NULL)",
            [(*change, id) for change in changes],
        )
    schema.upgrade(db, 1, "journal.db")
    found = [id for (id,) in db.execute("SELECT txn FROM tunings WHERE body NOT NULL ORDER BY 1")]
    db.close()
    return found


@pytest.mark.parametrize(
    ("transactions", "expected"),
    [
        ([], [0]),
        ([SET, SET], [0, 1, 2]),
        ([SET, ("set", "failed", *SET[2:]), ("boot", "done", None, [])], [0, 1]),
        ([SET, UNDONE, SET, UNDOING], [0, 1, 4]),
        ([SET, UNDONE, UNDONE, UNDOING, UNDOING], [0, 1, 5]),
        ([SET, UNDONE, ("revert (not confirmed)", *UNDOING[1:])], [0, 1, 3]),
        ([SET, UNDOING], [2]),
        ([SET, ROLLBACK], [2]),
        ([SET, (*ROLLBACK[:3], [])], [2]),
        ([SET, (*SET[:3], [("sysctl:a", CHANGE)]), ROLLBACK], [0, 1, 2, 3]),
        ([SET, (*SET[:3], [("sysctl:b", CHANGE)]), ROLLBACK], [3]),
        (
            [SET, ("set", "done", {"layers": None, "overrides": {"sysctl:a": None}}, []), ROLLBACK],
            [0, 1, 3],
        ),
        (
            [
                (*SET[:3], [("sysctl:a", CHANGE)]),
                (*ROLLBACK[:3], [("sysctl:a", UNDO), ("sysctl:b", CHANGE)]),
            ],
            [0, 1, 2],
        ),
    ],
)
def test_a_tuning_is_given_only_where_no_undo_has_put_it_in_doubt(transactions, expected):
    assert known(*transactions) == expected


@pytest.mark.parametrize(
    ("count", "pruned", "is_known"), [(1000, 0, True), (1001, 0, False), (3, 1, False)]
)
def test_the_beginning_is_unknown_once_pruning_may_have_begun(count, pruned, is_known):
    assert (0 in known(*[SET] * count, pruned=pruned)) == is_known
