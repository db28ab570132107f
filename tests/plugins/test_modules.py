import shutil

import pytest

from tests.command import statuses
from tuneprof.host.snapshot import SnapshotHost


def test_module_parameters(tuneprof, host):
    host["/sys/module/loop/parameters/max_part"] = 0
    tuneprof.apply("[modules]\nloop = max_part=8\nnosuch = a=1")
    assert host["/etc/modprobe.d/zz-tuneprof.conf"].endswith("options loop max_part=8")
    tuneprof("off")
    assert not host.path("/etc/modprobe.d/zz-tuneprof.conf").exists()


def test_a_built_in_module_is_loaded_but_reads_no_file(tuneprof, host, monkeypatch):
    monkeypatch.setattr(SnapshotHost, "runs_programs", True)
    host["/lib/modules/6.12.0/modules.builtin"] = "kernel/block/mq-deadline.ko"
    tuneprof.apply("[modules]\nmq_deadline = +r")
    assert statuses(tuneprof("verify")) == {"mq_deadline:parameters": "ok"}
    (skipped,) = tuneprof.plan("[modules]\nmq_deadline = a=1")["skipped"]
    assert "put mq_deadline.a=1 under [bootloader]" in skipped["note"]


@pytest.mark.parametrize("live", [None, "30", "240"])
@pytest.mark.parametrize(
    ("path", "text", "named"),
    [
        ("/proc/cmdline", "ro nvme_core.io_timeout=30", "command line"),
        ("/proc/cmdline", "nvme_core.io_timeout=240 nvme-core.io-timeout=30", "command line"),
        ("/usr/lib/modprobe.d/zzz.conf", "options nvme-core a=1 \\\n io_timeout=30", "zzz.conf"),
    ],
)
def test_what_overrules_a_parameter_is_named(tuneprof, host, live, path, text, named):
    host["/lib/modules/6.12.0/modules.dep"] = "kernel/nvme-core.ko:"
    if live:
        host["/sys/module/nvme_core/parameters/io_timeout"] = live
    host[path] = text
    profile = "[modules]\nnvme_core = io_timeout=240 multipath=N"
    (change,) = tuneprof.apply(profile)["changes"]
    (setting,) = tuneprof("verify", exits=1)["settings"]
    for note in (change["note"], setting["note"]):
        assert named in note and "io_timeout=30" in note and "next loaded" not in note
    assert setting["found"] == "io_timeout=30 multipath=N"
    assert "multipath=N" in host["/etc/modprobe.d/zz-tuneprof.conf"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/proc/cmdline", "loop.max_part=0x8 loop.max_loop=1 -- loop.max_part=2"),
        ("/etc/modprobe.d/50-site.conf", "options loop max_part=2"),
    ],
)
def test_what_agrees_or_comes_earlier_is_not(tuneprof, host, path, text):
    host["/sys/module/loop/parameters/max_part"], host[path] = 8, text
    tuneprof.apply("[modules]\nloop = max_part=8")
    tuneprof("verify")


def test_set_names_it_too(tuneprof, host):
    host["/sys/module/loop/parameters/max_part"] = 2
    tuneprof.apply("[modules]\nloop = max_loop=1")
    host["/proc/cmdline"] = "loop.max_part=2"
    (change,) = tuneprof("set", "loop:parameters=max_part=8")["changes"]
    assert "command line" in change["note"]


@pytest.mark.parametrize(
    ("word", "relation", "winner"),
    [
        ("nvme-core.io-timeout=30", "fights", "this"),
        ("nvme_core.io_timeout=240", "agrees", None),
        ("nvme_core.multipath=N", "unmanaged", None),
    ],
)
def test_so_does_the_inventory(tuneprof, host, word, relation, winner):
    host["/sys/module/nvme_core/parameters/io_timeout"], host["/proc/cmdline"] = 30, word
    host["/sys/module/nvme_core/parameters/multipath"] = "N"
    tuneprof.apply("[modules]\nnvme_core = io_timeout=240")
    (item,) = tuneprof("inventory")["items"]
    assert (item["relation"], item["at_boot"]) == (relation, winner)


@pytest.mark.parametrize("has_device", [False, True])
def test_a_module_that_only_tuneprof_loads_is_unloaded_after_a_reboot_too(
    tuneprof, host, monkeypatch, has_device
):
    def modprobe(self, argv, *_, **__):
        if argv[:2] == ["modprobe", "-r"]:
            shutil.rmtree(host.path("/sys/module/nbd"), ignore_errors=True)
        elif argv[0] == "modprobe":
            host["/sys/module/nbd/initstate"] = "live"

    monkeypatch.setattr(SnapshotHost, "runs_programs", True)
    monkeypatch.setattr(SnapshotHost, "run", modprobe)
    host["/lib/modules/6.12.0/modules.dep"] = "kernel/nbd.ko:"
    tuneprof.apply("[modules]\nnbd = +r")
    host.reboot({})
    shutil.rmtree(host.path("/run"), ignore_errors=True)
    if has_device:
        host["/sys/module/nbd/drivers/pci:nbd/0000:00:05.0/modalias"] = "pci:"
    tuneprof("off")
    assert host.path("/sys/module/nbd").exists() == has_device


def test_a_module_that_is_reloaded_is_not_said_to_wait_for_that(tuneprof, host):
    host["/sys/module/loop/parameters/max_part"] = 0
    (change,) = tuneprof.plan("[modules]\nloop = +r max_part=8")["changes"]
    assert change["note"] == "reloads the module; waits for the next load if the module is in use"
