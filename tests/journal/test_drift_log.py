import json
import os
import stat

import pytest

from tests.engine.knobs import fresh
from tuneprof import paths
from tuneprof.host import open_host
from tuneprof.host.observed_writes import ForeignWriter
from tuneprof.journal import drift_log
from tuneprof.journal.drift_log import DROPPED, DROPPED_UNMANAGED, DriftLog, Event, Gap, Seen

EARLIER = (Gap("00", "01", "lost"), Gap("02", "03", "stopped"))


def event(time, program="cron", setting="a", managed=True, new="2"):
    writer = program and ForeignWriter(7, program, "sysctl -w secret", None, "root", None)
    return Event(f"{time:04}", setting, setting, "1", new, "1", "2", managed, writer)


@pytest.mark.parametrize(
    ("new", "until"),
    [
        (("20", "25", "lost"), "40"),
        (("30", "50", "lost"), "50"),
        (("40", "50", "lost"), "50"),
        (("41", "50", "lost"), None),
        (("19", "50", "lost"), None),
        (("30", "50", "busy"), None),
        (("30", "50", "stopped"), None),
    ],
)
@pytest.mark.parametrize("earlier", [(), EARLIER[1:], EARLIER])
def test_a_gap_that_starts_within_the_last_extends_it(earlier, new, until):
    last, new = Gap("20", "40", "lost"), Gap(*map(fresh, new))
    ending = (last._replace(until=until),) if until else (last, new)
    assert drift_log.with_gap([*earlier, last], new) == (*earlier, *ending)


@pytest.mark.parametrize("count", [0, 499, 500, 501])
def test_past_500_gaps_the_oldest_two_are_joined(count):
    gaps, new = [Gap(f"{n:03}a", f"{n:03}b", "lost") for n in range(count)], Gap("9", "9", "lost")
    kept = gaps if count < 500 else [Gap("000a", "001b", "several gaps, joined"), *gaps[2:]]
    assert drift_log.with_gap(gaps, new) == (*kept, new)


@pytest.mark.parametrize(
    ("managed", "settings", "most", "reason"),
    [
        (True, 1, 100, DROPPED),
        (False, 1, 100, DROPPED_UNMANAGED),
        (True, 50, 2000, DROPPED),
        (False, 50, 500, DROPPED_UNMANAGED),
    ],
)
def test_a_busy_writer_loses_its_oldest_events_and_pushes_out_no_others(
    managed, settings, most, reason
):
    other_kind = [event(0, managed=not managed)]
    events = [event(n, setting=str(n % settings), managed=managed) for n in range(1, most + 4)]
    assert drift_log.bounded(events[:most], EARLIER) == (tuple(events[:most]), EARLIER)
    assert drift_log.bounded([*other_kind, *events], EARLIER) == (
        (*other_kind, *events[3:]),
        (Gap("0001", "0003", reason), *EARLIER),
    )


def test_each_writer_keeps_its_newest_events_before_any_keeps_more(monkeypatch):
    monkeypatch.setattr(drift_log, "MOST_MANAGED", 4)
    events = [event(1, "ann"), event(2, None), *(event(n, setting=str(n)) for n in range(3, 8))]
    assert drift_log.bounded(events, ()) == (
        (*events[:2], *events[-2:]),
        (Gap("0003", "0005", DROPPED),),
    )


def test_all_that_was_dropped_for_one_reason_is_one_gap(monkeypatch):
    monkeypatch.setattr(drift_log, "MOST_OF_ONE", 1)
    events = [event(5), event(6), event(7, managed=False), event(8, managed=False)]
    others = [Gap("0000", "0099", "a restart"), Gap("0000", "0099", "unwatched")]
    gaps = [Gap("0002", "0003", fresh(DROPPED)), Gap("0001", "0009", fresh(DROPPED_UNMANAGED))]
    assert drift_log.bounded(events, [*others, *gaps]) == (
        (events[1], events[3]),
        (Gap("0001", "0009", DROPPED_UNMANAGED), Gap("0002", "0005", DROPPED), *others),
    )


@pytest.fixture
def log(host):
    events = (event(1), event(2, None, "closed", new=None))
    seen = {id: Seen("2", "0001", 3) for id in ("a", "closed")}
    written = DriftLog(events, "boot-1", seen, "cursor", EARLIER)
    drift_log.write(open_host(str(host.root)), written)
    return written


def read(host):
    return drift_log.read(open_host(str(host.root)))


def test_a_host_without_a_log_has_an_empty_one(host):
    assert read(host) == DriftLog(boot_id="boot-1")
    host[paths.STATE] = "not a folder"
    assert read(host) == DriftLog(boot_id="boot-1")


@pytest.mark.parametrize("boot", ["boot-0", "boot-2"])
def test_the_log_outlasts_a_reboot_but_the_values_seen_do_not(host, log, boot):
    assert read(host) == log
    host["kernel.random.boot_id"] = boot
    assert read(host) == log._replace(boot_id=boot, seen={})


def test_other_users_see_no_command_line_and_no_closed_value(host, log):
    modes = [host.path(path).stat().st_mode for path in (paths.DRIFT_PRIVATE, paths.DRIFT_PUBLIC)]
    assert list(map(stat.S_IMODE, modes)) == [0o600, 0o644]
    os.unlink(host.path(paths.DRIFT_PRIVATE))
    first, second = log.events
    events = (first._replace(writer=first.writer._replace(command_line=None)), second)
    assert read(host) == log._replace(events=events, seen={"a": log.seen["a"]})


def test_a_log_of_format_1_has_no_gaps(host, log):
    host[paths.DRIFT_PRIVATE] = json.dumps([1, *log[:-1]])
    assert read(host) == log._replace(gaps=())


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('[3, [], "", {}, "", []]', "a newer tuneprof wrote it"),
        ("{", "Expecting"),
        ("7", "cannot unpack"),
        ('[2, [], "boot-1", [], "", []]', "has no attribute"),
    ],
)
def test_a_log_that_cannot_be_read_says_why(host, text, why):
    host[paths.DRIFT_PRIVATE] = text
    with pytest.raises(ValueError, match=f"drift-private.json cannot be read: .*{why}"):
        read(host)
