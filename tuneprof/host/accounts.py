"""The host's users and groups: from its name service, or from a snapshot's files."""

from __future__ import annotations

import grp
import os
import pwd
import re

from tuneprof.host.base import Host
from tuneprof.host.copier import Copier
from tuneprof.tuples import NamedTuple

_USERS, _GROUPS, _SOURCES = "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"


class User(NamedTuple):
    name: str
    uid: int
    gid: int


class Group(NamedTuple):
    gid: int
    members: list[str]  # as listed, so without those whose primary group it is


def _rows(text: str) -> list[list[str]]:
    rows = (line.split(":") for line in text.splitlines())
    return [row for row in rows if len(row) >= 4 and row[2].isdecimal()]


class Accounts:
    def __init__(self, host: Host) -> None:
        self._host = host
        # Early in a boot there is no network, and a directory service would stall or say no.
        self._can_ask = host.has_name_service and not host.is_early_in_boot
        self.local = {
            row[0]: User(row[0], int(row[2]), int(row[3]))
            for row in _rows(host.read_or(_USERS))
            if row[3].isdecimal()
        }
        self._groups = {
            row[0]: Group(int(row[2]), row[3].replace(",", " ").split())
            for row in _rows(host.read_or(_GROUPS))
        }
        self._members: dict[int, list[str]] = {}
        for user in self.local.values():
            self._members.setdefault(user.gid, []).append(user.name)
        self._gids: dict[str, list[int]] = {}
        for group in self._groups.values():
            self._members.setdefault(group.gid, []).extend(group.members)
            for name in group.members:
                self._gids.setdefault(name, []).append(group.gid)

    @property
    def is_complete(self) -> bool:
        """Is a name that is not found here unknown to the host?"""
        if self._can_ask:
            return True
        sources = re.findall(r"^(?:passwd|group):([^#\n]*)", self._host.read_or(_SOURCES), re.M)
        named = re.sub(r"\[.*?\]", " ", " ".join(sources)).split()
        return bool(self.local) and set(named) <= {"files", "systemd", "compat"}

    def user(self, name: str) -> User | None:
        if name in self.local or not self._can_ask:
            return self.local.get(name)
        try:
            entry = pwd.getpwnam(name)
        except (KeyError, ValueError):
            return None
        return User(entry.pw_name, entry.pw_uid, entry.pw_gid)

    def group(self, name: str) -> Group | None:
        if name not in self._groups and self._can_ask:
            try:
                entry = grp.getgrnam(name)
            except (KeyError, ValueError):
                return None
            self._groups[name] = Group(entry.gr_gid, entry.gr_mem)
        return self._groups.get(name)

    def members(self, group: Group) -> list[str]:
        """List the members that are known without listing a directory service's users."""
        return list(dict.fromkeys([*group.members, *self._members.get(group.gid, ())]))

    def gids_of(self, name: str) -> frozenset[int]:
        gids = set(self._gids.get(name, ()))
        if user := self.user(name):
            gids.update(os.getgrouplist(name, user.gid) if self._can_ask else [user.gid])
        return frozenset(gids)


def copy_accounts(copier: Copier) -> None:
    """Copy only names, numbers and members, since other fields may hold details or hashes."""

    def without_details(text: str) -> str:
        return "".join(f"{row[0]}:x:{row[2]}:{row[3]}\n" for row in _rows(text))

    for path in (_USERS, _GROUPS):
        copier.copy_one(path, keep=without_details)
    copier.copy(_SOURCES)
