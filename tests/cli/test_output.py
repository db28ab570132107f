import os
import subprocess
import sys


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
