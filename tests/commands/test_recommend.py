import shlex

import pytest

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
    host["/tuneprof-snapshot.json"] = "{}"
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


def test_several_instances_get_a_profile_with_room_for_each(tuneprof, host, tmp_path):
    host.numa()
    for pid, name in enumerate(("a", "b"), 20):
        process(host, pid, "java", "-Xmx512m -XX:+UseLargePages", unit=f"{name}.service")
        host[f"/etc/systemd/system/{name}.service"] = "[Service]"
    assert "--write" in tuneprof("recommend")["reasons"][-1]
    found = tuneprof("recommend", "--write", str(tmp_path / "java.conf"))
    assert "512M for a.service + 512M for b.service" in (tmp_path / "java.conf").read_text()
    applied = tuneprof(*shlex.split(found["command"])[1:])
    assert (pool(applied), applied["warnings"]) == (2 * (512 + 240 + 30) // 2, [])
    assert {"a.service:memlock", "b.service:memlock"} <= set(moves(applied))
    assert "exists" in tuneprof.error("recommend", "--write", str(tmp_path / "java.conf"))


@pytest.mark.parametrize(
    ("name", "argv", "open_file"),
    [
        ("mongod", "", "WiredTiger.lock"),
        ("mongod", "--dbpath /srv/db", ""),
        ("postgres", "-D /srv/db", ""),
        ("mariadbd", "--datadir=/srv/db", ""),
        ("sqlservr", "", "master.mdf"),
        ("java", "org.elasticsearch.bootstrap.Elasticsearch", "nodes/0/node.lock"),
        ("java", "org.apache.cassandra.service.CassandraDaemon", "shop/orders-1/nb-1-big-Data.db"),
    ],
)
def test_the_real_data_folder_and_unit_are_found(tuneprof, host, name, argv, open_file):
    host.mount("/srv/db", "sda")
    process(host, 10, name, argv, unit="db.service")
    host["/proc/10/fd/0"] = ""
    host.path("/proc/10/fd/3").symlink_to(f"/srv/db/{open_file}")
    found = tuneprof("recommend")
    assert found["variables"]["data"] == "/srv/db"
    assert name == "sqlservr" or "db.service" in found["command"]
    assert moves(tuneprof(*shlex.split(found["command"])[1:]))


@pytest.mark.parametrize(
    ("name", "argv", "config", "is_used"),
    [
        ("java", "-Xmx1g", "", False),
        ("java", "-Xmx1g -XX:+UseLargePages", "", True),
        ("java", "-Xmx1g -XX:+UseLargePages -XX:+UseTransparentHugePages", "", False),
        ("mysqld", "--innodb-buffer-pool-size=1G", "[mysqld]\n#large_pages", False),
        ("mysqld", "--innodb-buffer-pool-size=1G", "[mysqld]\nlarge-pages", True),
        ("postgres", "-D /srv", "huge_pages = 'off' # no", False),
        ("postgres", "-D /srv", "#huge_pages = off\nhuge_pages_x = off", True),
    ],
)
def test_a_program_that_would_not_use_the_pool_is_named(
    tuneprof, host, name, argv, config, is_used
):
    host.numa()
    host.mount("/srv", "sda")
    process(host, 10, name, argv)
    host["/proc/10/maps"] = "7f0000000000-7f0040000000 rw-s 00000000 00:01 7   /dev/zero (deleted)"
    host["/etc/my.cnf"] = host["/srv/postgresql.conf"] = config
    found = tuneprof("recommend")
    assert ("is not set to use them" in found["reasons"][0]) != is_used
    planned = tuneprof("plan", *shlex.split(found["command"])[4:])
    assert [each["code"] for each in planned["warnings"]] == ["pool-unused"] * (not is_used)
