"""Writes a snapshot folder."""

import contextlib
import json
import os
import stat
from collections.abc import Callable, Collection, Sequence
from typing import Any

from tuneprof import __version__
from tuneprof.errors import BadValueError
from tuneprof.host import files, manifest
from tuneprof.host.base import Host
from tuneprof.host.manifest import Entry


class Copier:
    """Copies files from a host, with the links that lead to them. What is missing is skipped."""

    def __init__(self, host: Host, folder: str) -> None:
        self.host = host
        self.folder = folder
        self.file_count = 0
        self.unreadable: list[str] = []
        self.closed: list[str] = []  # the highest paths of what only root may read, once finished
        self._placed: dict[str, str] = {"": ""}
        self._udev: dict[str, dict[str, str]] = {}
        self._programs: dict[str, str] = {}
        self._entries: dict[str, Entry] = {}
        self.facts: dict[str, Any] = {}
        self.private_facts: dict[str, Any] = {"programs": {}}
        self.managed: Collection[str] = ()  # the ids of the settings that the layers manage

    def copy(self, *patterns: str) -> None:
        """Copy each file, link or (empty) folder that matches."""
        for pattern in patterns:
            for path in self.host.glob(pattern):
                self.copy_one(path)

    def copy_tree(self, *folders: str) -> None:
        for folder in folders:
            for path in self.host.walk(folder):
                self.copy_one(path)

    def copy_one(self, path: str, withhold: bool = False, keep: Callable[[str], str] = str) -> None:
        """Copy a file. `withhold` records only that it exists, and `keep` cuts its text down."""
        mode = self.host.mode(path)
        if mode is None:
            return
        path = self._place(path)
        copy = self.folder + path
        if os.path.lexists(copy):
            return
        if stat.S_ISDIR(mode):
            self._make_folder(path)
            return
        text = ""  # all that a device node or a write-only file leaves
        if stat.S_ISREG(mode) and mode & 0o444:
            try:
                if withhold:
                    raise PermissionError
                text = keep(self.host.read(path))
            except PermissionError:
                self.unreadable.append(path)
                mode = stat.S_IFREG
            except OSError:  # such as a queue setting that this device lacks
                return
        self._store(path, text, stat.S_IFREG | stat.S_IMODE(mode))

    def add(self, path: str, text: str, mode: int = 0o644) -> None:
        """Add a file that the host does not have."""
        folder, _, name = path.rpartition("/")
        folder = self._place(folder)
        self._make_folder(folder)
        self._store(f"{folder}/{name}", text, stat.S_IFREG | mode)

    def _store(self, path: str, text: str, mode: int) -> None:
        # Its owner can read every copy, or neither git nor tar could.
        is_open = mode & stat.S_IROTH or not text
        self._write(path, text, mode & 0o644 | 0o444 if is_open else 0o600)
        self._entries[path] = Entry(mode, len(files.encoded(text)))
        self.file_count += 1

    def _write(self, path: str, text: str, mode: int) -> None:
        descriptor = os.open(self.folder + path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with open(descriptor, "wb") as file:
            file.write(files.encoded(text))

    def _place(self, path: str) -> str:
        """Make the folders and links on the way to `path`; return where it really is."""
        if path not in self._placed:
            parent, _, name = path.rpartition("/")
            parent = self._place(parent)
            self._make_folder(parent)
            placed = f"{parent}/{name}"
            if self.host.link_target(placed) is not None:
                link, placed = placed, self._place(self.host.resolve(placed))
                if not os.path.lexists(self.folder + link):
                    # Relative, so that `cat` and `echo` in the snapshot stay inside it.
                    os.symlink(os.path.relpath(placed, parent or "/"), self.folder + link)
                    self._entries[link] = Entry(stat.S_IFLNK | 0o777)
            self._placed[path] = placed
        return self._placed[path]

    def _make_folder(self, path: str) -> None:
        """Make a folder that is no more open than the host's, or the files in it would be."""
        if not os.path.isdir(self.folder + path):
            mode = self.host.mode(path) or stat.S_IFDIR | 0o755
            os.mkdir(self.folder + path, 0o755 if _is_open(mode) else 0o700)
            self._entries[path] = Entry(mode)

    def keep_udev(self, subsystem: str, name: str) -> None:
        with contextlib.suppress(BadValueError):
            self._udev[f"{subsystem}/{name}"] = dict(self.host.udev_properties(subsystem, name))

    def keep_output(self, argv: Sequence[str], quotes: Sequence[str] = ()) -> None:
        """Keep a program's output, as private as the files, given by globs, that it `quotes`."""
        with contextlib.suppress(OSError):
            output = self.host.query(argv)
            paths = (path for pattern in quotes for path in self.host.glob(pattern))
            is_public = all(map(self.host.is_public, paths))
            (self._programs if is_public else self.private_facts["programs"])[" ".join(argv)] = (
                output
            )

    def finish(self) -> None:
        """Write the manifest. Until then, the folder is refused as a snapshot."""
        closed = set[str]()
        shown, private = dict[str, str](), dict[str, str]()
        for path, entry in sorted(self._entries.items()):
            if top := self._closed_above(path):
                closed.add(top)
                private[path] = str(entry)
            elif entry.size and not _is_open(entry.mode):
                closed.add(path)
                private[path], shown[path] = str(entry), str(Entry(entry.mode))
            else:
                shown[path] = str(entry)
        self.closed = sorted(closed)
        for path, text in manifest.for_git(self.closed).items():
            self._write(path, text, 0o644)
        facts = {
            "format": manifest.FORMAT,
            "tuneprof": __version__,
            "uname": list(self.host.uname),
            "page_size": self.host.page_size,
            "udev": self._udev,
            "programs": self._programs,
            **self.facts,
            "closed": self.closed,
            "entries": shown,
        }
        private_facts = {**self.private_facts, "entries": private}
        self._write(manifest.PRIVATE_FACTS_FILE, json.dumps(private_facts, indent=1), 0o600)
        self._write(manifest.FACTS_FILE, json.dumps(facts, indent=1) + "\n", 0o644)

    def _closed_above(self, path: str) -> str:
        """Find the highest folder on the way to `path` that others cannot look into."""
        above = files.down_to(path)[:-1]
        return next((top for top in above if not _is_open(self._entries[top].mode)), "")


def _is_open(mode: int) -> bool:
    needed = stat.S_IROTH | stat.S_IXOTH if stat.S_ISDIR(mode) else stat.S_IROTH
    return mode & needed == needed
