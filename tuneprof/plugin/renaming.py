"""Lets what the journal knows of a network interface or a mapped disk follow it to a new name.

An interface's name is in the paths of its settings, and a disk with no UUID has nothing else that
lasts. So the name is part of their ids.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tuneprof.host import Host
from tuneprof.journal.state import Interface, State
from tuneprof.plugins import (
    INTERFACE_IN_ID,
    INTERFACE_MARKS,
    MAPPED_DISK_IN_ID,
)
from tuneprof.tuples import NamedTuple

if TYPE_CHECKING:
    from tuneprof.host.block import Disk


def _name_in(id: str) -> tuple[str, int, int]:
    """Find the device's name, or nothing, and where in the id it stands."""
    if _is_disk(id):
        name = id.rpartition(":")[0]
        return name, 0, len(name)
    # The pattern takes long to compile, and most hosts have no use for it.
    may_match = "net" in id and any(mark in id for mark in INTERFACE_MARKS)
    match = re.match(INTERFACE_IN_ID, id) if may_match else None
    if match is None or match.lastindex is None:
        return "", 0, 0
    return match[match.lastindex].replace("/", "."), *match.span(match.lastindex)


def _is_disk(name: str) -> bool:
    # A disk's name keeps the plugin's prefix. No interface's name has a colon.
    return name.startswith(MAPPED_DISK_IN_ID)


class _Devices:
    def __init__(self, host: Host) -> None:
        self.host = host

    @cached_property
    def disks(self) -> dict[str, Disk]:
        from tuneprof.host.block import BLOCK, Disk

        listed = self.host.devices_in(BLOCK).items()
        mapped = (Disk(self.host, name, notes) for name, notes in listed if name.startswith("dm-"))
        return {f"disk:{disk.identity}": disk for disk in mapped}

    def has_lasting_id(self, name: str) -> bool:
        return _is_disk(name) and name in self.disks and bool(self.disks[name].dm_uuid)

    def number_of(self, name: str) -> str:
        if not _is_disk(name):
            from tuneprof.host import interfaces

            return interfaces.number_of(self.host, name)
        return self.disks[name].number if name in self.disks else ""

    def slot_of(self, name: str) -> str:
        from tuneprof.host import interfaces

        return "" if _is_disk(name) else interfaces.slot_of(self.host, name)


def survey(host: Host, ids: Iterable[str], known: Mapping[str, Interface]) -> dict[str, Interface]:
    """Note the devices behind these ids, and for the history's sake those known before."""
    by_name, devices = {}, _Devices(host)
    in_use = {_name_in(id)[0] for id in ids} - {""}
    for name in sorted(in_use | known.keys()):
        if devices.has_lasting_id(name):
            continue
        number = devices.number_of(name)
        is_away = not number and name in in_use  # its overrides wait for it
        if name in known and (is_away or known[name][:2] == (number, host.boot_id)):
            by_name[name] = known[name]
        elif number:
            by_name[name] = Interface(number, host.boot_id, devices.slot_of(name))
    return by_name


class Renaming(NamedTuple):
    names: Mapping[str, str]  # the new, by the old
    gone: frozenset[str]  # old names whose devices took their values with them
    labels: Mapping[str, str]  # what people now call each renamed disk, by its old name

    def id(self, id: str) -> str:
        name, start, end = _name_in(id)
        if name not in self.names:
            return id
        new = self.names[name]
        return id[:start] + (new.replace(".", "/") if id.startswith("sysctl") else new) + id[end:]

    def label(self, id: str, label: str) -> str:
        """Give the setting's name for people."""
        name, start, end = _name_in(id)
        if name not in self.names:
            return label
        if name in self.labels:
            return f"{self.labels[name]}:{label.rpartition(':')[2]}"
        new = _name_in(self.id(id))
        old_part, new_part = id[start:end], self.id(id)[new[1] : new[2]]
        return re.sub(
            rf"(?<![^./]){re.escape(old_part)}(?=[.:/])", lambda _: new_part, label, count=1
        )

    def is_lost(self, id: str) -> bool:
        return _name_in(id)[0] in self.gone

    def keys(self, by_id: Mapping[str, Any]) -> dict[str, Any]:
        """Rename the keys. Where two ids become one, that of the device which has moved wins."""
        moved = {self.id(id): row for id, row in by_id.items() if self.id(id) != id}
        return {self.id(id): moved.get(self.id(id), row) for id, row in by_id.items()}

    def state(self, state: State) -> State:
        def named(by_id: Mapping[str, Any]) -> dict[str, Any]:
            return self.keys(
                {id: e._replace(name=self.label(id, e.name)) for id, e in by_id.items()}
            )

        kept = {id: record for id, record in state.records.items() if not self.is_lost(id)}
        failures = named({id: f for id, f in state.failures.items() if not self.is_lost(id)})
        devices = {n: device for n, device in state.interfaces.items() if n not in self.names}
        return state._replace(
            overrides=named(state.overrides),
            temporary=state.temporary._replace(
                overrides=named(state.temporary.overrides),
                forced=self.keys(state.temporary.forced),
                returning=list(map(self.id, state.temporary.returning)),
            ),
            records={
                id: record._replace(causes=tuple(map(self.id, record.causes)))
                for id, record in named(kept).items()
            },
            failures={id: failure._replace(setting=id) for id, failure in failures.items()},
            forced=self.keys(state.forced),
            left_out=named(state.left_out),
            held=self.keys({id: v for id, v in state.held.items() if not self.is_lost(id)}),
            interfaces=devices | {new: state.interfaces[old] for old, new in self.names.items()},
        )


def since(host: Host, known: Mapping[str, Interface]) -> Renaming | None:
    """Find what has become of these devices, or give None if each still has its name."""
    devices = _Devices(host)
    doubted = {
        name: device
        for name, device in known.items()
        if (devices.number_of(name), host.boot_id) != device[:2]
    }
    if not doubted:
        return None
    from tuneprof.host import interfaces

    disks = devices.disks if any(map(_is_disk, doubted)) else {}
    present = [*host.names_in(interfaces.NET), *disks]
    by_number = {(devices.number_of(name), host.boot_id): name for name in present}
    by_slot = {devices.slot_of(name): name for name in present}
    names, gone = {}, set()
    for name, device in doubted.items():
        if device[:2] in by_number:
            names[name] = by_number[device[:2]]
            continue
        gone.add(name)
        # After a reboot, or with its driver loaded again, a card still has its overrides.
        if device.slot and device.slot in by_slot and devices.slot_of(name) != device.slot:
            names[name] = by_slot[device.slot]
    labels = {old: disks[new].label for old, new in names.items() if new in disks}
    return Renaming(names, frozenset(gone), labels)
