import pytest

from tests.engine.knobs import Memory, fresh, step
from tuneprof.engine import describe, reporting
from tuneprof.engine.executor import FAILED, GONE, UNSUPPORTED, UNTOUCHED, WRITTEN, Outcome
from tuneprof.errors import Source
from tuneprof.journal.history import ACTION, AUTOMATIC, CHANGE, ONE_WAY, REPAIR, UNDO
from tuneprof.journal.state import Override, Record
from tuneprof.plugin import Want
from tuneprof.values import EXACTLY, Goal


def goal(value):
    return value and Goal(EXACTLY, value)


@pytest.mark.parametrize(
    ("traits", "recorded", "default", "kind"),
    [
        ({}, None, CHANGE, CHANGE),
        ({}, "a", CHANGE, CHANGE),
        ({}, "z", CHANGE, CHANGE),
        ({}, "new", CHANGE, REPAIR),
        ({}, "new", UNDO, UNDO),
        ({}, "new", REPAIR, REPAIR),
        ({}, None, REPAIR, AUTOMATIC),
        ({}, None, UNDO, UNDO),
        ({"companion": True}, "new", CHANGE, AUTOMATIC),
        ({"action": True}, None, CHANGE, ACTION),
        ({"is_final": lambda value: value == "new"}, None, CHANGE, ONE_WAY),
    ],
)
def test_the_kind_of_a_change(traits, recorded, default, kind):
    records = {"a": Record("a", "old", "old", "old", goal(recorded))} if recorded else {}
    steps = [step("a", traits=traits, goal=goal("new"))]
    assert [each.kind for each in reporting.planned(steps, records, fresh(default))] == [kind]


def test_a_chain_of_side_effects_belongs_to_the_first_cause_and_shows_only_what_moved():
    steps = [step("a"), step("b")]
    for id, causes in (("c", "ab"), ("d", "c"), ("e", "a"), ("f", "a")):
        steps.append(step(id, after=None, is_effect=True, causes=tuple(causes)))
    changes = reporting.planned(steps, {}, CHANGE)
    assert ["".join(e.setting for e in each.side_effects) for each in changes] == ["cdef", ""]
    now = {"a": "new", "c": "less", "d": "risen", "e": "old"}
    outcomes = {
        s.knob.id: Outcome(s, WRITTEN, "old", fresh(now[s.knob.id]))
        for s in steps
        if s.knob.id in now
    }
    (change,) = reporting.executed(changes, outcomes)
    assert [(e.setting, e.after) for e in change.side_effects] == [("c", "less"), ("d", "risen")]


@pytest.mark.parametrize(
    ("state", "now", "expected"),
    [
        (WRITTEN, "new", ("applied", "new", None, "")),
        (WRITTEN, None, ("applied", "new", None, "")),
        (WRITTEN, "near", ("applied", "near", "new", "the kernel rounded new")),
        (WRITTEN, "other", ("applied", "other", "new", "the kernel took new as other")),
        (WRITTEN, "old", ("applied", "old", "new", "the kernel took new as old")),
        (UNTOUCHED, "other", ("applied", "other", None, "")),
        (FAILED, "old", ("failed", "new", None, "why")),
        (GONE, None, ("skipped", "new", None, "why")),
        (UNSUPPORTED, "old", ("skipped", "new", None, "why")),
    ],
)
def test_a_change_says_what_the_kernel_made_of_it(state, now, expected):
    write = step("a", traits={"roundings": lambda asked: ["near"]})
    outcomes = {"a": Outcome(write, fresh(state), "old", fresh(now), "why")}
    (change,) = reporting.executed(reporting.planned([write], {}, CHANGE), outcomes)
    assert (change.state, change.after, change.asked, change.note) == expected
    assert bool(reporting.failures(outcomes)) == (state == FAILED)


@pytest.mark.parametrize(
    ("state", "kind", "stuck", "expected"),
    [
        ("applied", CHANGE, "", "reverted"),
        ("applied", CHANGE, "a", "stuck"),
        ("applied", ACTION, "", "stuck"),
        ("failed", ACTION, "", "failed"),
        ("skipped", CHANGE, "", "skipped"),
    ],
)
def test_after_a_put_back_only_what_went_back_is_called_reverted(state, kind, stuck, expected):
    (change,) = reporting.planned([step("a")], {}, CHANGE)
    changes = [change._replace(state=fresh(state), kind=fresh(kind))]
    assert [each.state for each in reporting.reverted(changes, dict.fromkeys(stuck))] == [expected]


@pytest.mark.parametrize(
    ("override", "layer", "text"),
    [
        ("m", None, ""),
        (None, None, "now redundant: no layer sets it"),
        ("m", "m", "now redundant: p:1 says the same"),
        ("m", "a", "masks p:1, which says a"),
        ("m", "z", "masks p:1, which says z"),
        (None, "z", "masks p:1, which says z"),
    ],
)
def test_what_an_override_masks(override, layer, text):
    layered = Want(Memory("a"), goal(layer), Source("p", 1))
    assert describe.masking(Override("a", goal(override), "set"), layered) == text
