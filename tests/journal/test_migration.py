"""What earlier releases stored as lists of fields, in the present format."""

import contextlib
import json
import sqlite3
import zlib

import pytest

from tests.journal.test_schema import FORMAT_1
from tuneprof.journal import migration

OLD_LAYER = [["p"], {"v": "1"}, {}, {"/p.conf": "text"}, {}, True, {"/f": ["attached", False]}]
LAYER = dict(names=["p"], variables={"v": "1"}, lookups={}, texts={"/p.conf": "text"}, outputs={})
LAYER |= dict(private=True, attached={"/f": dict(text="attached", private=False)})
OLD_EARLIER = ["a", None, "hold", False, None, None, None]
OLD_OVERRIDE = ["a", [">", "50"], "set", True, ["why", "ann"], 9, OLD_EARLIER]
EARLIER = dict(name="a", goal=None, origin="hold", private=False, reason=None, until=None)
OVERRIDE = dict(name="a", goal=">50", origin="set", private=True, until=9)
OVERRIDE |= dict(reason=dict(text="why", user="ann"), earlier={**EARLIER, "earlier": None})
OLD_RECORD = ["a", "10", "11", "20", ["=", "21"], "p:1"]
RECORD = dict(name="a", original="10", unmanaged="11", read_back="20", goal="=21", source="p:1")
OLD_STATE = dict(layers=None, overrides={}, records={}, failures={})
OLD_STATE |= dict(unfinished=None, unconfirmed=None)


def test_each_field_of_a_state_gets_its_name_and_a_failure_is_left_out_for_its_boot():
    old = dict(
        boot_id="boot-1",
        layers=OLD_LAYER,
        overrides={"a": OLD_OVERRIDE},
        records={"a": OLD_RECORD},
        failures={id: [id, "name", "why", "p:1"] for id in "ab"},
        unfinished=[3, "apply", "1 2"],
        unconfirmed=[2, 1.5, "boot-1"],
        interfaces={"eth0": ["2", "boot-1", "slot"]},
        forced={"a": ["<", "5"]},
        reason=["why", "ann"],
    )
    failure = dict(name="name", reason="why", source="p:1")
    left_out = dict(failure, goal=None, extent="boot", private=True)
    assert migration.state(old) == dict(
        boot_id="boot-1",
        layers=[LAYER],
        overrides={"a": OVERRIDE},
        records={"a": RECORD},
        failures={id: dict(failure, setting=id) for id in "ab"},
        unfinished=dict(transaction=3, command="apply", process="1 2"),
        unconfirmed=dict(transaction=2, deadline=1.5, boot_id="boot-1"),
        interfaces={"eth0": dict(number="2", boot_id="boot-1", slot="slot")},
        forced={"a": "<5"},
        reason=dict(text="why", user="ann"),
        left_out={"a": dict(left_out, instead="=21"), "b": dict(left_out, instead=None)},
    )


def test_a_stored_tuned_conf_keeps_the_order_that_it_was_applied_in():
    old = {**OLD_STATE, "layers": [["p"], {}, {}, {"/p/tuned.conf": ""}, {}]}
    assert migration.state(old)["layers"][0]["tuned_order"] is False
    assert migration.state(OLD_STATE)["layers"] == []


def test_what_had_booted_is_found_again_by_its_old_digest():
    def digest(*old):
        text = json.dumps(old, sort_keys=True)
        return f"{len(text)}-{zlib.crc32(text.encode()):08x}"

    bare = {key: LAYER[key] for key in ("names", "variables", "lookups", "texts", "outputs")}
    tunings = [
        dict(layers=[LAYER], overrides={"b": OVERRIDE, "a": OVERRIDE}),
        dict(layers=[bare], overrides={}),
        dict(layers=[], overrides={"a": dict(name="a", goal=None, origin="hold")}),
    ]
    proven = [
        digest(None, {"a": OLD_EARLIER}),
        "pruned since",
        digest(OLD_LAYER, {"a": OLD_OVERRIDE, "b": OLD_OVERRIDE}),
        digest([*OLD_LAYER[:5], False, {}], {}),
    ]
    good, tried = [json.dumps([OLD_LAYER, {}]), {"a": ["=", "1"]}], ["[null, {}]", {}]
    assert migration.boots([good, proven, tried, "boot-1", 2], tunings, tunings.index) == dict(
        good=dict(tuning=dict(layers=[LAYER], overrides={}), rulings=dict(forced={"a": "=1"})),
        proven=[2, 0, 1],
        tried=dict(tuning=dict(layers=[], overrides={}), rulings=dict(forced={})),
        boot_id="boot-1",
        failed=2,
    )


@pytest.fixture
def db():
    with contextlib.closing(sqlite3.connect(":memory:")) as opened:
        opened.executescript(FORMAT_1)
        yield opened


def add(db, command="set", user="root", previous=None, intent=None, changed=None):
    row = (user, command, intent and json.dumps(intent), previous and json.dumps(previous))
    query = "INSERT INTO transactions VALUES (NULL, '', ?, ?, 'done', '', '', ?, ?)"
    number = db.execute(query, row).lastrowid
    for setting, kind in (changed or {}).items():
        query = "INSERT INTO changes (setting, kind, txn) VALUES (?, ?, ?)"
        db.execute(query, (setting, kind, number))


def column(db, table, name):
    rows = db.execute(f"SELECT {name} FROM {table} ORDER BY rowid")
    return [text and json.loads(text) for (text,) in rows]


@pytest.mark.parametrize(
    ("command", "user", "kind", "undoes"),
    [
        ("apply p", "root", "apply", None),
        ("apply --add p", "root", "restack", None),
        ("apply --remove p", "root", "restack", None),
        ("rollback --transaction 12", "root", "undo", 12),
        ("rollback --transaction", "root", "undo", None),
        ("rollback --to 12", "root", "return", None),
        ("rollback 12", "root", "rollback", None),
        ("unset 12", "root", "unset", None),
        ("trial --keep p", "root", "keep", None),
        ("bisect p", "root", "measure", None),
        ("repair", "root", "repair", None),
        ("repair", "zoe", "repair", None),
        ("repair", "tuneprof.service", "auto-repair", None),
        ("hotplug", "tuneprof.service", "hotplug", None),
    ],
)
def test_a_transactions_kind_is_told_from_its_text(db, command, user, kind, undoes):
    add(db, command, user)
    migration.journal(db, 1, {})
    assert db.execute("SELECT kind, undoes, reason FROM transactions").fetchall() == [
        (kind, undoes, "")
    ]


@pytest.mark.parametrize("version", [2, 3])
def test_undo_data_and_intents_get_their_names(db, version):
    db.execute("CREATE TABLE tunings (txn INTEGER PRIMARY KEY, body)")
    db.execute("INSERT INTO tunings VALUES (1, ?)", (json.dumps([OLD_LAYER, {}]),))
    previous = dict(overrides={"a": None}, boot_id="boot-1", unwritten={"a": OLD_RECORD})
    previous |= dict(rescuable={"a": ["10", OLD_RECORD]}, undone=1)
    step = dict(id="a", name="A", before="1", after="2", source="p:1", is_effect=False)
    intent = dict(steps=[list(step.values())], undoing=["a"])
    add(db, b"set a=\xff", previous=previous, intent=intent, changed={"a": "change"})
    db.execute("""UPDATE changes SET side_effects = '[["b", "B", "1", null]]'""")
    if version == 3:
        db.execute("ALTER TABLE transactions ADD COLUMN reason DEFAULT ''")
    migration.journal(db, version, {})
    assert db.execute("SELECT kind, reason FROM transactions").fetchall() == [("set", "")]
    assert column(db, "transactions", "previous") == [
        dict(layers=None, overrides={"a": None}, boot_id="boot-1", unwritten={"a": RECORD})
        | dict(revertible={"a": dict(before="10", record=RECORD)}, undone=1)
    ]
    assert column(db, "transactions", "intent") == [dict(intent, steps=[step], interfaces={})]
    assert column(db, "tunings", "body") == [dict(tuning=dict(layers=[LAYER], overrides={}))]
    assert column(db, "changes", "side_effects") == [
        [dict(setting="b", name="B", before="1", after=None)]
    ]


def test_format_1s_tunings_are_worked_out_from_the_present_backwards(db):
    def names(layers):
        return layers and layers[0]["names"]

    def old(name):
        return [[name], {}, {}, {}, {}]

    for layers, overrides in [
        (None, {}),
        (old("z"), {}),
        (old("a"), {"x": None}),
        (old("a"), {"x": OLD_EARLIER}),
        (old("a"), {}),
    ]:
        add(db, previous=dict(layers=layers, overrides=overrides))
    migration.journal(db, 1, dict(layers=old("m"), overrides={"x": OLD_OVERRIDE}))
    tunings = [row["tuning"] for row in column(db, "tunings", "body")]
    assert [names(each["layers"]) for each in tunings] == [[], ["z"], ["a"], ["a"], ["a"], ["m"]]
    overrides = [None] * 3 + [OVERRIDE["earlier"], OVERRIDE, OVERRIDE]
    assert [each["overrides"].get("x") for each in tunings] == overrides
    replaced = [names(row["layers"]) for row in column(db, "transactions", "previous")]
    assert replaced == [[], ["z"], None, None, ["a"]]


def test_the_override_that_a_rollback_made_was_not_there_before_it(db):
    add(db, previous=dict(layers=None, overrides={}), changed={"a": "change"})
    add(db, "rollback", changed={"a": "undo", "b": "automatic", "c": "unknown"})
    migration.journal(db, 1, dict(layers=None, overrides={"a": OLD_OVERRIDE}))
    overrides = [row["tuning"]["overrides"] for row in column(db, "tunings", "body")]
    assert overrides == [{}, {}, {"a": OVERRIDE}]
