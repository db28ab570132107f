"""The files through which commands and the daemon meet."""

import contextlib
import os
import sys

PUBLISHED = "/var/lib/tuneprof/state.json"
RUNTIME = "/run/tuneprof"
WAKE = f"{RUNTIME}/daemon/wake"  # a FIFO that the daemon holds open
LATENCY_WANTED = f"{RUNTIME}/latency"
LATENCY_HELD = f"{RUNTIME}/daemon/latency"
TIMESTAMPS_WANTED = f"{RUNTIME}/timestamps"
TIMESTAMPS_HELD = f"{RUNTIME}/daemon/timestamps"
FOLLOWED = f"{RUNTIME}/followed"  # regexes, one a line, for the new processes that matter
LATENCY_DEVICE = "/dev/cpu_dma_latency"
# Keeps the current folder off the import path. Without -P, callers must start from /.
PYTHON = [sys.executable, *(["-P"] if sys.version_info >= (3, 11) else [])]


def wake(path: str) -> bool:
    """Tell the daemon to look at the state. False if no daemon is listening."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return False
    with contextlib.suppress(OSError):  # full: it has been told already
        os.write(descriptor, b"!")
    os.close(descriptor)
    return True
