import pytest

from tests.engine.knobs import ids, step
from tuneprof.engine.steps import by_line, in_order

RELOAD = {"batch": "reload"}


def test_causes_needs_and_what_the_kernel_wants_first_come_first():
    follower = step("c", traits={"follows": lambda before, after: ["f", "absent"]})
    steps = [step("a", causes=("d",)), step("b", needs=("e",)), follower, *map(step, "def")]
    assert ids(in_order(steps)) == "daebfc"


@pytest.mark.parametrize("values", [(None, "new"), ("old", None)])
def test_a_knob_is_not_asked_for_its_order_without_both_values(values):
    asks = step("a", *values, traits={"follows": lambda before, after: ["b"]}, causes=("c",))
    assert ids(in_order([asks, step("b"), step("c")])) == "cab"


def test_a_batch_stays_together_behind_all_that_any_of_it_needs():
    steps = [step("a", traits=RELOAD), step("b"), step("c", traits=RELOAD, needs=("d",)), step("d")]
    assert ids(in_order(steps)) == "dacb"


def test_what_is_hard_to_undo_goes_last_with_its_followers_and_its_batch():
    steps = [
        step("a", causes=("b",)),
        step("c", traits=RELOAD),
        step("b", traits=RELOAD, hard_to_undo="it lasts"),
        step("d"),
    ]
    assert ids(in_order(steps)) == "dcba"


def test_a_cycle_loses_no_step():
    assert sorted(ids(in_order([step("a", needs=("b",)), step("b", needs=("a",))]))) == ["a", "b"]


@pytest.mark.parametrize("lines", ["123", "321", "213"])
def test_lines_that_depend_on_each_other_move_together(lines):
    steps = [
        step("a", source=lines[0]),
        step("b", source=lines[1]),
        step("c", source=lines[2], needs=("a", "absent")),
        step("d", source=lines[1], needs=("b",)),
        step("e", is_effect=True, causes=("b",)),
    ]
    assert [ids(group) for group in by_line(steps, lambda each: each.source)] == ["ac", "bde"]


def test_a_write_that_wakes_devices_goes_first():
    waking = step("b", traits=dict(wakes=lambda *_: ["cpu1"]))
    assert ids(in_order([step("a"), waking, step("c")])) == "bac"
