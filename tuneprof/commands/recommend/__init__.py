"""The layers and variables that suit this host, with the reasons."""

import shlex
from collections.abc import Sequence

from tuneprof import units
from tuneprof.commands.recommend.workloads import Workload, running
from tuneprof.host import Host
from tuneprof.host.virtual import is_virtual
from tuneprof.tuples import NamedTuple

_JAVA = ("jvm", "jvm-low-latency", "elasticsearch", "kafka", "cassandra")
_TO_USE_THE_POOL = {
    "postgresql": "restart it, with huge_pages set to try or on",
    "mysql": "restart it with large_pages=ON",
    "oracle": "restart it, without MEMORY_TARGET",
    "sybase": "restart it",
    **dict.fromkeys(_JAVA, "restart it with -XX:+UseLargePages"),
}
# SMBIOS chassis types that are desktops, laptops or tablets.
_PERSONAL = {*range(3, 17), 30, 31, 32, 35, 36}


class Recommendation(NamedTuple):
    profiles: tuple[str, ...]
    variables: dict[str, str]
    command: str
    reasons: tuple[str, ...]
    workloads: tuple[Workload, ...]


def recommend(host: Host) -> Recommendation:
    # The largest goes last, so that its profile wins where they disagree.
    found = sorted(running(host), key=lambda each: (each.profile not in _JAVA, each.memory or 0))
    reasons = [_reason(each) for each in found]
    profiles = list(dict.fromkeys(each.profile for each in found))
    if len(profiles) > 1 and set(profiles) & set(_JAVA[1:]) and "jvm" in profiles:
        profiles.remove("jvm")  # the others include it
    if len(profiles) > 1:
        reasons.append(f"Where these profiles disagree, {profiles[-1]} wins.")
    if found and not host.is_privileged:
        reasons.append("Only root can see the memory and data folders of other users' programs.")
    if not found:
        name, why = by_hardware(host)
        profiles, reasons = [name], [f"No database or JVM is running, and {why}."]
    variables = _variables(found)
    words = [word for each in variables.items() for word in ("--var", "=".join(each))]
    root = [] if host.root is None else ["--root", host.root]
    command = shlex.join(["tuneprof", *root, "apply", *profiles, *words])
    return Recommendation(tuple(profiles), variables, command, tuple(reasons), tuple(found))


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


def _variables(found: Sequence[Workload]) -> dict[str, str]:
    variables = {}
    java = [each for each in found if each.profile in _JAVA]
    sized = [each for each in found if each.profile in _TO_USE_THE_POOL and each not in java]
    for group, size_name, unit_name in (
        (sized, "shared_memory", "unit"),
        (java, "heap", "jvm_unit"),
    ):
        if size := sum(each.memory or 0 for each in group):
            variables[size_name] = _amount(size)
            if names := dict.fromkeys(each.unit for each in group if each.unit):
                variables[unit_name] = ",".join(names)
    databases = [each for each in found if each not in java and each.profile != "redis"]
    if databases and all(each.data for each in databases):
        variables["data"] = ",".join(dict.fromkeys(each.data or "" for each in databases))
    return variables


def _reason(each: Workload) -> str:
    text = f"{each.program} is running (process {each.pid}{(each.unit and ', ' + each.unit) or ''})"
    if each.data:
        text += f", with its data in {each.data}"
    if each.memory:
        what = "heap" if each.profile in _JAVA else "shared memory"
        return (
            f"{text}. Huge pages are reserved for its {_amount(each.memory)} of {what}, and are"
            f" of no use until you {_TO_USE_THE_POOL[each.profile]}."
        )
    if each.profile == "mongodb":
        return f"{text}. For version 7 or earlier, use mongodb-7."
    is_sized = each.profile in _TO_USE_THE_POOL
    return text + (". Its size is unknown, so no huge pages are reserved." if is_sized else ".")
