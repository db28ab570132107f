"""Threads and their CPUs."""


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
    guest.sh("systemd-run -q -u later sleep 999")
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert {"systemd", "kcompactd1", "multipathd", "sleep", "bash"} <= on_cpu_3(guest)
    assert guest.sh("taskset -cp $(pgrep -x tail)").endswith(": 3")
