"""The state that a transaction leaves, and what it keeps for its undo."""

from typing import get_args

import pytest

from tests.engine.knobs import fresh, goal, raising
from tests.engine.rig import asking
from tests.journal.rows import change, layer, layers, left_out, override, record, state
from tuneprof.engine import commit
from tuneprof.engine.passes import Passes, WriteOptions
from tuneprof.engine.planner import Scope
from tuneprof.journal.history import SideEffect, TransactionKind
from tuneprof.journal.state import (
    Failure,
    LeftOut,
    Reason,
    Replaced,
    Staged,
    Temporary,
    Unconfirmed,
)
from tuneprof.plugin import Dormant, Objection

OLD, NEW = Reason("old", "bo"), Reason("new", "ann")
REFUSED = "could not set it to 20: no"


@pytest.mark.parametrize(
    ("earlier", "aimed", "reason", "expected"),
    [
        (None, override("5"), NEW, NEW),
        (override("5", reason=OLD), override("5"), None, OLD),
        (override("5", reason=OLD), override("5"), NEW, NEW),
        (override("5", reason=OLD), override("4"), None, None),
        (override("5", reason=OLD), override("6"), None, None),
        (override("5"), override("5"), NEW, None),  # It is not what the command is about.
        (override("5"), override("4"), NEW, NEW),
        (override("5"), override("6"), NEW, NEW),
        (override("5"), override("6", reason=OLD), NEW, OLD),  # as an undo brings it back
    ],
)
def test_only_a_new_override_takes_the_commands_reason(earlier, aimed, reason, expected):
    old = state(overrides={"a": earlier} if earlier else {})
    found = commit.goal_of(state(overrides={"a": aimed}), old, reason)
    assert found.overrides == {"a": aimed._replace(reason=expected)}


@pytest.mark.parametrize(("names", "reason"), [("m", OLD), ("a", NEW), ("z", NEW), ("", NEW)])
def test_new_layers_take_the_reason_and_an_untuned_host_leaves_nothing_out(names, reason):
    out, old = {"a": left_out("line")}, state(layers=layers("m"), reason=OLD, serial=4)
    found = commit.goal_of(state(layers=layers(names), left_out=out), old, NEW)
    assert found == old._replace(layers=layers(names), reason=reason, left_out=out if names else {})


@pytest.mark.parametrize(
    ("temporary", "expected"),
    [
        (Temporary(started=["db", "unbound"]), Temporary(started=["db"], boot_id="boot-1")),
        (Temporary(started=["unbound"], boot_id="boot-1"), Temporary()),
        (Temporary(leases={"1": ["p"]}), Temporary(leases={"1": ["p"]}, boot_id="boot-1")),
    ],
)
def test_units_and_leases_belong_to_the_boot(temporary, expected):
    target = state(bindings=(layer("b", "while", unit="db"),), temporary=temporary)
    assert commit.goal_of(target, state(), None).temporary == expected


@pytest.fixture
def after(rig):
    """The state that a command leaves, if it goes on past failures."""

    def run(old, overrides, verb="set", only=None, layers=None, force=False, **request):
        rig.state, context = old._replace(layers=()), rig.context()
        scope = Scope(only, overrules=force)
        proposal = rig.proposal(context, overrides, fresh(verb), scope, **request)
        aimed = proposal.wanted.state._replace(layers=old.layers if layers is None else layers)
        passes = Passes(context, commit.goal_of(aimed, old, None), proposal)
        passes.run(WriteOptions(True, lambda: False, lambda steps: None))
        return commit.state_after(context, old, proposal.request, passes)

    return run


@pytest.mark.parametrize("serial", [0, 5, 6])
def test_a_plain_write_adds_a_record_and_counts_the_save(after, serial):
    written = record(source="override (a)")
    assert after(state(serial=serial, hidden={"b": "b"}), asking(a=20)) == state(
        overrides=asking(a=20), records={"a": written}, serial=serial + 1
    )


@pytest.mark.parametrize(("only", "kept"), [(None, []), (["a"], ["b"]), ([], ["a", "b"])])
def test_a_failure_of_this_boot_is_remembered_until_its_setting_is_tried(after, only, kept):
    failures = {id: Failure(id, id, "why", "") for id in "ab"}
    out = {"a": left_out("boot"), "b": left_out("boot"), "c": left_out("setting")}
    found = after(
        state(failures=failures, left_out=out),
        asking(z=10),
        only=only,
        target=dict(left_out={"c": out["c"]}),
    )
    assert (list(found.failures), list(found.left_out)) == (kept, [*kept, "c"])
    emptied = after(state(left_out=out), {}, only=only)
    assert list(emptied.left_out) == kept


def test_a_line_that_failed_the_check_is_out_for_as_long_as_its_override(after):
    out = {"a": left_out("check"), "b": left_out("check"), "c": left_out("boot")}
    assert list(after(state(left_out=out), asking(a=None)).left_out) == ["a", "c"]


@pytest.mark.parametrize(
    ("traits", "reason", "verb", "extent"),
    [
        (dict(write=raising(OSError(22, "no"))), REFUSED, "apply", "setting"),
        (dict(write=raising(OSError(22, "no"))), REFUSED, "boot", "boot"),
        (dict(objection=lambda *_: Objection("no")), "no", "apply", "setting"),
        (dict(objection=lambda *_: Objection("no")), "no", "set", "boot"),
        (dict(read=raising(OSError(5, "no"))), "cannot read it: no", "apply", None),
    ],
)
def test_what_fails_stays_out_for_good_only_if_the_layers_were_chosen(
    rig, after, traits, reason, verb, extent
):
    rig.knob("a", **traits)
    old = state(failures={"a": Failure("a", "a", "earlier", ""), "b": Failure("b", "b", "", "")})
    found = after(old, asking(a=20), verb, ["a"])
    assert found.failures == {**old.failures, "a": Failure("a", "a", reason, "override (a)")}
    entry = LeftOut("a", goal("20"), "override (a)", reason, extent)
    assert found.left_out == ({"a": entry} if extent else {})


def test_a_line_that_fails_again_when_it_is_retried_stays_out_for_good(rig, after):
    for id in "ab":
        rig.knob(id, write=raising(OSError(22, "no")))
    old = state(left_out={id: left_out("setting", source=f"override ({id})") for id in "ac"})
    found = after(old, asking(a=20, b=20, c=20), "repair", target=dict(left_out={}))
    assert {id: entry.extent for id, entry in found.left_out.items()} == {
        "a": "setting",
        "b": "boot",
    }


WAITING = Unconfirmed(1, 5.0, "boot-1")


@pytest.mark.parametrize(
    ("verb", "options", "unconfirmed", "fallback"),
    [
        ("set", {}, None, "old"),
        ("hotplug", {}, WAITING, "old"),
        ("apply", {}, None, ""),
        ("apply", dict(confirm_within=60), Unconfirmed(None, 160, "boot-1"), ""),
        ("fallback", dict(fallback="new"), None, "new"),
    ],
)
def test_what_becomes_of_a_waiting_apply_and_of_a_fallbacks_notice(
    after, now, verb, options, unconfirmed, fallback
):
    found = after(state(unconfirmed=WAITING, fallback="old"), {}, verb, **options)
    assert (found.unconfirmed, found.fallback) == (unconfirmed, fallback)


@pytest.mark.parametrize(
    ("verb", "values", "is_still_missed"),
    [
        ("set", dict(a=20), True),
        ("end", {}, True),
        ("off", {}, False),
        ("apply", {}, False),
        ("boot", dict(a=20), False),
        ("fallback", dict(a=20), False),
    ],
)
def test_a_boot_stays_missed_while_anything_waits_for_it(after, verb, values, is_still_missed):
    assert after(state(missed_boot=True), asking(**values), verb).missed_boot is is_still_missed
    assert not after(state(), asking(**values), verb).missed_boot


@pytest.mark.parametrize(("names", "is_withheld"), [("m", True), ("a", False), ("z", False)])
def test_a_state_without_its_text_is_whole_once_it_has_other_layers(after, names, is_withheld):
    old = state(layers=layers("m"), withheld=True)
    assert after(old, {}, layers=layers(names)).withheld is is_withheld
    assert not after(old._replace(withheld=False), {}, layers=layers(names)).withheld


@pytest.mark.parametrize(
    ("records", "values", "names", "namespaces"),
    [
        ({}, {}, "", "old"),
        ({}, {}, "p", ""),
        ({}, dict(a=10), "", ""),
        ({"a": record(original="5", unmanaged="5", read_back="10")}, {}, "", ""),
    ],
)
def test_only_a_command_that_tunes_claims_the_namespaces(after, records, values, names, namespaces):
    old = state(records=records, namespaces="old")
    assert after(old, asking(**values), layers=layers(names)).namespaces == namespaces


@pytest.mark.parametrize(
    ("verb", "returning", "expected"),
    [("end", [], ["a", "b"]), ("set", [], []), ("apply", [], []), ("set", ["b", "c"], ["b"])],
)
def test_what_an_end_could_not_give_back_is_tried_again(rig, after, verb, returning, expected):
    rig.knob("a", value="20", write=raising(OSError(16, "busy")))
    rig.knob("b", read=raising(Dormant("asleep")))
    rig.knob("c", value="20")
    records = {id: record(name=id) for id in "abc"}
    old = state(records=records, temporary=Temporary(returning=returning, ends=[5]))
    found = after(old, asking(d=20), verb, "abcd")
    assert found.temporary == Temporary(returning=expected)
    dormant = Failure("b", "b", "asleep", "original") if "b" in expected else None
    assert found.failures.get("b") == dormant


def test_an_end_tries_again_what_has_failed_or_is_owed_but_not_what_is_skipped(rig, after):
    rig.knob("failed", write=raising(OSError(16, "busy")))
    rig.knob("theirs", value="33")
    rig.knob("check", is_check=True)
    rig.knob("none", read=raising(Dormant("asleep")))
    records = {"theirs": record(name="theirs"), "owed": record(name="owed", goal=None)}
    old = state(records=records, temporary=Temporary(returning=["owed"]))
    wanted = asking(failed=20, check=20, none=20)
    found = after(old, wanted, "end", [*wanted, "theirs"])
    assert (found.temporary.returning, list(found.failures)) == (["failed", "owed"], ["failed"])


@pytest.mark.parametrize(("kind", "kept"), [("change", "bd"), ("automatic", "abcde")])
def test_a_persons_command_sweeps_up_lapsed_overrides_whose_values_have_gone(after, kind, kept):
    overrides = {id: override("20", id, until=1) for id in "abce"} | asking(d=20)
    records = {id: record(value, id) for id, value in zip("abc", ("19", "20", "21"))}
    found = after(state(overrides=overrides, records=records), overrides, only=["d"], kind=kind)
    assert sorted(found.overrides) == list(kept)


@pytest.mark.parametrize(
    ("origin", "held", "records", "live", "expected"),
    [
        ("a", "7", {}, "33", "7"),
        ("a", None, {}, "33", "33"),
        ("a", None, {}, None, None),
        ("A", "7", {}, "33", "33"),
        ("b", "7", {}, "33", "33"),
        ("a", "7", {"a": record()}, "20", "10"),
    ],
)
def test_a_held_value_is_noted_when_it_is_left_and_not_again(
    rig, after, origin, held, records, live, expected
):
    rig.knob("a", value=live)
    old = state(overrides={"a": override(None, origin=origin)}, held={"a": held}, records=records)
    assert after(old, asking(a=None, b=20)).held == ({"a": expected} if expected else {})


@pytest.mark.parametrize(
    ("lasting", "was_forced", "timed", "for_good", "for_now"),
    [
        ("90", None, None, "90", None),
        ("20", None, "90", None, "90"),
        ("95", None, "90", None, "90"),
        (None, None, "90", None, "90"),
        (None, "80", "90", None, "90"),
        (None, "95", "90", None, "90"),
        ("90", "90", "20", "90", None),
        ("90", "90", "95", "90", "95"),
        ("95", "95", "90", "95", "90"),
        ("90", None, "90", "90", None),
    ],
)
def test_what_is_forced_for_a_time_does_not_outlast_it(
    rig, after, lasting, was_forced, timed, for_good, for_now
):
    def forced(value):
        return {"a": goal(value)} if value else {}

    rig.knob("a", objection=lambda _, value, __: int(value) > 50 and Objection("no", True))
    temporary = Temporary(overrides=asking(a=timed) if timed else asking(b=20))
    old = state(forced=forced(was_forced), temporary=temporary)
    found = after(old, asking(a=lasting) if lasting else {}, force=True)
    assert (found.forced, found.temporary.forced) == (forced(for_good), forced(for_now))


def test_an_absent_device_keeps_what_was_forced_for_it_beside_temporary_tuning(after):
    old = state(forced={"away": goal("90")}, temporary=Temporary(overrides=asking(b=20)))
    found = after(old, {}, only=["b"])
    assert (found.forced, found.temporary.forced) == (old.forced, {})


@pytest.mark.parametrize(
    ("made", "is_undoable"),
    [
        (change(), True),
        (change(kind="repair"), False),
        (change(kind="automatic"), False),
        (change(state="failed"), False),
    ],
)
def test_with_the_same_tuning_only_a_change_that_was_made_can_be_undone(made, is_undoable):
    found = commit.replaced(state(), state(), [made], {"z", "y"})
    assert found == (Replaced(boot_id="boot-1", brought=["y", "z"]) if is_undoable else None)


@pytest.mark.parametrize("other", ["a", "z"])
@pytest.mark.parametrize("field", ["layers", "bindings", "staged"])
def test_an_undo_gets_only_the_layers_that_were_replaced(field, other):
    def fields(name):
        return dict(layers=layers(name), bindings=layers(name), staged=Staged(layers(name)))

    old, new = state(**fields("m")), state(**{**fields("m"), field: fields(other)[field]})
    expected = Replaced(boot_id="boot-1", **{field: getattr(old, field)})
    assert commit.replaced(old, new, [], ()) == expected


@pytest.mark.parametrize(
    ("field", "row"),
    [("overrides", override), ("forced", goal), ("left_out", lambda v: left_out("line", v))],
)
def test_an_undo_gets_only_the_entries_that_were_displaced(field, row):
    old = {id: row("5") for id in ("same", "up", "down", "gone")}
    new = {"same": row("5"), "up": row("6"), "down": row("4"), "new": row("5")}
    found = commit.replaced(state(**{field: old}), state(**{field: new}), [], ())
    displaced = {"up": row("5"), "down": row("5"), "gone": row("5"), "new": None}
    assert found == Replaced(boot_id="boot-1", **{field: displaced})


def test_an_undo_gets_the_override_of_each_change_and_the_records_that_moved_without_one():
    overrides = {"a": override("20"), "b": override("20")}
    ids = ("a", "effect", "both", "same", "up", "down", "gone")
    old = state(overrides=overrides, records={id: record() for id in ids} | {"idle": record(None)})
    records = {"same": record(), "up": record("21"), "down": record("19"), "idle": record()}
    new = state(overrides={"a": overrides["a"]}, records=records)
    effects = tuple(SideEffect(id, "", "1", "2") for id in ("effect", "both"))
    made = [change(side_effects=effects), change("b"), change("both")]
    unwritten = {id: record() for id in ("up", "down", "gone")}
    assert commit.replaced(old, new, made, ()) == Replaced(None, overrides, unwritten, "boot-1")


@pytest.mark.parametrize("verb", get_args(TransactionKind))
def test_which_commands_leave_an_apply_waiting_and_which_end_a_fallback(after, verb):
    found = after(state(unconfirmed=WAITING, fallback="notice"), {}, verb)
    leave_it_waiting = "repair auto-repair begin start end boot hotplug".split()
    name_the_layers = "apply restack off rollback undo return".split()
    assert found.unconfirmed == (WAITING if verb in leave_it_waiting else None)
    assert found.fallback == ("" if verb in name_the_layers else "notice")
