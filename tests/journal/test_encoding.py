"""The stored JSON: named keys, no defaults, and a checksum."""

import json
import zlib

import pytest

from tests.engine.knobs import goal
from tests.journal.rows import layer, layers, left_out, override, record, state
from tuneprof.errors import DamagedJournalError, JournalError
from tuneprof.journal import encoding
from tuneprof.journal.state import (
    Failure,
    Interface,
    Reason,
    Staged,
    Temporary,
    Unconfirmed,
    Unfinished,
)

USUAL = dict(
    name="a", original="10", unmanaged="10", read_back="20", goal="=20", source="p:1", asked="20"
)


def sealed(fields):
    body = json.dumps(fields, separators=(",", ":"))[:-1]
    return f'{body},"check":{zlib.crc32(body.encode())}}}'.encode()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (goal(">4096"), ">4096"),
        (record(), USUAL),
        (record(goal=None), {**USUAL, "goal": None}),
        (record(causes=("b",)), {**USUAL, "causes": ["b"]}),
        (record(private=True, own="5"), {**USUAL, "private": True, "own": "5"}),
        (override(None), dict(name="a", goal=None, origin="set")),
        (override("1", until=0), dict(name="a", goal="=1", origin="set", until=0)),
        (Temporary(overrides={}, started=[]), {}),
        ({"a": (Reason("why", "ann"), None)}, {"a": [dict(text="why", user="ann"), None]}),
        (
            layer("p", attached={"/f": ("text", True)}),
            dict(names=["p"], variables={}, lookups={}, texts={"/p.conf": ""}, outputs={})
            | dict(attached={"/f": dict(text="text", private=True)}),
        ),
    ],
)
def test_a_record_is_stored_by_name_without_its_defaults(value, expected):
    assert encoding.dumps(value) == json.dumps(expected, separators=(",", ":"))


def test_a_state_ends_with_its_records_its_serial_and_a_checksum():
    fields = dict(format=4, boot_id="boot-1", layers=[], overrides={}, failures={})
    stored = encoding.to_json(state(records={"a": record()}, serial=7)).encode()
    in_one_piece = sealed({**fields, "records": {"a": USUAL}, "serial": 7})
    body, _, check = stored.rpartition(b',"check":')
    assert body.replace(b"\t", b"") == in_one_piece.rpartition(b',"check":')[0]
    assert check == b"%d}" % zlib.crc32(body)
    assert encoding.from_json(in_one_piece, "") == encoding.from_json(stored, "")


@pytest.mark.parametrize("count", [0, 1, 63, 64, 65, 129])
def test_any_number_of_records_comes_back_in_order_whatever_their_text(count):
    odd = '"records":{\t,\t}'
    records = {f"{odd}{count - number}": record(name=odd) for number in range(count)}
    whole = state(layers=(layer("p", text=odd),), records=records)
    stored = encoding.to_json(whole).encode()
    assert encoding.from_json(stored, "") == whole
    assert list(encoding.from_json(stored, "").records) == list(records)
    assert list(json.loads(stored)["records"]) == list(records)


def test_one_more_record_is_saved_and_read_without_going_through_the_others(monkeypatch):
    def saved_and_read(count):
        records = {f"kept {number}": record() for number in range(count)}
        stored = encoding.to_json(state(records=records)).encode()
        assert encoding.from_json(stored, "").records == records

    saved_and_read(640)
    handled = []
    for name in ("_record", "_named_record"):
        real = getattr(encoding, name)
        monkeypatch.setattr(encoding, name, lambda row, real=real: handled.append(row) or real(row))
    saved_and_read(641)
    assert len(handled) == 2


def test_every_field_of_a_state_comes_back():
    reason, forced = Reason("why", "ann"), {"a": goal("<5")}
    overrides = {"a": override("1", reason=reason, until=9, earlier=override(None))}
    whole = state(
        layers=(layer("p q", attached={"/f": ("text", False)}),),
        overrides=overrides,
        records={"a": record(causes=("b",), persistent=True), "b": record(goal=None)},
        failures={"a": Failure("a", "a", "why", "p:1")},
        unfinished=Unfinished(3, "apply", "1 2", ("a",)),
        unconfirmed=Unconfirmed(None, 1.5, "boot-1"),
        interfaces={"eth0": Interface("2", "boot-1", "slot")},
        forced=forced,
        serial=12,
        reason=reason,
        left_out={"a": left_out("line", instead=goal("5"))},
        bindings=(layer("b", "while", unit="db"),),
        staged=Staged(layers("s"), "boot-1", forced, reason),
        temporary=Temporary((layer("t", "until", until=5),), overrides, forced=forced),
    )
    assert repr(encoding.from_json(encoding.to_json(whole).encode(), "path")) == repr(whole)


@pytest.mark.parametrize(
    ("data", "serial"),
    [
        (sealed({"format": 4, "serial": 1234}), 1234),
        (sealed({"format": 4, "serial": 1234}).replace(b"1234", b"1235"), 0),
        (sealed({"format": 4, "serial": 1234}).replace(b"1234", b"1236"), 0),
        (b'{"serial":1234,"check":0}', 0),
        (b'{"serial":1234,"check":9999999999}', 0),
        (sealed({"format": 4, "serial": None}), 0),
        (b'{"serial":1234}', 0),
        (b"", 0),
    ],
)
def test_a_serial_counts_only_if_the_state_is_whole(data, serial):
    assert encoding.serial_of(data) == serial


@pytest.mark.parametrize("format", range(6))
def test_only_the_first_format_may_lack_a_checksum_and_a_newer_one_is_refused(format):
    def outcome(data):
        try:
            return encoding.checked_fields(data, "path")
        except JournalError as error:
            return "damaged" if isinstance(error, DamagedJournalError) else error.hint

    fields = {"format": format}
    whole = "upgrade this one" if format == 5 else fields
    assert outcome(sealed(fields)) == whole
    assert outcome(json.dumps(fields).encode()) == (whole if format in (1, 5) else "damaged")
    assert outcome(json.dumps({**fields, "check": 1}).encode()) == "damaged"


@pytest.mark.parametrize(
    "data", [b"{", b"7", b"{}", sealed({"format": 4}), sealed({"format": 4, "records": 7})]
)
def test_anything_else_is_damage(data):
    with pytest.raises(DamagedJournalError, match="the journal path is damaged"):
        encoding.from_json(data, "path")
