import pytest

from tests.command import statuses

OWN = "/etc/security/limits.d/zz-tuneprof.conf"
ORACLE = "[limits]\nusers = oracle\n"


def lines(host):
    return host.path(OWN).read_text().splitlines()[1:]


def test_the_drop_in_holds_both_sides_and_goes_with_off(tuneprof, host):
    tuneprof.apply(
        "[limits]\nusers = oracle @dba\nsoft_nofile = 1024\nnofile = 64K\nmemlock = unlimited"
    )
    assert lines(host)[4:] == [
        "oracle hard memlock unlimited",
        "oracle hard nofile 65536",
        "oracle soft memlock unlimited",
        "oracle soft nofile 1024",
    ]
    tuneprof("set", "oracle:soft_stack=10M")
    tuneprof("rollback", "@dba:hard_nofile")
    assert "oracle soft stack 10240" in lines(host) and "@dba hard nofile 65536" not in lines(host)
    tuneprof("verify")
    tuneprof("off")
    assert not host.path(OWN).exists()


def test_a_bound_does_not_lower_what_another_file_gives(tuneprof, host):
    host["/etc/security/limits.conf"] = "oracle hard nofile 200000 # the installer's"
    assert tuneprof.targets(ORACLE + "nofile = >65536") == {"oracle:soft_nofile": "65536"}


def test_a_file_that_is_read_later_is_drift(tuneprof, host):
    tuneprof.apply(ORACLE + "hard_nproc = 16384")
    host["/etc/security/limits.d/zzz.conf"] = "oracle - nproc 2047"
    found = tuneprof("verify", exits=1)
    assert statuses(found) == {"oracle:hard_nproc": "drift"}
    assert "zzz.conf is read later" in found["settings"][0]["note"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[limits]\nnofile = 1024", "no user is named"),
        ("[limits]\nusers = a#b\nnofile = 1024", "cannot name a user"),
        (ORACLE + "nofile = unlimited", "cannot be unlimited"),
        (ORACLE + "nofile = 3", "a login would fail"),
        (ORACLE + "nofile = 2000000", "fs.nr_open is 1048576"),
        (ORACLE + "stack = 10", "did you mean 10M"),
        (ORACLE + "soft_nofiles = 1", "no such option"),
    ],
)
def test_refusals(tuneprof, host, text, complaint):
    host["fs.nr_open"] = 1048576
    assert complaint in tuneprof.apply(text, exits=2)["error"]["message"]
    assert not host.path(OWN).exists()


@pytest.mark.parametrize(
    ("others", "own", "is_refused"),
    [
        ("", "soft_nofile = 8192\nhard_nofile = 4096", True),
        ("", "soft_memlock = unlimited\nhard_memlock = 1G", True),
        ("oracle hard nofile 4096", "soft_nofile = 8192", True),
        ("oracle soft nofile 8192", "hard_nofile = 4096", False),  # a cap, and it takes effect
        ("oracle hard nofile 4096", "nofile = 8192", False),
        ("other hard nofile 4096", "soft_nofile = 8192", False),
        ("oracle hard memlock unlimited", "soft_memlock = 1G", False),
        ("oracle hard nofile many", "soft_nofile = 8192", False),
    ],
)
def test_a_soft_limit_that_pam_would_cut_to_the_hard_one_is_refused(
    tuneprof, host, others, own, is_refused
):
    host["/etc/security/limits.conf"] = others
    result = tuneprof.apply(ORACLE + own, exits=2 if is_refused else 0)
    assert ("the hard limit" in result.get("error", {}).get("message", "")) == is_refused
    assert host.path(OWN).exists() != is_refused


def test_the_hard_limit_cannot_be_set_under_the_soft_one_later(tuneprof, host):
    tuneprof.apply(ORACLE + "nofile = 8192")
    assert "the hard limit" in tuneprof.error("set", "oracle:hard_nofile=4096")
    tuneprof.apply(ORACLE + "nofile = 4096")
    tuneprof("off")
