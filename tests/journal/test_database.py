"""The journal's questions and answers, on a database in memory."""

import contextlib
import sqlite3
import stat

import pytest

from tests.engine.knobs import fresh, goal
from tests.journal.rows import change, layers, left_out, override, state
from tuneprof import times
from tuneprof.errors import DamagedJournalError, JournalError
from tuneprof.journal.database import Journal
from tuneprof.journal.history import SideEffect, Transaction, Undoable
from tuneprof.journal.state import Replaced, Rulings, Tuning, Unfinished, empty_state, own_process


def commit(journal, *changes, boot="boot-1", kind="apply", outcome="done", after=None, **more):
    """Each change was made for a line that had asked for its old value."""
    number = journal.begin(kind, "command", "root", boot, {}).transaction
    rows = [(each, goal(each.before)) for each in changes]
    return journal.finish(number, outcome, after or state(), rows, retunes=bool(after), **more)


def numbers(rows):
    return [row.change.id if isinstance(row, Undoable) else row.id for row in rows]


def test_an_empty_journal_knows_nothing_but_that_the_host_was_untuned(journal):
    answers = [
        journal.state(),
        journal.change(1),
        journal.newest_standing(),
        journal.newest_undoable(),
        journal.newest_boot(),
        journal.newest_retuning(),
        journal.newest_outcome(),
        journal.last_read_back("a", "boot-1"),
        journal.rulings_after(0),
    ]
    assert answers == [None] * 9
    assert (journal.next_number(), journal.tunings()) == (1, [Tuning((), {})])


def test_a_transaction_is_unfinished_from_its_intent_to_its_outcome(journal, monkeypatch):
    monkeypatch.setattr(times, "now", lambda: "noon")
    begun = journal.begin("set", "set a=1", "ann", "boot-1", {"steps": [1]}, "why")
    assert begun == Unfinished(1, "set a=1", own_process())
    assert journal.state() == empty_state()._replace(unfinished=begun)
    assert journal.intent(1) == ({"steps": [1]}, "boot-1")
    journal.amend(1, {"steps": [2]})
    journal.save(state(serial=3, unfinished=Unfinished(9, "stale", "")))
    assert journal.intent(1) == ({"steps": [2]}, "boot-1")
    assert journal.state() == state(serial=3, unfinished=begun)
    assert journal.newest_outcome() == "unfinished"
    journal.finish(1, "partial", state(serial=4), [])
    assert (journal.state(), journal.intent(1)) == (state(serial=4), ({}, "boot-1"))
    assert journal.heads(1) == [
        Transaction(1, "noon", "ann", "set a=1", "partial", (), (), "why", "set", None)
    ]


@pytest.mark.parametrize("text", ["plain", "naïve", "bad \udcff byte"])
@pytest.mark.parametrize("is_hard", [False, True])
def test_every_field_of_a_change_comes_back(journal, text, is_hard):
    effects = (SideEffect("b", "B", None, "2"),)
    made = change(text, ">5", text, asked="21", note=text, undoes=7, layer="p")
    made = made._replace(hard_to_undo=is_hard, side_effects=effects)
    commit(journal, change("x"), change("y"))
    numbered = commit(journal, made, change("z", None, None))
    assert numbered == [
        made._replace(id=3, transaction=2),
        change("z", None, None, id=4, transaction=2),
    ]
    expected = [Undoable(numbered[0], goal(">5"), "boot-1"), Undoable(numbered[1], None, "boot-1")]
    assert repr(journal.changes_of(2)) == repr(expected)
    assert journal.newest_of(text, "change") == journal.change(3) == expected[0]


def test_numbers_go_up_by_one(journal):
    made = [(journal.next_number(), *numbers(commit(journal, change()))) for _ in range(4)]
    assert made == [(1, 1), (2, 2), (3, 3), (4, 4)]


def test_a_later_reason_is_added_to_the_first(journal):
    for reason in ("", "first"):
        journal.begin("apply", "", "", "", {}, reason)
    for number in (1, 2):
        journal.save(state(), (number, "confirmed"))
    assert [head.reason for head in journal.heads(1)] == ["confirmed", "first; confirmed"]


def test_an_undo_restates_changes_and_closes_its_transaction(journal):
    first, second = Replaced(boot_id="first"), Replaced(boot_id="second")
    commit(journal, change("a"), previous=first)
    commit(journal, change("b"), previous=second)
    assert (journal.newest_undoable(), journal.replaced_since(2)) == (2, {2: second})
    commit(journal, change("b", kind="undo"), restated={2: "undone"}, undone_transaction=2)
    assert [(head.state, head.undoes) for head in journal.heads(1)] == [
        ("done", None),
        ("undone", None),
        ("done", 2),
    ]
    assert (journal.newest_undoable(), journal.replaced_since(1)) == (1, {1: first})
    assert (journal.change(2).change.state, journal.newest_standing().change.id) == ("undone", 1)


def test_only_applied_changes_of_a_person_stand(journal):
    others = change("b"), change(state="undone"), change(kind="repair"), change(state="failed")
    commit(journal, change(), *others, change(), change(kind="automatic"))
    assert numbers(journal.standing_of("a")) == [6, 1]
    assert [journal.standing_after("a", id) for id in (0, 1, 6)] == [[1, 6], [6], []]
    assert numbers(journal.newest_of("a", kind) for kind in ("change", "repair")) == [6, 4]


@pytest.mark.parametrize(
    ("newest", "boot", "value"),
    [
        ("applied", "boot-1", "30"),
        ("undone", "boot-1", "25"),
        ("failed", "boot-1", "20"),
        ("applied", "boot-0", None),
        ("applied", "boot-2", None),
    ],
)
def test_what_the_last_write_of_this_boot_left(journal, newest, boot, value):
    (first,) = commit(journal, change())
    commit(journal, change("a", "25", "30", state=newest), change("b"))
    assert journal.last_read_back("a", fresh(boot)) == value
    assert journal.last_write("a", "boot-1", up_to=1) == first


@pytest.mark.parametrize(
    ("below", "boot", "kind", "before", "previous"),
    [
        (change(state="undone"), "boot-1", "change", "10", "10"),
        (change(state="undone"), "boot-0", "change", None, "10"),
        (change(state="undone"), "boot-2", "change", None, "10"),
        (change(state="undone"), "boot-1", "undo", "20", "20"),
        (change(state="undone"), "boot-1", "automatic", "20", "20"),
        (change(state="undone", kind="undo"), "boot-1", "change", "20", "20"),
        (change(state="undone", after="19"), "boot-1", "change", "20", "20"),
        (change(state="undone", after="21"), "boot-1", "change", "20", "20"),
        (change("b", state="undone"), "boot-1", "change", "20", "20"),
        (change(), "boot-1", "change", "20", "20"),
    ],
)
def test_a_change_reaches_back_over_one_that_was_undone_from_under_it(
    journal, below, boot, kind, before, previous
):
    commit(journal, below, boot=boot)
    (top,) = commit(journal, change("a", "20", "30", kind))
    expected = Undoable(top._replace(before=before), goal(previous), "boot-1")
    assert journal.reaching_back(journal.change(2)) == expected


def test_transactions_are_found_by_boot_and_by_time(journal, monkeypatch):
    for time, boot, kind, outcome in [
        ("10", "boot-2", "boot", "done"),
        ("11", "boot-1", "boot", "partial"),
        ("12", "boot-1", "boot", "failed"),
        ("13", "boot-1", "set", "done"),
    ]:
        monkeypatch.setattr(times, "now", lambda time=time: time)
        commit(journal, change(), boot=boot, kind=kind, outcome=outcome)
    assert [journal.newest_before(n, "boot-1") for n in range(1, 6)] == [None, None, 2, 3, 4]
    assert journal.newest_before(3, "boot-2") is None
    assert [journal.newest_by(time) for time in ("09", "10", "12", "99")] == [None, 1, 3, 4]
    assert (journal.newest_boot(), journal.newest_outcome()) == (2, "done")
    assert numbers(journal.heads(2, 3)) == [2, 3]
    assert numbers(journal.transactions(None)) == [1, 2, 3, 4]
    assert numbers(journal.transactions(2)) == numbers(journal.transactions(9, "12")) == [3, 4]
    assert numbers(journal.newest_first("12", ())) == [4, 3]
    journal.begin("set", "", "", "boot-1", {})
    finished = [numbers(journal.finished_after(id, "boot-1")) for id in (0, 2, 5, 6)]
    assert finished == [[2, 3, 4], [3, 4], [], [2, 3, 4]]  # 6 is of a journal that was lost
    assert numbers(journal.finished_after(6, "boot-2")) == [1]
    assert numbers(journal.finished_after(3, "boot-1")[0].changes) == [4]


@pytest.mark.parametrize(
    ("settings", "with_changes"),
    [
        ((), range(1, 41)),
        (["a"], [2, 20, 30, 39]),
        (["a", "b"], [2, 3, 20, 30, 39]),
        (["none"], [20, 30]),
        (["naïve"], range(1, 41)),
    ],
)
def test_the_newest_first_come_with_changes_only_where_a_setting_may_be_among_them(
    journal, settings, with_changes
):
    disturbing = change("x", side_effects=(SideEffect("y", "y", "1", "2"),))
    special = {2: change("a"), 3: change("b"), 20: disturbing, 30: change(""), 39: change("a")}
    for number in range(1, 41):
        commit(journal, special.get(number, change("x")))
    found = [(each.id, numbers(each.changes)) for each in journal.newest_first("", settings)]
    assert found == [(n, [n] if n in with_changes else []) for n in range(40, 0, -1)]


def test_a_tuning_holds_until_the_next_transaction_that_changes_it(journal):
    start = state(layers=layers("p"))
    later = state(overrides={"a": override("1")}, forced={"a": goal("1")})
    journal.start_from(start)
    assert (journal.state(), journal.newest_retuning()) == (start, None)
    for after in (None, later, None):
        commit(journal, after=after)
    expected = [start, start, later, later]
    assert [journal.tuning_after(n) for n in range(4)] == [each.tuning for each in expected]
    assert [journal.rulings_after(n) for n in range(4)] == [each.rulings for each in expected]
    assert [journal.retunes(n) for n in (1, 2, 3)] == [False, True, False]
    assert (journal.newest_retuning(), journal.tunings()) == (2, [start.tuning, later.tuning])
    assert journal.tuning_after(-1) is None


def test_two_devices_can_swap_their_names_all_through_the_history(journal):
    def swapped(*texts):
        return [text.translate(str.maketrans("01", "10")) for text in texts]

    def tuned(nic):
        overrides, out = {nic: override("1", nic)}, {nic: left_out("line", name=nic)}
        return state(overrides=overrides, forced={nic: goal("1")}, left_out=out)

    undo = Replaced(overrides={"eth0": None})
    commit(journal, *map(change, ("eth0", "eth1", "lo")), after=tuned("eth0"), previous=undo)
    journal.rename(state(serial=9), swapped)
    names = [each.change[:2] for each in journal.changes_of(1)]
    assert names == [("eth1", "eth1"), ("eth0", "eth0"), ("lo", "lo")]
    assert journal.replaced_since(1) == {1: Replaced(overrides={"eth1": None})}
    assert journal.tuning_after(1) == tuned("eth1").tuning
    assert journal.rulings_after(1) == Rulings(tuned("eth1").forced, tuned("eth1").left_out)
    assert (journal.rulings_after(0), journal.state()) == (None, state(serial=9))


def stored_version(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_only_a_writer_makes_the_tables_and_a_detached_copy_changes_nothing(tmp_path):
    path = tmp_path / "journal.db"
    Journal(str(path)).close()
    assert stored_version(path) == 0
    path.unlink()
    with contextlib.closing(Journal(str(path), create=True)) as journal:
        commit(journal)
        journal.check()
        journal.detach()
        commit(journal)
        assert numbers(journal.heads(1)) == [1, 2]
    assert (stored_version(path), stat.S_IMODE(path.stat().st_mode)) == (5, 0o600)
    with contextlib.closing(Journal(str(path))) as reader:
        assert numbers(reader.heads(1)) == [1]
        with contextlib.closing(Journal(str(path), create=True)) as writer:
            commit(writer)
        assert numbers(reader.heads(1)) == [1, 2]


def test_a_journal_is_not_made_through_a_link(tmp_path):
    (tmp_path / "journal.db").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(JournalError, match="is unusable"):
        Journal(str(tmp_path / "journal.db"), create=True)
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("script", "error", "text"),
    [
        ("PRAGMA user_version = 6", JournalError, "by a newer tuneprof"),
        ("PRAGMA user_version = 3", DamagedJournalError, "no such table"),
        (
            "PRAGMA user_version = 3; CREATE TABLE state (body); INSERT INTO state VALUES ('{}')",
            DamagedJournalError,
            "KeyError",
        ),
    ],
)
def test_a_journal_that_cannot_be_used_says_why(tmp_path, script, error, text):
    path = str(tmp_path / "journal.db")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    with pytest.raises(error, match=text):
        Journal(path, create=True)


def test_the_check_finds_a_row_that_breaks_its_table(connections, journal):
    connections[-1].executescript(
        "PRAGMA ignore_check_constraints = 1; INSERT INTO state VALUES (2, '');"
        "PRAGMA ignore_check_constraints = 0"
    )
    with pytest.raises(DamagedJournalError, match="CHECK constraint failed"):
        journal.check()


def test_a_transaction_is_unfinished_even_if_its_command_has_no_text(journal):
    begun = journal.begin("set", "", "", "", {})
    assert journal.state() == empty_state()._replace(unfinished=begun)


def test_a_writer_syncs_each_commit(connections, tmp_path):
    with contextlib.closing(Journal(str(tmp_path / "journal.db"), create=True)):
        asked = (
            connections[-1].execute(f"PRAGMA {name}") for name in ("journal_mode", "synchronous")
        )
        assert [cursor.fetchone()[0] for cursor in asked] == ["truncate", 2]
