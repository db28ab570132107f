"""Holds /dev/cpu_dma_latency open, with a copy in systemd's store to bridge a restart."""

import os
import sys

from systemd.daemon import listen_fds, notify

from tuneprof.host import files
from tuneprof.host.daemon_link import LATENCY_DEVICE, LATENCY_HELD, LATENCY_WANTED


class LatencyHolder:
    def __init__(self) -> None:
        self._descriptor: int | None = next(iter(listen_fds()), None)
        # A descriptor from the store already has its value, and must not be written again.
        self._held = _number(LATENCY_HELD) if self._descriptor is not None else None

    def follow(self) -> None:
        """Hold what the engine last asked for. Raises OSError."""
        wanted = _number(LATENCY_WANTED)
        if wanted is None:
            if self._descriptor is not None:
                notify("FDSTOREREMOVE=1\nFDNAME=latency")
                os.close(self._descriptor)
            self._descriptor = self._held = None
            files.remove(LATENCY_HELD)
        elif wanted != self._held:
            if self._descriptor is None:
                self._descriptor = os.open(LATENCY_DEVICE, os.O_WRONLY)
                notify("FDSTORE=1\nFDNAME=latency\nFDPOLL=0", fds=[self._descriptor])
            os.write(self._descriptor, wanted.to_bytes(4, sys.byteorder))
            self._held = wanted
            files.replace(LATENCY_HELD, f"{wanted}\n")


def _number(path: str) -> int | None:
    try:
        return int(files.read_bytes(path))
    except (OSError, ValueError):
        return None
