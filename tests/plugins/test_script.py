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
