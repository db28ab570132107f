"""Reads udev rules, and works out which of this host's devices each one tunes."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence

from tuneprof.commands.drafting import Form
from tuneprof.commands.inventory import shell, tables
from tuneprof.commands.inventory.statement import (
    LONGEST_LINE,
    NEEDS_RUNNING,
    OTHER,
    SUPPORT,
    TOO_LONG,
    UNKNOWN,
    Acts,
    Deed,
    Statement,
    Translation,
    logical_lines,
    malformed,
    reach_of,
    unclear,
    under_condition,
    writes,
)
from tuneprof.commands.inventory.udev_devices import (
    DISKS,
    PARTITIONS,
    Pair,
    has_renamed_interface,
    passing,
    subsystem_of,
)
from tuneprof.errors import Source
from tuneprof.plugin import Host, is_glob
from tuneprof.plugins.disk.options import BY_PATH

PAIR = r"""([A-Z_]+)(?:\{([^{}]*)\})?\s*(==|!=|\+=|-=|:=|=)\s*[ei]?"((?:\\.|[^"\\])*)"[\s,]*"""
_SUBSYSTEM_OF = (
    (r"queue/|bdi/|device/(timeout|queue_depth)|^blockdev|/sys/block/", "block"),
    (r"mtu|tx_queue_len|queues/|/sys/class/net/", "net"),
    (r"link_power_management", "scsi_host"),
)
_NOWHERE = Source("")
_ROTATIONAL = "queue/rotational"


_NOT_FOLLOWED = Pair("GOTO", "", "==", "")


def read(text: str, path: str, host: Host) -> Iterator[Statement]:
    jumps: dict[str, list[Pair]] = {}  # by label: what holds for a device that has not jumped there
    for lines, line in logical_lines(text, joins=True):
        source = Source(path, lines[0])
        if len(line) > LONGEST_LINE or not re.fullmatch(f"(?:{PAIR})+", line):
            why = TOO_LONG if len(line) > LONGEST_LINE else malformed("this is not a udev rule")
            yield why.at(source, line, lines)
            continue
        pairs = [Pair(*parts) for parts in re.findall(PAIR, line)]
        matches = [p for p in pairs if p.operator in ("==", "!=") or p.key in ("PROGRAM", "IMPORT")]
        actions = [pair for pair in pairs if pair not in matches]
        if re.search(r'=\s*[ei]"', line):
            matches.append(Pair("string prefix", "", "==", ""))
        for label in (a.value for a in actions if a.key == "LABEL" and a.value in jumps):
            # Some devices land here without having met the later jumps.
            jumps |= {later: [_NOT_FOLLOWED] for later in list(jumps)[list(jumps).index(label) :]}
            del jumps[label]
        conditions = list(dict.fromkeys([*matches, *(c for cs in jumps.values() for c in cs)]))
        # What a rule writes no longer has the value that its test saw.
        written = {action.attribute for action in actions if action.key == "ATTR"}
        if any(pair.key.startswith("ATTR") and pair.attribute in written for pair in conditions):
            conditions.append(Pair("ATTR test", "", "==", ""))
        if not actions or any(pair.key in ("PROGRAM", "IMPORT") for pair in matches):
            yield OTHER.at(source, line, lines)
        for action in actions:
            if action.key == "GOTO":
                jumps[action.value] = list(
                    dict.fromkeys([*jumps.get(action.value, ()), _not(matches)])
                )
            for statement in _rule(action, conditions, host):
                yield statement._replace(source=source, text=line, lines=lines)


def _not(matches: Sequence[Pair]) -> Pair:
    if len(matches) != 1 or matches[0].key not in ("ACTION", "SUBSYSTEM", "KERNEL", "ENV", "TEST"):
        return _NOT_FOLLOWED
    return matches[0]._replace(operator="!=" if matches[0].operator == "==" else "==")


def _rule(action: Pair, conditions: Sequence[Pair], host: Host) -> list[Statement]:
    if action.key in ("GOTO", "LABEL"):
        return [SUPPORT.at(_NOWHERE, "")]
    if any(pair.key == "PROGRAM" and "/nfsrahead " in pair.value for pair in conditions):
        why = "it sets the read-ahead of NFS mounts"  # and of no disk, so it has no reach
        return [unclear(why).at(_NOWHERE, "")]
    deeds = _deeds(action, "/sys/device", "device")
    folder = _folder(action, conditions, host)
    why = "it is not worked out which devices lead to it"
    if any(deed.role == "tunes" for deed in deeds):
        why = _why_unclear(deeds, conditions, folder, host)
    if why:
        return [_without_device(deed, why).at(_NOWHERE, "") for deed in deeds]
    tests = (pair for pair in conditions if pair.key == "SUBSYSTEM")
    is_its_subsystem = all(pair.holds_for(subsystem_of(folder)) for pair in tests)
    effect = _forms(action, folder, passing(host, folder, conditions) if is_its_subsystem else [])
    effect = tuple(f for f in effect if f.section != "sysfs" or host.exists(f.key))
    translations = (
        tuple(_translations(action, conditions, folder, host)) if is_its_subsystem else ()
    )
    statement = Deed(effect=effect, translations=translations).at(_NOWHERE, "")
    if folder == DISKS and action.key != "ATTR" and _needs_partitions(conditions, host):
        why = "it acts through partitions, which is not followed"
        return [_without_device(deed, why).at(_NOWHERE, "") for deed in deeds]
    events = [
        a for a in ("add", "change") if all(c.holds_for(a) for c in conditions if c.key == "ACTION")
    ]
    if "add" not in events:
        statement = under_condition(statement, Acts.MAYBE, "it does not act when a device is added")
    return [statement._replace(recurs="change" if "change" in events else "hotplug")]


def _why_unclear(deeds: Sequence[Deed], conditions: Sequence[Pair], folder: str, host: Host) -> str:
    for deed in deeds:
        if deed.role not in ("frame", "support") and (deed.why_not or not deed.effect):
            return deed.why_not
    for pair in conditions:
        if not pair.is_followed:
            return f"only udev can tell which devices its {pair.key} lets through"
    is_by_name = any(
        pair.key in ("KERNEL", "KERNELS") or pair.attribute == "INTERFACE" for pair in conditions
    )
    if subsystem_of(folder) == "net" and is_by_name and host.once(has_renamed_interface):
        return "an interface has been renamed, and only udev knew its first name"
    return "" if folder else "it names no SUBSYSTEM"


def _without_device(deed: Deed, why: str) -> Deed:
    """Keep only what a deed may reach, when it is not known for which devices it is done."""
    if deed.effect and all(form.section != "sysfs" for form in deed.effect):
        return under_condition(deed, Acts.MAYBE, why)
    reach = (*deed.reach, *(glob for form in deed.effect for glob in reach_of(form.key)))
    calls = tuple(UNKNOWN if n and "device" in word else word for n, word in enumerate(deed.calls))
    return under_condition(deed._replace(effect=(), reach=reach, calls=calls), Acts.MAYBE, why)


def _needs_partitions(conditions: Sequence[Pair], host: Host) -> bool:
    """Does a partition pass the tests, although its disk does not?"""
    partitions = passing(host, PARTITIONS, conditions)
    disks = {host.resolve(f"{PARTITIONS}/{name}").split("/")[-2] for name in partitions}
    is_for_partitions = Pair("ENV", "DEVTYPE", "==", "partition") in conditions
    return is_for_partitions or not disks <= set(passing(host, DISKS, conditions))


def _deeds(action: Pair, folder: str, name: str) -> list[Deed]:
    known = {"%k": name, "$kernel": name, "$name": name, "$env{INTERFACE}": name}
    known |= dict.fromkeys(("%N", "$devnode", "$env{DEVNAME}"), f"/dev/{name}")
    known |= dict.fromkeys(("%p", "$devpath", "$env{DEVPATH}"), folder.removeprefix("/sys"))
    known |= {"%S": "/sys", "$sys": "/sys", "%%": "%", "$$": "$"}

    def filled(text: str) -> str:
        pattern = r"%.(\{[^}]*\})?|\$\$|\$[a-z]+(\{[^}]*\})?"
        return re.sub(pattern, lambda match: known.get(match[0], UNKNOWN), text)

    attribute, value = filled(action.attribute), filled(action.value.replace('\\"', '"'))
    if action.key == "ATTR":
        return [writes(f"{folder}/{UNKNOWN if attribute[:1] == '[' else attribute}", value)]
    if action.key == "SYSCTL":
        if UNKNOWN in attribute + value:
            return [unclear(NEEDS_RUNNING, ("/proc/sys/*",))]
        return tables.sysctl(f"{attribute} = {value}")
    if action.key == "RUN" and action.attribute != "builtin":
        try:
            return shell.deeds_of_words(shlex.split(value), None)
        except ValueError:
            return [malformed("a quote is not closed")]
    return [OTHER]


def _forms(action: Pair, folder: str, names: Sequence[str]) -> tuple[Form, ...]:
    deeds = (deed for name in names for deed in _deeds(action, f"{folder}/{name}", name))
    return tuple(dict.fromkeys(form for deed in deeds for form in deed.effect))


def _folder(action: Pair, conditions: Sequence[Pair], host: Host) -> str:
    """Find the folder that lists the devices of the rule's subsystem."""
    named = [pair.value for pair in conditions if pair[:3] == ("SUBSYSTEM", "", "==")]
    text = action.attribute or action.value.rpartition("bin/")[2]
    named += [subsystem for pattern, subsystem in _SUBSYSTEM_OF if re.search(pattern, text)]
    if not named or not re.fullmatch(r"[\w-]+", named[0]):
        return ""
    special = {"block": DISKS, "module": "/sys/module", "cpu": "/sys/devices/system/cpu"}
    on_bus = f"/sys/bus/{named[0]}/devices"
    return special.get(named[0], on_bus if host.exists(on_bus) else f"/sys/class/{named[0]}")


def _translations(
    action: Pair, conditions: Sequence[Pair], folder: str, host: Host
) -> Iterator[Translation]:
    """Propose lines for a profile. One counts if it picks the very devices that the rule does."""
    implied = (("ENV", "DEVTYPE", "==", "disk"), ("ENV", "DEVTYPE", "!=", "partition"))
    rest = [c for c in conditions if c.key not in ("ACTION", "SUBSYSTEM") and c not in implied]
    rest = [pair for pair in rest if pair != ("TEST", "", "==", action.attribute)]
    by_name = next((pair for pair in rest if pair[:3] == ("KERNEL", "", "==")), None)
    globs = by_name.globs if by_name else ["*"]
    rest = [pair for pair in rest if pair is not by_name]
    if not all(globs):
        return
    # A profile misses a name that it does not find, but a glob may match nothing.
    globs = [
        g if is_glob(g) or host.exists(f"{folder}/{g}") else f"{g[:-1]}[{g[-1]}]" for g in globs
    ]
    forms = _forms(action, folder, globs)
    selectors, unsaid = _disk_selectors(globs, rest)
    files = {form.key.split("/", 4)[-1]: form.value for form in forms}
    is_disk = (
        all(re.match(r"/sys/block/[^/]+/", form.key) for form in forms)
        and files.keys() <= BY_PATH.keys()
    )
    if is_disk and folder == DISKS and not unsaid:
        yield Translation(
            tuple(Form("disk", BY_PATH[f].name, v, selectors) for f, v in files.items())
        )
    dropped = ", ".join(dict.fromkeys(f"{c.key}{{{c.attribute}}}".removesuffix("{}") for c in rest))
    yield Translation(
        forms, dropped and f"without its test of {dropped}, which changes nothing here"
    )


def _disk_selectors(
    globs: Sequence[str], conditions: Sequence[Pair]
) -> tuple[tuple[tuple[str, str], ...], list[Pair]]:
    selectors, unsaid = {"devices": " ".join(globs)}, []
    for pair in conditions:
        if pair[:3] == ("KERNEL", "", "!="):
            selectors["devices"] += "".join(f" !{glob}" for glob in pair.globs)
        elif pair[:2] == ("ATTR", _ROTATIONAL) and "kind" not in selectors:
            selectors["kind"] = "hdd" if pair.holds_for("1") else "!hdd"
        elif (
            (pair.key, pair.operator) == ("ENV", "==")
            and "devices_udev_regex" not in selectors
            and re.fullmatch(r"[\w*?|:.+-]+", pair.attribute + pair.value)
        ):
            regex = re.sub(r"[.+]", r"[\g<0>]", pair.value).replace("?", ".").replace("*", ".*")
            selectors["devices_udev_regex"] = f"^{pair.attribute}=({regex})$"
        else:
            unsaid.append(pair)
    return tuple(selectors.items()), unsaid
