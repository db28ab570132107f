"""Guards over the settings that share the host's memory out: reserves, pools and overcommit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from tuneprof.plugin import Guard, Harm, Host, Knob, NamedTuple, guards, number_or_zero, units
from tuneprof.plugins.sysctl import usage

RESERVES = ("vm.min_free_kbytes", "vm.watermark_scale_factor")
OVERCOMMIT = ("vm.overcommit_memory", "vm.overcommit_kbytes", "vm.admin_reserve_kbytes")
RULES = {
    ", ".join((*RESERVES, "huge pages")): (
        "Values that together leave less than 256 MiB available, or on a small host less "
        "than a tenth of RAM"
    ),
    ", ".join((*OVERCOMMIT, "vm.overcommit_ratio", "huge pages")): (
        "In mode 2, a commit limit under what is committed now, plus 256 MiB (on a small "
        "host, plus a tenth of RAM)"
    ),
}


class _Now(NamedTuple):
    memory: dict[str, int]
    held: int  # bytes in the pools
    reserves: list[int]


def guards_of(host: Host, key: str, knob_of: Callable[[str], Knob]) -> Iterator[Guard]:
    for keys, judge in ((RESERVES, _swallowed), (OVERCOMMIT, _overcommitted)):
        if key in keys:
            yield _with_pools(host, list(map(knob_of, keys)), judge)


def _with_pools(
    host: Host,
    knobs: Sequence[Knob],
    judge: Callable[[Host, Sequence[Knob], Sequence[str], int, _Now], Harm | None],
) -> Guard:
    from tuneprof.plugins.hugepages import pools

    every_pool = host.once(pools.every_pool)

    def size(counts: Sequence[str]) -> int:
        return sum([int(count or 0) * pool.kib for pool, count in zip(every_pool, counts)]) << 10

    @cache
    def now() -> _Now:
        """Read once, since the guard judges many orders of its steps."""
        reserves = [usage.number(host, key.replace(".", "/")) for key in RESERVES]
        return _Now(
            host.meminfo(), size([str(pool.counter("nr")) for pool in every_pool]), reserves
        )

    def judged(values: Sequence[str]) -> Harm | None:
        if "MemTotal" not in now().memory:
            return None
        return judge(host, knobs, values[: len(knobs)], size(values[len(knobs) :]), now())

    return Guard(judge.__name__, [*knobs, *every_pool], judged, counts=every_pool)


def _margin(host: Host) -> int:
    return min(256 << 20, host.memory_bytes // 10)


def _kept_free(host: Host, min_free: int, scale: int) -> int:
    """Give the high watermark of __setup_per_zone_wmarks(), which counts the pools as memory."""
    return (min_free << 10) + 2 * max((min_free << 10) // 4, host.memory_bytes * scale // 10000)


def _swallowed(
    host: Host, knobs: Sequence[Knob], values: Sequence[str], pool: int, now: _Now
) -> Harm | None:
    min_free, scale = map(number_or_zero, values)
    memory, held, live = now
    growth = _kept_free(host, min_free, scale) - _kept_free(host, *live) + pool - held
    available = memory.get("MemAvailable", host.memory_bytes - held)
    if growth <= 0 or available - growth >= _margin(host):
        return None
    what = (
        f"huge pages and the watermarks above the reserve would keep back"
        f" {units.show_roughly(growth)} more of the {units.show_roughly(available)} available,"
        " so the kernel would kill programs"
    )
    is_beyond_ram = min_free << 10 > host.memory_bytes
    meant = guards.with_smaller_unit(knobs[0], min_free) if is_beyond_ram else ""
    return Harm(what, meant or "a reserve is usually a few per cent of RAM at most", growth)


def _overcommitted(
    host: Host, knobs: Sequence[Knob], values: Sequence[str], pool: int, now: _Now
) -> Harm | None:
    """Judge vm_commit_limit(), less what __vm_enough_memory() keeps for root."""
    mode, share, reserve = values
    if mode != "2" or not share:
        return None
    memory, held, _ = now
    ratio = number_or_zero(share.removesuffix("%"))
    counted = (host.memory_bytes - pool) * ratio // 100 if share.endswith("%") else ratio << 10
    limit = counted + memory.get("SwapTotal", 0) - (number_or_zero(reserve) << 10)
    in_use = host.memory_bytes - held - memory.get("MemAvailable", host.memory_bytes - held)
    committed = memory.get("Committed_AS", max(in_use, 0))
    if limit >= committed + _margin(host):
        return None
    what = (
        f"strict overcommit would allow {units.show_roughly(max(limit, 0))}, and"
        f" {units.show_roughly(committed)} is committed, so programs could not allocate or start"
    )
    if number_or_zero(reserve) << 10 > counted // 2:
        return Harm(what, "lower vm.admin_reserve_kbytes", committed - limit)
    limiter = "vm.overcommit_ratio" if share.endswith("%") else "vm.overcommit_kbytes (in KiB)"
    return Harm(what, f"raise {limiter}, or add swap", committed - limit)
