"""trial: its statistics in simulation, and its care of the host."""

import random
import subprocess
import sys

import pytest

from tests.command import checked_json, moves
from tuneprof.cli import main
from tuneprof.measure import statistics

LAYER = """
    [sysctl]
    vm.swappiness = 1
    vm.vfs_cache_pressure = 50
    vm.drop_caches = 3
    [disk]
    readahead = 1M
"""


@pytest.mark.parametrize(
    ("confidence", "freedom", "tabled"),
    [(0.95, 1, 12.706), (0.95, 2, 4.303), (0.95, 9, 2.262), (0.99, 10, 3.169), (0.999, 30, 3.646)],
)
def test_students_bound(confidence, freedom, tabled):
    assert statistics.t_critical(confidence, freedom) == pytest.approx(tabled, abs=0.001)


def simulate(chance, factors, drift):
    """3% noise on a machine that slows steadily by `drift` in all, and wanders too."""
    order = statistics.schedule(len(factors), statistics.DEFAULT_RUNS, chance)
    values, wander = [[] for _ in range(len(factors) + 1)], 1.0
    for at, chosen in enumerate(order):
        wander *= chance.gauss(1, 0.005)
        speed = wander * (1 + drift * at / len(order)) * chance.gauss(1, 0.03)
        values[chosen].append([1, *factors][chosen] * speed)
    return [statistics.compare(values[0], each, len(factors), False).verdict for each in values[1:]]


@pytest.mark.parametrize("changes", [1, 5, 20])
def test_false_winners_are_rare_and_a_real_gain_is_found(changes):
    chance, trials = random.Random(8), 400
    false = sum("better" in simulate(chance, [1] * changes, 0.2) for _ in range(trials)) / trials
    gains = [0.9] + [1] * (changes - 1)
    found = sum(simulate(chance, gains, 0.2)[0] == "better" for _ in range(trials)) / trials
    print(f"{changes} changes: false winners {false:.1%}, a 10% gain found {found:.1%}")
    assert (false <= 0.05, found >= 0.9) == (True, True)


@pytest.fixture
def trial(host, capsys):
    def run(script, *flags, exits=0):
        words = [
            "trial",
            host.profile("p", LAYER),
            "--root",
            str(host.root),
            "--json",
            "--runs",
            "3",
        ]
        code = main([*words, *flags, "--", "sh", "-c", f"cd {host.root}; {script}"])
        document = checked_json(capsys.readouterr().out)
        assert code == exits, document
        return document

    return run


SPEED = """echo 1 MB/s
    echo $(($(cat sys/block/sda/queue/read_ahead_kb) + $(cat proc/sys/vm/swappiness))) MB/s"""
METRIC = ("--metric", r"(\d+) MB/s", "--higher-is-better")


def test_each_option_is_one_step_and_the_host_goes_back(trial, tuneprof, host, tmp_path):
    before, winners = host.state(), tmp_path / "winners.conf"
    found = trial(SPEED, *METRIC, "--write", str(winners))
    assert [(each["verdict"], len(each["changes"])) for each in found["results"]] == [
        ("worse", 1),
        ("unclear", 1),
        ("better", 2),
    ]
    assert [each["name"] for each in found["skipped"]] == ["vm.drop_caches"]
    assert host.state() == before
    assert "measured: +476.6%" in winners.read_text()
    assert set(moves(tuneprof("plan", str(winners)))) == {"sda:readahead", "nvme0n1:readahead"}
    assert "no change left" in tuneprof.error("rollback")
    assert len(trial(SPEED, *METRIC, "--together")["results"]) == 1


def test_winners_are_kept_on_top_of_the_active_layers_and_roll_back(trial, tuneprof, host):
    tuneprof("apply", host.profile("base", "[disk]\nreadahead = 256\n[sysctl]\nvm.swappiness = 9"))
    trial(SPEED, *METRIC, "--keep")
    assert (host["/sys/block/sda/queue/read_ahead_kb"], host["vm.swappiness"]) == ("1024", "9")
    tuneprof("verify")
    assert moves(tuneprof("rollback")) == {"sda:readahead": ("1024", "256")}


@pytest.mark.parametrize(
    ("script", "flags", "said"),
    [
        ("grep -qx 60 proc/sys/vm/swappiness", (), "exited with 1 (with vm.swappiness = 1)"),
        ("grep -qx 60 proc/sys/vm/swappiness || sleep 60", ("--timeout", "1"), "did not finish"),
        ("grep -qx 60 proc/sys/vm/swappiness || kill -INT $PPID", (), "interrupted"),
        ("echo nothing", METRIC, "not in the output"),
        ("true", ("--prepare", "false"), "--prepare exited"),
    ],
)
def test_a_benchmark_that_fails_leaves_the_host_as_it_was(
    script, flags, said, trial, tuneprof, host
):
    before = host.state()
    assert said in trial(script, *flags, exits=3)["error"]["message"]
    assert (host.state(), tuneprof("status")["unfinished"]) == (before, None)


def test_a_killed_trial_is_put_back_without_another_command(host):
    before = host.state()
    script = f"grep -qx 60 {host.path('vm.swappiness')} || {{ kill -KILL $PPID; sleep 60; }}"
    argv = [
        sys.executable,
        "-m",
        "tuneprof",
        "--root",
        host.root,
        "trial",
        host.profile("p", LAYER),
    ]
    # The guardian shares the pipe, so its end is waited for too.
    done = subprocess.run([*argv, "--", "sh", "-c", script], capture_output=True, check=False)
    assert (done.returncode, host.state()) == (-9, before)


def test_a_setting_that_will_not_go_back_is_listed_by_status(trial, tuneprof, kernel):
    kernel.refused.add(("swappiness", "60"))
    assert "tuneprof status" in trial("true", exits=4)["error"]["message"]
    assert [each["name"] for each in tuneprof("status")["failures"]] == ["vm.swappiness"]
