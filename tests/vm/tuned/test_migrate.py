"""In TuneD's place."""

import re

import pytest

from tests.vm.guest_host import NOBODY, differences

BUS = "com.redhat.tuned /Tuned com.redhat.tuned.control"


@pytest.mark.every_suite
def test_migrate_serves_tuneds_own_client_and_hands_back(tuned):
    guest = tuned
    guest.put(
        "/etc/tuned/pg/tuned.conf",
        "[main]\nsummary=Orders\ninclude=virtual-guest\n[sysctl]\nvm.swappiness=3",
    )
    guest.afterwards("rmdir /etc/tuned/pg; tuneprof migrate --undo")
    guest.sh("tuned-adm profile pg")
    under_tuned = guest.state()
    assert guest.tuneprof("migrate")["changes"] == []
    assert "TuneD is tuning" in guest.tuneprof("apply", "jvm", exits=2)["error"]["message"]
    guest.tuneprof("migrate", "--yes")
    ours = "/etc/systemd/system/irqbalance.service.d/50-tuneprof.conf"
    assert set(differences(under_tuned, guest.state())) == {ours}
    assert guest.sh("pgrep -x tuned; systemctl is-active tuned tuneprof").split() == ["active"] * 2

    adm = "/usr/sbin/tuned-adm"
    listing = guest.sh(f"{adm} list")
    assert re.search(r"^- pg +- Orders$", listing, re.M)
    assert listing.endswith("Current active profile: pg")
    guest.sh(f"{adm} profile throughput-performance")
    assert guest["vm.swappiness"] == "10"
    assert "succeeded" in guest.sh(f"{adm} verify")
    guest["vm.swappiness"] = 11
    assert "failed" in guest.sh(f"{adm} verify", exits=1)
    assert "drift: vm.swappiness" in guest.sh("tuned-adm verify", exits=1)
    guest["vm.swappiness"] = 10
    assert "doesn't exist" in guest.sh(f"{adm} profile nosuch", exits=1)
    assert "Unauthorized" in guest.sh(f"{NOBODY} busctl call {BUS} switch_profile s pg")
    assert "false" in guest.sh(f"busctl call {BUS} instance_destroy s disk")
    for call, answer in {
        "profile_mode": '(ss) "manual" ""',
        "profile_info s pg": '(bsss) true "pg" "Orders" ""',
        "get_instances s disk": '(bsa(ss)) true "OK" 1 "disk" "disk"',
        "get_all_plugins": '"readahead" "None"',
    }.items():
        assert answer in guest.sh(f"{NOBODY} busctl call {BUS} {call}")
    guest.sh(f"{adm} off")
    assert guest["vm.swappiness"] == "60"

    guest.afterwards("test -e /usr/lib/tuned || mv /usr/lib/tuned.gone /usr/lib/tuned")
    guest.sh("mv /usr/lib/tuned /usr/lib/tuned.gone")
    guest.sh("echo virtual-guest > /etc/tuned/active_profile; systemctl restart tuned")
    assert guest["vm.swappiness"] == "30"
    guest.sh("echo pg > /etc/tuned/active_profile; kill -HUP $(cat /run/tuned/tuned.pid)")
    guest.wait_for(lambda: guest["vm.swappiness"] == "3")
    guest.sh("mv /usr/lib/tuned.gone /usr/lib/tuned")

    guest.tuneprof("migrate", "--undo")
    guest.wait_for(
        lambda: (
            guest["vm.swappiness"] == "3"
            and guest.sh("tuned-adm verify -i", None).count("succeeded")
        )
    )
    assert differences(under_tuned, guest.state()) == {}
    assert guest.sh("pgrep -cx tuned; systemctl is-enabled tuned").split() == ["1", "enabled"]
    guest.sh("tuned-adm off")
