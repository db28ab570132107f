"""The knob of one sysctl, with the kernel's ties between sysctls."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable, Collection, Iterable, Sequence

from tuneprof.plugin import (
    VERBATIM,
    FileKnob,
    Guard,
    Host,
    Kind,
    Knob,
    Unsupported,
    Vector,
    cpulist,
    follows_in_pair,
    is_integer,
    rounding,
    units,
)
from tuneprof.plugins.sysctl import catalogue
from tuneprof.plugins.sysctl.catalogue import FOLDER, key_of

# Below /proc/sys: a write to the first may change the second.
_FAN_OUT = (
    (r"net/ipv4/ip_forward", r"net/ipv4/conf/*/forwarding"),
    (r"net/ipv4/ip_forward", r"net/ipv4/conf/all/accept_redirects"),
    (r"net/ipv4/(conf|neigh)/default/(\w+)", r"net/ipv4/\1/*/\2"),
    # Most of IPv6's reach only new interfaces, but those must be told from the present ones.
    (r"net/ipv6/(conf|neigh)/default/(\w+)", r"net/ipv6/\1/*/\2"),
    (
        r"net/ipv6/conf/all/(forwarding|disable_ipv6|addr_gen_mode|ignore_routes_with_linkdown)",
        r"net/ipv6/conf/*/\1",
    ),
    (r"(net/ipv./neigh/[^/]+/(?:base_reachable|retrans)_time)", r"\1_ms"),
    (r"kernel/watchdog", r"kernel/*_watchdog"),
)

SECRETS = ("/tcp_fastopen_key", "/stable_secret")

_WATCHDOGS = ("kernel.watchdog", "kernel.soft_watchdog", "kernel.nmi_watchdog")

# (floor, ceiling): the kernel refuses any write that would put the floor above the ceiling.
_ORDERED = (
    ("kernel.sched_rt_runtime_us", "kernel.sched_rt_period_us"),
    ("kernel.sched_deadline_period_min_us", "kernel.sched_deadline_period_max_us"),
    ("net.ipv4.ip_unprivileged_port_start", "net.ipv4.ip_local_port_range"),
    ("net.ipv4.ipfrag_low_thresh", "net.ipv4.ipfrag_high_thresh"),
    ("net.ipv6.ip6frag_low_thresh", "net.ipv6.ip6frag_high_thresh"),
)

# The keys that proc_dointvec_ms_jiffies() serves.
_IN_TICKS = (
    r"net\.ipv[46]\.(neigh\.[^.]+\.(base_reachable_time|retrans_time|interval_probe_time)_ms"
    r"|route\.gc_min_interval_ms|icmp[._]ratelimit|tcp_invalid_ratelimit"
    r"|conf\.[^.]+\.mldv[12]_unsolicited_report_interval)"
)

# These load a module, or add and remove other settings.
_RESHAPING = ("congestion_control", "default_qdisc", "disable_ipv6", "hostname")

# A value of this one is accepted only if its module can be loaded.
_CONGESTION = "net.ipv4.tcp_congestion_control"
_CONGESTION_MODULES = ("bbr", "bic", "cubic", "dctcp", "htcp", "illinois", "vegas", "westwood")


def _kind_of(live: str) -> Kind:
    fields = live.split()
    if not fields or not all(map(is_integer, fields)):
        return VERBATIM
    return catalogue.NUMBER if len(fields) == 1 else Vector(len(fields), units.NUMBER)


def check_range(knob: Knob, value: str) -> None:
    if remark := knob.out_of_range(value):
        raise OSError(errno.EINVAL, f"Invalid argument ({remark})")


def guards_of(host: Host, knob: Knob, key: str) -> Iterable[Guard]:
    from tuneprof.plugins.sysctl import guards

    return guards.of(host, knob, key)


class Sysctl(FileKnob):
    # An IPv6 stable_secret that was never set reads so.
    read_refusals = {errno.EIO: "the kernel gives no value to go back to"}

    def __init__(
        self, host: Host, path: str, at_path: Callable[[str], Knob], original: str | None
    ) -> None:
        self.key = key = key_of(path)
        self.at_path = at_path
        if key.startswith(
            ("net.ipv4.conf.", "net.ipv4.neigh.", "net.ipv6.conf.", "net.ipv6.neigh.")
        ):
            self.devices = [path.split("/")[6]]
        self.mode = host.mode(path)
        self.action = self.mode is not None and self.mode & 0o644 == 0o200
        known = catalogue.lookup(key)
        self.is_exact = known is not None
        self.is_contained = not (self.action or key.endswith(_RESHAPING))
        if known is None:
            value = original or ("" if self.mode is None else host.read_or(path))
            known = catalogue.Known(_kind_of(value), "")
        self.limits = known.limits
        super().__init__(host, f"sysctl:{key}", key, path, known.kind, known.help)

    def is_private(self) -> bool:
        if self.mode is None:  # it may have gone with its interface
            return self.path.endswith(SECRETS)
        return not self.action and not self.mode & 0o004

    def read(self) -> str:
        if self.mode is not None and not self.mode & 0o222 and self.mode & 0o444:
            raise Unsupported(f"{self.key} is read-only on this host")
        if (since := catalogue.IGNORED_SINCE.get(self.key)) and self.host.kernel_version >= since:
            raise Unsupported("the kernel ignores it since Linux {}.{}".format(*since))
        return super().read()

    def write(self, value: str) -> None:
        self.host.imitate(lambda: check_range(self, value))
        try:
            super().write(value)
            if self.key in _WATCHDOGS and value == "1" and self.read() == "0":
                self._revive_watchdog()
        except OSError as error:
            if error.errno == 524:  # ENOTSUPP: the hardware lacks it, as with nmi_watchdog in a VM
                raise Unsupported("this hardware does not support it") from error
            if remark := self.out_of_range(value):
                raise OSError(error.errno, f"{error.strerror} ({remark})") from error
            raise

    def _revive_watchdog(self) -> None:
        """Turn on a detector's own switch and the common one, since it needs both.

        Reading a switch while its detector is off can clear it (proc_watchdog_common()), so both
        are written with no read between.
        """
        own = "soft_watchdog" if self.key == "kernel.watchdog" else self.key.partition(".")[2]
        for switch in (own, "watchdog"):
            self.host.write(f"{FOLDER}/kernel/{switch}", "1")

    def roundings(self, asked: str) -> Collection[str]:
        if self.key == "kernel.watchdog_cpumask":  # proc_watchdog_update()
            return [cpulist.pack(cpulist.parse(asked) & self.host.cpus("possible"))]
        if self.key == "fs.pipe-max-size":  # round_pipe_size()
            return rounding.up_to_power_of_two(int(asked), self.host.page_size)
        if is_integer(asked) and re.fullmatch(_IN_TICKS, self.key):
            return rounding.to_ticks(int(asked))
        return ()

    def took(self, before: str | None, asked: str, found: str) -> bool:
        return super().took(before, asked, found) or (not self.is_exact and found != before)

    def out_of_range(self, after: str) -> str:
        if self.limits and is_integer(after) and not self.limits[0] <= int(after) <= self.limits[1]:
            return "the kernel takes {} to {}".format(*self.limits)
        return ""

    def _algorithms(self) -> list[str]:
        return self.host.read_or(f"{FOLDER}/net/ipv4/tcp_available_congestion_control").split()

    def lacks(self, value: str) -> str:
        if self.key != _CONGESTION or value in self._algorithms():
            return ""
        return "" if self.host.has_module(f"tcp_{value}") else f"this kernel has no {value}"

    def offers(self) -> Sequence[str]:
        if self.key != _CONGESTION:
            return ()
        return self._algorithms() + [name for name in _CONGESTION_MODULES if not self.lacks(name)]

    def guards(self) -> Iterable[Guard]:
        return guards_of(self.host, self, self.key)

    def is_final(self, value: str) -> bool:
        return catalogue.FINAL_VALUES.get(self.key) == value

    def disturbs(self, after: str) -> Iterable[Knob]:
        relative = self.path.removeprefix(FOLDER + "/")
        if not relative.startswith(("net/ipv", "kernel/watchdog")):
            return ()
        matches = ((re.fullmatch(cause, relative), effect) for cause, effect in _FAN_OUT)
        patterns = [f"{FOLDER}/{match.expand(effect)}" for match, effect in matches if match]
        paths = [path for pattern in patterns for path in self.host.glob(pattern)]
        # `all` is set only by name: `default` does not reach it.
        return [self.at_path(p) for p in paths if not ("/default/" in relative and "/all/" in p)]

    def heirs(self) -> Iterable[Knob]:
        return self.disturbs("") if "/default/" in self.path else ()

    def follows(self, before: str, after: str) -> Iterable[str]:
        for floor, ceiling in _ORDERED:
            if self.key in (floor, ceiling):
                rises = int(after.split()[0]) > int(before.split()[0])
                yield from follows_in_pair(self.id, f"sysctl:{floor}", f"sysctl:{ceiling}", rises)
