"""The package's life cycle."""

import pytest

from tests.vm.guest_host import differences


@pytest.mark.exhaustive
def test_install_apply_reboot_upgrade_roll_back_and_purge(unpackaged):
    guest = unpackaged
    guest.sh("dpkg -i /io/old.deb; systemctl is-active tuneprof")
    assert differences(guest.baseline, guest.state()) == {}
    untuned = guest.lasting_state()
    guest.put("/etc/tuneprof/s.sh", "#!/bin/sh\nsystemctl is-active basic.target > /run/script")
    guest.sh("chmod 755 /etc/tuneprof/s.sh")
    guest.profile("p", "[script]\nscript = ../s.sh")
    guest.sh("tuneprof apply postgresql p --var shared_memory=128M")  # its JSON has fewer fields
    guest.restart(guest.machine.reboot)
    assert (guest["vm.swappiness"], guest["vm.nr_hugepages"]) == ("1", "100")
    assert guest["/run/script"] == "active"
    print("the boot unit:", guest.sh("systemd-analyze blame | grep tuneprof-boot"))
    tuned, daemon = guest.state(), guest.sh("systemctl show -P MainPID tuneprof")
    guest.sh("dpkg -i /io/new.deb")
    assert guest.sh("systemctl show -P MainPID tuneprof") not in (daemon, "0")
    assert differences(tuned, guest.state()) == {}
    assert guest.tuneprof("history")["transactions"][0]["command"] == "apply postgresql p"
    guest.tuneprof("rollback", "vm.swappiness")
    assert guest["vm.swappiness"] == "60"
    guest.sh("dpkg --purge tuneprof; test ! -e /var/lib/tuneprof")
    assert differences(untuned, guest.lasting_state()) == {}
