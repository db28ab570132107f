"""How the tests talk to the daemon, and what they have it tune."""

import json

BUS = "org.tuneprof.Manager1 /org/tuneprof/Manager1 org.tuneprof.Manager1"
LATENCY = "od -An -td4 -N4 /dev/cpu_dma_latency"
# One that only waits for its next job is reading its stdin.
BUSY_WORKERS = """for pid in $(pgrep -f 'daemon.[w]orker'); do
    grep -sq '^0 0x0 ' /proc/$pid/syscall || echo $pid; done"""
# The kernel joins the events of one process and file, so each round is a new process.
STORM = """
    import glob, os
    paths = glob.glob("/proc/sys/net/ipv?/neigh/*/*solicit")
    files = [os.open(path, os.O_RDWR) for path in paths]
    values = [os.read(file, 20) for file in files]
    for _ in range(17000 // len(files) + 1):
        if not os.fork():
            for file, value in zip(files, values):
                os.pwrite(file, value, 0)
            os._exit(0)
        os.wait()
"""
SERVER = """
    [sysctl]
    vm.swappiness = 1
    vm.vfs_cache_pressure = 50
    [vm]
    transparent_hugepages = never
    [hugepages]
    node1 = 20
    [cpu]
    governor = performance
    force_latency = 7
    [irq]
    of = net:e*
    affinity = node1
    [multipath]
    path_selector = queue-length
    [disk]
    kind = hdd, multipath
    readahead = 16
"""
# Once no memory can be mapped, a command can record its change only with heap that it has already.
WITH_HEAP = "PYTHONMALLOC=malloc MALLOC_TOP_PAD_=67108864 MALLOC_MMAP_MAX_=0"


def call(guest, words, prefix="", exits=0):
    output = guest.sh(f"{prefix} busctl --json=short --timeout=120 call {BUS} {words}", exits)
    return json.loads(output)["data"] if output and not exits else output


def bus_property(guest, name):
    return json.loads(guest.sh(f"busctl --json=short get-property {BUS} {name}"))["data"]


def main_pid(guest):
    return guest.sh("systemctl show -P MainPID tuneprof")


def wait_until_idle(guest):
    busy = f"for n in 1 2 3; do {BUSY_WORKERS}; sleep 0.7; done"
    guest.wait_for(lambda: guest.sh(busy) == "")


def records(guest, match):
    exits = None if "-g" in match.split() else 0  # a search that finds nothing exits 1
    lines = guest.sh(f"journalctl --sync; journalctl -q -o json -u tuneprof {match}", exits)
    return [json.loads(line) for line in lines.splitlines()]
