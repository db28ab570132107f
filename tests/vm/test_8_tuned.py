"""Beside Debian's TuneD, and in its place."""

import os
import re
import shutil

import pytest

from tests.vm.guest_host import NOBODY, differences

BUS = "com.redhat.tuned /Tuned com.redhat.tuned.control"
# TuneD does not restore the governor of CPUs that share a policy.
RESET = "echo schedutil | tee /sys/devices/system/cpu/cpufreq/policy*/scaling_governor"
# What may differ between the two. Each is a row of the table in docs/migrating.md.
DELIBERATE = [
    r"/sys/kernel/debug/sched/.*_ns",
    r"/sys/devices/system/node/node./hugepages/.*",  # but not the total, vm.nr_hugepages
    r"/etc/modprobe\.d/(tuned|zz-tuneprof)\.conf",
    r"/etc/default/grub(\.d/zz-tuneprof\.cfg)?",
    r"/etc/systemd/system\.conf\.d/.*",
    r"/etc/systemd/system/irqbalance\.service\.d/.*",
]


@pytest.fixture
def tuned(guest):
    """Runs, with no profile."""
    guest.sh("cp -a /etc/tuned /tmp/etc-tuned")
    guest.afterwards(
        f"systemctl disable -q --now tuned; {RESET}; rm -r /etc/tuned; mv /tmp/etc-tuned /etc/tuned"
    )
    guest.sh("""
        sed -i 's/^dynamic_tuning.*/dynamic_tuning = 0/' /etc/tuned/tuned-main.conf
        echo manual > /etc/tuned/profile_mode; : > /etc/tuned/active_profile
        systemctl enable -q --now tuned
    """)
    return guest


def every_profile(guest):
    """Debian's, and those in the folder $TUNED_PROFILES."""
    if more := os.environ.get("TUNED_PROFILES"):
        shutil.copytree(more, guest.machine.io / "more", dirs_exist_ok=True)
        guest.sh("cp -r /io/more/* /etc/tuned; chmod -R go-w /etc/tuned")
    names = re.findall(
        r"([^/\s]+)/tuned.conf",
        guest.sh("ls /usr/lib/tuned/*/tuned.conf /etc/tuned/*/tuned.conf", None),
    )
    return [name for name in names if re.search(os.environ.get("TUNED_ONLY", ""), name)]


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "choose",
    [
        pytest.param(lambda guest: ["throughput-performance", "network-latency"], id="some"),
        pytest.param(every_profile, id="all"),
    ],
)
def test_a_profile_gives_the_same_kernel_as_under_tuned(tuned, choose):
    guest = tuned
    guest.put(
        "/etc/tuneprof/tuneprof.conf", "profile_dirs = /etc/tuned, /usr/lib/tuned\nsysctl_d = wins"
    )
    guest.sh("mkdir -p /var/lib/tuned")  # its scripts need this, and Debian's package lacks it
    guest.sh("modprobe -a cpufreq_ondemand cpufreq_conservative cpufreq_powersave")
    guest.sh(
        "printf 'isolated_cores=3\\nno_balance_cores=3\\n' | tee -a /etc/tuned/*-variables.conf"
    )
    unexplained, start = {}, guest.state()
    for name in choose(guest):
        code, said = guest.machine.ask(f"tuned-adm profile {name}")
        theirs = guest.state() if code == 0 else None
        guest.sh(f"tuned-adm off; {RESET}")
        if left := differences(start, start := guest.state() if code == 0 else start):
            print(name, "TuneD left behind:", left)
        applied = guest.tuneprof("apply", name, "--keep-going", exits=None)
        print(
            name,
            "exits",
            code,
            "and",
            applied["exit_code"],
            applied.get("error", {}).get("message", ""),
            flush=True,
        )
        if applied["exit_code"] == 2:
            assert re.search("there is no profile|No such file", applied["error"]["message"])
            continue
        found = differences(theirs, guest.state()) if theirs else {"TuneD": said}
        found = {k: v for k, v in found.items() if not any(re.fullmatch(p, k) for p in DELIBERATE)}
        if any(each["name"] == "scheduler:isolated_cores" for each in applied["changes"]):
            guest.sh("grep 'failed to initialize plugin scheduler' /var/log/tuned/tuned.log")
            found = {k: v for k, v in found.items() if not k.startswith("/proc/irq/")}
        guest.tuneprof("off", exits=None)
        if applied["exit_code"]:
            found["failed"] = applied["error"]["message"]
        if found:
            unexplained[name] = found
            print(name, "differs:", found, flush=True)
    guest.baseline = None  # TuneD's `off` leaves some things behind
    assert unexplained == {}


def test_migrate_serves_tuneds_own_client_and_hands_back(tuned):
    guest = tuned
    guest.put(
        "/etc/tuned/pg/tuned.conf",
        "[main]\nsummary=Orders\ninclude=virtual-guest\n[sysctl]\nvm.swappiness=3",
    )
    guest.afterwards("rmdir /etc/tuned/pg; tuneprof migrate --undo")
    guest.sh("tuned-adm profile pg")
    under_tuned = guest.state()
    assert guest.tuneprof("migrate")["changes"] == []
    assert "TuneD is tuning" in guest.tuneprof("apply", "jvm", exits=2)["error"]["message"]
    guest.tuneprof("migrate", "--yes")
    ours = "/etc/systemd/system/irqbalance.service.d/50-tuneprof.conf"
    assert set(differences(under_tuned, guest.state())) == {ours}
    assert guest.sh("pgrep -x tuned; systemctl is-active tuned tuneprof").split() == ["active"] * 2

    adm = "/usr/sbin/tuned-adm"
    listing = guest.sh(f"{adm} list")
    assert re.search(r"^- pg +- Orders$", listing, re.M)
    assert listing.endswith("Current active profile: pg")
    guest.sh(f"{adm} profile throughput-performance")
    assert guest["vm.swappiness"] == "10"
    assert "succeeded" in guest.sh(f"{adm} verify")
    guest["vm.swappiness"] = 11
    assert "failed" in guest.sh(f"{adm} verify", exits=1)
    assert "drift: vm.swappiness" in guest.sh("tuned-adm verify", exits=1)
    guest["vm.swappiness"] = 10
    assert "doesn't exist" in guest.sh(f"{adm} profile nosuch", exits=1)
    assert "Unauthorized" in guest.sh(f"{NOBODY} busctl call {BUS} switch_profile s pg")
    assert "false" in guest.sh(f"busctl call {BUS} instance_destroy s disk")
    for call, answer in {
        "profile_mode": '(ss) "manual" ""',
        "profile_info s pg": '(bsss) true "pg" "Orders" ""',
        "get_instances s disk": '(bsa(ss)) true "OK" 1 "disk" "disk"',
        "get_all_plugins": '"readahead" "None"',
    }.items():
        assert answer in guest.sh(f"{NOBODY} busctl call {BUS} {call}")
    guest.sh(f"{adm} off")
    assert guest["vm.swappiness"] == "60"

    guest.afterwards("test -e /usr/lib/tuned || mv /usr/lib/tuned.gone /usr/lib/tuned")
    guest.sh("mv /usr/lib/tuned /usr/lib/tuned.gone")
    guest.sh("echo virtual-guest > /etc/tuned/active_profile; systemctl restart tuned")
    assert guest["vm.swappiness"] == "30"
    guest.sh("echo pg > /etc/tuned/active_profile; kill -HUP $(cat /run/tuned/tuned.pid)")
    guest.wait_for(lambda: guest["vm.swappiness"] == "3")
    guest.sh("mv /usr/lib/tuned.gone /usr/lib/tuned")

    guest.tuneprof("migrate", "--undo")
    guest.wait_for(
        lambda: (
            guest["vm.swappiness"] == "3"
            and guest.sh("tuned-adm verify -i", None).count("succeeded")
        )
    )
    assert differences(under_tuned, guest.state()) == {}
    assert guest.sh("pgrep -cx tuned; systemctl is-enabled tuned").split() == ["1", "enabled"]
    guest.sh("tuned-adm off")
