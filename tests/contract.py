"""What the fake kernel and the real one must both do. It leaves either as it found it."""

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
