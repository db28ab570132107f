"""What a snapshot holds, including what git would lose of it: modes and empty folders.

What only root could read is listed in a second file, which is closed as it is, and which git is
told to leave out with it. A copy without that part is whole too, and knows what it lacks.
"""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable
from typing import Any

from tuneprof.errors import UsageError, reason_of
from tuneprof.host import files
from tuneprof.tuples import NamedTuple

FACTS_FILE = "/tuneprof-snapshot.json"
PRIVATE_FACTS_FILE = "/tuneprof-snapshot-private.json"
FORMAT = 2
_TABLES = ("udev", "programs", "mounts", "entries")
_AGAIN = "copy all of it again, or take a new one"
_TAR_BLOCK = 512


class Entry(NamedTuple):
    mode: int  # on the host
    size: int = 0

    def __str__(self) -> str:
        return f"{self.mode:o} {self.size}"


class Manifest:
    def __init__(self, root: str) -> None:
        self.root = root
        facts = _read(root + FACTS_FILE)
        if facts is None:
            message = f"{root} lacks {FACTS_FILE[1:]}, so it is no snapshot, or was cut short"
            raise UsageError(message, f"{_AGAIN} with `tuneprof snapshot DIR`")
        private = _read(root + PRIVATE_FACTS_FILE, is_private=True) if "closed" in facts else None
        self.facts = facts
        try:
            if facts.get("format", 1) > FORMAT:
                raise UsageError(f"{root} was made by a newer tuneprof", "upgrade this one")
            for table in _TABLES:
                facts[table] = {**facts.get(table, {}), **(private or {}).get(table, {})}
            self.entries = {path: _entry(text) for path, text in facts["entries"].items()}
            self.listed = set(facts.get("listed", ()))
            self.lacking = set[str]() if private else set(facts.get("closed", ()))
        except (ValueError, TypeError, AttributeError) as error:
            raise UsageError(f"{root}{FACTS_FILE} is damaged: {error}", _AGAIN) from error
        self._unstored: dict[str, list[str]] = {}
        for path, entry in self.entries.items():
            if stat.S_ISDIR(entry.mode) or path in self.lacking:
                folder, _, name = path.rpartition("/")
                self._unstored.setdefault(folder or "/", []).append(name)

    def lacks(self, path: str) -> bool:
        """Is the path, or a folder above it, in the private part that this copy is without?"""
        while self.lacking and path and path not in self.lacking:
            path = path.rpartition("/")[0]
        return path in self.lacking

    def unstored_in(self, folder: str) -> list[str]:
        """List the names that the folder has, although the disk may not show them."""
        return self._unstored.get(folder, [])

    def mode(self, path: str, stored: int | None) -> int | None:
        """Give the mode that the host's file has, from that of its copy, if there is one."""
        entry = self.entries.get(path)
        if entry and (stored is not None or stat.S_ISDIR(entry.mode) or path in self.lacking):
            return entry.mode
        return stored

    def require_whole(self, among: tuple[str, ...]) -> None:
        """Refuse a copy that has lost one of the files or links whose paths start so."""
        lost = [
            f"{path[1:]} {why}"
            for path, entry in self.entries.items()
            if path.startswith(among) and not stat.S_ISDIR(entry.mode) and path not in self.lacking
            if (why := _damage(self.root + path, entry))
        ]
        if lost:
            others = f", and {len(lost) - 1:,} more are not whole" if lost[1:] else ""
            raise UsageError(f"the snapshot {self.root} is incomplete: {lost[0]}{others}", _AGAIN)


def _read(path: str, is_private: bool = False) -> dict[str, Any] | None:
    try:
        return dict(json.loads(files.read_bytes(path)))
    except OSError as error:
        is_closed = is_private and isinstance(error, PermissionError)
        if is_closed or isinstance(error, FileNotFoundError):
            return None
        raise UsageError(f"{path} is unreadable: {reason_of(error)}") from error
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} is damaged, or was cut short: {error}", _AGAIN) from error


def _entry(text: str) -> Entry:
    mode, size = text.split()
    return Entry(int(mode, 8), int(size))


def _damage(copy: str, entry: Entry) -> str:
    try:
        status = os.lstat(copy)
        if stat.S_IFMT(status.st_mode) != (
            stat.S_IFLNK if stat.S_ISLNK(entry.mode) else stat.S_IFREG
        ):
            return "is no longer a link" if stat.S_ISLNK(entry.mode) else "is no longer a file"
        # People may edit a value, which leaves whole lines. A cut archive leaves whole blocks.
        if status.st_size < entry.size and (
            status.st_size % _TAR_BLOCK == 0 or not files.read_bytes(copy).endswith(b"\n")
        ):
            return "was cut short"
    except FileNotFoundError:
        return "is missing"
    except (OSError, ValueError) as error:
        return f"cannot be read: {error}"
    return ""


def for_git(closed: Iterable[str]) -> dict[str, str]:
    """Give the files that make git take all but the closed paths, byte for byte."""
    patterns = (
        "".join(c if c.isalnum() or c in "/._-" else "?" if c < " " else f"\\{c}" for c in path)
        for path in (PRIVATE_FACTS_FILE, *closed)
    )
    ignore = [
        "# The snapshot needs every file, whatever the repository ignores elsewhere.",
        "!*",
        "# On the host, only root could read these.",
        *patterns,
    ]
    return {"/.gitignore": "\n".join(ignore) + "\n", "/.gitattributes": "* -text -filter -ident\n"}
