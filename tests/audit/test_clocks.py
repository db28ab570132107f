"""The intervals keep their order and their lengths, whatever the wall clock does."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.audit.world import START, SWAP, standings
from tuneprof import times
from tuneprof.commands.audit.clocks import Calendar
from tuneprof.journal.periods import BOOT

YEAR = 365 * 86400


def drift_for(world, seconds):
    world.write(SWAP, 44)
    world.wait(seconds)
    world.run("repair")
    world.wait(50)


@pytest.mark.parametrize("step", [YEAR, -YEAR, 3600, -3600])
def test_a_clock_that_is_wrong_for_a_while_hides_no_drift(world, step):
    world.offset += step
    drift_for(world, 20)
    world.offset -= step
    world.wait(100)
    audit = world.audit()
    assert standings(audit) == [("compliant", 100), ("drifted", 20), ("compliant", 150)]
    assert audit.differences[0].since == times.stored(START + 100)
    assert {event.kind for event in audit.events} == {"clock"}


def test_a_step_ahead_keeps_the_earlier_times_and_adds_nothing_to_a_drift(world):
    world.write(SWAP, 44)
    world.wait(35)  # The daemon notices the step at its next sign of life.
    world.offset += 7200
    world.wait(45)
    world.run("repair")
    world.wait(5)
    audit = world.audit()
    assert standings(audit)[1:] == [("drifted", 80), ("powered-off", 7200), ("compliant", 5)]
    assert (audit.differences[0].since, audit.differences[0].seconds) == (
        times.stored(START + 100),
        80,
    )
    assert [event.text for event in audit.events] == ["the clock was stepped 2h ahead"]


def test_a_step_back_moves_what_came_before_it(world):
    drift_for(world, 20)
    world.offset -= 7200
    world.wait(100)
    audit = world.audit(START - 7200)
    assert standings(audit) == [("compliant", 100), ("drifted", 20), ("compliant", 150)]
    assert audit.until == times.stored(time.time())


def test_a_boot_that_begins_in_1970_leaves_the_earlier_ones_in_place(world):
    drift_for(world, 20)
    right = time.time() + 60
    world.reboot(off_for=-time.time())
    world.wait(30)
    world.offset = right
    world.wait(100)
    audit = world.audit()
    assert standings(audit)[:3] == [("compliant", 100), ("drifted", 20), ("compliant", 50)]
    assert round(audit.totals["powered-off"]) == 60


@given(
    st.lists(
        st.lists(st.tuples(st.integers(1, 10**6), st.integers(0, 10**9)), min_size=1, max_size=4),
        min_size=1,
        max_size=5,
    )
)
def test_any_clocks_give_stretches_in_order_that_end_at_the_present(boots):
    offsets, last = [], {}
    for number, steps in enumerate(boots, 1):
        tick = number * BOOT
        for length, offset in steps:
            offsets.append((tick, offset * 10))
            tick += length * 1000
        last[number] = tick
    calendar = Calendar(offsets, last)
    stretches = calendar.stretches
    assert all(one.until <= next.since for one, next in zip(stretches, stretches[1:]))
    assert sum(s.seconds for s in stretches) == sum(
        length for steps in boots for length, _ in steps
    )
    assert calendar.now == offsets[-1][1] + tick % BOOT / 1000
