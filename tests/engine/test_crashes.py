"""A kill at every write and commit of each command, and then at every one of its recovery."""

import contextlib
import itertools
import os
import shutil

import pytest

from tests.fakekernel import Killed
from tuneprof import api
from tuneprof.journal.database import Journal

DROP_IN = "/etc/systemd/system/db.service.d/zz-tuneprof.conf"
PROFILE = """
    [vm]
    transparent_hugepages = {}
    dirty_bytes = {}
    [disk]
    devices = sda
    elevator = {}
    [unit]
    name = db
    nice = {}
"""
COMMANDS = {
    "apply": lambda root: api.apply("a", root=root),
    "switch": lambda root: api.apply("b", root=root),
    "rollback": lambda root: api.rollback("transparent_hugepages", root=root),
    "off": lambda root: api.off(root=root),
}


class Fuse:
    """Blows before the nth rename, removal or commit. Every write to a snapshot is a rename."""

    def __init__(self, monkeypatch):
        self.left = None
        committing = Journal._committing

        @contextlib.contextmanager
        def commit(journal):
            with committing(journal) as db:
                yield db
                self.burn()

        def fused(function):
            return lambda *arguments, **named: self.burn() or function(*arguments, **named)

        monkeypatch.setattr(Journal, "_committing", commit)
        monkeypatch.setattr(os, "rename", fused(os.rename))
        monkeypatch.setattr(os, "rmdir", fused(os.rmdir))
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)

    def burn(self):
        if self.left == 0:
            raise Killed  # and again at each later write, since a dead process makes none
        if self.left:
            self.left -= 1

    def kills(self, action, at):
        self.left = at
        try:
            with contextlib.suppress(api.RefusedError):
                action()
        except Killed:
            return True
        finally:
            self.left = None
        return False


class Bench:
    """Saves and restores the few files that these commands touch."""

    def __init__(self, host):
        self.host = host
        self.tunables = [
            name for name in host.state() if "/vm/" in name or "/sda/q" in name or "/mm/" in name
        ]

    def settings(self):
        drop_in = self.host.path(DROP_IN)
        return [self.host[name] for name in self.tunables], drop_in.exists() and drop_in.read_text()

    def _others(self):
        return [self.host.path(each) for each in ("/var/lib/tuneprof", os.path.dirname(DROP_IN))]

    def save(self):
        paths = [
            *map(self.host.path, self.tunables),
            *(p for f in self._others() for p in f.glob("*")),
        ]
        return {path: path.read_bytes() for path in paths}

    def restore(self, saved):
        for folder in self._others():
            shutil.rmtree(folder, ignore_errors=True)
        for path, data in saved.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_happens_whole_or_not_at_all(name, host, kernel, monkeypatch):
    host["/etc/systemd/system/db.service"] = "[Service]"
    host.profile("a", PROFILE.format("never", "1G", "mq-deadline", 1))
    host.profile("b", PROFILE.format("madvise", "30%", "none", 2))
    fuse, bench, root = Fuse(monkeypatch), Bench(host), host.root
    original = bench.settings()
    if name != "apply":
        api.apply("a", root=root)
    before, start = bench.settings(), bench.save()
    COMMANDS[name](root)
    after, crashes = bench.settings(), 0
    assert after != before

    def recover():
        api.confirm(root=root)  # any writing command recovers first, and this one does no more

    for first in itertools.count():
        bench.restore(start)
        if not fuse.kills(lambda: COMMANDS[name](root), first):
            break
        assert bench.settings()[1] in (before[1], after[1])
        crashed = bench.save()
        for second in itertools.count():
            bench.restore(crashed)
            was_killed = fuse.kills(recover, second)
            fuse.kills(recover, None)
            crashes += 1
            assert bench.settings() in (before, after), (first, second)
            api.off(root=root)
            assert bench.settings() == original, (first, second)
            if not was_killed:
                break
    print(f"{name}: {first} places to crash, {crashes} with those of recovery")
    assert first >= 5
