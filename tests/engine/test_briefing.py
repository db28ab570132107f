"""The brief that a command leaves for the daemon."""

import json
import stat

import pytest

from tests.engine.knobs import fresh, raising
from tests.engine.rig import InMemory, asking, profile
from tests.journal.rows import record, state
from tuneprof import paths
from tuneprof.engine import briefing
from tuneprof.engine.planner import Scope
from tuneprof.errors import Problem, Source
from tuneprof.host.revert_plan import WayBack
from tuneprof.journal.state import Temporary
from tuneprof.plugin import Absent, Unsupported
from tuneprof.values import Kind

CENSUS = {"block": 2, "module": 9, "net": 1}


@pytest.fixture
def brief(rig, monkeypatch):
    """Takes the brief, as the daemon does."""
    monkeypatch.setattr(InMemory, "watches", lambda self, keys: ["block", "module"])
    rig.put(paths.WAKE, "")

    def take():
        if not (path := rig.path(paths.BRIEF)).exists():
            return None
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        text = path.read_text()
        path.unlink()
        return json.loads(text)

    return take


def test_it_has_the_transaction_for_the_log_and_the_one_that_it_follows(rig, brief):
    rig.set(b=20)
    rig.apply(profile("p", a=20))
    found = brief()
    (made,) = found.pop("transactions")
    assert found == dict(
        serial=2,
        config=[],
        after=1,
        drift_interval=300,
        watch_writes=True,
        watches=["block", "module"],
        warnings=[],
        settled={},
    )
    assert (made["id"], made["command"]) == (2, "apply")
    assert [(each["id"], each["name"], each["after"]) for each in made["changes"]] == [
        (2, "a", "20")
    ]


@pytest.mark.parametrize("source", ["old", "p:9", "override (a)"])
def test_a_command_without_a_transaction_leaves_one_only_if_the_state_has_changed(
    rig, brief, source
):
    rig.set(a=20)
    brief()
    rig.state = rig.state._replace(records={"a": record(source=source)})
    rig.set(a=20)
    found = brief()
    assert (found and (found["after"], found["transactions"])) == (
        None if source == "override (a)" else (1, [])
    )


@pytest.mark.parametrize("config", ["metrics_file = /tmp/a.prom", "nonsense = 1"])
def test_none_is_left_where_a_worker_must_look_anyway(rig, brief, config):
    rig.put(paths.CONFIG, config)
    rig.set(a=20)
    assert brief() is None


def test_none_is_left_of_a_private_value_whether_it_comes_or_goes(rig, brief):
    rig.knob("a", is_private=lambda: True)
    for overrides in (asking(a=20, b=20), {}):
        rig.change(overrides)
        assert brief() is None


@pytest.mark.parametrize("is_early", [False, True])
def test_without_a_daemon_only_the_boot_unit_leaves_one(rig, brief, monkeypatch, is_early):
    rig.path(paths.WAKE).unlink()
    if is_early:
        monkeypatch.setenv("TUNEPROF_EARLY", "1")
    rig.set(a=20)
    assert (brief() is not None) is is_early


def test_what_is_watched_follows_from_records_overrides_and_lines(rig, monkeypatch):
    monkeypatch.setattr(InMemory, "watches", lambda self, keys: keys)
    known = state(
        records={"sysctl:a": record(), "unknown:b": record()},
        overrides=asking(**{"sysctl:c": 1}),
        temporary=Temporary(overrides=asking(**{"sysctl:d": 1})),
    )
    assert briefing.watches(rig.context(), known, ()) == ["a", "c", "d"]


DEVICE = dict(
    device="sda", plain_way_back=lambda ours, before: WayBack("/f", ours, [("/f", before)])
)
SETTLED = {"census": {"block": 2}, "values": []}
WITH_MODULES = {"census": {"block": 2, "module": 9}, "values": []}


@pytest.mark.parametrize(
    ("lines", "traits", "options", "settled"),
    [
        (dict(a=20), {}, {}, SETTLED),
        (dict(a=20), {}, dict(census={"block": 2, "module": 9}), SETTLED),
        (dict(a=20), {}, dict(census={"block": 2}), None),
        (dict(a=20), {}, dict(census={"block": 2, "net": 1}), None),
        (dict(a=20), DEVICE, {}, {**SETTLED, "values": [["/f", ["20"], [], [], ""]]}),
        (dict(a=20), dict(devices=["sda"]), {}, None),  # No plain file shows its value.
        (dict(a=20), dict(read=raising(Unsupported()), device="sda"), {}, WITH_MODULES),
        (dict(a=20), dict(read=raising(Absent())), {}, None),
        (dict(a=20), dict(write=raising(OSError(22, "no"))), {}, None),
        (dict(a=20), {}, dict(scope=Scope(())), SETTLED),
        (dict(a=20), dict(is_contained=False), dict(scope=Scope(())), None),
        (dict(a=20), dict(is_contained=False), {}, SETTLED),
        ({"a*": 20}, {}, {}, WITH_MODULES),
        (dict(devices_udev_regex=20), {}, {}, None),
        (dict(devices_z=20), {}, {}, SETTLED),
        (dict(a="/dev/sda"), dict(kind=Kind()), {}, None),
    ],
)
def test_after_the_boot_unit_it_says_what_must_still_hold_for_there_to_be_nothing_to_do(
    rig, brief, lines, traits, options, settled
):
    rig.knob("a", **traits)
    options = {"census": CENSUS, "keep_going": True, "kind": "automatic", **options}
    rig.apply(profile("p", **lines), verb="boot", **options)
    assert brief()["settled"] == settled


@pytest.mark.parametrize("code", ["no-match", "competing", "unused"])
def test_modules_are_counted_if_a_line_has_matched_nothing(rig, brief, monkeypatch, code):
    warning = Problem(Source("p"), "why", code=fresh(code))
    monkeypatch.setattr(InMemory, "wants", lambda self, section, out: out.findings.warn(warning))
    rig.apply(profile("p", a=20), verb="boot", census=CENSUS)
    assert brief()["settled"] == (WITH_MODULES if code == "no-match" else SETTLED)
