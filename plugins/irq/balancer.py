"""Keeps irqbalance off the interrupts that tuneprof has pinned.

A running irqbalance is told over its socket. For one that starts later, a systemd drop-in adds an
environment file with the host's own IRQBALANCE_ARGS and the bans. Both are in /run, since the
numbers last for one boot.
"""

import re

from tuneprof.plugin import UNSET, Host, Knob, RangeList, cpulist, unquote

BAN_ID = "irq:irqbalance"
ENVIRONMENT = "/run/tuneprof/irqbalance.env"
DROP_IN = "irqbalance.service.d/50-tuneprof.conf"
DROP_IN_TEXT = f"# Written by tuneprof.\n[Service]\nEnvironmentFile=-{ENVIRONMENT}\n"
OWN_ENVIRONMENTS = (
    "/usr/lib/irqbalance/defaults.env",
    "/etc/default/irqbalance",
    "/etc/sysconfig/irqbalance",
)
ENABLED = "/etc/systemd/system/*.wants/irqbalance.service"
_LONGEST_MESSAGE = 250  # irqbalance cuts a longer list short


def processes(host: Host) -> list[str]:
    """The /proc folders of running irqbalance daemons."""
    return [folder for folder in host.processes() if host.read_or(f"{folder}/comm") == "irqbalance"]


def is_in_use(host: Host) -> bool:
    links = (folder + "/irqbalance.service" for folder in host.glob(ENABLED.rpartition("/")[0]))
    return any(map(host.link_target, links)) or bool(host.once(processes))


class Ban(Knob):
    id = BAN_ID
    name = "irqbalance:banned"
    help = "The interrupts that irqbalance must leave where tuneprof has put them"
    kind = RangeList("IRQ")
    companion = True

    def __init__(self, host: Host) -> None:
        self.host = host

    def read(self) -> str:
        noted = re.search(r"^# IRQs: (\S+)$", self.host.read_or(ENVIRONMENT), re.MULTILINE)
        return noted[1] if noted else UNSET

    def remark(self, after: str) -> str:
        return (
            "irqbalance may move them again"
            if after == UNSET
            else "keeps irqbalance off these IRQs"
        )

    def write(self, value: str) -> None:
        host = self.host
        numbers = [] if value == UNSET else sorted(cpulist.parse(value))
        # The leading zero tells tuneprof's bans from the administrator's in a command line.
        words = " ".join(
            [self._own_arguments(), *(f"--banirq=0{number}" for number in numbers)]
        ).strip()
        escaped = re.sub(r'(["\\$`])', r"\\\1", words)
        text = f'# Written by tuneprof.\n# IRQs: {value}\nIRQBALANCE_ARGS="{escaped}"\n'
        host.replace_file(ENVIRONMENT, text if numbers else None)
        is_installed = any(
            host.exists(f"{top}/systemd/system/{DROP_IN}") for top in ("/etc", "/usr/lib")
        )
        needs_drop_in = bool(numbers) and not is_installed
        if needs_drop_in != host.exists(f"/run/systemd/system/{DROP_IN}"):
            host.replace_file(
                f"/run/systemd/system/{DROP_IN}", DROP_IN_TEXT if needs_drop_in else None
            )
            if host.runs_systemd:
                host.run(["systemctl", "daemon-reload"], timeout=90)
        for process in processes(host) if host.runs_programs else ():
            self._tell(process, numbers)

    def _own_arguments(self) -> str:
        text = "\n".join(map(self.host.read_or, OWN_ENVIRONMENTS))
        values = re.findall(r"^\s*IRQBALANCE_ARGS\s*=(.*)$", text, re.MULTILINE)
        return unquote(values[-1].strip()) if values else ""

    def _tell(self, process: str, numbers: list[int]) -> None:
        host = self.host
        # The message replaces the daemon's whole list, so its own bans must be repeated.
        own = re.findall(
            r"\0(?:-i\0?|--banirq[=\0])([1-9][0-9]*)", host.read_or(f"{process}/cmdline")
        )
        listed = " ".join(map(str, sorted({*numbers, *map(int, own)}))) or "NONE"
        socket = f"/run/irqbalance/irqbalance{process.rpartition('/')[2]}.sock"
        if len(listed) <= _LONGEST_MESSAGE and host.exists(socket):
            host.send(socket, f"settings ban irqs {listed}\0".encode())
        elif "/irqbalance.service" in host.read_or(f"{process}/cgroup"):
            host.run(["systemctl", "try-restart", "irqbalance.service"], timeout=60)
        elif numbers:
            raise OSError("irqbalance cannot be reached; stop it, or run it as a service")
