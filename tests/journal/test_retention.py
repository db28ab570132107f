import pytest

from tests.command import moves
from tests.journal.rows import change, record, state
from tuneprof.journal import retention
from tuneprof.journal.state import Replaced


def test_the_history_is_bounded_and_undo_still_works(tuneprof, host, monkeypatch):
    for name in (
        "KEPT_CHANGES",
        "KEPT_TRANSACTIONS",
        "UNDOABLE_TRANSACTIONS",
        "EVERY_TRANSACTIONS",
    ):
        monkeypatch.setattr(retention, name, 4)
    original = host.state()
    for value in range(1, 25):
        tuneprof.apply(f"[sysctl]\nvm.vfs_cache_pressure = 50\nvm.swappiness = {value}")
    history = tuneprof("history")
    assert [each["after"] for each in history["changes"]] == ["50", "21", "22", "23", "24"]
    assert len(history["transactions"]) == 5
    for _ in range(12):  # repairs do not push out what can be rolled back
        host["vm.swappiness"] = 99
        tuneprof("apply")
    assert moves(tuneprof("rollback", "--transaction", "24")) == {"vm.swappiness": ("24", "23")}
    assert "pruned" in tuneprof.error("show", "--transaction", "1")
    assert moves(tuneprof("rollback")) == {"vm.swappiness": ("23", "22")}
    assert moves(tuneprof("rollback", "vm.vfs_cache_pressure")) == {
        "vm.vfs_cache_pressure": ("50", "100")
    }
    tuneprof("off")
    assert host.state() == original


def test_pruning_is_due_now_and_then_and_not_at_each_command():
    assert [n for n in range(1, 600) if retention.is_due(n, [n])] == [256, 512]
    assert [n for n in range(1, 40000) if retention.is_due(1, [1, n])] == [16384, 32768]


def test_the_limits_are_those_of_the_manual():
    limits = retention.KEPT_CHANGES, retention.KEPT_TRANSACTIONS, retention.UNDOABLE_TRANSACTIONS
    assert limits == (100_000, 10_000, 1_000)


@pytest.fixture
def pruned(journal, monkeypatch):
    """Journals one change in each transaction, and prunes after the last."""

    def run(changes, undoable=lambda number: True, **limits):
        for name, limit in dict(limits, EVERY_TRANSACTIONS=len(changes)).items():
            monkeypatch.setattr(retention, name, limit)
        for each in changes:
            number = journal.begin("set", "", "", "", {}).transaction
            previous = Replaced() if undoable(number) else None
            rows, managed = [(each, None)] if each else [], state(records={"a": record()})
            journal.finish(number, "done", managed, rows, previous, retunes=True)
        heads = list(journal.transactions(None))
        return dict(
            transactions=[head.id for head in heads],
            changes=[each.id for head in heads for each in head.changes],
            undoable=list(journal.replaced_since(0)),
            tunings=[number for number in range(len(changes) + 1) if journal.retunes(number)],
        )

    return run


def test_a_history_within_the_limits_loses_nothing(pruned):
    all_of_it = [1, 2, 3]
    assert pruned([change(kind="repair"), change(), change()]) == dict(
        transactions=all_of_it, changes=all_of_it, undoable=all_of_it, tunings=[0, *all_of_it]
    )


def test_old_transactions_first_lose_their_undo_and_then_go(pruned):
    kept = pruned([change(), *[None] * 10], UNDOABLE_TRANSACTIONS=2, KEPT_TRANSACTIONS=3)
    assert kept == dict(
        transactions=[1, 9, 10, 11], changes=[1], undoable=[10, 11], tunings=[10, 11]
    )


def test_a_transaction_that_loses_a_change_can_no_longer_be_undone(pruned):
    kept = pruned([change("b"), *[change()] * 5], KEPT_CHANGES=2)
    assert (kept["changes"], kept["undoable"]) == ([1, 5, 6], [5, 6])


def test_the_newest_undoable_transaction_and_what_a_rollback_needs_stay(pruned):
    automatic = [change(id, kind="automatic") for id in "aab"]
    kept = pruned([*automatic, *[change(kind="repair")] * 5], lambda n: n < 6, KEPT_CHANGES=2)
    assert kept["changes"] == [2, 5, 7, 8]
