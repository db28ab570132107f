"""The numbers that tuneprof gives to the kernel and the C library, on each architecture."""

import json
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from tests.vm.lab import foreign_image
from tests.vm.lab.image import GUEST_FILES
from tuneprof.daemon import fanotify, memory_lock, processes
from tuneprof.host.daemon_link import PACKAGE
from tuneprof.plugins.bootloader import guards

pytestmark = [pytest.mark.every_arch, pytest.mark.exhaustive]
# By Debian's name: `uname -m`, the folder of the headers, and what its compiler would define.
TARGETS = {
    "": ("x86_64", "x86_64-linux-gnu", "__x86_64__"),
    "arm64": ("aarch64", "aarch64-linux-gnu", "__aarch64__"),
    "ppc64el": ("ppc64le", "powerpc64le-linux-gnu", "__powerpc64__"),
}
HEADERS = """stddef.h linux/fanotify.h linux/fcntl.h linux/netlink.h linux/connector.h
    linux/cn_proc.h asm/mman.h asm/setup.h asm/socket.h"""
AFTER_TWO_HEADERS = "sizeof(struct nlmsghdr) + sizeof(struct cn_msg)"


def offsets(layout):
    """Where each field of a `struct` format starts."""
    fields = re.finditer(r"\d*[^\dx=]", layout.format)
    return [struct.calcsize(layout.format[: field.start()]) for field in fields]


def claims(machine):
    """By the C expression, what tuneprof takes it to be."""
    _, mask, descriptor, pid = offsets(fanotify._EVENT)
    what, ids = offsets(processes._EVENT)
    # It imports systemd's binding, which only the guest is sure to have.
    holders = Path(PACKAGE, "daemon/holders.py").read_text()
    return {
        "MCL_CURRENT | MCL_FUTURE": memory_lock.lock_flags(machine),
        "M_TRIM_THRESHOLD": memory_lock._M_TRIM_THRESHOLD,
        "M_MMAP_THRESHOLD": memory_lock._M_MMAP_THRESHOLD,
        "FAN_CLOEXEC | FAN_NONBLOCK": fanotify._CLOEXEC_AND_NONBLOCK,
        "FAN_MARK_ADD": fanotify._ADD,
        "FAN_MARK_REMOVE": fanotify._REMOVE,
        "FAN_MARK_FILESYSTEM": fanotify._FILESYSTEM,
        "FAN_MODIFY": fanotify._MODIFY,
        "FAN_Q_OVERFLOW": fanotify._OVERFLOW,
        "FAN_EVENT_ON_CHILD": fanotify._ON_CHILD,
        "AT_FDCWD": fanotify._AT_CWD,
        "sizeof(struct fanotify_event_metadata)": fanotify._EVENT.size,
        "offsetof(struct fanotify_event_metadata, mask)": mask,
        "offsetof(struct fanotify_event_metadata, fd)": descriptor,
        "offsetof(struct fanotify_event_metadata, pid)": pid,
        "NETLINK_CONNECTOR": processes._NETLINK_CONNECTOR,
        "CN_IDX_PROC": processes._CN_IDX_PROC,
        "NLMSG_DONE": processes._NLMSG_DONE,
        "PROC_CN_MCAST_LISTEN": processes._LISTEN,
        "PROC_CN_MCAST_IGNORE": processes._IGNORE,
        "PROC_EVENT_FORK": processes._FORK,
        "PROC_EVENT_EXEC": processes._EXEC,
        "PROC_EVENT_COMM": processes._COMM,
        f"{AFTER_TWO_HEADERS} + offsetof(struct proc_event, what)": what,
        f"{AFTER_TWO_HEADERS} + offsetof(struct proc_event, event_data)": ids,
        "SO_TIMESTAMP_OLD": int(re.search(r"_SO_TIMESTAMP = (\d+)", holders)[1]),
        # x86 keeps this one out of the headers that programs get.
        **({} if machine == "x86_64" else {"COMMAND_LINE_SIZE": guards._USUAL_LINE_SIZE}),
    }


def test_the_constants_are_those_of_the_headers(pytestconfig):
    """This machine's compiler reads them: all three have the same sizes and byte order."""
    arch = pytestconfig.getoption("--arch")
    machine, triplet, macro = TARGETS[arch]
    top = foreign_image.ensure(arch) / "include" if arch else Path("/usr/include")
    lines = [f"#include <{name}>" for name in HEADERS.split()]
    lines += re.findall(r"(?m)^# *define M_\w+ .*", (top / "malloc.h").read_text())
    lines += [
        f'_Static_assert(({c}) == {n}, "{c} is not {n}");' for c, n in claims(machine).items()
    ]
    own = subprocess.check_output(["gcc", "-print-file-name=include"], text=True).strip()
    compiler = ["gcc", "-fsyntax-only", "-nostdinc", "-U__x86_64__", f"-D{macro}"]
    compiler += [f"-I{top}/{triplet}", f"-I{top}", f"-I{own}", "-xc", "-"]
    done = subprocess.run(compiler, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_kernel_acts_on_the_constants(guest, pytestconfig):
    arch = pytestconfig.getoption("--arch")
    assert guest.sh("uname -m") == TARGETS[arch][0]
    assert guest.sh("getconf PAGESIZE") == ("65536" if arch == "ppc64el" else "4096")
    shutil.copy(GUEST_FILES / "constants.py", guest.machine.io)
    results = json.loads(guest.sh("python3 /io/constants.py"))
    assert list(results.values()) == [True] * 5, results
