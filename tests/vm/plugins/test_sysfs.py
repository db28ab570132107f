"""Files under /sys."""

from tests.command import moves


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
