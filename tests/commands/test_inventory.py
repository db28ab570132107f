import pytest

from tests.fakehost import THP

LAYERS = """
[sysctl]
vm.swappiness = 1
net.core.somaxconn = >4096
[vm]
transparent_hugepages = never
[disk]
devices = sda
readahead = 64
[limits]
users = oracle
hard_nofile = 65536
"""


def script(host, path, text):
    host[path] = "#!/bin/sh\n" + text
    host.path(path).chmod(0o755)


def enable(host, unit):
    host[f"/etc/systemd/system/multi-user.target.wants/{unit}.service"] = ""


@pytest.fixture
def found(tuneprof):
    tuneprof.apply(LAYERS)

    def items():
        keys = ("relation", "name", "at_boot", "on_hotplug")
        return {
            e["source"]: tuple(filter(None, map(e.get, keys)))
            for e in tuneprof("inventory")["items"]
        }

    return items


def test_each_kind_is_listed_with_its_line_and_with_who_wins(host, found):
    host["/etc/sysctl.d/10-a.conf"] = "vm.swappiness = 5\nnet.core.somaxconn = 8192"
    host["/etc/sysctl.d/20-b.conf"] = "# note\nvm.swappiness = 30\nvm.dirty_ratio = 5"
    host["/etc/udev/rules.d/60-ra.rules"] = (
        'ACTION=="add", SUBSYSTEM=="block", KERNEL=="sd*", ATTR{queue/read_ahead_kb}="4096"'
    )
    host["/etc/tmpfiles.d/thp.conf"] = f"d /run/x\nw {THP}/enabled - - - - madvise"
    host["/etc/sysfs.conf"] = "block/sda/queue/nr_requests = 128"
    script(host, "/etc/rc.local", "echo 10 > /proc/sys/vm/swappiness\nethtool -G eth0 rx 4096")
    host["/etc/cron.d/x"] = "*/5 * * * * root /opt/tune.sh >/dev/null 2>&1"
    script(host, "/opt/tune.sh", "/sbin/blockdev --setra 128 /dev/sda")
    host["/etc/systemd/system/thp.service"] = (
        f"[Service]\nExecStart=/bin/sh -c 'echo always | tee {THP}/enabled > /dev/null'"
    )
    host["/etc/security/limits.d/90-o.conf"] = "oracle hard nofile 1024"
    host["/etc/modprobe.d/n.conf"] = "options nvme poll_queues=4"
    host["/sys/module/nvme/refcnt"] = 1
    host["/proc/cmdline"] = "ro quiet transparent_hugepage=madvise"
    host["/etc/default/grub"] = 'GRUB_TIMEOUT=5\nGRUB_CMDLINE_LINUX="transparent_hugepage=madvise"'
    host["/etc/default/irqbalance"] = "IRQBALANCE_BANNED_CPULIST=2-3"
    host["/etc/sysconfig/saptune"] = 'NOTE_APPLY_ORDER="941735"'
    host["/var/lib/saptune/working/notes/941735"] = "[sysctl]\nvm.swappiness=10\nkernel.shmall=5"
    host["/etc/saptune/override/941735"] = "[sysctl]\nkernel.shmall="
    host.profile("db", "[sysctl]\nvm.swappiness = 1", tuned=True)
    host["/etc/tuned/active_profile"] = "db"
    for unit in ("thp", "cron", "sysfsutils", "irqbalance", "saptune", "tuned"):
        enable(host, unit)
    thp = "transparent_hugepages"
    assert found() == {
        "/etc/sysctl.d/10-a.conf:1": ("inactive", "vm.swappiness"),
        "/etc/sysctl.d/10-a.conf:2": ("agrees", "net.core.somaxconn"),
        "/etc/sysctl.d/20-b.conf:2": ("fights", "vm.swappiness", "tuneprof"),
        "/etc/sysctl.d/20-b.conf:3": ("unmanaged", "vm.dirty_ratio"),
        "/etc/udev/rules.d/60-ra.rules:1": ("fights", "sda:readahead", "either", "tuneprof"),
        "/etc/tmpfiles.d/thp.conf:2": ("fights", thp, "tuneprof"),
        "/etc/sysfs.conf:1": ("unmanaged", "sda:nr_requests"),
        "/etc/rc.local:2": ("fights", "vm.swappiness", "this"),
        "/etc/rc.local:3": ("unclear",),
        "/opt/tune.sh:2": ("agrees", "sda:readahead"),
        "/etc/systemd/system/thp.service:2": ("fights", thp, "this"),
        "/etc/security/limits.d/90-o.conf:1": ("fights", "oracle:hard_nofile", "tuneprof"),
        "/etc/modprobe.d/n.conf:1": ("unmanaged", "nvme:parameters"),
        "/etc/default/grub:2": ("fights", thp, "tuneprof"),
        "irqbalance.service": ("unclear",),
        "/etc/default/irqbalance:1": ("unmanaged", "irqbalance:banned_cpus"),
        "/var/lib/saptune/working/notes/941735:2": ("fights", "vm.swappiness", "this"),
        "/etc/tuned/db/tuned.conf:2": ("agrees", "vm.swappiness"),
    }


def test_what_nothing_runs_is_inactive(host, found):
    host["/etc/rc.local"] = "sysctl -w vm.swappiness=5"
    host["/etc/systemd/system/a.service"] = "[Service]\nExecStart=/sbin/sysctl vm.swappiness=5"
    host["/etc/udev/rules.d/1.rules"] = 'KERNEL=="vd*", ATTR{queue/read_ahead_kb}="8"'
    host["/usr/lib/udev/rules.d/1.rules"] = 'KERNEL=="sd*", ATTR{queue/read_ahead_kb}="8"'
    assert [each[0] for each in found().values()] == ["inactive"] * 3


def test_the_main_sysctl_file_counts_only_through_a_link(host, found):
    host["/etc/sysctl.d/10-a.conf"] = "vm.swappiness = 1"
    host["/etc/sysctl.conf"] = "vm.swappiness = 80"
    assert [each[0] for each in found().values()] == ["agrees", "inactive"]
    assert found()["/etc/sysctl.conf:1"][0] == "inactive"
    host.link("/usr/lib/sysctl.d/99-sysctl.conf", "/etc/sysctl.conf")
    assert found()["/usr/lib/sysctl.d/99-sysctl.conf:1"][0] == "fights"


@pytest.mark.parametrize(
    ("rule", "relation"),
    [
        ('KERNEL=="sd*[^0-9]", ATTR{queue/read_ahead_kb}="8"', "fights"),
        ('KERNEL=="sd[[:alpha:]]", ATTR{queue/read_ahead_kb}="8"', "unclear"),
        ('SUBSYSTEM=="net", KERNEL=="eth*", ATTR{mtu}="9000"', "unclear"),
        ('KERNEL=="sd*1", ATTR{../queue/read_ahead_kb}="8"', "unclear"),
        ('KERNEL=="sd*1", RUN+="/sbin/blockdev --setra 8 /dev/%k"', "unclear"),
        ('KERNEL=="sd*", RUN+="/sbin/blockdev --setra 8 /dev/%k"', "fights"),
        ('ATTR{queue/read_ahead_kb}=="32", ATTR{queue/read_ahead_kb}="8"', "unclear"),
    ],
)
def test_a_rule_is_matched_as_udev_does_or_is_unclear(host, found, rule, relation):
    host.partition("sda", "sda1")
    host["/sys/class/net/enp1s0/mtu"], host["/sys/class/net/enp1s0/name_assign_type"] = 1500, 4
    host["/etc/udev/rules.d/1.rules"] = rule
    assert found()["/etc/udev/rules.d/1.rules:1"][0] == relation


def test_the_places_of_other_distributions_are_read(host, found):
    for name in ("on", "off"):
        script(host, f"/etc/init.d/{name}", "case $1 in start) sysctl vm.swappiness=5;; esac")
    host.link("/etc/rc3.d/S01on", "/etc/init.d/on")
    host["/usr/etc/security/limits.d/o.conf"] = "oracle hard nofile 1024"
    host["/var/lib/saptune/config/saptune"] = 'NOTE_APPLY_ORDER="1"'
    host["/var/lib/saptune/working/notes/1"] = "[sysctl]\nvm.swappiness=10"
    enable(host, "saptune")
    assert {source: each[0] for source, each in found().items()} == {
        "/etc/init.d/on:2": "fights",
        "/etc/init.d/off:2": "inactive",
        "/usr/etc/security/limits.d/o.conf:1": "fights",
        "/var/lib/saptune/working/notes/1:2": "fights",
    }


def test_lines_that_do_nothing_are_inactive_and_those_that_may_are_unclear(host, found):
    host["/etc/tmpfiles.d/a.conf"] = (
        f'f {THP}/enabled - - - - always\nw {THP}/defrag - - - - "never"'
    )
    script(host, "/etc/rc.local", "pgrep x && /opt/tune\nmount -o remount,noatime /")
    script(host, "/opt/tune", "sysctl vm.swappiness=5")
    assert {source: each[0] for source, each in found().items()} == {
        "/etc/tmpfiles.d/a.conf:1": "inactive",
        "/etc/tmpfiles.d/a.conf:2": "inactive",
        "/opt/tune:2": "unclear",
        "/etc/rc.local:3": "unclear",
    }


def test_a_file_that_a_script_loads_is_read(host, found):
    script(host, "/etc/rc.local", "sysctl -p /etc/other.conf")
    host["/etc/other.conf"] = "vm.swappiness = 80"
    assert found()["/etc/other.conf:1"] == ("fights", "vm.swappiness", "this")


def test_a_file_that_the_config_lets_win_wins(host, found):
    host["/etc/sysctl.d/20-b.conf"] = "vm.swappiness = 30"
    host["/etc/tuneprof/tuneprof.conf"] = "sysctl_d = wins"
    assert found() == {"/etc/sysctl.d/20-b.conf:1": ("fights", "vm.swappiness", "this")}


def test_a_malformed_file_costs_only_its_own_lines(tuneprof, host, found):
    host["/etc/udev/rules.d/1.rules"] = 'KERNEL=="sd\nKERNEL=="sda", ATTR{queue/read_ahead_kb}="64"'
    host["/etc/tmpfiles.d/binary.conf"] = "\1\2"
    host["/etc/sysctl.d/huge.conf"] = "#" * (1 << 20)
    assert found() == {"/etc/udev/rules.d/1.rules:2": ("agrees", "sda:readahead")}
    assert [each["source"] for each in tuneprof("inventory")["warnings"]] == [
        "/etc/sysctl.d/huge.conf",
        "/etc/tmpfiles.d/binary.conf:1",
        "/etc/udev/rules.d/1.rules:1",
    ]


def test_nothing_that_it_reads_is_run(tuneprof, host, tmp_path):
    mark = tmp_path / "ran"
    script(host, "/etc/rc.local", f"echo $(touch {mark}) > /proc/sys/vm/swappiness\ntouch {mark}")
    host.profile("db", f"[sysctl]\nvm.swappiness = ${{f:exec:touch:{mark}}}", tuned=True)
    host["/etc/tuned/active_profile"] = "db"
    enable(host, "tuned")
    assert "only known when it runs" in tuneprof.text("inventory").out
    assert not mark.exists()


def test_a_snapshot_takes_the_rules_along_but_no_script(tuneprof, host, tmp_path):
    host["/etc/udev/rules.d/1.rules"] = 'KERNEL=="sda", ATTR{queue/read_ahead_kb}="64"'
    script(host, "/etc/rc.local", "PASSWORD=x\nsysctl -w vm.swappiness=5")
    tuneprof("snapshot", str(tmp_path / "copy"))
    assert (tmp_path / "copy/etc/udev/rules.d/1.rules").exists()
    assert not (tmp_path / "copy/etc/rc.local").exists()


def test_a_udev_rule_does_not_reach_the_hidden_path_of_an_nvme_namespace(tuneprof, host):
    host.disk("nvme0c1n1", "eui.9", slot=5)
    host["/etc/udev/rules.d/90-io.rules"] = 'KERNEL=="nvme*n1", ATTR{queue/nr_requests}="64"'
    listed = str(tuneprof("inventory", "--all"))
    assert "nvme0n1:nr_requests" in listed and "nvme0c1n1" not in listed
