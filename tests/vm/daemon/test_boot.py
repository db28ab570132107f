"""Reboots, and boots that do not complete."""

import pytest

from tests.fakehost import THP
from tests.vm.daemon.talk import LATENCY, SERVER, WITH_HEAP, wait_until_idle
from tests.vm.guest_host import differences

POOL = "/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages"
MEND = "echo 65530 > /proc/sys/vm/max_map_count"


@pytest.mark.exhaustive
@pytest.mark.every_suite
def test_reboots(guest):
    guest.put("/etc/systemd/system/first-service.service", f"""
        [Service]
        Type=oneshot
        ExecStart=cat /proc/sys/vm/swappiness {POOL} {THP}/enabled
        StandardOutput=file:/run/first-service
        [Install]
        WantedBy=multi-user.target
    """)  # fmt: skip
    guest.afterwards("systemctl disable -q first-service")
    guest.sh("systemctl enable -q first-service")
    guest.apply(SERVER)
    guest.tuneprof("rollback", "vm.vfs_cache_pressure")
    guest.tuneprof("set", f"{guest.hdd}:readahead=32")

    def check_tuned():
        wait_until_idle(guest)
        print("the NIC's interrupts:", *guest.nic_affinities())
        print("the boot unit:", guest.sh("systemd-analyze blame | grep tuneprof-boot"))
        assert guest.sh("cat /run/first-service").split() == [
            "1",
            "20",
            "always",
            "madvise",
            "[never]",
        ]
        assert set(guest.nic_affinities().values()) == {"2-3"}
        assert [guest.queue(disk, "read_ahead_kb") for disk in (guest.hdd, guest.map)] == [
            "32",
            "16",
        ]
        assert (guest["vm.vfs_cache_pressure"], guest.sh(LATENCY)) == ("100", "7")
        assert "queue-length" in guest.sh("dmsetup table")
        guest.tuneprof("verify")

    print("the NIC's interrupts:", *guest.nic_affinities())
    guest.restart(guest.machine.reboot)
    check_tuned()
    guest.sh("sync")
    guest.tuneprof("apply", "jvm", "--confirm-within", "1h")
    guest.restart(guest.machine.powercut)
    check_tuned()
    guest.tuneprof("rollback", "vm.swappiness")
    assert guest["vm.swappiness"] == "60"
    guest.tuneprof("off")
    after_off = guest.lasting_state()

    guest.tuneprof("apply", "postgresql")
    guest.restart(lambda: guest.machine.reboot("tuneprof=off"))
    assert guest["vm.swappiness"] == "60"
    assert differences(after_off, guest.lasting_state()) == {}  # `off` gave back an untuned boot
    guest.restart(guest.machine.reboot)
    assert guest["vm.swappiness"] == "1"  # the argument counts for one boot only


@pytest.mark.exhaustive
def test_tuning_that_stops_the_boot_is_left_out_after_resets_alone(guest):
    machine = guest.machine
    guest.apply("[sysctl]\nvm.swappiness = 1")
    guest.restart(machine.reboot)
    guest.wait_for(
        lambda: guest.sh("systemctl is-active tuneprof-booted", exits=None) == "inactive"
    )
    guest.profile("bad", "[sysctl]\nvm.max_map_count = 10")
    guest.sh(f"sync; {WITH_HEAP} tuneprof apply bad --force; {MEND}; sync")
    assert guest.tuneprof("status")["profiles"] == ["bad"]
    for _ in range(2):
        # The last unit of a boot. The target before it is reached though nothing could start.
        machine.powercut_until_console_says("Record Runlevel Change in UTMP")
        assert not machine.answers()
    guest.restart(machine.powercut)
    assert (guest["vm.max_map_count"], guest["vm.swappiness"]) == ("65530", "1")
    assert "did not complete" in guest.tuneprof("status")["fallback"]
    assert guest.tuneprof("verify", exits=1)["failed_on"] == ["fallback"]
    guest.wait_for(lambda: "fell back" in guest.sh("journalctl -b -u tuneprof -p err"))


@pytest.mark.exhaustive
def test_a_value_that_is_forced_into_text_that_has_booted_falls_back_too(guest):
    machine = guest.machine
    guest.profile("a", "[sysctl]\nvm.max_map_count = 10\nvm.swappiness = 3")
    guest.tuneprof("apply", "a", "--keep-going", exits=4)
    guest.restart(machine.reboot)
    guest.wait_for(
        lambda: guest.sh("systemctl is-active tuneprof-booted", exits=None) == "inactive"
    )
    guest.sh(f"sync; {WITH_HEAP} tuneprof repair --force; {MEND}; sync")
    assert guest.tuneprof("status")["forced"] == ["vm.max_map_count"]
    for _ in range(2):
        machine.powercut_until_console_says("Record Runlevel Change in UTMP")
        assert not machine.answers()
    guest.restart(machine.powercut)
    assert (guest["vm.max_map_count"], guest["vm.swappiness"]) == ("65530", "3")
    assert "did not complete" in guest.tuneprof("status")["fallback"]


def test_a_disabled_boot_unit_and_a_dead_daemon_are_warned_of(guest):
    guest.afterwards("systemctl enable -q tuneprof-boot; systemctl start tuneprof")
    guest.apply("[sysctl]\nvm.swappiness = 1")
    guest.sh("systemctl disable -q tuneprof-boot")
    assert "the boot unit is disabled" in guest.sh("tuneprof status")
    assert "the boot unit is disabled" in guest.sh("tuneprof verify --nagios", exits=1)
    guest.sh("systemctl enable -q tuneprof-boot; tuneprof verify --nagios; systemctl stop tuneprof")
    assert "enabled but not running" in guest.sh("tuneprof verify --nagios", exits=1)


@pytest.mark.exhaustive
def test_a_boot_that_only_the_daemon_has_tuned_is_reported_as_late(guest):
    guest.afterwards("systemctl enable -q tuneprof-boot")
    guest.apply("[sysctl]\nvm.swappiness = 1")
    guest.sh("systemctl disable -q tuneprof-boot")
    guest.restart(guest.machine.reboot)
    guest.wait_for(lambda: guest["vm.swappiness"] == "1")
    wait_until_idle(guest)
    guest.sh("systemctl enable -q tuneprof-boot")
    assert "may have started untuned" in guest.sh("tuneprof verify --nagios", exits=1)
    guest.sh("tuneprof confirm && tuneprof verify --nagios")
