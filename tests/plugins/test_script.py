import pytest

from tests.fakesystemd import FakeSystemd
from tuneprof.host.snapshot import SnapshotHost


def test_scripts_accumulate_and_hooks_surround_their_section(tuneprof, host):
    for name in ("a/a.sh", "b/b.sh", "b/hook.sh"):
        host[f"/etc/tuned/{name}"] = "#!/bin/sh"
    host.profile("a", "[script]\nscript=${i:PROFILE_DIR}/a.sh", tuned=True)
    hooks = "script_post=hook.sh\nscript_pre=hook.sh\ndevices=sda\nreadahead=16"
    host.profile("b", f"[main]\ninclude=a\n[script]\nscript=b.sh\n[disk]\n{hooks}", tuned=True)
    changes = tuneprof("plan", "b")["changes"]
    assert [each["name"].rpartition("/")[2] for each in changes] == [
        "sda:script_pre", "sda:readahead", "sda:script_post", "a.sh", "b.sh",
    ]  # fmt: skip
    assert "opaque" in changes[-1]["note"]


@pytest.mark.parametrize("words", [["off"], ["apply", "other"]])
def test_a_script_that_others_can_write_by_now_is_not_run(tuneprof, host, monkeypatch, words):
    """An undo reads no profile, so only the check at the moment of running stands in its way."""
    systemd = FakeSystemd(monkeypatch)
    host["/etc/tuneprof/profiles/s.sh"] = "#!/bin/sh"
    host.profile("other", "[sysctl]\nvm.swappiness = 1")
    tuneprof.apply("[script]\nscript = s.sh")
    monkeypatch.setattr(SnapshotHost, "distrusts", lambda host, *_: "others can write it")
    failed = tuneprof(*words, exits=4 if words == ["off"] else 3)
    assert "root will not run it" in failed["error"]["message"]
    assert systemd.script_calls == ["start"]


def test_a_script_that_rejects_new_variables_is_started_again_with_the_old(
    tuneprof, host, monkeypatch
):
    FakeSystemd(monkeypatch)
    calls = []

    def run(self, argv, *_, variables, **__):
        calls.append((argv[1], variables["TUNED_pw"]))
        if variables["TUNED_pw"] != "good":
            raise OSError("wrong password")

    monkeypatch.setattr(SnapshotHost, "run", run)
    host["/etc/tuneprof/profiles/s.sh"] = "#!/bin/sh"
    tuneprof.apply("[variables]\npw = good\n[script]\nscript = s.sh")
    tuneprof("apply", "--var", "pw=wrong", exits=3)
    assert calls[-3:] == [("start", "wrong"), ("stop", "wrong"), ("start", "good")]
    tuneprof("verify")


def test_an_export_has_the_variables_that_a_script_gets(tuneprof, host, monkeypatch, tmp_path):
    FakeSystemd(monkeypatch)
    host["/etc/tuneprof/profiles/s.sh"] = "#!/bin/sh"
    tuneprof.apply(
        "[variables]\nb = 1\na = 2\n[script]\nscript = ${i:PROFILE_DIR}/s.sh", "--var", "a=x y"
    )
    exported = tuneprof("export")
    assert exported["left_out"] == []
    (tmp_path / "exported.conf").write_text(exported["text"])
    assert tuneprof("plan", str(tmp_path / "exported.conf"))["changes"] == []


def test_a_user_who_cannot_run_its_check_is_not_told_that_it_is_ok(tuneprof, host, monkeypatch):
    FakeSystemd(monkeypatch)
    host["/etc/tuneprof/profiles/s.sh"] = "#!/bin/sh"
    tuneprof.apply("[script]\nscript = s.sh")
    monkeypatch.setattr(SnapshotHost, "runs_programs", True)
    monkeypatch.setattr(SnapshotHost, "is_privileged", False)
    (setting,) = tuneprof("verify", exits=4)["settings"]
    assert (setting["status"], setting["note"]) == ("error", "only root can run its check")
