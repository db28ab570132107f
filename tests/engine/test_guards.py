"""Values that would take the host down are refused, alone and together."""

import pytest

from tests.command import checked_json, moves
from tuneprof.cli import main
from tuneprof.plugins.sysctl import guards
from tuneprof.plugins.sysctl.catalogue import CATALOGUE

POLICY = "/sys/devices/system/cpu/cpufreq/policy0"
MODE, RATIO = "vm.overcommit_memory", "vm.overcommit_ratio"
STRICT = f"[sysctl]\n{MODE} = 2\n{RATIO} = 95"


@pytest.fixture(autouse=True)
def busy(host):
    """5 of its 8 GiB are committed, with 900 threads and 20,000 open files."""
    host.numa()
    host["/proc/meminfo"] = host.path("/proc/meminfo").read_text() + "Committed_AS: 5242880 kB"
    host["/proc/loadavg"] = "0.1 0.1 0.1 1/900 4242"
    host["/proc/7/maps"] = "mapping\n" * 5000
    host["/proc/sysvipc/shm"] = "key shmid perms size\n1 2 600 1073741824"
    host["/etc/security/limits.d/db.conf"] = "* hard nofile 500000"
    live = {
        MODE: 0,
        RATIO: 50,
        "vm.overcommit_kbytes": 0,
        "vm.admin_reserve_kbytes": 8192,
        "vm.watermark_scale_factor": 10,
        "fs.file-max": 800000,
        "fs.file-nr": "20000 0 800000",
        "fs.nr_open": 1048576,
        "kernel.pid_max": 32768,
        "net.ipv4.ip_default_ttl": 128,
        "net.ipv4.tcp_wmem": "4096 16384 4194304",
        "net.ipv4.ip_local_reserved_ports": "",
        "kernel.sched_rt_runtime_us": 950000,
        "kernel.sched_rt_period_us": 1000000,
        "net.netfilter.nf_conntrack_max": 65536,
        "net.netfilter.nf_conntrack_count": 9000,
        "net.ipv4.ip_local_port_range": "32768 60999",
        f"{POLICY}/scaling_max_freq": 3000000,
        f"{POLICY}/scaling_min_freq": 800000,
        f"{POLICY}/cpuinfo_min_freq": 800000,
        f"{POLICY}/cpuinfo_max_freq": 3000000,
        "/sys/block/sda/queue/io_timeout": 30000,
        "/sys/class/net/eth0/mtu": 1500,
        "/sys/fs/cgroup/system.slice/pids.max": "max",
        "/sys/fs/cgroup/system.slice/pids.current": 700,
        "/etc/kernel/cmdline": "ro",
        "/usr/lib/systemd/system/ssh.service": "[Service]",
        "/sys/devices/system/cpu/online": "0-6",
    }
    for name, value in live.items():
        host[name] = value
    host.link("/sys/devices/system/cpu/cpu0/cpufreq", POLICY)


@pytest.mark.parametrize(
    ("section", "key", "ruinous", "safe", "said"),
    [
        ("sysctl", "vm.max_map_count", "10", "20000", "none would start"),
        ("sysctl", "vm.max_map_count", "4000", "20000", "it needs 5000 or more"),
        ("sysctl", "vm.min_free_kbytes", "7G", "1G", "kill programs"),
        ("sysctl", "vm.min_free_kbytes", "8589934592", "1G", "this is in KiB; did you mean 8G?"),
        ("sysctl", "vm.min_free_kbytes", "512", "512M", "did you mean 512M?"),
        ("sysctl", "fs.file-max", "10", "50000", "only root could open"),
        ("sysctl", "fs.file-max", "20000", "50000", "it needs 21000 or more"),
        ("sysctl", "fs.nr_open", "65536", "500000", "login"),
        ("sysctl", "kernel.pid_max", "301", "4096", "no new process"),
        ("sysctl", "kernel.shmall", "1024", "1G", "database"),
        ("sysctl", "kernel.sched_rt_runtime_us", "0", "-1", "multipathd"),
        ("sysctl", "net.netfilter.nf_conntrack_max", "8192", "0", "SSH"),
        ("sysctl", "net.ipv4.ip_local_port_range", "40000 40001", "40000 50000", "ports"),
        ("sysctl", MODE, "2", "1", "GiB is committed"),
        ("sysctl", "vm.vfs_cache_pressure", "0", "1", "ran out"),
        ("sysctl", "net.ipv4.ip_default_ttl", "1", "64", "router"),
        ("sysctl", "net.ipv4.tcp_wmem", "4 16 16", "4K 16K 16M", "TCP"),
        ("sysctl", "net.ipv4.ip_local_reserved_ports", "1024-65535", "40000-41000", "ports"),
        ("bootloader", "cmdline", "isolcpus=0-N", "isolcpus=1-N", "no CPU"),
        ("bootloader", "cmdline", "sysctl.vm.nr_hugepages=4000", "hugepages=100", "next boot"),
        ("cpu", "max_freq", "3000", "2GHz", "this is in kHz; did you mean 3000MHz?"),
        ("cpu", "min_freq", "2400000000", "2GHz", "did you mean 2.4GHz?"),
        ("disk", "readahead", "8388608", "8M", "this is in KiB; did you mean 8M?"),
        ("disk", "io_timeout", "30", "60s", "did you mean 30s?"),
        ("net", "mtu", "90", "9000", "addresses"),
        ("sysfs", "/sys/fs/cgroup/system.slice/pids.max", "10", "5000", "starve"),
        ("unit", "name = ssh\nmemory_max", "2M", "8G", "killed as it starts"),
        ("unit", "name = ssh\nnofile", "20", "4096", "logins"),
        ("systemd", "cpu_affinity", "7", "0", "no online CPU"),
        ("scheduler", "group.all", "0:f:99:*:.*", "0:f:99:*:ksoftirqd", "real-time"),
        ("bootloader", "cmdline", "hugepagesz=1G hugepages=8", "hugepages=8", "next boot"),
        ("bootloader", "cmdline", "hugepages=0:2048,1:2048", "mem=4G", "next boot"),
        ("bootloader", "cmdline", "mem=8", "mem=4G", "next boot"),
        ("bootloader", "cmdline", "isolcpus=domain,0-7", "isolcpus=1-7", "no CPU"),
        ("bootloader", "cmdline", "sysctl.vm.max_map_count=10", "sysctl.vm.swappiness=1", "start"),
    ],
)
def test_a_ruinous_value_is_refused_with_its_line_and_harm(
    tuneprof, host, section, key, ruinous, safe, said
):
    before, line = host.state(), 2 + key.count("\n")
    host.profile("p", f"[{section}]\n{key} = {ruinous}")
    for command in ("plan", "apply"):
        message = tuneprof.error(command, "p")
        assert f"p.conf:{line}: " in message
        assert said in message
    assert "refused" in [each["code"] for each in tuneprof("lint", "p", exits=1)["findings"]]
    assert host.state() == before
    assert moves(tuneprof("plan", "p", "--force"))
    assert moves(tuneprof.plan(f"[{section}]\n{key} = {safe}"))


def test_a_reserve_that_swallows_the_commit_limit_is_named(tuneprof, host):
    tuneprof.apply(STRICT)
    assert "lower vm.admin_reserve_kbytes" in tuneprof.error("set", "vm.admin_reserve_kbytes=99G")


def test_verify_gives_the_guards_reason_for_a_line_that_was_left_out(tuneprof, host):
    tuneprof.apply("[sysctl]\nvm.swappiness = 1\nvm.max_map_count = 10", "--keep-going", exits=4)
    printed = tuneprof.text("verify", exits=1).out
    assert "none would start" in printed
    assert "To repair" not in printed
    host["vm.swappiness"] = 2
    assert "To repair" in tuneprof.text("verify", exits=1).out


def test_set_and_trial_refuse_it_too(tuneprof, host, capsys):
    assert "--force" in tuneprof.error("set", "vm.max_map_count=10")
    host.profile("p", "[sysctl]\nvm.swappiness = 1\nvm.max_map_count = 10")
    words = ["trial", "p", "--runs", "2", "--root", str(host.root)]
    assert [main([*words, *flags, "--", "true"]) for flags in ([], ["--force"])] == [2, 0]
    assert host["vm.max_map_count"] == "65530"


def test_a_tunable_that_its_scheduler_brings_is_guarded_too(tuneprof, host):
    host["/sys/block/sda/queue/scheduler"] = "[none] bfq"
    text = "[disk]\ndevices = sda\nelevator = bfq\niosched.slice_idle = 8000"
    assert "would wait" in tuneprof.plan(text, exits=2)["error"]["message"]


def test_every_guarded_key_is_one_that_the_kernel_has():
    others = {key for key in guards.BOUNDS if key not in CATALOGUE}
    assert others == {
        "kernel.pty.max",
        "net.ipv4.ip_default_ttl",
        *(f"net.ipv{v}.neigh.default.gc_thresh3" for v in "46"),
    }


def test_reserves_and_pools_that_fit_alone_are_refused_together(tuneprof):
    reserve, pool = "[sysctl]\nvm.min_free_kbytes = 2G\n", "[hugepages]\ntotal = 4G\n"
    assert moves(tuneprof.plan(reserve)) and moves(tuneprof.plan(pool))
    assert "keep back" in tuneprof.plan(reserve + pool, exits=2)["error"]["message"]


def test_boot_arguments_are_judged_together_and_with_the_hosts_own(tuneprof, host):
    text = f"[bootloader]\ncmdline = sysctl.{MODE}=2 sysctl.{RATIO}={{}}"
    tuneprof.plan(text.format(95))
    tuneprof.plan(text.format(5), exits=2)
    tuneprof.plan("[bootloader]\ncmdline = hugepages=512")
    host["/proc/cmdline"] = "root=/dev/sda1 default_hugepagesz=1G"
    assert "next boot" in tuneprof.error("plan", "p")


def test_force_names_the_harm_that_it_overrules_and_only_that_once(tuneprof, host):
    host.profile("p", "[sysctl]\nvm.swappiness = 1\nvm.max_map_count = 262")
    for command in ("plan", "apply"):
        (warning,) = tuneprof(command, "p", "--force")["warnings"]
        assert (warning["source"].rpartition("/")[2], warning["code"]) == ("p.conf:3", "forced")
        assert "vm.max_map_count" in warning["message"] and "none would start" in warning["message"]
    host["vm.max_map_count"] = 65530
    assert tuneprof("repair")["warnings"] == []


def test_a_forced_value_stays_in_sight(tuneprof):
    tuneprof.apply("[sysctl]\nvm.max_map_count = 262", "--force")
    assert tuneprof("status")["forced"] == ["vm.max_map_count"]
    assert "none would start" in tuneprof("lint", exits=1)["findings"][0]["message"]


def test_a_live_value_is_part_of_a_combination(tuneprof, host):
    host[MODE], host[RATIO] = 2, 95
    assert "strict overcommit" in tuneprof.error("set", f"{RATIO}=0")
    assert "strict overcommit" in tuneprof.error("set", "vm.nr_hugepages=1500")


def test_no_unsafe_combination_is_passed_through_either_way(tuneprof, kernel):
    tuneprof.apply(STRICT)
    tuneprof("off")
    assert [value for _, value in kernel.writes] == ["95", "2", "0", "50"]


def test_nor_in_a_put_back(tuneprof, kernel):
    tuneprof.apply(f"{STRICT}\nvm.swappiness = 999", exits=3)
    assert [value for name, value in kernel.writes if "overcommit" in name] == [
        "95",
        "2",
        "0",
        "50",
    ]


def test_nor_kept_when_one_of_the_pair_fails(tuneprof, host, kernel):
    kernel.refused.add(("overcommit_ratio", "95"))
    partly = tuneprof.apply(f"{STRICT}\nvm.swappiness = 1", "--keep-going", exits=4)
    assert "unsafe without" in partly["error"]["message"]
    assert (host[MODE], host["vm.swappiness"]) == ("0", "1")


def test_nor_left_by_rolling_one_of_the_pair_back(tuneprof, host):
    tuneprof.apply(STRICT)
    assert "strict overcommit" in tuneprof.error("rollback", RATIO)
    tuneprof("rollback", MODE)
    tuneprof("rollback", RATIO)
    assert (host[MODE], host[RATIO]) == ("0", "50")


def test_a_trial_tries_such_a_pair_as_one(host, capsys):
    host.profile("p", STRICT)
    assert (
        main(["trial", "p", "--runs", "2", "--json", "--root", str(host.root), "--", "true"]) == 0
    )
    (tried,) = checked_json(capsys.readouterr().out)["results"]
    assert len(tried["changes"]) == 2


def test_the_hosts_own_value_and_a_step_towards_safety_are_never_refused(tuneprof, host):
    host["fs.file-max"] = 10
    tuneprof("set", "fs.file-max=20000")
    assert host["fs.file-max"] == "20000"
    tuneprof("off")
    assert host["fs.file-max"] == "10"


def test_a_forced_value_comes_back_at_boot_and_an_unforced_one_is_judged_again(tuneprof, host):
    original = host.state()
    tuneprof.apply("[sysctl]\nvm.min_free_kbytes = 2G")
    tuneprof("set", "kernel.pid_max=1000", "--force")
    host.reboot(original | {"/proc/meminfo": "MemTotal: 2097152 kB\nMemAvailable: 1900000 kB"})
    tuneprof("boot", exits=4)
    assert (host["kernel.pid_max"], host["vm.min_free_kbytes"]) == ("1000", "90112")


@pytest.mark.parametrize("gib", [1, 4096])
def test_no_built_in_profile_is_refused_on_a_small_or_a_large_host(tuneprof, host, gib):
    host["/proc/meminfo"] = f"MemTotal: {gib << 20} kB\nMemAvailable: {gib << 19} kB"
    host["/proc/sysvipc/shm"] = ""
    for each in tuneprof("list")["profiles"]:
        tuneprof("plan", each["name"])
