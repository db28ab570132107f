"""Which line of limits.conf and limits.d a login gets, as pam_limits works that out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from tuneprof.plugin import UNSET, Accounts, Host, NamedTuple
from tuneprof.plugin.rlimits import INFINITY
from tuneprof.plugins.limits import domains
from tuneprof.plugins.limits.domains import EVERYONE, Login
from tuneprof.plugins.limits.items import SIDES, UNLIMITED, is_debian

_OWN_NAME = "zz-tuneprof.conf"
OWN_FILE = f"/etc/security/limits.d/{_OWN_NAME}"
FOLDERS = ("/etc/security", "/usr/etc/security")  # a file in the first hides its namesake
EXEMPT = ""  # the item of `DOMAIN -`, which frees a login of every line


class Line(NamedTuple):
    domain: str
    side: str  # or `-` for both
    item: str
    value: str
    path: str
    place: tuple[str, int, str]  # sorts as the lines are read

    @property
    def source(self) -> str:
        return self.path if self.is_own else f"{self.path}:{self.place[1]}"

    @property
    def is_own(self) -> bool:
        return self.path == OWN_FILE

    @property
    def sides(self) -> tuple[str, ...]:
        return SIDES if self.side == "-" else (self.side,)

    @property
    def strength(self) -> tuple[int, tuple[str, int, str]]:
        return domains.rank(self.domain), self.place


def own_line(key: str, value: str) -> Line:
    """Make the line for the key `DOMAIN SIDE ITEM`, by which tuneprof's file is sorted."""
    domain, side, item = key.split()
    return Line(domain, side, item, value, OWN_FILE, (_OWN_NAME, 0, key))


def lines_in(text: str, path: str) -> Iterator[Line]:
    """Parse a file, without the lines that pam_limits passes over."""
    name = path.rpartition("/")[2] if "/limits.d/" in path else ""
    for number, line in enumerate(text.split("\n"), 1):
        words, place = line.partition("#")[0].split(), (name, number, "")
        if len(words) == 2 and words[1].startswith("-") and words[0] != EVERYONE:
            yield Line(words[0], "-", EXEMPT, "", path, place)
        elif len(words) >= 4 and words[1].lower() in (*SIDES, "-"):
            side, item, value = map(str.lower, words[1:4])
            if value in (*UNLIMITED, "-"):
                yield Line(words[0], side, item, INFINITY, path, place)
            elif digits := re.match(r"\+?[0-9]{1,30}", value):  # it reads 64k as 64
                yield Line(words[0], side, item, str(int(digits[0])), path, place)


def files_in_order(host: Host) -> list[str]:
    return host.drop_ins(FOLDERS, "limits.conf") + host.drop_ins(FOLDERS, "limits.d/[!.]*.conf")


def foreign_lines(host: Host) -> list[Line]:
    others = (path for path in files_in_order(host) if path != OWN_FILE)
    return [line for path in others for line in lines_in(host.read_or(path), path)]


class Rules:
    """The lines of other people's files, with these entries in tuneprof's."""

    def __init__(self, host: Host, own: Mapping[str, str] = {}) -> None:
        self._accounts = host.once(Accounts)
        self._spares_root = host.once(is_debian)
        self._lines: dict[str, dict[str, list[Line]]] = {}  # by domain and item
        self._groups: dict[int, list[str]] = {}
        self._ranges: list[str] = []
        for line in host.once(foreign_lines):
            self.add(line)
        for key, value in own.items():
            if value != UNSET:
                self.add(own_line(key, value))

    def add(self, line: Line) -> None:
        domain = line.domain
        if domain not in self._lines:
            if ":" in domain:
                self._ranges.append(domain)
            elif domain.startswith("@") and (group := self._accounts.group(domain[1:])):
                self._groups.setdefault(group.gid, []).append(domain)
        self._lines.setdefault(domain, {}).setdefault(line.item, []).append(line)

    def reaches(self, domain: str, login: Login) -> bool:
        """Does a domain that the login is in reach it? On Debian `*` and `@NAME` skip root."""
        return not self._is_spared(login) or ":" in domain or domains.is_name(domain)

    def _is_spared(self, login: Login) -> bool:
        return self._spares_root and login.uid == 0

    def _matching(self, login: Login, item: str) -> list[Line]:
        is_spared = self._is_spared(login) and item != EXEMPT

        def as_read(domain: str) -> str:
            # For root, Debian takes `@MIN:MAX` for a range of uids.
            return domain.removeprefix("@") if is_spared else domain

        named = {login.name, *(d for d in self._ranges if domains.is_in_range(login, as_read(d)))}
        if not is_spared:
            named |= {EVERYONE, login.domain}
            named |= {domain for gid in login.gids for domain in self._groups.get(gid, ())}
        lines = (line for domain in named for line in self._lines.get(domain, {}).get(item, ()))
        in_order = sorted(lines, key=lambda line: line.place)
        return [line._replace(domain=as_read(line.domain)) for line in in_order]

    def exemption(self, login: Login) -> Line | None:
        return next(iter(self._matching(login, EXEMPT)), None)

    def winners(self, login: Login, item: str) -> dict[str, Line]:
        """Find the line that sets each side, if one does."""
        won: dict[str, Line] = {}
        for line in () if self.exemption(login) else self._matching(login, item):
            for side in line.sides:
                if side in won and domains.rank(won[side].domain) > domains.rank(line.domain):
                    break  # a `-` line that loses the soft limit does not set the hard one either
                won[side] = line
        return won
