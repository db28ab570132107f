import json
import shutil
import tarfile
import zlib
from pathlib import Path

import pytest

from tests.command import moves
from tuneprof import paths
from tuneprof.errors import DamagedJournalError
from tuneprof.host import open_host
from tuneprof.host.daemon_link import PUBLISHED
from tuneprof.journal import boots, encoding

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
    host.path(paths.JOURNAL).unlink()
    for command in ("status", "off", "repair-journal"):
        assert "newer tuneprof" in tuneprof.error(command, exits=5)
    assert host["vm.swappiness"] == "1"


def unpack(host, name):
    """Earlier releases wrote these, and they are never made again."""
    shutil.rmtree(host.root)
    with tarfile.open(FIXTURES / f"{name}.tar.gz") as archive:
        archive.extractall(host.root, filter="tar")


def test_a_state_of_format_3_that_has_lost_its_checksum_is_damaged(host):
    unpack(host, "format-3")
    fields = json.loads(host.path(PUBLISHED).read_text())
    del fields["check"]
    with pytest.raises(DamagedJournalError, match="checksum"):
        encoding.from_json(json.dumps(fields).encode(), PUBLISHED)


def test_the_state_of_format_3_opens_whole(tuneprof, host):
    unpack(host, "format-3")
    status = tuneprof("status")
    assert status["profiles"] == ["base", "orders", "postgresql", "risky", "night"]
    assert status["variables"] == {"ahead": "512", "shared_memory": "1G"}
    assert [
        (o["name"], o["value"], o["reason"], bool(o["until"])) for o in status["overrides"]
    ] == [
        ("vm.vfs_cache_pressure", "50", "CHG-2", False),
        ("vm.swappiness", None, "", False),
        ("net.core.somaxconn", "1024", "INC-3", True),
    ]
    assert [each["name"] for each in status["failures"]] == ["vm.max_map_count"]
    assert status["confirm_within"] is not None
    assert [(t["state"], t["reason"]) for t in tuneprof("history")["transactions"]] == [
        ("done", "CHG-1"),
        ("done", "CHG-2"),
        ("done", ""),
        ("partial", ""),
        ("partial", ""),
        ("done", ""),
        ("done", "INC-3"),
        ("partial", ""),
    ]
    (event,) = tuneprof("drift")["events"]
    assert (event["old"], event["new"]) == ("4096", "1024")
    assert event["writer"]["command_line"] == "sysctl -w net.core.somaxconn=1024"
    assert boots.read(open_host(str(host.root))).good.tuning.layers[0].names[-1] == "risky"


def test_the_copy_of_a_state_of_format_3_brings_the_originals_back(tuneprof, host):
    unpack(host, "format-3")
    host.path(paths.JOURNAL).unlink()
    tuneprof("off")
    names = ("vm.nr_hugepages", "vm.dirty_expire_centisecs", "/etc/kernel/cmdline")
    assert [host[name] for name in names] == ["0", "3000", "ro"]
    assert host["/sys/block/nvme0n1/queue/read_ahead_kb"] == "128"


def test_a_private_and_forced_state_of_format_3_opens_whole(tuneprof, host):
    unpack(host, "format-3-private")
    status = tuneprof("status")
    assert (status["forced"], status["reason"]) == (["vm.max_map_count"], "CHG-4")
    host.path(paths.JOURNAL).unlink()
    assert tuneprof("show")["variables"][0]["value"] == "hunter2"
    host.reboot({"vm.max_map_count": "65530"})
    tuneprof("boot")
    assert host["vm.max_map_count"] == "10"


def test_an_unconfirmed_apply_of_format_3_reverts_without_the_refused_value(tuneprof, host):
    unpack(host, "format-3")
    tuneprof("confirm", "--no")
    assert tuneprof("status")["profiles"] == ["base", "orders", "postgresql", "risky"]
    assert host["vm.max_map_count"] == "65530"


def test_what_format_3_had_published_is_closed_by_the_next_command(tuneprof, host):
    unpack(host, "format-3")
    assert "CHG-2" in host.path(PUBLISHED).read_text()
    tuneprof("confirm", "--no")
    assert "CHG-2" not in host.path(PUBLISHED).read_text()
