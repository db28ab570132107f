"""Runs in the guest: kills tuneprof at random moments, until COUNT kills have landed."""

import os
import random
import subprocess
import sys
import time

COMMANDS = ["apply a", "apply b", "apply a", "apply b", "rollback", "off"]
count, seed = map(int, sys.argv[1:])
chance = random.Random(seed)


def journal_time():
    return os.stat("/var/lib/tuneprof/journal.db").st_mtime_ns


while count:
    before = journal_time()
    child = subprocess.Popen(
        ["tuneprof", *chance.choice(COMMANDS).split()], stdout=subprocess.DEVNULL
    )
    # Most of a command's time is start-up, where a kill proves little.
    while child.poll() is None and journal_time() == before:
        time.sleep(0.005)
    time.sleep(chance.uniform(0, 0.08))
    child.kill()
    code = child.wait()
    assert code in (-9, 0, 2), code  # 2: there was nothing to roll back
    count -= code == -9
