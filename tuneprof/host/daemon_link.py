"""The files through which commands and the daemon meet."""

import contextlib
import os
import sys

PUBLISHED = "/var/lib/tuneprof/state.json"
RUNTIME = "/run/tuneprof"
WAKE = f"{RUNTIME}/daemon/wake"  # a FIFO that the daemon holds open
# What is written to it. The lock's holder gives its pid, so that its writes are known as our own.
CHANGED, LOCKED, UNLOCKED = "!", "+{}\n", "-"
BRIEF = f"{RUNTIME}/brief"  # see engine/briefing.py
WATCH_LACKS = f"{RUNTIME}/daemon/watch"
LATENCY_WANTED = f"{RUNTIME}/latency"
LATENCY_HELD = f"{RUNTIME}/daemon/latency"
TIMESTAMPS_WANTED = f"{RUNTIME}/timestamps"
TIMESTAMPS_HELD = f"{RUNTIME}/daemon/timestamps"
FOLLOWED = f"{RUNTIME}/followed"  # regexes, one a line, for the new processes that matter
FIRST_PASS_AT = f"{RUNTIME}/first-pass"  # when the last one ended, on the monotonic clock
SCRIPTS = f"{RUNTIME}/scripts"  # a file for each script that has been started
UDEV_QUEUE = "/run/udev/queue"  # it exists while udev has events left
LATENCY_DEVICE = "/dev/cpu_dma_latency"
PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def is_on_path(package: str = PACKAGE) -> bool:
    """Does Python find the package by itself?"""
    parent = os.path.dirname(package)
    return parent.endswith(("/site-packages", "/dist-packages")) and parent.startswith(sys.prefix)


def any_python(package: str) -> list[str]:
    """The words before `-m` that find the package, and import nothing from the current folder."""
    return [sys.executable, f"{package}/start.py"]


# With -P where that will do, since an upgrade of Python may move the package.
PYTHON = (
    [sys.executable, "-P"] if sys.version_info >= (3, 11) and is_on_path() else any_python(PACKAGE)
)


def wake(path: str, message: str = CHANGED) -> bool:
    """Tell the daemon to look at the state. False if no daemon is listening."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with contextlib.suppress(OSError):  # full: it has been told already
        os.write(descriptor, message.encode())
    os.close(descriptor)
    return True


def stamp(path: str) -> list[int]:
    """Differs once the file has been changed or replaced."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_ino, status.st_ctime_ns, status.st_size]
