"""Hardware that the guest lacks, against the kernel's documented files; and pure parts."""

import pytest

from tuneprof.host.threads import Thread
from tuneprof.plugins.net import reports
from tuneprof.plugins.scheduler.placement import Rules, plan

UNCORE = "/sys/devices/system/cpu/intel_uncore_frequency/package_00_die_00"
ALPM = "/sys/class/scsi_host/host{}/link_power_management_policy"
HDA, CARD = "/sys/module/snd_hda_intel/parameters", "/sys/class/drm/card0"
# The file, its value before, and its value after.
CASES = {
    "[scsi_host]\nalpm = min_power": {
        ALPM.format(0): ("max_performance", "min_power"),
        ALPM.format(1): ("max_performance", "max_performance"),
        "/sys/class/scsi_host/host1/ahci_port_cmd": ("200000", "200000"),
    },
    "[selinux]\navc_cache_threshold = >8192": {
        "/sys/fs/selinux/avc/cache_threshold": ("512", "8192")
    },
    "[acpi]\nplatform_profile = quiet|low-power": {
        "/sys/firmware/acpi/platform_profile": ("balanced", "low-power"),
        "/sys/firmware/acpi/platform_profile_choices": ("low-power balanced",) * 2,
    },
    "[uncore]\nmax_freq_khz = 9GHz\nmin_freq_khz = 50%": {
        f"{UNCORE}/max_freq_khz": ("2000000", "2400000"),
        f"{UNCORE}/min_freq_khz": ("800000", "1600000"),
        f"{UNCORE}/initial_max_freq_khz": ("2400000",) * 2,
        f"{UNCORE}/initial_min_freq_khz": ("800000",) * 2,
    },
    "[audio]\ntimeout = 10s\nreset_controller = no": {
        f"{HDA}/power_save": ("1", "10"),
        f"{HDA}/power_save_controller": ("Y", "N"),
    },
    "[video]\nradeon_powersave = dynpm, dpm-battery\npanel_power_savings = 3": {
        f"{CARD}/device/power_method": ("dpm", "dpm"),
        f"{CARD}/device/power_dpm_state": ("balanced", "battery"),
        f"{CARD}-eDP-1/amdgpu/panel_power_savings": ("0", "3"),
    },
    "[usb]\nautosuspend = on": {"/sys/bus/usb/devices/1-1/power/autosuspend": ("2", "1")},
    "[net]\nmtu = 9000\nnf_conntrack_hashsize = 1M": {
        "/sys/class/net/eth0/mtu": ("1500", "9000"),
        "/sys/module/nf_conntrack/parameters/hashsize": ("65536", "1048576"),
    },
}


@pytest.mark.parametrize("text", CASES, ids=lambda text: text.partition("\n")[0])
def test_apply_verify_and_undo(text, tuneprof, host):
    files = CASES[text]
    for path, (before, _) in files.items():
        host[path] = before
    tuneprof.apply(text)
    assert [host[path] for path in files] == [after for _, after in files.values()]
    tuneprof("verify")
    tuneprof("off")
    assert [host[path] for path in files] == [before for before, _ in files.values()]


def test_what_is_left_out_is_named(tuneprof):
    text = (
        "[eeepc_she]\n[disk]\ndynamic=1\n[bootloader]\ninitrd_add_dir=/x\n[scheduler]\ncgroup.a=1"
    )
    assert [each["name"] for each in tuneprof.plan(text)["skipped"]] == [
        "[eeepc_she]", "disk:dynamic", "bootloader:initrd_add_dir", "scheduler:cgroup.a",
    ]  # fmt: skip


def test_scripts_accumulate_and_hooks_surround_their_section(tuneprof, host):
    for name in ("a/a.sh", "b/b.sh", "b/hook.sh"):
        host[f"/etc/tuned/{name}"] = "#!/bin/sh"
    host.profile("a", "[script]\nscript=${i:PROFILE_DIR}/a.sh", tuned=True)
    hooks = "script_post=hook.sh\nscript_pre=hook.sh\ndevices=sda\nreadahead=16"
    host.profile("b", f"[main]\ninclude=a\n[script]\nscript=b.sh\n[disk]\n{hooks}", tuned=True)
    changes = tuneprof("plan", "b")["changes"]
    assert [each["name"].rpartition("/")[2] for each in changes] == [
        "sda:script_pre", "sda:readahead", "sda:script_post", "a.sh", "b.sh",
    ]  # fmt: skip
    assert "opaque" in changes[-1]["note"]


def test_ethtools_reports():
    rings = "Pre-set maximums:\nRX:\t4096\nCurrent hardware settings:\nRX:\t256\n"
    rings += "RX Mini:\tn/a\nRX Jumbo:\t0\n"
    assert reports.values("ring", rings) == {"rx": "256", "rx-jumbo": "0"}
    assert reports.maximums("ring", rings) == {"rx": "4096"}
    assert reports.values("coalesce", "Adaptive RX: on  TX: off\nrx-usecs: 3\n") == {
        "adaptive-rx": "on", "adaptive-tx": "off", "rx-usecs": "3",
    }  # fmt: skip
    assert reports.values("pause", "Autonegotiate:\ton\nRX:\t\toff\n") == {
        "autoneg": "on",
        "rx": "off",
    }
    assert reports.values("wake_on_lan", "\tSupports Wake-on: pg\n\tWake-on: d\n")["wol"] == "d"
    features = "tx-checksumming: on\n\ttx-checksum-ipv4: off [fixed]\n\ttx-checksum-ipv6: on\n"
    assert reports.members(features, "tx") == ["tx-checksum-ipv6"]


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
