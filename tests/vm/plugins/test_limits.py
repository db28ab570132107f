import re

import pytest


def test_a_login_gets_the_limits_and_loses_them_with_off(guest):
    def of_a_login():
        return guest.sh(
            "su -l -s /bin/bash nobody -c 'ulimit -Sn; ulimit -Hn; ulimit -l' 2>/dev/null"
        )

    before = of_a_login()
    guest.apply("[limits]\nusers = nobody\nnofile = 65536\nsoft_nofile = 2048\nmemlock = unlimited")
    assert of_a_login().split() == ["2048", "65536", "unlimited"] != before.split()
    guest.tuneprof("off")
    assert of_a_login() == before


def logins(guest, *users):
    """The soft and hard limit of open files that each gets through PAM."""
    script = "echo $(ulimit -Sn):$(ulimit -Hn)"
    return guest.sh("\n".join(f"su -s /bin/sh {user} -c '{script}'" for user in users)).split()


@pytest.mark.exhaustive
def test_floors_and_reports_agree_with_real_logins(guest):
    guest.afterwards("userdel ann; userdel bob; userdel cy; groupdel dba")
    guest.sh("groupadd dba; useradd -G dba ann; useradd -G dba bob; useradd -u 4000 cy")
    others = "/etc/security/limits.d/others.conf"
    guest.put(
        others, "@dba - nofile 200000\n* - nofile 4096\nbob - nofile 2048\n4000:4999 - nofile 90000"
    )
    everyone = ("ann", "bob", "cy", "nobody", "root")
    before = logins(guest, *everyone)
    assert before[:4] == ["200000:200000", "2048:2048", "90000:90000", "4096:4096"]
    rest = "su -s /bin/sh ann -c 'grep -E \"processes|file size|stack\" /proc/self/limits'"
    inherited = guest.sh(rest)
    guest.apply("""
        [limits]
        users = ann bob cy nobody root
        nofile = >65536
        nproc = >100
        fsize = >1G
        hard_stack = >10M
    """)
    *after, of_root = logins(guest, *everyone)
    assert after == ["200000:200000", "65536:65536", "90000:90000", "65536:65536"]
    assert of_root == "65536:" + before[4].partition(":")[2]
    assert guest.sh(rest) == inherited

    result = guest.apply("[limits]\nusers = * @dba ghost\nnofile = 30000")
    warnings = " ".join(warning["message"] for warning in result["warnings"])
    missed = [u for u, got in zip(everyone, logins(guest, *everyone)) if got != "30000:30000"]
    assert missed == ["bob", "cy", "root"]
    assert set(re.findall(r"(\S+) does not get it", warnings)) == {"bob", "4000:4999", "root"}
    assert "no user ghost" in warnings

    guest.apply("[limits]\nusers = nobody\nsoft_nofile = 4000")
    guest.put(others, "* hard nofile 3000")
    assert logins(guest, "nobody") == ["3000:3000"]
    assert "others.conf:1" in guest.tuneprof("verify", exits=1)["settings"][0]["note"]


def test_nr_open_stays_over_what_services_and_logins_are_given(guest):
    refusal = guest.tuneprof("set", "fs.nr_open=65536", exits=2)
    assert "would not start" in refusal["error"]["message"]
    guest.profile("k", "[sysctl]\nfs.nr_open = 2000000")
    guest.profile("l", "[limits]\nusers = nobody\nnofile = 2000000")
    guest.tuneprof("apply", "k", "l")
    guest.tuneprof("apply", "--remove", "k", exits=2)
    assert (guest["fs.nr_open"], logins(guest, "nobody")) == ("2000000", ["2000000:2000000"])
    guest.apply("[sysctl]\nfs.nr_open = 524288")
    assert guest["fs.nr_open"] == "524288"
    guest.sh("systemd-run --wait --quiet true")
