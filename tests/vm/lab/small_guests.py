"""The guests of other architectures, and those that boot through a boot loader."""

import shutil

from . import foreign_image, loader_image

IMAGES = {
    **dict.fromkeys(foreign_image.EMULATORS, foreign_image.ensure),
    **dict.fromkeys(loader_image.LOADERS, loader_image.ensure),
}
PARCEL = "parcel"  # a disk that carries files into a guest whose kernel lacks 9p
# The machine and the console. POWER's firmware is the emulator's small one, which starts at once.
_BOARDS = {
    "arm64": ("-machine virt -cpu neoverse-n1", "ttyAMA0"),
    "ppc64el": ("-machine pseries,x-vof=on -cpu power9", "hvc0"),
}


def up(machine, name):
    create = _create_foreign if name in _BOARDS else _create_with_loader
    create(machine, name)
    machine.boot()


def _create_foreign(machine, arch):
    """It has two NUMA nodes, a hard disk and a NIC."""
    built, (words, console) = foreign_image.ensure(arch), _BOARDS[arch]
    words += " -accel tcg,thread=single -m 6G -smp 2,sockets=2"
    for node in (0, 1):
        words += f" -object memory-backend-ram,id=m{node},size=3G"
        words += f" -numa node,nodeid={node},cpus={node},memdev=m{node}"
    words += f" -blockdev null-co,node-name=hdd,size={2**30},read-zeroes=on -device virtio-scsi-pci"
    words += " -device scsi-hd,drive=hdd,serial=HDD1,wwn=0x5000c50000000002,rotation_rate=7200"
    words += " -netdev hubport,id=nic,hubid=0 -device virtio-net-pci,netdev=nic,romfile="
    program, _ = foreign_image.EMULATORS[arch]
    argv = [program, *words.split(), "-kernel", built / "kernel", "-initrd", built / "initrd"]
    machine.create(built / "root.img", argv, f"rw console={console}")


def _create_with_loader(machine, loader):
    parcel, variables = machine.folder / PARCEL, machine.folder / "efi-variables"
    argv = [*loader_image.HARDWARE, "-drive", f"file={parcel},format=raw,if=none,id=parcel"]
    argv += ["-m", "5G"]  # with less, no aligned gigabyte is free for a huge page
    argv += ["-device", f"virtio-blk-pci,drive=parcel,serial={PARCEL},addr=0x10"]
    if is_efi := loader == "systemd-boot":
        argv += ["-drive", f"if=pflash,readonly=on,file={loader_image.FIRMWARE.format('CODE')}"]
        argv += ["-drive", f"if=pflash,format=raw,file={variables}"]
    machine.create(loader_image.ensure(loader), argv)
    with parcel.open("wb") as disk:
        disk.truncate(64 << 20)
    if is_efi:
        shutil.copy(loader_image.FIRMWARE.format("VARS"), variables)
