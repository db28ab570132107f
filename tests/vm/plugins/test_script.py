"""Profiles' scripts."""

import pytest

from tests.command import statuses

SCRIPT = "/etc/tuneprof/profiles/s.sh"


def script(guest, body):
    guest.put(SCRIPT, "#!/bin/sh\n" + body)
    guest.sh(f"chmod 755 {SCRIPT}")


@pytest.mark.every_suite
def test_a_script_starts_verifies_and_stops(guest):
    guest.afterwards("rm -f /tmp/calls /tmp/bad")
    script(guest, 'echo "$* $TUNED_x" >> /tmp/calls; test "$1" != verify -o ! -e /tmp/bad')
    text = "[variables]\nx = $(a) b\n[script]\nscript = s.sh"
    guest.tuneprof("plan", guest.profile("p", text))
    guest.apply(text)
    guest.tuneprof("apply")
    guest.sh("touch /tmp/bad")
    assert statuses(guest.tuneprof("verify", exits=1)) == {SCRIPT: "drift"}
    assert "its check fails" in guest.tuneprof("repair", exits=4)["error"]["message"]
    guest.tuneprof("off")
    calls = guest.sh("cat /tmp/calls").splitlines()
    assert [call for call in calls if call != "verify $(a) b"] == [
        f"{verb} $(a) b" for verb in ("start", "stop full_rollback") * 2
    ]
    assert "its check fails" in guest.apply(text, exits=3)["error"]["message"]
    guest.sh("rm /tmp/bad")
    guest.apply(text)
    guest.sh(f"echo 'exit 9' >> {SCRIPT}")
    assert "exited with 9" in guest.tuneprof("off", exits=4)["error"]["message"]
    assert "given up on" in guest.tuneprof("off")["changes"][0]["note"]
    guest.sh(f"chmod o+w {SCRIPT}")
    assert "others can write" in guest.apply(text, exits=2)["error"]["message"]


@pytest.mark.exhaustive
def test_a_hung_script_is_killed_and_the_rest_put_back(guest):
    script(guest, 'test "$1" = stop || sleep 999')
    failed = guest.apply("[sysctl]\nvm.swappiness = 1\n[script]\nscript = s.sh", exits=3)
    assert "no answer in 60 s" in failed["error"]["message"]
    assert (guest["vm.swappiness"], guest.sh("pgrep -fx 'sleep 999'", exits=1)) == ("60", "")
