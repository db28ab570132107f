"""The only door to /proc, /sys, udev and other programs."""

from __future__ import annotations

import os

from tuneprof.host.base import Host
from tuneprof.host.live import LiveHost


def open_host(root: str | None = None) -> Host:
    """Open this machine, or the snapshot folder `root`."""
    if root is None and os.environ.get("TUNEPROF_NODE"):
        from tuneprof.host.node import NodeHost

        return NodeHost()
    if root is None:
        return LiveHost()
    from tuneprof.host.snapshot import SnapshotHost

    return SnapshotHost(root)


__all__ = ["Host", "open_host"]
