import shutil

import pytest

from tests.command import moves, statuses

CPU = "/sys/devices/system/cpu"


def add_nic(host, name, slot, first_irq, count=3, node=1):
    address = f"0000:00:{slot:02}.0"
    folder = f"/sys/devices/pci0000:00/{address}"
    host[f"{folder}/numa_node"] = node
    host[f"{folder}/virtio0/net/{name}/mtu"] = 1500
    if not host.path(f"/sys/class/net/{name}").exists():
        host.link(f"/sys/bus/pci/devices/{address}", folder)
        host.link(f"/sys/class/net/{name}", f"{folder}/virtio0/net/{name}")
    for vector, irq in enumerate(range(first_irq, first_irq + count)):
        host[f"{folder}/msi_irqs/{irq}"] = "msix"
        host[f"/proc/irq/{irq}/smp_affinity_list"] = "0-7"
        host[f"/sys/kernel/irq/{irq}/hwirq"] = slot << 14 | vector
        host[f"/sys/kernel/irq/{irq}/actions"] = f"{name}-q{vector}"


@pytest.fixture(autouse=True)
def nics(host):
    host.numa()
    add_nic(host, "eth1", 5, 40)
    add_nic(host, "eth10", 6, 50, node=0)
    host["/proc/irq/default_smp_affinity"] = "ff"
    for cpu in range(8):
        host[f"{CPU}/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu & 6}-{cpu | 1}"


def pinned(tuneprof, lines):
    return {
        name.removesuffix(":affinity"): cpus
        for name, cpus in tuneprof.targets(f"[irq]\n{lines}").items()
    }


@pytest.mark.parametrize(
    ("selector", "irqs"),
    [
        ("of = net:eth1", [40, 41, 42]),
        ("of = pci:00:06.0", [50, 51, 52]),
        ("of = name:*-q1", [41, 51]),
        ("of = net:eth* !name:*q0\ndevices = irq4*", [41, 42]),
        ("devices = irq50, 52", [50, 52]),
        ("of = net:bond0", [40, 41, 42]),
    ],
)
def test_selection(tuneprof, host, selector, irqs):
    host.link("/sys/class/net/bond0/lower_eth1", "/sys/class/net/eth1")
    assert list(pinned(tuneprof, f"{selector}\naffinity = 1")) == [f"irq{irq}" for irq in irqs]


def test_spread_takes_cores_before_siblings_on_each_devices_own_node(tuneprof):
    assert list(pinned(tuneprof, "of = net:*\naffinity = local\nmode = spread").values()) == list(
        "465021"
    )


def test_intersect_is_worked_out_from_the_original(tuneprof, host):
    host["/proc/irq/41/smp_affinity_list"] = "0"
    host["/proc/irq/42/smp_affinity_list"] = "5"
    text = "[irq]\nof = net:eth1\nmode = intersect\naffinity = {}"
    assert [after for _, after in moves(tuneprof.apply(text.format("node1"))).values()] == [
        "4-7",
        "4-7",
    ]
    tuneprof("verify")
    assert [after for _, after in moves(tuneprof.apply(text.format("0-5"))).values()] == [
        "0-5",
        "0",
    ]


def test_masks_are_compared_as_sets_on_a_large_host(tuneprof, host):
    host[f"{CPU}/online"] = host[f"{CPU}/present"] = "0-299"
    host["/proc/irq/default_smp_affinity"] = "000," + "00000000," * 7 + "00000001,00000003"
    assert tuneprof.targets("[irq]\ndefault_affinity = 0-1,32") == {}
    tuneprof.apply("[irq]\ndevices = DEFAULT\naffinity = 299")
    assert host["/proc/irq/default_smp_affinity"] == "00000800" + ",00000000" * 9


def test_an_override_follows_its_queue_to_a_new_number(tuneprof, host):
    tuneprof.apply("[irq]\nof = net:eth1\naffinity = 1")
    tuneprof("rollback", "eth1-q1:affinity")
    for irq in (40, 41, 42):
        shutil.rmtree(host.path(f"/proc/irq/{irq}"))
        host.path(f"/sys/bus/pci/devices/0000:00:05.0/msi_irqs/{irq}").unlink()
    add_nic(host, "eth1", 5, 41)
    host.reboot({})
    assert list(moves(tuneprof("apply"))) == ["irq41:affinity", "irq43:affinity"]
    assert statuses(tuneprof("verify"))["irq42:affinity"] == "held"


def test_the_ban_follows_the_pinned_set(tuneprof, host):
    host["/proc/77/comm"] = "irqbalance"
    host["/etc/default/irqbalance"] = 'IRQBALANCE_ARGS="-i 9"'
    assert (
        next(iter(moves(tuneprof.apply("[irq]\nof = net:eth1\naffinity = 1"))))
        == "irqbalance:banned"
    )
    assert moves(tuneprof("rollback")) == {
        "irqbalance:banned": ("40-42", "40-41"),
        "irq42:affinity": ("1", "0-7"),
    }
    assert 'ARGS="-i 9 --banirq=040 --banirq=041"' in host["/run/tuneprof/irqbalance.env"]
    tuneprof("off")
    assert [path for path in host.path("/run").rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("line", "said"),
    [("of = eth1", "net:"), ("affinity = 9", "no CPU 9"), ("mode = sprad", "spread?")],
)
def test_mistakes(tuneprof, line, said):
    assert said in tuneprof.plan(f"[irq]\naffinity = 1\n{line}", exits=2)["error"]["message"]


def test_a_missing_nic_is_unmatched(tuneprof):
    tuneprof.apply("[irq]\nof = net:eth7\naffinity = 1")
    assert statuses(tuneprof("verify", exits=1)) == {"net:eth7": "unmatched"}


@pytest.mark.parametrize(
    ("online", "found", "is_kernels"),
    [("0-5", "0-5", True), ("0-5", "1", False), ("0-7", "0-5", False)],
)
def test_the_kernel_moving_an_interrupt_off_an_offline_cpu_is_not_someone_else(
    tuneprof, host, online, found, is_kernels
):
    tuneprof.apply("[irq]\ndevices = irq40\naffinity = 6-7")
    assert host["/proc/irq/40/smp_affinity_list"] == "6-7"
    host[f"{CPU}/online"], host["/proc/irq/40/smp_affinity_list"] = online, found
    tuneprof("rollback", "--transaction", exits=0 if is_kernels else 2)
    assert host["/proc/irq/40/smp_affinity_list"] == ("0-7" if is_kernels else found)
