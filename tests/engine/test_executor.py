import errno
import shutil

import pytest

from tests.command import moves
from tests.engine.knobs import step
from tuneprof.engine import executor
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.plugin import Absent, Unsupported
from tuneprof.values import Goal


def test_a_device_that_vanishes_in_the_middle_of_an_apply(tuneprof, host, kernel):
    def vanish():
        kernel.before_write = lambda: None
        shutil.rmtree(host.path("/sys/block/sda").resolve())
        host.unplug("sda")

    kernel.before_write = vanish
    done = tuneprof.apply("[disk]\nreadahead = 16\nelevator = mq-deadline")
    states = {each["name"]: each["state"] for each in done["changes"]}
    assert (states["sda:readahead"], states["nvme0n1:readahead"]) == ("skipped", "applied")
    assert set(moves(tuneprof("off"))) == {"nvme0n1:readahead", "nvme0n1:elevator"}


THREE = "[sysctl]\nvm.swappiness = 1\nkernel.sem = 250 32000 100 128\nvm.vfs_cache_pressure = 50"


def values(host):
    return host["vm.swappiness"], host["kernel.sem"], host["vm.vfs_cache_pressure"]


@pytest.mark.parametrize("error", [OSError(errno.EINVAL, "Invalid argument"), KeyError("a bug")])
@pytest.mark.parametrize("keep_going", [False, True])
def test_a_write_that_fails_part_way_is_put_back(tuneprof, host, kernel, keep_going, error):
    def take_the_first_field():
        if len(kernel.writes) == 1:
            kernel.writes.append("part")
            host["kernel.sem"] = "250 1024000000 500 32000"
            raise error

    before = values(host)
    kernel.before_write = take_the_first_field
    done = tuneprof.apply(THREE, *["--keep-going"] * keep_going, exits=4 if keep_going else 3)
    assert [each["name"] for each in done["failures"]] == ["kernel.sem"]
    assert error.args[-1] in done["error"]["message"]
    assert values(host) == (("1", before[1], "50") if keep_going else before)


def test_a_write_that_cannot_be_read_back_is_a_failure(tuneprof, host, monkeypatch):
    read, failed = SnapshotHost.read, []

    def fail_once(snapshot, path):
        text = read(snapshot, path)
        if path.endswith("/sem") and text.startswith("250") and not failed:
            failed.append(path)
            raise OSError(errno.ENOMEM, "Cannot allocate memory")
        return text

    before = values(host)
    monkeypatch.setattr(SnapshotHost, "read", fail_once)
    assert "cannot read it" in tuneprof.apply(THREE, exits=3)["error"]["message"]
    assert values(host) == before


def test_writes_whose_outcome_cannot_be_committed_are_put_back(tuneprof, host, kernel, connections):
    before = values(host)
    kernel.before_write = lambda: connections[-1].execute("PRAGMA query_only = ON")
    assert "readonly database" in tuneprof.apply(THREE, exits=3)["error"]["message"]
    assert (len(kernel.writes), values(host)) == (6, before)
    assert tuneprof("off")["recovered"]["transaction"] == 1
    assert len(kernel.writes) == 6


def run(*steps, keep_going=True, **options):
    outcomes = executor.execute(steps, keep_going, **options)
    return {id: outcome.state for id, outcome in outcomes.items()}


def refuse(value):
    raise OSError(errno.EINVAL, "Invalid argument")


def test_once_told_to_stop_it_writes_nothing_more():
    answers = iter([False, True, False])
    assert run(*map(step, "abc"), should_stop=lambda: next(answers)) == {"a": "written"}


@pytest.mark.parametrize("keep_going", [False, True])
def test_a_step_is_not_taken_without_one_that_it_needs(keep_going):
    steps = step("a", traits={"write": refuse}), step("b", needs=("a",)), step("c")
    rest = {"b": "failed", "c": "written"} if keep_going else {}
    assert run(*steps, keep_going=keep_going) == {"a": "failed", **rest}
    assert steps[1].knob.written == []


@pytest.mark.parametrize(
    ("moved_to", "yields", "goal", "written"),
    [
        ("side effect", True, None, []),
        ("clamped", True, None, []),
        ("old", True, None, ["new"]),
        ("side effect", False, None, ["new"]),
        ("side effect", True, Goal("=", "side effect"), []),
        ("side effect", True, Goal("=", "new"), ["new"]),
    ],
)
def test_a_step_may_yield_to_an_acceptable_side_effect(moved_to, yields, goal, written):
    effect = step("b", goal=goal, causes=("a",), yields=yields)
    effect.knob.value = moved_to
    run(step("a"), effect)
    assert effect.knob.written == written


@pytest.mark.parametrize(
    ("fields", "options", "written"),
    [
        ({}, {}, []),
        ({"effective": "old"}, {}, []),
        ({"effective": "other"}, {}, ["old"]),
        ({"effective": "other"}, {"reread": True}, []),
        ({"effective": "other", "is_effect": True}, {}, []),
        ({"effective": "other", "traits": {"lag": "a restart"}}, {}, []),
    ],
)
def test_the_right_word_is_written_again_only_to_put_it_in_force(fields, options, written):
    same = step("a", "old", "old", **fields)
    run(same, **options)
    assert same.knob.written == written


@pytest.mark.parametrize(
    ("error", "state"),
    [(Absent("gone"), "gone"), (Unsupported("gone"), "gone"), (OSError(errno.EIO, ""), "failed")],
)
def test_a_knob_that_vanishes_after_its_write_has_not_failed(error, state):
    def read():
        raise error

    assert run(step("a", traits={"read": read})) == {"a": state}
