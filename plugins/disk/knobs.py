"""The knobs of block devices, and how the kernel rounds their values."""

from __future__ import annotations

import errno
from collections.abc import Collection, Iterable, Mapping, Sequence

from tuneprof.plugin import (
    TEXT,
    Absent,
    Disk,
    Disks,
    FileKnob,
    Goal,
    Guard,
    Harm,
    Knob,
    Objection,
    Option,
    Unsupported,
    WayBack,
    block,
    guards,
    is_integer,
    number_or_zero,
    rounding,
)
from tuneprof.plugins.disk.options import BY_PATH, READ_AHEAD, SCHEDULER, TUNABLE_PATHS

_ASYNC_DEPTH = "queue/iosched/async_depth"
_QUEUES_ASYNC_DEPTH = "queue/async_depth"  # where Linux 7 has moved it
# Newer kernels refuse these with EBUSY while another disk of the controller is being added.
_MAY_BE_BUSY = (SCHEDULER, "queue/nr_requests")
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.1, 0.2, 0.2, 0.3, 0.5, 0.5)  # in seconds
_IDLING = {"queue/iosched/slice_idle": 1000, "queue/iosched/slice_idle_us": 10**6}
_SCHEDULER_MODULES = {"kyber": "kyber-iosched"}
# Since Linux 6.11 these recompute all the queue's limits, and read-ahead with them.
_RESET_READ_AHEAD = tuple(
    f"queue/{name}"
    for name in """max_sectors_kb discard_max_bytes add_random iostats rotational stable_writes
    write_cache""".split()
)
_NO_FLUSHES = ("write through", "none")
_INT_MAX = 2**31 - 1
_IN_TICKS = ("read_expire", "write_expire", "prio_aging_expire", "timeout_sync", "io_timeout")
_LEAST = {
    "nr_requests": 4,
    **dict.fromkeys(("async_depth", "back_seek_penalty", "timeout_sync"), 1),
    **dict.fromkeys(("fifo_expire_sync", "fifo_expire_async"), 1),
}
_CAPPED_BY_SCSI = ("device/queue_depth", "queue/max_sectors_kb")  # at a limit that no file shows
_LARGEST_WRITE = 2**32 - 1  # queue_var_store() takes no more
_SAFE_READ_AHEAD = 128 << 10  # KiB


def disk_knob(disks: Disks, disk: Disk, file: str) -> DiskKnob:
    return _CLASSES.get(file, DiskKnob)(disks, disk, file)


class DiskKnob(FileKnob):
    def __init__(self, disks: Disks, disk: Disk, file: str) -> None:
        option = BY_PATH.get(file) or Option(file, TEXT, "")
        self.is_exact = self.is_contained = file in BY_PATH
        self.disks = disks
        self.disk = disk
        self.file = file
        self.device = disk.name
        self._spellings = (option.name, *option.aliases)
        id, name = f"disk:{disk.identity}:{file}", f"{disk.label}:{option.name}"
        if file == _ASYNC_DEPTH and disks.host.exists(f"{disk.folder}/{_QUEUES_ASYNC_DEPTH}"):
            file = _QUEUES_ASYNC_DEPTH
        super().__init__(disks.host, id, name, f"{disk.folder}/{file}", option.kind, option.help)

    @property
    def aliases(self) -> list[str]:  # type: ignore[override]
        return [
            f"{disk}:{spelling}"
            for disk in (self.disk.label, self.disk.name)
            for spelling in self._spellings
        ]

    def read(self) -> str:
        try:
            return super().read()
        except Unsupported:
            if not self.host.exists(self.disk.folder):
                raise Absent(f"{self.disk.label} has gone") from None
            whose = "its scheduler" if "/iosched/" in self.file else "this device"
            raise Unsupported(f"{whose} has no {self.file.rpartition('/')[2]}") from None

    def write(self, value: str) -> None:
        for pause in _PAUSES if self.file in _MAY_BE_BUSY else ():
            try:
                return super().write(value)
            except OSError as error:
                if error.errno != errno.EBUSY:
                    raise
            self.host.settle(pause)
        return super().write(value)

    def lacks(self, value: str) -> str:
        if self.file != SCHEDULER:
            return ""
        # Before Linux 6.10 only mq-deadline keeps a zone's writes in order.
        is_old = self.host.kernel_version < (6, 10)
        if value != "mq-deadline" and is_old and block.is_zoned(self.disk):
            return "before Linux 6.10, a host-managed zoned disk needs mq-deadline"
        listing = self.disk.fact(SCHEDULER)
        if value in listing.replace("[", "").replace("]", "").split():
            return ""
        if "[" not in listing:
            return "this device has no scheduler"
        # A scheduler is not listed until a write has loaded its module.
        is_loadable = self.host.has_module(_SCHEDULER_MODULES.get(value, value))
        return "" if is_loadable else f"this kernel has no {value} scheduler"

    def disturbs(self, after: str) -> Iterable[Knob]:
        files: list[str] = []
        if self.file == SCHEDULER:
            present = self.host.names_in(f"{self.disk.folder}/queue/iosched")
            files = ["queue/nr_requests", "queue/wbt_lat_usec", *TUNABLE_PATHS.get(after, ())]
            files += [f"queue/iosched/{name}" for name in present]
            if self.host.exists(f"{self.disk.folder}/{_QUEUES_ASYNC_DEPTH}"):
                files.append(_ASYNC_DEPTH)
        elif self.file == "queue/nr_requests":
            files = [_ASYNC_DEPTH]
        elif self.file == "queue/iosched/slice_idle":
            files = ["queue/iosched/slice_idle_us"]
        elif self.file in _RESET_READ_AHEAD:
            files = [READ_AHEAD]
        return [disk_knob(self.disks, self.disk, file) for file in files]

    def objection(self, before: str, after: str, planned: Mapping[str, str]) -> Objection | None:
        if self.file == "queue/max_sectors_kb" and (
            self.disk.is_multipath or self.disks.map_of(self.disk)
        ):
            return Objection(
                "changing this on a live multipath map or its paths can fail I/O; "
                "set max_sectors_kb in multipath.conf, for maps made from then on"
            )
        return None

    def guards(self) -> Iterable[Guard]:
        if self.file == "queue/io_timeout":
            yield guards.at_least(self, 1000, "healthy I/O would fail, and the disk go offline")
        elif self.file == "queue/write_cache":
            what = "the kernel would stop flushing the device's cache, which stays on"
            meant = "a power cut could lose data; turn the cache off in the device itself"
            yield guards.never(self, lambda mode: mode.startswith(_NO_FLUSHES), what, meant)
        elif self.file in _IDLING:
            yield guards.at_most(
                self, _IDLING[self.file], "all other I/O would wait for one process"
            )

    def roundings(self, asked: str) -> Collection[str]:
        """Round and clamp as blk-sysfs.c, blk-settings.c, mq-deadline.c and bfq-iosched.c do."""
        if not is_integer(asked):
            return ()
        name = self.file.rpartition("/")[2]
        number = max(int(asked), _LEAST.get(name, 0))
        if "/iosched/" in self.file and not name.endswith("_nsec"):
            number = min(number, _INT_MAX)
        if name == "max_sectors_kb":
            if is_integer(most := self.disk.fact("queue/max_hw_sectors_kb")):
                number = min(number, int(most))
            if is_integer(block_size := self.disk.fact("queue/logical_block_size")):
                number -= number % max(1, int(block_size) >> 10)
        return rounding.to_ticks(number) if name in _IN_TICKS else [str(number)]

    def took(self, before: str | None, asked: str, found: str) -> bool:
        if super().took(before, asked, found):
            return True
        if (self.file, asked) == ("queue/wbt_lat_usec", "-1"):  # it asks for the default
            return True
        if not self.is_exact:
            return found != before
        is_capped = self.file in _CAPPED_BY_SCSI and "/target" in self.disk.place
        return found != before and is_capped and int(found) < int(asked)


class ReadAheadKnob(FileKnob):
    """A `read_ahead_kb`, of a disk or of a filesystem."""

    def share_out(self, goal: Goal) -> Sequence[tuple[Knob, Goal]]:
        """Raise a goal under one page, which the kernel would round down to no read-ahead."""
        page = self.host.page_size >> 10
        return [(self, goal._replace(value=str(page)) if 0 < int(goal.value) < page else goal)]

    def roundings(self, asked: str) -> Collection[str]:
        page = self.host.page_size >> 10
        return [str(max(int(asked), 0) // page * page)] if is_integer(asked) else ()

    def guards(self) -> Iterable[Guard]:
        def floods_memory(values: Sequence[str]) -> Harm | None:
            if not is_integer(values[0]) or int(values[0]) <= _SAFE_READ_AHEAD:
                return None
            most = max(_SAFE_READ_AHEAD, self.host.memory_bytes // 8 >> 10)
            return guards.at_most(self, most, "one page fault could read much of RAM").judge(values)

        yield Guard("ceiling", [self], floods_memory)


class _DiskReadAhead(ReadAheadKnob, DiskKnob):
    pass


class DiscardLimit(DiskKnob):
    """The largest discard. The kernel shows limits that it would not take in a write."""

    def write(self, value: str) -> None:
        *nearer, last = _nearest_discards(self.disk, int(value))
        for number in nearer:
            try:
                return super().write(number)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
        super().write(last)
        return self.host.mirror(self.path, _discard_readings(self.disk, int(value))[-1])

    def roundings(self, asked: str) -> Collection[str]:
        return _discard_readings(self.disk, int(asked)) if is_integer(asked) else ()

    def stand_ins(self, original: str) -> Collection[str]:
        return self.roundings(original)

    def hard_to_undo(self, before: str, after: str) -> str:
        nearest = _discard_readings(self.disk, int(before))[-1]
        if nearest == before:
            return ""
        return f"the kernel may refuse {before} in a write, so an undo may give {nearest}"

    def moves_by_itself(self, left: str, found: str) -> bool:
        # Not the kernel, but the daemon's timed revert, leaves it this near the hardware's.
        most = _largest_discard(self.disk)
        return found != str(most) and found in _discard_readings(self.disk, most)

    def plain_way_back(self, ours: Collection[str], before: str) -> WayBack | None:
        return super().plain_way_back(ours, _nearest_discards(self.disk, int(before))[-1])

    def guards(self) -> Iterable[Guard]:
        why = "some kernels cannot turn discards on again until a reboot"
        yield guards.never(self, "0".__eq__, why, "mount without `discard` in its place")

    def is_final(self, value: str) -> bool:
        # Linux 6.12 zeroes the granularity with the limit, and then takes no other limit.
        return value == "0" and self.disk.fact("queue/discard_granularity") == "0"


_CLASSES = {READ_AHEAD: _DiskReadAhead, "queue/discard_max_bytes": DiscardLimit}


def _nearest_discards(disk: Disk, limit: int) -> list[str]:
    """List the numbers to try in its place, the nearest first. Every kernel takes the last."""
    granularity = number_or_zero(disk.fact("queue/discard_granularity"))
    if limit <= 0 or granularity <= 0:
        return [str(limit)]
    step = 1 << (granularity - 1).bit_length()  # the kernel tests it as a mask
    above = limit + -limit % step
    most = _largest_discard(disk)
    if most and most <= limit and above <= _LARGEST_WRITE:
        return [str(above)]  # which the kernel lowers to the hardware's limit
    below = max(step, limit - limit % step)  # 0 would turn discards off for good
    return list(dict.fromkeys(map(str, (below, min(below, _LARGEST_WRITE + 1 - step)))))


def _discard_readings(disk: Disk, limit: int) -> list[str]:
    """List what the file reads after a write of each of the nearest numbers."""
    numbers = map(int, _nearest_discards(disk, limit))
    return [str(min(number, _largest_discard(disk) or number)) for number in numbers]


def _largest_discard(disk: Disk) -> int:
    return number_or_zero(disk.fact("queue/discard_max_hw_bytes"))
