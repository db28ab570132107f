"""Where a service's I/O weight counts: only bfq and iocost share a disk out by weight."""

from __future__ import annotations

import re

from tuneprof.plugin import Host
from tuneprof.plugins.unit import files

IOCOST = f"{files.CGROUPS}/io.cost.qos"


def _with_bfq(host: Host) -> set[str]:
    """Device numbers."""
    folders = (f"/sys/block/{name}" for name in host.names_in("/sys/block"))
    return {
        host.read_or(f"{folder}/dev")
        for folder in folders
        if "[bfq]" in host.read_or(f"{folder}/queue/scheduler")
    }


def _with_iocost(host: Host) -> set[str]:
    return set(re.findall(r"^(\S+) enable=1", host.read_or(IOCOST), re.M))


def counts(host: Host, unit: str) -> bool:
    """On a disk that the service has used; or on any, if it has used none yet."""
    weighing = host.once(_with_bfq) | host.once(_with_iocost)
    used = {
        device
        for cgroup in files.cgroups_of(host, unit)
        for device in re.findall(r"^(\S+) rbytes", host.read_or(f"{cgroup}/io.stat"), re.M)
    }
    return bool(weighing & used if used else weighing)


def of_cgroup(host: Host, cgroup: str, default: str) -> str:
    weight = "".join(host.read_or(f"{cgroup}/io.weight").split()[1:2]) or default
    # bfq has a file of its own, which systemd sets only if bfq was loaded first. It scales
    # weights over the default down, so that those just over it look the same.
    is_unset = host.read_or(f"{cgroup}/io.bfq.weight").split()[1:2] == [default]
    is_told_apart = not int(default) <= int(weight) <= int(default) + 10
    return default if is_unset and is_told_apart and host.once(_with_bfq) else weight
