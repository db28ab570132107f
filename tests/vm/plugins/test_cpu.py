"""cpufreq, through the lab driver; SMT; and the clock source."""

import pytest

from tests.command import statuses
from tests.fakecpufreq import CPU
from tests.fakesysfs import CLOCKS, WORKQUEUES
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


def test_the_clock_source_and_a_mode_with_no_driver(guest):
    current = f"{CLOCKS}/current_clocksource"
    applied = guest.apply("[cpu]\nclocksource = nonesuch|acpi_pm\npstate_mode = passive")
    assert guest[current] == "acpi_pm"
    assert [(each["name"], each["status"]) for each in applied["skipped"]] == [
        ("cpu:pstate_mode", "unsupported")
    ]
    guest.tuneprof("off")
    assert guest[current] == guest[f"{CLOCKS}/available_clocksource"].split()[0] != "acpi_pm"


def test_a_change_of_mode_makes_new_policies_and_off_gives_the_old_ones_back(guest):
    reload = "modprobe -r labfreq && modprobe labfreq"
    guest.afterwards(reload)
    guest.sh(f"{reload} modes=1")
    guest[f"{POLICY}0/scaling_governor"] = "performance"
    guest[f"{POLICY}2/scaling_max_freq"] = 2000000
    files = f"{CPU}/amd_pstate/status {POLICY}[02]/scaling_{{driver,governor,max_freq}}"
    before = guest[files]
    assert before.startswith("active amd-pstate-epp amd-pstate-epp performance powersave")
    guest.apply("[cpu]\npstate_mode = disable", exits=2)
    # The core offers this governor only once the driver has registered anew.
    guest.apply("[cpu]\ngovernor = ondemand\npstate_mode = passive")
    assert guest[files].startswith("passive amd-pstate amd-pstate ondemand ondemand")
    guest.tuneprof("off")
    assert guest[files] == before


def test_smt_leaves_interrupts_and_stopped_cpus_as_they_were(guest):
    guest.preset(f"{CPU}/cpu3/online", 0)
    # The first loses its CPU, and virtio_net spreads the others whenever a CPU comes or goes.
    for number, cpu in zip(guest.nic_affinities(), (1, 2, 0)):
        guest.preset(f"/proc/irq/{number}/smp_affinity_list", cpu)
    guest.apply("[cpu]\nsmt = off\ngovernor = performance\npm_qos_resume_latency_us = 20")
    assert guest[f"{CPU}/online {POLICY}[02]/scaling_governor"] == "0,2 performance performance"
    guest.tuneprof("rollback", "cpu:smt")
    assert (guest[f"{CPU}/online"], *guest.nic_affinities().values()) == ("0-2", "1", "2", "0")
    assert guest[f"{CPU}/cpu1/power/pm_qos_resume_latency_us"] == "20"


@pytest.mark.exhaustive
def test_an_interrupt_and_the_workqueues_go_to_their_cpu_when_smt_brings_it(guest):
    guest.tuneprof("set", "cpu:smt=off")
    guest.apply(f"[irq]\nof = net:{guest.nic}\naffinity = 3\n[scheduler]\nworkqueue_cpus = 1")
    assert guest[WORKQUEUES] == "f"
    guest.tuneprof("unset", "cpu:smt")
    assert (set(guest.nic_affinities().values()), guest[WORKQUEUES]) == ({"3"}, "2")
    assert "workqueues" in guest.tuneprof("set", "cpu:smt=off", exits=2)["error"]["message"]
    guest.tuneprof("set", "cpu:smt=off", "--force")
    assert guest[f"{CPU}/online"] == "0,2"
