"""The tests in this folder run under real systemd, udev, dbus-daemon and polkit."""

import pytest

from tests.vm.lab.deploy import deploy


@pytest.fixture(scope="package", autouse=True)
def installed(booted, pytestconfig):
    # A guest of another architecture has neither TuneD nor make.
    is_small = pytestconfig.getoption("--arch")
    installer = "tuneprof" if is_small else "make -C /usr/src/tuneprof"
    if not is_small:
        booted.sh("echo manual > /etc/tuned/profile_mode; : > /etc/tuned/active_profile")
        booted.sh("systemctl start tuned")
        assert "tuneprof migrate" in booted.tuneprof("install", exits=2)["error"]["message"]
        booted.sh("systemctl stop tuned")
    booted.sh(f"{installer} install")
    booted.baseline = None
    yield
    booted.sh(f"{installer} uninstall; rm -rf /var/lib/tuneprof")
    assert booted.sh("systemctl list-unit-files --no-legend 'tuneprof*'", exits=None) == ""
    booted.sh("test ! -e /run/tuneprof/daemon")
    booted.baseline = None
    deploy(booted.machine)
