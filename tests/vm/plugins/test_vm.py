"""Transparent huge pages, zswap, the multi-generational LRU and KSM."""

import pytest

from tests.fakehost import THP
from tests.fakesysfs import KSM, LRU_GEN, MIN_TTL, ZSWAP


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


def test_sizes_of_thp_follow_never_and_make_way_for_force(guest):
    small = f"{THP}/hugepages-64kB"
    guest.preset(f"{small}/enabled", "always")
    guest.preset(f"{small}/shmem_enabled", "inherit")
    guest.apply("""
        [vm]
        transparent_hugepages = never
        transparent_hugepage.shmem_enabled = force
        transparent_hugepage.64K.shmem_enabled = never
    """)
    assert (guest[f"{small}/enabled"], guest[f"{THP}/shmem_enabled"]) == ("inherit", "force")
    guest.tuneprof("off")
    assert (guest[f"{small}/enabled"], guest[f"{small}/shmem_enabled"]) == ("always", "inherit")


def test_zswap_the_lru_and_ksm(guest):
    guest.apply("""
        [vm]
        zswap.enabled = true
        zswap.compressor = nonesuch|zstd
        zswap.max_pool_percent = 35%
        lru_gen.enabled = 1
        lru_gen.min_ttl_ms = 1001
        ksm.run = on
        ksm.pages_to_scan = 500
        ksm.sleep_millisecs = 1s
    """)
    files = [f"{ZSWAP}/{name}" for name in ("enabled", "compressor", "max_pool_percent")]
    files += [
        LRU_GEN,
        MIN_TTL,
        *(f"{KSM}/{n}" for n in ("run", "pages_to_scan", "sleep_millisecs")),
    ]
    assert guest[" ".join(files)] == "Y zstd 35 0x0001 1004 1 500 1000"
    guest.tuneprof("rollback", f"{ZSWAP}/compressor")
    assert guest[" ".join(files[:2])] == "Y lzo"
