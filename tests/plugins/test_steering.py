"""RPS, RFS and XPS, and the ethtool settings that are on or off."""

import pytest

from tests.command import moves
from tests.plugins.test_irq import CPU, add_nic

QUEUES = "/sys/class/net/eth1/queues"


@pytest.fixture(autouse=True)
def nics(host):
    host.numa()
    host["net.core.rps_sock_flow_entries"] = 0
    for cpu in range(8):
        host[f"{CPU}/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu & 6}-{cpu | 1}"
    for nic, slot, count in (("eth0", 4, 1), ("eth1", 5, 2)):
        add_nic(host, nic, slot, slot * 10, count)
        for queue in range(count):
            for file in ("rx-{}/rps_cpus", "rx-{}/rps_flow_cnt", "tx-{}/xps_cpus"):
                host[f"/sys/class/net/{nic}/queues/{file.format(queue)}"] = 0


def masks(host, file):
    side = "tx" if file == "xps_cpus" else "rx"
    return [int(host[f"{QUEUES}/{side}-{queue}/{file}"], 16) for queue in (0, 1)]


@pytest.mark.parametrize(("value", "mask"), [("local", 0x70), ("0-1,7", 0x03), ("node0", 0x0F)])
def test_rps_gives_each_queue_the_cpus_that_are_not_isolated(tuneprof, host, value, mask):
    host[f"{CPU}/isolated"] = 7
    tuneprof.apply(f"[net]\nrps_cpus = {value}")
    assert masks(host, "rps_cpus") == [mask, mask]
    tuneprof("verify")
    tuneprof("rollback", "eth1:rps_cpus")
    assert masks(host, "rps_cpus") == [0, 0]


def test_rfs_sizes_the_hosts_table_too(tuneprof):
    assert tuneprof.targets("[net]\ndevices = eth1 eth0\nrps_flow_cnt = 3000") == {
        "net.core.rps_sock_flow_entries": "8192",
        **{f"{queue}.rps_flow_cnt": "4096" for queue in ("eth1:rx-0", "eth1:rx-1", "eth0:rx-0")},
    }


def test_xps_follows_the_interrupts_and_keeps_siblings_together(tuneprof, host):
    (skipped,) = tuneprof.apply("[net]\nxps_cpus = local")["skipped"]
    assert (skipped["name"], skipped["note"]) == ("eth0:xps_cpus", "it has only one queue")
    assert masks(host, "xps_cpus") == [0x30, 0xC0]
    tuneprof.apply("[net]\nxps_cpus = local\n[irq]\nof = net:*\naffinity = local\nmode = spread")
    assert [host[f"/proc/irq/{irq}/smp_affinity_list"] for irq in (50, 51)] == ["6", "5"]
    assert masks(host, "xps_cpus") == [0xC0, 0x30]
    tuneprof("verify")
    assert "30 (CPU 4-5)  ->  8 (CPU 3)" in tuneprof.text("set", "eth1:tx-1.xps_cpus=3").out
    tuneprof("off")
    assert masks(host, "xps_cpus") == [0, 0]


@pytest.mark.parametrize("line", ["rps_cpus = 9", "xps_cpus = ", "rps_flow_cnt = -1"])
def test_mistakes(tuneprof, host, line):
    assert "p.conf:2" in tuneprof.error("apply", host.profile("p", f"[net]\n{line}"))


def test_newer_ethtool_settings_are_switches(tuneprof, host):
    host.facts["programs"] = {
        "ethtool -c eth1": "Adaptive RX: on  TX: on\nCQE mode RX: on  TX: off\n",
        "ethtool -g eth1": "Current hardware settings:\nTX Push:\toff\nTCP data split:\toff\n",
    }
    host.save_facts()
    text = "[net]\ndevices = eth1\ncoalesce = cqe-mode-rx off cqe-mode-tx off\n"
    assert moves(tuneprof.plan(text + "ring = tx-push on tcp-data-split on")) == {
        "eth1:coalesce.cqe-mode-rx": ("on", "off"),
        "eth1:ring.tx-push": ("off", "on"),
        "eth1:ring.tcp-data-split": ("off", "on"),
    }


@pytest.mark.parametrize(
    ("value", "tickless", "mask"),
    [("local", "5-7", 0x10), ("local", "2-7", 0x03), ("0-7", "2-7", 0x03), ("0-7", "(null)", 0xFF)],
)
def test_rps_leaves_out_the_tickless_cpus(tuneprof, host, tmp_path, value, tickless, mask):
    host[f"{CPU}/nohz_full"] = tickless
    tuneprof.apply(f"[net]\ndevices = eth1\nrps_cpus = {value}\nxps_cpus = local")
    assert (masks(host, "rps_cpus"), masks(host, "xps_cpus")) == ([mask, mask], [0x30, 0xC0])
    tuneprof("snapshot", str(tmp_path / "copy"))
    assert (tmp_path / f"copy{CPU}/nohz_full").read_text().strip() == tickless


def test_so_does_set(tuneprof, host):
    host[f"{CPU}/nohz_full"], host[f"{CPU}/isolated"] = "2-6", "7"
    tuneprof("set", "eth1:rps_cpus=0-7")
    assert masks(host, "rps_cpus") == [3, 3]
    assert "isolated" in tuneprof.error("set", "eth1:rps_cpus=3")
