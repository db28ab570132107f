import pytest

from tests.manual import server
from tuneprof.commands.drafting import spelling
from tuneprof.engine.context import Context
from tuneprof.engine.readings import read
from tuneprof.host import open_host
from tuneprof.values import Goal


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
