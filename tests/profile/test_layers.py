import os

import pytest

from tests.command import moves
from tests.journal.rows import layer
from tuneprof.profile.layer import short_names

SWAP = "[sysctl]\nvm.swappiness = {}\n"


def test_includes_then_the_file_then_further_layers(tuneprof, host):
    host.profile("base", SWAP.format(1) + "vm.zone_reclaim_mode = 1\nvm.vfs_cache_pressure = 1")
    host.profile(
        "child", "[main]\ninclude = base, -absent\n" + SWAP.format(2) + "vm.zone_reclaim_mode = 2"
    )
    host.profile("top", SWAP.format(3))
    plan = tuneprof("plan", "child", "top")
    assert {(c["after"], os.path.basename(c["source"])) for c in plan["changes"]} == {
        ("3", "top.conf:2"),
        ("2", "child.conf:5"),
        ("1", "base.conf:4"),
    }


def test_a_diamond_loads_its_base_once(tuneprof, host):
    host.profile("base", SWAP.format(1))
    host.profile("left", "[main]\ninclude = base\n" + SWAP.format(2))
    host.profile("right", "[main]\ninclude = base")
    assert tuneprof.targets("[main]\ninclude = left; right") == {"vm.swappiness": "2"}


def test_a_profile_can_include_its_namesake(tuneprof, host):
    host.profile("jvm", "[main]\ninclude = jvm\n" + SWAP.format(7))
    found = moves(tuneprof("plan", "jvm"))
    assert (found["vm.swappiness"][1], found["transparent_hugepages"][1]) == ("7", "madvise")


def test_a_path_and_its_neighbours(tuneprof, tmp_path, monkeypatch):
    (tmp_path / "base.conf").write_text(SWAP.format(5))
    (tmp_path / "my db.conf").write_text("[main]\ninclude = base")
    monkeypatch.chdir(tmp_path)
    assert tuneprof("apply", "my db.conf")["profiles"] == [str(tmp_path / "my db.conf")]
    assert tuneprof.host["vm.swappiness"] == "5"


def test_drop_and_replace(tuneprof, host):
    host.profile("base", SWAP.format(1) + "vm.zone_reclaim_mode = 1\n[vm]\ndirty_ratio = 5")
    text = "[main]\ninclude = base\n[sysctl]\ndrop = vm.swappiness\n[vm]\nreplace = true"
    assert tuneprof.targets(text) == {"vm.zone_reclaim_mode": "1"}


@pytest.mark.parametrize(
    ("condition", "applies"),
    [
        ("enabled = no", False),
        ("uname_regex = x86_64$", True),
        ("uname_regex = aarch64", False),
        (r"cpuinfo_regex = ^flags.*\bsse\b", True),
        ("cpuinfo_regex = AMD", False),
    ],
)
def test_conditions(tuneprof, condition, applies):
    assert bool(tuneprof.targets(SWAP.format(1) + condition)) == applies


def test_priority_and_type(tuneprof):
    text = "[first]\ntype = sysctl\npriority = 5\nvm.swappiness = 1\n[sysctl.b]\nvm.swappiness = 2"
    assert tuneprof.targets(text) == {"vm.swappiness": "1"}


def test_a_profile_is_called_by_its_stem_unless_another_has_that_too():
    names = {"/srv/a.conf": "a", "/srv/b.conf": "/srv/b.conf", "b": "b"}
    assert short_names([layer(name) for name in names]) == names


def test_a_variable_reaches_a_layer_by_any_path_to_its_file(tuneprof, host, tmp_path):
    (tmp_path / "own.conf").write_text("[variables]\nn = 1\n" + SWAP.format("${n}"))
    tuneprof("apply", str(tmp_path / "own.conf"), "--var", "./own.conf.n=7")
    assert host["vm.swappiness"] == "7"
