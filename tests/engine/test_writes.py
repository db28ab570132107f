"""The outcome of each way in which a write can go, and what is then recorded and reported."""

import errno

import pytest

from tests.engine.knobs import Memory, fresh, goal, number, raising, step
from tests.journal.rows import change, override, record
from tuneprof.engine import describe, executor, records, reporting
from tuneprof.engine.executor import Outcome, execute
from tuneprof.engine.steps import Step
from tuneprof.errors import Source
from tuneprof.journal.history import Change, SideEffect
from tuneprof.journal.state import Failure, Record
from tuneprof.plugin import UNSET, Absent, Dormant, Unsupported, Want

REFUSAL = OSError(errno.EINVAL, "Invalid argument")
STATES = ("written", "untouched", "unsupported", "gone", "failed")


def taking(values, error=None, id="a", **traits):
    """A knob at 10 that stores `values[v]` for a write of v, and then raises `error`."""
    knob = number(id, **traits)

    def write(value):
        knob.written.append(value)
        knob.value = values.get(value, value)
        if error and value != "10":
            raise error

    knob.write = write
    return knob


def writing(knob, after="20", **fields):
    return Step(knob, fresh("10"), fresh(after), **{"goal": goal(after), **fields})


def ends(outcomes):
    return {id: outcome[1:] for id, outcome in outcomes.items()}


def outcome(state, now="20", found="10", knob=None, **fields):
    taken = writing(knob or number(), **fields)
    return Outcome(taken, fresh(state), fresh(found), fresh(now), "why")


IGNORED = "the write was accepted, but it reads {}"


@pytest.mark.parametrize(
    ("stored", "error", "fields", "expected"),
    [
        ("20", None, {}, ("written", "10", "20", "")),
        ("16", None, {}, ("written", "10", "16", "")),
        ("10", None, {}, ("failed", "10", "10", IGNORED.format(10))),
        ("10", None, dict(optional=True), ("untouched", "10", "10", IGNORED.format(10))),
        ("16", None, dict(goal=None), ("failed", "10", "16", IGNORED.format(16))),
        ("24", None, dict(goal=None), ("failed", "10", "24", IGNORED.format(24))),
        ("19", None, dict(goal=None), ("written", "10", "19", "")),  # its stand-in
        ("10", REFUSAL, {}, ("failed", "10", "10", "Invalid argument")),
        ("20", REFUSAL, {}, ("failed", "10", "20", "Invalid argument")),
        ("10", KeyError("bug"), {}, ("failed", "10", "10", "KeyError('bug')")),
        ("10", Absent("left"), {}, ("gone", "10", "10", "left")),
        ("10", Dormant("asleep"), {}, ("gone", "10", "10", "asleep")),
        ("10", Unsupported("no"), {}, ("unsupported", "10", "10", "no")),
        (None, Unsupported("no"), {}, ("unsupported", "10", "10", "no")),
    ],
)
def test_the_outcome_of_one_write(stored, error, fields, expected):
    knob = taking({"20": stored}, error, stand_ins=lambda value: ["19"] if value == "20" else [])
    assert ends(execute([writing(knob, **fields)], False)) == {"a": expected}
    assert knob.written == ["20"]


@pytest.mark.parametrize(
    ("error", "back", "keep_going", "expected"),
    [
        (Unsupported("no"), "10", False, ("unsupported", "10", "10", "no")),
        (Unsupported("no"), "12", False, ("failed", "10", "12", "no")),
        (Unsupported("no"), "09", False, ("failed", "10", "09", "no")),
        (REFUSAL, "10", True, ("failed", "10", "10", "Invalid argument")),
        (REFUSAL, "12", True, ("failed", "10", "12", "Invalid argument")),
    ],
)
def test_the_part_of_a_write_that_was_taken_is_put_back(error, back, keep_going, expected):
    knob = taking({"20": "15", "10": back}, error)
    assert ends(execute([writing(knob)], keep_going)) == {"a": expected}
    assert knob.written == ["20", "10"]


@pytest.mark.parametrize(
    ("second", "effective", "states"),
    [
        ("10", None, ["written", "failed"]),
        ("30", None, ["written", "failed"]),
        ("20", "10", ["written", "failed"]),
        ("20", "20", ["failed", "failed"]),  # With nothing else to blame, the error is of both.
    ],
)
def test_a_failed_batch_is_blamed_on_the_knobs_that_it_has_not_set(second, effective, states):
    a = number(batch="file")
    b = taking({"20": second}, REFUSAL, "b", batch="file", effective=lambda: fresh(effective))
    outcomes = execute([writing(a), writing(b)], False)
    assert [(each.state, each.now) for each in outcomes.values()] == list(
        zip(states, ["20", second])
    )


@pytest.mark.parametrize(
    ("error", "fields", "keep_going", "goes_on"),
    [
        (REFUSAL, {}, False, False),
        (REFUSAL, {}, True, True),
        (REFUSAL, dict(is_owed=True), False, True),
        (Unsupported(), {}, False, True),
        (Absent(), {}, False, True),
    ],
)
def test_only_a_new_failure_stops_the_steps_after_it(error, fields, keep_going, goes_on):
    last = number("b")
    execute([writing(taking({"20": "10"}, error), **fields), writing(last)], keep_going)
    assert last.written == (["20"] if goes_on else [])


@pytest.mark.parametrize(
    ("error", "live", "expected"),
    [
        (Unsupported(), "10", ("failed", "10", "10", "it is unsafe without the change to a")),
        (Unsupported(), "20", ("untouched", "20", "20", "")),
        (Unsupported(), None, ("gone", None, None, "it does not exist now")),
        (Absent(), "10", ("written", "10", "20", "")),
    ],
)
def test_only_a_write_that_is_due_fails_for_want_of_another(error, live, expected):
    steps = [writing(taking({"20": "10"}, error)), writing(number("b", live), needs=("x", "a"))]
    outcomes = execute([*steps, writing(number("c"))], False, reread=True)
    assert (ends(outcomes)["b"], "c" in outcomes) == (expected, expected[0] != "failed")


@pytest.mark.parametrize(
    ("found", "would_move", "written"),
    [("15", True, []), ("05", True, []), ("10", True, ["20"]), ("15", False, ["20"])],
)
def test_a_step_yields_only_to_a_value_that_its_cause_would_have_left(found, would_move, written):
    knob = number("b", found, would_move=lambda *values: would_move and values == ("20", found))
    execute([writing(number()), writing(knob, goal=None, causes=("a",), yields=True)], False)
    assert knob.written == written


def test_an_action_is_written_and_never_read():
    knob = Memory("a", action=True, read=raising(AssertionError()))
    assert ends(execute([Step(knob, None, "3")], False)) == {"a": ("written", None, None, "")}
    assert knob.written == ["3"]


def test_the_way_back_turns_each_step_and_each_need_around():
    a, b, c = step("a"), step("b", needs=("a",)), step("c", needs=("a",), causes=("b",))
    assert executor.reversal([a, b, c, step("new", before=None)]) == [
        Step(b.knob, "new", "old"),
        Step(c.knob, "new", "old", causes=("b",)),
        Step(a.knob, "new", "old", needs=("b", "c")),
    ]
    chain = [a, b, c, step("d", causes=("c",))]
    assert executor.touched_by(chain, ["b"]) == chain[1:]


def test_a_put_back_goes_on_past_a_failure_and_tries_it_only_once():
    knobs = [number("a", "20"), taking({"10": "15"}, id="b")]
    knobs[1].value = "20"
    back = executor.put_back(list(map(writing, knobs)))
    assert [(id, each.state) for id, each in back.items()] == [("b", "failed"), ("a", "written")]
    assert [knob.written for knob in knobs] == [["10"], ["10"]]


@pytest.mark.parametrize(
    ("done", "expected"),
    [
        (outcome("written", "16"), record("20", read_back="16", source="p:2")),
        (outcome("written", own="18"), record(read_back="18", asked=None, source="p:2")),
        (outcome("untouched", "25"), record(read_back="25", asked="25", source="p:2", own="5")),
        (outcome("gone"), record(read_back=None, asked=None, source="p:2", own="5")),
        (
            outcome("unsupported"),
            record("15", goal=goal("20"), source="p:2", own="5", unsupported="why"),
        ),
        (outcome("failed", "10"), record("15", asked=None, own="5")),
        (outcome("failed", "12"), record("15", read_back="12", asked=None, own="5")),
        (outcome("failed", "09"), record("15", read_back="09", asked=None, own="5")),
        (outcome("written", "11", after="10", goal=None), None),  # a stand-in for the original
        (outcome("written", "15", optional=True), record("15", own="5")),
    ],
)
def test_the_record_after_each_outcome(done, expected):
    done = done._replace(step=done.step._replace(source="p:2"))
    found = records.after_execution({"a": record("15", own="5")}, {"a": done})
    assert found == ({"a": expected} if expected else {})


@pytest.mark.parametrize(
    ("cause", "effect", "expected"),
    [
        (outcome("written"), ("untouched", "40", "40"), ("40", "40", ("a",))),
        (outcome("written"), ("untouched", "05", "05"), ("05", "05", ("a",))),
        (outcome("failed", "15"), ("untouched", "40", "40"), ("40", "40", ("a",))),
        (outcome("written"), ("untouched", "10", "10"), ("10", "10", ("a",))),
        (outcome("written"), ("gone", None, None), (None, None, ("a",))),
        (outcome("untouched"), ("untouched", "40", "40"), ("10", "40", ())),
        (outcome("written", "10", after="10", goal=None), ("untouched", "40", "40"), None),
    ],
)
def test_a_side_effect_is_recorded_with_the_cause_that_was_written(cause, effect, expected):
    fields = dict(knob=number("b"), after=None, is_effect=True, causes=("x", "a"))
    outcomes = {"a": cause, "b": outcome(*effect, **fields), "c": outcome("written")}
    kept = records.after_execution({}, outcomes)
    found = kept.get("b")
    assert (found and (found.unmanaged, found.read_back, found.causes)) == expected
    assert "c" in kept


@pytest.mark.parametrize(("now", "is_kept"), [("20", True), ("33", False)])
def test_an_unwanted_knob_is_forgotten_once_someone_elses_value_was_kept(now, is_kept):
    owed, theirs = record(goal=None), outcome("written", now, optional=True)
    found = records.after_execution(
        {"a": owed}, {"new": theirs, "a": theirs, "c": outcome("written")}
    )
    assert list(found) == (["a", "c"] if is_kept else ["c"])


def test_a_side_effect_is_forgotten_with_its_cause():
    effect = Record("b", "10", "40", "40", causes=("a", "gone"))
    assert records.after_execution({"b": effect}, {}) == {}
    kept = records.after_execution({"a": record(), "b": effect}, {})
    assert kept == {"a": record(), "b": effect._replace(causes=("a",))}


@pytest.mark.parametrize(
    ("value", "text"), [(None, "-"), ("", '""'), ("a", "A"), ("z", "Z"), (UNSET, UNSET)]
)
def test_how_a_value_is_shown(value, text):
    knob = number()
    knob.kind.show = str.upper
    assert describe.shown(knob, fresh(value)) == text


@pytest.mark.parametrize(
    ("value", "text"), [(None, "leave alone"), ("", '""'), (">5", "at least 5"), ("5", "5")]
)
def test_how_a_goal_is_shown(value, text):
    assert describe.shown_goal(number(), goal(value)) == text


@pytest.mark.parametrize("value", ["19", "20", "21"])
def test_an_override_is_redundant_only_with_the_layers_very_goal(value):
    said = describe.masking(override(value), Want(number(), goal("20"), Source("p", 1)))
    same = "now redundant: p:1 says the same"
    assert said == (same if value == "20" else "masks p:1, which says 20")


@pytest.mark.parametrize(
    ("default", "had", "kind"),
    [
        ("change", "19", "change"),
        ("change", "20", "repair"),
        ("change", "21", "change"),
        ("temporary", "19", "temporary"),
        ("temporary", "20", "repair"),
        ("undo", "20", "undo"),
        ("repair", "19", "automatic"),
    ],
)
def test_a_write_for_the_same_goal_is_a_repair_unless_it_is_an_undo(default, had, kind):
    (found,) = reporting.planned([writing(number())], {"a": record(had)}, fresh(default))
    assert found.kind == kind


def test_a_planned_change_has_what_was_in_force_its_notes_and_its_layer():
    knob = number(remark="{} is much".format, lag="a reboot")
    steps = [
        writing(knob, source="p:1", effective="5", hard_to_undo="hard"),
        writing(number("b"), None, is_effect=True, causes=("a", "c")),
        writing(number("c"), goal=None),
    ]
    wants = dict.fromkeys("ac", Want(knob, None, Source("p"), layer="db"))
    assert reporting.planned(steps, {}, "change", wants) == [
        change("a", "5", state="planned", note="hard; 20 is much; a reboot", layer="db")._replace(
            hard_to_undo=True, side_effects=(SideEffect("b", "b", "10", None),)
        ),
        Change("c", "c", "10", "20", "", "10", "20"),
    ]


@pytest.mark.parametrize(
    ("done", "expected"),
    [
        (outcome("written"), change()),
        (outcome("written", None), change()),
        (outcome("untouched", "25"), change(after="25")),
        (outcome("written", "16"), change(after="16", asked="20", note="the kernel rounded 20")),
        (outcome("written", "25"), change(after="25", asked="20", note="the kernel took 20 as 25")),
        (outcome("written", "05"), change(after="05", asked="20", note="the kernel took 20 as 5")),
        (
            outcome("written", "10"),
            change(after="10", asked="20", note="the kernel took 20 as 10"),
        ),
        (outcome("failed"), change(state="failed", note="why")),
        (outcome("gone"), change(state="skipped", note="why")),
        (outcome("unsupported"), change(state="skipped", note="why")),
    ],
)
def test_an_executed_change_says_what_came_of_it_and_what_else_moved(done, expected):
    done.step.knob.roundings = lambda value: ["16"] if value == "20" else []
    moved = {"up": "11", "down": "09", "same": "10"}
    effects = tuple(SideEffect(id, id, "10", None) for id in (*moved, "unreached"))
    outcomes = {"a": done, **{id: outcome("untouched", now) for id, now in moved.items()}}
    planned = [change(state="planned", side_effects=effects), change("unreached")]
    effects = (SideEffect("up", "up", "10", "11"), SideEffect("down", "down", "10", "09"))
    expected = expected._replace(side_effects=effects, after_text=expected.after.lstrip("0"))
    assert reporting.executed(planned, outcomes) == [expected]


def test_only_failed_outcomes_are_failures():
    outcomes = {state: outcome(state, source="p:1") for state in STATES}
    assert reporting.failures(outcomes) == [
        Failure("failed", "a", "could not set it to 20: why", "p:1")
    ]
    assert executor.attempted(outcomes) == ["written", "failed"]


def test_a_write_that_takes_only_the_kernels_own_spelling_is_no_surprise():
    knob = number()
    knob.kind.is_near = lambda *values: values == ("20", "020")
    (found,) = reporting.executed(
        [change(state="planned")], {"a": outcome("written", "020", knob=knob)}
    )
    assert found == change(after="020")._replace(after_text="20")


@pytest.mark.parametrize(("stored", "state"), [("16", "written"), ("17", "failed")])
def test_an_exact_knob_may_read_only_what_the_kernel_is_known_to_make_of_a_value(stored, state):
    knob = taking({"20": stored}, is_exact=True, roundings=lambda asked: ["16"] * (asked == "20"))
    assert execute([writing(knob)], False)["a"].state == state
