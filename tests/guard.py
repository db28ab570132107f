"""Makes it impossible for a test to tune the machine that runs it."""

import os
import sys

PROTECTED = ("/proc/", "/sys/", "/dev/cpu_dma", "/etc/", "/boot/", "/var/lib/tuneprof", "/run/")
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_CHANGES = {"os.mkdir": 0, "os.remove": 0, "os.rename": 1, "os.symlink": 1, "sqlite3.connect": 0}
_ADMIN_PROGRAMS = {"systemctl", "multipathd", "dmsetup", "modprobe", "sysctl", "update-grub"}
_READ_ONLY = {"snapshot", "--version", "--help"}


class WouldTuneThisMachine(BaseException):
    """Not an Exception, so that no handler in the product can swallow it."""


def install():
    sys.addaudithook(_check)


def _check(event, arguments):
    if event == "open" and arguments[2] & _WRITES:
        _check_path(arguments[0])
    elif event in _CHANGES:
        _check_path(arguments[_CHANGES[event]])
    elif event == "subprocess.Popen":
        _check_program([os.fsdecode(word) for word in arguments[1]])
    elif event in ("os.kill", "os.killpg") and arguments[1] and abs(arguments[0]) <= 2:
        # Signalling group 1 is signalling every process. None of these is a test's own child.
        raise WouldTuneThisMachine(f"{event}{arguments}")


def _check_path(path):
    if not isinstance(path, int) and os.path.realpath(os.fsdecode(path)).startswith(PROTECTED):
        raise WouldTuneThisMachine(path)


def _check_program(argv):
    program = os.path.basename(argv[0])
    is_tuneprof = program == "tuneprof" or argv[1:3] == ["-m", "tuneprof"]
    is_safe = "--root" in argv or not _READ_ONLY.isdisjoint(argv)
    only_asks = [program, *argv[1:2]] == ["systemctl", "show"]
    if (program in _ADMIN_PROGRAMS and not only_asks) or (is_tuneprof and not is_safe):
        raise WouldTuneThisMachine(argv)
