"""A NIC's own settings."""

import time

import pytest

from tests.vm.guest_host import differences


@pytest.mark.exhaustive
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


def test_ethtool_settings(guest):
    """The guest's NIC has offloads and an MTU, and nothing else that can change."""
    report = f"ethtool -k {guest.nic}"
    before = guest.sh(report)
    done = guest.apply(
        "[net]\nfeatures = gro off, sg off\nmtu = 1400\ntxqueuelen = 77\npause = rx on"
    )
    assert "generic-receive-offload: off" in guest.sh(report)
    assert guest[f"/sys/class/net/{guest.nic}/{{mtu,tx_queue_len}}"] == "1400 77"
    assert f"{guest.nic}:pause.rx" in [each["name"] for each in done["skipped"]]
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert guest.sh(report) == before
