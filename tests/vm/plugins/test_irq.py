"""Interrupts, and irqbalance."""

import pytest

from tests.command import moves, statuses


@pytest.mark.both_kernels
def test_managed_interrupts_are_unsupported(guest):
    guest.apply(
        f"[irq]\nof = block:{guest.nvme}\naffinity = 1-2\n[irq.timer]\ndevices = irq0\naffinity = 1"
    )
    admin, *queues = guest.sh(
        f"ls /sys/class/nvme/{guest.nvme[:-2]}/device/msi_irqs | sort -n"
    ).split()
    expected = {f"irq{irq}:affinity": "unsupported" for irq in ("0", *queues)}
    assert statuses(guest.tuneprof("verify")) == expected | {f"irq{admin}:affinity": "ok"}
    assert guest[f"/proc/irq/{admin}/smp_affinity_list"] == "1-2"
    assert guest.kernel_writes("apply") == []


def test_spread_intersect_and_the_default(guest):
    guest.apply(
        "[irq]\nof = name:virtio*put.*\naffinity = 1,3\nmode = spread\ndefault_affinity = node0"
    )
    assert list(guest.nic_affinities().values())[1:] == ["1", "3"]
    assert guest["/proc/irq/default_smp_affinity"] == "3"
    guest.apply(f"[irq]\nof = net:{guest.nic}\naffinity = 0-2\nmode = intersect")
    assert set(guest.nic_affinities().values()) == {"0-2"}


@pytest.mark.exhaustive
def test_irqbalance_leaves_pinned_interrupts_alone(guest):
    saved = guest.sh("grep . /proc/irq/*/smp_affinity_list").splitlines()
    guest.afterwards(
        "; ".join("echo {2} 2>/dev/null > {0}".format(*row.partition(":")) for row in saved)
    )
    guest.afterwards("systemctl stop irqbalance; mv /tmp/irqbalance /etc/default/")
    guest.sh("cp -p /etc/default/irqbalance /tmp/")
    guest.sh("echo 'IRQBALANCE_ARGS=\"-t 1\"' > /etc/default/irqbalance")
    guest.sh("systemctl start irqbalance")
    guest.wait_for(lambda: "0-3" not in guest.nic_affinities().values())
    guest.profile("p", "[irq]\nof = net:e*\naffinity = 0,3")
    assert "irqbalance:banned" in moves(guest.tuneprof("plan", "p"))
    guest.tuneprof("apply", "p")
    for command in ("sleep 6", "systemctl restart irqbalance; sleep 6"):
        guest.sh(command)
        assert set(guest.nic_affinities().values()) == {"0,3"}
    guest.tuneprof("verify")
    guest.tuneprof("off")
    for irq in guest.nic_affinities():
        guest[f"/proc/irq/{irq}/smp_affinity_list"] = "0,3"
    guest.sh("systemctl restart irqbalance")
    guest.wait_for(lambda: "0,3" not in guest.nic_affinities().values())
