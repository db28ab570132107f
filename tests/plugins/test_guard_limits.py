"""Each guard of [sysctl] and [bootloader] starts to refuse exactly where the manual says."""

import pytest

from tuneprof.host import open_host
from tuneprof.plugin import knob_by_id

KIB, MIB, GIB = 1024, 1024**2, 1024**3
PORTS, RUNTIME = "net.ipv4.ip_local_port_range", "kernel.sched_rt_runtime_us"
NEIGHBOURS = [f"net.ipv{version}.neigh.default.gc_thresh3" for version in (4, 6)]
SLICES = ("base_slice", "min_granularity", "latency", "wakeup_granularity")
# By key: the lowest value on an idle host, and on the busy one below where that differs.
FLOORS = {
    "vm.max_map_count": (1000, 5000),
    "vm.min_free_kbytes": [1024],
    "vm.vfs_cache_pressure": [1],
    "vm.stat_interval": [1],
    "kernel.pid_max": (600, 1523),
    "kernel.threads-max": (300, 1223),
    "kernel.pty.max": (16, 39),
    "kernel.sched_rt_period_us": [1000],
    "kernel.shmall": (0, 768),
    "kernel.shmmax": (0, 2 * MIB + 1),
    "kernel.shmmni": (0, 2),
    "fs.aio-max-nr": (0, 77),
    "fs.file-max": (1000, 21000),
    "fs.inotify.max_queued_events": [64],
    "fs.inotify.max_user_instances": [32],
    "fs.inotify.max_user_watches": [512],
    "fs.nr_open": (4096, 500000),
    "net.core.netdev_budget": [8],
    "net.core.netdev_max_backlog": [16],
    "net.core.optmem_max": [4 * KIB],
    **{f"net.core.{way}mem_{which}": [16 * KIB] for way in "rw" for which in ("default", "max")},
    "net.core.somaxconn": [8],
    "net.ipv4.ip_default_ttl": [8],
    "net.ipv4.tcp_retries2": [2],
    "net.ipv4.tcp_rmem": [4 * KIB],
    "net.ipv4.tcp_wmem": [4 * KIB],
    "net.ipv4.tcp_mem": (256, 556),
    "net.ipv4.udp_mem": (256, 656),
    "net.netfilter.nf_conntrack_max": (256, 9256),
    **{key: [16] for key in NEIGHBOURS},
}
CEILINGS = {
    "vm.mmap_min_addr": 4 * MIB,
    "vm.min_free_kbytes": 8 * GIB // KIB,
    **{f"kernel.sched_{name}_ns": 1_000_000_000 for name in SLICES},
    "net.core.busy_poll": 100_000,
    "net.core.busy_read": 100_000,
    "net.core.rmem_default": 512 * MIB,
    "net.core.wmem_default": 512 * MIB,
}


def make_busy(host):
    host["/proc/7/maps"] = "mapping\n" * 5000
    host["/proc/loadavg"] = "0.1 0.1 0.1 1/923 4242"
    host["/proc/sysvipc/shm"] = f"key id perms size\n1 2 600 {MIB}\n2 3 600 {2 * MIB + 1}"
    host["/proc/net/sockstat"] = "TCP: inuse 5 mem 300\nUDP: inuse 1 mem 400"
    host["/etc/security/limits.d/db.conf"] = (
        "* hard nofile 500000\na hard nofile unlimited\n* hard nproc 900000\n* hard core 900000"
    )
    host["kernel.pty.nr"], host["fs.aio-nr"], host["fs.file-nr"] = 23, 77, "20000 0 800000"
    host["net.netfilter.nf_conntrack_count"] = 9000


def guard_of(host, id, name):
    (guard,) = (g for g in knob_by_id(open_host(str(host.root)), id).guards() if g.name == name)
    return guard


def excesses(host, key, name, *values):
    judge = guard_of(host, f"sysctl:{key}", name).judge
    vector = "1 2 {}" if key.startswith("net.ipv4.") and key.endswith("mem") else "{}"
    return [(harm := judge([vector.format(value)])) and harm.excess for value in values]


@pytest.mark.parametrize("is_busy", [False, True])
def test_each_floor(host, is_busy):
    if is_busy:
        make_busy(host)
    least = {key: floors[-1 if is_busy else 0] for key, floors in FLOORS.items()}
    found = {key: excesses(host, key, "floor", n - 1, n) for key, n in least.items()}
    assert found == {key: [1, None] for key in FLOORS}


def test_each_ceiling(host):
    found = {key: excesses(host, key, "ceiling", n, n + 1) for key, n in CEILINGS.items()}
    assert found == {key: [None, 1] for key in CEILINGS}


def test_a_large_host_may_reserve_a_tenth_of_its_memory(host):
    host["/proc/meminfo"] = "MemTotal: 160000005 kB"
    assert excesses(host, "vm.min_free_kbytes", "ceiling", 16000000, 16000001) == [None, 1]


@pytest.mark.parametrize(("live", "least"), [(2000, 2000), (500, 1000)])
def test_mappings_are_counted_only_for_a_limit_that_falls(host, live, least):
    make_busy(host)
    host["vm.max_map_count"] = live
    found = excesses(host, "vm.max_map_count", "floor", least - 1, least, least + 1, "max")
    assert found == [5001 - least, None, None, None]


def test_any_other_limit_is_judged_even_as_it_rises(host):
    make_busy(host)
    host["fs.file-max"] = host["vm.min_free_kbytes"] = 1000
    assert excesses(host, "fs.file-max", "floor", 15000) == [6000]
    assert excesses(host, "vm.min_free_kbytes", "floor", 1004) == [20]


@pytest.mark.parametrize("live", [None, 5000])
def test_the_ceiling_of_open_files_may_always_rise(host, live):
    host["/etc/security/limits.d/db.conf"] = "* hard nofile 3000000"
    if live:
        host["fs.nr_open"] = live
    now = live or 1048576
    found = excesses(host, "fs.nr_open", "floor", now - 1, now, now + 1, "max")
    assert found == [3000001 - now, 3000000 - now, None, None]
    assert guard_of(host, "sysctl:fs.nr_open", "floor").judges_originals


def test_tracked_connections_may_have_no_limit(host):
    assert excesses(host, "net.netfilter.nf_conntrack_max", "floor", -1, 0, 1) == [257, None, 255]


def test_ports_are_counted_without_the_reserved_ones(host):
    judge = guard_of(host, f"sysctl:{PORTS}", "ports").judge
    lacking = {
        ("40001 40064", ""): None,
        ("40001 40063", ""): 1,
        ("40001 40064", "40001-40040"): 40,
        ("40001 40001", ""): 63,
        ("65500 65535", ""): 28,
        # The kernel refuses these itself.
        **dict.fromkeys((ends, "") for ends in ("65500 65536", "9 8", "9", "7 8 9")),
    }
    assert {values: (harm := judge(values)) and harm.excess for values in lacking} == lacking


def test_real_time_work_needs_a_twentieth_of_the_period(host):
    judge = guard_of(host, f"sysctl:{RUNTIME}", "real time").judge
    assert [judge([runtime, "2000"]) for runtime in ("100", "101", "-1", "")] == [None] * 4
    found = [judge([runtime, "2000"]).excess for runtime in ("99", "50", "0")]
    assert found == pytest.approx([0.9505, 0.975, 1])


def boot_guard(host, name):
    host["/proc/cmdline"] = host["/etc/kernel/cmdline"] = "ro"
    return lambda words: guard_of(host, "bootloader:cmdline", name).judge([words])


@pytest.mark.parametrize(
    ("safe", "ruinous", "left"),
    [
        ("mem=512M", "mem=524287K", 512 * MIB - KIB),
        ("memmap=256M@1G", "memmap=256M", 256 * MIB),
        ("mem=4G a=1M z=1M", "mem=4G mem=1M mem=2G", MIB),
        ("hugepages=3840", "hugepages=3841", 510 * MIB),
        ("sysctl.vm.nr_hugepages=3840", "sysctl.vm.nr_hugepages=3841", 510 * MIB),
        (
            "default_hugepagesz=1G sysctl.vm/nr_hugepages=7",
            "default_hugepagesz=1G sysctl.vm/nr_hugepages=9",
            -GIB,
        ),
    ],
)
def test_the_next_boot_keeps_512_mib(host, safe, ruinous, left):
    judge = boot_guard(host, "_lack_of_memory")
    assert judge(safe) is None
    harm = judge(ruinous)
    assert harm.excess == 8 * GIB - left
    assert f"would have {max(left, 0) // MIB} MiB of 8.0 GiB" in harm.what


def test_or_half_of_a_small_hosts_memory(host):
    host["/proc/meminfo"] = "MemTotal: 819200 kB"
    judge = boot_guard(host, "_lack_of_memory")
    assert judge("mem=400M") is None
    assert judge("mem=409599K").excess == 400 * MIB + KIB


@pytest.mark.parametrize(
    ("machine", "most"),
    [("x86_64", 2047), ("armv7l", 1023), ("riscv64", 1023), ("s390x", 4095), ("loongarch64", 4095)],
)
def test_the_command_line_fits_the_architecture(host, machine, most):
    host.facts["uname"][4] = machine
    host.save_facts()
    judge = boot_guard(host, "_excess_length")
    room = most - len("ro tuneprof.begin  tuneprof.end")
    assert [judge("x" * length) for length in (room - 1, room)] == [None, None]
    assert [judge("x" * (room + over)).excess for over in (1, 5000)] == [1, 5000]


@pytest.mark.parametrize(
    ("safe", "ruinous"),
    [
        ("isolcpus=1-7", "isolcpus=0-7"),
        ("isolcpus=1-N", "isolcpus=0-N"),
        ("isolcpus=0-7:2/4", "isolcpus=all"),
        ("isolcpus=domain", "isolcpus=domain,0-3,4-9"),
        ("systemd.cpu_affinity=7-9", "systemd.cpu_affinity=8-9"),
        ("systemd.cpu_affinity=0-7", "systemd.cpu-affinity=8"),
        ("systemd.mask=nginx", "systemd.mask=sshd"),
        ("systemd.wants=sshd a=sshd", "systemd.mask=multi-user.target"),
        ("unset", "quiet single"),
    ],
)
def test_a_word_that_stops_the_boot_is_told_from_one_like_it(host, safe, ruinous):
    judge = boot_guard(host, "_ruinous_words")
    assert judge(safe) is None
    assert judge(ruinous).what.startswith(ruinous.split()[-1].partition("=")[0])
