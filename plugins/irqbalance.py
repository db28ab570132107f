"""[irqbalance]: the CPUs that irqbalance must keep free."""

from __future__ import annotations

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
    paths,
    topology,
    units,
)
from tuneprof.plugin.dropin import HEADER, DropInKnob, text_of
from tuneprof.plugins.irq.balancer import (
    is_the_service,
    own_variables,
    processes,
    restart,
    variables_in,
)
from tuneprof.plugins.irq.interrupts import reserved_cpus

_NONE = "none"
_DROP_IN = "/etc/systemd/system/irqbalance.service.d/zz-tuneprof-cpus.conf"
_PROGRAM = "/usr/sbin/irqbalance"
_AS_MASK, _AS_LIST = "IRQBALANCE_BANNED_CPUS", "IRQBALANCE_BANNED_CPULIST"


def _banned_by(variables: Mapping[str, str]) -> frozenset[int] | None:
    """Read the variables as irqbalance does. Give None if they leave it to choose."""
    with contextlib.suppress(BadValueError):
        if mask := variables.get(_AS_MASK):
            return cpulist.parse_kernel_mask(mask)
        return cpulist.parse(variables.get(_AS_LIST, "")) or None
    return None


def _banned_by_the_host(host: Host) -> frozenset[int]:
    """Give what irqbalance keeps free without tuneprof. A list of ours would replace it."""
    return topology.shielded(host) | (_banned_by(own_variables(host)) or frozenset())


class _Cpus(RangeList):
    """A list adds to the CPUs that are kept free already, unless it is taken as given."""

    def __init__(self, is_as_given: bool = False) -> None:
        super().__init__()
        self.description, self.is_as_given = "CPU list or none", is_as_given

    def parse(self, text: str, memory: units.Memory) -> str:
        assert isinstance(memory, Host)
        if text.strip() == _NONE:
            return _NONE
        cpus = cpulist.parse(text)
        return (
            cpulist.pack(cpus if self.is_as_given else cpus | _banned_by_the_host(memory)) or _NONE
        )


BANNED = Option(
    "banned_cpus",
    _Cpus(),
    "CPUs to which it moves no interrupt, besides the isolated ones and those of its own "
    "configuration. `none` bans not even those. A tuned.conf's list is written as given",
)


def with_all_bans(cpus: frozenset[int], out: Collector) -> str:
    """Add the other sections' bans, since there is one list and only one line wins."""
    sections = (s for s in out.sections if s.type == IrqbalancePlugin.name and not s.inactive)
    for entry in filter(None, (section.entries.get(BANNED.name) for section in sections)):
        with contextlib.suppress(BadValueError):  # its own section reports it
            cpus |= cpulist.parse(entry.value)
    return cpulist.pack(cpus)


class BannedCpus(DropInKnob):
    id = name = "irqbalance:banned_cpus"
    kind, help = BANNED.kind, BANNED.help
    # A file of variables, because the package's own would override an Environment line.
    path, key = paths.IRQBALANCE_OPTIONS, _AS_LIST
    drop_in_text = f"{HEADER}[Service]\nEnvironmentFile=-{path}\n"

    def parse(self, text: str) -> dict[str, str]:
        listed = variables_in(text).get(_AS_LIST)
        return {} if listed is None else {self.key: listed or _NONE}

    def render(self, entries: Mapping[str, str]) -> str:
        # Up to version 1.7 only the mask is read, and only a mask can say that no CPU is banned.
        listed = entries[self.key].replace(_NONE, "")
        return f"{_AS_MASK}={cpulist.to_mask(cpulist.parse(listed))}\n{_AS_LIST}={listed}\n"

    def _running(self) -> list[str]:
        return self.host.once(processes) if self.host.runs_programs else []

    @property
    def lag(self) -> str:  # type: ignore[override]
        if all(is_the_service(self.host, process) for process in self._running()):
            return ""
        return "takes effect once irqbalance is run as a service"

    def effective(self) -> str | None:
        """Give what a running irqbalance was started with, which only root can see."""
        if self.read() == UNSET:
            return None
        for process in self._running():
            if environment := self.host.read_or(f"{process}/environ"):
                cpus = _banned_by(variables_in(environment.replace("\0", "\n")))
                return cpulist.pack(topology.shielded(self.host) if cpus is None else cpus) or _NONE
        return None

    def fault(self) -> str:
        host = self.host
        if self.read() == UNSET:
            return ""
        if text_of(host, _DROP_IN) != self.drop_in_text:
            return f"irqbalance would start without them: see {_DROP_IN}"
        has_mask = variables_in(host.read_or(self.path)).get(_AS_MASK)
        if not has_mask and _AS_LIST not in host.read_or(_PROGRAM, _AS_LIST):
            return f"this version of irqbalance reads only {_AS_MASK}, which {self.path} lacks"
        return ""

    def activate(self, written: Sequence[BannedCpus]) -> None:
        host = self.host
        host.replace_file(_DROP_IN, None if self.read() == UNSET else self.drop_in_text)
        host.remove_if_empty(_DROP_IN.rpartition("/")[0])
        host.reload_systemd()
        if host.runs_systemd and processes(host):
            restart(host)
            host.forget(processes)

    def remark(self, after: str) -> str:
        return "restarts irqbalance" if self.host.once(processes) else ""


class IrqbalancePlugin(Plugin):
    name = "irqbalance"
    help = "irqbalance, through a drop-in. Its own files are not edited."
    options = (BANNED,)

    def wants(self, section: Section, out: Collector) -> None:
        for _, entry in self.settings(section):
            knob = BannedCpus(self.host)
            if not entry.value:
                continue
            if entry.lenient:
                knob.kind = _Cpus(is_as_given=True)
            elif not entry.unknown and entry.value.strip() != _NONE:
                cpus = cpulist.parse(entry.value) | reserved_cpus(out)
                entry = entry._replace(value=cpulist.pack(cpus))
            out.want(knob, entry)

    def knob(self, key: str) -> Knob:
        return BannedCpus(self.host)

    def snapshot(self, copier: Copier) -> None:
        copier.copy(BannedCpus.path, _DROP_IN)


PLUGIN = IrqbalancePlugin
