"""Originals belong to a namespace and a device, not to a name."""

import pytest

from tests.command import moves

pytestmark = pytest.mark.every_arch
ARP = "net.ipv4.conf.{}.arp_ignore"


def test_nothing_is_written_from_another_namespace(guest):
    guest.afterwards("ip netns delete c1")
    guest.sh("ip netns add c1")
    guest.apply("[sysctl]\nnet.core.somaxconn = 1234\nkernel.msgmni = 1234")
    for prefix in ("ip netns exec c1", "unshare --ipc"):
        assert "namespace" in guest.tuneprof("off", exits=2, prefix=prefix)["error"]["message"]
    assert set(moves(guest.tuneprof("off"))) == {"net.core.somaxconn", "kernel.msgmni"}


def test_originals_follow_a_renamed_nic(guest):
    # udev keeps the old name as an alternative, and so as taken.
    guest.afterwards(
        f"ip link property del dev wan0 altname {guest.nic}; ip link set wan0 name {guest.nic}"
    )
    guest.apply(f"[sysctl]\n{ARP.format('*')} = 1\n[net]\nmtu = 1400")
    guest.sh(f"ip link set {guest.nic} name wan0; udevadm settle")
    assert (guest["/sys/class/net/wan0/mtu"], guest[ARP.format("wan0")]) == ("1400", "1")
    guest.tuneprof("off")
    assert (guest["/sys/class/net/wan0/mtu"], guest[ARP.format("wan0")]) == ("1500", "0")


def test_a_new_interface_gets_the_original_of_default(guest):
    keys = [ARP.format("v0"), "net.ipv6.conf.v0.hop_limit"]
    guest.afterwards("ip link delete v0; modprobe -r veth")
    guest.apply(f"[sysctl]\n{ARP.format('*')} = 1\nnet.ipv6.conf.default.hop_limit = 32")
    guest.sh("ip link add v0 type veth peer name v1; udevadm settle")
    assert [guest[key] for key in keys] == ["1", "32"]
    guest.tuneprof("off")
    assert [guest[key] for key in keys] == ["0", "64"]
