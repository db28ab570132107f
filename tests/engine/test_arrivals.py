"""Devices that come while the layers are private, as a user who cannot read those is told."""

import json

import pytest

from tests.command import statuses
from tuneprof import paths
from tuneprof.commands import unattended
from tuneprof.engine.context import Context
from tuneprof.host import open_host
from tuneprof.journal import public, store

DISKS, PLAIN = "[disk]\nreadahead = 256\n", "[sysctl]\nvm.swappiness = 1\n"


@pytest.fixture
def closed(host):
    def write(name, text):
        host.profile(name, text)
        host.path(f"{paths.LOCAL_PROFILES}/{name}.conf").chmod(0o600)

    host.disk("sda", "one")
    return write


@pytest.fixture
def unchecked(tuneprof):
    """Verifies as another user, and names what that user is told that only root can check."""

    def verify(exits):
        read = store.read_state
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(store, "read_state", lambda host: public.for_everyone(read(host)))
            found = statuses(tuneprof("verify", exits=exits))
        return [name for name, status in found.items() if status == "error"]

    return verify


def hotplug(host):
    unattended.hotplug(Context(open_host(str(host.root))), ["sdb"])


@pytest.mark.parametrize("how", ["hotplug", "repair", "apply"])
@pytest.mark.parametrize("selector", ["", "devices = sda\n"])
def test_a_new_disk_is_unchecked_until_root_has_held_it_against_the_layers(
    tuneprof, host, closed, unchecked, how, selector
):
    closed("p", DISKS + selector)
    tuneprof("apply", "p")
    assert unchecked(0) == []
    host.disk("sdb", "two", slot=2)
    assert unchecked(4) == ["sdb"]
    hotplug(host) if how == "hotplug" else tuneprof(how)
    assert unchecked(0) == []


@pytest.mark.parametrize("command", ["set vm.swappiness=7", "apply --add q"])
def test_a_command_that_leaves_the_disk_alone_does_not_vouch_for_it(
    tuneprof, host, closed, unchecked, command
):
    closed("p", DISKS)
    host.profile("q", PLAIN)
    tuneprof("apply", "p")
    host.disk("sdb", "two", slot=2)
    tuneprof(*command.split())
    assert tuneprof("verify", exits=1)
    assert unchecked(4) == ["sdb"]


def test_a_disk_matters_only_once_a_layer_tunes_disks(tuneprof, host, closed, unchecked):
    closed("p", PLAIN)
    closed("q", DISKS)
    tuneprof("apply", "p")
    host.disk("sdb", "two", slot=2)
    assert unchecked(0) == []
    tuneprof("apply", "--add", "q")
    host.disk("sdc", "three", slot=3)
    assert unchecked(4) == ["sdc"]


def test_a_note_from_earlier_private_layers_does_not_count(tuneprof, host, closed, unchecked):
    closed("p", DISKS)
    closed("q", PLAIN)
    host.profile("open", DISKS)
    tuneprof("apply", "p")
    tuneprof("apply", "open")
    host.disk("sdb", "two", slot=2)
    hotplug(host)
    tuneprof("apply", "--add", "q")
    assert unchecked(0) == []


@pytest.mark.parametrize("text", ["{", "7", json.dumps({"block": 7}), json.dumps({"x": []})])
def test_a_damaged_note_is_replaced(tuneprof, host, closed, unchecked, text):
    closed("p", DISKS)
    tuneprof("apply", "p")
    host[paths.DEVICES_CHECKED] = text
    assert unchecked(0) == []
    tuneprof("set", "vm.swappiness=7")
    host.disk("sdb", "two", slot=2)
    assert unchecked(4) == ["sdb"]
