"""Which file a name means, where several have it."""

import pytest

from tests.command import moves

SWAP = "[sysctl]\nvm.swappiness = {}"


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/prod.conf").write_text("[main]\ninclude = legacy")
    return tmp_path / "repo"


def hidden(document):
    return [each["message"] for each in document["warnings"] if each["code"] == "hidden"]


def test_a_checkout_is_checked_with_its_own_includes(tuneprof, host, repo):
    host.profile("legacy", SWAP.format(1))
    (repo / "legacy.conf").write_text("[sysctl]\nvm.max_map_count = 10")
    found = tuneprof("lint", "--strict", str(repo / "prod.conf"), exits=1)["findings"]
    assert {each["code"] for each in found} == {"refused", "hidden"}
    (repo / "legacy.conf").write_text(SWAP.format(2))
    tuneprof("lint", "--strict", str(repo / "prod.conf"))
    tuneprof("apply", str(repo / "prod.conf"))
    assert (host["vm.swappiness"], tuneprof("verify")["warnings"]) == ("2", [])


def test_a_neighbour_that_appears_later_is_a_changed_file(tuneprof, host, repo):
    host.profile("legacy", SWAP.format(1))
    tuneprof("apply", str(repo / "prod.conf"))
    (repo / "legacy.conf").write_text(SWAP.format(2))
    assert tuneprof("status")["changed_files"] == [str(repo / "legacy.conf")]
    tuneprof("verify")


def test_a_copy_with_the_same_text_is_not_named(tuneprof, host, repo):
    host.profile("legacy", SWAP.format(1))
    (repo / "legacy.conf").write_text(SWAP.format(1) + "\n")
    assert tuneprof("plan", str(repo / "prod.conf"))["warnings"] == []


def test_a_tuned_conf_finds_the_folder_beside_its_own(tuneprof, host, repo):
    host.profile("base", SWAP.format(1), tuned=True)
    for name, text in (("base", SWAP.format(2)), ("db", "[main]\ninclude=base")):
        (repo / name).mkdir()
        (repo / name / "tuned.conf").write_text(text)
    assert moves(tuneprof("plan", str(repo / "db"))) == {"vm.swappiness": ("60", "2")}


def test_an_installed_profile_keeps_the_search_order(tuneprof, host):
    host.profile("top", "[main]\ninclude = base", folder="/usr/lib/tuneprof/profiles")
    host.profile("base", SWAP.format(1), folder="/usr/lib/tuneprof/profiles")
    host.profile("base", SWAP.format(2))
    assert moves(tuneprof("plan", "top")) == {"vm.swappiness": ("60", "2")}


def test_a_built_ins_base_can_be_replaced_and_that_is_named(tuneprof, host):
    host.profile("throughput-performance", "[sysctl]\nvm.vfs_cache_pressure = 7")
    planned = tuneprof("plan", "built-in/redis")
    assert moves(planned)["vm.vfs_cache_pressure"] == ("100", "7")
    (message,) = hidden(planned)
    assert message.endswith("throughput-performance.conf hides built-in/throughput-performance")
    assert "(hides built-in/throughput-performance.conf)" in tuneprof.text("list").out


def test_built_in_always_names_a_built_in(tuneprof, host):
    host.profile("postgresql", "[sysctl]\nvm.swappiness=3", tuned=True)
    assert "hides built-in/postgresql" in tuneprof.error("plan", "postgresql", "--var", "data=/")
    host.profile("own", "[main]\ninclude = built-in/postgresql")
    for name in ("built-in/postgresql", "own"):
        assert moves(tuneprof("plan", name))["vm.swappiness"] == ("60", "1")
    assert "did you mean redis" in tuneprof.error("plan", "built-in/reddis")


def test_a_profile_that_extends_its_namesake_hides_nothing(tuneprof, host):
    host.profile("redis", "[main]\ninclude = redis\n" + SWAP.format(7))
    assert hidden(tuneprof("plan", "redis")) == []


def test_one_file_under_two_names_is_one_layer(tuneprof):
    assert tuneprof("apply", "redis", "built-in/redis")["profiles"] == ["redis"]
    assert tuneprof("apply", "--add", "built-in/redis")["transaction"] is None
