import pytest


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


def test_variables_that_go_too_deep_end_the_load_at_once(tuneprof):
    chain = "\n".join(f"v{n} = ${{v{n + 1}}}" for n in range(500))
    said = tuneprof.plan(f"[variables]\n{chain}\nv500 = 1", exits=2)["error"]["message"]
    assert said.count("more than 64 deep") == 1
