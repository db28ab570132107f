"""apply --check, and --one-by-one."""

import shlex
import signal
import subprocess
import sys
import time

import pytest

from tests.command import statuses
from tuneprof import api
from tuneprof.host.snapshot import SnapshotHost

THREE = "[sysctl]\nvm.swappiness = 1\nvm.vfs_cache_pressure = 50\nvm.zone_reclaim_mode = 1"
KEYS = ("vm.swappiness", "vm.vfs_cache_pressure", "vm.zone_reclaim_mode")
HATES_50 = "echo $(cat swappiness vfs_* zone_*) >> $LOG; ! grep -x 50 vfs_cache_pressure"


@pytest.fixture
def check(host, tmp_path):
    """The flags for a script that runs in /proc/sys/vm."""

    def flags(script, timeout="1s"):
        line = f"cd {host.path('/proc/sys/vm')}; LOG={tmp_path}/log; {script}"
        return ["--check", shlex.join(["sh", "-c", line]), "--check-timeout", timeout]

    return flags


def seen(tmp_path):
    return (tmp_path / "log").read_text().splitlines()


def test_a_check_that_fails_before_stops_all_writing(tuneprof, kernel, check):
    refused = tuneprof.apply(THREE, *check("echo down; false"), exits=2)
    assert refused["error"]["message"].endswith("sh exited with 1: down")
    assert kernel.writes == []


@pytest.mark.parametrize("flags", [[], ["--keep-going"]])
def test_a_check_that_fails_afterwards_puts_all_back(tuneprof, host, check, tmp_path, flags):
    before = host.state()
    tuneprof.apply(THREE, *check(HATES_50), *flags, exits=3)
    assert seen(tmp_path) == ["60 100 0", "1 50 1", "60 100 0"]
    assert (host.state(), tuneprof("status")["profiles"]) == (before, [])


@pytest.mark.parametrize("stays_down", [False, True])
def test_it_says_so_if_the_check_still_fails_with_all_put_back(tuneprof, host, check, stays_down):
    crashes = "grep -x 1 swappiness && touch $LOG; ! test -e $LOG"
    flags = check(crashes if stays_down else HATES_50)
    printed = tuneprof.text("apply", host.profile("p", THREE), *flags, exits=3)
    assert ("still fails now that the settings are back" in printed.err) == stays_down


def test_a_second_check_does_not_replace_the_first(tuneprof, kernel):
    refused = tuneprof.apply(THREE, "--check", "false", "--check", "true", exits=2)
    assert "only once" in refused["error"]["message"]
    assert kernel.writes == []


def test_the_hint_for_a_bad_time_names_the_unit_of_a_bare_number(tuneprof, host):
    flags = ("--check", "true", "--pause", "abc")
    printed = tuneprof.text("apply", host.profile("p", THREE), *flags, exits=2)
    assert "number of seconds" in printed.err


def test_what_cannot_be_undone_waits_for_the_check(tuneprof, host, kernel, check):
    one_way = "\nkernel.modules_disabled = 1\nvm.drop_caches = 3"
    tuneprof.apply(THREE + one_way, *check(HATES_50), exits=3)
    assert {"modules_disabled", "drop_caches"}.isdisjoint(name for name, _ in kernel.writes)
    tuneprof.apply(THREE + one_way, *check("true"))
    assert [name for name, _ in kernel.writes[-2:]] == ["modules_disabled", "drop_caches"]


def test_a_service_gets_time_to_settle(tuneprof, host, check):
    tuneprof.apply(THREE, *check("echo >> $LOG; test $(wc -l < $LOG) != 2", "20s"))
    assert host["vm.swappiness"] == "1"


def test_a_check_that_hangs_is_killed(tuneprof, host, check):
    failed = tuneprof.apply(THREE, *check("grep 60 swappiness || sleep 99"), exits=3)
    assert "did not succeed in 1 s" in failed["error"]["message"]


def test_one_by_one_names_the_line_and_puts_all_back(tuneprof, host, check, tmp_path):
    before = host.state()
    printed = tuneprof.text(
        "apply", host.profile("p", THREE), "--one-by-one", *check(HATES_50), exits=3
    )
    assert "p.conf:3: vm.vfs_cache_pressure: it broke the check" in printed.err
    assert "[2/3]" in printed.err
    assert (seen(tmp_path), host.state()) == (["60 100 0", "1 100 0", "1 50 0", "60 100 0"], before)


@pytest.mark.parametrize("earlier", ["100", "70"])
def test_keep_going_holds_only_the_line_that_fails(tuneprof, host, check, earlier):
    original = host.state()
    if earlier != "100":
        tuneprof.apply(f"[sysctl]\nvm.vfs_cache_pressure = {earlier}")
    before = host.state()
    partly = tuneprof.apply(THREE, "--one-by-one", "--keep-going", *check(HATES_50), exits=4)
    assert [each["state"] for each in partly["changes"]] == ["applied", "reverted", "applied"]
    assert [each["name"] for each in partly["overrides"]] == ["vm.vfs_cache_pressure"]
    tuneprof("verify")
    tuneprof("repair")
    host.reboot(original)
    tuneprof("boot")
    assert [host[key] for key in KEYS] == ["1", earlier, "1"]
    tuneprof("rollback", "--transaction", str(partly["transaction"]))
    assert [host[key] for key in KEYS] == [before[f"/proc/sys/vm/{key[3:]}"] for key in KEYS]
    assert tuneprof("status")["overrides"] == []


def test_a_line_that_the_kernel_refuses_is_held_too(tuneprof, host, check):
    text = THREE.replace("= 1\n", "= 999\n")
    tuneprof.apply(text, "--one-by-one", "--keep-going", *check("true"), exits=4)
    assert statuses(tuneprof("verify")) == dict(zip(KEYS, ("held", "ok", "ok")))


def test_if_undoing_the_line_does_not_help_all_goes_back(tuneprof, host, check):
    before = host.state()
    breaks_for_good = "grep -x 50 vfs_* && touch $LOG; test ! -e $LOG"
    failed = tuneprof.apply(THREE, "--one-by-one", "--keep-going", *check(breaks_for_good), exits=3)
    assert "did not help" in failed["error"]["message"]
    assert host.state() == before


def test_a_line_is_all_its_devices_and_lines_that_need_each_other_are_one(
    tuneprof, host, check, kernel
):
    host["vm.overcommit_memory"], host["vm.overcommit_kbytes"], host["vm.overcommit_ratio"] = (
        0,
        0,
        1,
    )
    text = "[sysctl]\nvm.overcommit_memory = 2\nvm.overcommit_ratio = 90\n[disk]\nreadahead = 8"
    printed = tuneprof.text("apply", host.profile("p", text), "--one-by-one", *check("true"))
    first, second = printed.err.splitlines()
    assert ("p.conf:2" in first, "p.conf:3" in first, second[-8:]) == (True, True, "p.conf:5")
    assert len(kernel.writes) == 4


def test_it_pauses_and_can_wait_to_be_confirmed(tuneprof, host, check, monkeypatch):
    monkeypatch.setattr(SnapshotHost, "wake_daemon", lambda host: True)
    slept, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: slept.append(seconds) or sleep(seconds))
    flags = ("--one-by-one", "--pause", "250ms", "--confirm-within", "1m")
    tuneprof.apply(THREE, *flags, *check("true"))
    assert slept.count(0.2) == 3
    tuneprof("confirm", "--no")
    assert [host[key] for key in KEYS] == ["60", "100", "0"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_in_the_middle_puts_all_back(host, check, number):
    before = host.state()
    kills = f"grep -x 50 vfs_* && kill -{number.value} $PPID && sleep 99; true"
    argv = [sys.executable, "-m", "tuneprof", "--root", str(host.root), "apply"]
    argv += [host.profile("p", THREE), "--one-by-one", "--keep-going", *check(kills, "60s")]
    # The pipe stays open until the process that recovers has ended too.
    done = subprocess.run(argv, capture_output=True, check=False, timeout=30)
    assert done.returncode == (3 if number == signal.SIGINT else -9)
    assert host.state() == before


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--one-by-one"], "need --check"),
        (["--check", ""], "no program"),
        (["--check", "a 'b"], "closing quotation"),
        (["--check", "true && false"], "no shell"),
        (["--check", "/no/such"], "cannot start"),
        (["--check", "true", "--check-timeout", "0"], "above 0"),
        (["--check", "true", "--pause", "soon"], "soon"),
    ],
)
def test_a_bad_check_writes_nothing(tuneprof, kernel, flags, cause):
    assert cause in tuneprof.apply(THREE, *flags, exits=2)["error"]["message"]
    assert kernel.writes == []


def test_the_api_takes_a_check(host):
    with pytest.raises(api.ChangeError, match="broke the check"):
        check = ["grep", "60", str(host.path("vm.swappiness"))]
        api.apply(
            host.profile("p", THREE), check=check, check_timeout=1, one_by_one=True, root=host.root
        )
