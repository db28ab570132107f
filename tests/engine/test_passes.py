"""The fresh look that ends every writing command."""

import contextlib
import threading

import pytest

from tests.command import moves
from tests.fakekernel import CONNTRACK, Killed
from tuneprof.engine import wants
from tuneprof.plugin import Knob, links

MODULE = f"[modules]\nnf_conntrack = +r\n[sysctl]\n{CONNTRACK} = 1000000"
NIC = "/sys/devices/pci0000:00/0000:00:05.0/net/eth0"
BOTH = "[net]\ntxqueuelen = 5000\nmtu = 9000"


@pytest.fixture
def nic(host, kernel):
    """A driver that forgets its queue's length when its MTU changes."""
    host[f"{NIC}/mtu"], host[f"{NIC}/tx_queue_len"] = 1500, 1000
    host.link("/sys/class/net/eth0", NIC)
    kernel.resets["mtu"] = {f"{NIC}/tx_queue_len": 500}


def test_a_setting_that_a_module_brings_is_set_by_the_same_apply(tuneprof, host, kernel):
    done = tuneprof.apply(f"{MODULE}\nnet.netfilter.*_max = 5")
    assert moves(done)[CONNTRACK] == ("65536", "1000000")
    assert (done["skipped"], done["warnings"]) == ([], [])
    assert len(tuneprof("history")["transactions"]) == 1
    tuneprof("verify", "--strict")
    assert moves(tuneprof("rollback", CONNTRACK)) == {CONNTRACK: ("1000000", "65536")}


def test_so_it_is_by_an_undo_that_brings_the_module_back(tuneprof, host, kernel):
    tuneprof.apply(MODULE)
    tuneprof.apply(MODULE.partition("+r")[2])
    assert not host.path(CONNTRACK).exists()
    tuneprof("rollback", "--to", "1")
    assert host[CONNTRACK] == "1000000"


def test_undoing_the_module_leaves_no_override_on_what_it_brought(tuneprof, host, kernel):
    tuneprof.apply(MODULE.partition("+r")[2])
    tuneprof.apply(MODULE)
    assert tuneprof("rollback", "--transaction")["overrides"] == []


def test_a_refusal_in_a_further_pass_undoes_the_first_too(tuneprof, host, kernel):
    before = host.state()
    kernel.refused.add(("nf_conntrack_max", "1000000"))
    tuneprof.apply(f"{MODULE}\nvm.swappiness = 1", exits=3)
    assert host.state() == before


@pytest.mark.parametrize("line", ["", f"{CONNTRACK} = 70000", f"{CONNTRACK} = 1000000"])
def test_a_failed_apply_that_unloaded_a_module_puts_its_settings_back(tuneprof, host, kernel, line):
    tuneprof.apply(MODULE)
    before = host.state()
    kernel.refused.add(("swappiness", "1"))
    tuneprof.apply(f"[sysctl]\n{line}\nvm.swappiness = 1", exits=3)
    assert host.state() == before
    tuneprof("verify")


@pytest.mark.parametrize("line", ["", f"{CONNTRACK} = 70000", f"{CONNTRACK} = 1000000"])
def test_so_does_the_recovery_of_a_killed_one(tuneprof, host, kernel, line):
    tuneprof.apply(MODULE)
    before = host.state()

    def kill_once_unloaded():
        if not host.path(CONNTRACK).exists():
            kernel.before_write = lambda: None
            raise Killed

    kernel.before_write = kill_once_unloaded
    with pytest.raises(Killed):
        tuneprof.apply(f"[sysctl]\n{line}\nvm.swappiness = 1")
    tuneprof("set", "vm.swappiness=60")
    assert host.state() == before
    tuneprof("verify")


def test_a_failed_apply_puts_back_what_a_reset_dropped_before_its_turn(tuneprof, host, kernel, nic):
    before = host.state()
    kernel.refused.add(("swappiness", "1"))
    text = "[net]\nmtu = 9000\n[sysctl]\nvm.swappiness = 1\n[net.later]\ntxqueuelen = 5000"
    tuneprof.apply(text, exits=3)
    assert host.state() == before


def test_a_kill_in_a_further_pass_loses_nothing(tuneprof, host, kernel):
    before = host.state()
    kernel.kill_before_write(1)
    with pytest.raises(Killed):
        tuneprof.apply(f"{MODULE}\nvm.swappiness = 1")
    assert CONNTRACK in [each["name"] for each in tuneprof("history")["changes"]]
    tuneprof("off")
    assert host.state() == before


def test_a_setting_that_a_reset_drops_is_written_again_both_ways(tuneprof, host, nic):
    before = host.state()
    assert moves(tuneprof.apply(BOTH))["eth0:txqueuelen"] == ("1000", "5000")
    tuneprof("verify")
    tuneprof("set", "eth0:mtu=4000")
    assert host[f"{NIC}/tx_queue_len"] == "5000"
    tuneprof.apply("[net]\nmtu = 9000\ntxqueuelen = 6000")
    tuneprof("off")
    assert host.state() == before


def test_settings_that_keep_resetting_each_other_fail(tuneprof, host, kernel, nic):
    kernel.resets["tx_queue_len"] = {f"{NIC}/mtu": 1500}
    assert "does not stay" in tuneprof.apply(BOTH, exits=3)["error"]["message"]
    assert (host[f"{NIC}/mtu"], host[f"{NIC}/tx_queue_len"]) == ("1500", "1000")
    tuneprof.apply(BOTH, "--keep-going", exits=4)
    assert len(tuneprof("status")["failures"]) == 1


def test_a_put_back_also_restores_what_the_failed_command_reset(tuneprof, host, kernel, nic):
    tuneprof.apply("[net]\ntxqueuelen = 5000")
    before = host.state()
    tuneprof.apply(f"{BOTH}\n[sysctl]\nvm.swappiness = 999", exits=3)
    assert host.state() == before


@pytest.mark.parametrize("comes_back", [True, False])
def test_the_look_waits_for_the_link(tuneprof, host, kernel, nic, monkeypatch, comes_back):
    def come_back():
        host[f"{NIC}/tx_queue_len"], host[f"{NIC}/carrier"] = 500, 1

    monkeypatch.setattr(links, "PATIENCE", 30 if comes_back else 0)
    host[f"{NIC}/carrier"] = 1
    kernel.resets["mtu"] = {f"{NIC}/carrier": 0}
    timer = threading.Timer(0.6, come_back)
    kernel.before_write = lambda: comes_back and len(kernel.writes) == 1 and timer.start()
    done = tuneprof.apply(BOTH, exits=0 if comes_back else 3)
    with contextlib.suppress(RuntimeError):
        timer.join()
    assert host[f"{NIC}/tx_queue_len"] == ("5000" if comes_back else "1000")
    assert comes_back or "link did not come back" in done["error"]["message"]


def test_a_command_names_what_it_leaves_different(tuneprof, host):
    host["/etc/kernel/cmdline"] = "ro"
    tuneprof.apply(
        "[sysctl]\nvm.swappiness = 1\n[bootloader]\ncmdline = quiet\n"
        "[disk]\ndevices = sdz\nreadahead = 8"
    )
    host["vm.swappiness"] = 33
    left = tuneprof("set", "vm.vfs_cache_pressure=50")["skipped"]
    assert {each["name"]: each["status"] for each in left} == {
        "vm.swappiness": "foreign",
        "bootloader:cmdline": "pending",
        "sdz": "unmatched",
    }
    assert host["vm.swappiness"] == "33"


def test_plain_writes_do_not_expand_the_layers_again(tuneprof, monkeypatch):
    tuneprof("apply", "jvm")
    expansions, collect = [], wants.collect
    monkeypatch.setattr(wants, "collect", lambda *given: expansions.append(1) or collect(*given))
    assert len(tuneprof("apply", "postgresql")["changes"]) > 3
    assert len(expansions) == 1


@pytest.fixture
def faults(monkeypatch):
    """By setting: why its own check fails, as a script's may."""
    found = {}
    monkeypatch.setattr(Knob, "fault", lambda knob: found.get(knob.name, ""))
    return found


def test_a_setting_that_fails_its_own_check_is_written_again(tuneprof, kernel, faults):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1\nvm.vfs_cache_pressure = 50")
    faults["vm.swappiness"] = "it has slipped"
    assert tuneprof("verify", exits=1)["settings"][0]["note"] == "it has slipped"
    kernel.writes.clear()
    kernel.before_write = faults.clear
    tuneprof("apply")
    assert kernel.writes == [("swappiness", "1")]


def test_a_check_that_still_fails_after_the_write_fails_the_command(tuneprof, host, faults):
    text = "[sysctl]\nvm.swappiness = 1"
    faults["vm.swappiness"] = "no good"
    assert "its check fails: no good" in tuneprof.apply(text, exits=3)["error"]["message"]
    assert host["vm.swappiness"] == "60"
    host["/etc/kernel/cmdline"] = "ro"
    waiting = tuneprof.apply(f"{text}\n[bootloader]\ncmdline = quiet")["skipped"]
    assert [each["status"] for each in waiting] == ["pending", "pending"]


def test_an_original_that_a_reset_drops_is_written_again(tuneprof, host, kernel, nic):
    before = host.state()
    tuneprof("set", "eth0:mtu=9000")
    host[f"{NIC}/tx_queue_len"] = 1000
    tuneprof("set", "eth0:txqueuelen=5000")
    kernel.writes.clear()
    tuneprof("off")
    assert kernel.writes == [("tx_queue_len", "1000"), ("mtu", "1500"), ("tx_queue_len", "1000")]
    assert host.state() == before


def test_a_setting_is_named_once_whatever_was_wrong_with_it(tuneprof, host, kernel):
    kernel.refused.add(("swappiness", "1"))
    text = "[sysctl]\nvm.swappiness = 1\n[cpu]\nforce_latency = 3"
    done = tuneprof.apply(text, "--keep-going", exits=4)
    named = [each["name"] for each in (*done["failures"], *done["skipped"])]
    assert sorted(named) == sorted(set(named))
    assert "vm.swappiness" in named


def test_a_set_that_brings_a_device_has_the_layers_tune_it(tuneprof, host, kernel):
    host["/sys/class/lab/devices"] = 0
    tuneprof.apply("[disk]\nreadahead = 16")
    kernel.reactions.append(
        lambda path, text: "/lab/" in path and host.disk("sdb", "naa.9", slot=9)
    )
    tuneprof("set", "/sys/class/lab/devices=1")
    assert host["/sys/block/sdb/queue/read_ahead_kb"] == "16"
