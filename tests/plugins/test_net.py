from tuneprof.plugins.net import reports


def test_ethtools_reports():
    rings = "Pre-set maximums:\nRX:\t4096\nCurrent hardware settings:\nRX:\t256\n"
    rings += "RX Mini:\tn/a\nRX Jumbo:\t0\n"
    assert reports.values("ring", rings) == {"rx": "256", "rx-jumbo": "0"}
    assert reports.maximums("ring", rings) == {"rx": "4096"}
    assert reports.values("coalesce", "Adaptive RX: on  TX: off\nrx-usecs: 3\n") == {
        "adaptive-rx": "on", "adaptive-tx": "off", "rx-usecs": "3",
    }  # fmt: skip
    assert reports.values("pause", "Autonegotiate:\ton\nRX:\t\toff\n") == {
        "autoneg": "on",
        "rx": "off",
    }
    assert reports.values("wake_on_lan", "\tSupports Wake-on: pg\n\tWake-on: d\n")["wol"] == "d"
    features = "tx-checksumming: on\n\ttx-checksum-ipv4: off [fixed]\n\ttx-checksum-ipv6: on\n"
    assert reports.members(features, "tx") == ["tx-checksum-ipv6"]
