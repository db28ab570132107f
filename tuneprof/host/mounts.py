"""The mount table."""

from __future__ import annotations

import re
from functools import lru_cache

from tuneprof.host.base import Host
from tuneprof.host.files import down_to
from tuneprof.tuples import NamedTuple

# The first process's view: a sandboxed service has mounts of its own.
MOUNT_TABLES = ("/proc/1/mountinfo", "/proc/self/mountinfo")
# A snapshot notes which folders these hold.
LISTED_FOLDERS = ("", "/mnt", "/opt", "/srv", "/var", "/var/lib", "/var/opt")


class Mount(NamedTuple):
    point: str
    device_number: str
    filesystem: str
    device: str
    options: tuple[str, ...]
    filesystem_options: tuple[str, ...]


def mounts(host: Host) -> list[Mount]:
    lines = (host.read_or(MOUNT_TABLES[0]) or host.read_or(MOUNT_TABLES[1])).splitlines()
    return list(filter(None, map(_mount_in, lines)))


@lru_cache(maxsize=1 << 14)  # The table is read again around each remount, which changes one line.
def _mount_in(line: str) -> Mount | None:
    head, _, tail = (part.split(" ") for part in line.partition(" - "))
    if len(head) < 6 or len(tail) < 2:
        return None
    options = (tuple(field.split(",")) for field in (head[5], tail[-1]))
    return Mount(_unescape(head[4]), head[2], tail[0], _unescape(tail[1]), *options)


def by_point(host: Host) -> dict[str, Mount]:
    """Give the mount that is on top of each folder."""
    return {mount.point: mount for mount in host.once(mounts)}


def mount_holding(host: Host, path: str) -> Mount | None:
    """Find the mount that `path` is on, or None if no such path is known."""
    known, resolved = host.once(by_point), host.resolve(path)
    if path in (noted := host.noted("mounts")):
        point = noted[path]
    elif resolved in known or host.exists(path):
        point = next((top for top in reversed(["/", *down_to(resolved)]) if top in known), None)
    else:
        point = None
    if point or not is_unknown(host, path):
        host.once(looked_up)[path] = point
    return known.get(point)


def looked_up(host: Host) -> dict[str, str | None]:
    """Start a note of the mount point of each path that was asked for, which a snapshot keeps."""
    return {}


def is_unknown(host: Host, path: str) -> bool:
    """Is the path below the folders that a snapshot lists, so that it may or may not exist?"""
    missing = next((f for f in down_to(host.resolve(path)) if not host.exists(f)), None)
    if missing is None or path in host.noted("mounts"):
        return False
    return not host.lists(missing.rpartition("/")[0])


def awaits_mount(host: Host, path: str) -> bool:
    """Does fstab put `path` on a filesystem that is not mounted yet?"""
    return not host.once(_awaited).isdisjoint(down_to(host.resolve(path)))


def _awaited(host: Host) -> set[str]:
    mounted = {mount.point for mount in host.once(mounts) if mount.filesystem != "autofs"}
    rows = (line.split() for line in host.read_or("/etc/fstab").splitlines())
    points = (_unescape(row[1]).rstrip("/") for row in rows if len(row) > 2 and row[0][0] != "#")
    return {point for point in points if point[:1] == "/" and host.resolve(point) not in mounted}


def forget(host: Host) -> None:
    host.forget(mounts)
    host.forget(by_point)


def mirror_options(host: Host, mount: Mount) -> None:
    """Note in a snapshot what a remount would have done."""
    path = next(filter(host.exists, MOUNT_TABLES))
    lines = host.read(path).splitlines()
    places = {known.point: at for at, known in enumerate(map(_mount_in, lines)) if known}
    row = lines[places[mount.point]].split(" ")
    row[5], row[-1] = ",".join(mount.options), ",".join(mount.filesystem_options)
    lines[places[mount.point]] = " ".join(row)
    host.replace_file(path, "\n".join(lines) + "\n")


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
