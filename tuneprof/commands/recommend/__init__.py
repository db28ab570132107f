"""The layers and variables that suit this host, with the reasons."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence

from tuneprof.commands.recommend.active_layers import ActiveLayers
from tuneprof.commands.recommend.demand import amount
from tuneprof.commands.recommend.servers import JAVA, TO_USE_THE_POOL
from tuneprof.commands.recommend.variables import (
    FAMILIES,
    PROFILES_WITH,
    page_size_for,
    variables_for,
)
from tuneprof.commands.recommend.workloads import Workload, machine_of, running
from tuneprof.engine.context import Context
from tuneprof.errors import Problem, Source, UsageError
from tuneprof.host import Host
from tuneprof.host.virtual import is_virtual
from tuneprof.profile import writing
from tuneprof.profile.layer import stem_of
from tuneprof.tuples import NamedTuple

_SIZED = {"mysql": "buffer pool", **dict.fromkeys(JAVA, "heap")}
# These SMBIOS chassis types are desktops, laptops or tablets.
_PERSONAL = {*range(3, 17), 30, 31, 32, 35, 36}


class Recommendation(NamedTuple):
    profiles: tuple[str, ...]
    variables: dict[str, str]
    command: str
    reasons: tuple[str, ...]
    workloads: tuple[Workload, ...]
    path: str | None = None  # of the profile that was saved


def recommend(context: Context, path: str | None = None) -> Recommendation:
    host = context.host
    page = machine_of(host).page_size
    if path:
        writing.require_writable(path)
    # The largest goes last, so that its profile wins where they disagree.
    workloads = sorted(running(host), key=lambda w: (w.profile not in JAVA, w.memory or 0))
    profiles = list(dict.fromkeys(workload.profile for workload in workloads))
    active = ActiveLayers(context)
    # A new file would size again what a profile of the site's own has sized already.
    kept = [p for p in profiles if active.is_left_to_the_site(p, most=0 if path else 1)]
    reasons = [f"{_named(w)} is running." if w.profile in kept else _reason(w) for w in workloads]
    profiles = [profile for profile in profiles if profile not in kept]
    sized = [workload for workload in workloads if workload.profile in profiles]
    if workloads and not host.is_privileged:
        reasons.append("Only root can see the memory and data folders of other users' programs.")
    if not workloads:
        name, why = by_hardware(host)
        profiles, reasons = [name], [f"No database or JVM is running, and {why}."]
    if path and not profiles:
        raise UsageError("there is nothing to write", " ".join(active.reasons))
    if path:
        names = [active.name_of(profile) for profile in profiles]
        variables = active.variables_of(profiles) | variables_for(sized, page)
        reasons += _clashes(sized, page)
        is_closed = any(layer.is_closed() for layer in context.read_state().layers)
        path = writing.save(path, _profile(names, variables, sized), is_closed)
        words = active.words([path], {}, replaces=profiles)
    else:
        layers = {profile: active.layer_for(profile) for profile in profiles}
        names, variables = list(layers.values()), _by_layer(layers, workloads, page)
        for profile in profiles:
            reasons += _clashes([w for w in sized if w.profile == profile], page)
        words = active.words(names, variables)
        if any(len(family.users(sized)) > 1 for family in FAMILIES):
            reasons.append(
                "Several instances share the pool. `--write FILE` saves this as a profile."
            )
    if len({w.shm_group for w in sized if w.size} - {None}) > 1:
        reasons.append("Only one group can be hugetlb_shm_group: add each program's user to it.")
    if len(names) > 1:
        reasons.append("Where these profiles disagree, the later layer wins.")
    root = [] if host.root is None else ["--root", host.root]
    command = shlex.join(["tuneprof", *root, *words])
    reasons += active.reasons
    reasons += (
        f"{row.name.partition(':')[0]} is not running, so its size is unknown: {row.note}."
        for row in active.failed()
    )
    return Recommendation(tuple(names), variables, command, tuple(reasons), tuple(workloads), path)


def _by_layer(
    layers: Mapping[str, str], workloads: Sequence[Workload], page: int
) -> dict[str, str]:
    """Give each layer its variables, named as LAYER.NAME where several layers have the name."""
    variables = {}
    for profile, layer in layers.items():
        own = [workload for workload in workloads if workload.profile == profile]
        for name, value in variables_for(own, page).items():
            is_alone = sum(other in PROFILES_WITH[name] for other in layers) == 1
            is_for_all = is_alone or name == "hugetlb_shm_group"  # the kernel has only one
            variables[name if is_for_all else f"{stem_of(layer)}.{name}"] = value
    return variables


def _clashes(workloads: Sequence[Workload], default_page: int) -> Iterator[str]:
    """Name the programs of one layer that would look for pages of another size than it reserves."""
    for family in FAMILIES:
        users = [workload for workload in family.users(workloads) if workload.size]
        page = page_size_for(users, default_page)
        for workload in users:
            if (own := workload.page_size or default_page) != page:
                yield (
                    f"{_named(workload)} takes pages of {amount(own)}, but shares a layer that "
                    f"reserves pages of {amount(page)}: set it to take those."
                )


def unused_pool(host: Host, variables: Mapping[str, str]) -> list[Problem]:
    """Warn of the running programs that these sizes are for, if they would not use the pool."""
    families = [family for family in FAMILIES if variables.get(family.size)]
    workloads = list(running(host)) if families else []
    faults = []
    for users in (family.users(workloads) for family in families):
        if all(workload.uses_huge_pages is False for workload in users):
            faults += [
                (w, "is not set to use huge pages", TO_USE_THE_POOL[w.profile]) for w in users
            ]
        faults += [
            (w, "may not put System V memory in huge pages", f"add --var hugetlb_shm_group={group}")
            for w in users
            if (group := w.shm_group) is not None and not variables.get("hugetlb_shm_group")
            # [unit] says it of a database's service, even while that is stopped.
            if w.profile in JAVA or not w.unit
        ]
    return [
        Problem(Source("--var"), f"{_named(workload)} {fault}", hint, "pool-unused")
        for workload, fault, hint in faults
    ]


def by_hardware(host: Host) -> tuple[str, str]:
    names = (host.read_or(f"{folder}/comm") for folder in host.processes())
    if any(name.startswith(("qemu-", "firecracker", "cloud-hyper")) for name in names):
        return "virtual-host", "this host runs virtual machines"
    if is_virtual(host):
        return "virtual-guest", "this is a virtual machine"
    chassis = host.read_or("/sys/class/dmi/id/chassis_type")
    if chassis.isdigit() and int(chassis) in _PERSONAL:
        return "balanced", "this is a desktop or a laptop"
    return "throughput-performance", "this is a physical server"


def _profile(
    profiles: Sequence[str], variables: dict[str, str], workloads: Sequence[Workload]
) -> str:
    parts = {}
    for family in FAMILIES:
        sizes = (
            f"{amount(w.size)} for {w.unit or w.program}" for w in family.users(workloads) if w.size
        )
        parts[family.size] = " + ".join(sizes)
        parts[family.extra] = "what they need beyond the profile's own headroom"
    lines = [writing.Line(name, value, parts.get(name, "")) for name, value in variables.items()]
    return writing.profile_text("From tuneprof recommend", {"variables": lines}, profiles)


def _named(workload: Workload) -> str:
    unit = f", {workload.unit}" if workload.unit else ""
    return f"{workload.program} (process {workload.pid}{unit})"


def _reason(workload: Workload) -> str:
    return " ".join([_finding(workload), *workload.doubts])


def _finding(workload: Workload) -> str:
    text = _named(workload).replace(" (", " is running (", 1)
    if workload.data:
        text += f", with its data in {workload.data}"
    if workload.size and workload.needs:
        what = _SIZED.get(workload.profile, "shared memory")
        pages = (
            f"huge pages of {amount(workload.page_size)}" if workload.page_size else "huge pages"
        )
        text += f". The command reserves {pages} for its {amount(workload.size)} of {what}"
        if workload.needs > workload.size:
            text += f" ({amount(workload.needs)} in all)"
        if workload.uses_huge_pages:
            return f"{text}. It is set to use them from its next start."
        if workload.uses_huge_pages is False:
            return f"{text}, but it is not set to use them: {TO_USE_THE_POOL[workload.profile]}."
        return f"{text}, but they are of no use until you {TO_USE_THE_POOL[workload.profile]}."
    if workload.profile == "mongodb":
        return f"{text}. For version 7 or earlier, use mongodb-7."
    if workload.profile in TO_USE_THE_POOL:
        return f"{text}. Its size is unknown; to reserve huge pages, give it with --var."
    return f"{text}."
