"""The kernel arguments that would stop the next boot."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence

from tuneprof.plugin import (
    BadValueError,
    Harm,
    Host,
    Knob,
    boot_arguments,
    cpulist,
    knob_by_id,
    units,
    values_of,
)

RULE = (
    "Huge pages or `mem=` that leave under both 512 MiB and half of RAM; `isolcpus=` or "
    "`systemd.cpu_affinity=` that leave no CPU; any `root=`, `init=` or `systemd.unit=`; "
    "a `sysctl.KEY=VALUE` that the key's own guard refuses"
)
_LEAST_MEMORY = 512 << 20


def size_of(text: str) -> int | None:
    """As the kernel's memparse() reads it."""
    parsed = re.fullmatch(r"([0-9]{1,20})([KMGT]?)B?", text.upper())
    return int(parsed[1]) << 10 * " KMGT".index(parsed[2] or " ") if parsed else None


def harm_of(host: Host, arguments: str) -> Harm | None:
    return next(_harms(host, _pairs(arguments)), None)


def _pairs(arguments: str) -> list[tuple[str, str]]:
    return [(word.partition("=")[0], word.partition("=")[2]) for word in arguments.split()]


def _harms(host: Host, pairs: Sequence[tuple[str, str]]) -> Iterator[Harm]:
    for name, value in pairs:
        if name in ("root", "init", "rdinit", "systemd.unit"):
            yield Harm(f"{name}= would boot something else than this system")
        elif name in ("isolcpus", "systemd.cpu_affinity") and not _cpus_left(host, name, value):
            yield Harm(f"{name}= would leave the system no CPU")
    sysctls = {n[7:].replace("/", "."): value for n, value in pairs if n.startswith("sysctl.")}
    yield from _sysctl_harms(host, sysctls)
    if any(name == "mem" or "hugepages" in name for name, _ in pairs):
        yield from _memory_harms(host, [*_pairs(boot_arguments.of_others(host)), *pairs])


def _memory_harms(host: Host, pairs: Sequence[tuple[str, str]]) -> Iterator[Harm]:
    memory = host.meminfo()
    total = usable = memory.get("MemTotal", 0)
    default = size_of(dict(pairs).get("default_hugepagesz", "")) or memory.get(
        "Hugepagesize", 2 << 20
    )
    page = default
    pools: dict[int, int] = {}  # counts, by page size
    for name, value in pairs:
        count = sum(map(int, re.findall(r"([0-9]{1,20})(?:,|$)", value)))  # or NODE:COUNT,...
        if name == "hugepagesz":
            page = size_of(value) or 0
        elif name == "hugepages":
            pools[page] = max(count, pools.get(page, 0))
        elif re.fullmatch(r"sysctl\.vm[./]nr_hugepages", name):
            pools[default] = count
        elif name == "mem":
            usable = min(usable, size_of(value) or usable)
    left = usable - sum(size * count for size, count in pools.items())
    if left < min(_LEAST_MEMORY, total // 2):
        shown = units.show_roughly(max(0, left)), units.show_roughly(total)
        what = "the next boot would have {} of {} for the system".format(*shown)
        yield Harm(what, "hugepages= counts pages, and mem= bytes", total - left)


def _cpus_left(host: Host, name: str, value: str) -> bool:
    present = host.cpus("present")
    last = str(max(present, default=0))  # the kernel's N
    words = value.replace("all", "0-N").replace("N", last).split(",")
    try:
        cpus = cpulist.parse(",".join(word for word in words if word[:1].isdigit()))
    except BadValueError:
        return True  # a form with a stride, which leaves some
    return not (cpus and present) or bool(present - cpus if name == "isolcpus" else present & cpus)


def _sysctl_harms(host: Host, sysctls: Mapping[str, str]) -> Iterator[Harm]:
    asked: dict[str, tuple[Knob, str]] = {}
    for key, value in sysctls.items():
        with contextlib.suppress(BadValueError):  # the kernel ignores it too
            knob = knob_by_id(host, f"sysctl:{key}")
            asked[knob.id] = knob, knob.kind.parse(value, host)
    for guard in (guard for knob, _ in asked.values() for guard in knob.guards()):
        values = values_of({knob.id: knob for knob in guard.knobs})
        values |= {id: value for id, (_, value) in asked.items()}
        if harm := guard.judge([values.get(knob.id, "") for knob in guard.knobs]):
            yield harm
