import contextlib
import time

import pytest

from tests.audit.world import World


@pytest.fixture
def untuned(host, monkeypatch):
    with contextlib.closing(World(host, monkeypatch)) as world:
        yield world


@pytest.fixture
def world(untuned):
    """It has been tuned and compliant for 100 s."""
    untuned.run("apply", "a", message="CHG-1")
    untuned.wait(100)
    return untuned


@pytest.fixture
def in_utc(monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()
