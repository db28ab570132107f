"""What a test does in the guest. Nothing here asks tuneprof what the kernel holds."""

import re
import shlex
import textwrap
import time

from tests.command import checked_json, unnamed_failures
from tests.fakehost import path_of

NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
# Single rollbacks are left to the model: some tests make a dozen, and each check takes seconds.
CHECKED = {"apply", "set", "repair", "--transaction", "--to"}
LUN_WWID = "35000c50000000001"
# Names and numbers that the kernel hands out, and defaults that it works out from free memory.
PER_BOOT = (
    r"/sys/block/(sd|nvme)|/proc/irq/|/proc/sys/(user/|kernel/threads-max|fs/(epoll|.*notify)/"
    r"|net/ipv4/(tcp|udp)_mem|vm/(admin|user)_reserve)"
)


class Guest:
    def __init__(self, machine):
        self.machine = machine
        self.baseline = None
        self.cleanups = []
        self.is_fresh = self.is_spoiled = False
        self.settle()
        self.kernel = ".".join(self.sh("uname -r").split(".")[:2])
        self.store_outlives_a_stop = int(self.sh("systemctl --version").split()[1]) >= 254

    def settle(self):
        self.find_devices()
        # The emulator translates a library anew for each address that it is loaded at.
        self["kernel.randomize_va_space"] = 0

    def find_devices(self):
        """Names change between boots."""
        self.sh(f"until test -e /dev/mapper/{LUN_WWID}; do sleep 1; done; udevadm settle")
        resolved = self.sh(
            f"realpath /dev/disk/by-id/wwn-0x5000c50000000002 /dev/mapper/{LUN_WWID}"
        )
        self.hdd, self.map = re.findall(r"/dev/(\S+)", resolved)
        self.paths = self.sh(f"ls /sys/block/{self.map}/slaves").split()
        self.nic = self.sh("ls /sys/bus/virtio/drivers/virtio_net/*/net")
        self.e1000e = self.sh("ls /sys/bus/pci/drivers/e1000e/*/net")
        self.vmxnet3 = self.sh("ls /sys/bus/pci/drivers/vmxnet3/*/net")
        self.nvme, self.shared_nvme = (
            self.sh(f"grep -l ^{serial} /sys/block/nvme?n1/device/serial").split("/")[3]
            for serial in ("NVME1", "SHARED")
        )

    def sh(self, command, exits=0):
        code, output = self.machine.ask(command)
        assert exits is None or code == exits, f"{command}\n{output}"
        return output.strip()

    def __getitem__(self, name):
        """A sysctl's or a file's value; for a list of choices, the chosen one."""
        text = " ".join(self.sh(f"cat {path_of(name)}").split())
        chosen = re.search(r"\[(\S+)\]", text)
        return chosen[1] if chosen else text

    def __setitem__(self, name, value):
        self.sh(f"echo {shlex.quote(str(value))} > {path_of(name)}")

    def accepts(self, name, value):
        return self.machine.ask(f"echo {shlex.quote(str(value))} > {path_of(name)}")[0] == 0

    def queue(self, disk, file):
        return self[f"/sys/block/{disk}/queue/{file}"]

    def nic_affinities(self):
        """{IRQ number: CPU list}."""
        irqs = f"$(ls /sys/class/net/{self.nic}/device/../msi_irqs | sort -n)"
        rows = self.sh(f"for n in {irqs}; do echo $n $(< /proc/irq/$n/smp_affinity_list); done")
        return dict(row.split() for row in rows.splitlines())

    def wait_for(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(1)

    def preset(self, name, value):
        """Change a value by hand for the length of the test."""
        self.afterwards(f"echo {shlex.quote(self[name])} > {path_of(name)}")
        self[name] = value

    def put(self, path, text):
        self.afterwards(f"rm -f {path}")
        text = shlex.quote(textwrap.dedent(text).strip("\n") + "\n")
        self.sh(f"mkdir -p $(dirname {path}) && printf %s {text} > {path}")

    def profile(self, name, text):
        self.put(f"/etc/tuneprof/profiles/{name}.conf", text)
        return name

    def afterwards(self, command):
        self.cleanups.append(command)

    def tuneprof(self, *words, exits=0, prefix=""):
        output = self.sh(f"{prefix} tuneprof --json {shlex.join(words)} 2>/tmp/stderr", exits)
        document = checked_json(output)
        if (
            CHECKED & set(words)
            and "can_undo" in document
            and document["exit_code"] == 0
            and "--dry-run" not in words
        ):
            self.check_that_verify_agrees(document)
        return document

    def check_that_verify_agrees(self, result):
        """Success means that `verify` passes, but for what the command named."""
        if result["profiles"] or result["overrides"]:
            verified = checked_json(self.sh("tuneprof --json verify 2>/dev/null", exits=None))
            assert unnamed_failures(result, verified) == []
            is_excused = any(each["status"] != "unsupported" for each in result["skipped"])
            assert verified["exit_code"] == 0 or is_excused, verified

    def apply(self, text, *flags, exits=0):
        return self.tuneprof("apply", self.profile("p", text), *flags, exits=exits)

    def kernel_writes(self, *words):
        """The kernel files that the command writes, by strace."""
        self.tuneprof(*words, prefix="strace -f -qq -y --seccomp-bpf -e trace=write -o /tmp/trace")
        return re.findall(r"write\(\d+<(/(?:proc|sys)/[^>]+)>", self.sh("cat /tmp/trace"))

    def state(self):
        return dict(re.findall(r"^(\S+) = ?(.*)", self.sh("lab-state"), re.MULTILINE))

    def lasting_state(self):
        """The state, without what differs from one boot to the next."""
        state = self.state()
        for name, role in {self.hdd: "hdd", self.nvme: "flash", self.shared_nvme: "shared"}.items():
            state = {k.replace(f"/{name}/", f"/{role}/"): v for k, v in state.items()}
        return {name: value for name, value in state.items() if not re.match(PER_BOOT, name)}

    def begin(self):
        self.baseline = self.baseline or self.state()

    def end(self):
        cleanups, self.cleanups = self.cleanups, []
        commands = [
            "tuneprof off",
            *reversed(cleanups),
            "test -e /run/tuneprof/daemon || rm -rf /var/lib/tuneprof",
        ]
        output = self.sh("\n".join(commands))
        before, self.baseline = self.baseline, self.state()
        moved = differences(before or self.baseline, self.baseline)
        assert not moved, f"{moved}\n{output}"

    def restart(self, how):
        """`how` reboots the machine. Device names differ afterwards, and so does the baseline."""
        how()
        self.settle()
        self.baseline, self.is_spoiled = None, False


class ForeignGuest(Guest):
    """One of another architecture. It has the hard disk and the virtio NIC."""

    def find_devices(self):
        self.sh("udevadm settle")
        self.hdd = self.sh("ls /sys/bus/scsi/devices/*/block")
        self.nic = self.sh("ls /sys/bus/virtio/drivers/virtio_net/*/net")


class LoaderGuest(Guest):
    """One that boots through a boot loader. It has no device to tune."""

    def settle(self):
        pass


def differences(old, new):
    return {
        name: (old.get(name), new.get(name)) for name in old | new if old.get(name) != new.get(name)
    }
