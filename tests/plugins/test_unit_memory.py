"""Memory protection, and the slices' shares of it."""

import random
import re

import pytest

from tests.command import moves, statuses

UNITS, ADMIN = "/usr/lib/systemd/system", "/etc/systemd/system"
CGROUPS = "/sys/fs/cgroup"
M = 1 << 20


@pytest.fixture(autouse=True)
def services(host):
    for name in ("db", "web", "pg@"):
        host[f"{UNITS}/{name}.service"] = "[Service]"
    host[f"{UNITS}/hot.service"] = "[Service]\nSlice=data-hot.slice"


def shares(host, directive="MemoryLow"):
    """{slice: MiB}, from the drop-ins."""
    found = {}
    for path in host.path(ADMIN).glob("*.slice.d/zz-tuneprof.conf"):
        assert "[Slice]\n" in path.read_text()
        for amount in re.findall(rf"{directive}=(\w+)", path.read_text()):
            name = path.parent.name.removesuffix(".slice.d")
            found[name] = int(amount) // M if amount.isdigit() else amount
    return found


def low(name, amount, option="memory_low"):
    return f"[unit.{name.strip('@')}]\nname = {name}\n{option} = {amount}\n"


def test_each_option_has_its_directive(tuneprof, host):
    text = "[unit]\nname = db\nmemory_low = 2M\nmemory_min = 1M\nmemory_high = 8E\n"
    tuneprof.apply(text + "memory_swap_max = 0\ncpu_weight = 500")
    lines = host.path(f"{ADMIN}/db.service.d/zz-tuneprof.conf").read_text().split("\n")[2:-1]
    assert lines == [
        f"MemoryLow={2 * M}",
        f"MemoryMin={M}",
        "MemoryHigh=infinity",
        "MemorySwapMax=0",
        "CPUWeight=500",
    ]
    assert (shares(host), shares(host, "MemoryMin")) == ({"system": 2}, {"system": 1})


def test_every_slice_above_gets_the_sum_of_its_units(tuneprof, host):
    host[f"{UNITS}/web.service"] = "[Service]\nSlice=data.slice"
    done = tuneprof.apply(low("db", "100M") + low("hot", "20M") + low("web", "3M"))
    assert shares(host) == {"system": 100, "data": 23, "data-hot": 20}
    assert "sum of its units" in next(c for c in done["changes"] if "slice" in c["name"])["note"]
    assert set(statuses(tuneprof("verify")).values()) == {"ok"}
    assert tuneprof("apply")["changes"] == []
    tuneprof("off")
    assert list(host.path(ADMIN).iterdir()) == []


def test_the_share_follows_layers_overrides_and_single_undos(tuneprof, host):
    tuneprof("apply", host.profile("a", low("db", "100M")))
    tuneprof("apply", "--add", host.profile("b", low("web", "20M") + low("db", ">150M")))
    assert shares(host) == {"system": 170}
    tuneprof("set", "web:memory_low=30M")
    assert shares(host) == {"system": 180}
    tuneprof("unset", "web:memory_low")
    tuneprof("apply", "--remove", "b")
    assert shares(host) == {"system": 100}
    tuneprof("rollback", "db:memory_low")
    assert shares(host) == {}
    tuneprof("verify")


def test_a_share_is_not_undone_or_set_alone(tuneprof, host):
    done = tuneprof.apply(low("db", "100M"))
    number = next(change["id"] for change in done["changes"] if "slice" in change["name"])
    assert "serves other changes" in tuneprof.error("rollback", str(number))
    tuneprof("set", "unit:system.slice:memory_low=1M", exits=2)
    assert shares(host) == {"system": 100}


def test_undoing_an_older_transaction_leaves_the_present_sum(tuneprof, host):
    tuneprof.apply(low("db", "100M") + low("web", "50M"))
    number = tuneprof("set", "db:memory_low=10M")["transaction"]
    tuneprof("set", "web:memory_low=5M")
    tuneprof("rollback", "--transaction", str(number))
    assert shares(host) == {"system": 105}


@pytest.mark.parametrize(("own", "share"), [("1G", {}), ("100M", {}), ("40M", {"system": 100})])
def test_a_slices_own_protection_is_never_lowered(tuneprof, host, own, share):
    host["/etc/systemd/system.control/system.slice.d/50-Low.conf"] = f"[Slice]\nMemoryLow={own}"
    tuneprof.apply(low("db", "100M"))
    assert shares(host) == share
    tuneprof("verify")


def test_a_share_that_hides_a_later_and_larger_one_is_drift(tuneprof, host):
    tuneprof.apply(low("db", "100M"))
    host[f"{ADMIN}/system.slice.d/a.conf"] = "[Slice]\nMemoryLow=1G"
    assert statuses(tuneprof("verify", exits=1))["system.slice:memory_low"] == "drift"
    tuneprof("repair")
    assert shares(host) == {}


def test_other_peoples_protection_is_counted_so_that_it_dilutes_nothing(tuneprof, host):
    host[f"{UNITS}/oomd.service"] = "[Service]\nMemoryLow=64M\nMemoryMin=64M"
    host.link(f"{ADMIN}/alias.service", f"{UNITS}/oomd.service")
    host[f"{UNITS}/system-batch.slice"] = "[Slice]\nMemoryLow=6M"
    host[f"{UNITS}/elsewhere.service"] = "[Service]\nMemoryLow=1G\nSlice=other.slice"
    host[f"{UNITS}/data-hot.slice"] = "[Slice]\nMemoryLow=500M"
    tuneprof.apply(low("db", "100M") + low("hot", "20M"))
    assert (shares(host), shares(host, "MemoryMin")) == ({"system": 170, "data": 500}, {})


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("db.service", "[Service]\nMemoryLow=200M"),
        ("system.slice", "[Slice]\nDefaultMemoryLow=200M"),
    ],
)
def test_a_floor_that_the_service_meets_still_gets_its_share(tuneprof, host, path, text):
    host[f"{UNITS}/{path}"] = text
    assert tuneprof.targets(low("db", ">100M")) == {"system.slice:memory_low": str(200 * M)}


def test_each_instance_of_a_template_counts(tuneprof, host, tmp_path):
    tuneprof.apply(low("pg@", "100M"))
    assert shares(host) == {"system": 100, "system-pg": 100}
    for name in ("a", "b"):
        host.link(
            f"/run/systemd/generator/pg.service.wants/pg@{name}.service", f"{UNITS}/pg@.service"
        )
    tuneprof("snapshot", str(tmp_path / "copy"))
    original, host.root = host.root, tmp_path / "copy"
    assert tuneprof.targets(low("pg@", "1G"))["system.slice:memory_low"] == str(2048 * M)
    host.root = original
    host[f"{CGROUPS}/cgroup.controllers"] = "memory"
    host[f"{CGROUPS}/system.slice/system-pg.slice/pg@c.service/cgroup.procs"] = ""
    assert statuses(tuneprof("verify", exits=1))["system-pg.slice:memory_low"] == "drift"
    tuneprof.apply(low("pg@", "100M") + low("pg@b", "7M"))
    assert shares(host) == {"system": 207, "system-pg": 207}


def test_infinity_and_nothing(tuneprof, host):
    tuneprof.apply(low("db", "infinity") + low("web", "1G") + low("hot", "0"))
    assert shares(host) == {"system": "infinity"}


def test_any_history_ends_with_the_sum(tuneprof, host):
    chance = random.Random(3)
    for name in ("db", "web", "hot"):
        host.profile(name, low(name, f"{len(name) * 10}M"))
    for _ in range(25):
        name = chance.choice(["db", "web", "hot"])
        words = chance.choice(
            [
                ("apply", "--add", name),
                ("apply", "--remove", name),
                ("set", f"{name}:memory_low={chance.randrange(9)}M"),
                ("rollback", f"{name}:memory_low"),
                ("rollback", "--transaction"),
            ]
        )
        try:
            tuneprof(*words)
        except AssertionError as error:  # there may be nothing to remove or to undo
            assert "internal" not in str(error)
        has = dict.fromkeys(("db", "web", "hot"), 0)
        for path in host.path(ADMIN).glob("*.service.d/*"):
            has[path.parent.name.split(".")[0]] = int(path.read_text().split("=")[-1]) // M
        sums = {"system": has["db"] + has["web"], "data": has["hot"], "data-hot": has["hot"]}
        assert shares(host) == {name: amount for name, amount in sums.items() if amount}


@pytest.mark.parametrize(
    "text",
    [
        low("db", "95%", "memory_min"),
        low("db", "infinity", "memory_min"),
        low("db", "50%", "memory_min") + low("web", "45%", "memory_min"),
        low("db", "50%", "memory_min") + low("hot", "45%", "memory_min"),
    ],
)
def test_too_much_that_can_never_be_reclaimed_needs_force(tuneprof, host, text):
    assert "kill other programs" in tuneprof.apply(text, exits=2)["error"]["message"]
    assert not host.path(ADMIN).exists()
    tuneprof("apply", "p", "--force")
    tuneprof("off")
    tuneprof.apply(text.replace("memory_min", "memory_low"))
    tuneprof.apply(low("db", "80%", "memory_min"))


def test_memory_in_huge_pages_cannot_be_protected_too(tuneprof, host):
    host.numa()
    text = low("db", "60%", "memory_min")
    assert moves(tuneprof.plan(text))
    assert "kill other" in str(tuneprof.plan(text + "[hugepages]\ntotal = 40%", exits=2))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("memory_high = 2M", "all but stop"),
        ("memory_high = 100M", "holds 200 MiB"),
        ("cpu_weight = 0", "p.conf:3"),
        ("memory_low = -1", "p.conf:3"),
    ],
)
def test_mistakes(tuneprof, host, line, said):
    host[f"{CGROUPS}/cgroup.controllers"] = "memory"
    if "holds" in said:
        host[f"{CGROUPS}/system.slice/db.service/memory.stat"] = f"anon {200 * M}"
    assert said in tuneprof.apply(f"[unit]\nname = db\n{line}", exits=2)["error"]["message"]


def test_a_sysfs_line_for_the_slice_is_kept_or_named(tuneprof, host):
    path = f"{CGROUPS}/system.slice/memory.low"
    host[path] = 0
    tuneprof.apply(low("db", "100M") + f"[sysfs]\n{path} = 300M")
    assert shares(host) == {"system": 300}
    refusal = tuneprof.apply(low("db", "400M") + f"[sysfs]\n{path} = 300M", exits=2)
    assert "p.conf:5 holds it lower" in refusal["error"]["message"]
    tuneprof.apply(low("db", "400M"))
    assert shares(host) == {"system": 400}


@pytest.mark.parametrize(
    ("controllers", "line", "why"),
    [
        (None, "memory_low = 1M", "cgroup v2"),
        ("memory", "cpu_weight = 5", "no cpu controller"),
        ("memory", "memory_swap_max = 0", "swap"),
    ],
)
def test_what_the_kernel_lacks_is_unsupported(tuneprof, host, monkeypatch, controllers, line, why):
    monkeypatch.setattr("tuneprof.host.snapshot.SnapshotHost.runs_programs", True)
    host[f"{CGROUPS}/system.slice/memory.max"] = "max"
    if controllers:
        host[f"{CGROUPS}/cgroup.controllers"] = controllers
    done = tuneprof.plan(f"[unit]\nname = db\n{line}")
    assert done["changes"] == []
    assert {(each["status"], why in each["note"]) for each in done["skipped"]} == {
        ("unsupported", True)
    }


LOW = f"{CGROUPS}/system.slice/db.service/memory.low"


def test_a_sysfs_line_for_a_service_is_its_setting(tuneprof, host, kernel):
    host[LOW] = host[LOW.replace("low", "min")] = 0
    tuneprof.apply(low("db", "5M") + f"[sysfs]\n{LOW} = 100M")
    assert (shares(host), kernel.writes) == ({"system": 100}, [])
    tuneprof("set", f"{LOW}=max")
    assert shares(host) == {"system": "infinity"}
    tuneprof("rollback", LOW)
    assert shares(host) == {"system": 100}
    assert "kill other programs" in tuneprof.error("set", f"{LOW.replace('low', 'min')}=max")


@pytest.mark.parametrize("is_set", [False, True])
def test_a_plain_write_that_is_on_record_still_verifies_and_undoes(tuneprof, host, is_set):
    # Without the unit's file it is a plain file, as it was to earlier releases.
    host.path(f"{UNITS}/db.service").unlink()
    host[LOW] = 4096
    tuneprof("set", f"{LOW}=max") if is_set else tuneprof.apply(f"[sysfs]\n{LOW} = max")
    host[f"{UNITS}/db.service"] = "[Service]"
    assert (host[LOW], statuses(tuneprof("verify"))) == ("max", {LOW: "ok"})
    tuneprof("rollback", LOW)
    assert (host[LOW], host.path(ADMIN).exists()) == ("4096", False)
