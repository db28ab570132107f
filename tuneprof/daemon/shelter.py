"""Keeps the daemon able to run while the host has no memory, or no mappings, to give."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from tuneprof.host import files

_OOM_SCORE = "/proc/self/oom_score_adj"
_MCL_CURRENT_AND_FUTURE = 3
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _GLIBC_DEFAULT = -1, -3, 128 << 10
_SPARE_HEAP = 4 << 20
_LEAST_AVAILABLE_KIB = 32 << 10


class Shelter:
    def __init__(self) -> None:
        self._libc: Any = None
        self._meminfo: int | None = None  # open while it is sheltered
        self._score = b"0"

    def enter(self) -> None:
        """Each part is tried alone: a container may forbid some, and the rest still help."""
        if self._meminfo is not None:
            return
        import ctypes

        self._libc = libc = ctypes.CDLL(None)
        self._meminfo = os.open("/proc/meminfo", os.O_RDONLY)
        with contextlib.suppress(OSError):
            self._score = files.read_bytes(_OOM_SCORE)
            files.write_once(_OOM_SCORE, "-1000")
        # Python and GLib fall back on this heap when they can map no more.
        self._keep_heap(4 * _SPARE_HEAP)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(ctypes.c_size_t(_SPARE_HEAP))))
        libc.mlockall(_MCL_CURRENT_AND_FUTURE)

    def leave(self) -> None:
        if self._meminfo is None:
            return
        os.close(self._meminfo)
        self._meminfo = None
        self._libc.munlockall()
        self._keep_heap(_GLIBC_DEFAULT)
        with contextlib.suppress(AttributeError):
            self._libc.malloc_trim(0)
        with contextlib.suppress(OSError):
            files.write_once(_OOM_SCORE, self._score.decode())

    def _keep_heap(self, size: int) -> None:
        with contextlib.suppress(AttributeError):  # only glibc has it
            self._libc.mallopt(_M_TRIM_THRESHOLD, size)
            self._libc.mallopt(_M_MMAP_THRESHOLD, size)

    def is_memory_short(self) -> bool:
        text = b"" if self._meminfo is None else os.pread(self._meminfo, 256, 0)
        available = text.partition(b"MemAvailable:")[2].split()[:1]
        return bool(available) and int(available[0]) < _LEAST_AVAILABLE_KIB
