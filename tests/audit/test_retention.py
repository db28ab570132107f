"""The timeline stays small, and what it lets go is never taken for compliant."""

import sqlite3

import pytest

from tests.audit import history
from tests.audit.world import ALICE, CACHE, CRON, START, SWAP, standings
from tuneprof import api, paths
from tuneprof.daemon import presence
from tuneprof.journal import drift_log, retention, timeline_pruning


def count(host, kind):
    with sqlite3.connect(host.path(paths.JOURNAL)) as db:
        return db.execute("SELECT count(*) FROM periods WHERE kind = ?", (kind,)).fetchone()[0]


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(timeline_pruning, "MOST_OF_A_KIND", 20)
    monkeypatch.setattr(retention, "EVERY_PERIODS", 4)


def test_400_days_are_kept_whole_and_older_ones_are_unobserved(tuneprof, host):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    history.fill(str(host.root), 500, 3)
    kept = api.audit(since="399d", until="1d", root=host.root)
    assert 398 * 3 - 2 <= len(kept.differences) <= 398 * 3 + 2
    assert kept.longest_gap == 20 and count(host, "drift") < 430 * 3
    first = api.audit(since="450d", root=host.root).intervals[0]
    assert (first.standing, first.reason) == ("unobserved", "the records were pruned")


def test_a_clock_that_leaps_ahead_prunes_nothing(small, world):
    world.offset += 5 * 365 * 86400
    for name in "bab":
        world.run("apply", name)
    assert len(world.audit().commands) == 4


def test_a_storm_is_summed_up_and_leaves_other_writers_and_the_quiet_time_alone(small, world):
    for value in (44, 50):
        world.write(CACHE, value, ALICE)
        world.wait(15)
    for value in (44, 1) * 40:
        world.write(SWAP, value, CRON)
        world.wait(11)
    audit = world.audit()
    assert count(world.host, "drift") <= 24
    assert audit.differences[0][5:8] == (CACHE, "50", "44")
    assert sum(row.times for row in audit.differences) == 41
    assert standings(audit)[:3] == [("compliant", 100), ("drifted", 15), ("compliant", 15)]
    assert audit.totals["drifted"] >= 15 + 40 * 11 and not audit.totals["unobserved"]


def test_a_busy_users_commands_are_counted_and_the_intervals_stay(small, world):
    for _ in range(40):
        with pytest.raises(api.RefusedError):
            world.run("set", "vm.max_map_count=10")
        world.wait(1)
    audit = world.audit()
    assert count(world.host, "refused") <= 24
    assert (sum(row.times for row in audit.commands), audit.exit_code) == (41, 0)


def test_too_many_exceptions_move_the_horizon(small, world):
    for value in range(30):
        world.run("set", f"{SWAP}={value + 2}")
        world.wait(20)
    audit = world.audit()
    assert count(world.host, "exception") <= 24
    assert [standing for standing, _ in standings(audit)] == ["unobserved", "excepted"]


def test_the_daemons_log_is_bounded(world, monkeypatch):
    monkeypatch.setattr(presence, "MOST_LINES", 12)
    for _ in range(10):
        world.stop_daemon()
        world.start_daemon()
        world.wait(10)
    assert len(world.host[paths.WATCH_LOG].splitlines()) < 16
    (first, _), *_, last = standings(world.audit(START))
    assert (first, last[0]) == ("unobserved", "compliant")


def test_an_idle_check_writes_nothing_to_the_journal(world):
    before = world.host.path(paths.JOURNAL).read_bytes()
    world.wait(1000)
    assert world.host.path(paths.JOURNAL).read_bytes() == before


@pytest.mark.parametrize("limit", ["MOST_OF_ONE", "MOST_MANAGED"])
def test_drift_keeps_a_quiet_writers_event_and_says_what_it_dropped(world, monkeypatch, limit):
    monkeypatch.setattr(drift_log, limit, 10)
    world.write(SWAP, 44, ALICE)
    for value in range(30):
        world.wait(1)
        world.write(SWAP, value + 2, CRON)
    drift = world.run("drift")
    assert (drift.events[0].writer.pid, drift.events[-1].new) == (ALICE, "31")
    (gap,) = drift.gaps
    assert gap.reason == drift_log.DROPPED
    assert drift.events[0].time < gap.since < gap.until < drift.events[1].time


def test_only_the_newest_digests_are_kept(world, monkeypatch):
    monkeypatch.setattr(retention, "KEPT_DIGESTS", 2)
    for name in "bc":
        world.run("apply", name)
    with sqlite3.connect(world.host.path(paths.JOURNAL)) as db:
        kept = [digest for (digest,) in db.execute("SELECT digest FROM digests")]
    assert (len(kept), kept[-1]) == (2, world.run("verify").digest)
