"""The layers and variables that suit this host, with the reasons."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence

from tuneprof import units
from tuneprof.commands.recommend.placing import Placing
from tuneprof.commands.recommend.servers import JAVA
from tuneprof.commands.recommend.workloads import Workload, running
from tuneprof.engine.context import Context
from tuneprof.errors import Problem, Source, UsageError
from tuneprof.host import Host
from tuneprof.host.virtual import is_virtual
from tuneprof.profile import writing
from tuneprof.profile.layer import stem_of
from tuneprof.tuples import NamedTuple

_WITH_DISK_SETTINGS = (
    *("postgresql", "mysql", "oracle", "sybase", "mssql", "mongodb", "mongodb-7"),
    *("elasticsearch", "cassandra"),
)
_TO_USE_THE_POOL = {
    "postgresql": "restart it, with huge_pages set to try or on",
    "mysql": "restart it with large_pages=ON",
    "oracle": "restart it, without MEMORY_TARGET",
    "sybase": "restart it",
    **dict.fromkeys(JAVA, "restart it with -XX:+UseLargePages"),
}
_WITH_SHARED_MEMORY = ("postgresql", "mysql", "oracle", "sybase")
# By variable: the profiles that have it.
_TAKERS = {
    "shared_memory": _WITH_SHARED_MEMORY,
    "unit": (*_WITH_SHARED_MEMORY, "mongodb", "mongodb-7"),
    "heap": JAVA,
    "jvm_unit": JAVA,
    "data": _WITH_DISK_SETTINGS,
}
# SMBIOS chassis types that are desktops, laptops or tablets.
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
    if path:
        writing.require_writable(path)
    # The largest goes last, so that its profile wins where they disagree.
    found = sorted(running(host), key=lambda each: (each.profile not in JAVA, each.memory or 0))
    profiles, placing = list(dict.fromkeys(each.profile for each in found)), Placing(context)
    # A new file would size again what a profile of the site's own has sized already.
    kept = [p for p in profiles if placing.is_left_to_the_site(p, most=0 if path else 1)]
    reasons = [f"{_named(e)} is running." if e.profile in kept else _reason(e) for e in found]
    profiles = [profile for profile in profiles if profile not in kept]
    sized = [each for each in found if each.profile in profiles]
    if found and not host.is_privileged:
        reasons.append("Only root can see the memory and data folders of other users' programs.")
    if not found:
        name, why = by_hardware(host)
        profiles, reasons = [name], [f"No database or JVM is running, and {why}."]
    if path and not profiles:
        raise UsageError("there is nothing to write", " ".join(placing.reasons))
    if path:
        names = [placing.name_of(profile) for profile in profiles]
        variables = placing.variables_of(profiles) | _variables(sized)
        is_closed = any(layer.private for layer in context.read_state().layers)
        path = writing.save(path, _profile(names, variables, sized), is_closed)
        words = placing.words([path], {}, replaces=profiles)
    else:
        layers = {profile: placing.layer_for(profile) for profile in profiles}
        names, variables = list(layers.values()), _by_layer(layers, found)
        words = placing.words(names, variables)
        if any(len(group) > 1 for group in _sharers(sized)):
            reasons.append(
                "Several instances share the pool. `--write FILE` saves this as a profile."
            )
    if len(names) > 1:
        reasons.append("Where these profiles disagree, the later layer wins.")
    root = [] if host.root is None else ["--root", host.root]
    command = shlex.join(["tuneprof", *root, *words])
    reasons += placing.reasons
    return Recommendation(tuple(names), variables, command, tuple(reasons), tuple(found), path)


def _by_layer(layers: Mapping[str, str], found: Sequence[Workload]) -> dict[str, str]:
    """Each layer's own. A name goes without its layer's where no other layer has it."""
    variables, spare = {}, 0
    for profile, layer in layers.items():
        own = [each for each in found if each.profile == profile]
        spare += _spare(own)
        for name, value in _variables(own).items():
            is_alone = sum(each in _TAKERS.get(name, ()) for each in layers) == 1
            if name != "hugepages":
                variables[name if is_alone else f"{stem_of(layer)}.{name}"] = value
    return variables | ({"hugepages": _amount(spare)} if spare else {})


def _spare(found: Sequence[Workload]) -> int:
    """A profile allows for one instance's overhead."""
    overheads = zip(_sharers(found), (64 << 20, 256 << 20))
    return sum(size * max(0, sum(bool(e.memory) for e in group) - 1) for group, size in overheads)


def unused_pool(host: Host, variables: Mapping[str, str]) -> list[Problem]:
    """For the running programs that these sizes are meant for, and that would ignore the pool."""
    sized = [name for name in ("shared_memory", "heap") if variables.get(name)]
    groups = dict(zip(("shared_memory", "heap"), _sharers(list(running(host)) if sized else [])))
    return [
        Problem(
            Source("--var"),
            f"{_named(each)} is not set to use huge pages",
            _TO_USE_THE_POOL[each.profile],
            "pool-unused",
        )
        for name in sized
        if not any(each.uses_huge_pages is not False for each in groups[name])
        for each in groups[name]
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


def _amount(size: int) -> str:
    return units.show_size(size + -size % (1 << 20)).replace(" ", "").removesuffix("iB")


def _sharers(found: Sequence[Workload]) -> tuple[list[Workload], list[Workload]]:
    """The databases that can use the pool, and the JVMs."""
    java = [each for each in found if each.profile in JAVA]
    return [each for each in found if each.profile in _TO_USE_THE_POOL and each not in java], java


def _variables(found: Sequence[Workload]) -> dict[str, str]:
    databases, java = _sharers(found)
    mongodb = [each for each in found if each.profile.startswith("mongodb")]
    variables = {}
    for group, size_name, unit_name, others in (
        (databases, "shared_memory", "unit", mongodb),
        (java, "heap", "jvm_unit", []),
    ):
        if sizes := [each.memory for each in group if each.memory]:
            variables[size_name] = _amount(sum(sizes))
        if names := dict.fromkeys(each.unit for each in (*group, *others) if each.unit):
            variables[unit_name] = ",".join(names)
    if extra := _spare(found):
        variables["hugepages"] = _amount(extra)
    folders = [each.data or "" for each in found if each.profile in _WITH_DISK_SETTINGS]
    if folders and all(folders):
        variables["data"] = ",".join(dict.fromkeys(",".join(folders).split(",")))
    return variables


def _profile(profiles: Sequence[str], variables: dict[str, str], found: Sequence[Workload]) -> str:
    parts = {
        name: " + ".join(
            f"{_amount(e.memory)} for {e.unit or e.program}" for e in group if e.memory
        )
        for name, group in zip(("shared_memory", "heap"), _sharers(found))
    }
    parts["hugepages"] = "what each further instance needs beyond its size"
    lines = [writing.Line(name, value, parts.get(name, "")) for name, value in variables.items()]
    return writing.profile_text("From tuneprof recommend", {"variables": lines}, profiles)


def _named(each: Workload) -> str:
    return f"{each.program} (process {each.pid}{(each.unit and ', ' + each.unit) or ''})"


def _reason(each: Workload) -> str:
    text = _named(each).replace(" (", " is running (", 1)
    if each.data:
        text += f", with its data in {each.data}"
    if each.memory:
        what = "heap" if each.profile in JAVA else "shared memory"
        text += f". The command reserves huge pages for its {_amount(each.memory)} of {what}"
        if each.uses_huge_pages:
            return f"{text}. It is set to use them from its next start."
        if each.uses_huge_pages is False:
            return f"{text}, but it is not set to use them: {_TO_USE_THE_POOL[each.profile]}."
        return f"{text}, and are of no use until you {_TO_USE_THE_POOL[each.profile]}."
    if each.profile == "mongodb":
        return f"{text}. For version 7 or earlier, use mongodb-7."
    is_sized = each.profile in _TO_USE_THE_POOL
    return text + (
        ". Its size is unknown; to reserve huge pages, give it with --var." if is_sized else "."
    )
