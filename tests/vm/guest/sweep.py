"""Runs in the guest: sets each catalogued number to its extremes, and then logs in and runs `off`.

Prints `KEY VALUE OUTCOME` for each, before it goes on, so that a hang shows where it was.
Given `--named` for a disk, it takes the files of /sys that options name, and their words too.
Given `--service`, it takes the limits of the login's server, and an array's time-outs.
"""

import subprocess
import sys

from tuneprof.commands import overrides
from tuneprof.engine.context import Context
from tuneprof.errors import TuneprofError
from tuneprof.host import open_host
from tuneprof.plugin import Integer, Vector, is_integer
from tuneprof.plugin.named_file import NamedFile

# Tried from the outside in: the first that the kernel takes is its extreme.
LOWEST = (-(2**31), -1, 0, 1, 4, 300, 4608, 8192)
LOWEST += (2**20,) if sys.argv[1] == "--service" else ()  # the least memory limit
HIGHEST = (2**64 - 1, 2**63 - 1, 2**32 - 1, 2**31 - 1, 2**30 - 1, 2**22, 65535, 32767, 3000, 1000)
HIGHEST += (200, 127, 100, 31, 7, 2, 1)
ONE_WAY = ("_disabled", "ptrace_scope")
# Through PAM, on a terminal, as a user, and with a connection over TCP.
TALK = "exec 3<>/dev/tcp/127.0.0.1/9777 && read -u 3 word && echo $word"
LOGIN = ["script", "-qec", f"su -l -s /bin/bash nobody -c '{TALK}'", "/dev/null"]
WORDS = {
    "zswap.enabled": "on",
    "zswap.compressor": "842 deflate lz4hc zstd",
    "cpu:smt": "off forceoff",
    "cpu:pstate_mode": "passive guided disable",
    "cpu:clocksource": "hpet acpi_pm jiffies",
    "scheduler:preempt": "none full lazy",
    "scheduler:workqueue_cpus": "0 3",
}
IS_NAMED_ONLY = sys.argv[1] == "--named"


OF_THE_SERVICE = """memory_low memory_min memory_high memory_swap_max cpu_weight
    io_read_bandwidth_max@vda io_write_bandwidth_max@vda io_read_iops_max@vda
    io_write_iops_max@vda""".split()


def numeric_knobs(disk):
    if disk == "--service":
        yield from ((f"welcome:{option}", 1) for option in OF_THE_SERVICE)
        yield from (
            (f"LIO-ORG,Fibre:{option}", 1) for option in ("fast_io_fail_tmo", "dev_loss_tmo")
        )
        return
    registry = Context(open_host()).registry
    knobs = [knob for name in ("sysctl", "vm", "cpu") for knob in registry[name].knobs()]
    knobs = [knob for knob in knobs if knob.help] + registry["disk"].named(f"{disk}:*")
    knobs = [knob for knob in knobs if isinstance(knob, NamedFile) == IS_NAMED_ONLY]
    by_option = {
        knob.help + knob.name.rpartition(":")[2].rpartition(".")[2]: knob for knob in knobs
    }
    for knob in by_option.values():
        if knob.action or knob.name.endswith(ONE_WAY):
            continue
        try:
            words = knob.read().removesuffix("%").split()
        except Exception:
            continue
        if knob.kind.ordered or (
            isinstance(knob.kind, (Integer, Vector)) and all(map(is_integer, words))
        ):
            yield knob.name, len(words)


def outcome(name, value):
    try:
        result = overrides.set_override(Context(open_host()), f"{name}={value}")
    except TuneprofError as error:
        return "guarded" if "--force" in str(error) else None
    if result.exit_code:
        return None
    login = subprocess.run(LOGIN, capture_output=True, text=True, timeout=90, check=False)
    off = subprocess.run(["tuneprof", "off"], capture_output=True, timeout=90, check=False)
    if "welcome" not in login.stdout:
        return "NO-LOGIN"
    return "NO-WAY-BACK" if off.returncode else "harmless"


for name, fields in numeric_knobs(sys.argv[1]):
    if name not in sys.argv[2:]:
        for numbers in (LOWEST, HIGHEST):
            tried = ((n, outcome(name, " ".join([str(n)] * fields))) for n in numbers)
            print(name, *next((each for each in tried if each[1]), ("-", "kernel")), flush=True)
for name, words in WORDS.items() if IS_NAMED_ONLY else ():
    for word in words.split():
        print(name, word, outcome(name, word) or "kernel", flush=True)
