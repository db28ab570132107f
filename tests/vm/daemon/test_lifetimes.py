"""Tuning that follows a command, a time, a service or a boot, under real systemd."""

import time

import pytest

from tests.vm.daemon.talk import wait_until_idle

CLUSTER = "postgresql@15-main"
BATCH = "[sysctl]\nvm.swappiness = 30"
SLEEPER = (
    "[Service]\nExecStartPre=/bin/cp /proc/sys/vm/swappiness /run/seen\nExecStart=/bin/sleep 1d"
)


def swappiness_becomes(guest, value, seconds=120):
    guest.wait_for(lambda: guest["vm.swappiness"] == value, seconds)


def commands(guest, after=0):
    transactions = guest.tuneprof("history")["transactions"]
    return [each["command"] for each in transactions if each["id"] > after]


def service(guest, name, text):
    guest.afterwards("systemctl daemon-reload; systemctl reset-failed")
    guest.put(f"/etc/systemd/system/{name}.service", text)
    guest.afterwards(f"systemctl stop {name} 'tuneprof-after@*'")
    guest.sh("systemctl daemon-reload")


def check_on_huge_pages(guest):
    """With `huge_pages = on` it would not have started without them."""
    guest.wait_for(lambda: "accepting" in guest.sh("cd /; pg_isready", exits=None))
    assert int(guest["/sys/kernel/mm/hugepages/hugepages-2048kB/resv_hugepages"]) > 32
    pid = guest.sh(f"systemctl show -P MainPID {CLUSTER}")
    locked = guest.sh(f"prlimit --pid {pid} --memlock --noheadings --output SOFT")
    assert int(locked) >= 160 << 20


@pytest.mark.exhaustive
@pytest.mark.spoils_boot
def test_postgresql_has_its_pool_while_it_runs_and_no_longer(guest):
    start = "/etc/postgresql/15/main/start.conf"
    guest.afterwards(f"echo {guest.sh(f'tail -1 {start}')} > {start}; systemctl daemon-reload")
    guest.afterwards(f"systemctl disable --now postgresql; systemctl stop {CLUSTER}")
    guest.put("/etc/postgresql/15/main/conf.d/test.conf", "huge_pages = on")
    guest.sh(f"echo auto > {start}; systemctl enable -q postgresql")
    guest.tuneprof(
        "apply", "--add", "postgresql", "--var", "shared_memory=128M", "--while", "postgresql"
    )
    assert (guest["vm.nr_hugepages"], "is waiting" in guest.sh("tuneprof verify")) == ("0", True)
    guest.sh("systemctl start postgresql")
    check_on_huge_pages(guest)
    guest.tuneprof("verify")
    made = len(commands(guest))
    guest.sh(f"systemctl restart postgresql; systemctl stop postgresql; systemctl start {CLUSTER}")
    check_on_huge_pages(guest)
    assert len(commands(guest)) == made
    guest.restart(guest.machine.reboot)
    check_on_huge_pages(guest)
    guest.sh("systemctl stop postgresql")
    stopped = time.monotonic()
    guest.wait_for(lambda: guest["vm.nr_hugepages"] == "0")
    assert 20 < time.monotonic() - stopped < 60
    guest.wait_for(lambda: "is waiting" in guest.sh("tuneprof verify", exits=None))


@pytest.mark.every_suite
@pytest.mark.exhaustive
def test_a_unit_in_a_loop_costs_one_start_and_one_whose_tuning_fails_still_starts(guest):
    service(
        guest,
        "crash-loop",
        "[Unit]\nStartLimitIntervalSec=0\n[Service]\nExecStart=/bin/false\nRestart=always",
    )
    service(guest, "sleeper", SLEEPER)
    guest.profile("bad", "[sysctl]\nvm.vfs_cache_pressure = 50\nvm.swappiness = 999")
    guest.tuneprof("apply", "--add", guest.profile("batch", BATCH), "--while", "crash-loop")
    bound = guest.tuneprof("apply", "--add", "bad", "--while", "sleeper")["transaction"]
    guest.sh("systemctl start crash-loop", exits=None)
    guest.wait_for(lambda: int(guest.sh("systemctl show -P NRestarts crash-loop")) >= 5)
    guest.sh("systemctl stop crash-loop; systemctl start sleeper")
    assert (guest.sh("cat /run/seen"), guest["vm.vfs_cache_pressure"]) == ("30", "50")
    assert commands(guest, bound)[:2] == [
        "start batch (crash-loop.service is starting)",
        "start bad (sleeper.service is starting)",
    ]
    assert "999" in guest.sh("journalctl --sync; journalctl -u 'tuneprof-while@*' -o cat")
    assert [each["name"] for each in guest.tuneprof("status")["failures"]] == ["vm.swappiness"]


@pytest.mark.exhaustive
def test_a_unit_that_is_bound_while_it_runs_is_followed_to_its_stop(guest):
    service(guest, "sleeper", SLEEPER)
    guest.sh("systemctl start sleeper")
    guest.tuneprof("apply", "--add", guest.profile("batch", BATCH), "--while", "sleeper")
    assert guest["vm.swappiness"] == "30"
    guest.wait_for(
        lambda: (
            "=active"
            in guest.sh("systemctl show -p ActiveState 'tuneprof-while@sleeper.service.service'")
        )
    )
    guest.sh("systemctl stop tuneprof sleeper")
    guest.afterwards("systemctl start tuneprof")
    swappiness_becomes(guest, "60")


@pytest.mark.every_suite
def test_a_run_that_is_killed_with_its_whole_unit_ends(guest):
    guest.profile("batch", BATCH)
    guest.sh("systemd-run -q --collect --unit job tuneprof run batch -- sleep 1d")
    swappiness_becomes(guest, "30")
    guest.sh("systemctl kill --signal KILL job")
    swappiness_becomes(guest, "60")
    guest.wait_for(lambda: commands(guest)[-1] == "end batch (its program has ended)")


@pytest.mark.exhaustive
def test_a_run_that_is_killed_ends_without_the_daemon_and_so_does_a_time_once_it_is_back(guest):
    guest.profile("batch", BATCH)
    guest.tuneprof("set", "vm.vfs_cache_pressure=50", "--for", "25s")
    guest.afterwards("systemctl start tuneprof")
    guest.sh("systemctl stop tuneprof")
    killed = "tuneprof run batch -- sh -c 'cp /proc/sys/vm/swappiness /run/seen; kill -9 $PPID'"
    assert guest.sh(f"{killed}; echo $?").endswith("137")
    assert guest.sh("cat /run/seen") == "30"
    swappiness_becomes(guest, "60")
    guest.tuneprof("set", "vm.swappiness=9", "--for", "1h", exits=2)
    guest.sh("systemctl start tuneprof")
    guest.tuneprof("apply", "--add", "batch", "--for", "15s")
    guest.sh("systemctl stop tuneprof")
    guest.wait_for(lambda: "past its end" in guest.sh("tuneprof verify", exits=None))
    assert guest["vm.swappiness"] == "30"
    guest.sh("systemctl start tuneprof")
    swappiness_becomes(guest, "60")
    assert guest["vm.vfs_cache_pressure"] == "100"
    wait_until_idle(guest)
    assert guest.tuneprof("drift", "--since", "1min")["events"] == []


@pytest.mark.every_suite
def test_a_client_on_the_bus_keeps_a_layer_through_a_restart_until_it_leaves(guest):
    guest.profile("batch", BATCH)
    guest.put("/tmp/client.py", """
        import dbus, time
        manager = dbus.SystemBus().get_object("org.tuneprof.Manager1", "/org/tuneprof/Manager1")
        manager.Lease(["batch"], {}, dbus_interface="org.tuneprof.Manager1", timeout=120)
        time.sleep(600)
    """)  # fmt: skip
    guest.sh("systemd-run -q --collect --unit client python3 /tmp/client.py")
    swappiness_becomes(guest, "30")
    wait_until_idle(guest)
    guest.sh("systemctl restart tuneprof")
    wait_until_idle(guest)
    assert guest["vm.swappiness"] == "30"
    guest.sh("systemctl stop client")
    swappiness_becomes(guest, "60")


@pytest.mark.spoils_boot
@pytest.mark.exhaustive
def test_a_power_cut_ends_a_run_but_not_a_time_and_brings_what_was_waiting(guest):
    service(guest, "sleeper", SLEEPER)
    guest.profile("batch", f"{BATCH}\n[unit]\nname = sleeper\nnofile = 9999")
    guest.tuneprof("set", "vm.vfs_cache_pressure=50", "--for", "1h")
    guest.apply("[hugepages]\nnode1 = 8", "--next-boot")
    guest.sh(
        "systemd-run -q --collect --unit job tuneprof run batch -- sh -c 'touch /run/up; sleep 1d'"
    )
    guest.wait_for(lambda: guest.sh("ls /run/up", exits=None) == "/run/up")
    assert (guest.sh("systemctl show -P LimitNOFILESoft sleeper"), guest["vm.nr_hugepages"]) == (
        "9999",
        "0",
    )
    guest.sh("sync /etc/systemd/system/sleeper.service /etc/tuneprof/profiles/*")
    guest.restart(guest.machine.powercut)
    assert [
        guest[f"vm.{name}"] for name in ("swappiness", "vfs_cache_pressure", "nr_hugepages")
    ] == ["60", "50", "8"]
    assert guest.sh("systemctl show -P LimitNOFILESoft sleeper") != "9999"
    guest.tuneprof("verify")
