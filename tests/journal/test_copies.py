"""The copies of the state: for other users, for a lost journal, and in a snapshot."""

import contextlib
import os
import sqlite3
import stat
import time

import pytest

from tests.engine.knobs import goal, raising
from tests.journal.rows import layer, left_out, override, record, state
from tuneprof import paths
from tuneprof.errors import DamagedJournalError, JournalError
from tuneprof.host import open_host
from tuneprof.journal import carried, encoding, spare, store
from tuneprof.journal.public import WITHHELD_REASON, for_everyone
from tuneprof.journal.state import Failure, Reason, Staged, Temporary, Unfinished
from tuneprof.profile.library import BUILT_IN_FOLDER

REASON = Reason("a ticket", "ann")


@pytest.fixture
def snapshot(host):
    return open_host(str(host.root))


def test_other_users_see_no_free_text_and_no_private_record():
    out = {extent: left_out(extent) for extent in ("boot", "line", "check")}
    secret = record(name="Secret", private=True)
    whole = state(
        overrides={"a": override("1", reason=REASON, earlier=override("2", reason=REASON))},
        records={
            "a": record(),
            "set": secret,
            "owed": secret._replace(goal=None),
            "idle": secret._replace(goal=None, read_back="10"),
        },
        failures={id: Failure(id, id, "it quotes a value", "") for id in ("boot", "other")},
        left_out={**out, "closed": left_out("line", private=True, instead=goal("5"))},
        unfinished=Unfinished(1, "set a=secret", ""),
        forced={"a": goal("1")},
        reason=REASON,
    )
    assert for_everyone(whole) == state(
        overrides={"a": override("1", earlier=override("2"))},
        records={"a": record()},
        hidden={"set": "Secret", "owed": "Secret"},
        failures={
            "boot": Failure("boot", "boot", "why", ""),
            "other": Failure("other", "other", WITHHELD_REASON, ""),
        },
        left_out={
            **out,
            "check": left_out("check", reason=WITHHELD_REASON),
            "closed": left_out("line", None, private=True, reason=WITHHELD_REASON),
        },
        unfinished=Unfinished(1, "set a", ""),
        forced={"a": goal("1")},
    )


@pytest.mark.parametrize("place", ["layer", "staged", "override", "timed", None])
def test_anything_private_withholds_all_that_was_forced(place):
    forced = {"a": goal("1")}
    bound = layer("b", "while")
    whole = state(
        layers=(layer("p", private=place == "layer"),),
        bindings=(bound._replace(lifetime=bound.lifetime._replace(forced={"a": "=1"})),),
        staged=Staged((layer("s", private=place == "staged"),), "boot-1", forced),
        overrides={"a": override(None, private=place == "override")},
        temporary=Temporary(
            overrides={"a": override("1", until=5, private=place == "timed")}, forced=forced
        ),
        forced=forced,
        held={"a": "7"},
    )
    shown = for_everyone(whole)
    kept = [
        shown.forced,
        shown.staged.forced,
        shown.temporary.forced,
        shown.bindings[0].lifetime.forced,
    ]
    assert (shown.withheld, list(map(bool, kept))) == (bool(place), [not place] * 4)
    assert shown.temporary.ends == ([5] if place == "timed" else [])
    assert shown.held == ({} if place == "override" else whole.held)


def mode(host, path):
    return stat.S_IMODE(host.path(path).stat().st_mode) if host.path(path).exists() else None


def test_the_private_copy_exists_only_while_the_public_one_leaves_something_out(host, snapshot):
    for whole, private_mode in [(state(reason=REASON), 0o600), (state(), None)]:
        store.publish(snapshot, whole)
        assert (mode(host, paths.PRIVATE_COPY), mode(host, paths.PUBLISHED)) == (
            private_mode,
            0o644,
        )
        assert store.read_copy(snapshot) == store.read_state(snapshot) == whole


@pytest.mark.parametrize("serial", [999, 1000, 1001])
def test_the_private_copy_learns_of_a_running_transaction_from_a_public_one_of_its_age(
    snapshot, serial
):
    whole, running = state(reason=REASON, serial=1000), Unfinished(1, "off", "")
    store.publish(snapshot, whole)
    store.publish(snapshot, state(serial=serial, unfinished=running))
    assert store.read_copy(snapshot) == whole._replace(
        unfinished=running if serial == 1000 else None
    )


@pytest.mark.parametrize(("copied", "stored"), [(None, 0), (5, 5), (4, 5), (6, 5)])
def test_a_journal_is_damaged_if_its_copy_is_newer(snapshot, journal, copied, stored):
    journal.save(state(serial=stored))
    if copied:
        store.publish(snapshot, state(serial=copied))
    if copied == 6:
        with pytest.raises(DamagedJournalError, match="it is older than"):
            store.checked_state(snapshot, journal)
    else:
        assert store.checked_state(snapshot, journal) == state(serial=stored)


def test_the_settings_of_a_running_transaction_come_from_the_copy(host, snapshot):
    with store.writing(snapshot) as journal:
        running = journal.begin("off", "off", "ann", "boot-1", {})
    assert store.read_state(snapshot).unfinished == running
    store.publish(snapshot, state(unfinished=running._replace(settings=("a",))))
    assert store.read_state(snapshot).unfinished == running._replace(settings=("a",))
    host[paths.PUBLISHED] = "{"
    assert store.read_state(snapshot).unfinished == running


def test_no_other_user_can_open_the_locks(host, snapshot):
    with store.locked(snapshot):
        assert store.is_awaited(snapshot) is False
    assert [mode(host, path) for path in (paths.LOCK, paths.QUEUE)] == [0o600] * 2


def test_a_spare_copy_is_private_and_a_damaged_one_is_empty(host, snapshot):
    spare.write(snapshot, paths.SPARE_UNDO, {"a": 1}, durable=False)
    assert (spare.read(snapshot, paths.SPARE_UNDO), mode(host, paths.SPARE_UNDO)) == (
        {"a": 1},
        0o600,
    )
    for damage in ("{", "7"):
        host[paths.SPARE_UNDO] = damage
        assert spare.read(snapshot, paths.SPARE_UNDO) == {}


@pytest.mark.parametrize("built_in", ["/usr/lib/a", "/opt/a"])
def test_a_carried_state_has_the_paths_that_its_files_have_here(host, built_in):
    def tuned(root, shipped):
        file, script = f"{root}/etc/p.conf", f"{root}/srv/start.sh"
        own = layer("p")._replace(
            names=["p", file],
            lookups={"p": [file], f"base:{root}/etc": [f"{shipped}/base.conf"], f"{root}/a:/b": []},
            texts={file: "script = /old/srv/whole.sh", f"{root}/var/absent.conf": None},
            attached={script: ("", False), "/old/srv/whole.sh": ("", False)},
            checkouts=[f"{root}/srv"],
        )
        return state(
            layers=(own,),
            staged=Staged((own,)),
            temporary=Temporary(leases={"1": [file]}),
            records={"a": record(source=f"{file}:2"), "b": record(source="override (set)")},
        )

    host[carried.PUBLIC] = encoding.to_json(tuned("/old", built_in))
    host.facts["taken_at"] = {"root": "/old", "built_in": built_in}
    host.save_facts()
    snapshot = open_host(str(host.root))
    assert carried.read(snapshot) == tuned(snapshot.root, BUILT_IN_FOLDER)


def test_beside_a_private_layer_no_text_is_shown_and_only_variables_that_are_closed_nowhere():
    variables = dict(size="1G", token="secret")
    notes = dict(variables=variables, takes=["size", "token"], sizes=["size", "token"])
    private = layer("p", text="text", private=True, public_variables=["size"], **notes)
    shown = for_everyone(state(layers=(private, layer("q", text="text", **notes))))
    bare = dict(variables=dict(size="1G"), texts={}, private=True, takes=["size"], sizes=["size"])
    assert shown.layers == (layer("p", **bare), layer("q", **bare))


@pytest.fixture
def sealed(host, snapshot):
    """Stores and publishes a state, as a command does."""

    def seal(whole, published=None):
        with store.writing(snapshot) as journal:
            journal.save(whole)
            store.publish(snapshot, published or whole)
            time.sleep(0.02)  # The kernel's clock for files ticks every 10 ms at the slowest.

    return seal


def read_with_source(snapshot):
    """Gives the state, and whether SQLite was asked for it."""
    opened, connect = [], sqlite3.connect
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite3, "connect", lambda *a, **k: opened.append(a) or connect(*a, **k))
        return store.read_state(snapshot), "journal" if opened else "copy"


@pytest.mark.parametrize("reason", [None, REASON])
def test_a_reader_takes_the_copy_while_it_is_known_to_agree(host, snapshot, sealed, reason):
    sealed(whole := state(serial=5, reason=reason))
    assert read_with_source(snapshot) == (whole, "copy")


def test_a_copy_that_lags_is_never_sealed(snapshot, sealed):
    sealed(state(serial=5))
    sealed(state(serial=6), published=state(serial=5))
    assert read_with_source(snapshot) == (state(serial=6), "journal")


def test_a_command_that_dies_before_it_publishes_has_broken_the_seal(snapshot, sealed):
    sealed(state(serial=5))
    with contextlib.suppress(KeyboardInterrupt), store.writing(snapshot) as journal:
        journal.save(state(serial=6))
        raise KeyboardInterrupt
    assert read_with_source(snapshot) == (state(serial=6), "journal")


def test_a_copy_is_not_sealed_while_a_transaction_is_unfinished(snapshot, sealed):
    sealed(state(serial=5))
    with store.writing(snapshot) as journal:
        running = journal.begin("off", "off", "ann", "boot-1", {})
        time.sleep(0.02)
    assert read_with_source(snapshot) == (state(serial=5, unfinished=running), "journal")


@pytest.mark.parametrize("path", [paths.PUBLISHED, paths.PRIVATE_COPY, paths.SEAL])
@pytest.mark.parametrize("text", [None, "{", encoding.to_json(state(serial=4))])
def test_a_copy_that_was_touched_is_not_believed(host, snapshot, sealed, path, text):
    sealed(whole := state(serial=5, reason=REASON))
    host.path(path).unlink()
    if text:
        host[path] = text
    assert read_with_source(snapshot) == (whole, "journal")


@pytest.fixture
def as_another_user(monkeypatch):
    closed = (paths.JOURNAL, paths.PRIVATE_COPY)
    monkeypatch.setattr(store.os, "access", lambda path, _: not path.endswith(closed))


@pytest.mark.parametrize("text", [None, encoding.to_json(state(serial=4))])
def test_another_user_is_not_answered_from_a_lost_or_old_copy(
    host, snapshot, sealed, as_another_user, text
):
    sealed(state(serial=5))
    assert mode(host, paths.SEAL) == 0o644
    host.path(paths.PUBLISHED).unlink()
    if text:
        host[paths.PUBLISHED] = text
    with pytest.raises(JournalError, match="json is missing or out of date"):
        store.read_state(snapshot)
    host.path(paths.JOURNAL).unlink()  # With the journal gone too, there is nothing newer.
    assert store.read_state(snapshot).serial == (4 if text else 0)


def test_nor_from_a_copy_that_a_command_could_not_write(snapshot, sealed, as_another_user):
    sealed(state(serial=6), published=state(serial=5))
    with pytest.raises(JournalError, match="out of date"):
        store.read_state(snapshot)


def test_a_new_journal_is_not_held_to_the_old_ones_seal(host, snapshot, sealed, as_another_user):
    sealed(state(serial=5))
    for path in (paths.JOURNAL, paths.PUBLISHED):
        host.path(path).unlink()
    with store.writing(snapshot):
        assert store.read_state(snapshot).serial == 0


@pytest.mark.parametrize("lost", [[paths.PUBLISHED], [paths.PUBLISHED, paths.JOURNAL]])
def test_repair_journal_lets_other_users_read_the_state_again(
    tuneprof, host, snapshot, request, lost
):
    tuneprof("set", "vm.swappiness=7")
    tuneprof("set", "vm.swappiness=8")
    tuneprof("set", "vm.swappiness=9")
    for path in lost:
        host.path(path).unlink()
    tuneprof("repair-journal")
    whole = store.read_state(snapshot)
    request.getfixturevalue("as_another_user")
    assert store.read_state(snapshot) == whole


@pytest.mark.parametrize("serial", [5, 6])
def test_another_user_takes_a_copy_that_is_no_older_than_the_seal(
    host, snapshot, sealed, as_another_user, serial
):
    sealed(state(serial=5))
    host.path(paths.PUBLISHED).unlink()
    host[paths.PUBLISHED] = encoding.to_json(state(serial=serial))
    assert store.read_state(snapshot).serial == serial


def test_a_journal_that_is_damaged_after_the_seal_is_reported(host, snapshot, sealed):
    sealed(state(serial=5))
    with host.path(paths.JOURNAL).open("r+b") as file:
        file.write(b"damage")
    with pytest.raises(DamagedJournalError):
        store.read_state(snapshot)


def test_a_seal_from_the_tick_of_the_last_commit_counts_for_nothing(host, snapshot, sealed):
    sealed(state(serial=5))
    os.utime(host.path(paths.SEAL), ns=(0, host.path(paths.JOURNAL).stat().st_ctime_ns))
    assert read_with_source(snapshot) == (state(serial=5), "journal")


@pytest.mark.parametrize("error", [OSError, MemoryError])
def test_a_command_does_not_fail_for_want_of_a_seal(host, snapshot, monkeypatch, error):
    with store.writing(snapshot) as journal:
        journal.save(state(serial=5))
        store.publish(snapshot, state(serial=5))
        monkeypatch.setattr(store.files, "replace", raising(error()))
    assert read_with_source(snapshot) == (state(serial=5), "journal")
