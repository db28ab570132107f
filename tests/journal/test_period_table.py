import contextlib

from tuneprof.journal.database import Journal
from tuneprof.journal.periods import BOOT, Period, end_of_boot


def test_a_boots_last_tick_is_one_at_which_something_ran():
    rows = [
        *(("clock", boot * BOOT + 1, boot * BOOT + 1) for boot in range(1, 6)),
        ("drift", BOOT + 50, end_of_boot(BOOT)),
        ("horizon", end_of_boot(BOOT), end_of_boot(BOOT)),
        ("tuning", 2 * BOOT + 60, 3 * BOOT + 70),
        ("command", 3 * BOOT + 5, 3 * BOOT + 9),
        ("exception", 4 * BOOT + 80, None),
    ]
    with contextlib.closing(Journal(":memory:")) as journal:
        periods = [Period(id, kind, "", *ticks, {}) for id, (kind, *ticks) in enumerate(rows, 1)]
        journal.periods.save(periods)
        last = {boot: tick % BOOT for boot, tick in journal.periods.last_ticks().items()}
    assert last == {1: 50, 2: 60, 3: 70, 4: 80, 5: 1}
