"""The options of [disk]. A path is below the device's folder in /sys/block."""

from tuneprof.plugin import BOOLEAN, TEXT, BadValueError, Choice, Integer, Kind, Option, units

_COUNT, _KIB = Integer(), Integer(units.KIB)
_MILLI, _NANO = Integer(units.MILLISECONDS), Integer(units.NANOSECONDS)
BTRFS = "/sys/fs/btrfs"
OWN_READ_AHEAD = "bdi/read_ahead_kb"  # of a filesystem that ignores its disks'
SCHEDULER, READ_AHEAD = "queue/scheduler", "queue/read_ahead_kb"

# fmt: off
_TUNABLES = {
    "mq-deadline": (
        ("read_expire", _MILLI, "deadline of a read"),
        ("write_expire", _MILLI, "deadline of a write"),
        ("writes_starved", _COUNT, "read batches that may pass a waiting write"),
        ("fifo_batch", _COUNT, "requests in one batch"),
        ("front_merges", BOOLEAN, "try to merge a request before a queued one"),
        ("prio_aging_expire", _MILLI, "wait after which low priority no longer counts"),
        ("async_depth", _COUNT, "requests that asynchronous I/O may hold"),
    ),
    "bfq": (
        ("low_latency", BOOLEAN, "favour interactive programs"),
        ("slice_idle", _MILLI, "wait for a process's next request"),
        ("slice_idle_us", Integer(units.MICROSECONDS), "the same wait, finer"),
        ("strict_guarantees", BOOLEAN, "serve one request at a time"),
        ("fifo_expire_sync", _MILLI, "deadline of a synchronous request"),
        ("fifo_expire_async", _MILLI, "deadline of an asynchronous request"),
        ("back_seek_max", _KIB, "longest backward seek"),
        ("back_seek_penalty", _COUNT, "cost of a backward seek, against a forward one"),
        ("max_budget", _COUNT, "sectors in one turn; 0 is automatic"),
        ("timeout_sync", _MILLI, "longest turn"),
    ),
    "kyber": (
        ("read_lat_nsec", _NANO, "target latency of reads"),
        ("write_lat_nsec", _NANO, "target latency of synchronous writes"),
    ),
}
# fmt: on
TUNABLE_PATHS = {
    name: [f"queue/iosched/{row[0]}" for row in rows] for name, rows in _TUNABLES.items()
}
OLD_SCHEDULERS = {"noop": "none", "deadline": "mq-deadline", "cfq": "bfq"}


class _Byte(Integer):
    ordered = False

    def parse(self, text: str, memory: units.Memory) -> str:
        if not 0 <= int(number := super().parse(text, memory)) <= 255:
            raise BadValueError("this takes 0 to 255")
        return number


APM = Option("apm", _Byte(units.NUMBER), "hdparm's -B: 1 saves the most power, and 255 none", "-B")
SPINDOWN = Option(
    "spindown",
    _Byte(units.NUMBER),
    "hdparm's -S: idle time before spinning down. No disk reports it, so it cannot be "
    "verified or undone",
    "-S",
)


def _queue(name: str, kind: Kind, help: str) -> Option:
    return Option(name, kind, help, f"queue/{name}")


OPTIONS = (
    Option(
        "elevator",
        Choice("none", *_TUNABLES, aliases=OLD_SCHEDULERS),
        "I/O scheduler; noop, deadline and cfq mean their successors",
        SCHEDULER,
        ("scheduler",),
    ),
    Option("readahead", _KIB, "Read-ahead; `256 s` means sectors", READ_AHEAD, ("read_ahead_kb",)),
    _queue("nr_requests", _COUNT, "Requests that may wait in the queue"),
    _queue("max_sectors_kb", _KIB, "Largest request"),
    _queue(
        "rq_affinity", Integer(units.NUMBER), "Complete I/O near (1) or on (2) the CPU that asked"
    ),
    _queue(
        "nomerges", Integer(units.NUMBER), "Merge requests always (0), cheaply (1) or never (2)"
    ),
    _queue("add_random", BOOLEAN, "Feed the entropy pool"),
    _queue("iostats", BOOLEAN, "Keep I/O statistics"),
    _queue(
        "wbt_lat_usec",
        Integer(units.MICROSECONDS),
        "Read latency at which writeback is throttled; 0 is off",
    ),
    _queue("discard_max_bytes", Integer(units.BYTES), "Largest discard"),
    _queue("io_timeout", _MILLI, "Time after which a request has failed"),
    Option(
        "queue_depth",
        _COUNT,
        "Commands that a SCSI device may have in flight",
        "device/queue_depth",
    ),
    *(
        Option(f"iosched.{name}", kind, f"{scheduler}: {help}", f"queue/iosched/{name}")
        for scheduler, rows in _TUNABLES.items()
        for name, kind, help in rows
    ),
)
BY_PATH = {option.path: option for option in OPTIONS}
ON_HARDWARE = ("device/queue_depth", "queue/io_timeout")

KINDS = ("hdd", "ssd", "nvme", "multipath", "virtual", "zoned")
SELECTORS = (
    Option("devices", TEXT, "Names, globs or /dev paths; `!glob` excludes"),
    Option(
        "devices_udev_regex", TEXT, "A regex to find in the device's `KEY=value` udev properties"
    ),
    Option("kind", TEXT, f"Any of {', '.join(KINDS)}; `!kind` excludes"),
    Option(
        "mount",
        TEXT,
        "The devices under these folders, separated by commas. `any` is the same as leaving "
        "this out",
    ),
)
