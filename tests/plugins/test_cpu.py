"""The guest has no Intel hardware, so these use the files that the kernel documents for it."""

import pytest

from tests.command import statuses

CPU = "/sys/devices/system/cpu"


@pytest.fixture
def intel(host):
    host.numa()
    for name, value in {
        "no_turbo": 0,
        "min_perf_pct": 20,
        "max_perf_pct": 50,
        "hwp_dynamic_boost": 0,
    }.items():
        host[f"{CPU}/intel_pstate/{name}"] = value
    for cpu in range(8):
        for name, value in {
            "scaling_driver": "intel_pstate",
            "scaling_governor": "powersave",
            "scaling_available_governors": "performance powersave",
            "energy_performance_preference": "balance_performance",
            "energy_performance_available_preferences": "performance balance_performance power",
        }.items():
            host[f"{CPU}/cpufreq/policy{cpu}/{name}"] = value
        host.link(f"{CPU}/cpu{cpu}/cpufreq", f"{CPU}/cpufreq/policy{cpu}")
        host[f"{CPU}/cpu{cpu}/power/energy_perf_bias"] = 6
        host[f"{CPU}/cpu{cpu}/power/pm_qos_resume_latency_us"] = 0
        for state, (name, latency) in enumerate([("POLL", 0), ("C1", 2)]):
            host[f"{CPU}/cpu{cpu}/cpuidle/state{state}/name"] = name
            host[f"{CPU}/cpu{cpu}/cpuidle/state{state}/latency"] = latency


def test_a_host_without_cpufreq(tuneprof):
    tuneprof.apply("[cpu]\ngovernor = performance\nboost = 1\nmin_perf_pct = 100")
    assert set(statuses(tuneprof("verify")).values()) == {"unsupported"}


@pytest.mark.parametrize(
    ("lines", "targets"),
    [
        ("cpus = node1,^5-7\ngovernor = ondemand|performance", {"policy4:governor": "performance"}),
        (
            "devices = cpu[12] !cpu2\nenergy_perf_bias = powersave|power",
            {"cpu1:energy_perf_bias": "15"},
        ),
        (
            "boost = false\nhwp_dynamic_boost = 1",
            {"cpu:no_turbo": "1", "cpu:hwp_dynamic_boost": "1"},
        ),
        (
            "cpus = 0\npm_qos_resume_latency_us = cstate.name:C6|cstate.name:C1",
            {"cpu0:pm_qos_resume_latency_us": "2"},
        ),
        (
            "cpus = 0\npm_qos_resume_latency_us = cstate.id:0",
            {"cpu0:pm_qos_resume_latency_us": "n/a"},
        ),
        (
            "cpus = 0\npm_qos_resume_latency_us = cstate.id_no_zero:0|1ms",
            {"cpu0:pm_qos_resume_latency_us": "1000"},
        ),
    ],
)
def test_options(tuneprof, intel, lines, targets):
    assert tuneprof.targets(f"[cpu]\n{lines}") == targets


def test_sysfs_reaches_the_same_knob(tuneprof, intel):
    text = "[cpu]\ncpus = 0\ngovernor = performance\n"
    text += f"[sysfs]\n{CPU}/cpu0/cpufreq/scaling_governor = powersave"
    assert tuneprof.targets(text) == {}


def test_a_floor_above_its_ceiling_is_reported_by_lint(tuneprof, host, intel):
    for ceiling, codes in ((90, []), (50, ["floor-above-ceiling"])):
        host.profile("p", f"[cpu]\nmin_perf_pct = 90\nmax_perf_pct = {ceiling}")
        assert [each["code"] for each in tuneprof("lint", "p")["findings"]] == codes


def test_an_option_without_its_device_is_suggested_for_all_of_them(tuneprof, intel):
    printed = tuneprof.text("set", "governor=performance", exits=2)
    assert "did you mean '*:governor'?" in printed.err
    assert len(tuneprof("set", "*:governor=performance")["changes"]) > 1


def test_a_ceiling_rises_before_its_floor_and_falls_after_it(tuneprof, intel, kernel):
    tuneprof.apply("[cpu]\nmin_perf_pct = 80\nmax_perf_pct = 100")
    tuneprof("off")
    assert [name[:3] for name, _ in kernel.writes] == ["max", "min", "min", "max"]


@pytest.mark.parametrize("preference", ["power", "balance_performance"])
def test_the_performance_governor_refuses_other_preferences(tuneprof, intel, preference):
    text = f"[cpu]\nenergy_performance_preference = {preference}\ngovernor = performance"
    assert "refuses the energy preference" in tuneprof.plan(text, exits=2)["error"]["message"]


def test_the_governor_is_written_before_the_preference(tuneprof, host, intel, kernel):
    host[f"{CPU}/cpufreq/policy0/scaling_governor"] = "performance"
    tuneprof.apply("[cpu]\ncpus = 0\nenergy_performance_preference = power\ngovernor = powersave")
    assert [value for _, value in kernel.writes] == ["powersave", "power"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("governor = perfomance", "performance?"),
        ("cpus = node5", "no node5"),
        ("cpus = 99", "no CPU 99"),
    ],
)
def test_mistakes(tuneprof, intel, line, said):
    assert said in tuneprof.plan(f"[cpu]\n{line}", exits=2)["error"]["message"]


def test_force_latency_is_pending_without_the_daemon(tuneprof):
    tuneprof.apply("[cpu]\nforce_latency = cstate.name:C1|5")
    (setting,) = tuneprof("verify", exits=1)["settings"]
    assert (setting["status"], setting["wanted"]) == ("pending", "5")
