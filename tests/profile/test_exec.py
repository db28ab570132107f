import os
import re

import pytest

from tuneprof.errors import ProfileError
from tuneprof.host.live import LiveHost
from tuneprof.profile.library import DiskLibrary

SWAP = "[sysctl]\nvm.swappiness = {}\n"


def test_exec_is_unknown_to_a_plan_and_refused_under_root(tuneprof):
    text = SWAP.format("${f:exec:echo:5}")
    assert [each["status"] for each in tuneprof.plan(text)["skipped"]] == ["unknown"]
    assert "program" in tuneprof.apply(text, exits=2)["error"]["message"]
    hidden = "[main]\ninclude = ${f:exec:echo:jvm}"
    assert "--root" in tuneprof.apply(hidden, exits=2)["error"]["message"]


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Has read a profile. Every file and folder is root's alone, unless `loosened` says not."""
    profile, real_stat = tmp_path / "p.conf", os.stat
    profile.write_text("")
    library = DiskLibrary(LiveHost(), [], may_run=True)
    library.text(str(profile))
    library.loosened = {}

    def stat(path, **options):
        found = real_stat(path, **options)
        mode, owner, group = library.loosened.get(str(path), (0o755, 0, 0))
        return os.stat_result(
            (found.st_mode & ~0o7777 | mode, *found[1:4], owner, group, *found[6:])
        )

    monkeypatch.setattr(os, "stat", stat)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    return library


@pytest.mark.parametrize("weakness", [(0o757, 0, 0), (0o775, 0, 100), (0o755, 1000, 0)])
@pytest.mark.parametrize("what", ["profile", "folder", "program"])
def test_root_runs_nothing_for_a_file_that_others_can_write(
    library, tmp_path, monkeypatch, what, weakness
):
    weak = {"profile": tmp_path / "p.conf", "folder": tmp_path, "program": "/bin/echo"}[what]
    assert library.output(["/bin/echo", "4"]) == "4\n"
    library.loosened[str(weak)] = weakness
    with pytest.raises(ProfileError, match=f"others can write {re.escape(str(weak))}(?!/)"):
        library.output(["/bin/echo", "5"])
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert library.output(["echo", "$HOME; x"]) == "$HOME; x\n"


def test_roots_own_group_may_write(library, tmp_path):
    library.loosened[str(tmp_path / "p.conf")] = (0o664, 0, 0)
    assert library.output(["echo", "5"]) == "5\n"


def test_a_section_whose_selector_needs_a_program_is_left_out_of_a_plan(tuneprof):
    plan = tuneprof.plan("[disk]\ndevices = ${f:exec:echo:sda}\nreadahead = 8")
    assert (plan["changes"], [each["code"] for each in plan["warnings"]]) == ([], ["not-run"])
