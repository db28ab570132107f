"""A snapshot of a real, tuned host."""

import json

import pytest

PROFILE = """
    [sysctl]
    if_os = debian >= 11
    if_kernel = {kernel}
    if_arch = x86_64
    if_hypervisor = kvm
    if_vendor = QEMU
    if_product = Standard PC*
    vm.vfs_cache_pressure = 70
    [sysctl]
    if_hypervisor = none
    vm.vfs_cache_pressure = 80
    [sysfs]
    /sys/power/pm_async = 0
    [limits]
    users = nobody
    nofile = 5000
    [service]
    service.dbus = start
    [script]
    script = s.sh
"""


def outcome(guest, *words):
    planned = guest.tuneprof(*words)
    kept = {key: planned[key] for key in ("skipped", "unchanged", "layers", "changes_layers")}
    fields = ("setting", "before", "after", "source")
    kept["changes"] = [[change[field] for field in fields] for change in planned["changes"]]
    return json.loads(json.dumps(kept).replace("/tmp/moved", ""))


@pytest.mark.exhaustive
def test_a_snapshot_of_a_tuned_host_plans_as_the_host_does(guest):
    guest.afterwards("rm -rf /tmp/copy /tmp/moved")
    guest.put("/etc/tuneprof/profiles/s.sh", "#!/bin/sh")
    guest.sh("chmod +x /etc/tuneprof/profiles/s.sh")
    profile = guest.profile("p", PROFILE.format(kernel=guest.kernel))
    guest.tuneprof("apply", "postgresql", "jvm", profile)
    assert guest["vm.vfs_cache_pressure"] == "70"
    guest.tuneprof("snapshot", "/tmp/copy")
    # What git does to a tree.
    guest.sh("mv /tmp/copy /tmp/moved; find /tmp/moved -type d -empty -delete")
    guest.sh("chmod -R u+rw,a+rX /tmp/moved")
    for words in (["plan", "postgresql"], ["plan", "--add", "redis"], ["plan"]):
        live = outcome(guest, *words)
        assert outcome(guest, *words, "--root", "/tmp/moved") == live
        assert bool(live["changes"]) == bool(words[1:])
