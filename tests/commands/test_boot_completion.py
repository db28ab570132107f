"""The note that a boot has completed."""

import threading

from tuneprof.host import open_host
from tuneprof.journal import store


def test_it_outwaits_a_slow_first_pass(tuneprof, host, monkeypatch):
    monkeypatch.setattr(store, "LOCK_WAIT", 0.05)
    first_pass = store.locked(open_host(str(host.root)))
    first_pass.__enter__()
    threading.Timer(1, first_pass.__exit__, [None] * 3).start()
    tuneprof("boot", "--completed")
