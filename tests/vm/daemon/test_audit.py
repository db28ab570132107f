"""A scripted stretch under real systemd, against its audit."""

import json
from itertools import groupby

import pytest

from tests.vm.daemon.talk import STORM, call, main_pid, wait_until_idle

SWAP = "/proc/sys/vm/swappiness"


def now(guest):
    return guest.sh("sleep 1; date -u +%FT%TZ")


def standings(audit):
    return [standing for standing, _ in groupby(each["standing"] for each in audit["intervals"])]


def standing_at(audit, moment):
    return next(each for each in audit["intervals"] if each["since"] <= moment < each["until"])


@pytest.fixture
def since(guest):
    guest.apply("[sysctl]\nvm.swappiness = 1", "-m", "CHG-1")
    wait_until_idle(guest)
    guest.sh("tuneprof drift")  # so that no earlier test's writes are still to be looked at
    return now(guest)


def up_again(guest, how):
    guest.restart(how)
    guest.wait_for(lambda: guest.sh("systemctl is-active tuneprof", exits=None) == "active")


def test_drift_an_accept_that_runs_out_and_a_stopped_daemon(guest, since):
    assert guest.tuneprof("audit", "--since", since)["failed_on"] == []
    guest.sh(
        f"echo 44 > {SWAP}; sleep 2; tuneprof accept vm.swappiness -m INC-2 --until 6s; sleep 7"
    )
    guest.sh("tuneprof repair; sleep 1; systemctl stop tuneprof")
    stopped = now(guest)
    guest.sh(f"sleep 1; echo 45 > {SWAP}; echo 1 > {SWAP}; systemctl start tuneprof; sleep 1")
    audit = guest.tuneprof("audit", "--since", since, exits=1)
    assert (
        standings(audit)
        == "compliant drifted excepted drifted compliant unobserved compliant".split()
    )
    assert standing_at(audit, stopped)["reason"] == "the daemon was not running"
    assert audit["intervals"][-1]["digest"] == guest.tuneprof("verify")["digest"]
    written, lapsed = audit["differences"]
    assert "lab-agent.service" in written["writer"] and written["seconds"] > 2
    assert audit["exceptions"][0]["ran_out"] and lapsed["note"].startswith("its exception ran out")
    assert [each["command"].split()[0] for each in audit["commands"]] == ["accept", "repair"]
    assert guest.tuneprof("drift", "--since", since)["gaps"][-1]["since"] <= stopped
    (text,) = call(guest, f"Audit 'a{{sv}}' 1 since s {since}")
    assert standings(json.loads(text)) == standings(audit)


@pytest.mark.exhaustive
@pytest.mark.spoils_boot
def test_a_storm_a_clock_that_steps_a_reboot_and_a_power_cut(guest, since):
    guest.put("/tmp/storm.py", STORM)
    pid = main_pid(guest)
    guest.sh(f"sleep 2; kill -STOP {pid}; python3 /tmp/storm.py; kill -CONT {pid}; sleep 5")
    guest.sh("while ((SECONDS < 15)); do sysctl -qw vm.swappiness=$((n++ % 2 + 2)); done")
    guest.sh(f"date -s '-1 year'; echo 9 > {SWAP}; sleep 3; tuneprof repair; date -s '+1 year'")
    wait_until_idle(guest)
    calm = now(guest)
    guest.sh("sleep 2")
    up_again(guest, guest.machine.reboot)
    guest.sh("sleep 50; sync")
    up_again(guest, guest.machine.powercut)

    audit = guest.tuneprof("audit", "--since", since, exits=1)
    print(guest.sh(f"tuneprof audit --since {since}; cat /var/lib/tuneprof/watch"))
    reasons = [(each["standing"], each["reason"]) for each in audit["intervals"]]
    assert ("unobserved", "the kernel's queue of writes overflowed") in reasons
    assert standing_at(audit, calm)["standing"] == "compliant"
    assert audit["differences"][-1]["found"] == "9" and 3 < audit["differences"][-1]["seconds"] < 60
    assert "sysctl" in audit["differences"][0]["writer"]
    boots = [each["text"] for each in audit["events"] if each["kind"] == "boot"]
    assert boots == [
        "the host booted after a shutdown",
        "the host booted after a crash or a power cut",
    ]
    later = guest.tuneprof("audit", "--since", calm)
    assert (
        standings(later)
        == "compliant powered-off unobserved compliant unobserved compliant".split()
    )
    assert any("without a shutdown" in each["reason"] for each in later["intervals"])
