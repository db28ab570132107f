import shutil
import tarfile
from pathlib import Path

from tests.command import moves

FIXTURES = Path(__file__).parent.parent / "fixtures"


def test_a_snapshot_and_a_journal_of_format_1_open_whole(tuneprof, host):
    """The fixture is never made again: a later format gets one of its own."""
    shutil.rmtree(host.root)
    with tarfile.open(FIXTURES / "format-1.tar.gz") as archive:
        archive.extractall(host.root, filter="tar")
    status = tuneprof("status")
    assert (status["profiles"], status["variables"]) == (["orders"], {"shared_memory": "1G"})
    assert [each["name"] for each in status["overrides"]] == [
        "vm.vfs_cache_pressure",
        "sda:elevator",
    ]
    assert "interrupted" in status["unfinished"]
    assert [each["state"] for each in tuneprof("history")["transactions"]] == ["done"] * 3 + [
        "unfinished"
    ]
    assert moves(tuneprof("rollback")) == {"vm.vfs_cache_pressure": ("50", "100")}
    tuneprof("verify")
    assert tuneprof("rollback", "--transaction")["profiles"] == ["orders"]
    tuneprof("off")
    assert [host[name] for name in ("vm.swappiness", "vm.nr_hugepages", "vm.min_free_kbytes")] == [
        "60",
        "0",
        "90112",
    ]
