"""Tells which format a file has, and gives it to that format's reader."""

from __future__ import annotations

import re

from tuneprof.commands.inventory import jobs, multipath, shell, tables, udev
from tuneprof.commands.inventory.statement import LONGEST_LINE, Kind, Statement, logical_lines
from tuneprof.plugin import Host

SHEBANG = r"#!\s*\S*/(env\s+)?(ba|da|k|z)?sh\b"
_BY_PATH: tuple[tuple[str, Kind], ...] = (
    (r"\.rules$", "udev"),
    (r"\.service(\.d/[^/]+)?$", "unit"),
    (r"/sysctl\.d/[^/]+$|sysctl\.conf$", "sysctl.d"),
    (r"/tmpfiles\.d/[^/]+$", "tmpfiles.d"),
    (r"/limits\.d/[^/]+$|/limits\.conf$", "limits.d"),
    (r"/modprobe\.d/[^/]+$", "modprobe.d"),
    (r"/sysfs\.d/[^/]+$|/sysfs\.conf$", "sysfs.conf"),
    (r"/multipath\.conf$|/multipath/conf\.d/[^/]+$", "multipath.conf"),
    (r"/(rc|boot|after)\.local$", "rc.local"),
    (r"/cron\.d/[^/]+$|/crontab$|/spool/cron/", "cron"),
    (r"/default/grub(\.d/[^/]+)?$|/cmdline$", "cmdline"),
    (r"/(cpupower(-service\.conf)?|cpufrequtils)$", "cpupower"),
    (r"/irqbalance(\.env)?$", "irqbalance"),
)
_SYSCTL_TOPS = "abi|crypto|debug|dev|fs|kernel|net|sunrpc|user|vm|xen"
_BY_LINE: tuple[tuple[str, Kind], ...] = (
    (rf"-?\s*(/proc/sys)?/?({_SYSCTL_TOPS})[./][^\s=]+\s*=.*", "sysctl.d"),
    (f"(?:{udev.PAIR})+", "udev"),
    (tables.TMPFILES_LINE, "tmpfiles.d"),
    (tables.LIMITS_LINE, "limits.d"),
    (r"(options|blacklist|softdep) [\w-]+.*", "modprobe.d"),
    (r"(block|bus|class|devices|module|power)/\S+\s*=.*", "sysfs.conf"),
    (jobs.CRON_LINE, "cron"),
    (r"GRUB_\w+=.*", "cmdline"),
    (r"(sudo )?(\S*/)?(echo|printf|sysctl|blockdev|cpupower|ethtool|exit) .*", "rc.local"),
)


def kind_of(path: str, text: str) -> Kind | None:
    """Tell the format by the path, or else by half of the lines. A script is rc.local."""
    if re.match(SHEBANG, text):
        return "rc.local"
    if named := next((kind for pattern, kind in _BY_PATH if re.search(pattern, f"/{path}")), None):
        return named
    lines = [line[:LONGEST_LINE] for _, line in logical_lines(text, "#;", joins=True)][:500]
    if "[Service]" in lines:
        return "unit"
    if any(re.fullmatch(multipath.OPENING, line) for line in lines):
        return "multipath.conf"
    if text.startswith("#!") or any(re.fullmatch(r"\[[^\]]+\]", line) for line in lines):
        return None
    votes = ((sum(bool(re.fullmatch(p, line)) for line in lines), kind) for p, kind in _BY_LINE)
    most, kind = max(votes, key=lambda vote: vote[0])
    return kind if 2 * most >= len(lines) else None


def read(kind: Kind, text: str, path: str, host: Host) -> list[Statement]:
    if kind == "udev":
        return list(udev.read(text, path, host))
    if kind in ("rc.local", "init.d"):
        return shell.read(text, path, host, ["start"])
    if kind == "multipath.conf":
        return multipath.read(text, path, host)
    if kind == "cmdline":
        return tables.grub_defaults(text, path)
    if kind in ("unit", "cron"):
        return jobs.unit([(path, text)], host) if kind == "unit" else jobs.crontab(text, path, host)
    return tables.read(text, path, _LINE_BY_LINE[kind], joins=kind == "modprobe.d")


_LINE_BY_LINE = {
    "modprobe.d": tables.modprobe,
    "sysctl.d": tables.sysctl,
    "tmpfiles.d": tables.tmpfiles,
    "limits.d": tables.limit,
    "sysfs.conf": tables.sysfs_conf,
    "cpupower": tables.cpupower,
    "irqbalance": tables.irqbalance,
}
