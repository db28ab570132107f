"""Transparent huge pages."""

import pytest

from tests.fakehost import THP


@pytest.mark.fresh_boot
def test_thp_moves_the_reserve(guest):
    """The kernel remembers until reboot that vm.min_free_kbytes was once written."""
    reserve = guest["vm.min_free_kbytes"]
    guest.apply("[vm]\ntransparent_hugepages = never")
    assert int(guest["vm.min_free_kbytes"]) < int(reserve) // 4
    guest.tuneprof("rollback")
    assert (guest[f"{THP}/enabled"], guest["vm.min_free_kbytes"]) == ("always", reserve)
    guest.tuneprof("off")

    guest.preset(f"{THP}/enabled", "never")
    guest["vm.min_free_kbytes"] = 20000
    guest.apply("[vm]\ntransparent_hugepages = always")
    assert guest["vm.min_free_kbytes"] == reserve
    guest.apply("[sysctl]\nvm.min_free_kbytes = 30000\n[vm]\ntransparent_hugepages = madvise")
    assert guest["vm.min_free_kbytes"] == "30000"
    guest.tuneprof("off")
    assert guest["vm.min_free_kbytes"] == "20000"


def test_the_other_thp_settings(guest):
    found = guest.apply("""
        [vm]
        transparent_hugepage.defrag = defer+madvise
        transparent_hugepage.shmem_enabled = advise
        transparent_hugepage.64K.enabled = madvise
        khugepaged.scan_sleep_millisecs = 2s
    """)
    files = ("defrag", "shmem_enabled", "khugepaged/scan_sleep_millisecs")
    assert [guest[f"{THP}/{file}"] for file in files] == ["defer+madvise", "advise", "2000"]
    if guest.kernel == "6.1":
        assert [each["status"] for each in found["skipped"]] == ["unsupported"]
    else:
        assert guest[f"{THP}/hugepages-64kB/enabled"] == "madvise"
