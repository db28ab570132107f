"""The command line, the Python API and the state folder."""

import fcntl
import json
import os
import sqlite3
import subprocess
import sys

import pytest

from tests.command import checked_json
from tuneprof import api
from tuneprof.cli import main
from tuneprof.cli.arguments import COMMANDS, parse
from tuneprof.cli.parser import parse_fully
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.journal import store


def test_the_api(host):
    assert api.plan("jvm", root=host.root).changes[0].state == "planned"
    applied = api.apply(["jvm"], root=host.root)
    host["vm.swappiness"] = 5
    assert [s.name for s in api.verify(root=host.root).settings if s.status == "drift"] == [
        "vm.swappiness"
    ]
    assert api.rollback(root=host.root).changes[0].undoes == applied.changes[-1].id
    assert [each.command for each in api.history(root=host.root).transactions] == [
        "apply jvm",
        "rollback",
    ]
    with pytest.raises(api.ProfileError):
        api.apply("nosuch", root=host.root)
    with pytest.raises(api.ChangeError, match="999") as failed:
        api.apply(host.profile("bad", "[sysctl]\nvm.swappiness = 999"), root=host.root)
    assert failed.value.exit_code == 3
    assert api.off(root=host.root).profiles == ()


def test_every_command_prints_for_people(tuneprof, host):
    for words, said in [
        (["plan", "jvm"], "Nothing was written."),
        (["apply", "jvm"], "rollback --transaction"),
        (["list"], "*  jvm"),
        (["show"], "over 10 at built-in/throughput-performance.conf"),
        (["set", "vm.swappiness=5"], "1  ->  5"),
        (["status"], "Override:  vm.swappiness: 5 (set)"),
        (["verify", "--all"], "sda:readahead"),
        (["explain", "sda:readahead"], "at least 4 MiB"),
        (["rollback"], "To redo: "),
        (["history", "--limit", "1"], "undoes change"),
        (["unset", "vm.swappiness"], "Override dropped"),
        (["off"], "restored"),
    ]:
        printed = tuneprof.text(*words)
        assert said in printed.out
        assert "\x1b" not in printed.out
        assert all(line.startswith("unsupported: cpu") for line in printed.err.splitlines())


def test_errors_go_to_stderr_and_cannot_steer_the_terminal(tuneprof):
    printed = tuneprof.text("explain", "vm.\x1b[2Jx", exits=2)
    assert printed.out == ""
    assert printed.err.startswith("error: ")
    assert "\x1b" not in printed.err


@pytest.mark.parametrize(
    "words",
    [
        ["aply"],
        ["apply", "--nosuch"],
        ["explain"],
        [],
        ["--root", "/", "status"],
        ["--root", "/nosuch", "list"],
    ],
)
def test_bad_usage_is_json_too(words, capsys):
    assert main([*words, "--json"]) == 2
    assert checked_json(capsys.readouterr().out)["error"]["code"] == "usage"


def test_a_closed_pipe_does_not_change_the_exit_code(host):
    reader, writer = os.pipe()
    os.close(reader)
    argv = [sys.executable, "-m", "tuneprof", "--root", host.root, "apply", "jvm"]
    done = subprocess.run(argv, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, host["vm.swappiness"]) == (0, "1")
    assert b"pipe" not in done.stderr


def test_a_snapshot_of_this_machine_can_be_tuned(tmp_path, capsys):
    root = str(tmp_path / "copy")
    assert main(["snapshot", root, "--json"]) == 0
    assert checked_json(capsys.readouterr().out)["files"] > 100
    assert main(["snapshot", root]) == 2
    for link in (path for path in (tmp_path / "copy").rglob("*") if path.is_symlink()):
        assert link.resolve().is_relative_to(root)
    api.apply("throughput-performance", root=root)
    assert (tmp_path / "copy/proc/sys/vm/swappiness").read_text() == "10\n"


def test_the_journal_is_private_and_the_state_is_public(tuneprof, host):
    host.profile("secret", "[variables]\npassword = hunter2")
    host.path("/etc/tuneprof/profiles/secret.conf").chmod(0o600)
    tuneprof("apply", "jvm", "secret")
    modes = [
        host.path(path).stat().st_mode & 0o777 for path in (store.JOURNAL, store.LOCK, PUBLISHED)
    ]
    assert modes == [0o600, 0o600, 0o644]
    published = host.path(PUBLISHED).read_text()
    assert "hunter2" not in published
    assert json.loads(published)["withheld"]


def test_a_held_lock_is_busy(tuneprof, host, monkeypatch):
    tuneprof("apply", "jvm")
    monkeypatch.setattr(store, "LOCK_WAIT", 0.1)
    with host.path(store.LOCK).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert tuneprof("off", exits=5)["error"]["code"] == "busy"
        tuneprof("verify")


def test_an_unusable_journal_stops_all_writing(tuneprof, host):
    tuneprof("apply", "jvm")
    tuned = host.state()
    database = sqlite3.connect(host.path(store.JOURNAL))
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "newer" in tuneprof.error("off", exits=5)
    host.path(store.JOURNAL).write_bytes(b"not a database" * 100)
    assert "journal.db" in tuneprof.error("apply", "postgresql", exits=5)
    assert host.state() == tuned


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_the_short_cut_past_argparse_reads_the_same(command):
    def outcome(read, words):
        try:
            return read(words)
        except api.UsageError as error:
            return str(error)

    flags = [each.name for each in command.arguments if not each.value]
    for rest in ([], ["a"], ["a", "--json", "b"], flags, [*flags, ""]):
        words = [command.name, *rest]
        assert outcome(parse, words) == outcome(parse_fully, words)
