"""Runs in the guest: has the kernel act on each number that tuneprof spells out for itself."""

import json
import mmap
import os
import re
import select
import socket
import subprocess
from pathlib import Path

from tuneprof.daemon import holders, processes
from tuneprof.daemon.fanotify import Fanotify
from tuneprof.daemon.memory_lock import MemoryLock
from tuneprof.host import threads

FILES = ("/proc/sys/vm/swappiness", "/sys/kernel/mm/transparent_hugepage/khugepaged/defrag")


def locked_kib():
    return int(re.search(r"VmLck:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def memory_is_locked_now_and_later():
    warnings = []
    lock = MemoryLock(warnings.append)
    lock.acquire()
    at_first = locked_kib()
    with mmap.mmap(-1, 8 << 20):
        grown = locked_kib() - at_first
    lock.release()
    return not warnings and at_first > 4096 and grown >= 8192 and locked_kib() == 0


def writes_are_heard_with_their_pid():
    watch = Fanotify()
    for path in map(Path, FILES):
        path.write_text(path.read_text())
    writes, _ = watch.read(set(), 1024)
    return {(path, os.getpid()) for path in FILES} <= set(writes)


def a_new_process_is_heard():
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, processes._NETLINK_CONNECTOR)
    link.bind((0, processes._CN_IDX_PROC))
    processes._ask(link, processes._LISTEN)
    child = subprocess.Popen(["true"])
    child.wait()
    events = set()
    while select.select([link], [], [], 0)[0]:
        event, _, process, _, new = processes._EVENT.unpack_from(link.recv(256))
        events.add((event, new if event == processes._FORK else process))
    processes._ask(link, processes._IGNORE)
    return {(processes._FORK, child.pid), (processes._EXEC, child.pid)} <= events


def packets_get_a_time_stamp():
    sender, receiver = socket.socketpair(type=socket.SOCK_DGRAM)
    receiver.setsockopt(socket.SOL_SOCKET, holders._SO_TIMESTAMP, 1)
    sender.send(b"x")
    ((_, kind, stamp),) = receiver.recvmsg(1, 64)[1]
    return (kind, len(stamp)) == (holders._SO_TIMESTAMP, 16)


def kernel_threads_are_told_by_their_flags():
    def flags(name):
        pid = subprocess.check_output(["pgrep", "-x", name], text=True).split()[0]
        bits = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[6])
        return bool(bits & threads._KERNEL_THREAD), bool(bits & threads._BOUND_TO_ITS_CPUS)

    found = [flags(name) for name in ("ksoftirqd/0", "kthreadd", "systemd")]
    return found == [(True, True), (True, False), (False, False)]


CHECKS = (
    memory_is_locked_now_and_later,
    writes_are_heard_with_their_pid,
    a_new_process_is_heard,
    packets_get_a_time_stamp,
    kernel_threads_are_told_by_their_flags,
)
print(json.dumps({check.__name__: check() for check in CHECKS}))
