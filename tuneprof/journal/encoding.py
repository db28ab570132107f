"""The JSON in which the journal's records are stored. Keys are named, and defaults left out."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from tuneprof.errors import DamagedJournalError, JournalError
from tuneprof.journal import FORMAT, split_state
from tuneprof.journal.state import (
    Failure,
    Interface,
    LeftOut,
    Override,
    Reason,
    Record,
    Replaced,
    Revertible,
    Rulings,
    Staged,
    State,
    Temporary,
    Tuning,
    Unconfirmed,
    Unfinished,
)
from tuneprof.profile.layer import Layer, Layers, Lifetime
from tuneprof.values import Goal

T = TypeVar("T")
Row = Mapping[str, Any]
_USUAL = 7  # a record's first fields, which nearly all have
_RARE = {name: Record._field_defaults[name] for name in Record._fields[_USUAL:]}
_NOTHING_RARE = tuple(_RARE.values())
# Records are encoded and decoded in batches, and the newest batches are remembered. A state is
# saved several times in one transaction, and a new disk changes only its last batch.
_BATCH, _KEPT_BATCHES = 64, 512


def named(value: Any) -> Any:
    """Turn any record into JSON's types. A goal is its operator and value, as in `>4096`."""
    if type(value) is Record:
        return _named_record(value)
    if type(value) is Goal:
        return value.operator + value.value
    if type(value) is Layer:
        files = {p: {"text": t, "private": closed} for p, (t, closed) in value.attached.items()}
        value = value._replace(attached=files)  # type: ignore[arg-type]
    if hasattr(value, "_fields"):
        usual = value._field_defaults
        fields = zip(value._fields, value)
        return {name: named(field) for name, field in fields if field != usual.get(name, ...)}
    if isinstance(value, dict):
        return {key: named(item) for key, item in value.items()}
    return list(map(named, value)) if isinstance(value, (list, tuple)) else value


def _named_record(record: Record) -> dict[str, Any]:
    """Name the fields of a knob's record quickly, since there may be thousands."""
    goal = record.goal
    row: dict[str, Any] = {
        "name": record.name,
        "original": record.original,
        "unmanaged": record.unmanaged,
        "read_back": record.read_back,
        "goal": goal and goal.operator + goal.value,
        "source": record.source,
        "asked": record.asked,
    }
    if (rare := record[_USUAL:]) != _NOTHING_RARE:
        row |= {name: field for name, field in zip(_RARE, rare) if field != _RARE[name]}
    return row


def dumps(value: object) -> str:
    return json.dumps(named(value), separators=(",", ":"))


def _built(kind: Callable[..., T], row: Row, **loaders: Callable[[Any], object]) -> T:
    """Build a record. `loaders` make the fields that are not plain, where the row has them."""
    made = {key: load(row[key]) for key, load in loaders.items() if row.get(key) is not None}
    return kind(**{**row, **made})


def _by_id(load: Callable[[Any], T]) -> Callable[[Row], dict[str, Any]]:
    return lambda rows: {id: None if row is None else load(row) for id, row in rows.items()}


def _plain(kind: Callable[..., T]) -> Callable[[Row], T]:
    return lambda row: kind(**row)


def goal_from(text: str) -> Goal:
    return Goal(text[0], text[1:])


def _record(row: dict[str, Any]) -> Record:
    if goal := row.get("goal"):
        row["goal"] = goal_from(goal)
    if "causes" in row:
        row["causes"] = tuple(row["causes"])
    return Record(**row)


def _override(row: Row) -> Override:
    return _built(Override, row, goal=goal_from, reason=_plain(Reason), earlier=_override)


def _left_out(row: Row) -> LeftOut:
    return _built(LeftOut, row, goal=goal_from, instead=goal_from)


def _layers(rows: list[Row]) -> Layers:
    attached = _by_id(lambda file: (file["text"], file["private"]))
    return tuple(_built(Layer, row, attached=attached, lifetime=_plain(Lifetime)) for row in rows)


def _staged(row: Row) -> Staged:
    return _built(Staged, row, layers=_layers, forced=_by_id(goal_from), reason=_plain(Reason))


def _temporary(row: Row) -> Temporary:
    overrides, forced = _by_id(_override), _by_id(goal_from)
    return _built(Temporary, row, layers=_layers, overrides=overrides, forced=forced)


def tuning_from(row: Row) -> Tuning:
    overrides = _by_id(_override)
    return _built(
        Tuning, row, layers=_layers, overrides=overrides, bindings=_layers, staged=_staged
    )


def rulings_from(row: Row) -> Rulings:
    return _built(Rulings, row, forced=_by_id(goal_from), left_out=_by_id(_left_out))


def replaced_from(row: Row) -> Replaced:
    return _built(
        Replaced,
        row,
        layers=_layers,
        overrides=_by_id(_override),
        unwritten=_by_id(_record),
        forced=_by_id(goal_from),
        left_out=_by_id(_left_out),
        bindings=_layers,
        staged=_staged,
        revertible=_by_id(lambda each: _built(Revertible, each, record=_record)),
    )


def to_json(state: State) -> str:
    """Encode the state. It ends with its serial number, and a checksum of all before that."""
    fields = {"format": FORMAT, **named(state._replace(serial=0, records={}))}
    del fields["records"]
    start = json.dumps(fields, separators=(",", ":"))[:-1]
    rows = tuple(state.records.items())
    batches = (_encoded(rows[first : first + _BATCH]) for first in range(0, len(rows), _BATCH))
    records = "{\t" + ",\t".join(batches) + "\t}"
    body = f'{start},"records":{records},"serial":{state.serial}'
    return f'{body},"check":{zlib.crc32(body.encode())}}}'


@lru_cache(maxsize=_KEPT_BATCHES)
def _encoded(batch: tuple[tuple[str, Record], ...]) -> str:
    return json.dumps({id: _named_record(row) for id, row in batch}, separators=(",", ":"))[1:-1]


@lru_cache(maxsize=_KEPT_BATCHES)
def _decoded(batch: bytes) -> Mapping[str, Record]:
    return {id: _record(row) for id, row in json.loads(b"{%s}" % batch).items()}


def serial_of(data: bytes) -> int:
    """Read a stored state's serial number without parsing it. Give 0 unless it is whole."""
    try:
        ending = json.loads(b"{" + data[data.rindex(b'"serial":') :])
        return int(ending["serial"]) if _is_whole(data, ending["check"]) else 0
    except (ValueError, LookupError, TypeError):
        return 0


def _is_whole(data: bytes, check: int) -> bool:
    return zlib.crc32(data.rpartition(b',"check":')[0]) == check


def checked_fields(data: bytes, path: str) -> dict[str, Any]:
    """Parse a stored state of any format, and check its checksum."""
    return _checked(dict(json.loads(data)), data, path)


def _checked(fields: dict[str, Any], data: bytes, path: str) -> dict[str, Any]:
    check = fields.pop("check", None)
    may_lack_one = fields["format"] == 1 or fields["format"] > FORMAT
    if not (may_lack_one if check is None else _is_whole(data, check)):
        raise DamagedJournalError(path, "its state does not match its checksum")
    if fields["format"] > FORMAT:
        raise JournalError(f"{path} was written by a newer tuneprof", "upgrade this one")
    return fields


def from_json(data: bytes, path: str) -> State:
    try:
        outline, batches = split_state(data)
        fields = _checked(dict(json.loads(outline)), data, path)
        if fields["format"] < FORMAT:
            from tuneprof.journal import migration

            fields, batches = migration.state(checked_fields(data, path)), []
        del fields["format"]
        state = _built(
            State,
            fields,
            layers=_layers,
            overrides=_by_id(_override),
            records=_by_id(_record),
            failures=_by_id(_plain(Failure)),
            unfinished=lambda row: _built(Unfinished, row, settings=tuple),
            unconfirmed=_plain(Unconfirmed),
            interfaces=_by_id(_plain(Interface)),
            forced=_by_id(goal_from),
            bindings=_layers,
            staged=_staged,
            temporary=_temporary,
            reason=_plain(Reason),
            left_out=_by_id(_left_out),
        )
        for batch in batches:
            state.records.update(_decoded(batch))
        return state
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DamagedJournalError(path, repr(error)) from error
