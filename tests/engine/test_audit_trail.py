"""What commands and checks put on the audit's timeline."""

import hashlib
import json
from typing import get_args

import pytest

from tests.engine.knobs import fresh, goal, raising
from tests.engine.rig import asking
from tests.journal.rows import change, layer, left_out, override, record, state
from tuneprof import paths
from tuneprof.engine import audit_trail
from tuneprof.engine.planner import Scope
from tuneprof.engine.results import ActiveOverride, Setting
from tuneprof.engine.wanted import in_force
from tuneprof.journal.history import TransactionKind
from tuneprof.journal.periods import BOOT
from tuneprof.journal.state import Failure, Tuning

pytestmark = pytest.mark.usefixtures("now")


@pytest.fixture
def timeline(rig, now):
    return rig.session().timeline()


def stored(rig, kind):
    """Each period's key, its start and end in seconds of uptime, and its detail."""
    return [
        (
            each.key,
            (each.began - BOOT) / 1000,
            each.ended and (each.ended - BOOT) / 1000,
            each.detail,
        )
        for each in rig.journal.periods.of_kind(kind)
    ]


@pytest.mark.parametrize("length", [0, 299, 300, 301, 1000])
def test_a_text_is_cut_to_300_characters(length):
    assert audit_trail.cut("x" * length) == ("x" * length if length <= 300 else "x" * 297 + "...")


def test_the_digest_of_a_tuning_never_changes_since_hosts_are_compared_by_it():
    first = layer(
        "/srv/a b", text="one", variables={"y": "2", "x": "1"}, attached={"/f": ("file", True)}
    )
    second = layer("c", texts={"/c": "two", "/absent": None}, variables={"z": "3"})
    bound = layer("d", "while", "three", unit="db")
    overrides = {"1": override(">5", "n"), "2": override(None, "m"), "3": override("1", until=1)}
    listed = [
        ActiveOverride("4", name, "7", "seven", origin)
        for name, origin in [("f", "sysctl.d: x"), ("g", "set")]
    ]
    text = json.dumps(
        [
            ["a", "b", "c", "d"],
            ["one", "one", "two", "three"],
            ["file"],
            [["x", "1"], ["y", "2"]],
            [["m"], ["n", ">", "5"]],
            ["f", "seven"],
            [1, [["z", "3"]]],
            [1, []],
            "db",
        ]
    )
    digest = audit_trail.digest_of(Tuning((first, second), overrides, (bound,)), listed)
    assert digest == hashlib.sha256(text.encode()).hexdigest()


@pytest.mark.parametrize(
    ("kind", "outcome", "undoes", "more"),
    [
        ("apply", "done", None, {}),
        ("undo", "undone", 4, {"undoes": 4}),
        ("apply", "recovered", None, {"makes_interval": True}),
        ("measure", "done", None, {"makes_interval": True}),
    ],
)
def test_a_command_names_the_first_eight_settings_that_it_changed(
    rig, timeline, kind, outcome, undoes, more
):
    audit_trail.begin_command(timeline, rig.context(), fresh(kind), "typed", "why", 5)
    made = [change("x", state="failed"), *map(change, "aabcdefghij")]
    audit_trail.end_command(timeline, fresh(outcome), made, undoes)
    timeline.save()
    detail = dict(kind=kind, command="typed", reason="why", transaction=5, outcome=outcome)
    detail |= dict(changed=list("abcdefgh"), changes=10, **more)
    assert stored(rig, "command") == [("ann", 100, 100, detail)]


def test_each_override_is_an_exception_for_as_long_as_it_is_the_same(rig, now):
    rig.change({**asking(a=20), "b": override("30", "b", private=True, until=2_000_000)})
    now.uptime = 200
    rig.set(a=21)
    now.uptime = 300
    rig.change({}, "fallback", fallback="it fell back")
    same = dict(reason="", user="", by="ann")
    assert stored(rig, "exception") == [
        ("a", 100, 200, dict(same, name="a", value="20", origin="a", until=None)),
        ("b", 100, 300, dict(same, name="b", value="(hidden)", origin="set", until=2_000_000)),
        ("a", 200, 300, dict(same, name="a", value="21", origin="a", until=None)),
    ]
    assert [(*row[1:3], row[3]["is_tuned"]) for row in stored(rig, "tuning")] == [
        (100, 200, True),
        (200, 300, True),
        (300, None, False),
    ]
    now.uptime = 400
    rig.change({}, "off")
    assert stored(rig, "fallback") == [("", 300, 400, {"notice": "it fell back"})]


@pytest.mark.parametrize(
    ("origin", "uptime", "user", "ended", "retuned"),
    [
        ("accept", 200, "", 150, 150),
        ("accept", 150, "", 150, 150),
        ("accept", 200, "ann", 150, 200),
        ("set", 200, "", 200, 200),
        ("a set", 200, "", 200, 200),
        ("accept", 149, "", None, None),
    ],
)
def test_an_accept_runs_out_by_itself_and_a_timed_override_by_its_write(
    rig, now, origin, uptime, user, ended, retuned
):
    rig.change({"a": override("10", origin=fresh(origin), until=1_000_150)})
    now.uptime = uptime
    context, timeline = rig.context(), rig.session().timeline()
    audit_trail.note_tuning(timeline, context, in_force(context, rig.state), user)
    timeline.save()
    ((_, _, end, detail),) = stored(rig, "exception")
    assert (end, detail.get("ran_out")) == (ended, ended and True)
    assert stored(rig, "tuning")[0][2] == retuned


@pytest.mark.parametrize(
    ("until", "ran_out"), [(1_000_150, []), (1_000_900, [True]), (1_000_120, [True])]
)
def test_an_override_that_is_past_its_time_is_an_exception_until_it_is_ended(
    rig, now, until, ran_out
):
    def timed(until):
        return dict(
            temporary=state().temporary._replace(overrides={"a": override("10", until=until)})
        )

    rig.change({}, target=timed(1_000_150))
    now.uptime = 200
    rig.change(asking(b=10), target=timed(int(str(until))))
    assert [row[3]["ran_out"] for row in stored(rig, "exception") if row[2]] == ran_out


def setting(id, status):
    return Setting(id, id, fresh(status), "20", "33", "p:1", "twenty", "thirty-three")


def test_a_difference_lasts_until_it_is_judged_to_be_gone_or_of_another_kind(rig, timeline, now):
    def note(judged, **statuses):
        settings = [setting(id, status) for id, status in statuses.items()]
        audit_trail.note_settings(
            timeline, rig.context(), state(), settings, judged, {"b": "mended"}
        )
        timeline.save()
        now.uptime += 100
        timeline.resume()

    rig.put(paths.DRIFT_LOOKED, "40.5")
    note("abcdefg", a="drift", b="drift", c="drift", d="drift", e="pending", f="unmatched", g="ok")
    note("abcef", a="drift", b="ok", c="error", e="drift", f="unmatched")
    found = dict(wanted="twenty", found="thirty-three")
    assert stored(rig, "drift") == [
        ("a", 100, None, dict(found, name="a", earliest=BOOT + 40_500)),
        ("b", 100, 200, dict(found, name="b", earliest=BOOT + 40_500, ending="mended")),
        ("c", 100, 200, dict(found, name="c", earliest=BOOT + 40_500, ending="it became error")),
        ("d", 100, None, dict(found, name="d", earliest=BOOT + 40_500)),
        ("e", 200, None, dict(found, name="e", earliest=BOOT + 40_500)),
    ]
    assert stored(rig, "pending") == [
        ("e", 100, 200, dict(found, name="e", earliest=None, ending="it became drift"))
    ]
    assert stored(rig, "error") == [("c", 200, None, dict(found, name="c", earliest=None))]
    assert stored(rig, "unmatched") == [("f", 100, None, dict(found, name="f", earliest=None))]


OURS, RAN_OUT = dict(cause="tuneprof could not set it"), dict(cause="its exception ran out")
HIDDEN = dict(wanted="(hidden)", found="(hidden)", earliest=BOOT)
PRIVATE = (layer("p"), layer("q", private=True))


@pytest.mark.parametrize(
    ("fields", "looked", "began", "detail"),
    [
        ({}, "", 100, dict(earliest=BOOT)),
        (dict(records={"a": record()}), "not a time", 100, dict(earliest=BOOT)),
        (dict(failures={"a": Failure("a", "a", "", "")}), "", 100, OURS),
        (dict(records={"a": record(goal=None)}), "", 100, OURS),
        (dict(overrides={"a": override("1", until=1_000_050)}), "40", 50, RAN_OUT),
        (dict(overrides={"a": override("1", until=1_000_050)}), "50", 50, RAN_OUT),
        (
            dict(overrides={"a": override("1", until=1_000_050)}),
            "60",
            100,
            dict(earliest=BOOT + 60_000),
        ),
        (dict(overrides={"a": override("1", until=2_000_050)}), "", 100, dict(earliest=BOOT)),
        (dict(layers=PRIVATE), "", 100, dict(earliest=BOOT)),
        (dict(left_out={"a": left_out("boot")}), "", 100, dict(earliest=BOOT)),
        (dict(layers=PRIVATE, left_out={"a": left_out("boot")}), "", 100, HIDDEN),
    ],
)
def test_what_is_known_of_when_and_why_a_drift_began(rig, timeline, fields, looked, began, detail):
    rig.put(paths.DRIFT_LOOKED, looked)
    audit_trail.note_settings(
        timeline, rig.context(), state(**fields), [setting("a", "drift")], "a", {}
    )
    timeline.save()
    found = dict(name="a", wanted="twenty", found="thirty-three")
    assert stored(rig, "drift") == [("a", began, None, found | detail)]


@pytest.mark.parametrize(
    ("wanted", "only", "options", "ending"),
    [
        (dict(a=">20"), None, {}, "ended by transaction 2 (set)"),
        (dict(a=5), None, {}, "ended by transaction 2 (set)"),
        ({}, None, {}, "ended by transaction 2 (set)"),
        (dict(a=">20", c=20), ["c"], {}, None),
        (dict(a=">20"), None, dict(verb="hotplug"), "unseen"),
        (dict(a=">20", c=20), ["c"], dict(kind="automatic"), "unseen"),
    ],
)
def test_a_command_notes_the_drift_that_it_overwrites_accepts_lets_go_or_passes(
    rig, now, wanted, only, options, ending
):
    rig.set(a=">20", b=">20")
    rig["a"].value, rig["b"].value, now.uptime = "5", "33", 200
    rig.change(asking(b=">20", **wanted), scope=Scope(only), **options)
    detail = dict(name="a", wanted="at least 20", found="5", earliest=BOOT + 100_000)
    drift = ("a", 200, 200, dict(detail, ending=ending)) if ending else ("a", 200, None, detail)
    assert stored(rig, "drift") == ([] if ending == "unseen" else [drift])


def test_a_drift_that_was_seen_is_not_noted_again_and_ends_with_its_repair(rig, now):
    rig.set(a=20, b=20)
    rig["a"].value = rig["b"].value = "33"
    rig.change(rig.state.overrides, scope=Scope(()))
    rig["b"].value, now.uptime = "20", 200
    rig.change(rig.state.overrides, "repair", Scope(["a"]))
    assert [(*row[:3], row[3]["ending"]) for row in stored(rig, "drift")] == [
        ("a", 100, 200, "ended by transaction 2 (repair)"),
        ("b", 100, 200, "a check found it right"),
    ]


def test_a_value_that_could_not_be_set_or_taken_back_is_drift_of_tuneprofs_own(rig):
    rig.set(a=20)
    for id in "ab":
        rig.knob(id, write=raising(OSError(22, "no")), is_private=lambda id=id: id == "b")
    rig.change(asking(b=20), keep_going=True)
    assert sorted(stored(rig, "drift")) == [
        ("a", 100, None, dict(OURS, name="a", wanted="10", found="20")),
        ("b", 100, None, dict(OURS, name="b", wanted="(hidden)", found="(hidden)")),
    ]


def test_a_value_whose_accept_has_run_out_is_drift_from_then_on(rig, now):
    accepted = override("33", origin="accept", until=1_000_150)
    rig.knob("a", value="33")
    rig.change({"a": accepted})
    rig.state = rig.state._replace(records={"a": record(goal=goal("33"))})
    now.uptime = 200
    rig.change({"a": accepted}, "hotplug", kind="automatic", scope=Scope(()))
    assert stored(rig, "exception")[0][2] == 150
    rig.set(a=20)
    ((_, began, ended, detail),) = stored(rig, "drift")
    assert (began, ended, detail["cause"]) == (150, 200, "its exception ran out")


@pytest.mark.parametrize("verb", get_args(TransactionKind))
def test_what_a_boot_a_hotplug_or_a_revert_overwrites_is_no_drift(rig, verb):
    rig.set(a=20)
    rig.state = rig.state._replace(records={"idle": record(None), **rig.state.records})
    rig["a"].value = "33"
    rig.change(asking(a=20), verb)
    is_drift = verb not in ("boot", "fallback", "hotplug", "revert")
    assert [row[0] for row in stored(rig, "drift")] == ["a"] * is_drift


@pytest.mark.parametrize(
    ("statuses", "ending"),
    [
        (["ok"], "a check found it right"),
        (["held"], "it became held"),
        (["unsupported"], "it became unsupported"),
        ([], "it is no longer managed"),
    ],
)
def test_a_drift_that_a_check_ends_says_what_became_of_the_setting(rig, timeline, statuses, ending):
    for found in (["drift"], statuses):
        settings = [setting("a", status) for status in found]
        audit_trail.note_settings(timeline, rig.context(), state(), settings, "a", {})
    timeline.save()
    assert [row[3]["ending"] for row in stored(rig, "drift")] == [ending]


@pytest.mark.parametrize(
    ("extent", "source", "is_ours"),
    [
        ("line", "p:1", True),
        ("line", "p:0", False),
        ("line", "p:2", False),
        ("setting", "p:1", False),
    ],
)
def test_a_new_device_that_a_lost_line_does_not_reach_is_tuneprofs_own_drift(
    rig, timeline, extent, source, is_ours
):
    known = state(left_out={"first": left_out(extent, source=source)})
    audit_trail.note_settings(timeline, rig.context(), known, [setting("a", "drift")], "a", {})
    assert timeline.open("drift")["a"].detail.get("cause") == (OURS["cause"] if is_ours else None)
