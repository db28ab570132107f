"""A running program as /proc shows it: its arguments, its files, its limits and its rights."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from functools import cached_property

from tuneprof.host import Host
from tuneprof.host.files import down_to
from tuneprof.host.unit_files import CGROUPS

_MOST_FILES = 200
_CAP_IPC_LOCK = 1 << 14
_SHARED_AREA = r"^(\w+)-(\w+) rw-s .* /(?:dev/zero|anon_hugepage|SYSV\w+)\b"


class Process:
    def __init__(self, host: Host, folder: str) -> None:
        self.host, self.folder = host, folder
        self.argv = host.read_or(f"{folder}/cmdline").split("\0")
        self.cwd = host.link_target(f"{folder}/cwd") or ""
        self.has_unread_files = False
        self._read: set[str] = set()

    @cached_property
    def environment(self) -> dict[str, str] | None:
        """Give None if it is not for this user to read."""
        try:
            pairs = self.host.read(f"{self.folder}/environ").rstrip("\n").split("\0")
        except OSError as error:
            return None if isinstance(error, PermissionError) else {}
        return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}

    @cached_property
    def _root(self) -> str:
        """A program in a container has files of its own under the same names."""
        return f"{self.folder}/root" if self.host.is_folder(f"{self.folder}/root") else ""

    def flag(self, name: str) -> str | None:
        values = re.findall(rf"\0{name}[=\0]([^\0]+)", "\0".join(self.argv))
        return values[-1] if values else None

    def text_of(self, path: str, is_optional: bool = False) -> str | None:
        """Read a file that the program names. A second reading is empty, which ends any loop."""
        path = posixpath.normpath(posixpath.join(self.cwd, path))
        if path in self._read:
            return ""
        host, seen = self.host, self._root + path
        mode = host.mode(seen) if path.startswith("/") else None
        if mode is None and is_optional:
            return None
        self._read.add(path)
        with contextlib.suppress(OSError):
            # Anyone can start a program that names a device, or a kernel file, which has no size.
            # Reading one of those may act.
            if stat.S_ISREG(mode or 0) and len(self._read) <= _MOST_FILES:
                return host.read(seen) if os.path.getsize(host.real(seen)) else ""
        self.has_unread_files = True
        return None

    def files_in(self, folder: str, ending: str) -> list[str]:
        folder = posixpath.join(self.cwd, folder)
        names = self.host.names_in(self._root + folder)
        return [f"{folder}/{name}" for name in names if name.endswith(ending) and name[0] != "."]

    def shared_memory(self) -> int | None:
        areas = re.findall(_SHARED_AREA, self.host.read_or(f"{self.folder}/maps"), re.MULTILINE)
        return sum(int(end, 16) - int(start, 16) for start, end in areas) or None

    def memory_limits(self) -> list[int | None]:
        """List the limit of its cgroup, and then of each one above."""
        texts = map(self.host.read_or, self._limit_files())
        return [int(text) if text.isdecimal() else None for text in texts]

    def _limit_files(self) -> Iterator[str]:
        cgroups = self.host.read_or(f"{self.folder}/cgroup")
        old = re.search(r"^\d+:(?:\w+,)*memory(?:,\w+)*:(/.*)", cgroups, re.MULTILINE)
        top, file = ("/memory", "memory.limit_in_bytes") if old else ("", "memory.max")
        if match := old or re.search(r"^0::(/.*)", cgroups, re.MULTILINE):
            for cgroup in reversed(["", *down_to(match[1])]):
                yield f"{CGROUPS}{top}{cgroup}/{file}"

    def group_to_admit(self) -> int | None:
        """Give its group, if the kernel would now refuse it System V memory in huge pages."""
        text = self.host.read_or(f"{self.folder}/status")
        status = dict(re.findall(r"^(Gid|Groups|CapEff):[ \t]*(.*)", text, re.MULTILINE))
        if not status.get("Gid") or int(status.get("CapEff") or "0", 16) & _CAP_IPC_LOCK:
            return None
        groups = [status["Gid"].split()[1], *status.get("Groups", "").split()]
        admitted = self.host.read_or("/proc/sys/vm/hugetlb_shm_group", "0")
        return None if admitted in groups else int(groups[0])
