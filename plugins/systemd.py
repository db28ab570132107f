"""[systemd]: the CPUs that systemd gives every service."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tuneprof.plugin import UNSET, Copier, Guard, Host, Knob, Option, Plugin, cpulist, guards
from tuneprof.plugin.dropin import DropInKnob
from tuneprof.plugins.unit.files import assignments
from tuneprof.plugins.unit.options import Cpus

AFFINITY = Option("cpu_affinity", Cpus(), "The CPUs of systemd, and so of all that it starts")


class ManagerAffinity(DropInKnob):
    id = name = "systemd:cpu_affinity"
    kind, help = AFFINITY.kind, AFFINITY.help
    path, key = "/etc/systemd/system.conf.d/zz-tuneprof.conf", "CPUAffinity"
    lag = "takes effect at the next boot"

    def __init__(self, host: Host) -> None:
        self.host = host

    def parse(self, text: str) -> dict[str, str]:
        return assignments(text)

    def render(self, entries: Mapping[str, str]) -> str:
        # systemd adds a set to the one before, unless that is emptied first.
        return f"[Manager]\n{self.key}=\n{self.key}={entries[self.key]}\n"

    def guards(self) -> Iterable[Guard]:
        def is_offline(value: str) -> bool:
            return value != UNSET and cpulist.parse(value).isdisjoint(self.host.cpus())

        yield guards.never(self, is_offline, "systemd would have no online CPU")

    def effective(self) -> str | None:
        status = self.host.read_or("/proc/1/status").partition("Cpus_allowed_list:")[2]
        if not status or self.read() == UNSET:
            return None
        return cpulist.pack(cpulist.parse(status.split()[0]))


class SystemdPlugin(Plugin):
    name = "systemd"
    help = "systemd's own configuration, in a drop-in."
    options = (AFFINITY,)
    guarded = {"cpu_affinity": "No CPU that is online"}

    def knob(self, key: str) -> Knob:
        return ManagerAffinity(self.host)

    def snapshot(self, copier: Copier) -> None:
        copier.copy(ManagerAffinity.path)


PLUGIN = SystemdPlugin
