"""trial, on a slow disk."""

import pytest

from tests.vm.measure.loads import SLOW_DISK


@pytest.mark.exhaustive
def test_trial_keeps_read_ahead_and_not_an_irrelevant_sysctl(guest):
    guest.afterwards("modprobe -r null_blk")
    guest.sh(SLOW_DISK + "; echo 16 > /sys/block/nullb0/queue/read_ahead_kb")
    guest.profile("p", "[disk]\ndevices = nullb0\nreadahead = 1M\n[sysctl]\nkernel.msgmni = 31000")
    read = "dd if=/dev/nullb0 of=/dev/null bs=16k count=100".split()
    found = guest.tuneprof(
        "trial", "p", "--keep", "--prepare", "blockdev --flushbufs /dev/nullb0", "--", *read
    )
    print(
        [
            (each["name"], each["verdict"], each["effect"], each["low"], each["high"])
            for each in found["results"]
        ]
    )
    assert found["results"][0]["verdict"] == "better"
    # One honest trial in eighty calls such a change better, so that alone must not fail the suite.
    assert found["results"][1]["high"] > -10
    assert guest["kernel.msgmni"] == (
        "31000" if found["results"][1]["verdict"] == "better" else "32000"
    )
    assert guest.queue("nullb0", "read_ahead_kb") == "1024"
    guest.tuneprof("rollback", "nullb0:readahead")
    hang = "grep -qx 16 /sys/block/nullb0/queue/read_ahead_kb || { id -un > /tmp/who; sleep 99; }"
    guest.afterwards("rm /tmp/who")
    guest.tuneprof(
        "trial", "p", "--user", "nobody", "--timeout", "2", "--", "sh", "-c", hang, exits=3
    )
    assert (guest.queue("nullb0", "read_ahead_kb"), guest["/tmp/who"]) == ("16", "nobody")
