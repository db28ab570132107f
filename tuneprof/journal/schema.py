"""The journal's tables, and the way from each format to the next."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

from tuneprof.journal import state as states
from tuneprof.journal.history import CHANGE, UNDO

_FORMAT_1 = f"""
CREATE TABLE state (only INTEGER PRIMARY KEY CHECK (only = 1), body TEXT NOT NULL);
CREATE TABLE transactions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time TEXT NOT NULL, user TEXT NOT NULL, command TEXT NOT NULL, state TEXT NOT NULL,
    boot_id TEXT NOT NULL, process TEXT NOT NULL,
    intent TEXT,    -- until the outcome is known: every value that may be overwritten
    previous TEXT   -- the layers and overrides that it replaced, while it can be undone
);
CREATE INDEX unfinished ON transactions (id) WHERE intent IS NOT NULL;
CREATE INDEX undoable ON transactions (id) WHERE previous IS NOT NULL;
CREATE TABLE changes (
    setting TEXT NOT NULL, name TEXT NOT NULL, before TEXT, after TEXT, source TEXT NOT NULL,
    before_text TEXT NOT NULL, after_text TEXT NOT NULL, kind TEXT NOT NULL, state TEXT NOT NULL,
    id INTEGER PRIMARY KEY AUTOINCREMENT, txn INTEGER NOT NULL REFERENCES transactions,
    asked TEXT, note TEXT NOT NULL, hard_to_undo INTEGER NOT NULL, side_effects TEXT,
    undoes INTEGER, previous TEXT
);
CREATE INDEX by_transaction ON changes (txn);
CREATE INDEX by_setting ON changes (setting, id);
CREATE INDEX standing ON changes (id) WHERE kind = '{CHANGE}' AND state = 'applied';
"""
_FORMAT_2 = """
CREATE TABLE tunings (
    txn INTEGER PRIMARY KEY,  -- one that changed the layers or the overrides
    body TEXT                 -- those in force after it; NULL if they are not known
)
"""
_FORMAT_3 = "ALTER TABLE transactions ADD COLUMN reason TEXT NOT NULL DEFAULT ''"


def upgrade(db: sqlite3.Connection, version: int, path: str) -> None:
    """To the present format, in the caller's transaction. Version 0 is an empty file."""
    if version < 1:
        for statement in _FORMAT_1.split(";\n"):
            db.execute(statement)
    if version < 2:
        db.execute(_FORMAT_2)
        row = db.execute("SELECT body FROM state").fetchone()
        state = states.from_json(row[0].encode(), path) if row else states.empty_state()
        db.execute("UPDATE state SET body = ?", (states.to_json(state),))
        db.executemany("INSERT INTO tunings VALUES (?, ?)", list(_tunings(db, state.tuning)))
        _keep_only_replaced_layers(db, state.tuning)
    if version < 3:
        db.execute(_FORMAT_3)
    db.execute(f"PRAGMA user_version = {states.FORMAT}")


def _tunings(db: sqlite3.Connection, now: states.Tuning) -> Iterator[tuple[int, str | None]]:
    """Walks back from the present, as far as format 1 says what each transaction replaced.

    It did not say that of an undo. The overrides that one touched are in doubt until an earlier
    transaction names them, and all is in doubt between a transaction and its own undoing.
    """
    layers: Any = now.layers
    overrides: dict[str, Any] = dict(now.overrides)
    doubted: set[str] = set()
    undoings = 0
    query = "SELECT id, command, state, previous FROM transactions ORDER BY id DESC"
    for id, command, state, previous in db.execute(query).fetchall():
        if state not in ("done", "partial", "undone"):
            continue
        rows = db.execute("SELECT setting, kind FROM changes WHERE txn = ?", (id,)).fetchall()
        replaced = previous and json.loads(previous)
        for setting, _ in rows if replaced else ():
            if setting in doubted and setting not in replaced["overrides"]:
                doubted.remove(setting)  # or this transaction would have listed its override
                overrides.pop(setting, None)
        is_undoing = command in ("rollback --transaction", "revert (not confirmed)")
        is_rollback = command.startswith("rollback") and not is_undoing
        if not (replaced or is_undoing or is_rollback or state == "undone"):
            continue
        yield id, None if doubted or undoings else json.dumps([layers, overrides])
        undoings += is_undoing - (state == "undone")
        if is_rollback:
            doubted |= {setting for setting, kind in rows if kind == UNDO} or {""}
        elif replaced:
            layers = replaced["layers"]
            overrides = {k: row for k, row in (overrides | replaced["overrides"]).items() if row}
            doubted -= replaced["overrides"].keys()
    count, newest = db.execute("SELECT count(*), max(id) FROM transactions").fetchone()
    # Pruning begins by forgetting what old transactions replaced.
    is_whole = count == (newest or 0) and count <= 1000 and not (doubted or undoings)
    yield 0, json.dumps([layers, overrides]) if is_whole else None


def _keep_only_replaced_layers(db: sqlite3.Connection, now: states.Tuning) -> None:
    """Format 1 kept the earlier layers even of a transaction that left them as they were."""
    after = now.layers
    query = "SELECT id, previous FROM transactions WHERE previous IS NOT NULL ORDER BY id DESC"
    for id, text in db.execute(query).fetchall():
        previous = json.loads(text)
        before = states.layers_from_json(previous["layers"])
        if before == after:
            del previous["layers"]
            db.execute(
                "UPDATE transactions SET previous = ? WHERE id = ?", (json.dumps(previous), id)
            )
        after = before
