"""Which transaction or change an undo takes back, what it refuses, and what it leaves."""

from typing import get_args

import pytest

from tests.engine.knobs import fresh, goal, raising
from tests.engine.rig import asking, changes, profile, skipped
from tests.journal.rows import change, left_out, override, record, state
from tuneprof.engine import naming, undo
from tuneprof.engine.planner import Scope
from tuneprof.engine.undo import return_to, undo_transaction
from tuneprof.engine.undo_changes import earlier_values, foreign_change, undo_changes
from tuneprof.errors import RefusedError
from tuneprof.journal.history import TransactionKind, Undoable
from tuneprof.journal.state import Override, Replaced, Staged, Temporary, Unconfirmed
from tuneprof.plugin import Objection


@pytest.fixture(autouse=True)
def names_are_ids(rig, monkeypatch):
    monkeypatch.setattr(naming, "knobs_named", lambda ids, *_: [rig[id] for id in ids.split(",")])


def refusal(call, *arguments):
    with pytest.raises(RefusedError) as refused:
        call(*arguments)
    return str(refused.value)


def journaled(rig, *rows):
    """Each is a kind, then perhaps a state and what it undoes. A `*` marks the undoable ones."""
    for row in rows:
        kind, outcome, undoes = [*row.lstrip("*").split(), "", ""][:3]
        number = rig.journal.begin(kind, kind, "ann", "boot-1", {}).transaction
        previous = Replaced() if row[0] == "*" else None
        undone = int(undoes) if undoes else None
        rig.journal.finish(number, outcome or "done", state(), [], previous, None, undone)


def overrides(rig):
    return {id: (str(each.goal), each.origin) for id, each in rig.state.overrides.items()}


def states(rig):
    return [c.state for each in rig.journal.transactions(None) for c in each.changes]


@pytest.mark.parametrize(
    ("later", "in_the_way"),
    [
        ([], None),
        (["boot", "hotplug", "auto-repair", "measure", "start"], None),
        (["repair"], 4),
        (["set failed"], 4),
        (["set unfinished"], 4),
        (["revert"], 4),
        (["set undone"], None),
        (["set failed", "hotplug"], 4),
        (["set", "repair"], 5),
        # Once a rollback has come after it, only what still stands is in the way.
        (["set failed", "rollback"], None),
        (["revert", "rollback"], None),
        (["set", "rollback"], 4),
        (["apply partial", "rollback"], 4),
        (["repair", "set undone", "undo done 5"], 4),
        (["set failed", "set undone"], None),
        (["set failed", "set undone", "rollback"], None),
        (["repair", "undo done 2"], None),
        (["repair", "undo partial 2"], None),
        (["repair", "undo failed 2"], 4),
        (["repair", "undo"], None),
        (["repair", "set undone", "undo done 2", "undo done 5"], None),
        (["repair", "set undone", "undo done 5", "undo done 2"], None),
    ],
)
def test_a_bare_rollback_passes_over_no_command_that_a_person_gave(rig, later, in_the_way):
    journaled(rig, "*set", "*set", "*apply", *later)
    if in_the_way is None:
        assert undo.newest(rig.journal) == 3
    else:
        said = refusal(undo.newest, rig.journal)
        assert said.startswith(f"transaction {in_the_way} (")
        assert said.endswith("can be undone is 3 (apply): `tuneprof rollback --transaction 3`")


@pytest.mark.parametrize("before", range(4))
def test_the_newest_undoable_transaction_is_found_wherever_it_is(rig, before):
    journaled(rig, *["repair"] * before)
    assert refusal(undo.newest, rig.journal) == "there is no transaction left to roll back"
    journaled(rig, "*set")
    assert undo.newest(rig.journal) == before + 1
    journaled(rig, "repair", "rollback")
    assert refusal(undo.newest, rig.journal).startswith(f"transaction {before + 2} (repair) only")


@pytest.mark.parametrize("number", [-1, 0, 3, 2**62, 2**63, 2**70])
def test_a_number_that_is_no_transaction_is_refused(rig, number):
    journaled(rig, "*set", "*set")
    said = f"there is no transaction {number}; see `tuneprof history`"
    assert refusal(rig.do, undo_transaction, number, False) == said
    assert refusal(rig.do, return_to, number, False) == said


@pytest.mark.parametrize(
    ("kind", "outcome", "made", "why"),
    [
        ("set", "failed", [], "did not finish, and has been put back already"),
        ("set", "recovered", [], "did not finish, and has been put back already"),
        ("set", "undone", [], "has been undone already"),
        ("undo", "done", [], "is itself an undo, which `tuneprof rollback --to 5` takes back"),
        ("revert", "done", [], "is itself an undo, which `tuneprof rollback --to 5` takes back"),
        (
            "rollback",
            "done",
            [change(), change(undoes=7)],
            "is itself an undo, which `tuneprof rollback 2` takes back",
        ),
        (
            "set",
            "done",
            [change()],
            "can no longer be undone whole; `rollback SETTING` still works",
        ),
        (
            "set",
            "unfinished",
            [change(kind="repair"), change(kind="action")],
            "only wrote again what was wanted already, so it has nothing to undo",
        ),
    ],
)
def test_a_transaction_without_an_undo_says_why(rig, kind, outcome, made, why):
    journaled(rig, *["*set"] * 5)
    rig.journal.begin(kind, "typed", "ann", "boot-1", {})
    rig.journal.finish(6, outcome, state(), [(each, None) for each in made])
    assert refusal(rig.do, undo_transaction, 6, False) == f"transaction 6 (typed) {why}"


@pytest.mark.parametrize("count", [1, 10, 11, 12])
def test_the_ten_newest_transactions_in_the_way_are_named(rig, count):
    rig.set(b=20)
    for value in range(20, 21 + count):
        rig.set(a=value)
    rig.set(c=20)
    named = [f"{number} (set)" for number in range(count + 2, 2, -1)][:10] + ["..."] * (count > 10)
    assert refusal(rig.do, undo_transaction, 2, False) == (
        f"later transactions stand in the way of undoing 2: {', '.join(named)}; "
        f"`tuneprof rollback --transaction {count + 2}` undoes the newest, "
        "or `tuneprof rollback --to 1` goes back behind them all"
    )


@pytest.mark.parametrize("kind", ["repair", "automatic"])
def test_a_later_write_that_nobody_chose_is_not_in_the_way(rig, kind):
    rig.apply(profile("p", a=20))
    rig["a"].value = "33"
    rig.knob("a", companion=kind == "automatic")
    rig.change(asking(b=20))
    result = rig.do(undo_transaction, 1, False)
    assert (changes(result), overrides(rig)) == ([("a", "20", "10", "applied")], {"b": ("20", "b")})
    assert rig.journal.heads(3)[0][3:] == (
        "rollback --transaction 1",
        "done",
        (),
        (),
        "",
        "undo",
        1,
    )


def test_only_changes_that_were_made_are_called_undone(rig):
    rig.knob("b", write=raising(OSError(22, "no")))
    rig.knob("c", is_final="20".__eq__)
    rig.apply(profile("p", a=20, b=20, c=20), keep_going=True)
    result = rig.do(undo_transaction, 1, False)
    assert (result.exit_code, skipped(result)) == (4, [("c", "final", "it lasts until reboot")])
    assert states(rig) == ["undone", "failed", "applied", "applied"]
    assert (rig.state.overrides, rig.state.left_out) == ({}, {})


P, Q, R = profile("p", a=20), profile("q", b=20), profile("r", c=20)


@pytest.mark.parametrize(("verb", "is_free"), [("restack", True), ("apply", False)])
@pytest.mark.parametrize("field", ["layers", "bindings"])
def test_a_layer_is_taken_out_from_under_one_that_was_added_but_not_from_under_an_apply(
    rig, verb, is_free, field
):
    stack = [
        each._replace(lifetime=each.lifetime._replace(kind="while", unit="db"))
        for each in (P, Q, R)
    ]
    stack = [P, Q, R] if field == "layers" else stack
    for count in (1, 2, 3):
        rig.change({}, verb, target={field: tuple(stack[:count])})
    if is_free:
        rig.do(undo_transaction, 2, False)
        assert getattr(rig.state, field) == (stack[0], stack[2])
        assert rig.values("abc") == (["20", "10", "20"] if field == "layers" else ["10"] * 3)
    else:
        assert "in the way of undoing 2: 3 (apply);" in refusal(rig.do, undo_transaction, 2, False)


def test_a_layer_that_was_edited_since_cannot_be_taken_out(rig):
    rig.apply(P)
    rig.apply(profile("p", a=20, b=20), verb="restack")
    assert refusal(rig.do, undo_transaction, 1, False) == (
        "later transactions stand in the way of undoing 1: 2 (restack); "
        "`tuneprof rollback --transaction 2` undoes the newest"
    )


@pytest.mark.parametrize("value", [15, 25])
def test_a_change_that_a_later_layer_now_wants_otherwise_stands_for_the_way_to_that(rig, value):
    below, top = profile("q", a=value), profile("r", a=20, b=20)
    rig.apply(top, verb="restack")
    rig.apply(below, top, verb="restack")
    result = rig.do(undo_transaction, 1, False)
    assert changes(result) == [("b", "20", "10", "applied"), ("a", "20", str(value), "applied")]
    assert (states(rig)[:2], rig.state.overrides) == (["applied", "undone"], {})


@pytest.mark.parametrize(("boot", "after"), [("boot-1", "45"), ("boot-0", "30"), ("boot-2", "30")])
@pytest.mark.parametrize("command", [undo_transaction, undo_changes])
def test_a_bound_goes_back_to_the_value_that_met_it_in_this_boot(rig, command, boot, after):
    rig.set(a=">30")
    rig["a"].value = "45"
    rig.set(a=70)
    rig.state = rig.state._replace(boot_id=boot)
    rig.do(command, 2, False)
    assert rig["a"].value == after


@pytest.mark.parametrize("earlier", ["15", "25", None])
def test_a_change_that_the_earlier_layers_want_too_is_held_by_an_override(rig, earlier):
    """As when the layers reach a device that has come since."""
    rig.state = state(layers=(P,), records={"a": record(earlier)} if earlier else {})
    rig["a"].value = earlier or "10"
    rig.apply(P, profile("q", b=20))
    rig.do(undo_transaction, 1, False)
    assert rig.values("ab") == [earlier or "10", "10"]
    assert rig.state.overrides == {"a": Override("a", goal(earlier), "rollback of transaction 1")}


@pytest.mark.parametrize(
    ("retunes", "live", "kind", "is_held"),
    [
        (False, "20", "change", True),
        (False, "33", "change", True),
        (True, "20", "change", True),
        (True, "19", "change", False),
        (True, "21", "change", False),
        (False, "20", "automatic", False),
        (False, "20", "undo", False),
    ],
)
def test_it_is_held_only_if_a_person_made_it_and_it_would_else_stay(
    rig, retunes, live, kind, is_held
):
    rig.state = state(layers=(P,))
    rig.change(
        asking(b=20) if retunes else {},
        kind=kind,
        is_undoable=True,
        target=dict(forced={"z": goal("1")}),
        scope=Scope("ab"),
    )
    rig["a"].value = live
    rig.do(undo_transaction, 1, True)
    assert list(rig.state.overrides) == (["a"] if is_held else [])


@pytest.mark.parametrize("older", [15, 25])
def test_a_change_that_the_earlier_layers_want_otherwise_is_not_held(rig, older):
    rig.state = state(layers=(profile("p", a=older),))
    rig.apply(P)
    rig.do(undo_transaction, 1, False)
    assert (rig["a"].value, rig.state.overrides) == (str(older), {})


@pytest.mark.parametrize(("boot", "back"), [("boot-1", "bc"), ("boot-0", "c"), ("boot-2", "c")])
def test_the_rulings_that_a_transaction_displaced_come_back(rig, boot, back):
    out = {"b": left_out("boot"), "c": left_out("setting")}
    rig.state = state(overrides=asking(z=10), left_out=out, forced={"old": goal("1")})
    rig.knob("a", objection=lambda _, value, __: value == "20" and Objection("no", True))
    rig.change(asking(a=20), scope=Scope(overrules=True), target=dict(left_out={}))
    assert (rig.state.forced, rig.state.left_out) == ({"a": goal("20")}, {})
    rig.state = rig.state._replace(boot_id=fresh(boot))
    rig.do(undo_transaction, 1, False)
    assert (rig.state.forced, rig.state.left_out) == (
        {"old": goal("1")},
        {id: out[id] for id in back},
    )


@pytest.mark.parametrize("verb", ["stage", "apply", "boot"])
@pytest.mark.parametrize("waiting", [(), (Q,)])
def test_layers_that_waited_for_a_boot_wait_again_unless_a_boot_took_them_up(rig, verb, waiting):
    now = Staged(waiting, "boot-1" if waiting else "")
    rig.state = state(staged=Staged((P,), "boot-0"))
    rig.change({}, verb, target=dict(staged=now))
    warnings = [each.message for each in rig.do(undo_transaction, 1, False).warnings]
    assert rig.state.staged == (now if verb == "boot" else Staged((P,), "boot-1"))
    assert warnings == ["q no longer waits for the next boot"] * (verb != "boot") * len(waiting)


def test_staged_layers_are_undone_in_turn_but_around_other_commands(rig):
    for layer in (P, Q):
        rig.change({}, "stage", target=dict(staged=Staged((layer,), "boot-1")))
    rig.set(a=20)
    assert "undoing 1: 2 (stage);" in refusal(rig.do, undo_transaction, 1, False)
    rig.change(rig.state.overrides, "stage", target=dict(staged=Staged()))
    for number in (3, 4, 2, 1):
        rig.do(undo_transaction, number, False)
    assert rig.state.tuning == state().tuning


@pytest.mark.parametrize(
    ("options", "code", "value"),
    [
        (dict(force=True), 0, "15"),
        (dict(force=False, keep_going=True), 4, "33"),
        (dict(force=False, unattended=True), 0, "33"),
    ],
)
@pytest.mark.parametrize("earlier", [15, None])
def test_an_undo_overwrites_someone_elses_value_only_by_force(rig, options, code, value, earlier):
    rig.set(a=earlier)
    rig.set(a=20, b=20)
    rig["a"].value = "33"
    assert refusal(rig.do, undo_transaction, 2, False) == (
        "a is 33, but tuneprof left it at 20: someone else changed it; "
        "use --force to overwrite their value"
    )
    result = rig.do(undo_transaction, 2, **options)
    value = "10" if options["force"] and not earlier else value
    assert (result.exit_code, rig.values("ab")) == (code, [value, "10"])


def test_someones_value_on_a_released_knob_is_recorded_as_drift_of_the_goal_that_comes_back(rig):
    rig.set(a=20, b=20)
    rig.change({})
    rig["a"].value = "33"
    assert rig.do(undo_transaction, 2, False, keep_going=True).exit_code == 4
    assert rig.values("ab") == ["33", "20"]
    assert rig.state.records["a"][1:5] == ("33", "33", "20", goal("20"))


@pytest.mark.parametrize(
    ("boot", "force", "value"),
    [
        ("boot-1", False, "33"),
        ("boot-1", True, "20"),
        ("boot-0", False, None),
        ("boot-2", False, None),
    ],
)
def test_an_undo_spares_a_value_that_its_transaction_only_took_over(rig, boot, force, value):
    rig.set(a=20)
    rig["a"].value = "33"
    rig.set(a=33)
    rig.state = rig.state._replace(boot_id=fresh(boot))
    rig.do(undo_transaction, 2, force)
    assert rig["a"].value == (value or "20")


def test_an_undo_does_not_mend_what_its_transaction_did_not_change(rig):
    rig.state = state(layers=(profile("p", unset=20, drifted=20),), records={"drifted": record()})
    rig.set(a=20)
    assert changes(rig.do(undo_transaction, 1, False)) == [("a", "20", "10", "applied")]


@pytest.mark.usefixtures("daemon_runs")
@pytest.mark.parametrize("live", ["20", "30"])
def test_the_revert_takes_a_value_that_the_daemon_has_put_back_for_its_own(rig, live):
    rig.set(a=20)
    before = rig.state
    rig.change(asking(a=30, b=30), confirm_within=60)
    rig["a"].value, rig["b"].value = live, "10"
    earlier = len(rig["a"].written)
    result = rig.do(undo.revert_unconfirmed)
    assert sorted(changes(result)) == [("a", "30", "20", "applied"), ("b", "30", "10", "applied")]
    assert (rig["a"].written[earlier:], rig["b"].written) == (["20"] * (live == "30"), ["30"])
    assert (result.exit_code, rig.state) == (0, before._replace(serial=3))
    assert rig.journal.heads(3)[0].command == "revert (not confirmed)"


def test_a_revert_with_nothing_to_take_back_only_ends_the_wait(rig):
    rig.knob("a", read=raising(OSError(5, "no")))
    rig.state = state(overrides=asking(a=20, b=20), unconfirmed=Unconfirmed(None, 0, "boot-1"))
    result = rig.do(undo.revert_unconfirmed)
    assert [row[:2] for row in skipped(result)] == [("a", "error"), ("b", "drift")]
    assert (result.transaction, rig.state.unconfirmed, rig["b"].value) == (None, None, "10")


def test_dropping_the_override_of_a_later_rollback_puts_its_older_change_back_in_force(rig):
    rig.apply(P)
    rig.set(a=30)
    for number in (2, 1):
        rig.do(undo_changes, number, False)
    assert states(rig) == ["undone", "undone", "applied", "applied"]
    rig.do(undo_transaction, 2, False)
    assert (rig["a"].value, states(rig)) == (
        "20",
        ["applied", "undone", "applied", "undone", "applied"],
    )


def test_a_return_brings_back_the_tuning_and_rulings_of_then_and_finishes_what_is_owed(rig):
    lasting = {"x": left_out("setting")}
    staged = Staged((Q,), "boot-0")
    rig.change(asking(a=20), target=dict(left_out=lasting, staged=staged))
    rig.change(asking(a=30, b=30), target=dict(left_out={"y": left_out("line")}, staged=Staged()))
    rig.knob("owed", value="20")
    rig.state = rig.state._replace(
        records={**rig.state.records, "owed": record(name="owed", goal=None)},
        left_out={**rig.state.left_out, "z": left_out("boot")},
    )
    result = rig.do(return_to, 1, False)
    assert (result.exit_code, rig.values(["a", "b", "owed"])) == (0, ["20", "10", "10"])
    assert rig.state.left_out == {"z": left_out("boot"), **lasting}
    assert (rig.state.overrides, rig.state.staged) == (asking(a=20), Staged((Q,), "boot-1"))


def test_a_return_can_be_repeated_to_finish_what_it_could_not_write(rig):
    rig.set(a=20)
    rig.set(a=30)
    rig.knob("a", write=raising(OSError(16, "busy")))
    assert rig.do(return_to, 1, False).exit_code == 3
    assert rig.do(return_to, 1, False, keep_going=True).exit_code == 4
    del rig["a"].write
    assert changes(rig.do(return_to, 1, False)) == [("a", "30", "20", "applied")]
    assert (rig.state.failures, rig.state.left_out) == ({}, {})


@pytest.mark.parametrize(
    ("known", "aim", "live", "was_written", "left"),
    [
        (dict(records={"a": record()}), "15", "33", False, "20"),
        (dict(records={"a": record()}), None, "33", False, "20"),
        (dict(records={"a": record()}), "15", "20", False, None),
        (dict(records={"a": record()}), ">15", "33", False, None),
        (dict(records={"a": record()}), "15", "10", False, "20"),
        (dict(records={"a": record()}), None, "10", False, None),
        (dict(records={"a": record()}), ">15", None, False, None),
        (dict(records={"a": record(read_back=None)}), "15", "33", False, None),
        (dict(held={"a": "7"}), "15", "33", True, "7"),
        (dict(held={"a": "7"}), "15", "33", False, None),
        (dict(held={"a": "7"}), None, "33", True, None),
        ({}, "15", "33", True, None),
    ],
)
def test_whose_value_an_undo_would_overwrite(rig, known, aim, live, was_written, left):
    rig.state = state(**known)
    said = foreign_change(rig.session(), rig.knob("a", value=live), goal(aim), was_written)
    assert said == (
        f"a is {live}, but tuneprof left it at {left}: someone else changed it" if left else ""
    )


def test_a_value_that_did_not_exist_is_no_earlier_value(rig):
    rows = [Undoable(each, None, "boot-1") for each in (change("a", None), change("b"))]
    assert earlier_values(rig.session(), rows) == {"b": "10"}


@pytest.mark.parametrize(
    ("made", "number", "said"),
    [
        (change(), "2", "there is no change 2; see `tuneprof history`"),
        (change(), "9" * 19, f"there is no change {'9' * 19}; see `tuneprof history`"),
        (change(), "0" * 17 + "1", f"there is no change {'0' * 17}1; see `tuneprof history`"),
        (
            change(state="failed"),
            "0" * 16 + "1",
            f"change {'0' * 16}1 is not in force: its state is failed",
        ),
        (change(kind="action"), 1, "change 1 was an action, which cannot be undone"),
        (
            change(kind="repair"),
            1,
            "change 1 only put back a value that had drifted; try `tuneprof rollback a`",
        ),
        (
            change(kind="temporary"),
            1,
            "change 1 came or went with temporary tuning, which `apply --remove` or `unset` ends",
        ),
        (change("helper"), 1, "change 1 serves other changes, and goes when they do"),
        (
            change(kind="automatic"),
            "a",
            "no change to a is left to roll back; see `tuneprof history`",
        ),
        (change(), "١", "no change to ١ is left to roll back; see `tuneprof history`"),  # noqa: RUF001
    ],
)
def test_a_change_that_cannot_be_undone_says_why(rig, made, number, said):
    rig.knob("helper", companion=True)
    rig.journal.begin("set", "", "", "boot-1", {})
    rig.journal.finish(1, "done", state(), [(made, None)])
    assert refusal(rig.do, undo_changes, number, False) == said


@pytest.mark.parametrize(
    ("target", "command"), [(None, "rollback"), (2, "rollback 2"), ("a", "rollback a")]
)
def test_an_undone_change_is_held_by_an_override_that_names_it(rig, target, command):
    rig.set(a=20)
    rig.set(a=30)
    result = rig.do(undo_changes, target, False)
    assert [(c.before, c.after, c.kind, c.undoes) for c in result.changes] == [
        ("30", "20", "undo", 2)
    ]
    assert (overrides(rig), states(rig)) == (
        {"a": ("20", "rollback of change 2")},
        ["applied", "undone", "applied"],
    )
    assert rig.journal.heads(3)[0].command == command


@pytest.mark.parametrize("target", [1, "1"])
def test_a_buried_change_takes_force_and_then_undoes_those_above_it(rig, target):
    for value in (20, 30, 40):
        rig.set(a=value)
    assert refusal(rig.do, undo_changes, target, False) == (
        "change 3 has set a since change 1; roll that back first, or use --force"
    )
    rig.do(undo_changes, target, True)
    assert (rig["a"].value, states(rig)) == ("10", ["undone"] * 3 + ["applied"])


@pytest.mark.parametrize("padding", range(4))
@pytest.mark.parametrize("between", [None, 80, 95])
def test_a_value_that_was_forced_then_needs_no_force_to_come_back(rig, padding, between):
    rig.knob("a", objection=lambda _, value, __: value == "90" and Objection("no", True))
    for value in range(padding):
        rig.set(b=value)
    rig.change(asking(a=90), scope=Scope(overrules=True))
    if between:
        rig.set(a=between)
        rig.do(undo_changes, None, False)
    rig.set(a=20)
    rig.do(undo_changes, None, False)
    assert (rig["a"].value, rig.state.forced) == ("90", {"a": goal("90")})


@pytest.mark.parametrize(("now", "is_held"), [(20, False), (15, True), (25, True)])
def test_a_redo_gives_the_knob_back_to_its_layer_if_that_wants_the_same(rig, now, is_held):
    rig.apply(P)
    rig.do(undo_changes, 1, False)
    rig.apply(profile("p", a=now))
    rig.do(undo_changes, 2, False)
    assert (rig["a"].value, list(rig.state.overrides)) == ("20", ["a"] * is_held)
    assert states(rig) == ["applied", "undone", "applied"]


@pytest.mark.parametrize(
    ("lasting", "timed", "is_hidden"),
    [
        (dict(a=20), dict(a=15), True),
        (dict(a=20), dict(a=25), True),
        (dict(b=10), dict(a=25), True),
        (dict(a=20), dict(a=20), False),
        (dict(a=20), dict(b=5), False),
    ],
)
def test_a_rollback_does_not_hide_a_temporary_layer_behind_an_override(
    rig, lasting, timed, is_hidden
):
    rig.apply(profile("p", **lasting))
    rig.set(a=30)
    temporary = Temporary((profile("t", "until", until=2**40, **timed),))
    rig.state = rig.state._replace(temporary=temporary)
    warnings = [each.message for each in rig.do(undo_changes, None, False).warnings]
    assert (
        warnings == ["a keeps its value until the layer that comes and goes has ended"] * is_hidden
    )
    assert (rig["a"].value, list(rig.state.overrides)) == (
        str(timed.get("a", 20)),
        ["a"] * (not is_hidden),
    )


def test_a_rollback_ends_the_timed_override_of_its_own_setting_alone(rig):
    rig.set(a=20, b=20)
    timed = {id: override("30", id, until=2**40) for id in "ab"}
    rig.state = rig.state._replace(temporary=Temporary(overrides=timed))
    rig.do(undo_changes, "a", False)
    assert (rig["a"].value, rig.state.temporary.overrides) == ("10", {"b": timed["b"]})


@pytest.mark.parametrize(("traits", "undone"), [({}, ["a", "b"]), (dict(companion=True), ["b"])])
def test_by_name_a_hot_added_devices_change_is_undone_too(rig, traits, undone):
    rig.knob("a", **traits)
    rig.apply(P, verb="hotplug", kind="automatic")
    rig.set(b=20)
    assert sorted(each.name for each in rig.do(undo_changes, "a,b,c", False).changes) == undone


@pytest.mark.parametrize("padding", range(3))
@pytest.mark.parametrize("below", [15, 35])
@pytest.mark.parametrize(
    ("verb", "stack", "value"),
    [
        ("restack", "p", "10"),  # The layer's coming and going cancel out.
        ("unset", "p", "10"),
        ("set", "p", "30"),
        ("apply", "r", "30"),
        ("apply", "p r", "30"),
    ],
)
def test_by_name_a_change_that_went_with_its_layer_is_passed_over(
    rig, padding, below, verb, stack, value
):
    by_name = dict(p=profile("p", a=below), q=profile("q", a=30), r=profile("r", a=below))
    for number in range(padding):
        rig.set(b=number)
    rig.apply(by_name["p"])
    rig.apply(by_name["p"], by_name["q"])
    rig.apply(*map(by_name.get, stack.split()), verb=verb)
    rig.do(undo_changes, "a", False)
    assert rig["a"].value == value


@pytest.mark.parametrize(
    ("others", "value"), [({}, "10"), (dict(b=10), "30"), (dict(b=10, c=10), "30")]
)
def test_by_name_a_change_that_went_with_its_override_is_passed_over(rig, others, value):
    rig.apply(P)
    rig.set(a=30)
    rig.change(asking(**others), "unset")
    rig.do(undo_changes, "a", False)
    assert rig["a"].value == value


@pytest.mark.parametrize("hidden", [15, 25])
def test_by_name_a_removal_that_uncovered_a_new_value_is_undone_itself(rig, hidden):
    rig.set(a=20)
    rig.set(a=30)
    rig.apply(profile("p", a=hidden))
    rig.change({}, "unset")
    rig.do(undo_changes, "a", False)
    assert rig["a"].value == "30"


def test_a_transaction_with_a_large_number_can_be_undone(connections, rig):
    rig.journal.detach()
    connections[-1].execute("INSERT INTO sqlite_sequence VALUES ('transactions', ?)", (10**15,))
    number = rig.set(a=20).transaction
    assert undo.newest(rig.journal) == number == 10**15 + 1
    assert [(each.id, len(each.changes)) for each in rig.journal.newest_first("", ["a"])] == [
        (number, 1)
    ]
    assert changes(rig.do(undo_transaction, number, False)) == [("a", "20", "10", "applied")]


@pytest.mark.parametrize("kind", get_args(TransactionKind))
def test_a_bare_rollback_stops_at_what_a_person_chose_and_at_a_revert(rig, kind):
    journaled(rig, "*apply", kind)
    passed = "rollback undo begin start end boot fallback hotplug auto-repair measure".split()
    if kind in passed:
        assert undo.newest(rig.journal) == 1
    else:
        assert refusal(undo.newest, rig.journal).startswith(f"transaction 2 ({kind})")


@pytest.mark.parametrize("released", [False, True])
def test_one_change_is_undone_over_someone_elses_value_only_by_force(rig, released):
    rig.set(a=20)
    rig.change({} if released else asking(a=30))
    rig["a"].value = "33"
    assert "someone else changed it" in refusal(rig.do, undo_changes, 2, False)
    assert changes(rig.do(undo_changes, 2, True)) == [("a", "33", "20", "applied")]


def test_force_also_puts_an_original_back_over_someone_elses_value(rig):
    rig.set(a=20)
    rig["a"].value = "33"
    assert changes(rig.do(undo_changes, 1, True)) == [("a", "33", "10", "applied")]


def test_a_value_that_was_never_forced_does_not_come_back_past_a_guard(rig):
    rig.set(a=90)
    rig.set(a=20)
    rig.knob("a", objection=lambda *_: Objection("no", forceable=True))
    assert "a: no" in refusal(rig.do, undo_changes, None, False)


@pytest.mark.parametrize("first", [False, True])
def test_a_rollback_from_before_a_transaction_is_not_that_ones_to_redo(rig, first):
    rig.apply(profile("p", a=20, b=20))
    rig.do(undo_changes, "a" if first else "b", False)
    rig.set(a=30)
    rig.do(undo_changes, "a", False)
    before = states(rig)
    rig.do(undo_transaction, 3, False)
    assert states(rig)[:3] == before[:3]


@pytest.mark.parametrize("live", ["15", "33"])
@pytest.mark.usefixtures("daemon_runs")
def test_the_revert_leaves_someone_elses_value(rig, live):
    rig.set(a=20)
    rig.change(asking(a=30), confirm_within=60)
    rig["a"].value = live
    result = rig.do(undo.revert_unconfirmed)
    assert (result.exit_code, result.changes, rig["a"].value) == (0, (), live)
    assert rig.state.records["a"].read_back == "30"


def test_a_return_does_not_repair_drift_and_says_if_it_spared_a_value(rig):
    rig.set(a=20, b=20)
    rig.set(a=30)
    rig["a"].value = rig["b"].value = "33"
    assert rig.do(return_to, 1, False, keep_going=True).exit_code == 4
    assert rig.values("ab") == ["33", "33"]


def test_an_undo_goes_by_the_lasting_tuning_and_holds_nothing_under_a_timed_override(rig):
    rig.apply(P)
    rig.set(a=30)
    rig.state = rig.state._replace(
        temporary=Temporary(overrides={"a": override("30", until=2**40)})
    )
    rig.do(undo_transaction, 2, False)
    assert (rig["a"].value, rig.state.overrides) == ("30", {})
