"""Services, and what systemd and irqbalance are told."""

import pytest


@pytest.mark.exhaustive
def test_services_and_what_systemd_and_irqbalance_are_told(guest):
    guest.put("/etc/tuneprof/profiles/extra.txt", "[Service]\nNice=3")
    guest.apply("""
        [service]
        service.irqbalance = start, enable, file:extra.txt
        [irqbalance]
        banned_cpus = 2-3
        [systemd]
        cpu_affinity = 0-2
    """)
    assert guest.sh(
        "systemctl is-enabled irqbalance; ls /etc/systemd/system/irqbalance.service.d"
    ).split() == ["enabled", "extra.txt.conf", "zz-tuneprof-cpus.conf"]
    assert guest.sh("systemctl show -P Nice irqbalance") == "3"
    assert "BANNED_CPULIST=2-3" in guest.sh("tr '\\0' ' ' < /proc/$(pgrep -x irqbalance)/environ")
    guest.afterwards("taskset -pc 0-3 1")
    assert guest.sh("systemctl daemon-reload; taskset -pc 1").endswith(": 0-2")
    # The services that were running keep their CPUs until the next boot.
    settings = guest.tuneprof("verify", exits=1)["settings"]
    amiss = [(each["name"], each["status"]) for each in settings if each["status"] != "ok"]
    assert amiss == [("systemd:cpu_affinity", "pending")]
    guest.tuneprof("off")
    assert guest.sh(
        "systemctl is-enabled irqbalance; systemctl is-active irqbalance", exits=3
    ).split() == ["disabled", "inactive"]
    guest.sh("for f in /proc/irq/*/smp_affinity_list; do echo 0-3 > $f; done", exits=None)
    guest.baseline = None  # irqbalance has moved interrupts meanwhile
