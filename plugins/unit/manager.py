"""What systemd itself says: its defaults, and the files that it has loaded for a service."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable

from tuneprof.plugin import BadValueError, Host, cpulist, units
from tuneprof.plugins.unit import files
from tuneprof.plugins.unit.files import SHOW_LIMITS, assignments
from tuneprof.plugins.unit.options import INFINITY, OPTIONS

AFFINITY_FILE = f"/etc/systemd/system.conf.d/{files.OWN_FILE}.conf"
_OTHER_LIMITS = "NPROC STACK CORE DATA AS FSIZE MSGQUEUE SIGPENDING RTPRIO".split()
SHOW_OTHER_LIMITS = (
    *("systemctl", "show"),
    *(f"-pDefaultLimit{name}{end}" for name in _OTHER_LIMITS for end in ("", "Soft")),
)
_COUNTED = ("LimitNOFILE", "LimitNPROC", "LimitSIGPENDING", "LimitRTPRIO")
_PROPERTIES = (
    *("Id", "LoadState", "NeedDaemonReload", "FragmentPath", "DropInPaths"),
    *("LimitNOFILESoft", "LimitMEMLOCKSoft", *(option.path for option in OPTIONS)),
)


def parse_limit(host: Host, directive: str, text: str) -> tuple[str, str] | None:
    """The soft and hard limit of `VALUE` or `SOFT:HARD`. None if systemd would ignore it."""
    form = r"[0-9]+" if directive in _COUNTED else r"[0-9.]+ ?[KMGTP]?"
    parts = text.split(":")
    if len(parts) > 2 or not all(re.fullmatch(f"{form}|{INFINITY}", part) for part in parts):
        return None
    try:
        limits = [p if p == INFINITY else str(units.parse(p, units.BYTES, host)) for p in parts]
    except BadValueError:
        return None
    return limits[0], limits[-1]


def _configuration(host: Host) -> list[files.Assignment]:
    main = [path for top in files.MANAGER_FOLDERS for path in host.glob(f"{top}/system.conf")]
    drop_ins = {
        path.rpartition("/")[2]: path
        for top in reversed(files.MANAGER_FOLDERS)
        for path in host.glob(f"{top}/system.conf.d/*.conf")
    }
    return files.read(host, [*main[:1], *(drop_ins[name] for name in sorted(drop_ins))])


def configured(host: Host, directive: str) -> list[files.Assignment]:
    """The lines of system.conf and its drop-ins, which the next reload takes up."""
    return files.since_reset(host.once(_configuration), directive)


def affinity(host: Host, with_own: bool = True) -> tuple[frozenset[int], str]:
    """The CPUs that its files give to all that it starts, and the last such file."""
    lines = (line for line in host.once(_configuration) if with_own or line.path != AFFINITY_FILE)
    return members(files.since_reset(lines, "CPUAffinity"))


def listed(text: str) -> frozenset[int]:
    """The CPUs or nodes of a file's value. Empty for what is no list, such as `numa`."""
    try:
        return cpulist.parse(text)
    except BadValueError:
        return frozenset()


def members(lines: Iterable[files.Assignment]) -> tuple[frozenset[int], str]:
    """The CPUs or nodes that these lines add up to, and the last one's file."""
    total: frozenset[int] = frozenset()
    path = ""
    for line in lines:
        total, path = total | listed(line.value), line.path
    return total, path


def default_limit(host: Host, directive: str) -> tuple[str, str] | None:
    """Soft and hard, for a service that sets none."""
    lines = reversed(configured(host, f"Default{directive}"))
    limits = (parse_limit(host, directive, line.value) for line in lines)
    return next(filter(None, limits), None) or running_default(host, directive)


def running_default(host: Host, directive: str) -> tuple[str, str] | None:
    """Its built-in defaults differ from version to version, so it is asked."""
    name, answers = f"Default{directive}", host.once(_default_answers)
    command = SHOW_LIMITS if f"-p{name}" in SHOW_LIMITS else SHOW_OTHER_LIMITS
    if command not in answers:
        try:
            answers[command] = assignments(host.query(command))
        except OSError:
            answers[command] = {}
    shown = answers[command]
    return parse_limit(host, directive, f"{shown.get(name + 'Soft')}:{shown.get(name)}")


def _default_answers(host: Host) -> dict[tuple[str, ...], dict[str, str]]:
    return {}


class Loaded:
    """Services as systemd has loaded them. One question covers all that were announced."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._announced: set[str] = set()
        self._answers: dict[str, dict[str, str]] = {}

    def announce(self, unit: str) -> None:
        self._announced.add(unit)

    def properties(self, unit: str) -> dict[str, str]:
        """Empty for a template, on a snapshot, and where the next reload would change them."""
        if unit not in self._answers:
            unasked = sorted({unit, *self._announced} - self._answers.keys())
            self._answers |= {name: {} for name in unasked}
            self._answers |= self._ask([name for name in unasked if not files.is_template(name)])
        return self._answers[unit]

    def _ask(self, names: list[str]) -> dict[str, dict[str, str]]:
        if not (names and self._host.runs_systemd):
            return {}
        command = ["systemctl", "show", f"--property={','.join(_PROPERTIES)}", "--", *names]
        try:
            answers = map(assignments, self._host.query(command).split("\n\n"))
        except OSError:
            return {}
        return {
            shown["Id"]: shown
            for shown in answers
            if (shown.get("LoadState"), shown.get("NeedDaemonReload")) == ("loaded", "no")
        }

    def paths(self, unit: str) -> list[str]:
        """Its files in order, with any that systemd has yet to notice."""
        fragment, *drop_ins = files.paths_of(self._host, unit)
        shown = self.properties(unit)
        drop_ins += shlex.split(shown.get("DropInPaths", ""))
        by_name = {path.rpartition("/")[2]: path for path in drop_ins}
        return [shown.get("FragmentPath") or fragment, *(by_name[n] for n in sorted(by_name))]
