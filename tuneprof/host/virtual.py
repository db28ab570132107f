"""Is this a virtual machine, and whose?"""

import re

from tuneprof.host import identity
from tuneprof.host.base import Host

DETECT = ("systemd-detect-virt", "--vm")
NONE = "none"
_XEN, _XEN_ROLE = "/sys/hypervisor/type", "/proc/xen/capabilities"
_TREE, _Z = "/proc/device-tree/hypervisor/compatible", "/proc/sysinfo"
_PARTITION = "/proc/device-tree/ibm,partition-name"
_OF_QEMU = ("/proc/device-tree/chosen/qemu,graphic-width", "/proc/device-tree/fw-cfg*")
_CLOCKS = "/sys/devices/system/clocksource/clocksource0/available_clocksource"
FILES = (_XEN, _XEN_ROLE, _TREE, _Z, _PARTITION, *_OF_QEMU, _CLOCKS)
# By the names of systemd-detect-virt. No file tells QEMU's emulation from KVM on every machine.
_BY_MAKER = {
    "amazon": "Amazon EC2",
    "google": "Google Compute",
    "kvm": "QEMU|KVM|OpenStack|KubeVirt",
    "vmware": "VMware",
    "microsoft": "Microsoft.* Virtual Machine",
    "oracle": "VirtualBox",
    "parallels": "Parallels",
    "bhyve": "BHYVE",
    "xen": "^Xen",
}
HYPERVISORS = (NONE, *_BY_MAKER, "powervm", "zvm", "other")


def hypervisor(host: Host) -> str:
    """Name it from files alone, so that an early boot and a snapshot get the same answer."""
    if host.read_or(_XEN) == "xen":
        return NONE if "control_d" in host.read_or(_XEN_ROLE) else "xen"
    flags = re.search(r"(?m)^flags\s*:.*", host.read_or("/proc/cpuinfo"))
    has_flag = bool(flags and "hypervisor" in flags[0].split())
    maker = " ".join(identity.maker(host))
    if name := next((name for name, mark in _BY_MAKER.items() if re.search(mark, maker)), ""):
        # A cloud's physical machines bear its name too.
        is_metal = not has_flag and (flags or "metal" in maker)
        return NONE if name in ("amazon", "google") and is_metal else name
    if program := re.search(r"(?m)^VM00 Control Program:\s*(\S+)", host.read_or(_Z)):
        return "zvm" if program[1] == "z/VM" else "kvm"
    if host.exists(_TREE):
        return next((n for n in ("kvm", "xen", "vmware") if n in host.read_or(_TREE)), "other")
    if any(map(host.glob, _OF_QEMU)) or "kvm-clock" in host.read_or(_CLOCKS):
        return "kvm"
    if host.exists(_PARTITION):
        return "powervm"
    return "other" if has_flag else NONE


def is_virtual(host: Host) -> bool:
    if hypervisor(host) != NONE:
        return True
    try:
        return host.query(DETECT).strip() != NONE
    except OSError:  # it fails on a physical machine
        return False
