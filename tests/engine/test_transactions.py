"""Passes, checks and put-backs, on knobs that misbehave as each test says."""

import json
import os
import signal
import time

import pytest

from tests.engine.knobs import fresh, goal, raising
from tests.engine.rig import InMemory, asking, changes, profile, skipped
from tests.journal.rows import left_out, record, state
from tuneprof import paths
from tuneprof.engine.planner import Scope
from tuneprof.engine.proposal import Probe, Request
from tuneprof.errors import JournalError, Problem, RefusedError, Source
from tuneprof.journal import store
from tuneprof.journal.history import Change
from tuneprof.journal.state import Failure, LeftOut, Override, Revertible, Unconfirmed
from tuneprof.plugin import Absent, Dormant, Objection, Unsupported

NO = OSError(22, "no")


def reasons(result):
    return [(each.name, each.reason) for each in result.failures]


def outcomes(rig):
    return [head.state for head in rig.journal.heads(1)]


def refusing(rig, id, *values):
    plain = rig[id].write
    rig[id].write = lambda value: raising(NO)() if value in values else plain(value)


def resets(rig, cause, effect, value="10", **traits):
    rig.after_write(cause, lambda _: rig.knob(effect, value=value, **traits))


def missing(rig, id, error):
    """The knob cannot be read while it has no value."""
    rig.knob(id, value=None, read=lambda: fresh(rig[id].value) or raising(error)())


def test_a_change_is_journaled_once_and_then_there_is_nothing_to_do(rig):
    made, again = rig.change(asking(a=20, b=10)), rig.change(asking(a=20, b=10))
    assert changes(made) == [("a", "10", "20", "applied")]
    assert (made.exit_code, made.transaction, made.unchanged, made.can_undo) == (0, 1, 1, True)
    assert (again.exit_code, again.transaction, again.unchanged, again.can_undo) == (
        0,
        None,
        2,
        False,
    )
    assert (outcomes(rig), rig.state.serial, rig.journal.state()) == (["done"], 1, rig.state)


@pytest.mark.parametrize(
    ("wanted", "options", "retunes", "can_undo"),
    [
        (20, {}, False, False),  # It only repairs.
        (15, {}, True, True),
        (25, {}, True, True),
        (25, dict(kind="undo"), True, False),
        (25, dict(kind="automatic"), True, False),
        (25, dict(kind="automatic", is_undoable=True), True, True),
    ],
)
def test_which_transactions_change_the_tuning_and_can_be_undone(
    rig, wanted, options, retunes, can_undo
):
    rig.set(a=20)
    rig["a"].value = "33"
    assert rig.change(asking(a=wanted), **options).can_undo is can_undo
    assert (rig.journal.retunes(2), rig.journal.change(2).previous) == (retunes, goal("20"))


@pytest.mark.parametrize(
    ("wanted", "options"),
    [
        (">5", {}),
        ("<50", {}),
        ("10", dict(restated={9: "undone"})),
        ("10", dict(undone_transaction=1)),
        ("10", dict(target=dict(left_out={"b": left_out("setting")}))),
        ("10", dict(target=dict(left_out={}))),
    ],
)
def test_a_command_that_writes_nothing_is_a_transaction_if_it_changes_the_journal(
    rig, wanted, options
):
    rig.change(asking(a=10), target=dict(left_out={"c": left_out("setting")}))
    result = rig.change(asking(a=wanted), **options)
    assert (result.transaction, result.changes) == (2, ())


@pytest.mark.parametrize(
    ("options", "refused", "code", "values", "outcome"),
    [
        ({}, "", 3, ["10", "10", "10"], "failed"),
        ({}, "10", 4, ["20", "10", "10"], "partial"),
        (dict(keep_going=True), "", 4, ["20", "10", "20"], "partial"),
        (dict(kind="automatic"), "", 4, ["20", "10", "10"], "partial"),
    ],
)
def test_after_a_failure_all_goes_back_unless_the_command_keeps_going(
    rig, options, refused, code, values, outcome
):
    refusing(rig, "a", refused)
    refusing(rig, "b", "20")
    result = rig.change(asking(a=20, b=20, c=20), **options)
    assert (result.exit_code, rig.values("abc"), outcomes(rig)) == (code, values, [outcome])
    stuck = [("a", "could not put it back to 10: no")] if refused else []
    assert reasons(result) == [("b", "could not set it to 20: no"), *stuck]
    assert ("a" in rig.state.records, rig.state.serial) == (values[0] == "20", 1)


@pytest.mark.parametrize("serial", [5, 6])
def test_a_value_that_will_not_go_back_joins_the_failures_and_keeps_its_original(rig, serial):
    old = {id: Failure(id, id, "earlier", "") for id in "az"}
    rig.state = state(failures=old, serial=serial)
    refusing(rig, "a", "10")
    refusing(rig, "b", "20")
    assert changes(rig.set(a=20, b=20)) == [("a", "10", "20", "stuck"), ("b", "10", "20", "failed")]
    assert rig.state == state(
        records={"a": record(goal=None, source="", asked=None)},
        failures={**old, "a": Failure("a", "a", "could not put it back to 10: no", "")},
        serial=serial + 1,
    )


def test_an_action_that_has_run_makes_a_put_back_partial(rig):
    rig.knob("a", action=True)
    rig.knob("b", hard_to_undo=lambda *_: "hard", write=raising(NO))
    result = rig.set(a=3, b=20)
    assert (result.exit_code, outcomes(rig)) == (4, ["partial"])


@pytest.mark.parametrize(
    ("error", "why"), [(KeyError("bug"), "KeyError('bug')"), (RefusedError("no", "so"), "no; so")]
)
def test_an_error_after_the_writes_puts_them_back_even_with_keep_going(rig, error, why):
    rig.knob("a", fault=raising(error))
    result = rig.change(asking(a=20), keep_going=True)
    assert (result.exit_code, rig["a"].written) == (3, ["20", "10"])
    assert reasons(result) == [("set", f"could not go on: {why}")]


@pytest.mark.parametrize(("kind", "code", "kept"), [("change", 3, "10"), ("automatic", 4, "20")])
@pytest.mark.parametrize("probe", [None, Probe(str), Probe(str, one_by_one=True)])
def test_a_signal_undoes_a_persons_command_and_only_stops_a_boot(rig, kind, code, kept, probe):
    rig.after_write("a", lambda _: os.kill(os.getpid(), signal.SIGINT))
    result = rig.change(asking(a=20, b=20), kind=kind, probe=probe)
    assert (result.exit_code, rig.values("ab")) == (code, [kept, "10"])
    assert reasons(result) == [("set", "interrupted by a signal")]


@pytest.mark.parametrize(
    ("error", "why"),
    [
        (JournalError("it is full"), "it is full"),
        (MemoryError(), "no memory is left to record the changes"),
    ],
)
def test_writes_that_cannot_be_recorded_go_back_and_leave_their_intent(rig, error, why):
    full = raising(error)
    rig.after_write("a", lambda _: vars(rig.journal).update(finish=full, amend=full))
    result = rig.set(a=20)
    assert (result.exit_code, reasons(result)) == (3, [("journal", why)])
    assert (rig["a"].value, outcomes(rig)) == ("10", ["unfinished"])


@pytest.mark.parametrize("error", [JournalError("disk I/O error"), MemoryError()])
def test_writes_that_are_recorded_stay_although_the_daemon_cannot_be_told(rig, error):
    rig.path(paths.WAKE).parent.mkdir(parents=True)
    rig.path(paths.WAKE).touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rig.journal, "heads", raising(error))
        result = rig.set(a=20)
    assert (result.exit_code, rig["a"].value, outcomes(rig)) == (0, "20", ["done"])


def test_no_memory_to_publish_the_state_is_only_a_warning(rig, monkeypatch):
    rig.after_write("a", lambda _: monkeypatch.setattr(store, "publish", raising(MemoryError())))
    result = rig.set(a=20)
    assert (result.exit_code, rig["a"].value) == (0, "20")
    assert [w.message for w in result.warnings] == [
        "other users will see an old status: no memory is left"
    ]


def test_a_change_that_the_daemon_has_made_is_listed_although_a_write_disturbs_it(rig):
    rig["a"].disturbs = lambda after: [rig["b"]]
    earlier = Change("b", "b", "30", "10", "", "30", "10", "undo", "applied")
    result = rig.change(asking(a=20), made=[(earlier, None)])
    assert changes(result) == [("b", "30", "10", "applied"), ("a", "10", "20", "applied")]


def test_a_command_with_nothing_to_do_only_warns_of_a_full_journal(rig):
    rig.journal.periods.save = raising(JournalError("it is full"))
    result = rig.change({})
    messages = [warning.message for warning in result.warnings]
    assert (result.exit_code, messages) == (0, ["cannot save the audit's record: it is full"])


@pytest.mark.usefixtures("daemon_runs")
def test_an_unconfirmed_apply_keeps_what_its_revert_needs(rig, now):
    rig.set(a=20)
    before = rig.state.records["a"]
    rig.change(asking(a=30, b=30), confirm_within=60)
    assert rig.state.unconfirmed == Unconfirmed(2, 160, "boot-1")
    rows = {"a": Revertible("20", before), "b": Revertible("10", None)}
    assert rig.journal.replaced_since(2)[2].revertible == rows
    assert json.loads(rig.path(paths.SPARE_UNDO).read_text())["user"] == "ann"
    rig["a"].value = "33"
    rig.change(asking(a=30, b=30), confirm_within=7)
    assert rig.state.unconfirmed == Unconfirmed(None, 107, "boot-1")


@pytest.mark.parametrize("reset", ["10", "05", "33"])
def test_a_setting_that_a_later_write_resets_is_written_again_from_its_first_value(rig, reset):
    intents = []
    resets(rig, "b", "a", reset)
    rig.after_write("a", lambda _: intents.append(rig.journal.intent(1)[0]["steps"]))
    result = rig.set(a=20, b=20)
    assert changes(result) == [("a", "10", "20", "applied"), ("b", "10", "20", "applied")]
    assert (rig["a"].written, rig.state.records["a"].original) == (["20", "20"], "10")
    assert [[row["before"] for row in rows] for rows in intents] == [["10", "10"]] * 2


@pytest.mark.parametrize(
    ("kind", "is_contained", "written"),
    [
        ("change", True, True),
        ("temporary", True, True),
        ("automatic", False, True),
        ("automatic", True, False),
    ],
)
def test_a_setting_outside_the_scope_is_watched_unless_a_hotplug_cannot_reach_it(
    rig, kind, is_contained, written
):
    rig.set(a=20)
    rig.knob("b", is_contained=is_contained)
    resets(rig, "b", "a")
    seen = []
    rig.after_write("a", lambda _: seen.extend(rig.journal.intent(2)[0]["steps"]))
    rig.change(asking(a=20, b=20), scope=Scope(["b"]), kind=fresh(kind))
    assert rig["a"].value == ("20" if written else "10")
    assert [(row["id"], row["before"]) for row in seen] == [("b", "10"), ("a", "20")] * written


@pytest.mark.parametrize(
    ("live", "reset", "status"),
    [("33", "34", "foreign"), ("33", "33", "foreign"), ("20", None, "unmatched")],
)
def test_a_setting_that_is_someone_elses_or_has_gone_is_only_named(rig, live, reset, status):
    rig.set(a=20)
    missing(rig, "a", Absent())
    rig["a"].value = live
    resets(rig, "b", "a", reset)
    result = rig.set(b=20)
    assert (rig["a"].written, [row[:2] for row in skipped(result)]) == (["20"], [("a", status)])
    assert (result.exit_code, rig.state.records["a"].read_back) == (0, "20")


@pytest.mark.parametrize("probe", [None, Probe(str, one_by_one=True)])
def test_settings_that_reset_each_other_fail_after_three_passes(rig, probe):
    resets(rig, "a", "b")
    resets(rig, "b", "a")
    result = rig.change(asking(a=20, b=20), keep_going=True, probe=probe)
    ((name, why),) = reasons(result)
    assert why == "could not set it to 20: it does not stay, even after 3 passes of writing"
    assert [rig[id].written.count("20") for id in "ab"] == ([5, 4] if probe else [2, 2])
    assert (result.exit_code, rig[name].value) == (4, "10")


@pytest.mark.parametrize("probe", [None, Probe(str), Probe(str, one_by_one=True)])
@pytest.mark.parametrize(("keep_going", "code", "values"), [(False, 3, "10"), (True, 4, "20")])
def test_a_refusal_in_a_further_pass_counts_like_one_in_the_first(
    rig, probe, keep_going, code, values
):
    for id in "ac":
        missing(rig, id, Unsupported())
    resets(rig, "b", "a", objection=lambda *_: Objection("no"))
    rig.after_write("b", lambda _: rig.knob("c", value=rig["c"].value or "10"))
    result = rig.change(asking(a=20, b=20, c=20), keep_going=keep_going, probe=probe)
    assert (result.exit_code, rig.values("abc")) == (code, ["10", values, values])
    assert reasons(result) == ([] if keep_going else [("a", "no")])
    assert (outcomes(rig), bool(rig["c"].written)) == (
        ["partial" if keep_going else "failed"],
        keep_going,
    )


@pytest.mark.parametrize(
    ("error", "wakes", "original", "brought"),
    [(Absent(), (), "7", ["a"]), (Unsupported(), (), "7", ["a"]), (Dormant(), ["cpu"], "10", [])],
)
def test_a_setting_that_a_write_brings_or_wakes_is_set_by_the_same_command(
    rig, error, wakes, original, brought
):
    rig.set(a=20)
    missing(rig, "a", error)
    rig.knob("b", wakes=lambda *_: wakes)
    resets(rig, "b", "a", "7")
    rig.set(b=20)
    assert (rig["a"].value, rig.state.records["a"].original) == ("20", original)
    assert rig.journal.replaced_since(2)[2].brought == brought
    assert rig.journal.change(3).previous == (None if brought else goal("20"))


@pytest.mark.parametrize(
    ("wakes", "values"), [((), ["10", "20", "33"]), (["cpu"], ["20", "10", "33"])]
)
def test_only_a_write_that_wakes_devices_takes_up_what_was_dormant_or_owed(rig, wakes, values):
    records = {"owed": record(name="owed", goal=None), "theirs": record(name="theirs")}
    rig.state = state(overrides=asking(dormant=20, theirs=20, faulty=20), records=records)
    missing(rig, "dormant", Dormant())
    missing(rig, "faulty", NO)
    rig.knob("owed", value="20")
    rig.knob("theirs", value="33")
    rig.knob("b", wakes=lambda *_: wakes)
    for id in ("dormant", "faulty"):
        resets(rig, "b", id)
    rig.set(b=20)
    assert rig.values(["dormant", "owed", "theirs", "faulty"]) == [*values, "10"]


def test_an_original_that_a_later_write_resets_is_written_again(rig):
    rig.set(a=20)
    resets(rig, "b", "a", "5")
    rig.change(asking(b=20))
    assert (rig["a"].written, list(rig.state.records)) == (["20", "10", "10"], ["b"])


def test_a_failed_command_restores_what_a_write_with_unknown_reach_has_reset(rig):
    rig.knob("file", persistent=True)
    rig.set(a=20, file=20)
    rig.knob("b", is_contained=False)
    for id in ("a", "c", "file"):
        resets(rig, "b", id, "5")
    refusing(rig, "c", "20")
    assert rig.set(b=20, c=20).exit_code == 3
    assert rig.values(["a", "b", "c", "file"]) == ["20", "10", "10", "5"]


@pytest.mark.parametrize(("lag", "code"), [("", 3), ("a restart", 0)])
def test_a_failing_check_of_a_knob_is_excused_while_another_waits_for_a_restart(rig, lag, code):
    rig.knob("a", fault=lambda: "broken")
    rig.knob("b", lag=lag, effective=lambda: "10" if lag else None)
    rig.knob("c", lag="a restart", effective=lambda: "10")
    rig.state = state(overrides=asking(c=20))
    result = rig.set(a=20, b=20)
    assert result.exit_code == code
    assert reasons(result) == [("a", "could not set it to 20: its check fails: broken")] * (not lag)
    waiting = [
        ("c", "drift", "it differed already"),
        ("a", "pending", "broken"),
        ("b", "pending", lag),
    ]
    assert skipped(result) == (waiting if lag else [])


@pytest.mark.parametrize(
    ("wanted", "only", "kind", "is_kept"),
    [
        (dict(a=90), None, "change", True),
        (dict(a=89), None, "change", False),
        (dict(a=91), None, "change", False),
        ({}, None, "automatic", False),
        ({}, ["b"], "change", True),
        ({}, ["a"], "change", False),
        ({}, ["a"], "automatic", True),
    ],
)
def test_force_holds_while_its_goal_is_wanted_or_its_device_is_away(
    rig, wanted, only, kind, is_kept
):
    rig.state = state(forced={"a": goal("90")})
    rig.change(asking(b=20, **wanted), scope=Scope(only), kind=fresh(kind))
    assert rig.state.forced == ({"a": goal("90")} if is_kept else {})


@pytest.mark.parametrize(
    ("traits", "status", "code"),
    [(dict(value="33"), "foreign", 0), (dict(is_final=bool), "final", 4)],
)
def test_what_the_first_pass_gave_up_is_still_reported_after_the_last(rig, traits, status, code):
    rig.set(a=20)
    rig.knob("a", **traits)
    result = rig.change(asking(b=20))
    assert ([row[:2] for row in skipped(result)], result.exit_code) == ([("a", status)], code)


def unwell_at(rig, **values):
    """A health check that fails while any of these knobs has its value, and lists its runs."""

    def check():
        check.runs.append(" ".join(rig.values("abc")))
        return "slow" if any(rig[id].value == str(value) for id, value in values.items()) else ""

    check.runs = []
    return check


@pytest.mark.parametrize("traits", [dict(action=True), dict(is_final="20".__eq__)])
@pytest.mark.parametrize(
    ("bad", "runs", "code"),
    [({}, ["10 20 10", "20 20 10"], 0), (dict(b=20), ["10 20 10"], 3)],
)
def test_what_cannot_be_undone_waits_until_the_rest_has_passed_the_check(
    rig, traits, bad, runs, code
):
    rig.knob("a", **traits)
    check = unwell_at(rig, **bad)
    result = rig.change(asking(a=20, b=20), probe=Probe(check), keep_going=True)
    assert (check.runs, result.exit_code) == (runs, code)
    assert reasons(result) == [("--check", "it failed after the changes: slow")] * len(bad)


@pytest.mark.parametrize(("keep_going", "runs"), [(False, []), (True, ["20 10 10", "20 10 20"])])
def test_after_a_refused_write_the_check_runs_only_if_the_command_goes_on(rig, keep_going, runs):
    refusing(rig, "b", "20")
    rig.knob("c", is_final="20".__eq__)
    check = unwell_at(rig)
    rig.change(asking(a=20, b=20, c=20), probe=Probe(check), keep_going=keep_going)
    assert check.runs == runs


def test_one_by_one_counts_its_lines_and_names_those_that_go(rig):
    rig.set(y=20, z=20)
    check = unwell_at(rig)
    rig.knob("c", disturbs=lambda _: [rig["effect"]])
    result = rig.change(asking(a=20, b=20, c=20), probe=Probe(check, one_by_one=True))
    assert rig.reporter.lines == [
        "[1/5] override (z) (no longer set)",
        "[2/5] override (y) (no longer set)",
        "[3/5] override (a)",
        "[4/5] override (b)",
        "[5/5] override (c)",
    ]
    assert check.runs == ["10 10 10", "10 10 10", "20 10 10", "20 20 10", "20 20 20"]
    assert (result.exit_code, rig.values("yz")) == (0, ["10", "10"])


@pytest.mark.parametrize(
    ("is_refused", "why"),
    [(False, "it broke the check: slow"), (True, "could not set it to 20: no")],
)
def test_one_by_one_stops_at_the_line_to_blame(rig, is_refused, why):
    refusing(rig, "b", "20" if is_refused else "")
    probe = Probe(unwell_at(rig, b=20), one_by_one=True)
    result = rig.change(asking(a=20, b=20, c=20), probe=probe)
    assert result.failures == (Failure("b", "b", why, "override (b)"),)
    assert (result.exit_code, rig.values("ab"), rig["c"].written) == (3, ["10", "10"], [])


@pytest.mark.parametrize("earlier", [None, "15", "25"])
def test_with_keep_going_the_line_to_blame_is_undone_and_held(rig, earlier):
    if earlier:
        rig.set(b=earlier)
    rig.knob("b", disturbs=lambda _: [rig["effect"]])
    probe = Probe(unwell_at(rig, b=20), one_by_one=True)
    wanted = asking(a=20, b=20, c=20)
    result = rig.change(wanted, probe=probe, keep_going=True)
    before, why = earlier or "10", "it broke the check: slow"
    assert (result.exit_code, rig.values("abc")) == (4, ["20", before, "20"])
    assert changes(result) == [
        ("a", "10", "20", "applied"),
        ("b", before, "20", "reverted"),
        ("c", "10", "20", "applied"),
    ]
    assert reasons(result) == [("b", f"{why}; it is held until `tuneprof unset b`")]
    assert rig.state.overrides == {**wanted, "b": Override("b", goal(earlier), "failed the check")}
    entry = LeftOut("b", goal("20"), "override (b)", why, "check", goal(earlier))
    assert rig.state.left_out == {"b": entry}
    kept = {id: each.read_back for id, each in rig.state.records.items()}
    assert kept == {"a": "20", "c": "20", **({"b": earlier} if earlier else {})}


def test_a_release_that_breaks_the_check_is_held_at_the_old_goal(rig):
    rig.set(b=20)
    rig.change({}, probe=Probe(unwell_at(rig, b=10), one_by_one=True), keep_going=True)
    assert rig.state.overrides == {"b": Override("b", goal("20"), "failed the check")}
    assert (rig["b"].value, rig.state.left_out) == ("20", {})


@pytest.mark.parametrize(("refused", "why"), [("10", "it would not go back"), ("", "slow")])
def test_if_undoing_the_line_does_not_help_all_goes_back(rig, refused, why):
    refusing(rig, "b", refused)
    probe = Probe(lambda: "slow" if rig["b"].written else "", one_by_one=True)
    result = rig.change(asking(a=20, b=20, c=20), probe=probe, keep_going=True)
    assert reasons(result)[0] == (
        "b",
        f"it broke the check: slow; and undoing it did not help: {why}",
    )
    assert (rig["a"].value, rig["c"].written, rig.state.overrides) == ("10", [], {})


def test_the_pause_before_a_check_counts_down(rig, monkeypatch):
    clock, said = [1000.0], []
    monkeypatch.setattr(time, "monotonic", lambda: clock[-1])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(round(clock[-1] + seconds, 3)))
    context = rig.context()
    context.host.progress = said.append
    rig.context = lambda: context
    rig.change(asking(a=20), probe=Probe(str, pause=1.3))
    assert said == ["pausing for 2 s"] * 2 + ["pausing for 1 s"] * 5
    assert clock[-3:] == [1001.0, 1001.2, 1001.3]


def test_an_interrupted_check_has_failed(rig):
    result = rig.change(asking(a=20), probe=Probe(raising(InterruptedError())))
    assert reasons(result) == [("--check", "it failed after the changes: interrupted")]


@pytest.mark.parametrize(
    ("is_contained", "values"), [(True, ["10", "20", "20"]), (False, ["20", "10", "15"])]
)
def test_after_a_write_with_unknown_reach_the_lines_are_matched_anew(
    rig, monkeypatch, is_contained, values
):
    def wants(plugin, section, out):
        is_loaded = rig["module"].value == "20"
        entry, other = section.entries.values()
        out.want(rig["new" if is_loaded else "old"], entry)
        out.want(rig["changed"], other if is_loaded else entry)
        out.want(rig["same"], entry)
        out.warn(entry, f"looked at {rig['module'].value}")
        if not is_loaded:
            out.matches_nothing(entry, "disk")

    monkeypatch.setattr(InMemory, "wants", wants)
    rig.apply(profile("p", x=20, y=15))
    rig["same"].value = "33"
    rig.knob("module", is_contained=is_contained)
    result = rig.set(module=20)
    assert rig.values(["new", "old", "changed", "same"]) == [*values, "33"]
    last = "x: this matches no disk" if is_contained else "x: looked at 20"
    assert [each.message for each in result.warnings] == ["x: looked at 10", last]
    assert rig.journal.replaced_since(2)[2].brought == ([] if is_contained else ["new"])


def test_a_setting_that_failed_or_was_skipped_is_not_listed_again_as_different(rig):
    refusing(rig, "a", "20")
    rig.knob("b", is_check=True)
    result = rig.change(asking(a=20, b=20), keep_going=True)
    assert (skipped(result), [name for name, _ in reasons(result)]) == ([("b", "drift", "")], ["a"])


@pytest.mark.parametrize(("is_written", "code"), [(True, 3), (False, 0)])
def test_only_a_knob_that_was_written_must_pass_its_own_check(rig, is_written, code):
    rig.set(a=20)
    rig.knob("a", fault=lambda: "broken")
    rig.knob("b", disturbs=lambda _: [rig["a"]])
    resets(rig, "b", "a", "10" if is_written else "20")
    assert rig.change(asking(a=20, b=20), kind="undo").exit_code == code


def test_the_intent_of_a_further_pass_is_on_disk_before_its_writes(rig):
    missing(rig, "a", Unsupported())
    resets(rig, "b", "a")
    intents = []
    rig.after_write("a", lambda _: intents.append(rig.journal.intent(1)[0]["steps"]))
    rig.set(a=20, b=20)
    assert [[(row["id"], row["before"]) for row in rows] for rows in intents] == [
        [("b", "10"), ("a", "10")]
    ]


@pytest.mark.parametrize(("refused", "code"), [("", 3), ("20", 4)])
def test_a_bystander_that_will_not_go_back_makes_the_put_back_partial(rig, refused, code):
    rig.set(a=20)
    refusing(rig, "a", refused)
    rig.knob("b", is_contained=False)
    rig.after_write("b", lambda value: value == "10" and rig.knob("a", value="5"))
    refusing(rig, "c", "20")
    result = rig.set(b=20, c=20)
    assert (result.exit_code, rig["a"].value) == (code, "5" if refused else "20")
    assert reasons(result)[1:] == [("a", "could not put it back to 20: no")] * bool(refused)


@pytest.mark.parametrize("code", ["in-doubt", "fallback", "unused"])
def test_a_command_is_only_partly_done_while_a_lost_transaction_is_in_doubt(rig, code):
    context = rig.context()
    context.findings.warn(Problem(Source("journal"), "why", code=fresh(code)))
    rig.context = lambda: context
    assert rig.set(a=20).exit_code == (4 if code == "in-doubt" else 0)


@pytest.mark.parametrize(
    ("verb", "fields", "is_unattended"),
    [
        ("apply", {}, False),
        ("apply", dict(kind="action"), False),
        ("boot", dict(kind=fresh("automatic")), True),
        ("fallback", dict(fallback="notice"), True),
        ("start", {}, True),
        ("end", {}, True),
    ],
)
def test_which_requests_have_nobody_waiting_for_them(verb, fields, is_unattended):
    assert Request(verb, "", **fields).is_unattended is is_unattended


@pytest.mark.parametrize("probe", [Probe(str), Probe(str, one_by_one=True)])
def test_settings_that_go_are_all_released_under_a_check(rig, probe):
    rig.set(a=20, b=20, c=20)
    assert rig.change({}, probe=probe).exit_code == 0
    assert (rig.values("abc"), rig.state.records) == (["10"] * 3, {})
