"""The CPUs that `local` and `nodeN` leave out."""

import contextlib

from tuneprof.plugin import BadValueError, Collector, topology


def reserved_cpus(out: Collector) -> frozenset[int]:
    """Those that the kernel has isolated, and those that the layers isolate."""
    cpus = topology.isolated(out.host)
    for section in out.sections:
        entry = section.entries.get("isolated_cores") if section.type == "scheduler" else None
        if entry and not (section.inactive or entry.unknown):
            with contextlib.suppress(BadValueError):  # its own section reports it
                cpus |= topology.parse_cpus(out.host, entry.value)
    return cpus
