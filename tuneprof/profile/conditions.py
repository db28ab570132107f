"""Whether one `if_` line holds for a host."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase

from tuneprof.errors import BadValueError, quoted, suggest, suggest_or_list
from tuneprof.host import Host, identity, virtual
from tuneprof.profile.text import unquote

# A comma in "VMware, Inc.", "VMware7,1" or "(Q35 + ICH9, 2009)" belongs to the name.
_ITEM = r"""(?i)(?:"[^"]*"|\([^()]*\)|(?<=\d),(?=\d)|,\s*(?:inc|ltd|llc|corp|co)\b|[^,\n])+"""
_COMPARISON = r"\s*(>=|<=|>|<|==?|)\s*([0-9]{1,9}(?:[.-][0-9]{1,9})*)(?![0-9.-])\s*"
_OPERATORS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_ARCHITECTURES = (
    "x86_64",
    "aarch64",
    "ppc64le",
    "ppc64",
    "s390x",
    "riscv64",
    "loongarch64",
    "i686",
    "armv7l",
)
_SYNONYMS = {
    "amd64": "x86_64",
    "x86-64": "x86_64",
    "arm64": "aarch64",
    "ppc64el": "ppc64le",
    "qemu": "kvm",
    "hyperv": "microsoft",
    "hyper-v": "microsoft",
    "virtualbox": "oracle",
}
_DISTRIBUTIONS = """almalinux alpine amzn arch azurelinux centos debian fedora flatcar gentoo
    linuxmint mariner ol opensuse-leap opensuse-tumbleweed photon raspbian rhcos rhel rocky sled
    sles sles_sap ubuntu""".split()
_OS_IDS = {"redhat": "rhel", "suse": "sles", "alma": "almalinux", "oracle": "ol", "amazon": "amzn"}


def why_unmet(key: str, value: str, host: Host) -> str:
    """Say what the host has instead, or nothing if the line holds. Raises BadValueError."""
    if "${" in value:
        raise BadValueError("a condition takes no variable or function", "`enabled` does")
    fact_of, matches = _KINDS[key]
    fact = fact_of(host)
    # Only in a name may a comma stand between two digits.
    items = re.findall(_ITEM if matches is _is_named else r"[^,\n]+", unquote(value))
    items = [item.strip() for item in items if item.strip()]
    if not items:
        raise BadValueError("it has no value")
    if key == "if_kernel":
        _refuse_split_range(items)
    wanted = [matches(unquote(item), fact) for item in items if item[0] != "!"]
    barred = [matches(unquote(item[1:].strip()), fact) for item in items if item[0] == "!"]
    if any(wanted or [True]) and not any(barred):
        return ""
    return f"{key} = {', '.join(items)}, and this host has {fact or 'none'}"


def _numbers(version: str) -> list[int]:
    start = re.match(r"[0-9]+(?:[.-][0-9]+)*", version)
    return list(map(int, re.split(r"[.-]", start[0]))) if start else []


def _comparisons(text: str) -> list[tuple[str, list[int]]]:
    if not re.fullmatch(f"(?:{_COMPARISON}){{1,2}}", text):
        hint = "write one such as 6.12, >= 5.14, or >= 5.14 < 6.6"
        raise BadValueError(f"{quoted(text)} is not a version or a range", hint)
    parts = [(sign, _numbers(version)) for sign, version in re.findall(_COMPARISON, text)]
    if parts[1:] and {sign[:1] for sign, _ in parts} != {"<", ">"}:
        raise BadValueError(f"{quoted(text)} is not a range", "put commas between alternatives")
    return parts


def _is_in_range(item: str, version: str) -> bool:
    """Compare as many numbers as the item has, so that 9 takes in 9.4, and > 9 does not."""
    comparisons, own = _comparisons(item), _numbers(version)
    return bool(own) and all(
        _OPERATORS.get(sign, operator.eq)((own + [0] * len(limit))[: len(limit)], limit)
        for sign, limit in comparisons
    )


def _refuse_split_range(items: Sequence[str]) -> None:
    """Refuse `>= 5.14, < 6.6`, which as two alternatives would hold everywhere."""
    alone = [
        parts[0] for item in items if item[0] in "<>" and len(parts := _comparisons(item)) == 1
    ]
    floors, ceilings = ([limit for sign, limit in alone if sign[0] == side] for side in "><")
    if floors and ceilings and min(floors) < max(ceilings):
        hint = "for a range, leave the comma out, as in >= 5.14 < 6.6"
        raise BadValueError("a comma means `or`, so this holds for every kernel", hint)


def _is_distribution(item: str, fact: str) -> bool:
    parts = re.fullmatch(r"([a-z*][a-z0-9_.*-]*)\s*(.*)", item.lower())
    if not parts:
        hint = "start with the ID in /etc/os-release, as in rhel 9 or debian >= 11 < 13"
        raise BadValueError(f"{quoted(item)} names no distribution", hint)
    (name, versions), (id, _, version) = parts.groups(), fact.lower().partition(" ")
    if name != id and name in _OS_IDS:
        raise BadValueError(f"no distribution has the ID {name}", f"write {_OS_IDS[name]}")
    if name != id and (joined := re.fullmatch(r"([a-z]+)-?([0-9][0-9.]*)", name)):
        raise BadValueError(
            f"no distribution has the ID {name}", "write {} {}".format(*joined.groups())
        )
    is_unknown = name not in (id, *_DISTRIBUTIONS) and "*" not in name
    if is_unknown and (hint := suggest(name, _DISTRIBUTIONS, 0.75)):
        raise BadValueError(f"{name} looks misspelt", f"{hint} If not, write {name}*")
    return (not versions or _is_in_range(versions, version)) and fnmatchcase(id, name)


def _is_one_of(known: Sequence[str]) -> Callable[[str, str], bool]:
    def matches(item: str, fact: str) -> bool:
        name = _SYNONYMS.get(item.lower(), item.lower())
        if name not in (*known, fact):
            raise BadValueError(f"{quoted(item)} is not known", suggest_or_list(name, known))
        return name == fact

    return matches


def _is_named(item: str, fact: str) -> bool:
    return fnmatchcase(fact.lower(), item.lower())


def _distribution(host: Host) -> str:
    if host.root is not None and not any(map(host.exists, identity.OS_RELEASE)):
        raise BadValueError("the snapshot does not say which distribution it is", "take a new one")
    return " ".join(filter(None, identity.distribution(host)))


_KINDS: dict[str, tuple[Callable[[Host], str], Callable[[str, str], bool]]] = {
    "if_os": (lambda host: host.once(_distribution), _is_distribution),
    "if_kernel": (lambda host: host.uname[2], _is_in_range),
    "if_arch": (lambda host: host.uname[4], _is_one_of(_ARCHITECTURES)),
    "if_hypervisor": (lambda host: host.once(virtual.hypervisor), _is_one_of(virtual.HYPERVISORS)),
    "if_vendor": (lambda host: host.once(identity.maker)[0], _is_named),
    "if_product": (lambda host: host.once(identity.maker)[1], _is_named),
}
KEYS = tuple(_KINDS)
