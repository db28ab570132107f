"""Keys that the kernel has given up, or that stand in the wrong section."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from tuneprof.commands.lint.finding import Finding
from tuneprof.errors import BadValueError, suggest
from tuneprof.plugin import Entry, Section
from tuneprof.plugin.registry import Registry
from tuneprof.plugins.disk.options import OLD_SCHEDULERS
from tuneprof.plugins.sysctl import catalogue
from tuneprof.plugins.sysctl.catalogue import key_of, path_of
from tuneprof.profile.model import Profile

_REMOVE = "remove the line"
# By key: what became of it, and the fix.
_OBSOLETE = {
    "net.ipv4.tcp_tw_recycle": ("Linux 4.12 removed it", "use net.ipv4.tcp_tw_reuse"),
    "net.ipv4.tcp_low_latency": ("it has had no effect since Linux 4.14", _REMOVE),
    "net.ipv4.tcp_fack": ("it has had no effect since Linux 4.15", _REMOVE),
    "net.ipv4.tcp_adv_win_scale": ("it has had no effect since Linux 6.6", _REMOVE),
    "net.ipv4.ip_conntrack_max": ("it was renamed", "use net.netfilter.nf_conntrack_max"),
    "kernel.exec-shield": ("only old Red Hat kernels had it", _REMOVE),
    "kernel.sched_compat_yield": ("Linux 2.6.39 removed it", _REMOVE),
    "kernel.sched_migration_cost": ("it was renamed", "use kernel.sched_migration_cost_ns"),
    "kernel.sched_latency_ns": ("Linux 6.6 removed it", _REMOVE),
    "kernel.sched_wakeup_granularity_ns": ("Linux 6.6 removed it", _REMOVE),
    "kernel.sched_min_granularity_ns": ("Linux 6.6 renamed it", "use kernel.sched_base_slice_ns"),
    "vm.pagecache": ("only old Red Hat kernels had it", "use vm.swappiness"),
    "vm.bdflush": ("Linux 2.6 removed it", "use the dirty limits under [vm]"),
    "vm.nr_pdflush_threads": ("the kernel has no pdflush threads", _REMOVE),
    "vm.block_dump": ("Linux 5.14 removed it", _REMOVE),
    "vm.hugepages_treat_as_movable": ("Linux 4.16 removed it", _REMOVE),
    "vm.percpu_pagelist_fraction": (
        "Linux 5.14 replaced it",
        "use vm.percpu_pagelist_high_fraction",
    ),
    **dict.fromkeys(
        ("rr_min_io", "rr_min_io_rq", "rr_weight"),
        ("the kernel has ignored it since Linux 4.6", "use path_selector"),
    ),
}


def check(profile: Profile, registry: Registry) -> Iterator[Finding]:
    for section in profile.sections:
        for entry in section.entries.values() if section.type in registry else ():
            source = str(entry.source)
            if old := fate_if_obsolete(section, entry):
                yield Finding("warning", "obsolete", source, f"{entry.key}: {old[0]}", old[1])
            elif fix := _where_to_move(section, entry, registry):
                message = f"{entry.key} does not belong in [{section.name}]"
                yield Finding("warning", "misplaced", source, message, fix)
            elif section.inactive and not entry.lenient and _is_unknown(section, entry, registry):
                message = f"{entry.key}: [{section.type}] has no such option"
                names = (option.name for option in registry[section.type].options)
                fix = suggest(entry.key, names) or _REMOVE
                yield Finding("warning", "unknown", source, message, fix)


def _is_unknown(section: Section, entry: Entry, registry: Registry) -> bool:
    """No plugin reads a section that is for other hosts, where a typo would be an error."""
    plugin, key = registry[section.type], entry.key
    is_listed = any(fnmatchcase(key, glob) for glob in plugin.left_out)
    is_selector = any(key == option.name for option in plugin.selectors)
    return not (
        plugin.free_keys or plugin.option(key) or is_selector or is_listed or registry.is_hook(key)
    )


def _sysctl_name(key: str) -> str:
    try:
        return key_of(path_of(key.removeprefix("-")))
    except BadValueError:
        return key


def fate_if_obsolete(section: Section, entry: Entry) -> tuple[str, str] | None:
    if section.type == "disk" and entry.value in OLD_SCHEDULERS:
        return f"Linux 5.0 removed {entry.value}", f"write {OLD_SCHEDULERS[entry.value]}"
    if section.type == "bootloader" and "elevator=" in entry.value:
        return "Linux 5.0 removed the elevator argument", "set elevator under [disk]"
    prefix = "kernel." if section.type == "scheduler" else ""
    return _OBSOLETE.get(_sysctl_name(prefix + entry.key))


def _where_to_move(section: Section, entry: Entry, registry: Registry) -> str:
    """Say where to move the key, if it belongs in another section."""
    plugin, key = registry[section.type], entry.key.removeprefix("-")
    if plugin.option(key) or any(key == option.name for option in plugin.selectors):
        return ""
    if key.startswith("/sys/"):
        return "" if section.type == "sysfs" else "move it to [sysfs]"
    if section.type == "modules":
        return "move it to [sysctl]" if catalogue.lookup(key) else ""
    for name in (_sysctl_name(key), f"{section.type}.{key}"):
        is_sysctl = catalogue.lookup(name) or (
            "." in name and registry.host.exists("/proc/sys/" + name.replace(".", "/"))
        )
        if is_sysctl:
            return "" if section.type == "sysctl" else f"move it to [sysctl], as {name}"
    for other in registry.all():
        spellings = (key, key.removeprefix(f"{other.name}."), key.removeprefix("kernel.mm."))
        for name in dict.fromkeys(spellings):
            if other is not plugin and other.option(name):
                return f"move it to [{other.name}], as {name}"
    return ""
