"""cpufreq under the drivers of real servers."""

import itertools

import pytest

from tests.command import moves, statuses
from tests.fakecpufreq import (
    CPU,
    OFFERED,
    POLICIES,
    PREFERENCE,
    PREFERENCES,
    AcpiCpufreq,
    AmdPstate,
    CppcWithoutBoost,
    IntelPstate,
)

PERFORMANCE = "[cpu]\ngovernor = performance"
THRIFTY = f"[cpu]\n{PREFERENCE} = power"
MIN_PERF = f"{CPU}/intel_pstate/min_perf_pct"
CPU_PROFILES = ["balanced", "powersave", "throughput-performance", "postgresql"]


@pytest.fixture(params=[IntelPstate, AmdPstate])
def driver(request):
    return request.param


def pair(host):
    """The governor and the preference, which every policy must share."""
    (found,) = {(host[f"{p}/scaling_governor"], host[f"{p}/{PREFERENCE}"]) for p in POLICIES}
    return found


def cpu_files(host):
    return {path: path.read_text() for path in host.path(CPU).rglob("*") if path.is_file()}


def test_a_higher_layers_governor_wins_and_the_preference_is_its_side_effect(
    tuneprof, host, kernel, driver
):
    driver(kernel)
    tuneprof("apply", "powersave")
    done = tuneprof("apply", "powersave", host.profile("fast", PERFORMANCE))
    assert set(moves(done)) == {"policy0:governor", "policy1:governor"}
    (effect,) = done["changes"][0]["side_effects"]
    assert (effect["before"], effect["after"]) == ("power", "performance")
    tuneprof("verify")
    tuneprof("rollback", "--transaction")
    assert pair(host) == ("powersave", "power")


@pytest.mark.parametrize("own", ["powersave", "performance"])
def test_a_higher_layers_preference_wins(tuneprof, host, kernel, driver, own):
    driver(kernel, own)
    tuneprof("apply", host.profile("fast", PERFORMANCE), host.profile("thrifty", THRIFTY))
    assert pair(host) == ("powersave", "power")
    tuneprof("verify")


@pytest.mark.parametrize("own", ["powersave", "performance"])
def test_a_pair_from_one_native_file_is_refused(tuneprof, kernel, driver, own):
    driver(kernel, own)
    said = tuneprof.apply(f"{THRIFTY}\ngovernor = performance", exits=2)["error"]["message"]
    assert ("p.conf:" in said, "refuses the energy preference power" in said) == (True, True)
    assert kernel.writes == []


def test_of_a_pair_from_one_tuned_file_the_governor_stands(tuneprof, host, kernel, driver):
    driver(kernel)
    host["/etc/tuned/both/tuned.conf"] = f"{PERFORMANCE}\n{PREFERENCE} = power"
    done = tuneprof("apply", "both")
    assert {each["status"] for each in done["skipped"]} == {"unsupported"}
    assert pair(host) == ("performance", "performance")
    tuneprof("verify")


def test_the_hosts_own_performance_governor_is_left_alone(tuneprof, host, kernel, driver):
    driver(kernel, "performance")
    tuneprof.apply(THRIFTY)
    assert (set(statuses(tuneprof("verify")).values()), kernel.writes) == ({"unsupported"}, [])


def test_a_preference_that_someone_elses_governor_took_is_drift(tuneprof, kernel, driver):
    driver(kernel)
    tuneprof.apply(THRIFTY)
    assert kernel.accepts(f"{POLICIES[0]}/scaling_governor", "performance")
    assert statuses(tuneprof("verify", exits=1))[f"policy0:{PREFERENCE}"] == "drift"
    assert "performance governor" in tuneprof.error("apply")


def test_preferences_are_judged_as_under_the_new_governor(tuneprof, host, kernel):
    AmdPstate(kernel, "performance")
    assert tuneprof.targets(f"{THRIFTY}\ngovernor = powersave")[f"policy0:{PREFERENCE}"] == "power"
    tuneprof("apply", "balanced")
    assert pair(host) == ("powersave", "balance_performance")
    tuneprof("verify")


@pytest.mark.parametrize(
    ("text", "assignment", "overridden"),
    [
        (THRIFTY, "policy*:governor=performance", ("performance", "performance")),
        (PERFORMANCE, f"policy*:{PREFERENCE}=power", ("powersave", "power")),
    ],
)
def test_an_override_beats_every_layer(
    tuneprof, host, kernel, driver, text, assignment, overridden
):
    driver(kernel)
    tuneprof.apply(text)
    layered = pair(host)
    tuneprof("set", assignment)
    assert pair(host) == overridden != layered
    tuneprof("verify")
    tuneprof("unset", assignment.partition("=")[0])
    assert pair(host) == layered
    tuneprof("verify")


def test_undoing_the_governor_brings_the_lower_layers_preference_back(
    tuneprof, host, kernel, driver
):
    driver(kernel)
    tuneprof("apply", host.profile("thrifty", THRIFTY))
    tuneprof("apply", "thrifty", host.profile("fast", PERFORMANCE))
    tuneprof("rollback", "policy*:governor")
    assert pair(host) == ("powersave", "power")
    tuneprof("verify")


def test_a_preference_that_is_dropped_waits_for_the_governor(tuneprof, host, kernel, driver):
    driver(kernel)
    eager = f"[cpu]\n{PREFERENCE} = performance"
    for text in (eager, f"{eager}\ngovernor = performance", PERFORMANCE, eager, PERFORMANCE):
        tuneprof.apply(text)
        assert pair(host)[1] == "performance"
    tuneprof("off")
    assert pair(host) == ("powersave", "balance_performance")


def test_boost_that_the_firmware_lacks_is_unsupported(tuneprof, host, kernel):
    CppcWithoutBoost(kernel)
    done = tuneprof.apply(f"{PERFORMANCE}\nboost = 1")
    assert {each["status"] for each in done["skipped"]} == {"unsupported"}
    assert host[f"{POLICIES[0]}/scaling_governor"] == "performance"
    tuneprof("verify")


def test_the_floor_that_no_turbo_lowers_is_its_side_effect(tuneprof, host, kernel):
    IntelPstate(kernel)
    host[MIN_PERF] = 90
    (change,) = tuneprof.apply("[cpu]\nboost = false")["changes"]
    assert [(each["before"], each["after"]) for each in change["side_effects"]] == [("90", "70")]
    tuneprof("off")
    assert host[MIN_PERF] == "90"
    tuneprof.apply("[cpu]\nmin_perf_pct = 100\nboost = false")
    assert [name for name, _ in kernel.writes[-2:]] == ["no_turbo", "min_perf_pct"]
    assert host[MIN_PERF] == "100"


@pytest.mark.parametrize("own", ["powersave", "performance"])
def test_built_in_profiles_layer_and_switch_in_any_order(tuneprof, host, kernel, driver, own):
    driver(kernel, own)
    untuned, endings = cpu_files(host), {}
    for first, second in itertools.permutations(CPU_PROFILES, 2):
        for stack in ((first,), (second,), (first, second)):
            tuneprof("apply", *stack)
            assert endings.setdefault(stack, cpu_files(host)) == cpu_files(host)
            tuneprof("verify")
    assert endings["balanced",] != endings["powersave",] != endings["throughput-performance",]
    tuneprof("off")
    assert cpu_files(host) == untuned


def boosts(host):
    """The host's switch, and each policy's."""
    return [host[f"{folder}/boost"] for folder in (f"{CPU}/cpufreq", *POLICIES)]


@pytest.mark.parametrize("own", ["0", "1"])
@pytest.mark.parametrize(
    "text",
    [
        "[cpu]\nboost = false\n[cpu.fast]\ncpus = 0\nboost = true",
        "[cpu]\nboost = 1\n[cpu.slow]\ncpus = 1\nboost = 0",
    ],
)
def test_the_hosts_boost_stays_on_for_a_policy_that_wants_it(tuneprof, host, kernel, own, text):
    AcpiCpufreq(kernel)
    assert kernel.accepts(f"{CPU}/cpufreq/boost", own)
    assert tuneprof.apply(text)["skipped"] == []
    assert boosts(host) == ["1", "1", "0"]
    assert set(statuses(tuneprof("verify")).values()) == {"ok"}
    assert tuneprof("apply")["changes"] == []
    tuneprof("off")
    assert boosts(host) == [own] * 3


def test_an_override_of_one_policy_turns_the_hosts_boost_on(tuneprof, host, kernel):
    AcpiCpufreq(kernel)
    tuneprof.apply("[cpu]\nboost = false")
    tuneprof("set", "policy0:boost=true")
    assert boosts(host) == ["1", "1", "0"]
    tuneprof("verify")
    tuneprof("unset", "policy0:boost")
    assert boosts(host) == ["0", "0", "0"]
    tuneprof("verify")


def test_an_override_of_the_hosts_boost_is_not_reported_as_boosting(tuneprof, host, kernel):
    AcpiCpufreq(kernel)
    tuneprof.apply("[cpu]\ncpus = 0\nboost = true")
    tuneprof("set", "cpu:boost=false")
    assert boosts(host) == ["0", "0", "0"]
    assert statuses(tuneprof("verify")) == {"cpu:boost": "ok", "policy0:boost": "unsupported"}


@pytest.mark.parametrize(
    ("slow", "no_turbo", "unsupported"), [("1-7", "0", ["policy1:boost"]), ("0-7", "1", [])]
)
def test_a_single_switch_stays_on_while_any_cpu_wants_it(
    tuneprof, host, kernel, slow, no_turbo, unsupported
):
    IntelPstate(kernel)
    tuneprof.apply(f"[cpu]\nboost = true\n[cpu.slow]\ncpus = {slow}\nboost = false")
    assert host[f"{CPU}/intel_pstate/no_turbo"] == no_turbo
    verified = statuses(tuneprof("verify"))
    assert [name for name, status in verified.items() if status != "ok"] == unsupported


def test_a_cpu_that_a_single_switch_keeps_boosting_is_named(tuneprof, kernel):
    IntelPstate(kernel)
    tuneprof.apply("[cpu]\nboost = false\n[cpu.fast]\ncpus = 0\nboost = true")
    assert statuses(tuneprof("verify")) == {"cpu:no_turbo": "ok", "policy1:boost": "unsupported"}


@pytest.mark.parametrize(
    ("driver", "release", "offered", "flags", "chosen"),
    [
        (AmdPstate, "6.12.0", PREFERENCES, "", "power"),
        (AmdPstate, "7.1.0", f"{PREFERENCES} custom", "", "128"),
        (AmdPstate, "6.12.0", f"{PREFERENCES} custom", "", "128"),
        (IntelPstate, "6.12.0", PREFERENCES, "hwp hwp_epp", "128"),
        (IntelPstate, "6.12.0", PREFERENCES, "hwp hwp_notify", "power"),
    ],
)
def test_a_numeric_preference_is_chosen_only_where_the_driver_takes_one(
    tuneprof, host, kernel, driver, release, offered, flags, chosen
):
    driver(kernel)
    host.facts["uname"][2] = release
    host.save_facts()
    host["/proc/cpuinfo"] = f"flags\t\t: fpu {flags}"
    host[f"{POLICIES[0]}/{OFFERED}"] = offered
    targets = tuneprof.targets(f"[cpu]\ncpus = 0\n{PREFERENCE} = custom|256|128|power")
    assert targets == {f"policy0:{PREFERENCE}": chosen}
