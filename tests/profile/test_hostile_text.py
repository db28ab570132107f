"""No regular expression can hang a command, and users' text stays text."""

import pytest

from tuneprof import regexes

SLOW = "^(a+)+$"


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr(regexes, "LIMIT", 0.05)
    monkeypatch.setattr(regexes, "_given_up", set())


@pytest.mark.parametrize(
    "text",
    [
        f"[sysctl]\ncpuinfo_regex = {SLOW}\nvm.swappiness = 1",
        f"[sysctl]\nvm.swappiness = ${{f:cpuinfo_check:{SLOW}:1:2}}",
        f"[disk]\ndevices_udev_regex = ={SLOW[1:]}\nreadahead = 8",
    ],
)
def test_a_regex_that_starts_to_backtrack_fails_its_line_and_not_the_boot(tuneprof, host, text):
    original = host.state()
    tuneprof.apply(f"{text}\n[sysctl.other]\nvm.vfs_cache_pressure = 50")
    host.facts["udev"]["block/sda"] = {"ID": "a" * 50 + "!"}
    host.save_facts()
    host.reboot(original | {"/proc/cpuinfo": "a" * 50 + "!"})
    assert "takes too long" in tuneprof("boot", exits=4)["error"]["message"]
    assert host["vm.vfs_cache_pressure"] == "50"
    assert "p.conf:2" in tuneprof.error("plan", "p")


def test_an_open_quote_cannot_reach_modprobes_file(tuneprof):
    refused = tuneprof.apply('[modules]\nloop = a="b c=1', exits=2)
    assert "quote is not closed" in refused["error"]["message"]


def test_an_unsafe_boot_argument_is_refused_before_anything_is_written(tuneprof, host):
    host["/etc/kernel/cmdline"] = "ro"
    assert "not safe" in tuneprof.error("set", "bootloader:cmdline=$(x)")
    assert not host.path("/var/lib/tuneprof").exists()
