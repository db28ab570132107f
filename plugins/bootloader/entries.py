"""Boot loader entries (BLS), and which of them belong to this system."""

from __future__ import annotations

import errno
import posixpath
import re

from tuneprof.plugin import Host
from tuneprof.plugins.bootloader.lines import options_of

FOLDERS = ("/boot/loader/entries", "/boot/efi/loader/entries", "/efi/loader/entries")
KERNEL_CMDLINE = "/etc/kernel/cmdline"
ON_PROBATION = "tuneprof-probation"  # what the name of the entry for one boot starts with
NAMES = ("/etc/machine-id", "/etc/kernel/entry-token")  # what this system's entries start with


def require_readable(host: Host, folder: str) -> None:
    if not host.is_privileged and not (host.mode(folder) or 0o004) & 0o004:
        raise PermissionError(errno.EACCES, f"only root may read {folder}")


def read(host: Host) -> dict[str, str]:
    """Read the text of each entry that boots Linux, by path, but for a probation's."""
    texts: dict[str, str] = {}
    for folder in dict.fromkeys(map(host.resolve, filter(host.exists, FOLDERS))):
        require_readable(host, folder)
        found = host.glob(f"{folder}/*.conf")
        texts |= {path: host.read(path) for path in found if f"/{ON_PROBATION}" not in path}
    return {path: text for path, text in texts.items() if options_of(text) or _field(text, "linux")}


def _field(text: str, key: str) -> str:
    line = re.search(rf"^[ \t]*{key}[ \t]+(\S+)", text, re.MULTILINE)
    return line[1] if line else ""


def _roots(text: str) -> set[str]:
    return set(re.findall(r"(?<!\S)root=(\S+)", text))


def is_rescue(path: str) -> bool:
    return "rescue" in posixpath.basename(path)


def own(host: Host, entries: dict[str, str]) -> list[str]:
    """List this system's entries, without boom's, which are named by a hash of their text."""
    names = tuple(filter(None, map(host.read_or, NAMES)))
    plain = {p: text for p, text in entries.items() if not re.search(r"(?m)^#OsIdentifier:", text)}
    named = [
        path
        for path, text in plain.items()
        if posixpath.basename(path).startswith(names) or _field(text, "machine-id") in names
    ]
    ours = [host.read_or("/proc/cmdline"), host.read_or(KERNEL_CMDLINE)]
    roots = _roots(" ".join([*ours, *(options_of(plain[path]) for path in named)]))
    # A root can be spelled in several ways, so it tells only if some entry spells it like ours.
    roots &= _roots(" ".join(map(options_of, plain.values())))

    def is_ours(path: str) -> bool:
        text = plain[path]
        root = _roots(options_of(text))
        if roots and root and not root & roots:
            return False
        other_id = re.match(r"[0-9a-f]{32}-(.*)\.conf", posixpath.basename(path))
        if names and (other_id or _field(text, "machine-id")):
            # A cloud image's first entry has the id of the machine that built it.
            version = _field(text, "version") or (other_id[1] if other_id else "")
            return bool(version) and host.exists(f"/lib/modules/{version}")
        return True

    return [path for path in plain if path in named or is_ours(path)]
