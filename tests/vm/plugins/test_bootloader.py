"""Boot arguments, with the bootloaders' own tools."""

import re

import pytest

from tests.command import statuses


@pytest.mark.exhaustive
def test_grub_gains_and_loses_the_arguments(guest):
    guest.afterwards("rm -rf /boot/grub")
    guest.sh("mkdir -p /boot/grub; update-grub")
    guest.sh("cp /boot/grub/grub.cfg /boot/grub/before")
    guest.apply("[bootloader]\ncmdline = hugepagesz=1G hugepages=1")
    assert re.search(r"linux\s.*hugepagesz=1G hugepages=1", guest.sh("cat /boot/grub/grub.cfg"))
    assert "hugepagesz=1G" in guest.sh("update-grub; cat /boot/grub/grub.cfg")
    assert statuses(guest.tuneprof("verify", exits=1)) == {"bootloader:cmdline": "pending"}
    guest.tuneprof("off")
    guest.sh("diff /boot/grub/before /boot/grub/grub.cfg")


@pytest.mark.every_suite
def test_a_kernel_that_kernel_install_adds_has_them_until_off(guest):
    guest.afterwards("rm -rf /boot/loader /boot/$(cat /etc/machine-id) /etc/kernel/install.d/*")
    guest.put("/etc/kernel/cmdline", "root=LABEL=root")
    guest.sh("mkdir -p /boot/loader/entries /boot/$(cat /etc/machine-id); echo x > /tmp/vmlinuz")
    # These would work for a minute on a kernel that is not there.
    for slow in guest.sh("ls /usr/lib/kernel/install.d | grep 'depmod\\|initr'").split():
        guest.sh(f"mkdir -p /etc/kernel/install.d; ln -s /dev/null /etc/kernel/install.d/{slow}")
    guest.sh("kernel-install add 9.1 /tmp/vmlinuz")
    guest.put("/boot/loader/entries/other.conf", "options root=/dev/other")
    guest.apply("[bootloader]\ncmdline = skew_tick=1")
    # With the words gone from there, only the hook can give them to the new entry.
    guest.sh("echo root=LABEL=root > /etc/kernel/cmdline; kernel-install add 9.2 /tmp/vmlinuz")
    entries = guest.sh("cd /boot/loader/entries; grep -c 'options.* skew_tick=1' *").split()
    assert [each.rpartition("-")[2] for each in entries if "other" not in each] == [
        "9.1.conf:1",
        "9.2.conf:1",
    ]
    assert "other.conf:0" in entries
    assert statuses(guest.tuneprof("verify", exits=1)) == {"bootloader:cmdline": "pending"}
    guest.tuneprof("off")
    guest.sh("grep -r tuneprof /boot/loader /etc/kernel", exits=1)


@pytest.mark.exhaustive
def test_plain_grub_2_as_on_sles(guest):
    guest.afterwards("rm -rf /boot/grub2 /usr/local/bin/grub2-*")
    guest.put("/etc/default/grub", 'GRUB_CMDLINE_LINUX_DEFAULT="splash"')
    for name in ("mkconfig", "script-check"):
        guest.sh(f"ln -s $(command -v grub-{name}) /usr/local/bin/grub2-{name}")
    guest.afterwards("rm -rf /boot/grub; mv /usr/sbin/update-grub.gone /usr/sbin/update-grub")
    guest.sh("mv /usr/sbin/update-grub{,.gone}; mkdir /boot/grub /boot/grub2")
    guest.sh("grub2-mkconfig | tee /boot/grub2/before > /boot/grub2/grub.cfg")
    guest.apply("[bootloader]\ncmdline = skew_tick=1")
    assert re.search(r"linux\s.*splash .*skew_tick=1", guest.sh("cat /boot/grub2/grub.cfg"))
    guest.tuneprof("off")
    guest.sh("diff /boot/grub2/before /boot/grub2/grub.cfg")
