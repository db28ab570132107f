"""Modules, links, renames and namespaces: what a plan cannot foresee."""

import time

from tests.command import moves
from tests.vm.guest_host import differences

CONNTRACK = "net.netfilter.nf_conntrack_max"
ARP = "net.ipv4.conf.{}.arp_ignore"


def test_a_modules_sysctl_is_set_by_the_apply_that_loads_it(guest):
    guest.sh("test ! -e /sys/module/nf_conntrack")
    done = guest.apply(f"[modules]\nnf_conntrack = +r\n[sysctl]\n{CONNTRACK} = 1000000")
    assert (guest[CONNTRACK], done["skipped"]) == ("1000000", [])
    guest.tuneprof("rollback", "--transaction", str(done["transaction"]))
    guest.sh("test ! -e /sys/module/nf_conntrack")


def test_a_modules_devices_are_tuned_by_the_apply_that_loads_it(guest):
    guest.apply("[modules]\nbrd = +r rd_nr=1\n[disk]\ndevices = ram*\nreadahead = 64")
    assert guest.queue("ram0", "read_ahead_kb") == "64"


def test_rings_coalescing_and_pause_are_in_force_once_the_link_is_back(guest):
    nic = guest.e1000e

    def reported():
        guest.wait_for(lambda: guest[f"/sys/class/net/{nic}/carrier"] == "1")
        time.sleep(5)
        text = guest.sh(f"ethtool -g {nic} | tail -n +7; ethtool -c {nic}; ethtool -a {nic}")
        return [" ".join(line.split()) for line in text.splitlines()]

    guest.afterwards(f"ip link set {nic} down")
    guest.sh(f"ip link set {nic} up")
    before, state = reported(), guest.state()
    guest.baseline = None  # its interrupts appear only with its link
    guest.apply(f"""
        [net]
        devices = {nic}
        ring = rx 2048 tx 2048
        coalesce = rx-usecs 50
        pause = autoneg off rx off tx off
    """)
    wanted = {"RX: 2048", "TX: 2048", "rx-usecs: 50", "Autonegotiate: off", "RX: off", "TX: off"}
    assert wanted - set(reported()) == set()
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert (reported(), differences(state, guest.state())) == (before, {})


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
