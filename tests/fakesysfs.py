"""Files of /sys that read differently from how they are written, for the fake kernel.

tests/contract.py holds these and the real kernel to the same behaviour.
"""

import errno

from tests.fakecpufreq import refusal

CGROUP = "/sys/fs/cgroup/tuned"
IO_MAX, IO_WEIGHT = f"{CGROUP}/io.max", f"{CGROUP}/io.bfq.weight"
CONTROLLERS = f"{CGROUP}/cgroup.subtree_control"
PREEMPT, FEATURES = "/sys/kernel/debug/sched/preempt", "/sys/kernel/debug/sched/features"
LRU_GEN, DEMOTION = "/sys/kernel/mm/lru_gen/enabled", "/sys/kernel/mm/numa/demotion_enabled"
SCOPE = "/sys/devices/virtual/workqueue/writeback/affinity_scope"
SYNC_SPEED = "/sys/devices/virtual/block/md0/md/sync_speed_min"
HASH_POLICY = "/sys/devices/virtual/net/bond0/bonding/xmit_hash_policy"
ZSWAP, KSM = "/sys/module/zswap/parameters", "/sys/kernel/mm/ksm"
MIN_TTL = "/sys/kernel/mm/lru_gen/min_ttl_ms"
CLOCKS = "/sys/devices/system/clocksource/clocksource0"
WORKQUEUES = "/sys/devices/virtual/workqueue/cpumask"
_RATES = ("rbps", "wbps", "riops", "wiops")


def _require(is_valid):
    if not is_valid:
        raise refusal(errno.EINVAL)


def _io_max(old, text):
    device, *fields = text.split() or [""]
    _require(":" in device and all(field.partition("=")[0] in _RATES for field in fields))
    rows = (line.split() for line in old.splitlines())
    limits = {row[0]: dict(field.split("=") for field in row[1:]) for row in rows if row}
    limits.setdefault(device, dict.fromkeys(_RATES, "max")).update(f.split("=") for f in fields)
    return "\n".join(
        " ".join([name, *map("=".join, row.items())])
        for name, row in limits.items()
        if set(row.values()) != {"max"}
    )


def _io_weight(old, text):
    _require(len(text.split()) in (1, 2))
    key, weight = ["default", *text.split()][-2:]
    weights = dict(line.split() for line in old.splitlines()) | {key: weight}
    return "\n".join(f"{name} {value}" for name, value in weights.items() if value != "default")


def _controllers(old, text):
    _require(all(word[0] in "+-" for word in text.split()))
    signs = dict.fromkeys(old.split(), "+") | {word[1:]: word[0] for word in text.split()}
    return " ".join(name for name in ("cpu", "io", "memory", "pids") if signs.get(name) == "+")


def _features(old, text):
    names = [word.removeprefix("NO_") for word in old.split()]
    _require(text.removeprefix("NO_") in names)
    flags = zip(names, old.split())
    return " ".join(text if name == text.removeprefix("NO_") else word for name, word in flags)


def _preempt(old, text):
    modes = ("none", "voluntary", "full")
    _require(text in modes)
    return " ".join(f"({mode})" if mode == text else mode for mode in modes)


def _lru_gen(old, text):
    return f"0x{int({'y': '7', 'n': '0'}.get(text, text), 0) & 7:04x}"


def _demotion(old, text):
    return "true" if text[0] in "1yt" else "false"


def _scope(old, text):
    _require(text in ("default", "cpu", "cache", "numa"))
    return "default (cache)" if text == "default" else text


def _sync_speed(old, text):
    _require(text == "system" or text.isdigit())
    return "1000 (system)" if text == "system" else f"{text} (local)"


def _hash_policy(old, text):
    return next(row for row in ("layer2 0", "layer3+4 1") if text.split()[0] in row.split())


def _clock(old, text):
    return text if text in ("tsc", "hpet", "acpi_pm") else old.strip() if text else "tsc"


FILES = {
    IO_MAX: ("", _io_max),
    IO_WEIGHT: ("default 100", _io_weight),
    CONTROLLERS: ("", _controllers),
    FEATURES: ("PLACE_LAG NO_HRTICK TTWU_QUEUE", _features),
    PREEMPT: ("none (voluntary) full", _preempt),
    LRU_GEN: ("0x0007", _lru_gen),
    DEMOTION: ("false", _demotion),
    SCOPE: ("default (cache)", _scope),
    SYNC_SPEED: ("1000 (system)", _sync_speed),
    HASH_POLICY: ("layer2 0", _hash_policy),
    MIN_TTL: ("0", lambda old, text: -(-int(text) // 4) * 4),
    f"{CLOCKS}/current_clocksource": ("tsc", _clock),
}
PLAIN_FILES = {
    f"{ZSWAP}/enabled": "N",
    f"{ZSWAP}/compressor": "lzo",
    f"{ZSWAP}/max_pool_percent": 20,
    f"{KSM}/run": 0,
    f"{KSM}/pages_to_scan": 100,
    f"{KSM}/sleep_millisecs": 20,
    f"{CLOCKS}/available_clocksource": "tsc hpet acpi_pm",
    WORKQUEUES: "ff",
    "/proc/crypto": "name: lzo\ntype: scomp\n\nname: zstd\ntype: scomp\n\nname: md5\ntype: shash",
}


def lay_out(host):
    for path, (text, _) in FILES.items():
        host[path] = text
    for path, text in PLAIN_FILES.items():
        host[path] = text


def install(kernel):
    lay_out(kernel.host)
    kernel.parsers |= {path: parser for path, (_, parser) in FILES.items()}
