"""A service's cgroup and process."""

import re

import pytest

from tests.command import statuses


@pytest.mark.every_suite
def test_unit_settings_reach_the_cgroup_at_once_and_the_process_on_restart(guest):
    guest.afterwards("systemctl daemon-reload")
    guest.put("/etc/systemd/system/db.service", "[Service]\nExecStart=sleep infinity")
    guest.afterwards("systemctl stop db")
    guest.sh("systemctl start db")
    pid = guest.sh("systemctl show -P MainPID db")
    guest.apply("""
        [unit]
        name = db
        cpus = node1
        memory_nodes = 1
        memory_max = 1G
        io_weight = 500
        numa_policy = preferred:1
        oom_score_adj = -900
        nice = -5
        memlock = 1G
        nofile = 4242
    """)
    cgroup = "/sys/fs/cgroup/system.slice/db.service"
    live = guest[f"{cgroup}/{{cpuset.cpus,cpuset.mems,memory.max,io.weight}}"]
    assert live == f"2-3 1 {2**30} default 500"
    assert guest.sh("systemctl show -P MainPID db") == pid
    assert (
        sorted(statuses(guest.tuneprof("verify", exits=1)).values()) == ["ok"] * 4 + ["pending"] * 5
    )
    process = "/proc/" + guest.sh("systemctl restart db; systemctl show -P MainPID db")
    guest.tuneprof("verify")
    assert guest.sh(f"cat {process}/oom_score_adj; cut -d' ' -f19 {process}/stat").split() == [
        "-900",
        "-5",
    ]
    limits = guest.sh(f"cat {process}/limits")
    assert re.findall(r"(?:open files|locked memory) +(\d+)", limits) == ["4242", str(2**30)]
    assert "prefer:1" in guest.sh(f"head -1 {process}/numa_maps")
    guest.tuneprof("off")
    assert guest.sh(f"grep -E '(Cpus|Mems)_allowed_list' {process}/status | cut -f2").split() == [
        "0-3",
        "0-1",
    ]
    assert guest[f"{cgroup}/memory.max"] == "max"
