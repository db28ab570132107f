"""script, scheduler, net, service, systemd and irqbalance."""

import pytest

from tests.command import statuses

SCRIPT = "/etc/tuneprof/profiles/s.sh"


def script(guest, body):
    guest.put(SCRIPT, "#!/bin/sh\n" + body)
    guest.sh(f"chmod 755 {SCRIPT}")


def test_a_script_starts_verifies_and_stops(guest):
    guest.afterwards("rm -f /tmp/calls /tmp/bad")
    script(guest, 'echo "$* $TUNED_x" >> /tmp/calls; test "$1" != verify -o ! -e /tmp/bad')
    text = "[variables]\nx = $(a) b\n[script]\nscript = s.sh"
    guest.tuneprof("plan", guest.profile("p", text))
    guest.apply(text)
    guest.tuneprof("apply")
    guest.sh("touch /tmp/bad")
    assert statuses(guest.tuneprof("verify", exits=1)) == {SCRIPT: "drift"}
    assert "its check fails" in guest.tuneprof("repair", exits=4)["error"]["message"]
    guest.tuneprof("off")
    calls = guest.sh("cat /tmp/calls").splitlines()
    assert [call for call in calls if call != "verify $(a) b"] == [
        f"{verb} $(a) b" for verb in ("start", "stop full_rollback") * 2
    ]
    assert "its check fails" in guest.apply(text, exits=3)["error"]["message"]
    guest.sh("rm /tmp/bad")
    guest.apply(text)
    guest.sh(f"echo 'exit 9' >> {SCRIPT}")
    assert "exited with 9" in guest.tuneprof("off", exits=4)["error"]["message"]
    assert "given up on" in guest.tuneprof("off")["changes"][0]["note"]
    guest.sh(f"chmod o+w {SCRIPT}")
    assert "others can write" in guest.apply(text, exits=2)["error"]["message"]


@pytest.mark.exhaustive
def test_a_hung_script_is_killed_and_the_rest_put_back(guest):
    script(guest, 'test "$1" = stop || sleep 999')
    failed = guest.apply("[sysctl]\nvm.swappiness = 1\n[script]\nscript = s.sh", exits=3)
    assert "no answer in 60 s" in failed["error"]["message"]
    assert (guest["vm.swappiness"], guest.sh("pgrep -fx 'sleep 999'", exits=1)) == ("60", "")


def on_cpu_3(guest):
    """The threads that may run there, apart from the kernel's own for that CPU."""
    awk = "awk '/^Name/ {n=$2} /^Cpus_allowed_list/ && /3$/ {print n, $2}'"
    rows = guest.sh(f"cat /proc/[0-9]*/task/*/status 2>/dev/null | {awk}").splitlines()
    return {row.split()[0] for row in rows}


def test_isolating_a_cpu_moves_threads_and_interrupts_off_it(guest):
    guest.afterwards("systemctl stop pinned later")
    guest.sh("systemd-run -q -u pinned taskset -c 3 tail -f /dev/null")
    assert {"systemd", "tail", "kcompactd1"} <= on_cpu_3(guest)
    guest.apply("[scheduler]\nisolated_cores = 3\nsched_migration_cost_ns = 5ms")
    left = on_cpu_3(guest)
    assert all(name.startswith(("kworker/", "sugov:")) or name.endswith("/3") for name in left), (
        left
    )
    assert left.isdisjoint(("systemd", "tail", "kcompactd1", "multipathd", "bash"))
    assert set(guest.nic_affinities().values()) == {"0-2"}
    assert guest["/sys/kernel/debug/sched/migration_cost_ns"] == "5000000"
    guest.sh("systemd-run -q -u later sleep 999")
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert {"systemd", "kcompactd1", "multipathd", "sleep", "bash"} <= on_cpu_3(guest)
    assert guest.sh("taskset -cp $(pgrep -x tail)").endswith(": 3")


def test_ethtool_settings(guest):
    """The guest's NIC has offloads and an MTU, and nothing else that can change."""
    report = f"ethtool -k {guest.nic}"
    before = guest.sh(report)
    done = guest.apply(
        "[net]\nfeatures = gro off, sg off\nmtu = 1400\ntxqueuelen = 77\npause = rx on"
    )
    assert "generic-receive-offload: off" in guest.sh(report)
    assert guest[f"/sys/class/net/{guest.nic}/{{mtu,tx_queue_len}}"] == "1400 77"
    assert f"{guest.nic}:pause.rx" in [each["name"] for each in done["skipped"]]
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert guest.sh(report) == before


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
    ).split() == ["enabled", "extra.txt", "zz-tuneprof-cpus.conf"]
    assert "BANNED_CPULIST=2-3" in guest.sh("tr '\\0' ' ' < /proc/$(pgrep -x irqbalance)/environ")
    guest.afterwards("taskset -pc 0-3 1")
    assert guest.sh("systemctl daemon-reload; taskset -pc 1").endswith(": 0-2")
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert guest.sh(
        "systemctl is-enabled irqbalance; systemctl is-active irqbalance", exits=3
    ).split() == ["disabled", "inactive"]
    guest.sh("for f in /proc/irq/*/smp_affinity_list; do echo 0-3 > $f; done", exits=None)
    guest.baseline = None  # irqbalance has moved interrupts meanwhile
