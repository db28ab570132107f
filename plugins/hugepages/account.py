"""The account of one page size: what the boot reserved, what the layers need, and who has what."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from tuneprof.plugin import Host, NamedTuple, Source, huge_page_users, unit_files
from tuneprof.plugins.hugepages.pools import Pool, boot_pools, every_pool

User = huge_page_users.User


class Share(NamedTuple):
    """The part of a pool that one line asks for."""

    layer: str
    source: Source
    pages: int
    nodes: tuple[int, ...] = ()  # empty if it may be anywhere
    units: tuple[str, ...] = ()  # as written
    programs: tuple[str, ...] = ()
    is_spare: bool = False
    variables: Mapping[str, str] = {}  # by option: the variable that its value comes from

    def change(self, option: str, value: str) -> str:
        """Say how to give one of its section's options a value."""
        if name := self.variables.get(option):
            layer = self.layer.rpartition("/")[2].removesuffix(".conf")
            return f"--var {name}={value}" if " " in layer else f"--var {layer}.{name}={value}"
        return f"`{option} = {value}` beside {self.source}"

    def names(self, host: Host, unit: str | None) -> bool:
        """Is that service one of its units, by any of the service's names?"""
        given = [
            word.removeprefix("-").removesuffix(".service") + ".service" for word in self.units
        ]
        patterns = [*given, *filter(None, (unit_files.real_name(host, name) for name in given))]
        spellings = (unit, unit_files.template_of(unit)) if unit else ()
        return any(
            fnmatchcase(name, pattern) or name == pattern
            for name in spellings
            for pattern in patterns
        )

    def runs(self, program: str) -> bool:
        return any(fnmatchcase(program, pattern) for pattern in self.programs)

    @property
    def goes_by_program(self) -> bool:
        """A service that is named outright is the only one that is meant."""
        return all(word.startswith("-") or "*" in word for word in self.units)


class Account:
    """It looks at processes only when it is asked who has the pages, and some are taken."""

    def __init__(self, host: Host, kib: int, shares: Iterable[Share]) -> None:
        self.host, self.kib, self.shares = host, kib, list(shares)
        self.needs = [share for share in self.shares if not share.is_spare]
        self.spare = sum(share.pages for share in self.shares if share.is_spare)
        self.pools = [pool for pool in host.once(every_pool) if pool.kib == kib]
        self.boot = host.once(boot_pools).reserved.get(kib)

    def counter(self, name: str) -> int:
        return sum(pool.counter(name) for pool in self.pools)

    @cached_property
    def idle(self) -> int:
        """The pages that a program could have now."""
        return max(0, self.counter("free") - sum(pool.reserved() for pool in self.pools[:1]))

    @cached_property
    def taken(self) -> int:
        return self.counter("nr") - self.idle

    @cached_property
    def users(self) -> list[User]:
        return huge_page_users.find(self.host, {self.kib: self.taken}) if self.taken else []

    @property
    def unexplained(self) -> int:
        """The pages of files that no process maps, or of processes that this caller cannot see."""
        return max(0, self.taken - sum(user.pages for user in self.users))

    @cached_property
    def owners(self) -> dict[User, Share | None]:
        """Give each user the need that it is for, if there is one."""
        owners = {user: self._named_by(user) for user in self.users}
        for need in self.needs:
            if need.goes_by_program and need not in owners.values():
                for user in (user for user, owner in owners.items() if owner is None):
                    if need.runs(user.program) or not (need.units or need.programs):
                        owners[user] = need
        return owners

    def _named_by(self, user: User) -> Share | None:
        return next((need for need in self.needs if need.names(self.host, user.unit)), None)

    def users_of(self, need: Share | None) -> list[User]:
        """With None, list the other programs."""
        return [user for user, owner in self.owners.items() if owner is need]

    def use_of(self, need: Share | None) -> int:
        return sum(user.pages for user in self.users_of(need))

    @property
    def lent(self) -> int:
        """The pages that other programs have, and that services have beyond their shares."""
        excess = sum(max(0, self.use_of(need) - need.pages) for need in self.needs)
        return self.use_of(None) + excess

    @property
    def short(self) -> int:
        """The pages that the needs would lack, if each took all of its share now."""
        missing = sum(max(0, need.pages - self.use_of(need)) for need in self.needs)
        return max(0, missing - self.idle - self.unexplained)

    def short_on(self, pool: Pool) -> int:
        """The same for one node's own needs, counting only the pages that others surely have."""
        local = [need for need in self.needs if need.nodes == (pool.node,)]
        used = pool.touched()
        foreign = max(0, used - self.unexplained - sum(map(self.use_of, local)))
        return max(0, sum(need.pages for need in local) + foreign - pool.counter("nr"))

    def room_for_others(self, own_pools: Sequence[int]) -> int:
        """The pages to keep beside the needs, given those that the host has without the layers.

        What others have of the host's own pool stays theirs. The pool does not grow for a program
        that takes a layer's pages, since that program may take any number.
        """
        theirs = min(self.use_of(None), sum(own_pools)) if self.needs and any(own_pools) else 0
        return max(self.spare, theirs)
