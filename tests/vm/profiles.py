"""Profiles that several tests apply."""

SHARED = """
    [sysctl]
    vm.swappiness = {}
    vm.vfs_cache_pressure = 50
    kernel.sem = 250 32000 100 128
    [vm]
    transparent_hugepages = never
    dirty_bytes = 512M
    [disk]
    devices = /dev/disk/by-id/wwn-0x5000c50000000002
    elevator = mq-deadline
    readahead = {}
"""
