"""In TuneD's place."""

import re

import pytest

from tests.vm.guest_host import NOBODY, differences

BUS = "com.redhat.tuned /Tuned com.redhat.tuned.control"


def own_profiles(guest):
    """Their folder moved in TuneD 2.23."""
    return guest.sh("ls -d /etc/tuned/profiles 2>/dev/null || echo /etc/tuned")


@pytest.mark.every_suite
def test_migrate_serves_tuneds_own_client_and_hands_back(tuned):
    guest = tuned
    guest.put(
        f"{own_profiles(guest)}/pg/tuned.conf",
        "[main]\nsummary=Orders\ninclude=virtual-guest\n[sysctl]\nvm.swappiness=3",
    )
    guest.afterwards("tuneprof migrate --undo")
    guest.sh("tuned-adm profile pg")
    under_tuned = guest.state()
    # TuneD passes over an NVMe namespace that has several paths, and 2.15 over every one.
    missed = set(guest.sh("grep -Lx 4096 /sys/block/nvme*/queue/read_ahead_kb", None).split())
    announced = [each["name"] for each in guest.tuneprof("migrate")["changes"]]
    assert sorted(announced) == sorted(f"{path.split('/')[3]}:readahead" for path in missed)
    assert "TuneD is tuning" in guest.tuneprof("apply", "jvm", exits=2)["error"]["message"]
    guest.tuneprof("migrate", "--yes")
    ours = "/etc/systemd/system/irqbalance.service.d/50-tuneprof.conf"
    assert set(differences(under_tuned, guest.state())) == {ours, *missed}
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


@pytest.mark.exhaustive
@pytest.mark.every_suite
def test_a_post_loaded_profile_and_a_tuned_that_keeps_its_values_on_exit(tuned):
    guest = tuned
    guest.put(f"{own_profiles(guest)}/pg/tuned.conf", "[sysctl]\nvm.swappiness=3")
    guest.put(f"{own_profiles(guest)}/post/tuned.conf", "[sysctl]\nvm.vfs_cache_pressure=50")
    guest.afterwards("tuneprof migrate --undo")
    guest.sh("""
        sed -i '/^rollback/d; $a rollback = not_on_exit' /etc/tuned/tuned-main.conf
        echo post > /etc/tuned/post_loaded_profile; systemctl restart tuned; tuned-adm profile pg
    """)
    assert (guest["vm.swappiness"], guest["vm.vfs_cache_pressure"]) == ("3", "50")
    guest.tuneprof("migrate", "--yes")
    guest.sh("/usr/sbin/tuned-adm --timeout 90 profile virtual-guest")
    assert guest.sh(f"busctl call {BUS} start") == "b true"
    guest["vm.swappiness"] = 9
    guest.sh("/usr/sbin/tuned-adm verify -i", exits=1)
    assert "ERROR    tuned.plugins" in guest.sh("tail -1 /var/log/tuned/tuned.log")
    guest["vm.swappiness"] = 30
    guest.sh("echo 1 > /run/tuned/saved; systemctl stop tuned")
    guest.sh(f"busctl call {BUS} active_profile", exits=1)
    guest.sh("systemctl start tuned; rm /run/tuned/saved")
    guest.sh("tuned-adm off")
    assert (guest["vm.swappiness"], guest["vm.vfs_cache_pressure"]) == ("60", "100")


@pytest.mark.exhaustive
def test_undo_leaves_a_config_that_was_rewritten_by_hand(tuned):
    guest, config = tuned, "/etc/tuneprof/tuneprof.conf"
    guest.put(f"{own_profiles(guest)}/pg/tuned.conf", "[sysctl]\nvm.swappiness=3")
    guest.afterwards("tuneprof migrate --undo")
    guest.sh("tuned-adm profile pg")
    guest.tuneprof("migrate", "--yes")
    guest.put(config, "# mine\ndrift_interval = 1min\nsysctl_d = wins")
    guest.tuneprof("migrate", "--undo")
    assert guest.sh(f"cat {config}") == "# mine\ndrift_interval = 1min"
    guest.wait_for(lambda: guest["vm.swappiness"] == "3")
    guest.sh("tuned-adm off")


@pytest.mark.exhaustive
def test_a_sysctl_file_that_beats_the_profile_is_listed_as_an_override(tuned):
    guest = tuned
    guest.afterwards("tuneprof migrate --undo")
    guest.sh("tuned-adm profile throughput-performance")
    guest.tuneprof("migrate", "--yes")
    digest = guest.tuneprof("verify", "--fail-on", "overrides")["digest"]
    guest.put("/etc/sysctl.d/99-site.conf", "vm.swappiness = 99")
    guest.sh("sysctl -qp /etc/sysctl.d/99-site.conf")
    assert guest.tuneprof("verify", "--fail-on", "overrides", exits=1)["digest"] != digest
    assert "99-site.conf" in guest.sh("tuneprof status")
    guest.sh("rm /etc/sysctl.d/99-site.conf")
    guest.tuneprof("repair", "--force")
