import pytest

from tests.command import moves

NODE0 = "/sys/devices/system/node/node0/hugepages/hugepages-2048kB"


@pytest.fixture(autouse=True)
def numa(host):
    host.numa()


@pytest.mark.parametrize(
    ("lines", "pools"),
    [
        ("node0 = 200\nnode1 = 201M", {"node0:hugepages-2M": "200", "node1:hugepages-2M": "101"}),
        ("node1 = 25%", {"node1:hugepages-2M": "512"}),
        ("total = 25%", {"node0:hugepages-2M": "512", "node1:hugepages-2M": "512"}),
        ("total = 5", {"node0:hugepages-2M": "3", "node1:hugepages-2M": "2"}),
        ("size = 1G\ntotal = 2G\nnodes = node1", {"node1:hugepages-1G": "2"}),
        ("overcommit = 1G", {"hugepages-2M:overcommit": "512"}),
    ],
)
def test_ways_to_size_a_pool(tuneprof, lines, pools):
    assert tuneprof.targets(f"[hugepages]\n{lines}") == pools


def test_every_spelling_is_the_same_pool(tuneprof, host):
    host[f"{NODE0}/nr_hugepages"] = host[f"{NODE0}/free_hugepages"] = 50
    text = "[hugepages]\nnode1 = 1\n[sysctl]\nvm.nr_hugepages = 20\n"
    text += f"[sysfs]\n{NODE0}/nr_hugepages = 70"
    assert moves(tuneprof.apply(text)) == {
        "node0:hugepages-2M": ("50", "70"),
        "node1:hugepages-2M": ("0", "10"),
    }
    assert host["vm.nr_hugepages"] == "80"
    assert [each["after"] for each in tuneprof("rollback", "vm.nr_hugepages")["changes"]] == [
        "50",
        "0",
    ]


def test_an_uneven_pool_that_meets_a_bound_stays(tuneprof, host):
    host[f"{NODE0}/nr_hugepages"] = 200
    assert tuneprof.targets("[sysctl]\nvm.nr_hugepages = >100") == {}


@pytest.mark.parametrize(
    ("lines", "victim"), [("total = 100000", "the host"), ("node1 = 3400M", "node1")]
)
def test_a_pool_that_would_starve_is_refused(tuneprof, kernel, lines, victim):
    assert (
        f"starve {victim}" in tuneprof.apply(f"[hugepages]\n{lines}", exits=2)["error"]["message"]
    )
    tuneprof("plan", "p", exits=2)
    assert kernel.writes == []
    tuneprof("apply", "p", "--force")


def test_a_pool_may_grow_into_what_another_size_frees(tuneprof, host, kernel):
    tuneprof.apply("[hugepages]\nnode0 = 3G")
    host["/sys/devices/system/node/node0/meminfo"] = (
        "Node 0 MemTotal: 4194304 kB\nNode 0 MemFree: 524288 kB"
    )
    changes = tuneprof.apply("[hugepages]\nsize = 1G\nnode0 = 2")["changes"]
    assert [(each["name"], each["after"]) for each in changes] == [
        ("node0:hugepages-2M", "0"),
        ("node0:hugepages-1G", "2"),
    ]


def test_caches_are_dropped_only_if_asked(tuneprof, host, kernel):
    host["/sys/devices/system/node/node0/compact"] = ""
    kernel.ignored.add(("nr_hugepages", "9"))
    assert (
        "node0 gave 0 of 9, node1 gave 4 of 4"
        in tuneprof.apply("[hugepages]\nnode0 = 9\nnode1 = 4", exits=3)["error"]["message"]
    )
    assert (kernel.writes.count(("compact", "1")), kernel.writes.count(("drop_caches", "3"))) == (
        3,
        0,
    )
    tuneprof.apply("[hugepages]\nnode0 = 9\ndrop_caches = true", exits=3)
    assert kernel.writes.count(("drop_caches", "3")) == 3


@pytest.mark.parametrize(
    ("lines", "status"), [("node7 = 1", "unmatched"), ("size = 32M\ntotal = 1", "unsupported")]
)
def test_what_the_host_lacks(tuneprof, lines, status):
    assert [each["status"] for each in tuneprof.plan(f"[hugepages]\n{lines}")["skipped"]] == [
        status
    ]


@pytest.mark.parametrize(
    "line", ["size = 3M", "size = 2", "nodeA = 1", "node0 = -1", "nodes = x\ntotal = 1"]
)
def test_mistakes(tuneprof, line):
    assert "p.conf:2" in tuneprof.plan(f"[hugepages]\n{line}", exits=2)["error"]["message"]


@pytest.mark.parametrize(("reserved", "is_refused"), [(60, True), (40, False)])
def test_pages_that_a_program_has_reserved_are_not_freed(tuneprof, host, reserved, is_refused):
    """It has not touched them yet, so they count as free. 40 of the 100 would be left."""
    tuneprof.apply("[hugepages]\ntotal = 100")
    host["/sys/kernel/mm/hugepages/hugepages-2048kB/resv_hugepages"] = reserved
    done = tuneprof.apply("[hugepages]\ntotal = 40", exits=2 if is_refused else 0)
    assert host["vm.nr_hugepages"] == ("100" if is_refused else "40")
    if is_refused:
        assert "60 pages are reserved" in done["error"]["message"]
        assert "60 pages are reserved" in tuneprof.error("set", "vm.nr_hugepages=0")
        tuneprof("apply", "p", "--force")
        assert host["vm.nr_hugepages"] == "40"


@pytest.mark.parametrize(
    ("release", "page", "size", "is_set"),
    [
        ("6.12.0", 4096, "1G", False),
        ("6.19.0", 4096, "1G", True),
        ("6.12.0", 4096, "32M", False),
        ("6.12.0", 65536, "512M", True),
    ],
)
def test_gigantic_pages_are_overcommitted_only_where_the_kernel_can(
    tuneprof, host, release, page, size, is_set
):
    host.facts["uname"][2], host.facts["page_size"] = release, page
    host.save_facts()
    for kib in (32768, 524288):
        host[f"/sys/kernel/mm/hugepages/hugepages-{kib}kB/nr_overcommit_hugepages"] = 0
    plan = tuneprof.plan(f"[hugepages]\nsize = {size}\novercommit = 2")
    assert bool(plan["changes"]) == is_set
    assert [each["status"] for each in plan["skipped"]] == ([] if is_set else ["unsupported"])
    assert tuneprof.plan(f"[hugepages]\nsize = {size}\novercommit = 0")["skipped"] == []
