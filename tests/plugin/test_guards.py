"""The guards that plugins build on: where each starts to refuse, and what it suggests."""

import pytest

from tuneprof import units
from tuneprof.plugin import TEXT, Harm, Integer, Knob, guards


def knob_in(unit):
    knob = Knob()
    knob.kind = Integer(unit) if unit else TEXT
    return knob


def test_a_floor_measures_how_far_a_value_falls_short():
    judge = guards.at_least(knob_in(None), 100, "harm").judge
    assert [judge([value]) for value in ("100", "101", "max", "")] == [None] * 4
    assert judge(["99"]) == Harm("harm", "it needs 100 or more", 1)
    assert judge(["30"]).excess == 70


@pytest.mark.parametrize(("field", "excess"), [(0, 99), (1, 98), (2, 95)])
def test_a_floor_judges_one_field_of_a_vector(field, excess):
    assert guards.at_least(knob_in(None), 100, "", field).judge(["1 2 5 7"]).excess == excess


def test_a_ceiling_measures_how_far_a_value_is_over():
    judge = guards.at_most(knob_in(None), 100, "harm").judge
    assert [judge([value]) for value in ("100", "99", "max")] == [None] * 3
    assert judge(["101"]) == Harm("harm", "it takes 100 at most", 1)
    assert judge(["370"]).excess == 270


@pytest.mark.parametrize(
    ("unit", "suffix", "times"),
    [
        (units.BYTES, "K", 1024),
        (units.BYTES, "M", 1024**2),
        (units.BYTES, "G", 1024**3),
        (units.KIB, "M", 1024),
        (units.NANOSECONDS, "ms", 1_000_000),
        (units.NANOSECONDS, "s", 1_000_000_000),
        (units.KILOHERTZ, "MHz", 1000),
        (units.KILOHERTZ, "GHz", 1_000_000),
    ],
)
def test_the_smallest_unit_that_would_reach_a_floor_is_suggested(unit, suffix, times):
    def meant(least):
        return guards.at_least(knob_in(unit), least, "").judge(["3"]).meant

    assert meant(3 * times) == f"this is in {unit.name}; did you mean 3{suffix}?"
    assert not meant(3 * times + 1).endswith(f" 3{suffix}?")


def test_no_larger_unit_is_suggested_for_pages():
    assert guards.at_least(knob_in(units.PAGES), 9, "").judge(["3"]).meant.startswith("it needs")


@pytest.mark.parametrize(
    ("unit", "number", "meant"),
    [
        (units.KILOHERTZ, 99_999_999, None),
        (units.KILOHERTZ, 100_000_000, "0.1GHz"),
        (units.KILOHERTZ, 2_400_000_000, "2.4GHz"),
        (units.KILOHERTZ, 99_999_999_999, "100GHz"),
        (units.KILOHERTZ, 100_000_000_000, None),
        (units.KILOHERTZ, 100_000_000_001, None),
        (units.KIB, 2**20 - 1, None),
        (units.KIB, 2**20, "1M"),
        (units.MIB, 2**33, "8G"),
        (units.PAGES, 2**50 - 1, "1073741823M"),
        (units.KIB, 2**50, None),
        (units.KIB, 2**51, None),
        (units.BYTES, 2**30, None),
        (units.COUNT, 2**30, None),
        (units.SECONDS, 2**30, None),
        (None, 2**30, None),
    ],
)
def test_a_number_that_looks_like_bytes_or_hertz_gets_its_unit(unit, number, meant):
    hint = f"this is in {unit.name}; did you mean {meant}?" if meant else ""
    assert guards.with_smaller_unit(knob_in(unit), number) == hint


@pytest.mark.parametrize(
    ("size", "text"),
    [
        (3 * 2**40, "3T"),
        (1025 * 2**30, "1025G"),
        (3 * 2**30, "3G"),
        (1025 * 2**20, "1025M"),
        (5 * 2**20 + 1024, "5M"),
        (2**20 + 1, "1M"),
        (2**20 - 1, "1048575 bytes"),
    ],
)
def test_a_size_is_spelled_in_its_largest_whole_unit(size, text):
    assert guards.short_size(size) == text
