import errno
import shutil

import pytest

from tests.command import moves, statuses
from tuneprof import paths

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
    assert host["/proc/irq/default_smp_affinity"] == "800" + ",00000000" * 9


def test_off_leaves_a_mask_as_wide_as_the_kernel_prints_it(tuneprof, host):
    masks = ["/proc/irq/default_smp_affinity", "/proc/irq/40/smp_affinity"]
    for mask in masks:
        host[mask] = "0ff"
    tuneprof.apply("[irq]\naffinity = 1\ndefault_affinity = 1")
    assert [host[mask] for mask in masks] == ["002", "002"]
    tuneprof("off")
    assert [host[mask] for mask in masks] == ["0ff", "0ff"]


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
    left = [path for path in host.path("/run").rglob("*") if path.is_file()]
    assert left == [host.path(paths.SEAL)]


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


VIRTIO = [
    "virtio0-config",
    *(f"virtio0-{way}.{n}" for n in range(4) for way in ("input", "output")),
]


def rename(host, handlers):
    add_nic(host, "eth2", 7, 60, len(handlers))
    for irq, name in enumerate(handlers, 60):
        host[f"/sys/kernel/irq/{irq}/actions"] = name


@pytest.mark.parametrize(
    ("handlers", "cpus"),
    [
        (VIRTIO, "-00221133"),
        (["mlx5_async0@pci:1", "mlx5_comp0@pci:1", "mlx5_comp1@pci:1"], "-02"),
        (["ena-mgmnt@pci:1", "eth2-Tx-Rx-0", "eth2-Tx-Rx-1"], "-02"),
        (["eth2-rx-0", "eth2-rx-1", "eth2-tx-0", "eth2-tx-1", "eth2"], "0202-"),
        (["eth2-rxtx-0", "eth2-rxtx-1", "eth2-event-2", ""], "02--"),
        (["i40e-0000:3b:00.0:misc", "i40e-eth2-TxRx-0", "i40e-eth2-TxRx-1"], "-02"),
        (["virtio1-control", "virtio1-event", "virtio1-request", "virtio1-request"], "--02"),
        (["", "", ""], "021"),
    ],
)
def test_spread_gives_each_queue_a_turn_and_control_vectors_none(tuneprof, host, handlers, cpus):
    rename(host, handlers)
    found = pinned(tuneprof, "of = net:eth2\naffinity = 0-3\nmode = spread")
    assert list(found.values()) == [cpu.replace("-", "0-3") for cpu in cpus]


@pytest.mark.parametrize(
    ("isolated", "affinity", "cpus"),
    [
        ("6-7", "local", "4-5"),
        ("6-7", "node1", "4-5"),
        ("6-7", "node1,7", "4-5,7"),
        ("6-7", "6-7", "6-7"),
        ("2-7", "local", "0-1"),
    ],
)
@pytest.mark.parametrize("by_kernel", [True, False])
def test_isolated_cpus_are_used_only_if_named(tuneprof, host, isolated, affinity, cpus, by_kernel):
    host[f"{CPU}/isolated"] = isolated * by_kernel
    more = f"[scheduler]\nisolated_cores = {isolated}\nirq_process = false" * (not by_kernel)
    assert pinned(tuneprof, f"of = net:eth1\naffinity = {affinity}\n{more}")["irq40"] == cpus


@pytest.mark.parametrize(("code", "said"), [(errno.EINVAL, "VMD"), (errno.ENOSPC, "vector free")])
def test_one_that_cannot_move_does_not_fail_the_rest(tuneprof, host, kernel, code, said):
    def controller(path, text):
        if "/41/" in path and (text == "1" or code == errno.EINVAL):
            raise OSError(code, "No space left on device")

    kernel.reactions.append(controller)
    (skipped,) = tuneprof.apply("[irq]\nof = net:eth1\naffinity = 1")["skipped"]
    assert (skipped["status"], said in skipped["note"]) == ("unsupported", True)
    assert [host[f"/proc/irq/{n}/smp_affinity_list"] for n in (40, 41)] == ["1", "0-7"]
    tuneprof("verify")
    again = tuneprof.apply("[irq]\nof = net:eth1\naffinity = 1-2")
    assert ("irq41:affinity" in moves(again)) == (code == errno.ENOSPC)
    assert len(again["skipped"]) == (code == errno.EINVAL)


def shut_down_with_a_move_pending(host, kernel):
    """irq_set_affinity_deactivated() takes the write, but the file shows the pending mask."""
    handler, file = "/sys/kernel/irq/41/actions", "/proc/irq/41/smp_affinity_list"
    host[handler] = ""

    def keep_the_mask(path, text):
        is_stuck = path == file and not host[handler]
        kernel.ignored = {("smp_affinity_list", text)} if is_stuck else set()

    kernel.reactions.append(keep_the_mask)
    return handler, file


def test_one_that_was_shut_down_in_mid_move_is_set_once_it_is_in_use(tuneprof, host, kernel):
    handler, file = shut_down_with_a_move_pending(host, kernel)
    (skipped,) = tuneprof.apply("[irq]\nof = net:eth1\naffinity = 1")["skipped"]
    assert (skipped["name"], skipped["status"]) == ("irq41:affinity", "unsupported")
    assert (host["/proc/irq/40/smp_affinity_list"], host[file]) == ("1", "0-7")
    tuneprof("verify")
    host[handler] = "eth1-q1"
    tuneprof("verify", exits=1)
    tuneprof("repair")
    assert host[file] == "1"


def test_an_undo_that_an_interrupt_refuses_keeps_the_original(tuneprof, host, kernel):
    tuneprof.apply("[irq]\nof = net:eth1\naffinity = 1")
    handler, file = shut_down_with_a_move_pending(host, kernel)
    (failure,) = tuneprof("off", exits=4)["failures"]
    assert (failure["name"], host[file]) == ("irq41:affinity", "1")
    host[handler] = "eth1-q1"
    tuneprof("off")
    assert host[file] == "0-7"


def test_isolation_bans_cpus_and_leaves_irqbalance_the_interrupts(tuneprof, host):
    host["/proc/77/comm"] = "irqbalance"
    host["/etc/default/irqbalance"] = 'IRQBALANCE_BANNED_CPUS="2"'
    done = moves(
        tuneprof.apply("[scheduler]\nisolated_cores = 6-7\n[irq]\ndevices = 40\naffinity = 0")
    )
    assert (done["irqbalance:banned"][1], done["irq41:affinity"][1]) == ("40", "0-5")
    variables = host.path("/etc/tuneprof/irqbalance.env").read_text().splitlines()[1:]
    assert variables == ["IRQBALANCE_BANNED_CPUS=000000c2", "IRQBALANCE_BANNED_CPULIST=1,6-7"]
    host["/proc/irq/41/smp_affinity_list"] = "3"
    tuneprof("verify")
    assert "irqbalance:banned" not in moves(tuneprof("rollback", "irq42:affinity"))
    tuneprof("off")
    assert not host.path("/etc/tuneprof/irqbalance.env").exists()


def test_a_xen_nic_is_found_by_its_handlers(tuneprof, host):
    host["/sys/devices/vif-1/net/eth3/mtu"] = 1500
    host.link("/sys/class/net/eth3", "/sys/devices/vif-1/net/eth3")
    for irq, name in enumerate(["eth3-q0-tx", "eth3-q0-rx", "eth3-q1-tx", "eth30-q0-rx"], 70):
        host[f"/proc/irq/{irq}/smp_affinity_list"] = "0-7"
        host[f"/sys/kernel/irq/{irq}/actions"] = name
    found = pinned(tuneprof, "of = net:eth3\naffinity = local\nmode = spread")
    assert found == {"irq70": "0", "irq71": "0", "irq72": "2"}
