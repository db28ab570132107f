"""Builds the image of a guest of another architecture.

Its packages are only unpacked. No foreign program runs here, so no binfmt handler is needed.
"""

import shutil
import subprocess

from . import small_images
from .image import run

# Debian's name for each architecture, and its emulator's program and package.
EMULATORS = {
    "arm64": ("/usr/bin/qemu-system-aarch64", "qemu-system-arm"),
    "ppc64el": ("/usr/bin/qemu-system-ppc64", "qemu-system-ppc"),
}
_KERNELS = {"arm64": "linux-image-6.12-arm64", "ppc64el": "linux-image-6.12-powerpc64le-64k"}
_PACKAGES = """base-files base-passwd bash dash coreutils diffutils findutils grep sed tar libc-bin
    mount dmsetup iproute2 strace busybox-static libc6-dev"""
_MODULES = """lib/* crypto/crc* arch/* fs/ext4/* fs/jbd2/* fs/mbcache* fs/9p/* fs/netfs/*
    fs/configfs/* fs/autofs/* fs/binfmt_misc* net/9p/* net/core/* drivers/virtio/*
    drivers/char/virtio* drivers/block/virtio* drivers/block/brd* drivers/block/null_blk/*
    drivers/net/virtio* drivers/net/veth* drivers/net/net_failover* drivers/scsi/virtio*
    drivers/scsi/sd_mod* drivers/scsi/scsi_mod* drivers/scsi/scsi_common*
    drivers/md/dm-mod* block/*"""
_FOR_ROOT = ("virtio_pci", "virtio_blk", "crc32c_generic", "ext4")
_INIT = """#!/busybox sh
/busybox mount -t devtmpfs none /dev
for module in {modules}; do /busybox insmod /$module; done
until /busybox mount -t ext4 /dev/vda /root; do /busybox sleep 1; done
exec /busybox switch_root /root /lib/systemd/systemd
"""
_FILES = {
    "etc/modules-load.d/lab.conf": "9pnet_virtio\n9p\ndm-mod\n",
    "etc/fstab": "io /io 9p trans=virtio,msize=512000,"
    "x-systemd.requires=systemd-modules-load.service 0 0\n",
}


def ensure(arch):
    """Return the folder that holds root.img, the kernel, its initrd and the C headers."""
    program, package = EMULATORS[arch]
    programs = {
        **small_images.TOOLS,
        program: package,
        "/usr/bin/cpio": "cpio",
        "/usr/bin/gcc": "gcc",
        "/usr/bin/python3.11": "python3.11",
    }
    return small_images.cached(arch, __file__, programs, lambda folder: _build(folder, arch))


def _build(folder, arch):
    root = folder / "root"
    small_images.bootstrap(
        root,
        f"{_PACKAGES} {_KERNELS[arch]}",
        "--variant=extract",
        f"--architectures={arch}",
        "--dpkgopt=path-exclude=/usr/lib/linux-image-*",
        "--dpkgopt=path-exclude=/usr/lib/*.a",
        "--dpkgopt=path-exclude=*/modules/*/kernel/*.ko*",
        *(f"--dpkgopt=path-include=*/modules/*/kernel/{name}" for name in _MODULES.split()),
    )
    _finish_packages(root)
    small_images.configure(root, _FILES)
    _make_initrd(folder, root)
    shutil.move(next(root.glob("boot/vmlinu*")), folder / "kernel")
    shutil.move(root / "usr/include", folder / "include")
    run("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-d", root, folder / "root.img", "2G")
    shutil.rmtree(root)


def _finish_packages(root):
    """Do what the guest needs of their scripts. systemd adds the other users as it starts."""
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    (root / "var/run").rmdir()
    (root / "var/run").symlink_to("/run")
    libraries = [root / "usr/lib/python3.11", root / "usr/lib/python3"]
    run("/usr/bin/python3.11", "-m", "compileall", "-q", "-s", root, "-p", "/", *libraries)


def _make_initrd(folder, root):
    tools, initrd = small_images.unpack("kmod", folder / "kmod"), folder / "initrd.d"
    if (root / "usr/lib/modules").exists():  # newer kernels count on a merged /usr
        shutil.move(root / "usr/lib/modules", root / "lib/modules")
    (release,) = (each.name for each in (root / "lib/modules").iterdir())
    kmod = tools / "bin/kmod"
    subprocess.run(["depmod", "-b", root, release], executable=kmod, check=True)
    ask = ["modprobe", "-C", "/dev/null", "-d", root, "-S", release, "--show-depends", "-a"]
    lines = subprocess.check_output([*ask, *_FOR_ROOT], executable=kmod, text=True).splitlines()
    modules = dict.fromkeys(line.split()[1] for line in lines if line.startswith("insmod"))
    for name in ("dev", "root"):
        (initrd / name).mkdir(parents=True)
    shutil.copy(root / "bin/busybox", initrd)
    names = [shutil.copy(module, initrd).rpartition("/")[2] for module in modules]
    (initrd / "init").write_text(_INIT.format(modules=" ".join(names)))
    (initrd / "init").chmod(0o755)
    listing = "\n".join(path.name for path in initrd.iterdir()).encode()
    pack = ["cpio", "--quiet", "-o", "-H", "newc", "-O", folder / "initrd"]
    subprocess.run(pack, input=listing, cwd=initrd, check=True)
    shutil.rmtree(tools)
    shutil.rmtree(initrd)
