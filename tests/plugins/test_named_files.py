"""The files of /sys that have an option too: zswap, the LRU, KSM, the clock, and their kin."""

import pytest

from tests import fakesysfs
from tests.command import moves, statuses
from tests.fakecpufreq import CPU, Switchable, Threads
from tests.fakehost import THP
from tests.fakesysfs import CLOCKS, KSM, LRU_GEN, MIN_TTL, PREEMPT, WORKQUEUES, ZSWAP
from tests.journal.test_formats import unpack

CLOCK = f"{CLOCKS}/current_clocksource"
# A section, an option and its value; the file, the value for it, and what it then reads.
SETTINGS = [
    ("vm", "zswap.enabled", "true", f"{ZSWAP}/enabled", "1", "Y"),
    ("vm", "zswap.compressor", "lz5|zstd", f"{ZSWAP}/compressor", "zstd", "zstd"),
    ("vm", "zswap.max_pool_percent", "30%", f"{ZSWAP}/max_pool_percent", ">30", "30"),
    ("vm", "lru_gen.enabled", "false", LRU_GEN, "0x0000", "0x0000"),
    ("vm", "lru_gen.min_ttl_ms", "1001ms", MIN_TTL, "1001", "1004"),
    ("vm", "ksm.run", "on", f"{KSM}/run", "1", "1"),
    ("vm", "ksm.pages_to_scan", "500", f"{KSM}/pages_to_scan", "500", "500"),
    ("vm", "ksm.sleep_millisecs", "1s", f"{KSM}/sleep_millisecs", "1000", "1000"),
    ("cpu", "clocksource", "hpet", CLOCK, "hpet", "hpet"),
    ("cpu", "smt", "false", Threads.CONTROL, "off", "off"),
    ("cpu", "pstate_mode", "passive", Switchable.STATUS, "passive", "passive"),
    ("scheduler", "preempt", "lazy|full", PREEMPT, "full", "none voluntary (full)"),
    ("scheduler", "workqueue_cpus", "4-5", WORKQUEUES, "30", "30"),
]
each_setting = pytest.mark.parametrize(
    ("section", "option", "value", "path", "text", "reading"),
    SETTINGS,
    ids=[s[1] for s in SETTINGS],
)


@pytest.fixture(autouse=True)
def files(host, kernel):
    fakesysfs.install(kernel)
    host[Threads.CONTROL], host[Switchable.STATUS] = "on", "active"


@each_setting
def test_an_option_and_its_file_are_one_setting(
    tuneprof, host, section, option, value, path, text, reading
):
    untuned = host.state()
    (change,) = tuneprof.apply(f"[{section}]\n{option} = {value}")["changes"]
    assert host[path] == reading
    tuneprof("verify")
    assert tuneprof.apply(f"[sysfs]\n{path} = {text}")["changes"] == []
    assert statuses(tuneprof("verify")) == {path: "ok"}
    tuneprof("rollback", change["name"])
    assert host.state() == untuned
    tuneprof("set", f"{change['name']}={value}")
    assert host[path] == reading
    exported = tuneprof("export")["text"]
    tuneprof("off")
    assert host.state() == untuned
    tuneprof.apply(exported)
    assert host[path] == reading


@each_setting
def test_a_kernel_that_lacks_it(tuneprof, host, section, option, value, path, text, reading):
    host.path(path).unlink()
    (skipped,) = tuneprof.apply(f"[{section}]\n{option} = {value}")["skipped"]
    assert (skipped["status"], skipped["note"][:16]) == ("unsupported", "this host has no")


@pytest.mark.parametrize("first", ["off", "verify", "apply", "boot", "rollback"])
def test_what_was_stored_before_the_files_had_options_is_undone(tuneprof, host, first):
    """The fixture has a [sysfs] line for each, and overrides of `run` as True and of SMT as 1."""
    untuned = host.state()
    unpack(host, "sysfs-lines")
    tuned = host.state()
    assert {path: tuned[path] for *_, path, _, _ in SETTINGS} == {s[3]: s[5] for s in SETTINGS}
    if first == "boot":
        host.reboot({path: text for path, text in untuned.items() if path.startswith("/sys/")})
    if first == "rollback":
        assert moves(tuneprof("rollback", "zswap.enabled")) == {f"{ZSWAP}/enabled": ("Y", "N")}
    elif first != "off":
        assert tuneprof(first).get("skipped", []) == []
        assert all(host[path] == tuned[path] for *_, path, _, _ in SETTINGS)
    assert tuneprof("off")["skipped"] == []
    assert all(host[path] == untuned[path] for *_, path, _, _ in SETTINGS)


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize(
    ("option", "value", "said"),
    [
        ("zswap.max_pool_percent", "150", "all of the memory"),
        ("lru_gen.min_ttl_ms", "1000s", "kill programs"),
        ("ksm.run", "2", "unmerging takes 8G"),
        ("clocksource", "jiffies", "each tick"),
        ("smt", "forceoff", "could not be undone"),
        ("pstate_mode", "off", "frequencies"),
    ],
)
def test_guards(tuneprof, host, kernel, option, value, said, by_path):
    host[f"{KSM}/pages_sharing"], host[f"{CLOCKS}/available_clocksource"] = 2 << 20, "tsc jiffies"
    section, _, _, path, _, _ = next(row for row in SETTINGS if row[1] == option)
    line = f"[sysfs]\n{path}" if by_path else f"[{section}]\n{option}"
    message = tuneprof.apply(f"{line} = {value}", exits=2)["error"]["message"]
    assert all(part in message for part in ("p.conf:2", said, "--force"))
    assert kernel.writes == []


def test_unmerging_that_fits_is_not_refused(tuneprof, host):
    host[f"{KSM}/pages_sharing"] = 1000
    assert tuneprof.targets("[vm]\nksm.run = 2") == {"ksm.run": "2"}


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("[vm]\nzswap.enabled = 2", "not true or false"),
        ("[vm]\nksm.run = 3", "up to 2"),
        (f"[sysfs]\n{KSM}/run = 3", "up to 2"),
        ("[vm]\nlru_gen.min_ttl_ms = 1G", "1G"),
        ("[cpu]\nsmt = 0", "not a choice"),
        ("[scheduler]\npreempt = ful", "did you mean full"),
        ("[scheduler]\nworkqueue_cpus = 9", "no CPU 9"),
        (f"[sysfs]\n{WORKQUEUES} = 0", "names no CPU"),
    ],
)
def test_mistakes(tuneprof, kernel, line, said):
    error = tuneprof.apply(line, exits=2)["error"]
    assert ("p.conf:2" in error["message"], said in str(error), kernel.writes) == (True, True, [])


@pytest.mark.parametrize(
    "line",
    ["[vm]\nzswap.compressor = md5", f"[sysfs]\n{CLOCK} = nonesuch", "[cpu]\nclocksource = x"],
)
def test_a_name_that_the_kernel_would_take_and_ignore_is_not_written(tuneprof, kernel, line):
    assert [each["status"] for each in tuneprof.apply(line)["skipped"]] == ["unsupported"]
    assert kernel.writes == []


def test_the_compressor_is_there_before_zswap_starts(tuneprof, host, kernel):
    host["/proc/meminfo"] = host.path("/proc/meminfo").read_text() + "SwapTotal: 0 kB"
    host["/lib/modules/6.12.0/modules.dep"] = "kernel/crypto/lz4.ko:"
    applied = tuneprof.apply("[vm]\nzswap.enabled = 1\nzswap.compressor = lz4")
    assert kernel.writes == [("compressor", "lz4"), ("enabled", "Y")]
    assert "swap" in applied["changes"][1]["note"]


def test_ksms_advisor_has_the_rate(tuneprof, host):
    host[f"{KSM}/advisor_mode"] = "none [scan-time]"
    assert "advisor" in tuneprof.apply("[vm]\nksm.pages_to_scan = 7")["skipped"][0]["note"]
    tuneprof.apply(f"[vm]\nksm.pages_to_scan = 7\n[sysfs]\n{KSM}/advisor_mode = none")
    assert host[f"{KSM}/pages_to_scan"] == "7"


@pytest.mark.parametrize(("booted", "written"), [("ro", ""), ("ro clocksource=tsc", "tsc")])
def test_an_undo_lets_the_kernel_choose_its_clock_again(tuneprof, host, kernel, booted, written):
    host["/proc/cmdline"] = booted
    tuneprof.apply("[cpu]\nclocksource = hpet")
    tuneprof("off")
    assert [text for _, text in kernel.writes] == ["hpet", written]


def test_the_early_clock_is_not_the_one_to_return_to(tuneprof, host):
    host[CLOCK] = "tsc-early"
    tuneprof.apply("[cpu]\nclocksource = hpet")
    tuneprof("off")
    assert host[CLOCK] == "tsc"


def test_the_workqueues_original_is_what_was_asked_for(tuneprof, host, kernel):
    host[WORKQUEUES], host[f"{WORKQUEUES}_requested"] = "3f", "ff"
    assert moves(tuneprof.apply("[scheduler]\nworkqueue_cpus = 0")) == {
        "scheduler:workqueue_cpus": ("ff", "1")
    }
    tuneprof("off")
    assert kernel.writes[-1] == ("cpumask", "ff")


@pytest.mark.parametrize(
    ("own", "lines", "mask"),
    [
        ("ff", "", "3f"),
        ("f0", "", "30"),
        ("c0", "", "3f"),
        ("ff", "workqueue_cpus = 7", "80"),
        ("ff", "kthread_process = false", "ff"),
    ],
)
def test_isolation_moves_the_workqueues(tuneprof, host, own, lines, mask):
    host[WORKQUEUES] = own
    tuneprof.apply("[scheduler]\nisolated_cores = 4")
    tuneprof.apply(f"[scheduler]\n{lines}\nisolated_cores = 6-7")
    assert host[WORKQUEUES] == mask
    tuneprof("off")
    assert host[WORKQUEUES] == own


def test_but_not_in_a_tuned_profile(tuneprof, host):
    tuneprof("apply", host.profile("t", "[scheduler]\nisolated_cores = 6-7", tuned=True))
    assert host[WORKQUEUES] == "ff"


def test_capture_has_them_and_its_profile_changes_nothing(tuneprof, host):
    host[f"{CPU}/possible"] = "0-7"
    captured = tuneprof("capture", "--all")
    assert {each["key"] for each in captured["keys"]} >= {s[1] for s in SETTINGS} - {"preempt"}
    assert tuneprof.targets(captured["text"]) == {}
    assert {"zswap.enabled", "smt"} <= {each["key"] for each in tuneprof("capture")["keys"]}


SMALL = f"{THP}/hugepages-64kB"


@pytest.mark.parametrize(
    ("words", "size"),
    [
        (("set", "transparent_hugepages=never"), "inherit"),
        ("transparent_hugepages = never", "inherit"),
        ("transparent_hugepages = never\ntransparent_hugepage.64K.enabled = always", "always"),
        ("transparent_hugepages = madvise", "always"),
    ],
)
def test_never_reaches_the_sizes_that_would_ignore_it(tuneprof, host, words, size):
    host[f"{SMALL}/enabled"] = "[always] inherit madvise never"
    tuneprof(*words) if isinstance(words, tuple) else tuneprof.apply(f"[vm]\n{words}")
    assert host[f"{SMALL}/enabled"] == size
    tuneprof("verify")
    tuneprof("rollback", "transparent_hugepages")
    assert host[f"{SMALL}/enabled"] == "always"


def test_shmems_force_and_a_sizes_inherit(tuneprof, host, kernel):
    host[f"{SMALL}/shmem_enabled"] = "always [inherit] never"
    force = "[vm]\ntransparent_hugepage.shmem_enabled = force\n"
    assert "64K.shmem_enabled = inherit" in tuneprof.apply(force, exits=2)["error"]["message"]
    tuneprof.apply(force + "transparent_hugepage.64K.shmem_enabled = never")
    assert "force" in tuneprof.error("set", "transparent_hugepage.64K.shmem_enabled=inherit")
    tuneprof("off")
    assert [text for _, text in kernel.writes] == ["never", "force", "never", "inherit"]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("/sys/block/sda/queue/write_cache", "write through"),
        ("/sys/devices/d/scsi_disk/0:0:0:0/cache_type", "temporary write through"),
    ],
)
def test_a_cache_that_stays_on_must_be_flushed(tuneprof, host, path, value):
    host[path] = "write back"
    assert "stop flushing" in tuneprof.error("set", f"{path}={value}")
    tuneprof("set", f"{path}={value}", "--force")
    tuneprof("off")
    assert host[path] == "write back"


@pytest.mark.parametrize(("release", "status"), [("6.19.0", "ok"), ("7.0.1", "unsupported")])
def test_a_sysctl_that_the_kernel_ignores(tuneprof, host, release, status):
    host["vm.laptop_mode"], host.facts["uname"][2] = 0, release
    host.save_facts()
    tuneprof.apply("[sysctl]\nvm.laptop_mode = 5")
    assert statuses(tuneprof("verify")) == {"vm.laptop_mode": status}


def test_isolation_in_a_later_layer_only_narrows_the_workqueues(tuneprof, host):
    few = host.profile("few", "[scheduler]\nworkqueue_cpus = 0,6")
    tuneprof("apply", few, host.profile("iso", "[scheduler]\nisolated_cores = 6-7"))
    assert int(host[WORKQUEUES], 16) == 1


def test_a_choice_with_two_letters_swapped_gets_a_warning(tuneprof):
    (warning,) = tuneprof.plan("[cpu]\nclocksource = hpte")["warnings"]
    assert warning["hint"] == "did you mean hpet?"
