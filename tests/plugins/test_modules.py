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
