"""The guest's hardware, as the kernel shows it."""

from tests.vm.guest_host import LUN_WWID

POLICY = "/sys/devices/system/cpu/cpufreq/policy"


def pools(guest, kib=2048, counter="nr"):
    return guest[
        f"/sys/devices/system/node/node[01]/hugepages/hugepages-{kib}kB/{counter}_hugepages"
    ]


def table(guest):
    return guest.sh(f"dmsetup table {LUN_WWID}")
