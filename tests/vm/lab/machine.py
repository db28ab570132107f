"""Boots, talks to and stops the QEMU guest."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from itertools import chain

from . import image

PATIENCE = 300  # seconds for a boot or a shutdown


def hardware():
    """Two NUMA nodes, each one core with two threads; disks with one path and with two; NICs."""
    # One emulator thread: with several, the kernel can panic while it patches its own code.
    # No cx16: the flags have come out corrupt in kmalloc, which is that instruction's main user.
    words = "-machine q35 -accel tcg,thread=single -cpu qemu64,-cx16,+pdpe1gb,vendor=GenuineIntel"
    words += " -m 6G -smp 4,sockets=2,cores=1,threads=2"
    for node in (0, 1):
        words += f" -object memory-backend-ram,id=m{node},size=3G"
        words += f" -numa node,nodeid={node},cpus={2 * node}-{2 * node + 1},memdev=m{node}"
        words += f" -device virtio-scsi-pci,id=hba{node}"
    for name in ("nvme", "shared", "hdd", "path0", "path1"):
        words += f" -blockdev null-co,node-name={name},size={2**30},read-zeroes=on"
    for path in (0, 1):
        words += f" -device scsi-hd,id=lun{path},bus=hba{path}.0,drive=path{path}"
        words += ",serial=LUN1,wwn=0x5000c50000000001"
    words += " -device scsi-hd,bus=hba0.0,drive=hdd,serial=HDD1,wwn=0x5000c50000000002"
    words += ",rotation_rate=7200 -device nvme,drive=nvme,serial=NVME1"
    words += " -netdev hubport,id=nic,hubid=0 -device virtio-net-pci,netdev=nic"
    words += " -netdev hubport,id=intel,hubid=1 -device e1000e,netdev=intel,romfile="
    words += " -netdev hubport,id=queues,hubid=2 -device vmxnet3,netdev=queues,romfile="
    words += " -device nvme-subsys,id=subsystem,nqn=lab"
    words += " -device nvme,serial=SHARED,subsys=subsystem" * 2
    words += " -device nvme-ns,drive=shared,nsid=1,shared=on"
    return words.split()


class Machine:
    """The guest has no network. `io` on this side is its /io."""

    def __init__(self):
        self.folder = image.HOME / os.environ.get("TUNEPROF_GUEST", "guest")
        self.io = self.folder / "io"

    def up(self, series="", suite="bookworm"):
        """By default with the suite's newest kernel."""
        built = image.ensure(suite)
        kernel = max((built / "boot").glob(f"vmlinuz-{series}.*" if series else "vmlinuz-*"))
        initrd = kernel.with_name(kernel.name.replace("vmlinuz", "initrd.img"))
        argv = ["qemu-system-x86_64", *hardware(), "-kernel", kernel, "-initrd", initrd]
        self.create(built / "root.img", argv, "root=LABEL=root rw console=ttyS0")
        self.boot()

    def create(self, disk_image, argv, command_line=None):
        """Make a new guest of this emulator. With no command line, its disk must hold a loader."""
        self.down()
        self.io.mkdir(parents=True)
        disk, kind = self.folder / "disk", "qcow2" if command_line is None else "raw"
        image.run("qemu-img", "create", "-qfqcow2", f"-F{kind}", "-b", disk_image, disk)
        options = [
            ("-display", "none"),
            # A flush would wait for whatever else this machine writes. A power cut loses no more.
            ("-drive", f"file={disk},if=virtio,cache=unsafe"),
            ("-serial", f"file:{self.folder}/console.log"),
            ("-qmp", f"unix:{self.folder}/qmp,server,nowait"),
            ("-device", "virtio-serial-pci"),
            ("-chardev", f"socket,id=lab,path={self.folder}/agent,server=on,wait=off"),
            ("-device", "virtserialport,chardev=lab,name=lab"),
            ("-virtfs", f"local,path={self.io},mount_tag=io,security_model=none"),
        ]
        argv = [*argv, "-nodefaults", "-daemonize", "-no-reboot", *chain(*options)]
        if command_line is not None:
            argv += ["-append", f"{command_line} quiet mitigations=off panic=-1"]
        (self.folder / "argv.json").write_text(json.dumps(list(map(str, argv))))

    def _launch(self, kernel_arguments=""):
        """Always a new QEMU process: after a reset the same one boots several times slower."""
        argv = json.loads((self.folder / "argv.json").read_text())
        if kernel_arguments:
            assert argv[-2] == "-append", "this guest's boot loader gives the arguments"
            argv[-1] += f" {kernel_arguments}"
        subprocess.run(argv, check=True)

    @property
    def console(self):
        """What the newest boot has written there."""
        return (self.folder / "console.log").read_text(errors="replace")

    def boot(self, kernel_arguments=""):
        if not self.comes_up(kernel_arguments):
            raise RuntimeError(f"the guest reset itself as it booted:\n{self.console[-3000:]}")

    def comes_up(self, kernel_arguments=""):
        """Start one boot. False if it ends with the guest resetting itself."""
        self._launch(kernel_arguments)
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                self.ask("true", timeout=2)
                return True
            except (ConnectionRefusedError, FileNotFoundError):  # QEMU has exited
                return False
            except OSError:
                time.sleep(1)
        raise RuntimeError(f"the guest did not boot:\n{self.console[-3000:]}")

    def ask(self, command, timeout=300):
        """Run a shell command in the guest as root; return its exit code and its output."""
        token = uuid.uuid4().hex
        request = {"id": token, "command": command, "timeout": timeout}
        with self._connect("agent", timeout + 5) as link:
            link.sendall(json.dumps(request).encode() + b"\n")
            for line in link.makefile():
                if token in line:
                    reply = json.loads(line)
                    return reply["code"], reply["output"]
        raise ConnectionError("the guest closed the connection")

    def qmp(self, command, **arguments):
        with self._connect("qmp", 30) as link:
            request = json.dumps({"execute": command, "arguments": arguments})
            link.sendall(b'{"execute":"qmp_capabilities"}\n' + request.encode() + b"\n")
            replies = (line for line in link.makefile() if '"return"' in line or '"error"' in line)
            next(replies, "")
            return json.loads(next(replies, "{}"))

    def shut_down(self):
        self.ask("systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
        self._wait_for_exit()

    def reboot(self, kernel_arguments=""):
        self.shut_down()
        self.boot(kernel_arguments)

    def powercut(self):
        self._stop()
        self.boot()

    def powercut_until_console_says(self, text):
        """For a boot that is not expected to bring the agent up."""
        self._stop()
        self._launch()
        deadline = time.monotonic() + PATIENCE
        while text not in self.console:
            assert time.monotonic() < deadline, f"the console never said {text!r}"
            time.sleep(1)

    def answers(self):
        try:
            return self.ask("true", timeout=2)[0] == 0
        except OSError:
            return False

    def down(self):
        self._stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _connect(self, name, timeout):
        link = socket.socket(socket.AF_UNIX)
        link.settimeout(timeout)
        try:
            link.connect(str(self.folder / name))
        except OSError:
            link.close()
            raise
        return link

    def _stop(self):
        with contextlib.suppress(OSError):
            self.qmp("quit")
        self._wait_for_exit()

    def _wait_for_exit(self):
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            time.sleep(0.5)
            try:
                self._connect("qmp", 5).close()
            except OSError:
                return
        raise RuntimeError(f"the guest did not stop: see {self.folder}/console.log")
