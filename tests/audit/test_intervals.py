"""What happened to a host, against what its audit says."""

import errno
import sqlite3
import sys
import time

import pytest

from tests.audit.world import ALICE, CACHE, CRON, START, SWAP, standings
from tuneprof import api, paths, times
from tuneprof.commands import unattended
from tuneprof.engine.locking import writing
from tuneprof.engine.temporary import TemporaryTransaction
from tuneprof.host import watch_log
from tuneprof.host.snapshot import SnapshotHost

FINE = ("compliant", 100)


def drifts(audit):
    return [
        (d.name, d.found, round(d.seconds), d.writer and d.writer.split()[0])
        for d in audit.differences
    ]


def test_a_quiet_host_passes_with_the_digest_that_verify_gives(world):
    audit = world.audit()
    assert (audit.exit_code, standings(audit)) == (0, [FINE])
    assert (audit.intervals[0].digest, audit.intervals[0].layers) == (
        world.run("verify").digest,
        "a",
    )
    (command,) = audit.commands
    assert command[1:7] == ("bob as root", "apply a", "CHG-1", "done", 1, 2)


def test_the_time_before_the_journal_is_unobserved(world):
    audit = world.run("audit")
    assert (audit.exit_code, audit.failed_on) == (1, ("unobserved",))
    assert audit.intervals[0].reason == "the journal is younger than this"
    assert sum(audit.totals.values()) == pytest.approx(7 * 86400)


def test_a_host_that_tuneprof_never_touched_is_unobserved_and_stays_untouched(host):
    audit = api.audit(root=host.root)
    assert (audit.exit_code, standings(audit)) == (1, [("unobserved", 7 * 86400)])
    assert not host.path(paths.STATE).exists()


def test_untuned_time_fails(world):
    world.run("off")
    world.wait(30)
    world.run("apply", "b")
    world.wait(40)
    audit = world.audit()
    assert standings(audit) == [FINE, ("untuned", 30), ("compliant", 40)]
    assert audit.failed_on == ("untuned",)
    assert (
        world.audit(START + 130).exit_code
        == world.audit(until=times.stored(START + 99)).exit_code
        == 0
    )


@pytest.mark.parametrize(
    ("command", "words", "then"),
    [
        ("repair", (), "compliant"),
        ("apply", ("b",), "compliant"),
        ("accept", (SWAP,), "excepted"),
        ("set", (f"{SWAP}=44",), "excepted"),
        ("off", (), "untuned"),
    ],
)
@pytest.mark.parametrize("seconds", [0.1, 20], ids=["before the daemon has looked", "after it"])
def test_a_command_ends_a_drift_whose_writer_is_named(world, command, words, then, seconds):
    world.write(SWAP, 44)
    world.wait(seconds)
    world.run(command, *words, message="INC-2")
    world.wait(400)
    audit = world.audit()
    assert [each.standing for each in audit.intervals] == ["compliant", "drifted", then]
    (drift,) = audit.differences
    assert (drift.wanted, drift.found, drift.seconds) == ("1", "44", seconds)
    assert "tee" in drift.writer and "alice" in drift.writer and "transaction 2" in drift.note
    assert "drifted" in audit.failed_on


def test_each_writer_has_its_own_drift_and_the_same_value_again_is_none(world):
    for value, pid in ((1, CRON), (44, ALICE), (45, CRON), (45, ALICE), (1, ALICE)):
        world.write(SWAP, value, pid)
        world.wait(20)
    audit = world.audit()
    assert drifts(audit) == [(SWAP, "44", 20, "/usr/bin/tee"), (SWAP, "45", 40, "/usr/sbin/sysctl")]
    assert standings(audit) == [("compliant", 120), ("drifted", 60), ("compliant", 20)]
    assert audit.differences[1].note.startswith("put back by /usr/bin/tee")


def test_a_value_that_meets_a_bound_is_no_drift(world):
    world.run("apply", world.host.profile("floor", f"[sysctl]\n{CACHE} = >200"))
    world.write(CACHE, 300)
    world.wait(400)
    world.run("apply", "a")
    assert world.audit().exit_code == 0


@pytest.mark.parametrize("finder", ["the daemon", "a command"])
def test_the_time_in_which_a_setting_changed_unseen_is_not_compliant(world, finder):
    world.wait(250)  # The check was at 300.
    world.write(SWAP, 44, pid=None)
    world.wait(270 if finder == "the daemon" else 20)
    world.run("repair")
    world.wait(10)
    audit = world.audit()
    found = (
        [("unobserved", 300), ("drifted", 20)] if finder == "the daemon" else [("unobserved", 70)]
    )
    assert standings(audit) == [("compliant", 300), *found, ("compliant", 10)]
    assert (audit.failed_on, audit.differences[0].writer) == (("drifted",), None)
    assert audit.differences[0].earliest == times.stored(START + 300)
    assert standings(world.audit(until=times.stored(START + 360)))[-1] == ("unobserved", 60)


def test_an_accept_that_runs_out_is_drift_from_that_moment(world):
    world.write(SWAP, 44)
    world.wait(10)
    world.run("accept", SWAP, until="1h", message="INC-2")
    world.wait(3700)
    audit = world.audit()
    assert standings(audit) == [FINE, ("drifted", 10), ("excepted", 3600), ("drifted", 100)]
    assert audit.intervals[2].reason == f"{SWAP}: INC-2 (bob as root)"
    assert len({each.digest for each in audit.intervals}) == 2
    assert audit.intervals[-1].digest == world.run("verify").digest
    (exception,) = audit.exceptions
    assert exception.ran_out and exception.until == exception.expires == times.stored(START + 3710)
    assert [event.kind for event in audit.events] == ["ran-out"]
    assert audit.differences[1][1:3] + audit.differences[1][-2:] == (
        None,
        100,
        "its exception ran out",
        1,
    )


def test_an_override_is_excepted_and_passes_and_names_its_person_without_a_reason(world):
    world.run("set", f"{SWAP}=9", duration=60)
    world.wait(100)
    audit = world.audit()
    assert (audit.exit_code, standings(audit)) == (0, [FINE, ("excepted", 60), ("compliant", 40)])
    assert (audit.exceptions[0].user, audit.exceptions[0].ran_out) == ("bob as root", True)


def test_a_line_that_was_left_out_is_drift_in_every_boot(world, kernel):
    kernel.refused = {("swappiness", "5")}
    with pytest.raises(api.ChangeError):
        world.run("apply", "b", keep_going=True)
    world.wait(50)
    world.reboot(off_for=60)
    world.wait(30)
    audit = world.audit()
    assert [row for row in standings(audit) if row[0] == "drifted"] == [
        ("drifted", 50),
        ("drifted", 30),
    ]
    assert audit.differences[0].note == "tuneprof could not set it; the host went down"


@pytest.mark.parametrize(("seconds", "code"), [(299, 0), (301, 1)])
def test_a_stopped_daemon_is_a_gap_for_audit_and_for_drift(world, seconds, code):
    world.stop_daemon()
    world.write(SWAP, 44)
    world.wait(seconds)
    world.write(SWAP, 1)
    assert standings(world.audit()) == [FINE, ("unobserved", seconds)]
    world.start_daemon()
    world.wait(10)
    audit = world.audit()
    assert standings(audit) == [FINE, ("unobserved", seconds), ("compliant", 10)]
    assert (audit.exit_code, world.audit(allow_gap="6min").exit_code) == (code, 0)
    ends = times.stored(START + 100), times.stored(START + 100 + seconds)
    assert world.run("drift").gaps == ((*ends, "the daemon was not running"),)


def test_a_killed_daemon_is_believed_only_until_its_last_sign_of_life(world):
    world.kill_daemon()
    world.wait(5)
    world.start_daemon()
    world.wait(10)
    assert standings(world.audit()) == [("compliant", 90), ("unobserved", 15), ("compliant", 10)]


def test_a_daemon_that_makes_no_checks_observes_nothing(world):
    world.host[paths.CONFIG] = "drift_interval = 0"
    world.service.reload()
    world.wait(400)
    assert "drift_interval was 0" in world.audit().intervals[-1].reason
    assert standings(world.audit()) == [FINE, ("unobserved", 400)]


def test_nor_does_one_whose_checks_fail(world):
    journal = world.host.path(paths.JOURNAL)
    whole = journal.read_bytes()
    journal.write_bytes(b"x" * 5000)
    world.wait(600)
    journal.write_bytes(whole)
    world.wait(300)
    assert standings(world.audit()) == [("compliant", 300), ("unobserved", 600), ("compliant", 100)]


def test_the_report_says_when_writes_were_not_watched(world):
    assert not any("watch_writes" in text for text in world.audit().blind_spots)
    world.host[paths.CONFIG] = "watch_writes = false\ndrift_interval = 1h"
    world.service.reload()
    world.wait(10)
    spots = " ".join(world.audit().blind_spots)
    assert "watch_writes is off" in spots and "up to 1h apart" in spots


def test_lost_writes_are_one_gap(world):
    for _ in range(30):
        world.wait(1)
        world.fanotify.has_overflowed = True
        world.service.watcher.collect()
    world.wait(20)
    audit = world.audit()
    assert standings(audit) == [("unobserved", 130), ("compliant", 20)]  # since it was last read
    assert "overflowed" in audit.intervals[0].reason


def test_a_reboot_passes_and_ends_a_drift(world):
    world.reboot(off_for=4000)
    world.wait(50)
    after = [("powered-off", 4000), ("unobserved", 20), ("compliant", 50)]
    assert (world.audit().exit_code, standings(world.audit())) == (0, [FINE, *after])
    world.write(SWAP, 44)
    world.wait(0.1)  # so that only the next boot's daemon looks at it
    world.reboot(off_for=60)
    world.wait(400)
    audit = world.audit()
    assert [each[2:] for each in drifts(audit)] == [(0, "/usr/bin/tee")]
    assert standings(audit)[-1] == ("compliant", 400)
    assert [event.text for event in audit.events] == ["the host booted after a shutdown"] * 2


def test_a_power_cut_leaves_its_last_moments_unobserved(world):
    world.reboot(off_for=4000, cleanly=False)
    audit = world.audit()
    assert standings(audit) == [
        ("compliant", 90),
        ("unobserved", 90),
        ("powered-off", 3920),
        ("unobserved", 20),
    ]
    assert (audit.exit_code, audit.events[0].text) == (
        0,
        "the host booted after a crash or a power cut",
    )


def test_a_host_whose_daemon_was_stopped_is_not_taken_for_powered_off(world):
    world.stop_daemon()
    world.wait(5000)
    world.reboot(off_for=60)
    assert standings(world.audit()) == [FINE, ("unobserved", 5080)]
    assert len(world.run("drift").gaps) == 1


def journald_lists(host, *boots):
    def moment(seconds):
        return time.strftime("%a %Y-%m-%d %H:%M:%S UTC", time.gmtime(START + seconds))

    listed = "".join(f" -1 {id} {moment(first)}—{moment(last)}\n" for id, first, last in boots)
    host.facts["programs"] = {"journalctl --list-boots --utc --no-pager --quiet": listed}
    host.save_facts()


def test_journald_reveals_a_boot_without_tuneprof(world):
    world.reboot(off_for=4000)
    journald_lists(world.host, ("e" * 32, 200, 4000))
    audit = world.audit()
    assert standings(audit)[1:4] == [
        ("powered-off", 100),
        ("unobserved", 3800),
        ("powered-off", 100),
    ]
    assert audit.exit_code == 1


@pytest.mark.parametrize("ending", ["stop_daemon", "kill_daemon"])
def test_journald_shows_how_long_the_host_outlived_the_daemon(world, ending):
    world.reboot(off_for=10, boot_id="d" * 8 + "-" + "d" * 24)
    getattr(world, ending)()
    world.wait(1000)
    world.reboot(off_for=5000)
    journald_lists(world.host, ("d" * 32, 110, 1130))
    assert standings(world.audit(START + 130))[:2] == [("unobserved", 1000), ("powered-off", 5000)]


def test_a_fallback_is_drift_until_it_is_confirmed(world):
    with writing(world.context()) as session:
        session.save(session.state._replace(fallback="2 boots did not complete. See why"))
    world.wait(300)
    world.run("confirm", message="seen")
    world.wait(10)
    audit = world.audit()
    assert standings(audit)[1:] == [("drifted", 100), ("compliant", 10)]
    assert [event[1:] for event in audit.events] == [("fallback", "2 boots did not complete")]
    assert (audit.failed_on, audit.commands[-1][2:4]) == (("drifted",), ("confirm", "seen"))


def test_a_refused_command_is_listed_but_not_its_preview_or_a_typo(world):
    with pytest.raises(api.RefusedError):
        world.run("set", "vm.max_map_count=10", dry_run=True)
    with pytest.raises(api.UsageError):
        world.run("set", "vm.swapiness=10")
    with pytest.raises(api.RefusedError):
        world.run("set", "vm.max_map_count=10", message="why not")
    audit = world.audit()
    assert [each[1:5] for each in audit.commands[1:]] == [
        ("bob as root", "set vm.max_map_count", "why not", "refused")
    ]
    whole = world.audit(private=True).commands[1]
    assert (audit.exit_code, whole.command) == (0, "set vm.max_map_count=10") and whole.note


def test_a_benchmark_is_excepted_and_an_interrupted_command_unobserved(world):
    with writing(world.context()) as session, TemporaryTransaction(session, "trial b"):
        world.loop.time += 30
    world.wait(10)
    with writing(world.context()) as session:
        session.begin("apply", "apply b", ())
    world.wait(20)
    world.run("repair")
    world.wait(5)
    assert standings(world.audit())[1:] == [
        ("excepted", 30),
        ("compliant", 10),
        ("unobserved", 20),
        ("compliant", 5),
    ]


def test_what_is_pending_or_unmatched_is_listed_and_is_no_drift(world):
    world.run("apply", ["a", world.host.profile("san", "[disk]\ndevices = sdz\nreadahead = 8")])
    world.wait(300)
    audit = world.audit()
    assert (audit.exit_code, [each.status for each in audit.differences]) == (0, ["unmatched"])


def test_a_lost_journal_makes_the_time_before_it_unobserved(world):
    world.host.path(paths.JOURNAL).unlink()
    world.wait(300)
    audit = world.audit()
    assert standings(audit) == [("unobserved", 300), ("compliant", 100)]


def test_a_torn_line_in_the_daemons_log_costs_only_itself(world):
    with world.host.path(paths.WATCH_LOG).open("a") as file:
        file.write('\n["boot-1", 5\0\0\n[1]\n{"a": 1}\n["boot-1", "x", 1, "stopped"]')
    world.stop_daemon()
    assert watch_log.read(str(world.host.root))[-1].state == "stopped"
    assert standings(world.audit()) == [FINE]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--since", "soon"), "not a time"),
        (("--since", "1h", "--until", "2h"), "earlier than"),
        (("--allow-gap", "long"), "not a length of time"),
        (("--html", "/"), "exists"),
    ],
)
def test_bad_input(tuneprof, words, cause):
    assert cause in tuneprof.error("audit", *words)


def test_a_drift_that_ended_with_its_boot_is_no_part_of_a_period_that_starts_after_it(world):
    world.write(SWAP, 44)
    world.wait(10)
    world.reboot(off_for=1000)
    assert [world.audit(START + since).exit_code for since in (105, 500, 1125)] == [1, 0, 0]


def test_a_setting_that_cannot_be_read_is_listed(world, monkeypatch):
    read = SnapshotHost.read

    def failing(host, path):
        if path.endswith("swappiness"):
            raise OSError(errno.ENOMEM, "Cannot allocate memory")
        return read(host, path)

    monkeypatch.setattr(SnapshotHost, "read", failing)
    assert [(each.name, each.status) for each in world.audit().differences] == [(SWAP, "error")]


def test_a_second_value_from_the_same_program_is_a_drift_of_its_own(world):
    for value in (30, 90):
        world.write(SWAP, value)
        world.wait(20)
    assert [each[1:3] for each in drifts(world.audit())] == [("30", 20), ("90", 20)]


def test_a_period_in_which_a_drift_may_have_begun_unseen_does_not_pass(world):
    world.write(SWAP, 44, pid=None)
    world.wait(300)
    audit = world.audit(START + 110, until=times.stored(START + 130))
    assert (audit.failed_on, standings(audit)) == (("drifted",), [("unobserved", 20)])


def test_drift_that_a_command_leaves_alone_is_known_from_then_on(world):
    world.write(CACHE, 44, pid=None)
    world.run("set", f"{SWAP}=2")
    world.wait(20)
    assert standings(world.audit())[-1] == ("drifted", 20)


@pytest.mark.parametrize(("pid", "ending"), [(CRON, "put back by"), (None, "a check found it")])
def test_a_transaction_gets_no_credit_for_a_drift_that_it_did_not_end(world, pid, ending):
    world.write(CACHE, 44)
    world.wait(20)
    world.write(CACHE, 50, pid)
    world.loop.time += 0.2
    world.run("set", f"{SWAP}=2")
    world.wait(20)
    (drift,) = world.audit().differences
    assert drift.note.startswith(ending) and drift.seconds == (20 if pid else 20.2)


def test_a_power_cut_is_not_blamed_on_a_stopped_daemon(world):
    world.run("apply", "b")  # This is on record, and later than the daemon's last sign of life.
    world.reboot(off_for=4000, cleanly=False)
    audit = world.audit()
    reasons = {each.reason for each in audit.intervals[1:-2]}
    assert len(reasons) == 1 and "without a shutdown" in reasons.pop()
    assert world.run("drift").gaps[0][:2] == (times.stored(START + 90), times.stored(START + 4120))


def test_every_transaction_is_listed_and_an_undo_says_what_it_undid(world):
    disks = world.host.profile("disks", "[disk]\nreadahead = 8")
    world.run("apply", ["a", disks])
    world.host.disk("sdq", "naa.9")
    unattended.hotplug(world.context(), ["sdq"])
    world.run("rollback", transaction=2)
    commands = world.audit().commands
    assert [each.transaction for each in commands] == [1, 2, 3, 4]
    assert (commands[2].note, commands[3].note[:20]) == ("sdq:readahead", "undoes transaction 2")


@pytest.fixture
def without_room(monkeypatch):
    """From the call on, the journal cannot be written."""
    connect = sqlite3.connect

    def read_only(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA query_only = ON")
        return database

    return lambda: monkeypatch.setattr(sqlite3, "connect", read_only)


@pytest.mark.parametrize("words", [("apply", "a"), ("repair",)])
def test_a_command_that_changes_nothing_needs_no_room_in_the_journal(world, without_room, words):
    without_room()
    assert world.run(*words).warnings == ()
    world.offset += 3600  # This step is news for the timeline.
    result = world.run(*words)
    assert (result.exit_code, result.changes) == (0, ())
    assert "readonly database" in result.warnings[0].message


def test_only_root_may_audit(world, tuneprof, monkeypatch):
    monkeypatch.setattr(SnapshotHost, "is_privileged", False)
    assert "only root may read the journal" in tuneprof.error("audit", exits=5)


def test_a_switch_back_does_not_work_the_digest_out_again(world, monkeypatch):
    world.run("apply", "b")
    world.wait(10)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "hashlib", None)
        world.run("apply", "a")
    world.wait(10)
    first, second, third = (each.digest for each in world.audit().intervals)
    assert second != first == third == world.run("verify").digest


def test_a_repair_ends_the_drift_of_a_write_that_had_not_been_looked_at(world):
    world.write(SWAP, 2)
    world.wait(10)
    world.write(SWAP, 9, CRON)
    world.loop.time += 3  # The daemon holds its checks back, as after a storm.
    world.run("repair")
    world.loop.time += 7
    world.wait(20)
    audit = world.audit()
    assert drifts(audit) == [(SWAP, "2", 10, "/usr/bin/tee"), (SWAP, "9", 3, "/usr/sbin/sysctl")]
    assert audit.differences[1].note == "ended by transaction 2 (repair)"
    assert standings(audit) == [FINE, ("drifted", 13), ("compliant", 27)]
