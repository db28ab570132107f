"""optimize and bisect on a snapshot, with a shell script for a benchmark."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.command import checked_json, moves
from tuneprof.cli import main
from tuneprof.cli.terminal import Terminal
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.measure.search import checkpoint

READ = """read swap < proc/sys/vm/swappiness; read ahead < sys/block/sda/queue/read_ahead_kb
    read cache < proc/sys/vm/vfs_cache_pressure; echo >> runs; """
METRIC = ("--metric", r"speed (\d+)", "--higher-is-better", "--seed", "1")
# Best at 1 MiB, and only that setting matters.
PEAK = "case $ahead in 1024) s=150;; 512|2048) s=130;; *) s=100;; esac; echo speed $s"
SPACE = ("--try", "sda:readahead=128K..8M", "--try", "vm.swappiness=1,10,60", "--max-runs", "40")
RELEASED = Path(__file__).parents[1] / "fixtures/search-0.2.0.jsonl"  # as that release saved it


@pytest.fixture
def search(host, capsys, monkeypatch):
    monkeypatch.setenv("TUNEPROF_TRACEBACK", "1")

    def run(command, script, *flags, exits=0, as_json=True):
        benchmark = ["--", "sh", "-c", f"cd {host.root}; {READ}{script}"] if script else []
        code = main([command, "--root", str(host.root), *["--json"] * as_json, *flags, *benchmark])
        printed = capsys.readouterr()
        assert exits is None or code == exits, printed
        return checked_json(printed.out) if as_json else printed.out + printed.err

    return run


def chosen(found):
    return {each["name"]: each["chosen"] for each in found["settings"] if each["chosen"]}


def bad(found):
    return {
        (s["name"], v["value"]): v["bad"]
        for s in found["settings"]
        for v in s["levels"]
        if v["bad"]
    }


def test_an_inner_optimum_is_found_confirmed_and_alone_kept(search, tuneprof, host, tmp_path):
    before, page, profile = host.state(), tmp_path / "a.html", tmp_path / "a.conf"
    found = search("optimize", PEAK, *SPACE, *METRIC, "--write", str(profile), "--html", str(page))
    assert (chosen(found), round(found["effect"])) == ({"sda:readahead": "1 MiB"}, 50)
    assert host.state() == before and len(found["runs"]) <= 40
    assert moves(tuneprof("plan", str(profile))) == {"sda:readahead": ("128", "1024")}
    assert "Confirmation" in page.read_text() and "sda:readahead = 2 MiB" in page.read_text()
    assert "Kept. To undo" in search("optimize", "", "--resume", "--keep", as_json=False)
    assert host.path("/runs").read_text().count("\n") == len(found["runs"])
    assert moves(tuneprof("rollback", "--transaction")) == {"sda:readahead": ("1024", "128")}


def test_what_a_resumed_search_keeps_has_the_reason_that_it_began_with(search, tuneprof):
    search("optimize", PEAK, *SPACE, *METRIC, "-m", "OPT-2")
    search("optimize", "", "--resume", "--keep")
    assert [each["reason"] for each in tuneprof("status")["overrides"]] == ["OPT-2"]


def test_nothing_helps_is_a_good_result(search, host):
    said = search("optimize", "echo speed 100", *SPACE, *METRIC, "--keep", as_json=False)
    assert "Nothing here helps" in said and host["vm.swappiness"] == "60"


@pytest.mark.parametrize("budget", [("16",), ("18",), ("16", "--max-time", "1h")])
def test_a_search_that_has_nothing_to_confirm_has_not_run_out_of_time(search, budget):
    flags = ("--try", "vm.swappiness=1,10,60", *METRIC, "--max-runs", *budget)
    assert search("optimize", "echo speed 100", *flags)["verdict"] == "nothing-helps"


def test_only_a_time_limit_is_blamed_for_too_few_runs(search):
    flags = ("--try", "vm.swappiness=1,10,60", *METRIC)
    late = search("optimize", "sleep 0.1; echo speed 100", *flags, "--max-time", "200ms", exits=1)
    assert "the time was up" in late["note"]


def test_values_that_fail_hang_or_are_guarded_are_bad_and_the_search_goes_on(search, host):
    script = f"test $swap = 1 && exit 7; test $ahead = 8192 && sleep 60; {PEAK}"
    script = f"read maps < proc/sys/vm/max_map_count; test $maps = 10 && touch ruined; {script}"
    flags = ("--try", "vm.max_map_count=10,100000", "--timeout", "300ms", "--max-runs", "60")
    found = search("optimize", script, *SPACE, *METRIC, *flags)
    assert chosen(found) == {"sda:readahead": "1 MiB"} and not host.path("/ruined").exists()
    reasons = bad(found)
    assert reasons.keys() == {
        ("vm.swappiness", "1"),
        ("sda:readahead", "8 MiB"),
        ("vm.max_map_count", "10"),
    }
    assert "exited with 7" in reasons["vm.swappiness", "1"]
    assert sum(run["value"] is None for run in found["runs"]) <= 8


def test_a_benchmark_that_fails_at_random_still_shows_its_gain(search):
    flaky = f"test $(($(wc -l < runs) % 13)) = 4 && exit 3; {PEAK}"
    found = search("optimize", flaky, *SPACE, *METRIC, "--max-runs", "60")
    assert (chosen(found), bad(found)) == ({"sda:readahead": "1 MiB"}, {})


def test_it_is_not_resumed_on_other_tuning(search, tuneprof):
    search("optimize", PEAK, *SPACE, *METRIC)
    tuneprof("set", "vm.vfs_cache_pressure=7")
    assert (
        "have changed" in search("optimize", "", "--resume", "--keep", exits=2)["error"]["message"]
    )


def test_require_bounds_a_second_figure(search):
    script = "echo speed $((1000 + ahead)) p99 $((10 + ahead / 100))"
    found = search(
        "optimize", script, *SPACE, *METRIC, "--require", r"p99 (\d+)<25", "--max-runs", "60"
    )
    assert chosen(found) == {"sda:readahead": "1 MiB"}


def test_values_that_miss_require_in_the_confirmation_are_not_kept(search, host):
    flags = (*SPACE, *METRIC, "--require", r"p99 (\d+)<25")
    good = search("optimize", f"echo p99 10; {PEAK}", *flags)
    searching = sum(run["phase"] != "confirm" for run in good["runs"])
    host.path("/runs").unlink()
    worsens = f"echo p99 $((10 + 20 * ($(wc -l < runs) > {searching}))); {PEAK}"
    late = search("optimize", worsens, *flags, "--keep")
    assert (good["verdict"], late["verdict"], chosen(late)) == ("better", "nothing-helps", {})
    assert "--require" in late["note"] and host["/sys/block/sda/queue/read_ahead_kb"] == "128"


def test_it_resumes_after_ctrl_c_as_if_nothing_had_happened(search, host):
    whole = search("optimize", PEAK, *SPACE, *METRIC)
    host.path("/runs").unlink()
    stop = f"test $(wc -l < runs) = 20 && kill -INT $PPID && sleep 9; {PEAK}"
    assert "--resume" in search("optimize", stop, *SPACE, *METRIC, exits=3)["error"]["message"]
    with host.path(checkpoint.PATH).open("a") as file:
        file.write('[["run", 1')
    assert (
        "another --max-runs"
        in search("optimize", "", "--resume", "--max-runs", "50", exits=2)["error"]["message"]
    )
    resumed = search("optimize", "", "--resume")
    assert [run["values"] for run in resumed["runs"]] == [run["values"] for run in whole["runs"]]
    assert host.path("/runs").read_text().count("\n") == len(whole["runs"]) + 1


def test_a_small_space_ends_early_and_each_kept_value_has_its_own_effect(
    search, host, tmp_path, monkeypatch
):
    shown, page = [], tmp_path / "a.html"
    monkeypatch.setattr(Terminal, "progress", lambda self, text: shown.append(text))
    script = "echo speed $(((100 + 50 * (ahead == 1024)) * (10 + (swap == 1))))"
    flags = ("--try", "sda:readahead=1M", "--try", "vm.swappiness=1,10", *METRIC)
    flags += ("--try", "vm.vfs_cache_pressure=50", "--html", str(page))
    found = search("optimize", script, *flags)
    runs = len(found["runs"])
    assert chosen(found) == {"sda:readahead": "1 MiB", "vm.swappiness": "1"}
    assert found["stopped_early"] and runs < 40 and f"run {runs} of {runs} " in shown[-1]
    said = search("optimize", "", "--resume", as_json=False)
    own = r"\+(\d+\.\d)% \(\+"
    for text, effects in (
        (said, [50, 10, 65]),
        (page.read_text().split("Own effect")[1], [50, 10]),
    ):
        assert [round(float(each)) for each in re.findall(own, text)][: len(effects)] == effects
    assert "stopped early" in said and host.path("/runs").read_text().count("\n") == runs


def save_search(host, lines, monkeypatch):
    monkeypatch.chdir(host.root)  # The saved search's folder is ".".
    host[checkpoint.PATH] = "\n".join(lines)


@pytest.mark.parametrize("runs", [1, 20, 43, 48])
def test_a_search_of_release_0_2_0_goes_on_as_it_would_have(search, host, monkeypatch, runs):
    lines = RELEASED.read_text().splitlines()
    ends = [at for at, line in enumerate(lines, 1) if line.startswith('[["run"')]
    save_search(host, lines[: ends[runs - 1]], monkeypatch)
    host.path("/runs").write_text("\n" * runs)
    monkeypatch.setattr(checkpoint, "__version__", "0.3.0")
    found = search("optimize", "", "--resume", "--keep")
    assert chosen(found) == {"sda:readahead": "1 MiB", "vm.swappiness": "1"}
    assert [round(found[key], 3) for key in ("effect", "low", "high")] == [12.091, 8.76, 15.524]
    assert host.path("/runs").read_text().count("\n") == len(found["runs"]) == 48
    saved = host.path(checkpoint.PATH).read_text().splitlines()
    assert [json.loads(a)[0] for a in saved[1:]] == [json.loads(b)[0] for b in lines[1:]]
    assert (saved[0], host["vm.swappiness"]) == (lines[0], "1")


@pytest.mark.parametrize("method", [99, None, [], "2"])
def test_a_search_by_an_unknown_method_is_not_resumed(search, host, monkeypatch, method):
    head = json.loads(RELEASED.read_text().splitlines()[0])
    save_search(host, [json.dumps({**head, "method": method})], monkeypatch)
    assert "no search of this" in search("optimize", "", "--resume", exits=2)["error"]["message"]


def test_max_time_bounds_it(search):
    found = search(
        "optimize", f"sleep 0.05; {PEAK}", *SPACE[:4], *METRIC, "--max-time", "2s", exits=None
    )
    assert 4 <= len(found["runs"]) < 45


def test_a_dry_run_shows_each_preset_and_runs_nothing(search, host):
    for preset, name in (
        ("memory", "transparent_hugepages"),
        ("disk", "sda:elevator"),
        ("network", "net.core.somaxconn"),
    ):
        assert name in search(
            "optimize", "touch ran", "--preset", preset, "--dry-run", as_json=False
        )
    assert not host.path("/runs").exists() and not host.path("/var/lib/tuneprof").exists()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ((), "needs settings to try"),
        (("--try", "vm.swappiness"), "SETTING=VALUES"),
        (("--try", "vm.swapiness=1,2"), "did you mean vm.swappiness"),
        (("--try", "vm.swappiness=9..1"), "does not rise"),
        (("--try", "vm.swappiness=1,,2"), "not a number"),
        (("--try", "vm.swappiness=60"), "has that value already"),
        (("--try", "sda:elevator=none..bfq"), "not a range"),
        (("--try", "vm.swappiness=1", "--try", "vm.swappiness=2"), "twice"),
        (("--try", "vm.max_map_count=10"), "nothing to try"),
        (("--preset", "discs"), "did you mean disk"),
        ((*SPACE, "--require", "p99"), "--require cannot take"),
        ((*SPACE, "--require", "(<1"), "not a regular expression"),
        ((*SPACE, "--max-runs", "3"), "--max-runs takes"),
        ((*SPACE, "--check", "true"), "needs --restart"),
        ((*SPACE, "--restart=-x; reboot"), "cannot be the name"),
        (("--resume",), "no search"),
    ],
)
def test_refusals(search, host, flags, complaint):
    assert complaint in search("optimize", "true", *flags, exits=2)["error"]["message"]
    assert not host.path("/runs").exists()


def test_a_benchmark_that_always_fails_is_an_error(search):
    assert (
        "with nothing changed" in search("optimize", "exit 1", *SPACE, exits=3)["error"]["message"]
    )


def test_others_get_their_turn_between_runs_and_off_ends_it(tuneprof, host):
    tuneprof.apply("[disk]\nnr_requests = 64")
    endless = (
        *SPACE,
        "--try",
        "vm.vfs_cache_pressure=10..900",
        "--try",
        "vm.dirty_expire_centisecs=100..900",
    )
    words = ["--root", host.root, "optimize", *endless, "--max-runs", "9000", "--", "sh", "-c"]
    argv = [sys.executable, "-m", "tuneprof", *words, f"cd {host.root}; {READ}sleep 0.1"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as running:
        while not host.path("/runs").exists():
            assert running.poll() is None, running.stderr.read()
            time.sleep(0.05)
        host.disk("sdb", "naa.9")
        tuneprof("repair")
        assert (host["/sys/block/sdb/queue/nr_requests"], running.poll()) == ("64", None)
        assert main(["--root", str(host.root), "bisect", "--", "true"]) == 5
        assert "is measuring this host" in tuneprof.capsys.readouterr().err
        tuneprof("off")
        assert "has ended it" in running.stderr.read()
    assert (running.returncode, host["vm.swappiness"]) == (3, "60")
    assert host["/sys/block/sda/queue/read_ahead_kb"] == "128"


@pytest.fixture
def systemctl(monkeypatch, host):
    """What it is asked, each with the swappiness at the time."""
    asked = []

    def run(self, argv, timeout=0):
        asked.append((argv[1], host["vm.swappiness"]))
        if argv[1] == "start" and host.path("/broken").exists():
            raise OSError("it failed")
        return "loaded"

    monkeypatch.setattr(SnapshotHost, "run", run)
    return asked


TRIAL = ("--restart", "db", "--runs", "2", "--warmups", "0", *METRIC)


def test_under_root_nothing_is_restarted(search, host, systemctl):
    host.profile("p", "[sysctl]\nvm.swappiness = 1")
    assert "not restarted under --root" in search("trial", PEAK, "p", *TRIAL, as_json=False)
    assert systemctl == []


def test_a_service_runs_only_under_its_runs_settings_and_ends_on_the_final_ones(
    search, host, systemctl, monkeypatch
):
    monkeypatch.setattr(SnapshotHost, "runs_programs", True)
    host.profile("p", "[sysctl]\nvm.swappiness = 1")
    said = search("trial", "echo speed $((100 - swap))", "p", *TRIAL, "--keep", as_json=False)
    moments = [each for each in systemctl if each[0] in ("start", "stop")]
    assert "restarted 4 times" in said and moments[-1] == ("start", "1") and len(moments) == 10
    assert all(start[1] == stop[1] for start, stop in zip(moments[1::2], moments[2::2]))
    host.profile("p", "[sysctl]\nvm.swappiness = 2")
    last = "test $(wc -l < runs) = 8 && touch broken; echo speed 1"
    assert search("trial", last, "p", *TRIAL, exits=4)["failures"][0]["name"] == "db"


MANY = """
    [sysctl]
    vm.swappiness = 1
    vm.vfs_cache_pressure = 50
    vm.dirty_expire_centisecs = 500
    vm.max_map_count = 262144
    net.core.somaxconn = 8192
    vm.zone_reclaim_mode = 1
    [disk]
    readahead = 8
    nr_requests = 64
"""


SLOWER = "echo speed $((200 + swap))"


def culprits(found):
    return [
        sorted(c["name"] for s in each["suspects"] for c in s["changes"])
        for each in found["culprits"]
    ]


@pytest.mark.parametrize(
    ("script", "flags", "named"),
    [
        ("test $swap != 1", (), [["vm.swappiness"]]),
        ("test $swap != 1 -a $cache != 50", (), [["vm.swappiness"], ["vm.vfs_cache_pressure"]]),
        ("test $swap != 1 -o $cache != 50", (), [["vm.swappiness", "vm.vfs_cache_pressure"]]),
        ("echo speed $((500 + ahead))", METRIC, [["nvme0n1:readahead", "sda:readahead"]]),
        (
            "echo speed $((100 - 20 * (swap + cache == 51)))",
            METRIC,
            [["vm.swappiness", "vm.vfs_cache_pressure"]],
        ),
        (
            "echo speed $((200 + swap + cache))",
            METRIC,
            [["vm.swappiness"], ["vm.vfs_cache_pressure"]],
        ),
        ("echo speed 100", METRIC, []),
        ("test $swap = 1", (), []),
        ("test $swap != 1 -o $(($(wc -l < runs) % 3)) = 0", (), [["vm.swappiness"]]),
        (f"test $(wc -l < runs) = 3 && exit 1; {SLOWER}", METRIC, [["vm.swappiness"]]),
        ("echo speed $((200 - swap))", METRIC, []),
    ],
)
def test_bisect_names_the_culprits(search, tuneprof, host, script, flags, named):
    tuneprof.apply(MANY)
    before, found = host.state(), search("bisect", script, *flags)
    assert (sorted(culprits(found)), host.state()) == (named, before)
    assert found["verdict"] == ("found" if named else "no-regression")


@pytest.mark.parametrize("seed", "123")
def test_no_innocent_change_stands_in_for_one_of_three(search, tuneprof, seed):
    tuneprof.apply(MANY)
    three = "echo speed $((100 - 20 * (swap + cache + ahead == 59)))"
    found = search("bisect", three, *METRIC, "--seed", seed, exits=None)
    guilty = {"vm.swappiness", "vm.vfs_cache_pressure", "sda:readahead", "nvme0n1:readahead"}
    assert found["verdict"] != "found" or set().union(*culprits(found)) <= guilty


def test_bisect_keeps_all_but_the_culprit_and_names_its_line_and_number(
    search, tuneprof, host, tmp_path
):
    tuneprof.apply("[sysctl]\nvm.vfs_cache_pressure = 70")
    number = next(
        c["id"] for c in tuneprof.apply(MANY)["changes"] if c["name"] == "vm.vfs_cache_pressure"
    )
    tuneprof("set", "sda:readahead=16")
    assert search("bisect", "test $cache != 50", exits=3)["error"]["message"].count("both now and")
    page = ("--html", str(tmp_path / "a.html"), "--write", str(tmp_path / "a.conf"))
    said = search("bisect", "test $cache != 50", "--good", "1", "--keep", *page, as_json=False)
    assert f"  {number}  vm.vfs_cache_pressure  70  ->  50" in said and "p.conf:3" in said
    assert (host["vm.vfs_cache_pressure"], host["vm.swappiness"]) == ("70", "1")
    assert "vm.vfs_cache_pressure = 70" in (tmp_path / "a.conf").read_text()
    tuneprof("verify")
    assert moves(tuneprof("rollback", "--transaction")) == {"vm.vfs_cache_pressure": ("70", "50")}


def test_bisect_with_nothing_to_search(search, tuneprof):
    assert "nothing has been applied" in search("bisect", "true", exits=2)["error"]["message"]
    tuneprof.apply(MANY)
    assert (
        "no change to search"
        in search("bisect", "true", "--good", "1", exits=2)["error"]["message"]
    )
    assert (
        "no transaction 9" in search("bisect", "true", "--good", "9", exits=2)["error"]["message"]
    )
