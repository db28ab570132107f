"""[sysfs]: any file under /sys."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tuneprof.plugin import (
    Absent,
    BadValueError,
    Collector,
    Copier,
    Entry,
    Host,
    Knob,
    Plugin,
    Section,
    is_glob,
)
from tuneprof.plugins.sysfs import tables
from tuneprof.plugins.sysfs.knobs import Cpuset, SysfsKnob
from tuneprof.plugins.sysfs.table_knobs import SEPARATOR, TableFile, TableKey

_BY_DISK = r"/cgroup/(.*/)?(blk)?io\.[^/]*(@.*)?$"  # these have a line for each disk


def _split(setting: str) -> tuple[str, str]:
    """Split a setting into its path, and the `@KEY` if the file holds several settings."""
    path, separator, key = setting.rpartition(SEPARATOR)
    return (path, separator + key) if tables.by_path(path) else (setting, "")


def _names_in(host: Host, folder: str) -> list[str]:
    return host.names_in(folder)


class SysfsPlugin(Plugin):
    name = "sysfs"
    help = "Files under /sys that no other section covers."
    free_keys = "A key is a path under /sys, and may hold globs. A `-` before it makes it optional."
    guarded = {
        "Any file": "A write that [cannot be undone](profiles.md#files-under-sys)",
        "/sys/power/state": "Any value",
        "A SCSI disk's cache_type": "`temporary write through` and `temporary none`",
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
            except Absent as why:
                out.missing(entry.key, entry, why)

    def _number_of(self, path: re.Match[str]) -> str:
        node = self.host.resolve(path[0]).rpartition("/")[2]
        if not (number := self.host.read_or(f"/sys/class/block/{node}/dev")):
            raise Absent(f"there is no disk {path[0]}")
        return number

    def _want(self, entry: Entry, out: Collector) -> None:
        path = entry.key.removeprefix("-")
        if re.search(_BY_DISK, path):
            if re.search(r"(?:^|[@\s])[0-9]+:[0-9]+\b", f"{path} {entry.value}"):
                hint = "give a path under /dev/disk/by-id or /dev/mapper in its place"
                out.warn(entry, "after a reboot that number may be another disk's", hint)
            entry = entry._replace(value=re.sub(r"/dev/\S+", self._number_of, entry.value))
        knobs = self._matching(path)
        for knob in knobs:
            out.want(knob, entry, weak=is_glob(path))
        if knobs or is_glob(path):
            return
        folder, _, name = _split(path)[0].rpartition("/")
        if self.host.is_folder(path):
            raise BadValueError("this is a folder, not a file")
        is_required = not (entry.key.startswith("-") or out.stored)
        if is_required and (siblings := self.host.once(_names_in, folder)):
            hint = out.findings.suggest("file", name, siblings) or "a - before it makes it optional"
            raise BadValueError("this host has no such file", hint)
        out.want(self._knob_at(path), entry)

    def _matching(self, pattern: str) -> list[Knob]:
        if not pattern.startswith("/sys/") or ".." in pattern.split("/"):
            raise BadValueError("the key must be a path under /sys, without ..")
        files, suffix = _split(pattern)
        paths = (path for path in self.host.glob(files) if not self.host.is_folder(path))
        knobs = [self._knob_at(path + suffix) for path in paths]
        return [knob for knob in knobs if not (knob.action and is_glob(pattern))]

    def _knob_at(self, setting: str) -> Knob:
        path, suffix = _split(setting)
        resolved = self.host.resolve(path)
        if not resolved.startswith("/sys/"):
            raise BadValueError(f"{path} leads out of /sys")
        knob = self.registry.at_path(resolved)
        if knob.name == resolved or knob.id == f"sysfs:{resolved}":
            knob.name = path
        if suffix and isinstance(knob, TableFile):
            knob.table.check(suffix[1:])
            return TableKey(knob, suffix[1:])
        return knob

    def at_path(self, path: str) -> Knob:
        if table := tables.by_path(path):
            return TableFile(self.host, path, self.registry.original_of, table)
        is_cpuset = path.endswith(("/cpuset.cpus", "/cpuset.mems"))
        return (Cpuset if is_cpuset else SysfsKnob)(self.host, path, self.registry.original_of)

    def knob(self, key: str) -> Knob:
        return self._knob_at(key)

    def named(self, pattern: str) -> list[Knob]:
        return self._matching(pattern) if pattern.startswith("/sys/") else []

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        return ("block", "net", "cpu", "pci", "memory", "module", "scsi_host", "usb")

    def snapshot(self, copier: Copier) -> None:
        copier.copy(
            "/sys/kernel/mm/numa/*",
            "/sys/module/*/parameters/*",
            "/sys/bus/workqueue/devices/*/cpumask",
            "/sys/class/net/*/mtu",
            "/sys/class/net/*/tx_queue_len",
            "/sys/class/net/*/queues/*/?ps_cpus",
        )


PLUGIN = SysfsPlugin
