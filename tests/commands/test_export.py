import random

import pytest

from tests.command import moves
from tests.fakesystemd import FakeSystemd
from tests.manual import server
from tuneprof.commands.drafting import spelling
from tuneprof.engine.context import Context
from tuneprof.engine.readings import read
from tuneprof.host import open_host
from tuneprof.values import Goal

pytestmark = pytest.mark.usefixtures("open_tmp")


@pytest.mark.parametrize(
    "layers", [["postgresql"], ["jvm", "network-latency"], ["throughput-performance"]]
)
def test_the_flat_profile_gives_the_same_host(tuneprof, host, kernel, layers):
    server.build(host)
    untuned = host.state()
    tuneprof("apply", *layers)
    tuneprof("set", "vm.swappiness=12", "-m", "INC-7")
    tuneprof("set", "sda:readahead=2M")
    tuneprof("set", "node1:hugepages-2M=8")
    tuned, found = host.state(), tuneprof("export")
    assert found["left_out"] == [] and "include" not in found["text"].split("#")[0]
    (line,) = (each for each in found["text"].splitlines() if each.startswith("vm.swappiness"))
    assert line.startswith("vm.swappiness = 12 ") and "override (set): INC-7" in line
    tuneprof("off")
    assert host.state() == untuned != tuned
    tuneprof.apply(found["text"])
    assert host.state() == tuned


def test_a_later_layers_glob_still_beats_an_earlier_layers_key(tuneprof, host):
    host.profile("a", "[variables]\nv = 1\n[sysctl]\nnet.ipv4.conf.eth0.rp_filter = ${v} # strict")
    host.profile("b", "[sysctl]\nnet.ipv4.conf.*.rp_filter = 2")
    tuneprof("apply", "a", "b")
    text = tuneprof("export")["text"]
    tuneprof("off")
    assert set(tuneprof.targets(text).values()) == {"2"}


def test_a_device_that_is_left_alone_is_named(tuneprof):
    tuneprof.apply("[disk]\nreadahead = 64\n[sysctl]\nvm.swappiness = 1")
    tuneprof("rollback", "sda:readahead")
    tuneprof("rollback", "vm.swappiness")
    found = tuneprof("export")
    assert found["left_out"] == ["sda:readahead"] and "\nvm.swappiness" not in found["text"]
    assert "the override that leaves sda:readahead alone is left out" in str(found["warnings"])


def test_the_sysctl_format_has_the_kernels_own_text_and_names_the_rest(tuneprof):
    tuneprof.apply("""
        [sysctl]
        vm.dirty_bytes = 10%
        vm.dirty_background_bytes = 64M
        net.core.somaxconn = >1024
        net.ipv4.conf.eth0/100.rp_filter = 2
        [disk]
        devices = sda
        readahead = 64
    """)
    found = tuneprof("export", "--format", "sysctl")
    assert [line for line in found["text"].splitlines() if line[:1] not in "#"] == [
        "vm.dirty_ratio = 10",
        "vm.dirty_background_bytes = 67108864",
        "net.core.somaxconn = 4096",
        "net.ipv4.conf.eth0/100.rp_filter = 2",
    ]
    assert found["left_out"] == ["sda:readahead"] and "# left out: sda:readahead" in found["text"]


def test_a_line_for_later_disks_outlives_the_override_of_its_only_disk(tuneprof, host):
    tuneprof.apply("[disk]\ndevices = sd*\nreadahead = 256")
    tuneprof("set", "sda:readahead=64")
    text = tuneprof("export")["text"]
    tuneprof("off")
    host.disk("sdb", "naa.9")
    assert tuneprof.targets(text) == {"sda:readahead": "64", "sdb:readahead": "256"}


def test_the_first_section_of_a_tuned_conf_keeps_later_disks_to_itself(tuneprof, host):
    text = "[a]\ntype=disk\ndevices=sd*\nreadahead=64\n[disk]\nreadahead=512\nelevator=mq-deadline"
    tuneprof("apply", host.profile("t", text, tuned=True))
    exported = tuneprof("export")
    tuneprof("off")
    host.disk("sdc", "naa.9")
    assert tuneprof.targets(exported["text"]) == {
        "sda:readahead": "64",
        "sdc:readahead": "64",
        "nvme0n1:readahead": "512",
        "nvme0n1:elevator": "mq-deadline",
    }
    assert "LVM" in exported["warnings"][0]["message"]


@pytest.mark.parametrize("seed", range(12))
def test_later_disks_get_the_same_from_the_export_as_from_the_layers(tuneprof, host, seed):
    pick = random.Random(seed)
    selectors = {
        "disk": "",
        "disk.a": "devices = sd*",
        "disk.b": "kind = hdd",
        "disk.c": "devices = vd*",
    }

    def section(name):
        key, value = pick.choice(["readahead", "nr_requests"]), pick.randrange(8, 99) * 4
        return f"[{name}]\n{selectors[name]}\n{key} = {value}\n"

    def sections():
        return "".join(map(section, pick.sample(sorted(selectors), 2)))

    host.profile("base", sections())
    host.profile("a", "[main]\ninclude = base\n" + sections())
    host.profile("b", pick.choice(["", "[main]\ninclude = base\n"]) + sections())
    tuneprof("apply", "a", "b")
    exported = tuneprof("export")
    tuneprof("off")
    for name, rotational in (("sdb", 0), ("vda", 1), ("vdb", 0)):
        host.disk(name, f"naa.{name}", rotational)
    by_layers = {name: after for name, (_, after) in moves(tuneprof("plan", "a", "b")).items()}
    assert tuneprof.targets(exported["text"]) == by_layers, exported["text"]
    assert exported["warnings"] == []


def test_what_a_flat_file_cannot_say_of_later_devices_is_named(tuneprof, host):
    host.profile("a", "[disk]\nreadahead = >512\n[sysctl]\nnet.ipv4.conf.*.rp_filter = 2")
    tuneprof("apply", "a", host.profile("b", "[disk]\nreadahead = >256"))
    assert "for new devices" in tuneprof("export")["warnings"][0]["message"]
    assert "has now" in tuneprof("export", "--format", "sysctl")["warnings"][-1]["message"]


def test_every_script_is_exported_with_its_whole_path(tuneprof, host, monkeypatch):
    FakeSystemd(monkeypatch)
    for name in "ab":
        host[f"/etc/tuned/{name}/s.sh"] = "#!/bin/sh"
    host.profile("a", "[script]\nscript = s.sh", tuned=True)
    host.profile("b", "[main]\ninclude = a\n[script]\nscript = s.sh", tuned=True)
    tuneprof("apply", "b")
    lines = [
        line.split()[2] for line in tuneprof("export")["text"].split("\n") if line[:6] == "script"
    ]
    assert [line.removeprefix(str(host.root)) for line in lines] == [
        f"/etc/tuned/{n}/s.sh" for n in "ab"
    ]


@pytest.mark.parametrize("format", ["profile", "sysctl"])
def test_a_value_that_is_accepted_for_a_time_is_only_a_comment(tuneprof, host, format):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    host["vm.swappiness"] = 5
    tuneprof("accept", "vm.swappiness", "-m", "INC-9", "--until", "1h")
    lines = tuneprof("export", "--format", format)["text"].splitlines()
    assert [line.split()[2] for line in lines if line.startswith("vm.")] == ["1"]
    assert lines[-1].startswith("# vm.swappiness = 5 is accepted") and "INC-9" in lines[-1]


def test_refusals(tuneprof):
    assert "nothing to export" in tuneprof.error("export")
    assert "did you mean sysctl" in tuneprof.error("export", "--format", "sysctls")


def test_every_setting_of_a_server_can_be_said_in_a_profile(host):
    server.build(host)
    context = Context(open_host(str(host.root)))
    knobs = (
        knob
        for plugin in context.registry.all()
        for each in plugin.knobs()
        for knob in each.parts()
    )
    live = {knob: read(knob).value for knob in knobs if not (knob.action or knob.companion)}
    goals = {
        knob: Goal("=", value) for knob, value in live.items() if value not in (None, "unset", "")
    }
    assert len(goals) > 50
    assert [knob.name for knob, goal in goals.items() if not spelling(context, knob, goal)] == []


def test_a_line_that_one_disk_refused_is_not_said_to_be_left_out(tuneprof, host, kernel):
    host["/sys/block/sda/queue/read_ahead_kb"] = 256
    kernel.refused.add(("read_ahead_kb", "256"))
    tuneprof.apply("[disk]\nreadahead = 256", "--keep-going", exits=4)
    exported = tuneprof("export")
    (warning,) = exported["warnings"]
    assert warning["message"].startswith("it also sets nvme0n1:readahead, though here it was not")
    assert exported["left_out"] == [] and "left out" not in exported["text"]
