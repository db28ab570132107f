"""`verify` by a user who cannot read the layers, and so has only the values as last applied."""

import pytest

from tests.command import statuses
from tuneprof import paths

PLAIN = "[sysctl]\nvm.swappiness = 1\n"


@pytest.fixture
def apply_closed(tuneprof, host):
    def apply(text):
        host.profile("p", PLAIN + text)
        host.path(f"{paths.LOCAL_PROFILES}/p.conf").chmod(0o600)
        tuneprof("apply", "p")

    host.disk("sda", "one")
    return apply


@pytest.mark.parametrize(
    "text, then",
    [
        ("[disk]\nreadahead = 256", lambda host: host.disk("sdb", "two", slot=2)),
        ("[disk]\ndevices = sdz\nreadahead = 256", lambda host: None),
        ("[disk]\nmount = /data\nreadahead = 256", lambda host: host.mount("/data", "sda")),
    ],
    ids=["a new disk", "a missing disk", "a later mount"],
)
def test_it_does_not_pass_where_roots_fails(tuneprof, host, apply_closed, as_a_user, text, then):
    apply_closed(text)
    then(host)
    assert tuneprof("verify", exits=1)
    as_a_user()
    found = statuses(tuneprof("verify", exits=4))
    assert (found["vm.swappiness"], found["the layers"]) == ("ok", "error")


def test_it_still_finds_drift(tuneprof, host, apply_closed, as_a_user):
    apply_closed("")
    host["vm.swappiness"] = 7
    as_a_user()
    assert statuses(tuneprof("verify", exits=1))["vm.swappiness"] == "drift"


def test_it_cannot_tell_whether_a_disk_that_has_gone_is_missed(
    tuneprof, host, apply_closed, as_a_user
):
    apply_closed("[disk]\nreadahead = 256")
    host.disk("sdb", "two", slot=2)
    tuneprof("apply")
    host.unplug("sdb")
    assert tuneprof("verify")
    as_a_user()
    assert "unmatched" not in statuses(tuneprof("verify", exits=4)).values()
    assert tuneprof("status")["attention"] == []


def test_nagios_says_why_it_does_not_know(tuneprof, apply_closed, as_a_user):
    apply_closed("")
    as_a_user()
    line = tuneprof.text("verify", "--nagios", exits=3).out
    assert line.startswith("TUNEPROF UNKNOWN - the layers: only root can check it |")


def test_nagios_names_the_kind_of_a_problem_that_it_must_hide(tuneprof, apply_closed):
    apply_closed("[disk]\ndevices = sdz\nreadahead = 256")
    line = tuneprof.text("verify", "--nagios", exits=1).out
    assert line.startswith("TUNEPROF WARNING - a private setting: unmatched |")


def test_a_profile_that_it_can_read_is_judged_in_full(tuneprof, host, apply_closed, as_a_user):
    apply_closed("")
    host.profile("q", PLAIN + "[disk]\ndevices = sdz\nreadahead = 256")
    as_a_user()
    assert sorted(statuses(tuneprof("verify", "q", exits=1)).values()) == ["ok", "unmatched"]


def test_it_does_not_pass_beside_an_open_layer(tuneprof, host, apply_closed, as_a_user):
    apply_closed("")
    tuneprof("apply", "--add", host.profile("q", "[sysctl]\nvm.swappiness = 5"))
    as_a_user()
    assert statuses(tuneprof("verify", exits=4)) == {"vm.swappiness": "ok", "the layers": "error"}


def test_it_fails_on_a_line_that_was_left_out(tuneprof, host, apply_closed, as_a_user):
    apply_closed("")
    refused = host.profile("q", "[sysctl]\nvm.max_map_count = 10")
    tuneprof("apply", "--add", refused, "--keep-going", exits=4)
    as_a_user()
    assert "drift" in statuses(tuneprof("verify", exits=1)).values()


def test_it_does_not_pass_after_an_untuned_boot(tuneprof, host, apply_closed, as_a_user):
    apply_closed("")
    host.reboot({"vm.swappiness": "60"})
    as_a_user()
    assert statuses(tuneprof("verify", exits=4)) == {"the layers": "error"}
