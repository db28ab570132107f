"""The audit's periods, on clocks that the test sets."""

import pytest

from tests.engine.knobs import fresh
from tuneprof.journal.periods import BOOT, Period, end_of_boot
from tuneprof.journal.timeline import Timeline

FIRST, SECOND, THIRD = BOOT, 2 * BOOT, 3 * BOOT


@pytest.fixture
def opened(journal, now):
    def open_at(uptime, boot="boot-m"):
        now.uptime = uptime
        return Timeline(journal, fresh(boot))

    return open_at


def spans(periods):
    return [(period.key, period.began, period.ended) for period in periods]


def test_a_tick_is_the_boots_number_and_its_milliseconds():
    assert BOOT == 10_000_000_000_000  # Stored ticks depend on it.
    ticks = [0, FIRST, FIRST + 12_345, SECOND - 1, THIRD + 7]
    ends = [FIRST - 1, SECOND - 1, SECOND - 1, SECOND - 1, 4 * BOOT - 1]
    assert [repr(end_of_boot(tick)) for tick in ticks] == list(map(str, ends))


def test_a_new_journal_begins_with_the_clock_of_boot_1(opened, now):
    now.booted = 1_000_000.12345
    timeline, tick = opened(100.25), FIRST + 100_250
    assert timeline.now == tick
    assert timeline.changed == [Period(1, "clock", "boot-m", tick, tick, {"offset": 1_000_000.123})]


def test_each_boot_takes_the_next_number_whatever_its_id(opened, journal):
    for uptime, boot in [(50, "boot-m"), (60, "boot-m"), (7, "boot-a"), (9, "boot-z")]:
        timeline = opened(uptime, boot)
        timeline.save()
    assert [(each.id, each.key, each.began) for each in journal.periods.of_kind("clock")] == [
        (1, "boot-m", FIRST + 50_000),
        (2, "boot-a", SECOND + 7_000),
        (3, "boot-z", THIRD + 9_000),
    ]
    assert repr(opened(11, "boot-z").now) == str(THIRD + 11_000)


@pytest.mark.parametrize(
    ("step", "is_noted"),
    [(0, False), (0.5, False), (1, False), (-1, False), (1.5, True), (-1.5, True), (1e6, True)],
)
def test_a_step_of_the_wall_clock_is_noted_if_it_is_over_a_second(opened, now, step, is_noted):
    opened(50).save()
    now.booted += step
    clock = Period(2, "clock", "boot-m", FIRST + 60_000, FIRST + 60_000, {"offset": now.booted})
    assert opened(60).changed == ([clock] if is_noted else [])


def test_the_present_is_never_before_the_newest_clock(opened):
    opened(50).save()
    assert opened(40).now == FIRST + 50_000


def test_a_reboot_ends_the_differences_and_nothing_else(opened):
    timeline = opened(50)
    for kind in ("drift", "pending", "unmatched", "error", "tuning", "exception"):
        timeline.add(kind, kind, FIRST + 5, None, {"name": "a"})
    timeline.save()
    assert opened(60).changed == []
    *ended, clock = opened(7, "boot-n").changed
    detail = {"name": "a", "ending": "the host went down"}
    assert ended == [
        Period(id, kind, kind, FIRST + 5, SECOND - 1, detail)
        for id, kind in enumerate(("drift", "pending", "unmatched", "error"), 2)
    ]
    assert (clock.id, clock.kind) == (8, "clock")


def test_resuming_forgets_what_was_committed_and_reads_the_clock_again(opened, now):
    timeline = opened(50)
    command = timeline.add("command", "root", timeline.now, None, {})
    now.uptime = 52
    timeline.resume()
    assert (timeline.now, timeline.changed) == (FIRST + 52_000, [])
    assert timeline.open("command") == {"root": command}


@pytest.mark.parametrize(
    ("uptime", "boot", "tick"),
    [
        (1.2346, "", THIRD + 1_235),
        (3, "boot-z", THIRD + 3_000),
        (10, "", THIRD + 9_000),  # The future is the present.
        (-1, "", THIRD),
        (1000.0004, "boot-m", FIRST + 1_000_000),
        (-1, "boot-m", FIRST),
        (2.5, "boot-a", SECOND + 2_500),
        (2, "boot-n", None),
    ],
)
def test_the_tick_of_a_past_moment(opened, uptime, boot, tick):
    opened(50, "boot-m").save()
    opened(7, "boot-a").save()
    assert repr(opened(9, "boot-z").tick(uptime, fresh(boot))) == repr(tick)


def test_periods_are_numbered_in_turn_and_are_open_until_they_end(opened, journal):
    timeline = opened(50)
    one, two, three = (timeline.add("drift", key, 20, None, {"by": key}) for key in "abc")
    past = timeline.add("drift", "d", 5, 6, {})
    assert [period.id for period in (one, two, three, past)] == [2, 3, 4, 5]
    assert timeline.end(one, 30, why="x") == Period(
        2, "drift", "a", 20, 30, {"by": "a", "why": "x"}
    )
    assert timeline.end(two, 10).ended == 20  # never before it began
    assert timeline.open("drift") == {"c": three}
    timeline.save()
    assert timeline.changed == []
    stored = journal.periods.of_kind("drift")
    assert spans(stored) == [("d", 5, 6), ("a", 20, 30), ("b", 20, 20), ("c", 20, None)]


def test_what_has_ended_since_a_tick_includes_what_is_not_saved_yet(opened):
    timeline = opened(50)
    for key, ended in [("early", 299), ("just", 300), ("open", None), ("ending", None)]:
        timeline.add("drift", key, 1, ended, {})
    timeline.save()
    timeline.end(timeline.open("drift")["ending"], 400)
    for kind, key, ended in [("drift", "old", 9), ("drift", "new", 301), ("error", "", 500)]:
        timeline.add(kind, key, 2, ended, {})
    timeline.add("command", "", 2, 500, {})
    found = timeline.ended_since(fresh("drift"), 300)
    assert spans(found) == [("just", 1, 300), ("ending", 1, 400), ("new", 2, 301)]


def test_keeping_ends_what_has_gone_or_changed_and_begins_what_is_new(opened, journal):
    timeline = opened(50)
    before = {key: {"value": fresh("50")} for key in ("same", "up", "down", "gone")}
    timeline.keep("exception", before, 10, by="ann")
    after = {"same": "50", "up": "60", "down": "40", "new": "50"}
    timeline.keep("exception", {key: {"value": value} for key, value in after.items()}, 20, by="bo")
    timeline.save()
    assert [period[2:] for period in journal.periods.of_kind("exception")] == [
        ("same", 10, None, {"value": "50", "by": "ann"}),
        *((key, 10, 20, {"value": "50", "by": "ann"}) for key in ("up", "down", "gone")),
        *((key, 20, None, {"value": after[key], "by": "bo"}) for key in ("up", "down", "new")),
    ]


@pytest.mark.parametrize(
    ("new", "joined"),
    [
        (("lost", 6_000, 7_000), ("lost", 5_000, 9_000)),
        (("lost", 10_000, 11_000), ("lost", 5_000, 11_000)),
        (("lost", 10_001, 11_000), None),
        (("lost", 3_000, 5_000), ("lost", 3_000, 9_000)),
        (("lost", 3_000, 4_999), None),
        (("busy", 6_000, 7_000), None),
        (("stopped", 6_000, 7_000), None),
    ],
)
def test_gaps_of_one_reason_within_a_second_become_one(opened, new, joined):
    timeline, first = opened(50), ("lost", 5_000, 9_000)
    timeline.add_gap(*first)
    timeline.save()
    timeline.add_gap(fresh(new[0]), *new[1:])
    assert spans(timeline.ended_since("gap", 0)) == ([joined] if joined else [first, new])
