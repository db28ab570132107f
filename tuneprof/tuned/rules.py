"""TuneD's recommend.d rules."""

import contextlib
import json
import re

from tuneprof import regexes
from tuneprof.commands.recommend import by_hardware
from tuneprof.errors import BadValueError, Problem, ProfileError
from tuneprof.host import Host
from tuneprof.host.virtual import is_virtual
from tuneprof.profile import syntax, text, tuned_copy
from tuneprof.profile.model import Findings

_FIRST = "/etc/tuned/recommend.conf"
_FOLDERS = ("/etc/tuned", tuned_copy.ORIGINAL, tuned_copy.FOLDER)  # An earlier one shadows.
# These are SMBIOS's names, from type 1 on.
_CHASSIS = """Other,Unknown,Desktop,Low Profile Desktop,Pizza Box,Mini Tower,Tower,Portable,Laptop,\
Notebook,Hand Held,Docking Station,All In One,Sub Notebook,Space-saving,Lunch Box,\
Main Server Chassis,Expansion Chassis,Sub Chassis,Bus Expansion Chassis,Peripheral Chassis,\
RAID Chassis,Rack Mount Chassis,Sealed-case PC,Multi-system,CompactPCI,AdvancedTCA,Blade,\
Blade Enclosing,Tablet,Convertible,Detachable,IoT Gateway,Embedded PC,Mini PC,Stick PC""".split(",")


def recommended(host: Host) -> str:
    """Return the profile of the first section whose keys all match."""
    paths = [*filter(host.exists, [_FIRST]), *host.drop_ins(_FOLDERS, "recommend.d/*.conf")]
    for path in map(host.real, paths):
        findings = Findings()
        sections = syntax.parse(text.read(path), path, findings, tuned=True)[1:]
        findings.raise_errors()
        for section in sections:
            try:
                if all(_matches(host, entry.key, entry.value) for entry in section.entries):
                    return section.name.partition(",")[0].strip()
            except BadValueError as error:
                raise ProfileError(Problem(section.source, str(error))) from error
    return "balanced" if paths else by_hardware(host)[0]


def _matches(host: Host, key: str, pattern: str) -> bool:
    flags = re.DOTALL | (re.IGNORECASE if key in ("chassis_type", "syspurpose_role") else 0)
    subjects = _subjects(host, key)
    with regexes.limited(pattern or "$", flags) as expression:
        return any(map(expression.match, subjects))


def _subjects(host: Host, key: str) -> list[str]:
    if key.startswith("/"):
        return [host.read_or(key)] if host.exists(key) else []
    if key.startswith("process"):
        return [host.read_or(f"{folder}/comm") for folder in host.processes()]
    if key == "system":
        return [host.read_or("/etc/system-release-cpe")]
    if key == "chassis_type":
        number = host.read_or("/sys/class/dmi/id/chassis_type")
        return _CHASSIS[int(number) - 1 :][:1] if number.isdigit() and int(number) else [""]
    if key == "syspurpose_role":
        with contextlib.suppress(ValueError, AttributeError):
            return [
                json.loads(host.read_or("/etc/rhsm/syspurpose/syspurpose.json")).get("role", "")
            ]
        return [""]
    if key == "virt":
        for argv in (["virt-what"], ["systemd-detect-virt"]):
            with contextlib.suppress(OSError):
                return [host.query(argv).strip()]
        return ["unknown" if is_virtual(host) else ""]
    return []
