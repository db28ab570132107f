"""A guest for the packages."""

import re
import shutil
import subprocess

import pytest

from tests.vm.lab.deploy import CHECKOUT, deploy, site_of


@pytest.fixture
def unpackaged(guest):
    """With no tuneprof, and two versions of its package in /io."""
    subprocess.run(["sh", "scripts/deb.sh"], cwd=CHECKOUT, check=True, capture_output=True)
    old, tree = guest.machine.io / "old.deb", guest.machine.io / "tree"
    shutil.copy(next((CHECKOUT / "dist").glob("*.deb")), old)
    shutil.rmtree(tree, ignore_errors=True)
    subprocess.run(["dpkg-deb", "-R", old, tree], check=True)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(r"(Version: .*)", r"\1+1", control.read_text()))
    subprocess.run(["dpkg-deb", "-Znone", "-b", tree, guest.machine.io / "new.deb"], check=True)
    guest.sh(f"rm -r {site_of(guest.machine)}/tuneprof /usr/local/bin/tuneprof")
    yield guest
    guest.sh("dpkg --purge tuneprof")
    deploy(guest.machine)
