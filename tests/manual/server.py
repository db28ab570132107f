"""The server that the manual's examples are written for."""

import json

from tuneprof.plugins.multipath import live

CPU = "/sys/devices/system/cpu"
WWID = "36000d31000a1b2000000000000000007"
MULTIPATH_TABLE = (
    "0 2097152 multipath 0 0 2 1 service-time 0 1 2 8:48 1 1 service-time 0 1 2 8:64 1 1"
)


def build(host):
    """64 GiB in two nodes, PostgreSQL on a hard disk, a Java service, a NIC and a two-path LUN."""
    _memory(host)
    _cpus(host)
    _network(host)
    _storage(host)
    _san(host)
    _software(host)


def _memory(host):
    host.numa()
    host["/proc/meminfo"] = (
        f"MemTotal: {64 << 20} kB\nMemFree: {60 << 20} kB\nMemAvailable: {60 << 20} kB\n"
        "Hugepagesize: 2048 kB"
    )
    for node in (0, 1):
        host[f"/sys/devices/system/node/node{node}/meminfo"] = (
            f"Node {node} MemTotal: {32 << 20} kB\nNode {node} MemFree: {30 << 20} kB"
        )
    host["vm.overcommit_memory"] = 0
    host["vm.overcommit_kbytes"] = 0
    host["vm.overcommit_ratio"] = 50
    host["kernel.numa_balancing"] = 1


def _cpus(host):
    for cpu in range(8):
        policy = f"{CPU}/cpufreq/policy{cpu}"
        host[f"{policy}/scaling_driver"] = "acpi-cpufreq"
        host[f"{policy}/scaling_governor"] = "performance"
        host[f"{policy}/scaling_available_governors"] = "ondemand performance powersave"
        host.link(f"{CPU}/cpu{cpu}/cpufreq", policy)
    host[f"{CPU}/cpufreq/ondemand/up_threshold"] = 95


def _network(host):
    card = "/sys/devices/pci0000:00/0000:00:05.0"
    host[f"{card}/numa_node"] = 1
    host[f"{card}/net/eth0/mtu"] = 1500
    host.link("/sys/bus/pci/devices/0000:00:05.0", card)
    host.link("/sys/class/net/eth0", f"{card}/net/eth0")
    for vector, irq in enumerate((46, 47)):
        host[f"{card}/msi_irqs/{irq}"] = "msix"
        host[f"/proc/irq/{irq}/smp_affinity_list"] = "0-7"
        host[f"/sys/kernel/irq/{irq}/hwirq"] = vector
        host[f"/sys/kernel/irq/{irq}/actions"] = f"eth0-rx-{vector}"
    host["net.ipv4.tcp_rmem"] = "4096\t131072\t6291456"
    host["net.ipv4.tcp_wmem"] = "4096\t16384\t4194304"


def _storage(host):
    host.mount("/", "nvme0n1")
    host.mount("/var/lib/postgresql", "sda")


def _san(host):
    for slot, path in ((3, "sdb"), (4, "sdc")):
        host.disk(path, f"naa.{WWID[1:]}", rotational=1, slot=slot)
    host.mapped("dm-0", "mpatha", f"mpath-{WWID}", "sdb", "sdc")
    host.mount("/srv", "dm-0", "xfs")
    host["/run/multipathd.pid"] = 5
    host["/proc/5/comm"] = host["/usr/sbin/multipathd"] = "multipathd"
    host["/lib/modules/6.12.0/modules.dep"] = (
        "kernel/drivers/md/dm-queue-length.ko:\nkernel/drivers/md/dm-service-time.ko:"
    )
    answers = {
        live.SHOW_MAPS: json.dumps({"maps": [{"name": "mpatha", "uuid": WWID, "queueing": "-"}]}),
        live.SHOW_CONFIG: "defaults {\n}\n",
        live.SHOW_TABLES: f"mpatha: {MULTIPATH_TABLE}",
    }
    host.facts["programs"] = {" ".join(argv): answer for argv, answer in answers.items()}
    host.save_facts()


def _software(host):
    for service in ("postgresql", "postgresql@", "search"):
        host[f"/usr/lib/systemd/system/{service}.service"] = "[Service]"
    host["/usr/sbin/update-grub"] = host["/boot/grub/grub.cfg"] = ""
    host["/etc/os-release"] = "ID=debian\nVERSION_ID=12"
    host["/proc/cmdline"] = "root=/dev/nvme0n1 ro"
    host["/etc/sysctl.d/50-local.conf"] = "net.core.somaxconn = 4096"


def add_tuned(host):
    """TuneD's files, with a profile chosen."""
    host.profile("db", "[sysctl]\nvm.swappiness = 5", tuned=True)
    host["/etc/tuned/active_profile"] = "db"
    host["/etc/tuned/profile_mode"] = "manual"
