import json
import shutil
import tarfile
import zlib
from pathlib import Path

import pytest

from tests.command import moves
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.journal import store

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


@pytest.mark.parametrize("has_checksum", [True, False])
def test_a_state_of_a_newer_format_is_refused(tuneprof, host, has_checksum):
    tuneprof("set", "vm.swappiness=1")
    fields = json.loads(host.path(PUBLISHED).read_text())
    del fields["check"]
    body = json.dumps(fields | {"format": fields["format"] + 1})[:-1]
    host[PUBLISHED] = body + f',"check":{zlib.crc32(body.encode())}' * has_checksum + "}"
    host.path(store.JOURNAL).unlink()
    for command in ("status", "off", "repair-journal"):
        assert "newer tuneprof" in tuneprof.error(command, exits=5)
    assert host["vm.swappiness"] == "1"
