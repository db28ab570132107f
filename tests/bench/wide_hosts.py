"""A tuned host with a past, drawn from a seed, that can be made larger in every way at once."""

import random
import time

from tests import large_hosts
from tests.commands.test_recommend import process
from tests.fakehost import FakeHost, sysctl_path
from tests.measure.recordings import DISK, SMALL_READS, recording
from tests.plugins.test_irq import add_nic
from tuneprof import api
from tuneprof.host import observed_writes
from tuneprof.journal import drift_log

SMALL = {
    "disks": 10,
    "cpus": 8,  # with a NUMA node for every eight
    "interfaces": 4,  # each with four interrupts
    "layers": 2,
    "legacy files": 5,
    "transactions": 20,
    "drift events": 20,
    "processes": 100,
}
CPU = "/sys/devices/system/cpu"
DRIFTED = "vm.vfs_cache_pressure"


def layers_of(sizes):
    return [f"layer{n}" for n in range(sizes["layers"])]


def build(folder, sizes, seed):
    host, draw = FakeHost(folder), random.Random(seed)
    _add_history(host, draw, sizes["transactions"])  # First, while a transaction is cheap.
    _add_cpus(host, sizes["cpus"])
    large_hosts.add_disks(host, sizes["disks"], mounted=True)
    _add_interfaces(host, sizes)
    _add_processes(host, draw, sizes["processes"])
    _add_legacy_files(host, draw, sizes)
    _add_profiles(host, draw, sizes)
    host["/etc/tuned/active_profile"] = "legacy"
    host.profile("legacy", "[disk]\nreadahead = 1024\n[sysctl]\nvm.swappiness = 5", tuned=True)
    disks = [f"sd{n}" for n in range(sizes["disks"])]
    facts = {"disks": {name: {**DISK, "label": name} for name in disks}}
    recording(folder / "samples.json", {"disk": dict.fromkeys(disks, SMALL_READS)}, facts)
    return host


def tune(host, sizes, seed):
    """Applies the layers, and then lets other programs write. One setting is left drifted."""
    draw = random.Random(seed)
    newest = api.apply(layers_of(sizes), root=host.root).changes[0].transaction
    keys = [f"net.ipv4.conf.ens{n}.rp_filter" for n in range(sizes["interfaces"])]
    writes = []
    for key in draw.choices(keys, k=sizes["drift events"] // 2 - 1):
        writes += [(key, "0"), (key, host[key])]
    host[DRIFTED] = 33
    lines = []
    for number, (key, value) in enumerate([*writes, (DRIFTED, "32"), (DRIFTED, "33")]):
        who = (9000 + number, "/usr/sbin/sysctl", f"sysctl -w {key}={value}")
        writer = observed_writes.ForeignWriter(*who, f"job{number % 7}.service", "root", None)
        when = (str(number), host["kernel.random.boot_id"], time.time(), newest)
        write = observed_writes.ObservedWrite(*when, sysctl_path(key), value, 1, writer)
        lines.append(observed_writes.line_of(write))
    host[observed_writes.PATH] = "".join(lines)
    assert len(api.drift(root=host.root).events) == min(len(lines), drift_log.MOST_MANAGED)


def _add_history(host, draw, count):
    keys = ["vm.swappiness", "vm.dirty_expire_centisecs", DRIFTED]
    for number in range(count - 1):
        value = 100 * (number % 2) + draw.randrange(70, 100)
        api.set(f"{keys[number % len(keys)]}={value}", root=host.root, force=True)
    api.off(root=host.root)


def _add_cpus(host, count):
    nodes = max(2, count // 8)
    large_hosts.nodes_with_huge_pages(host, nodes)
    host["/proc/meminfo"] = (
        f"MemTotal: {nodes << 22} kB\nMemFree: {nodes * 3670016} kB\n"
        f"MemAvailable: {nodes * 3670016} kB\nHugepagesize: 2048 kB"
    )
    host[f"{CPU}/online"] = host[f"{CPU}/present"] = f"0-{count - 1}"
    each = count // nodes
    for node in range(nodes):
        host[f"{large_hosts.NODE}/node{node}/cpulist"] = f"{node * each}-{node * each + each - 1}"
    for cpu in range(count):
        policy = f"{CPU}/cpufreq/policy{cpu}"
        host[f"{CPU}/cpu{cpu}/topology/physical_package_id"] = cpu // each
        host[f"{CPU}/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu & ~1}-{cpu | 1}"
        host[f"{policy}/scaling_driver"] = "acpi-cpufreq"
        host[f"{policy}/scaling_available_governors"] = "performance powersave"
        host[f"{policy}/scaling_governor"] = "powersave"
        host.link(f"{CPU}/cpu{cpu}/cpufreq", policy)


def _add_interfaces(host, sizes):
    for n in range(sizes["interfaces"]):
        add_nic(host, f"ens{n}", n + 4, 40 + 4 * n, 4, node=n % 2)
        host[f"/sys/class/net/ens{n}/ifindex"] = n + 2
        host[f"net.ipv4.conf.ens{n}.rp_filter"] = host[f"net.ipv4.conf.ens{n}.arp_ignore"] = 0
    for path in host.path("/proc/irq").glob("*/smp_affinity_list"):
        path.write_text(host[f"{CPU}/online"] + "\n")


def _add_processes(host, draw, count):
    """One in ten belongs to a database, and one in fifty is a JVM."""
    process(host, 100, "postgres", unit="postgresql.service")
    host["/proc/100/maps"] = "7f0000000000-7f0004000000 rw-s 00000000 00:01 7 /dev/zero (deleted)"
    for pid in range(101, 100 + count):
        if pid % 10 == 0:
            process(host, pid, "postgres", parent=100, unit="postgresql.service")
        elif pid % 50 == 1:
            process(host, pid, "java", f"-Xmx{draw.randrange(16, 64)}m", unit=f"app{pid}.service")
            host[f"/etc/systemd/system/app{pid}.service"] = "[Service]"
        else:
            process(host, pid, draw.choice(["bash", "sshd", "nginx", "python3"]))


def _add_legacy_files(host, draw, sizes):
    for n in range(sizes["legacy files"]):
        disk, nic = draw.randrange(sizes["disks"]), draw.randrange(sizes["interfaces"])
        value = draw.choice([256, 512, 2048])
        path, text = [
            ("sysctl.d/{}.conf", f"net.ipv4.conf.ens{nic}.arp_ignore = 1\nvm.old{n} = 1"),
            ("udev/rules.d/{}.rules", large_hosts.RULE_FOR_A_LUN.format(n=disk)),
            ("tmpfiles.d/{}.conf", f"w /sys/block/sd{disk}/queue/nr_requests - - - - {value}"),
            ("security/limits.d/{}.conf", f"old{n} soft nofile {value}"),
            ("cron.d/{}", f"@reboot root /sbin/blockdev --setra {value} /dev/sd{disk}"),
        ][n % 5]
        host["/etc/" + path.format(f"60-site{n}")] = text


def _add_profiles(host, draw, sizes):
    """The first layer is for the whole host. Each layer also has a share of the devices."""
    host["fs.nr_open"] = 1 << 20
    whole_host = f"""[cpu]\ngovernor = performance
        [irq]\nof = name:ens*\nmode = spread\naffinity = local
        [hugepages]\ntotal = {4 * sizes["cpus"]}
        [sysctl.vm]\nvm.swappiness = 1\n{DRIFTED} = 50\n[disk.all]\nqueue_depth = 16"""
    layers = layers_of(sizes)
    for place, name in enumerate(layers):
        disks, nics = (range(place, sizes[way], len(layers)) for way in ("disks", "interfaces"))
        lines = [*whole_host.splitlines()] if place == 0 else []
        lines.append(f"[limits]\nusers = user{place}\nnofile = {draw.randrange(2000, 9000)}")
        for n in disks:
            selector = draw.choice([f"devices = sd{n}", f"mount = /srv/d{n}"])
            lines.append(f"[disk.{n}]\n{selector}\nreadahead = {draw.choice([16, 32, 64])}")
        for n in nics:
            lines.append(f"[net.{n}]\ndevices = ens{n}\nmtu = {draw.randrange(2000, 9000)}")
            lines.append(f"[sysctl.{n}]\nnet.ipv4.conf.ens{n}.rp_filter = {draw.choice([1, 2])}")
        host.profile(name, "\n".join(map(str.strip, lines)))
    host.profile("extra", "[disk]\nreadahead = 8\n[sysctl]\nvm.swappiness = 7")
    host.profile("idea", "[sysctl]\nvm.swappiness = 9\nvm.max_map_count = 99999")
