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


@pytest.fixture
def accounts(host):
    host["/etc/passwd"] = (
        "root:x:0:0:::\noracle:hash:1000:500:Olga Racle:/home/oracle:/bin/sh\ngrid:x:1001:500:::"
    )
    host["/etc/group"] = "root:x:0:\noinstall:x:500:\ndba:x:501:oracle\naudio:x:29:"


def notes(document):
    return " ".join(warning["message"] for warning in document["warnings"])


@pytest.mark.usefixtures("accounts")
@pytest.mark.parametrize(
    ("others", "users", "written"),
    [
        ("* - nofile 1048576", "oracle", None),
        ("* - nofile 1048576", "@dba", None),
        ("* - nofile 1048576", "newcomer", None),
        ("@dba - nofile 1048576\n* - nofile 1024", "oracle", None),
        ("@oinstall - nofile 1048576", "oracle", None),
        ("@:501 - nofile 1048576", "oracle", None),
        ("@500:600 - nofile 1048576", "oracle", None),
        ("1000: - nofile 1048576\n@dba - nofile 1024", "oracle", None),
        ("oracle - nofile 1048576", ":1000", None),
        ("@dba - nofile 1024\n* - nofile 1048576", "oracle", "65536"),
        ("@audio - nofile 1048576\n* - nofile 1024", "oracle", "65536"),
        ("@dba - nofile 1048576\n@oinstall - nofile 1024", "oracle", "65536"),
        ("* - nofile 100000k\noracle - nofile 64k", "oracle", "65536"),
        # One line serves grid and oracle, and oracle must not lose by it.
        ("* - nofile 1024\n@dba - nofile 200000", "@oinstall", "200000"),
        ("* - nofile 1024\noracle - nofile 200000", "@oinstall", "65536"),
    ],
)
def test_a_floor_never_lowers_what_a_login_gets(tuneprof, host, others, users, written):
    host["/etc/security/limits.conf"] = others
    tuneprof.apply(f"[limits]\nusers = {users}\nnofile = >65536")
    if written:
        assert lines(host) == [f"{users} {side} nofile {written}" for side in ("hard", "soft")]
    else:
        assert not host.path(OWN).exists()
    tuneprof("verify")


def test_nor_what_a_vendors_file_gives_unless_it_is_hidden(tuneprof, host):
    host["/usr/etc/security/limits.d/db.conf"] = "* - nproc 100000"
    assert tuneprof.targets(ORACLE + "soft_nproc = >4096") == {}
    host["/etc/security/limits.d/db.conf"] = "* - nproc 50000\n* soft nproc 100"
    assert tuneprof.targets(ORACLE + "soft_nproc = >4096") == {"oracle:soft_nproc": "4096"}


def test_nor_what_a_login_inherits(tuneprof, host):
    host["/proc/1/limits"] = (
        "Max processes  31000  31000  processes\nMax stack size 8388608 unlimited"
    )
    floors = "nproc = >4096\nstack = >10M\nfsize = >1G\nnofile = >65536"
    assert tuneprof.targets(ORACLE + floors) == {
        "oracle:soft_stack": "10240",
        "oracle:soft_nofile": "65536",
    }


def test_nor_what_another_section_gives(tuneprof, host):
    tuneprof.apply(f"{ORACLE}nofile = >65536\n[limits.all]\nusers = *\nnofile = 200000")
    assert lines(host) == ["* hard nofile 200000", "* soft nofile 200000"]
    tuneprof("verify")


def test_a_floor_that_the_host_has_overtaken_is_drift_and_repair_lifts_it(tuneprof, host):
    tuneprof.apply(ORACLE + "soft_nofile = >65536")
    host["/etc/security/limits.conf"] = "* - nofile 1048576"
    assert "would be 1048576" in tuneprof("verify", exits=1)["settings"][0]["note"]
    tuneprof("repair")
    assert not host.path(OWN).exists()


@pytest.mark.usefixtures("accounts")
def test_an_early_boot_leaves_a_floor_alone_while_groups_cannot_be_looked_up(
    tuneprof, host, monkeypatch
):
    host["/etc/nsswitch.conf"] = "passwd: files sss\ngroup: files sss"
    host["/etc/security/limits.conf"] = "@dba - nofile 1048576"
    tuneprof.apply(ORACLE + "nofile = >65536")
    host["/etc/group"] = ""
    host.reboot(host.state())
    monkeypatch.setenv("TUNEPROF_EARLY", "1")
    tuneprof("boot")
    assert not host.path(OWN).exists()


@pytest.mark.usefixtures("accounts")
@pytest.mark.parametrize(
    ("others", "own", "said"),
    [
        ("* hard nofile 4096", "soft_nofile = 65536", "hard limit of /etc/security/limits.conf:1"),
        ("@dba hard nofile 4096", "soft_nofile = >65536", "hard limit of"),
        ("* soft nofile 100000\n* hard nofile 4096", "soft_nofile = >65536", "hard limit of"),
        ("@dba -", "nofile = 65536", "frees @dba of all limits"),
    ],
)
def test_what_the_login_would_not_get_is_refused_and_later_is_drift(
    tuneprof, host, others, own, said
):
    host["/etc/security/limits.conf"] = others
    assert said in tuneprof.apply(ORACLE + own, exits=2)["error"]["message"]
    host["/etc/security/limits.conf"] = ""
    tuneprof.apply(ORACLE + own)
    host["/etc/security/limits.conf"] = others
    assert said in tuneprof("verify", exits=1)["settings"][0]["note"]


def test_a_soft_limit_over_the_inherited_hard_one_is_refused(tuneprof, host):
    host["/etc/systemd/system.conf"] = "[Manager]\nDefaultLimitMEMLOCK=8M"
    assert "starts with, 8" in tuneprof.plan(ORACLE + "soft_memlock = 1G", 2)["error"]["message"]
    tuneprof.plan(ORACLE + "memlock = 1G")


@pytest.mark.usefixtures("accounts")
@pytest.mark.parametrize(
    ("others", "users", "missed", "said"),
    [
        ("oracle - nofile 1024", "@dba", "oracle", "limits.conf:1 sets 1024 for oracle"),
        ("grid hard nofile 1024", "@oinstall", "grid", "limits.conf:1"),
        ("root - nofile 65536\n@dba - nofile 1024", "*", "@dba", "limits.conf:2 sets 1024"),
        ("", "*", "root", "on Debian"),
        ("", "@root", "root", "on Debian"),
    ],
)
def test_those_whom_a_shared_line_misses_are_named(tuneprof, host, others, users, missed, said):
    host["/etc/debian_version"] = "12.5"
    host["/etc/security/limits.conf"] = others
    text = f"[limits]\nusers = {users}\nnofile = 65536\n"
    assert f"{missed} does not get it" in notes(tuneprof.apply(text))
    assert said in tuneprof("verify", "--strict", exits=1)["skipped"][0]["note"]
    assert notes(tuneprof.apply(f"{text}[limits.too]\nusers = {missed}\nnofile = 65536")) == ""
    tuneprof("verify", "--strict")


@pytest.mark.usefixtures("accounts")
def test_elsewhere_the_wildcard_reaches_root(tuneprof):
    assert notes(tuneprof.apply("[limits]\nusers = *\nnofile = 65536")) == ""


@pytest.mark.parametrize(
    ("users", "said"),
    [
        ("1000", "write :1000"),
        ("@501", "write @:501"),
        (":", "cannot name"),
        ("2000:1000", "cannot name"),
        ('"@domain users"', "a name with a space"),
        ("'john smith'", "a name with a space"),
        ('oracle, "@domain users"', "cannot name"),
        (r"@domain\ users", "cannot name"),
    ],
)
def test_a_name_that_pam_would_misread_is_refused(tuneprof, host, users, said):
    host.profile("p", f"[limits]\nusers = {users}\ncore = 0")
    printed = tuneprof.text("apply", "p", exits=2).err
    assert "p.conf:2" in printed and said in printed
    assert not host.path(OWN).exists()


@pytest.mark.usefixtures("accounts")
def test_names_are_told_from_one_name_by_what_the_host_knows(tuneprof, host):
    assert len(tuneprof.targets('[limits]\nusers = "oracle @dba"\nsoft_core = 0')) == 2
    host["/etc/group"] = "domain users:x:513:"
    refusal = tuneprof.plan("[limits]\nusers = @domain users\ncore = 0", exits=2)
    assert "a name with a space" in refusal["error"]["message"]
    assert "not for an id" in tuneprof.error("set", "1000:soft_core=0")


def test_an_unknown_user_or_group_is_a_warning_where_the_host_can_tell(tuneprof, host, request):
    text = "[limits]\nusers = orcale @dab oracle @dba :7\ncore = 0"
    assert notes(tuneprof.plan(text)) == ""
    request.getfixturevalue("accounts")
    assert notes(tuneprof.plan(text)) == (
        "users: this host has no user orcale users: this host has no group dab"
    )
    host["/etc/nsswitch.conf"] = "passwd: files ldap"
    assert notes(tuneprof.plan(text)) == ""


@pytest.mark.usefixtures("accounts")
def test_a_snapshot_has_the_accounts_without_their_details(tuneprof, tmp_path):
    tuneprof("snapshot", str(tmp_path / "copy"))
    assert "\noracle:x:1000:500\n" in (tmp_path / "copy/etc/passwd").read_text()
    assert "dba:x:501:oracle" in (tmp_path / "copy/etc/group").read_text()


def test_unlimited_may_be_in_capitals_as_for_pam(tuneprof):
    assert tuneprof.targets(ORACLE + "hard_core = UNLIMITED") == {"oracle:hard_core": "infinity"}


@pytest.mark.usefixtures("accounts")
@pytest.mark.parametrize(
    ("others", "is_met"),
    [
        ("* - nofile 1048576\n@root - nofile 1048576", False),
        (":0 - nofile 1048576", True),
        ("root - nofile 1024\n@0: - nofile 1048576", True),
    ],
)
def test_on_debian_root_gets_only_lines_with_its_name_or_its_number(tuneprof, host, others, is_met):
    host["/etc/debian_version"] = "12.5"
    host["/etc/security/limits.conf"] = others
    assert bool(tuneprof.targets("[limits]\nusers = root\nnofile = >65536")) != is_met


@pytest.mark.parametrize(
    ("preview", "command", "code"),
    [(["plan", "p"], ["apply", "p"], 2), (["repair", "--dry-run"], ["repair"], 4)],
)
def test_a_preview_knows_of_a_later_file_as_its_command_does(
    tuneprof, host, preview, command, code
):
    tuneprof.apply(ORACLE + "nproc = 4096")
    host["/etc/security/limits.d/zzz.conf"] = "oracle - nproc 2047"
    shown, done = tuneprof(*preview, exits=code), tuneprof(*command, exits=code)
    assert "zzz.conf is read later" in str(shown)
    assert [shown.get(key) for key in ("changes", "skipped")] == [
        done.get(key) for key in ("changes", "skipped")
    ]


def test_a_later_file_does_not_stop_the_undo_of_something_else(tuneprof, host):
    tuneprof.apply(ORACLE + "nproc = 4096")
    tuneprof.apply(ORACLE + "nproc = 4096\n[sysctl]\nvm.swappiness = 1")
    host["/etc/security/limits.d/zzz.conf"] = "oracle - nproc 2047"
    tuneprof("rollback", "--transaction")
    assert host["vm.swappiness"] == "60"
