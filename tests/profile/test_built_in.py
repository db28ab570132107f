"""The built-in profiles."""

import re
from pathlib import Path

import pytest

from tests.command import moves, statuses

PROFILES = sorted((Path(__file__).parents[2] / "profiles").glob("*.conf"))
# These do nothing without a variable, or tune only what the fake host lacks.
IDLE = "balanced hugepages powersave san-failover san-multibus shared-memory".split()


def pool(document):
    return sum(int(after) for name, (_, after) in moves(document).items() if "hugepages-2M" in name)


@pytest.mark.parametrize("path", PROFILES, ids=lambda path: path.stem)
def test_each_profile_is_clean_gives_reasons_and_reserves_nothing(path, tuneprof, host):
    host.numa()
    before = host.state()
    assert [
        each for each in tuneprof("lint", path.stem)["findings"] if each["severity"] == "error"
    ] == []
    planned = moves(tuneprof("plan", path.stem))
    applied = tuneprof("apply", path.stem)
    assert (applied["profiles"], pool(applied)) == ([path.stem], 0)
    assert moves(applied) == planned
    assert (host.state() == before) == (path.stem in IDLE)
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
    found = statuses(tuneprof("verify"))
    assert (found["kernel.sem"], found["kernel.shmmax"]) == ("ok", "ok")
    assert (host["kernel.sem"], host["kernel.shmmax"]) == (
        "32000 1024000000 500 32000",
        "18446744073692774399",
    )


def test_vendor_minimums_raise_only_the_fields_that_are_too_low(tuneprof, host):
    host["kernel.sem"] = "10 1024000000 10 32000"
    tuneprof("apply", "oracle")
    assert host["kernel.sem"] == "250 1024000000 100 32000"
