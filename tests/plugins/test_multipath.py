import json
import random
from collections import Counter

import pytest

from tests.command import moves, statuses
from tuneprof.plugins.multipath import live
from tuneprof.plugins.multipath.formats import Group, parse_table
from tuneprof.plugins.multipath.knobs import DROP_IN

TABLE = "0 2097152 multipath 1 queue_if_no_path 1 alua 2 1"
TABLE += " service-time 0 1 2 8:48 1 1 service-time 0 1 2 8:64 1 1"
CONFIG = """
defaults {
\tfailback "manual"
}
devices {
\tdevice {
\t\tvendor "^ACME"
\t\tproduct "Array"
\t\tpath_grouping_policy "group_by_prio"
\t\tfailback 15
\t}
}
"""


@pytest.fixture
def san(host):
    host.mapped("dm-1", "mpatha", "mpath-35", "sda")
    host["/run/multipathd.pid"] = 5
    host["/proc/5/comm"] = host["/usr/sbin/multipathd"] = "multipathd"
    host["/lib/modules/6.12.0/modules.dep"] = "kernel/drivers/md/dm-queue-length.ko.xz:"
    facts = {
        "name": "mpatha",
        "uuid": "35",
        "failback": "-",
        "queueing": "12 chk",
        "vend": "ACME",
        "prod": "Array",
    }
    answers = {
        live.SHOW_MAPS: json.dumps({"maps": [facts]}),
        live.SHOW_CONFIG: CONFIG,
        live.SHOW_TABLES: f"mpatha: {TABLE}",
    }
    host.facts["programs"] = {" ".join(argv): answer for argv, answer in answers.items()}
    host.save_facts()


def test_a_table_is_read_by_its_counts():
    table = parse_table(TABLE)
    assert table == (
        ("queue_if_no_path",),
        (Group("service-time", ("8:48",)), Group("service-time", ("8:64",))),
    )


def test_a_table_that_is_cut_short_is_an_os_error():
    words = TABLE.split()
    assert len(parse_table(TABLE).groups) == 2
    for length in range(len(words)):
        with pytest.raises(OSError, match="table"):
            parse_table(" ".join(words[:length]))


def test_a_damaged_table_is_read_or_is_an_os_error():
    chance, read = random.Random(1), 0
    pieces = [*TABLE.split(), "-1", "99999999999999999999", "0x", "1.5", "\u00b2", "\u0663"]
    for _ in range(2000):
        words = TABLE.split()
        for index in chance.sample(range(len(words)), chance.choice([1, 1, 1, 2, 3])):
            words[index] = chance.choice(pieces)
        try:
            table = parse_table(" ".join(words))
        except OSError as error:
            assert "table" in str(error)
        else:
            read += 1
            taken = [word for group in table.groups for word in (group.selector, *group.paths)]
            assert not Counter(taken) - Counter(words)
    assert 1000 < read < 1800


def test_the_plan_starts_from_what_is_in_force(tuneprof, host, san):
    text = """
        [multipath]
        devices = mpatha
        path_grouping_policy = multibus
        path_selector = historical-service-time|queue-length 0
        failback = immediate
        no_path_retry = fail
        rr_min_io_rq = 100
    """
    assert moves(tuneprof.apply(text)) == {
        "mpatha:path_grouping_policy": ("group_by_prio", "multibus"),
        "mpatha:path_selector": ("service-time", "queue-length"),
        "mpatha:failback": ("15", "immediate"),
        "mpatha:no_path_retry": ("12", "fail"),
    }
    assert 'path_selector "queue-length 0"' in host[DROP_IN]
    assert statuses(tuneprof("verify"))["multipath:rr_min_io_rq"] == "unsupported"


def test_the_drop_in_goes_after_a_reboot_even_without_its_map(tuneprof, host, san):
    tuneprof.apply("[multipath]\nfailback = 5")
    assert 'failback "5"' in host[DROP_IN]
    host.unplug("dm-1")
    host.reboot({})
    tuneprof("off")
    assert not host.path(DROP_IN).exists()


def test_a_stopped_daemon_is_named_and_costs_no_policy(tuneprof, host, san):
    tuneprof.apply("[multipath]\nfailback = 5")
    host.path("/proc/5/comm").unlink()
    assert [each["note"] for each in tuneprof("apply")["skipped"]] == ["multipathd is not running"]
    assert host.path(DROP_IN).exists()


def test_an_absent_daemon_is_named(tuneprof):
    assert (
        tuneprof.plan("[multipath]\nfailback = 5")["skipped"][0]["note"]
        == "multipathd is not installed"
    )


@pytest.mark.parametrize(
    "line",
    ["path_selector = fastest", "failback = 0", 'no_path_retry = 1"\n  }', "max_sectors_kb = 512"],
)
def test_mistakes(tuneprof, host, san, line):
    assert "p.conf:2" in tuneprof.apply(f"[multipath]\n{line}", exits=2)["error"]["message"]
    assert not host.path(DROP_IN).exists()
