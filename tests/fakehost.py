"""Builds snapshot folders. What the real kernel does is tested in tests/vm."""

import json
import os
import re
import textwrap

THP = "/sys/kernel/mm/transparent_hugepage"
SYSCTLS = {
    "vm.swappiness": "60",
    "vm.dirty_bytes": "0",
    "vm.dirty_ratio": "20",
    "vm.dirty_background_bytes": "0",
    "vm.dirty_background_ratio": "10",
    "vm.dirty_expire_centisecs": "3000",
    "vm.max_map_count": "65530",
    "vm.min_free_kbytes": "90112",
    "vm.vfs_cache_pressure": "100",
    "vm.zone_reclaim_mode": "0",
    "kernel.core_pattern": "core",
    "kernel.modules_disabled": "0",
    "kernel.sem": "32000\t1024000000\t500\t32000",
    "kernel.shmall": "18446744073692774399",
    "kernel.shmmax": "18446744073692774399",
    "kernel.random.boot_id": "boot-1",
    "net.core.somaxconn": "4096",
    "net.ipv4.conf.all.rp_filter": "0",
    "net.ipv4.conf.eth0.rp_filter": "0",
    "net.ipv4.conf.eth0/100.rp_filter": "0",
}


def sysctl_path(key):
    return "/proc/sys/" + key.translate(str.maketrans("./", "/."))


def path_of(name):
    return name if name.startswith("/") else sysctl_path(name)


class FakeHost:
    """8 GiB, eight CPUs in two sockets, a hard disk `sda` and an NVMe disk `nvme0n1`."""

    def __init__(self, root):
        self.root = root
        self.minors = 0
        self.facts = {"format": 1, "uname": ["Linux", "db1", "6.12.0", "#1", "x86_64"]}
        self.facts |= {"udev": {}, "programs": {}}
        self.save_facts()
        for key, value in SYSCTLS.items():
            self[key] = value
        self["vm.drop_caches"] = ""
        self.path("vm.drop_caches").chmod(0o200)
        self["/proc/meminfo"] = (
            "MemTotal: 8388608 kB\nMemFree: 7000000 kB\nMemAvailable: 7340032 kB"
        )
        self["/proc/cpuinfo"] = "model name\t: Test CPU\nflags\t\t: fpu sse"
        self["/sys/devices/system/cpu/online"] = self["/sys/devices/system/cpu/present"] = "0-7"
        for cpu in range(8):
            self[f"/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"] = cpu // 4
        self[f"{THP}/enabled"] = "[always] madvise never"
        self[f"{THP}/defrag"] = "always defer defer+madvise [madvise] never"
        self[f"{THP}/shmem_enabled"] = "always within_size advise [never] deny force"
        self[f"{THP}/hugepages-64kB/enabled"] = "always inherit madvise [never]"
        self.disk("sda", "naa.1", rotational=1)
        self.disk("nvme0n1", "eui.2")

    def save_facts(self):
        self["/tuneprof-snapshot.json"] = json.dumps(self.facts)

    def path(self, name):
        return self.root / path_of(name).lstrip("/")

    def __setitem__(self, name, value):
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        self.path(name).write_text(f"{value}\n" if value != "" else "")

    def __getitem__(self, name):
        text = " ".join(self.path(name).read_text().split())
        chosen = re.search(r"\[(\S+)\]", text)
        return chosen[1] if chosen else text

    def link(self, name, target):
        link = self.path(name)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(os.path.relpath(self.path(target).resolve(), link.parent.resolve()))

    def state(self):
        """Every tunable."""
        trees = [self.root / "proc", self.root / "sys"]
        paths = (path for tree in trees for path in tree.rglob("*") if path.is_file())
        names = (
            "/" + str(path.relative_to(self.root)) for path in paths if path.stat().st_mode & 0o400
        )
        return {name: self[name] for name in names}

    def profile(self, name, text, tuned=False, folder=None):
        path = (
            f"{folder or '/etc/tuned'}/{name}/tuned.conf"
            if tuned
            else f"{folder or '/etc/tuneprof/profiles'}/{name}.conf"
        )
        self[path] = textwrap.dedent(text).strip("\n")
        return name

    def _block(self, name, folder):
        self.minors += 1
        self[f"{folder}/dev"] = f"8:{self.minors}"
        self.link(f"/sys/class/block/{name}", folder)
        self.link(f"/sys/dev/block/8:{self.minors}", folder)

    def disk(self, name, wwid="", rotational=0, slot=1, scheduler="[none] mq-deadline"):
        folder = f"/sys/devices/virtual/block/{name}"
        if wwid:
            port = f"host{self.minors}/target{self.minors}:0:0/{self.minors}:0:0:0/block"
            port = port if name.startswith("sd") else "nvme"
            folder = f"/sys/devices/pci0000:00/0000:00:{slot:02}.0/{port}/{name}"
            self[f"{folder}/device/wwid"] = wwid
        if name.startswith("sd"):
            self[f"{folder}/device/queue_depth"] = 32
        queue = {
            "scheduler": scheduler,
            "read_ahead_kb": 128,
            "rotational": rotational,
            "max_sectors_kb": 1280,
        }
        for file, value in (queue | ({"nr_requests": 256} if "[" in scheduler else {})).items():
            self[f"{folder}/queue/{file}"] = value
        self.link(f"/sys/block/{name}", folder)
        self._block(name, folder)

    def unplug(self, name):
        self.path(f"/sys/block/{name}").unlink()
        self.path(f"/sys/class/block/{name}").unlink()

    def partition(self, disk, name):
        self._block(name, f"/sys/block/{disk}/{name}")

    def mapped(self, name, label, uuid, *lower):
        self.disk(name, scheduler="none [mq-deadline]" if uuid.startswith("mpath-") else "none")
        self[f"/sys/block/{name}/dm/name"] = label
        self[f"/sys/block/{name}/dm/uuid"] = uuid
        for each in lower:
            self.link(f"/sys/block/{name}/slaves/{each}", f"/sys/class/block/{each}")

    def mount(self, point, device, filesystem="ext4", source="", number="0:42"):
        number = self[f"/sys/class/block/{device}/dev"] if device else number
        source = source or f"/dev/{device}"
        self.path(point).mkdir(parents=True, exist_ok=True)
        table = self.path("/proc/1/mountinfo")
        table.parent.mkdir(exist_ok=True)
        with table.open("a") as file:
            escaped = point.replace(" ", "\\040")
            file.write(f"1 1 {number} / {escaped} rw - {filesystem} {source} rw\n")

    def numa(self):
        """Two nodes of 4 GiB, with 2M and 1G pages."""
        self["/proc/meminfo"] = self.path("/proc/meminfo").read_text() + "Hugepagesize: 2048 kB"
        self["vm.nr_hugepages"] = 0
        for node in (0, 1):
            folder = f"/sys/devices/system/node/node{node}"
            self[f"{folder}/cpulist"] = f"{4 * node}-{4 * node + 3}"
            self[f"{folder}/meminfo"] = (
                f"Node {node} MemTotal: 4194304 kB\nNode {node} MemFree: 3670016 kB"
            )
            for size in ("hugepages-2048kB", "hugepages-1048576kB"):
                for counter in ("nr", "free", "surplus"):
                    self[f"{folder}/hugepages/{size}/{counter}_hugepages"] = 0
                self[f"/sys/kernel/mm/hugepages/{size}/nr_overcommit_hugepages"] = 0

    def reboot(self, state):
        boot = self["kernel.random.boot_id"] + "+"
        for name, value in state.items():
            if self[name] != value:
                self[name] = value
        self["kernel.random.boot_id"] = boot
