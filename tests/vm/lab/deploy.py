"""Puts this checkout into the guest, installed, and as a clone in /usr/src/tuneprof."""

import compileall
import py_compile
import shutil
import tempfile
from pathlib import Path

from .image import GUEST_FILES

CHECKOUT = Path(__file__).resolve().parents[3]
SITE = "/usr/local/lib/python3.11/dist-packages"
LAUNCHER = "#!/usr/bin/python3\nimport re\nfrom tuneprof.__main__ import run\nrun()\n"


def deploy(machine):
    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch + SITE) / "tuneprof"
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
    code, output = machine.ask(
        f"rm -rf {SITE}/tuneprof /usr/src/tuneprof && tar -xf /io/deploy.tar -C / && sync"
    )
    if code:
        raise RuntimeError(output)
