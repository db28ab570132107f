"""[disk]: the queues of block devices."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from tuneprof.plugin import (
    DYNAMIC,
    Absent,
    Collector,
    Disk,
    Disks,
    Knob,
    Option,
    Plugin,
    Section,
    Sections,
    block,
    by_likeness,
    values_of,
)
from tuneprof.plugins.disk.knobs import disk_knob
from tuneprof.plugins.disk.options import (
    APM,
    BTRFS,
    BY_PATH,
    ON_HARDWARE,
    OPTIONS,
    OWN_READ_AHEAD,
    READ_AHEAD,
    SELECTORS,
    SPINDOWN,
)

if TYPE_CHECKING:
    from tuneprof.plugin import Copier
    from tuneprof.plugins.disk.select import Selection

_FACTS = """dev diskseq size removable wwid nsid serial dm/name dm/uuid md/uuid slaves/* holders/*
    device/wwid device/serial device/address device/sas_address device/queue_depth device/timeout
    device/vendor device/model device/state device/vpd_pgb1 ana_state
    queue/* queue/iosched/*""".split()


def _power_knob(disk: Disk, option: Option) -> Knob:
    from tuneprof.plugins.disk.power import PowerKnob

    return PowerKnob(disk, option)


class DiskPlugin(Plugin):
    name = "disk"
    help = (
        "Queue settings of block devices. With no selector, a section means every fixed disk "
        "except loop and RAM devices. Several selectors must all match."
    )
    options = (*OPTIONS, APM, SPINDOWN)
    left_out = {
        "dynamic": DYNAMIC,
        "readahead_multiply": "a factor cannot be verified; give readahead a size",
        "scheduler_quantum": "Linux 5.0 removed it, with cfq",
    }
    selectors = SELECTORS
    guarded = {
        "readahead": "Over both 128 MiB and an eighth of RAM",
        "io_timeout": "Under 1 s",
        "discard_max_bytes": "0, which some kernels cannot take back",
        "iosched.slice_idle, iosched.slice_idle_us": "Over 1 s",
        "queue/write_cache, under [sysfs]": "`write through`, which only stops the flushes",
    }

    @property
    def disks(self) -> Disks:
        disks = self.host.once(Disks)
        disks.keep_former_ids(
            lambda identity: any(
                self.registry.original_of(f"disk:{identity}:{path}") is not None for path in BY_PATH
            )
        )
        return disks

    def wants(self, section: Section, out: Collector) -> None:
        from tuneprof.plugins.disk.select import select

        disks = self.disks
        selection = select(disks, section, out)
        for option, entry in self.settings(section):
            targets = list(dict.fromkeys(self._targets(option, selection, section.literal)))
            is_read_ahead = option.path == READ_AHEAD and not section.literal
            if is_read_ahead and (selection.mounts or self.host.exists(BTRFS)):
                from tuneprof.plugins.disk import filesystems

                targets = filesystems.want_read_ahead(disks, targets, selection, entry, out)
            is_power = option in (APM, SPINDOWN)
            for disk in targets:
                knob = (
                    _power_knob(disk, option) if is_power else disk_knob(disks, disk, option.path)
                )
                out.want(knob, entry)

    def _targets(self, option: Option, selection: Selection, literal: bool) -> Iterable[Disk]:
        disks = self.disks
        if literal:
            return filter(None, map(disks.holding, selection.names))
        if option.path == READ_AHEAD and selection.filesystems is not None:
            return selection.filesystems
        level = block.TOPS if option.path == READ_AHEAD else block.QUEUES
        if option.path in (*ON_HARDWARE, APM.path, SPINDOWN.path):
            level = block.BOTTOMS
        return block.reached(disks, selection.names, level)

    def knob(self, key: str) -> Knob:
        identity, _, file = key.rpartition(":")
        if file == OWN_READ_AHEAD:
            from tuneprof.plugins.disk import filesystems

            return filesystems.knob_of(self.host, identity)
        disk = self.disks.by_identity.get(identity)
        if disk and file in (APM.name, SPINDOWN.name):
            return _power_knob(disk, APM if file == APM.name else SPINDOWN)
        if disk and file.startswith(("queue/", "device/")) and ".." not in file:
            return disk_knob(self.disks, disk, file)
        raise Absent("the device is not there")

    def knobs(self) -> Iterable[Knob]:
        return self.named("*:*")

    def named(self, pattern: str) -> list[Knob]:
        device, _, wanted = pattern.removeprefix("/dev/").rpartition(":")
        options = [
            o for o in OPTIONS if any(fnmatchcase(name, wanted) for name in (o.name, *o.aliases))
        ]
        if not (device and options):
            return []
        if device.startswith("/") and BY_PATH[READ_AHEAD] in options:
            from tuneprof.plugins.disk import filesystems

            filesystem = self.host.once(filesystems.survey).get(device)
            return [filesystems.ReadAhead(self.host, filesystem)] if filesystem else []
        return [
            disk_knob(self.disks, disk, option.path)
            for disk in self.disks.by_name.values()
            if fnmatchcase(disk.name, device) or fnmatchcase(disk.label, device)
            for option in options
        ]

    def at_path(self, path: str) -> Knob | None:
        name, file = "", ""
        if parts := re.search(r"/([^/]+)/(queue/.+)", path):
            name, file = parts[1], parts[2]
        elif parts := re.search(r"/bdi/([0-9]+:[0-9]+)/read_ahead_kb$", path):
            name, file = block.name_of_number(self.host, parts[1]), READ_AHEAD
        elif parts := re.fullmatch(r"(.+)/(queue_depth|timeout)", path):
            name, file = "".join(self.host.names_in(f"{parts[1]}/block")), f"device/{parts[2]}"
        disk = self.disks.by_name.get(name)
        return disk_knob(self.disks, disk, file) if disk else None

    def watches(self, keys: Iterable[str]) -> Iterable[str]:
        follows_mounts = "mount" in keys or self.host.exists(BTRFS)
        return ("block", "mount") if follows_mounts else ("block",)

    def capture(self, everything: bool) -> Sections:
        from tuneprof.plugins.disk.select import Selection

        disks = self.disks
        links = {
            self.host.resolve(link).rpartition("/")[2]: link
            for link in self.host.glob("/dev/disk/by-id/*")
            if re.fullmatch(r"[\w./:@+=-]+", link)
        }
        by_device = {}
        for name, disk in disks.by_name.items():
            if not (disk.is_removable or name.startswith(block.NOT_STORAGE)):
                own = {
                    option.name: disk_knob(disks, disk, option.path)
                    for option in (OPTIONS if everything else OPTIONS[:3])
                    if list(self._targets(option, Selection([name], None), False)) == [disk]
                }
                by_device[links.get(name, name)] = values_of(own)
        return by_likeness("disk", "devices", by_device)

    def snapshot(self, copier: Copier) -> None:
        from tuneprof.plugins.disk import filesystems

        for name in self.disks.by_name:
            copier.copy(*(f"{block.BLOCK}/{name}/{fact}" for fact in _FACTS))
            copier.keep_udev("block", name)
        copier.copy("/sys/class/block/*", "/sys/dev/block/*", "/sys/fs/btrfs/*/devices/*")
        mounted = self.host.once(filesystems.survey).values()
        copier.copy(*(f"{filesystem.folder}/read_ahead_kb" for filesystem in mounted))
        copier.copy(*(fact.format("*") for fact in (block.FC_PORT, *block.ISCSI_FACTS)))
        links = [*self.host.glob("/dev/disk/*/*"), *self.host.glob("/dev/md/*")]
        links += [
            p
            for p in self.host.glob("/dev/*/*")
            if (self.host.link_target(p) or "").startswith("../dm-")
        ]
        for link in links:
            copier.copy_one(link)


PLUGIN = DiskPlugin
