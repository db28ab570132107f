"""What the fake kernel and the real one must both do. It leaves either as it found it."""

from tests import fakesysfs
from tests.fakehost import THP


def check(kernel, disk):
    assert not kernel.accepts("vm.swappiness", 201)
    assert kernel["vm.swappiness"] == "60"

    assert kernel.accepts("vm.dirty_bytes", 2**20)
    assert kernel["vm.dirty_ratio"] == "0"
    assert not kernel.accepts("vm.dirty_bytes", 0)
    assert kernel.accepts("vm.dirty_ratio", 20)
    assert kernel["vm.dirty_bytes"] == "0"

    reserve = int(kernel["vm.min_free_kbytes"])
    assert kernel.accepts(f"{THP}/enabled", "never")
    assert int(kernel["vm.min_free_kbytes"]) < reserve
    assert kernel.accepts(f"{THP}/enabled", "always")
    assert int(kernel["vm.min_free_kbytes"]) == reserve

    queue = f"/sys/block/{disk}/queue"
    assert kernel.accepts(f"{queue}/read_ahead_kb", 6)
    assert kernel[f"{queue}/read_ahead_kb"] == "4"
    assert kernel.accepts(f"{queue}/read_ahead_kb", 128)

    requests = kernel[f"{queue}/nr_requests"]
    assert kernel.accepts(f"{queue}/scheduler", "mq-deadline")
    assert kernel.accepts(f"{queue}/nr_requests", 32)
    assert kernel.accepts(f"{queue}/scheduler", "none")
    assert kernel[f"{queue}/nr_requests"] == requests


def check_forms(kernel, device):
    """`device` is a disk's number. The cgroup of `fakesysfs` must exist, and be empty."""
    for path, text, reading in [
        (fakesysfs.IO_MAX, f"{device} wbps=99", f"{device} rbps=max wbps=99 riops=max wiops=max"),
        (fakesysfs.IO_MAX, "", None),
        (fakesysfs.IO_MAX, f"{device} wbps=max", ""),
        (fakesysfs.IO_WEIGHT, "50", "default 50"),
        (fakesysfs.IO_WEIGHT, "default 100", "default 100"),
        (fakesysfs.CONTROLLERS, "+pids +io", "io pids"),
        (fakesysfs.CONTROLLERS, "io", None),
        (fakesysfs.CONTROLLERS, "-io -pids", ""),
        (fakesysfs.FEATURES, "PLACE_LAG TTWU_QUEUE", None),
        (fakesysfs.PREEMPT, "none (voluntary) full", None),
        (fakesysfs.PREEMPT, "voluntary", "none (voluntary) full"),
        (fakesysfs.LRU_GEN, "y", "0x0007"),
        (fakesysfs.MIN_TTL, "1001", "1004"),
        (fakesysfs.MIN_TTL, "0", "0"),
        (fakesysfs.DEMOTION, "0", "false"),
        (fakesysfs.SCOPE, "default", "default (cache)"),
    ]:
        assert kernel.accepts(path, text) == (reading is not None), (path, text)
        assert reading in (None, kernel[path]), (path, text)
