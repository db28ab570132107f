"""Interrupts, and irqbalance."""

import pytest

from tests.command import moves, statuses
from tests.vm.guest_host import differences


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
    assert list(guest.nic_affinities().values())[1:] == ["1", "1"]  # one queue's two directions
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


# irqbalance's own answer ends with the mask of the CPUs that it has banned.
ASK_IRQBALANCE = """python3 -c '
import glob, socket
link = socket.socket(socket.AF_UNIX)
link.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
link.connect(glob.glob("/run/irqbalance/*.sock")[0])
link.send(b"setup")
print(link.recv(9999).decode().split()[-1])'"""


@pytest.mark.exhaustive
@pytest.mark.spoils_boot
def test_what_the_kernel_command_line_sets_aside_or_overrules(guest):
    def banned():
        guest.wait_for(lambda: guest.machine.ask(ASK_IRQBALANCE)[0] == 0)
        return int(guest.sh(ASK_IRQBALANCE).replace(",", ""), 16)

    guest.restart(lambda: guest.machine.reboot("isolcpus=3 nohz_full=2 brd.rd_size=777"))
    guest.afterwards("systemctl stop irqbalance")
    guest.sh("systemctl start irqbalance")
    done = guest.apply(
        f"""
        [net]
        devices = {guest.nic}
        rps_cpus = 0-3
        [irqbalance]
        banned_cpus = 1
        [modules]
        brd = +r rd_nr=0 rd_size=4242
        [bootloader]
        skip_grub_config = true
        cmdline = nohz_full=2 isolcpus=3
    """
    )
    assert moves(done)[f"{guest.nic}:rx-0.rps_cpus"][1] == "3"
    assert [change["asked"] for change in done["changes"]] == [None] * 3
    assert guest[f"/sys/class/net/{guest.nic}/queues/rx-0/rps_cpus"] == "3"
    assert banned() == 0b1110
    assert guest["/sys/module/brd/parameters/rd_size"] == "777"
    (pending,) = done["skipped"]
    assert pending["note"] == "the kernel command line wins, with brd.rd_size=777"
    guest.apply("[irqbalance]\nbanned_cpus = none")
    assert banned() == 0
    guest.tuneprof("off")
    assert banned() == 0b1100


@pytest.mark.exhaustive
def test_queues_get_whole_cores_first_and_packet_steering_follows(guest):
    nic = guest.vmxnet3
    guest.afterwards(f"ip link set {nic} down; udevadm settle")
    guest.sh(f"ip link set {nic} up")
    guest.baseline = guest.state()  # its interrupts exist from now on

    def queues(side, file):
        return guest.sh(f"cat /sys/class/net/{nic}/queues/{side}-*/{file}").split()

    guest.apply(
        f"""
        [irq]
        of = net:{nic}
        affinity = 0-3
        mode = spread
        [net]
        devices = {nic}
        xps_cpus = 0-3
        rps_cpus = node1
        rps_flow_cnt = 1000
    """
    )
    named = guest.sh(f"cat /proc/irq/*/{nic}-rxtx-?/../smp_affinity_list")
    assert named.split() == ["0", "2", "1", "3"]
    assert guest.sh(f"cat /proc/irq/*/{nic}-event*/../smp_affinity_list") == "0-3"
    assert queues("tx", "xps_cpus") == ["1", "4", "2", "8"]
    assert (queues("rx", "rps_cpus"), queues("rx", "rps_flow_cnt")) == (["c"] * 4, ["1024"] * 4)
    assert guest["net.core.rps_sock_flow_entries"] == "4096"
    guest.tuneprof("off")
    assert differences(guest.baseline, guest.state()) == {}
    assert {*queues("tx", "xps_cpus"), *queues("rx", "rps_cpus")} == {"0"}
    guest.baseline = None

    # No packet has come since, so the kernel has yet to make the moves of that undo.
    guest.sh(f"ip link set {nic} down")
    skipped = guest.apply(f"[irq]\nof = net:{nic}\naffinity = 1")["skipped"]
    assert skipped
    assert all("shut down" in each["note"] for each in skipped)
    guest.sh(f"ip link set {nic} up")
    guest.tuneprof("repair")
    assert set(guest.sh(f"cat /proc/irq/*/{nic}-*/../smp_affinity_list").split()) == {"1"}
