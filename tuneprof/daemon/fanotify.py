"""Hears of writes to kernel tunables, from fanotify(7)."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import re
import struct
from collections.abc import Iterator

from tuneprof.host import container
from tuneprof.tuples import NamedTuple

_CLOEXEC_AND_NONBLOCK = 0x3
_ADD, _REMOVE, _FILESYSTEM = 0x1, 0x2, 0x100
_MODIFY, _OVERFLOW, _ON_CHILD = 0x2, 0x4000, 0x08000000
_EVENT = struct.Struct("=I4xQii")  # length, mask, descriptor, pid
_AT_CWD = -100
_MOST_FOLDERS = 600  # Each takes a descriptor.
_PROC = f"{container.TOP}/proc"  # A container's own is another filesystem, with its own marks.
# Those with no folder in them, and the one whose opening would mount a filesystem.
_LEAF = r".*/proc/irq/[0-9]+|.*/proc/sys/net/\w+/(conf|neigh)/[^/]+"
_AUTOMOUNT = f"{_PROC}/sys/fs/binfmt_misc"
_TUNABLE = r"/proc/(sys|irq)/.*|/sys/.*"


class Write(NamedTuple):
    path: str
    pid: int


class Fanotify:
    def __init__(self) -> None:
        """Raises OSError if the kernel lacks fanotify, or refuses it."""
        libc = ctypes.CDLL(None, use_errno=True)
        self._set_mark = libc.fanotify_mark
        self._set_mark.argtypes = [
            ctypes.c_int,
            ctypes.c_uint,
            ctypes.c_uint64,
            ctypes.c_int,
            ctypes.c_char_p,
        ]
        self.descriptor: int = _checked(
            libc.fanotify_init(_CLOEXEC_AND_NONBLOCK, os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC)
        )
        self._held: dict[str, int] = {}
        self._has_all_of_proc = self.has_overflowed = False
        try:
            self._mark(_ADD | _FILESYSTEM, _AT_CWD, b"/sys")
            self.mark_folders()
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        for descriptor in (self.descriptor, *self._held.values()):
            os.close(descriptor)

    def _mark(self, flags: int, descriptor: int, path: bytes | None = None) -> None:
        mask = _MODIFY if flags & _FILESYSTEM else _MODIFY | _ON_CHILD
        _checked(self._set_mark(self.descriptor, flags, mask, descriptor, path))

    def mark_folders(self) -> None:
        """Marks each folder in /proc/sys and /proc/irq, or if there are too many, all of /proc.

        A mark on all of /proc wakes the daemon whenever a thread is named or a service starts.
        The kernel forgets a folder's mark with its dentry, so each is held open.
        """
        if self._has_all_of_proc:
            return
        folders = {*_folders(f"{_PROC}/sys"), *_folders(f"{_PROC}/irq")}
        if len(folders) > _MOST_FOLDERS:
            self._mark(_ADD | _FILESYSTEM, _AT_CWD, os.fsencode(_PROC))
            self._has_all_of_proc, folders = True, set()
        for path, descriptor in list(self._held.items()):
            with contextlib.suppress(OSError):
                if path in folders and os.path.samestat(os.stat(path), os.fstat(descriptor)):
                    continue
            with contextlib.suppress(OSError):
                self._mark(_REMOVE, descriptor)
            os.close(self._held.pop(path))
        for path in folders - self._held.keys():
            with contextlib.suppress(FileNotFoundError):
                self._held[path] = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
                self._mark(_ADD, self._held[path])

    def read(self, own: set[int], most: int) -> tuple[list[Write], bool]:
        """Returns the writes of pids other than `own`, and whether the queue is now empty."""
        writes: list[Write] = []
        for _ in range(most // 64):
            try:
                data = os.read(self.descriptor, 64 * _EVENT.size)
            except BlockingIOError:
                return writes, True
            except OSError:  # The file cannot be opened for reading, so its event is dropped.
                continue
            for _, mask, descriptor, pid in _EVENT.iter_unpack(data):
                self.has_overflowed |= bool(mask & _OVERFLOW)
                if descriptor >= 0:
                    if pid not in own and (path := _tunable_at(descriptor)):
                        writes.append(Write(path, pid))
                    os.close(descriptor)
        return writes, False


def _checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno() or errno.ENOSYS
        raise OSError(code, os.strerror(code))
    return result


def _tunable_at(descriptor: int) -> str:
    """Returns the file's path if it is a tunable, without the prefix that a chroot adds."""
    with contextlib.suppress(OSError):
        path = os.readlink(f"/proc/self/fd/{descriptor}")
        if not re.match(r"/proc/[0-9]", path) and (match := re.search(_TUNABLE, path)):
            return match[0]
    return ""


def _folders(top: str) -> Iterator[str]:
    try:
        with os.scandir(top) as entries:
            below = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return
    yield top
    for path in below:
        if re.fullmatch(_LEAF, path):
            yield path
        elif path != _AUTOMOUNT:
            yield from _folders(path)
