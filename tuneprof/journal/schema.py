"""The journal's tables."""

from __future__ import annotations

import sqlite3

from tuneprof.journal import TABLES_FORMAT
from tuneprof.journal.history import CHANGE

_PERIODS = """
CREATE TABLE periods (  -- what an audit is made from; see periods.py
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL,
    began INTEGER NOT NULL, ended INTEGER, detail TEXT NOT NULL
);
CREATE INDEX by_end ON periods (kind, ended);
CREATE TABLE digests (text TEXT NOT NULL, digest TEXT NOT NULL)"""
_TABLES = f"""
CREATE TABLE state (only INTEGER PRIMARY KEY CHECK (only = 1), body TEXT NOT NULL);
CREATE TABLE transactions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time TEXT NOT NULL, user TEXT NOT NULL, command TEXT NOT NULL, state TEXT NOT NULL,
    boot_id TEXT NOT NULL, process TEXT NOT NULL,
    intent TEXT,    -- until the outcome is known: every value that may be overwritten
    previous TEXT,  -- the layers and overrides that it replaced, while it can be undone
    reason TEXT NOT NULL DEFAULT '', kind TEXT NOT NULL DEFAULT '',
    undoes INTEGER  -- the transaction that it has undone
);
CREATE INDEX unfinished ON transactions (id) WHERE intent IS NOT NULL;
CREATE INDEX undoable ON transactions (id) WHERE previous IS NOT NULL;
CREATE TABLE changes (
    setting TEXT NOT NULL, name TEXT NOT NULL, before TEXT, after TEXT, source TEXT NOT NULL,
    before_text TEXT NOT NULL, after_text TEXT NOT NULL, kind TEXT NOT NULL, state TEXT NOT NULL,
    id INTEGER PRIMARY KEY AUTOINCREMENT, txn INTEGER NOT NULL REFERENCES transactions,
    asked TEXT, note TEXT NOT NULL, hard_to_undo INTEGER NOT NULL, side_effects TEXT,
    undoes INTEGER, previous TEXT, layer TEXT NOT NULL DEFAULT ''
);
CREATE INDEX by_transaction ON changes (txn);
CREATE INDEX by_setting ON changes (setting, id);
CREATE INDEX standing ON changes (id) WHERE kind = '{CHANGE}' AND state = 'applied';
CREATE TABLE tunings (
    txn INTEGER PRIMARY KEY,  -- one that changed the layers, the overrides or the rulings
    body TEXT                 -- those in force after it; NULL if they are not known
);
INSERT INTO tunings VALUES (0, '{{"tuning":{{"layers":[],"overrides":{{}}}}}}')
"""


def upgrade(db: sqlite3.Connection, version: int, path: str) -> None:
    """Bring the tables to the present format, in the caller's transaction. Version 0 is empty."""
    if version == 0:
        for statement in _TABLES.split(";\n"):
            db.execute(statement)
    elif version == 4:  # Its table of that name was of another shape, and always empty.
        db.execute("DROP TABLE periods")
    else:
        from tuneprof.journal import encoding, migration

        row = db.execute("SELECT body FROM state").fetchone()
        old = encoding.checked_fields(row[0].encode(), path) if row else {}
        migration.journal(db, version, old)
        if row:
            state = encoding.from_json(row[0].encode(), path)
            db.execute("UPDATE state SET body = ?", (encoding.to_json(state),))
    for statement in _PERIODS.split(";\n"):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {TABLES_FORMAT}")
