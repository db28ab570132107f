"""Stored layers meet a host that has changed since they were applied."""

import pytest

from tests.command import statuses

CPUS = "/sys/devices/system/cpu"
CHECK = "${f:assertion_non_equal:cores are online:${f:cpulist_online:6-7}:}"


@pytest.fixture
def shrunk(tuneprof, host):
    """Applies the text with an override on top, and then reboots with four CPUs."""

    def reboot_with(text, tuned=False):
        original = host.state()
        tuneprof("apply", host.profile("p", f"[sysctl]\nvm.swappiness = 1\n{text}", tuned))
        tuneprof("set", "vm.vfs_cache_pressure=50")
        host.reboot(original | {f"{CPUS}/online": "0-3", f"{CPUS}/present": "0-3"})
        booted = tuneprof("boot", exits=4)
        assert (host["vm.swappiness"], host["vm.vfs_cache_pressure"]) == ("1", "50")
        assert "cores are online" in booted["error"]["message"]
        return statuses(tuneprof("verify", exits=4))

    return reboot_with


@pytest.mark.parametrize("tuned", [False, True])
def test_only_the_lines_that_depend_on_a_failed_assertion_fail(shrunk, host, tuned):
    found = shrunk(f"vm.zone_reclaim_mode = 1${{check}}\n[variables]\ncheck = {CHECK}", tuned)
    assert [name for name in found if found[name] != "ok"] == ["vm.zone_reclaim_mode", "check"]
    assert host["vm.zone_reclaim_mode"] == "0"


@pytest.mark.parametrize("line", ["devices = sda", "enabled = true", "kind = hdd"])
def test_a_section_whose_selector_fails_sets_nothing(shrunk, host, line):
    shrunk(f"[disk]\n{line}{CHECK}\nreadahead = 8")
    assert {host[f"/sys/block/{d}/queue/read_ahead_kb"] for d in ("sda", "nvme0n1")} == {"128"}


@pytest.mark.parametrize(
    "text",
    [
        "[bootloader]\ncmdline = quiet",
        "[irq]\naffinity = 1",
        "[scheduler]\nisolated_cores = 1",
        "[net]\nring = rx 8",
        "[service]\nservice.app = start",
        "[script]\nscript = ",
        "[main]\ninclude = ",
        "net.ipv4.conf.*.rp_filter = 1\nexclude = net.ipv4.conf.all.rp_filter",
    ],
)
def test_every_kind_of_line_can_fail_alone(shrunk, host, text):
    host["/proc/irq/default_smp_affinity"] = "ff"
    host["/etc/kernel/cmdline"] = "ro"
    assert "error" in shrunk(text + CHECK).values()
