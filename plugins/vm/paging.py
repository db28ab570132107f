"""The knobs of zswap, the multi-generational LRU and the merging of identical pages (KSM)."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence

from tuneprof.plugin import (
    Dormant,
    Guard,
    Harm,
    Knob,
    Option,
    Plugin,
    guards,
    is_integer,
    rounding,
    selected,
)
from tuneprof.plugin.named_file import NamedFile

# Each is in a module of its own name, and /proc/crypto lists it only once that is loaded.
_COMPRESSORS = ("842", "deflate", "lz4", "lz4hc", "lzo", "lzo-rle", "zstd")
_LONGEST_TTL = 3000  # ms; the kernel's manual says that this already risks early OOM kills


class _Paging(NamedFile):
    def beside(self, name: str) -> str:
        """Give the path of another file in the same folder."""
        return f"{self.path.rpartition('/')[0]}/{name}"


class _Zswap(_Paging):
    def follows(self, before: str, after: str) -> Iterable[str]:
        # zswap cannot start with a compressor that the kernel lacks.
        return [f"sysfs:{self.beside('compressor')}"]

    def remark(self, after: str) -> str:
        has_no_swap = self.host.meminfo().get("SwapTotal") == 0
        return "it has no effect until the host has swap" if after == "Y" and has_no_swap else ""


class _Compressor(_Paging):
    def offers(self) -> Sequence[str]:
        entries = self.host.read_or("/proc/crypto").split("\n\n")
        compressing = (each for each in entries if re.search(r"(?m)^type\s*: [as]comp$", each))
        loaded = re.findall(r"(?m)^(?:name|driver)\s*: (\S+)", "\n".join(compressing))
        loadable = filter(self.host.has_module, _COMPRESSORS)
        return sorted({*loaded, *loadable})

    def lacks(self, value: str) -> str:
        # Until zswap first starts, the file takes any name, and starting then drops it.
        offered = self.offers() if self.host.exists(self.path) else ()
        if value in offered or not offered:
            return ""
        return f"this kernel has no compressor {value}"


class _PoolLimit(_Paging):
    def guards(self) -> Iterable[Guard]:
        yield guards.at_most(self, 100, "compressed pages could fill all of the memory")


class _Components(_Paging):
    def roundings(self, asked: str) -> Collection[str]:
        # The two upper parts read 0 on hardware that lacks them.
        return [f"0x{int(asked, 0) & ~lacking:04x}" for lacking in (0, 2, 4, 6)]


class _TimeToLive(_Paging):
    def roundings(self, asked: str) -> Collection[str]:
        return rounding.to_ticks(int(asked))

    def guards(self) -> Iterable[Guard]:
        what = "the kernel would kill programs rather than reclaim pages of that age"
        yield guards.at_most(self, _LONGEST_TTL, what)


class _Merging(_Paging):
    def guards(self) -> Iterable[Guard]:
        def exhausts_memory(values: Sequence[str]) -> Harm | None:
            pages = self.host.read_or(self.beside("pages_sharing"))
            if values[0] != "2" or not is_integer(pages):
                return None
            saved = int(pages) * self.host.page_size
            if saved <= self.host.meminfo().get("MemAvailable", saved):
                return None
            what = f"unmerging takes {guards.short_size(saved)}, which is more than is available"
            return Harm(what, "0 stops merging, and leaves the merged pages")

        yield Guard("memory", [self], exhausts_memory)


class _ScanRate(_Paging):
    def read(self) -> str:
        if selected(self.host.read_or(self.beside("advisor_mode"), "none")) != "none":
            raise Dormant("the kernel chooses it for as long as KSM's advisor_mode is not none")
        return super().read()


_CLASSES: dict[str, type[_Paging]] = {
    "zswap.enabled": _Zswap,
    "zswap.compressor": _Compressor,
    "zswap.max_pool_percent": _PoolLimit,
    "lru_gen.enabled": _Components,
    "lru_gen.min_ttl_ms": _TimeToLive,
    "ksm.run": _Merging,
    "ksm.pages_to_scan": _ScanRate,
}


def knob_of(plugin: Plugin, option: Option) -> Knob:
    return _CLASSES.get(option.name, _Paging)(plugin, option)
