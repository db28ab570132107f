"""[sysfs]: any file under /sys."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterable, Sequence

from tuneprof.plugin import (
    BOOLEAN,
    BadValueError,
    Collector,
    Copier,
    CpuMask,
    Entry,
    FileKnob,
    Goal,
    Guard,
    Host,
    Integer,
    Kind,
    Knob,
    Plugin,
    Section,
    Unsupported,
    Verbatim,
    guards,
    is_glob,
    is_integer,
    links,
    selected,
    suggest,
    units,
)


class _Listed(Kind):
    description = "one of the words that the file lists"
    alternatives = True

    def from_kernel(self, raw: str) -> str:
        return selected(raw)


class _Text(Verbatim):
    def from_kernel(self, raw: str) -> str:
        return raw.strip()  # a module's string parameter keeps the newline that was written


class _YesNo(Kind):
    description = "boolean"

    def parse(self, text: str, memory: units.Memory) -> str:
        return "Y" if BOOLEAN.parse(text, memory) == "1" else "N"


class _Number(Integer):
    """Other spellings go to the kernel as they are, since each file has its own parser."""

    def parse(self, text: str, memory: units.Memory) -> str:
        return super().parse(text, memory) if text.startswith("0x") else " ".join(text.split())

    def goals(self, text: str, memory: units.Memory) -> list[Goal]:
        is_bound = text[:1] in ("<", ">")
        return (
            Integer(units.NUMBER).goals(text, memory) if is_bound else super().goals(text, memory)
        )


_LISTED, _YES_NO, _NUMBER, _MASK, _TEXT = (
    _Listed(),
    _YesNo(),
    _Number(units.NUMBER),
    CpuMask(),
    _Text(),
)


_VITAL_CGROUP = (
    r"(/sys/fs/cgroup/(?:system\.slice|user\.slice|init\.scope))/"
    r"(pids\.max|memory\.max|memory\.high|cgroup\.freeze|cgroup\.kill)"
)


def _kind_of(path: str, live: str) -> Kind:
    if path.endswith(("/cpumask", "ps_cpus", "/xps_rxqs")):
        return _MASK
    if any(word.startswith("[") for word in live.split()) and "]" in live:
        return _LISTED
    if live in ("Y", "N"):
        return _YES_NO
    return _NUMBER if is_integer(live) else _TEXT


class SysfsKnob(FileKnob):
    def __init__(self, host: Host, id: str, name: str, path: str) -> None:
        self.mode = host.mode(path)
        self.devices = path.split("/")[3:-1]
        self.action = self.mode is not None and self.mode & 0o644 == 0o200
        super().__init__(host, id, name, path, _kind_of(path, host.read_or(path)))

    def is_private(self) -> bool:
        return self.mode is not None and not self.action and not self.mode & 0o004

    def read(self) -> str:
        try:
            return super().read()
        except PermissionError as error:
            if error.errno == errno.EPERM:
                raise Unsupported("the kernel is locked down") from error
            raise

    def lacks(self, value: str) -> str:
        if self.kind is not _LISTED:
            return ""
        words = self.offers()
        return "" if value in words else f"the file offers only {', '.join(words)}"

    def write(self, value: str) -> None:
        if nic := re.search(r"/net/([^/]+)/mtu$", self.path):  # most drivers restart for it
            with links.awaited(self.host, nic[1]):
                super().write(value)
        else:
            super().write(value)

    def guards(self) -> Iterable[Guard]:
        path, host = self.path, self.host
        if re.search(r"/net/[^/]+/mtu$", path):
            yield guards.at_least(
                self, 576, "the interface would lose its addresses, or its packets"
            )
        elif re.search(r"/net/[^/]+/tx_queue_len$", path) and "/virtual/" not in path:
            yield guards.at_least(self, 1, "pfifo_fast would drop every packet")
        elif path == "/sys/power/state":
            yield guards.never(
                self, lambda value: value != host.read_or(path), "the host would sleep"
            )
        elif limit := re.fullmatch(_VITAL_CGROUP, path):
            folder, file = limit.groups()
            used = host.read_or(f"{folder}/{file.partition('.')[0]}.current", "0")
            if file.startswith("cgroup."):
                yield guards.never(self, "1".__eq__, "the host's services and logins would stop")
            elif is_integer(used):
                spare = 100 if file == "pids.max" else 64 << 20
                yield guards.at_least(self, int(used) + spare, "services and logins would starve")

    def offers(self) -> Sequence[str]:
        return self.host.read_or(self.path).replace("[", "").replace("]", "").split()

    def took(self, before: str | None, asked: str, found: str) -> bool:
        # Files echo a value in their own spelling, such as 0x10 as 16 or `on` as 1.
        return (found != before and not self.is_exact) or super().took(before, asked, found)


class SysfsPlugin(Plugin):
    name = "sysfs"
    help = "Files under /sys that no other section covers."
    free_keys = "A key is a path under /sys, and may hold globs. A `-` before it makes it optional."
    guarded = {
        "/sys/power/state": "Any value",
        "system.slice, user.slice, init.scope": (
            "Freezing or killing one of these cgroups, or limiting its memory or tasks to what "
            "it uses now"
        ),
    }

    def wants(self, section: Section, out: Collector) -> None:
        for entry in section.entries.values():
            try:
                self._want(entry, out)
            except BadValueError as error:
                out.reject(entry, error)

    def _want(self, entry: Entry, out: Collector) -> None:
        path = entry.key.removeprefix("-")
        knobs = self._matching(path)
        for knob in knobs:
            out.want(knob, entry, weak=is_glob(path))
        if knobs or is_glob(path):
            return
        folder, _, name = path.rpartition("/")
        if self.host.is_folder(path):
            raise BadValueError("this is a folder, not a file")
        siblings = self.host.names_in(folder)
        if siblings and not (entry.key.startswith("-") or out.stored):
            hint = suggest(name, siblings) or "a - before it makes it optional"
            raise BadValueError("this host has no such file", hint)
        out.want(self._knob_at(path), entry)

    def _matching(self, pattern: str) -> list[Knob]:
        if not pattern.startswith("/sys/") or ".." in pattern.split("/"):
            raise BadValueError("the key must be a path under /sys, without ..")
        paths = (path for path in self.host.glob(pattern) if not self.host.is_folder(path))
        knobs = [self._knob_at(path) for path in paths]
        return [knob for knob in knobs if not (knob.action and is_glob(pattern))]

    def _knob_at(self, path: str) -> Knob:
        resolved = self.host.resolve(path)
        if not resolved.startswith("/sys/"):
            raise BadValueError(f"{path} leads out of /sys")
        knob = self.registry.at_path(resolved)
        if knob.name == resolved:
            knob.name = path
        return knob

    def at_path(self, path: str) -> Knob:
        return SysfsKnob(self.host, f"sysfs:{path}", path, path)

    def knob(self, key: str) -> Knob:
        return self._knob_at(key)

    def knobs(self) -> Iterable[Knob]:
        return ()

    def named(self, pattern: str) -> list[Knob]:
        return self._matching(pattern) if pattern.startswith("/sys/") else []

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        return ("block", "net", "cpu", "pci", "memory", "module", "scsi_host", "usb")

    def snapshot(self, copier: Copier) -> None:
        copier.copy(
            "/sys/kernel/mm/ksm/*",
            "/sys/kernel/mm/numa/*",
            "/sys/kernel/mm/lru_gen/*",
            "/sys/module/*/parameters/*",
            "/sys/devices/virtual/workqueue/cpumask",
            "/sys/bus/workqueue/devices/*/cpumask",
            "/sys/devices/system/clocksource/*/*_clocksource",
            "/sys/class/net/*/mtu",
            "/sys/class/net/*/tx_queue_len",
            "/sys/class/net/*/queues/*/?ps_cpus",
        )


PLUGIN = SysfsPlugin
