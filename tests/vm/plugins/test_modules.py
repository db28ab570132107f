"""Modules, what they bring, and mounts."""

import pytest

CONNTRACK = "net.netfilter.nf_conntrack_max"


def test_modules_and_mounts(guest):
    guest.afterwards("umount /mnt")
    guest.sh("mount -t tmpfs -o nosuid,size=1m none /mnt")
    before = guest.sh("grep ' /mnt ' /proc/mounts")
    guest.apply(
        """
        [modules]
        brd = +r rd_nr=0 rd_size=4242
        [mounts]
        mount = /mnt
        options = noatime lazytime
    """
    )
    assert guest["/sys/module/brd/parameters/rd_size"] == "4242"
    assert {"noatime", "lazytime", "nosuid"} <= set(guest.sh("findmnt -no OPTIONS /mnt").split(","))
    guest.tuneprof("verify")
    guest.tuneprof("off")
    assert guest.sh("grep ' /mnt ' /proc/mounts; test ! -e /sys/module/brd") == before


def test_a_modules_sysctl_is_set_by_the_apply_that_loads_it(guest):
    guest.sh("test ! -e /sys/module/nf_conntrack")
    done = guest.apply(f"[modules]\nnf_conntrack = +r\n[sysctl]\n{CONNTRACK} = 1000000")
    assert (guest[CONNTRACK], done["skipped"]) == ("1000000", [])
    guest.tuneprof("rollback", "--transaction", str(done["transaction"]))
    guest.sh("test ! -e /sys/module/nf_conntrack")


def test_a_modules_devices_are_tuned_by_the_apply_that_loads_it(guest):
    guest.apply("[modules]\nbrd = +r rd_nr=1\n[disk]\ndevices = ram*\nreadahead = 64")
    assert guest.queue("ram0", "read_ahead_kb") == "64"


@pytest.mark.exhaustive
def test_a_built_in_module_with_no_folder_is_not_pending(guest):
    names = guest.sh("basename -as .ko $(< /lib/modules/$(uname -r)/modules.builtin) | tr - _")
    name = min(set(names.split()) - set(guest.sh("ls /sys/module").split()))
    guest.apply(f"[modules]\n{name} = +r")
    assert [each["status"] for each in guest.tuneprof("verify")["settings"]] == ["ok"]
