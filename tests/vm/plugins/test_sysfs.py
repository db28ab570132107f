"""Files under /sys."""

import pytest

from tests import contract
from tests.command import moves
from tests.fakesysfs import (
    CGROUP,
    CONTROLLERS,
    DEMOTION,
    FEATURES,
    IO_MAX,
    IO_WEIGHT,
    LRU_GEN,
    PREEMPT,
    SCOPE,
)

BOND = "/sys/class/net/bond0/bonding"


def test_sysfs(guest):
    rps = f"/sys/class/net/{guest.nic}/queues/rx-0/rps_cpus"
    guest.apply(f"""
        [sysfs]
        /sys/kernel/mm/ksm/run = 1
        /sys/class/net/e*/queues/rx-*/rps_cpus = 0000000c
        /sys/block/{guest.nvme}/queue/read_ahead_kb = 1M
        /sys/module/printk/parameters/time = 0
    """)
    files = ("/sys/kernel/mm/ksm/run", rps, "/sys/module/printk/parameters/time")
    assert [guest[file] for file in files] == ["1", "c", "N"]
    assert list(moves(guest.tuneprof("rollback", f"{guest.nvme}:readahead")).values()) == [
        ("1024", "128")
    ]
    guest.tuneprof("off")
    assert guest["/sys/module/printk/parameters/time"] == "Y"


@pytest.fixture
def device(guest):
    """A disk's number, with an empty cgroup that has the io and cpuset controllers."""
    root = "/sys/fs/cgroup/cgroup.subtree_control"
    added = [name for name in ("io", "cpuset") if name not in guest[root].split()]
    guest.afterwards(f"rmdir {CGROUP}; echo {' '.join(f'-{name}' for name in added)} > {root}")
    guest.sh(f"echo +io +cpuset > {root} && mkdir {CGROUP} && modprobe bfq")
    return guest[f"/sys/block/{guest.nvme}/dev"]


def test_the_kernels_files_have_the_forms_that_the_fake_ones_do(guest, device):
    contract.check_forms(guest, device)


def test_each_form_is_set_and_undone(guest, device):
    guest.afterwards("modprobe -r bonding dummy")
    guest.sh("modprobe bonding max_bonds=1 && modprobe dummy numdummies=1")
    guest[IO_MAX] = f"{device} riops=500"
    lines = {
        IO_MAX: (f"{device} wbps=10M", f"{device} rbps=max wbps=10485760 riops=500 wiops=max"),
        IO_WEIGHT: ("50", "default 50"),
        CONTROLLERS: ("+io +pids", "io pids"),
        f"{CGROUP}/memory.high": ("100000000", "99999744"),
        PREEMPT: ("none", "(none) voluntary full"),
        FEATURES: ("NO_TTWU_QUEUE", guest[FEATURES].replace(" TTWU_QUEUE", " NO_TTWU_QUEUE")),
        LRU_GEN: ("n", "0x0000"),
        DEMOTION: ("1", "true"),
        SCOPE: ("cpu", "cpu"),
        f"{BOND}/xmit_hash_policy": ("layer3+4", "layer3+4 1"),
        f"{BOND}/slaves": ("+dummy0", "dummy0"),
    }
    before = {path: guest[path] for path in lines}
    text = "[sysfs]\n" + "\n".join(f"{path} = {value}" for path, (value, _) in lines.items())
    for undo in (["rollback", "--transaction"], ["off"]):
        guest.apply(text)
        assert {path: guest[path] for path in lines} == {p: now for p, (_, now) in lines.items()}
        guest.tuneprof(*undo)
        assert {path: guest[path] for path in lines} == before
    assert guest.apply(f"[sysfs]\n{LRU_GEN} = y\n{DEMOTION} = 0")["changes"] == []


def test_what_cannot_be_undone_is_refused_beforehand(guest, device):
    guest.afterwards(f"echo 1 > {CGROUP}/cgroup.kill; sleep 1; modprobe -r zram")
    guest.sh(f"modprobe zram; setsid sleep 300 &>/dev/null & echo $! > {CGROUP}/cgroup.procs")
    size, cpus = "/sys/block/zram0/disksize", f"{CGROUP}/cpuset.cpus"
    message = guest.apply(f"[sysfs]\n{size} = 256M\n{cpus} = 0", exits=2)["error"]["message"]
    assert (message.count("could not be undone"), guest[size], guest[cpus]) == (2, "0", "")
    guest.tuneprof("set", f"{cpus}=0", "--force")
    assert guest[f"{cpus}.effective"] == "0"
    guest.tuneprof("off")
    assert guest[f"{cpus}.effective"] == "0-3"
