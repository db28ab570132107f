"""Fills a journal with long, busy years. The benchmark uses it too."""

import random
import time

from tuneprof import paths
from tuneprof.host import open_host, watch_log
from tuneprof.host.watch_log import Watch
from tuneprof.journal import state, store
from tuneprof.journal.periods import BOOT, Period

DAY = 86_400_000


def fill(root, days, each_day, seed=1, is_hard=False):
    """Each day has that many drifts and that many commands, and each week a reboot.

    If it `is_hard`, each day has a reboot, drifts overlap, and text needs escaping.
    It takes the place of the timeline, and ends as the present boot begins.
    """
    host, draw, rows, lines = open_host(root), random.Random(seed), [], []
    apart, longest = (1, 2 * DAY // each_day) if is_hard else (7, 600_000)
    boots, odd = -(-days // apart), ' <Zo\u00eb> & "co"\t' if is_hard else ""
    booted = time.time() - state.boot_clock()

    def add(kind, key, began, ended, **detail):
        rows.append(Period(len(rows) + 1, kind, key, began, ended, detail))

    for boot in range(boots):
        base, offset = (boot + 1) * BOOT, booted - (boots - boot) * (apart * 86400 + 60)
        add("clock", f"past-{boot}", base + 9000, base + 9000, offset=offset)
        for uptime, doing in ((19, "starting"), (20, "watching"), (apart * 86400, "shutdown")):
            lines.append(Watch(f"past-{boot}", uptime, offset, doing, 300))
        digest = f"{draw.getrandbits(256):064x}"
        ticks = base + 9000, base + BOOT + 9000 if boot + 1 < boots else None
        add("tuning", digest, *ticks, layers=["postgresql", "san-multibus"], is_tuned=True)
        for turn in range(apart * each_day):
            began = base + 30_000 + turn * DAY // each_day
            ended = min(began + draw.randrange(1000, longest), base + apart * DAY)
            name = f"vm.setting{draw.randrange(40)}"
            writer = (
                f"/usr/sbin/sysctl (pid {draw.randrange(10**6)}, user root, job{turn % 5}.service)"
            )
            known = {
                "name": name,
                "wanted": "1",
                "found": str(draw.randrange(100)),
                "writer": writer + odd,
            }
            known |= {
                "source": f"job{turn % 5}",
                "command_line": f"sysctl -w {name}=5",
                "origin": "",
            }
            add("drift", f"sysctl:{name}", began, ended, **known, ending="transaction 1 (repair)")
            done = {
                "command": "repair",
                "reason": f"INC-{turn}{odd}",
                "outcome": "done",
                "changes": 1,
            }
            add(
                "command",
                "alice as root",
                ended - 90,
                ended,
                **done,
                changed=[name],
                transaction=turn,
            )
            rows[-1].detail["kind"] = "repair"
    with store.writing(host) as journal:
        journal._db.execute("DELETE FROM periods")
        journal.periods.save(rows)
    host.replace_file(paths.WATCH_LOG, "".join(map(watch_log.line_of, lines)))
    return rows
