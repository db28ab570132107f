"""[sysctl]: any key under /proc/sys."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from tuneprof.plugin import (
    BadValueError,
    Collector,
    Entry,
    Findings,
    Host,
    Knob,
    Plugin,
    Problem,
    Section,
    Sections,
    Unsupported,
    Want,
    is_glob,
    matching,
    suggest,
    units,
    values_of,
)
from tuneprof.plugins.sysctl import catalogue, files
from tuneprof.plugins.sysctl.catalogue import EXCLUDE, FOLDER, key_of, path_of
from tuneprof.plugins.sysctl.knobs import SECRETS, Sysctl, guards_of
from tuneprof.plugins.sysctl.twins import TWINS, Twins

if TYPE_CHECKING:
    from tuneprof.plugin import Copier

# Linux 5.13 moved the scheduler's tunables here, and 6.6 renamed one.
_DEBUGFS = "/sys/kernel/debug/sched"
_SLICE_NAMES = ("base_slice_ns", "min_granularity_ns")
_MOVED = (
    *_SLICE_NAMES,
    "latency_ns",
    "wakeup_granularity_ns",
    "migration_cost_ns",
    "nr_migrate",
    "tunable_scaling",
)
Listings = dict[str, list[str]]
_UNREAD = (*SECRETS, "/stat_refresh")  # reading the last one acts


class SysctlPlugin(Plugin):
    name = "sysctl"
    help = "Kernel parameters under /proc/sys."
    free_keys = (
        "A key is any sysctl, written with dots or slashes, and may contain globs. With a "
        "`-` before it, it is no error if the host lacks the key. `exclude` lists keys that "
        "globs must not match."
    )

    @property
    def guarded(self) -> Mapping[str, str]:  # type: ignore[override]
        from tuneprof.plugins.sysctl.guards import RULES

        return RULES

    def wants(self, section: Section, out: Collector) -> None:
        entries = dict(section.entries)
        excluded = []
        if exclusion := entries.pop(EXCLUDE, None):
            with out.rejecting(exclusion):
                excluded = list(map(path_of, exclusion.words))
            if exclusion.unknown or not excluded:  # without it a glob would set too much
                entries = {k: e for k, e in entries.items() if not (exclusion.value and is_glob(k))}
        listings: Listings = {}
        _warn_of_spellings(entries.values(), out)
        for entry in entries.values():
            with out.rejecting(entry):
                self._want(entry, out, excluded, listings)

    def _want(
        self, entry: Entry, out: Collector, excluded: Collection[str], listings: Listings
    ) -> None:
        path = path_of(entry.key.removeprefix("-"))
        if is_glob(path):
            matches = self._matching(path, excluded, listings)
            for knob in matches:
                out.want(knob, entry, weak=True)
            if not matches and not entry.key.startswith("-"):
                out.matches_nothing(entry, "sysctl")
            return
        knob = self.registry.at_path(path)
        key = key_of(path)
        if isinstance(knob, Sysctl) and knob.mode is None:
            if not (entry.key.startswith("-") or out.stored):
                self._check_spelling(path, out.findings)
            if catalogue.lookup(key) is None:  # with no live value its type is unknown
                out.missing(key, entry, Unsupported(f"this kernel has no {key}"))
                return
        elif self.host.is_folder(path):
            raise BadValueError("this is a folder of sysctls", "add one of its keys")
        if units.is_octal(entry.value) and knob.kind.ordered:
            out.warn(entry, f"the kernel reads {entry.value} as octal, and so does tuneprof")
        if key.startswith(("net.", "kernel.", "fs.mqueue.")) and not out.stored:
            self._warn_of_pods(key, entry, out)
        # A ratio of 0 beside an amount is how `sysctl -a` prints the amount.
        out.want(knob, entry, weak=key in TWINS and entry.value in ("0", "0%"))

    def _warn_of_pods(self, key: str, entry: Entry, out: Collector) -> None:
        from tuneprof.plugin import kubelet
        from tuneprof.plugins.sysctl.on_a_node import misses_pods

        if kubelet.is_node(self.host) and misses_pods(key):
            message = f"{key} does not reach pods, which have namespaces of their own"
            hint = "give it to a pod under securityContext.sysctls"
            out.findings.warn(Problem(entry.source, message, hint, "not-for-pods"))

    def _matching(self, pattern: str, excluded: Collection[str], listings: Listings) -> list[Knob]:
        # Only files that can be both read and written: a glob must not set off an action.
        matches = self.host.glob(pattern, listings)
        paths = [p for p in matches if (self.host.mode(p) or 0) & 0o170600 == 0o100600]
        in_order = sorted(paths)
        dropped = {path for glob in excluded for path in matching(in_order, glob)}
        kept = (path for path in paths if path not in dropped)
        return list({knob.id: knob for knob in map(self.registry.at_path, kept)}.values())

    def _check_spelling(self, path: str, findings: Findings) -> None:
        """Raise unless there is an innocent reason for this host to lack the key."""
        key = key_of(path)
        if catalogue.lookup(key) or _is_among(key, catalogue.KERNEL_DEPENDENT):
            return
        if "transparent_hugepage" in key:
            raise BadValueError("this is not a sysctl", "put transparent_hugepages under [vm]")
        folder = path.rpartition("/")[0]
        if self.host.exists(folder):
            hint = findings.suggest("sysctl", key, self._known_beside(folder), 0.75)
            hint = hint or next((f"did you mean {other}?" for other in self._ending_like(key)), "")
            raise BadValueError(
                "this host has no such sysctl", hint or "a - before it makes it optional"
            )
        parts = path.split("/")[3:]
        for depth in (1, 2):
            top = "/".join(parts[:depth])
            if not self.host.exists(f"{FOLDER}/{top}"):
                if top in catalogue.OPTIONAL_FOLDERS:
                    return
                # Below the top, the search decides whether it is an error, and so is never skipped.
                searches = depth > 1 or findings.may_search("folder of sysctls")
                hint = suggest(key, self.host.once(_every_key), 0.85) if searches else ""
                if hint or depth == 1:
                    raise BadValueError("this host has no such sysctl", hint)
                return

    def _known_beside(self, folder: str) -> Iterator[str]:
        yield from (key_of(f"{folder}/{name}") for name in self.host.names_in(folder))
        yield from catalogue.CATALOGUE

    def _ending_like(self, key: str) -> list[str]:
        return self.host.once(_by_last_part).get(key.rpartition(".")[2], [])

    def at_path(self, path: str) -> Knob:
        key = key_of(path)
        if key in TWINS:
            return Twins(self.host, key)
        if key in catalogue.SAME_AS:
            knob = self.registry.at_path(path_of(catalogue.SAME_AS[key]))
            knob.name = key
            return knob
        if key.removeprefix("kernel.sched_") in _MOVED and not self.host.exists(path):
            return self._moved(key)
        original = self.registry.original_of(f"sysctl:{key}")
        return Sysctl(self.host, path, self.registry.at_path, original)

    def _moved(self, key: str) -> Knob:
        name = key.removeprefix("kernel.sched_")
        if name in _SLICE_NAMES:
            name = next((n for n in _SLICE_NAMES if self.host.exists(f"{_DEBUGFS}/{n}")), name)
        knob = self.registry.at_path(f"{_DEBUGFS}/{name}")
        known = catalogue.lookup(key) or catalogue.Known(catalogue.NUMBER, "")
        knob.name, knob.kind, knob.help = key, known.kind, known.help
        knob.is_exact = knob.is_contained = True
        knob.guards = lambda: guards_of(self.host, knob, key)  # type: ignore[method-assign]
        return knob

    def knob(self, key: str) -> Knob:
        return self.registry.at_path(path_of(key))

    def knobs(self) -> Iterable[Knob]:
        paths = (path for path in self.host.walk(FOLDER) if not path.endswith(_UNREAD))
        return map(self.registry.at_path, paths)

    def named(self, pattern: str) -> list[Knob]:
        if ":" in pattern or pattern.startswith("/sys/") or not pattern.strip("/"):
            return []
        path = path_of(pattern)
        if is_glob(path):
            return self._matching(path, (), {})
        knob = self.registry.at_path(path)
        is_there = not isinstance(knob, Sysctl) or knob.mode is not None
        return [knob] if is_there and not self.host.is_folder(path) else []

    def rivals(self) -> list[Want]:
        globbed: list[Want] = []
        outright: list[Want] = []
        assignments, excluded = files.in_effect(self.host)
        literal = [path for path in excluded if not is_glob(path)]  # as systemd takes them
        listings: Listings = {}
        for file, entry in assignments:
            out = Collector(self.host, Findings())
            with contextlib.suppress(BadValueError):
                self._want(entry._replace(key="-" + entry.key), out, literal, listings)
            rank = (file.startswith(("/etc/", "/run/")),)
            for want in out.wants:
                (globbed if want.is_weak else outright).append(want._replace(rank=rank))
        return [*globbed, *outright]

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        return ("module", "net") if any("net" in key for key in keys) else ("module",)

    def capture(self, everything: bool) -> Sections:
        knobs = [
            knob
            for knob in self.knobs()
            if isinstance(knob, (Sysctl, Twins))
            and knob.name not in catalogue.SAME_AS
            and not _is_among(knob.name, catalogue.NOT_SETTINGS)
            and (everything or knob.name in catalogue.CATALOGUE)
        ]
        values = values_of({knob.name: knob for knob in sorted(knobs, key=lambda k: k.name)})
        for amount, ratio in set(TWINS.values()):
            if values.get(amount, "").endswith("%"):
                values[ratio] = values.pop(amount).removesuffix("%")
            else:
                values.pop(ratio, None)
        return {"sysctl": values}

    def snapshot(self, copier: Copier) -> None:
        for path in self.host.walk(FOLDER):
            if "/binfmt_misc/" not in path:
                copier.copy_one(path, withhold=path.endswith(_UNREAD))
        from tuneprof.plugins.sysctl import usage

        copier.copy(*usage.FILES)
        copier.copy(files.MAIN_FILE, *(f"{folder}/*.conf" for folder in files.FOLDERS))
        copier.copy(*(f"{_DEBUGFS}/{name}" for name in _MOVED))


def _every_key(host: Host) -> list[str]:
    return list(map(key_of, host.walk(FOLDER)))


def _by_last_part(host: Host) -> dict[str, list[str]]:
    keys: dict[str, list[str]] = {}
    for key in host.once(_every_key):
        keys.setdefault(key.rpartition(".")[2], []).append(key)
    return keys


def _is_among(key: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(key, glob) for glob in globs)


def _warn_of_spellings(entries: Iterable[Entry], out: Collector) -> None:
    """Warn of a key that a section has twice, as `vm.swappiness` and `vm/swappiness`."""
    last: dict[tuple[str, str], Entry] = {}
    for entry in sorted(entries, key=lambda entry: entry.source):
        try:
            key = entry.source.file, path_of(entry.key.removeprefix("-"))
        except BadValueError:  # it is rejected where it is used
            continue
        if earlier := last.get(key):
            lines = f"line {entry.source.line} replaces line {earlier.source.line}"
            out.warn(entry, f"this is another spelling of {earlier.key}, so {lines}")
        last[key] = entry


PLUGIN = SysctlPlugin
