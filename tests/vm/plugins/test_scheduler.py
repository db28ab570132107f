"""Threads and their CPUs."""

import pytest

from tests.fakesysfs import PREEMPT, WORKQUEUES


def on_cpu_3(guest):
    """The threads that may run there, apart from the kernel's own for that CPU."""
    awk = "awk '/^Name/ {n=$2} /^Cpus_allowed_list/ && /3$/ {print n, $2}'"
    rows = guest.sh(f"cat /proc/[0-9]*/task/*/status 2>/dev/null | {awk}").splitlines()
    return {row.split()[0] for row in rows}


def test_isolating_a_cpu_moves_threads_and_interrupts_off_it(guest):
    guest.afterwards("systemctl stop pinned later")
    guest.sh("systemd-run -q -u pinned taskset -c 3 tail -f /dev/null")
    assert {"systemd", "tail", "kcompactd1"} <= on_cpu_3(guest)
    guest.apply("[scheduler]\nisolated_cores = 3\nsched_migration_cost_ns = 5ms")
    left = on_cpu_3(guest)
    assert all(name.startswith(("kworker/", "sugov:")) or name.endswith("/3") for name in left), (
        left
    )
    assert left.isdisjoint(("systemd", "tail", "kcompactd1", "multipathd", "bash"))
    assert set(guest.nic_affinities().values()) == {"0-2"}
    assert guest["/sys/kernel/debug/sched/migration_cost_ns"] == "5000000"
    assert guest[WORKQUEUES] == "7"
    guest.sh("systemd-run -q -u later sleep 999")
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert {"systemd", "kcompactd1", "multipathd", "sleep", "bash"} <= on_cpu_3(guest)
    assert guest.sh("taskset -cp $(pgrep -x tail)").endswith(": 3")


def test_preemption_and_the_workqueues(guest):
    guest.apply("[scheduler]\npreempt = lazy|full\nworkqueue_cpus = node1")
    assert (guest[PREEMPT], guest[WORKQUEUES]) == ("none voluntary (full)", "c")


@pytest.mark.exhaustive
def test_threads_that_were_isolated_without_smt_get_all_their_cpus_back(guest):
    def allowed(pid):
        return guest.sh(f"awk '/^Cpus_allowed_list/ {{print $2}}' /proc/{pid}/status")

    guest.afterwards("systemctl stop pinned")
    guest.sh("systemd-run -q -u pinned taskset -c 2,3 tail -f /dev/null")
    guest.tuneprof("set", "cpu:smt=off")
    guest.apply("[scheduler]\nisolated_cores = 2-3\nirq_process = false")
    assert (guest["/sys/devices/system/cpu/online"], allowed(1)) == ("0,2", "0-1")
    guest.tuneprof("off")
    assert (allowed(1), allowed("$(pgrep -x tail)")) == ("0-3", "2-3")
