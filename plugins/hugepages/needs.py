"""Turns the account into a floor for each node's pool."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING

from tuneprof.plugin import (
    AT_LEAST,
    BadValueError,
    Collector,
    Combination,
    Entry,
    Goal,
    Knob,
    NamedTuple,
    Problem,
    Section,
    Unsupported,
    Want,
    service_manager,
    topology,
)
from tuneprof.plugins.hugepages import boot, placement
from tuneprof.plugins.hugepages.account import Account, Share
from tuneprof.plugins.hugepages.pools import Pool, boot_pools, default_kib
from tuneprof.plugins.hugepages.total import Total, evenly

if TYPE_CHECKING:
    from tuneprof.plugin.base import Siblings


class Need(NamedTuple):
    want: Want
    total: Total
    share: Share

    @property
    def pools(self) -> list[Pool]:
        return [*self.total.pools, *self.total.placed]


class _Amount(Knob):
    """Stands for a need whose size is not known, so that the others' sum does not hide it."""

    def __init__(self, total: Total, entry: Entry) -> None:
        self.id = f"missing:{entry.source}"
        self.name = total.name.removesuffix("total") + entry.key

    def read(self) -> str:
        return ""


class Needs:
    """Gathers the needs of all the layers, and the pools that their boot arguments reserve."""

    def __init__(self) -> None:
        self._needs: dict[Hashable, Need] = {}
        self._place: int | None = None  # among the wants: a later line may start a service
        self._registry: Siblings | None = None  # once a layer has boot arguments for a pool

    def add(self, total: Total, section: Section, entry: Entry, out: Collector) -> None:
        if entry.source in out.inherited and out.inherited[entry.source].is_dropped:
            return
        if entry.unknown:
            out.want(_Amount(total, entry), entry._replace(shadowed=()))
            return
        if entry.value.startswith(("<", ">")):
            out.reject(entry, BadValueError("this is an amount, and takes no bound", "write 8G"))
            return
        pages = int(out.parsed(entry, total.kind) or 0)
        if not (pages and total.pools):
            return
        total.share = _share(total, pages, section, entry, out)
        need = Need(out.stated(total, Goal(AT_LEAST, str(pages)), entry), total, total.share)
        if self._place is None:
            self._place = len(out.wants)
        if entry.key == "need":
            out.sizing.add(entry.source)
            pools = tuple(pool.id for pool in total.pools)
            self._needs.setdefault((out.identity_of(entry), pools), need)
        elif pages > (self._needs[total.kib].share.pages if total.kib in self._needs else 0):
            self._needs[total.kib] = need  # the one spare of that size

    def note_boot_arguments(self, registry: Siblings) -> None:
        self._registry = registry

    def conclude(self, out: Collector) -> None:
        needs = sorted(self._needs.values(), key=lambda need: need.want.rank)
        booted = dict(_booted(self._registry, out)) if self._registry else {}
        place = len(out.wants) if self._place is None else self._place
        for kib in dict.fromkeys([*(need.total.kib for need in needs), *booted]):
            own = [need for need in needs if need.total.kib == kib]
            account = Account(out.host, kib, (need.share for need in own))
            _check_placement(account, own, out)
            out.wants[place:place] = _floors(account, own, booted.get(kib))


def _share(total: Total, pages: int, section: Section, entry: Entry, out: Collector) -> Share:
    words = {key: tuple(line.words) for key, line in section.entries.items()}
    return Share(
        out.layer,
        entry.source,
        pages,
        tuple(pool.node for pool in total.pools) if words.get("nodes") else (),
        words.get("units", ()),
        words.get("programs", ()),
        entry.key == "spare",
        {key: out.variable_behind(line) for key, line in section.entries.items()},
    )


def _booted(registry: Siblings, out: Collector) -> Iterable[tuple[int, Need]]:
    """Yield each pool that the layers' boot arguments ask for, as far as this boot had them."""
    lines = [
        w for w in out.wants if w.knob.id.startswith("bootloader:") and w.goal and not w.status
    ]
    words = [word for want in lines for word in (want.goal.value.split() if want.goal else ())]
    host, booted = out.host, out.host.once(boot_pools).reserved
    asked = boot.read(words, default_kib(host)).reserved
    for kib in asked.keys() & booted.keys():
        total, pages = Total(host, kib, registry), min(asked[kib].pages, booted[kib].pages)
        given = [w for w in out.wants if w.knob.id.startswith(f"hugepages:{kib}:node") and w.goal]
        # A line that gives the pool a size of its own is meant to change what the boot left.
        if pages and all(w.goal and w.goal.operator == AT_LEAST for w in given):
            nodes = topology.memory_nodes(host) if asked[kib].by_node == booted[kib].by_node else ()
            by_node = asked[kib].by_node.items()
            total.placed = {Pool(host, kib, node): n for node, n in by_node if node in nodes}
            want = lines[-1]._replace(knob=total, goal=Goal(AT_LEAST, str(pages)), combination=None)
            total.other_floors = given
            yield (
                kib,
                Need(want._replace(inherited=None), total, Share(want.layer, want.source, pages)),
            )


def _check_placement(account: Account, needs: Sequence[Need], out: Collector) -> None:
    bound: dict[str, frozenset[int]] = {}  # by the id of a unit's setting
    for want in sorted(out.wants, key=lambda want: want.rank) if account.needs else ():
        if want.knob.id.endswith((":numa_policy", ":memory_nodes")) and want.goal:
            bound[want.knob.id] = service_manager.listed(want.goal.value.removeprefix("bind:"))
    bound_to = {
        at: nodes
        for at, need in enumerate(account.needs)
        for id, nodes in bound.items()
        if nodes and need.names(out.host, id.partition(":")[2].rpartition(":")[0])
    }
    nodes_here = topology.ordinary_nodes(out.host) if bound_to else ()
    for need, endangered, cure in placement.hazards(account.needs, bound_to, nodes_here):
        message = placement.message(need, endangered)
        problem = Problem(need.source, message, f"add {cure}", "pool-out-of-reach")
        # Stored layers must still boot, so for those it is `verify` that fails.
        if {need.layer, endangered.layer} & out.fresh:
            out.findings.add(problem)
        next(each.total for each in needs if each.share is need).hazard = problem


def _floors(account: Account, needs: Sequence[Need], booted: Need | None) -> list[Want]:
    """Give each pool its floor: what the boot reserved, or what is needed if that is more."""
    lines = [*([booted] if booted else []), *needs]
    pools: dict[int, Pool] = {}
    for own in (pool for line in lines for pool in line.pools):
        pools.setdefault(own.node, own).drops_caches |= own.drops_caches
    registry = lines[0].total.registry
    own_pools = {pool.node: _own_pool(pool, registry, booted) for pool in account.pools}
    beside = account.room_for_others(list(own_pools.values()))
    placed: Counter[int] = Counter()
    for share in account.shares:
        placed.update(dict(zip(share.nodes, evenly(share.pages, len(share.nodes)))))
    for node in placed:  # Other programs may have all that was there before.
        placed[node] += min(beside - account.spare, own_pools.get(node, 0))
    placed |= Counter({own.node: n for own, n in booted.total.placed.items()} if booted else {})
    anywhere = [line for line in lines if not line.share.nodes]
    last = (anywhere or lines)[-1]
    shared = [pools[pool.node] for pool in last.total.pools] if anywhere else []
    total = Total(account.host, account.kib, registry, shared)
    total.placed, total.source = {pools[n]: placed[n] for n in placed}, str(last.want.source)
    for pool in pools.values():
        pool.is_placed = bool(total.placed)
    needed = sum(need.pages for need in account.needs) + beside
    floor = Goal(AT_LEAST, str(max(needed, booted.share.pages if booted else 0)))
    wants = []
    for part, goal in total.share_out(floor):
        parts = tuple(line.want for line in lines if any(p.id == part.id for p in line.pools))
        # One line stands for all that is shared out, by which the split is known again later.
        want = (last.want if part in shared else parts[-1])._replace(
            knob=part,
            goal=goal,
            rank=parts[-1].rank,
            layer=", ".join(dict.fromkeys(want.layer for want in parts)),
            combination=Combination("sum", parts),
        )
        wants.append(_above_own_lines(want, goal, booted.total.other_floors if booted else ()))
    return wants


def _above_own_lines(want: Want, goal: Goal, floors: Sequence[Want]) -> Want:
    """Within a layer only one line counts, so a lower floor there must not undo a boot pool."""
    for other in floors:
        if (other.knob.id, other.layer) == (want.knob.id, want.layer) and other.goal:
            goal = max(goal, other.goal, key=lambda each: int(each.value))
            want = want._replace(goal=goal, rank=max(want.rank, (*other.rank, 1)))
    return want


def _own_pool(pool: Pool, registry: Siblings, booted: Need | None) -> int:
    """Count the pages that a node has without the needs."""
    from_boot = 0
    if booted and booted.total.placed:
        from_boot = sum(n for own, n in booted.total.placed.items() if own.id == pool.id)
    elif booted and any(own.id == pool.id for own in booted.total.pools):
        from_boot = -(-booted.share.pages // len(booted.total.pools))
    with contextlib.suppress(Unsupported):
        return max(from_boot, int(registry.untuned(pool))) + pool.counter("surplus")
    return 0


def totals_in(wants: Iterable[Want]) -> list[Total]:
    """Find, among the layers' wants, the totals that stand for their needs."""
    parts = (
        p for w in wants if w.combination and isinstance(w.knob, Pool) for p in w.combination.parts
    )
    return list(dict.fromkeys(p.knob for p in parts if isinstance(p.knob, Total) and p.knob.share))
