"""Tuning that stops a boot is left out of a later one."""

import pytest

from tuneprof import paths
from tuneprof.daemon.jobs import metrics
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.journal import boots, store

GOOD, BAD = "[sysctl]\nvm.swappiness = 1", "[sysctl]\nvm.max_map_count = 10"


@pytest.fixture
def boot(tuneprof, host, monkeypatch):
    """Resets the host, and returns the layers that it boots with."""
    original, asked = host.state(), []
    monkeypatch.setattr(SnapshotHost, "run_once_booted", lambda _, words: not asked.append(words))

    def reset(completes, exits=0):
        asked.clear()
        host.reboot(original)
        booted = tuneprof("boot", exits=exits)
        for words in asked * completes:
            tuneprof(*words)
        return booted["profiles"]

    return reset


def force_bad(tuneprof, host):
    tuneprof("apply", host.profile("bad", BAD), "--force")


def test_the_third_boot_falls_back_and_says_so_until_someone_acts(tuneprof, host, boot):
    tuneprof.apply(GOOD)
    tuneprof("set", "kernel.core_pattern=x")
    assert boot(completes=True) == ["p"]
    force_bad(tuneprof, host)
    assert [boot(completes=False), host["vm.max_map_count"]] == [["bad"], "10"]
    assert [boot(completes=False), boot(completes=True, exits=4)] == [["bad"], ["p"]]
    assert [host[k] for k in ("vm.max_map_count", "vm.swappiness", "kernel.core_pattern")] == [
        "65530",
        "1",
        "x",
    ]
    assert boot(completes=True) == ["p"]
    notice = tuneprof("status")["fallback"]
    assert "(bad, 1 overridden) did not complete" in notice
    assert "did not complete" in tuneprof.text("verify", exits=1).err
    number = notice.partition("--transaction ")[2].partition("`")[0]
    assert tuneprof("show", "--transaction", number)["profiles"] == ["bad"]
    numbers = {each["command"]: each["id"] for each in tuneprof("history")["transactions"]}
    assert int(number) + 1 == numbers["fallback"]
    published = store.read_copy(SnapshotHost(host.root))
    assert "tuneprof_boot_fallback 1" in metrics.render(published, [], [], None, 0)
    tuneprof("confirm")
    tuneprof("verify")


def test_with_no_good_boot_it_falls_back_to_none_and_can_be_tried_again(tuneprof, host, boot):
    host["/etc/kernel/cmdline"] = "ro"
    tuneprof.apply("[bootloader]\ncmdline = quiet")
    assert [boot(False), boot(False), boot(False, exits=4)] == [["p"], ["p"], []]
    assert host["/etc/kernel/cmdline"] == "ro"
    assert tuneprof("verify", exits=1)["failed_on"] == ["fallback"]
    tuneprof("apply", "p")
    assert tuneprof("status")["fallback"] is None
    assert [boot(False), boot(True), boot(False), boot(False), boot(False)] == [["p"]] * 5


def test_power_cuts_do_not_undo_tuning_that_has_booted_before(tuneprof, host, boot):
    for name in ("jvm", "redis"):
        tuneprof("apply", name)
        boot(completes=True)
    tuneprof("apply", "jvm")
    assert [boot(completes=False) for _ in range(4)] == [["jvm"]] * 4


def test_a_boot_vouches_only_for_the_tuning_that_it_began_with(tuneprof, host, boot):
    tuneprof.apply(GOOD)
    boot(completes=False)
    force_bad(tuneprof, host)
    tuneprof("boot", "--completed")
    assert [boot(False), boot(False), boot(False, exits=4)] == [["bad"], ["bad"], ["p"]]


def test_after_an_upgrade_the_tuning_that_the_host_booted_with_is_good(tuneprof, host, boot):
    tuneprof.apply(GOOD)
    boot(completes=False)
    host.path(paths.BOOTS).unlink()  # as a release that counted no boots leaves it
    force_bad(tuneprof, host)
    assert [boot(False), boot(False), boot(False, exits=4)] == [["bad"], ["bad"], ["p"]]


def test_the_attempt_is_on_disk_before_the_first_write(tuneprof, host, boot, kernel):
    force_bad(tuneprof, host)
    counts = []
    kernel.before_write = lambda: counts.append(boots.read(SnapshotHost(host.root)).failed)
    boot(completes=False)
    tuneprof("boot")
    assert (counts, boots.read(SnapshotHost(host.root)).failed) == ([1], 1)


def test_nothing_is_counted_where_nothing_would_report_completion(tuneprof, host):
    tuneprof.apply(GOOD)
    for _ in range(4):
        host.reboot({})
        assert tuneprof("boot")["profiles"] == ["p"]
