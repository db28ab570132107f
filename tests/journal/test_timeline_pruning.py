"""What is kept of the audit's periods, with small limits in the place of the real ones."""

import pytest

from tests.engine.knobs import fresh
from tuneprof.journal import timeline_pruning
from tuneprof.journal.periods import BOOT, Period
from tuneprof.journal.timeline_pruning import pruned

DAY = 24 * 60 * 60 * 1000


def numbered(*rows):
    """Each row is a kind, a key, a start and an end, and perhaps a detail."""
    return [
        Period(id, fresh(kind), fresh(key), *[*rest, {}][:3])
        for id, (kind, key, *rest) in enumerate(rows, 1)
    ]


def horizon(tick):
    return Period(0, "horizon", "", tick, tick, {})


def moments(kind, *starts, key="a", **detail):
    return [(kind, key, start, start + 1, detail) for start in starts]


def summary(periods):
    return [(p.began, p.ended, p.detail.get("count", 1)) for p in periods if p.kind != "horizon"]


@pytest.fixture
def most(monkeypatch):
    return lambda count: monkeypatch.setattr(timeline_pruning, "MOST_OF_A_KIND", count)


def test_the_limits_are_those_of_the_manual():
    assert (timeline_pruning.KEPT_DAYS, timeline_pruning.MOST_OF_A_KIND) == (400, 20_000)


def test_a_young_timeline_is_kept_whole_and_has_no_horizon():
    periods = numbered(
        ("clock", "", 0, 0), ("command", "", 5, 6), ("tuning", "", BOOT + 399 * DAY, None)
    )
    assert pruned(periods) == periods


def test_what_ended_over_400_days_of_running_ago_goes_but_for_the_clock_then():
    edge = 2 * BOOT + 50 * DAY + 3
    periods = numbered(
        ("clock", "old", BOOT + 9, BOOT + 9),
        ("clock", "in force", 2 * BOOT + 9, 2 * BOOT + 9),
        ("clock", "later", 5 * BOOT, 5 * BOOT),
        ("tuning", "lasting", BOOT + 10, None),
        ("command", "too old", edge - 5, edge - 1),
        ("command", "just in", edge - 4, edge),
        ("command", "", 2 * BOOT + 150 * DAY + 3, 2 * BOOT + 151 * DAY),
        ("command", "", 5 * BOOT + 300 * DAY, 5 * BOOT + 300 * DAY),
    )
    kept = [period for period in periods if period.key not in ("old", "too old")]
    assert sorted(pruned(periods[::-1])) == [horizon(edge), *kept]


def test_a_boot_of_just_400_days_puts_all_earlier_ones_behind_the_horizon():
    last = 3 * BOOT + 400 * DAY
    periods = numbered(("command", "", BOOT, BOOT), ("command", "", last, last))
    assert pruned(periods) == [periods[1], horizon(3 * BOOT)]


def test_the_horizon_never_moves_back():
    periods = numbered(("horizon", "", 500, 500), ("clock", "", 500, 500), ("gap", "", 400, 600))
    assert sorted(pruned(periods)) == [horizon(500), *periods[1:]]


def test_a_clock_at_the_horizon_makes_the_one_before_it_needless():
    periods = numbered(("horizon", "", 500, 500), *[("clock", "", t, t) for t in (300, 500, 700)])
    assert pruned(periods) == [*periods[2:], horizon(500)]


@pytest.mark.parametrize(("count", "first_kept"), [(19, 0), (20, 0), (21, 3), (30, 12)])
def test_of_a_kind_that_cannot_be_summed_up_the_newest_nine_tenths_stay(most, count, first_kept):
    most(20)
    periods = numbered(*moments("tuning", *range(0, count * 10, 10)), ("tuning", "", 900, None))
    ending = [horizon(first_kept * 10 + 1)] if first_kept else []
    assert pruned(periods) == [*periods[first_kept:], *ending]


@pytest.mark.parametrize("kind", ["drift", "pending", "gap", "command", "refused"])
def test_the_older_half_is_summed_up_and_parted_at_its_longest_pauses(most, kind):
    starts = [1000, 1010, 1020, 1500, 1510, 1600, 1610, 1620, *range(2000, 2090, 10)]
    periods = numbered(*moments(kind, *starts))
    for limit in (17, 18):
        most(limit)
        assert pruned(periods) == periods
    most(16)
    assert summary(pruned(periods)) == [(1000, 1021, 3), (1500, 1621, 5), *summary(periods[8:])]


def test_a_pause_is_a_time_that_no_period_covers(most):
    most(23)
    covered = [("gap", "a", 1000, 1700), *moments("gap", 1100, 1600, 1650)]
    rest = moments("gap", 1790, 1800, 1810, 1820, 1920, 1930, 2000, 2010, *range(3000, 3120, 10))
    kept = summary(pruned(numbered(*covered, *rest)))
    assert kept[:4] == [(1000, 1700, 4), (1790, 1821, 4), (1920, 2011, 4), (3000, 3001, 1)]


@pytest.mark.parametrize(
    ("fifth", "expected"), [(1004, [(1000, 1008, 8)]), (1005, [(1000, 1004, 4), (1005, 1009, 4)])]
)
def test_periods_that_touch_are_not_parted(most, fifth, expected):
    most(15)
    starts = [*range(1000, 1004), *range(fifth, fifth + 4), *range(2000, 2008)]
    assert summary(pruned(numbered(*moments("gap", *starts))))[:-8] == expected


def test_no_summary_spans_a_reboot_and_one_period_alone_stays_as_it_is(most):
    most(5)
    periods = numbered(*moments("gap", BOOT + 1, *range(2 * BOOT, 2 * BOOT + 50, 10)))
    joined = periods[1]._replace(ended=2 * BOOT + 11, detail={"count": 2})
    assert pruned(periods) == [periods[0], joined, *periods[3:]]


def test_it_sums_up_again_until_the_rest_fits_and_loses_no_count(most):
    most(4)
    periods = numbered(*moments("gap", *range(100, 220, 10)))
    assert summary(pruned(periods)) == [(100, 181, 9), *summary(periods[9:])]


@pytest.mark.parametrize(("other", "key"), [("mm", "mm"), ("aa", ""), ("zz", "")])
def test_a_summary_keeps_only_what_its_periods_share(most, other, key):
    most(3)
    periods = numbered(
        ("drift", "mm", 10, 50, {"source": "cron", "found": fresh("50"), "up": 1, "down": 2}),
        ("drift", other, 20, 30, {"source": "cron", "found": fresh("50"), "up": 2, "down": 1}),
        *moments("drift", 60, 70, source="cron"),
    )
    detail = {"source": "cron", "found": "50", "count": 2}
    assert pruned(periods) == [Period(1, "drift", key, 10, 50, detail), *periods[2:]]


@pytest.mark.parametrize(
    ("quiet", "busy"),
    [
        (("drift", "a", {"source": "ann"}), ("drift", "a", {"source": "cron"})),
        (("command", "ann", {"kind": "set"}), ("command", "root", {"kind": "set"})),
        (("command", "root", {"kind": "set"}), ("command", "root", {"kind": "hotplug"})),
        (("command", "root", {"makes_interval": True}), ("command", "root", {})),
    ],
)
def test_a_storm_from_one_source_leaves_the_others_whole(most, quiet, busy):
    most(7)
    periods = numbered(
        *((*quiet[:2], start, start, quiet[2]) for start in (1, 2, 3)),
        (*busy[:2], 4, None, busy[2]),
        *((*busy[:2], start, start, busy[2]) for start in (10, 20, 30, 40)),
    )
    assert summary(pruned(periods)) == [*summary(periods[:4]), (10, 20, 2), *summary(periods[6:])]


def test_where_nothing_can_be_summed_up_the_oldest_go_behind_the_horizon(most):
    most(10)
    periods = numbered(*(("command", f"user {n}", n, n) for n in range(1, 13)))
    assert pruned(periods) == [*periods[3:], horizon(4)]
