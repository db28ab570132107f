"""Values that are each valid, and unsafe together."""

from collections.abc import Iterator, Mapping

from tuneprof import cpulist, units
from tuneprof.commands.lint.finding import Finding, Severity
from tuneprof.engine.context import Context
from tuneprof.engine.layering import parts_of
from tuneprof.host import block
from tuneprof.plugin import EXACTLY, Knob, Want, is_integer
from tuneprof.plugins.disk.knobs import DiskKnob
from tuneprof.plugins.disk.options import READ_AHEAD
from tuneprof.plugins.hugepages import pools
from tuneprof.plugins.hugepages.needs import totals_in
from tuneprof.plugins.hugepages.total import Total
from tuneprof.tuples import NamedTuple
from tuneprof.values import number_or_zero

LIVE = "live"
_LARGE_POOL_PERCENT = 10


class Expected(NamedTuple):
    """What a knob will hold once the layers are applied."""

    value: str
    source: str = LIVE
    is_exact: bool = False

    @property
    def number(self) -> int:
        return number_or_zero(self.value.removesuffix("%"))


class ExpectedValues:
    def __init__(self, context: Context, winning: Mapping[str, Want]) -> None:
        self.context, self.host = context, context.host
        self.wants = {id: want for id, want in winning.items() if want.goal and not want.status}

    def of(self, knob: Knob) -> Expected:
        live = self.context.live(knob).value or ""
        want = self.wants.get(knob.id)
        if want is None or want.goal is None:
            return Expected(live)
        value = want.knob.kind.fit(want.goal, live)
        return Expected(value, str(want.source), want.goal.operator == EXACTLY)

    def sysctl(self, key: str) -> Expected:
        return self.of(self.context.registry.knob(f"sysctl:{key}"))

    def pool(self) -> Expected:
        """Add up the huge pages of all sizes and nodes, in bytes."""
        counts = [(pool.kib, self.of(pool)) for pool in self.host.once(pools.every_pool)]
        size = sum(count.number * kib << 10 for kib, count in counts)
        return Expected(str(size), _source_of(*(count for _, count in counts)))


def _source_of(*values: Expected) -> str:
    return next((value.source for value in values if value.source != LIVE), LIVE)


def check(context: Context, winning: Mapping[str, Want], with_live: bool) -> list[Finding]:
    values = ExpectedValues(context, winning)
    rules = (_shared_memory, _dirty_limits, _overcommit, _memlock, _nodes, _read_ahead, _perf_pct)
    findings = (finding for rule in rules for finding in rule(values))
    return [finding for finding in findings if with_live or finding.source != LIVE]


def _shared_memory(values: ExpectedValues) -> Iterator[Finding]:
    total, segment = values.sysctl("kernel.shmall"), values.sysctl("kernel.shmmax")
    page = values.host.page_size
    # The default shmmax means "no limit", and no segment is larger than RAM.
    is_meant = segment.is_exact and total.is_exact and segment.number < 2**63
    largest = segment.number if is_meant else min(segment.number, values.host.memory_bytes)
    if total.value and total.number < largest // page:
        message = (
            f"kernel.shmall is {total.number} pages ({units.show_roughly(total.number * page)}),"
            f" below kernel.shmmax ({segment.number} bytes), so shmget can fail with ENOSPC"
        )
        fix = f"shmall counts pages: set it to {-(-largest // page)} or more"
        yield Finding("error", "shmall-below-shmmax", _source_of(total, segment), message, fix)


def _dirty_limits(values: ExpectedValues) -> Iterator[Finding]:
    soft, hard = values.sysctl("vm.dirty_background_bytes"), values.sysctl("vm.dirty_bytes")

    def size(limit: Expected) -> int:
        is_ratio = limit.value.endswith("%")
        return values.host.memory_bytes * limit.number // 100 if is_ratio else limit.number

    if hard.value and size(soft) > size(hard):
        message = (
            f"background writeback starts at {units.show_roughly(size(soft))}, above the"
            f" {units.show_roughly(size(hard))} at which writers must wait"
        )
        fix = "set dirty_background_bytes to half of dirty_bytes or less"
        yield Finding("error", "dirty-background-above-limit", _source_of(soft, hard), message, fix)


def _overcommit(values: ExpectedValues) -> Iterator[Finding]:
    mode, pool, host = values.sysctl("vm.overcommit_memory"), values.pool(), values.host
    if mode.value != "2" or pool.number * 100 < host.memory_bytes * _LARGE_POOL_PERCENT:
        return
    share, rest = values.sysctl("vm.overcommit_kbytes"), max(0, host.memory_bytes - pool.number)
    counted = rest * share.number // 100 if share.value.endswith("%") else share.number << 10
    if (limit := counted + host.meminfo().get("SwapTotal", 0)) < rest:
        message = (
            f"strict overcommit leaves {units.show_roughly(pool.number)} of huge pages out of its"
            f" limit, so programs get {units.show_roughly(limit)} of the other"
            f" {units.show_roughly(rest)}"
        )
        fix = "raise vm.overcommit_ratio, add swap, or set vm.overcommit_memory = 0"
        yield Finding("error", "strict-overcommit-with-pool", _source_of(mode, pool), message, fix)


def _needs(values: ExpectedValues) -> dict[str, list[int]]:
    """Return the huge pages that each layer says it needs, in bytes."""
    needs: dict[str, list[int]] = {}
    for want in values.wants.values():
        for part in parts_of(want):
            if isinstance(part.knob, Total) and part.goal:
                needs.setdefault(part.layer, []).append(int(part.goal.value) * part.knob.kib << 10)
    return needs


def _memlock(values: ExpectedValues) -> Iterator[Finding]:
    needs = _needs(values)
    for id, want in values.wants.items():
        if id.endswith(":memlock") and want.goal and is_integer(want.goal.value):
            limit = int(want.goal.value)
            # A layer that states its need shares the pool, and locks only its own part.
            pool = min(needs.get(want.layer) or [values.pool().number])
            if limit < pool:
                message = (
                    f"{want.knob.name} is {units.show_roughly(limit)}, below the"
                    f" {units.show_roughly(pool)} of huge pages, so the service may not get them"
                )
                fix = f"set memlock to {units.show_size(pool)} or more"
                severity: Severity = "error" if want.goal.operator == EXACTLY else "warning"
                yield Finding(severity, "memlock-below-pool", str(want.source), message, fix)


def _nodes(values: ExpectedValues) -> Iterator[Finding]:
    """Report the huge pages that a service cannot get, since it is bound to other nodes."""
    if any(total.hazard for total in totals_in(values.wants.values())):
        return  # The layers are refused for it already.
    wanted = {
        want.knob: want.source
        for want in values.wants.values()
        if isinstance(want.knob, pools.Pool) and want.goal and want.goal.value != "0"
    }
    # The built-in profiles raise memlock for just the services that the pool is for.
    users = {id.rpartition(":")[0] for id in values.wants if id.endswith(":memlock")}
    for id, want in values.wants.items():
        unit, _, option = id.rpartition(":")
        value = want.goal.value if want.goal else ""
        is_bound = option == "memory_nodes" or (option, value[:5]) == ("numa_policy", "bind:")
        if not is_bound or (users and unit not in users):
            continue
        allowed = cpulist.parse(value.removeprefix("bind:"))
        near = {source for pool, source in wanted.items() if pool.node in allowed}
        far = [
            pool
            for pool, source in wanted.items()
            if pool.node not in allowed and (not near or (source in near and not pool.is_placed))
        ]
        if far:
            size = units.show_roughly(sum(values.of(p).number * p.kib << 10 for p in far))
            message = (
                f"{unit.partition(':')[2]} is bound to node {cpulist.pack(allowed)}, and cannot"
                f" reach the {size} of huge pages on node {cpulist.pack(p.node for p in far)}"
            )
            fix = f"use --var node={min(allowed)}, or give the pool's section the same `nodes`"
            severity: Severity = "error" if users else "warning"
            yield Finding(severity, "pool-out-of-reach", str(want.source), message, fix)


def _read_ahead(values: ExpectedValues) -> Iterator[Finding]:
    tuned = {
        want.knob.disk: (want.knob, want)
        for want in values.wants.values()
        if isinstance(want.knob, DiskKnob)
        and want.knob.file == READ_AHEAD
        and values.of(want.knob).number
    }
    for top, (knob, _) in tuned.items():
        for lower in block.with_all_below(knob.disks, top.name)[1:]:
            if lower in tuned:
                message = f"read-ahead is set on {top.label}, and again on {lower.label} below it"
                fix = "set it once, on the device that holds the filesystem: `mount` finds that"
                source = str(tuned[lower][1].source)
                yield Finding("warning", "stacked-read-ahead", source, message, fix)


def _perf_pct(values: ExpectedValues) -> Iterator[Finding]:
    levels = {
        want.knob.name.rpartition(":")[2]: values.of(want.knob)
        for want in values.wants.values()
        if want.knob.name.endswith("_perf_pct")
    }
    floor, ceiling = levels.get("min_perf_pct"), levels.get("max_perf_pct")
    if floor and ceiling and floor.number > ceiling.number:
        message = (
            f"min_perf_pct is {floor.number}, above max_perf_pct ({ceiling.number}),"
            " so the driver will not hold both"
        )
        fix = "lower min_perf_pct, or raise max_perf_pct"
        yield Finding("warning", "floor-above-ceiling", floor.source, message, fix)
