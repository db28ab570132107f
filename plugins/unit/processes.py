"""What a running process has."""

from __future__ import annotations

import re

from tuneprof.plugin import Host, Unsupported, cpulist
from tuneprof.plugins.unit.options import INFINITY, size_of

_ROWS = {
    "nofile": "open files",
    "nproc": "processes",
    "memlock": "locked memory",
    "stack": "stack size",
    "core": "core file size",
    "data": "data size",
    "as": "address space",
    "fsize": "file size",
    "msgqueue": "msgqueue size",
    "sigpending": "pending signals",
    "rtprio": "realtime priority",
}


def limit(host: Host, process: str, item: str) -> tuple[str, str] | None:
    """The soft limit and the hard one."""
    row = re.search(rf"Max {_ROWS[item]} +(\S+) +(\S+)", host.read_or(f"{process}/limits"))
    if row is None:
        return None
    soft, hard = (value if value.isdigit() else INFINITY for value in row.groups())
    return soft, hard


def nr_open(host: Host) -> str:
    return host.read_or("/proc/sys/fs/nr_open", "1048576")


def most_files(host: Host) -> str:
    """What `infinity` comes to: no limit of open files is endless, so systemd gives its own."""
    _, hard = limit(host, "/proc/1", "nofile") or (INFINITY, INFINITY)
    return min(hard, nr_open(host), key=size_of)


def cpus(host: Host, process: str) -> frozenset[int]:
    """Empty if it has ended."""
    row = re.search(r"Cpus_allowed_list:\s*(\S+)", host.read_or(f"{process}/status"))
    return cpulist.parse(row[1] if row else "")


def numa_policy(host: Host, process: str) -> str:
    if not host.exists(f"{process}/numa_maps"):
        raise Unsupported("this kernel has no NUMA")
    policy = "".join(host.read_start(f"{process}/numa_maps").split()[1:2])
    return policy.replace("prefer:", "preferred:")
