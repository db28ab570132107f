"""What one call on D-Bus costs: the daemon's own object and pool of workers, on a private bus.

The rest of the daemon is left out, since it would watch this machine. The part that serves runs
as a program, under a Python that has dbus-python and PyGObject.
"""

import contextlib
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

from tests.bench.cost import Cost, output_of

_CONFIG = """<busconfig><listen>unix:path={}</listen><policy context="default">
<allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>"""
# A worker opens the machine that it runs on. This one cannot, even if it finds another way to ask.
_WORKER = """import runpy, sys, tuneprof.host as host
root, opened = sys.argv.pop(), host.open_host
host.open_host, host.LiveHost.__init__ = lambda *_: opened(root), None
runpy.run_module("tuneprof.daemon.worker", run_name="__main__")"""


def python_for_the_bus():
    for python in (sys.executable, "/usr/bin/python3"):
        with contextlib.suppress(OSError, AssertionError):
            output_of(["dbus-daemon", "--version"])
            output_of([python, "-c", "import dbus, gi"])
            return python
    return None


@contextlib.contextmanager
def private_bus(folder):
    """Gives its address."""
    (config := folder / "bus.conf").write_text(_CONFIG.format(folder / "bus"))
    argv = ["dbus-daemon", "--nofork", "--print-address", f"--config-file={config}"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            yield daemon.stdout.readline().strip()
        finally:
            daemon.terminate()


def of_calls(python, address, root, calls):
    """Makes the calls as one client, and gives the cost of the last, with its worker's start."""
    request = json.dumps([sys.executable, address, str(root), calls])
    return Cost(*json.loads(output_of([python, "-m", __name__, request])))


def _cpu():
    both = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(seconds for who in both for seconds in resource.getrusage(who)[:2])


def _serve(python, address, root, calls):
    import dbus
    from dbus.mainloop.glib import DBusGMainLoop

    from tuneprof.daemon import bus, pool
    from tuneprof.daemon.glib_loop import GLibLoop

    pool._COMMAND = [python, "-c", _WORKER, pool._COMMAND[-1], root]
    loop = GLibLoop()
    workers = pool.Pool(loop)
    server, client = (dbus.bus.BusConnection(address, mainloop=DBusGMainLoop()) for _ in range(2))
    bus.Manager(server, lambda job, writes: workers.start(job), dict)
    for call in calls:
        start, place = _cpu(), (bus.NAME, bus.PATH, bus.INTERFACE)
        client.call_async(*place, *call, lambda *_: loop.quit(), _fail, timeout=900)
        loop.run()
        if workers.spare:
            workers.spare.kill()
        _run_until_reaped(loop)
    peaks = (resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, _own_peak())
    print(json.dumps(Cost(_cpu() - start, max(peaks) / 1024)))


def _fail(error):
    print(error, file=sys.stderr, flush=True)
    os._exit(1)  # GLib would swallow an exception. A worker ends when its pipe closes.


def _run_until_reaped(loop):
    """A worker's time is counted only once the pool has waited for it."""
    with contextlib.suppress(ChildProcessError):
        while os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
            loop.call_later(0, loop.quit)
            loop.run()


def _own_peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
