"""A number of huge pages for the whole host, and how the nodes share it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tuneprof.plugin import (
    AT_LEAST,
    AT_MOST,
    Goal,
    Host,
    Knob,
    Problem,
    Unsupported,
    Want,
    topology,
)
from tuneprof.plugins.hugepages.pools import Pages, Pool, boot_pools, size_label

if TYPE_CHECKING:
    from tuneprof.plugin.base import Siblings
    from tuneprof.plugins.hugepages.account import Share


class Total(Knob):
    """Stands for the pools of several nodes, because the kernel spreads a total unevenly."""

    help = "Huge pages of one size, split evenly over nodes"

    def __init__(
        self, host: Host, kib: int, registry: Siblings, pools: Sequence[Pool] | None = None
    ) -> None:
        self.host, self.kib, self.registry = host, kib, registry
        self.id = f"hugepages:{kib}:total"
        self.name = f"hugepages-{size_label(kib)}:total"
        self.kind = Pages(kib, host.once(topology.ordinary_memory))
        self.pools = (
            [Pool(host, kib, n) for n in topology.ordinary_nodes(host)] if pools is None else pools
        )
        self.placed: Mapping[Pool, int] = {}  # the part of it that must be on a given node
        self.source = ""  # the line that asks for it, if that is known
        self.share: Share | None = None  # if it stands for a `need` or a `spare`
        self.hazard: Problem | None = None  # of that need's placement
        self.other_floors: Sequence[Want] = ()  # if it stands for boot arguments

    def read(self) -> str:
        return str(sum(int(pool.read()) for pool in self.pools))

    def parts(self) -> Sequence[Knob]:
        return self.pools

    def share_out(self, goal: Goal) -> list[tuple[Knob, Goal]]:
        shares = dict(self.placed)
        rest = max(0, int(goal.value) - sum(shares.values()))
        if rest or not shares:
            for pool, share in zip(self.pools, self._split(goal._replace(value=str(rest)))):
                shares[pool] = shares.get(pool, 0) + share
        return [(pool, Goal(goal.operator, str(share))) for pool, share in shares.items()]

    def _split(self, goal: Goal) -> list[int]:
        pages = int(goal.value)
        shares = evenly(pages, len(self.pools))
        with contextlib.suppress(Unsupported):
            own = self._unplaced([int(self.registry.untuned(pool)) for pool in self.pools])
            # The host's own uneven spread is left as it is, if it meets a bound.
            if goal.operator in (AT_LEAST, AT_MOST) and self.kind.meets(goal, str(sum(own))):
                return _within(pages, own, shares, goal.operator == AT_LEAST)
        if goal.operator == AT_MOST:
            return shares
        return self._as_applied(goal) or self._as_booted(goal, shares) or self._fitted(shares)

    def _as_booted(self, goal: Goal, even: list[int]) -> list[int]:
        """Keep the kernel's spread of a boot pool, since pages that move may not be had again."""
        if goal.operator != AT_LEAST or not self.host.once(boot_pools).pages(self.kib):
            return []
        live = self._unplaced([int(pool.read()) for pool in self.pools])
        return _within(int(goal.value), live, even, True) if sum(live) >= int(goal.value) else []

    def _unplaced(self, counts: Sequence[int]) -> list[int]:
        return [max(0, n - self.placed.get(pool, 0)) for pool, n in zip(self.pools, counts)]

    def _as_applied(self, goal: Goal) -> list[int]:
        """Give the split in force, since changes in free memory must not move a used pool."""
        applied = [self.registry.applied(pool.id) for pool in self.pools]
        goals = [last[0] for last in applied if last and last[0].operator == goal.operator]
        sources = {last[1] for last in applied if last} | ({self.source} - {""})
        if len(goals) < len(self.pools) or len(sources) > 1:
            return []
        shares = self._unplaced([int(earlier.value) for earlier in goals])
        return shares if sum(shares) == int(goal.value) else []

    def _fitted(self, even: list[int]) -> list[int]:
        """Move what does not fit to other nodes, and fill a node completely only if need be."""
        pages = sum(even)
        brim, roomy = (
            self._unplaced([pages if (n := p.room(margins)) is None else n for p in self.pools])
            for margins in (1, 2)
        )
        if all(share <= most for share, most in zip(even, brim)):
            return even
        return next((filled(pages, room) for room in (roomy, brim) if sum(room) >= pages), even)


def evenly(pages: int, count: int) -> list[int]:
    share, odd = divmod(pages, count or 1)
    return [share + (index < odd) for index in range(count)]


def filled(pages: int, room: Sequence[int]) -> list[int]:
    """Split the pages as evenly as each node's room allows."""
    shares = [0] * len(room)
    for done, index in enumerate(sorted(range(len(room)), key=room.__getitem__)):
        shares[index] = min(room[index], evenly(pages - sum(shares), len(room) - done)[0])
    return shares


def _within(bound: int, own: list[int], shares: list[int], is_floor: bool) -> list[int]:
    """Find shares that the pools `own` meet as they are, and that still add up to the bound."""
    sign = 1 if is_floor else -1
    kept = [min(s, o) if is_floor else max(s, o) for s, o in zip(shares, own)]
    for index, held in enumerate(own):
        kept[index] += sign * min(sign * (bound - sum(kept)), sign * (held - kept[index]))
    return kept
