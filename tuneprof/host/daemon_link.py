"""The files through which commands and the daemon meet."""

import contextlib
import os
import sys
from typing import TYPE_CHECKING

from tuneprof.paths import BRIEF as BRIEF
from tuneprof.paths import FIRST_PASS_AT as FIRST_PASS_AT
from tuneprof.paths import FOLLOWED as FOLLOWED
from tuneprof.paths import LATENCY_HELD as LATENCY_HELD
from tuneprof.paths import LATENCY_WANTED as LATENCY_WANTED
from tuneprof.paths import PUBLISHED as PUBLISHED
from tuneprof.paths import RUNTIME as RUNTIME
from tuneprof.paths import TIMESTAMPS_HELD as TIMESTAMPS_HELD
from tuneprof.paths import TIMESTAMPS_WANTED as TIMESTAMPS_WANTED
from tuneprof.paths import WAKE as WAKE
from tuneprof.paths import WATCH_LACKS as WATCH_LACKS

if TYPE_CHECKING:
    from tuneprof.host.base import Host

BOOT_UNIT, DAEMON_UNIT = "tuneprof-boot.service", "tuneprof.service"
WANTED_BY = {BOOT_UNIT: "basic.target", DAEMON_UNIT: "multi-user.target"}
_UNIT_FOLDERS = ("/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")
# What is written to WAKE. The lock's holder gives its pid, so that its writes are known as our own.
CHANGED, LOCKED, UNLOCKED = "!", "+{}\n", "-"
SMALLEST_STEP = 1.0  # Neither records a smaller change of the wall clock, in seconds.
UDEV_QUEUE = "/run/udev/queue"  # it exists while udev has events left
TUNED_PID = "/run/tuned/tuned.pid"
# An upgrade leaves this for tuned.service, whose start then applies nothing.
TUNED_UPGRADING = "/run/tuned/tuneprof-upgrading"
LATENCY_DEVICE = "/dev/cpu_dma_latency"
PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def is_on_path(package: str = PACKAGE) -> bool:
    """Does Python find the package by itself?"""
    parent = os.path.dirname(package)
    return parent.endswith(("/site-packages", "/dist-packages")) and parent.startswith(sys.prefix)


def any_python(package: str) -> list[str]:
    """Returns the words before `-m` that find the package, and nothing in the current folder."""
    return [sys.executable, f"{package}/start.py"]


# With -P where that will do, since an upgrade of Python may move the package.
PYTHON = (
    [sys.executable, "-P"] if sys.version_info >= (3, 11) and is_on_path() else any_python(PACKAGE)
)


def is_installed(host: "Host", unit: str) -> bool:
    return _is_masked(host, unit) or any(host.exists(f"{each}/{unit}") for each in _UNIT_FOLDERS)


def _is_masked(host: "Host", unit: str) -> bool:
    return host.link_target(f"{_UNIT_FOLDERS[0]}/{unit}") == "/dev/null"


def is_enabled(host: "Host", unit: str) -> bool:
    links = (f"{folder}/{WANTED_BY[unit]}.wants/{unit}" for folder in _UNIT_FOLDERS)
    return any(map(host.link_target, links)) and not _is_masked(host, unit)


def wake(path: str, message: str = CHANGED) -> bool:
    """Tells the daemon to look at the state. Returns False if no daemon is listening."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with contextlib.suppress(OSError):  # If the FIFO is full, it has been told already.
        os.write(descriptor, message.encode())
    os.close(descriptor)
    return True


def stamp(path: str) -> list[int]:
    """Returns numbers that differ once the file has been changed or replaced."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_ino, status.st_ctime_ns, status.st_size]
