"""[irqbalance]: the CPUs that irqbalance must keep free."""

from collections.abc import Mapping, Sequence

from tuneprof.plugin import UNSET, Collector, Copier, Host, Knob, Option, Plugin, RangeList, Section
from tuneprof.plugin.dropin import HEADER, DropInKnob
from tuneprof.plugins.irq.balancer import processes
from tuneprof.plugins.unit.files import assignments

BANNED = Option("banned_cpus", RangeList(), "CPUs to which it moves no interrupt")
_DROP_IN = "/etc/systemd/system/irqbalance.service.d/zz-tuneprof-cpus.conf"


class BannedCpus(DropInKnob):
    id = name = "irqbalance:banned_cpus"
    kind, help = BANNED.kind, BANNED.help
    # A file of variables, because the package's own would override an Environment line.
    path, key = "/etc/tuneprof/irqbalance.env", "IRQBALANCE_BANNED_CPULIST"

    def __init__(self, host: Host) -> None:
        self.host = host

    def parse(self, text: str) -> dict[str, str]:
        return assignments(text)

    def render(self, entries: Mapping[str, str]) -> str:
        return f"{self.key}={entries[self.key]}\n"

    def activate(self, written: Sequence["BannedCpus"]) -> None:
        host = self.host
        text = f"{HEADER}[Service]\nEnvironmentFile=-{self.path}\n"
        host.replace_file(_DROP_IN, None if self.read() == UNSET else text)
        host.remove_if_empty(_DROP_IN.rpartition("/")[0])
        if host.runs_systemd:
            host.run(["systemctl", "daemon-reload"], timeout=90)
            if processes(host):
                host.run(["systemctl", "try-restart", "irqbalance.service"], timeout=60)

    def remark(self, after: str) -> str:
        return "restarts irqbalance" if self.host.once(processes) else ""


class IrqbalancePlugin(Plugin):
    name = "irqbalance"
    help = "irqbalance, through a drop-in. Its own files are not edited."
    options = (BANNED,)

    def wants(self, section: Section, out: Collector) -> None:
        for _, entry in self.settings(section):
            if entry.value:
                out.want(BannedCpus(self.host), entry)

    def knob(self, key: str) -> Knob:
        return BannedCpus(self.host)

    def snapshot(self, copier: Copier) -> None:
        copier.copy(BannedCpus.path, _DROP_IN)


PLUGIN = IrqbalancePlugin
