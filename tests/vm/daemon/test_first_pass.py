"""The daemon's first pass is skipped if the boot unit has left nothing to do, and only then."""

import pytest

from tests.command import statuses
from tests.vm.daemon.talk import wait_until_idle

BOOT_ID = "/proc/sys/kernel/random/boot_id"
DISKS = "[sysctl]\nvm.swappiness = 1\n[disk]\nreadahead = 64\n"
NULL_DISK = "/sys/kernel/config/nullb/nullb0"
SCRIPT = "/etc/tuneprof/profiles/s.sh"


@pytest.fixture
def boot_unit(guest):
    """Runs the real boot unit with this profile stored, on an untuned host with a new boot id."""

    def run(text):
        guest.apply(text)
        guest.afterwards(f"umount {BOOT_ID}; systemctl restart tuneprof")
        guest.sh(f"""set -e
            systemctl stop tuneprof tuneprof-boot
            cp -a /var/lib/tuneprof /run/kept; tuneprof off
            rm -rf /var/lib/tuneprof /run/tuneprof /tmp/calls; mv /run/kept /var/lib/tuneprof
            cat /proc/sys/kernel/random/uuid > /run/id; mount --bind /run/id {BOOT_ID}
            udevadm settle; systemctl start tuneprof-boot""")
        assert guest["vm.swappiness"] == "1"

    return run


def start_daemon(guest):
    """Whether it needed a worker, which would stay for a minute."""
    guest.sh("systemctl start tuneprof")
    wait_until_idle(guest)
    return bool(guest.sh("pgrep -f 'daemon.[w]orker'", exits=None))


@pytest.fixture
def null_disks(guest):
    guest.afterwards(f"rmdir {NULL_DISK}; udevadm settle; modprobe -r null_blk; udevadm settle")
    guest.sh("modprobe null_blk nr_devices=0")


def test_with_nothing_left_no_worker_starts_and_hotplug_still_works(guest, null_disks, boot_unit):
    boot_unit(DISKS)
    assert not start_daemon(guest)
    guest.sh(f"mkdir {NULL_DISK}; echo 1 > {NULL_DISK}/power")
    guest.wait_for(lambda: guest.queue("nullb0", "read_ahead_kb") == "64")


def test_a_disk_that_comes_after_the_boot_unit_is_tuned(guest, null_disks, boot_unit):
    boot_unit(DISKS)
    guest.sh(f"mkdir {NULL_DISK}; echo 1 > {NULL_DISK}/power; udevadm settle")
    assert guest.queue("nullb0", "read_ahead_kb") == "128"
    assert start_daemon(guest)
    assert guest.queue("nullb0", "read_ahead_kb") == "64"


def test_a_script_that_the_boot_unit_left_is_run(guest, boot_unit):
    guest.afterwards("rm -f /tmp/calls")
    guest.put(SCRIPT, '#!/bin/sh\necho "$1" >> /tmp/calls')
    guest.sh(f"chmod 755 {SCRIPT}")
    boot_unit("[sysctl]\nvm.swappiness = 1\n[script]\nscript = s.sh")
    guest.sh("test ! -e /tmp/calls")
    start_daemon(guest)
    assert guest.sh("cat /tmp/calls").split().count("start") == 1


@pytest.mark.exhaustive
def test_a_service_that_the_boot_unit_left_is_started(guest, boot_unit):
    boot_unit("[sysctl]\nvm.swappiness = 1\n[service]\nservice.cron = start")
    assert guest.sh("systemctl is-active cron", exits=3) == "inactive"
    start_daemon(guest)
    assert guest.sh("systemctl is-active cron") == "active"


@pytest.mark.exhaustive
def test_the_daemon_is_ready_before_a_slow_service_and_a_slow_script(guest, boot_unit):
    guest.afterwards("systemctl stop slow; rm -f /tmp/hold /tmp/go")
    waits = "while test -e /tmp/hold; do sleep 0.3; done"
    guest.put("/run/systemd/system/slow.service", """
        [Unit]
        After=tuneprof.service multi-user.target
        [Service]
        Type=oneshot
        RemainAfterExit=yes
        ExecStart=sh -c 'until test -e /tmp/go; do sleep 0.3; done'
    """)  # fmt: skip
    guest.put(SCRIPT, f'#!/bin/sh\ntest "$1" != start || {waits}')
    guest.sh(f"chmod 755 {SCRIPT}; touch /tmp/go")
    boot_unit(
        "[sysctl]\nvm.swappiness = 1\n[service]\nservice.slow = start\n[script]\nscript = s.sh"
    )
    guest.sh("rm /tmp/go; touch /tmp/hold; timeout 40 systemctl start tuneprof")
    guest.sh("rm /tmp/hold")
    wait_until_idle(guest)
    assert guest.sh("systemctl is-active slow", exits=3) == "activating"
    assert statuses(guest.tuneprof("verify", exits=1))["slow.service:running"] == "pending"
    guest.sh("touch /tmp/go; systemctl start slow")
    guest.tuneprof("verify")


@pytest.mark.exhaustive
def test_services_and_scripts_are_done_again_when_userspace_starts_anew(guest):
    """A soft reboot needs systemd 254. What marks one is that basic.target is reached again."""
    assert "shutdown.target" in guest.sh("systemctl show -P Conflicts basic.target")
    guest.afterwards("systemctl stop cron; rm -f /tmp/calls")
    guest.put(SCRIPT, '#!/bin/sh\ntest "$1" = verify || echo "$1" >> /tmp/calls')
    guest.sh(f"chmod 755 {SCRIPT}; systemctl start cron")
    guest.apply("[service]\nservice.cron = stop\n[script]\nscript = s.sh")

    def after(command):
        guest.sh(f"systemctl stop tuneprof; systemctl start cron; {command}")
        start_daemon(guest)
        return guest.sh("systemctl is-active cron; cat /tmp/calls").split()

    assert after(":") == ["active", "start"]
    assert after("systemctl restart basic.target") == ["inactive", "start", "stop", "start"]
    guest.tuneprof("verify")


@pytest.mark.exhaustive
def test_a_service_that_comes_after_the_boot_does_not_stall_it(guest):
    guest.put("/etc/systemd/system/late.service", """
        [Unit]
        After=multi-user.target
        [Service]
        ExecStart=sleep infinity
    """)  # fmt: skip
    guest.apply("[service]\nservice.late = start")
    guest.restart(guest.machine.reboot)
    guest.wait_for(lambda: guest.sh("systemctl is-active late", exits=None) == "active", 30)
    assert guest.sh("systemctl show -P NRestarts tuneprof") == "0"
    wait_until_idle(guest)
    assert guest.tuneprof("status")["failures"] == []
    guest.tuneprof("verify")
