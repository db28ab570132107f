"""The journal's table of periods: how they are read, stored and kept within bounds."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import Any, get_args

from tuneprof.errors import DamagedJournalError
from tuneprof.journal import retention
from tuneprof.journal.periods import BOOT, Kind, Period, sha256_of

_LAST = 2**63 - 1
_ANY_KIND = f"kind IN {get_args(Kind)}"  # The index serves only a query that names the kinds.
# The start of each period that outlasts its boot, and the last end within each boot.
# The tick that only stands for a boot's end is neither.
_LAST_TICKS = f"""
    SELECT began FROM periods
    WHERE (ended IS NULL OR (ended + 1) / {BOOT} > began / {BOOT}) AND (began + 1) % {BOOT}
    UNION ALL SELECT (
        SELECT max(ended) FROM periods
        WHERE {_ANY_KIND} AND ended BETWEEN booted AND booted + {BOOT - 2}
    ) FROM (SELECT began - began % {BOOT} AS booted FROM periods WHERE kind = 'clock')
    ORDER BY 1"""


class PeriodTable:
    def __init__(
        self,
        path: str,
        rows: Callable[..., list[Any]],
        committing: Callable[[], AbstractContextManager[sqlite3.Connection]],
    ) -> None:
        """It is given the journal's ways to ask and to commit, which explain their faults."""
        self._path, self._rows, self._committing = path, rows, committing
        self._new_digests: dict[str, str] = {}

    def of_kind(self, kind: Kind, ended_since: int = 0, begun_by: int = _LAST) -> list[Period]:
        """List the periods of a kind that reach into that time, oldest first."""
        condition = "kind = ? AND (ended IS NULL OR ended >= ?) AND began <= ?"
        return self._where(condition, kind, ended_since, begun_by)

    def lasting(self) -> list[Period]:
        return self._where(f"{_ANY_KIND} AND ended IS NULL")

    def newest(self, kind: Kind) -> Period | None:
        """Find the period of that kind that ended last."""
        return next(iter(self._where("kind = ? ORDER BY ended DESC, id DESC LIMIT 1", kind)), None)

    def _where(self, condition: str, *parameters: object) -> list[Period]:
        rows = self._rows(f"SELECT * FROM periods WHERE {condition}", *parameters)
        if not rows:
            return []
        ids, kinds, keys, starts, ends, details = zip(*rows)
        columns = ids, kinds, self._loaded(keys), starts, ends, self._loaded(details)
        return sorted(map(Period._make, zip(*columns)), key=attrgetter("began", "id"))

    def _loaded(self, texts: Sequence[str]) -> list[Any]:
        """Read a column of JSON in one call, since an audit reads tens of thousands of rows."""
        try:
            values: list[Any] = json.loads(f"[{','.join(texts)}]")
        except (ValueError, TypeError) as error:
            raise DamagedJournalError(self._path, repr(error)) from error
        return values

    def last_ticks(self) -> dict[int, int]:
        """Give each boot's number, with the last tick at which something is known to have run."""
        return {tick // BOOT: tick for (tick,) in self._rows(_LAST_TICKS) if tick is not None}

    def next_id(self) -> int:
        return int(self._rows("SELECT max(id) FROM periods")[0][0] or 0) + 1

    def digest(self, text: str) -> str:
        """Give a tuning's digest. Recent ones are kept, since hashlib is slow to load."""
        for (known,) in self._rows("SELECT digest FROM digests WHERE text = ?", text):
            return str(known)
        return self._new_digests.setdefault(text, sha256_of(text))

    def save(self, periods: Sequence[Period]) -> None:
        with self._committing() as db:
            self.store(db, periods)

    def store(self, db: sqlite3.Connection, periods: Sequence[Period]) -> None:
        """Add or replace these periods, as a part of the caller's commit."""
        first = self.next_id()
        _put(db, periods)
        if any(p.id >= first and p.id % retention.EVERY_PERIODS == 0 for p in periods):
            self._prune(db)
        while self._new_digests:
            added = db.execute("INSERT INTO digests VALUES (?, ?)", self._new_digests.popitem())
            outdated = (added.lastrowid or 0) - retention.KEPT_DIGESTS
            db.execute("DELETE FROM digests WHERE rowid <= ?", (outdated,))

    def _prune(self, db: sqlite3.Connection) -> None:
        from tuneprof.journal.timeline_pruning import pruned

        stored = {period.id: period for period in self._where("1")}
        kept = {period.id: period for period in pruned(list(stored.values()))}
        gone = ((id,) for id in stored.keys() - kept.keys())
        db.executemany("DELETE FROM periods WHERE id = ?", gone)
        _put(db, [period for id, period in kept.items() if stored.get(id) != period])


def _put(db: sqlite3.Connection, periods: Sequence[Period]) -> None:
    rows = (
        (id, kind, json.dumps(key), began, ended, json.dumps(detail, separators=(",", ":")))
        for id, kind, key, began, ended, detail in periods
    )
    db.executemany("INSERT OR REPLACE INTO periods VALUES (?, ?, ?, ?, ?, ?)", rows)
