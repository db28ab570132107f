"""Who wrote a setting, as the real fanotify and tracefs tell it."""

import pytest

from tests.vm.daemon.talk import BUS, STORM, bus_property, main_pid, records, wait_until_idle

SWAP = "/proc/sys/vm/swappiness"


@pytest.fixture
def written(guest):
    """Runs a command that writes a value, and gives the event for it."""
    forget_events = "rm -f /var/lib/tuneprof/drift*.json"
    guest.sh(forget_events)  # An earlier test may have left some.
    guest.afterwards(forget_events)
    guest.afterwards(f"echo 60 > {SWAP}; echo 128 > /sys/block/{guest.hdd}/queue/read_ahead_kb")
    guest.apply(f"[sysctl]\nvm.swappiness = 1\n[disk]\ndevices = {guest.hdd}\nreadahead = 64")

    def event_of(command, value):
        guest.sh(command)
        (event,) = (e for e in guest.tuneprof("drift")["events"] if e["new"] == value)
        return event

    return event_of


@pytest.mark.every_suite
def test_a_shell_a_unit_udev_and_systemd_sysctl_are_named(guest, written):
    assert guest.tuneprof("status")["watch"] is None
    # With the daemon held up, the writer is sure to have gone.
    pid = main_pid(guest)
    login = (
        "echo 65534 > /proc/self/loginuid; sysctl -w vm.swappiness=11; touch /tmp/done; sleep 99"
    )
    guest.afterwards("systemctl stop login; rm /tmp/done")
    event = written(
        f"kill -STOP {pid}; systemd-run -q -u login bash -c '{login}; :';"
        f" until test -e /tmp/done; do sleep 0.1; done; kill -CONT {pid}; sleep 2",
        "11",
    )
    writer = event["writer"]
    assert (event["old"], writer["has_gone"], writer["login_user"]) == ("1", True, "nobody")
    assert (writer["program"][-7:], writer["ancestor"][-5:], writer["unit"]) == (
        "/sysctl",
        "/bash",
        "login.service",
    )
    guest.wait_for(lambda: bus_property(guest, "DriftedSettings") == ["vm.swappiness"], 60)
    assert "sysctl" in records(guest, "TUNEPROF_FOUND=11")[-1]["TUNEPROF_WRITER"]
    assert "login.service" in guest.sh(f"busctl --timeout=99 call {BUS} Verify 'asa{{sv}}' 0 0")

    unit = "/etc/systemd/system/once.service"
    guest.put(unit, "[Service]\nType=oneshot\nExecStart=/sbin/sysctl -w vm.swappiness=12")
    event = written(f"kill -STOP {pid}; systemctl start once; kill -CONT {pid}; sleep 2", "12")
    assert (event["writer"]["unit"], event["writer"]["ancestor"]) == ("once.service", None)
    assert (event["old"], event["origin"]) == ("11", f"{unit}:3")

    guest.put("/etc/sysctl.d/90-x.conf", "# mine\nvm.swappiness = 13")
    event = written("systemctl restart systemd-sysctl; sleep 2", "13")
    assert event["writer"]["program"].endswith("/systemd-sysctl")
    assert event["origin"] == "/etc/sysctl.d/90-x.conf:2"

    rule = "/etc/udev/rules.d/90-x.rules"
    guest.afterwards("udevadm control -R")
    guest.put(rule, f'KERNEL=="{guest.hdd}", ATTR{{queue/read_ahead_kb}}="512"')
    event = written(
        f"udevadm control -R; udevadm trigger -w -c change /dev/{guest.hdd}; sleep 2", "512"
    )
    assert (event["writer"]["unit"], event["origin"]) == ("systemd-udevd.service", f"{rule}:1")


def test_a_private_proc_is_unknown_and_our_own_writes_are_no_events(guest, written):
    guest.tuneprof("set", "vm.swappiness=2")
    assert guest.tuneprof("drift")["events"] == []
    event = written(f"unshare -mpf --mount-proc sh -c 'echo 14 > {SWAP}'; sleep 1", "14")
    assert (event["old"], event["writer"]) == ("2", None) and event["since"] <= event["time"]
    secret = f"bash -c 'echo 15 > {SWAP}; sleep 3; echo 2 > {SWAP}; sleep 3; : hunter2'"
    assert "hunter2" in written(secret, "15")["writer"]["command_line"]
    seen = guest.sh("setpriv --reuid=nobody tuneprof drift")
    assert "15 -> 2" in seen and "bash" in seen and "hunter2" not in seen


@pytest.mark.exhaustive
def test_a_cron_job_is_named_and_events_outlast_a_storm_and_a_restart(guest, written):
    guest.afterwards("systemctl stop cron")
    guest.put("/etc/cron.d/x", "# once\n@reboot root /sbin/sysctl -w vm.swappiness=16")
    waiting = (
        f"rm -f /run/crond.reboot; systemctl start cron; until grep -qx 16 {SWAP}; do sleep 1; done"
    )
    event = written(f"{waiting}; sleep 2", "16")
    assert (event["writer"]["unit"], event["origin"]) == ("cron.service", "/etc/cron.d/x:2")
    ahead = f"/sys/block/{guest.hdd}/queue/read_ahead_kb"
    guest.sh(f"for n in $(seq 3000); do echo $((n % 2 * 8 + 8)) > {ahead}; done; echo 32 > {ahead}")
    wait_until_idle(guest)
    guest.sh("systemctl restart tuneprof")
    events = guest.tuneprof("drift")["events"]
    assert events[0] == event and len(events) <= 101
    assert (events[-1]["new"], events[-1]["writer"]["program"][-5:]) == ("32", "/bash")


@pytest.mark.exhaustive
def test_without_tracefs_or_the_watch_the_rest_works_and_status_says_so(guest, written):
    guest.afterwards("systemctl start sys-kernel-tracing.mount; systemctl restart tuneprof")
    guest.sh("systemctl stop tuneprof")  # first, or the mount may be busy
    guest.sh("systemctl stop sys-kernel-tracing.mount && systemctl start tuneprof")
    assert "tracefs is missing" in guest.tuneprof("status")["watch"]
    assert written(f"echo 17 > {SWAP}; sleep 3", "17")["writer"]["unit"] == "lab-agent.service"
    drop_in = "/etc/systemd/system/tuneprof.service.d/x.conf"
    guest.afterwards("systemctl daemon-reload")
    guest.put(drop_in, "[Service]\nSystemCallFilter=~fanotify_init")
    guest.sh("systemctl daemon-reload; systemctl restart tuneprof")
    assert "fanotify is missing" in guest.tuneprof("status")["watch"]
    assert written(f"echo 18 > {SWAP}", "18")["writer"] is None


def test_the_trace_ring_goes_with_a_daemon_that_is_killed(guest):
    ring = "/sys/kernel/tracing/instances/tuneprof"
    guest.afterwards("systemctl daemon-reload; systemctl start tuneprof")
    guest.put("/run/systemd/system/tuneprof.service.d/x.conf", "[Service]\nRestart=no")
    guest.sh(f"systemctl daemon-reload && test -d {ring} && kill -KILL {main_pid(guest)}")
    guest.wait_for(lambda: guest.sh("systemctl is-active tuneprof", exits=None) == "failed")
    guest.sh(f"test ! -e {ring}")


@pytest.mark.exhaustive
def test_an_overflow_is_a_gap_and_brings_a_full_check(guest, written):
    guest.put("/tmp/flood.py", STORM)
    wait_until_idle(guest)
    pid = main_pid(guest)
    guest.sh(f"kill -STOP {pid}; python3 /tmp/flood.py; echo 19 > {SWAP}; kill -CONT {pid}")
    guest.wait_for(lambda: bus_property(guest, "DriftedSettings") == ["vm.swappiness"], 90)
    assert (guest[SWAP], main_pid(guest)) == ("19", pid) and records(guest, "-g overflowed")
    told = guest.tuneprof("drift")
    assert any("overflowed" in gap["reason"] for gap in told["gaps"])
    assert [event["writer"] for event in told["events"] if event["new"] == "19"] == [None]
