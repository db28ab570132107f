"""The text and the page."""

import re
from html.parser import HTMLParser

import pytest

from tests.audit.world import START, SWAP
from tuneprof import times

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
