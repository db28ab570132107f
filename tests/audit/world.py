"""A host with the daemon's real classes and jobs, on clocks that only the test moves."""

import contextlib
import json
import os
import shutil
import time
from unittest.mock import Mock

from tests.command import checked_json
from tests.daemon.fakes import FakeLog, FakeLoop, FakeMemoryLock, FakeWorkers, fake_fanotify
from tests.fakehost import path_of
from tuneprof import api, paths, times
from tuneprof.commands.boot import boot
from tuneprof.daemon import writers
from tuneprof.daemon.fanotify import Write
from tuneprof.daemon.service import Service
from tuneprof.daemon.worker import answer
from tuneprof.engine.context import Context
from tuneprof.engine.results import plain
from tuneprof.host import census, daemon_link, open_host
from tuneprof.host.observed_writes import ForeignWriter
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.journal import state

SWAP, CACHE = "vm.swappiness", "vm.vfs_cache_pressure"
UNTUNED = {SWAP: "60", CACHE: "100"}
PROFILES = {"a": {SWAP: "1", CACHE: "50"}, "b": {SWAP: "5", CACHE: "50"}, "c": {SWAP: "1"}}
ALICE, CRON = 7, 8
WRITERS = {
    ALICE: ("/usr/bin/tee", "tee --secret=hunter2", "session-3.scope", "root", "alice"),
    CRON: ("/usr/sbin/sysctl", "sysctl -p", "tick.service", "root", None),
}
START = 1_800_000_000


class _Loop(FakeLoop):
    def wall_time(self):
        return time.time()


class World:
    """It starts untuned, with the daemon running."""

    def __init__(self, host, patch):
        self.host, self.root = host, {"root": host.root}
        self.offset, self.loop, self.service = START - 10, _Loop(10.0), None
        self._closing = contextlib.ExitStack()
        self.fanotify = self._closing.enter_context(contextlib.contextmanager(fake_fanotify)(patch))
        patch.setattr(writers, "identify", lambda pid, _: ForeignWriter(pid, *WRITERS[pid]))
        patch.setattr(census, "take", lambda names: dict.fromkeys(names, 7))
        patch.setattr("os.fsync", lambda descriptor: None)
        patch.setattr(time, "time", lambda: self.offset + self.loop.time)
        patch.setattr(state, "boot_clock", lambda: self.loop.time)
        patch.setattr(SnapshotHost, "wake_daemon", lambda _: self._tell(daemon_link.CHANGED))
        patch.setenv("SUDO_USER", "bob")
        for name, values in PROFILES.items():
            host.profile(name, "\n".join(["[sysctl]", *map(" = ".join, values.items())]))
        self.start_daemon()

    def close(self):
        self.kill_daemon()
        self._closing.close()

    def _tell(self, message):
        return daemon_link.wake(str(self.host.path(paths.WAKE)), message)

    def context(self):
        return Context(open_host(str(self.host.root)))

    def start_daemon(self):
        self.fanotify.writes.clear()
        self.host.path(paths.STATE).mkdir(parents=True, exist_ok=True)  # as systemd does
        self.workers, self.system = FakeWorkers(), Mock(receive_device=lambda: None)
        parts = self.workers.start, FakeLog(), self.system, FakeMemoryLock()
        self.service = Service(self.loop, *parts, root=str(self.host.root))
        self.service.start()
        self._beat()
        self._work()

    def _beat(self):
        self.service.beat()
        self.loop.call_later(45, self._beat)

    def stop_daemon(self, is_shutting_down=False):
        self.service.close(is_shutting_down)
        self.kill_daemon()

    def kill_daemon(self):
        for descriptor in self.loop.watches.keys() - {self.fanotify.descriptor}:
            os.close(descriptor)
        self.loop, self.service = _Loop(self.loop.time), None
        self.host.path(paths.WAKE).unlink(missing_ok=True)

    def _work(self):
        self.loop.dispatch()
        self.loop.advance(0)
        while self.service and self.workers.jobs:
            name, arguments = self.workers.jobs[0][:2]
            self.workers.answer(
                name, json.loads(json.dumps(answer(self.context(), name, dict(arguments))))
            )
            self.loop.dispatch()
            self.loop.advance(0)

    def wait(self, seconds):
        """Lets that time pass, with each of the daemon's jobs done at its own time."""
        end = self.loop.time + seconds
        self._work()
        while self.loop.time < end:
            soonest = min((due for due, _ in self.loop.timers), default=end)
            self.loop.advance(max(0, min(soonest, end) - self.loop.time))
            self._work()

    def write(self, name, value, pid=ALICE):
        """Another program writes. With no `pid`, it does so in a way that the daemon cannot see."""
        self.host[name] = value
        if pid and self.service:
            self.fanotify.writes.append(Write(path_of(name), pid))
            self.service.watcher.collect()

    def reboot(self, off_for, cleanly=True, boot_id=None):
        """The boot unit runs after 10 s, and the daemon after 20."""
        if self.service:
            self.stop_daemon(is_shutting_down=True) if cleanly else self.kill_daemon()
        self.offset, self.loop = time.time() + off_for, _Loop(10.0)
        shutil.rmtree(self.host.path(paths.RUNTIME), ignore_errors=True)
        self.host.reboot(UNTUNED)
        self.host["kernel.random.boot_id"] = boot_id or self.host["kernel.random.boot_id"]
        boot(self.context())
        self.loop.time += 10
        self.start_daemon()

    def run(self, command, *words, **options):
        return getattr(api, command)(*words, **options, **self.root)

    def audit(self, since=START, **options):
        result = self.run("audit", since=times.stored(since), **options)
        checked_json(json.dumps({"schema": "tuneprof.audit/1", **plain(result)}))
        return result


def standings(audit):
    """Each standing with its seconds, whatever the reasons."""
    rows = []
    for interval in audit.intervals:
        if rows and rows[-1][0] == interval.standing:
            rows[-1][1] += interval.seconds
        else:
            rows.append([interval.standing, interval.seconds])
    return [(standing, round(seconds)) for standing, seconds in rows if round(seconds)]
