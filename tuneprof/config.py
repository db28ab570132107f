"""/etc/tuneprof/tuneprof.conf."""

from typing import Any, NamedTuple

from tuneprof import units
from tuneprof.errors import BadValueError, Problem, quoted, suggest_or_list
from tuneprof.host import Host
from tuneprof.profile import syntax, text
from tuneprof.profile.library import BUILT_IN, DEFAULT_FOLDERS
from tuneprof.profile.model import Findings
from tuneprof.values import Choice, parse_boolean

PATH = "/etc/tuneprof/tuneprof.conf"


class Config(NamedTuple):
    profile_dirs: tuple[str, ...] = DEFAULT_FOLDERS
    sysctl_d: str = "loses"
    profiles: tuple[str, ...] = ()
    drift_interval: int = 300
    repair: bool = False
    metrics_file: str = ""


def _interval(value: str, host: Host) -> int:
    if (seconds := units.parse(value, units.SECONDS, host)) < 0:
        raise BadValueError("a time cannot be negative", "0 turns the drift watch off")
    return seconds


def _metrics_file(value: str, host: Host) -> str:
    if value and not (value.startswith("/") and value.endswith(".prom")):
        raise BadValueError("node_exporter needs an absolute path that ends in .prom")
    return value


def _folders(value: str, host: Host) -> tuple[str, ...]:
    folders = text.split_list(value)
    for folder in folders:
        if folder != BUILT_IN and not folder.startswith("/"):
            raise BadValueError(f"{quoted(folder)} is neither an absolute path nor {BUILT_IN}")
    return tuple(folder.rstrip("/") or "/" for folder in folders)


_READERS: dict[str, Any] = {
    "profile_dirs": _folders,
    "profiles": lambda value, host: tuple(" ".join(text.split_list(value)).split()),
    "drift_interval": _interval,
    "repair": lambda value, host: parse_boolean(value),
    "metrics_file": _metrics_file,
    "sysctl_d": Choice("loses", "wins").parse,
}


def load_config(host: Host) -> Config:
    if not host.exists(PATH):
        return Config()
    path = host.real(PATH)
    findings = Findings()
    values = {}
    for section in syntax.parse(text.read(path), path, findings):
        if section.name not in ("", "main"):
            findings.add(Problem(section.source, f"the config has no section [{section.name}]"))
        for entry in section.entries:
            try:
                if entry.key not in _READERS:
                    raise BadValueError(
                        "there is no such option", suggest_or_list(entry.key, list(_READERS))
                    )
                values[entry.key] = _READERS[entry.key](text.unquote(entry.value), host)
            except BadValueError as error:
                findings.add(error.at(entry.source, entry.key))
    findings.raise_errors()
    return Config(**values)
