"""How guards judge a plan's steps, whatever the knobs are."""

import random

import pytest

from tests.engine.knobs import Memory, fresh
from tuneprof.engine import guarding
from tuneprof.engine.steps import Step
from tuneprof.plugin import Guard, Harm


def over_100(values):
    total = sum(map(int, values))
    return Harm("too much", excess=total) if total > 100 else None


def judge(start, moves, originals=(), overruled=(), rules=(over_100,), counts="", **fields):
    knobs = {id: Memory(id, str(value)) for id, value in start.items()}
    counted = [knobs[id] for id in counts]
    guards = [Guard(rule.__name__, list(knobs.values()), rule, counts=counted) for rule in rules]
    for knob in knobs.values():
        knob.guards = lambda: guards
    steps = {id: Step(knobs[id], knobs[id].value, str(to), **fields) for id, to in moves.items()}
    known = {id: str(value) for id, value in dict(originals).items()}
    return guarding.judge(steps, Memory.read, lambda id: fresh(known.get(id)), overruled)


@pytest.mark.parametrize(
    ("moves", "refused"),
    [
        ({"a": 90}, ""),
        ({"a": 91}, "a"),
        ({"a": 91, "b": 11}, "a"),  # the one that is harmful by itself
        ({"a": 60, "b": 60}, "ab"),
        ({"a": 95, "b": 5}, ""),
    ],
)
def test_the_steps_to_blame_are_refused(moves, refused):
    assert "".join(judge({"a": 10, "b": 10}, moves).harms) == refused


@pytest.mark.parametrize(("after", "refused"), [(140, ""), (150, "a"), (160, "a")])
def test_a_step_towards_safety_is_never_refused(after, refused):
    assert "".join(judge({"a": 150}, {"a": after}).harms) == refused


@pytest.mark.parametrize(
    ("originals", "refused"),
    [
        ({"a": 200}, ""),
        ({"a": 200, "b": 10}, ""),
        ({"a": 199}, "a"),
        ({"a": 201}, "a"),
        ({"a": 200, "b": 5}, "a"),
        ({}, "a"),
    ],
)
def test_the_way_back_to_the_hosts_own_values_is_never_barred(originals, refused):
    assert "".join(judge({"a": 10, "b": 10}, {"a": 200}, originals).harms) == refused


def test_to_know_which_knobs_are_counts_changes_no_judgement():
    def over_the_limit(values):
        limit, *counts = map(int, values)
        excess = sum(counts) - limit
        return Harm("too much", excess=excess) if excess > 0 else None

    draw, ordered = random.Random(1), 0
    for _ in range(300):
        start, moves = (
            {"l": draw.randrange(60, 160), **{id: draw.randrange(50) for id in "abcd"}}
            for _ in range(2)
        )
        quick, full = (judge(start, moves, rules=[over_the_limit], counts=c) for c in ("abcd", ""))
        waits = [{id: ids for id, ids in each.needs.items() if ids} for each in (quick, full)]
        assert (quick.harms, waits[0]) == (full.harms, waits[1])
        ordered += bool(waits[0])
    assert 30 < ordered < 270


def test_a_step_waits_for_just_those_that_make_room_for_it():
    verdict = judge({"c": 5, "a": 10, "b": 80}, {"c": 4, "a": 80, "b": 10})
    assert verdict == ({}, {"c": set(), "b": set(), "a": {"b"}})


def test_steps_with_no_safe_order_are_refused_unless_they_lead_home():
    def unequal(values):
        return Harm("unequal") if len(set(values)) > 1 else None

    start, moves = {"a": 1, "b": 1}, {"a": 2, "b": 2}
    assert "".join(judge(start, moves, rules=[unequal]).harms) == "ab"
    assert judge(start, moves, moves, rules=[unequal]).harms == {}


def test_without_a_refused_step_the_others_are_judged_again():
    def a_is_small(values):
        return Harm("a") if int(values[0]) < 5 else None

    start, moves = {"a": 50, "b": 10}, {"a": 1, "b": 60}
    assert "".join(judge(start, moves, rules=[a_is_small, over_100]).harms) == "ab"


def test_an_overruled_step_is_reported_and_a_side_effect_is_not_judged():
    assert "".join(judge({"a": 10}, {"a": 200}, overruled="a").harms) == "a"
    assert judge({"a": 10}, {"a": 200}, is_effect=True).harms == {}
