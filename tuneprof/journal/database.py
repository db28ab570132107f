"""The SQLite journal. One commit records a transaction's intent, and one its outcome."""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tuneprof import times
from tuneprof.errors import BusyError, DamagedJournalError, JournalError
from tuneprof.host import files
from tuneprof.journal import TABLES_FORMAT, encoding, retention
from tuneprof.journal import state as states
from tuneprof.journal.history import (
    CHANGE,
    Change,
    ChangeKind,
    ChangeState,
    SideEffect,
    Transaction,
    TransactionKind,
    TransactionState,
    Undoable,
)
from tuneprof.journal.period_table import PeriodTable
from tuneprof.journal.periods import Period
from tuneprof.journal.state import Record, Replaced, Rulings, State, Tuning, Unfinished
from tuneprof.legible import as_unicode
from tuneprof.values import Goal

# Faults of the disk or of this process, which say nothing against the journal's contents.
_UNUSABLE = (
    "disk is full",
    "disk I/O error",
    "readonly database",
    "unable to open",
    "permission denied",
    "out of memory",
    "locking protocol",
    "too big",
)
_LAST = 2**63 - 1
_PAGE = 16  # transactions
_WRITTEN = "changes.state IN ('applied', 'undone')"
_CHANGES = "SELECT changes.*, boot_id FROM changes JOIN transactions ON transactions.id = txn"


class Journal:
    def __init__(self, path: str, create: bool = False) -> None:
        self.path = path
        self.periods = PeriodTable(path, self._fetched, self._committing)
        with self._explained():
            if create:
                os.close(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600))
            self._db = sqlite3.connect(path, timeout=10, isolation_level=None)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > TABLES_FORMAT:
                raise JournalError(f"{path} was written by a newer tuneprof", "upgrade this one")
            if create:
                # In the default mode a commit is an unlink, which a power cut can take back.
                self._db.execute("PRAGMA journal_mode = TRUNCATE")
                self._db.execute("PRAGMA synchronous = FULL")
        self._version = version
        if create:
            self._upgrade()
        elif version < TABLES_FORMAT:  # only a writing command may upgrade it
            self.detach()

    def _upgrade(self) -> None:
        if self._version < TABLES_FORMAT:
            from tuneprof.journal import schema

            with self._committing() as db:
                try:
                    schema.upgrade(db, self._version, self.path)
                except (LookupError, ValueError, TypeError, AttributeError) as error:
                    raise DamagedJournalError(self.path, repr(error)) from error
            self._version = TABLES_FORMAT

    def detach(self) -> None:
        """Go on with a copy in memory, in the present format, which can be changed freely."""
        with self._explained(), contextlib.closing(self._db) as stored:
            self._db = sqlite3.connect(":memory:", isolation_level=None)
            stored.backup(self._db)
        self._upgrade()

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            # By its words, which are SQLite's own: Python gives the code only from 3.11.
            if "is locked" in str(error):
                raise BusyError(f"another program has {self.path} locked") from error
            if isinstance(error, sqlite3.Error) and not any(w in str(error) for w in _UNUSABLE):
                raise DamagedJournalError(self.path, str(error)) from error
            hint = "make room on its disk, or make that writable"
            raise JournalError(f"the journal {self.path} is unusable: {error}", hint) from error

    @contextlib.contextmanager
    def _committing(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def _fetched(self, query: str, *parameters: object) -> list[Any]:
        with self._explained():
            return self._db.execute(query, parameters).fetchall()

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        """As `_fetched`, for tables whose text may hold any bytes."""
        return list(map(_restored, self._fetched(query, *map(_storable, parameters))))

    def _number(self, query: str, *parameters: object) -> int | None:
        rows = self._rows(query, *parameters)
        return rows[0][0] if rows else None

    def check(self) -> None:
        """Read every page, and raise if any is damaged."""
        for (verdict,) in self._rows("PRAGMA integrity_check(1)"):
            if verdict != "ok":
                raise DamagedJournalError(self.path, verdict)

    def state(self) -> State | None:
        """Read the state, or give None if nothing has been recorded yet."""
        # One statement, so that the two parts are from the same moment.
        rows = self._rows(
            "SELECT (SELECT body FROM state), id, command, process FROM (SELECT 1)"
            " LEFT JOIN (SELECT id, command, process FROM transactions WHERE intent IS NOT NULL)"
        )
        body, *unfinished = rows[0] if rows else (None, None)
        if not (body or unfinished[0]):
            return None
        state = states.empty_state()
        if body:
            state = encoding.from_json(files.encoded(body), self.path)
        return state._replace(unfinished=Unfinished(*unfinished) if unfinished[0] else None)

    def encoded_state(self) -> tuple[str, bool]:
        """Give the state as it is stored, and whether a transaction is unfinished."""
        ((body, is_unfinished),) = self._rows(
            "SELECT (SELECT body FROM state),"
            " EXISTS (SELECT 1 FROM transactions WHERE intent IS NOT NULL)"
        )
        return body or "", bool(is_unfinished)

    def save(self, state: State, reason: tuple[int, str] | None = None) -> None:
        """Store the state. `reason` is a transaction's number, and text to add to its reason."""
        with self._committing() as db:
            self._store(state)
            if reason:
                number, text = reason
                earlier = [head.reason for head in self.heads(number, number) if head.reason]
                query = "UPDATE transactions SET reason = ? WHERE id = ?"
                db.execute(query, (_storable("; ".join([*earlier, text])), number))

    def start_from(self, state: State) -> None:
        """Begin a new journal on a host that is tuned already."""
        with self._committing() as db:
            self._store(state)
            db.execute(
                "INSERT OR REPLACE INTO tunings VALUES (0, ?)",
                (_tuning_row(state.tuning, state.rulings),),
            )

    def _store(self, state: State) -> None:
        body = encoding.to_json(state._replace(unfinished=None))
        self._db.execute("INSERT OR REPLACE INTO state VALUES (1, ?)", (body,))

    def begin(
        self,
        kind: TransactionKind,
        command: str,
        user: str,
        boot_id: str,
        intent: object,
        reason: str = "",
        periods: Sequence[Period] = (),
    ) -> Unfinished:
        now, process = times.now(), states.own_process()
        with self._committing() as db:
            fields = (now, user, command, boot_id, process, json.dumps(intent), reason, kind)
            cursor = db.execute(
                "INSERT INTO transactions VALUES"
                " (NULL, ?, ?, ?, 'unfinished', ?, ?, ?, NULL, ?, ?, NULL)",
                [*map(_storable, fields)],
            )
            self.periods.store(db, periods)
        return Unfinished(cursor.lastrowid or 0, command, process)

    def amend(self, transaction: int, intent: object) -> None:
        with self._committing() as db:
            query = "UPDATE transactions SET intent = ? WHERE id = ?"
            db.execute(query, (json.dumps(intent), transaction))

    def intent(self, transaction: int) -> tuple[Any, str]:
        """Give what an unfinished transaction meant to do, and in which boot."""
        rows = self._rows("SELECT intent, boot_id FROM transactions WHERE id = ?", transaction)
        return json.loads(rows[0][0] or "{}"), rows[0][1]

    def finish(
        self,
        transaction: int,
        outcome: TransactionState,
        state: State,
        changes: Sequence[tuple[Change, Goal | None]],
        previous: Replaced | None = None,
        restated: Mapping[int, ChangeState] | None = None,
        undone_transaction: int | None = None,
        retunes: bool = False,
        periods: Sequence[Period] = (),
    ) -> list[Change]:
        """Record the outcome, and return the changes with their numbers."""
        with self._committing() as db:
            numbered = [
                change._replace(id=number, transaction=transaction)
                for number, (change, _) in enumerate(changes, self._next_id("changes"))
            ]
            rows = (_row(change, goal) for change, (_, goal) in zip(numbered, changes))
            db.executemany(f"INSERT INTO changes VALUES ({', '.join('?' * 18)})", rows)
            db.execute(
                "UPDATE transactions SET state = ?, intent = NULL, previous = ?, undoes = ?"
                " WHERE id = ?",
                (outcome, previous and encoding.dumps(previous), undone_transaction, transaction),
            )
            db.executemany(
                "UPDATE changes SET state = ? WHERE id = ?",
                ((new, id) for id, new in (restated or {}).items()),
            )
            db.execute(
                "UPDATE transactions SET state = 'undone', previous = NULL WHERE id = ?",
                (undone_transaction,),
            )
            if retunes:
                row = _tuning_row(state.tuning, state.rulings)
                db.execute("INSERT INTO tunings VALUES (?, ?)", (transaction, row))
            self._store(state)
            self.periods.store(db, periods)
            if retention.is_due(transaction, [change.id or 0 for change in numbered]):
                retention.prune(db, transaction, state.records)
        return numbered

    def _changes(self, condition: str, *parameters: object) -> list[Undoable]:
        return [_undoable(row) for row in self._rows(f"{_CHANGES} WHERE {condition}", *parameters)]

    def _newest_change(self, condition: str, *parameters: object) -> Undoable | None:
        changes = self._changes(f"{condition} ORDER BY changes.id DESC LIMIT 1", *parameters)
        return changes[0] if changes else None

    def change(self, id: int) -> Undoable | None:
        return self._newest_change("changes.id = ?", id)

    def newest_standing(self) -> Undoable | None:
        return self._newest_change(f"changes.kind = '{CHANGE}' AND changes.state = 'applied'")

    def newest_of(self, setting: str, kind: ChangeKind) -> Undoable | None:
        """Find the knob's newest change of that kind that has not been undone."""
        condition = "setting = ? AND changes.kind = ? AND changes.state = 'applied'"
        return self._newest_change(condition, setting, kind)

    def standing_of(self, setting: str) -> Iterator[Undoable]:
        """Yield the knob's changes that have not been undone, newest first."""
        for id in sorted(self.standing_after(setting, 0), reverse=True):
            yield from self._changes("changes.id = ?", id)

    def standing_after(self, setting: str, id: int) -> list[int]:
        query = (
            "SELECT id FROM changes WHERE setting = ? AND id > ? AND kind = ? AND state = 'applied'"
        )
        return [row[0] for row in self._rows(query, setting, id, CHANGE)]

    def last_read_back(self, setting: str, boot_id: str) -> str | None:
        """Give what tuneprof's newest write to the knob left, if that was in this boot."""
        change = self.last_write(setting, boot_id)
        if change and change.state == "undone":  # with no write: the daemon had put it back
            return change.before
        return change.after if change else None

    def last_write(self, setting: str, boot_id: str, up_to: int = _LAST) -> Change | None:
        """Find tuneprof's newest write to the knob in this boot, up to that transaction."""
        newest = self._newest_change(f"setting = ? AND txn <= ? AND {_WRITTEN}", setting, up_to)
        return newest.change if newest and newest.boot_id == boot_id else None

    def reaching_back(self, undoable: Undoable) -> Undoable:
        """Make a change go back to the start of any earlier ones that were undone from under it."""
        change = undoable.change
        condition = f"setting = ? AND changes.id < ? AND {_WRITTEN}"
        below = self._newest_change(condition, change.setting, change.id)
        if below is None or (change.kind, below.change.kind) != (CHANGE, CHANGE):
            return undoable
        if below.change.state != "undone" or below.change.after != change.before:
            return undoable
        start = self.reaching_back(below)
        before = start.change.before if start.boot_id == undoable.boot_id else None
        return undoable._replace(change=change._replace(before=before), previous=start.previous)

    def newest_before(self, transaction: int, boot_id: str) -> int | None:
        """Find the transaction before this one, if that was in this boot."""
        query = "SELECT id, boot_id FROM transactions WHERE id < ? ORDER BY id DESC LIMIT 1"
        return next((id for id, boot in self._rows(query, transaction) if boot == boot_id), None)

    def changes_of(self, transaction: int) -> list[Undoable]:
        return self._changes("txn = ? ORDER BY changes.id", transaction)

    def newest_undoable(self) -> int | None:
        return self._number("SELECT max(id) FROM transactions WHERE previous IS NOT NULL")

    def replaced_since(self, transaction: int) -> dict[int, Replaced]:
        """Give what each undoable transaction from this one on has replaced."""
        query = "SELECT id, previous FROM transactions WHERE previous IS NOT NULL AND id >= ?"
        rows = self._rows(f"{query} ORDER BY id", transaction)
        return {id: encoding.replaced_from(json.loads(text)) for id, text in rows}

    def heads(self, first: int, last: int = _LAST) -> list[Transaction]:
        """List these transactions, oldest first, without their changes."""
        return self._heads("id BETWEEN ? AND ? ORDER BY id", first, last)

    def _heads(self, condition: str, *parameters: object) -> list[Transaction]:
        query = "SELECT id, time, user, command, state, reason, kind, undoes FROM transactions"
        rows = self._rows(f"{query} WHERE {condition}", *parameters)
        return [Transaction._make([*row[:5], (), (), *row[5:]]) for row in rows]

    def newest_boot(self) -> int | None:
        condition = "kind = 'boot' AND state IN ('done', 'partial')"
        return self._number(f"SELECT max(id) FROM transactions WHERE {condition}")

    def next_number(self) -> int:
        return self._next_id("transactions")

    def _next_id(self, table: str) -> int:
        return (self._number("SELECT seq FROM sqlite_sequence WHERE name = ?", table) or 0) + 1

    def newest_by(self, time: str) -> int | None:
        return self._number("SELECT max(id) FROM transactions WHERE time <= ?", time)

    def newest_retuning(self) -> int | None:
        """Find the newest transaction that changed the layers or the overrides."""
        return self._number("SELECT max(txn) FROM tunings") or None

    def retunes(self, transaction: int) -> bool:
        """Did it change the layers or the overrides?"""
        return bool(self._rows("SELECT 1 FROM tunings WHERE txn = ?", transaction))

    def _after(self, transaction: int) -> tuple[Tuning | None, Rulings | None]:
        query = "SELECT body FROM tunings WHERE txn <= ? ORDER BY txn DESC LIMIT 1"
        rows = self._rows(query, transaction)
        return _tuning_and_rulings(rows[0][0]) if rows and rows[0][0] else (None, None)

    def tuning_after(self, transaction: int) -> Tuning | None:
        """Give what was in force then, if that is known."""
        return self._after(transaction)[0]

    def tunings(self) -> list[Tuning]:
        """List all the tunings that are known to have been in force."""
        rows = self._rows("SELECT body FROM tunings WHERE body IS NOT NULL")
        return [_tuning_and_rulings(body)[0] for (body,) in rows]

    def rulings_after(self, transaction: int) -> Rulings | None:
        """Give what was forced or left out then, if that was recorded."""
        return self._after(transaction)[1]

    def transactions(self, limit: int | None, since: str = "") -> Iterable[Transaction]:
        """List the newest `limit` transactions, oldest first."""
        heads = self._heads(
            "time >= ? ORDER BY id DESC LIMIT ?", since, -1 if limit is None else limit
        )
        return self._with_changes(reversed(heads))

    def newest_first(self, since: str, settings: Collection[str]) -> Iterator[Transaction]:
        """Yield transactions only as they are asked for.

        If there are `settings`, one that cannot have changed any of them comes without changes.
        """
        is_narrow = bool(settings) and all(map(str.isascii, settings))
        query = (
            "SELECT txn FROM changes WHERE txn <= ? AND (+setting IN (SELECT value FROM"
            " json_each(?)) OR +setting = '' OR side_effects IS NOT NULL) ORDER BY txn DESC LIMIT 1"
        )
        page = f"id < ? AND time >= ? ORDER BY id DESC LIMIT {_PAGE}"
        last, relevant, listed = _LAST, _LAST, json.dumps(list(settings))
        while heads := self._heads(page, last, since):
            for head in heads:
                if relevant > (last := head.id):
                    relevant = (self._number(query, last, listed) or 0) if is_narrow else last
                yield from self._with_changes([head]) if relevant == last else [head]

    def rename(self, state: State, renamed: Callable[[str, str], tuple[str, str]]) -> None:
        """Let the history follow renamed devices. `renamed` takes and gives an id and a name."""

        def moved(by_id: Mapping[str, Any]) -> dict[str, Any]:
            rows = ((*renamed(id, row.name if row else ""), row) for id, row in by_id.items())
            return {id: row and row._replace(name=name) for id, name, row in rows}

        def new_id(id: str) -> str:
            return renamed(id, "")[0]

        def rekeyed(by_id: Mapping[str, Any]) -> dict[str, Any]:
            return {new_id(id): row for id, row in by_id.items()}

        def moved_record(id: str, record: Record) -> Record:
            causes = tuple(map(new_id, record.causes))
            return record._replace(name=renamed(id, record.name)[1], causes=causes)

        with self._committing() as db:
            for old in self._rows("SELECT DISTINCT setting, name FROM changes"):
                id, name = renamed(*old)
                if id != old[0]:  # in two steps, since two names may be swapped
                    query = (
                        "UPDATE changes SET setting = ?, name = ? WHERE setting = ? AND name = ?"
                    )
                    db.execute(query, [*map(_storable, (f"/{id}", name, *old))])
            db.execute("UPDATE changes SET setting = substr(setting, 2) WHERE setting LIKE '/%'")
            for number, previous in self.replaced_since(0).items():
                unwritten = {id: moved_record(id, row) for id, row in previous.unwritten.items()}
                revertible = {
                    id: row._replace(record=row.record and moved_record(id, row.record))
                    for id, row in previous.revertible.items()
                }
                previous = previous._replace(
                    overrides=moved(previous.overrides),
                    unwritten=rekeyed(unwritten),
                    left_out=moved(previous.left_out),
                    forced=rekeyed(previous.forced),
                    brought=list(map(new_id, previous.brought)),
                    revertible=rekeyed(revertible),
                )
                text = encoding.dumps(previous)
                db.execute("UPDATE transactions SET previous = ? WHERE id = ?", (text, number))
            for number, body in self._rows("SELECT * FROM tunings WHERE body IS NOT NULL"):
                tuning, rulings = _tuning_and_rulings(body)
                text = _tuning_row(
                    tuning._replace(overrides=moved(tuning.overrides)),
                    rulings and Rulings(rekeyed(rulings.forced), moved(rulings.left_out)),
                )
                db.execute("UPDATE tunings SET body = ? WHERE txn = ?", (text, number))
            self._store(state)

    def finished_after(self, id: int, boot_id: str) -> list[Transaction]:
        if not self._rows("SELECT 1 FROM transactions WHERE id >= ? LIMIT 1", id):
            id = 0  # this is a new journal
        heads = self._heads("id > ? AND boot_id = ? AND intent IS NULL ORDER BY id", id, boot_id)
        return list(self._with_changes(heads))

    def newest_outcome(self) -> TransactionState | None:
        rows = self._rows("SELECT state FROM transactions ORDER BY id DESC LIMIT 1")
        return rows[0][0] if rows else None

    def _with_changes(self, heads: Iterable[Transaction]) -> Iterator[Transaction]:
        for head in heads:
            yield head._replace(changes=tuple(row.change for row in self.changes_of(head.id)))


def _tuning_row(tuning: Tuning, rulings: Rulings | None) -> str:
    return encoding.dumps({"tuning": tuning, "rulings": rulings})


def _tuning_and_rulings(body: str) -> tuple[Tuning, Rulings | None]:
    row = json.loads(body)
    rulings = row.get("rulings")
    tuning = encoding.tuning_from(row["tuning"])
    return tuning, None if rulings is None else encoding.rulings_from(rulings)


def _storable(field: object) -> object:
    """Turn text that is not valid Unicode into bytes, since SQLite's text must be."""
    is_text = not isinstance(field, str) or as_unicode(field) == field
    return field if is_text else files.encoded(str(field))


def _restored(row: Sequence[Any]) -> list[Any]:
    return [files.decoded(field) if type(field) is bytes else field for field in row]


def _row(change: Change, previous: Goal | None) -> list[object]:
    effects = encoding.dumps(change.side_effects) if change.side_effects else None
    fields = [*change[:14], effects, change.undoes, previous and "".join(previous), change.layer]
    return [_storable(f) if type(f) is str and not f.isascii() else f for f in fields]


def _undoable(row: Sequence[Any]) -> Undoable:
    *fields, previous, layer, boot_id = row
    fields[13] = bool(fields[13])
    fields[14] = tuple(SideEffect(**effect) for effect in json.loads(fields[14] or "[]"))
    return Undoable(
        Change._make([*fields, layer]), previous and encoding.goal_from(previous), boot_id
    )
