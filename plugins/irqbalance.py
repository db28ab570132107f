"""[irqbalance]: the CPUs that irqbalance must keep free."""

import contextlib
from collections.abc import Mapping, Sequence

from tuneprof.plugin import (
    UNSET,
    BadValueError,
    Collector,
    Copier,
    Host,
    Knob,
    Option,
    Plugin,
    RangeList,
    Section,
    cpulist,
    topology,
    unquote,
)
from tuneprof.plugin.dropin import HEADER, DropInKnob
from tuneprof.plugins.irq.balancer import OWN_ENVIRONMENTS, processes
from tuneprof.plugins.unit.files import assignments

BANNED = Option("banned_cpus", RangeList(), "CPUs to which it moves no interrupt")
_DROP_IN = "/etc/systemd/system/irqbalance.service.d/zz-tuneprof-cpus.conf"
_AS_MASK = "IRQBALANCE_BANNED_CPUS"


def banned_by_the_host(host: Host) -> frozenset[int]:
    """What irqbalance keeps free without tuneprof. A list of ours would replace it."""
    own = assignments("\n".join(map(host.read_or, OWN_ENVIRONMENTS)))
    cpus = topology.isolated(host)
    with contextlib.suppress(BadValueError):
        if mask := unquote(own.get(_AS_MASK, "")):
            return cpus | cpulist.parse_kernel_mask(mask)
        return cpus | cpulist.parse(unquote(own.get(BannedCpus.key, "")))
    return cpus


class BannedCpus(DropInKnob):
    id = name = "irqbalance:banned_cpus"
    kind, help = BANNED.kind, BANNED.help
    # A file of variables, because the package's own would override an Environment line.
    path, key = "/etc/tuneprof/irqbalance.env", "IRQBALANCE_BANNED_CPULIST"

    def __init__(self, host: Host) -> None:
        self.host = host

    def parse(self, text: str) -> dict[str, str]:
        return {key: value for key, value in assignments(text).items() if key == self.key}

    def render(self, entries: Mapping[str, str]) -> str:
        # irqbalance reads the older variable first, unless that is empty.
        return f"{_AS_MASK}=\n{self.key}={entries[self.key]}\n"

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
