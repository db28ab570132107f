"""The host's sysctl.d files, read as systemd-sysctl and `sysctl --system` read them."""

from tuneprof.plugin import Entry, Host, ProfileError, Source, decode

FOLDERS = (
    "/etc/sysctl.d",
    "/run/sysctl.d",
    "/usr/local/lib/sysctl.d",
    "/usr/lib/sysctl.d",
    "/lib/sysctl.d",
)
MAIN_FILE = "/etc/sysctl.conf"


def in_order(host: Host) -> list[str]:
    """By file name; a name in an earlier folder hides the same name in a later one."""
    by_name: dict[str, str] = {}
    for folder in FOLDERS:
        for name in host.names_in(folder):
            if name.endswith(".conf"):
                by_name.setdefault(name, f"{folder}/{name}")
    paths = [by_name[name] for name in sorted(by_name)]
    is_linked_in = any(host.resolve(path) == MAIN_FILE for path in paths if path.startswith("/etc"))
    return paths if is_linked_in else [*paths, MAIN_FILE]


def entries(text: str, path: str) -> list[Entry]:
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        key, has_value, value = (part.strip() for part in line.partition("="))
        if key and key[0] not in "#;" and has_value:
            found.append(Entry(key.removeprefix("-"), value, Source(path, number)))
    return found


def read_entries(host: Host, path: str) -> list[Entry]:
    try:
        return entries(decode(host.read(path).encode(errors="surrogateescape"), path), path)
    except (OSError, ProfileError):  # someone else's broken file is no reason to stop
        return []
