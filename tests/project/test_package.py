"""The package as it is installed, and its generated files."""

import configparser
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import generate

CHECKOUT = Path(__file__).resolve().parents[2]


def test_generated_files_are_current():
    stale = [
        name for name, text in generate.files().items() if (CHECKOUT / name).read_text() != text
    ]
    assert not stale, "run `make generate`"


def run(*argv, cwd):
    done = subprocess.run(
        [str(word) for word in argv], cwd=cwd, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("how", ["wheel", "git"])
def test_an_installed_copy_works_with_no_compiler(how, tmp_path, host, monkeypatch):
    for variable in ("CC", "CXX"):
        monkeypatch.setenv(variable, "/bin/false")
    source = tmp_path / "source"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
    shutil.copytree(CHECKOUT, source, symlinks=True, ignore=ignored)
    if how == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=source)
        (package,) = tmp_path.glob("*.whl")
    else:
        run("git", "init", cwd=source)
        run("git", "add", ".", cwd=source)
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            "commit",
            "-m",
            "x",
            cwd=source,
        )
        package = f"git+file://{source}"
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    run(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", package, cwd=tmp_path)
    shutil.rmtree(source)
    for words in (["plan", "postgresql"], ["apply", "postgresql"], ["verify"]):
        run(tmp_path / "env/bin/tuneprof", "--root", host.root, *words, cwd=tmp_path)
    assert host["vm.swappiness"] == "1"
    assert list(tmp_path.glob("env/lib/*/site-packages/tuneprof/schemas/verify.json"))


def test_every_package_is_listed_for_installing():
    config = configparser.ConfigParser()
    config.read(CHECKOUT / "setup.cfg")
    tree = os.walk(CHECKOUT / "tuneprof", followlinks=True)
    folders = (os.path.relpath(top, CHECKOUT) for top, _, names in tree if "__init__.py" in names)
    assert {name.replace("/", ".") for name in folders} <= set(
        config["options"]["packages"].split()
    )
