"""The built-in profiles, with the programs that they are for."""

import random
import re
import shlex
from pathlib import Path

import pytest

from tests.vm.guest_host import differences

NAMES = sorted(path.stem for path in (Path(__file__).parents[3] / "profiles").glob("*.conf"))
CLUSTER = "postgresql@15-main"


def in_use(guest):
    """Pages of the pool that are mapped or promised."""
    counts = dict(re.findall(r"HugePages_(\w+): +(\d+)", guest.sh("cat /proc/meminfo")))
    return int(counts["Total"]) - int(counts["Free"]) + int(counts["Rsvd"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("names", [["oracle", "mongodb"], NAMES], ids=["some", "all"])
def test_profiles_come_off_whole_and_history_does_not_matter(guest, names):
    fresh = {}
    for name in names:
        guest.tuneprof("apply", name)
        fresh[name] = guest.state()
        found = {each["status"] for each in guest.tuneprof("verify", exits=None)["settings"]}
        assert found <= {"ok", "unsupported", "pending"}, name
        guest.tuneprof("off")
        assert differences(guest.baseline, guest.state()) == {}, name
    for name in random.Random(5).sample(names, len(names)):
        guest.tuneprof("apply", name)
        assert differences(fresh[name], guest.state()) == {}, name


@pytest.mark.exhaustive
def test_postgresql_starts_on_huge_pages_after_the_recommended_command(guest):
    setting = "/etc/postgresql/15/main/conf.d/test.conf"
    guest.afterwards(f"systemctl stop {CLUSTER}; systemctl reset-failed")
    guest.put(setting, "huge_pages = on")
    guest.sh(f"systemctl start {CLUSTER}", exits=None)
    assert "could not map anonymous shared memory" in guest.sh("cat /var/log/postgresql/*")
    guest.sh(f"echo huge_pages = off > {setting}; systemctl restart {CLUSTER}")
    command = guest.sh("tuneprof recommend").splitlines()[-1]
    print(command)
    assert f"unit={CLUSTER}.service" in command
    guest.tuneprof(*shlex.split(command)[1:])
    guest.sh(f"echo huge_pages = on > {setting}; systemctl restart {CLUSTER}")
    assert guest.sh("cd /; runuser -u postgres -- psql -Atc 'select 1'") == "1"
    assert in_use(guest) >= 64
    guest.tuneprof("verify")
    guest.sh(f"systemctl stop {CLUSTER}")


@pytest.mark.parametrize(
    "before",
    [
        "node1 = 672",
        *(pytest.param(n, marks=pytest.mark.exhaustive) for n in ("node0 = 900", "total = 8")),
    ],
)
def test_postgresql_starts_on_huge_pages_whichever_profile_came_before(guest, before):
    guest.afterwards(f"systemctl stop {CLUSTER}; systemctl reset-failed")
    guest.put("/etc/postgresql/15/main/conf.d/test.conf", "huge_pages = on\nshared_buffers = 512MB")
    guest.apply(f"[hugepages]\n{before}")
    guest.tuneprof("apply", "postgresql", "--var", "shared_memory=551M")
    pools = guest.sh("cat /sys/devices/system/node/node?/hugepages/hugepages-2048kB/nr_hugepages")
    assert pools.split() == ["163", "162"]
    guest.sh(f"systemctl start {CLUSTER}")
    assert guest.sh("cd /; runuser -u postgres -- psql -Atc 'select 1'") == "1"
    assert in_use(guest) > 256
    guest.sh(f"systemctl stop {CLUSTER}")


@pytest.mark.exhaustive
def test_openjdk_gets_its_whole_heap_from_the_pool(guest):
    guest.tuneprof("apply", "jvm", "--var", "heap=512M")
    log = guest.sh("java -XX:+UseLargePages -XX:+UseG1GC -Xms512m -Xmx512m -Xlog:pagesize -version")
    print(log)
    assert re.search(r"Heap: .* page_size=2M size=512M", log)
    assert "Failed to reserve" not in log


@pytest.mark.exhaustive
def test_a_jvm_service_has_its_heap_in_its_nodes_huge_pages(guest):
    options = "-J-XX:+UseLargePages -J-XX:+AlwaysPreTouch -J-XX:+UseG1GC -J-Xms256m -J-Xmx256m"
    guest.afterwards("systemctl daemon-reload")
    guest.put(
        "/etc/systemd/system/app.service", f"[Service]\nExecStart=/usr/bin/rmiregistry {options}"
    )
    guest.afterwards("tuneprof off")
    guest.afterwards("systemctl stop app; systemctl reset-failed")
    guest.tuneprof("apply", "jvm", *"--var heap=256M --var node=1 --var jvm_unit=app".split())
    process = "/proc/" + guest.sh("systemctl start app; systemctl show -P MainPID app")
    guest.wait_for(lambda: " N1=128 " in guest.sh(f"grep huge {process}/numa_maps", exits=None))
    huge = guest.sh(f"grep huge {process}/numa_maps").splitlines()
    assert all(" bind:1 " in line and "N0=" not in line for line in huge)
    assert guest.sh(f"grep Cpus_allowed_list {process}/status").endswith("2-3")
    guest.tuneprof("verify")


def test_a_low_shmall_is_flagged_and_cured(guest):
    guest.preset("kernel.shmall", 1024)
    assert "No space left" in guest.sh("ipcmk -M 64M", exits=1)
    assert [each["code"] for each in guest.tuneprof("lint", exits=1)["findings"]] == [
        "shmall-below-shmmax"
    ]
    guest.tuneprof("apply", "oracle")
    guest.sh("ipcmk -M 64M && ipcrm --all=shm")


@pytest.mark.exhaustive
def test_a_captured_host_plans_no_change(guest):
    guest.afterwards("rm /tmp/captured.conf")
    assert len(guest.tuneprof("capture", "--all", "--write", "/tmp/captured.conf")["keys"]) > 500
    changes = guest.tuneprof("plan", "/tmp/captured.conf")["changes"]
    assert [each for each in changes if each["before"] != each["after"]] == []
