"""Moments at the ends of the calendar."""

import time

import pytest

from tuneprof import times


@pytest.fixture(params=["UTC0", "EAST-14", "WEST12"])
def zone(request, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("until", ["9999-12-31 23:59", "9999-12-31 23:59 utc", "2912000d"])
def test_a_time_that_not_every_zone_can_show_is_refused(tuneprof, host, zone, until):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    host["vm.swappiness"] = 5
    refusal = tuneprof.error("accept", "vm.swappiness", "-m", "x", "--until", until)
    assert refusal.startswith((f"'{until}' is too far away", f"'{until}' is not a time"))
    tuneprof("accept", "vm.swappiness", "-m", "x", "--until", "9000-01-01 12:00")
    assert "until 9000-01-01 12:00" in tuneprof.text("status").out


def test_such_a_time_that_is_stored_already_is_shown(tuneprof, host, zone, monkeypatch):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    host["vm.swappiness"] = 5
    monkeypatch.setattr(times, "parse_future", lambda text: 253402300740)
    tuneprof.text("accept", "vm.swappiness", "-m", "x", "--until", "9999-12-31 23:59")
    for command in ("status", "export"):
        assert "until 9999-12-31" in tuneprof.text(command).out


def test_the_earliest_time_is_refused_plainly(tuneprof, zone):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    assert "no transaction as old" in tuneprof.error("rollback", "--to", "0001-01-01 00:00 utc")
