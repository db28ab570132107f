"""How sysctls are named, and what is known of common ones. Any other is typed by its value."""

from __future__ import annotations

from tuneprof.plugin import (
    VERBATIM,
    BadValueError,
    Choice,
    CpuMask,
    Integer,
    Kind,
    NamedTuple,
    RangeList,
    Vector,
    units,
)

FOLDER = "/proc/sys"
EXCLUDE = "exclude"  # the one key of a section that is not a sysctl
_SWAP = str.maketrans("./", "/.")


class Known(NamedTuple):
    kind: Kind
    help: str
    limits: tuple[int, int] | None = None


def _number(unit: units.Unit) -> Integer:
    return Integer(unit, octal=True)


NUMBER, COUNT, PERCENT = _number(units.NUMBER), _number(units.COUNT), _number(units.PERCENT)
BYTES, KIB, PAGES = _number(units.BYTES), _number(units.KIB), _number(units.PAGES)
SECONDS, CENTI = _number(units.SECONDS), _number(units.CENTISECONDS)
MILLI, MICRO = _number(units.MILLISECONDS), _number(units.MICROSECONDS)
NANO = _number(units.NANOSECONDS)
BUFFERS, PAGE_MARKS = Vector(3, units.BYTES), Vector(3, units.PAGES)
_SWITCH = (0, 1)

# fmt: off
CATALOGUE = {
    "vm.admin_reserve_kbytes": Known(KIB, "Memory kept back so that root can still log in"),
    "vm.compact_memory": Known(NUMBER, "Action: compact all memory now"),
    "vm.compaction_proactiveness": Known(NUMBER, "How hard to compact in the background", (0, 100)),
    "vm.dirty_background_bytes": Known(BYTES, "Dirty data at which background writeback starts"),
    "vm.dirty_background_ratio": Known(PERCENT, "Dirty data at which background writeback starts"),
    "vm.dirty_bytes": Known(BYTES, "Dirty data at which writers must wait for the disk"),
    "vm.dirty_expire_centisecs": Known(CENTI, "Age at which dirty data is due to be written"),
    "vm.dirty_ratio": Known(PERCENT, "Dirty data at which writers must wait for the disk"),
    "vm.dirty_writeback_centisecs": Known(CENTI, "Time between writeback rounds; 0 stops them"),
    "vm.drop_caches": Known(NUMBER, "Action: drop the page cache (1), slab (2) or both (3)"),
    "vm.extfrag_threshold": Known(NUMBER, "Fragmentation above which to compact", (0, 1000)),
    "vm.hugetlb_shm_group": Known(NUMBER, "Group id that may put System V memory in huge pages"),
    "vm.laptop_mode": Known(SECONDS, "Delay before flushing after disk activity; 0 is off"),
    "vm.max_map_count": Known(COUNT, "Most memory mappings in one process"),
    "vm.min_free_kbytes": Known(KIB, "Memory that the kernel keeps free"),
    "vm.mmap_min_addr": Known(BYTES, "Lowest address that a process may map"),
    "vm.nr_hugepages": Known(COUNT, "Huge pages of the default size, over all nodes"),
    "vm.nr_overcommit_hugepages": Known(COUNT, "Huge pages that may be added on demand"),
    "vm.overcommit_kbytes": Known(KIB, "RAM counted in the commit limit, in overcommit mode 2"),
    "vm.overcommit_memory": Known(NUMBER, "Overcommit: 0 heuristic, 1 always, 2 strict", (0, 2)),
    "vm.overcommit_ratio": Known(PERCENT, "RAM counted in the commit limit, in overcommit mode 2"),
    "vm.page-cluster": Known(NUMBER, "Pages read from swap at once, as a power of two"),
    "vm.panic_on_oom": Known(NUMBER, "Panic when out of memory, in place of killing", (0, 2)),
    "vm.stat_interval": Known(SECONDS, "Time between updates of memory statistics"),
    "vm.swappiness": Known(NUMBER, "Readiness to swap, as against dropping cache", (0, 200)),
    "vm.user_reserve_kbytes": Known(KIB, "Memory kept back from one process, in overcommit mode 2"),
    "vm.vfs_cache_pressure": Known(NUMBER, "Readiness to drop dentries and inodes; 100 is even"),
    "vm.watermark_boost_factor": Known(NUMBER, "Extra reclaim after fragmentation, in 10,000ths"),
    "vm.watermark_scale_factor": Known(NUMBER, "Headroom that kswapd keeps, in 10,000ths"),
    "vm.zone_reclaim_mode": Known(NUMBER, "Reclaim in a full NUMA node before using another"),

    "kernel.core_pattern": Known(VERBATIM, "Name of core dumps, or a program to pipe them to"),
    "kernel.domainname": Known(VERBATIM, "NIS domain name"),
    "kernel.hostname": Known(VERBATIM, "Host name"),
    "kernel.hung_task_timeout_secs": Known(SECONDS, "Time blocked before a task is reported"),
    "kernel.kexec_load_disabled": Known(NUMBER, "1 forbids kexec until reboot"),
    "kernel.modules_disabled": Known(NUMBER, "1 forbids loading modules until reboot"),
    "kernel.msgmax": Known(BYTES, "Largest System V message"),
    "kernel.msgmnb": Known(BYTES, "Capacity of one System V message queue"),
    "kernel.msgmni": Known(COUNT, "Most System V message queues"),
    "kernel.nmi_watchdog": Known(NUMBER, "Hard lockup detector", _SWITCH),
    "kernel.numa_balancing": Known(NUMBER, "Move pages to the NUMA node that uses them"),
    "kernel.panic": Known(SECONDS, "Time from a panic to a reboot; 0 waits for ever"),
    "kernel.panic_on_oops": Known(NUMBER, "Panic on a kernel oops"),
    "kernel.perf_event_paranoid": Known(NUMBER, "Limits on perf events for ordinary users"),
    "kernel.pid_max": Known(COUNT, "Number at which process ids wrap"),
    "kernel.printk": Known(Vector(4), "Log levels: console, default, minimum, boot"),
    "kernel.randomize_va_space": Known(NUMBER, "Address space randomisation: 0, 1 or 2"),
    "kernel.sched_autogroup_enabled": Known(NUMBER, "Share CPU by session", _SWITCH),
    "kernel.sched_base_slice_ns": Known(NANO, "Shortest time slice"),
    "kernel.sched_latency_ns": Known(NANO, "Period in which every task runs once"),
    "kernel.sched_migration_cost_ns": Known(NANO, "Time for which a task counts as cache-hot"),
    "kernel.sched_min_granularity_ns": Known(NANO, "Shortest time slice"),
    "kernel.sched_rt_period_us": Known(MICRO, "Period of the real-time CPU budget"),
    "kernel.sched_rt_runtime_us": Known(MICRO, "Real-time budget in each period; -1 is no limit"),
    "kernel.sched_wakeup_granularity_ns": Known(NANO, "Lead that a waking task needs to preempt"),
    "kernel.sem": Known(Vector(4), "System V semaphores: per set, in all, per call, and sets"),
    "kernel.shm_rmid_forced": Known(NUMBER, "Destroy segments that nobody has attached", _SWITCH),
    "kernel.shmall": Known(PAGES, "All System V shared memory together"),
    "kernel.shmmax": Known(BYTES, "Largest System V shared memory segment"),
    "kernel.shmmni": Known(COUNT, "Most System V shared memory segments"),
    "kernel.soft_watchdog": Known(NUMBER, "Soft lockup detector", _SWITCH),
    "kernel.threads-max": Known(COUNT, "Most threads on the host"),
    "kernel.timer_migration": Known(NUMBER, "Move timers off idle CPUs", _SWITCH),
    "kernel.unprivileged_bpf_disabled": Known(NUMBER, "No BPF for users: 1 until reboot, or 2"),
    "kernel.watchdog": Known(NUMBER, "Both lockup detectors", _SWITCH),
    "kernel.watchdog_cpumask": Known(RangeList(), "CPUs on which the lockup detectors run"),
    "kernel.yama.ptrace_scope": Known(NUMBER, "Limits on ptrace; 3 lasts until reboot", (0, 3)),

    "fs.aio-max-nr": Known(COUNT, "Most asynchronous I/O requests outstanding"),
    "fs.file-max": Known(COUNT, "Most open files on the host"),
    "fs.inotify.max_queued_events": Known(COUNT, "Most events waiting in one inotify instance"),
    "fs.inotify.max_user_instances": Known(COUNT, "Most inotify instances for one user"),
    "fs.inotify.max_user_watches": Known(COUNT, "Most inotify watches for one user"),
    "fs.mqueue.msg_max": Known(COUNT, "Most messages in one POSIX queue"),
    "fs.mqueue.msgsize_max": Known(BYTES, "Largest POSIX message"),
    "fs.nr_open": Known(COUNT, "Ceiling on one process's limit of open files"),
    "fs.pipe-max-size": Known(BYTES, "Largest pipe for ordinary users"),
    "fs.suid_dumpable": Known(NUMBER, "Core dumps of set-uid programs", (0, 2)),

    "net.core.busy_poll": Known(MICRO, "Busy-wait in poll and select"),
    "net.core.busy_read": Known(MICRO, "Busy-wait in socket reads"),
    "net.core.default_qdisc": Known(Choice(), "Queueing discipline of new interfaces"),
    "net.core.flow_limit_cpu_bitmap": Known(CpuMask(), "CPUs that limit large flows under load"),
    "net.core.netdev_budget": Known(COUNT, "Packets handled in one polling round"),
    "net.core.netdev_max_backlog": Known(COUNT, "Received packets that may wait on one CPU"),
    "net.core.optmem_max": Known(BYTES, "Ancillary data for one socket"),
    "net.core.rmem_default": Known(BYTES, "Default socket receive buffer"),
    "net.core.rmem_max": Known(BYTES, "Largest receive buffer that a program may ask for"),
    "net.core.rps_default_mask": Known(CpuMask(), "Packet steering CPUs of new interfaces"),
    "net.core.somaxconn": Known(COUNT, "Longest listen queue"),
    "net.core.wmem_default": Known(BYTES, "Default socket send buffer"),
    "net.core.wmem_max": Known(BYTES, "Largest send buffer that a program may ask for"),
    "net.ipv4.conf.*.accept_redirects": Known(NUMBER, "Accept ICMP redirects"),
    "net.ipv4.conf.*.forwarding": Known(NUMBER, "Forward packets that arrive on the interface"),
    "net.ipv4.conf.*.rp_filter": Known(NUMBER, "Source validation: 0 off, 1 strict, 2 loose"),
    "net.ipv4.ip_forward": Known(NUMBER, "Forward packets between all interfaces"),
    "net.ipv4.ip_local_port_range": Known(Vector(2), "First and last ephemeral port"),
    "net.ipv4.ip_local_reserved_ports": Known(RangeList("port"), "Ports never used as ephemeral"),
    "net.ipv4.neigh.*.base_reachable_time_ms": Known(MILLI, "Time for which a neighbour is valid"),
    "net.ipv4.route.flush": Known(NUMBER, "Action: flush cached routes"),
    "net.ipv4.tcp_congestion_control": Known(Choice(), "Congestion control of new connections"),
    "net.ipv4.tcp_fastopen": Known(NUMBER, "TCP Fast Open: 1 client, 2 server, 3 both"),
    "net.ipv4.tcp_fin_timeout": Known(SECONDS, "Time that an orphan stays in FIN_WAIT_2"),
    "net.ipv4.tcp_keepalive_intvl": Known(SECONDS, "Time between keepalive probes"),
    "net.ipv4.tcp_keepalive_probes": Known(COUNT, "Unanswered probes that end a connection"),
    "net.ipv4.tcp_keepalive_time": Known(SECONDS, "Idle time before the first keepalive probe"),
    "net.ipv4.tcp_max_syn_backlog": Known(COUNT, "Half-open connections for one listener"),
    "net.ipv4.tcp_mem": Known(PAGE_MARKS, "All TCP memory: low, pressure, high"),
    "net.ipv4.tcp_retries2": Known(COUNT, "Retransmissions before a connection is given up"),
    "net.ipv4.tcp_rmem": Known(BUFFERS, "TCP receive buffer: minimum, default, maximum"),
    "net.ipv4.tcp_slow_start_after_idle": Known(NUMBER, "Shrink the window after a pause"),
    "net.ipv4.tcp_syncookies": Known(NUMBER, "Answer with cookies when the SYN queue is full"),
    "net.ipv4.tcp_timestamps": Known(NUMBER, "TCP timestamps"),
    "net.ipv4.tcp_tw_reuse": Known(NUMBER, "Reuse TIME_WAIT ports: 1 always, 2 on loopback"),
    "net.ipv4.tcp_window_scaling": Known(NUMBER, "TCP windows above 64 KiB"),
    "net.ipv4.tcp_wmem": Known(BUFFERS, "TCP send buffer: minimum, default, maximum"),
    "net.ipv4.udp_mem": Known(PAGE_MARKS, "All UDP memory: low, pressure, high"),
    "net.netfilter.nf_conntrack_max": Known(COUNT, "Most tracked connections"),
}
# fmt: on

# Keys that only some kernels have. Every key of the catalogue counts as such too.
KERNEL_DEPENDENT = """
    kernel.sched_* kernel.numa_balancing* kernel.hung_task_* kernel.*lockup_* kernel.*watchdog*
    kernel.*_nmi* kernel.unprivileged_* kernel.apparmor_* kernel.io_uring_* kernel.kexec_*
    kernel.split_lock_mitigate kernel.task_delayacct kernel.exec-shield kernel.ftrace_*
    vm.force_cgroup_v2_swappiness vm.page_lock_unfairness vm.percpu_pagelist_* vm.block_dump
    vm.pagecache* vm.nr_pdflush_threads vm.hugepages_treat_as_movable vm.memory_failure_*
    vm.hugetlb_optimize_vmemmap vm.unprivileged_userfaultfd vm.numa_stat vm.mmap_rnd_*
    vm.memfd_noexec vm.enable_soft_offline vm.defrag_mode vm.vfs_cache_pressure_denom
    fs.may_detach_mounts net.core.bpf_jit_* net.nf_conntrack_max net.netfilter.nf_*
    net.ipv4.tcp_tw_recycle net.ipv4.tcp_low_latency net.ipv4.tcp_fack net.ipv4.tcp_adv_win_scale
    net.ipv4.tcp_shrink_window net.ipv4.tcp_plb_* net.ipv4.tcp_rto_m*
""".split()

# Folders that a module or a kernel option brings, so that their absence is no typing mistake.
OPTIONAL_FOLDERS = """
    abi crypto debug dev fs kernel net sunrpc user vm xen
    net/bridge net/core net/ipv4 net/ipv6 net/mpls net/mptcp net/netfilter net/sctp net/unix
    fs/nfs fs/xfs
""".split()

# Writable, but a host's identity or a running count.
NOT_SETTINGS = """
    kernel.hostname kernel.domainname kernel.ns_last_pid kernel.tainted kernel.random.*
    kernel.perf_event_max_sample_rate kernel.*_next_id kernel.cad_pid fs.binfmt_misc.*
    net.*.base_reachable_time net.*.retrans_time
""".split()

# Values that cannot be changed again until reboot.
FINAL_VALUES = {
    "kernel.modules_disabled": "1",
    "kernel.kexec_load_disabled": "1",
    "kernel.yama.ptrace_scope": "3",
    "kernel.unprivileged_bpf_disabled": "1",
}

# Keys that still take a value and show it, to no effect, from that version of Linux.
IGNORED_SINCE = {"vm.laptop_mode": (7, 0)}

# Other names for the same kernel variable.
SAME_AS = {
    "net.ipv4.conf.all.forwarding": "net.ipv4.ip_forward",
    "net.nf_conntrack_max": "net.netfilter.nf_conntrack_max",
    "vm.nr_hugepages_mempolicy": "vm.nr_hugepages",
}


def lookup(key: str) -> Known | None:
    parts = key.split(".")
    per_interface = ".".join([*parts[:3], "*", *parts[4:]])
    return CATALOGUE.get(key) or CATALOGUE.get(per_interface)


def path_of(key: str) -> str:
    """Give a key's file. As in sysctl.d, the first separator says which spelling it has."""
    key = key.removeprefix(FOLDER + "/").lstrip("/")
    is_dotted = "." in key.partition("/")[0]
    relative = key.translate(_SWAP) if is_dotted else key
    if any(part in ("", ".", "..") for part in relative.split("/")):
        raise BadValueError("this is not a sysctl name")
    return f"{FOLDER}/{relative}"


def key_of(path: str) -> str:
    return path.removeprefix(FOLDER + "/").translate(_SWAP)
