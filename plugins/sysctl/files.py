"""The host's sysctl.d files, read as systemd-sysctl and `sysctl --system` read them."""

import contextlib

from tuneprof.plugin import BadValueError, Entry, Host, ProfileError, Source, decode
from tuneprof.plugins.sysctl.catalogue import EXCLUDE, path_of

FOLDERS = (
    "/etc/sysctl.d",
    "/run/sysctl.d",
    "/usr/local/lib/sysctl.d",
    "/usr/lib/sysctl.d",
    "/lib/sysctl.d",
)
MAIN_FILE = "/etc/sysctl.conf"


def at_boot(host: Host) -> list[str]:
    """List what systemd-sysctl reads, which has the main file only where a link leads to it."""
    return host.drop_ins(FOLDERS, "[!.]*.conf")


def in_order(host: Host) -> list[str]:
    """List what `sysctl --system` and TuneD read."""
    paths = at_boot(host)
    is_linked_in = any(host.resolve(path) == MAIN_FILE for path in paths if path.startswith("/etc"))
    return paths if is_linked_in else [*paths, MAIN_FILE]


def entries(text: str, path: str) -> list[Entry]:
    """Parse a file. A bare `-key`, which keeps globs off it, becomes an entry named `exclude`."""
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        key, has_value, value = (part.strip() for part in line.partition("="))
        if key and key[0] not in "#;" and has_value:
            lines.append(Entry(key.removeprefix("-"), value, Source(path, number)))
        elif key.startswith("-"):
            lines.append(Entry(EXCLUDE, key[1:].strip(), Source(path, number)))
    return lines


def in_effect(host: Host) -> tuple[list[tuple[str, Entry]], set[str]]:
    """Give the assignments that count, each with its file, and the paths that globs pass over."""
    last: dict[str, tuple[str, Entry]] = {}
    for file in in_order(host):
        try:
            lines = entries(decode(host.read_bytes(file), file), file)
        except (OSError, ProfileError):  # someone else's broken file is no reason to stop
            continue
        for entry in lines:
            with contextlib.suppress(BadValueError):
                path = path_of(entry.value if entry.key == EXCLUDE else entry.key)
                last.pop(path, None)
                last[path] = file, entry
    excluded = {path for path, (_, entry) in last.items() if entry.key == EXCLUDE}
    return [line for path, line in last.items() if path not in excluded], excluded
