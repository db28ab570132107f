"""The account of huge pages, against the kernel's own counts and real programs."""

import re

import pytest

from tests.vm.commands.test_workloads import CLUSTER, in_use
from tests.vm.hardware import pools

JAVA = "XX:+UseLargePages XX:+AlwaysPreTouch XX:+UseG1GC XX:ParallelGCThreads=1 Xms256m Xmx256m"
SETTINGS = "/etc/postgresql/15/main/conf.d/test.conf"
FILL = (
    "create extension pg_prewarm; "
    "create table t as select repeat('x', 1900) from generate_series(1, 70000); "
    "select pg_prewarm('t') > 0"
)


def java_service(guest):
    options = " ".join(f"-{option}" for option in JAVA.split())
    command = f"/usr/bin/java {options} -m java.rmi/sun.rmi.registry.RegistryImpl"
    guest.afterwards("systemctl daemon-reload")
    guest.put("/etc/systemd/system/app.service", f"[Service]\nExecStart={command}")
    guest.afterwards("tuneprof off")
    guest.afterwards(f"systemctl stop app {CLUSTER}; systemctl reset-failed")


def restart_java(guest):
    guest.sh("systemctl daemon-reload; systemctl restart app")
    guest.wait_for(lambda: ":1099" in guest.sh("ss -ltn"))


def notes(guest):
    settings = guest.tuneprof("verify", exits=None)["settings"]
    return {row["name"].partition(":")[0]: row["note"] for row in settings if ":use:" in row["id"]}


@pytest.mark.exhaustive
def test_a_bound_database_and_a_jvm_each_get_their_pages_or_are_refused(guest):
    java_service(guest)
    guest.put(SETTINGS, "huge_pages = on\nshared_buffers = 128MB")
    restart_java(guest)
    words = "apply kafka postgresql --var heap=256M --var shared_memory=143M --var database_node=0"
    refusal = guest.sh(f"tuneprof {words}", exits=2)
    cure = re.search(r"SIGBUS; add (.*)", refusal)[1].replace("SERVICE", "app")
    assert pools(guest) == "0 0"
    guest.tuneprof(*words.split(), *cure.split())
    assert "because it started before that" in notes(guest)["app.service"]
    guest.sh(f"systemctl start {CLUSTER}")
    restart_java(guest)
    fill = f'cd /; runuser -u postgres -- psql -qAt -c "begin; {FILL}; rollback"'
    assert guest.sh(fill) == "t"
    assert int(pools(guest, counter="free").split()[0]) < int(pools(guest).split()[0]) - 60
    guest.tuneprof("verify")
    (pool,) = guest.tuneprof("hugepages")["pools"]
    print(guest.sh("tuneprof hugepages"))
    use = {user["unit"]: user["pages"] for user in pool["users"]}
    own = guest.sh("cd /; runuser -u postgres -- psql -Atc 'show shared_memory_size_in_huge_pages'")
    assert use.keys() == {f"{CLUSTER}.service", "app.service"}
    assert (use[f"{CLUSTER}.service"], sum(use.values())) == (int(own), in_use(guest))
    guest.sh(f"echo shared_buffers = 1GB >> {SETTINGS}; systemctl restart {CLUSTER}", exits=None)
    assert "failed beside its idle pool" in notes(guest)[f"{CLUSTER}.service"]


def test_pages_of_every_kind_are_traced_to_their_programs(guest):
    guest.put("/tmp/hold.py", """
        import ctypes, mmap, os, time
        private = mmap.mmap(-1, 3 << 21, mmap.MAP_PRIVATE | 0x40000)
        file = os.memfd_create("heap", os.MFD_HUGETLB)
        os.ftruncate(file, 5 << 21)
        views = [mmap.mmap(file, 5 << 21) for _ in range(3)]
        libc = ctypes.CDLL(None)
        segment = libc.shmget(0, 7 << 21, 0o5600)
        libc.shmat(segment, None, 0)
        libc.shmctl(segment, 0, None)
        os.fork()
        time.sleep(600)
    """)  # fmt: skip
    guest.preset("/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages", 20)
    guest.afterwards("tuneprof off")
    guest.afterwards("systemctl stop hold")
    guest.sh("systemd-run -q -u hold python3 /tmp/hold.py")
    guest.wait_for(lambda: in_use(guest) == 15)
    guest.apply("[hugepages]\nunits = postgresql@\nneed = 30")
    (pool,) = guest.tuneprof("hugepages")["pools"]
    assert [(user["unit"], user["pages"]) for user in pool["users"]] == [("hold.service", 15)]
    assert (guest["vm.nr_hugepages"], pool["idle"], pool["short"]) == ("45", 30, 0)


@pytest.mark.exhaustive
@pytest.mark.spoils_boot
def test_the_kernel_reads_boot_arguments_as_expected_and_their_pool_stays(guest):
    words = "hugepagesz=2M hugepages=200 hugepagesz=2M hugepages=300"
    guest.put("/etc/kernel/cmdline", "root=LABEL=root")
    guest.profile("pool", f"[bootloader]\ncmdline = {words}")
    assert "ignores `hugepagesz=2M hugepages=300`" in guest.sh("tuneprof apply pool", exits=2)
    guest.tuneprof("apply", "pool", "--force")
    arguments = guest.sh("cat /etc/kernel/cmdline").removeprefix("root=LABEL=root")
    guest.restart(lambda: guest.machine.reboot(arguments))
    assert guest["vm.nr_hugepages"] == "200"
    assert "has ignored" in notes(guest)["boot"]
    for change in ("--add postgresql --var shared_memory=64M", "--remove postgresql"):
        guest.tuneprof("apply", *change.split())
        assert guest["vm.nr_hugepages"] == "200"
