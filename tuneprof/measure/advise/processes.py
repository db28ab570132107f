"""What `advise` reads of processes and cgroups."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from typing import Any

from tuneprof.errors import BadValueError
from tuneprof.host import Host, processes, topology
from tuneprof.host.unit_files import CGROUPS

_DEEPEST, _LARGEST = 5, 5
_LEAST_RESIDENT = 128 << 20


def limited_cgroups(host: Host) -> list[str]:
    """List the folders of the cgroups that have a CPU quota, in either version."""
    levels = ["/*" * depth for depth in range(1, _DEEPEST + 1)]
    patterns = [f"{CGROUPS}{level}/cpu.max" for level in levels]
    patterns += [f"{CGROUPS}/cpu{level}/cpu.cfs_quota_us" for level in levels]
    paths = (path for pattern in patterns for path in host.glob(pattern))
    return [path.rpartition("/")[0] for path in paths if host.read_or(path)[:1].isdigit()]


def throttling(host: Host, folders: list[str]) -> dict[str, list[int]]:
    """Count each cgroup's periods, and those in which it was stopped."""
    by_cgroup = {}
    for folder in folders:
        counts = dict(re.findall(r"(\w+) ([0-9]+)", host.read_or(f"{folder}/cpu.stat")))
        name = folder.removeprefix(CGROUPS).removeprefix("/cpu/")
        by_cgroup[name] = [int(counts.get(key, 0)) for key in ("nr_periods", "nr_throttled")]
    return by_cgroup


def placements(host: Host) -> list[dict[str, Any]]:
    """Give the KiB on each node of the largest processes that are bound to one node's CPUs.

    Only root can read another user's.
    """
    nodes = topology.node_numbers(host)
    if len(nodes) < 2:
        return []
    cpus = {node: topology.node_cpus(host, node) for node in nodes}
    sizes = {
        process: host.meminfo(f"{process}/status").get("VmRSS", 0) for process in host.processes()
    }
    placed = []
    for process in sorted(sizes, key=lambda process: -sizes[process])[:_LARGEST]:
        with contextlib.suppress(BadValueError):
            allowed = processes.cpus(host, process)
            homes = [node for node in nodes if cpus[node] & allowed]
            if sizes[process] >= _LEAST_RESIDENT and len(homes) == 1:
                name = f"{host.read_or(f'{process}/comm')} ({process.rpartition('/')[2]})"
                kib = _by_node(host.read_or(f"{process}/numa_maps"))
                placed.append({"name": name, "node": homes[0], "kib": kib})
    return placed


def _by_node(maps: str) -> dict[str, int]:
    """Add up the KiB by node, without what the program has asked to have interleaved."""
    kib: Counter[str] = Counter()
    for line in (row for row in maps.splitlines() if " interleave" not in row):
        page = re.search(r"kernelpagesize_kB=([0-9]+)", line)
        for node, pages in re.findall(r" N([0-9]+)=([0-9]+)", line):
            kib[node] += int(pages) * int(page[1] if page else 4)
    return dict(kib)
