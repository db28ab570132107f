"""--profile-dir."""

import pytest

from tests.command import moves
from tuneprof import api

SWAP = "[sysctl]\nvm.swappiness = {}\n"


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path / "git"


def test_a_checkout_comes_first_for_names_and_for_includes(tuneprof, host, checkout):
    host.profile("base", SWAP.format(1))
    host.profile("top", "[main]\ninclude = base")
    (checkout / "base.conf").write_text(SWAP.format(2))
    for name in ("base", "top"):
        planned = tuneprof("plan", name, "--profile-dir", "git")
        assert moves(planned) == {"vm.swappiness": ("60", "2")} and not planned["warnings"]
    listed = {
        row["name"]: row["path"] for row in tuneprof("list", "--profile-dir", "git")["profiles"]
    }
    assert listed["base"] == str(checkout / "base.conf")
    assert api.plan("top", profile_dirs=checkout, root=host.root).changes[0].after == "2"


def test_the_first_of_two_checkouts_wins(tuneprof, checkout):
    (checkout / "site/p").mkdir(parents=True)
    (checkout / "site/p/tuned.conf").write_text(SWAP.format(3))
    (checkout / "p.conf").write_text(SWAP.format(2))
    planned = tuneprof("plan", "p", "--profile-dir", "git/site", "--profile-dir", "git")
    assert moves(planned) == {"vm.swappiness": ("60", "3")}


def test_a_profile_that_includes_its_own_name_skips_its_installed_version(tuneprof, host, checkout):
    head = "[main]\ninclude = p\n"
    host.profile("p", SWAP.format(1), folder="/usr/lib/tuneprof/profiles")
    host.profile("p", f"{head}[sysctl]\nvm.vfs_cache_pressure = 50")
    (checkout / "p.conf").write_text(head)
    assert moves(tuneprof("plan", "p", "--profile-dir", "git")) == {"vm.swappiness": ("60", "1")}


def test_a_layer_from_a_checkout_is_read_from_there_until_it_is_named_again(
    tuneprof, host, checkout
):
    host.profile("p", SWAP.format(1))
    (checkout / "p.conf").write_text(SWAP.format(2))
    tuneprof("apply", "p", "--profile-dir", "git")
    assert tuneprof("status")["changed_files"] == []
    (checkout / "p.conf").write_text(SWAP.format(3))
    assert tuneprof("status")["changed_files"] == [str(checkout / "p.conf")]
    assert moves(tuneprof("apply")) == {"vm.swappiness": ("2", "3")}
    assert moves(tuneprof("apply", "p")) == {"vm.swappiness": ("3", "1")}


def test_a_layer_that_took_nothing_from_a_checkout_forgets_it(tuneprof, host, checkout):
    tuneprof.apply(SWAP.format(1), "--profile-dir", "git")
    (checkout / "p.conf").write_text(SWAP.format(2))
    assert moves(tuneprof("apply")) == {}


@pytest.mark.parametrize("folder", ["gti", ""])
def test_a_missing_checkout_is_refused(tuneprof, checkout, folder):
    assert "takes a folder" in tuneprof.error("lint", "jvm", "--profile-dir", folder)
