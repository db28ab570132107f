"""cpufreq, through the lab driver."""

from tests.command import statuses
from tests.vm.hardware import POLICY


def test_governors_tunables_and_frequencies(guest):
    guest.preset("/sys/devices/system/cpu/cpufreq/schedutil/rate_limit_us", 4321)
    applied = guest.apply("""
        [cpu]
        sampling_down_factor = 10
        ondemand.up_threshold = 70
        governor = ondemand
        [cpu.fast]
        cpus = 3
        min_freq = 2.5GHz
        pm_qos_resume_latency_us = 20
    """)
    tunables = "/sys/devices/system/cpu/cpufreq/ondemand"
    assert (guest[f"{tunables}/sampling_down_factor"], guest[f"{tunables}/up_threshold"]) == (
        "10",
        "70",
    )
    assert guest[f"{POLICY}[02]/scaling_min_freq"] == "1000000 3000000"
    assert guest["/sys/devices/system/cpu/cpu[23]/power/pm_qos_resume_latency_us"] == "0 20"
    assert [each["asked"] for each in applied["changes"] if each["asked"]] == ["2500000"]
    guest.tuneprof("verify")
    guest.tuneprof("set", "cpu2:max_freq=2GHz", exits=2)
    guest.tuneprof("rollback", "policy2:min_freq")
    guest.tuneprof("off")
    assert guest["/sys/devices/system/cpu/cpufreq/schedutil/rate_limit_us"] == "4321"


def test_the_minimum_frequency_reads_as_clamped_by_the_maximum(guest):
    guest.preset(f"{POLICY}0/scaling_min_freq", 2000000)
    guest.apply("[cpu]\ncpus = node0\nmax_freq = 1GHz")
    assert guest[f"{POLICY}0/scaling_m??_freq"] == "1000000 1000000"
    guest.tuneprof("off")
    assert guest[f"{POLICY}0/scaling_m??_freq"] == "3000000 2000000"


def test_an_offline_policy_keeps_its_way_back(guest):
    guest.apply("[cpu]\ngovernor = performance")
    guest.sh("chcpu -d 2,3")
    try:
        assert statuses(guest.tuneprof("verify"))["policy2:governor"] == "unsupported"
        assert [each["name"] for each in guest.tuneprof("off", exits=4)["skipped"]] == [
            "policy2:governor"
        ]
    finally:
        guest.sh("chcpu -e 2,3; udevadm settle")
    assert guest[f"{POLICY}[02]/scaling_governor"] == "schedutil performance"
    guest.tuneprof("off")
    assert guest[f"{POLICY}2/scaling_governor"] == "schedutil"
    guest.baseline = None  # going offline moves interrupts
