"""Reading and writing of files on this machine, without Python's buffering."""

from __future__ import annotations

import contextlib
import os
import stat
from itertools import accumulate

SELINUX_LABEL = "security.selinux"


def read_bytes(path: str, limit: int = 1 << 26) -> bytes:
    """Read at most a little over `limit` bytes, and never wait on a pipe or a device."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        chunks = []
        size = 0
        while size <= limit and (chunk := os.read(descriptor, 16384)):
            chunks.append(chunk)
            size += len(chunk)
        return b"".join(chunks)
    finally:
        os.close(descriptor)


def decoded(data: bytes) -> str:
    """Decode the text of the kernel or of a program, so that `encoded` gives the same bytes."""
    return data.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def read_text(path: str, limit: int = 1 << 26) -> str:
    return decoded(read_bytes(path, limit))


def read_attribute(path: str) -> bytes:
    """Read a kernel file that always comes whole in one read, as a block device's do."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def write_once(path: str, text: str, flags: int = 0) -> None:
    """Make one write call to a file that exists, because the kernel parses each call alone."""
    descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW | flags)
    try:
        os.write(descriptor, encoded(text))
    finally:
        os.close(descriptor)


def make_folders(path: str) -> None:
    """Make folders that all can read, whatever the umask, and that survive a power cut."""
    if not os.path.isdir(path):
        parent = os.path.dirname(path)
        make_folders(parent)
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)
            os.chmod(path, 0o755)
        sync_folder(parent)


def replace(path: str, text: str, mode: int = 0o644, durable: bool = True) -> None:
    """Replace a file atomically. If `durable`, that holds through a power cut too."""
    folder, name = os.path.split(path)
    make_folders(folder)
    scratch = f"{folder}/.{name}.tuneprof-new"
    with contextlib.suppress(FileNotFoundError):
        os.unlink(scratch)
    try:
        with open(scratch, "xb") as file:
            os.fchmod(file.fileno(), mode)
            # With its folder's label instead, the program that owns the file could not write it.
            with contextlib.suppress(OSError):
                os.setxattr(file.fileno(), SELINUX_LABEL, os.getxattr(path, SELINUX_LABEL))
            file.write(encoded(text))
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.rename(scratch, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(scratch)
        raise
    if durable:
        sync_folder(folder)


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
        sync_folder(os.path.dirname(path))


def sync_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def down_to(path: str) -> list[str]:
    """List /a and /a/b, for /a/b."""
    return list(accumulate(f"/{part}" for part in path.split("/") if part))


def _with_parents(path: str) -> list[str]:
    return [*reversed(down_to(path)), "/"]


def writable_by_others(path: str) -> str | None:
    """Find the file, or a folder above it, that someone besides root could change."""
    for part in _with_parents(os.path.abspath(path)) + _with_parents(os.path.realpath(path)):
        status = os.stat(part)
        group_may = status.st_mode & stat.S_IWGRP and status.st_gid != 0
        if status.st_uid != 0 or status.st_mode & stat.S_IWOTH or group_may:
            return part
    return None


def readable_by_all(path: str) -> bool:
    try:
        file, *folders = (os.stat(part).st_mode for part in _with_parents(os.path.realpath(path)))
        return bool(file & stat.S_IROTH) and all(mode & stat.S_IXOTH for mode in folders)
    except OSError:
        return False
