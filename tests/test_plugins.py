"""sysctl, vm and sysfs."""

import sys

import pytest

from tests.command import moves
from tests.fakehost import THP


def test_sysctl_spellings_units_and_text(tuneprof):
    assert tuneprof.targets("""
        [sysctl]
        vm/swappiness = 010
        net/ipv4/conf/eth0.100/rp_filter = 1
        kernel.shmall = 50%
        vm.dirty_expire_centisecs = 5s
        kernel.core_pattern = "|/bin/dump %p"
        kernel.sem = >250 2000000000
    """) == {
        "vm.swappiness": "8",
        "net.ipv4.conf.eth0/100.rp_filter": "1",
        "kernel.shmall": "1048576",
        "vm.dirty_expire_centisecs": "500",
        "kernel.core_pattern": "|/bin/dump %p",
        "kernel.sem": "32000 2000000000 500 32000",
    }


def test_a_name_beats_a_glob_in_its_file_but_not_in_a_later_one(tuneprof, host):
    glob = "net.ipv4.conf.*.rp_filter = 2"
    host.profile("base", f"[sysctl]\nnet.ipv4.conf.eth0.rp_filter = 1\n{glob}")
    assert list(tuneprof.targets("[main]\ninclude = base").values()) == ["1", "2", "2"]
    assert set(tuneprof.targets(f"[main]\ninclude = base\n[sysctl]\n{glob}").values()) == {"2"}


def test_a_glob_sets_off_no_action(tuneprof):
    assert tuneprof.targets("[sysctl]\nvm.dr* = 3") == {}


def test_one_kernel_setting_is_one_knob(tuneprof):
    plan = tuneprof.plan(f"""
        [vm]
        dirty_bytes = 1G
        transparent_hugepages = never
        transparent_hugepage.64K.enabled = always
        [disk]
        devices = sda
        readahead = 8
        [sysctl]
        vm.dirty_ratio = 30
        [sysfs]
        {THP}/enabled = madvise
        {THP}/hugepages-64kB/enabled = inherit
        /sys/block/sd?/queue/read_ahead_kb = 16
        /sys/class/block/sda/queue/read_ahead_kb = 32
    """)
    assert [each["after"] for each in plan["changes"]] == ["30%", "madvise", "inherit", "32"]


@pytest.mark.parametrize(
    "lines", ["vm.dirty_bytes = 1M\nvm.dirty_ratio = 0", "vm.dirty_ratio = 0\nvm.dirty_bytes = 1M"]
)
def test_a_zero_ratio_beside_bytes_means_bytes(tuneprof, host, lines):
    tuneprof.apply(f"[sysctl]\n{lines}")
    assert (host["vm.dirty_bytes"], host["vm.dirty_ratio"]) == ("1048576", "0")
    tuneprof("off")
    assert (host["vm.dirty_bytes"], host["vm.dirty_ratio"]) == ("0", "20")


def test_competing_files_are_named_and_can_be_made_to_win(tuneprof, host):
    host["/usr/lib/sysctl.d/10-a.conf"] = "vm.max_map_count = 9\nvm.dirty_ratio = 5"
    host["/usr/lib/sysctl.d/50-x.conf"] = "vm.vfs_cache_pressure = 9"
    host["/etc/sysctl.d/50-x.conf"] = "; note\r\nvm/swappiness=77\r\nnot a line"
    text = "[sysctl]\nvm.swappiness = 1\nvm.max_map_count = 2000\nvm.vfs_cache_pressure = 3"
    text += "\n[vm]\ndirty_bytes = 1G"
    assert [each["message"] for each in tuneprof.apply(text)["warnings"]] == [
        "vm.swappiness is also set to 77 by /etc/sysctl.d/50-x.conf:2",
        "vm.max_map_count is also set to 9 by /usr/lib/sysctl.d/10-a.conf:1",
        "vm.dirty_bytes is also set to 5% by /usr/lib/sysctl.d/10-a.conf:2",
    ]
    assert tuneprof("verify")["settings"][0]["competing"] == "/etc/sysctl.d/50-x.conf:2"
    host["/etc/tuneprof/tuneprof.conf"] = "sysctl_d = wins"
    assert moves(tuneprof("apply")) == {"vm.swappiness": ("1", "77")}


def test_explain_gives_every_wish(tuneprof, host):
    host["/etc/sysctl.conf"] = "vm.dirty_ratio = 5"
    tuneprof("apply", "postgresql")
    tuneprof("set", "vm.dirty_ratio=30")
    (found,) = tuneprof("explain", "dirty_bytes")["settings"]
    assert (found["found"], found["original"], found["status"]) == ("30%", "20%", "ok")
    assert [(w["value"], w["wins"]) for w in found["wishes"]] == [
        ("40%", False),
        ("536870912", False),
        ("30%", True),
    ]
    assert found["wishes"][0]["reason"].startswith("judgement: ")
    assert found["competing"][0]["source"] == "/etc/sysctl.conf:1"


def test_sysfs_values_are_compared_by_meaning(tuneprof, host):
    host["/sys/module/m/parameters/on"] = "Y"
    host["/sys/module/m/parameters/mode"] = "a [b] c"
    host["/sys/module/m/parameters/size"] = "16"
    host["/sys/class/net/e/queues/rx-0/rps_cpus"] = "00000000,00000003"
    assert tuneprof.targets("""
        [sysfs]
        /sys/module/m/parameters/on = 1
        /sys/module/m/parameters/mode = z|c
        /sys/module/m/parameters/size = >8
        /sys/class/net/*/queues/rx-*/rps_cpus = 3
        /sys/module/absent/parameters/x = 1
    """) == {"/sys/module/m/parameters/mode": "c"}


def test_no_link_leads_a_write_out_of_the_root(tuneprof, host, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("1\n")
    host["/etc/inside"] = "1"
    host.path("/sys/kernel/a").symlink_to(outside)
    host.path("/sys/kernel/b").symlink_to("../../../outside")
    host.path("/sys/kernel/c").symlink_to("../../etc/inside")
    for name in "abc":
        tuneprof.apply(f"[sysfs]\n/sys/kernel/{name} = 2", exits=2)
    host.path("vm.swappiness").unlink()
    host.path("vm.swappiness").symlink_to("/etc/inside")
    tuneprof.apply("[sysctl]\nvm.swappiness = 2", exits=3)
    assert (outside.read_text(), host["/etc/inside"]) == ("1\n", "1")


def test_the_documented_plugin_works_through_an_entry_point(
    tuneprof, host, tmp_path, monkeypatch, request
):
    page = (request.config.rootpath / "docs/plugins.md").read_text()
    (tmp_path / "tuneprof_ksm.py").write_text(page.split("```python\n")[1].split("```")[0])
    metadata = tmp_path / "tuneprof_ksm-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: tuneprof-ksm\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[tuneprof.plugins]\nksm = tuneprof_ksm:KsmPlugin\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tuneprof_ksm", raising=False)
    host["/sys/kernel/mm/ksm/sleep_millisecs"] = 20
    assert moves(tuneprof.apply("[ksm]\nsleep = 1s")) == {"ksm:sleep": ("20", "1000")}
    assert moves(tuneprof("rollback", "ksm:sleep")) == {"ksm:sleep": ("1000", "20")}
