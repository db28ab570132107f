"""Gives a snapshot a few of the kernel's habits, and lets a test watch or break its writes."""

import errno

from tests.fakehost import THP, path_of
from tuneprof.host import Host
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.plugins.modules import LOAD_FILE

CONNTRACK = "net.netfilter.nf_conntrack_max"
TWINS = {"dirty_bytes": "dirty_ratio", "dirty_ratio": "dirty_bytes"}


def is_invalid(path, text):
    name = path.rpartition("/")[2]
    return (name, text) == ("dirty_bytes", "0") or (name == "swappiness" and int(text) > 200)


class Killed(BaseException):
    """Stands for SIGKILL: nothing in the product catches it."""


class FakeKernel:
    def __init__(self, host, monkeypatch):
        self.host = host
        self.writes = []
        self.refused = set()  # (the end of a path, a value)
        self.ignored = set()
        self.taken = {}  # by (the end of a path, a value): what it then reads
        self.resets = {}  # by the end of a path: the other files that a write to it sets
        self.reactions = []  # drivers, each given a write before it is stored
        self.parsers = {}  # by path: what the file reads, given its old text and a write
        self.busy = set()  # the folders whose files can be neither read nor written
        self.before_write = lambda: None
        host["/lib/modules/6.12.0/modules.dep"] = "kernel/net/nf_conntrack.ko:"
        plain_read, plain_write = SnapshotHost.read, SnapshotHost._write

        def require_idle(path):
            if path.rpartition("/")[0] in self.busy:
                raise OSError(errno.EBUSY, "Device or resource busy")

        def read(snapshot, path):
            require_idle(path)
            return plain_read(snapshot, path)

        def write(snapshot, path, text):
            self.before_write()
            require_idle(path)
            self.writes.append((path.rpartition("/")[2], text))
            if self.writes[-1] in self.refused or is_invalid(path, text):
                raise OSError(errno.EINVAL, "Invalid argument")
            for react in self.reactions:
                react(path, text)
            if path in self.parsers:
                host[path] = self.parsers[path](host.path(path).read_text(), text)
            elif self.writes[-1] not in self.ignored:
                plain_write(snapshot, path, self.rounded(path, text))
                self.side_effects(path, text)

        def replace_file(snapshot, path, text, mode=0o644):
            Host.replace_file(snapshot, path, text, mode)
            if path == LOAD_FILE:
                self.load((text or "").split())

        monkeypatch.setattr(SnapshotHost, "read", read)
        monkeypatch.setattr(SnapshotHost, "_write", write)
        monkeypatch.setattr(SnapshotHost, "replace_file", replace_file)

    def load(self, modules):
        """Exactly these modules are loaded afterwards."""
        if "nf_conntrack" not in modules:
            self.host.path(CONNTRACK).unlink(missing_ok=True)
        elif not self.host.path(CONNTRACK).exists():
            self.host[CONNTRACK] = 65536

    def __getitem__(self, name):
        return self.host[name]

    def accepts(self, name, value):
        """Write as another program would."""
        try:
            SnapshotHost(self.host.root).write(path_of(name), str(value))
        except OSError:
            return False
        return True

    def rounded(self, path, text):
        if path.endswith("read_ahead_kb"):
            return str(int(text) // 4 * 4)
        return self.taken.get((path.rpartition("/")[2], text), text)

    def side_effects(self, path, text):
        for name, value in self.resets.get(path.rpartition("/")[2], {}).items():
            self.host[name] = value
        if path == f"{THP}/enabled":
            current = int(self.host["vm.min_free_kbytes"])
            self.host["vm.min_free_kbytes"] = 9757 if text == "never" else max(current, 90112)
        elif twin := TWINS.get(path.rpartition("/")[2]):
            self.host[f"vm.{twin}"] = 0
        elif path.endswith("/scheduler"):
            self.host[path.replace("scheduler", "nr_requests")] = 256 if text == "none" else 64

    def kill_before_write(self, number):
        """Counted from now, starting at 0."""
        last = len(self.writes) + number

        def kill():
            if len(self.writes) == last:
                self.before_write = lambda: None
                raise Killed

        self.before_write = kill
