"""What a state says of itself, and the states that follow from it."""

import os

import pytest

from tests.engine.knobs import fresh, goal
from tests.journal.rows import layer, layers, left_out, override, record, state
from tuneprof.journal.state import (
    Failure,
    Reason,
    Staged,
    Temporary,
    Unconfirmed,
    Unfinished,
    own_process,
    process_token,
    unlapsed,
)
from tuneprof.profile.layer import Lifetime

BOUND, TIMED, LEASED = layer("b", "while", unit="db"), layer("t", "until"), layer("r", "run")
OWNED = layer("o", owner="agent")
FAILURE = Failure("a", "a", "it failed", "p:1")


@pytest.mark.parametrize(
    ("fields", "is_owed"),
    [
        ({}, False),
        (dict(goal=None), True),
        (dict(goal=None, causes=("b",)), False),
        (dict(goal=None, read_back="10"), False),
        (dict(goal=None, read_back=None), False),
    ],
)
def test_a_value_is_owed_if_nothing_explains_why_it_is_still_there(fields, is_owed):
    assert record(**fields).is_owed is is_owed


def test_an_override_gives_way_to_the_earlier_one_from_its_last_second(now):
    now.booted, earlier = 900, override("1")
    overrides = {
        "lasting": override("2"),
        "running": override("2", until=1001, earlier=earlier),
        "ending": override("2", until=1000, earlier=earlier),
        "ended": override("2", until=999),
    }
    kept = {id: overrides[id] for id in ("lasting", "running")}
    assert unlapsed(overrides) == {**kept, "ending": earlier}
    timed = {"lasting": override("3", until=1)}
    now_in_force = state(overrides=overrides, temporary=Temporary(overrides=timed)).overrides_now
    assert now_in_force == {**kept, "ending": earlier, **timed}


@pytest.mark.parametrize(
    ("deadline", "boot", "left"),
    [(330.5, "boot-1", 230.5), (99, "boot-1", 0), (130, "boot-0", 0), (130, "boot-2", 0)],
)
def test_the_time_to_confirm_ends_with_the_deadline_or_the_boot(now, deadline, boot, left):
    assert Unconfirmed(1, deadline, "boot-1").seconds_left(fresh(boot)) == left


def test_a_process_is_told_from_others_with_its_number():
    own = own_process()
    assert own.split()[0] == str(os.getpid())
    assert process_token("0") == ""
    tokens = [own, own[:-1], own + "0", "unknown"]
    assert [Unfinished(1, "", token).is_running() for token in tokens] == [True] + [False] * 3


@pytest.mark.parametrize("boot", ["boot-0", "boot-2"])
def test_only_files_and_lasting_rulings_outlive_a_boot(boot):
    lasting = dict(records={"file": record(persistent=True)}, left_out={"a": left_out("line")})
    before = state(
        records={"kernel": record(), **lasting["records"]},
        left_out={"b": left_out("boot"), **lasting["left_out"]},
        failures={"a": FAILURE},
        held={"a": "1"},
        namespaces="net:[1]",
    )
    assert before.in_boot("boot-1") == before
    assert before.in_boot(boot) == state(boot_id=boot, **lasting)


@pytest.mark.parametrize(
    ("fields", "is_tuned", "has_temporary", "misses_boot"),
    [
        ({}, False, False, False),
        (dict(layers=layers("p")), True, False, True),
        (dict(overrides={"a": override("1")}), True, False, True),
        (dict(bindings=(BOUND,)), True, False, False),
        (dict(staged=Staged(layers("p"), "boot-1")), True, False, True),
        (dict(temporary=Temporary(layers=(TIMED,))), True, True, True),
        (dict(temporary=Temporary(overrides={"a": override("1")})), True, True, False),
        (dict(temporary=Temporary(started=["db"])), True, True, False),
    ],
)
def test_each_kind_of_tuning_counts_by_itself(fields, is_tuned, has_temporary, misses_boot):
    tuned = state(**fields)
    found = tuned.is_tuned, tuned.has_temporary, tuned.in_boot("boot-2").missed_boot
    assert found == (is_tuned, has_temporary, misses_boot)


@pytest.mark.parametrize(
    ("accepted", "own", "is_theirs_again"),
    [
        (override("20", until=1), "15", True),
        (override("20", until=1), None, False),
        (override("19", until=1), "15", False),
        (override("21", until=1), "15", False),
        (override("20"), "15", False),
    ],
)
def test_an_accepted_value_is_drift_again_once_its_time_is_up(accepted, own, is_theirs_again):
    records = {"a": record(own=own), "b": record()}
    before = state(overrides={"a": accepted, "gone": accepted}, records=records)
    after = {**records, "a": record(read_back="15", asked=None)} if is_theirs_again else records
    assert before.with_lapses() == before._replace(records=after)


def test_the_shortfalls_are_this_boots_failures_and_the_lines_that_stay_out():
    out = {extent: left_out(extent) for extent in ("boot", "setting", "line", "check")}
    found = state(left_out=out, failures={"line": FAILURE})
    assert found.shortfalls == {"setting": Failure("setting", "a", "why", "p:1"), "line": FAILURE}
    assert list(found.rulings.left_out) == ["setting", "line", "check"]


def test_a_bound_layer_is_in_the_stack_only_while_its_unit_runs():
    temporary = Temporary((TIMED, layer("p", "run")))
    waiting = state(layers=(layer("p"), OWNED), bindings=(BOUND,), temporary=temporary)
    assert waiting.stack == (layer("p"), OWNED, TIMED)
    assert waiting.with_started(["db"]).stack == (layer("p"), OWNED, BOUND, TIMED)
    assert waiting.all_layers == (layer("p"), OWNED, BOUND, TIMED)
    assert waiting.above_named == (OWNED, BOUND, *temporary.layers)
    assert waiting.profiles == ["p", "o"]


def test_a_unit_brings_what_was_forced_for_it_when_it_starts_and_only_then():
    def bound(unit, **forced):
        return layer(unit, lifetime=Lifetime("while", unit=unit, forced=forced))

    bindings = bound("db", a=">50", b="=7"), bound("db"), bound("web", c="=1"), bound("mq", d="=1")
    temporary = Temporary(started=["web"], forced={"a": goal("1"), "z": goal("2")})
    started = state(bindings=bindings, temporary=temporary).with_started(["db", "web", "other"])
    forced = {"a": goal(">50"), "b": goal("7"), "z": goal("2")}
    assert started.temporary == Temporary(started=["web", "db"], forced=forced)


def test_a_leased_layer_and_its_lease_go_together():
    pair, bound = layer("x y", fresh("run")), layer("b", "while")
    before = Temporary((TIMED, bound, LEASED, pair), leases={"old": ["r"]})
    leases = {"one": ["x"], "timed": ["t"], "none": []}
    assert before.with_leases(leases) == Temporary((TIMED, bound, pair), leases={"one": ["x"]})


def test_new_layers_are_sorted_by_lifetime_and_a_hidden_leased_one_stays():
    hidden, edited = layer("p", "run"), layer("r", "run", "edited")
    leases = {"1": ["p"], "2": ["r"], "3": ["gone"]}
    before = state(temporary=Temporary((hidden, LEASED, layer("gone", "run")), leases=leases))
    assert before.with_layers((layer("p"), BOUND, TIMED, edited)) == state(
        layers=layers("p"),
        bindings=(BOUND,),
        temporary=Temporary((TIMED, hidden, edited), leases={"1": ["p"], "2": ["r"]}),
    )


def test_a_lasting_override_ends_the_timed_one_of_its_setting():
    one, two = override("1"), override("2")
    before = state(overrides={"c": one}, temporary=Temporary(overrides={"a": one, "b": one}))
    after = state(overrides={"c": one, "a": two}, temporary=Temporary(overrides={"b": one}))
    assert before.with_overrides({"a": two}) == after


def test_the_next_boot_takes_up_the_staged_layers_and_keeps_those_of_others():
    newer, other = layer("b", "while", "edited", unit="db"), layer("c", "while", unit="web")
    before = state(
        layers=(layer("p"), OWNED),
        bindings=(BOUND, other, layer("q", "while", unit="mq")),
        forced={"a": goal("1"), "b": goal("1")},
    )
    assert before.at_next_boot() == before
    stored = layer("q"), OWNED._replace(texts={}), newer, layer("c", "while", unit="elsewhere")
    staged = Staged(stored, "boot-1", {"b": goal("2")}, Reason("why", "ann"))
    assert before._replace(staged=staged).at_next_boot() == state(
        layers=(layer("q"), OWNED),
        bindings=(newer, other),
        forced={"a": goal("1"), "b": goal("2")},
        reason=Reason("why", "ann"),
    )
