"""How the command grows with devices and with history, on snapshot folders."""

import tempfile
from pathlib import Path
from statistics import median

from tests import large_hosts
from tests.audit import history
from tests.bench import cost
from tests.fakehost import FakeHost
from tuneprof import api


def measure(host, words):
    words = [word.replace("ROOT", str(host.root)) for word in words]
    return cost.of_command(host.root, words, int(words[0] in ("lint", "audit")))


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


def profile_from(shape):
    return lambda host, count: host.profile("p", shape(host, count))


PLAN, LINT = ["plan", "p"], ["lint", "p"]
INTERRUPTS = {
    "selected by name": "affinity = 1-{half}",
    "intersected": "mode = intersect\naffinity = 1-{half}",
    "spread": "mode = spread\naffinity = local",
}
SHAPES = """disks_by_name disks_by_mount disks_by_udev maps_by_name mount_options nics_by_name
    sysctl_globs users_with_limits volumes_on_eight_disks partitioned_disks""".split()
RULES = "rules_for_luns rules_with_globs rules_by_attribute rules_that_run".split()
LEGACY = {
    **dict.fromkeys(RULES, (large_hosts.LUN_RULES, 100, 1000)),
    "unknown_sysctls": (large_hosts.OLD_SYSCTLS, 8000, 80000),
}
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
    "undefined variables": (profile_from(large_hosts.undefined_variables), LINT, 200, 2000),
    "misspelt keys": (profile_from(large_hosts.misspelt_keys), LINT, 5000, 50000),
    **{
        name.replace("_", " "): (profile_from(getattr(large_hosts, name)), PLAN, 100, 1000)
        for name in SHAPES
    },
    **{
        f"{name.replace('_', ' ')} for {words[0]}": (getattr(large_hosts, name), words, *counts)
        for name, (file, *counts) in LEGACY.items()
        for words in (["inventory"], ["capture", "--from", f"ROOT{file}"])
    },
    "nodes with huge pages": (profile_from(large_hosts.nodes_with_huge_pages), PLAN, 20, 200),
}


def compare(title, hosts, commands, rounds):
    """In turns, so that a drifting machine slows both alike."""
    found = {}
    for _ in range(rounds):
        for words in commands:
            for index, host in enumerate(hosts):
                found.setdefault(words[0], ([], []))[index].append(measure(host, words))
    for command, sides in found.items():
        print(f"{title}, {command}: {cost.growth(*map(cost.middle, sides))}", flush=True)


def _chain(line, count):
    links = (line.format(n=n, next=n + 1) for n in range(count))
    return "\n".join(["[variables]", *links, f"v{count} = 1", "[sysctl]", "vm.swappiness = ${v0}"])


def refusals():
    """What a profile costs that is far past one of the stated limits."""
    uses = large_hosts.each(9000, "-a.k{n} = ${{big}}")
    beyond = {
        "a file of 200 MiB": {"p": "#" * (200 << 20)},
        "includes 2,000 deep": {f"p{n or ''}": f"[main]\ninclude = p{n + 1}" for n in range(2000)},
        "2,000 includes": {
            "p": "[main]\ninclude = " + ", ".join(f"q{n}" for n in range(2000)),
            **{f"q{n}": "[sysctl]" for n in range(2000)},
        },
        "a key of 1 MB": {"p": f"[sysctl]\n{'a' * 10**6} = 1"},
        "variables that double 60 times": {"p": _chain("v{n} = ${{v{next}}}${{v{next}}}", 60)},
        "variables 10,000 deep": {"p": _chain("v{n} = ${{v{next}}}", 10000)},
        "500 MiB of values": {"p": f"[variables]\nbig = {'1' * 60000}\n[sysctl]\n{uses}"},
        "CPU 10,000,000,000": {"p": "[scheduler]\nisolated_cores = 1-10000000000"},
    }
    for what, profiles in beyond.items():
        with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
            host = FakeHost(Path(scratch))
            for name, text in profiles.items():
                host.profile(name, text)
            seconds, mib = cost.middle(cost.of_command(host.root, PLAN, 2) for _ in range(3))
        print(f"to refuse {what}: {seconds:.2f} s, {mib:.0f} MiB", flush=True)


def audits(rounds=9):
    """`audit` over 400 days, beside `verify` on the same host."""
    whole = ["audit", "--since", "400d"]
    commands = [["verify"], ["audit"], whole, [*whole, "--json"]]
    for each_day, is_hard in ((1, False), (10, False), (10, True), (45, False)):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
            host = FakeHost(Path(scratch, "host"))
            api.apply("postgresql", root=host.root)
            history.fill(str(host.root), 400, each_day, is_hard=is_hard)
            page = [*whole, "--html", f"{scratch}/audit.html"]
            turns = [
                [measure(host, words)[0] for words in (*commands, page)] for _ in range(rounds)
            ]
        verify, *others = map(median, zip(*turns))
        ratios = "a week {:.1f}, 400 days {:.1f}, as JSON {:.1f}, with a page {:.1f}"
        print(
            f"{each_day} drifts and {each_day} commands a day{', hard' if is_hard else ''},",
            f"in verifies of {verify:.3f} s:",
            ratios.format(*(other / verify for other in others)),
            flush=True,
        )


def main():
    refusals()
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
