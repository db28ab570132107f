"""What the daemon's workers do, on a snapshot. The daemon itself runs only in the guest."""

import xml.dom.minidom

import pytest

from tests.command import checked_json, moves
from tuneprof.cli import main
from tuneprof.commands.install import unit_word
from tuneprof.daemon.drift import DriftMemory
from tuneprof.daemon.worker import answer
from tuneprof.engine.context import Context
from tuneprof.errors import RefusedError
from tuneprof.host import open_host
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.journal import state

CONFIG = "/etc/tuneprof/tuneprof.conf"
PROFILE = "[sysctl]\nvm.swappiness = {}\n[disk]\nreadahead = 256"


@pytest.fixture
def job(host):
    def run(name, for_root=True, **arguments):
        return answer(Context(open_host(str(host.root)), for_root=for_root), name, arguments)

    return run


@pytest.fixture
def hotplug(job):
    return lambda added=(), reloaded=(), missed=False: moves(
        job("hotplug", added=added, reloaded=reloaded, maybe_missed=missed)
    )


def test_boot_uses_the_stored_text_and_keeps_what_works(tuneprof, host, kernel):
    pristine = host.state()
    tuneprof.apply(PROFILE.format(1))
    tuneprof("rollback", "sda:readahead")
    host.profile("p", "broken")
    host[CONFIG] = "broken"
    host.reboot(pristine)
    kernel.refused.add(("swappiness", "1"))
    tuneprof("boot", exits=4)
    assert [host[f"/sys/block/{disk}/queue/read_ahead_kb"] for disk in ("sda", "nvme0n1")] == [
        "128",
        "256",
    ]
    host[CONFIG] = ""
    assert [each["name"] for each in tuneprof("status")["failures"]] == ["vm.swappiness"]
    assert tuneprof("rollback")["changes"][0]["undoes"] < 4


def test_the_configs_profiles_are_for_an_empty_journal_only(tuneprof, host):
    host[CONFIG] = "profiles = jvm"
    host["/proc/cmdline"] = "quiet tuneprof=off"
    assert tuneprof("boot")["changes"] == []
    host["/proc/cmdline"] = "quiet"
    assert tuneprof("boot")["profiles"] == ["jvm"]
    tuneprof("off")
    assert tuneprof("boot")["profiles"] == []


def test_hotplug_tunes_what_arrives_and_leaves_drift_alone(tuneprof, host, hotplug):
    tuneprof.apply(PROFILE.format(1))
    host["vm.swappiness"] = 60
    host["/sys/block/sda/queue/read_ahead_kb"] = 8
    host["/sys/block/nvme0n1/queue/read_ahead_kb"] = 128
    host.disk("sdb", "naa.7", slot=2)
    assert list(hotplug()) == ["sdb:readahead"]
    assert list(hotplug(missed=True)) == ["nvme0n1:readahead"]
    assert list(hotplug(added=["sda"])) == ["sda:readahead"]
    assert hotplug(added=["sda", "sdb"], missed=True) == {}
    assert moves(tuneprof("rollback", "sdb:readahead")) == {"sdb:readahead": ("256", "128")}


def test_a_failing_write_is_not_tried_again_on_its_own_events(tuneprof, host, hotplug, kernel):
    tuneprof.apply(PROFILE.format(1))
    host.disk("sdb", "naa.7", slot=2)
    kernel.refused.add(("read_ahead_kb", "256"))
    hotplug(added=["sdb"])
    kernel.writes.clear()
    hotplug(reloaded=["sdb"], missed=True)
    assert kernel.writes == []
    assert len(tuneprof("status")["failures"]) == 1
    host.unplug("sdb")
    hotplug()
    assert tuneprof("status")["failures"] == []


@pytest.fixture
def daemon_runs(monkeypatch):
    monkeypatch.setattr(SnapshotHost, "wake_daemon", lambda self: True)


def test_confirm_within_needs_a_daemon(tuneprof):
    assert "no daemon" in tuneprof.error("apply", "jvm", "--confirm-within", "1m")


def test_an_unconfirmed_apply_blocks_others_and_then_reverts(
    tuneprof, host, job, daemon_runs, monkeypatch
):
    tuneprof.apply(PROFILE.format(1))
    before = host.state()
    tuneprof("apply", "jvm", "--confirm-within", "60s")
    assert 50 < tuneprof("status")["confirm_within"] <= 60
    assert "confirm" in tuneprof.error("set", "vm.swappiness=3")
    assert job("expire")["changes"] == []
    late = state.boot_clock() + 61
    monkeypatch.setattr(state, "boot_clock", lambda: late)
    assert "nothing is waiting" in tuneprof.error("confirm")
    assert (host.state(), tuneprof("status")["profiles"]) == (before, ["p"])


@pytest.mark.parametrize(("confirmed", "swappiness"), [(True, "2"), (False, "1")])
def test_a_reboot_keeps_only_what_was_confirmed(tuneprof, host, daemon_runs, confirmed, swappiness):
    pristine = host.state()
    tuneprof.apply(PROFILE.format(1))
    tuneprof.apply(PROFILE.format(2), "--confirm-within", "1h")
    if confirmed:
        tuneprof("confirm")
    host.reboot(pristine)
    tuneprof("boot")
    assert host["vm.swappiness"] == swappiness


def test_an_apply_that_changed_nothing_reverts_nothing(tuneprof, host, daemon_runs):
    tuneprof.apply(PROFILE.format(1))
    tuneprof("apply", "--confirm-within", "1h")
    host.reboot({})
    assert tuneprof("boot")["profiles"] == ["p"]


def test_repair_is_opt_in_and_metrics_escape_names(tuneprof, host, job, tmp_path):
    odd = tmp_path / 'a"b\\c.conf'
    odd.write_text(PROFILE.format(1))
    tuneprof("apply", str(odd))
    host["vm.swappiness"] = 5
    host[CONFIG] = "metrics_file = /m/tuneprof.prom"
    assert job("check", spare=[])["repaired"] == []
    metrics = host.path("/m/tuneprof.prom").read_text()
    assert 'tuneprof_setting_drifted{setting="vm.swappiness"} 1\n' in metrics
    assert '/a\\"b\\\\c.conf"} 1\n' in metrics
    host[CONFIG] = "repair = yes"
    assert job("check", spare=["sysctl:vm.swappiness"])["repaired"] == []
    assert (len(job("check", spare=[])["repaired"]), host["vm.swappiness"]) == (1, "1")


def test_drift_is_reported_once_and_repair_backs_off():
    memory = DriftMemory()
    drift = [{"id": "a", "wanted": "1", "found": "2"}]
    assert [len(memory.record(each, [])[0]) for each in (drift, drift, [], drift)] == [1, 0, 0, 1]
    repairs = []
    for check in range(40):
        repaired = [] if memory.spared() else ["a"]
        memory.record(drift, repaired)
        repairs += [check] * len(repaired)
    assert repairs == [0, 1, 4, 9, 18, 35]
    for _ in range(80):
        memory.record([], [])
    assert memory.record(drift, ["a"])[1] == []


def test_the_bus_takes_no_paths_and_shows_no_secrets(tuneprof, host, job):
    for name in ("/etc/shadow", "../x", "x.conf"):
        assert job("plan", profiles=[name])["error"]["code"] == "usage"
    host["net.ipv4.tcp_fastopen_key"] = "old-secret"
    host.path("net.ipv4.tcp_fastopen_key").chmod(0o600)
    host.profile("closed", "secret line")
    host.path("/etc/tuneprof/profiles/closed.conf").chmod(0o600)
    tuneprof("set", "net.ipv4.tcp_fastopen_key=new-secret")
    asked = {"history": {"limit": 0}, "verify": {"profiles": []}, "plan": {"profiles": ["closed"]}}
    for name, arguments in asked.items():
        assert "secret" in str(job(name, **arguments)).replace("no_secrets", "")
        assert "secret" not in str(job(name, for_root=False, **arguments)).replace("no_secrets", "")
    assert "secret" not in host["/var/lib/tuneprof/state.json"]


def test_apply_does_not_fight_tuned(tuneprof, host):
    host["/run/tuned/tuned.pid"] = 9
    host["/proc/9/comm"] = host["/etc/tuned/active_profile"] = "tuned"
    assert "systemctl disable --now tuned" in tuneprof.error("apply", "jvm")
    tuneprof("apply", "jvm", "--force")


def test_force_latency_is_pending_without_the_daemon(tuneprof):
    tuneprof.apply("[cpu]\nforce_latency = cstate.name:C1|5")
    (setting,) = tuneprof("verify", exits=1)["settings"]
    assert (setting["status"], setting["wanted"]) == ("pending", "5")


def test_install_and_uninstall_below_a_folder(tmp_path, capsys):
    assert main(["install", "--destdir", str(tmp_path), "--json"]) == 0
    placed = checked_json(capsys.readouterr().out)["files"]
    assert {
        str(path) for path in tmp_path.rglob("*") if path.is_symlink() or path.is_file()
    } == set(placed)
    unit = (tmp_path / "usr/lib/systemd/system/tuneprof.service").read_text()
    assert "-m tuneprof.daemon" in unit
    assert "@PYTHON@" not in unit
    for path in (tmp_path / "usr/share").rglob("org.*"):
        assert xml.dom.minidom.parse(str(path)).documentElement.tagName.endswith("config")
    assert main(["uninstall", "--destdir", str(tmp_path)]) == 0
    assert [path for path in tmp_path.rglob("*") if path.is_symlink() or path.is_file()] == []


def test_a_path_stays_text_in_a_unit():
    assert unit_word("/opt/my 100%/python") == '"/opt/my 100%%/python"'
    with pytest.raises(RefusedError):
        unit_word("/opt/x\nExecStart=/bin/sh")
