"""Layers on a host that has TuneD's profiles."""

import shlex

import pytest

CLUSTER = "postgresql@15-main"


@pytest.mark.exhaustive
def test_the_recommended_command_works_after_a_migration_and_keeps_the_sites_layer(tuned):
    guest = tuned
    guest.afterwards(f"systemctl stop {CLUSTER}; tuneprof migrate --undo")
    guest.sh(f"tuned-adm profile virtual-guest; systemctl start {CLUSTER}")
    guest.tuneprof("migrate", "--yes")
    guest.tuneprof("apply", "--add", guest.profile("site", "[sysctl]\nkernel.shmmni = 5000"))
    done = guest.tuneprof(*shlex.split(guest.tuneprof("recommend")["command"])[1:])
    assert done["profiles"] == ["virtual-guest", "site", "built-in/postgresql"]
    assert (guest["kernel.shmmni"], guest["vm.nr_hugepages"] != "0") == ("5000", True)


@pytest.mark.exhaustive
def test_of_two_sections_the_one_wins_that_does_under_tuned(tuned):
    guest = tuned
    guest.put(
        "/etc/tuned/a/tuned.conf", "[sysctl]\nvm.swappiness=10\n[x]\ntype=sysctl\nvm.swappiness=20"
    )
    guest.put("/etc/tuned/b/tuned.conf", "[main]\ninclude=a\n[sysctl]\nvm.swappiness=30")
    guest.preset("vm.swappiness", 60)
    guest.sh("tuned-adm profile b")
    under_tuned = guest["vm.swappiness"]
    guest.sh("tuned-adm off; systemctl disable -q --now tuned")
    guest["vm.swappiness"] = 60
    guest.tuneprof("apply", "b")
    assert guest["vm.swappiness"] == under_tuned == "20"
