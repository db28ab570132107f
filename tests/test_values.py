from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneprof import cpulist, units
from tuneprof.errors import BadValueError
from tuneprof.values import CpuMask, Goal, Integer, Vector

MEMORY = SimpleNamespace(memory_bytes=8 << 30, page_size=4096)


@pytest.mark.parametrize(
    ("text", "unit", "number"),
    [
        ("512M", units.BYTES, 512 << 20),
        ("2 GB", units.BYTES, 2 << 30),
        ("2GiB", units.KIB, 2 << 20),
        ("1.5g", units.BYTES, 3 << 29),
        ("50%", units.PAGES, 1 << 20),
        ("256 s", units.KIB, 128),
        ("5s", units.CENTISECONDS, 500),
        ("2.4GHz", units.KILOHERTZ, 2_400_000),
        ("0x10", units.NUMBER, 16),
        ("-1", units.SECONDS, -1),
        ("18446744073692774399", units.BYTES, 18446744073692774399),
    ],
)
def test_amounts(text, unit, number):
    assert units.parse(text, unit, MEMORY) == number


@pytest.mark.parametrize(
    ("text", "unit", "cause"),
    [
        ("1,000", units.COUNT, "thousands"),
        ("1.000", units.COUNT, "thousands"),
        ("10 ; why", units.COUNT, "comment"),
        ("1G", units.NUMBER, "unit"),
        ("5s", units.COUNT, "unit"),
        ("1ms", units.SECONDS, "whole"),
        ("100b", units.KIB, "whole"),
        ("99E", units.BYTES, "64 bits"),
        ("", units.COUNT, "not a number"),
        ("\u0663", units.COUNT, "not a number"),
    ],
)
def test_bad_amounts_name_the_cause(text, unit, cause):
    with pytest.raises(BadValueError, match=cause):
        units.parse(text, unit, MEMORY)


@given(st.integers(0, 2**64 - 1))
def test_a_size_is_shown_exactly(size):
    assert units.parse(units.show(size, units.BYTES), units.BYTES, MEMORY) == size


@given(st.frozensets(st.integers(0, 700)))
def test_cpu_sets_survive_every_spelling(cpus):
    assert cpulist.parse(cpulist.pack(cpus)) == cpulist.parse(cpulist.unpack(cpus)) == cpus
    assert cpulist.parse_mask(cpulist.to_mask(cpus)) == cpus
    assert cpulist.parse_mask(CpuMask().from_kernel(cpulist.to_mask(cpus))) == cpus


def test_cpu_lists():
    assert cpulist.parse("0-7,^2,!4-5") == {0, 1, 3, 6, 7}
    assert cpulist.parse("0x1,00000003,,5") == {0, 1, 32, 5}
    for bad in ("0-65536", "3-1", "a", "0xg", "1-"):
        with pytest.raises(BadValueError):
            cpulist.parse(bad)


def test_bounds_go_field_by_field():
    assert (
        Vector(4).fit(Goal(">", "250 32000 600 128"), "32000 10 500 32000")
        == "32000 32000 600 32000"
    )
    assert Vector(4).fit(Goal("=", "1 2"), "5 6 7 8") == "1 2 7 8"
    assert Integer().fit(Goal("<", "10"), "60") == "10"
    assert Vector(3, units.BYTES).parse("4K 87380\t16 MiB", MEMORY) == "4096 87380 16777216"
