import pytest


def codes(tuneprof, text, exits=1):
    found = tuneprof("lint", tuneprof.host.profile("p", text), exits=exits)["findings"]
    assert all(each["fix"] for each in found)
    return [(int(each["source"].rpartition(":")[2]), each["code"]) for each in found]


def test_lint_gives_every_fault_at_once(tuneprof):
    text = """
        [sysctl]
        vm.swapiness = 1
        transparent_hugepages = never
        net.ipv4.tcp_tw_recycle = 1
        vm.swappiness = 999
        what is this
        [vm]
        swappiness = 1
        [disc]
        [disk]
        elevator = cfq
    """
    assert codes(tuneprof, text) == [
        (2, "value"), (3, "misplaced"), (4, "obsolete"), (5, "out-of-range"), (6, "syntax"),
        (8, "misplaced"), (9, "unknown"), (11, "obsolete"),
    ]  # fmt: skip
    assert tuneprof("lint", "nosuch", exits=1)["findings"][0]["code"] == "missing"


@pytest.mark.parametrize(
    ("text", "unsafe", "safe", "code"),
    [
        (
            "[sysctl]\nkernel.shmmax = 16G\nkernel.shmall = {}",
            2097152,
            "16G",
            "shmall-below-shmmax",
        ),
        ("[sysctl]\nkernel.shmall = {}", 1000, "100%", "shmall-below-shmmax"),
        ("[vm]\ndirty_bytes = {}", "100M", "2G", "dirty-background-above-limit"),
        (
            "[hugepages]\ntotal = 4G\n[sysctl]\nvm.overcommit_memory = {}",
            2,
            0,
            "strict-overcommit-with-pool",
        ),
        (
            "[hugepages]\ntotal = 1G\n[unit]\nname = db\nmemlock = {}",
            "64M",
            "1G",
            "memlock-below-pool",
        ),
        ("[hugepages]\ntotal = {}", "8G", "1G", "refused"),
    ],
)
def test_unsafe_combinations(text, unsafe, safe, code, tuneprof, host):
    host.numa()
    host["/etc/systemd/system/db.service"] = "[Service]"
    host["vm.overcommit_memory"] = host["vm.overcommit_kbytes"] = 0
    host["vm.overcommit_ratio"] = 50
    assert {each for _, each in codes(tuneprof, text.format(unsafe))} == {code}
    assert codes(tuneprof, text.format(safe), exits=0) == []


def test_stacked_read_ahead(tuneprof, host):
    host.mapped("dm-0", "vg-lv", "LVM-1", "sda")
    assert codes(tuneprof, "[disk]\nreadahead = 1M", exits=0) == []
    text = "[disk]\nreadahead = 1M\n[sysfs]\n/sys/block/sda/queue/read_ahead_kb = 512"
    assert codes(tuneprof, text, exits=0) == [(4, "stacked-read-ahead")]


def test_lint_with_no_names_looks_at_the_live_values(tuneprof, host):
    host["kernel.shmall"] = 1000
    assert [each["source"] for each in tuneprof("lint", exits=1)["findings"]] == ["live"]
    tuneprof("lint", "jvm")
