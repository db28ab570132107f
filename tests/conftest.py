import os
import signal
import sqlite3
import time
from pathlib import Path

import pytest
from hypothesis import settings

from tests import guard
from tests.command import Tuneprof
from tests.fakehost import FakeHost
from tests.fakekernel import FakeKernel
from tuneprof.host import files
from tuneprof.host.snapshot import SnapshotHost

guard.install()
# A shell starts a background job with this ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def host(tmp_path):
    return FakeHost(tmp_path / "host")


@pytest.fixture
def tuneprof(host, capsys, monkeypatch):
    monkeypatch.setenv("TUNEPROF_TRACEBACK", "1")
    return Tuneprof(host, capsys)


@pytest.fixture
def kernel(host, monkeypatch):
    return FakeKernel(host, monkeypatch)


@pytest.fixture
def daemon_runs(monkeypatch):
    monkeypatch.setattr(SnapshotHost, "wake_daemon", lambda self: True)


@pytest.fixture
def open_tmp(tmp_path, monkeypatch):
    """The temporary folder is closed to others, which would make every file in it private."""

    def readable_by_all(path):
        path = Path(path).resolve()
        folders = (each for each in path.parents if tmp_path in each.parents)
        is_open = path.exists() and path.stat().st_mode & 0o004
        return bool(is_open and all(each.stat().st_mode & 0o001 for each in folders))

    monkeypatch.setattr(files, "readable_by_all", readable_by_all)
    return readable_by_all


@pytest.fixture
def connections(monkeypatch):
    """Each connection to SQLite, the newest last."""
    opened, connect = [], sqlite3.connect

    def recorded(*arguments, **options):
        opened.append(connect(*arguments, **options))
        return opened[-1]

    monkeypatch.setattr(sqlite3, "connect", recorded)
    return opened


@pytest.fixture
def clock(monkeypatch):
    """Moves the wall clock on by the seconds that it is called with."""
    real, passed = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + sum(passed))
    return passed.append


@pytest.fixture
def as_a_user(monkeypatch):
    """From the call on, files that only their owner may read are closed."""

    def access(path, mode):
        return os.path.exists(path) and bool(os.stat(path).st_mode & 0o004)

    return lambda: monkeypatch.setattr(os, "access", access)
