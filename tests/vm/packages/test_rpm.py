"""The RPM's life cycle. Debian's rpm has an empty database, so it cannot check dependencies."""

import pytest

from tests.vm.guest_host import differences


@pytest.mark.exhaustive
@pytest.mark.every_suite
def test_install_run_upgrade_and_remove(unpackaged):
    guest = unpackaged
    leftovers = "find /usr /etc -xdev -path /usr/src -prune -o -name '*tuneprof*' -print"
    before = guest.sh(leftovers)
    guest.sh("rpm -i --nodeps /io/old.rpm && systemctl enable --now tuneprof-boot tuneprof")
    assert differences(guest.baseline, guest.state()) == {}
    assert "/usr/share/" in guest.sh("python3 -c 'import tuneprof.api as a; print(a.__file__)'")
    guest.apply("[sysctl]\nvm.swappiness = 7\n[cpu]\nforce_latency = 10")
    assert '"p"' in guest.sh(
        "busctl get-property org.tuneprof.Manager1 /org/tuneprof/Manager1"
        " org.tuneprof.Manager1 Profiles"
    )
    keeps = guest.sh("systemctl show -p FileDescriptorStorePreserve tuneprof").endswith("=yes")
    assert keeps == guest.store_outlives_a_stop

    tuned, daemon = guest.state(), guest.sh("systemctl show -P MainPID tuneprof")
    guest.sh("rpm -U --nodeps /io/new.rpm")
    assert guest.sh("systemctl show -P MainPID tuneprof") not in (daemon, "0")
    assert (differences(tuned, guest.state()), guest["vm.swappiness"]) == ({}, "7")
    assert [each["command"] for each in guest.tuneprof("history")["transactions"]] == ["apply p"]

    guest.sh("rpm -e tuneprof; rm -r /etc/tuneprof; ! systemctl is-active tuneprof")
    assert guest["vm.swappiness"] == "60"
    assert set(guest.sh(leftovers).split()) <= set(before.split())
