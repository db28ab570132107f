"""The sysctl values that would take a host down."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from tuneprof.plugin import (
    Guard,
    Harm,
    Host,
    Knob,
    NamedTuple,
    cpulist,
    guards,
    is_integer,
    knob_by_id,
)
from tuneprof.plugin.registry import Registry
from tuneprof.plugins.sysctl import memory, on_a_node, usage

_LOGIN = "a login could not get its limit of open files{}, and would be refused"


class Bound(NamedTuple):
    harm: str
    rule: str  # for the reference
    least: Callable[[Host], int] | int | None = None
    most: int | None = None
    field: int = 0


def _used(key: str, spare: int = 0) -> Callable[[Host], int]:
    return lambda host: usage.number(host, key) + spare


_NO_PROCESS, _NO_TALK = "no new process could start", "services could not talk to each other"
_NO_WATCH, _NO_SEGMENT = "systemd could not watch its units", "a database could not start again"
_SLICE = Bound("one busy task would hold its CPU for seconds", "Over 1 s", most=10**9)
_BUFFER = Bound(_NO_TALK, "Under 16 KiB, or over 512 MiB", 16 << 10, 512 << 20)
_LARGEST_BUFFER = Bound(_NO_TALK, "Under 16 KiB", 16 << 10)
_TCP_BUFFER = Bound("TCP would hardly move data", "A maximum under 4 KiB", 4096, field=2)
_BUSY = Bound("every socket call would spin", "Over 0.1 s", most=100_000)

# fmt: off
BOUNDS = {
    "vm.max_map_count": Bound(
        "programs could not map their libraries, so none would start",
        "Under 1,000, or under the mappings of a running process",
        lambda host: max(1000, host.once(usage.most_mappings)),
    ),
    "vm.min_free_kbytes": Bound("the kernel could deadlock under load", "Under 1 MiB", 1024),
    "vm.vfs_cache_pressure": Bound("the caches of files would grow until memory ran out", "0", 1),
    "vm.mmap_min_addr": Bound(
        "programs that load at 4 MiB could not start", "Over 4 MiB", most=4 << 20
    ),
    "vm.stat_interval": Bound("a kernel worker would spin on every CPU", "Under 1 s", 1),
    "kernel.pid_max": Bound(
        _NO_PROCESS, "Under the threads that run, plus 600", lambda host: usage.threads(host) + 600
    ),
    "kernel.threads-max": Bound(
        _NO_PROCESS, "Under the threads that run, plus 300", lambda host: usage.threads(host) + 300
    ),
    "kernel.pty.max": Bound(
        "no login could get a terminal",
        "Under the terminals in use, plus 16",
        _used("kernel/pty/nr", 16),
    ),
    "kernel.sched_rt_period_us": Bound("its timer would swamp the CPUs", "Under 1 ms", 1000),
    "kernel.sched_base_slice_ns": _SLICE,
    "kernel.sched_min_granularity_ns": _SLICE,
    "kernel.sched_latency_ns": _SLICE,
    "kernel.sched_wakeup_granularity_ns": _SLICE,
    "kernel.shmall": Bound(
        _NO_SEGMENT,
        "Under what is in use",
        lambda host: sum(usage.shared_segments(host)) // host.page_size,
    ),
    "kernel.shmmax": Bound(
        _NO_SEGMENT,
        "Under the largest segment",
        lambda host: max(usage.shared_segments(host), default=0),
    ),
    "kernel.shmmni": Bound(
        _NO_SEGMENT, "Under what is in use", lambda host: len(usage.shared_segments(host))
    ),
    "fs.aio-max-nr": Bound(_NO_SEGMENT, "Under what is in use", _used("fs/aio-nr")),
    "fs.file-max": Bound(
        "only root could open a file",
        "Under the open files, plus 1,000",
        _used("fs/file-nr", 1000),
    ),
    "fs.inotify.max_queued_events": Bound(_NO_WATCH, "Under 64", 64),
    "fs.inotify.max_user_instances": Bound(_NO_WATCH, "Under 32", 32),
    "fs.inotify.max_user_watches": Bound(_NO_WATCH, "Under 512", 512),
    "net.core.busy_poll": _BUSY,
    "net.core.busy_read": _BUSY,
    "net.core.netdev_budget": Bound("packets would pile up unread", "Under 8", 8),
    "net.core.netdev_max_backlog": Bound("packets would be dropped", "Under 16", 16),
    "net.core.optmem_max": Bound(_NO_TALK, "Under 4 KiB", 4096),
    "net.core.rmem_default": _BUFFER,
    "net.core.wmem_default": _BUFFER,
    "net.core.rmem_max": _LARGEST_BUFFER,
    "net.core.wmem_max": _LARGEST_BUFFER,
    "net.core.somaxconn": Bound("servers would turn connections away", "Under 8", 8),
    "net.ipv4.ip_default_ttl": Bound("routers would drop this host's packets", "Under 8", 8),
    "net.ipv4.tcp_retries2": Bound("one lost packet would end a connection", "Under 2", 2),
    "net.ipv4.tcp_rmem": _TCP_BUFFER,
    "net.ipv4.tcp_wmem": _TCP_BUFFER,
    "net.ipv4.tcp_mem": Bound(
        "TCP would drop all that it receives",
        "A limit under the pages in use, plus 256",
        lambda host: usage.socket_pages(host, "TCP") + 256,
        field=2,
    ),
    "net.ipv4.udp_mem": Bound(
        "UDP, and so DNS, would drop all that it receives",
        "A limit under the pages in use, plus 256",
        lambda host: usage.socket_pages(host, "UDP") + 256,
        field=2,
    ),
    "net.ipv4.neigh.default.gc_thresh3": Bound("no gateway could be found", "Under 16", 16),
    "net.ipv6.neigh.default.gc_thresh3": Bound("no gateway could be found", "Under 16", 16),
}
# fmt: on
_CONNTRACK, _RESERVE = "net.netfilter.nf_conntrack_max", "vm.min_free_kbytes"
_OPEN_FILES = "fs.nr_open"
_PORTS = ("net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports")
_REAL_TIME = ("kernel.sched_rt_runtime_us", "kernel.sched_rt_period_us")
RULES = {
    **{key: bound.rule for key, bound in BOUNDS.items()},
    _OPEN_FILES: (
        "Under 4,096, or under a limit of open files: a `nofile` in limits.conf, `[limits]` or "
        "`[unit]`, systemd's `DefaultLimitNOFILE`, or a service's `LimitNOFILE`"
    ),
    _CONNTRACK: "Under the tracked connections, plus 256. 0 is no limit",
    _RESERVE: "Under 1 MiB, or over both 8 GiB and a tenth of RAM",
    ", ".join(_PORTS): "Fewer than 64 ports that are not reserved",
    ", ".join(_REAL_TIME): "A real-time share under 5%",
    **memory.RULES,
    ", ".join(on_a_node.OF_THE_KUBELET): "On a Kubernetes node, any value but the kubelet's",
    ", ".join(on_a_node.OF_KUBE_PROXY): "Any change while kube-proxy runs",
}


def of(host: Host, knob: Knob, key: str) -> Iterator[Guard]:
    def knob_of(other: str) -> Knob:
        return knob if other == key else knob_by_id(host, f"sysctl:{other}")

    if bound := BOUNDS.get(key):
        yield from _bounded(host, knob, key, bound)
    if key == _CONNTRACK:
        least = usage.number(host, "net/netfilter/nf_conntrack_count") + 256
        floor = guards.at_least(knob, least, "new connections would be dropped, SSH's too")
        yield floor._replace(judge=lambda values: None if values[0] == "0" else floor.judge(values))
    if key == _RESERVE:
        most = max(8 << 20, host.meminfo().get("MemTotal", 0) // 10 >> 10)
        yield guards.at_most(knob, most, "programs would lose much of RAM to the reserve")
    if key == _OPEN_FILES:
        yield from _of_nr_open(host, knob)
    if key in _PORTS:
        yield Guard("ports", list(map(knob_of, _PORTS)), _too_few_ports)
    if key in _REAL_TIME:
        yield Guard("real time", list(map(knob_of, _REAL_TIME)), _starved_real_time)
    yield from memory.guards_of(host, key, knob_of)
    yield from on_a_node.guards_of(host, knob, key)


def _bounded(host: Host, knob: Knob, key: str, bound: Bound) -> Iterator[Guard]:
    if bound.least is not None:
        least = bound.least

        def judge(values: Sequence[str]) -> Harm | None:
            # What is in use fits the live limit, and counting it may take a look at every process.
            live = usage.number(host, key.replace(".", "/"))
            is_higher = is_integer(values[0]) and int(values[0]) >= max(live, 1000)
            if key == "vm.max_map_count" and is_higher:
                return None
            number = least(host) if callable(least) else least
            return guards.at_least(knob, number, bound.harm, bound.field).judge(values)

        yield Guard("floor", [knob], judge)
    if bound.most is not None:
        yield guards.at_most(knob, bound.most, bound.harm)


def _too_few_ports(values: Sequence[str]) -> Harm | None:
    ends = [int(end) for end in values[0].split() if end.isdigit()]
    if len(ends) != 2 or not ends[0] <= ends[1] <= 65535:
        return None
    if (ports := len(set(range(ends[0], ends[1] + 1)) - cpulist.parse(values[1], "port"))) >= 64:
        return None
    return Harm("outgoing connections would run out of ports", "give it 64 or more", 64 - ports)


def _starved_real_time(values: Sequence[str]) -> Harm | None:
    if not all(map(is_integer, values)):
        return None
    runtime, period = map(int, values)
    if runtime < 0 or runtime * 20 >= period:
        return None
    what = "threaded interrupts, watchdogs and multipathd would hardly run"
    return Harm(what, "a runtime of -1 is no limit", 1 - runtime / period)


def _of_nr_open(host: Host, nr_open: Knob) -> Iterator[Guard]:
    """Guard fs.nr_open, since whoever sets a higher limit of open files fails."""

    def judge(values: Sequence[str]) -> Harm | None:
        # A rise harms nobody, and the search reads every unit file.
        if not is_integer(values[0]) or int(values[0]) > (
            usage.number(host, "fs/nr_open") or 1 << 20
        ):
            return None
        return guards.at_least(nr_open, *host.once(_highest_of_others)).judge(values)

    yield Guard("floor", [nr_open], judge, judges_originals=True)
    # tuneprof's own limits may move in the same command, so each is judged beside it as a knob.
    for plugin in ("limits", "unit"):
        for knob in host.once(Registry)[plugin].knobs():
            if knob.id.endswith("nofile"):
                yield from (guard for guard in knob.guards() if guard.name == "nr_open")


def _highest_of_others(host: Host) -> tuple[int, str]:
    """Find the highest limit that the host's own files ask for, and what fails without it."""

    from tuneprof.plugin import processes, service_manager
    from tuneprof.plugins.limits import pam

    limits = [(4096, _LOGIN.format(""))]
    for line in host.once(pam.foreign_lines):
        if line.item == "nofile" and line.value != processes.INFINITY:
            limits.append((int(line.value), _LOGIN.format(f" from {line.source}")))
    for hard, origin in service_manager.open_files(host):
        number = processes.most_files(host) if hard == processes.INFINITY else hard
        limits.append((int(number), f"a service could not get the {origin}, and would not start"))
    return max(limits)
