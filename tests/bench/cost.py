"""What one request costs on a snapshot, in a process of its own."""

import json
import os
import resource
import subprocess
import sys
from statistics import median
from typing import NamedTuple

# It reports its own peak, which a child's rusage would mix with that of this process.
_REPORT = """import os, sys
def report(code, end=os._exit):
    sys.stdout.flush()
    os.write(1, b"\\n" + open("/proc/self/status", "rb").read().split(b"VmHWM:")[1].split()[0])
    end(code)
"""
_COMMAND = f"""{_REPORT}
os._exit = report
from tuneprof.__main__ import run
run()"""
_CALL = f"""{_REPORT}
import json
from tuneprof import api
result = getattr(api, sys.argv[1])(**json.loads(sys.argv[2]))
if hasattr(result, "__enter__"):
    with result as result:
        pass
report(getattr(result, "exit_code", 0))"""


class Cost(NamedTuple):
    seconds: float  # of CPU time
    mib: float  # the peak of resident memory


def middle(costs):
    return Cost(*map(median, zip(*costs)))


def growth(small, large):
    return (
        f"{small.seconds:.3f} to {large.seconds:.3f} s ({large.seconds / small.seconds:.1f} times),"
        f" {small.mib:.0f} to {large.mib:.0f} MiB ({large.mib / small.mib:.1f} times)"
    )


def output_of(argv, exits=0, **how):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(argv, check=False, capture_output=True, env=environment, **how)
    assert done.returncode == exits, (argv[3:], done.stdout[-1000:], done.stderr[-2000:])
    return done.stdout


def _children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _of_program(program, arguments, exits, **how):
    start = _children_cpu()
    output = output_of([sys.executable, "-c", program, *arguments], exits, **how)
    return Cost(_children_cpu() - start, int(output.rpartition(b"\n")[2]) / 1024)


def of_command(root, words, exits=0, **how):
    return _of_program(_COMMAND, ["--root", str(root), *words], exits, **how)


def of_call(root, function, keywords, exits=0):
    return _of_program(_CALL, [function, json.dumps({**keywords, "root": str(root)})], exits)
