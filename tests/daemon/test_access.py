import itertools

import pytest

from tests.command import moves
from tuneprof.commands import access
from tuneprof.engine.context import Context
from tuneprof.host import open_host

KEY = "net.ipv4.tcp_fastopen_key"


def test_the_bus_takes_no_paths_and_shows_no_secrets(tuneprof, host, job):
    for name in ("/etc/shadow", "../x", "x.conf"):
        assert job("plan", profiles=[name])["error"]["code"] == "usage"
    host["net.ipv4.tcp_fastopen_key"] = "old-secret"
    host.path("net.ipv4.tcp_fastopen_key").chmod(0o600)
    host.profile("closed", "secret line")
    host.path("/etc/tuneprof/profiles/closed.conf").chmod(0o600)
    tuneprof("set", "net.ipv4.tcp_fastopen_key=new-secret")
    asked = {"history": {}, "verify": {"profiles": []}, "plan": {"profiles": ["closed"]}}
    for name, arguments in asked.items():
        assert "secret" in str(job(name, **arguments)).replace("no_secrets", "")
        assert "secret" not in str(job(name, for_root=False, **arguments)).replace("no_secrets", "")
    assert "secret" not in host["/var/lib/tuneprof/state.json"]


@pytest.fixture
def secret(tuneprof, host):
    """A setting that only root can read has been set, and has drifted."""
    host[KEY] = "old-secret"
    host.path(KEY).chmod(0o600)
    tuneprof("set", "vm.swappiness=1")
    tuneprof("set", f"{KEY}=new-secret")
    host[KEY], host["vm.swappiness"] = "other-secret", 33


def test_a_drift_report_hides_private_values_since_anyone_may_hear_it(job, secret):
    report = job("check", spare=[])
    assert {each["name"]: (each["wanted"], each["found"]) for each in report["drifted"]} == {
        "vm.swappiness": ("1", "33"),
        KEY: ("(hidden)", "(hidden)"),
    }
    assert "-secret" not in str(report)


def test_so_does_what_is_logged(job, secret):
    logged = job("survey", after=None)["transactions"]
    assert [(each["command"], each["changes"][0]["after"]) for each in logged] == [
        ("set vm.swappiness", "1"),
        (f"set {KEY}", "(hidden)"),
    ]
    assert "-secret" not in str(logged)
    assert [each["id"] for each in job("survey", after=1)["transactions"]] == [2]
    assert job("survey", after=2)["transactions"] == []


@pytest.mark.parametrize(
    ("name", "argument"),
    [("verify", "profiles"), *itertools.product(["plan", "apply"], ["profiles", "add", "remove"])],
)
def test_no_method_takes_the_path_of_a_profile(tuneprof, host, job, tmp_path, name, argument):
    path = tmp_path / "mine.conf"
    path.write_text("[sysctl]\nvm.swappiness = 7")
    tuneprof("apply", "jvm")
    assert (
        "not a profile name"
        in job(name, **{"profiles": [], argument: [str(path)]})["error"]["message"]
    )
    assert host["vm.swappiness"] == "1"
    assert "error" not in job(
        name, **{"profiles": [], argument: ["postgresql" if argument == "add" else "jvm"]}
    )


@pytest.mark.parametrize("for_root", [True, False])
@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_skipped_line_of_a_private_profile_is_for_root(
    tuneprof, host, job, open_tmp, for_root, mode
):
    host.profile("p", "[sysctl]\nvm.swappiness = 1\n[vm]\ndirty_bytes = hunter2", tuned=True)
    host.path("/etc/tuned/p/tuned.conf").chmod(mode)
    tuneprof("apply", "p")
    assert len(job("verify", for_root, profiles=[])["settings"]) == 1
    _, skipped = job("verify", for_root, profiles=[], fail_on=["skipped"])["settings"]
    assert ("hunter2" in str(skipped)) == (for_root or mode == 0o644)


@pytest.mark.parametrize("for_root", [True, False])
def test_a_plan_shows_private_values_to_root_alone(job, secret, for_root):
    plan = job("plan", for_root, profiles=["jvm"])
    assert moves(plan)["vm.swappiness"] == ("33", "1")
    assert moves(plan)[KEY] == (("other-secret", "new-secret") if for_root else ("(hidden)",) * 2)
    assert ("-secret" in str(plan), plan["overrides"], plan["exit_code"]) == (for_root, [], 0)


def test_history_takes_a_limit_and_a_setting(job, secret):
    def numbers(**arguments):
        return [each["id"] for each in job("history", **arguments)["transactions"]]

    assert [numbers(), numbers(limit=1)] == [[1, 2], [2]]
    assert numbers(setting="vm.swappiness") == [1]
    assert job("history", since="never")["error"]["code"] == "usage"


@pytest.mark.parametrize("reason", [(), ("-m", "for root alone")])
def test_a_report_is_private_only_if_the_state_is(tuneprof, host, reason):
    tuneprof("set", "vm.swappiness=1", *reason)
    assert access.holds_private(Context(open_host(str(host.root)))) is bool(reason)
