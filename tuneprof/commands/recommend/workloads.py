"""Finds running databases and JVMs from /proc. No program of theirs is run."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence

from tuneprof import units
from tuneprof.errors import BadValueError
from tuneprof.host import Host
from tuneprof.tuples import NamedTuple

_DATABASES = {
    "postgres|postmaster": "postgresql",
    "mysqld|mariadbd": "mysql",
    "(ora|db|xe)_pmon_.*": "oracle",
    "sqlservr": "mssql",
    "dataserver": "sybase",
    "mongod": "mongodb",
    "(redis|valkey)-server": "redis",
}
_JAVA_SERVICES = {
    r"org\.(elastic|open)search\.(bootstrap|server)": "elasticsearch",
    r"kafka\.Kafka$": "kafka",
    r"cassandra\.service\.CassandraDaemon": "cassandra",
    r"^-XX:\+Use(Z|Shenandoah)GC$": "jvm-low-latency",
}
_MYSQL_FILES = ("/etc/my.cnf", "/etc/my.cnf.d/*.cnf", "/etc/mysql/*.cnf", "/etc/mysql/*/*.cnf")
_SHARED_AREA = r"^(\w+)-(\w+) rw-s .* /(?:dev/zero|anon_hugepage|SYSV\w+)\b"


class Workload(NamedTuple):
    profile: str
    program: str
    pid: int
    unit: str | None
    memory: int | None  # bytes of shared memory, buffer pool or heap
    data: str | None


def running(host: Host) -> Iterator[Workload]:
    names = {folder: host.read_or(f"{folder}/comm") for folder in host.processes()}
    for folder, name in sorted(names.items(), key=lambda each: int(each[0][6:])):
        profile = next((p for pattern, p in _DATABASES.items() if re.fullmatch(pattern, name)), "")
        if not profile and name != "java":
            continue
        stat = host.stat_of(folder)
        if profile and stat and names.get(f"/proc/{stat.parent}") == name:
            continue  # one of the server's own workers
        argv = host.read_or(f"{folder}/cmdline").split("\0")
        data = host.link_target(f"{folder}/cwd") if profile in ("postgresql", "mysql") else None
        if profile == "mongodb" and _is_old_mongodb(host):
            profile = "mongodb-7"
        yield Workload(
            profile or _java_profile(argv),
            name,
            int(folder[6:]),
            _unit(host, folder),
            _memory(host, folder, profile, argv),
            data if data and data.startswith("/") and "," not in data else None,
        )


def _unit(host: Host, folder: str) -> str | None:
    pattern = r"^\d+:(?:name=systemd)?:/system\.slice/(?:[^/]+\.slice/)*([^/\n]+\.service)"
    found = re.search(pattern, host.read_or(f"{folder}/cgroup"), re.MULTILINE)
    return found[1] if found else None


def _java_profile(argv: Sequence[str]) -> str:
    known = _JAVA_SERVICES.items()
    return next((p for pattern, p in known if any(re.search(pattern, w) for w in argv)), "jvm")


def _is_old_mongodb(host: Host) -> bool:
    pattern = r"^Package: mongodb-\w+-server\n(?:.+\n)*?Version: (?:\d+:)?(\d+)"
    version = re.search(pattern, host.read_or("/var/lib/dpkg/status"), re.MULTILINE)
    return host.uname[4].startswith(("ppc", "s390")) or bool(version and int(version[1]) < 8)


def _memory(host: Host, folder: str, profile: str, argv: Sequence[str]) -> int | None:
    if profile in ("postgresql", "oracle", "sybase"):
        areas = re.findall(_SHARED_AREA, host.read_or(f"{folder}/maps"), re.MULTILINE)
        return sum(int(end, 16) - int(start, 16) for start, end in areas) or None
    if profile == "mysql":
        texts = [host.read_or(path) for each in _MYSQL_FILES for path in host.glob(each)]
        pattern = r"^[ \t-]*innodb[-_]buffer[-_]pool[-_]size\s*=\s*(\w+)"
        return _last_size(host, re.findall(pattern, "\n".join([*texts, *argv]), re.MULTILINE))
    if profile:
        return None
    # The JVM reads this variable first, and the last size wins.
    environment = host.read_or(f"{folder}/environ")
    earlier = " ".join(re.findall(r"(?:^|\0)(?:JAVA_TOOL|JDK_JAVA)_OPTIONS=([^\0]*)", environment))
    words = "\n".join([*earlier.split(), *argv])
    sizes = re.findall(r"^-(?:Xmx|XX:MaxHeapSize=)(\w+)$", words, re.MULTILINE)
    shares = re.findall(r"^-XX:MaxRAMPercentage=([\d.]+)$", words, re.MULTILINE)
    return _last_size(host, sizes or [f"{share}%" for share in shares])


def _last_size(host: Host, texts: Sequence[str]) -> int | None:
    with contextlib.suppress(BadValueError, IndexError):
        return units.parse(texts[-1], units.BYTES, host)
    return None
