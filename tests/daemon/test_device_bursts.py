"""The daemon's side of hotplug, on a fake clock."""

from unittest.mock import Mock

import pytest

from tests.daemon.fakes import BUSY, FAILED, FakeLog, FakeLoop, FakeUdev, FakeWorkers
from tuneprof import paths
from tuneprof.daemon.hotplug import DeviceEvent, Hotplug
from tuneprof.host.daemon_link import UDEV_QUEUE

NOTHING = {"added": [], "reloaded": [], "maybe_missed": False, "is_first_pass": False}


class Setup:
    def __init__(self, root):
        self.loop, self.workers = FakeLoop(), FakeWorkers()
        self.log, self.udev = FakeLog(), FakeUdev()
        self.new_folders, self.pass_ended = Mock(), Mock()
        self.hotplug = Hotplug(
            self.loop,
            self.workers.start,
            self.log,
            self.udev.receive,
            self.new_folders,
            self.pass_ended,
            str(root),
        )

    def hear(self, *events):
        self.udev += [DeviceEvent(*event.split()) for event in events]
        while self.udev:
            self.hotplug.read_devices()

    def next_pass(self, answer=None):
        """Returns what the next pass is told, or None if none comes."""
        self.loop.advance(5)
        if not self.workers.jobs:
            return None
        arguments = self.workers.answer("hotplug", answer)
        told = {key: value for key, value in arguments.items() if value != NOTHING[key]}
        return {key: value is True or sorted(value) for key, value in told.items()}


@pytest.fixture
def daemon(tmp_path):
    setup = Setup(tmp_path)
    setup.hotplug.end_first_pass()
    return setup


@pytest.mark.parametrize(
    ("event", "told"),
    [
        ("add block sdb", {"added": ["sdb", "subsystem:block"]}),
        ("online cpu cpu2", {"added": ["cpu2", "subsystem:cpu"]}),
        ("bind pci 00:01", {"added": ["00:01", "subsystem:pci"]}),
        ("move net lan0", {"added": ["lan0", "subsystem:net"]}),
        ("change block dm-0", {"reloaded": ["dm-0"]}),
        ("remove block sdb", {}),
        ("change block sdb synthetic", None),
        ("change cpu cpu0", None),
        ("change acpi lid", None),
        ("offline cpu cpu2", None),
        ("unbind pci 00:01", None),
    ],
)
def test_what_each_event_tells_the_pass(daemon, event, told):
    daemon.hear(event)
    assert daemon.next_pass() == told
    assert daemon.next_pass() is None


def test_only_what_is_tuned_starts_a_pass_but_new_folders_are_always_reported(daemon):
    daemon.hotplug.subsystems = {"block"}
    daemon.hear("add net eth1", "add module tcp_bbr", "bind pci 00:01", "add usb 1-1")
    daemon.hotplug.on_link()
    daemon.hotplug.on_mount()
    assert (daemon.next_pass(), daemon.new_folders.call_count) == (None, 4)
    daemon.hear("add block sdb")
    assert daemon.next_pass()


@pytest.mark.parametrize("kind", ["link", "mount"])
@pytest.mark.parametrize("is_known", [True, False])
def test_a_link_or_a_mount_starts_a_pass(daemon, kind, is_known):
    daemon.hotplug.subsystems = {kind} if is_known else None
    getattr(daemon.hotplug, f"on_{kind}")()
    assert daemon.next_pass() == {}


def test_a_burst_ends_when_it_goes_quiet_or_after_three_seconds(daemon):
    for _ in range(2):
        daemon.hear("add block sdb")
        assert daemon.loop.due() == [0.3]
        for _ in range(14):
            daemon.loop.advance(0.2)
            daemon.hear("add block sdc")
        assert (daemon.workers.jobs, daemon.loop.due()) == ([], [0.2])
        assert daemon.next_pass() == {"added": ["sdb", "sdc", "subsystem:block"]}


def test_what_comes_during_a_pass_gets_the_next(daemon):
    daemon.hear("change block a")
    daemon.loop.advance(1)
    daemon.hear("change block b")
    assert [daemon.next_pass() for _ in "abc"] == [{"reloaded": ["a"]}, {"reloaded": ["b"]}, None]


def test_lost_events_make_one_pass_look_at_everything(daemon):
    daemon.udev.append(OSError())
    daemon.hotplug.read_devices()
    assert daemon.log.take() == [(6, "udev events were lost, so every device is looked at again")]
    assert daemon.next_pass() == {"maybe_missed": True}
    daemon.hotplug.request_pass()
    assert daemon.next_pass() == {}


def test_a_flood_is_read_in_turns(daemon):
    daemon.udev += [DeviceEvent("change", "block", "a")] * 300
    daemon.hotplug.read_devices()
    assert (len(daemon.udev), daemon.next_pass()) == (300 - 256, {"reloaded": ["a"]})


def test_reading_stops_when_nothing_waits(daemon):
    daemon.udev += [None, DeviceEvent("add", "block", "later")]
    daemon.hotplug.read_devices()
    assert len(daemon.udev) == 1


def test_too_many_names_become_a_look_at_everything(daemon):
    daemon.hear(*(f"add block a{number}" for number in range(9999)))
    daemon.hear(*(f"change block b{number}" for number in range(10000)))
    assert len(daemon.hotplug.arriving()) == 20000
    daemon.hear("add block last")
    assert daemon.next_pass() == {"maybe_missed": True}


@pytest.mark.parametrize("missed", [{"maybe_missed": True}, {}])
def test_a_pass_that_finds_the_lock_held_is_tried_again_with_the_same_news(daemon, missed):
    daemon.hear("add block a", "change block b")
    if missed:
        daemon.hotplug.suspect_missed()
    told = daemon.next_pass(BUSY)
    assert told == {"added": ["a", "subsystem:block"], "reloaded": ["b"], **missed}
    assert daemon.loop.due() == [1]
    assert (daemon.next_pass(FAILED), daemon.next_pass()) == (told, None)
    assert daemon.pass_ended.call_count == 2


def test_the_news_of_a_pass_that_could_not_run_goes_to_the_next(daemon, tmp_path):
    daemon.hear("add block a", "change block b")
    daemon.hotplug.suspect_missed()
    told = daemon.next_pass(FAILED)
    assert (daemon.next_pass(), daemon.hotplug.arriving()) == (None, None)
    (tmp_path / paths.DEVICES_SEEN[1:]).unlink()
    daemon.hotplug.close()
    assert not (tmp_path / paths.DEVICES_SEEN[1:]).exists()
    daemon.hotplug.retry_failed()
    assert daemon.next_pass(FAILED) == told
    daemon.hear("add block c")
    assert daemon.next_pass() == {**told, "added": ["a", "c", "subsystem:block"]}
    daemon.hotplug.retry_failed()
    assert daemon.next_pass() is None


def test_a_pass_whose_writes_were_refused_is_not_repeated(daemon):
    daemon.hear("add block a")
    daemon.next_pass({**FAILED, "exit_code": 4})
    daemon.hotplug.retry_failed()
    assert daemon.next_pass() is None


def test_the_first_pass_lasts_until_one_has_had_the_lock(tmp_path):
    daemon, mark = Setup(tmp_path), tmp_path / paths.FIRST_PASS_AT[1:]
    daemon.hotplug.request_pass()
    assert (daemon.next_pass(BUSY), mark.exists()) == ({"is_first_pass": True}, False)
    assert (daemon.next_pass(), float(mark.read_text()) > 0) == ({"is_first_pass": True}, True)
    mark.unlink()
    daemon.hotplug.request_pass()
    assert (daemon.next_pass(), mark.exists()) == ({}, False)


def test_a_first_pass_ends_even_if_that_cannot_be_noted(tmp_path):
    (tmp_path / "run").touch()
    daemon = Setup(tmp_path)
    daemon.hotplug.end_first_pass()
    daemon.hotplug.request_pass()
    assert daemon.next_pass() == {}


def test_devices_are_arriving_from_udevs_queue_until_the_pass_ends(daemon, tmp_path):
    arriving, queue = daemon.hotplug.arriving, tmp_path / UDEV_QUEUE[1:]
    assert arriving() is None
    queue.parent.mkdir()
    queue.touch()
    assert arriving() == []
    queue.unlink()
    daemon.udev.append(DeviceEvent("change", "block", "a"))
    assert arriving() == ["a"]
    daemon.loop.advance(1)
    assert arriving() == []
    daemon.workers.answer("hotplug", BUSY)
    assert arriving() == ["a"]
    daemon.next_pass()
    assert arriving() is None
    daemon.hotplug.on_mount()
    assert arriving() == []
