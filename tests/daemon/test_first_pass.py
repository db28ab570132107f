"""Services and scripts, which the daemon sees to when it starts."""

import pytest

from tests.command import moves, statuses
from tests.fakesystemd import FakeSystemd
from tuneprof.host.daemon_link import FIRST_PASS_AT

PROFILE = "[service]\nservice.db = start\nservice.irq = stop\n[script]\nscript = s.sh"
DB, IRQ = "db.service", "irq.service"


@pytest.fixture
def systemd(tuneprof, host, monkeypatch):
    fake = FakeSystemd(monkeypatch)
    fake.running.add(IRQ)
    host["/etc/tuneprof/profiles/s.sh"] = "#!/bin/sh"
    tuneprof.apply(PROFILE)
    assert (sorted(fake.waited_for), fake.script_calls) == ([DB, IRQ], ["start"])
    fake.waited_for.clear()
    fake.script_calls.clear()
    host[FIRST_PASS_AT] = 10.5
    return fake


def test_it_waits_for_no_service_and_a_queued_job_is_pending(tuneprof, host, systemd, job):
    host.reboot({})
    systemd.running, systemd.jobs = set(), {IRQ: "start"}
    assert "error" not in job("hotplug", is_first_pass=True)
    assert (systemd.waited_for, systemd.jobs) == ([], {DB: "start", IRQ: "stop"})
    assert statuses(tuneprof("verify", exits=1))[f"{DB}:running"] == "pending"
    assert job("check", spare=[])["drifted"] == []
    systemd.finish_jobs()
    tuneprof("verify")
    tuneprof("off")
    assert systemd.running == {IRQ}


def test_a_queued_start_that_then_fails_is_drift(tuneprof, host, systemd, job):
    host.reboot({})
    systemd.running = set()
    job("hotplug", is_first_pass=True)
    systemd.jobs.clear()
    assert statuses(tuneprof("verify", exits=1))[f"{DB}:running"] == "drift"


@pytest.mark.parametrize("failing", [set(), {"stop"}])
def test_after_a_soft_reboot_they_are_done_again(tuneprof, systemd, job, failing):
    systemd.running, systemd.started_at, systemd.failing = {IRQ}, 20, failing
    assert "error" not in job("hotplug", is_first_pass=True)
    systemd.finish_jobs()
    assert (systemd.running, systemd.script_calls) == ({DB}, ["stop", "start"])
    tuneprof("verify")
    systemd.failing = set()
    tuneprof("off")
    assert (systemd.running, systemd.script_calls[2:]) == ({IRQ}, ["stop"])


def test_a_restart_of_the_daemon_alone_does_nothing_again(systemd, job):
    systemd.running = {IRQ}
    assert moves(job("hotplug", is_first_pass=True, maybe_missed=True)) == {}
    assert (systemd.jobs, systemd.script_calls) == ({}, [])
