"""What the images of the small guests share: their cache, their agent and their first files."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from .image import AGENT_UNIT, GUEST_FILES, HOME, MASKED_UNITS, apt_install, run

PACKAGES = """systemd systemd-sysv udev dbus kmod procps util-linux
    python3 python3-configobj python3-pyudev python3-dbus python3-gi python3-systemd"""
_UNREAD = ("doc", "man", "locale", "info", "zoneinfo")
_SLOW_UNITS = ("systemd-hwdb-update.service", "systemd-journal-catalog-update.service")


def cached(name, recipe, programs, build):
    """Give the image's folder, which `build` fills once for each version of the recipe's file.

    `programs` maps each file that this machine needs, to build or to boot it, to its package.
    """
    sources = (Path(recipe), Path(__file__), GUEST_FILES / "agent.py")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    folder = HOME / f"{name}-{digest[:12]}"
    missing = [package for path, package in programs.items() if not Path(path).exists()]
    if folder.exists() and not missing:
        return folder
    if os.geteuid() != 0:
        sys.exit("building the guest image needs root, on Debian 12: run `sudo make test-vm`")
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing:
            run("apt-get", "update", "-q")
            apt_install(*missing)
        if not folder.exists():
            for outdated in HOME.glob(f"{name}-*"):
                shutil.rmtree(outdated)
            partial = HOME / f"{name}-partial"
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder


TOOLS = {
    "/usr/bin/mmdebstrap": "mmdebstrap",
    "/usr/bin/qemu-img": "qemu-utils",
    "/sbin/mke2fs": "e2fsprogs",
}


def bootstrap(root, packages, *options):
    sources = list(Path("/etc/apt").glob("sources.list.d/debian.*")) or ["/etc/apt/sources.list"]
    run(
        "mmdebstrap",
        '--aptopt=Acquire::Check-Valid-Until "false"',
        '--aptopt=Acquire::Check-Date "false"',
        *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in _UNREAD),
        "--include=" + ",".join(f"{PACKAGES} {packages}".split()),
        *options,
        "bookworm",
        root,
        *sources,
    )


def unpack(package, folder):
    """Give this machine's package as plain files, so that none of its scripts runs."""
    folder.mkdir()
    subprocess.run(["apt-get", "download", "-q", package], check=True, cwd=folder)
    run("dpkg-deb", "-x", next(folder.glob("*.deb")), folder)
    return folder


def configure(root, files):
    """Add the agent, and the files. One that starts with `#!` can be run."""
    shared = {
        "usr/local/lib/lab-agent.py": (GUEST_FILES / "agent.py").read_text(),
        "etc/systemd/system/lab-agent.service": AGENT_UNIT,
        "etc/hostname": "lab\n",
        "etc/machine-id": "1ab" + "0" * 29 + "\n",
        # The emulator translates a library anew for each address that it is loaded at.
        "etc/sysctl.d/lab.conf": "kernel.randomize_va_space = 0\n",
    }
    for name, text in (shared | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755 if text.startswith("#!") else 0o644)
    units = root / "etc/systemd/system"
    (units / "graphical.target.wants").mkdir(exist_ok=True)
    (units / "graphical.target.wants/lab-agent.service").symlink_to("../lab-agent.service")
    for unit in (*MASKED_UNITS, *_SLOW_UNITS):
        (units / unit).symlink_to("/dev/null")
