"""Where each kind of file lies on a host, in the order that it is read, and whether it is used."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence

from tuneprof.commands.inventory import multipath
from tuneprof.commands.inventory.statement import Kind
from tuneprof.host import unit_files
from tuneprof.plugin import Host
from tuneprof.plugins.limits import pam
from tuneprof.plugins.limits.items import is_debian
from tuneprof.plugins.sysctl import files as sysctl_files
from tuneprof.tuples import NamedTuple

TOPS = ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib")
_PERIODS = ("hourly", "daily", "weekly", "monthly")


class Place(NamedTuple):
    path: str
    inactive: str = ""  # why nothing reads it
    unit: str = ""  # the service that acts on it
    is_script: bool = False
    is_timed: bool = False  # it acts from time to time, and not at boot


def _enabled_units(host: Host) -> set[str]:
    patterns = (f"{top}/systemd/system/*.{how}/*" for top in TOPS for how in ("wants", "requires"))
    names = (path.rpartition("/")[2] for pattern in patterns for path in host.glob(pattern))
    return {re.sub(r"(?<=@).*(?=\.)", "", name) for name in names}  # An instance uses its template.


def _timed_services(host: Host) -> set[str]:
    """List the services that an enabled timer or path unit starts."""
    services = set()
    for name in host.once(_enabled_units):
        if name.endswith((".timer", ".path")):
            lines = unit_files.read(host, unit_files.paths_of(host, name))
            named = [line.value for line in unit_files.since_reset(lines, "Unit")]
            services.add(unit_files.template_of([f"{name.rpartition('.')[0]}.service", *named][-1]))
    return services


def _started_scripts(host: Host) -> dict[str, str]:
    """Give the name of each enabled init script's link, by which they are ordered."""
    links = (link for top in ("/etc", "/etc/rc.d") for link in host.glob(f"{top}/rc[2-5S].d/S??*"))
    return {name[3:]: name for name in map(os.path.basename, links)}


def unless_enabled(host: Host, *units: str) -> str:
    enabled, scripts = host.once(_enabled_units), host.once(_started_scripts)
    if any(f"{unit}.service" in enabled or unit in scripts for unit in units):
        return ""
    return f"{units[0]}.service is not enabled"


def _native_services(host: Host) -> dict[str, str]:
    installed = host.once(unit_files.installed).items()
    return {name: path for name, path in installed if not re.match("/run/systemd/(gen|tran)", path)}


def _units(host: Host, only: str) -> Iterator[Place]:
    for unit, path in sorted(host.once(_native_services).items()):
        if only not in ("", unit) or unit.startswith(("tuneprof", "rc-local.")):
            continue
        if not host.resolve(path).endswith(f"/{unit}"):
            continue  # masked, or another name of a unit
        why = unless_enabled(host, unit.removesuffix(".service"))
        if unit in host.once(_timed_services):
            yield Place(path, "", unit, is_timed=True)
        else:
            yield Place(path, why and f"{why}, so it runs only if something starts it", unit)


def _init_scripts(host: Host) -> Iterator[Place]:
    """List the scripts that systemd wraps, which are those with no unit of their name."""
    started = host.once(_started_scripts)
    paths = [*host.glob("/etc/init.d/*"), *host.glob("/etc/rc.d/init.d/*")]
    for path in sorted(paths, key=lambda path: started.get(os.path.basename(path), "")):
        name = os.path.basename(path)
        unit = f"{name.removesuffix('.sh')}.service"
        if unit not in host.once(_native_services) and not name.endswith(".local"):
            why = "" if name in started else "no run level starts it"
            yield Place(path, why or _unless_executable(host, path), unit, is_script=True)


def unless_cron_reads(host: Host, path: str) -> str:
    """Debian's cron and run-parts pass over many names, which cronie runs."""
    folder, name = os.path.split(path)
    if re.fullmatch(r"[\w-]+", name, re.ASCII) or not host.once(is_debian):
        return ""
    is_of_cronie = not unless_enabled(host, "crond", "cronie")
    if (folder.endswith("/cron.d") and not is_of_cronie) or is_periodic(path):
        return "Debian's cron passes over a name with a dot, or another such sign"
    return ""


def is_periodic(path: str) -> bool:
    return os.path.dirname(path).endswith(tuple(f"/cron.{period}" for period in _PERIODS))


def _cron(host: Host) -> Iterator[Place]:
    stopped = unless_enabled(host, "cron", "crond", "cronie")
    tables = ("/etc/crontab", "/etc/cron.d/*", "/var/spool/cron/root", "/var/spool/cron/*/root")
    for pattern in (*tables, *(f"/etc/cron.{period}/*" for period in _PERIODS)):
        for path in host.glob(pattern):
            why = stopped or unless_cron_reads(host, path)
            if is_periodic(path):
                yield Place(path, why or _unless_executable(host, path), "", True, True)
            else:
                yield Place(path, why)


def _sysctl_files(host: Host) -> list[Place]:
    paths = sysctl_files.at_boot(host)
    if host.resolve(sysctl_files.MAIN_FILE) in map(host.resolve, paths):
        return list(map(Place, paths))
    why = "the boot does not read it, since no link in sysctl.d leads to it"
    return [Place(sysctl_files.MAIN_FILE, why), *map(Place, paths)]


def _unless_executable(host: Host, path: str) -> str:
    return "" if (host.mode(path) or 0) & 0o100 else "it is not executable"


def _of_kind(host: Host, kind: Kind) -> Sequence[Place]:
    if kind in ("modprobe.d", "tmpfiles.d"):
        return list(map(Place, host.drop_ins(TOPS, f"{kind}/[!.]*.conf")))
    if kind == "udev":
        return list(map(Place, host.drop_ins(TOPS, "udev/rules.d/[!.]*.rules")))
    if kind == "sysctl.d":
        return _sysctl_files(host)
    if kind == "limits.d":
        return list(map(Place, pam.files_in_order(host)))
    if kind == "multipath.conf":
        return list(map(Place, multipath.paths(host)))
    if kind == "init.d":
        return list(_init_scripts(host))
    if kind == "rc.local":
        paths = (
            "/etc/rc.local",
            "/etc/rc.d/rc.local",
            "/etc/init.d/boot.local",
            "/etc/init.d/after.local",
        )
        return [Place(path, _unless_executable(host, path), "rc-local.service") for path in paths]
    if kind == "cron":
        return list(_cron(host))
    patterns, units = _ELSEWHERE.get(kind, ((), ()))
    why, unit = (unless_enabled(host, *units), f"{units[0]}.service") if units else ("", "")
    return [Place(path, why, unit) for pattern in patterns for path in host.glob(pattern)]


_ELSEWHERE: dict[Kind, tuple[Sequence[str], Sequence[str]]] = {  # files, and their services
    "sysfs.conf": (("/etc/sysfs.conf", "/etc/sysfs.d/*.conf"), ["sysfsutils"]),
    "cpupower": (
        (
            "/etc/sysconfig/cpupower",
            "/etc/default/cpupower",
            "/etc/cpupower-service.conf",
            "/etc/default/cpufrequtils",
        ),
        ["cpupower", "cpufrequtils"],
    ),
    "irqbalance": (("/etc/default/irqbalance", "/etc/sysconfig/irqbalance"), ["irqbalance"]),
}


def places(host: Host, kind: Kind, unit: str = "") -> list[Place]:
    """List each file once, and none of tuneprof's own. `unit` limits the units to that one."""
    by_target: dict[str, Place] = {}
    for place in _units(host, unit) if kind == "unit" else _of_kind(host, kind):
        if os.path.isfile(host.real(place.path)) and "zz-tuneprof" not in place.path:
            by_target.setdefault(host.resolve(place.path), place)
    return list(by_target.values())
