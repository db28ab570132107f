"""The timed revert of files that do not take back the text that they show."""

import re

import pytest

from tests.fakecpufreq import CPU
from tests.fakesysfs import CLOCKS, FEATURES, LRU_GEN, PREEMPT, WORKQUEUES, ZSWAP

CONTROLLERS = "/sys/fs/cgroup/cgroup.subtree_control"
IO_MAX = "/sys/fs/cgroup/system.slice/io.max"


def test_the_daemon_itself_lifts_a_throttle_and_restores_a_choice(guest):
    guest.afterwards(f"echo -io > {CONTROLLERS}")
    guest[CONTROLLERS] = "+io"
    device = guest[f"/sys/block/{guest.nvme}/dev"]
    files = f"cat {IO_MAX} {PREEMPT} {FEATURES}"
    before = guest.sh(files)
    lines = f"{IO_MAX} = {device} wbps=10485760\n{PREEMPT} = none\n{FEATURES} = NO_TTWU_QUEUE"
    guest.profile("p", f"[sysfs]\n{lines}")
    tuned = guest.sh(f"tuneprof apply p --confirm-within 10s >/dev/null && {files}")
    assert all(word in tuned for word in ("wbps=10485760", "(none)", "NO_TTWU_QUEUE"))
    guest.wait_for(lambda: guest.sh(files) == before, 40)
    guest.wait_for(lambda: guest.tuneprof("status")["profiles"] == [])
    said = guest.sh("journalctl -b -u tuneprof -o cat | grep 'put back at once' | tail -n 1")
    assert ": 3 put back at once" in said
    assert guest.tuneprof("off")["changes"] == []


@pytest.mark.exhaustive
def test_the_daemon_itself_starts_the_threads_and_restores_the_named_files(guest):
    guest.preset(f"{CPU}/cpu3/online", 0)
    files = f"{CPU}/online {CLOCKS}/current_clocksource {WORKQUEUES} {ZSWAP}/enabled {LRU_GEN}"
    pinned = f"/proc/irq/{list(guest.nic_affinities())[1]}/smp_affinity_list"
    guest.preset(pinned, 2)
    before = guest[files]
    text = """
        [cpu]
        smt = off
        clocksource = acpi_pm
        [scheduler]
        workqueue_cpus = 0
        [vm]
        zswap.enabled = true
        lru_gen.enabled = false
    """
    command = f"tuneprof apply {guest.profile('p', text)} --confirm-within 10s >/dev/null"
    assert guest.sh(f"{command} && cat {files}").split() == ["0,2", "acpi_pm", "1", "Y", "0x0000"]
    guest.wait_for(lambda: guest.tuneprof("status")["profiles"] == [])
    assert (guest[files], guest[pinned]) == (before, "2")
    said = guest.sh("journalctl -b -u tuneprof -o cat | grep 'put back at once' | tail -n 1")
    assert int(re.search(r": (\d+) put back at once", said)[1]) >= 7  # with CPU 1 and the IRQ
    assert guest.tuneprof("off")["changes"] == []
