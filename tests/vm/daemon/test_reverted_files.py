"""The timed revert of files that do not take back the text that they show."""

from tests.fakesysfs import FEATURES, PREEMPT

CONTROLLERS = "/sys/fs/cgroup/cgroup.subtree_control"
IO_MAX = "/sys/fs/cgroup/system.slice/io.max"


def test_the_daemon_itself_lifts_a_throttle_and_restores_a_choice(guest):
    guest.afterwards(f"echo -io > {CONTROLLERS}")
    guest[CONTROLLERS] = "+io"
    device = guest[f"/sys/block/{guest.nvme}/dev"]
    files = f"cat {IO_MAX} {PREEMPT} {FEATURES}"
    before = guest.sh(files)
    lines = f"{IO_MAX} = {device} wbps=10485760\n{PREEMPT} = none\n{FEATURES} = NO_TTWU_QUEUE"
    guest.profile("p", f"[sysfs]\n{lines}")
    tuned = guest.sh(f"tuneprof apply p --confirm-within 10s >/dev/null && {files}")
    assert all(word in tuned for word in ("wbps=10485760", "(none)", "NO_TTWU_QUEUE"))
    guest.wait_for(lambda: guest.sh(files) == before, 40)
    guest.wait_for(lambda: guest.tuneprof("status")["profiles"] == [])
    said = guest.sh("journalctl -b -u tuneprof -o cat | grep 'put back at once' | tail -n 1")
    assert ": 3 put back at once" in said
    assert guest.tuneprof("off")["changes"] == []
