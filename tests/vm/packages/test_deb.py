"""The package's life cycle."""

import re

import pytest

from tests.vm.guest_host import differences

# Names and numbers that the kernel hands out, and defaults that it works out from free memory.
PER_BOOT = (
    r"/sys/block/sd|/proc/irq/|/proc/sys/(user/|kernel/threads-max|fs/(epoll|.*notify)/"
    r"|net/ipv4/(tcp|udp)_mem|vm/(admin|user)_reserve)"
)


def comparable(guest):
    """The state, without what differs from one boot to the next."""
    state = {k.replace(f"/{guest.hdd}/", "/hdd/"): v for k, v in guest.state().items()}
    return {name: value for name, value in state.items() if not re.match(PER_BOOT, name)}


@pytest.mark.exhaustive
def test_install_apply_reboot_upgrade_roll_back_and_purge(unpackaged):
    guest = unpackaged
    guest.sh("dpkg -i /io/old.deb; systemctl is-active tuneprof")
    assert differences(guest.baseline, guest.state()) == {}
    untuned = comparable(guest)
    guest.put("/etc/tuneprof/s.sh", "#!/bin/sh\nsystemctl is-active basic.target > /run/script")
    guest.sh("chmod 755 /etc/tuneprof/s.sh")
    guest.profile("p", "[script]\nscript = ../s.sh")
    guest.tuneprof("apply", "postgresql", "p", "--var", "shared_memory=128M")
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
    assert differences(untuned, comparable(guest)) == {}
