"""The instructions of one switch between two built-in profiles, as callgrind counts them.

Unlike a time, the count does not depend on what else the machine is doing.
"""

import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests.fakehost import FakeHost

FROM, TO = "throughput-performance", "latency-performance"
# Lists the modules as the command ends, since it leaves by os._exit.
LAUNCHER = """import os, sys; from tuneprof.__main__ import run
def leave(code, leave=os._exit): print(*sys.modules, flush=True); leave(code)
os._exit = leave; run()"""


def measure(checkout, scratch):
    """Returns the count and the modules that were loaded. Leaves callgrind.out in `scratch`."""
    host = FakeHost(scratch / "host")
    path = f"{checkout}:{sysconfig.get_path('purelib')}"
    environment = {"PYTHONHASHSEED": "0", "PYTHONPATH": path, "LANG": "C.UTF-8"}

    def apply(profile, *tool):
        # Without -S, the hook of an editable install would be counted too.
        argv = [*tool, sys.executable, "-Sc", LAUNCHER, "--root", host.root, "apply", profile]
        return subprocess.run(
            argv, check=True, capture_output=True, text=True, env=environment, cwd=scratch
        )

    for profile in (TO, FROM):  # which also compiles the byte code
        apply(profile)
    done = apply(TO, "valgrind", "--tool=callgrind", "--callgrind-out-file=callgrind.out")
    return int(re.search(r"Collected : (\d+)", done.stderr)[1]), done.stdout.splitlines()[
        -1
    ].split()


def main(checkout="."):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch:
        count, modules = measure(Path(checkout).resolve(), Path(scratch))
    own = [name for name in modules if name.startswith("tuneprof")]
    print(f"a switch: {count / 1e6:.1f} M instructions, {len(own)} of {len(modules)} modules ours")


if __name__ == "__main__":
    main(*sys.argv[1:])
