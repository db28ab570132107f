"""An undo that is aimed: at a transaction, or at a moment."""

import re
import shlex
import shutil
import tarfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.command import moves, statuses
from tuneprof import api, paths

TWO = "[sysctl]\nvm.swappiness = {}\nvm.vfs_cache_pressure = {}"
FIXTURES = Path(__file__).parent.parent / "fixtures"


def hint(printed):
    words = shlex.split(re.search(r"To (?:undo[^:]*|repair): (.*)", printed.out)[1])
    return words[3:]  # after `tuneprof --root DIR`


def test_the_bare_form_never_passes_over_a_newer_apply(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    host["vm.swappiness"] = 33
    assert "To undo" not in tuneprof.text("apply").out
    tuned = host.state()
    message = tuneprof.error("rollback", "--transaction")
    assert "transaction 2 (apply) only wrote again" in message
    assert "rollback --transaction 1`" in message
    tuneprof.apply(TWO.format(2, 50))
    tuneprof("rollback", "--transaction")
    tuneprof("rollback", "--transaction", exits=2)
    assert host.state() == tuned
    assert len(tuneprof("rollback", "--transaction", "1")["changes"]) == 2


def test_nor_over_one_that_failed(tuneprof):
    tuneprof.apply(TWO.format(1, 50))
    tuneprof.apply(TWO.format(999, 50), exits=3)
    assert "put back already" in tuneprof.error("rollback", "--transaction")


def test_nor_over_a_repair(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    host["vm.swappiness"] = 33
    tuneprof("repair")
    assert "transaction 2 (repair)" in tuneprof.error("rollback", "--transaction")


@pytest.mark.parametrize("how", [("set", "vm.swappiness=5"), ("rollback", "vm.swappiness")])
def test_unset_does_not_overwrite_someone_elses_value_unless_forced(tuneprof, host, how):
    tuneprof.apply(TWO.format(1, 50))
    tuneprof(*how)
    host["vm.swappiness"] = 33
    assert "someone else" in tuneprof.error("unset", "vm.swappiness")
    assert moves(tuneprof("unset", "vm.swappiness", "--force")) == {"vm.swappiness": ("33", "1")}


def test_repair_does_not_pass_over_what_it_cannot_read(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    host.path("vm.swappiness").unlink()
    host.path("vm.swappiness").mkdir()
    for words in (["repair"], ["repair", "--dry-run"], ["off", "--dry-run"]):
        assert "vm.swappiness" in tuneprof.error(*words, exits=4)


def test_an_apply_of_unchanged_layers_is_undone_alone(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50) + "\n[disk]\nreadahead = 256")
    host.disk("sdb", "naa.3")
    before = host.state()
    assert moves(tuneprof(*hint(tuneprof.text("apply")))) == {"sdb:readahead": ("256", "128")}
    assert host.state() == before
    assert statuses(tuneprof("verify"))["sdb:readahead"] == "held"


def test_a_hint_is_still_right_after_other_commands(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    undo_set = hint(tuneprof.text("set", "vm.max_map_count=70000"))
    undo_apply = hint(tuneprof.text("apply", host.profile("q", TWO.format(2, 50))))
    tuneprof("set", "vm.zone_reclaim_mode=1")
    undone = tuneprof(*undo_set)
    assert (moves(undone), undone["profiles"]) == ({"vm.max_map_count": ("70000", "65530")}, ["q"])
    assert moves(tuneprof(*undo_apply)) == {"vm.swappiness": ("2", "1")}
    assert "undone already" in tuneprof.error(*undo_apply)
    assert tuneprof("rollback", "--transaction")["profiles"] == ["p"]
    assert host["vm.zone_reclaim_mode"] == "0"


def test_later_transactions_that_stand_in_the_way_are_named(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    tuneprof("set", "vm.swappiness=7")
    tuneprof("set", "vm.zone_reclaim_mode=1")
    tuneprof.apply(TWO.format(1, 60))
    before = host.state()
    message = tuneprof.error("rollback", "--transaction", "1")
    assert "undoing 1: 4 (apply p), 2 (set vm.swappiness=7);" in message
    assert host.state() == before


def test_tuneprofs_own_rollbacks_are_not_someone_elses(tuneprof, host):
    for value in (1, 2):
        tuneprof("apply", host.profile(f"p{value}", f"[sysctl]\nvm.swappiness = {value}"))
    tuneprof("rollback")
    tuneprof("rollback")
    assert moves(tuneprof("rollback", "--transaction")) == {"vm.swappiness": ("60", "1")}
    assert moves(tuneprof("rollback")) == {"vm.swappiness": ("1", "60")}


def test_an_undo_leaves_a_value_that_its_transaction_left_to_someone_else(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    host["vm.swappiness"] = 33
    tuneprof("off")
    undone = tuneprof("rollback", "--transaction", "2")
    assert moves(undone) == {"vm.vfs_cache_pressure": ("100", "50")}
    assert [(s["name"], s["status"]) for s in undone["skipped"]] == [("vm.swappiness", "foreign")]


def test_to_returns_to_text_variables_and_overrides_after_edits_and_a_reboot(tuneprof, host):
    original = host.state()
    tuneprof.apply("[variables]\nn = 1\n" + TWO.format("${n}", 50), "--var", "n=5")
    number = str(tuneprof("set", "sda:readahead=64")["transaction"])
    then, shown = host.state(), tuneprof("show")
    tuneprof.apply(TWO.format(9, 9))
    tuneprof("off")
    tuneprof("apply", "jvm")
    host.path("/etc/tuneprof/profiles/p.conf").unlink()
    host.reboot(original)
    tuneprof("boot")
    latest, boot = host.state(), {"/proc/sys/kernel/random/boot_id": "boot-1+"}
    assert tuneprof("show", "--transaction", number) == shown
    undo = hint(tuneprof.text("rollback", "--to", number))
    assert host.state() == then | boot
    assert tuneprof("status")["variables"] == {"n": "5"}
    tuneprof("verify")
    tuneprof(*undo)
    assert host.state() == latest


def test_to_does_not_overwrite_someone_elses_value_unless_forced(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    tuneprof.apply(TWO.format(2, 50))
    host["vm.swappiness"] = 33
    assert "someone else" in tuneprof.error("rollback", "--to", "1")
    assert moves(tuneprof("rollback", "--to", "1", "--force")) == {"vm.swappiness": ("33", "1")}


@pytest.fixture
def afternoon(tuneprof, monkeypatch):
    """Swappiness was set to the hour at 13:00, 14:00 and 15:00. It is 15:30, five hours east."""
    monkeypatch.setenv("TZ", "EAST-5")
    time.tzset()
    gmtime = time.gmtime
    for hour in (13, 14, 15, 15.5):
        now = time.mktime((2026, 3, 1, 0, 0, 0, 0, 0, 0)) + hour * 3600
        monkeypatch.setattr(time, "time", lambda now=now: now)
        monkeypatch.setattr(time, "gmtime", lambda at=now: gmtime(at))
        if hour != 15.5:
            tuneprof.apply(TWO.format(hour, 50))
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("moment", "value"),
    [
        ("14:05", "14"),
        ("13:59:59", "13"),
        ("2026-03-01 14:05", "14"),
        ("2026-03-01T08:30:00Z", "13"),
        ("2026-03-01 14:00:00 +0500", "14"),
        ("2h ago", "13"),
        ("45 minutes ago", "14"),
    ],
)
def test_to_takes_a_time(tuneprof, host, afternoon, moment, value):
    tuneprof("rollback", "--to", moment)
    assert host["vm.swappiness"] == value


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--to", "16:00"], "in the future"),
        (["--to", "yesterday 14:05"], "no transaction as old as 2026-02-28 14:05"),
        (["--to", "25:00"], "is not a time"),
        (["--to", "2026-02-30"], "is not a time"),
        (["--to", "999999999w ago"], "is not a time"),
        (["--to", ""], "is not a time"),
        (["--to", "0"], "no transaction 0"),
        (["--to", "9"], "no transaction 9"),
        (["--to", "1", "--transaction"], "no other target"),
        (["--transaction", "9" * 30], "not the number"),
        (["--transaction", "vm.swappiness"], "not the number"),
        (["--transaction", "0"], "no transaction 0"),
        (["1", "--transaction", "2"], "one number"),
    ],
)
def test_a_bad_aim_writes_nothing(tuneprof, host, afternoon, words, cause):
    assert cause in tuneprof.error("rollback", *words)
    assert (host["vm.swappiness"], len(tuneprof("history")["transactions"])) == ("15", 3)


def test_history_takes_a_setting_and_a_time(tuneprof, afternoon):
    def numbers(*words):
        return [each["id"] for each in tuneprof("history", *words)["transactions"]]

    assert numbers("--since", "14:00") == [2, 3]
    assert numbers("vm/vfs_cache_pressure") == [1]
    assert numbers("vm.s*", "--limit", "1") == [3]
    assert list(moves(tuneprof("history", "vm.swappiness"))) == ["vm.swappiness"]
    assert "2026-03-01 14:00:00 +0500" in tuneprof.text("history").out
    assert "did you mean vm.swappiness?" in tuneprof.error("history", "vm.swapiness")


def test_history_shows_changes_of_layers_variables_and_overrides(tuneprof, host):
    text = "[variables]\nn = 1\n" + TWO.format("${n}", 50)
    tuneprof.apply(text)
    tuneprof.apply(text + " # why", "--var", "n=2")
    tuneprof("set", "vm.swappiness=2")
    lines = [line.strip() for line in tuneprof.text("history").out.splitlines()]
    expected = ["layers: (none) -> p", "variable n: (none) -> 2"]
    expected.append("override vm.swappiness: (none) -> 2")
    assert [line for line in lines if line in expected] == expected
    assert sum(line.endswith("p.conf has other text") for line in lines) == 1


@pytest.mark.parametrize(
    "words",
    [
        ["rollback"],
        ["rollback", "--transaction"],
        ["rollback", "--to", "1"],
        ["set", "vm.swappiness=9"],
        ["unset", "vm.swappiness"],
        ["off"],
        ["repair"],
    ],
)
def test_a_dry_run_writes_nothing_and_is_what_the_command_does(tuneprof, host, words):
    def everything():
        return {path: path.read_bytes() for path in host.root.rglob("*") if path.is_file()}

    tuneprof.apply(TWO.format(1, 50))
    tuneprof("set", "vm.swappiness=7")
    host["vm.vfs_cache_pressure"] = 33
    before = everything()
    planned = tuneprof(*words, "--dry-run")
    assert "Nothing was written" in tuneprof.text(*words, "--dry-run").out
    assert everything() == before
    done = tuneprof(*words)
    assert moves(done) == moves(planned) != {}
    assert (done["profiles"], done["overrides"]) == (planned["profiles"], planned["overrides"])


def test_a_dry_run_on_an_untuned_host_leaves_no_journal(tuneprof, host):
    tuneprof("set", "vm.swappiness=1", "--dry-run")
    assert "no change left" in tuneprof.error("rollback", "--dry-run")
    assert not host.path(paths.STATE).exists()


def test_verifys_hint_repairs_from_the_stored_copy(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    tuneprof.apply(TWO.format(99, 50))
    tuneprof("rollback", "--transaction")
    host["vm.swappiness"] = host["vm.vfs_cache_pressure"] = 33
    assert moves(tuneprof("repair", "vm.vfs*")) == {"vm.vfs_cache_pressure": ("33", "50")}
    repair = hint(tuneprof.text("verify", exits=1))
    assert moves(tuneprof(*repair)) == {"vm.swappiness": ("33", "1")}
    assert "Nothing has drifted" in tuneprof.text("repair").out
    assert "no layer or override sets" in tuneprof.error("repair", "vm.max_map_count")


def test_verify_says_that_a_held_value_has_moved(tuneprof, host):
    tuneprof.apply(TWO.format(1, 50))
    tuneprof("rollback", "vm.vfs_cache_pressure")
    assert "moved" not in tuneprof.text("verify").out
    host["vm.vfs_cache_pressure"] = 9999
    tuneprof("set", "vm.swappiness=3")
    for command in ("verify", "status"):
        assert "it has moved since it was left at 100" in tuneprof.text(command).out


def test_an_override_is_called_redundant_or_said_to_mask_a_line(tuneprof):
    tuneprof("set", "vm.swappiness=10")
    (override,) = tuneprof.apply(TWO.format(10, 50))["overrides"]
    assert re.fullmatch(r"now redundant: .*p.conf:2 says the same", override["note"])
    tuneprof.apply(TWO.format(5, 50))
    for command in ("plan", "apply", "status", "verify"):
        assert re.search(r"masks .*p.conf:2, which says 5", tuneprof.text(command).out)


def test_the_api_aims_too(host):
    root = host.root
    first = api.apply("jvm", root=root)
    api.apply(add="redis", root=root)
    assert api.rollback(to=first.transaction, dry_run=True, root=root).profiles == ("jvm",)
    assert api.rollback(transaction=2, root=root).profiles == ("jvm",)
    host["vm.swappiness"] = 33
    assert [each.name for each in api.repair(root=root).changes] == ["vm.swappiness"]
    assert len(api.history("vm.swappiness", since="1h ago", root=root).changes) == 2
    assert api.history(since=datetime.now() - timedelta(hours=1), root=root).transactions
    assert api.verify(fail_on="unsupported", root=root).failed_on == ("unsupported",)


@pytest.fixture
def released(host):
    """Format 1: apply a; set; apply b; rollback SETTING; apply a; rollback --transaction; set."""
    shutil.rmtree(host.root)
    with tarfile.open(FIXTURES / "format-1-history.tar.gz") as archive:
        archive.extractall(host.root, filter="tar")
    return host.path(paths.JOURNAL).read_bytes()


def test_a_format_1_journal_tells_what_was_in_force_where_it_can(tuneprof, host, released):
    def in_force(number):
        shown = tuneprof("show", "--transaction", str(number))
        return shown["profiles"], sorted(each["name"][3:6] for each in shown["overrides"])

    assert [in_force(number) for number in (1, 2, 3, 4, 6, 7)] == [
        (["a"], []),
        (["a"], ["max"]),
        (["b"], ["max"]),
        (["b"], ["max", "vfs"]),
        (["b"], ["max", "vfs"]),
        (["b"], ["max", "vfs", "zon"]),
    ]
    assert "does not hold enough" in tuneprof.error("rollback", "--to", "5", "--dry-run")
    assert len(tuneprof("history")["transactions"]) == 7
    assert host.path(paths.JOURNAL).read_bytes() == released


def test_a_format_1_journals_changes_roll_back(tuneprof, host, released):
    undone = tuneprof("rollback", "--transaction", "2")
    assert (moves(undone), undone["profiles"]) == ({"vm.max_map_count": ("70000", "65530")}, ["b"])
    tuneprof("rollback", "--to", "1")
    assert (host["vm.swappiness"], host["/sys/block/sda/queue/read_ahead_kb"]) == ("5", "256")
    tuneprof("off")
    assert (host["vm.swappiness"], host["vm.zone_reclaim_mode"]) == ("60", "0")


def test_an_override_that_wrote_nothing_is_undone_and_others_stay(tuneprof, host):
    tuneprof("set", "vm.vfs_cache_pressure=50")
    tuneprof("set", "vm.swappiness=60")
    undone = tuneprof("rollback", "--transaction")
    assert [each["name"] for each in undone["overrides"]] == ["vm.vfs_cache_pressure"]
