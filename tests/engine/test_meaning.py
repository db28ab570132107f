"""What a profile means does not depend on what tuneprof wrote before."""

import pytest

from tests.command import moves

POOL = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"
CPU = "/sys/devices/system/cpu"


def pools(host):
    return [int(host[POOL.format(node)]) for node in (0, 1)]


@pytest.mark.parametrize("before", ["node1 = 672", "total = 1000", "node0 = 1"])
def test_huge_page_shares_come_from_the_originals(tuneprof, host, before):
    host.numa()
    tuneprof.apply(f"[hugepages]\n{before}")
    words = ("postgresql", "--var", "shared_memory=551M")
    planned = moves(tuneprof("plan", *words))
    assert moves(tuneprof("apply", *words)) == planned
    assert pools(host) == [163, 162]
    tuneprof("verify")


def test_the_hosts_own_uneven_pool_stays_and_is_held_to_the_whole_bound(tuneprof, host):
    host.numa()
    host[POOL.format(1)] = 672
    assert moves(tuneprof.apply("[hugepages]\ntotal = >325")) == {}
    host[POOL.format(1)] = 324
    tuneprof("verify", exits=1)


def test_a_governors_tunable_is_not_that_of_the_last_profiles_governor(tuneprof, host):
    host[f"{CPU}/cpufreq/policy0/scaling_governor"] = "ondemand"
    host.link(f"{CPU}/cpu0/cpufreq", f"{CPU}/cpufreq/policy0")
    for governor in ("ondemand", "conservative"):
        host[f"{CPU}/cpufreq/{governor}/sampling_down_factor"] = 1
    tuneprof.apply("[cpu]\ngovernor = conservative")
    tuneprof.apply("[cpu]\nsampling_down_factor = 10")
    assert host[f"{CPU}/cpufreq/ondemand/sampling_down_factor"] == "10"


def test_an_uncatalogued_key_keeps_its_type(tuneprof, host):
    host["kernel.label"] = "text"
    tuneprof.apply("[sysctl]\nkernel.label = 1")
    assert moves(tuneprof.apply("[sysctl]\nkernel.label = two")) == {"kernel.label": ("1", "two")}


def test_a_tuned_conf_does_not_yield_to_tuneprofs_own_boot_argument(tuneprof, host):
    host["/proc/cmdline"] = "ro tuneprof.begin transparent_hugepage=always tuneprof.end"
    name = host.profile("t", "[vm]\ntransparent_hugepages = never", tuned=True)
    assert list(moves(tuneprof("plan", name))) == ["transparent_hugepages"]
