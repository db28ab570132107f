"""Runs in the guest: kills tuneprof at random moments, until COUNT kills have landed.

The last of them is always inside a transaction.
"""

import contextlib
import os
import random
import sqlite3
import subprocess
import sys
import time

JOURNAL = "/var/lib/tuneprof/journal.db"
COMMANDS = ["apply a", "apply b", "apply a", "apply b", "rollback", "off"]
count, seed = map(int, sys.argv[1:])
chance = random.Random(seed)


def journal_time():
    return os.stat(JOURNAL).st_mtime_ns


def is_unfinished():
    query = "SELECT 1 FROM transactions WHERE state = 'unfinished'"
    with contextlib.closing(sqlite3.connect(JOURNAL)) as journal:
        return bool(journal.execute(query).fetchall())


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
    count -= code == -9 and (count > 1 or is_unfinished())
