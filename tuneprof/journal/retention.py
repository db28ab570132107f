"""Bounds the history. Originals and overrides are in the state, which is never pruned."""

import json
import sqlite3
from collections.abc import Iterable, Sequence

from tuneprof.journal.history import AUTOMATIC, CHANGE

KEPT_CHANGES = 100_000
KEPT_TRANSACTIONS = 10_000
UNDOABLE_TRANSACTIONS = 1_000  # each holds the text of the layers that it replaced
KEPT_DIGESTS = 8  # each holds the text of its layers
EVERY_TRANSACTIONS, EVERY_CHANGES, EVERY_PERIODS = 256, 16_384, 2048
_STANDING = f"kind = '{CHANGE}' AND state = 'applied'"


def is_due(transaction: int, change_ids: Sequence[int]) -> bool:
    return transaction % EVERY_TRANSACTIONS == 0 or any(
        id % EVERY_CHANGES == 0 for id in change_ids
    )


def prune(db: sqlite3.Connection, transaction: int, managed: Iterable[str]) -> None:
    def nth_newest(table: str, condition: str, count: int) -> int:
        query = f"SELECT id FROM {table} WHERE {condition} ORDER BY id DESC LIMIT 1 OFFSET ?"
        return int((db.execute(query, (count,)).fetchone() or [0])[0])

    # Changes that stand are counted apart, so that a flapping device cannot push them out.
    # Each setting's newest stays for `rollback SETTING`, and so does the newest transaction.
    outdated = f"""
        id <= :any AND (id <= :standing OR NOT ({_STANDING})) AND txn != :newest AND NOT (
            state = 'applied'
            AND (kind = '{CHANGE}'
                OR kind = '{AUTOMATIC}' AND setting IN (SELECT value FROM json_each(:managed)))
            AND NOT EXISTS (SELECT 1 FROM changes AS later WHERE later.setting = changes.setting
                AND later.id > changes.id AND later.kind = changes.kind AND later.state = 'applied')
        )"""
    limits = {
        "any": nth_newest("changes", "1", KEPT_CHANGES),
        "standing": nth_newest("changes", _STANDING, KEPT_CHANGES),
        "newest": nth_newest("transactions", "previous IS NOT NULL", 0),
        "managed": json.dumps(list(managed)),
    }
    query = f"SELECT max(txn) FROM changes WHERE {_STANDING} AND {outdated}"
    incomplete = db.execute(query, limits).fetchone()[0] or 0
    db.execute(f"DELETE FROM changes WHERE {outdated}", limits)
    too_old = nth_newest("transactions", "previous IS NOT NULL", UNDOABLE_TRANSACTIONS)
    db.execute(
        "UPDATE transactions SET previous = NULL WHERE previous IS NOT NULL AND id <= ?",
        (max(incomplete, too_old),),
    )
    query = "SELECT txn FROM tunings ORDER BY txn DESC LIMIT 1 OFFSET ?"
    for (outdated_tuning,) in db.execute(query, (UNDOABLE_TRANSACTIONS,)).fetchall():
        db.execute("DELETE FROM tunings WHERE txn <= ?", (outdated_tuning,))
    db.execute(
        "DELETE FROM transactions WHERE id <= ? AND previous IS NULL AND intent IS NULL"
        " AND NOT EXISTS (SELECT 1 FROM changes WHERE txn = transactions.id)",
        (transaction - KEPT_TRANSACTIONS,),
    )
