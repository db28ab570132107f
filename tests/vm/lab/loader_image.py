"""Builds the disks of the guests that boot through a boot loader.

Both start from one system. Each loader is installed by its own tools, inside a guest.
"""

import shutil
import subprocess

from . import small_images
from .image import run

FIRMWARE = "/usr/share/OVMF/OVMF_{}_4M.fd"
COMMAND_LINE = "console=ttyS0 quiet mitigations=off"  # without panic=, as on most hosts
# One CPU and no cx16, for the reasons that the main guest has one thread and none.
HARDWARE = """qemu-system-x86_64 -machine q35 -accel tcg -m 3G
    -cpu qemu64,-cx16,+pdpe1gb,vendor=GenuineIntel""".split()
NEWER_KERNEL = "/var/cache/lab/linux-image-6.12*.deb"
_PACKAGES = "linux-image-cloud-amd64 initramfs-tools zstd fdisk dosfstools grub2-common grub-pc-bin"
_PARTITIONS = """label: gpt
start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649
start=2MiB, size=126MiB, type=uefi
start=128MiB, size=2GiB, type=linux
"""
# The first programs of a boot that only installs a loader.
_INSTALL = """#!/bin/bash
export PATH=/usr/sbin:/usr/bin
(set -ex; {steps}; echo "the loader is installed")
mount -o remount,ro /; sync; echo o > /proc/sysrq-trigger; sleep 60
"""
_STEPS = {
    "grub": "grub-install --target=i386-pc /dev/vda; update-grub",
    "systemd-boot": f"""mkfs.vfat /dev/vda2; mkdir /efi; mount /dev/vda2 /efi
        echo '/dev/vda2 /efi vfat umask=077 0 0' >> /etc/fstab
        echo "root=/dev/vda3 ro {COMMAND_LINE}" > /etc/kernel/cmdline
        dpkg -i /var/cache/lab/systemd-boot*.deb
        bootctl --no-variables install
        for image in /boot/vmlinuz-*; do kernel-install add ${{image#*-}} $image; done
        umount /efi""",
}
LOADERS = tuple(_STEPS)
_FILES = {
    "etc/fstab": "/dev/vda3 / ext4 defaults 0 0\n",
    "etc/default/grub": f"""GRUB_DEFAULT=0
GRUB_TIMEOUT=0
GRUB_TERMINAL=serial
GRUB_SERIAL_COMMAND=serial
GRUB_DISABLE_LINUX_UUID=true
GRUB_CMDLINE_LINUX_DEFAULT="{COMMAND_LINE}"
""",
    **{f"root/{name}": _INSTALL.format(steps=steps) for name, steps in _STEPS.items()},
}
# Few modules, and little compression, keep a new kernel's initrd quick to make.
_INITRD_SETTINGS = "MODULES=list\\nCOMPRESSLEVEL=1\\nRESUME=none\\nFSTYPE=ext4\\n"


def ensure(loader):
    """Return the loader's disk, building it if need be."""
    system, programs = ensure_system(), {"/usr/bin/qemu-system-x86_64": "qemu-system-x86"}
    if loader == "systemd-boot":
        programs[FIRMWARE.format("CODE")] = "ovmf"

    def build(folder):
        _install(loader, system, folder)

    return small_images.cached(loader, __file__, programs, build) / "disk"


def ensure_system():
    return small_images.cached("loaders", __file__, small_images.TOOLS, _build_system)


def _build_system(folder):
    root = folder / "root"
    settings = '"$1"/etc/initramfs-tools'
    download = """mkdir /var/cache/lab; cd /var/cache/lab
        newer=$(apt-cache depends linux-image-6.12-cloud-amd64 | grep -o "linux-image-6.12[.].*")
        apt-get download systemd-boot systemd-boot-efi $newer"""
    small_images.bootstrap(
        root,
        _PACKAGES,
        "--variant=apt",
        f"--setup-hook=mkdir -p {settings}/conf.d"
        f"; printf '{_INITRD_SETTINGS}' >{settings}/conf.d/lab"
        f"; printf 'virtio_pci\\nvirtio_blk\\next4\\n' >{settings}/modules",
        f"--customize-hook=chroot \"$1\" sh -ec '{download}'",
    )
    small_images.configure(root, _FILES)
    shutil.copy(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
    shutil.copy(next(root.glob("boot/initrd.img-*")), folder / "initrd")
    run("truncate", "-s", "2200M", root / "disk")
    partition = ["chroot", root, "sfdisk", "-q", "/disk"]
    subprocess.run(partition, input=_PARTITIONS, text=True, check=True)
    disk = (root / "disk").rename(folder / "disk")
    run("mke2fs", "-qF", "-t", "ext4", "-E", f"offset={128 << 20}", "-d", root, disk, "2G")
    shutil.rmtree(root)


def _install(loader, system, folder):
    disk, log = folder / "disk", folder / "install.log"
    run("qemu-img", "create", "-qfqcow2", "-Fraw", "-b", system / "disk", disk)
    run(
        *("timeout", "900", *HARDWARE, "-nodefaults", "-no-reboot", "-display", "none"),
        *("-kernel", system / "kernel", "-initrd", system / "initrd", "-serial", f"file:{log}"),
        *("-drive", f"file={disk},if=virtio"),
        *("-append", f"root=/dev/vda3 rw {COMMAND_LINE} panic=-1 init=/root/{loader}"),
    )
    if "\nthe loader is installed" not in log.read_text(errors="replace"):
        raise RuntimeError(f"{loader} was not installed: see {log}")
