"""Layers, variables, functions and conditions, in both dialects."""

import os

import pytest

from tests.command import moves
from tuneprof.errors import ProfileError
from tuneprof.host import files
from tuneprof.host.live import LiveHost
from tuneprof.profile.library import DiskLibrary

SWAP = "[sysctl]\nvm.swappiness = {}\n"


def value_of(tuneprof, expression, variables="", tuned=False):
    name = tuneprof.host.profile("v", f"[variables]\n{variables}\nresult = {expression}", tuned)
    return tuneprof("show", name)["variables"][-1]["value"]


def warnings(document):
    return "\n".join(each["message"] for each in document["warnings"])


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


def test_variables_resolve_by_dependency_and_across_layers(tuneprof, host):
    host["/etc/site.vars"] = "low = 3"
    host.profile("base", "[variables]\nswap = ${low}${low}\nlow = 1\n" + SWAP.format("${swap}"))
    text = "[main]\ninclude = base\n[variables]\ninclude = /etc/site.vars"
    assert tuneprof.targets(text) == {"vm.swappiness": "33"}


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("cpulist_unpack:1-3:6", "1,2,3,6"),
        ("cpulist_pack:1,2,3", "1-3"),
        ("cpulist2devs:1-2", "cpu1,cpu2"),
        ("cpulist_invert:${f:calc_isolated_cores:2}", "0,1,4,5"),
        ("cpulist_online:6-9", "6,7"),
        ("cpulist_present:7-8", "7"),
        ("cpulist2hex:0,33", "00000002,00000001"),
        ("cpulist2hex_invert:0", "000000fe"),
        ("hex2cpulist:0a", "1,3"),
        ("package2cpus:1", "cpu4,cpu5,cpu6,cpu7"),
        ("cpuinfo_check:AMD:a:Test:t:d", "t"),
        ("cpuinfo_check:AMD:a:d", "d"),
        ("virt_check:vm:metal", "metal"),
        (r"regex_search_ternary:a\:b:a\:b:yes:no", "yes"),
        ("strip: a :b ", "a b"),
        ("kb2s:4", "8"),
        ("s2kb:5", "2"),
        ("s2kb:7", "4"),
        ("check_net_queue_count:x", "8"),
        ("assertion:m:a:a", ""),
        ("intel_recommended_pstate", "disable"),
        ("log:a:b", "ab"),
    ],
)
def test_functions(tuneprof, call, result):
    assert value_of(tuneprof, "${f:" + call + "}") == result


def test_a_variable_stays_one_argument_except_in_tuned_conf(tuneprof, host):
    assert value_of(tuneprof, "${f:strip:${x}}", "x = a:b") == "a:b"
    host.path("/etc/tuneprof/profiles/v.conf").unlink()
    assert value_of(tuneprof, "${f:strip:${x}}", "x = a:b", tuned=True) == "ab"


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("[sysclt]\na = 1", 1, "did you mean sysctl?"),
        ("[vm]\ntransparent_hugepgaes = never", 2, "did you mean transparent_hugepages?"),
        ("[vm]\ntransparent_hugepages = nevr", 2, "did you mean never?"),
        ("[sysctl]\nvm.swapiness = 1", 2, "did you mean vm.swappiness?"),
        ("[sysctl]\nkernal.shmmax = 1", 2, "did you mean kernel.shmmax?"),
        ("[sysctl]\nkernel.swappiness = 1", 2, "did you mean vm.swappiness?"),
        ("[sysctl]\nvm.transparent_hugepages = never", 2, "under [vm]"),
        ("[sysctl]\nvm.swappiness = low", 2, "not a number"),
        ("[sysctl]\nkernel.sem = 1 2 3 4 5", 2, "up to 4"),
        ("[sysctl]\nvm/../../x = 1", 2, "not a sysctl name"),
        ("[sysfs]\n/etc/passwd = 1", 2, "under /sys"),
        ("[sysfs]\n/sys/../etc/passwd = 1", 2, "under /sys"),
        ("[disk]\nkind = hd\nreadahead = 1", 2, "did you mean hdd?"),
        ("[disk]\ndevices_udev_regex = (\nreadahead = 1", 2, "regular expression"),
        ("[main]\ninclude = postgres", 2, "did you mean postgresql?"),
        ("[main]\ninclude = p", 2, "cycle"),
        ("[main]\ninclde = jvm", 2, "did you mean include?"),
        ("vm.swappiness = 1", 1, "before any [section]"),
        ("[variables]\nsize = 1\nb = ${sise}", 3, "did you mean size?"),
        ("[variables]\na = ${b}\nb = ${a}", 3, "a -> b -> a"),
        ("[variables]\na = ${f:cpulist_pak:1}", 2, "did you mean cpulist_pack?"),
        ("[variables]\na = ${f:kb2s:1:2}", 2, "takes 1"),
        ("[variables]\na = ${f:assertion:same:1:2}", 2, "'same' failed"),
        ("[variables]\na = ${f:cpulist_pack:0-70000}", 2, "65,535"),
        ("[variables]\na = ${open", 2, "not closed"),
    ],
)
def test_a_bad_profile_is_refused_with_file_line_and_hint(tuneprof, host, text, line, said):
    before = host.state()
    message = tuneprof.apply(text, exits=2)["error"]["message"]
    assert f"p.conf:{line}: " in message
    assert said in message
    assert host.state() == before
    assert not host.path("/var/lib/tuneprof").exists()


def test_every_fault_is_reported_at_once(tuneprof):
    error = tuneprof.plan("[vm]\nx = 1\n[sysctl]\nvm.swappiness = y\nbare\n[z]", exits=2)["error"]
    assert [each["source"][-1] for each in error["problems"]] == ["2", "4", "5", "6"]


def test_limits(tuneprof, host):
    doubling = "".join(f"v{n + 1} = ${{v{n}}}${{v{n}}}\n" for n in range(60))
    assert "64 KiB" in tuneprof.error("plan", host.profile("a", f"[variables]\nv0 = x\n{doubling}"))
    assert "1 MiB" in tuneprof.error("plan", host.profile("b", "#" * (1 << 20) + "#"))
    for n in range(300):
        host.profile(f"deep{n}", f"[main]\ninclude = deep{n + 1}")
        host.profile(f"wide{n}", "[main]")
    assert "deeper than 32" in tuneprof.error("plan", "deep0")
    assert "256 files" in tuneprof.error("plan", *(f"wide{n}" for n in range(300)))


def test_tuned_conf_skips_what_it_does_not_know_and_says_so(tuneprof, host):
    text = (
        "[nosuch]\n[vm]\nbad = 1\n[sysctl]\nvm.nosuch = 1\nvm.max_map_count = ${n}\n"
        + SWAP.format('"5"')
    )
    plan = tuneprof("plan", host.profile("old", text, tuned=True))
    assert moves(plan) == {"vm.swappiness": ("60", "5")}
    for said in ("[nosuch]", "bad: ", "vm.nosuch", "${n} is not defined"):
        assert said in warnings(plan)


def test_tuned_conf_gives_a_device_to_its_first_section(tuneprof, host):
    text = "[disk]\nreadahead = 256\n[more]\ntype = disk\ndevices = sda\nreadahead = 512"
    plan = tuneprof("plan", host.profile("old", text, tuned=True))
    assert moves(plan)["sda:readahead"] == ("128", "256")
    assert "[disk] matched first" in warnings(plan)
    assert tuneprof.targets(text)["sda:readahead"] == "512"


def test_tuned_conf_resets_devices_when_a_section_is_declared_again(tuneprof, host):
    host.profile("base", "[disk]\ndevices = sda\nreadahead = 256", tuned=True)
    plan = tuneprof("plan", host.profile("old", "[main]\ninclude = base\n[disk]", tuned=True))
    assert set(moves(plan)) == {"sda:readahead", "nvme0n1:readahead"}
    assert "devices is reset" in warnings(plan)
    assert set(tuneprof.targets("[main]\ninclude = base\n[disk]")) == {"sda:readahead"}


def test_tuned_conf_can_test_for_an_unset_variable(tuneprof, host):
    check = r"""
        [variables]
        unset = \\${cores}
        check = ${f:assertion_non_equal:cores are set:${cores}:${unset}}
    """
    assert "cores are set" in tuneprof.error("plan", host.profile("old", check, tuned=True))
    text = "[main]\ninclude = old\n[variables]\nprepend = true\ncores = 1"
    assert tuneprof("show", host.profile("new", text, tuned=True))["variables"][0]["key"] == "cores"


def test_exec_is_unknown_to_a_plan_and_refused_under_root(tuneprof):
    text = SWAP.format("${f:exec:echo:5}")
    assert [each["status"] for each in tuneprof.plan(text)["skipped"]] == ["unknown"]
    assert "program" in tuneprof.apply(text, exits=2)["error"]["message"]
    hidden = "[main]\ninclude = ${f:exec:echo:jvm}"
    assert "--root" in tuneprof.apply(hidden, exits=2)["error"]["message"]


def test_root_runs_nothing_for_a_file_that_others_can_write(tmp_path, monkeypatch):
    profile = tmp_path / "p.conf"
    profile.write_text("")
    profile.chmod(0o666)
    library = DiskLibrary(LiveHost(), [], may_run=True)
    library.text(str(profile))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(ProfileError, match="others can write"):
        library.output(["echo", "5"])
    assert files.writable_by_others("/bin/echo") is None
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert library.output(["echo", "$HOME; x"]) == "$HOME; x\n"


def test_the_config_chooses_the_folders(tuneprof, host):
    host.profile("mine", SWAP.format(1), folder="/srv/profiles")
    host["/etc/tuned/tuned-main.conf"] = "daemon = 1"
    assert "tuned-main" not in [each["name"] for each in tuneprof("list")["profiles"]]
    host["/etc/tuneprof/tuneprof.conf"] = "profile_dirs = /srv/profiles"
    assert [each["name"] for each in tuneprof("list")["profiles"]] == ["mine"]
    host["/etc/tuneprof/tuneprof.conf"] = "profile_dir = /srv"
    assert "tuneprof.conf:1: profile_dir: " in tuneprof.error("list")


def test_in_tuned_conf_a_variable_can_restate_what_its_file_set(tuneprof, host):
    host["/etc/tuned/v.conf"] = "x = 1\nx = 3"
    text = "[variables]\ninclude=/etc/tuned/v.conf\ny=${x}\nx=${x}0\n[sysctl]\nvm.swappiness=${x}"
    host.profile("p", text + "\nvm.zone_reclaim_mode=${y}", tuned=True)
    assert [each["after"] for each in tuneprof("plan", "p")["changes"]] == ["30", "3"]
