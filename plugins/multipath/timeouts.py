"""The time-outs that multipathd writes to Fibre Channel ports and iSCSI sessions.

The rules are those of sysfs_set_scsi_tmo() in libmultipath, and of the kernel's FC transport.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable

from tuneprof.plugin import (
    Disks,
    Dormant,
    FileKnob,
    Guard,
    Host,
    Knob,
    NamedTuple,
    Unsupported,
    guards,
)
from tuneprof.plugins.multipath.live import AS_LOADED, LivePolicy, Planned, canonical, maps
from tuneprof.plugins.multipath.options import ENDLESS, Timeout

FAST, LOSS = "fast_io_fail_tmo", "dev_loss_tmo"
FIBRE, ISCSI = "scsi:fcp", "scsi:iscsi"
FILES = (
    *(f"/sys/class/fc_remote_ports/*/{name}" for name in (FAST, LOSS, "port_state")),
    f"/sys/class/fc_host/*/{LOSS}",
    "/sys/class/iscsi_session/*/recovery_tmo",
)
_KINDS = {FAST: Timeout("off", ordered=True), LOSS: Timeout("infinity", ordered=True)}
_MOST_WITHOUT_FAST = 600
_AWAY = ("Blocked", "Not Present", "Deleted")  # in these states a port refuses writes


def guard_of(knob: Knob, keyword: str) -> Guard:
    if keyword == LOSS:
        return guards.at_least(knob, 10, "a short break in a link would delete its paths")
    return guards.at_least(knob, 1, "any flicker of a link would fail its paths")


class PortTimeout(FileKnob):
    """It has the id that [sysfs] gives to any file, so a line there means this knob."""

    is_exact = is_contained = True

    def __init__(self, host: Host, path: str) -> None:
        self.folder, _, name = path.rpartition("/")
        self.keyword = LOSS if name == LOSS else FAST
        self.devices = path.split("/")[3:-1]
        super().__init__(host, f"sysfs:{path}", path, path, _KINDS[self.keyword])

    def read(self) -> str:
        if (state := self.host.read_or(f"{self.folder}/port_state")) in _AWAY:
            raise Dormant(f"the port is {state.lower()}")
        return super().read()

    def moves_by_itself(self, left: str, found: str) -> bool:
        """While [multipath] sets it, a value that someone has put here is not theirs to keep."""
        live, ports = self.host.once(LivePolicy), self.host.once(Ports)
        wwids = (
            w for port, its in ports.maps_on.items() if port.folder == self.folder for w in its
        )
        with contextlib.suppress(OSError, Unsupported):
            return any(self.keyword in live.entries.get(live.model(wwid), {}) for wwid in wwids)
        return False

    def guards(self) -> Iterable[Guard]:
        yield guard_of(self, self.keyword)

    def follows(self, before: str, after: str) -> Iterable[str]:
        other = f"{self.folder}/{FAST if self.keyword == LOSS else LOSS}"
        now = self.host.read_or(other)
        if not (after.isdigit() and now):
            return ()
        if self.keyword == FAST:
            is_refused = int(after) >= int(now)
        else:
            is_refused = (
                int(after) <= int(now) if now.isdigit() else int(after) > _MOST_WITHOUT_FAST
            )
        return [f"sysfs:{other}"] if is_refused else ()


def at_path(host: Host, path: str) -> Knob | None:
    ours = rf"/fc_remote_ports/[^/]+/({FAST}|{LOSS})$|/iscsi_session/[^/]+/recovery_tmo$"
    return PortTimeout(host, path) if re.search(ours, path) else None


class Port(NamedTuple):
    protocol: str
    folder: str

    def knob(self, host: Host, keyword: str) -> PortTimeout | None:
        name = keyword if self.protocol == FIBRE else {FAST: "recovery_tmo"}.get(keyword)
        return PortTimeout(host, f"{self.folder}/{name}") if name else None


def _port_at(place: str) -> Port | None:
    """Find a path's port from its place in the tree of devices."""
    above = re.search(r"/(devices/.*/((rport-[0-9:-]+)|session[0-9]+))/target", place)
    if above is None:
        return None
    protocol, kind = (FIBRE, "fc_remote_ports") if above[3] else (ISCSI, "iscsi_session")
    return Port(protocol, f"/sys/{above[1]}/{kind}/{above[2]}")


class Ports:
    """Which ports each map uses, and which maps each port carries."""

    def __init__(self, host: Host) -> None:
        disks = host.once(Disks)
        self.of_map: dict[str, list[Port]] = {}
        self.maps_on: dict[Port, list[str]] = {}
        for wwid, disk in host.once(maps).items():
            paths = filter(None, map(disks.by_name.get, disks.below.get(disk.name, ())))
            self.of_map[wwid] = [port for path in paths if (port := _port_at(path.place))]
            for port in self.of_map[wwid]:
                self.maps_on.setdefault(port, []).append(wwid)

    def of_maps(self, wwids: Iterable[str]) -> list[Port]:
        return list(dict.fromkeys(port for wwid in wwids for port in self.of_map.get(wwid, ())))


def _retry(live: LivePolicy, wwid: str, planned: Planned = AS_LOADED) -> str:
    is_feature = "queue_if_no_path" in (live.configured(wwid, "features") or "")
    return live.configured(wwid, "no_path_retry", planned) or ("queue" if is_feature else "fail")


def least_loss(live: LivePolicy, retry: str) -> int:
    """Give the dev_loss_tmo that covers the time for which a map queues I/O."""
    if not retry.isdigit():
        return int(ENDLESS) if retry == "queue" else 0
    seconds = int(retry) * int(live.default("polling_interval") or 5)
    # Version 0.9.9 adds a margin, and is the first to print these words.
    if live.default("flush_on_last_del") in ("always", "unused", "never"):
        seconds += seconds // 60 + 5
    return min(seconds, int(ENDLESS))


def _loss(live: LivePolicy, wwid: str, planned: Planned = AS_LOADED) -> int:
    """Give the dev_loss_tmo that multipathd writes for a map, or 0 if it writes none."""
    loss = live.configured(wwid, LOSS, planned) or ""
    if not (loss.isdigit() or live.sets_loss_unasked):
        return 0
    return max(int(loss) if loss.isdigit() else 0, least_loss(live, _retry(live, wwid, planned)))


def conflict(host: Host, wwid: str, keyword: str, planned: Planned) -> str:
    """Say why multipathd would not give this map's ports the time-out that is planned."""
    live, show = host.once(LivePolicy), _KINDS[LOSS].show
    fast, asked = (live.configured(wwid, each, planned) or "" for each in (FAST, LOSS))
    protocols = {port.protocol for port in host.once(Ports).of_maps([wwid])}
    seconds = _loss(live, wwid, planned)
    if not (seconds and protocols) or (keyword == LOSS and FIBRE not in protocols):
        return ""
    if keyword == LOSS and asked != str(seconds):
        return (
            f"multipathd would raise {LOSS} to {show(str(seconds))}, since no_path_retry of "
            f"{live.name(wwid)} is {_retry(live, wwid, planned)}; change one of the two"
        )
    if fast.isdigit() and int(fast) >= seconds:
        return f"multipathd would turn {FAST} off, as {fast} s is not under {LOSS}, {seconds} s"
    if fast in ("off", "0") and seconds > _MOST_WITHOUT_FAST and FIBRE in protocols:
        return f"with {FAST} {fast}, {LOSS} is limited to {_MOST_WITHOUT_FAST} s"
    return ""


def reset_loss(host: Host, wwids: Iterable[str], left: int) -> None:
    """Give the adapter's default to the ports that still have `left`, if nothing else sets one.

    multipathd leaves the last dev_loss_tmo, and after a reboot no earlier one is on record.
    """
    live, ports = host.once(LivePolicy), host.once(Ports)
    for port in ports.of_maps(wwids):
        if (knob := port.knob(host, LOSS)) is None:
            continue
        adapter = port.folder.rpartition("rport-")[2].partition(":")[0]
        default = host.read_or(f"/sys/class/fc_host/host{adapter}/{LOSS}")
        with contextlib.suppress(Unsupported):  # the port is away
            is_left = default and canonical(LOSS, knob.read()) == canonical(LOSS, str(left))
            if not is_left or any(_loss(live, wwid) for wwid in ports.maps_on[port]):
                continue
            if not knob.follows("", default):  # or the kernel would refuse it
                knob.write(default)
