"""What keeps a service from getting a value, although tuneprof's drop-in has it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tuneprof.plugin import (
    UNSET,
    BadValueError,
    Guard,
    Harm,
    Host,
    Knob,
    Option,
    cpulist,
    processes,
    service_manager,
    unit_files,
    units,
)
from tuneprof.plugin.rlimits import size_of
from tuneprof.plugins.hugepages import pools

# The files that a kernel can be built or booted without: one that it has then, and what it lacks.
_OPTIONAL = {
    "memory.swap.max": ("memory.max", "count each service's swap"),
    "io.max": ("io.stat", "throttle I/O"),
}


def of_kernel(host: Host, file: str) -> str:
    """Say why no cgroup can have this file."""
    if not unit_files.is_unified(host):
        return "this needs cgroup v2"
    controller = file.partition(".")[0]
    if controller not in host.read_or(f"{unit_files.CGROUPS}/cgroup.controllers").split():
        return f"this kernel has no {controller} controller"
    if file in _OPTIONAL:
        # The root has none of these files, so a slice with the controller has to tell.
        sign, feature = _OPTIONAL[file]
        folder = f"{unit_files.CGROUPS}/system.slice"
        if host.exists(f"{folder}/{sign}") and not host.exists(f"{folder}/{file}"):
            return f"this kernel does not {feature}"
    return ""


def later_lines(host: Host, unit: str) -> Iterator[list[unit_files.Assignment]]:
    """Yield the lines that systemd reads after tuneprof's, for each service that it reaches."""
    own_name = unit_files.drop_in_of(unit).rpartition("/")[2]
    for name in unit_files.covered(host, unit):
        later = [p for p in unit_files.paths_of(host, name)[1:] if p.rpartition("/")[2] > own_name]
        yield unit_files.read(host, (path for path in later if not unit_files.is_own(path)))


def later_file(host: Host, unit: str, option: Option, value: str) -> str:
    """Name a drop-in that systemd reads after tuneprof's, and that says something else."""
    for lines in later_lines(host, unit):
        for line in [line for line in lines if line.directive == option.path][-1:]:
            if _parsed(host, option, line.value.partition(":")[0]) != value.partition(":")[0]:
                return f"{line.path} is read later, and sets {option.path}={line.value}"
    return ""


def _parsed(host: Host, option: Option, text: str) -> str:
    try:
        return option.kind.parse(text, host).partition(":")[0]
    except BadValueError:
        return text


def for_nodes(host: Host, unit: str, nodes: frozenset[int]) -> str:
    return _narrow_slice(host, unit, nodes, "node", "cpuset.mems", "AllowedMemoryNodes")


def for_cpus(host: Host, unit: str, cpus: frozenset[int], planned: str = "") -> str:
    """Say what keeps it off these CPUs. `planned` is any affinity that systemd is about to get."""
    usable = cpus & (host.cpus() or cpus)
    if cpus and not usable:
        return f"CPU {cpulist.pack(cpus)} is offline"
    if why := _narrow_slice(host, unit, usable, "CPU", "cpuset.cpus", "AllowedCPUs"):
        return why
    for name in unit_files.covered(host, unit):
        allowed, path = affinity(host, name)
        if allowed and not usable <= allowed:
            return f"CPUAffinity= in {path} holds it to CPU {cpulist.pack(allowed)}"
        # From Linux 6.2 a task keeps its affinity in a cpuset, unless that leaves it no CPU.
        if not allowed and host.kernel_version >= (6, 2):
            allowed, path = service_manager.affinity(host, with_own=not planned)
            if planned not in ("", UNSET):
                allowed, path = service_manager.listed(planned), service_manager.AFFINITY_FILE
            if usable & allowed and not usable <= allowed:
                return f"CPUAffinity= in {path} holds it to CPU {cpulist.pack(usable & allowed)}"
    return ""


def affinity(host: Host, unit: str) -> tuple[frozenset[int], str]:
    """Give the service's own CPUAffinity=, and its file."""
    return service_manager.members(unit_files.lines_of(host, unit, "CPUAffinity"))


def _narrow_slice(
    host: Host, unit: str, wanted: frozenset[int], noun: str, file: str, directive: str
) -> str:
    for cgroup in unit_files.slices_above(host, unit):
        name = cgroup.rpartition("/")[2]
        text = host.read_or(f"{cgroup}/{file}.effective") or host.read_or(f"{cgroup}/{file}")
        allowed = cpulist.parse(text)
        if not allowed:  # the slice has not started
            lines = unit_files.lines_of(host, name, directive)
            allowed = service_manager.members(lines)[0]
        if allowed and not wanted <= allowed:
            return f"{name} is held to {noun} {cpulist.pack(allowed)}"
    return ""


def to_leaving_pool(host: Host, unit: str, planned: Mapping[str, str]) -> str:
    """Object if the service keeps pages that the services bound to a node will lack.

    The kernel reserves pages for the whole host, but a bound service can take only its node's.
    """
    bound = {
        node: id.split(":")[1]
        for id, value in planned.items()
        if id.endswith(":numa_policy") and value.startswith("bind:")
        for node in service_manager.listed(value.removeprefix("bind:"))
    }
    for pool in host.once(pools.every_pool) if bound else ():
        is_shrinking = pool.id in planned and 0 < int(planned[pool.id]) < int(pool.read())
        if is_shrinking and pool.node in bound and pool.reserved() and _has_huge_pages(host, unit):
            return (
                f"it still has huge pages, so {bound[pool.node]} could be killed for lack of them"
                f" once the pool of node{pool.node} shrinks; stop {unit} first"
            )
    return ""


def leaving_memory(host: Host, minimums: Sequence[Knob]) -> Guard:
    """Guard what is left for everything else, beside these knobs' memory and the huge pages."""
    every_pool = host.once(pools.every_pool)

    def judge(values: Sequence[str]) -> Harm | None:
        total = host.memory_bytes
        kept = sum(min(size_of(v), total) for v in values[: len(minimums)] if v != UNSET)
        counts = zip(every_pool, values[len(minimums) :])
        usable = total - sum(int(count or 0) * pool.kib << 10 for pool, count in counts)
        most = max(usable - max(usable // 10, 512 << 20), usable // 2)
        if not kept or kept <= most:
            return None
        what = "so much could never be reclaimed that the kernel would kill other programs"
        meant = (
            f"all services together can have {units.show_roughly(most)}; memory_low has no limit"
        )
        return Harm(what, meant, kept - most)

    return Guard("memory_min", [*minimums, *every_pool], judge, counts=every_pool)


def _has_huge_pages(host: Host, unit: str) -> bool:
    running = (
        unit_files.main_process(host, cgroup) for cgroup in unit_files.cgroups_of(host, unit)
    )
    return any(processes.has_touched_huge_pages(host, process) for process in running if process)
