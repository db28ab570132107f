"""The revert plan that a command hands to the daemon."""

import re

import pytest

from tests.daemon.test_timed_revert import Daemon
from tests.fakehost import THP
from tests.fakekernel import Killed
from tuneprof.engine import executor
from tuneprof.host import revert_plan
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.journal import state, store

PROFILE = """
    [sysctl]
    vm.swappiness = 1
    vm.max_map_count = 10
    [vm]
    dirty_bytes = 64M
    transparent_hugepages = never
    [disk]
    readahead = 258
    [hugepages]
    node1 = 10
"""
UNCONFIRMED = ("--confirm-within", "1m", "--force")


@pytest.fixture(autouse=True)
def daemon_runs(host, monkeypatch):
    host.numa()
    monkeypatch.setattr(SnapshotHost, "wake_daemon", lambda host: True)


@pytest.fixture
def deadline(host, kernel, monkeypatch):
    """Lets the daemon's deadline pass, and returns how many settings went back."""

    def write(path, text, flags=0):
        assert kernel.accepts(path.removeprefix(str(host.root)), text.strip())

    def follow():
        daemon = Daemon(host)
        late = state.boot_clock() + 61
        monkeypatch.setattr(state, "boot_clock", lambda: late)
        with monkeypatch.context() as patch:
            patch.setattr(revert_plan.files, "write_once", write)
            daemon.loop.advance(61)
        return int(re.search(r"([0-9]+) put back", daemon.log.take()[0][1])[1])

    return follow


def own_files(host):
    """Without the sums that a real kernel keeps of its pools."""
    return {k: v for k, v in host.state().items() if "free_huge" not in k and "vm/nr_huge" not in k}


def test_plain_writes_alone_give_the_host_back_and_the_journal_follows(tuneprof, host, deadline):
    host["vm.min_free_kbytes"] = 20000
    original = own_files(host)
    tuneprof.apply("[sysctl]\nvm.swappiness = 5\nvm.vfs_cache_pressure = 50")
    before = own_files(host)
    tuneprof.apply(PROFILE, *UNCONFIRMED)
    assert deadline() == 9
    assert own_files(host) == before
    assert "nothing is waiting" in tuneprof.error("confirm")
    tuneprof("verify")
    assert tuneprof("off")["skipped"] == []
    assert own_files(host) == original


def test_it_leaves_someone_elses_value(tuneprof, host, deadline):
    tuneprof.apply(PROFILE, *UNCONFIRMED)
    host["vm.swappiness"], host[f"{THP}/enabled"] = 33, "always [madvise] never"
    deadline()
    assert [host[name] for name in ("vm.swappiness", f"{THP}/enabled", "vm.max_map_count")] == [
        "33",
        "madvise",
        "65530",
    ]


@pytest.mark.parametrize("writes", [0, 2, 5])
def test_it_is_held_before_the_first_write(tuneprof, host, kernel, deadline, writes):
    before = own_files(host)
    kernel.kill_before_write(writes)
    with pytest.raises(Killed):
        tuneprof.apply(PROFILE, *UNCONFIRMED)
    assert deadline() >= writes
    assert own_files(host) == before


@pytest.mark.parametrize(
    "words", [["confirm"], ["confirm", "--no"], ["off"], ["rollback", "--transaction"]]
)
def test_it_is_withdrawn_when_the_apply_is_settled(tuneprof, host, words):
    tuneprof.apply(PROFILE, *UNCONFIRMED)
    assert host.path(revert_plan.PATH).stat().st_mode & 0o777 == 0o600
    tuneprof(*words)
    assert not host.path(revert_plan.PATH).exists()


def test_the_daemon_and_the_journal_have_one_deadline(tuneprof, host):
    tuneprof.apply(PROFILE, *UNCONFIRMED)
    stored = store.read_state(SnapshotHost(host.root)).unconfirmed.deadline
    assert float(host.path(revert_plan.PATH).read_text().split()[0]) == stored


def test_nothing_is_written_unless_the_daemon_takes_it(tuneprof, kernel, monkeypatch):
    monkeypatch.setattr(SnapshotHost, "await_daemon", lambda host, path, text: False)
    assert "did not take" in tuneprof.apply(PROFILE, *UNCONFIRMED, exits=2)["error"]["message"]
    assert kernel.writes == []


def test_a_command_that_stalls_past_the_deadline_fails(tuneprof, host, kernel):
    before = host.state()
    kernel.before_write = lambda: host.path(revert_plan.PATH).unlink(missing_ok=True)
    text = "[sysctl]\nvm.swappiness = 1"
    assert "stalled" in tuneprof.apply(text, *UNCONFIRMED, exits=3)["error"]["message"]
    assert host.state() == before


def test_nothing_more_is_written_once_the_daemon_has_used_the_plan(
    tuneprof, host, kernel, monkeypatch
):
    def used_at_once(snapshot, path, text):
        host.path(revert_plan.PATH).unlink()
        return True

    monkeypatch.setattr(SnapshotHost, "await_daemon", used_at_once)
    assert "stalled" in tuneprof.apply(PROFILE, *UNCONFIRMED, exits=3)["error"]["message"]
    assert kernel.writes == []


@pytest.mark.parametrize("flags", [UNCONFIRMED, ("--force",), ("--force", "--one-by-one")])
def test_a_command_that_runs_out_of_memory_between_writes_puts_them_back(
    tuneprof, host, kernel, monkeypatch, flags
):
    def read_back(outcome):
        if outcome.step.knob.name == "vm.max_map_count" and outcome.step.after == "10":
            raise MemoryError
        return real(outcome)

    before, real = own_files(host), executor._read_back
    monkeypatch.setattr(executor, "_read_back", read_back)
    check = ("--check", "true") if "--one-by-one" in flags else ()
    tuneprof.apply(PROFILE, *flags, *check, exits=3)
    assert own_files(host) == before


def test_what_the_command_cannot_put_back_is_left_to_the_daemon(tuneprof, host, kernel, deadline):
    def fail_from_then_on():
        if host["vm.max_map_count"] == "10":
            raise MemoryError

    before, ordinary = own_files(host), kernel.before_write
    kernel.before_write = fail_from_then_on
    tuneprof.apply(PROFILE, *UNCONFIRMED, exits=4)
    kernel.before_write = ordinary
    assert deadline() >= 1
    assert host["vm.max_map_count"] == "65530"
    tuneprof("off")
    assert own_files(host) == before


def test_a_value_that_the_daemon_has_put_back_is_not_someone_elses(tuneprof, host, deadline):
    kept = tuneprof.apply("[sysctl]\nvm.swappiness = 5")
    tuneprof("off")
    tuneprof.apply("[sysctl]\nvm.swappiness = 5", *UNCONFIRMED)
    deadline()
    tuneprof("rollback", "--to", str(kept["transaction"]))
    assert host["vm.swappiness"] == "5"


@pytest.mark.parametrize("by_the_daemon", [True, False])
def test_the_history_has_each_way_back_whoever_wrote_it(tuneprof, host, deadline, by_the_daemon):
    tuneprof.apply("[sysctl]\nvm.swappiness = 5\nvm.vfs_cache_pressure = 50")
    tuneprof.apply(
        "[sysctl]\nvm.swappiness = 1\n[disk]\ndevices = sda\nreadahead = 8", *UNCONFIRMED
    )
    host["vm.swappiness"] = 33
    tuneprof("repair")
    if by_the_daemon:
        deadline()
    tuneprof("confirm", "--no")
    rows = tuneprof("history")["transactions"][-1]["changes"]
    assert sorted((c["name"], c["before"], c["after"], c["kind"], c["state"]) for c in rows) == [
        ("sda:readahead", "8", "128", "undo", "applied"),
        ("vm.swappiness", "1", "5", "undo", "applied"),
        ("vm.vfs_cache_pressure", "100", "50", "undo", "applied"),
    ]
    tuneprof("rollback", str(next(c["id"] for c in rows if c["name"] == "vm.swappiness")))
    assert host["vm.swappiness"] == "1"
