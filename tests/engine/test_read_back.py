"""What counts as a successful write."""

import errno

import pytest

from tests.command import moves, statuses
from tests.fakekernel import Killed

POLICY = "/sys/devices/system/cpu/cpufreq/policy0"


@pytest.mark.parametrize("key", ["vm.swappiness", "vm.uncatalogued"])
def test_a_value_that_did_not_move_is_not_rounding(tuneprof, host, kernel, key):
    host[key] = 60
    kernel.ignored.add((key[3:], "100"))
    assert "it reads 60" in tuneprof.apply(f"[sysctl]\n{key} = 100", exits=3)["error"]["message"]


@pytest.mark.parametrize(
    ("line", "file", "asked", "found"),
    [
        ("[sysctl]\nvm.swappiness", "swappiness", "100", "99"),
        ("[sysctl]\nkernel.sem", "sem", "250 32000 100 128", "250 32000 100 129"),
        ("[disk]\nnr_requests", "nr_requests", "100", "128"),
    ],
)
def test_a_catalogued_setting_must_read_as_written(
    tuneprof, host, kernel, line, file, asked, found
):
    before = host.state()
    kernel.taken[file, asked] = found
    assert f"it reads {found}" in tuneprof.apply(f"{line} = {asked}", exits=3)["error"]["message"]
    assert host.state() == before


@pytest.mark.parametrize(("asked", "found"), [("100", "4096"), ("b a", "a b"), ("1 2", "8 8")])
def test_an_uncatalogued_key_may_take_another_value(tuneprof, host, kernel, asked, found):
    host["vm.uncatalogued"] = {"100": "7", "b a": "c", "1 2": "0 0"}[asked]
    kernel.taken["uncatalogued", asked] = found
    (change,) = tuneprof.apply(f"[sysctl]\nvm.uncatalogued = {asked}")["changes"]
    assert (change["asked"], change["after"]) == (asked, found)
    assert tuneprof("verify")["settings"][0]["note"].startswith(f"the kernel took {asked}")
    assert moves(tuneprof("apply")) == {}
    host["vm.uncatalogued"] = found + "1"
    tuneprof("verify", exits=1)


@pytest.mark.parametrize(
    ("key", "asked", "found", "exits"),
    [
        ("fs.pipe-max-size", "100000", "131072", 0),
        ("fs.pipe-max-size", "100000", "65536", 3),
        ("net.ipv4.neigh.eth0.base_reachable_time_ms", "30001", "30004", 0),
        ("net.ipv4.neigh.eth0.base_reachable_time_ms", "30001", "30005", 3),
    ],
)
def test_a_declared_rule_allows_its_own_result_only(
    tuneprof, host, kernel, key, asked, found, exits
):
    host[key] = 4096
    kernel.taken[key.rpartition(".")[2], asked] = found
    tuneprof.apply(f"[sysctl]\n{key} = {asked}", exits=exits)
    assert host[key] == ("4096" if exits else found)


@pytest.mark.parametrize(("asked", "exits"), [("2000000", 3), ("9000000", 0)])
def test_a_frequency_that_stays_is_right_only_at_the_hardwares_limit(
    tuneprof, host, kernel, asked, exits
):
    host[f"{POLICY}/scaling_max_freq"] = host[f"{POLICY}/cpuinfo_max_freq"] = 3000000
    host.link("/sys/devices/system/cpu/cpu0/cpufreq", POLICY)
    kernel.ignored.add(("scaling_max_freq", asked))
    assert "rounded" not in str(tuneprof.apply(f"[cpu]\nmax_freq = {asked}", exits=exits))
    assert kernel.writes == [("scaling_max_freq", asked)]


def test_recovery_leaves_a_nearby_value_that_someone_else_set(tuneprof, host, kernel):
    kernel.kill_before_write(0)
    with pytest.raises(Killed):
        tuneprof.apply("[sysctl]\nvm.swappiness = 10")
    host["vm.swappiness"] = 15
    tuneprof("off")
    assert host["vm.swappiness"] == "15"


def test_recovery_keeps_the_original_of_a_value_that_it_cannot_account_for(tuneprof, host, kernel):
    host["vm.uncatalogued"] = 7
    kernel.taken["uncatalogued", "100"] = "128"
    kernel.kill_before_write(1)
    with pytest.raises(Killed):
        tuneprof.apply("[sysctl]\nvm.uncatalogued = 100\nvm.swappiness = 1")
    assert moves(tuneprof("off", "--force")) == {"vm.uncatalogued": ("128", "7")}


@pytest.mark.parametrize(("goes_back", "exits"), [(True, 0), (False, 4)])
def test_a_write_that_is_unsupported_part_way_is_put_back(tuneprof, host, kernel, goes_back, exits):
    original = host["kernel.sem"]

    def give_up():
        if not (kernel.writes and goes_back):
            kernel.writes.append("part")
            host["kernel.sem"] = "250 1024000000 500 32000"
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    kernel.before_write = give_up
    (change,) = tuneprof.apply("[sysctl]\nkernel.sem = 250 32000 100 128", exits=exits)["changes"]
    assert change["state"] == ("skipped" if goes_back else "stuck")
    kernel.before_write = lambda: None
    if not goes_back:
        tuneprof("off")
    assert host["kernel.sem"] == original


def test_a_setting_that_only_a_write_shows_to_be_unsupported_is_tried_once(tuneprof, kernel):
    def give_up():
        kernel.writes.append("tried")
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    kernel.before_write = give_up
    tuneprof.apply("[sysctl]\nvm.swappiness = 1")
    assert statuses(tuneprof("verify")) == {"vm.swappiness": "unsupported"}
    assert [each["status"] for each in tuneprof("apply")["skipped"]] == ["unsupported"]
    assert kernel.writes == ["tried"]
