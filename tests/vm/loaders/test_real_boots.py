"""Boot arguments, as GRUB and systemd-boot give them to the kernel."""

import re

import pytest

from tests.command import statuses
from tests.vm.lab.loader_image import NEWER_KERNEL

pytestmark = pytest.mark.through_loader
GIGANTIC = "hugepagesz=1G hugepages=1"
POOL = "/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"
FATAL = "init=/bin/false"
# Left out of the new kernel, since the emulator would spend minutes on their dependencies.
UNUSED_MODULES = "{net,arch/x86/kvm,drivers/{net,infiniband,scsi,md},fs/{xfs,btrfs,nfs,nfsd,smb}}"
LOADER_FILES = """find /etc/default /etc/grub.d /etc/kernel /boot/grub/grub{.cfg,env} \
    /efi/loader/entries /sys/firmware/efi/efivars/LoaderEntryOneShot* -type f 2>/dev/null |
    sort | xargs cksum"""


def apply(guest, words, *flags):
    """Give what the command says of them."""
    (change,) = guest.apply(f"[bootloader]\ncmdline = {words}", *flags)["changes"]
    return change["note"]


def complete(guest):
    guest.wait_for(lambda: guest.sh("systemctl is-active tuneprof-booted", None) == "inactive")
    assert guest.sh("systemctl --failed --no-legend") == ""


def reboot(guest):
    guest.machine.reboot()
    complete(guest)


def arguments(guest):
    """Without those that name the kernel's files."""
    return re.sub(r"(BOOT_IMAGE|initrd)=\S+ ", "", guest["/proc/cmdline"])


def own_words(guest):
    return " ".join(re.findall(r"tuneprof\.begin (.*?) tuneprof\.end", arguments(guest)))


def panic_once(guest):
    """Nothing here resets the guest: the lab only starts it again when it has reset itself."""
    guest.machine.shut_down()
    assert not guest.machine.comes_up()
    assert "Kernel panic" in guest.machine.console
    guest.machine.boot()


def test_an_argument_that_panics_the_kernel_is_gone_at_the_next_reset(guest):
    first = arguments(guest)
    assert "panic=" not in first
    assert "on probation" in apply(guest, FATAL, "--force")
    panic_once(guest)
    assert (arguments(guest), guest["kernel.panic"]) == (first, "0")
    assert f"did not complete: {FATAL}" in guest.tuneprof("status")["fallback"]
    assert statuses(guest.tuneprof("verify", exits=1)) == {"bootloader:cmdline": "drift"}
    guest.sh("grep -rs tuneprof /etc/default /etc/grub.d /boot/grub/grub* /efi/loader | grep .", 1)


@pytest.mark.exhaustive
def test_gigantic_pages_outlast_a_new_kernel_and_go_with_off(guest):
    first = arguments(guest)
    apply(guest, GIGANTIC)
    assert guest[POOL] == "0"
    reboot(guest)
    assert (guest[POOL], guest["kernel.panic"]) == ("1", "0")
    assert guest.tuneprof("verify")["warnings"] == []
    assert guest.sh("uname -r").startswith("6.1.")
    install = f"dpkg --force-unsafe-io --path-exclude='*/kernel/'{UNUSED_MODULES}'/*' -i"
    code, output = guest.machine.ask(f"{install} {NEWER_KERNEL}", timeout=900)
    assert (code, "tuneprof:" in output) == (0, False), output
    reboot(guest)
    assert (guest.sh("uname -r")[:5], guest[POOL]) == ("6.12.", "1")
    assert not re.search("probation|panic", arguments(guest))
    guest.tuneprof("verify")
    guest.tuneprof("off")
    reboot(guest)
    assert (arguments(guest), guest[POOL]) == (first, "0")


@pytest.mark.exhaustive
def test_a_probation_meets_off_a_second_apply_a_power_cut_and_a_new_kernel(guest):
    before = guest.sh(LOADER_FILES)
    apply(guest, FATAL, "--force")
    assert guest.sh(LOADER_FILES) != before
    guest.tuneprof("off")
    assert guest.sh(LOADER_FILES) == before
    apply(guest, FATAL, "--force")
    apply(guest, "skew_tick=1")
    # GRUB reads no journal, so it sees only what has reached its place on the disk.
    guest.sh("sync; fsfreeze -f / && fsfreeze -u /")
    guest.machine.powercut()
    complete(guest)
    assert own_words(guest) == "skew_tick=1"

    guest.profile("q", f"[bootloader]\ncmdline = {FATAL}\n[sysctl]\nvm.swappiness = 7")
    guest.tuneprof("apply", "q", "--next-boot", "--force")
    # A copy of the kernel, which the package's hooks take for a newer one.
    guest.sh("""for file in vmlinuz initrd.img; do cp /boot/$file-$(uname -r) /boot/$file-9.9; done
        run-parts --regex '^zz-' --arg 9.9 --arg /boot/vmlinuz-9.9 /etc/kernel/postinst.d""")
    panic_once(guest)
    assert (own_words(guest), guest["vm.swappiness"]) == ("skew_tick=1", "7")
    assert "-9.9 " in guest["/proc/cmdline"]
    assert FATAL in guest.tuneprof("status")["fallback"]


@pytest.mark.exhaustive
def test_a_loader_that_cannot_note_the_try_makes_none(guest, loader):
    if loader == "grub":
        # GRUB reads a file that has holes, and refuses to write it.
        guest.sh("truncate -s 64K /boot/grub/grubenv")
        apply(guest, "skew_tick=1")
        reboot(guest)
        assert own_words(guest) == ""
        assert "GRUB could not write" in guest.tuneprof("status")["fallback"]
    else:
        guest.sh("mount -o remount,ro /sys/firmware/efi/efivars")
    assert "no probation" in apply(guest, "skew_tick=1")
    reboot(guest)
    assert own_words(guest) == "skew_tick=1"
    assert guest.tuneprof("verify")["warnings"] == []
