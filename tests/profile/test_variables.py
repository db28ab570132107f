import pytest

from tests.command import statuses
from tuneprof import api

SWAP = "[sysctl]\nvm.swappiness = {}\n"


def value_of(tuneprof, expression, variables="", tuned=False):
    name = tuneprof.host.profile("v", f"[variables]\n{variables}\nresult = {expression}", tuned)
    return tuneprof("show", name)["variables"][-1]["value"]


def test_variables_resolve_by_dependency_and_across_layers(tuneprof, host):
    host["/etc/site.vars"] = "low = 3"
    host.profile("base", "[variables]\nswap = ${low}${low}\nlow = 1\n" + SWAP.format("${swap}"))
    text = "[main]\ninclude = base\n[variables]\ninclude = /etc/site.vars"
    assert tuneprof.targets(text) == {"vm.swappiness": "33"}


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("cpulist_unpack:1-3:6", "1,2,3,6"),
        ("cpulist_pack:1,2,3", "1-3"),
        ("cpulist2devs:1-2", "cpu1,cpu2"),
        ("cpulist_invert:${f:calc_isolated_cores:2}", "0,1,4,5"),
        ("cpulist_online:6-9", "6,7"),
        ("cpulist_present:7-8", "7"),
        ("cpulist2hex:0,33", "00000002,00000001"),
        ("cpulist2hex_invert:0", "000000fe"),
        ("hex2cpulist:0a", "1,3"),
        ("package2cpus:1", "cpu4,cpu5,cpu6,cpu7"),
        ("cpuinfo_check:AMD:a:Test:t:d", "t"),
        ("cpuinfo_check:AMD:a:d", "d"),
        ("virt_check:vm:metal", "metal"),
        (r"regex_search_ternary:a\:b:a\:b:yes:no", "yes"),
        ("strip: a :b ", "a b"),
        ("kb2s:4", "8"),
        ("s2kb:5", "2"),
        ("s2kb:7", "4"),
        ("check_net_queue_count:x", "8"),
        ("assertion:m:a:a", ""),
        ("intel_recommended_pstate", "disable"),
        ("log:a:b", "ab"),
    ],
)
def test_functions(tuneprof, call, result):
    assert value_of(tuneprof, "${f:" + call + "}") == result


def test_a_variable_stays_one_argument_except_in_tuned_conf(tuneprof, host):
    assert value_of(tuneprof, "${f:strip:${x}}", "x = a:b") == "a:b"
    host.path("/etc/tuneprof/profiles/v.conf").unlink()
    assert value_of(tuneprof, "${f:strip:${x}}", "x = a:b", tuned=True) == "ab"


def test_variables_are_stored_with_the_layers(tuneprof, host):
    host.numa()
    assert "apply jvm --var heap=1G" in tuneprof.text("plan", "jvm", "--var", "heap=1G").out
    api.apply("jvm", variables={"heap": "512M"}, root=host.root)
    assert tuneprof("apply")["changes"] == []
    assert statuses(tuneprof("verify"))["node0:hugepages-2M"] == "ok"
    tuneprof("verify", "--var", "heap=1G", exits=1)
    tuneprof("apply", "--var", "hugepages=4M")
    assert tuneprof("status")["variables"] == {"heap": "512M", "hugepages": "4M"}
    assert "heap was '512M'" in tuneprof.text("plan", "jvm", "--force").err


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("haep=1G", "did you mean heap"),
        ("heap", "NAME=VALUE"),
        ("heap=16", "give it a unit"),
        ("heap=lots", "not a number"),
    ],
)
def test_bad_variables(given, said, tuneprof):
    assert said in tuneprof.error("apply", "jvm", "--var", given)


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("1/0", "by zero"),
        ("2**99", "not an expression"),
        ("__import__('os')", "not an expression"),
        ("memroy", "memory"),
    ],
)
def test_arithmetic_is_only_arithmetic(expression, said, tuneprof):
    text = f"[sysctl]\nvm.swappiness = ${{f:calc:{expression}}}"
    assert said in tuneprof.plan(text, exits=2)["error"]["message"]
