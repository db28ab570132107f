"""The knob of a file under /sys."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import accumulate

from tuneprof.plugin import (
    FileKnob,
    Guard,
    Host,
    Kind,
    Knob,
    Objection,
    WayBack,
    guards,
    is_integer,
    links,
    units,
)
from tuneprof.plugins.sysfs import forms

OriginalOf = Callable[[str], "str | None"]

_VITAL_CGROUP = (
    r"(/sys/fs/cgroup/(?:system\.slice|user\.slice|init\.scope))/"
    r"(pids\.max|memory\.max|memory\.high|cgroup\.freeze|cgroup\.kill)"
)
# A cgroup has one weight, which each of these files sets.
_SAME_WEIGHT = ("/cpu.weight.nice", "/cpu.idle")


def cannot_be_undone(why: str) -> Objection:
    return Objection(f"this could not be undone: {why}", forceable=True)


class SysfsKnob(FileKnob):
    read_refusals = {errno.EPERM: "the kernel is locked down"}

    def __init__(
        self, host: Host, path: str, original_of: OriginalOf, kind: Kind | None = None
    ) -> None:
        self.mode = host.mode(path)
        self.devices = path.split("/")[3:-1]
        self.action = self.mode is not None and self.mode & 0o644 == 0o200
        self.folder = path.rpartition("/")[0]
        self.original_of = original_of
        kind = kind or forms.by_path(path)
        self._is_form_known = kind is not None
        kind = kind or forms.by_text(host.read_or(path))
        super().__init__(host, f"sysfs:{path}", path, path, kind)

    def is_private(self) -> bool:
        if self.mode is None or self.action:
            return not self.action  # once a file has gone, nothing tells whether it was
        # debugfs and tracefs have open files in a closed folder.
        folders = accumulate(self.folder.split("/"), "{}/{}".format)
        modes = (self.host.mode(folder) for folder in folders if folder)
        return not self.mode & 0o004 or any(mode and not mode & 0o001 for mode in modes)

    @property
    def _pattern(self) -> str:
        return self.kind.pattern if isinstance(self.kind, forms.Form) else ""

    # An earlier release recorded the file's whole text, where the value is only a part of it.
    def moves_by_itself(self, left: str, found: str) -> bool:
        return bool(self._pattern) and self.kind.from_kernel(left) == found

    def stand_ins(self, original: str) -> Collection[str]:
        return [self.kind.from_kernel(original)] if self._pattern else ()

    def lacks(self, value: str) -> str:
        words = self.offers()
        return "" if value in words or not words else f"the file offers only {', '.join(words)}"

    def offers(self) -> Sequence[str]:
        if isinstance(self.kind, forms.Listed):
            return self.kind.words(self.host.read_or(self.path))
        return ()

    def write(self, value: str) -> None:
        if nic := re.search(r"/net/([^/]+)/mtu$", self.path):  # most drivers restart for it
            with links.awaited(self.host, nic[1]):
                super().write(value)
        else:
            super().write(value)

    def disturbs(self, after: str) -> Iterable[Knob]:
        if self.path.endswith(_SAME_WEIGHT):
            return [SysfsKnob(self.host, f"{self.folder}/cpu.weight", self.original_of)]
        return ()

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        is_undo = after == self.original_of(self.id)
        why = "" if is_undo else self.why_one_way(before, after)
        return cannot_be_undone(why) if why else None

    def why_one_way(self, before: str, after: str) -> str:
        from tuneprof.plugins.sysfs import one_way

        if any(self.guards()):  # which allow only what can be undone, and name the harm
            return ""
        if self.action:
            return one_way.of_action(self.path)
        if why := one_way.of_write(self.path):
            return why
        if self._is_form_known or self.original_of(self.id) not in (None, before):
            return ""  # In the second case, an undo does not write this text.
        try:
            return one_way.of_text(self.path, self.host.read(self.path))
        except OSError:
            return ""

    def is_final(self, value: str) -> bool:
        from tuneprof.plugins.sysfs import one_way

        return bool(one_way.of_write(self.path))

    def plain_way_back(self, ours: Collection[str], before: str) -> WayBack | None:
        if any(map(self.is_final, ours)):
            return None
        writes = [(self.path, self.kind.to_kernel(before))]
        shown = map(self.kind.from_kernel, ours) if self._pattern else ours
        return WayBack(self.path, list(shown), writes, (), self._pattern)

    def guards(self) -> Iterable[Guard]:
        path, host = self.path, self.host
        if re.search(r"/net/[^/]+/mtu$", path):
            yield guards.at_least(
                self, 576, "the interface would lose its addresses, or its packets"
            )
        elif re.search(r"/net/[^/]+/tx_queue_len$", path) and "/virtual/" not in path:
            yield guards.at_least(self, 1, "pfifo_fast would drop every packet")
        elif re.search(r"/scsi_disk/[^/]+/cache_type$", path):
            what = "the kernel would stop flushing the disk's cache, which stays on"
            temporary = ("temporary write through", "temporary none")
            yield guards.never(self, temporary.__contains__, what, "leave out `temporary`")
        elif path == "/sys/module/nf_conntrack/parameters/hashsize":
            yield from guards.against_kube_proxy(host, self)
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

    def roundings(self, asked: str) -> Collection[str]:
        if self.kind is forms.BYTES and is_integer(asked):
            huge = re.search(r"/hugetlb\.([0-9]+[KMG]B)\.[^/]+$", self.path)
            page = units.parse(huge[1], units.BYTES, self.host) if huge else self.host.page_size
            return [str(int(asked) // page * page)]
        return super().roundings(asked)

    def took(self, before: str | None, asked: str, found: str) -> bool:
        # With no rule to go by, a text that has changed is the kernel's answer.
        is_exact = self.is_exact or (isinstance(self.kind, forms.Form) and self.kind.is_exact)
        return super().took(before, asked, found) or (found != before and not is_exact)


class Cpuset(SysfsKnob):
    """A cgroup's CPUs or nodes. Empty means its parent's, and is refused while it has tasks."""

    def _everything(self) -> str:
        what = "cpu" if self.path.endswith("cpus") else "node"
        return self.host.read_or(f"/sys/devices/system/{what}/possible", "0")

    def write(self, value: str) -> None:
        try:
            super().write(value)
        except OSError as error:
            if value or error.errno != errno.ENOSPC:
                raise
            super().write(self._everything())

    def stand_ins(self, original: str) -> Collection[str]:
        return () if original else [self._everything()]

    def why_one_way(self, before: str, after: str) -> str:
        if before or "populated 1" not in self.host.read_or(f"{self.folder}/cgroup.events"):
            return ""
        return "the kernel does not empty it again while the cgroup has tasks; [unit] can set it"
