from tests.command import moves
from tuneprof.journal import retention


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
