"""[vm]: transparent huge pages, the dirty limits, zswap, the LRU and KSM."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tuneprof.plugin import (
    AT_LEAST,
    BOOLEAN,
    EXACTLY,
    BadValueError,
    Choice,
    Collector,
    FileKnob,
    Goal,
    Integer,
    Kind,
    Knob,
    Objection,
    Option,
    Plugin,
    Section,
    Sections,
    Want,
    quoted,
    units,
    values_of,
)

if TYPE_CHECKING:
    from tuneprof.plugin import Copier

THP = "/sys/kernel/mm/transparent_hugepage"
_SHMEM = "transparent_hugepage.shmem_enabled"
_COUNT, _MILLI = Integer(), Integer(units.MILLISECONDS)
_AMOUNT, _RATIO = Integer(units.BYTES), Integer(units.PERCENT)
_FOLDERS = {
    "zswap": "/sys/module/zswap/parameters",
    "lru_gen": "/sys/kernel/mm/lru_gen",
    "ksm": "/sys/kernel/mm/ksm",
}


class _Switch(Kind):
    """A boolean, or the number of one of a file's `states`. It is kept as the file shows it."""

    def __init__(self, description: str, states: Sequence[str], true: int) -> None:
        self.description, self._states, self._true = description, states, true
        self.ordered = len(states) > 2

    def _spelled(self, text: str) -> str:
        word = text.strip().lower()
        if re.fullmatch(r"[0-9]{1,9}|0x[0-9a-f]{1,8}", word):
            number = int(word, 16 if "x" in word else 10)
            return self._states[number] if number < len(self._states) else ""
        if word in ("y", "yes", "true", "on", "enable", "enabled"):
            return self._states[self._true]
        is_false = word in ("n", "no", "false", "off", "disable", "disabled")
        return self._states[0] if is_false else ""

    def parse(self, text: str, memory: units.Memory) -> str:
        if not (state := self._spelled(text)):
            numbers = f", or a number up to {len(self._states) - 1}" if self.ordered else ""
            raise BadValueError(f"{quoted(text)} is not true or false{numbers}")
        return state

    def fit(self, goal: Goal, base: str) -> str:
        state = self._spelled(goal.value) or goal.value  # A stored override may be in other words.
        if goal.operator == EXACTLY or base not in self._states:
            return state
        return (max if goal.operator == AT_LEAST else min)(state, base)


def _paging(name: str, kind: Kind, help: str) -> Option:
    folder, _, file = name.partition(".")
    return Option(name, kind, help, f"{_FOLDERS[folder]}/{file}")


_PAGING = (
    _paging("zswap.enabled", _Switch("boolean", "NY", 1), "Compress pages on their way to swap"),
    _paging("zswap.compressor", Choice(), "The algorithm, such as zstd or lz4"),
    _paging("zswap.max_pool_percent", _RATIO, "Share of memory that compressed pages may take"),
    _paging(
        "lru_gen.enabled",
        _Switch("boolean, or a mask up to 7", [f"0x{mask:04x}" for mask in range(8)], 7),
        "Reclaim memory with the multi-generational LRU; a mask chooses among its three parts",
    ),
    _paging(
        "lru_gen.min_ttl_ms",
        _MILLI,
        "Kill a program rather than reclaim pages used within this time; 0 is off",
    ),
    _paging(
        "ksm.run",
        _Switch("boolean, or 2", "012", 1),
        "Merge identical pages; 2 stops that, and unmerges them all",
    ),
    _paging("ksm.pages_to_scan", _COUNT, "Pages that KSM looks at in one pass"),
    _paging("ksm.sleep_millisecs", _MILLI, "Time between KSM's passes"),
)


def _khugepaged(name: str, kind: Kind, help: str) -> Option:
    return Option(f"khugepaged.{name}", kind, help, f"{THP}/khugepaged/{name}")


class ThpKnob(FileKnob):
    is_exact = is_contained = True
    plugin: VmPlugin

    def original(self, value: str) -> str:
        from tuneprof.plugin import boot_arguments

        own = boot_arguments.booted_with(self.host) if self.path == f"{THP}/enabled" else ()
        if not any(word.startswith("transparent_hugepage=") for word in own):
            return value
        config = self.host.read_or(f"/boot/config-{self.host.uname[2]}")
        default = re.search(r"CONFIG_TRANSPARENT_HUGEPAGE_(ALWAYS|MADVISE|NEVER)=y", config)
        return default[1].lower() if default else value

    def disturbs(self, after: str) -> Iterable[Knob]:
        if self.path.endswith("enabled"):  # Starting or stopping khugepaged resizes the reserve.
            yield self.plugin.registry.at_path("/proc/sys/vm/min_free_kbytes")

    @property
    def tied_to(self) -> Sequence[str]:  # type: ignore[override]
        is_top = self.path == f"{THP}/enabled"
        return [knob.id for knob in self.plugin.sizes("enabled")] if is_top else ()

    def follows(self, before: str, after: str) -> Iterable[str]:
        if after == "force":
            return [knob.id for knob in self.plugin.sizes("shmem_enabled")]
        if after == "inherit" and self.path.endswith("/shmem_enabled"):
            return [self.plugin.knob(_SHMEM).id] if self.id != self.plugin.largest().id else ()
        return ()

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        if after not in ("force", "inherit") or not self.path.endswith("/shmem_enabled"):
            return None
        from tuneprof.plugins.vm.shmem import objection_to_force

        vm = self.plugin
        sizes = vm.sizes("shmem_enabled")
        return objection_to_force(vm.knob(_SHMEM), sizes, vm.largest(), planned, self)


class VmPlugin(Plugin):
    name = "vm"
    help = (
        "Transparent huge pages (THP), the limits on dirty data, compressed swap (zswap), the "
        "multi-generational LRU, and the merging of identical pages (KSM)."
    )
    guarded = {
        "zswap.max_pool_percent": "Over 100",
        "lru_gen.min_ttl_ms": "Over 3 s",
        "ksm.run": "2, if the unmerged pages would not fit in the available memory",
    }
    options = (
        Option(
            "transparent_hugepages",
            Choice("always", "madvise", "never"),
            "Which memory gets THP",
            f"{THP}/enabled",
            ("transparent_hugepage",),
        ),
        Option(
            "transparent_hugepage.defrag",
            Choice("always", "defer", "defer+madvise", "madvise", "never"),
            "When a page fault may wait for compaction",
            f"{THP}/defrag",
        ),
        Option(
            _SHMEM,
            Choice("always", "within_size", "advise", "never", "deny", "force"),
            "THP for shared memory",
            f"{THP}/shmem_enabled",
        ),
        Option(
            "transparent_hugepage.use_zero_page",
            BOOLEAN,
            "Map a huge zero page on a read fault",
            f"{THP}/use_zero_page",
        ),
        Option(
            "transparent_hugepage.shrink_underused",
            BOOLEAN,
            "Split mostly empty huge pages when memory is short",
            f"{THP}/shrink_underused",
        ),
        Option(
            "transparent_hugepage.*.enabled",
            Choice("always", "inherit", "madvise", "never"),
            "THP of one size, such as transparent_hugepage.64K.enabled",
        ),
        Option(
            "transparent_hugepage.*.shmem_enabled",
            Choice("always", "inherit", "within_size", "advise", "never"),
            "THP of one size for shared memory",
        ),
        _khugepaged("defrag", BOOLEAN, "Let khugepaged compact memory"),
        _khugepaged("pages_to_scan", _COUNT, "Pages that khugepaged looks at in one pass"),
        _khugepaged("scan_sleep_millisecs", _MILLI, "Time between passes"),
        _khugepaged("alloc_sleep_millisecs", _MILLI, "Pause after failing to get a huge page"),
        _khugepaged("max_ptes_none", _COUNT, "Unmapped pages allowed in a range to collapse"),
        _khugepaged("max_ptes_swap", _COUNT, "Swapped pages allowed in a range to collapse"),
        _khugepaged("max_ptes_shared", _COUNT, "Shared pages allowed in a range to collapse"),
        Option("dirty_bytes", _AMOUNT, "Dirty data at which writers wait; N% sets the ratio"),
        Option("dirty_ratio", _RATIO, "The same limit, as a share of available memory"),
        Option(
            "dirty_background_bytes",
            _AMOUNT,
            "Dirty data at which writeback starts; N% sets the ratio",
        ),
        Option("dirty_background_ratio", _RATIO, "The same limit, as a share of available memory"),
        *_PAGING,
    )

    def wants(self, section: Section, out: Collector) -> None:
        for option, entry in self.settings(section):
            with out.rejecting(entry):
                is_zero_ratio = option.name.endswith("_ratio") and entry.value in ("0", "0%")
                out.want(self.knob(entry.key), entry, weak=is_zero_ratio)

    def knob(self, key: str) -> Knob:
        option = self.known_option(key)
        if key.startswith("dirty_"):
            return self.registry.at_path(f"/proc/sys/vm/{key}")
        if option in _PAGING:
            from tuneprof.plugins.vm import paging

            named = paging.knob_of(self, option)
            named.name, named.aliases = key, (f"vm.{key}", f"vm:{key}")
            return named
        name, path = option.name, option.path
        if not path:
            _, size, leaf = key.split(".", 2)
            kib = units.parse(size, units.KIB, self.host)
            name, path = f"transparent_hugepage.{kib}K.{leaf}", f"{THP}/hugepages-{kib}kB/{leaf}"
        knob = ThpKnob(self.host, f"vm:{name}", name, path, option.kind, option.help)
        knob.aliases = (*option.aliases, f"vm.{name}", f"vm:{name}")
        knob.plugin = self
        return knob

    def sizes(self, file: str) -> list[Knob]:
        """List that file's knob for each size of THP."""
        return list(filter(None, map(self.at_path, self.host.glob(f"{THP}/hugepages-*/{file}"))))

    def largest(self) -> Knob:
        """Give the shared memory's knob for the size of an ordinary THP."""
        size = self.host.read_or(f"{THP}/hpage_pmd_size") or 2 << 20
        return self.knob(f"transparent_hugepage.{int(size) >> 10}K.shmem_enabled")

    def reconcile(self, wants: Mapping[str, Want]) -> list[Want]:
        top = wants.get("vm:transparent_hugepages")
        if top is None or top.status or top.goal != (EXACTLY, "never"):
            return []
        reason = "this size would ignore transparent_hugepages = never"
        inherit = top._replace(goal=Goal(EXACTLY, "inherit"), reason=reason, combination=None)
        unnamed = (knob for knob in self.sizes("enabled") if knob.id not in wants)
        on_by_itself = (knob for knob in unnamed if self.untuned(knob) in ("always", "madvise"))
        return [inherit._replace(knob=knob) for knob in on_by_itself]

    def knobs(self) -> Iterable[Knob]:
        paging = filter(self.host.exists, (option.path for option in _PAGING))
        return filter(None, map(self.at_path, [*self.host.walk(THP), *paging]))

    def named(self, pattern: str) -> list[Knob]:
        if "*" not in pattern and self.option(pattern):
            return [self.knob(pattern)]
        return super().named(pattern)

    def at_path(self, path: str) -> Knob | None:
        if sized := re.fullmatch(rf"{THP}/hugepages-([0-9]+)kB/(enabled|shmem_enabled)", path):
            return self.knob(f"transparent_hugepage.{sized[1]}K.{sized[2]}")
        return next(
            (self.knob(option.name) for option in self.options if option.path == path), None
        )

    def capture(self, everything: bool) -> Sections:
        usual = [*self.options[:3], *(o for o in _PAGING if isinstance(o.kind, _Switch))]
        knobs = self.knobs() if everything else (self.knob(option.name) for option in usual)
        return {"vm": values_of({knob.name: knob for knob in knobs})}

    def snapshot(self, copier: Copier) -> None:
        copier.copy(f"{THP}/*", f"{THP}/khugepaged/*", f"{THP}/hugepages-*/*enabled")
        copier.copy(*(f"{folder}/*" for folder in _FOLDERS.values()), "/proc/crypto")


PLUGIN = VmPlugin
