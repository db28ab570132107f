import os
import subprocess
import sys

import pytest

from tests.guard import WouldTuneThisMachine
from tuneprof.host import open_host


# Each target is harmless if the guard is broken: the files do not exist, and `status` only reads.
@pytest.mark.parametrize("tree", ["/proc/sys", "/sys", "/proc/irq"])
def test_the_live_host_cannot_be_written(tree):
    with pytest.raises(WouldTuneThisMachine):
        open_host().write(f"{tree}/no-such-tunable", "1")


def test_the_live_journal_cannot_be_made():
    with pytest.raises(WouldTuneThisMachine):
        os.mkdir("/var/lib/tuneprof/no/such/folder")


@pytest.mark.parametrize(("event", "target"), [("os.killpg", 1), ("os.kill", -1), ("os.kill", 1)])
def test_no_signal_reaches_init_or_every_process(event, target):
    with pytest.raises(WouldTuneThisMachine):
        sys.audit(event, target, 9)  # the announcement alone, which sends nothing


def test_the_command_cannot_be_started_without_a_root():
    with pytest.raises(WouldTuneThisMachine):
        subprocess.run([sys.executable, "-m", "tuneprof", "status"], check=False)
