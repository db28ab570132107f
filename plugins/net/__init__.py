"""[net]: network cards."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import product

from tuneprof.plugin import (
    AT_LEAST,
    DYNAMIC,
    Absent,
    BadValueError,
    Collector,
    Copier,
    Entry,
    Host,
    Integer,
    Kind,
    Knob,
    Option,
    Section,
    Unsupported,
    Want,
    quoted,
    units,
)
from tuneprof.plugin.devices import DevicePlugin
from tuneprof.plugins.net import reports, steering
from tuneprof.plugins.net.knobs import NET, EthtoolKnob, identity, kind_of, report, show_command

_HASH_SIZE = "/sys/module/nf_conntrack/parameters/hashsize"


def _pairs(text: str) -> dict[str, str]:
    words = re.findall(r"[^\s:;,]+", text)
    if len(words) % 2 or not all(re.fullmatch(r"[a-z][a-z0-9_-]*", word) for word in words[::2]):
        raise BadValueError(f"{quoted(text)} is not a list of names, each with a value")
    return dict(zip(words[::2], words[1::2]))


class _Pairs(Kind):
    description = "NAME VALUE ..."

    def __init__(self, group: str) -> None:
        self.group = group

    def parse(self, text: str, memory: units.Memory) -> str:
        for name, value in _pairs(text).items():
            kind_of(self.group, name).goals(value, memory)
        return text


class _Letters(Kind):
    description = "letters of pumbagsd"

    def parse(self, text: str, memory: units.Memory) -> str:
        if not re.fullmatch(r"[pumbags]+|[d0]", text):
            raise BadValueError(f"{quoted(text)} is not d, or letters of pumbags")
        return "".join(letter for letter in "pumbags" if letter in text) or "d"


class NetPlugin(DevicePlugin):
    name = subsystem = "net"
    help = (
        "Network cards. With no selector, a section means all but the virtual ones. The "
        "options that take NAME VALUE lists need `ethtool`."
    )
    folders = f"{NET}/*"
    facts = ("ifindex", "dev_port", "phys_port_name", "queues/*/rps_flow_cnt")
    options = (
        Option("features", _Pairs("features"), "Offloads, such as `tso off gro on`"),
        Option("ring", _Pairs("ring"), "Ring sizes, such as `rx 4096 tx 4096`"),
        Option("channels", _Pairs("channels"), "Queues, such as `combined 8`"),
        Option("coalesce", _Pairs("coalesce"), "Interrupt delays, such as `rx-usecs 50`"),
        Option("pause", _Pairs("pause"), "Flow control, such as `autoneg off rx on`"),
        Option("wake_on_lan", _Letters(), "What wakes the host"),
        Option("mtu", Integer(units.BYTES), "Largest packet", "mtu"),
        Option("txqueuelen", Integer(), "Packets that may wait to be sent", "tx_queue_len"),
        *steering.OPTIONS,
        Option("nf_conntrack_hashsize", Integer(), "Buckets of the connection table, for the host"),
    )
    guarded = {
        "mtu": "Under 576",
        "txqueuelen": "0, on a real card",
        "nf_conntrack_hashsize": "Any change while kube-proxy runs",
    }
    left_out = {"dynamic": DYNAMIC}
    _flow_table: Knob | None = None

    def devices(self) -> dict[str, str]:
        return {n: f for n, f in super().devices().items() if self.host.is_folder(f)}

    def selected(self, section: Section, out: Collector) -> dict[str, str]:
        is_named = "devices" in section.entries and not section.literal
        chosen = super().selected(section, out).items()
        return {n: f for n, f in chosen if is_named or "/virtual/" not in self.host.resolve(f)}

    def wants(self, section: Section, out: Collector) -> None:
        entries = dict(section.entries)
        if entry := entries.pop("nf_conntrack_hashsize", None):
            out.want(self._hash_size(), entry)
        super().wants(section._replace(entries=entries), out)

    def _hash_size(self) -> Knob:
        knob = self.file_knob("net:nf_conntrack_hashsize", _HASH_SIZE, self.options[-1])
        knob.kind = self.options[-1].kind
        return knob

    def want(self, name: str, folder: str, option: Option, entry: Entry, out: Collector) -> None:
        if option.path:
            return super().want(name, folder, option, entry, out)
        if option in steering.OPTIONS:
            return self._steer(name, folder, option, entry._replace(shadowed=()), out)
        if option.name == "wake_on_lan":
            letters = entry.value if entry.unknown else option.kind.parse(entry.value, self.host)
            pairs = {"wol": letters}
        else:
            pairs = {"all": entry.value} if entry.unknown else _pairs(entry.value)
        if option.name == "channels":
            pairs = self._as_its_channels(name, pairs)
        for key, value in pairs.items():
            knob = EthtoolKnob(self.host, name, option.name, key, option.help)
            out.want(knob, entry._replace(value=value, shadowed=()))
        return None

    def _queue_knobs(self, nic: str, folder: str, option: Option) -> list[Knob]:
        knobs = [
            self.file_knob(f"{nic}:{path.split('/')[-2]}.{option.name}", path, option)
            for path in steering.files(self.host, folder, option)
        ]
        for knob in knobs:
            knob.aliases, knob.is_contained = [f"{nic}:{option.name}"], True
            knob.kind = steering.MASKS.get(option, knob.kind)
        return knobs

    def _steer(self, nic: str, folder: str, option: Option, entry: Entry, out: Collector) -> None:
        knobs = self._queue_knobs(nic, folder, option)
        if entry.unknown:
            values = [entry.value] * len(knobs)
        elif option is steering.RFS:
            values = [option.kind.goals(entry.value, self.host)[0].value] * len(knobs)
            if size := steering.table_size(sum(map(int, values))):
                self._want_flow_table(size, entry, out)
        elif option is steering.RPS:
            values = [steering.listed(steering.cpus_for(folder, entry, out))] * len(knobs)
        else:
            senders = steering.Senders(knobs, steering.cpus_for(folder, entry, out))
            self._senders.setdefault(nic, {})[str(entry.source)] = senders
            values = list(map(steering.listed, steering.shared_out(self.host, senders, {})))
        for knob, value in zip(knobs, values):
            out.want(knob, entry._replace(value=value))

    def _want_flow_table(self, size: int, entry: Entry, out: Collector) -> None:
        """Size the host's one flow table for the NIC with the most flows."""
        table = self.registry.at_path("/proc/sys/net/core/rps_sock_flow_entries")
        for want in reversed(out.wants):
            goal = None if want.status or want.knob.id != table.id else want.goal
            if goal and goal.operator == AT_LEAST:
                size = max(size, int(goal.value))
                if want.knob is self._flow_table:  # it has counted all before it
                    break
        self._flow_table = table
        out.want(table, entry._replace(value=f">{size}"), weak=True)

    @cached_property
    def _senders(self) -> dict[str, dict[str, steering.Senders]]:
        """The send queues, by NIC and by the line that asks."""
        return {}

    def reconcile(self, wants: Mapping[str, Want]) -> list[Want]:
        return [
            want
            for nic, by_line in self._senders.items()
            for senders in by_line.values()
            for want in steering.in_step(self.host, nic, senders, wants)
        ]

    def _as_its_channels(self, nic: str, pairs: dict[str, str]) -> dict[str, str]:
        """Respell the channels for a NIC that has only combined, or only separate, queues."""
        live = reports.values("channels", report(self.host, nic, "channels"))
        knobs = (EthtoolKnob(self.host, nic, "channels", name) for name in live)
        has = {knob.key for knob in knobs if self.registry.untuned(knob) != "0"}
        rest = {key: value for key, value in pairs.items() if key not in ("rx", "tx", "combined")}
        if "combined" in pairs and "combined" not in has:
            return {"rx": pairs["combined"], "tx": pairs["combined"], **rest}
        if has.isdisjoint(("rx", "tx")) and "combined" not in pairs and pairs != rest:
            return {"combined": pairs.get("rx") or pairs["tx"], **rest}
        return pairs

    def _by_identity(self, host: Host) -> dict[str, str]:
        return {identity(host, nic): nic for nic in reversed(self.devices())}

    def knob(self, key: str) -> Knob:
        wanted, _, setting = key.rpartition(":")
        group, _, name = setting.partition(".")
        nic = self.host.once(self._by_identity).get(wanted)
        if nic is None or group not in reports.FLAGS:
            raise Absent("the NIC is not there")
        return EthtoolKnob(self.host, nic, group, name)

    def knobs(self) -> Iterable[Knob]:
        knobs = [*super().knobs(), self._hash_size()]
        for (nic, folder), option in product(self.devices().items(), steering.OPTIONS):
            with contextlib.suppress(Unsupported):
                knobs += self._queue_knobs(nic, folder, option)
        return knobs

    def named(self, pattern: str) -> list[Knob]:
        nic, _, setting = pattern.rpartition(":")
        group, _, name = setting.partition(".")
        name = name or "wol"
        if nic in self.devices() and group in reports.FLAGS and re.fullmatch(r"[a-z][\w-]*", name):
            return [EthtoolKnob(self.host, nic, group, name)]
        return super().named(pattern)

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        return ("net", "module", *(["cpu"] if {"rps_cpus", "xps_cpus"} & set(keys) else []))

    def snapshot(self, copier: Copier) -> None:
        super().snapshot(copier)
        for nic, folder in self.devices().items():
            for group in reports.FLAGS if "/virtual/" not in self.host.resolve(folder) else ():
                if group != "wake_on_lan":  # that report holds the wake-up password
                    copier.keep_output(show_command(nic, group))


PLUGIN = NetPlugin
