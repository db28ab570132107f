from tests.fakehost import THP


def test_one_kernel_setting_is_one_knob(tuneprof):
    plan = tuneprof.plan(f"""
        [vm]
        dirty_bytes = 1G
        transparent_hugepages = never
        transparent_hugepage.64K.enabled = always
        [disk]
        devices = sda
        readahead = 8
        [sysctl]
        vm.dirty_ratio = 30
        [sysfs]
        {THP}/enabled = madvise
        {THP}/hugepages-64kB/enabled = inherit
        /sys/block/sd?/queue/read_ahead_kb = 16
        /sys/class/block/sda/queue/read_ahead_kb = 32
    """)
    assert [each["after"] for each in plan["changes"]] == ["30%", "madvise", "inherit", "32"]
