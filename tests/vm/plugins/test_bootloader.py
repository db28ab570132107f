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
