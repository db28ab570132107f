"""The knobs of huge page pools."""

from __future__ import annotations

import contextlib
import errno
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from tuneprof.plugin import (
    BadValueError,
    BatchedKnob,
    FileKnob,
    Guard,
    Host,
    Integer,
    Knob,
    Objection,
    Unsupported,
    WayBack,
    boot_arguments,
    guards,
    is_integer,
    knob_by_id,
    kubelet,
    once_for,
    topology,
    units,
)
from tuneprof.plugins.hugepages import boot

GLOBAL = "/sys/kernel/mm/hugepages"
RETRIES = 3
_WHOSE = "stop the services that `tuneprof hugepages` lists"
_CHUNK_KIB = 2 << 20  # allocated between two progress reports
# By the size of an ordinary page: the largest block of the page allocator, in KiB.
_LARGEST_BLOCK = {4096: 4 << 10, 16384: 32 << 10}
_LEAST_FREE, _LEAST_FREE_PERCENT = 256 << 20, 4
_Tallies = Mapping[tuple[str, int], Counter[str]]  # for the host, each node and each size


def size_label(kib: int) -> str:
    return units.show_size(kib << 10).replace(" ", "").removesuffix("iB")


class Pages(Integer):
    """A count of pages, an amount (rounded up), or a share of memory (rounded down)."""

    def __init__(self, kib: int = 2048, whole_bytes: int = 0) -> None:
        super().__init__()
        self.size = kib << 10
        self.whole_bytes = whole_bytes
        self.description = "pages, an amount or a share of memory"

    def parse(self, text: str, memory: units.Memory) -> str:
        number = units.parse(text, units.BYTES, memory)
        if number < 0:
            raise BadValueError("a pool cannot be negative")
        if text.rstrip().endswith("%"):
            whole = self.whole_bytes or memory.memory_bytes
            return str(number * whole // memory.memory_bytes // self.size)
        is_count = text.strip()[-1].isdigit() or text.strip().lower().startswith("0x")
        return str(number if is_count else -(-number // self.size))

    def show(self, value: str) -> str:
        if not is_integer(value) or value == "0":
            return value
        return f"{value} ({units.show_size(int(value) * self.size)})"


class Pool(BatchedKnob):
    help = "Huge pages kept on one NUMA node"
    is_exact = True  # a shortfall is not rounding
    is_contained = True

    def __init__(self, host: Host, kib: int, node: int) -> None:
        self.host, self.kib, self.node = host, kib, node
        self.id = f"hugepages:{kib}:node{node}"
        self.name = f"node{node}:hugepages-{size_label(kib)}"
        self.device = f"node{node}"
        self.batch = ("hugepages", kib)  # so that a shortfall can say what every node gave
        self.drops_caches = self.is_placed = False
        self._node = f"{topology.NODE}/node{node}"
        is_numa = host.exists(topology.NODE) or node > 0
        self.folder = f"{self._node + '/hugepages' if is_numa else GLOBAL}/hugepages-{kib}kB"
        self.memory = host.meminfo(f"{self._node}/meminfo" if is_numa else "/proc/meminfo")
        self.kind = Pages(kib, self.memory.get("MemTotal", 0))

    def counter(self, name: str) -> int:
        return int(self.host.read_or(f"{self.folder}/{name}_hugepages", "0"))

    def touched(self) -> int:
        """Count the pages that programs have taken from this node."""
        return self.counter("nr") - self.counter("free")

    def reserved(self) -> int:
        """Count the pages that mappings have reserved, which they do on the host as a whole."""
        return int(self.host.read_or(f"{GLOBAL}/hugepages-{self.kib}kB/resv_hugepages", "0"))

    def read(self) -> str:
        if not self.host.exists(self.folder):
            raise Unsupported(f"node{self.node} has no {size_label(self.kib)} pages")
        # Pages that were in use when the pool shrank still count, until they are freed.
        return str(self.counter("nr") - self.counter("surplus"))

    def room(self, margins: int = 1) -> int | None:
        """Give the most pages that it could hold, with `margins` times the least memory free."""
        free = _free_on_node(self.memory)
        if free is None:
            return None
        return self.counter("nr") + max(0, free - margins * _least(self.memory)) // (self.kib << 10)

    def original(self, value: str) -> str:
        words = boot_arguments.of_others(self.host).split()
        without_ours = boot.read(words, default_kib(self.host), sizes(self.host))
        is_ours = self.host.once(boot_pools).pages(self.kib) != without_ours.pages(self.kib)
        return "0" if is_ours else value

    def write_batch(self, values: Mapping[Knob, str]) -> None:
        pools = {knob: int(value) for knob, value in values.items() if isinstance(knob, Pool)}
        growing = [pool for pool, pages in pools.items() if pages > int(pool.read())]
        try:
            self._resize(pools, growing)
        finally:
            self.host.imitate(self._mirror_totals)

    def _resize(self, pools: Mapping[Pool, int], growing: Sequence[Pool]) -> None:
        for pool in growing:
            pool.grow(pools[pool])
        if any(int(pool.read()) < pools[pool] for pool in growing):
            gave = ", ".join(
                f"node{pool.node} gave {pool.read()} of {pools[pool]}" for pool in growing
            )
            raise OSError(errno.ENOMEM, f"{gave}, after compacting memory {RETRIES} times")
        for pool in pools.keys() - growing:
            pool._set(pools[pool])

    def grow(self, pages: int) -> None:
        retries = 0
        while (held := int(self.read())) < pages:
            self.host.progress(f"{self.name}: allocating, {held:,} of {pages:,} pages so far")
            step = min(pages, held + max(1, _CHUNK_KIB // self.kib))
            self._set(step)
            if int(self.read()) < step:
                if (retries := retries + 1) > RETRIES:
                    return
                if self.drops_caches:
                    self.host.write("/proc/sys/vm/drop_caches", "3")
                with contextlib.suppress(FileNotFoundError):  # a kernel without compaction
                    is_numa = self.host.exists(self._node)
                    self.host.write(
                        f"{self._node}/compact" if is_numa else "/proc/sys/vm/compact_memory", "1"
                    )

    def _set(self, pages: int) -> None:
        used = self.touched()
        self.host.write(f"{self.folder}/nr_hugepages", str(pages))
        self.host.imitate(lambda: self._mirror_counters(max(0, pages - used)))

    def _mirror_counters(self, free: int) -> None:
        self.host.mirror(f"{self.folder}/free_hugepages", str(free))
        self.host.mirror(f"{self.folder}/surplus_hugepages", "0")

    def _mirror_totals(self) -> None:
        pools = self.host.once(every_pool)
        total = str(sum(int(pool.read()) for pool in pools if pool.kib == self.kib))
        self.host.mirror(f"{GLOBAL}/hugepages-{self.kib}kB/nr_hugepages", total)
        if self.kib == default_kib(self.host):
            self.host.mirror("/proc/sys/vm/nr_hugepages", total)

    def is_part_way(self, before: str, after: str, found: str) -> bool:
        return min(int(before), int(after)) <= int(found) <= max(int(before), int(after))

    def plain_way_back(self, ours: Collection[str], before: str) -> WayBack:
        path, counts = f"{self.folder}/nr_hugepages", sorted(map(int, [*ours, before]))
        return WayBack(path, (), [(path, before)], (counts[0], counts[-1]))  # it grows in steps

    def hard_to_undo(self, before: str, after: str) -> str:
        return "freed huge pages may be hard to get back" if int(after) < int(before) else ""

    def follows(self, before: str, after: str) -> Iterable[str]:
        # A pool that fits only once the node's other pools have shrunk waits for them.
        growth = (int(after) - int(before)) * self.kib << 10
        if growth > 0 and _starves(growth, _free_on_node(self.memory), self.memory):
            return [
                Pool(self.host, kib, self.node).id for kib in sizes(self.host) if kib != self.kib
            ]
        return ()

    def guards(self) -> Iterable[Guard]:
        """Give the guards of the reserve and of overcommit, which count the pools."""
        for id in ("sysctl:vm.min_free_kbytes", "sysctl:vm.overcommit_memory"):
            for guard in knob_by_id(self.host, id).guards():
                if guard.counts and self.id in self.host.once(_ids_of_pools):
                    yield guard

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        tallies = once_for(self.host, _tallies, planned)
        if int(after) < int(before):
            return self._in_use(int(after), tallies["size", self.kib])
        whole = self.host.meminfo()
        for where, memory, free, tally in (
            ("the host", whole, whole.get("MemAvailable"), tallies["host", 0]),
            (self.device, self.memory, _free_on_node(self.memory), tallies["node", self.node]),
        ):
            growth = tally["new bytes"]
            if _starves(growth, free, memory):
                in_all = growth + tally["bytes"]
                more, available = units.show_roughly(growth), units.show_roughly(free or 0)
                why = f"{more} more in huge pages would starve {where},"
                why += f" which has {available} available"
                if int(after) >= 1 << 27:
                    why += f"; this counts pages: did you mean {guards.short_size(int(after))}?"
                could_fit = not _starves(in_all, memory.get("MemTotal"), memory)
                return Objection(why, forceable=True, is_for_now=could_fit)
        return None

    def _in_use(self, pages: int, same_size: Counter[str]) -> Objection | None:
        used = self.touched()
        if pages < used:
            why = f"{used} of its pages are in use; {_WHOSE}"
            return Objection(why, forceable=True, is_for_now=True)
        promised = kubelet.promised_pages(self.host, self.kib)
        if promised and promised > same_size["planned pages"]:
            why = f"the kubelet has promised {promised} pages to pods; drain the node first"
            return Objection(why, forceable=True, is_for_now=True)
        reserved = self.reserved()
        if reserved and same_size["spare pages"] < reserved:
            why = f"{reserved} pages are reserved for running programs, on all nodes; {_WHOSE}"
            return Objection(why, forceable=True, is_for_now=True)
        return None


class Overcommit(FileKnob):
    is_exact = is_contained = True

    def __init__(self, host: Host, kib: int, help: str) -> None:
        id, name = f"hugepages:{kib}:overcommit", f"hugepages-{size_label(kib)}:overcommit"
        path = f"{GLOBAL}/hugepages-{kib}kB/nr_overcommit_hugepages"
        super().__init__(host, id, name, path, Pages(kib), help)
        self.kib = kib

    def lacks(self, value: str) -> str:
        is_gigantic = self.kib > _LARGEST_BLOCK.get(self.host.page_size, 512 << 10)
        if value == "0" or not is_gigantic or self.host.kernel_version >= (6, 19):
            return ""
        return f"before Linux 6.19, {size_label(self.kib)} pages cannot be added on demand"


def _tallies(host: Host, planned: Mapping[str, str]) -> _Tallies:
    """Add the pools up for a plan, since each of them is judged beside all the others."""
    tallies: _Tallies = defaultdict(Counter)
    for pool in host.once(every_pool):
        surplus = pool.counter("surplus")
        held = pool.counter("nr") - surplus
        move = int(planned.get(pool.id, held)) - held
        own = {
            "bytes": held * pool.kib << 10,
            # Surplus pages are there already, and only become lasting ones.
            "new bytes": (move - min(max(move, 0), surplus)) * pool.kib << 10,
            "planned pages": held + move,
            "spare pages": pool.counter("free") + move,
        }
        for group in (("host", 0), ("node", pool.node), ("size", pool.kib)):
            tallies[group].update(own)
    return tallies


def _free_on_node(memory: Mapping[str, int]) -> int | None:
    names = ("MemFree", "Active(file)", "Inactive(file)", "SReclaimable")
    return sum(memory.get(name, 0) for name in names) if "MemFree" in memory else None


def _starves(growth: int, free: int | None, memory: Mapping[str, int]) -> bool:
    return growth > 0 and free is not None and free - growth < _least(memory)


def _least(memory: Mapping[str, int]) -> int:
    return max(_LEAST_FREE, memory.get("MemTotal", 0) * _LEAST_FREE_PERCENT // 100)


def sizes(host: Host) -> list[int]:
    return sorted(
        int(name[10:-2]) for name in host.names_in(GLOBAL) if name.startswith("hugepages-")
    )


def every_pool(host: Host) -> list[Pool]:
    return [Pool(host, kib, node) for kib in sizes(host) for node in topology.memory_nodes(host)]


def _ids_of_pools(host: Host) -> set[str]:
    return {pool.id for pool in host.once(every_pool)}


def default_kib(host: Host) -> int:
    return host.meminfo().get("Hugepagesize", 2 << 20) >> 10


def boot_pools(host: Host) -> boot.BootPools:
    """Read what the running kernel was asked to reserve."""
    words = boot_arguments.for_kernel(host.read_or("/proc/cmdline"))
    return boot.read(words, default_kib(host), sizes(host))
