"""What the live machine and a snapshot of one have in common."""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from tuneprof import cpulist
from tuneprof.errors import BadValueError
from tuneprof.host import files, process_stat

if TYPE_CHECKING:
    from tuneprof.host.threads import Thread

T = TypeVar("T")
PCI_ADDRESS = r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
KERNEL_TREES = ("/proc/sys/", "/sys/", "/proc/irq/")
LACKED = "only root could read it, and this copy of the snapshot is without it"
Notes = dict[str, str]


class ProgramError(OSError):
    """Another program failed, or took too long."""


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def matching(names: Sequence[str], glob: str) -> list[str]:
    """List the sorted names that match. Only those with the glob's plain start are tried."""
    start = glob[: min((glob.index(mark) for mark in "*?[" if mark in glob), default=len(glob))]
    if start and names:
        from bisect import bisect_left

        first = bisect_left(names, start)
        if start == glob:
            return [name for name in names[first : first + 1] if name == glob]
        names = names[first : bisect_left(names, start + "\U0010ffff")]
    return list(names) if glob == f"{start}*" else fnmatch.filter(names, glob)


def drop_ins_in_order(paths: Iterable[str]) -> list[str]:
    """Sort files by name, as their programs read them. A file hides later ones of its name."""
    by_name: dict[str, str] = {}
    for path in paths:
        by_name.setdefault(path.rpartition("/")[2], path)
    return [by_name[name] for name in sorted(by_name)]


def natural_order(name: str) -> list[Any]:
    """Give a key that sorts sd2 before sd10."""
    return [
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))
    ]


class Host:
    """Every path here is as the tuned machine spells it."""

    root: str | None = None
    runs_programs = True  # if not, nothing acts on the files that a plugin writes either
    has_name_service = True  # if not, only its files say which users it has

    def __init__(self) -> None:
        self._remembered: dict[Any, dict[Any, Any]] = {}
        self.device_notes = DeviceNotes()
        self.missed: set[str] = set()  # the paths that were asked for, and that a snapshot `lacks`
        self.progress: Callable[[str], None] = lambda message: None

    def real(self, path: str) -> str:
        """Say where `path` is on the machine that tuneprof runs on."""
        raise NotImplementedError

    def resolve(self, path: str) -> str:
        """Follow the symbolic links in a path."""
        raise NotImplementedError

    def real_profile(self, path: str) -> str:
        """As `real`, but keep the last names, which say what a profile is called."""
        top = os.path.dirname(path.partition("/tuned.conf")[0] if "/tuned.conf" in path else path)
        return self.real(top).rstrip("/") + path[len(top.rstrip("/")) :]

    def own_path(self, real: str) -> str:
        """Undo `real`. A path that is not this host's stays as it is."""
        return real[len(self.root) :] if self.root and real.startswith(f"{self.root}/") else real

    def lacks(self, real: str) -> bool:
        """Is this a file of root's, of which a copy of a snapshot has only the name?"""
        return False

    def lists(self, folder: str) -> bool:
        """Is a folder that is not seen in this one known not to be there?"""
        return True

    def noted(self, table: str) -> Mapping[str, Any]:
        """Give one of the tables of facts that a snapshot has."""
        return {}

    def run(
        self,
        argv: Sequence[str],
        timeout: float = 30,
        *,
        unconfined: bool = False,
        variables: Mapping[str, str] | None = None,
        folder: str = "/",
    ) -> str:
        """Run a program, without a shell, and return its output.

        `unconfined` takes it out of the daemon's sandbox, which has mounts of its own.
        """
        raise ProgramError(self.why_not_run(argv[0]))

    def query(self, argv: Sequence[str], timeout: float = 30) -> str:
        """Run a program that only reports. A snapshot replays its output."""
        return self.run(argv, timeout)

    def send(self, path: str, message: bytes) -> None:
        """Give a message, with this process's credentials, to a daemon's Unix socket."""
        raise NotImplementedError

    def wake_daemon(self) -> bool:
        """Tell the daemon that something has changed. False if there is none."""
        return False

    def tell_daemon(self, message: str) -> None:
        """Send the daemon one of the messages of `daemon_link`."""

    def watch_lacks(self) -> str | None:
        """Say what keeps the daemon from naming those who write settings."""
        return None

    def await_daemon(self, path: str, text: str) -> bool:
        """Wake the daemon, and wait until it has put this text in that file."""
        return self.wake_daemon()

    def run_once_booted(self, words: Sequence[str]) -> bool:
        """Have systemd run tuneprof with these words once this boot completes, if it has not."""
        return False

    def has_booted(self) -> bool:
        """Has multi-user.target been reached? Raises OSError."""
        return True

    def read_int32(self, path: str) -> int | None:
        """Read the binary number that a device gives, if it can be read."""
        return None

    def udev_properties(self, subsystem: str, name: str) -> Mapping[str, str]:
        raise NotImplementedError

    @property
    def uname(self) -> Sequence[str]:
        raise NotImplementedError

    @property
    def kernel_version(self) -> tuple[int, ...]:
        """The release, such as (6, 12), for behaviour that no file shows."""
        return tuple(map(int, re.findall(r"[0-9]+", self.uname[2])[:2]))

    @property
    def page_size(self) -> int:
        raise NotImplementedError

    @property
    def is_privileged(self) -> bool:
        return self.root is not None or os.geteuid() == 0

    def read(self, path: str) -> str:
        return files.decoded(self.read_bytes(path))

    def read_bytes(self, path: str) -> bytes:
        read = files.read_attribute if path.startswith("/sys/block/") else files.read_bytes
        return read(self.real(path))

    def read_start(self, path: str) -> str:
        """Read the first few lines of a file that is costly to read whole."""
        return files.read_text(self.real(path), 0)

    def read_or(self, path: str, default: str = "") -> str:
        """Read the file's trimmed text, for facts that a host may lack."""
        try:
            return self.read(path).strip()
        except OSError:
            return default

    def write(self, path: str, text: str) -> None:
        """Set a kernel tunable."""
        if not path.startswith(KERNEL_TREES) or "/../" in path:
            raise PermissionError(errno.EPERM, f"{path} is not a kernel tunable")
        self._write(path, text)

    def _write(self, path: str, text: str) -> None:
        raise NotImplementedError

    def mirror(self, path: str, text: str) -> None:
        """Say what the kernel does by itself after a write, so that a snapshot does it too."""

    def imitate(self, kernel: Callable[[], None]) -> None:
        """Give what the kernel does by itself to a host that has none, which then calls it."""

    def run_or_imitate(
        self, argv: Sequence[str], imitation: Callable[[], None], timeout: float = 30
    ) -> None:
        """Run a program unconfined. A host that runs none calls `imitation` in its place."""
        self.run(argv, timeout, unconfined=True)

    def why_not_run(self, what: str) -> str:
        """Say why this host runs no such program, if it does not."""
        return ""

    def settle(self, seconds: float, is_done: Callable[[], bool] = lambda: False) -> None:
        """Give the kernel's workers up to this long to finish what a write began."""

    def replace_file(self, path: str, text: str | None, mode: int = 0o644) -> None:
        """Atomically write one of tuneprof's own files, or remove it if `text` is None."""
        if text is None:
            files.remove(self.real(path))
        else:
            files.replace(self.real(path), text, mode)

    def rewrite_file(self, path: str, text: str, mode_at_most: int = 0o7777) -> None:
        """Atomically change a file that is not tuneprof's, keeping its mode and links to it."""
        real = self.real(self.resolve(path))
        files.replace(real, text, os.stat(real).st_mode & mode_at_most)

    def close_folder(self, folder: str) -> None:
        """Make one of tuneprof's own folders, so that not even its files' names are public."""
        files.make_folders(self.real(folder))
        os.chmod(self.real(folder), 0o700)

    def remove_if_empty(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(self.real(folder))

    @property
    def runs_systemd(self) -> bool:
        return self.root is None and self.exists("/run/systemd/system")

    def reload_systemd(self) -> None:
        """Make systemd read its files again, if it runs here."""
        if self.runs_systemd:
            self.run(["systemctl", "daemon-reload"], timeout=90)

    @property
    def is_early_in_boot(self) -> bool:
        return "TUNEPROF_EARLY" in os.environ  # the boot unit sets it

    def processes(self) -> list[str]:
        """List the folder in /proc of each process."""
        return [f"/proc/{name}" for name in self.names_in("/proc") if name.isdigit()]

    def is_running(self, program: str, pid_file: str) -> bool:
        pid = self.read_or(pid_file)
        return pid.isdigit() and self.read_or(f"/proc/{pid}/comm") == program

    def stat_of(self, process: str) -> process_stat.Stat | None:
        """Read `stat` in a process's folder in /proc, unless it has ended."""
        return process_stat.parse(self.read_or(f"{process}/stat"))

    def namespaces(self, process: str = "self") -> str:
        """Name the namespaces that give a process its own sysctls, if they can be seen."""
        links = (self.link_target(f"/proc/{process}/ns/{kind}") for kind in ("net", "ipc"))
        return " ".join(filter(None, links))

    def threads(self) -> list[Thread]:
        """List the machine's threads. A snapshot has none."""
        return []

    def place_thread(self, thread: Thread, attribute: str, value: str) -> None:
        """Set its `cpus` or `policy`, unless it has ended. Raises OSError."""
        raise NotImplementedError

    def local_text(self, path: str) -> str:
        """Read a file that a profile names: on the host, or else beside a profile that is not."""
        if self.lacks(self._local(path)):
            raise PermissionError(errno.EACCES, LACKED)
        return files.read_text(self._local(path))

    def is_public(self, path: str) -> bool:
        """May every user read that file?"""
        return files.readable_by_all(self._local(path))

    def _local(self, path: str) -> str:
        return self.real(path) if self.exists(path) else path

    def distrusts(self, *paths: str) -> str:
        """Say why root must not run what these files say, if it must not."""
        if self.root is not None or os.geteuid() != 0:
            return ""
        weak = next(filter(None, map(files.writable_by_others, filter(os.path.exists, paths))), "")
        return weak and f"others can write {weak}"

    def mode(self, path: str) -> int | None:
        try:
            return os.stat(self.real(path)).st_mode
        except OSError:
            return None

    def exists(self, path: str) -> bool:
        return self.mode(path) is not None

    def is_folder(self, path: str) -> bool:
        return (self.mode(path) or 0) & 0o170000 == 0o040000

    def names_in(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self.real(folder)))
        except OSError:
            return []

    def devices_in(self, folder: str) -> dict[str, Notes]:
        """List each name, with a place for the facts that last as long as the device."""
        return self.device_notes.of_each_in(self.real(folder))

    def link_target(self, path: str) -> str | None:
        folder, _, name = path.rpartition("/")
        try:
            return os.readlink(f"{self.real(folder or '/')}/{name}")
        except OSError:
            return None

    def glob(self, pattern: str, listings: dict[str, list[str]] | None = None) -> list[str]:
        """List the paths that match. With the same `listings`, globs list a folder only once."""
        listings = {} if listings is None else listings
        paths = [""]
        parts = pattern.strip("/").split("/")
        for part in parts:
            if is_glob(part):
                listings |= {f: self.names_in(f or "/") for f in paths if f not in listings}
                paths = [f"{f}/{name}" for f in paths for name in matching(listings[f], part)]
            else:
                paths = [f"{folder}/{part}" for folder in paths]
        return paths if is_glob(parts[-1]) else list(filter(self.exists, paths))

    def drop_ins(self, folders: Iterable[str], pattern: str) -> list[str]:
        """List the files that a program reads from these folders. An earlier folder's file wins."""
        return drop_ins_in_order(path for top in folders for path in self.glob(f"{top}/{pattern}"))

    def walk(self, folder: str) -> list[str]:
        """List every file below `folder`, not following links."""
        real = self.real(folder)
        return [
            f"{folder}{parent[len(real) :]}/{name}"
            for parent, _, names in os.walk(real)
            for name in sorted(names)
        ]

    def once(self, survey: Callable[..., T], *arguments: Hashable) -> T:
        """Return `survey(host, *arguments)`, which is worked out once for each command."""
        results = self._remembered.setdefault(survey, {})
        if arguments not in results:
            results[arguments] = survey(self, *arguments)
        result: T = results[arguments]
        return result

    def forget(self, survey: Callable[..., object]) -> None:
        self._remembered.pop(survey, None)

    def forget_all(self) -> None:
        self._remembered.clear()
        self.device_notes.clear()

    @cached_property
    def memory_bytes(self) -> int:
        total = self.meminfo().get("MemTotal")
        if not total:
            raise BadValueError("the size of this host's memory is unknown: /proc/meminfo lacks it")
        return total

    def meminfo(self, path: str = "/proc/meminfo") -> dict[str, int]:
        """Read sizes in bytes, and counts as they are."""
        rows = re.findall(r"(\S+):[ \t]+([0-9]+)( kB)?", self.read_or(path))
        return {name: int(number) * (1024 if kib else 1) for name, number, kib in rows}

    @cached_property
    def boot_id(self) -> str:
        return self.read_or("/proc/sys/kernel/random/boot_id")

    def cpus(self, which: str = "online") -> frozenset[int]:
        return cpulist.parse(self.read_or(f"/sys/devices/system/cpu/{which}"))

    def has_module(self, name: str) -> bool:
        """Is the kernel module built in, loaded, or there to be loaded?"""
        name = name.replace("-", "_")
        return self.exists(f"/sys/module/{name}") or f"/{name}.ko" in self.once(_module_index)

    def has_built_in(self, name: str) -> bool:
        # Such a module has a folder in /sys/module only if it has parameters.
        listed = self.read_or(f"/lib/modules/{self.uname[2]}/modules.builtin")
        return f"/{name}.ko".replace("-", "_") in listed.replace("-", "_")


def _module_index(host: Host) -> str:
    folder = f"/lib/modules/{host.uname[2]}"
    lists = ["modules.builtin"]
    if host.read_or("/proc/sys/kernel/modules_disabled") != "1":
        lists.append("modules.dep")
    return "\n".join(host.read_or(f"{folder}/{name}") for name in lists).replace("-", "_")


class DeviceNotes:
    """What has been read of devices, and holds until they raise an event.

    A worker carries these from one hotplug to the next, so that it reads only the new disks.
    """

    def __init__(self) -> None:
        self._by_folder: dict[str, dict[str, tuple[int, Notes]]] = {}

    def of_each_in(self, folder: str) -> dict[str, Notes]:
        """Give the notes by name, in order. A device that has come back has another inode."""
        try:
            with os.scandir(folder) as entries:
                inodes = sorted((entry.name, entry.inode()) for entry in entries)
        except OSError:
            inodes = []
        known = self._by_folder.get(folder, {})
        self._by_folder[folder] = present = {
            name: known[name] if name in known and known[name][0] == inode else (inode, {})
            for name, inode in inodes
        }
        return {name: notes for name, (_, notes) in present.items()}

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            for known in self._by_folder.values():
                known.pop(name, None)

    def clear(self) -> None:
        self._by_folder.clear()
