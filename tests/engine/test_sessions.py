"""What a command finds and leaves beside its writes: crashes, deadlines, lifetimes and copies."""

import json
import stat

import pytest

from tests.engine.knobs import fresh, goal, raising, step
from tests.engine.rig import asking, changes, profile, skipped
from tests.journal.rows import layer, left_out, override, record, state
from tuneprof import paths
from tuneprof.engine import intents, lifetimes, locking
from tuneprof.engine.executor import Outcome
from tuneprof.engine.proposal import Request
from tuneprof.engine.steps import Step
from tuneprof.engine.temporary import TemporaryTransaction, WriteError
from tuneprof.engine.timed_revert import RevertPlan
from tuneprof.engine.wanted import in_force
from tuneprof.errors import Problem, ProfileError, RefusedError, Source
from tuneprof.host import leases, revert_plan
from tuneprof.host.revert_plan import WayBack
from tuneprof.journal import store
from tuneprof.journal.state import Temporary, Unconfirmed, Unfinished
from tuneprof.plugin import Objection

NO = OSError(22, "no")


def writes(rig, *ids, **fields):
    return [Step(rig[id], "10", "20", goal("20"), "p:1", **fields) for id in ids]


def crash(rig, steps, undoing=()):
    """Leaves the intent as a killed command would, and returns the session that comes next."""
    rig.journal.save(rig.state)
    session = rig.session()
    session.intend(session.begin("apply", "apply p", steps), steps, undoing)
    return lambda: locking.opened(rig.context(), rig.journal)


@pytest.mark.parametrize(
    ("traits", "value", "reported", "kept"),
    [
        (dict(value="10"), "10", [], None),
        (dict(value="20"), "10", [("reverted", "")], None),
        (dict(value="16", roundings=lambda _: ["16"]), "10", [("reverted", "")], None),
        (dict(value="10", roundings=lambda _: ["10"]), "10", [], None),
        (dict(value="05", roundings=lambda _: ["05"]), "10", [("reverted", "")], None),
        (dict(value="16"), "16", [("skipped", "left at 16, which someone else set")], "20"),
        (
            dict(value="33", is_exact=True),
            "33",
            [("skipped", "left at 33, which someone else set")],
            None,
        ),
        (dict(value=None), None, [], None),
        (dict(value="20", write=raising(NO)), "20", [("stuck", "no")], "20"),
    ],
)
def test_recovery_puts_back_what_was_written_and_reports_the_rest(
    rig, traits, value, reported, kept
):
    following = crash(rig, writes(rig, "a"))
    rig.knob("a", **traits)
    session = following()
    assert session.recovered[:2] == (1, "apply p")
    assert [(each.state, each.note) for each in session.recovered.changes] == reported
    assert (rig["a"].value, rig.journal.newest_outcome()) == (value, "recovered")
    known = {id: (each.original, each.read_back) for id, each in session.state.records.items()}
    assert known == ({"a": ("10", kept)} if kept else {})


@pytest.mark.parametrize(
    ("cause", "undoing", "effect"),
    [("20", [], "10"), ("10", ["a"], "10"), ("20", ["a"], "10"), ("10", [], "40")],
)
def test_recovery_restores_a_side_effect_only_if_its_cause_was_written(rig, cause, undoing, effect):
    moved = Step(rig["b"], "10", None, is_effect=True, causes=("a",))
    following = crash(rig, [*writes(rig, "a"), moved], undoing)
    rig["a"].value, rig["b"].value, noted = cause, "40", []
    rig.after_write("b", lambda _: noted.extend(rig.journal.intent(1)[0]["undoing"]))
    assert following().state.records == {}
    assert (rig.values("ab"), noted) == (["10", effect], ["a"] * (effect == "10"))


@pytest.mark.parametrize("boot", ["boot-0", "boot-2"])
def test_after_a_reboot_recovery_writes_only_files(rig, boot):
    rig.knob("file", persistent=True)
    following = crash(rig, writes(rig, "a", "file"))
    rig["a"].value = rig["file"].value = "20"
    rig.put("/proc/sys/kernel/random/boot_id", boot)
    following()
    assert rig.values(["a", "file"]) == ["20", "10"]


def test_recovery_sets_again_what_comes_back_with_a_module(rig):
    rig.state = state(records={"a": record(), "idle": record(goal=None), "theirs": record()})
    rig.knob("module", is_contained=False)
    following = crash(rig, writes(rig, "module", "b"))
    for id, value in dict(module="20", a=None, b=None, idle=None, theirs="33").items():
        rig[id].value = value
    rig.after_write("module", lambda _: [rig.knob(id, value="5") for id in ("a", "b", "idle")])
    following()
    assert rig.values(["a", "b", "idle", "theirs"]) == ["20", "10", "5", "33"]


def test_an_intent_follows_a_renamed_interface_and_drops_one_that_has_gone(rig):
    def steps(*names):
        return [step(f"net:{name}:mtu", causes=(f"net:{names[0]}:mtu",)) for name in names]

    for name, number in dict(eth0="2", eth1="3").items():
        rig.put(f"/sys/class/net/{name}/ifindex", number)
    intent = intents.of_steps(rig.context().host, steps("eth0", "eth1"), ["net:eth0:mtu"])
    assert intents.renamed(intent, rig.context().host) == intent
    rig.path("/sys/class/net/eth0").rename(rig.path("/sys/class/net/wan"))
    rig.path("/sys/class/net/eth1/ifindex").unlink()
    moved = intents.renamed(intent, rig.context().host)
    assert [(row["id"], row["causes"]) for row in moved["steps"]] == [
        ("net:wan:mtu", ["net:wan:mtu"])
    ]
    assert moved["undoing"] == ["net:wan:mtu"]


def test_others_are_told_of_every_setting_that_a_running_transaction_may_write(rig):
    session = rig.session()
    number, seen = session.begin("apply", "apply p", writes(rig, "m")), []
    for ids in ("a", "z", "m"):
        session.intend(number, writes(rig, *ids))
        seen.append("".join(store.read_copy(session.context.host).unfinished.settings))
    assert seen == ["ma", "maz", "maz"]


def test_a_new_journal_takes_up_the_crashed_transaction_of_the_lost_one(rig):
    session = rig.session()
    session.begin("set", "set a=20", writes(rig, "a"))
    rig["a"].value = "20"
    with store.writing(session.context.host) as new:
        assert changes(locking.opened(rig.context(), new).recovered) == [
            ("a", "10", "20", "reverted")
        ]
        assert [(head.kind, head.user) for head in new.heads(1)] == [("set", "ann")]


@pytest.mark.parametrize(
    ("spare", "boot", "hint"),
    [
        ({"serial": 4}, "boot-1", "check by hand: a, b"),
        ({"serial": 6}, "boot-1", "check by hand: a, b"),
        ({}, "boot-0", None),
        ({}, "boot-2", None),
    ],
)
def test_without_its_own_intent_a_crashed_transaction_of_this_boot_is_in_doubt(
    rig, spare, boot, hint
):
    context = rig.context()
    store.publish(
        context.host, state(boot_id=boot, serial=5, unfinished=Unfinished(1, "off", "", ("a", "b")))
    )
    rig.put(paths.SPARE_INTENT, json.dumps(spare))
    assert locking.opened(context, rig.journal).recovered is None
    assert [(each.code, each.hint) for each in context.warnings()] == [("in-doubt", hint)] * bool(
        hint
    )


@pytest.mark.parametrize("serial", [0, 5, 6])
def test_a_save_counts_only_if_the_state_has_changed(rig, serial):
    rig.state = state(serial=serial, fallback="m")
    session = rig.session()
    session.save(state(fallback=fresh("m"), serial=99))
    assert (session.state, rig.journal.state()) == (rig.state, None)
    for count, notice in enumerate("az", 1):
        session.save(state(fallback=notice))
        saved = state(fallback=notice, serial=serial + count)
        assert (
            session.state == rig.journal.state() == store.read_copy(session.context.host) == saved
        )


@pytest.mark.parametrize("serial", [5, 6])
@pytest.mark.parametrize(("number", "reason"), [(1, "fine"), (1, ""), (None, "fine")])
def test_a_confirmation_is_saved_with_its_reason_and_withdraws_the_plan(
    rig, now, serial, number, reason
):
    rig.journal.begin("apply", "", "", "", {}, "first")
    rig.state = state(serial=serial, unconfirmed=Unconfirmed(number, 101, "boot-1"))
    for path in (revert_plan.PATH, paths.SPARE_UNDO):
        rig.put(path, "")
    session = rig.session()
    assert session.confirm(reason) is True
    assert session.state == store.read_copy(session.context.host) == state(serial=serial + 1)
    assert rig.journal.heads(1)[0].reason == ("first; fine" if number and reason else "first")
    assert not (rig.path(revert_plan.PATH).exists() or rig.path(paths.SPARE_UNDO).exists())


@pytest.mark.parametrize("deadline", [None, 100, 101])
def test_a_confirmation_loses_to_the_deadline_even_while_it_is_being_saved(rig, now, deadline):
    rig.state = state(unconfirmed=deadline and Unconfirmed(1, deadline, "boot-1"))
    rig.put(revert_plan.PATH, "")
    save = rig.journal.save
    rig.journal.save = lambda *given: (save(*given), rig.path(revert_plan.PATH).unlink(True))
    session = rig.session()
    assert session.confirm("") is False
    assert session.state.unconfirmed == rig.state.unconfirmed


def way_back(rig, id):
    rig.knob(id, roundings=lambda _: ["16"])
    rig.knob(id, plain_way_back=lambda ours, before: WayBack(id, ours, [[id, before]]))


def held_plan(rig):
    data = rig.path(revert_plan.PATH).read_bytes()
    return [entry[:3] for entry in revert_plan.parse(data)[1]]


@pytest.mark.usefixtures("daemon_runs")
@pytest.mark.parametrize(
    ("taken", "ours"),
    [
        ("20", ["20", "16"]),
        ("19", ["19"]),
        ("21", ["21"]),
        ("05", ["05"]),
        ("10", None),
        (None, ["20", "16"]),
    ],
)
def test_the_revert_plan_is_corrected_to_what_the_kernel_took(rig, taken, ours):
    for id in ("a", "z", "effect"):
        way_back(rig, id)
    steps = [*writes(rig, "z", "a", "complex"), Step(rig["effect"], "10", None)]
    plan, others = RevertPlan(rig.context().host, 60), [("z", ["20", "16"], [["z", "10"]])]
    plan.arm(steps)
    assert held_plan(rig) == [("a", ["20", "16"], [["a", "10"]]), *others]
    assert stat.S_IMODE(rig.path(revert_plan.PATH).stat().st_mode) == 0o600
    plan.correct(steps, {"a": Outcome(steps[1], "written", "10", fresh(taken))})
    assert held_plan(rig) == ([("a", ours, [["a", "10"]]), *others] if ours else others)


@pytest.mark.usefixtures("daemon_runs")
def test_the_deadline_moves_while_the_command_works_until_the_daemon_has_used_the_plan(rig, now):
    plan = RevertPlan(rig.context().host, 60)
    assert not plan.is_spent
    plan.arm([])
    now.uptime = 110.12345
    plan.extend()
    assert plan.deadline == float(rig.path(revert_plan.PATH).read_text().split()[0]) == 170.123
    rig.path(revert_plan.PATH).unlink()
    plan.extend()
    with pytest.raises(RefusedError, match="it stalled"):
        plan.arm([])


@pytest.mark.parametrize(
    ("refused", "said", "code", "outcome", "states"),
    [
        ("", "", None, "done", ["reverted", "reverted"]),
        ("20", "p:1: b: no; the host is as it was", 3, "failed", ["reverted", "failed"]),
        (
            "10",
            "b: could not put it back to 10: no; see `tuneprof status`",
            4,
            "partial",
            ["reverted", "stuck"],
        ),
    ],
)
def test_a_benchmarks_writes_are_all_taken_back(rig, refused, said, code, outcome, states):
    plain, seen, error = rig["b"].write, [], None
    rig["b"].write = lambda value: raising(NO)() if value == refused else plain(value)
    try:
        with (
            TemporaryTransaction(rig.session(), "trial") as trial,
            trial.applied(writes(rig, "a", "b")),
        ):
            seen += [*rig.values("ab"), *rig.journal.intent(1)[0]["undoing"]]
    except WriteError as raised:
        error = raised
    assert (str(error or ""), error and error.exit_code) == (said, code)
    assert seen == ([] if refused == "20" else ["20", "20", "a", "b"])
    (made,) = rig.journal.transactions(None)
    assert (made.state, [each.state for each in made.changes], rig["a"].value) == (
        outcome,
        states,
        "10",
    )


def test_timed_tuning_lapses_at_its_very_second(rig, now):
    ends = dict(past=1_000_099, now=1_000_100, later=1_000_101)
    timed = tuple(layer(name, "until", until=until) for name, until in ends.items())
    overrides = {name: override("1", until=until) for name, until in ends.items()}
    known = state(temporary=Temporary(timed, overrides))
    left = lifetimes.without_lapsed(rig.context().host, known)
    assert left.temporary == Temporary(timed[2:], {"later": overrides["later"]})
    assert (lifetimes.ended(known, left), lifetimes.why_lapsed(known, left)) == (
        ["past", "now", "a", "a"],
        "its time is up",
    )


@pytest.mark.parametrize("uptime", [100, 100.5])
@pytest.mark.parametrize(
    ("boot", "gone", "kept", "why"),
    [
        ("boot-1", [], ["held", "bus"], "its program has ended"),
        ("boot-1", [":1.5"], ["held"], "its program has ended"),
        ("boot-0", [], [], "the host has rebooted"),
        ("boot-2", [], [], "the host has rebooted"),
    ],
)
def test_leases_and_units_end_with_their_holders_or_the_boot(
    rig, now, uptime, boot, gone, kept, why
):
    now.uptime, holders = uptime, {"1-a": ["held"], "0-b": ["dead"], ":1.5": ["bus"]}
    leased = tuple(layer(name, "run") for (name,) in holders.values())
    known = state(temporary=Temporary(leased, leases=holders, started=["db"], boot_id=fresh(boot)))
    host = rig.context().host
    with leases.holding(host.root, "1-a"):
        left = lifetimes.without_lapsed(host, known, gone)
    assert [each.names[0] for each in left.temporary.layers] == kept
    assert (left.temporary.started, lifetimes.why_lapsed(known, left)) == (["db"] * bool(kept), why)


@pytest.fixture
def begun(rig):
    """A timed layer raises a, lowers b and adds c. Someone else has changed d."""
    rig.apply(profile("p", a=20, b=20, d=20))
    rig["d"].value = "33"
    temporary = Temporary((profile("t", "until", until=2**40, a=30, b=15, c=20, d=20),))

    def begin(session, **options):
        wanted = in_force(session.context, rig.state._replace(temporary=temporary))
        return lifetimes.begin(session, Request("begin", "begin t", "temporary"), wanted, **options)

    return lambda **options: rig.do(begin, **options)


def test_temporary_tuning_writes_only_what_it_changes_when_it_comes_and_goes(rig, begun):
    begun()
    assert rig.values("abcd") == ["30", "15", "20", "33"]
    rig["b"].value = "44"
    result = rig.do(lifetimes.end, rig.state.for_good, "why")
    assert (rig.values("abcd"), rig.journal.heads(3)[0].command) == (
        ["20", "44", "10", "33"],
        "end t (why)",
    )
    assert [row[:2] for row in skipped(result)] == [("b", "foreign"), ("d", "foreign")]


def test_a_guard_refuses_the_start_of_temporary_tuning_unless_it_is_forced(rig, begun):
    rig.knob("a", objection=lambda *_: Objection("no", forceable=True))
    with pytest.raises(RefusedError):
        begun()
    assert begun(force=True).exit_code == 0


def test_an_end_tries_again_what_could_not_go_back_before(rig):
    out = {
        "a": left_out("boot", source="override (a)"),
        "b": left_out("boot"),
        "c": left_out("line"),
    }
    rig.state = state(
        overrides=asking(a=20, z=20), left_out=out, temporary=Temporary(returning=["a", "c"])
    )
    ending = lifetimes.ending(rig.session(), rig.state)
    assert (ending.request.command, list(ending.wanted.state.left_out)) == ("end", ["b", "c"])
    assert [each.knob.id for each in ending.plan.steps] == ["a"]


def test_before_the_boot_is_counted_an_end_gives_back_only_what_is_recorded(rig):
    rig.knob("file", value="30")
    timed = Temporary(overrides=asking(a=30, file=30))
    records = {"file": record("30"), "other": record("30")}
    rig.state = state(
        overrides=asking(a=20, other=20), records=records, temporary=timed, missed_boot=True
    )
    assert changes(rig.do(lifetimes.end, rig.state.for_good)) == [("file", "30", "10", "applied")]


def test_verify_lists_the_lifetimes_that_should_have_begun_or_ended(rig):
    rig.path("/run/systemd/units").mkdir(parents=True)
    for unit in ("db.service", "web.service"):
        rig.path(f"/run/systemd/units/invocation:{unit}").symlink_to("id")
    bindings = tuple(layer(name, "while", unit=f"{name}.service") for name in ("db", "web", "idle"))
    temporary = Temporary(
        (layer("t", "until", until=1),), started=["web.service"], boot_id="boot-1"
    )
    found = lifetimes.out_of_step(rig.context().host, state(bindings=bindings, temporary=temporary))
    assert [(each.id, each.status, each.note) for each in found] == [
        ("lifetime:t", "pending", "it is past its end; `tuneprof settle` ends it"),
        (
            "lifetime:db",
            "pending",
            "db.service runs without it; `tuneprof settle --starting db.service` starts it",
        ),
    ]


@pytest.mark.parametrize(
    ("fields", "is_warned"),
    [({}, False), (dict(records={"a": record()}), True), (dict(overrides=asking(a=20)), True)],
)
def test_a_new_journal_starts_from_the_copy_and_warns_if_that_is_tuned(rig, fields, is_warned):
    context, copy = rig.context(), state(serial=1000, **fields)
    store.publish(context.host, copy)
    assert locking.opened(context, rig.journal).state == rig.journal.state() == copy
    said = ["the journal is new, so the originals come from the copy of its state"]
    assert [each.message for each in context.warnings()] == (said if is_warned else [])


def test_a_host_that_was_never_tuned_keeps_an_empty_journal(rig):
    assert locking.opened(rig.context(), rig.journal).state == state()
    assert rig.journal.state() is None


@pytest.mark.parametrize(("number", "is_lost"), [(3, True), (None, False)])
def test_an_unconfirmed_apply_whose_revert_is_lost_is_warned_of(rig, number, is_lost):
    context = rig.context()
    store.publish(context.host, state(unconfirmed=Unconfirmed(number, 5, "boot-1")))
    assert locking.opened(context, rig.journal).state.unconfirmed is None
    assert [each.code for each in context.warnings()] == ["unfinished"] * is_lost


@pytest.mark.parametrize(
    ("fields", "kept"),
    [
        ({}, []),
        (dict(unconfirmed=Unconfirmed(1, 5, "boot-1")), [revert_plan.PATH, paths.SPARE_UNDO]),
        (
            dict(unfinished=Unfinished(1, "", "")),
            [revert_plan.PATH, paths.SPARE_UNDO, paths.SPARE_INTENT],
        ),
    ],
)
def test_publishing_a_state_drops_only_the_copies_that_it_outdates(rig, fields, kept):
    copies = [revert_plan.PATH, paths.SPARE_UNDO, paths.SPARE_INTENT]
    for path in copies:
        rig.put(path, "")
    rig.session().publish(state(**fields))
    assert [path for path in copies if rig.path(path).exists()] == kept


@pytest.mark.parametrize(
    ("tuned", "own", "first", "is_refused"),
    [
        ("net:[2]", "net:[2]", "net:[1]", False),
        ("net:[2]", "net:[3]", "net:[1]", True),
        ("net:[2]", "", "net:[1]", False),
        ("", "net:[3]", "net:[1]", True),
        ("", "net:[1]", "net:[1]", False),
        ("", "net:[3]", "", False),
    ],
)
@pytest.mark.parametrize("fields", [dict(overrides=asking(a=20)), dict(records={"a": record()})])
def test_a_tuned_host_is_not_changed_from_another_namespace(
    rig, fields, tuned, own, first, is_refused
):
    for process, link in {"self": own, "1": first}.items():
        rig.path(f"/proc/{process}/ns").mkdir(parents=True)
        if link:
            rig.path(f"/proc/{process}/ns/net").symlink_to(link)
    rig.journal.save(known := state(namespaces=tuned, **fields))
    if is_refused:
        with pytest.raises(RefusedError, match="another network or IPC namespace"):
            locking.opened(rig.context(), rig.journal)
    else:
        assert locking.opened(rig.context(), rig.journal).state == known


def test_an_end_that_cannot_be_worked_out_does_not_block_the_command(rig, now, monkeypatch):
    problem = Problem(Source("p.conf", 2), "it no longer loads")
    monkeypatch.setattr(lifetimes, "end", raising(ProfileError(problem)))
    with store.writing((context := rig.context()).host) as journal:
        journal.save(state(temporary=Temporary(overrides={"a": override("1", until=1)})))
    with locking.writing(context) as session:
        assert (session.ended, context.warnings()) == (None, (problem,))
