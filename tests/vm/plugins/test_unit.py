"""A service's cgroup and process."""

import re

import pytest

from tests.command import statuses
from tests.vm.guest_host import NOBODY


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
        sorted(statuses(guest.tuneprof("verify", exits=1)).values()) == ["ok"] * 3 + ["pending"] * 6
    )
    process = "/proc/" + guest.sh("systemctl restart db; systemctl show -P MainPID db")
    verified = statuses(guest.tuneprof("verify", exits=1))
    # No disk of the guest shares by weight.
    assert [name for name in verified if verified[name] != "ok"] == ["db.service:io_weight"]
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


def start(guest, name, lines="ExecStart=sleep infinity"):
    guest.put(f"/etc/systemd/system/{name}.service", f"[Service]\n{lines}")
    guest.afterwards(f"systemctl stop {name}")
    guest.sh(f"systemctl start {name}")


def of_service(guest, name, file, row):
    text = guest.sh(f"cat /proc/$(systemctl show -P MainPID {name})/{file}")
    return " ".join(re.search(rf"{row}\s+(\S+)(?: +(\d+))?", text).groups("")).strip()


def cpus_of(guest, name):
    return of_service(guest, name, "status", "Cpus_allowed_list:")


@pytest.mark.exhaustive
def test_open_files_are_judged_as_systemd_and_programs_set_them(guest):
    # Like a JVM, it raises its soft limit to the hard one.
    start(guest, "raiser", "ExecStart=sh -c 'ulimit -Sn $$(ulimit -Hn); exec sleep infinity'")
    start(guest, "endless")
    guest.put("/etc/systemd/system/old.service.d/a.conf", "[Service]\nLimitNOFILE=1000000")
    guest.afterwards("rm /etc/systemd/system/old.service")
    guest.sh("ln -s db.service /etc/systemd/system/old.service")
    start(guest, "db")
    guest.apply("""
        [unit.a]
        name = raiser
        nofile = 100000
        [unit.b]
        name = endless
        nofile = infinity
        [unit.c]
        name = db
        nofile = >100000
        memory_max = >1G
    """)
    assert list(statuses(guest.tuneprof("verify", exits=1)).values()).count("pending") == 2
    guest.sh("systemctl restart raiser endless db; chmod 600 /etc/systemd/system/old.service.d/*")
    limits = [
        of_service(guest, name, "limits", "open files") for name in ("raiser", "endless", "db")
    ]
    assert limits == ["524288 524288", "1048576 1048576", "1000000 1000000"]
    guest.tuneprof("verify")
    guest.tuneprof("verify", prefix=NOBODY)


@pytest.mark.exhaustive
def test_a_slice_that_takes_the_cpus_away_is_named(guest):
    guest.put("/etc/systemd/system/held.slice", "[Slice]")
    guest.afterwards("systemctl stop held.slice; rm -rf /run/systemd/system.control/held.slice.d")
    start(guest, "db", "ExecStart=sleep infinity\nSlice=held.slice")
    guest.apply("[unit]\nname = db\ncpus = 1\nmemory_nodes = 1")
    guest.sh("systemctl set-property --runtime held.slice AllowedCPUs=0 AllowedMemoryNodes=0")
    assert cpus_of(guest, "db") == "0"
    settings = guest.tuneprof("verify", exits=1)["settings"]
    assert [(setting["status"], setting["found"], setting["note"]) for setting in settings] == [
        ("drift", "0", "held.slice is held to CPU 0"),
        ("drift", "0", "held.slice is held to node 0"),
    ]
    assert "held.slice" in guest.tuneprof("apply", "p", exits=2)["error"]["message"]


def test_a_weight_is_in_force_only_on_a_disk_that_shares_by_weight(guest):
    start(guest, "db")
    pending = guest.apply("[unit]\nname = db\nio_weight = 500")["skipped"]
    assert [setting["status"] for setting in pending] == ["pending"]
    cgroup = "/sys/fs/cgroup/system.slice/db.service"
    read = f"dd if=/dev/{guest.hdd} of=/dev/null bs=4k count=1 iflag=direct"
    guest.sh(f"sh -c 'echo $$ > {cgroup}/cgroup.procs; {read}'")
    guest.apply(
        f"[unit]\nname = db\nio_weight = 500\n[disk]\ndevices = {guest.hdd}\nelevator = bfq"
    )
    assert int(guest[f"{cgroup}/io.bfq.weight"].split()[1]) > 100


def test_systemds_affinity_is_pending_until_it_is_true_and_off_takes_it_back(guest):
    start(guest, "before", "ExecStart=taskset -c 0-1 sleep infinity")
    guest.afterwards("taskset -pc 0-3 1")
    guest.apply("[systemd]\ncpu_affinity = 0-1")
    guest.sh("systemctl daemon-reload")
    start(guest, "during")
    start(guest, "pinned", "ExecStart=sleep infinity\nCPUAffinity=0-1")
    assert (guest.sh("taskset -pc 1").split()[-1], cpus_of(guest, "during")) == ("0,1", "0-1")
    assert statuses(guest.tuneprof("verify", exits=1)) == {"systemd:cpu_affinity": "pending"}
    if guest.kernel != "6.1":  # which forgets a task's affinity when it enters a cpuset
        assert (
            "holds it to CPU 1"
            in guest.tuneprof("set", "during:cpus=1-2", exits=2)["error"]["message"]
        )
        probe = "systemd-run -qP -p AllowedCPUs=1-2 grep Cpus_allowed_list /proc/self/status"
        assert guest.sh(probe).split()[-1] == "1"
    guest.tuneprof("off")
    start(guest, "after")
    cpus = [cpus_of(guest, name) for name in ("before", "during", "pinned", "after")]
    assert cpus == ["0-1", "0-3", "0-1", "0-3"]


def test_a_value_that_the_program_replaces_is_not_blamed_on_a_restart(guest):
    guest.afterwards("systemctl stop own")
    guest.put("/etc/systemd/system/own.service", "[Service]\nExecStart=choom -n 5 sleep 999")
    guest.sh("systemctl start own")
    guest.apply("[unit]\nname = own\noom_score_adj = 9")
    assert "next starts" in guest.sh("tuneprof verify", exits=1)
    guest.sh("systemctl restart own; sleep 1")
    assert "the program has set its own value" in guest.sh("tuneprof verify", exits=1)
