"""The daemon's parts together, on a fake clock, with real commands and the workers' real jobs."""

import json
from unittest.mock import Mock

import pytest

from tests.daemon.fakes import (
    FAILED,
    FakeLog,
    FakeLoop,
    FakeMemoryLock,
    FakeUdev,
    FakeWorkers,
    fake_fanotify,
)
from tests.daemon.test_drift_watch import checked
from tests.daemon.test_watcher import AHEAD, SWAPPINESS
from tuneprof import paths
from tuneprof.daemon.fanotify import Write
from tuneprof.daemon.hotplug import DeviceEvent
from tuneprof.daemon.log import CHANGE_ID, FALLBACK_ID
from tuneprof.daemon.service import Service
from tuneprof.daemon.workers import Job
from tuneprof.host import census, daemon_link, files
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.journal import FORMAT, state

PROFILE = "[sysctl]\nvm.swappiness = 1\n[disk]\ndevices = sda\nreadahead = 8"


class Daemon:
    def __init__(self, host, job, followers):
        self.host, self.job, self.udev = host, job, FakeUdev()
        self.loop, self.workers = FakeLoop(round(state.boot_clock())), FakeWorkers()
        self.log, self.memory = FakeLog(), FakeMemoryLock()
        self.system = Mock(receive_device=self.udev.receive)
        self.service = Service(
            self.loop,
            self.workers.start,
            self.log,
            self.system,
            self.memory,
            followers,
            str(host.root),
        )
        self.service.start()

    def tell(self, message=daemon_link.CHANGED):
        assert daemon_link.wake(str(self.host.path(paths.WAKE)), message)
        self.loop.dispatch()

    def work(self, seconds=0):
        """Lets that time pass, and does every job. Returns their names."""
        done = []
        self.loop.advance(seconds)
        while self.workers.jobs:
            name, arguments = self.workers.jobs[0][:2]
            self.workers.answer(name, json.loads(json.dumps(self.job(name, **arguments))))
            self.loop.advance(0)
            done.append(name)
        return done

    def publish(self, **fields):
        files.replace(
            str(self.host.path(paths.PUBLISHED)), json.dumps({"format": FORMAT, **fields})
        )
        self.tell()

    @property
    def notified(self):
        return [call.args[0] for call in self.system.notify.call_args_list]

    @property
    def status(self):
        return [text for text in self.notified if text.startswith("STATUS=")][-1][7:]


@pytest.fixture
def fanotify(monkeypatch):
    yield from fake_fanotify(monkeypatch)


@pytest.fixture
def start(host, job, fanotify, daemon_runs, monkeypatch):
    monkeypatch.setattr(census, "take", lambda names: dict.fromkeys(names, 7))
    host[paths.CONFIG] = "drift_interval = 10m"
    return lambda *followers: Daemon(host, job, followers)


@pytest.fixture
def daemon(start):
    started = start()
    started.work()
    return started


def test_it_is_ready_after_a_first_pass_and_a_survey(start):
    daemon = start()
    assert (daemon.notified, daemon.workers.names) == (["STATUS=Active: none"], ["hotplug"])
    assert daemon.workers.answer("hotplug")["maybe_missed"]
    assert daemon.service.watcher.newest_transaction == 0
    assert (daemon.loop.due(), daemon.work()) == ([0], ["survey"])
    assert (daemon.notified[-1], daemon.loop.due()) == ("READY=1", [600])
    assert not daemon.system.properties_changed.called


def test_systemd_is_not_woken_for_a_status_that_it_has(daemon, tuneprof):
    for _ in range(2):
        tuneprof("set", "vm.swappiness=1")
        daemon.tell()
        daemon.work(1)
    told = [text for text in daemon.notified if text.startswith("STATUS=")]
    assert told == ["STATUS=Active: none", "STATUS=Active: none; 1 overridden"]


def test_a_restart_neither_looks_at_every_device_nor_logs_anything_again(tuneprof, start):
    tuneprof.apply(PROFILE)
    first = start()
    first.work()
    assert len(first.log.take()) == 2
    again = start()
    assert again.service.watcher.newest_transaction == 1
    assert not again.workers.jobs[0].arguments["maybe_missed"]
    assert (again.work(), again.log.take()) == (["hotplug", "survey"], [])


def test_the_boot_waits_two_seconds_for_a_first_pass_that_has_the_lock(start):
    daemon = start()
    assert daemon.loop.due() == []
    daemon.tell("+7\n")
    daemon.loop.advance(1)
    daemon.tell("-+7\n")
    assert daemon.loop.due() == [1]
    daemon.loop.advance(1)
    assert daemon.workers.names == ["hotplug", "survey"]
    daemon.workers.answer("survey", FAILED)
    daemon.tell("-")
    daemon.workers.answer("hotplug")
    assert (daemon.notified[-1], daemon.loop.due()) == ("READY=1", [])
    assert len(daemon.loop.watches) == 2  # Writes are watched unless the config is known to say no.


@pytest.mark.parametrize("since", ["nothing", "new device", "reset value", "gone disk"])
def test_no_worker_starts_at_boot_if_all_is_as_the_boot_unit_left_it(
    tuneprof, host, start, monkeypatch, since
):
    tuneprof.apply(PROFILE)
    host.reboot({AHEAD: "128", "vm.swappiness": "60"})
    monkeypatch.setenv("TUNEPROF_EARLY", "1")
    tuneprof("boot")
    if since == "new device":
        monkeypatch.setattr(census, "take", lambda names: dict.fromkeys(names, 8))
    elif since == "reset value":
        host[AHEAD] = 128
    elif since == "gone disk":
        host.path(AHEAD).unlink()
    daemon, is_same = start(), since == "nothing"
    assert daemon.workers.names == ([] if is_same else ["hotplug"])
    assert ("READY=1" in daemon.notified) == host.path(paths.FIRST_PASS_AT).exists() == is_same


def test_a_commands_brief_is_logged_and_announced_without_a_worker(daemon, tuneprof):
    tuneprof.apply(PROFILE)
    daemon.tell()
    assert (daemon.work(5), daemon.status) == ([], "Active: p")
    assert daemon.service.hotplug.subsystems >= {"block"}
    assert daemon.service.watcher.newest_transaction == 1
    record = next(r for r in daemon.log.records if r["TUNEPROF_NAME"] == "vm.swappiness")
    assert (record["MESSAGE"], record["PRIORITY"]) == ("vm.swappiness: 60 -> 1 (apply p)", "6")
    assert (record["MESSAGE_ID"], record["TUNEPROF_TRANSACTION"]) == (CHANGE_ID, "1")
    daemon.tell()
    daemon.system.properties_changed.assert_called_once_with({"Profiles": ["p"]})
    assert daemon.system.transaction_finished.call_count == 1


def test_a_change_that_was_not_applied_is_logged_as_a_warning():
    log = FakeLog()
    change = dict.fromkeys(("id", "transaction", "setting", "before", "after", "source"))
    change.update(name="a", before_text="1", after_text="2", state="failed")
    log.transaction({"user": "root", "command": "repair", "changes": [change]})
    assert log.take() == [(4, "a: 1 -> 2 [failed] (repair)")]


def test_a_run_of_commands_gets_one_survey_and_meanwhile_every_device_matters(daemon, tuneprof):
    for value in (1, 2, 3):
        tuneprof("set", f"vm.swappiness={value}")
    daemon.tell()
    assert (daemon.service.hotplug.subsystems, daemon.loop.due()[0]) == (None, 0.5)
    daemon.loop.advance(0.5)
    assert (daemon.work(), len(daemon.log.take())) == (["survey"], 3)
    assert (daemon.host[paths.LOGGED], daemon.status) == ("3", "Active: none; 1 overridden")


def test_a_brief_is_not_taken_while_a_survey_may_log_the_same_transaction(daemon, tuneprof):
    daemon.service.reload()
    tuneprof("set", "vm.swappiness=1")
    daemon.tell()
    assert (daemon.work(1), len(daemon.log.take())) == (["survey", "survey"], 1)


def test_a_reload_takes_up_the_config_and_repeats_its_warnings(daemon, host, fanotify):
    host[paths.CONFIG] = "drift_interval = 5s\nwatch_writes = no\nnonsense = 1"
    for _ in range(2):
        daemon.service.reload()
        assert (daemon.notified[-1], daemon.work()) == ("RELOADING=1", ["survey"])
        assert (daemon.notified[-1], len(daemon.log.take())) == ("READY=1", 1)
    assert (daemon.loop.due(), fanotify.is_open) == ([5], False)


def test_a_new_disk_is_tuned(daemon, tuneprof, host):
    tuneprof.apply("[disk]\nreadahead = 8")
    daemon.tell()
    host.disk("sdb", "naa.7", slot=2)
    daemon.udev.append(DeviceEvent("add", "block", "sdb"))
    daemon.service.hotplug.read_devices()
    assert (daemon.work(1), host["/sys/block/sdb/queue/read_ahead_kb"]) == (["hotplug"], "8")


def test_a_new_link_has_its_folders_watched(daemon, fanotify):
    daemon.service.hotplug.on_link()
    assert (daemon.work(1), fanotify.marks) == ([], 1)


def test_a_foreign_write_is_announced_as_drift_until_it_is_repaired(
    daemon, tuneprof, host, fanotify
):
    tuneprof.apply(PROFILE)
    daemon.tell()
    host["vm.swappiness"] = 5
    fanotify.writes.append(Write(SWAPPINESS, 7))
    daemon.loop.watches[fanotify.descriptor]()
    assert (daemon.work(1), daemon.status) == (["check"], "Active: p; 1 drifted")
    assert not host.path(paths.OBSERVED_WRITES).exists()
    assert (daemon.work(600), daemon.system.drift_detected.call_count) == (["check"], 1)
    tuneprof("repair")
    daemon.tell()
    assert daemon.status == "Active: p"


def test_the_writes_of_those_who_held_the_lock_are_not_foreign(daemon, host, fanotify):
    def noted(message, *pids):
        fanotify.writes += [Write(SWAPPINESS, pid) for pid in pids]
        daemon.tell(message)
        return host.path(paths.OBSERVED_WRITES).exists()

    assert not noted("+4000000\n-+4000001\n-+7\n-+8\n-+9\n", 7, 8, 9)
    assert not noted("-", 9)
    assert noted("+7\n-", 9)


@pytest.mark.parametrize(("serial", "kept"), [(0, {"/sys/a"}), (1, set()), (-1, set())])
def test_what_is_unmanaged_is_known_only_until_the_next_change(daemon, serial, kept):
    daemon.host.path(paths.PUBLISHED).unlink(missing_ok=True)  # No command has run yet.
    daemon.loop.advance(600)
    daemon.workers.answer("check", checked(serial=serial, idle_paths=["/sys/a"]))
    assert daemon.service.watcher.unmanaged_paths == kept
    daemon.tell()
    assert daemon.service.watcher.unmanaged_paths == set()


def test_the_end_of_an_override_is_announced_and_checked(daemon):
    now = daemon.loop.wall_time()
    rows = {
        "a": {"name": "a", "goal": "=1", "until": now + 50, "earlier": {"name": "a", "goal": None}},
        "b": {"name": "b", "goal": "=2", "until": now + 90},
        "c": {"name": "c", "goal": ">=3"},
    }
    daemon.publish(overrides=rows)
    seen = [daemon.service.status.properties()["Overrides"]]
    for seconds in (50, 40):
        daemon.loop.advance(seconds - 1)
        assert "check" not in daemon.workers.names
        daemon.loop.advance(1)
        daemon.workers.answer("check", checked())
        seen.append(daemon.system.properties_changed.call_args.args[0]["Overrides"])
    lasting = {"c": ">=3"}
    assert seen == [
        {"a": "1", "b": "2", **lasting},
        {"a": "", "b": "2", **lasting},
        {"a": "", **lasting},
    ]
    assert daemon.loop.due() == [600]


def test_a_fallback_is_logged_once_and_stays_in_the_status(daemon):
    for serial in (1, 2):
        daemon.publish(serial=serial, fallback="it fell back", layers=[{"names": ["é", "b"]}])
        assert [record["MESSAGE_ID"] for record in daemon.log.records] == [FALLBACK_ID]
    assert daemon.log.take() == [(3, "it fell back")]
    assert daemon.status == "Active: \\xe9 b; fell back at boot: see `tuneprof status`"


@pytest.mark.parametrize("text", ["{", "{}", "[]", None])
def test_a_damaged_or_removed_state_counts_as_none(daemon, host, text):
    daemon.publish(layers=[{"names": ["a"]}])
    host.path(paths.PUBLISHED).unlink()
    if text:
        host[paths.PUBLISHED] = text
    daemon.tell()
    assert daemon.status == "Active: none"


def test_an_unconfirmed_apply_is_reverted_while_no_worker_can_start(
    daemon, tuneprof, host, monkeypatch
):
    tuneprof.apply(PROFILE, "--confirm-within", "1m")
    daemon.tell()
    assert daemon.status == "Active: p; waiting to be confirmed"
    assert not daemon.service.watcher.may_read_sysfs
    daemon.memory.is_short = True
    daemon.tell()
    assert daemon.loop.due()[:2] == [0.5, 1]
    for writes in (True, False):
        daemon.service.submit(Job("list", {}, Mock()), writes)
    assert (daemon.work(55), host["vm.swappiness"]) == ([], "1")
    daemon.loop.advance(15)
    assert host["vm.swappiness"] == "60"
    monkeypatch.setattr(state, "boot_clock", daemon.loop.now)
    assert sorted(daemon.work()) == ["expire", "list", "list", "survey"]
    assert (daemon.status, daemon.service.watcher.may_read_sysfs) == ("Active: none", True)


def test_a_daemon_that_has_lost_the_bus_stays_until_the_deadline(daemon, tuneprof, host):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1", "--confirm-within", "60s")
    daemon.tell()
    values_at_the_stop = []
    daemon.service.stop_after_any_revert(lambda: values_at_the_stop.append(host["vm.swappiness"]))
    daemon.work(30)
    assert values_at_the_stop == []
    daemon.work(35)
    assert values_at_the_stop[0] == "60"


def test_a_follower_that_fails_is_logged_and_the_others_go_on(start):
    failing, other = Mock(follow=Mock(side_effect=OSError("no device"))), Mock()
    failing.name = "latency"
    assert start(failing, other).log.take() == [(3, "cannot keep up the latency: no device")]
    assert other.follow.called


def test_callers_write_one_at_a_time_and_a_stop_waits_only_for_that(daemon):
    done, stopped = Mock(), Mock()
    for name, writes in (("apply", True), ("off", True), ("list", False)):
        daemon.service.submit(Job(name, {}, done), writes)
    for _ in range(64):
        daemon.service.submit(Job("off", {}, done), True)
    assert (daemon.workers.names, done.call_count) == (["apply", "list"], 1)
    daemon.service.stop(stopped)
    assert (daemon.notified[-1], stopped.called) == ("STOPPING=1", False)
    daemon.workers.answer("apply")
    assert (daemon.workers.names, stopped.called) == (["list"], True)


def test_only_root_can_write_to_the_pipe(daemon, host):
    assert host.path(paths.WAKE).stat().st_mode & 0o777 == 0o600


def test_a_disk_that_came_while_the_journal_was_damaged_is_tuned_after_its_repair(
    daemon, tuneprof, host, monkeypatch
):
    tuneprof.apply("[disk]\nreadahead = 8")
    daemon.tell()
    daemon.work(1)
    host[paths.JOURNAL] = "damage" * 100
    host.disk("sdz")
    daemon.udev.append(DeviceEvent("add", "block", "sdz"))
    daemon.service.hotplug.read_devices()
    assert daemon.work(1) == ["hotplug"]
    monkeypatch.setattr(SnapshotHost, "wake_daemon", lambda self: daemon.tell() or True)
    tuneprof("repair-journal")
    daemon.work(1)
    assert host["/sys/block/sdz/queue/read_ahead_kb"] == "8"


@pytest.mark.parametrize("is_lost", [True, False])
def test_a_check_publishes_the_state_again_if_its_copy_is_lost_or_old(job, tuneprof, host, is_lost):
    tuneprof("set", "vm.swappiness=1")
    old = host[paths.PUBLISHED]
    tuneprof("set", "vm.swappiness=2")
    new = host[paths.PUBLISHED]
    host[paths.PUBLISHED] = old
    if is_lost:
        host.path(paths.PUBLISHED).unlink()
    job("check", spare=[])
    assert host[paths.PUBLISHED] == new
