"""Whole plans: the steps, the records and the skipped settings for each kind of knob."""

import pytest

from tests.engine.knobs import fresh, goal, number, raising, want
from tests.journal.rows import record
from tuneprof.engine import planner, readings
from tuneprof.engine.planner import Scope, SkippedSetting
from tuneprof.engine.steps import Step
from tuneprof.journal.state import Failure, Record
from tuneprof.plugin import UNSET, Absent, Dormant, Guard, Harm, Objection, Unsupported


def plan(wants=(), records=(), others=(), **scope):
    knobs = {knob.id: knob for knob in (*others, *(each.knob for each in wants))}
    by_id, known = {each.knob.id: each for each in wants}, {each.name: each for each in records}
    return planner.plan(by_id, known, readings.read, lambda id, _: knobs[id], Scope(**scope))


def moves(found):
    return [(step.knob.id, step.after) for step in found.steps]


def skips(found):
    return [(skip.knob.id, skip.status, skip.why) for skip in found.skipped]


def capped(value="10", id="a", **traits):
    """A knob whose guard refuses more than 50."""
    knob = number(id, value, **traits)

    def judge(values):
        return Harm("it hurts", "try 50") if int(values[0] or 0) > 50 else None

    knob.guards = lambda: [Guard("cap", [knob], judge)]
    return knob


@pytest.mark.parametrize(
    ("traits", "value", "original"),
    [
        ({}, "10", "10"),
        ({}, None, None),
        (dict(persistent=True), "10", UNSET),
        (dict(persistent=True), None, UNSET),
    ],
)
def test_a_new_record_starts_from_the_value_found_or_from_no_file(traits, value, original):
    expected = Record("a", original, original, value, **traits)
    assert planner.new_record(number(**traits), value) == expected


@pytest.mark.parametrize(
    ("known", "live", "is_foreign"),
    [
        (record(), "20", False),
        (record(), "19", True),
        (record(), "21", True),
        (record(), None, False),
        (record(read_back=None), "19", False),
        (None, "19", False),
    ],
)
def test_any_other_value_than_was_read_back_is_someone_elses(known, live, is_foreign):
    assert readings.is_foreign(number(), known, fresh(live)) is is_foreign
    assert not readings.is_foreign(number(moves_by_itself=lambda *_: True), known, live)


@pytest.mark.parametrize(
    ("original", "unmanaged", "target"),
    [
        ("40", "35", "35"),
        ("40", "25", "40"),
        ("10", "25", "30"),
        ("40", None, "40"),
        (None, "25", "30"),
    ],
)
def test_a_bound_rests_on_a_side_effect_that_meets_it_and_else_on_the_original(
    original, unmanaged, target
):
    known = record(original=original, unmanaged=unmanaged)
    assert planner.target_for(number(), goal(">30"), known, "20") == target


@pytest.mark.parametrize(
    ("traits", "before", "fields"),
    [
        ({}, "10", {}),
        (dict(effective=lambda: "5"), "10", dict(effective="5")),
        (dict(hard_to_undo="{} to {}".format), "10", dict(hard_to_undo="10 to 20")),
        (dict(is_final="20".__eq__), "10", dict(hard_to_undo="it cannot be undone until reboot")),
        (dict(action=True), None, dict(hard_to_undo="an action: it cannot be read back or undone")),
    ],
)
def test_a_step_says_what_was_in_force_and_why_it_is_hard_to_undo(traits, before, fields):
    knob = number(**traits)
    found = plan([want(knob)])
    assert found.steps == [Step(knob, before, "20", goal("20"), "p:1", **fields)]
    assert (found.records, found.skipped, found.in_place) == ({}, [], 0)


@pytest.mark.parametrize(
    ("traits", "fields", "status", "why", "live"),
    [
        ({}, dict(status="dormant", why="asleep"), "unsupported", "asleep", "10"),
        ({}, dict(status="unknown", why="not run"), "unknown", "not run", "10"),
        (dict(read=raising(Absent("gone"))), {}, "unmatched", "gone", None),
        (dict(read=raising(OSError(5, "bad"))), {}, "error", "cannot read it: bad", None),
        (dict(effective=raising(Unsupported("none"))), {}, "unsupported", "none", "10"),
        (dict(is_check=True, drift_note=lambda: "by hand"), {}, "drift", "by hand", "10"),
    ],
)
def test_a_want_that_cannot_be_written_is_skipped_with_the_reason(
    traits, fields, status, why, live
):
    knob = number(**traits)
    found = plan([want(knob, **fields)])
    assert found.skipped == [SkippedSetting(knob, status, why, goal("20"), live, "p:1")]
    assert (found.steps, found.records, found.in_place) == ([], {}, 0)
    blocks = status in ("unknown", "error")
    assert found.blocked() == ([Failure("a", "a", why, "p:1")] if blocks else [])


def test_a_check_that_holds_is_neither_written_nor_recorded():
    assert plan([want(number(is_check=True), "10")])[:4] == ([], {}, [], 0)


@pytest.mark.parametrize(("had", "runs"), [("19", True), ("20", False), ("21", True)])
def test_an_action_runs_for_any_other_goal_than_its_last(had, runs):
    assert bool(plan([want(number(action=True))], [record(had)]).steps) is runs


@pytest.mark.parametrize(
    ("value", "still", "is_tried"),
    [("20", True, False), ("20", False, True), ("19", True, True), ("21", True, True)],
)
def test_a_refusal_is_forgotten_once_the_write_is_tried_again(value, still, is_tried):
    knob = number(refuses_every_value=lambda why: False, still_refuses=lambda why: still)
    found = plan([want(knob, value)], [record(read_back="10", asked=None, unsupported="no")])
    assert found.records == {
        "a": record(read_back="10", asked=None, unsupported="" if is_tried else "no")
    }
    expected = ([("a", value)], []) if is_tried else ([], [("a", "unsupported", "no")])
    assert (moves(found), skips(found)) == expected


@pytest.mark.parametrize(
    ("wanted", "earlier", "traits", "after", "own"),
    [
        (">30", "40", {}, "40", "30"),
        ("<8", "5", {}, "5", "8"),
        (">30", "30", {}, "30", None),
        (">30", "25", {}, "30", None),
        ("30", "30", {}, "30", None),
        (">30", "40", dict(companion=True), "30", None),
    ],
)
def test_an_undo_returns_to_the_earlier_value_if_that_meets_the_bound(
    wanted, earlier, traits, after, own
):
    knob = number("a", "20", **traits)
    found = plan([want(knob, wanted)], [record()], earlier={"a": fresh(earlier)})
    assert found.steps == [Step(knob, "20", after, goal(wanted), "p:1", own=own)]


@pytest.mark.parametrize(
    ("had", "wanted", "is_written"),
    [
        (">50", ">50", False),
        ("55", ">55", False),
        ("55", ">54", True),
        (">50", ">49", True),
        (">50", ">51", True),
        ("55", "<60", True),
    ],
)
def test_a_rounded_value_stays_if_its_goal_or_its_write_is_the_same(had, wanted, is_written):
    rounded = record(had, read_back="52", asked="55")
    assert bool(plan([want(number("a", "52"), wanted)], [rounded]).steps) is is_written


@pytest.mark.parametrize(
    ("live", "wanted", "known", "expected"),
    [
        ("30", "30", record(), record("30", own="20")),
        ("15", "15", record(), record("15", own="20")),
        ("30", "30", record(own="18"), record("30", own="18")),
        ("20", "20", record(">20", read_back="20", asked=None), record()),
        ("30", ">25", record(), record(goal=goal(">25"))),
        ("30", "<35", record(), record(goal=goal("<35"))),
        ("20", "20", record(source="p:0"), record()),
        ("20", "20", record(source="p:9"), record()),
    ],
)
def test_a_value_that_is_in_place_is_recorded_with_its_new_line(live, wanted, known, expected):
    found = plan([want(number("a", live), wanted)], [known])
    assert found[:4] == ([], {"a": expected}, [], 1)


@pytest.mark.parametrize(
    ("known", "is_refused"),
    [
        (record(), True),
        (record("95"), True),
        (record("90", read_back="20"), False),  # It was allowed before.
        (record(original="90"), False),
        (record(original=None), False),
        (record("20", read_back="90"), False),
    ],
)
def test_taking_over_someones_ruinous_value_is_judged_like_a_write(known, is_refused):
    found = plan([want(capped("90"), "90"), want(number("b"), "10")], [known])
    refusal = ("a", "refused", "at 90, it hurts; try 50 (--force goes ahead)")
    assert (skips(found), found.in_place) == (([refusal], 1) if is_refused else ([], 2))
    assert (found.steps, found.records["a"] == known) == ([], is_refused)


@pytest.mark.parametrize(
    ("scope", "is_forced"),
    [
        (dict(overrules=True), True),
        (dict(forced={"a": goal("90")}), True),
        (dict(forced={"a": goal("89")}), False),
        (dict(forced={"a": goal("91")}), False),
    ],
)
def test_a_forced_goal_is_noted_and_only_this_commands_force_is_reported(scope, is_forced):
    found = plan([want(capped(), "90")], **scope)
    assert moves(found) == ([("a", "90")] if is_forced else [])
    assert found.forced == ({"a": goal("90")} if is_forced else {})
    overruled = Failure("a", "a", "at 90, it hurts; try 50", "p:1")
    assert found.overruled == ([overruled] if "overrules" in scope else [])


def test_a_step_is_told_which_others_make_it_safe():
    a, b = number("a", "10"), number("b", "40")
    guard = Guard("sum", [a, b], lambda values: Harm("") if sum(map(int, values)) > 50 else None)
    a.guards = b.guards = lambda: [guard]
    found = plan([want(a, "40"), want(b, "10")])
    assert [(step.knob, step.needs) for step in found.steps] == [(b, ()), (a, ("b",))]


@pytest.mark.parametrize(
    ("objection", "is_for_later", "expected"),
    [
        (Objection("no"), True, [("a", "refused", "no")]),
        (Objection("no", stops_all=False), False, [("a", "dormant", "no")]),
        (Objection("no", is_for_now=True), False, [("a", "refused", "no")]),
        (Objection("no", is_for_now=True), True, []),
    ],
)
def test_an_objection_is_given_all_that_the_plan_ends_with(objection, is_for_later, expected):
    asked = []
    knob = number(objection=lambda *given: asked.append(given) or objection)
    wants = [want(knob), want(number("kept", "20"))]
    records = [record(name="idle", goal=None), record(name="away", read_back=None)]
    others = number("idle"), number("away")
    found = plan(wants, records, others, only=["a", "kept"], is_for_later=is_for_later)
    assert (skips(found), asked) == (expected, [("10", "20", {"a": "20", "kept": "20"})])


@pytest.mark.parametrize(("had", "status"), [(goal("20"), "refused"), (None, "dormant")])
def test_an_undo_that_was_owed_already_blocks_no_other_command(had, status):
    knob = number("a", "20", objection=lambda *_: Objection("in use"))
    found = plan([], [record(goal=had)], [knob])
    assert found.skipped == [SkippedSetting(knob, status, "in use", goal("10"), "20", "original")]


RELEASED = record(goal=None, asked=None, source="")
BACK = RELEASED._replace(read_back="10")


@pytest.mark.parametrize(
    ("traits", "known", "after", "skip", "kept"),
    [
        (dict(value="20"), record(), "10", None, RELEASED),
        (dict(value="10"), record(), None, None, BACK),
        (
            dict(value="20"),
            record(unmanaged=None),
            None,
            None,
            BACK._replace(unmanaged=None, read_back=None),
        ),
        (dict(read=raising(Absent())), record(), None, None, BACK),
        (dict(read=raising(Dormant())), record(), None, "dormant", RELEASED),
        (
            dict(read=raising(OSError())),
            record("05"),
            None,
            "dormant",
            BACK._replace(read_back="05"),
        ),
        (dict(read=raising(Dormant())), record("10"), None, None, BACK),
        (dict(value="20", effective=raising(Dormant())), record(), "10", None, RELEASED),
        (dict(value="20", is_final=bool), record(), None, "final", None),
        (dict(value="19", is_final=bool), record(), None, "foreign", None),
        (dict(value="21", is_final=bool), record(), None, "foreign", None),
        (
            dict(value="20"),
            RELEASED._replace(causes=("x",)),
            None,
            None,
            RELEASED._replace(causes=("x",)),
        ),
        (dict(value="20"), record(causes=("x",)), "10", None, RELEASED._replace(causes=("x",))),
    ],
)
def test_what_becomes_of_a_knob_that_is_no_longer_wanted(traits, known, after, skip, kept):
    found = plan([], [known], [number(**traits)])
    assert moves(found) == ([("a", after)] if after else [])
    assert [(each.status, each.wanted) for each in found.skipped] == [(skip, goal("10"))] * bool(
        skip
    )
    assert found.records == ({"a": kept} if kept else {})


@pytest.mark.parametrize(
    ("fields", "is_released"),
    [
        (dict(value=None), True),
        (dict(status="unsupported"), True),
        (dict(status="unmatched"), True),
        (dict(status="error"), False),
        (dict(status="dormant"), False),
    ],
)
def test_a_line_that_now_means_nothing_gives_the_original_back(fields, is_released):
    knob = number("a", "20")
    steps = [Step(knob, "20", "10", None, "p:1")] if is_released else []
    assert plan([want(knob, **fields)], [record()]).steps == steps


def test_a_scope_covers_what_it_names_and_companions_but_not_what_it_leaves_out():
    wants = [want(number(id, companion=id in "cd")) for id in "abcde"]
    found = plan(wants, [record(name="f")], [number("f", "20")], only="ae", without="de")
    assert moves(found) == [("a", "20"), ("c", "20")]


@pytest.mark.parametrize(
    ("tied", "had", "joins"),
    [
        ({}, "20", False),
        ({}, "19", True),
        ({}, "21", True),
        ({}, None, True),
        (dict(status="unsupported"), "20", True),
        (dict(status="unsupported"), None, False),
        (dict(status="error"), "20", False),
    ],
)
def test_a_tied_knob_is_planned_too_if_its_goal_has_changed(tied, had, joins):
    wants = [want(number(tied_to=["b"])), want(number("b"), **tied)]
    found = plan(wants, [record(had, "b")] if had else [], only={"a", "unknown"})
    assert found.scope.only == {"a", "unknown", *(["b"] if joins else [])}


@pytest.mark.parametrize(
    ("parent", "born", "fields", "inherited"),
    [
        (record(), "20", dict(value="30"), dict(goal=goal("30"), source="p:1")),
        (record("05"), "05", dict(value=None), {}),
        (record(), "20", dict(status="error"), {}),
        (record(), "19", {}, None),
        (record(), "21", {}, None),
        (record("10"), "10", {}, None),
        (record(goal=None), "20", {}, None),
    ],
)
def test_a_device_that_is_born_with_the_tuned_value_has_its_parents_original(
    parent, born, fields, inherited
):
    heir = number("b", born)
    found = plan([want(heir, **fields)], [parent], [number(heirs=lambda: [heir])], only=())
    expected = Record("b", "10", born, born, causes=("a",), **inherited or {})
    assert found.records.get("b") == (None if inherited is None else expected)


@pytest.mark.parametrize(
    ("known", "expected"),
    [([], Record("b", "10", "10", "10")), ([record("15", "b")], record("15", "b"))],
)
def test_a_knob_that_another_write_sets_gets_its_goal_and_no_step(known, expected):
    found = plan([want(number()), want(number("b", implied_by="a"), "30", 2)], known)
    assert moves(found) == [("a", "20")]
    assert found.records == {"b": expected._replace(goal=goal("30"), source="p:2")}


@pytest.mark.parametrize(
    ("traits", "fields", "is_woken"),
    [
        (dict(device="cpu1", read=raising(Dormant("off"))), {}, True),
        (dict(devices=["cpu1"]), dict(status="dormant", why="off"), True),
        (dict(device="cpu2", read=raising(Dormant("off"))), {}, False),
        (dict(device="cpu1", read=raising(Unsupported("off"))), {}, False),
    ],
)
def test_a_dormant_setting_is_pending_if_a_step_wakes_its_device(traits, fields, is_woken):
    found = plan([want(number("b", **traits), **fields), want(number(wakes=lambda *_: ["cpu1"]))])
    woken = ("b", "pending", "it is set once a has brought it back")
    assert skips(found) == [woken if is_woken else ("b", "unsupported", "off")]


def disturbed(effect, wanted=None, known=None, cause="20", cause_record=None, traits=None, **scope):
    """The step that `effect` gets when knob `a` is written. With no `cause`, `a` goes back."""
    knob = number("a", "10" if cause_record is None else "15", disturbs=lambda _: [knob, effect])
    vars(knob).update(traits or {})
    wants = [want(knob, cause), *([want(effect, wanted, 2)] if wanted else [])]
    found = plan(wants, filter(None, [cause_record, known]), [effect], **scope)
    assert found.steps[0].causes == ()
    return found.steps[1] if found.steps[1:] else None


TUNED = record("15")
MOVED = Record("b", "10", "40", "40", causes=("a",))  # by the write of `a`


@pytest.mark.parametrize(
    ("live", "known", "cause", "expected"),
    [
        ("10", None, "20", dict(after=None)),
        (None, None, "20", None),
        ("40", MOVED, "20", dict(after=None)),
        ("40", MOVED, "05", dict(after=None)),
        ("40", MOVED, "10", dict(after="10")),
        ("40", MOVED, None, dict(after="10")),
        ("41", MOVED, None, dict(after="41", optional=True)),
        ("41", record(name="b"), "20", dict(after="41", optional=True)),
    ],
)
def test_a_side_effect_stands_until_its_cause_is_back_but_never_over_someones_value(
    live, known, cause, expected
):
    knob = number("b", live)
    step = expected and Step(knob, live, is_effect=True, causes=("a",), **expected)
    assert disturbed(knob, None, known, cause, TUNED) == step


@pytest.mark.parametrize(("cause", "after"), [(None, "33"), ("20", None)])
def test_a_file_that_goes_keeps_what_was_set_since_its_boot(cause, after):
    step = disturbed(number("b", "33"), None, None, cause, TUNED, dict(persistent=True))
    assert (step.after, step.optional) == (after, bool(after))


@pytest.mark.parametrize(
    ("wanted", "cause", "after", "yields"),
    [
        ("40", "20", "40", False),
        (">30", "20", "40", True),
        ("<50", "20", "40", True),
        (">30", None, "30", False),
    ],
)
def test_a_wanted_knob_that_is_in_place_is_set_again_after_its_cause(wanted, cause, after, yields):
    knob, known = number("b", "40"), MOVED._replace(goal=goal(wanted), source="p:2")
    step = Step(knob, "40", after, goal(wanted), "p:2", True, ("a",), yields)
    assert disturbed(knob, wanted, known, cause, TUNED) == step


@pytest.mark.parametrize(
    ("wanted", "cause", "after", "yields"),
    [
        ("50", "20", "50", False),
        (">35", "20", "40", True),
        ("<45", "20", "40", True),
        (">35", None, "35", True),
        (None, "20", "40", True),
        (None, None, "10", False),
    ],
)
def test_a_knob_with_a_step_of_its_own_takes_it_after_its_cause(wanted, cause, after, yields):
    knob, known = number("b", "70"), MOVED._replace(goal=goal("70"), read_back="70")
    source = "p:2" if wanted else "original"
    step = Step(knob, "70", after, goal(wanted), source, False, ("a",), yields)
    assert disturbed(knob, wanted, known, cause, TUNED) == step


def test_an_earlier_value_that_an_undo_brings_back_outlasts_a_side_effect():
    step = disturbed(number("b", "20"), ">30", record(name="b"), earlier={"b": "45"})
    assert (step.after, step.own) == ("45", "30")


@pytest.mark.parametrize(
    ("other", "after"),
    [
        (None, "10"),
        (record(name="c"), None),
        (record("05", "c"), None),
        (record("10", "c"), "10"),
        (record(name="c", goal=None), "10"),
    ],
)
def test_a_side_effect_of_two_causes_goes_only_when_both_are_back(other, after):
    cause, effect = (
        number("a", "15"),
        number("b", "40"),
    )  # The journal knows that one moved the other.
    records = filter(None, [TUNED, MOVED._replace(causes=("a", "c")), other])
    found = plan([], records, [cause, effect, number("c")], only=["a"])
    assert moves(found) == [("a", "10"), ("b", after)]


@pytest.mark.parametrize(
    ("error", "fields", "value", "expected"),
    [
        (Unsupported, {}, "30", ([("a", "20"), ("b", "30")], [])),
        (Unsupported, {}, "90", ([("a", "20")], ["refused"])),
        (Unsupported, dict(status="error"), "30", ([("a", "20")], ["error"])),
        (Absent, {}, "30", ([("a", "20")], ["unmatched"])),
        (Dormant, {}, "30", ([("a", "20")], ["unsupported"])),
    ],
)
def test_a_knob_that_a_write_may_create_is_planned_and_judged(error, fields, value, expected):
    new = capped(id="b", read=raising(error()))
    found = plan([want(number(disturbs=lambda _: [new])), want(new, value, **fields)])
    assert (moves(found), [skip.status for skip in found.skipped]) == expected


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        (None, [("b", ("a", "x"))]),
        ("10", [("b", ("a", "x")), ("c", ("b",))]),
        ("30", [("b", ("a", "x")), ("c", ("b",))]),
    ],
)
def test_only_a_side_effect_that_is_written_disturbs_others_in_turn(middle, expected):
    b = number("b", disturbs=lambda after: [number("c")] if after else [])
    causes = [want(number(id, disturbs=lambda _: [b])) for id in "ax"]
    found = plan([*causes, want(b, middle)])
    assert [(step.knob.id, step.causes) for step in found.steps[2:]] == expected


@pytest.mark.parametrize(("value", "after"), [("90", None), ("30", "30")])
def test_a_side_effect_has_no_harm_of_its_own_but_a_write_after_it_has(value, after):
    effect = capped("60", "b")
    found = plan([want(number(disturbs=lambda _: [effect])), want(effect, value)])
    assert moves(found) == [("a", "20"), ("b", after)]


@pytest.mark.parametrize(("left", "after", "optional"), [("15", "41", True), ("20", None, False)])
def test_a_side_effect_of_someone_elses_write_goes_when_that_is_mended(left, after, optional):
    step = disturbed(number("b", "41"), None, MOVED, "20", record(left))
    assert (step.after, step.optional) == (after, optional)
