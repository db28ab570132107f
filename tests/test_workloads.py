"""The built-in profiles, their variables, and recommend."""

import re
import shlex
from pathlib import Path

import pytest

from tests.command import moves, statuses
from tuneprof import api

PROFILES = sorted((Path(__file__).parent.parent / "profiles").glob("*.conf"))


def pool(document):
    return sum(int(after) for name, (_, after) in moves(document).items() if "hugepages-2M" in name)


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.stem)
def test_each_profile_is_clean_gives_reasons_and_reserves_nothing(path, tuneprof, host):
    host.numa()
    before = host.state()
    assert [
        each for each in tuneprof("lint", path.stem)["findings"] if each["severity"] == "error"
    ] == []
    assert pool(tuneprof("apply", path.stem)) == 0
    tuneprof("off")
    assert host.state() == before
    for section, body in re.findall(r"^\[(\w+).*\n((?:[^\[].*\n|\n)*)", path.read_text(), re.M):
        for line in body.splitlines() if section not in ("main", "variables") else ():
            if line and not line.startswith(("enabled", "name", "mount", "kind", "drop")):
                assert re.search(r"# (vendor|judgement): \w", line), line


@pytest.mark.parametrize(
    ("words", "pages"),
    [
        ("jvm --var heap=16G", 9216),
        ("jvm --var heap=512M", 400),
        ("postgresql --var shared_memory=1G", 576),
        ("postgresql jvm --var heap=512M --var shared_memory=1G --var hugepages=2M", 977),
        ("hugepages --var hugepages=25%", 1024),
    ],
)
def test_sizes(words, pages, tuneprof, host):
    host.numa()
    assert pool(tuneprof("plan", *words.split(), "--force")) == pages


def test_a_database_gets_its_limits_and_its_own_disks(tuneprof, host):
    host.numa()
    host["kernel.shmmax"], host["kernel.shmall"] = 2**25, 2**13
    host["/usr/lib/systemd/system/postgresql@.service"] = "[Service]"
    host.disk("sdb", "naa.3", rotational=1)
    host.mount("/srv/pg", "sdb")
    tuneprof("apply", "postgresql", "--var", "shared_memory=1G", "--var", "data=/srv/pg")
    size = 1152 << 20
    assert (host["kernel.shmmax"], host["kernel.shmall"]) == (str(size), str(size // 4096))
    assert (
        f"LimitMEMLOCK={size}:"
        in host.path("/etc/systemd/system/postgresql@.service.d/zz-tuneprof.conf").read_text()
    )
    assert [host[f"/sys/block/{d}/queue/scheduler"] for d in ("sda", "sdb")] == [
        "none",
        "mq-deadline",
    ]


def test_vendor_minimums_never_lower_a_value(tuneprof, host):
    tuneprof("apply", "oracle")
    assert (host["kernel.sem"], host["kernel.shmmax"]) == (
        "32000 1024000000 500 32000",
        "18446744073692774399",
    )


def test_variables_are_stored_with_the_layers(tuneprof, host):
    host.numa()
    assert "apply jvm --var heap=1G" in tuneprof.text("plan", "jvm", "--var", "heap=1G").out
    api.apply("jvm", variables={"heap": "512M"}, root=host.root)
    assert tuneprof("apply")["changes"] == []
    assert statuses(tuneprof("verify"))["node0:hugepages-2M"] == "ok"
    tuneprof("verify", "--var", "heap=1G", exits=1)
    tuneprof("apply", "--var", "hugepages=4M")
    assert tuneprof("status")["variables"] == {"heap": "512M", "hugepages": "4M"}
    assert "heap was '512M'" in tuneprof.text("plan", "jvm").err


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("haep=1G", "did you mean heap"),
        ("heap", "NAME=VALUE"),
        ("heap=16", "give it a unit"),
        ("heap=lots", "not a number"),
    ],
)
def test_bad_variables(given, said, tuneprof):
    assert said in tuneprof.error("apply", "jvm", "--var", given)


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("1/0", "by zero"),
        ("2**99", "not an expression"),
        ("__import__('os')", "not an expression"),
        ("memroy", "memory"),
    ],
)
def test_arithmetic_is_only_arithmetic(expression, said, tuneprof):
    text = f"[sysctl]\nvm.swappiness = ${{f:calc:{expression}}}"
    assert said in tuneprof.plan(text, exits=2)["error"]["message"]


def process(host, pid, name, argv="", parent=1, unit=""):
    host[f"/proc/{pid}/comm"] = name
    host[f"/proc/{pid}/stat"] = f"{pid} ({name}) S {parent}"
    host[f"/proc/{pid}/cmdline"] = "\0".join([name, *argv.split(), ""])
    host[f"/proc/{pid}/cgroup"] = f"0::/system.slice/{unit}" if unit else "0::/user.slice/x.scope"


def test_recommend_by_hardware(tuneprof, host):
    assert tuneprof("recommend")["profiles"] == ["throughput-performance"]
    host["/sys/class/dmi/id/chassis_type"] = 10
    assert tuneprof("recommend")["profiles"] == ["balanced"]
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
