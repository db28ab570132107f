"""A folder that stands in for a machine. No program is run, and no path leads out of it."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tuneprof import paths
from tuneprof.errors import UsageError
from tuneprof.host import files
from tuneprof.host.base import KERNEL_TREES, LACKED, Host, ProgramError
from tuneprof.host.container import Chroot
from tuneprof.host.manifest import Manifest
from tuneprof.values import choice_marks

_MASK_FILES = ("smp_affinity", "/rps_cpus", "/xps_cpus", "/cpumask")


class SnapshotHost(Host):
    root: str
    runs_programs = has_name_service = False

    def __init__(self, root: str) -> None:
        super().__init__()
        self.root = os.path.realpath(root)
        if not root or not os.path.isdir(self.root):
            raise UsageError(
                f"--root {root} is not a folder", "make one with `tuneprof snapshot DIR`"
            )
        if self.root == "/" or any(
            os.path.ismount(f"{self.root}/{top}") for top in ("proc", "sys")
        ):
            raise UsageError(f"--root {root} holds a live /proc or /sys", "give it a snapshot")
        self._chroot = Chroot(self.root)
        self.manifest = Manifest(self.root)
        self._facts = self.manifest.facts
        # A command that has written here may have removed files, but none of the kernel's.
        self.manifest.require_whole(KERNEL_TREES if self.exists(paths.JOURNAL) else ("/",))

    def real(self, path: str) -> str:
        return self.root + self.resolve(path)

    def resolve(self, path: str) -> str:
        return self._chroot.resolve(path)

    def lacks(self, real: str) -> bool:
        return real.startswith(f"{self.root}/") and self.manifest.lacks(real[len(self.root) :])

    def lists(self, folder: str) -> bool:
        from tuneprof.host.mounts import LISTED_FOLDERS

        return folder in LISTED_FOLDERS or folder in self.manifest.listed

    def noted(self, table: str) -> Mapping[str, Any]:
        return dict(self._facts.get(table) or {})

    def mode(self, path: str) -> int | None:
        stored = super().mode(path)
        try:
            return (
                self.manifest.mode(self.resolve(path), stored) if self.manifest.entries else stored
            )
        except OSError:
            return None

    def _is_kept_back(self, path: str) -> bool:
        """Note each thing that is asked for and is not here, since a result may rest on it."""
        if not (self.manifest.lacking and self.lacks(self.real(path))):
            return False
        self.missed.add(path)
        return True

    def names_in(self, folder: str) -> list[str]:
        names = super().names_in(folder)
        if not self.manifest.entries:
            return names
        with contextlib.suppress(OSError):
            if self._is_kept_back(folder):
                return []
            names += self.manifest.unstored_in(self.resolve(folder))
        return sorted(set(names))

    def walk(self, folder: str) -> list[str]:
        stored, top = super().walk(folder), self.resolve(folder)
        closed = (path for path in sorted(self.manifest.lacking) if path.startswith(f"{top}/"))
        names = (folder + path[len(top) :] for path in closed if not self.is_folder(path))
        return list(dict.fromkeys([*stored, *names]))

    def read_bytes(self, path: str) -> bytes:
        if self._is_kept_back(path):
            raise PermissionError(errno.EACCES, LACKED)
        return super().read_bytes(path)

    def read(self, path: str) -> str:
        text = super().read(path)
        # The kernel holds even root to a tunable's mode; an ordinary file does not.
        if not text and not (self.mode(path) or 0) & stat.S_IRUSR:
            raise PermissionError(errno.EACCES, "It was unreadable when the snapshot was taken")
        return text

    def _write(self, path: str, text: str) -> None:
        if not self.resolve(path).startswith(KERNEL_TREES):
            raise PermissionError(errno.EPERM, f"{path} leads out of /proc/sys and /sys")
        mode = self.mode(path) or os.stat(self.real(path)).st_mode
        if not mode & stat.S_IWUSR or not stat.S_ISREG(mode):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if mode & stat.S_IRUSR:
            self._store(path, _with_selection(self.read(path), text))

    def mirror(self, path: str, text: str) -> None:
        if os.path.exists(self.real(path)) and self.resolve(path).startswith(KERNEL_TREES):
            self._store(path, text)

    def imitate(self, kernel: Callable[[], None]) -> None:
        kernel()

    def run_or_imitate(
        self, argv: Sequence[str], imitation: Callable[[], None], timeout: float = 30
    ) -> None:
        imitation()

    def why_not_run(self, what: str) -> str:
        return f"{what} is not run under --root"

    def _store(self, path: str, text: str) -> None:
        if path.endswith(_MASK_FILES):
            text = _as_wide_as(self.read(path), text)
        # By rename: a kill leaves no empty file, and a hard link's other name is untouched.
        real = self.real(path)
        files.replace(real, text + "\n", stat.S_IMODE(os.stat(real).st_mode), durable=False)

    def query(self, argv: Sequence[str], timeout: float = 30) -> str:
        output = self._facts.get("programs", {}).get(" ".join(argv))
        if not isinstance(output, str):
            raise ProgramError(f"the snapshot holds no answer from {argv[0]}")
        return output

    def udev_properties(self, subsystem: str, name: str) -> Mapping[str, str]:
        return dict(self._facts.get("udev", {}).get(f"{subsystem}/{name}", {}))

    @property
    def uname(self) -> Sequence[str]:
        names = ("ostype", "hostname", "osrelease", "version", "arch")
        return self._facts.get("uname") or [self.read_or(f"/proc/sys/kernel/{n}") for n in names]

    @property
    def page_size(self) -> int:
        return int(self._facts.get("page_size", 4096))


def _with_selection(old: str, new: str) -> str:
    """Keep the list in a file such as `always [madvise] never`, and move its marks."""
    if not (marks := choice_marks(old)):
        return new
    words = dict.fromkeys([*(word.strip(marks) for word in old.split()), new])
    return " ".join(word.join(marks) if word == new else word for word in words)


def _as_wide_as(old: str, mask: str) -> str:
    """Pad a CPU mask to the one width at which the kernel prints it."""
    digits = mask.replace(",", "").lstrip("0").zfill(len(old.strip().replace(",", "")) or 1)
    ends = range(len(digits), 0, -8)
    return ",".join(digits[max(end - 8, 0) : end] for end in reversed(ends))
