import errno

import pytest

from tests import contract, fakesysfs
from tests.command import moves, statuses
from tests.fakesysfs import (
    CGROUP,
    CONTROLLERS,
    DEMOTION,
    FEATURES,
    HASH_POLICY,
    IO_MAX,
    IO_WEIGHT,
    LRU_GEN,
    PREEMPT,
    SCOPE,
    SYNC_SPEED,
)
from tuneprof.host import revert_plan
from tuneprof.plugins import sysfs
from tuneprof.plugins.sysfs import forms, tables

RPS = "/sys/class/net/eth0/queues/rx-0/rps_cpus"


@pytest.mark.parametrize(
    ("mask", "written"),
    [("1,0", "00000001,00000000"), ("f,f", "0000000f,0000000f"), ("0,0010", "00000000,00000010")],
)
def test_each_comma_group_of_a_cpu_mask_is_32_bits(tuneprof, host, mask, written):
    host[RPS] = "00000000,00000000"
    tuneprof.apply(f"[sysfs]\n{RPS} = {mask}")
    assert host[RPS] == written


def test_a_group_that_is_too_wide_is_refused(tuneprof, host):
    host[RPS] = "00"
    refused = tuneprof.apply(f"[sysfs]\n{RPS} = 1,100000000", exits=2)
    assert "1 to 8 digits" in refused["error"]["message"]


def test_sysfs_values_are_compared_by_meaning(tuneprof, host):
    host["/sys/module/m/parameters/on"] = "Y"
    host["/sys/module/m/parameters/mode"] = "a [b] c"
    host["/sys/module/m/parameters/size"] = "16"
    host["/sys/class/net/e/queues/rx-0/rps_cpus"] = "00000000,00000003"
    assert tuneprof.targets("""
        [sysfs]
        /sys/module/m/parameters/on = 1
        /sys/module/m/parameters/mode = z|c
        /sys/module/m/parameters/size = >8
        /sys/class/net/*/queues/rx-*/rps_cpus = 3
        /sys/module/absent/parameters/x = 1
    """) == {"/sys/module/m/parameters/mode": "c"}


@pytest.fixture
def forms_kernel(kernel):
    fakesysfs.install(kernel)
    return kernel


def test_the_fake_kernel_keeps_the_contract(forms_kernel):
    contract.check_forms(forms_kernel, "8:0")


THROTTLED = "259:0 rbps=max wbps=10485760 riops=max wiops=max"
FORMS = [
    (IO_MAX, "259:0 wbps=10485760", THROTTLED),
    (IO_MAX, "259:0 wbps=10M 8:0 riops=5", f"{THROTTLED} 8:0 rbps=max wbps=max riops=5 wiops=max"),
    (IO_WEIGHT, "8:0 300", "default 100 8:0 300"),
    (IO_WEIGHT, "50", "default 50"),
    (CONTROLLERS, "+cpu +io -pids", "cpu io"),
    (FEATURES, "HRTICK NO_TTWU_QUEUE", "PLACE_LAG HRTICK NO_TTWU_QUEUE"),
    (PREEMPT, "lazy|none", "(none) voluntary full"),
    (LRU_GEN, "n", "0x0000"),
    (LRU_GEN, "5", "0x0005"),
    (DEMOTION, "1", "true"),
    (SCOPE, "numa", "numa"),
    (SYNC_SPEED, "5000", "5000 (local)"),
    (HASH_POLICY, "layer3+4", "layer3+4 1"),
]


@pytest.mark.parametrize(("path", "value", "reading"), FORMS)
def test_each_form_is_set_and_undone(tuneprof, host, forms_kernel, path, value, reading):
    before = host.state()
    for undo in (["off"], ["rollback", "--transaction"], ["rollback", path]):
        tuneprof.apply(f"[sysfs]\n{path} = {value}")
        assert host[path] == reading
        assert set(statuses(tuneprof("verify")).values()) == {"ok"}
        assert tuneprof("plan", "p")["changes"] == []
        tuneprof(*undo)
        assert host.state() == before


@pytest.mark.parametrize(("path", "value", "reading"), FORMS)
def test_each_form_is_undone_when_a_later_line_fails(
    tuneprof, host, forms_kernel, path, value, reading
):
    before = host.state()
    tuneprof.apply(f"[sysfs]\n{path} = {value}\n[sysctl]\nvm.swappiness = 900", exits=3)
    assert forms_kernel.writes[0][0] == path.rpartition("/")[2]
    assert host.state() == before


@pytest.mark.parametrize(("path", "value", "reading"), FORMS)
def test_each_form_is_undone_by_plain_writes_alone(
    tuneprof, host, forms_kernel, daemon_runs, monkeypatch, path, value, reading
):
    def write(real, text, flags):
        assert forms_kernel.accepts(real.removeprefix(str(host.root)), text.strip())

    before = host.state()
    tuneprof.apply(f"[sysfs]\n{path} = {value}", "--confirm-within", "1m")
    _, entries = revert_plan.parse(host.path(revert_plan.PATH).read_bytes())
    monkeypatch.setattr(revert_plan.files, "write_once", write)
    assert revert_plan.follow(entries, str(host.root)) == len(entries)
    assert host.state() == before
    assert revert_plan.follow(entries, str(host.root)) == 0


@pytest.mark.parametrize(("path", "value", "reading"), FORMS[:10])
def test_a_snapshot_takes_each_form_as_the_kernel_does(tuneprof, host, path, value, reading):
    fakesysfs.lay_out(host)
    before = host.state()
    tuneprof.apply(f"[sysfs]\n{path} = {value}")
    assert host[path] == reading
    tuneprof("off")
    assert host.state() == before


def test_an_undo_leaves_the_keys_that_others_have_set(tuneprof, host, forms_kernel):
    assert forms_kernel.accepts(IO_MAX, "259:0 wbps=5000")
    tuneprof.apply(f"[sysfs]\n{IO_MAX} = 259:0 wbps=max rbps=1M\n{CONTROLLERS} = +io")
    assert forms_kernel.accepts(IO_MAX, "259:0 riops=7")
    assert forms_kernel.accepts(CONTROLLERS, "+pids")
    tuneprof("verify")
    assert tuneprof("off")["skipped"] == []
    assert host[IO_MAX] == "259:0 rbps=max wbps=5000 riops=7 wiops=max"
    assert host[CONTROLLERS] == "pids"


def test_one_key_can_be_named_overridden_and_exported(tuneprof, host, forms_kernel):
    tuneprof.apply(f"[sysfs]\n{IO_MAX}@259:0/wbps = 1M\n{FEATURES} = HRTICK GONE")
    assert statuses(tuneprof("verify"))[f"{FEATURES}@GONE"] == "unsupported"
    assert moves(tuneprof("set", f"{IO_MAX}=259:0 wbps=10M")) == {
        f"{IO_MAX}@259:0/wbps": ("1048576", "10485760")
    }
    assert f"{IO_MAX}@259:0/wbps = 10485760" in tuneprof("export")["text"]
    tuneprof("unset", IO_MAX)
    assert "wbps=1048576 " in host[IO_MAX]


@pytest.mark.parametrize(
    ("path", "live", "value"),
    [
        (LRU_GEN, "0x0007", "y"),
        (LRU_GEN, "0x0007", "7"),
        (DEMOTION, "false", "0"),
        (DEMOTION, "true", "Y"),
        (HASH_POLICY, "layer3+4 1", "layer3+4"),
        (HASH_POLICY, "layer3+4 1", "1"),
        (SCOPE, "default (cache)", "default"),
        (f"{CGROUP}/memory.high", "1073741824", "1G"),
        (f"{CGROUP}/memory.high", "max", ">1G"),
        (f"{CGROUP}/cpu.max", "50000 100000", "50000"),
        (f"{CGROUP}/cpuset.cpus", "0-1", "0,1"),
        (f"{CGROUP}/cpu.uclamp.min", "20.00", "20"),
        ("/sys/kernel/mm/ksm/run", "1", "true"),
        ("/sys/devices/d/power/wakeup", "disabled", "0"),
        ("/sys/devices/d/passthru_err_log_enabled", "on", "1"),
        ("/sys/devices/d/group_fwd_mask", "0x4000", "16384"),
        ("/sys/devices/d/group_fwd_mask", "0x4000", ">8"),
        ("/sys/block/zram0/disksize", "268435456", "256M"),
    ],
)
def test_a_value_in_another_spelling_is_in_place(tuneprof, host, kernel, path, live, value):
    host[path] = live
    assert tuneprof.apply(f"[sysfs]\n{path} = {value}")["changes"] == kernel.writes == []
    tuneprof("verify")


@pytest.mark.parametrize(
    ("path", "live", "value", "written"),
    [
        ("/sys/devices/d/power/wakeup", "disabled", "true", "enabled"),
        ("/sys/kernel/mm/ksm/run", "0", "yes", "1"),
        ("/sys/devices/d/eh_deadline", "off", "0", "0"),
        ("/sys/devices/d/eh_deadline", "1", "off", "off"),
        ("/sys/devices/system/cpu/smt/control", "on", "1", "off"),
        (f"{CGROUP}/memory.high", "max", "<1G", "1073741824"),
        ("/sys/devices/d/driver_override", "(null)", "vfio-pci", "vfio-pci"),
    ],
)
def test_a_value_is_written_in_the_files_own_words(
    tuneprof, host, kernel, path, live, value, written
):
    host[path] = live
    tuneprof.apply(f"[sysfs]\n{path} = {value}")
    tuneprof("off")
    assert [text for _, text in kernel.writes] == [written, live.replace("(null)", "")]


def test_an_nvme_timeout_that_reads_off_is_restored_with_a_number(tuneprof, host, kernel):
    path = "/sys/devices/virtual/nvme-fabrics/ctl/nvme1/fast_io_fail_tmo"
    host[path] = kernel.taken["fast_io_fail_tmo", "-1"] = "off"
    kernel.refused.add(("fast_io_fail_tmo", "off"))
    tuneprof("set", f"{path}=5")
    tuneprof("off")
    assert host[path] == "off"


def test_a_part_of_the_lru_that_the_hardware_lacks_is_no_failure(tuneprof, host, kernel):
    host[LRU_GEN] = kernel.taken["enabled", "0x0007"] = "0x0001"
    tuneprof.apply(f"[sysfs]\n{LRU_GEN} = y")
    tuneprof("verify")
    assert tuneprof("apply")["changes"] == []


def test_a_size_with_a_unit_does_not_slip_past_the_guard(tuneprof, host):
    host["/sys/fs/cgroup/system.slice/memory.max"] = "max"
    assert "starve" in tuneprof.error("set", "/sys/fs/cgroup/system.slice/memory.max=1M")


def test_the_weight_that_idling_resets_comes_back(tuneprof, host, kernel):
    host[f"{CGROUP}/cpu.idle"], host[f"{CGROUP}/cpu.weight"] = 0, 150
    kernel.resets["cpu.idle"] = {f"{CGROUP}/cpu.weight": 100}
    tuneprof.apply(f"[sysfs]\n{CGROUP}/cpu.idle = 1")
    tuneprof("off")
    assert host[f"{CGROUP}/cpu.weight"] == "150"


@pytest.mark.parametrize(
    ("path", "live", "value"),
    [
        ("/sys/block/zram0/disksize", "0", "256M"),
        ("/sys/block/zram0/mem_limit", None, "1G"),
        ("/sys/block/sda/device/delete", None, "1"),
        ("/sys/kernel/security/lockdown", "[none] integrity", "integrity"),
        ("/sys/devices/system/cpu/smt/control", "on", "forceoff"),
        ("/sys/firmware/acpi/platform_profile", "custom", "performance"),
        ("/sys/firmware/acpi/interrupts/gpe17", "  0  EN enabled unmasked", "disable"),
        ("/sys/kernel/debug/dynamic_debug/control", "# file:line\nmain.c:1 =_", "file main.c +p"),
        ("/sys/kernel/tracing/set_event", "", "sched:sched_switch"),
        ("/sys/kernel/tracing/buffer_size_kb", "7 (expanded: 1408)", "4096"),
        ("/sys/module/m/parameters/name", "(null)", "x"),
        (f"{CGROUP}/cgroup.procs", "77", "78"),
        (f"{CGROUP}/cgroup.type", "domain", "threaded"),
        (f"{CGROUP}/cpuset.cpus", "", "0"),
        (CONTROLLERS, "memory", "-memory"),
        ("/sys/class/net/bonding_masters", "bond0", "-bond0"),
    ],
)
def test_what_cannot_be_undone_is_refused_beforehand(tuneprof, host, kernel, path, live, value):
    host[f"{CGROUP}/cgroup.events"], host[f"{CGROUP}/child/cgroup.procs"] = "populated 1", 1
    host[path] = live or ""
    if live is None:
        host.path(path).chmod(0o200)
    host.profile("p", f"[sysctl]\nvm.swappiness = 1\n[sysfs]\n{path} = {value}")
    for command in ("plan", "apply"):
        message = tuneprof.error(command, "p")
        assert ("p.conf:4: " in message, "could not be undone" in message) == (True, True)
    assert kernel.writes == []
    assert len(tuneprof("apply", "p", "--force")["changes"]) == 2


def test_a_forced_one_way_write_is_listed_by_off_and_not_written_back(tuneprof, host, kernel):
    host["/sys/block/zram0/disksize"] = 0
    tuneprof("set", "/sys/block/zram0/disksize=4096", "--force")
    assert [each["status"] for each in tuneprof("off", exits=4)["skipped"]] == ["final"]
    assert kernel.writes == [("disksize", "4096")]


@pytest.mark.parametrize(
    ("path", "live", "value"),
    [
        ("/sys/devices/system/node/node0/compact", None, "1"),
        ("/sys/module/m/parameters/name", "", "a b"),
        ("/sys/devices/d/ifalias", "", "up link"),
        ("/sys/devices/d/cache_type", "write back", "write through"),
        ("/sys/devices/d/ratios", "1 2 3", "4 5 6"),
        (f"{CGROUP}/cpuset.cpus", "", "0"),
    ],
)
def test_what_can_be_undone_or_leaves_nothing_is_not_refused(tuneprof, host, path, live, value):
    host[path] = live or ""
    if live is None:
        host.path(path).chmod(0o200)
    before = host.state()
    assert len(tuneprof.apply(f"[sysfs]\n{path} = {value}")["changes"]) == 1
    tuneprof("off")
    assert host.state() == before


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        (IO_MAX, "wbps=1", "DEVICE FIELD=VALUE"),
        (IO_MAX, "8:0", "DEVICE FIELD=VALUE"),
        (IO_MAX, "8:0 wpbs=1", "wbps"),
        (IO_MAX, "8:0 wbps=fast", "not a number"),
        (f"{IO_MAX}@wbps", "1", "no field"),
        (IO_WEIGHT, "8:0 1 2", "NAME VALUE"),
        (CONTROLLERS, "cpu", "+NAME or -NAME"),
        (CONTROLLERS, "+", "not a name"),
        (FEATURES, '""', "nothing to set"),
        (DEMOTION, "2", "true or false"),
        (LRU_GEN, "maybe", "true or false"),
    ],
)
def test_mistakes_in_a_form(tuneprof, forms_kernel, path, value, said):
    error = tuneprof.apply(f"[sysfs]\n{path} = {value}", exits=2)["error"]
    assert "p.conf:2" in error["message"]
    assert said in str(error)
    assert forms_kernel.writes == []


@pytest.mark.parametrize("applies_again", [False, True])
@pytest.mark.parametrize(
    ("path", "value"), [(IO_MAX, "259:0 wbps=10485760"), (PREEMPT, "none"), (SYNC_SPEED, "5000")]
)
def test_what_an_earlier_release_recorded_as_whole_text_is_undone(
    tuneprof, host, forms_kernel, monkeypatch, path, value, applies_again
):
    before = host.state()
    with monkeypatch.context() as earlier:
        earlier.setattr(tables, "by_path", lambda path: None)
        earlier.setattr(forms, "by_path", lambda path: forms.Form())
        earlier.setattr(sysfs.SysfsKnob, "objection", lambda *arguments: None)
        tuneprof.apply(f"[sysfs]\n{path} = {value}")
    tuned = host.state()
    if applies_again:
        tuneprof("apply")
        assert host.state() == tuned
    assert tuneprof("off")["skipped"] == []
    assert host.state() == before != tuned


def test_the_timed_revert_tries_a_busy_file_again(host, monkeypatch):
    host["/sys/kernel/file"] = 2
    refusals, write_once = [fakesysfs.refusal(errno.EBUSY)] * 2, revert_plan.files.write_once

    def write(*arguments):
        if refusals:
            raise refusals.pop()
        write_once(*arguments)

    monkeypatch.setattr(revert_plan.files, "write_once", write)
    entry = revert_plan.WayBack("/sys/kernel/file", ["2"], [("/sys/kernel/file", "1")])
    assert (revert_plan.follow([entry], str(host.root)), host["/sys/kernel/file"]) == (1, "1")


def test_a_throttle_follows_the_disk_that_a_path_names(tuneprof, host, forms_kernel):
    line = f"[sysfs]\n{IO_MAX} = /dev/disk/by-id/data wbps=1M"
    assert [each["status"] for each in tuneprof.plan(line)["skipped"]] == ["unmatched"]
    host["/dev/sda"] = host["/dev/nvme0n1"] = ""
    host.link("/dev/disk/by-id/data", "/dev/sda")
    untuned = host.state()
    done = tuneprof.apply(line)
    assert (list(moves(done)), done["warnings"]) == ([f"{IO_MAX}@8:1/wbps"], [])
    host.reboot(untuned)
    host.link("/dev/disk/by-id/data", "/dev/nvme0n1")
    assert list(moves(tuneprof("boot"))) == [f"{IO_MAX}@8:2/wbps"]


@pytest.mark.parametrize("line", [f"{IO_MAX} = 8:0 wbps=1M", f"{IO_MAX}@8:0/wbps = 1M"])
def test_a_disks_number_gets_a_warning(tuneprof, forms_kernel, line):
    (warning,) = tuneprof.plan(f"[sysfs]\n{line}")["warnings"]
    assert "another disk" in warning["message"] and "/dev/disk/by-id" in warning["hint"]
