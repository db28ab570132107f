"""How much of what the kernel limits is in use. A fact that cannot be read counts as 0."""

import re

from tuneprof.plugin import Host, number_or_zero

FILES = ("/proc/loadavg", "/proc/net/sockstat", "/proc/sysvipc/shm")


def number(host: Host, key: str) -> int:
    return number_or_zero("".join(host.read_or(f"/proc/sys/{key}").split()[:1]))


def threads(host: Host) -> int:
    count = re.search(r"/([0-9]+) ", host.read_or("/proc/loadavg"))
    return int(count[1]) if count else 0


def most_mappings(host: Host) -> int:
    return max(
        (host.read_or(f"{process}/maps").count("\n") + 1 for process in host.processes()), default=0
    )


def socket_pages(host: Host, protocol: str) -> int:
    pages = re.search(rf"^{protocol}: .*mem ([0-9]+)", host.read_or("/proc/net/sockstat"), re.M)
    return int(pages[1]) if pages else 0


def shared_segments(host: Host) -> list[int]:
    """List the size of each System V segment, in bytes."""
    rows = (line.split() for line in host.read_or("/proc/sysvipc/shm").splitlines()[1:])
    return [int(row[3]) for row in rows if len(row) > 3 and row[3].isdigit()]
