"""lint, capture and diff."""

import shutil

import pytest

from tests.command import moves
from tests.fakehost import FakeHost


def codes(tuneprof, text, exits=1):
    found = tuneprof("lint", tuneprof.host.profile("p", text), exits=exits)["findings"]
    assert all(each["fix"] for each in found)
    return [(int(each["source"].rpartition(":")[2]), each["code"]) for each in found]


def test_lint_gives_every_fault_at_once(tuneprof):
    text = """
        [sysctl]
        vm.swapiness = 1
        transparent_hugepages = never
        net.ipv4.tcp_tw_recycle = 1
        vm.swappiness = 999
        what is this
        [vm]
        swappiness = 1
        [disc]
        [disk]
        elevator = cfq
    """
    assert codes(tuneprof, text) == [
        (2, "value"), (3, "misplaced"), (4, "obsolete"), (5, "out-of-range"), (6, "syntax"),
        (8, "misplaced"), (9, "unknown"), (11, "obsolete"),
    ]  # fmt: skip
    assert tuneprof("lint", "nosuch", exits=1)["findings"][0]["code"] == "missing"


@pytest.mark.parametrize(
    ("text", "unsafe", "safe", "code"),
    [
        (
            "[sysctl]\nkernel.shmmax = 16G\nkernel.shmall = {}",
            2097152,
            "16G",
            "shmall-below-shmmax",
        ),
        ("[sysctl]\nkernel.shmall = {}", 1000, "100%", "shmall-below-shmmax"),
        ("[vm]\ndirty_bytes = {}", "100M", "2G", "dirty-background-above-limit"),
        (
            "[hugepages]\ntotal = 4G\n[sysctl]\nvm.overcommit_memory = {}",
            2,
            0,
            "strict-overcommit-with-pool",
        ),
        (
            "[hugepages]\ntotal = 1G\n[unit]\nname = db\nmemlock = {}",
            "64M",
            "1G",
            "memlock-below-pool",
        ),
        ("[hugepages]\ntotal = {}", "8G", "1G", "refused"),
    ],
)
def test_unsafe_combinations(text, unsafe, safe, code, tuneprof, host):
    host.numa()
    host["/etc/systemd/system/db.service"] = "[Service]"
    host["vm.overcommit_memory"] = host["vm.overcommit_kbytes"] = 0
    host["vm.overcommit_ratio"] = 50
    assert {each for _, each in codes(tuneprof, text.format(unsafe))} == {code}
    assert codes(tuneprof, text.format(safe), exits=0) == []


def test_stacked_read_ahead(tuneprof, host):
    host.mapped("dm-0", "vg-lv", "LVM-1", "sda")
    assert codes(tuneprof, "[disk]\nreadahead = 1M", exits=0) == []
    text = "[disk]\nreadahead = 1M\n[sysfs]\n/sys/block/sda/queue/read_ahead_kb = 512"
    assert codes(tuneprof, text, exits=0) == [(4, "stacked-read-ahead")]


def test_lint_with_no_names_looks_at_the_live_values(tuneprof, host):
    host["kernel.shmall"] = 1000
    assert [each["source"] for each in tuneprof("lint", exits=1)["findings"]] == ["live"]
    tuneprof("lint", "jvm")


def test_a_captured_host_can_be_put_back(tuneprof, host, tmp_path):
    host.numa()
    tuneprof("apply", "postgresql", "--var", "shared_memory=1G")
    tuned, path = host.state(), str(tmp_path / "captured.conf")
    tuneprof("capture", "--all", "--write", path)
    assert "exists" in tuneprof.error("capture", "--write", path)
    assert tuneprof("plan", path)["changes"] == []
    tuneprof("off")
    tuneprof("apply", path)
    assert host.state() == tuned


def test_capture_accounts_for_every_line_of_a_sysctl_file(tuneprof, host, tmp_path):
    source = tmp_path / "99-db.conf"
    lines = [
        "\ufeff# comment", "vm.swappiness=5", "  vm/swappiness = 6 ; later", "vm.swapiness = 1",
        "kernel.core_pattern = |/bin/x ${p}", "kernel.sem = 250\t32000 100 128", "nonsense",
        "kernel.shmmax = lots", "-net.bridge.x = 1",
    ]  # fmt: skip
    source.write_text("\r\n".join(lines))
    found = tuneprof("capture", "--from", str(source))
    outcomes = "replaced kept optional kept kept left-out left-out optional".split()
    assert [each["outcome"] for each in found["keys"]] == outcomes
    assert {name: after for name, (_, after) in moves(tuneprof.plan(found["text"])).items()} == {
        "vm.swappiness": "6",
        "kernel.core_pattern": "|/bin/x ${p}",
        "kernel.sem": "250 32000 100 128",
    }
    assert "No such file" in tuneprof.error("capture", "--from", str(tmp_path / "nosuch"))


def differing(found):
    return {
        each["name"]: tuple(side and side["value"] for side in (each["a"], each["b"]))
        for each in found["differences"]
    }


def test_diff_of_layers(tuneprof, host):
    host.profile("a", "[sysctl]\nvm.dirty_bytes = 1G\nvm.swappiness = 1")
    host.profile(
        "b", "[variables]\nx = 0\n[vm]\ndirty_bytes = 1024M\n[sysctl]\nkernel.shmmax = ${x}"
    )
    assert differing(tuneprof("diff", "a", "b", "--var", "x=5")) == {
        "vm.swappiness": ("1", None),
        "kernel.shmmax": (None, "5"),
    }
    assert "0 differences" in tuneprof.text("diff", "a,b", "b,a").out


def test_diff_of_snapshots(tuneprof, host, tmp_path):
    other = FakeHost(tmp_path / "other")
    other["/sys/block/sda/device/wwid"] = "naa.9"
    other["/sys/block/sda/queue/read_ahead_kb"] = 16
    other["vm.swappiness"] = 1
    assert differing(tuneprof("diff", str(host.root), str(other.root))) == {
        "vm.swappiness": ("60", "1"),
        "sda:readahead": ("128", "16"),
    }
    shutil.rmtree(other.root)
    assert "only one" in tuneprof.error("diff", str(host.root), "jvm")
