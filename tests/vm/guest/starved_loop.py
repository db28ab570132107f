"""Runs in the guest: sets timers and watches on the daemon's loop while nothing can be mapped."""

import os
import sys
from functools import partial
from pathlib import Path

from tuneprof.daemon.glib_loop import GLibLoop
from tuneprof.daemon.memory_lock import MemoryLock

LIMIT, COUNT = Path("/proc/sys/vm/max_map_count"), 300
loop, fired = GLibLoop(), []
pipes = [os.pipe() for _ in range(COUNT)]


def on_data(descriptor):
    fired.append(os.read(descriptor, 1))


def starve():
    LIMIT.write_text("10")
    for reader, writer in pipes:
        loop.watch(reader, partial(on_data, reader), is_urgent=bool(reader % 4))
        loop.call_later(0.1, partial(os.write, writer, b"!"))
        loop.call_later(0.1, partial(fired.append, "cancelled"))()


loop.call_later(0, starve)
loop.call_later(5, loop.quit)
MemoryLock(sys.exit).acquire()
original = LIMIT.read_text()
try:
    loop.run()
finally:
    LIMIT.write_text(original)
print(fired == [b"!"] * COUNT)
