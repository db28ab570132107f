import shlex

from tests.command import moves


def pool(document):
    return sum(int(after) for name, (_, after) in moves(document).items() if "hugepages-2M" in name)


def process(host, pid, name, argv="", parent=1, unit=""):
    host[f"/proc/{pid}/comm"] = name
    host[f"/proc/{pid}/stat"] = f"{pid} ({name}) S {parent}"
    host[f"/proc/{pid}/cmdline"] = "\0".join([name, *argv.split(), ""])
    host[f"/proc/{pid}/cgroup"] = f"0::/system.slice/{unit}" if unit else "0::/user.slice/x.scope"


def test_recommend_by_hardware(tuneprof, host):
    assert tuneprof("recommend")["profiles"] == ["throughput-performance"]
    host["/sys/class/dmi/id/chassis_type"] = 10
    assert tuneprof("recommend")["profiles"] == ["balanced"]
    host.facts["programs"]["systemd-detect-virt --vm"] = "amazon\n"
    host.save_facts()
    assert tuneprof("recommend")["profiles"] == ["virtual-guest"]
    host.path("/tuneprof-snapshot.json").unlink()
    host["/proc/cpuinfo"] = "flags\t: fpu hypervisor"
    assert tuneprof("recommend")["profiles"] == ["virtual-guest"]


def test_recommend_prints_a_command_that_runs(tuneprof, host):
    host.numa()
    host.mount("/srv/my pg", "sda")
    process(host, 10, "postgres", unit="system-postgresql.slice/postgresql@15-main.service")
    process(host, 11, "postgres", parent=10)
    host["/proc/10/maps"] = "7f0000000000-7f0040000000 rw-s 00000000 00:01 7   /dev/zero (deleted)"
    host.path("/proc/10/cwd").symlink_to("/srv/my pg")
    process(host, 20, "java", "-Xmx1g -Xmx256m kafka.Kafka", unit="kafka.service")
    found = tuneprof("recommend")
    assert found["profiles"] == ["kafka", "postgresql"]
    assert found["variables"] == {
        "shared_memory": "1G",
        "unit": "postgresql@15-main.service",
        "heap": "256M",
        "jvm_unit": "kafka.service",
        "data": "/srv/my pg",
    }
    assert pool(tuneprof(*shlex.split(found["command"])[1:])) == 576 + 264
