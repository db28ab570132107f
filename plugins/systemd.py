"""[systemd]: the CPUs that systemd gives every service."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from tuneprof.plugin import (
    UNSET,
    Copier,
    Guard,
    Host,
    Knob,
    Option,
    Plugin,
    cpulist,
    guards,
    processes,
    service_manager,
    unit_files,
)
from tuneprof.plugin.dropin import DropInKnob
from tuneprof.plugins.unit import changes, obstacles
from tuneprof.plugins.unit.options import Cpus

AFFINITY = Option("cpu_affinity", Cpus(), "The CPUs of systemd, and so of all that it starts")
_INIT = "/proc/1"


class ManagerAffinity(DropInKnob):
    id = name = "systemd:cpu_affinity"
    kind, help = AFFINITY.kind, AFFINITY.help
    path, key = service_manager.AFFINITY_FILE, "CPUAffinity"
    lag = "takes effect at the next boot"
    waits_for_boot = True

    def parse(self, text: str) -> dict[str, str]:
        return unit_files.assignments(text)

    def render(self, entries: Mapping[str, str]) -> str:
        # systemd adds a set to the one before, unless that is emptied first.
        return f"[Manager]\n{self.key}=\n{self.key}={entries[self.key]}\n"

    def guards(self) -> Iterable[Guard]:
        def is_offline(value: str) -> bool:
            return value != UNSET and service_manager.listed(value).isdisjoint(self.host.cpus())

        yield guards.never(self, is_offline, "systemd would have no online CPU")

    def write_batch(self, values: Mapping[Knob, str]) -> None:
        # Any reload moves systemd to the file's CPUs, and none moves it back once that is gone.
        host, old, (new,) = self.host, self.read(), values.values()
        change = changes.noted(host).get(self.id)
        if old == UNSET:
            change = changes.Change(changes.now(host), cpulist.pack(processes.cpus(host, _INIT)))
        change = change or changes.Change(0)
        super().write_batch(values)
        if old not in (UNSET, new):
            target = self._without_it(change.before) if new == UNSET else new
            _move_with_children(host, service_manager.listed(old), target, change.at)
        changes.note(host, {self.id: None if new == UNSET else change})

    def _without_it(self, before: str) -> str:
        host = self.host
        arguments = re.findall(r"systemd\.cpu_affinity=(\S+)", host.read_or("/proc/cmdline"))
        given = service_manager.listed(",".join(arguments))
        at_boot = (host.cpus("possible") or host.cpus()) - host.cpus("isolated")
        configured, _ = service_manager.affinity(host, with_own=False)
        return cpulist.pack(given or configured or cpulist.parse(before) or at_boot)

    def effective(self) -> str | None:
        """Give the CPUs of systemd, or else of a service that started before it had them."""
        host, written = self.host, self.read()
        own = processes.cpus(host, _INIT)
        if not own or written == UNSET:
            return None
        wanted = service_manager.listed(written)
        if own not in (wanted, wanted & host.cpus()):
            return cpulist.pack(own)
        # After a boot with the file, a service on other CPUs has chosen them itself.
        for cgroup in unit_files.running(host) if self.id in changes.noted(host) else ():
            process = unit_files.main_process(host, cgroup)
            cpus = processes.cpus(host, process) if process else wanted
            if not cpus <= wanted and not _is_placed(host, cgroup):
                return cpulist.pack(cpus)
        return written


def _is_placed(host: Host, cgroup: str) -> bool:
    """Has the service been given CPUs of its own, or through a slice?"""
    folders = cgroup.split("/")
    above = ("/".join(folders[:depth]) for depth in range(len(folders), 4, -1))
    has_cpuset = any(host.read_or(f"{folder}/cpuset.cpus") for folder in above)
    return has_cpuset or bool(obstacles.affinity(host, folders[-1])[0])


def _move_with_children(host: Host, old: frozenset[int], new: str, since: int) -> None:
    """Move systemd if it is on the `old` CPUs, and what has inherited those from it since then."""
    inherited, moved = cpulist.pack(old & host.cpus()), set()
    for thread in host.threads():
        has_inherited = thread.maker in moved and thread.started >= since
        if not inherited or thread.cpus != inherited or not (thread.id == 1 or has_inherited):
            continue
        unit = re.search(r"/([^/\n]+\.service)", host.read_or(f"/proc/{thread.id}/cgroup"))
        if not (thread.maker == 1 and unit and obstacles.affinity(host, unit[1])[0]):
            host.place_thread(thread, "cpus", new)
            moved.add(thread.id)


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
