"""Puts this checkout into the guest, installed, and as a clone in /usr/src/tuneprof."""

import compileall
import py_compile
import shutil
import sys
import tempfile
from pathlib import Path

from .image import GUEST_FILES
from .small_guests import PARCEL

CHECKOUT = Path(__file__).resolve().parents[3]
LAUNCHER = "#!/usr/bin/python3\nimport re\nfrom tuneprof.__main__ import run\nrun()\n"


def site_of(machine):
    python = machine.ask("readlink /usr/bin/python3")[1].strip()
    return f"/usr/local/lib/{python}/dist-packages"


def deploy(machine):
    site = site_of(machine)
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch + site) / "tuneprof"
        shutil.copytree(CHECKOUT / "tuneprof", package, ignore=lambda *_: ["__pycache__"])
        # Compiling here saves the emulator many seconds.
        by_hash = py_compile.PycInvalidationMode.UNCHECKED_HASH
        compileall.compile_dir(package, quiet=1, invalidation_mode=by_hash)
        programs = Path(scratch) / "usr/local/bin"
        programs.mkdir()
        (programs / "tuneprof").write_text(LAUNCHER)
        shutil.copy(GUEST_FILES / "state.py", programs / "lab-state")
        for program in programs.iterdir():
            program.chmod(0o755)
        clone = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "tests")
        shutil.copytree(CHECKOUT, Path(scratch) / "usr/src/tuneprof", symlinks=True, ignore=clone)
        shutil.make_archive(str(machine.io / "deploy"), "tar", scratch, "usr")
    archive = "/io/deploy.tar"
    if (parcel := machine.folder / PARCEL).exists():
        with parcel.open("r+b") as disk:
            disk.write((machine.io / "deploy.tar").read_bytes())
        archive = f"/dev/disk/by-id/virtio-{PARCEL}"
    steps = [f"rm -rf {site}/tuneprof /usr/src/tuneprof", f"tar -xf {archive} -C /"]
    if "/python{}.{}/".format(*sys.version_info) not in site:
        steps.append(f"python3 -m compileall -q {site}/tuneprof")
    code, output = machine.ask(" && ".join([*steps, "sync"]))
    if code:
        raise RuntimeError(output)
