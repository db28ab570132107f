"""A signal waits until the command is between two writes, and then all goes back."""

import signal

import pytest

from tuneprof.host.snapshot import SnapshotHost

TWO = "[sysctl]\nvm.swappiness = 1\nvm.vfs_cache_pressure = 50"


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
def number(request, kernel):
    """A signal that comes at each write."""

    def send():
        assert signal.getsignal(request.param) != signal.SIG_DFL  # or the test run would end
        signal.raise_signal(request.param)

    kernel.before_write = send
    handler = signal.signal(request.param, signal.SIG_DFL)
    yield request.param
    signal.signal(request.param, handler)


@pytest.mark.parametrize("flags", [(), ("--keep-going",)])
def test_it_undoes_the_command(tuneprof, host, kernel, number, flags):
    assert "interrupted" in tuneprof.apply(TWO, *flags, exits=3)["error"]["message"]
    assert kernel.writes == [("swappiness", "1"), ("swappiness", "60")]
    assert tuneprof("status")["profiles"] == []
    assert signal.getsignal(number) == signal.SIG_DFL


def test_one_that_the_caller_ignores_stays_ignored(tuneprof, host, number):
    signal.signal(number, signal.SIG_IGN)
    tuneprof.apply(TWO)
    assert (host["vm.swappiness"], host["vm.vfs_cache_pressure"]) == ("1", "50")


def test_a_boot_that_is_stopped_keeps_what_it_has_done(tuneprof, host, kernel):
    pristine = host.state()
    tuneprof.apply(TWO)
    host.reboot(pristine)
    kernel.before_write = lambda: signal.raise_signal(signal.SIGINT)
    assert "interrupted" in tuneprof.error("boot", exits=4)
    assert (host["vm.swappiness"], host["vm.vfs_cache_pressure"]) == ("1", "100")


def test_a_write_that_waits_is_cut_short_once_and_its_put_back_is_not(tuneprof, host, monkeypatch):
    write, reported = SnapshotHost._write, []

    def slow_write(snapshot, path, text):
        write(snapshot, path, text)
        signal.raise_signal(signal.SIGINT)
        snapshot.progress("waiting")
        reported.append(text)

    monkeypatch.setattr(SnapshotHost, "_write", slow_write)
    assert "interrupted" in tuneprof.apply(TWO, exits=3)["error"]["message"]
    assert (reported, host["vm.swappiness"]) == (["60"], "60")
