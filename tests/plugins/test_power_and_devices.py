"""Hardware that the guest lacks, against the kernel's documented files."""

import pytest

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
