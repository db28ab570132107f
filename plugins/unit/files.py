"""systemd's unit files and cgroups, read directly: that needs neither root nor D-Bus."""

from __future__ import annotations

import re

from tuneprof.plugin import Host

FOLDERS = (
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
)
MANAGER_FOLDERS = ("/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd")
_LIMITS = ("DefaultLimitMEMLOCK", "DefaultLimitNOFILE")
SHOW_LIMITS = ("systemctl", "show", *(f"-p{name}{end}" for name in _LIMITS for end in ("", "Soft")))
CGROUPS = "/sys/fs/cgroup"
# The services without which nobody can reach the host.
VITAL = (
    r"(sshd?|dbus|dbus-broker|NetworkManager|networking|(serial-)?getty"
    r"|systemd-(logind|journald|udevd|networkd))(@.*)?\.(service|socket)"
)
UNIT_NAME = r"[A-Za-z0-9_][A-Za-z0-9:_.\\@-]{0,240}"
OWN_FILE = "zz-tuneprof"


def installed(host: Host) -> dict[str, str]:
    """The file of each service, by name."""
    return {
        name: f"{folder}/{name}"
        for folder in reversed(FOLDERS)
        for name in host.names_in(folder)
        if name.endswith(".service")
    }


def template_of(unit: str) -> str:
    return re.sub(r"@.*\.service$", "@.service", unit)


def real_name(host: Host, unit: str) -> str | None:
    """What an alias stands for. None if there is no such service."""
    files = host.once(installed)
    path = files.get(unit) or files.get(template_of(unit))
    if path is None:
        return None
    target = host.resolve(path).rpartition("/")[2]
    return target if "@" not in unit and target.endswith(".service") else unit


def drop_in_of(unit: str) -> str:
    # An instance's drop-in would hide its template's, if they had one name.
    ending = ".conf" if unit == template_of(unit) else ".instance.conf"
    return f"/etc/systemd/system/{unit}.d/{OWN_FILE}{ending}"


def assignments(text: str) -> dict[str, str]:
    return dict(re.findall(r"^[ \t]*(\w+)[ \t]*=[ \t]*(.*?)[ \t\r]*$", text, re.MULTILINE))


def own_setting(host: Host, unit: str, directive: str) -> str:
    """What the service would have without tuneprof. Empty if nothing sets it."""
    files = host.once(installed)
    drop_ins = {
        name: f"{folder}/{owner}.d/{name}"
        for folder in reversed(FOLDERS)
        for owner in dict.fromkeys(("service", template_of(unit), unit))
        for name in host.names_in(f"{folder}/{owner}.d")
        if name.endswith(".conf") and not name.startswith(OWN_FILE)
    }
    paths = [
        files.get(unit) or files.get(template_of(unit), ""),
        *map(drop_ins.get, sorted(drop_ins)),
    ]
    found = assignments("\n".join(host.read_or(path) for path in paths if path))
    return found.get(directive) or _default(host, f"Default{directive}")


def _default(host: Host, directive: str) -> str:
    """From the manager's files, which a reload would take up, or else from the manager."""
    if text := host.once(_configured).get(directive):
        return text
    shown = host.once(_shown) if directive in _LIMITS else {}
    return f"{shown[directive + 'Soft']}:{shown[directive]}" if directive + "Soft" in shown else ""


def _configured(host: Host) -> dict[str, str]:
    main = [f"{top}/system.conf" for top in MANAGER_FOLDERS if host.exists(f"{top}/system.conf")]
    drop_ins = {
        path.rpartition("/")[2]: path
        for top in reversed(MANAGER_FOLDERS)
        for path in host.glob(f"{top}/system.conf.d/*.conf")
    }
    paths = [*main[:1], *(drop_ins[name] for name in sorted(drop_ins))]
    return assignments("\n".join(map(host.read_or, paths)))


def _shown(host: Host) -> dict[str, str]:
    """Its built-in defaults differ from version to version."""
    try:
        return assignments(host.query(SHOW_LIMITS))
    except OSError:
        return {}


def is_unified(host: Host) -> bool:
    return host.exists(f"{CGROUPS}/cgroup.controllers")


def cgroups_of(host: Host, unit: str) -> list[str]:
    """One for each running instance."""
    slices = [CGROUPS if is_unified(host) else f"{CGROUPS}/systemd"]
    found = []
    for parent in slices:  # grows
        for name in host.names_in(parent):
            if name.endswith(".slice") and name != "user.slice":
                slices.append(f"{parent}/{name}")
            elif unit in (name, template_of(name)):
                found.append(f"{parent}/{name}")
    return found


def main_process(host: Host, cgroup: str) -> str | None:
    """The /proc folder of the oldest process in the cgroup."""
    lists = (path for path in host.walk(cgroup) if path.endswith("/cgroup.procs"))
    started = {
        f"/proc/{pid}": stat.started
        for path in lists
        for pid in host.read_or(path).split()
        if (stat := host.stat_of(f"/proc/{pid}"))
    }
    return min(started, key=started.__getitem__, default=None)
