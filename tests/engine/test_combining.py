"""How the layers' wants for one setting become one."""

import pytest

from tests.engine.knobs import fresh, goal, number, raising
from tuneprof.engine.combining import conflicts, winners
from tuneprof.errors import Problem, Source
from tuneprof.plugin import Combination, Unsupported, Want
from tuneprof.plugin.wants import Inherited
from tuneprof.values import Vector

KNOB = number()
LAYERS = "web", "db", "zone"  # lowest first


def line(place, value, file=None, at=1, file_place=0, knob=KNOB, **fields):
    layer = fresh(LAYERS[place])
    rank = (place, 0, file_place, True, at)
    return Want(knob, goal(value), Source(file or layer, at), rank, layer=layer, **fields)


def shared(value, place=1, is_dropped=False, is_asked_for=False, file_place=1, **fields):
    """Line 5 of a file that the lowest layer has loaded too."""
    inherited = Inherited("web", (0, 0, file_place), is_dropped, is_asked_for)
    return line(place, value, "common", 5, inherited=inherited, **fields)


def outcome(*wants, untuned="40"):
    """The goal, the layer that it is from, the rule, and the layers whose wants it breaks."""
    if not (won := winners(wants, lambda knob: untuned).get("a")):
        return None
    rule, _, broken = won.combination or (None, (), ())
    return (str(won.goal), won.layer, rule, *(want.layer for want in broken))


@pytest.mark.parametrize("places", [(1, 2, 3), (3, 2, 1), (1, 3, 2), (3, 3, 3)])
@pytest.mark.parametrize("below", [[], [line(0, "7")]])
def test_within_a_layer_the_highest_rank_wins_and_then_the_last(below, places):
    lines = [line(1, f">{index}", at=at) for index, at in enumerate(places)]
    best = lines[2 if places == (3, 3, 3) else places.index(3)]
    other = line(1, "1", knob=number("b"))
    won = winners([*below, *lines, other])
    assert won["b"] == other
    assert (won["a"].combination.parts[-1] if below else won["a"]) == best


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        ("20", "20", ("20", "db", None)),
        ("20", "30", ("30", "db", "later-wins")),
        ("30", "20", ("20", "db", "later-wins")),
        (">20", "30", ("30", "db", "later-wins")),
        (">30", "30", ("30", "db", "later-wins")),
        (">30", "20", ("20", "db", "later-wins", "web")),
        ("<20", "30", ("30", "db", "later-wins", "web")),
        (">20", ">30", (">30", "db", "stricter-bound")),
        (">30", ">20", (">30", "web", "stricter-bound")),
        ("<20", "<30", ("<20", "web", "stricter-bound")),
        ("<30", "<20", ("<20", "db", "stricter-bound")),
        ("30", ">20", ("30", "web", "bound-on-value")),
        ("20", ">30", ("30", "db", "bound-on-value")),
        ("30", "<20", ("20", "db", "bound-on-value")),
        (">20", "<50", ("40", "db", "both-bounds")),
        (">20", "<30", ("30", "db", "both-bounds")),
        ("<60", ">50", ("50", "db", "both-bounds")),
        (">50", "<60", ("50", "db", "both-bounds")),
        (">30", "<20", ("<20", "db", "later-wins", "web")),
        ("<20", ">30", (">30", "db", "later-wins", "web")),
        (None, ">30", (">30", "db", "later-wins")),
        (">30", None, ("None", "db", "later-wins")),
    ],
)
def test_a_later_value_wins_and_bounds_combine(earlier, later, expected):
    assert outcome(line(0, earlier), line(1, later)) == expected


def test_three_layers_combine_lowest_first_whatever_the_order_of_their_wants():
    wants = line(2, ">25"), line(0, "50"), line(1, "<20")
    assert outcome(*wants) == ("25", "zone", "bound-on-value", "db")


@pytest.mark.parametrize("place", [0, 1])
def test_a_want_that_cannot_be_tried_neither_combines_nor_conflicts(place):
    wants = [line(0, ">30"), line(1, ">20")]
    wants[place] = wants[place]._replace(status="unsupported")
    assert outcome(*wants) == (">20", "db", "later-wins")


@pytest.mark.parametrize(("reason", "broken"), [("vendor: a manual", ("web",)), ("ours", ())])
def test_of_plain_values_only_a_vendors_can_be_broken(reason, broken):
    found = outcome(line(0, "20", reason=reason), line(1, "30"))
    assert found == ("30", "db", "later-wins", *broken)


@pytest.mark.parametrize("error", [Unsupported("none"), OSError()])
def test_between_two_bounds_an_unreadable_setting_is_held_at_the_first(error):
    assert winners([line(0, ">20"), line(1, "<50")], raising(error))["a"].goal == goal("20")


@pytest.mark.parametrize(
    ("earlier", "later", "value"),
    [("5", ">1 9", "5 9 3"), ("5 6", ">7 1", "7 6"), ("5 6", ">7", "7 6")],
)
def test_the_fields_that_a_value_leaves_to_a_later_bound_are_the_hosts(earlier, later, value):
    knob = number(kind=Vector(3))
    wants = line(0, earlier, knob=knob), line(1, later, knob=knob)
    assert outcome(*wants, untuned="1 2 3") == (value, "db", "bound-on-value")


@pytest.mark.parametrize("rule", ["joined", "sum", "both-bounds"])
def test_only_a_want_that_its_plugin_has_joined_stands_as_it_is(rule):
    joined = line(1, "20", combination=Combination(fresh(rule), ()))
    expected = ("joined",) if rule == "joined" else ("later-wins", "web")
    assert outcome(line(0, ">30"), joined) == ("20", "db", *expected)


ORIGINAL = line(0, "20", "common", 5, 1)


@pytest.mark.parametrize(
    ("wants", "expected"),
    [
        # Both have the line, so it keeps the earlier layer's place.
        ([ORIGINAL, shared("20")], ("20", "web", None)),
        ([ORIGINAL, line(1, "30"), shared("20", 2)], ("30", "db", "later-wins")),
        ([line(1, "30"), shared("20", 2)], ("30", "db", "later-wins")),
        ([ORIGINAL, shared("15")], ("20", "web", "later-wins")),
        ([ORIGINAL, shared("25")], ("20", "web", "later-wins")),
        # A variable of its own makes the line the later layer's.
        (
            [ORIGINAL, line(1, "30"), shared("25", 2, is_asked_for=True)],
            ("25", "zone", "later-wins"),
        ),
        ([ORIGINAL, shared("20", is_asked_for=True)], ("20", "db", None)),
        (
            [ORIGINAL._replace(goal=goal(">20")), shared("9", is_asked_for=True)],
            ("9", "db", "later-wins"),
        ),
        # The earlier layer's override or drop of it stands.
        ([line(0, "30", file_place=2), shared("20")], ("30", "web", "override-stands")),
        ([line(0, "30", "base", file_place=2), shared("20")], ("30", "web", "override-stands")),
        ([line(0, "30", at=6, file_place=1), shared("20")], ("30", "web", "override-stands")),
        (
            [line(0, "9", file_place=2), shared("20", is_asked_for=True)],
            ("9", "web", "override-stands"),
        ),
        ([shared("20", is_dropped=True)], None),
        ([shared("20", is_dropped=True, is_asked_for=True)], None),
        ([line(0, "30"), shared("20", is_dropped=True)], ("30", "web", "override-stands")),
        # It beats a line that it would have beaten there.
        ([line(0, "30"), shared("20")], ("20", "db", "override-stands")),
        ([line(0, "30", at=4, file_place=1), shared("20")], ("20", "db", "override-stands")),
        ([line(0, "30", at=5, file_place=1), shared("20")], ("20", "db", "override-stands")),
        # Of two floors or two ceilings, the stricter meets both.
        ([line(0, ">10", file_place=2), shared(">20")], (">20", "db", "stricter-bound")),
        ([line(0, "<30", file_place=2), shared("<20")], ("<20", "db", "stricter-bound")),
        ([line(0, "<30", file_place=2), shared(">20")], ("<30", "web", "override-stands")),
        (
            [line(0, ">10", file_place=2), shared(">20", status="error")],
            (">10", "web", "override-stands"),
        ),
    ],
)
def test_a_line_from_a_file_that_both_layers_load(wants, expected):
    assert outcome(*wants) == expected


def test_one_inherited_line_does_not_decide_for_the_next_layers():
    for first in (shared(">15"), shared(">15", is_asked_for=True), shared("1", is_dropped=True)):
        wants = line(0, ">10", file_place=2), first, shared("99", 2, is_dropped=True)
        assert outcome(*wants)[1] != "zone"
    wants = ORIGINAL, shared("25", is_asked_for=True), shared("99", 2, is_dropped=True)
    assert outcome(*wants) == ("25", "db", "later-wins")


@pytest.mark.parametrize(
    ("count", "name"),
    [(1, "0"), (2, "0 and 1 more"), (5, "0 and 4 more"), (1001, "0 and 1,000 more")],
)
def test_two_lines_conflict_once_however_many_devices_they_name(count, name):
    knobs = [number(str(index)) for index in range(count)]
    won = winners(line(place, v, knob=k) for k in knobs for place, v in enumerate((">30", "20")))
    message = f"{name}: db sets 20, but web needs at least 30"
    hint = "the later layer wins over web:1; to settle it, include both in one profile"
    assert conflicts(won, ["web"]) == [Problem(Source("db", 1), message, hint, "conflict")]


def test_a_conflict_gives_one_devices_value_only_as_an_example_if_others_differ():
    wants = [line(0, ">30", knob=number(name)) for name in "ab"]
    wants += [line(1, value, knob=number(name)) for name, value in zip("ab", ("20", "25"))]
    (problem,) = conflicts(winners(wants), ["web"])
    assert problem.message == "a and 1 more: db sets 20 for a, but web needs at least 30"


@pytest.mark.parametrize(
    ("earlier", "new", "said"),
    [
        ("<10", ["db"], ["a: db sets 20, but web needs at most 10"]),
        ("10", ["db"], ["a: db sets 20, but web has the vendor's value 10"]),
        ("10", ["zone"], []),
        ("20", ["db"], []),
    ],
)
def test_a_conflict_is_named_only_if_one_of_its_layers_is_new(earlier, new, said):
    won = winners([line(0, earlier, reason="vendor"), line(1, "20")])
    assert [problem.message for problem in conflicts(won, new)] == said


@pytest.mark.parametrize(("at", "winner"), [(4, "20"), (6, "30")])
def test_within_its_file_an_inherited_line_keeps_its_own_place(at, winner):
    inherited = shared("20")._replace(rank=(1, 0, 7, True, 5))
    assert outcome(line(0, "30", at=at, file_place=1), inherited)[0] == winner
