"""A guest for the packages."""

import shutil
import subprocess

import pytest

from tests.vm.lab.deploy import CHECKOUT, deploy, site_of

FIRST_RELEASE = "a897318"


def run(*argv, cwd):
    subprocess.run(argv, cwd=cwd, check=True, capture_output=True)


@pytest.fixture(scope="session")
def packages(booted, tmp_path_factory):
    """In /io: old.deb is the first release's, and new.rpm is rebuilt from old.rpm's source."""
    old, io = tmp_path_factory.mktemp("released"), booted.machine.io
    run("git", "archive", "--output", old / "all.tar", FIRST_RELEASE, cwd=CHECKOUT)
    run("tar", "-xf", "all.tar", cwd=old)
    for folder, name in ((old, "old.deb"), (CHECKOUT, "new.deb")):
        run("sh", "scripts/deb.sh", cwd=folder)
        shutil.copy(next(folder.glob("dist/*.deb")), io / name)
    run("sh", "scripts/rpm.sh", cwd=CHECKOUT)
    shutil.copy(next(CHECKOUT.glob("dist/*.noarch.rpm")), io / "old.rpm")
    rebuild = ["rpmbuild", "--rebuild", "--nodeps", "-D", f"_topdir {old}", "-D", "dist .1"]
    run(*rebuild, next(CHECKOUT.glob("dist/*.src.rpm")), cwd=old)
    shutil.copy(next(old.glob("RPMS/noarch/*.rpm")), io / "new.rpm")


@pytest.fixture
def unpackaged(guest, packages):
    guest.sh(f"rm -r {site_of(guest.machine)}/tuneprof /usr/local/bin/tuneprof")
    yield guest
    guest.sh("dpkg --purge tuneprof; rpm -e tuneprof", exits=None)
    deploy(guest.machine)
