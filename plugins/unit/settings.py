"""What a service would have without tuneprof."""

from __future__ import annotations

import shlex
from collections.abc import Iterable

from tuneprof.plugin import (
    BadValueError,
    Host,
    Option,
    drop_ins_in_order,
    service_manager,
    unit_files,
)
from tuneprof.plugins.unit.options import DEFAULTS, OPTIONS, PROTECTIONS

_PROPERTIES = (
    *("Id", "LoadState", "NeedDaemonReload", "FragmentPath", "DropInPaths"),
    *("LimitNOFILESoft", "LimitMEMLOCKSoft", *(option.path for option in OPTIONS)),
)


def own(host: Host, unit: str, option: Option) -> tuple[str, str]:
    """Give the service's soft and hard limit, or an option's only value twice."""
    loaded = host.once(Loaded)
    paths = loaded.paths(unit)
    shown = loaded.properties(unit)
    is_hidden = not (host.is_privileged or all(map(host.is_public, filter(host.exists, paths))))
    if is_hidden and option.path in shown:
        soft = shown.get(f"{option.path}Soft")
        texts = [f"{soft}:{shown[option.path]}" if soft else shown[option.path]]
    else:
        texts = [line.value for line in unit_files.foreign_lines(host, paths, option.path)]
    return _last_valid(host, option, texts) or _default(host, unit, option)


def _default(host: Host, unit: str, option: Option) -> tuple[str, str]:
    if option.path.startswith("Limit"):
        value = service_manager.default_limit(host, option.path)
    else:
        directive = f"Default{option.path}"
        if option in PROTECTIONS:  # the nearest slice that has a default gives it
            above = (cgroup.rpartition("/")[2] for cgroup in unit_files.slices_above(host, unit))
            lines = [line for name in above for line in unit_files.lines_of(host, name, directive)]
        else:
            lines = service_manager.configured(host, directive)
        value = _last_valid(host, option, (line.value for line in lines))
    parts = DEFAULTS[option.name].split(":")
    return value or (parts[0], parts[-1])


def _last_valid(host: Host, option: Option, texts: Iterable[str]) -> tuple[str, str] | None:
    # systemd passes over a line that it cannot parse.
    for text in reversed(list(texts)):
        if option.path.startswith("Limit"):
            if limit := service_manager.parse_limit(host, option.path, text):
                return limit
            continue
        try:
            value = option.kind.parse(text, host)
        except BadValueError:
            continue
        return value, value
    return None


class Loaded:
    """Services as systemd has loaded them. One question covers all that were announced."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._announced: set[str] = set()
        self._answers: dict[str, dict[str, str]] = {}

    def announce(self, unit: str) -> None:
        self._announced.add(unit)

    def properties(self, unit: str) -> dict[str, str]:
        """Ask systemd. A template, a snapshot and a service that needs a reload have none."""
        if unit not in self._answers:
            unasked = sorted({unit, *self._announced} - self._answers.keys())
            self._answers |= {name: {} for name in unasked}
            self._answers |= self._ask(
                [name for name in unasked if not unit_files.is_template(name)]
            )
        return self._answers[unit]

    def _ask(self, names: list[str]) -> dict[str, dict[str, str]]:
        if not (names and self._host.runs_systemd):
            return {}
        command = ["systemctl", "show", f"--property={','.join(_PROPERTIES)}", "--", *names]
        try:
            answers = map(unit_files.assignments, self._host.query(command).split("\n\n"))
        except OSError:
            return {}
        return {
            shown["Id"]: shown
            for shown in answers
            if (shown.get("LoadState"), shown.get("NeedDaemonReload")) == ("loaded", "no")
        }

    def paths(self, unit: str) -> list[str]:
        """List the service's files in order, with any that systemd has yet to notice."""
        fragment, *drop_ins = unit_files.paths_of(self._host, unit)
        shown = self.properties(unit)
        drop_ins += shlex.split(shown.get("DropInPaths", ""))
        return [shown.get("FragmentPath") or fragment, *drop_ins_in_order(reversed(drop_ins))]
