import os

import pytest

from tuneprof.errors import ProfileError
from tuneprof.host import files
from tuneprof.host.live import LiveHost
from tuneprof.profile.library import DiskLibrary

SWAP = "[sysctl]\nvm.swappiness = {}\n"


def test_exec_is_unknown_to_a_plan_and_refused_under_root(tuneprof):
    text = SWAP.format("${f:exec:echo:5}")
    assert [each["status"] for each in tuneprof.plan(text)["skipped"]] == ["unknown"]
    assert "program" in tuneprof.apply(text, exits=2)["error"]["message"]
    hidden = "[main]\ninclude = ${f:exec:echo:jvm}"
    assert "--root" in tuneprof.apply(hidden, exits=2)["error"]["message"]


def test_root_runs_nothing_for_a_file_that_others_can_write(tmp_path, monkeypatch):
    profile = tmp_path / "p.conf"
    profile.write_text("")
    profile.chmod(0o666)
    library = DiskLibrary(LiveHost(), [], may_run=True)
    library.text(str(profile))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    with pytest.raises(ProfileError, match="others can write"):
        library.output(["echo", "5"])
    assert files.writable_by_others("/bin/echo") is None
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert library.output(["echo", "$HOME; x"]) == "$HOME; x\n"
