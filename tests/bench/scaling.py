"""How the command grows with devices and with history, on snapshot folders."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.fakehost import FakeHost
from tuneprof import api

# Its own peak, which a child's rusage would mix with this process's.
LAUNCHER = """import sys; from tuneprof.cli import main; code = main()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]); sys.exit(code)"""


def measure(host, words):
    """Seconds, and peak MiB."""
    argv = [sys.executable, "-c", LAUNCHER, "--root", host.root, *words]
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    start = time.monotonic()
    done = subprocess.run(argv, check=True, capture_output=True, env=environment)
    return time.monotonic() - start, int(done.stdout.split()[-1]) / 1024


def host_with(folder, disks):
    host = FakeHost(folder)
    for number in range(disks):
        host.disk(f"nullb{number}")
    for value in (16, 32):
        host.profile(f"disks{value}", f"[disk]\nreadahead = {value}")
        host.profile(f"small{value}", f"[sysctl]\nvm.swappiness = {value}")
    return host


def compare(title, hosts, commands, rounds):
    """In turns, so that a drifting machine slows both alike."""
    found = {}
    for _ in range(rounds):
        for words in commands:
            for index, host in enumerate(hosts):
                found.setdefault(words[0], ([], []))[index].append(measure(host, words))
    for command, sides in found.items():
        (t0, m0), (t1, m1) = (map(median, zip(*side)) for side in sides)
        print(
            f"{title}, {command}: {t0:.3f} to {t1:.3f} s ({t1 / t0:.2f} times),"
            f" {m0:.0f} to {m1:.0f} MiB ({m1 / m0:.2f} times)",
            flush=True,
        )


def main():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        hosts = [host_with(Path(scratch, str(count)), count) for count in (1000, 10000)]
        commands = [["plan", "disks16"], ["apply", "disks16"], ["verify"], ["apply", "disks32"]]
        compare("1,000 to 10,000 devices", hosts, commands, 3)
        hosts = [host_with(Path(scratch, "new"), 1000), hosts[0]]
        for number in range(100):
            api.apply(f"disks{(16, 32)[number % 2]}", root=hosts[1].root)
        for host in hosts:
            api.apply("small16", root=host.root)
        commands = [["apply", "small32"], ["status"], ["rollback"], ["off"], ["apply", "small16"]]
        compare("0 to 100,000 changes", hosts, commands, 15)
