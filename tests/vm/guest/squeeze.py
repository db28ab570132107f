"""Runs in the guest: shrinks a process's udev socket, which libudev makes too large to fill."""

import contextlib
import ctypes
import os
import socket
import sys

PIDFD_GETFD, NETLINK_KOBJECT_UEVENT = 438, 15
process = os.pidfd_open(int(sys.argv[1]))
for number in map(int, os.listdir(f"/proc/{sys.argv[1]}/fd")):
    with contextlib.suppress(OSError, ValueError):
        link = socket.socket(fileno=ctypes.CDLL(None).syscall(PIDFD_GETFD, process, number, 0))
        if (link.family, link.proto) == (socket.AF_NETLINK, NETLINK_KOBJECT_UEVENT):
            print(link.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF))
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
