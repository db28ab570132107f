"""Originals belong to a namespace and a device, not to a name."""

import shutil

import pytest

from tests.command import moves, statuses
from tests.fakekernel import Killed

PCI = "/sys/devices/pci0000:00/0000:00:{:02}.0/net"
CONF = "net.ipv4.conf.{}.arp_ignore"
PROFILE = f"[sysctl]\n{CONF.format('*')} = 1\n[net]\nmtu = 9000"


def add(host, name, number, mtu=1500, arp_ignore=0):
    host[f"{PCI.format(number)}/{name}/mtu"] = mtu
    host[f"{PCI.format(number)}/{name}/ifindex"] = number
    host.link(f"/sys/class/net/{name}", f"{PCI.format(number)}/{name}")
    host[CONF.format(name.replace(".", "/"))] = arp_ignore


def values(host, name):
    return host[f"/sys/class/net/{name}/mtu"], host[CONF.format(name.replace(".", "/"))]


def remove(host, name):
    shutil.rmtree(host.path(f"/sys/class/net/{name}").resolve())
    host.path(f"/sys/class/net/{name}").unlink()
    host.path(CONF.format(name.replace(".", "/"))).unlink()


def rename(host, old, new):
    number, had = int(host[f"/sys/class/net/{old}/ifindex"]), values(host, old)
    remove(host, old)
    add(host, new, number, *had)


@pytest.fixture(autouse=True)
def interfaces(host):
    add(host, "eth1", 11)
    add(host, "eth2", 12, 1400, 2)
    host[CONF.format("default")] = 0


def enter(host, process, net, ipc=1):
    for kind, number in (("net", net), ("ipc", ipc)):
        link = host.path(f"/proc/{process}/ns/{kind}")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(f"{kind}:[{number}]")


@pytest.mark.parametrize("other", [(2, 1), (1, 2)])
@pytest.mark.parametrize("has_rebooted", [False, True])
def test_nothing_is_written_from_another_namespace(tuneprof, host, other, has_rebooted):
    enter(host, "1", 1)
    enter(host, "self", 1)
    tuneprof.apply(PROFILE)
    if has_rebooted:
        host.reboot({})
    enter(host, "self", *other)
    assert "namespace" in tuneprof.error("off")
    assert values(host, "eth1") == ("9000", "1")
    enter(host, "self", 1)
    tuneprof("off")


@pytest.mark.parametrize("name", ["wan0", "wan.7"])
@pytest.mark.parametrize("between", [(), ("apply",), ("verify",)])
def test_originals_follow_a_renamed_interface(tuneprof, host, name, between):
    tuneprof.apply(PROFILE)
    rename(host, "eth1", name)
    if between:
        tuneprof(*between)
    assert moves(tuneprof("off"))[f"{name}:mtu"] == ("9000", "1500")
    assert values(host, name) == ("1500", "0")


def test_two_interfaces_that_swap_names_keep_their_own_originals(tuneprof, host):
    first = tuneprof.apply(PROFILE)
    (change,) = (each["id"] for each in first["changes"] if each["name"] == "eth1:mtu")
    for old, new in (("eth1", "tmp"), ("eth2", "eth1"), ("tmp", "eth2")):
        rename(host, old, new)
    assert list(moves(tuneprof("rollback", str(change))).values()) == [("9000", "1500")]
    assert values(host, "eth2")[0] == "1500"
    tuneprof("off")
    assert [values(host, "eth1"), values(host, "eth2")] == [("1400", "2"), ("1500", "0")]


def test_a_new_device_with_an_old_name_does_not_get_the_old_originals(tuneprof, host):
    tuneprof.apply(PROFILE)
    remove(host, "eth2")
    add(host, "eth2", 13, 1280)
    tuneprof("apply")
    tuneprof("off")
    assert values(host, "eth2") == ("1280", "0")


def test_an_override_follows_its_card_through_a_rename_and_a_reboot(tuneprof, host):
    tuneprof("set", "eth1:mtu=4000")
    rename(host, "eth1", "wan0")
    assert statuses(tuneprof("verify")) == {"wan0:mtu": "ok"}
    tuneprof("set", "vm.swappiness=1")
    remove(host, "wan0")
    add(host, "eth1", 11)
    host.reboot({})
    assert moves(tuneprof("boot")) == {"eth1:mtu": ("1500", "4000")}


def test_recovery_follows_a_rename(tuneprof, host, kernel):
    kernel.kill_before_write(1)
    with pytest.raises(Killed):
        tuneprof.apply("[net]\nmtu = 9000")
    rename(host, "eth1", "wan0")
    tuneprof("off")
    assert values(host, "wan0")[0] == "1500"


@pytest.mark.parametrize("key", ["*", "default"])
@pytest.mark.parametrize("between", [(), ("apply",)])
@pytest.mark.parametrize("undo", [("off",), ("rollback", "--transaction")])
def test_a_new_interface_inherits_the_original_of_default(tuneprof, host, key, between, undo):
    host[CONF.format("eth2")] = 1
    tuneprof.apply(f"[sysctl]\n{CONF.format(key)} = 1")
    add(host, "veth0", 20, arp_ignore=1)
    if between:
        assert tuneprof(*between)["changes"] == []
    tuneprof(*undo)
    assert [values(host, name)[1] for name in ("veth0", "eth2")] == ["0", "1"]


def test_a_report_from_another_namespace_says_so(tuneprof, host):
    enter(host, "1", 1)
    enter(host, "self", 1)
    tuneprof.apply(PROFILE)
    assert tuneprof("verify")["warnings"] == []
    enter(host, "self", 2)
    assert [each["code"] for each in tuneprof("verify")["warnings"]] == ["namespace"]
