"""A stack that release 0.2.0 stored is one merged layer, and stays what it was."""

import json
import shutil

import pytest

from tests.fakesystemd import FakeSystemd
from tests.journal.test_formats import unpack
from tuneprof.daemon import published
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.host.snapshot import SnapshotHost

NAMES = ["postgresql", "mysql", "one", "two", "tb"]


@pytest.fixture
def then(host):
    """What that release had left in the kernel: untuned, after its first boot, and at the end."""
    unpack(host, "format-3-stack")
    found = json.loads(host.path("/expected.json").read_text())
    for moment in ("untuned", "first", "last"):
        del found[moment]["/proc/sys/kernel/random/boot_id"]
    return found


@pytest.fixture
def systemd(monkeypatch):
    monkeypatch.setattr(SnapshotHost, "local_text", lambda host, path: "#!/bin/sh")
    monkeypatch.setattr(SnapshotHost, "distrusts", lambda host, *paths: "")
    return FakeSystemd(monkeypatch)


@pytest.fixture
def boot(tuneprof, host, then, systemd, monkeypatch):
    """Boots, and says whether that counted as an attempt with new tuning."""

    def counted():
        asked = []
        monkeypatch.setattr(
            SnapshotHost, "run_once_booted", lambda _, words: not asked.append(words)
        )
        host.reboot(then["untuned"])
        shutil.rmtree(host.path("/run"), ignore_errors=True)
        tuneprof("boot")
        return json.loads(host.path("/var/lib/tuneprof/boots.json").read_text())["failed"] > 0

    return counted


def test_it_boots_to_the_same_values_and_counts_as_having_booted(tuneprof, host, then, boot):
    assert not boot()
    assert then["last"].items() <= host.state().items()
    assert host["/sys/block/sdb/queue/read_ahead_kb"] == "64"  # as the merging had it
    assert host["vm.vfs_cache_pressure"] == "30"
    verified = tuneprof("verify")
    assert (verified["profiles"], verified["digest"]) == (NAMES, then["digest"])


def test_an_earlier_one_can_be_reached_and_has_booted_too(tuneprof, host, then, boot):
    assert tuneprof("rollback", "--to", "3")["profiles"] == NAMES[:2]
    assert not boot()
    assert then["first"].items() <= host.state().items()
    tuneprof("set", "vm.swappiness=2")
    assert boot()


def test_no_script_runs_again(tuneprof, host, then, systemd):
    assert tuneprof("repair")["changes"] == []
    tuneprof("apply", "--add", host.profile("extra", "[sysctl]\nvm.max_map_count = 70000"))
    tuneprof("apply", "--remove", "extra")
    assert systemd.script_calls == []
    assert [each["profiles"] for each in tuneprof("status")["layers"]] == [NAMES]


def test_its_transactions_get_their_kinds(tuneprof, then, systemd):
    kinds = [each["kind"] for each in tuneprof("history")["transactions"]]
    assert kinds == ["apply", "set", "boot", "restack", "boot"]
    assert tuneprof("rollback", "--transaction")["profiles"] == NAMES[:2]


def test_a_need_is_not_added_to_a_pool_that_was_counted_another_way(tuneprof, then, systemd):
    assert "run that first" in tuneprof.error("apply", "--add", "jvm", "--var", "heap=256M")


def test_the_daemon_reads_the_published_state_before_any_command_has(host, then, monkeypatch):
    monkeypatch.setattr(published, "PUBLISHED", str(host.path(PUBLISHED)))
    state = published.Published()
    assert (state.profiles(), state.overrides()) == (NAMES, {"vm.zone_reclaim_mode": "1"})
