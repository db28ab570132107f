"""The kernel arguments that would stop the next boot."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tuneprof.plugin import BadValueError, Harm, Host, cpulist, units, values_of

RULE = (
    "Huge pages or `mem=` that leave under 512 MiB; `isolcpus=` or `systemd.cpu_affinity=` that "
    "leave no CPU; `root=`, `init=` or `systemd.unit=`; a `sysctl.` that its own guard refuses"
)
_LEAST_MEMORY = 512 << 20


def size_of(text: str) -> int | None:
    """As the kernel's memparse() reads it."""
    parsed = re.fullmatch(r"([0-9]{1,20})([KMGT]?)B?", text.upper())
    return int(parsed[1]) << 10 * " KMGT".index(parsed[2] or " ") if parsed else None


def harm_of(host: Host, arguments: str) -> Harm | None:
    pairs = [(word.partition("=")[0], word.partition("=")[2]) for word in arguments.split()]
    return next(_harms(host, pairs), None)


def _harms(host: Host, pairs: Sequence[tuple[str, str]]) -> Iterator[Harm]:
    memory = host.meminfo()
    total = usable = memory.get("MemTotal", 0)
    default = size_of(dict(pairs).get("default_hugepagesz", "")) or memory.get(
        "Hugepagesize", 2 << 20
    )
    page, pool = default, 0
    for name, value in pairs:
        if name == "hugepagesz":
            page = size_of(value) or 0
        elif name == "hugepages":  # a count, or NODE:COUNT,...
            pool += page * sum(map(int, re.findall(r"([0-9]+)(?:,|$)", value)))
        elif name == "mem":
            usable = min(usable, size_of(value) or usable)
        elif name in ("root", "init", "rdinit", "systemd.unit"):
            yield Harm(f"{name}= would boot something else than this system")
        elif name in ("isolcpus", "systemd.cpu_affinity") and not _cpus_left(host, name, value):
            yield Harm(f"{name}= would leave the system no CPU")
        elif name.startswith("sysctl."):
            yield from _sysctl_harms(host, name.removeprefix("sysctl.").replace("/", "."), value)
    if usable - pool < min(_LEAST_MEMORY, total // 2):
        left = units.show_roughly(max(0, usable - pool))
        what = f"the next boot would have {left} of {units.show_roughly(total)} for the system"
        yield Harm(what, "hugepages= counts pages, and mem= bytes", total + pool - usable)


def _cpus_left(host: Host, name: str, value: str) -> bool:
    try:
        cpus = cpulist.parse(",".join(each for each in value.split(",") if each[:1].isdigit()))
    except BadValueError:
        return True  # a form, such as 0-N, that only the kernel reads
    present = host.cpus("present")
    return not (cpus and present) or bool(present - cpus if name == "isolcpus" else present & cpus)


def _sysctl_harms(host: Host, key: str, value: str) -> Iterator[Harm]:
    from tuneprof.plugins.sysctl import knobs

    try:
        knob = knobs.plain(host, key)
        asked = knob.kind.parse(value, host)
        for guard in knob.guards():
            values = [
                asked if each.id == knob.id else values_of({"": each}).get("", "")
                for each in guard.knobs
            ]
            if harm := guard.judge(values):
                yield harm
    except BadValueError:
        return  # the kernel ignores it too
