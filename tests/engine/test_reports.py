"""What `verify`, a preview and a result say of a state."""

import pytest

from tests.engine.knobs import fresh, goal, number, raising, want
from tests.engine.rig import asking, changes, profile, skipped
from tests.journal.rows import change, layer, left_out, override, record, state
from tuneprof import paths
from tuneprof.engine import layering, loading, proposal, transaction, verify
from tuneprof.engine import wanted as wanting
from tuneprof.engine.planner import Scope
from tuneprof.engine.readings import Reading
from tuneprof.engine.results import (
    ActiveLayer,
    ActiveOverride,
    Combined,
    LayerWant,
    NextBoot,
    Result,
    Setting,
    Upcoming,
)
from tuneprof.errors import Problem, ProfileError, RefusedError, Source
from tuneprof.journal.state import Failure, Reason, Staged, Temporary, Unfinished, own_process
from tuneprof.plugin import Absent, Combination, Dormant, Objection, Want

STAYS_OUT = "it was not set, and stays out until an apply or a repair: why"
UNREADABLE = dict(read=raising(OSError(5, "no")))


def verified(rig, **fields):
    context, known = rig.context(), state(**fields)
    return verify.check_all(context, wanting.in_force(context, known).wants, known)


def notes(settings):
    return [(each.id, each.status, each.note) for each in settings]


def preview(rig, overrides, *arguments, **options):
    session = rig.session(is_preview=True)
    return transaction.carry_out(
        session, rig.proposal(session.context, overrides, *arguments, **options)
    )


def test_a_verified_setting_has_its_line_its_layer_and_any_file_that_disagrees(rig):
    rig.knob("b", value="20", effective=lambda: "15", lag="a reboot")
    rig.sysctl_d = [Want(rig[id], goal("7"), Source("x.conf", 3)) for id in "ab"]
    assert verified(rig, layers=(profile("p", a=">5", b=20),), overrides=asking(c=None)) == [
        Setting("a", "a", "ok", ">5", "10", "/p.conf:2", "at least 5", "10", layer="p"),
        Setting(
            "b",
            "b",
            "pending",
            "20",
            "15",
            "/p.conf:3",
            "20",
            "15",
            "a reboot",
            "x.conf:3",
            layer="p",
        ),
        Setting("c", "c", "held", None, "10", "override (c)", "leave alone", "10"),
    ]


@pytest.mark.parametrize(
    ("traits", "known", "expected"),
    [
        (dict(action=True), None, ("ok", "an action, with nothing to read")),
        (dict(why_unchecked=lambda: "not root"), None, ("error", "not root")),
        (dict(why_unchecked=lambda: "not root", fault=lambda: "broken"), None, ("drift", "broken")),
        (
            dict(value="16"),
            record(read_back="16", original="16"),
            ("ok", "the kernel took 20 as 16"),
        ),
        (dict(value="9", still_refuses=lambda why: False), record(unsupported="no"), ("drift", "")),
    ],
)
def test_further_checks_of_a_value(traits, known, expected):
    knob = number(**{"value": "20", **traits})
    assert verify.judge(want(knob), Reading(knob.value), known) == expected


@pytest.mark.parametrize(
    ("extent", "live", "expected"),
    [
        ("setting", "10", ("drift", STAYS_OUT)),
        ("setting", "20", ("drift", STAYS_OUT)),
        ("boot", "10", ("drift", "it was not set in this boot")),
        ("boot", None, ("unsupported", "asleep")),
        ("boot", "20", None),
    ],
)
def test_a_preview_lists_a_line_that_is_left_out_unless_it_is_harmless(rig, extent, live, expected):
    rig.knob("a", read=lambda: live or raising(Dormant("asleep"))())
    rig.state = state(left_out={"a": left_out(extent, source="override (a)")})
    result = preview(rig, asking(a=20))
    assert skipped(result) == ([("a", *expected)] if expected else [])


@pytest.mark.parametrize(
    ("traits", "fields", "expected"),
    [
        (dict(value="20"), {}, ("drift", "its undo is still owed")),
        (
            dict(value="20"),
            dict(failures={"a": Failure("a", "a", "busy", "")}),
            ("drift", "its undo is still owed: busy"),
        ),
        (dict(value="20"), dict(overrides=asking(a=None)), ("drift", "its undo is still owed")),
        (dict(value="20"), dict(overrides=asking(a=20)), ("ok", "")),
        (dict(read=raising(Dormant("asleep"))), {}, ("pending", "its undo is still owed: asleep")),
        (UNREADABLE, {}, ("pending", "its undo is still owed: cannot read it: no")),
        (dict(read=raising(Absent())), {}, None),
        (dict(value="10", moves_by_itself=lambda *_: True), {}, None),
        (
            dict(value="05", moves_by_itself=lambda *_: True),
            {},
            ("drift", "its undo is still owed"),
        ),
        (dict(value="33"), {}, None),
    ],
)
def test_a_value_that_an_undo_could_not_take_back_fails_while_it_is_there(
    rig, traits, fields, expected
):
    rig.knob("a", **traits)
    rig.knob("z", value="20")
    records = {"kept": record(), "a": record(goal=None), "z": record(goal=None)}
    *found, last = verified(rig, records=records, **fields)
    assert notes(found) == ([("a", *expected)] if expected else [])
    assert last == Setting(
        "z", "z", "drift", "10", "20", "original", "10", "20", "its undo is still owed"
    )


def test_drift_is_only_pending_while_a_transaction_or_an_end_is_seeing_to_it(rig):
    rig.knob("e", **UNREADABLE)
    rig.knob("b", drift_note=lambda: "noted")
    fields = dict(
        overrides=asking(a=20, b=20, c=20, d=20, e=20, f=10),
        failures={"a": Failure("a", "a", "busy", "")},
        temporary=Temporary(returning=[*"abef", "unknown"]),
    )
    running = Unfinished(3, "apply p", own_process(), (*"cef", "unknown"))
    assert notes(verified(rig, unfinished=running, **fields)) == [
        ("a", "pending", "its layer has ended, and it is tried again: busy"),
        ("b", "pending", "its layer has ended, and it is tried again: noted"),
        ("c", "pending", "transaction 3 (apply p) is running now"),
        ("d", "drift", ""),
        ("e", "error", "cannot read it: no"),
        ("f", "ok", ""),
    ]
    assert verified(rig, unfinished=running._replace(process="0"), **fields)[2].status == "drift"


def test_a_user_who_cannot_read_the_layers_is_told_what_is_unchecked_or_left_out(rig):
    out = {"line": left_out("line"), "boot": left_out("boot"), "a": left_out("line", source="q:1")}
    fields = dict(hidden={"secret": "Secret", "a": "a"}, left_out=out, overrides=asking(a=10))
    shown = [("a", "ok", ""), ("secret", "error", "only root can check it")]
    assert notes(verified(rig, **fields)) == shown
    assert notes(verified(rig, withheld=True, **fields)) == [*shown, ("line", "drift", STAYS_OUT)]


def test_a_preview_shows_its_changes_and_what_else_verify_would_fail_on(rig):
    rig.knob("broken", **UNREADABLE)
    rig.knob("waiting", value="20", effective=lambda: "10", lag="a reboot")
    rig.knob("asleep", read=raising(Dormant()))
    rig.state = state(
        records={
            id: record(left, id) for id, left in [("theirs", "20"), ("waiting", "7"), ("met", "7")]
        }
    )
    wanted = asking(
        held=None, a=20, drifted=20, theirs=20, broken=20, waiting=20, asleep=20, met=10
    )
    result = preview(rig, wanted, scope=Scope(["a"]), undoes={"a": 7})
    assert (changes(result), result.changes[0].undoes) == ([("a", "10", "20", "planned")], 7)
    assert skipped(result) == [
        ("drifted", "drift", "it differed already"),
        ("theirs", "foreign", "someone else set it"),
        ("broken", "error", "cannot read it: no"),
        ("waiting", "pending", "a reboot"),
    ]
    assert (result.exit_code, rig["a"].written, rig.journal.state()) == (0, [], None)


@pytest.mark.parametrize(
    ("traits", "codes"),
    [
        (UNREADABLE, [4, 4, 4]),
        (dict(objection=lambda *_: Objection("no", stops_all=False)), [4, 0, 4]),
    ],
)
def test_only_plan_does_not_fail_for_what_a_later_apply_may_reach(rig, traits, codes):
    rig.knob("a", **traits)
    session, found = rig.session(), []
    planned = rig.proposal(session.context, asking(a=20))
    for command in ("apply", "plan", "set"):
        request = planned.request._replace(command=fresh(command))
        found.append(proposal.shown(session.context, planned._replace(request=request), rig.state))
    assert [result.exit_code for result in found] == codes


def test_a_refusal_names_each_line_and_an_original_has_none(rig):
    rig.set(a=20)
    for id in "ab":
        rig.knob(id, objection=lambda *_: Objection("no"))
    rig.knob("c", **UNREADABLE)
    said = ["a: no", "override (b): b: no"]
    for command, lines in [
        (preview, said),
        (type(rig).change, ["override (c): c: cannot read it: no", *said]),
    ]:
        with pytest.raises(RefusedError) as refused:
            command(rig, asking(b=20, c=20))
        assert str(refused.value).split("\n") == lines


@pytest.mark.parametrize(
    ("objection", "kind", "written", "status"),
    [
        (None, "change", ["c", "a", "b"], None),
        (Objection("no", forceable=True), "change", ["c", "a", "b"], None),
        (Objection("no"), "change", ["c", "b"], "refused"),
        (Objection("no", stops_all=False), "repair", ["c", "b"], "dormant"),
        *((None, kind, ["c"], None) for kind in ("automatic", "undo", "temporary")),
    ],
)
def test_a_persons_command_writes_a_right_value_again_if_it_fails_its_own_check(
    rig, objection, kind, written, status
):
    asked = []
    for id in ("a", "b", "c", "held", "outside"):
        rig.knob(id, fault=lambda: "broken")
    rig.knob("a", objection=lambda *given: asked.append(given) or objection)
    wanted = asking(a=10, b=10, c=20, held=None, outside=10, d=10, e=10, f=10, g=10, h=10)
    plan = rig.proposal(rig.context(), wanted, scope=Scope(without=["outside"]), kind=kind).plan
    assert [step.knob.id for step in plan.steps] == written
    assert [skip[1:] for skip in plan.skipped] == [
        (status, "no", goal("10"), "10", "override (a)")
    ] * bool(status)
    is_mended = len(written) > 1
    assert plan.in_place == (5 if is_mended else 7)
    assert asked == [("10", "10", {**dict.fromkeys("abdefgh", "10"), "c": "20"})] * is_mended


@pytest.mark.parametrize(("timed", "is_allowed"), [("90", True), ("89", False), ("91", False)])
def test_what_was_forced_for_a_time_hides_the_lasting_force_only_while_it_is_wanted(
    rig, timed, is_allowed
):
    forced = {"a": goal(timed), "unwanted": goal("1")}
    known = state(forced={"a": goal("80"), "b": goal("80")}, temporary=Temporary(forced=forced))
    plan = proposal.plan_for(rig.context(), {"a": want(rig["a"], "90")}, known, Scope())
    assert plan.scope.forced == {"a": goal("90" if is_allowed else "80"), "b": goal("80")}


def test_values_for_later_are_judged_by_all_that_is_not_only_for_now(rig):
    rig.knob("a", objection=lambda *_: Objection("ruinous", forceable=True))
    rig.knob("b", objection=lambda *_: Objection("in use", is_for_now=True))
    context = rig.context()
    wanted = wanting.in_force(context, state(overrides=asking(a=20, b=20)))
    assert proposal.judge(context, wanted, ["b"], force=False) == {}
    with pytest.raises(RefusedError, match="a: ruinous"):
        proposal.judge(context, wanted, None, force=False)
    assert proposal.judge(context, wanted, None, force=True) == {"a": goal("20")}
    assert [each.message for each in context.warnings()] == ["a is forced: ruinous"]


@pytest.mark.parametrize("side", ["before", "after", "neither"])
def test_a_change_that_only_temporary_tuning_explains_is_marked(rig, side):
    before = state(overrides=asking(same=20, up=20, down=20, mended=20, undone=20))
    after = state(overrides=asking(same=20, up=21, down=19, mended=20, undone=20))
    timed = dict(temporary=Temporary(overrides=asking(same=5, up=5)))
    before = before._replace(**timed) if side == "before" else before
    after = after._replace(**timed) if side == "after" else after
    others = [change("mended", kind="automatic"), change("undone", kind="undo")]
    made = [change("same"), change("up"), change("down"), *others]
    expected = (
        [made[0]._replace(kind="temporary"), *made[1:]],
        dict.fromkeys(before.overrides, goal("20")),
    )
    assert proposal.for_undo(rig.context(), made, before, after) == (
        (made, {}) if side == "neither" else expected
    )
    assert proposal.for_undo(rig.context(), others, before, after) == (others, {})


@pytest.mark.parametrize(
    ("name", "fields", "is_changed", "dropped"),
    [
        ("m", {}, False, ()),
        ("m", dict(outputs={"uname": "other"}), False, ()),
        ("m", dict(variables={"x": "1"}), True, ()),
        ("a", {}, True, ("m",)),
        ("z", {}, True, ("m",)),
    ],
)
def test_a_result_says_whether_the_layers_change(rig, name, fields, is_changed, dropped):
    rig.state = state(layers=(profile("m"),))
    result = preview(rig, {}, target=dict(layers=(profile(name)._replace(**fields),)))
    assert (result.profiles, result.changes_layers, result.dropped) == (
        (name,),
        is_changed,
        dropped,
    )


def test_each_layer_is_listed_with_what_ends_it():
    bindings = layer("b", "while", unit="db"), layer("w", "while", unit="web")
    temporary = (layer("t", "until", until=86_400), layer("r", "run"))
    leases = {"77-ab": ["r"], ":1.5": ["x", "r"], "78-cd": ["x"]}
    known = state(
        layers=(layer("p q", fresh("lasting"), variables={"x": "1"}),),
        bindings=bindings,
        temporary=Temporary(temporary, leases=leases | {"79-ef": ["p"]}, started=["db"]),
    )
    assert layering.listed(known) == (
        ActiveLayer("p+q", ("p", "q"), {"x": "1"}, "administrator", "lasting"),
        ActiveLayer("b", ("b",), {}, "administrator", "while", unit="db"),
        ActiveLayer("w", ("w",), {}, "administrator", "while", False, unit="web"),
        ActiveLayer("t", ("t",), {}, "administrator", "until", until="1970-01-02T00:00:00Z"),
        ActiveLayer(
            "r", ("r",), {}, "administrator", "run", kept_by=("process 77", "D-Bus client :1.5")
        ),
    )


def test_the_next_boot_is_compared_with_the_lasting_tuning_as_if_every_service_ran(rig):
    known = state(
        layers=(profile("p", same=20, up=20, down=20, gone=20, bound=20),),
        bindings=(profile("b", "while", "db", bound=5),),
        temporary=Temporary((profile("t", "until", up=21),)),
    )
    assert layering.next_boot(rig.context(), known) is None
    staged = Staged((profile("q", same=20, up=21, down=19, new=20),), "boot-1")
    differences = [
        ("up", "20", "21"),
        ("down", "20", "19"),
        ("gone", "20", "untuned"),
        ("new", "untuned", "20"),
    ]
    expected = NextBoot(("q",), {}, tuple(Upcoming(row[0], *row) for row in differences))
    assert layering.next_boot(rig.context(), known._replace(staged=staged)) == expected


def test_a_setting_is_called_combined_if_several_layers_have_a_part_in_it():
    def made_of(*parts, **fields):
        return want(number(), ">30", combination=Combination("sum", parts), **fields)

    p, q, r = (want(number(), f">{line}", line, layer=name) for line, name in enumerate("pqr", 1))
    wants = dict(plain=p, none=made_of(), alone=made_of(p, p), out=made_of(p, q, left_out=p))
    wants |= dict(two=made_of(p, q), nested=made_of(made_of(p, q), r))
    parts = tuple(
        LayerWant(name, f">{n}", f"at least {n}", f"p:{n}") for n, name in enumerate("pqr", 1)
    )
    assert layering.combined(wants) == (
        Combined("two", "a", ">30", "at least 30", "sum", parts[:2]),
        Combined("nested", "a", ">30", "at least 30", "sum", parts),
    )


def test_the_text_of_a_failure_has_a_line_for_each_setting_that_is_incomplete():
    rows = [
        Setting("", status, status, None, None, "", "", "", "why") for status in ("final", "drift")
    ]
    result = Result(4, (), failures=(Failure("", "a", "no", "p:1"),), skipped=tuple(rows))
    assert result.failure_text() == "p:1: a: no\nfinal: why"


@pytest.fixture
def contest(rig):
    """Files set a, b, d and e to 7, where the layer wants a, b and e at 20, and an override d."""

    def wanted(files_win):
        rig.put(paths.CONFIG, "sysctl_d = wins" if files_win else "")
        ranks = dict(a=(1,), b=(0,), c=(1,), d=(1,), e=(1,))
        rig.sysctl_d = [
            Want(rig[id], goal("7"), Source("x.conf", 3), rank) for id, rank in ranks.items()
        ]
        overrides = {
            "d": override("20", "d", reason=Reason("why", "ann"), until=2**32),
            **asking(e=None),
        }
        known = state(layers=(profile("p", a=20, b=20, c=">5", e=20),), overrides=overrides)
        context = rig.context()
        return context, wanting.stored(context, known)

    return wanted


@pytest.mark.parametrize("files_win", [False, True])
def test_an_administrators_file_may_beat_a_layer_and_is_then_listed_as_an_override(
    contest, files_win
):
    context, wanted = contest(files_win)
    goals = {id: each.goal and str(each.goal) for id, each in wanted.wants.items()}
    assert goals == dict(a="7" if files_win else "20", b="20", c=">5", d="20", e=None)
    masked = "masks x.conf:3, which says 7" if files_win else "masks /p.conf:5, which says 20"
    file = ActiveOverride(
        "a", "a", "7", "7", "sysctl.d: x.conf:3", "masks /p.conf:2, which says 20"
    )
    assert wanting.overrides_of(context, wanted) == (
        ActiveOverride("d", "d", "20", "20", "set", "", "why", "ann", "2106-02-07T06:28:16Z"),
        ActiveOverride("e", "e", None, "leave alone", "e", masked),
        *[file] * files_win,
    )


@pytest.mark.parametrize(("only", "named"), [(None, "abed"), (["b", "c", "d", "e"], "bd")])
def test_a_file_with_another_value_is_warned_of_with_the_winner(contest, only, named):
    warnings = wanting.contested(*contest(files_win=True), only)
    assert [(each.message, each.hint) for each in warnings] == [
        (
            f"{id} is also set to 7 by x.conf:3",
            "that file wins" if id == "a" else "tuneprof's value wins",
        )
        for id in named
    ]


def test_a_setting_that_waits_for_a_boot_follows_the_staged_layers(rig):
    for id in ("argument", "old"):
        rig.knob(id, waits_for_boot=True)
    staged = Staged((profile("q", a=30, b=30, argument=30),), "boot-1")
    known = state(layers=(profile("p", a=20, argument=20, old=20),), staged=staged)
    wants = wanting.stored(rig.context(), known).wants
    assert {id: str(each.goal) for id, each in wants.items()} == dict(a="20", argument="30")


@pytest.mark.parametrize("code", ["not-run", "no-match", "unused"])
def test_only_a_program_that_was_not_run_is_no_basis_for_writing(code):
    wanted = wanting.Wanted(
        state(), None, warnings=(Problem(Source("p"), "why", code=fresh(code)),)
    )
    if code == "not-run":
        with pytest.raises(ProfileError, match="no program is run under --root"):
            wanting.require_programs_ran(wanted)
    else:
        assert wanting.require_programs_ran(wanted) is None


@pytest.mark.parametrize(("rule", "has_needs"), [("sum", True), ("joined", False), (None, False)])
def test_layers_have_needs_if_their_amounts_add_up(rule, has_needs):
    layered = [want(number(), combination=rule and Combination(fresh(rule), ()))]
    assert wanting.Wanted(state(), None, layered).has_needs is has_needs


@pytest.mark.parametrize(
    ("verb", "is_released"), [("boot", True), ("apply", False), ("hotplug", False)]
)
def test_a_boot_releases_the_files_of_a_section_that_is_switched_off(rig, verb, is_released):
    off = profile("p", a=20, enabled="no")
    rig.knob("a", value="20")
    rig.state = state(layers=(off,), records={"a": record(source="/p.conf:2"), "b": record()})
    plan = rig.proposal(rig.context(), {}, fresh(verb), Scope(())).plan
    assert plan.scope.only == ({"a"} if is_released else ())


@pytest.mark.parametrize(("verb", "names"), [("apply", ["a"]), ("restack", ["a"]), ("set", [])])
def test_only_a_choice_of_layers_says_how_they_combine(rig, verb, names):
    rig.state = state(layers=(profile("p", a=20), profile("q", a=30)))
    assert [each.name for each in preview(rig, {}, verb).combined] == names


def test_a_refused_knob_is_not_planned_for_failing_its_own_check(rig):
    rig.knob("a", fault=lambda: "broken", is_check=True)
    assert rig.proposal(rig.context(), asking(a=20)).plan.steps == []


@pytest.mark.parametrize("name", ["b", "m", "z"])
def test_layers_that_wait_for_their_units_are_dropped_from_what_is_in_force(rig, name):
    known = state(layers=(profile("m", a=20),))
    context = rig.context()
    loaded = wanting.stored(context, state(layers=(profile(name, a=30),)))
    found = wanting.in_force_of(context, loaded._replace(state=known))
    assert found.wants["a"].goal == goal("30" if name == "m" else "20")
    assert (
        wanting.in_force_of(context, loaded._replace(state=known, stack=None)).wants == loaded.wants
    )


@pytest.mark.parametrize(("earlier", "is_told"), [("5", True), ("4", False), ("6", False)])
def test_plugins_learn_a_knobs_last_goal_only_under_the_same_variables(rig, earlier, is_told):
    def given(value):
        return (profile("p", a="${x}")._replace(variables={"x": value}),)

    context, known = (
        rig.context(),
        state(layers=given(earlier), records={"a": record(), "idle": record(None)}),
    )
    wanting.of_stack(context, loading.stored(context, given("5")), known)
    told = [context.registry.applied(id) for id in ("a", "idle", "unknown")]
    assert told == [(goal("20"), "p:1") if is_told else None, None, None]
