import os
import subprocess
import sys

import pytest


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


def test_a_closed_pipe_does_not_change_the_exit_code(host):
    reader, writer = os.pipe()
    os.close(reader)
    argv = [sys.executable, "-m", "tuneprof", "--root", host.root, "apply", "jvm"]
    done = subprocess.run(argv, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, host["vm.swappiness"]) == (0, "1")
    assert b"pipe" not in done.stderr


def run_into(stdout, host, *words, **options):
    argv = [sys.executable, "-m", "tuneprof", "--root", host.root, *words]
    return subprocess.run(
        argv, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False, **options
    )


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("export", 4),
        ("capture", 4),
        ("--json verify", 4),
        ("set vm.swappiness=5", 4),
        ("--help", 4),
        ("--json apply nosuch", 2),
        ("verify --nagios", 3),
        ("tuned-adm active", 1),
    ],
)
def test_output_that_is_lost_is_an_error(tuneprof, host, words, code):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    with open("/dev/full", "w") as full:
        done = run_into(full, host, *words.split())
    assert done.returncode == code
    assert done.stderr.count("cannot write the output: No space left on device") == 1
    assert "Exception" not in done.stderr


def test_json_with_no_stdout_at_all_is_quiet(host):
    done = run_into(None, host, "--json", "status", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr) == (0, "")
