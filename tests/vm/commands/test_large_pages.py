"""Real programs start on huge pages after the command that `recommend` prints."""

import errno
import re

import pytest

from tests.vm.lab.deploy import deploy

MIB = 1 << 20
CLUSTER = "postgresql@15-main"
POSTGRESQL = "/etc/postgresql/15/main/conf.d/test.conf"
MARIADB = "/etc/mysql/mariadb.conf.d/90-test.cnf"
UNITS = f"{CLUSTER} mariadb redis-server g1 zgc"
JVMS = {"g1": "-XX:+UseG1GC -XX:MaxRAMPercentage=25", "zgc": "-XX:+UseZGC -Xms128m -Xmx128m"}
# The JRE has no compiler, and this server comes with it.
JVM_UNIT = """
    [Service]
    User=nobody
    MemoryMax=1G
    ExecStart=/usr/bin/java @/etc/{name}.args -m java.rmi/sun.rmi.registry.RegistryImpl {port}
    StandardOutput=append:/var/log/{name}.log
    StandardError=inherit
"""
SEGMENT = """
    import ctypes
    SHM_HUGETLB = 0o4000
    made = ctypes.CDLL(None, use_errno=True).shmget(0, 8 << 20, SHM_HUGETLB | 0o600)
    raise SystemExit(ctypes.get_errno() if made < 0 else 0)
"""
LOGS = {
    "postgresql": "/var/log/postgresql/postgresql-15-main.log",
    "mariadb": "/var/log/mariadb.log",
    "redis": "/var/log/redis/redis-server.log",
    **{name: f"/var/log/{name}.log" for name in JVMS},
}
ABOUT_THE_KERNEL = (
    r"(?i)(?:warning|fatal|error|failed).*"
    r"(?:huge|large.page|memory|overcommit|somaxconn|backlog|map|open.files|ulimit|configuration)"
)


@pytest.fixture
def installed(booted):
    booted.sh("make -C /usr/src/tuneprof install")
    booted.baseline = None
    yield
    booted.sh("make -C /usr/src/tuneprof uninstall; rm -rf /var/lib/tuneprof")
    booted.baseline = None
    deploy(booted.machine)


def configure(guest):
    guest.afterwards("systemctl daemon-reload; systemctl reset-failed")
    guest.put(POSTGRESQL, "huge_pages = off\nmax_connections = 2000")
    guest.put(MARIADB, "[mysqld]\ninnodb_buffer_pool_size = 256M")
    guest.put(
        "/etc/systemd/system/mariadb.service.d/test.conf",
        f"[Service]\nStandardError=append:{LOGS['mariadb']}\nExecStartPost=",
    )
    for port, (name, options) in enumerate(JVMS.items(), 2000):
        logging = "-Xlog:pagesize,gc+init -XX:+AlwaysPreTouch"
        guest.put(f"/etc/{name}.args", f"{options} {logging} -Djava.rmi.server.hostname=127.0.0.1")
        guest.put(f"/etc/systemd/system/{name}.service", JVM_UNIT.format(name=name, port=port))
    guest.afterwards("tuneprof off")
    guest.afterwards(f"systemctl stop {UNITS}")
    guest.put("/etc/systemd/system/multi-user.target.d/test.conf", f"[Unit]\nWants={services()}")
    guest.sh("systemctl daemon-reload")


def services():
    return " ".join(f"{unit}.service" for unit in UNITS.split())


def stop(guest):
    guest.sh(f"systemctl stop {UNITS}; truncate -cs 0 {' '.join(LOGS.values())}")


def start(guest):
    guest.sh(f"systemctl start {UNITS}")
    guest.wait_for(lambda: len(re.findall(r":200[01] ", guest.sh("ss -ltn"))) == len(JVMS))
    return {name: guest.sh(f"cat {path}") for name, path in LOGS.items()}


def huge_bytes(guest, unit):
    maps = guest.sh(f"cat /proc/$(systemctl show -P MainPID {unit})/smaps")
    areas = re.findall(r"^Size: +(\d+) kB\nKernelPageSize: +2048 kB", maps, re.MULTILINE)
    return sum(map(int, areas)) << 10


def check(guest, logs):
    assert {name: re.findall(ABOUT_THE_KERNEL, log) for name, log in logs.items()} == {
        name: [] for name in LOGS
    }
    # With `on`, PostgreSQL starts on huge pages or not at all.
    query = "-c 'show huge_pages' -c 'show shared_memory_size_in_huge_pages'"
    setting, pages = guest.sh(f"cd /; runuser -u postgres -- psql -At {query}").split()
    assert (setting, huge_bytes(guest, CLUSTER)) == ("on", int(pages) * 2 * MIB)
    assert guest.sh("mariadb -Ne 'select @@large_pages'") == "1"
    assert huge_bytes(guest, "mariadb") >= 256 * MIB
    assert "Ready to accept connections" in logs["redis"]
    assert re.search(r"Heap: .* page_size=2M size=256M", logs["g1"])
    assert "Large Page Support: Enabled (Explicit)" in logs["zgc"]
    assert "Initial Capacity: 128M" in logs["zgc"]
    counts = {k: int(n) for k, n in re.findall(r"HugePages_(\w+): +(\d+)", guest["/proc/meminfo"])}
    pool, idle = counts["Total"] * 2, (counts["Free"] - counts["Rsvd"]) * 2
    print(f"{idle} of {pool} MiB idle", {u: huge_bytes(guest, u) // MIB for u in UNITS.split()})
    assert idle <= max(pool // 10, 300)


@pytest.mark.spoils_boot
@pytest.mark.exhaustive
def test_each_program_uses_the_recommended_pool_also_after_a_reboot(installed, guest):
    configure(guest)
    assert re.search(ABOUT_THE_KERNEL, start(guest)["redis"])
    advice = guest.tuneprof("recommend")
    print(*advice["reasons"], advice["command"], sep="\n")
    # `verify` would not pass yet, since the programs are still on small pages.
    guest.sh(advice["command"])
    stop(guest)
    guest.sh(f"echo huge_pages = on >> {POSTGRESQL}; echo large_pages >> {MARIADB}")
    guest.sh("sed -i 's/$/ -XX:+UseLargePages/' /etc/g1.args /etc/zgc.args")
    check(guest, start(guest))
    stop(guest)
    guest.restart(guest.machine.reboot)
    check(guest, start(guest))
    assert guest.tuneprof("recommend")["variables"] == advice["variables"]
    guest.tuneprof("verify")


@pytest.mark.exhaustive
def test_a_service_gets_system_v_huge_pages_with_the_group_that_the_plan_names(guest):
    guest.afterwards("systemctl daemon-reload; systemctl reset-failed; ipcrm --all=shm")
    guest.put("/usr/local/lib/segment.py", SEGMENT)
    unit = "[Service]\nType=oneshot\nUser=nobody\nExecStart=python3 /usr/local/lib/segment.py"
    guest.put("/etc/systemd/system/sybase.service", unit)
    words = ["apply", "sybase", "--var", "shared_memory=8M"]
    (warning,) = (w for w in guest.tuneprof(*words)["warnings"] if "System V" in w["message"])
    guest.sh("systemctl start sybase", exits=1)
    assert guest.sh("systemctl show -P ExecMainStatus sybase") == str(errno.EPERM)
    guest.sh("systemctl reset-failed")
    assert "System V" not in str(guest.tuneprof(*words, *warning["hint"].split()[1:])["warnings"])
    guest.sh("systemctl start sybase && ipcrm --all=shm")
