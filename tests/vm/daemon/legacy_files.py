"""Makes the files of a host that many hands have tuned, with lines that fight or do nothing."""

import random

from tests.fakehost import THP, path_of

SYSCTLS = """vm.swappiness vm.vfs_cache_pressure vm.dirty_expire_centisecs vm.extfrag_threshold
    vm.dirty_writeback_centisecs vm.watermark_scale_factor net.core.somaxconn net.core.dev_weight
    net.core.netdev_budget net.ipv4.tcp_fin_timeout net.ipv4.tcp_keepalive_time
    net.ipv4.tcp_keepalive_intvl net.ipv4.tcp_keepalive_probes net.ipv4.tcp_retries2
    net.ipv4.tcp_max_reordering net.ipv4.tcp_reordering net.ipv4.ipfrag_time
    net.ipv4.igmp_max_msf net.unix.max_dgram_qlen fs.lease-break-time kernel.printk_ratelimit
    kernel.printk_ratelimit_burst kernel.hung_task_warnings net.ipv4.tcp_probe_interval
    net.ipv4.inet_peer_minttl net.ipv4.route.min_adv_mss net.core.message_burst
    net.ipv4.icmp_msgs_burst""".split()
NUMBERS = [str(number) for number in range(100, 127)]
FILES = {
    f"{THP}/defrag": ["defer", "never", "always"],
    f"{THP}/khugepaged/pages_to_scan": NUMBERS,
    f"{THP}/khugepaged/max_ptes_swap": NUMBERS,
    f"{THP}/khugepaged/max_ptes_none": NUMBERS,
}
QUEUES = {"read_ahead_kb": ["64", "256", "512"], "rq_affinity": ["0", "2"], "nomerges": ["1", "2"]}

SYSCTL_D = ["/etc/sysctl.d/20-a.conf", "/etc/sysctl.d/60-b.conf", "/usr/lib/sysctl.d/40-c.conf"]
HIDDEN = "/usr/lib/sysctl.d/60-b.conf"
TMPFILES = ["/etc/tmpfiles.d/legacy-a.conf", "/etc/tmpfiles.d/legacy-b.conf"]
RULES = ["/etc/udev/rules.d/70-legacy.rules", "/etc/udev/rules.d/80-legacy.rules"]
UNITS = [f"/etc/systemd/system/legacy-{name}.service" for name in ("a", "b", "c", "off")]
INIT, CALLED, RC_LOCAL = "/etc/init.d/legacy", "/usr/local/sbin/legacy", "/etc/rc.local"
CRON = ["/etc/cron.d/legacy.cron", "/etc/cron.d/legacy"]
SCRIPTS = [INIT, CALLED, RC_LOCAL]
ENABLED = ["legacy-a.service", "legacy-b.service", "legacy-c.service"]
# Services start side by side, and a race would make the same files boot differently.
IN_TURN = "[Unit]\nAfter={}\nBefore=rc-local.service"

COMMANDS = [
    *["echo {value} > {path}"] * 8,
    "echo {value} | tee {path} >/dev/null",
    "V={value}; echo $V > {path}",
    "if [ -e {folder} ]; then echo {value} > {path}; fi",
    "if [ -d /sys/kernel/absent ]; then d=/sys/kernel/absent; else d={folder}; fi\n"
    "echo {value} > $d/{name}",
    "[ -e /sys/kernel/absent ] && echo {value} > {path}",
    "grep -q root /etc/passwd && echo {value} > {path}",
    "grep -q nobody-at-all /etc/passwd && echo {value} > {path}",
    "echo $(echo {value}) > {path}",
    "for d in $(ls -d {folder} | grep -v x.x); do echo {value} > $d/{name}; done",
    "tune() {{ echo {value} > {path}; }}\ntune",
    "echo {value}k > {path}",
]


def generate(seed):
    """Give the text of each file, and the files to capture."""
    pick = random.Random(seed)
    lines = {}

    def add(file, line):
        lines.setdefault(file, []).append(line)

    def write(path, value, key=""):
        is_of_disk = "/queue/" in path
        kinds = ["unit", "script", "script"] + ["udev"] * 3 * is_of_disk
        kinds += [] if is_of_disk else ["tmpfiles", "cron", *["sysctl.d"] * 4 * bool(key)]
        folder, _, name = path.rpartition("/")
        kind = pick.choice(kinds)
        if kind == "sysctl.d":
            text = pick.choice([*[value] * 6, f'"{value}"', f"{value} # why", f">{value}"])
            add(pick.choice([*SYSCTL_D, *SYSCTL_D, HIDDEN]), f"{key} = {text}")
        elif kind == "tmpfiles":
            line = pick.choice([*["w {} - - - - {}"] * 3, "f {} - - - - {}", 'w {} - - - - "{}"'])
            add(pick.choice(TMPFILES), line.format(path, value))
        elif kind == "udev":
            disks = pick.choice(["vd*", "vd*[^0-9]", "vd[!a]", "vda|sdz"])
            rule = f'ACTION=="add", KERNEL=="{disks}", ATTR{{queue/{name}}}="{value}"'
            add(pick.choice(RULES), rule)
        elif kind == "unit":
            shell = f"-/bin/sh -c 'echo {value} > {path}'"
            command = f"-/sbin/sysctl -w {key}={value}" if key and pick.random() < 0.5 else shell
            add(pick.choice(UNITS), f"ExecStart={command}")
        elif kind == "cron":
            file = pick.choice(CRON)
            add(
                file, f"{'@reboot' if '.cron' in file else '0 0 29 2 *'} root echo {value} > {path}"
            )
        else:
            command = pick.choice(COMMANDS)
            add(
                pick.choice(SCRIPTS),
                command.format(value=value, path=path, folder=folder, name=name),
            )

    settings = [(path_of(key), NUMBERS, key) for key in SYSCTLS]
    settings += [(path, values, "") for path, values in FILES.items()]
    settings += [(f"/sys/block/vda/queue/{name}", values, "") for name, values in QUEUES.items()]
    writes = [setting for setting in settings for _ in range(pick.choice([1, 1, 2, 2, 3]))]
    pick.shuffle(writes)
    for path, values, key in writes:
        write(path, pick.choice(values), key)
    add(SYSCTL_D[0], "kernel.sched_migration_cost_ns = 5000000")
    add(RC_LOCAL, CALLED)

    def text_of(file):
        body = "\n".join(lines.get(file, ()))
        if file in UNITS:
            after = " ".join(["systemd-udev-settle.service", *ENABLED[: UNITS.index(file)]])
            service = f"[Service]\nType=oneshot\n{body or 'ExecStart=/bin/true'}"
            return f"{IN_TURN.format(after)}\n{service}\n[Install]\nWantedBy=multi-user.target"
        if file == INIT:
            return f'#!/bin/sh\ncase "$1" in\nstart)\n{body}\n;;\nesac\nexit 0'
        return f"#!/bin/sh\n{body}\nexit 0" if file in SCRIPTS else body

    everything = [*SYSCTL_D, HIDDEN, *TMPFILES, *RULES, *UNITS, *SCRIPTS, *CRON]
    files = {file: text_of(file) for file in everything}
    named = pick.sample(everything, len(everything) - 2)
    files["/etc/systemd/system/legacy.service.d/order.conf"] = IN_TURN.format(" ".join(ENABLED))
    return files, named
