"""Each layer is resolved alone, and layers meet only at settings and in files that both load."""

import pytest

from tests.command import moves
from tests.fakesystemd import FakeSystemd

SWAP, BACKLOG = "[sysctl]\nvm.swappiness = {}", "[sysctl]\nnet.core.somaxconn = {}"
POOL = "/sys/devices/system/node/node{}/hugepages/hugepages-2048kB/nr_hugepages"


@pytest.fixture(autouse=True)
def server(host):
    host.numa()
    host.disk("sdb", "naa.3", rotational=1)
    host.mount("/srv/a", "sda")
    host.mount("/srv/b", "sdb")
    host["/etc/kernel/cmdline"] = "ro"
    for unit in ("postgresql", "mysql", "oracledb", "redis", "a", "b"):
        host[f"/usr/lib/systemd/system/{unit}.service"] = "[Service]"


@pytest.fixture
def stack(tuneprof, host):
    """Plans the texts as the layers a, b, c; a word that has no section stays as it is."""

    def plan(*words, command="plan", exits=0):
        names = iter("abc")
        layers = [host.profile(next(names), word) if "[" in word else word for word in words]
        return tuneprof(command, *layers, exits=exits)

    return plan


def targets(document):
    return {name: after for name, (_, after) in moves(document).items()}


def pages(document):
    return [int(targets(document).get(f"node{node}:hugepages-2M", 0)) for node in (0, 1)]


def conflicts(document):
    return [each["message"] for each in document["warnings"] if each["code"] == "conflict"]


def test_a_selector_stays_in_its_layer(stack):
    planned = stack(
        "[disk]\ndevices = nvme0n1\nreadahead = 64", "[disk]\ndevices = sdb\nnr_requests = 32"
    )
    assert targets(planned) == {"nvme0n1:readahead": "64", "sdb:nr_requests": "32"}
    assert [each["layer"] for each in planned["changes"]] == ["a", "b"]


def test_a_drop_stays_in_its_layer(stack):
    assert (
        targets(stack("[disk]\ndevices = sda\nreadahead = 16", "postgresql"))["sda:readahead"]
        == "16"
    )


def test_a_variable_stays_in_its_layer(stack):
    text = "[variables]\nn = {}\n[sysctl]\nvm.{} = ${{n}}"
    planned = stack(text.format(1, "swappiness"), text.format(2, "vfs_cache_pressure"))
    assert targets(planned) == {"vm.swappiness": "1", "vm.vfs_cache_pressure": "2"}


def test_a_priority_counts_only_within_its_layer(stack):
    assert (
        targets(stack("[sysctl.high]\nvm.swappiness = 1\npriority = 9", SWAP.format(2)))[
            "vm.swappiness"
        ]
        == "2"
    )


def test_each_product_gives_its_limits_to_its_own_service(stack):
    planned = targets(stack("oracle", "postgresql"))
    assert [name for name in planned if ".service" in name] == [
        "oracledb.service:memlock",
        "oracledb.service:nofile",
    ]


@pytest.mark.parametrize(
    ("first", "second", "value", "rule", "is_conflict"),
    [
        (">65535", ">8192", "65535", "stricter-bound", False),
        (">8192", ">65535", "65535", "stricter-bound", False),
        ("<1024", "<2048", "1024", "stricter-bound", False),
        ("20000", ">8192", "20000", "bound-on-value", False),
        ("1024", ">2048", "2048", "bound-on-value", False),
        ("1024  # vendor: says so", ">2048", "2048", "bound-on-value", True),
        (">8192", "20000", "20000", "later-wins", False),
        (">8192", "1024", "1024", "later-wins", True),
        ("1024", "2048", "2048", "later-wins", False),
        (">8192", "<20000", "8192", "both-bounds", False),
        ("<2048", ">1024", "2048", "both-bounds", False),
        (">8192", "<1024", "1024", "later-wins", True),
    ],
)
def test_values_and_bounds_at_one_setting(stack, tuneprof, first, second, value, rule, is_conflict):
    done = stack(BACKLOG.format(first), BACKLOG.format(second), command="apply")
    assert targets(done) == {"net.core.somaxconn": value}
    assert len(conflicts(done)) == is_conflict
    tuneprof("lint", "--strict", "a", "b", exits=int(is_conflict))
    tuneprof("verify")
    for found in (done, tuneprof("status"), tuneprof("show")):
        (combined,) = found["combined"]
        assert (combined["rule"], [w["layer"] for w in combined["wants"]]) == (rule, ["a", "b"])
    (explained,) = tuneprof("explain", "net.core.somaxconn")["settings"]
    assert (explained["rule"], sum(each["wins"] for each in explained["wishes"])) == (rule, 1)
    assert tuneprof("apply")["changes"] == []


def test_two_bounds_leave_a_value_between_them_and_verify_holds_both(stack, tuneprof, host):
    assert stack(BACKLOG.format(">1024"), BACKLOG.format("<8192"), command="apply")["changes"] == []
    for value in (512, 9000):
        host["net.core.somaxconn"] = value
        tuneprof("verify", exits=1)


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        (">40000 1", ">1 1 600", "40000 1024000000 600 32000"),
        ("250", ">1 1 600", "250 1024000000 600 32000"),
    ],
)
def test_bounds_combine_field_by_field(stack, first, second, value):
    text = "[sysctl]\nkernel.sem = {}"
    assert targets(stack(text.format(first), text.format(second))) == {"kernel.sem": value}


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_floors_under_a_limit_the_higher_wins(stack, order):
    texts = [f"[unit]\nname = a\nmemlock = >{size}" for size in ("1G", "2G")]
    assert targets(stack(*texts[::order])) == {"a.service:memlock": str(2 << 30)}


def test_a_vendors_line_that_loses_is_named_once(stack, tuneprof):
    planned = stack("redis", "mongodb")
    assert conflicts(planned) == [
        "transparent_hugepages: mongodb sets always, but redis has the vendor's value never",
        "nvme0n1:readahead and 2 more: mongodb sets 16 KiB, but redis needs at least 4 MiB",
    ]
    found = tuneprof("lint", "redis", "mongodb", "--strict", exits=1)["findings"]
    assert [each["code"] for each in found] == ["conflict"] * 2
    assert conflicts(stack("postgresql", "redis")) == []


def test_an_old_conflict_is_no_news_when_another_layer_is_added(stack, tuneprof):
    stack("redis", "mongodb", command="apply")
    assert conflicts(tuneprof("apply", "--add", "san-failover")) == []


def test_an_inherited_floor_holds_although_an_earlier_layer_has_a_lower_one(stack, host):
    host.profile("base", BACKLOG.format(">8192"))
    planned = stack("[main]\ninclude = base, postgresql", "[main]\ninclude = base")
    assert targets(planned)["net.core.somaxconn"] == "8192"


def test_a_conflict_on_many_disks_is_one_warning(stack):
    (message,) = conflicts(stack("[disk]\nreadahead = >1M", "[disk]\nreadahead = 64"))
    assert "and 2 more" in message


def test_an_inherited_line_does_not_undo_an_earlier_layers_override_or_drop(stack, tuneprof):
    planned = targets(stack("postgresql", "redis", command="apply"))
    assert (planned["vm.dirty_bytes"], "sda:readahead" in planned) == (str(512 << 20), False)
    assert "postgresql has dropped" in tuneprof.text("explain", "sda:readahead").out


def test_an_inherited_line_keeps_the_earlier_place_under_a_layer_between(stack):
    planned = stack("throughput-performance", "[vm]\ndirty_bytes = 7%", "redis")
    assert targets(planned)["vm.dirty_bytes"] == "7%"


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [("n = 1", "", "1"), ("", "n = 2", "2"), ("n = 1", "n = 2", "2")],
)
def test_a_layer_that_gives_an_inherited_line_its_own_value_counts(
    stack, host, first, second, value
):
    host.profile("base", "[variables]\nn = 9\n" + SWAP.format("${n}"))
    texts = (f"[main]\ninclude = base\n[variables]\n{own}" for own in (first, second))
    assert targets(stack(*texts)) == {"vm.swappiness": value}


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ("", {"sda": "64", "sdb": "64"}),
        ("[disk.data]\ndrop = readahead", {"sdb": "64"}),
        ("[disk.data]\nreadahead = 16", {"sda": "16", "sdb": "64"}),
        ("[disk.data]\nenabled = false", {"sdb": "64"}),
    ],
)
def test_with_other_variables_an_inherited_line_reaches_its_own_devices(stack, host, own, expected):
    host.profile("base", "[variables]\ndata =\n[disk.data]\nmount = ${data}\nreadahead = 64")
    text = "[main]\ninclude = base\n[variables]\ndata = /srv/{}\n{}"
    planned = stack(text.format("a", own), text.format("b", ""))
    assert targets(planned) == {f"{disk}:readahead": value for disk, value in expected.items()}


def test_so_does_one_that_gives_it_the_first_layers_value_again(stack, host):
    host.profile("base", "[variables]\nn = 9\n" + SWAP.format("${n}"))
    texts = (f"[main]\ninclude = base\n[variables]\nn = {n}" for n in (1, 2, 1))
    assert targets(stack(*texts)) == {"vm.swappiness": "1"}


def test_an_inherited_line_beats_what_it_beats_in_its_own_layer(stack, host):
    host.profile("base", "[disk]\nreadahead = 8\n[disk.data]\nmount = ${data}\nreadahead = 64")
    text = "[main]\ninclude = base\n[variables]\ndata = /srv/{}"
    planned = targets(stack(text.format("a"), text.format("b")))
    assert [planned[f"{disk}:readahead"] for disk in ("sda", "sdb", "nvme0n1")] == ["64", "64", "8"]


def test_boot_arguments_join_and_a_shared_files_come_once(stack, tuneprof, host):
    host.profile("base", "[bootloader]\ncmdline_base = quiet")
    text = "[main]\ninclude = base\n[bootloader]\ncmdline = {}"
    done = stack(text.format("audit=0"), text.format("psi=1"), command="apply")
    assert targets(done) == {"bootloader:cmdline": "quiet audit=0 psi=1"}
    assert [want["value"] for want in done["combined"][0]["wants"]] == ["quiet audit=0", "psi=1"]
    assert targets(tuneprof("apply", "--remove", "a")) == {"bootloader:cmdline": "quiet psi=1"}


def test_isolated_cpus_are_gathered_from_every_layer(stack):
    planned = stack("[scheduler]\nisolated_cores = 7", "[irqbalance]\nbanned_cpus = 2")
    rows = (*planned["changes"], *planned["skipped"])
    (ban,) = (each for each in rows if each["name"] == "irqbalance:banned_cpus")
    assert ban.get("after", ban.get("wanted")) == "2,7"


def test_a_script_keeps_running_when_another_layer_comes_and_goes(tuneprof, host, monkeypatch):
    systemd = FakeSystemd(monkeypatch)
    host["/etc/tuneprof/profiles/s.sh"] = "#!/bin/sh"
    tuneprof.apply("[variables]\nn = 1\n[script]\nscript = s.sh")
    tuneprof("apply", "--add", "postgresql", "--var", "shared_memory=1G")
    tuneprof("apply", "--remove", "postgresql")
    assert systemd.script_calls == ["start"]


class TestPools:
    SIZES = ("--var", "postgresql.shared_memory=2G", "--var", "mysql.shared_memory=1G")

    def test_needs_add_up_and_each_service_may_lock_its_own(self, stack, tuneprof):
        done = stack("postgresql", "mysql", *self.SIZES, command="apply")
        assert pages(done) == [848, 848]
        locks = [int(targets(done)[f"{unit}.service:memlock"]) for unit in ("postgresql", "mysql")]
        assert locks == [1120 << 21, 576 << 21]
        summed = next(each for each in done["combined"] if each["rule"] == "sum")
        assert [want["value"] for want in summed["wants"]] == [">1120", ">576"]
        assert tuneprof("lint", "--strict")["findings"] == []
        assert pages(tuneprof("apply", "--remove", "postgresql")) == [288, 288]

    def test_one_size_for_two_pools_is_refused(self, tuneprof):
        message = tuneprof.error("apply", "postgresql", "mysql", "--var", "shared_memory=2G")
        assert "--var postgresql.shared_memory=SIZE --var mysql.shared_memory=SIZE" in message

    def test_so_is_one_from_a_file_of_sizes(self, stack, tuneprof):
        stack("postgresql", "[variables]\nshared_memory = 1G", command="apply")
        assert "a.conf:2: shared_memory is ambiguous" in tuneprof.error("apply", "--add", "mysql")

    def test_equal_sizes_are_shown_so_that_they_can_be_given_again(self, stack):
        words = [word.replace("2G", "1G") for word in self.SIZES]
        assert list(stack("postgresql", "mysql", *words)["variables"]) == [
            "postgresql.shared_memory",
            "mysql.shared_memory",
        ]

    def test_spare_pages_count_once(self, stack):
        assert pages(stack("postgresql", "jvm", "--var", "hugepages=1G")) == [256, 256]

    def test_two_clusters_of_one_size_get_a_pool_each(self, stack):
        text = "[main]\ninclude = postgresql\n[variables]\nshared_memory = 1G"
        assert pages(stack(text, text)) == [576, 576]

    @pytest.mark.parametrize(("units", "expected"), [("aa", 288), ("ab", 576)])
    def test_a_size_that_both_inherit_counts_for_each_service(self, stack, host, units, expected):
        host.profile("sized", "[main]\ninclude = postgresql\n[variables]\nshared_memory = 1G")
        texts = (f"[main]\ninclude = sized\n[variables]\nunit = {unit}" for unit in units)
        assert pages(stack(*texts)) == [expected, expected]

    def test_needs_add_up_before_they_are_split(self, stack):
        assert pages(stack("[hugepages]\nneed = 3", "[hugepages]\nneed = 3")) == [3, 3]

    def test_a_placed_need_stays_on_its_node(self, stack):
        assert pages(stack("[hugepages]\nneed = 10", "[hugepages]\nnodes = 1\nneed = 7")) == [5, 12]

    def test_a_total_stays_a_plain_value(self, stack):
        assert pages(stack("[hugepages]\ntotal = 10", "[hugepages]\ntotal = 4")) == [2, 2]
        assert pages(stack("[hugepages]\ntotal = 10", "[hugepages]\nneed = 4")) == [5, 5]
        planned = stack("[hugepages]\nneed = 10", "[hugepages]\ntotal = 4")
        assert (pages(planned), len(conflicts(planned))) == ([2, 2], 1)

    def test_the_pool_is_there_before_later_lines_are_written(self, stack):
        names = list(
            targets(stack("[hugepages]\nneed = 2", SWAP.format(1), "[hugepages]\nneed = 2"))
        )
        assert names == ["node0:hugepages-2M", "node1:hugepages-2M", "vm.swappiness"]

    def test_a_need_takes_no_bound(self, stack):
        assert (
            "a.conf:2: need: this is an amount"
            in stack("[hugepages]\nneed = >1G", exits=2)["error"]["message"]
        )

    def test_an_export_reserves_the_same(self, stack, tuneprof, host):
        stack("postgresql", "mysql", "redis", *self.SIZES, command="apply")
        host.profile("copy", tuneprof("export")["text"])
        before = host.state()
        tuneprof("off")
        tuneprof("apply", "copy")
        assert host.state() == before


class TestVariables:
    def test_with_add_a_bare_name_reaches_only_the_added_layer(self, tuneprof):
        tuneprof("apply", "postgresql")
        done = tuneprof("apply", "--add", "redis", "--var", "database_node=1")
        assert {name.partition(":")[0] for name in moves(done) if ":" in name} == {"redis.service"}
        assert done["variables"] == {"redis.database_node": "1"}

    def test_a_bare_name_reaches_each_layer_and_a_layers_own_beats_it(self, stack):
        planned = stack("postgresql", "mysql", "redis", "--var", "mysql.node=0", "--var", "node=1")
        assert [each["variables"]["node"] for each in planned["layers"]] == ["1", "0", "1"]
        assert targets(planned)["mysql.service:cpus"] == "0-3"

    @pytest.mark.parametrize("order", [1, -1])
    def test_a_file_of_sizes_works_in_any_place(self, stack, order):
        planned = stack(*["postgresql", "[variables]\nshared_memory = 1G"][::order])
        assert (pages(planned), planned["warnings"]) == ([288, 288], [])

    def test_a_file_of_sizes_comes_and_goes(self, tuneprof, host):
        tuneprof("apply", "postgresql")
        host.profile("sizes", "[variables]\nhalf = 512M\nshared_memory = ${f:calc:${half} * 2}")
        assert pages(tuneprof("apply", "--add", "sizes")) == [288, 288]
        tuneprof("verify")
        tuneprof("apply", "--remove", "sizes")
        assert host[POOL.format(0)] == "0"

    def test_a_file_of_sizes_says_if_a_given_variable_beats_it(self, stack):
        words = ("postgresql", "[variables]\nshared_memory = 2G", "--var", "shared_memory=1G")
        assert "does not reach postgresql" in stack(*words)["warnings"][0]["message"]

    def test_a_bad_value_names_its_layer(self, tuneprof):
        assert "--var node of mysql" in tuneprof.error(
            "plan", "redis", "mysql", "--var=mysql.node=7"
        )

    def test_a_layer_that_is_a_path_goes_by_its_stem(self, tuneprof, tmp_path):
        (tmp_path / "my.db.conf").write_text("[main]\ninclude = postgresql")
        words = ("plan", str(tmp_path / "my.db.conf"), "--var")
        assert pages(tuneprof(*words, "my.db.shared_memory=1G")) == [288, 288]

    @pytest.mark.parametrize(
        ("given", "said"),
        [
            ("postgres.node=1", "did you mean postgresql? the layers are postgresql, redis"),
            (".node=1", "there is no layer ''"),
            ("redis.heap=1G", "redis has no variable heap; the variables are redis_unit, node"),
            ("heap=1G", "the variables are data, hugepages"),
        ],
    )
    def test_a_bad_name_lists_the_choices_and_writes_nothing(self, tuneprof, host, given, said):
        before = host.state()
        assert said in tuneprof.error("apply", "postgresql", "redis", "--var", given)
        assert (host.state(), host.path("/var/lib/tuneprof").exists()) == (before, False)


@pytest.mark.parametrize(
    "section",
    [
        "[disk]\ndrop = elevator",
        "[vm]\nenabled = false",
        "[sysctl]\nreplace = true",
        "[disk.flash]\nreadahead = 8",
        "[disk.flash]\nmount = /srv/a",
        "[unit.database]\nnofile = 9000",
    ],
)
def test_a_layer_that_only_made_sense_merged_is_refused(stack, section):
    (problem,) = stack("postgresql", section, exits=2)["error"]["problems"]
    assert (problem["source"][-8:], problem["code"]) == ("a.conf:1", "needs-include")
    assert "`include = postgresql`" in problem["hint"]
    stack(f"[main]\ninclude = postgresql\n{section}", "redis")


class TestTuned:
    @pytest.fixture(autouse=True)
    def profiles(self, host):
        host.profile("one", "[disk]\ndevices=sda\nreadahead=64", tuned=True)
        host.profile("two", "[disk]\ndevices=sdb\nnr_requests=32", tuned=True)

    MERGED = {"sdb:readahead": "64", "sdb:nr_requests": "32"}

    def test_files_side_by_side_merge(self, tuneprof):
        planned = tuneprof("plan", "one", "two")
        assert (targets(planned), planned["layers"][0]["name"]) == (self.MERGED, "one+two")

    def test_also_when_one_is_added_or_removed(self, tuneprof, host):
        tuneprof("apply", "one")
        assert targets(tuneprof("apply", "--add", "two")) == self.MERGED | {"sda:readahead": "128"}
        tuneprof("apply", "--remove", "two")
        assert host["/sys/block/sda/queue/read_ahead_kb"] == "64"

    def test_whatever_tuned_adm_is_given_merges(self, tuneprof, host, capsys):
        from tuneprof.cli import main

        host.profile("own", "[disk]\ndevices = sdb\nnr_requests = 32")
        assert main(["--root", str(host.root), "tuned-adm", "profile", "one", "own"]) == 0
        capsys.readouterr()
        assert host["/sys/block/sdb/queue/read_ahead_kb"] == "64"
        assert tuneprof("apply")["changes"] == []

    def test_a_later_section_wins_even_from_an_earlier_file(self, tuneprof, host):
        host.profile(
            "x", "[sysctl]\nvm.swappiness=10\n[x]\ntype=sysctl\nvm.swappiness=20", tuned=True
        )
        host.profile("y", "[main]\ninclude=x\n[sysctl]\nvm.swappiness=30", tuned=True)
        done = tuneprof("apply", "y")
        (warning,) = done["warnings"]
        assert (targets(done), warning["source"][-14:]) == (
            {"vm.swappiness": "20"},
            "y/tuned.conf:4",
        )
        tuneprof("verify")


def test_a_line_for_each_disk_does_not_make_a_message_for_each(tuneprof, host):
    names = ["sdb", "sdc", "sdd", "sde"]
    for slot, name in enumerate(names, 2):
        host.disk(name, f"naa.{slot}", slot=slot)
    host.profile("floor", "[disk]\ndevices = sd[b-e]\nreadahead = >512")
    host.profile("site", "".join(f"[disk.{n}]\ndevices = {n}\nreadahead = 64\n" for n in names))
    (warning,) = tuneprof("apply", "floor", "site")["warnings"]
    assert warning["message"].startswith("sdb:readahead and 3 more: site sets 64 KiB")
    assert tuneprof.text("status").out.count("Combined:") == 1
