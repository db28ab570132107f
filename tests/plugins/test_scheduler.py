import signal

from tuneprof.host.snapshot import SnapshotHost
from tuneprof.host.threads import Thread
from tuneprof.plugins.scheduler.placement import Rules, plan


def placed(threads, values, ledger, sweeps=False):
    moves, ledger = plan(threads, Rules(values, frozenset(range(4))), ledger, {}, sweeps, sweeps)
    return {move.thread.id: move.value for move in moves}, ledger


def thread(id, cpus="0-3", maker=0, started=1, command="a", policy="0:0"):
    return Thread(id, started, maker, command, command, False, cpus, policy)


def test_undo_reaches_children_and_never_a_reused_pid_or_someone_elses_choice():
    isolation = {"isolated_cores": "3", "ps_blacklist": "^keep$"}
    before = [
        thread(1),
        thread(2, "3"),
        thread(3),
        thread(4),
        thread(5, command="keep"),
        thread(6, ""),
    ]
    moves, ledger = placed(before, isolation, {}, sweeps=True)
    assert moves == dict.fromkeys((1, 2, 3, 4), "0-2")
    later = [
        thread(1, "0-2"),
        thread(2, "0-2"),
        thread(3, "3"),
        thread(4, "0-2", started=9),
        thread(7, "0-2", maker=1),
    ]
    assert placed(later, isolation, ledger)[0] == {}
    assert placed(later, {}, ledger)[0] == {1: "0-3", 2: "3", 7: "0-3"}


def test_the_last_group_by_order_wins():
    groups = {"group.x": "b:f:10:*:db", "group.y": "a:r:5:*:.*", "group.z": "c:b:*:2:^batch"}
    threads = [thread(1, command="db"), thread(2), thread(3, command="batch", policy="3:0")]
    assert placed(threads, groups, {})[0] == {1: "1:10", 2: "2:5", 3: "1"}


def test_a_child_born_just_before_its_maker_moves_is_moved_too(tuneprof, monkeypatch):
    live = {1: thread(1)}

    def fork_and_place(self, moved, attribute, value):
        if moved.id == 1:
            child = len(live) + 1
            live[child] = thread(child, live[1].cpus, maker=1)
        live[moved.id] = live[moved.id]._replace(**{attribute: value})

    monkeypatch.setattr(SnapshotHost, "threads", lambda self: list(live.values()))
    monkeypatch.setattr(SnapshotHost, "place_thread", fork_and_place)
    tuneprof.apply("[scheduler]\nisolated_cores = 3")
    assert [each.cpus for each in live.values()] == ["0-2"] * 2
    tuneprof("off")
    assert [each.cpus for each in live.values()] == ["0-3"] * 3


def test_short_commands_share_a_time_limit_and_long_ones_do_not(monkeypatch):
    timers = []
    monkeypatch.setattr(signal, "setitimer", lambda which, seconds: timers.append(seconds))
    rules = {"group.x": "a:b:*:*:^job7$", "isolated_cores": "3", "ps_blacklist": "^job[1-6];^job9"}
    threads = [thread(n, command=f"job{n}") for n in range(1, 70)]
    assert placed(threads, rules, {}, sweeps=True)[0] == {7: "3:0", 8: "0-2"}
    assert len([*filter(None, timers)]) == 3
    timers.clear()
    jvms = [thread(n, command=f"java {n} " + "x" * 5000) for n in range(1, 6)]
    placed(jvms, {"group.x": "a:b:*:*:^job7$"}, {})
    assert len([*filter(None, timers)]) == 5
