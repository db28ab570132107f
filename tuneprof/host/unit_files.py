"""systemd's unit files and cgroups, read directly: that needs neither root nor D-Bus."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tuneprof.host.base import Host, drop_ins_in_order
from tuneprof.tuples import NamedTuple

FOLDERS = (
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
)
CGROUPS = "/sys/fs/cgroup"
# The services without which nobody can reach the host.
VITAL = (
    r"(sshd?|dbus|dbus-broker|NetworkManager|networking|(serial-)?getty"
    r"|systemd-(logind|journald|udevd|networkd))(@.*)?\.(service|socket)"
)
UNIT_NAME = r"[A-Za-z0-9_][A-Za-z0-9:_.\\@-]{0,240}"
OWN_FILE = "zz-tuneprof"
_ASSIGNMENT = r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t\r]*$"


class Assignment(NamedTuple):
    directive: str
    value: str
    path: str


def _entries(host: Host) -> dict[str, list[str]]:
    """List the folders that hold each name, the strongest first."""
    entries: dict[str, list[str]] = {}
    for folder in FOLDERS:
        for name in host.names_in(folder):
            entries.setdefault(name, []).append(folder)
    return entries


def installed(host: Host) -> dict[str, str]:
    """Give the file of each service, by name."""
    entries = host.once(_entries).items()
    return {name: f"{tops[0]}/{name}" for name, tops in entries if name.endswith(".service")}


def with_drop_ins(host: Host) -> list[str]:
    return [name.removesuffix(".d") for name in host.once(_entries) if name.endswith(".service.d")]


def with_files(host: Host) -> list[str]:
    """List the services, scopes and slices that have a file or a drop-in."""
    names = dict.fromkeys(name.removesuffix(".d") for name in host.once(_entries))
    return [name for name in names if name.endswith((".service", ".scope", ".slice"))]


def enabled(host: Host) -> list[str]:
    """List the units that others pull in through links, a generator's included."""
    return [
        unit
        for name, tops in host.once(_entries).items()
        if name.endswith((".wants", ".requires"))
        for top in tops
        for unit in host.names_in(f"{top}/{name}")
    ]


def template_of(unit: str) -> str:
    return re.sub(r"@.*\.service$", "@.service", unit)


def is_template(unit: str) -> bool:
    return unit.endswith("@.service")


def instances(host: Host) -> dict[str, list[str]]:
    """List each template's instances that have a file or a drop-in of their own."""
    by_template: dict[str, list[str]] = {}
    for name in dict.fromkeys((*host.once(installed), *host.once(with_drop_ins))):
        if name != template_of(name) and (unit := real_name(host, name)):
            by_template.setdefault(template_of(unit), []).append(unit)
    return by_template


def _as_instance(name: str, unit: str) -> str:
    """Fill in `name`, if it is a template, with the instance of `unit`."""
    return name.replace("@.service", "@" + unit.partition("@")[2]) if "@" in unit else name


def real_name(host: Host, unit: str) -> str | None:
    """Give what an alias stands for, or None if there is no such service."""
    files = host.once(installed)
    path = files.get(unit) or files.get(template_of(unit))
    if path is None:
        return None
    target = path if host.link_target(path) is None else host.resolve(path)
    name = target.rpartition("/")[2]
    return _as_instance(name, unit) if name in files and ("@" in name) == ("@" in unit) else unit


def _aliases(host: Host) -> dict[str, list[str]]:
    aliases: dict[str, list[str]] = {}
    for name in host.once(installed):
        if (unit := real_name(host, name)) and unit != name:
            aliases.setdefault(unit, []).append(name)
    return aliases


def _owners(name: str) -> list[str]:
    """List whose drop-ins it gets: `a-b@c.service`, `a-b@.service`, then `a-.service`."""
    stem, _, kind = name.rpartition(".")
    prefix, at, instance = stem.partition("@")
    owners = [name, template_of(name)]
    for dash in reversed(list(re.finditer("(?<=.)-(?=.)", prefix))):
        start = prefix[: dash.end()]
        owners += [f"{start}.{kind}", f"{start}{at}{instance}.{kind}", f"{start}{at}.{kind}"]
    return list(dict.fromkeys(owners))


def paths_of(host: Host, unit: str) -> list[str]:
    """List a service's or a slice's file, or "", and then its drop-ins in the order of reading.

    This is the search of systemd.unit(5), for where systemd cannot be asked.
    """
    entries, aliases, template = host.once(_entries), host.once(_aliases), template_of(unit)
    others = (*aliases.get(unit, ()), *aliases.get(template, ()))
    drop_ins: list[str] = []
    names = [unit, *(_as_instance(alias, unit) for alias in others)]
    for owners in (*map(_owners, names), [unit.rpartition(".")[2]]):
        present = [(top, owner) for owner in owners for top in entries.get(f"{owner}.d", ())]
        for top, owner in sorted(present, key=lambda pair: FOLDERS.index(pair[0])):
            for name in host.names_in(f"{top}/{owner}.d"):
                if name.endswith(".conf") and not name.startswith("."):
                    drop_ins.append(f"{top}/{owner}.d/{name}")
    main = (f"{entries[name][0]}/{name}" for name in (unit, template) if name in entries)
    return [next(main, ""), *drop_ins_in_order(drop_ins)]


def drop_in_of(unit: str) -> str:
    # An instance's drop-in would hide its template's, if they had one name.
    ending = ".conf" if unit == template_of(unit) else ".instance.conf"
    return f"/etc/systemd/system/{unit}.d/{OWN_FILE}{ending}"


def is_own(path: str) -> bool:
    return path.endswith((f"/{OWN_FILE}.conf", f"/{OWN_FILE}.instance.conf"))


def assignments(text: str) -> dict[str, str]:
    return dict(re.findall(_ASSIGNMENT, text, re.MULTILINE))


def read(host: Host, paths: Iterable[str]) -> list[Assignment]:
    """List every assignment of these files, in order."""
    return [
        Assignment(directive, value, path)
        for path in filter(None, paths)
        for directive, value in re.findall(_ASSIGNMENT, settings_in(host.read_or(path)), re.M)
    ]


def settings_in(text: str) -> str:
    """Drop comments, and the sections in which systemd ignores what concerns tuneprof."""
    text = re.sub(r"(?m)^[ \t]*[#;].*\n?", "", text)
    sections = re.split(r"(?m)^[ \t]*(?=\[)", re.sub(r"\\\r?\n", " ", text))
    return "".join(part for part in sections if not re.match(r"\[(Unit|Install|X-)", part))


def since_reset(lines: Iterable[Assignment], directive: str) -> list[Assignment]:
    """List the lines that set this directive. An empty one cancels those before it."""
    kept: list[Assignment] = []
    for line in lines:
        if line.directive == directive and line.value:
            kept.append(line)
        elif line.directive == directive:
            kept.clear()
    return kept


def foreign_lines(host: Host, paths: Iterable[str], directive: str) -> list[Assignment]:
    return since_reset(read(host, (path for path in paths if not is_own(path))), directive)


def lines_of(host: Host, unit: str, directive: str) -> list[Assignment]:
    """List the lines that set a unit's directive, apart from tuneprof's."""
    return foreign_lines(host, paths_of(host, unit), directive)


def is_unified(host: Host) -> bool:
    return host.exists(f"{CGROUPS}/cgroup.controllers")


def running(host: Host) -> list[str]:
    """List the cgroup of each service of the system's."""
    slices = [CGROUPS if is_unified(host) else f"{CGROUPS}/systemd"]
    cgroups = []
    for parent in slices:  # grows
        for name in host.names_in(parent):
            if name.endswith(".slice") and name != "user.slice":
                slices.append(f"{parent}/{name}")
            elif name.endswith(".service"):
                cgroups.append(f"{parent}/{name}")
    return cgroups


def cgroups_of(host: Host, unit: str) -> list[str]:
    """List the cgroup of each running instance of a service, or that of an active slice."""
    if unit.endswith(".slice"):
        return list(filter(host.exists, cgroups_down_to(unit)[-1:]))
    named = ((cgroup, cgroup.rpartition("/")[2]) for cgroup in running(host))
    return [cgroup for cgroup, name in named if unit in (name, template_of(name))]


def cgroups_down_to(name: str) -> list[str]:
    """List the cgroups of a slice and those above, outermost first. `a-b.slice` is in `a.slice`."""
    if not re.fullmatch(r"[^-/%][^/%]*\.slice", name):
        return []
    parts = name.removesuffix(".slice").split("-")
    names = [f"{'-'.join(parts[: depth + 1])}.slice" for depth in range(len(parts))]
    return ["/".join((CGROUPS, *names[: depth + 1])) for depth in range(len(names))]


def configured_slice(host: Host, unit: str) -> str:
    """Name the slice in which a service would start."""
    prefix, is_instance, instance = unit.rpartition(".")[0].partition("@")
    if lines := lines_of(host, unit, "Slice"):
        return lines[-1].value.replace("%i", instance or "%i")
    return "system-" + prefix.replace("-", r"\x2d") + ".slice" if is_instance else "system.slice"


def slices_above(host: Host, unit: str) -> list[str]:
    """List the cgroups of the slices that a service or a slice is in, the outermost first."""
    if unit.endswith(".slice"):
        return cgroups_down_to(unit)[:-1]
    names = [cgroup.split("/")[-2] for cgroup in cgroups_of(host, unit)]
    names = names or [configured_slice(host, unit)]
    return [cgroup for name in dict.fromkeys(names) for cgroup in cgroups_down_to(name)]


def processes_in(host: Host, cgroup: str) -> Iterator[str]:
    """Yield the /proc folder of each process in the cgroup, or below it."""
    for path in host.walk(cgroup):
        if path.endswith("/cgroup.procs"):
            yield from (f"/proc/{pid}" for pid in host.read_or(path).split())


def main_process(host: Host, cgroup: str) -> str | None:
    """Find the /proc folder of the oldest process in the cgroup."""
    started = {
        process: stat.started
        for process in processes_in(host, cgroup)
        if (stat := host.stat_of(process))
    }
    return min(started, key=started.__getitem__, default=None)


def covered(host: Host, unit: str) -> list[str]:
    """List the service, or the template and its instances that have files of their own."""
    return [unit, *host.once(instances).get(unit, ())]
