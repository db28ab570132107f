"""Made-up counters, in the form that `advise --load` reads."""

import copy
import json

GIB = 1 << 30
BUSY, IDLE = [100, 0, 0, 0, 0, 0, 0, 0], [1, 0, 0, 99, 0, 0, 0, 0]
SMALL_READS = [250, 0, 2000, 950, 0, 0, 0, 0, 0, 950, 950]
DISK = {
    "label": "sda",
    "readahead": 128,
    "scheduler": "[none] mq-deadline",
    "multipath": False,
    "below": [],
}
FACTS = {
    "host": "<db1>",
    "page_size": 4096,
    "sysctl": {
        "vm.swappiness": [60], "vm.zone_reclaim_mode": [1], "vm.overcommit_memory": [1],
        "kernel.shmall": [2**60], "kernel.shmmax": [2**60], "kernel.shmmni": [4096],
        "kernel.sem": [250, 32000, 100, 2], "kernel.msgmni": [32000],
        "net.core.netdev_max_backlog": [1000],
    },
    "governors": ["performance"], "thp_defrag": "[always]",
    "segments": [], "semaphores": [], "queues": 0,
    "disks": {"sda": DISK}, "speeds": {"eth0": "1000"}, "rings": {"eth0": 4096},
}  # fmt: skip


def recording(path, each_second, facts=None, memory=None, runnable=1):
    """`each_second` has the growth of counters, or a function of the second that gives it."""
    times, samples, totals = list(range(11)), [], {}
    for second in times:
        growth = each_second(second) if callable(each_second) else each_second
        cpus = {f"cpu{n}": growth.get("cpu", {}).get(n, IDLE) for n in range(4)}
        growth = {
            **growth,
            "cpu": {**cpus, "cpu": list(map(sum, zip(*cpus.values())))},
        }
        for kind in ("cpu", "pressure", "events", "disk", "net", "node", "irq", "throttling"):
            rows = totals.setdefault(kind, {})
            for name, row in growth.get(kind, {}).items():
                rows[name] = [a + b for a, b in zip(rows.get(name, [0] * len(row)), row)]
        levels = {"MemTotal": [8 * GIB], "MemAvailable": [GIB], **(memory or {})}
        samples.append(
            copy.deepcopy(totals) | {"memory": levels, "tasks": {"procs_running": [runnable]}}
        )
    path.write_text(
        json.dumps(
            {"format": 1, "facts": FACTS | (facts or {}), "times": times, "samples": samples}
        )
    )
    return str(path)
