"""The text and the page."""

import json
import re
import sys
import time
from collections import namedtuple
from html.parser import HTMLParser

import pytest

from tests.audit.world import START, SWAP
from tuneprof import times
from tuneprof.cli.terminal import Terminal
from tuneprof.engine.results import plain
from tuneprof.errors import Source

HOSTILE = '<script>alert("x")</script> & \x1b[31m'
SINCE = ("--since", times.stored(START))


@pytest.fixture
def eventful(world, in_utc):
    world.write(SWAP, 44)
    world.wait(90)
    world.run("accept", SWAP, message=HOSTILE)
    world.wait(3600)
    world.reboot(off_for=60)
    world.wait(10)
    return world


def test_the_text_has_each_part_and_ends_with_the_verdict(eventful, tuneprof):
    text = re.sub(" +", " ", tuneprof.text("audit", *SINCE, exits=1).out)
    assert re.search(rf"2027-01-15 08:01:40 \+0000 1min 30s drifted \w{{12}} a {SWAP}\n", text)
    assert f"1min 30s {SWAP} 1 44 /usr/bin/tee (pid 7" in text
    assert " 1 bob as root apply a done CHG-1 " in text
    assert "the host booted after a shutdown" in text and "excepted 1h 9" in text
    assert text.splitlines()[-1].endswith("+0000 it drifted 1 time.")
    assert "\x1b" not in text


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_users_text_stays_text(eventful, tuneprof, tmp_path):
    path = tmp_path / "audit.html"
    tuneprof("audit", *SINCE, "--html", str(path), exits=1)
    page = Page(path.read_text())
    assert "svg" in page.tags and page.tags.isdisjoint({"script", "link", "img"})
    assert page.attributes.isdisjoint({"src", "href"})
    assert '<script>alert("x")</script> & \\x1b[31m' in page.text
    assert '<span class="drifted">drifted</span>' in path.read_text()
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("since", ["1s", "10d", "0001-01-03", "9000w"])
def test_any_period_has_a_page(eventful, tuneprof, tmp_path, since):
    path = tmp_path / "audit.html"
    tuneprof("audit", "--since", since, "--html", str(path), exits=int(since != "1s"))
    assert "<svg" in path.read_text()


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_command_line_needs_private(eventful, tuneprof, tmp_path, flags):
    path = tmp_path / "audit.html"
    for private in ((), ("--private",)):
        printed = tuneprof.text("audit", *SINCE, "--html", str(path), *flags, *private, exits=1)
        assert ("hunter2" in printed.out) == ("hunter2" in path.read_text()) == bool(private)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (0.2, "<1s"), (59.6, "1min"), (61, "1min 1s"), (3600, "1h"), (90000, "1d 1h")],
)
def test_lengths_of_time(seconds, text):
    assert times.span(seconds) == text


@pytest.mark.parametrize(
    "zone", ["UTC", "EST5EDT,M3.2.0,M11.1.0", "X-10:30Y-11,M10.1.0,M4.1.0", "X0:44:30"]
)
def test_local_times_by_the_day_are_those_of_each_moment(in_utc, monkeypatch, zone):
    monkeypatch.setenv("TZ", zone)
    time.tzset()
    moments = [times.stored(START + step * 3541.7) for step in range(9000)]
    assert list(map(times.local_by_day(), moments)) == list(map(times.local, moments))


@pytest.mark.parametrize("seconds", [-0.5, 0, 86399.9, 86400, START + 3661.9])
def test_a_stored_moment_is_in_utc_and_never_rounded_up(seconds):
    assert times.stored(seconds) == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


Row = namedtuple("Row", "name value")


@pytest.mark.parametrize("is_terminal", [False, True])
@pytest.mark.parametrize(
    "value", ['100% "a"\n%s, \udce9', None, 1.5, (), (1, 2), {"a": 1}, Source("f", 1), Row(1, 2)]
)
def test_a_long_table_is_the_json_of_its_rows(capsys, monkeypatch, value, is_terminal):
    rows = tuple(Row(number, value if number > 500 else True) for number in range(600))
    fields = {"rows": rows, "values": [value] * 2, "mixed": [rows[0], value], "none": ()}
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    Terminal().json("t", fields)
    document = {"schema": "tuneprof.t/1", **{name: plain(each) for name, each in fields.items()}}
    assert json.loads(text := capsys.readouterr().out) == document
    assert ('\n  "rows"' in text) == is_terminal


def test_a_tab_in_a_value_leaves_the_columns_straight(capsys):
    Terminal().table([("1\t2", "x"), ("12345", "y")])
    assert capsys.readouterr().out == "1 2    x\n12345  y\n"
