"""Lines that were refused or have failed, and what stands in their place."""

import pytest

from tests.engine.knobs import goal, number, want
from tests.journal.rows import left_out as entry
from tests.journal.rows import record
from tuneprof.commands import listing
from tuneprof.engine import left_out
from tuneprof.engine.context import Caller, Context
from tuneprof.errors import Source
from tuneprof.host import open_host
from tuneprof.journal.state import Failure

WANT = want(number(), "20", 5)
WHY = "it was not set, and stays out until an apply or a repair: why"
EXTENTS = ("boot", "setting", "line", "check")


def standing_in(value, why=WHY):
    source = Source("kept in place of p:5")
    return WANT._replace(goal=goal(value), source=source, left_out=WANT._replace(why=why))


@pytest.mark.parametrize(
    ("id", "out", "expected"),
    [
        ("a", entry("setting", "20", "p:5"), standing_in("7")),
        ("a", entry("setting", None, "p:5"), standing_in("7")),
        ("a", entry("boot", "20", "p:5"), standing_in("7", why="")),
        ("a", entry("setting", "21", "p:5"), WANT),
        ("a", entry("setting", "20", "p:4"), WANT),
        ("a", entry("setting", "20", "p:6"), WANT),
        ("b", entry("line", "99", "p:5"), standing_in(None)),
        ("b", entry("line", "20", "p:6"), WANT),
        ("b", entry("setting", "20", "p:5"), WANT),
        ("b", entry("boot", "20", "p:5"), WANT),
    ],
)
def test_what_a_setting_had_before_stands_in_for_its_refused_line(id, out, expected):
    untried = {"held": WANT._replace(goal=None), "broken": WANT._replace(status="error")}
    masked = left_out.masked({**untried, "a": WANT}, {id: out._replace(instead=goal("7"))})
    assert masked == {**untried, "a": expected}


@pytest.mark.parametrize(
    ("out", "first", "is_held"),
    [
        (entry("check", "20", "p:5"), None, True),
        (entry("check", "20", "p:4"), None, False),
        (entry("check", "21", "p:5"), None, False),
        (entry("line", "20", "p:5"), None, False),
        (entry("boot", "20", "p:5"), None, False),
        (entry("check", "20", "p:4"), want(number(), "20", 5), True),  # The line has moved.
        (entry("check", "20", "p:4"), want(number(), "19", 5), False),
        (entry("check", "20", "p:4"), want(number(), "21", 5), False),
    ],
)
def test_a_line_that_failed_the_check_does_not_reach_a_new_device(out, first, is_held):
    wants = {"new": WANT, **({"first": first} if first else {})}
    held = WANT._replace(goal=None, source=Source("p:5 (failed the check)"))
    found = left_out.with_failed_lines_held(wants, {"first": out})
    assert found == {**wants, "new": held if is_held else WANT}


def test_to_unset_one_setting_of_a_failed_line_frees_the_whole_line():
    out = {extent: entry(extent) for extent in EXTENTS}
    out |= {"sibling": entry("check"), "other": entry("check", source="p:2")}
    assert list(left_out.after_unset(out, ["check"])) == ["boot", "setting", "line", "other"]
    assert left_out.after_unset(out, ["boot", "setting", "line"]) == out


def test_an_apply_tries_all_again_but_what_failed_the_check():
    out = {extent: entry(extent) for extent in EXTENTS}
    assert left_out.for_an_apply(out) == {"check": entry("check")}


def test_a_repair_tries_the_settings_that_it_names_and_opens_their_lines():
    rest = {f"other {extent}": entry(extent) for extent in EXTENTS}
    rest["other file"] = entry("line", source="q:1")
    out = {extent: entry(extent) for extent in EXTENTS} | rest
    assert left_out.for_a_repair(out, [want(number(extent)) for extent in EXTENTS]) == {
        "check": entry("check"),
        **rest,
        "other line": entry("setting"),
    }


@pytest.mark.parametrize(
    ("wanted", "records", "is_lasting", "expected"),
    [
        (want(number()), {}, False, entry("boot")),
        (want(number()), {}, True, entry("line")),
        (want(number(), line=0), {}, True, entry("setting", source="p")),
        (want(number()), {"b": record()}, True, entry("setting")),  # The line holds elsewhere.
        (want(number()), {"b": record(goal=None)}, True, entry("line")),
        (want(number()), {"a": record("19")}, True, entry("setting", instead=goal("19"))),
        (want(number()), {"a": record("21")}, True, entry("setting", instead=goal("21"))),
        (want(number()), {"a": record("19")}, False, entry("boot", instead=goal("19"))),
        (want(number()), {"a": record("21")}, False, entry("boot", instead=goal("21"))),
        (want(number()), {"a": record("20")}, True, None),  # It was in force, and is still wanted.
        (want(number()), {"a": record("20")}, False, None),
        (want(number(persistent=True)), {}, False, entry("boot", private=True)),
        (want(number(is_private=lambda: True)), {}, False, entry("boot", private=True)),
        (want(number(companion=True)), {}, True, None),
        (want(number(), None), {}, True, None),
        (want(number(), status="error"), {}, True, None),
        (want(number(), left_out=WANT), {}, True, None),
        (None, {}, True, None),
    ],
)
def test_how_far_a_failure_keeps_its_line_out(wanted, records, is_lasting, expected):
    failures = [Failure(id, id, "why", "") for id in "az"]
    wants = {"a": wanted, "z": want(number())}
    found = left_out.of_failures(failures, wants, records, ["a"] if is_lasting else [])
    assert found == {"z": entry("boot"), **({"a": expected} if expected else {})}


@pytest.mark.parametrize("is_private", [False, True])
def test_a_failure_is_not_listed_while_its_disk_is_away(tuneprof, host, open_tmp, is_private):
    host.profile("p", "[disk]\ndevices = sd*\nio_timeout = 1ms\n[sysctl]\nvm.swappiness = 1")
    host.path("/etc/tuneprof/profiles/p.conf").chmod(0o600 if is_private else 0o644)
    host.disk("sdz")
    for name in ("sda", "sdz"):
        host[f"/sys/block/{name}/queue/io_timeout"] = 30000
    tuneprof("apply", "p", "--keep-going", exits=4)

    def listed():
        context = Context(open_host(str(host.root)), Caller("nobody", for_root=False))
        return "sdz:io_timeout" in str(listing.status(context))

    assert listed()
    host.unplug("sdz")
    assert not listed()
    assert "sda:io_timeout" in [each["name"] for each in tuneprof("status")["failures"]]
