"""Where the machine's files are for a tuneprof that runs in a container on it.

The container shares the machine's processes, network and IPC. It has the machine's root folder at
the path that TUNEPROF_NODE names, and the folders in `SHARED` at their own paths.
"""

import errno
import os

from tuneprof import paths

TOP = os.environ.get("TUNEPROF_NODE", "").rstrip("/")  # It is empty outside a container.
SHARED = ("/sys", "/run/udev", paths.STATE, paths.RUNTIME)
_MOST_LINKS = 40


class Chroot:
    """Follows links as in a chroot: absolute ones start at the top, and `..` stops there."""

    def __init__(self, top: str) -> None:
        self._top = top
        self._folders = {"": ""}

    def resolve(self, path: str) -> str:
        return self._follow(path.rstrip("/"), _MOST_LINKS) or "/"

    def _follow(self, path: str, links_left: int) -> str:
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = self._follow(folder, links_left)
        folder = self._folders[folder]
        if name in ("", "."):
            return folder
        if name == "..":
            return folder.rpartition("/")[0]
        try:
            target = os.readlink(f"{self._top}{folder}/{name}")
        except OSError:
            return f"{folder}/{name}"
        if not links_left:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
        return self._follow(target if target[0] == "/" else f"{folder}/{target}", links_left - 1)


def real(path: str, top: str = TOP) -> str:
    """Say where a path of the machine's is for this process."""
    if not top or f"{path}/".startswith(tuple(f"{each}/" for each in ("/proc", *SHARED))):
        return path
    return top + Chroot(top).resolve(path)
