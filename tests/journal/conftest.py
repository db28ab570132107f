import contextlib
import time
from types import SimpleNamespace

import pytest

from tuneprof.journal.database import Journal


@pytest.fixture
def journal():
    with contextlib.closing(Journal(":memory:")) as opened:
        yield opened


@pytest.fixture
def now(monkeypatch):
    """Stops both clocks. The host booted at `booted`, and has been up for `uptime` seconds."""
    clocks = SimpleNamespace(booted=1_000_000.0, uptime=100.0)
    monkeypatch.setattr(time, "time", lambda: clocks.booted + clocks.uptime)
    monkeypatch.setattr(time, "clock_gettime", lambda _: clocks.uptime)
    return clocks
