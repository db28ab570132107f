"""The Ansible collection and the alert rules."""

import json
import re
import shutil
import subprocess

import pytest

from tests.fakehost import FakeHost
from tests.vm.guest_host import differences
from tuneprof import api

PLAYBOOK = "ANSIBLE_COLLECTIONS_PATH=/usr/src/tuneprof/ansible ansible-playbook"
LOCAL = "-c local -e ansible_python_interpreter=/usr/bin/python3 -e ansible_become=false"


@pytest.mark.exhaustive
def test_the_role_and_the_rolling_playbook(unpackaged):
    guest = unpackaged
    guest.put("/tmp/orders.conf", "[sysctl]\nvm.swappiness = 7")
    role = {
        "role": "tuneprof.linux.install",
        "tuneprof_deb": "/io/new.deb",
        "tuneprof_profile_files": ["/tmp/orders.conf"],
    }
    guest.put(
        "/tmp/site.yml", json.dumps([{"hosts": "all", "gather_facts": False, "roles": [role]}])
    )
    guest.afterwards("rm -f /etc/tuneprof/profiles/orders.conf /var/cache/tuneprof.deb")
    # Ansible's apt module needs these, and the guest has no network to fetch them by.
    needed = ["python3-apt", "python-apt-common", "distro-info-data"]
    subprocess.run(["apt-get", "download", "-q", *needed], cwd=guest.machine.io, check=True)
    guest.sh("dpkg -i /io/python*.deb /io/distro*.deb")
    guest.sh(f"{PLAYBOOK} -i lab, {LOCAL} /tmp/site.yml")

    def roll(layer, check, *flags, exits=0):
        given = json.dumps({"tuneprof_layers": [layer], "tuneprof_health_check": [check]})
        return guest.sh(
            f"{PLAYBOOK} -i lab, {LOCAL} -e '{given}' {' '.join(flags)} tuneprof.linux.rolling",
            exits,
        )

    assert "+vm.swappiness = 7" in roll("orders", "true", "--check", "--diff")
    assert differences(guest.baseline, guest.state()) == {}
    assert guest.tuneprof("history")["transactions"] == []
    assert "changed=2" in roll("orders", "true")
    assert "changed=0" in roll("orders", "true")
    assert "has its old layers back" in roll("jvm", "false", exits=2)
    assert (guest["vm.swappiness"], guest.tuneprof("status")["profiles"]) == ("7", ["orders"])


@pytest.mark.exhaustive
def test_the_audit_finds_one_drifted_host_among_twenty(guest, tmp_path):
    for number in range(20):
        host = FakeHost(tmp_path / "fleet" / f"db{number}")
        api.apply(host.profile("p", "[sysctl]\nvm.swappiness = 1"), root=host.root)
        if number == 13:
            host["vm.swappiness"] = 33
    shutil.make_archive(str(guest.machine.io / "fleet"), "tar", tmp_path)
    guest.afterwards("rm -r /tmp/fleet")
    guest.sh("tar -xf /io/fleet.tar -C /tmp ./fleet")
    guest.put("/tmp/hosts", "\n".join(f"db{n} tuneprof_root=/tmp/fleet/db{n}" for n in range(20)))
    code, output = guest.machine.ask(f"{PLAYBOOK} -i /tmp/hosts {LOCAL} tuneprof.linux.audit", 900)
    assert code == 0, output
    assert re.findall(r"(db\d+) +drift +(\S+)", output) == [("db13", "vm.swappiness")]
    assert "19 of 20 hosts match" in output


def test_the_alert_rules(guest):
    assert "SUCCESS" in guest.sh("promtool test rules /usr/src/tuneprof/prometheus/alerts_test.yml")
