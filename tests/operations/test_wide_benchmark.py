"""The wide benchmark leaves no operation and no interface out, and measures what it says."""

import pytest

from tests.bench import wide, wide_cases, wide_hosts
from tests.bench.cost import Cost
from tests.bench.wide_cases import CASES, LEFT_OUT
from tests.daemon.bus_stand_in import Bus
from tuneprof import api
from tuneprof.operations.table import OPERATIONS

SHARED = [case for case in CASES if case.operation.access]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return wide.Site(tmp_path_factory.mktemp("wide") / "small", wide_hosts.SMALL, 1)


def test_each_operation_has_either_a_case_or_a_reason():
    measured = {case.operation.name for case in CASES}
    assert sorted([*measured, *filter(LEFT_OUT.get, LEFT_OUT)]) == sorted(OPERATIONS)
    assert all(wide.interfaces_of(case.operation) for case in CASES)


@pytest.mark.parametrize("case", SHARED, ids=lambda case: case.line)
def test_a_case_is_taken_by_the_bus(case, site, host, monkeypatch):
    wide.copy(site.prepared_for(case), host.root)
    bus = Bus(host, monkeypatch)
    for line in (*case.as_the_caller, case.line):
        method, _, values = wide_cases.call_of(wide_cases.words_of(line, host.root, site.layers))
        (answer,) = bus.call(method, *values, uid=0)
        assert not any(isinstance(value, Exception) for value in answer), answer
        assert any(answer) or method in ("Confirm", "Accept")  # These change no live value.


def test_a_copy_is_put_back_as_its_source_is(site, host):
    wide.copy(site.tuned, host.root)
    before = host.state(), api.history(root=host.root)
    api.off(root=host.root, force=True)
    host["/sys/new/file"] = 1
    wide.copy(site.tuned, host.root)
    assert (host.state(), api.history(root=host.root)) == before


@pytest.mark.parametrize(
    ("large", "verify", "is_missed"),
    [
        (Cost(11, 11), Cost(0.5, 1), False),
        (Cost(11.1, 1), None, True),
        (Cost(1, 11.1), None, True),
        (Cost(1, 1), Cost(0.49, 1), True),
    ],
)
def test_a_row_says_when_it_misses_a_limit(large, verify, is_missed):
    assert wide.row("", Cost(1, 1), large, verify).endswith("MISSED") == is_missed
