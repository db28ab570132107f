"""How the command grows with devices and with history, on snapshot folders."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests import large_hosts
from tests.audit import history
from tests.fakehost import FakeHost
from tuneprof import api

# Its own peak, which a child's rusage would mix with this process's.
LAUNCHER = """import sys; from tuneprof.cli import main; code = main()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]); sys.exit(code)"""


def children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(host, words):
    """Seconds of CPU time, and peak MiB."""
    argv = [sys.executable, "-c", LAUNCHER, "--root", host.root, *words]
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    start = children_cpu()
    done = subprocess.run(argv, check=False, capture_output=True, env=environment)
    assert done.returncode == (words[0] in ("lint", "audit")), done.stderr
    return children_cpu() - start, int(done.stdout.split()[-1]) / 1024


def host_with(folder, disks):
    host = FakeHost(folder)
    for number in range(disks):
        host.disk(f"nullb{number}")
    for value in (16, 32):
        host.profile(f"disks{value}", f"[disk]\nreadahead = {value}")
        host.profile(f"small{value}", f"[sysctl]\nvm.swappiness = {value}")
    return host


def with_interrupts(section):
    def build(host, cpus):
        for name in ("online", "present"):
            host[f"/sys/devices/system/cpu/{name}"] = f"0-{cpus - 1}"
        for cpu in range(cpus):
            host[f"/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"] = cpu // 64
        for irq in range(30, 30 + 8 * cpus):
            host[f"/proc/irq/{irq}/smp_affinity_list"] = f"0-{cpus - 1}"
            host[f"/sys/kernel/irq/{irq}/actions"] = f"q{irq}"
        host.profile("p", "[irq]\n" + section.format(half=cpus // 2))

    return build


def undefined_variables(host, count):
    lines = (f"[variables]\nv{n} = 1\n[sysctl]\n-a.k{n} = ${{w{n}}}" for n in range(count))
    host.profile("p", "\n".join(lines))


def misspelt_keys(host, count):
    host.profile("p", "\n".join(["[sysctl]", *(f"vm.swap{n} = 1" for n in range(count))]))


def profile_from(shape):
    return lambda host, count: host.profile("p", shape(host, count))


PLAN, LINT = ["plan", "p"], ["lint", "p"]
INTERRUPTS = {
    "selected by name": "affinity = 1-{half}",
    "intersected": "mode = intersect\naffinity = 1-{half}",
    "spread": "mode = spread\naffinity = local",
}
SHAPES = """disks_by_name disks_by_mount disks_by_udev maps_by_name mount_options nics_by_name
    sysctl_globs users_with_limits""".split()
GROWTH = {
    **{
        f"CPUs, each with 8 interrupts {how}": (
            with_interrupts(f"of = name:q*\n{lines}"),
            PLAN,
            128,
            1024,
        )
        for how, lines in INTERRUPTS.items()
    },
    "undefined variables": (undefined_variables, LINT, 200, 2000),
    "misspelt keys": (misspelt_keys, LINT, 200, 2000),
    **{
        name.replace("_", " "): (profile_from(getattr(large_hosts, name)), PLAN, 100, 1000)
        for name in SHAPES
    },
    "nodes with huge pages": (profile_from(large_hosts.nodes_with_huge_pages), PLAN, 8, 64),
}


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


def audits(rounds=9):
    """`audit` over 400 days, beside `verify` on the same host."""
    whole = ["audit", "--since", "400d"]
    commands = [["verify"], ["audit"], whole, [*whole, "--json"]]
    for each_day in (1, 10, 45):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
            host = FakeHost(Path(scratch, "host"))
            api.apply("postgresql", root=host.root)
            history.fill(str(host.root), 400, each_day)
            page = [*whole, "--html", f"{scratch}/audit.html"]
            turns = [
                [measure(host, words)[0] for words in (*commands, page)] for _ in range(rounds)
            ]
        verify, *others = map(median, zip(*turns))
        ratios = "a week {:.1f}, 400 days {:.1f}, as JSON {:.1f}, with a page {:.1f}"
        print(
            f"{each_day} drifts and {each_day} commands a day, in verifies of {verify:.3f} s:",
            ratios.format(*(other / verify for other in others)),
            flush=True,
        )


def main():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        for number, (what, (build, words, *counts)) in enumerate(GROWTH.items()):
            hosts = [FakeHost(Path(scratch, f"{number}-{count}")) for count in counts]
            for host, count in zip(hosts, counts):
                build(host, count)
            compare("{:,} to {:,} ".format(*counts) + what, hosts, [words], 5)
        hosts = [host_with(Path(scratch, str(count)), count) for count in (1000, 10000)]
        commands = [["plan", "disks16"], ["apply", "disks16"], ["verify"], ["apply", "disks32"]]
        compare("1,000 to 10,000 disks", hosts, commands, 3)
        hosts = [host_with(Path(scratch, "new"), 1000), hosts[0]]
        for number in range(100):
            api.apply(f"disks{(16, 32)[number % 2]}", root=hosts[1].root)
        for host in hosts:
            api.apply("small16", root=host.root)
        commands = [["apply", "small32"], ["status"], ["rollback"], ["off"], ["apply", "small16"]]
        compare("0 to 100,000 changes", hosts, commands, 15)
