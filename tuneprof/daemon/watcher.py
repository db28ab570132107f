"""Sees other programs' writes as they happen, and notes each with its writer."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache

from tuneprof.daemon import process_trace, writers
from tuneprof.daemon.clock import Action, Loop, RateLimit, Timer
from tuneprof.daemon.fanotify import Fanotify, Write
from tuneprof.daemon.observed_file import ObservedFile
from tuneprof.host import daemon_link, files, observed_writes
from tuneprof.host.observed_writes import ObservedWrite

# The limits of one turn. Beyond them a storm loses its writers' names, and then its counts.
_MOST_EVENTS, _MOST_NAMED, _WRITERS_OF_ONE_FILE = 2048, 16, 3
_MOST_UNMANAGED_PATHS = 4096
_PAUSE_WHILE_LOCKED = 0.25
_NOT_TUNABLES = (
    r".*/(uevent|bind|unbind|new_id|remove_id|rescan|trigger|brightness|wakealarm|wakeup_count)"
)
# To read other files may act, or wait for a device, and the loop must never wait.
_SAFE_TO_READ = (
    r"/proc/(?!.*watchdog$).*|/sys/(kernel/mm|module|devices/system/(cpu|node))/.*"
    r"|.*/(read_ahead_kb|scheduler|nr_requests|queue_depth)"
)


class WriteWatcher:
    def __init__(
        self,
        loop: Loop,
        on_write: Action,
        on_loss: Callable[[str], None],
        read_lock_holders: Action,
        root: str = "",
    ) -> None:
        """`on_write` is called when a write may have touched a managed setting."""
        self._loop, self._root = loop, root
        self._on_write, self._read_lock_holders = on_write, read_lock_holders
        self.boot_id = files.read_bytes(f"{root}/proc/sys/kernel/random/boot_id").decode().strip()
        self.file = ObservedFile(on_loss, root + observed_writes.PATH, self.boot_id, self._offset)
        self.lacks = ""  # what keeps it from seeing writes, or from naming their writers
        self.newest_transaction = 0
        self.may_read_sysfs = True
        self.unmanaged_paths: set[str] = set()  # A write to one of these needs no check.
        self._fanotify: Fanotify | None = None
        self._is_wanted: bool | None = None
        self._stop_listening: Action | None = None
        self._resume_timer, self._mark_timer = Timer(loop, self._listen), Timer(loop, self._mark)
        self._turns = RateLimit(loop, burst=20, seconds=1)
        self._own_pids: set[int] = set()  # the lock's holders, until their last write is read
        self._holder: int | None = None
        self._emptied_at = 0.0  # when the kernel's queue was last read to its end

    def _offset(self) -> float:
        return self._loop.wall_time() - self._loop.now()

    def switch(self, is_wanted: bool) -> None:
        """Starts or stops watching, and leaves commands a note of what cannot be seen."""
        if is_wanted == self._is_wanted:
            return
        self.stop()
        self._is_wanted = is_wanted
        self.lacks = "watch_writes is off, so nobody sees who writes a setting"
        if is_wanted:
            self.lacks = self._start()
        with contextlib.suppress(OSError):
            files.replace(self._root + daemon_link.WATCH_LACKS, self.lacks, durable=False)

    def _start(self) -> str:
        """Returns what the kernel lacks for the watch, if anything."""
        try:
            self._fanotify = Fanotify()
        except OSError as error:
            return f"fanotify is missing ({error.strerror}), so only the periodic check finds drift"
        self._emptied_at = self._loop.wall_time()
        self._listen()
        try:
            process_trace.start()
        except OSError as error:
            return f"tracefs is missing ({error.strerror}), so a writer that has gone is not named"
        return ""

    def stop(self) -> None:
        if self._fanotify:
            self.collect()
            self._pause(None)
            self._fanotify.close()
            self._fanotify = None
            process_trace.stop()

    def on_new_folders(self) -> None:
        self._mark_timer.set_if_idle(1)

    def _mark(self) -> None:
        with contextlib.suppress(OSError):
            if self._fanotify:
                self._fanotify.mark_folders()

    def note_lock_holders(self, pids: Iterable[int], holder: int | None) -> None:
        """Passes over the writes of those that have held the lock, and of its present holder."""
        self._own_pids.update(pids)
        self._holder = holder
        if self._fanotify is None:
            self._own_pids = {holder or 0}

    def note_unmanaged(self, paths: Iterable[str]) -> None:
        if len(self.unmanaged_paths) > _MOST_UNMANAGED_PATHS:
            self.unmanaged_paths.clear()
        self.unmanaged_paths.update(paths)

    def _listen(self) -> None:
        if self._fanotify and not self._stop_listening:
            self._stop_listening = self._loop.watch(self._fanotify.descriptor, self._on_events)

    def _pause(self, seconds: float | None) -> None:
        if self._stop_listening:
            self._stop_listening()
        self._stop_listening = None
        self._resume_timer.set(seconds)

    def _on_events(self) -> None:
        self._read_lock_holders()  # A command says that it has the lock before it writes.
        self.collect()
        # Meanwhile the kernel queues the events, and merges those of one process and file.
        if pause := _PAUSE_WHILE_LOCKED if self._holder else self._turns.take_turn():
            self._pause(pause)

    def collect(self) -> None:
        """Moves the writes that the kernel has queued into the file."""
        if self._fanotify is None:
            return
        since = self._emptied_at
        with contextlib.suppress(MemoryError):
            try:
                self._collect(self._fanotify, since)
            except MemoryError:
                now = self._loop.wall_time()
                self.file.lose(since, now, "the daemon had no memory to note writes")
        if self._holder is None and not self._turns.is_exceeded:
            self._listen()

    def _collect(self, fanotify: Fanotify, since: float) -> None:
        own_pids = self._own_pids | {os.getpid()}
        writes: list[Write] = []
        texts: dict[str, str | None] = {}
        for _ in range(2):  # A file that is written while it is being read must be read again.
            more, is_all = fanotify.read(own_pids, _MOST_EVENTS // 2)
            more = [write for write in more if not re.fullmatch(_NOT_TUNABLES, write.path)]
            texts |= {path: self._text_of(path) for path in {write.path for write in more}}
            writes += more
        if writes:
            self.file.add(self._describe(writes, texts), since)
        now = self._loop.wall_time()
        if is_all:
            self._own_pids, self._emptied_at = {self._holder or 0}, now
        if fanotify.has_overflowed:
            self.file.lose(since, now, "the kernel's queue of writes overflowed")
            fanotify.has_overflowed = False
        if (writes and self.file.is_filling) or not self.unmanaged_paths.issuperset(texts):
            self._on_write()

    def _text_of(self, path: str) -> str | None:
        """Reads the file, if that is safe and any user could."""
        may_read = self.may_read_sysfs or path.startswith("/proc/")
        if may_read and re.fullmatch(_SAFE_TO_READ, path):
            with contextlib.suppress(OSError):
                if os.stat(self._root + path).st_mode & stat.S_IROTH:
                    return os.fsdecode(files.read_attribute(self._root + path))
        return None

    def _describe(self, writes: list[Write], texts: dict[str, str | None]) -> list[ObservedWrite]:
        """Counts the writes of each file's last writers, and names those that matter most."""
        counts = Counter(reversed(writes))
        newest: dict[str, list[Write]] = {}  # for each file, the newest first
        for write in list(counts):
            of_file = newest.setdefault(write.path, [])
            if len(of_file) < _WRITERS_OF_ONE_FILE:
                of_file.append(write)
            else:
                counts[of_file[-1]] += counts.pop(write)

        def rank(write: Write) -> tuple[bool, int]:
            return write.path in self.unmanaged_paths, newest[write.path].index(write)

        pids = list(dict.fromkeys(write.pid for write in sorted(counts, key=rank)))
        traced = cache(process_trace.read)
        named = {pid: writers.identify(pid, traced) for pid in pids[:_MOST_NAMED] if pid}
        now, offset, batch = self._loop.wall_time(), self._offset(), os.urandom(6).hex()
        return [
            ObservedWrite(
                f"{batch}-{number}",
                self.boot_id,
                now,
                self.newest_transaction,
                write.path,
                texts[write.path] if write == newest[write.path][0] else None,
                counts[write],
                named.get(write.pid),
                write.path in self.unmanaged_paths,
                offset,
            )
            for number, write in enumerate(reversed(counts))
        ]
