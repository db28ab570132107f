"""However tuneprof starts Python, nothing is imported from the current folder."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tuneprof.commands import install
from tuneprof.host import daemon_link

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture
def run_among_namesakes(tmp_path):
    folder = tmp_path / "current"
    folder.mkdir()
    for name in ("tuneprof", "runpy", "argparse", "json", "re"):
        (folder / f"{name}.py").write_text("raise SystemExit('from the current folder')")

    def run(*argv, **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        done = subprocess.run(
            argv, cwd=folder, env={**environment, **variables}, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize("variables", [{}, {"PYTHONSAFEPATH": "1"}])
def test_workers_and_transient_units(run_among_namesakes, variables):
    shown = run_among_namesakes(*daemon_link.PYTHON, "-m", "tuneprof", "--version", **variables)
    assert shown.startswith("tuneprof ")


@pytest.mark.parametrize("base", ["", "/stage"])
@pytest.mark.parametrize("unit", [*install.UNITS, "tuned.service"])
def test_units(run_among_namesakes, unit, base):
    (python,) = re.findall(r"^ExecStart=(.*) -m ", install.filled(unit, base=base), re.MULTILINE)
    shown = run_among_namesakes(*shlex.split(python), "-m", "tuneprof", "--version")
    assert shown.startswith("tuneprof ")


def test_a_copy_runs_its_own_modules_and_hides_no_library(run_among_namesakes, tmp_path):
    copy = tmp_path / "private/tuneprof"
    copy.mkdir(parents=True)
    shutil.copy(f"{daemon_link.PACKAGE}/start.py", copy)
    for name in ("__init__", "profile", "../colorsys"):
        (copy / f"{name}.py").touch()
    (copy / "job.py").write_text(
        "import colorsys, profile, sys\nprint(profile.Profile, colorsys.ONE_THIRD, sys.argv[1:])"
    )
    shown = run_among_namesakes(*daemon_link.any_python(copy), "-m", "tuneprof.job", "-m", "a b")
    assert shown == f"<class 'profile.Profile'> {1 / 3} ['-m', 'a b']\n"


def test_there_is_no_other_way_to_start_python():
    sources = [*(CHECKOUT / "tuneprof").rglob("*.py"), *(CHECKOUT / "plugins").rglob("*.py")]
    starts = re.compile(r"(?<!{)sys\.executable|[\"'/]python3?[\"' ]")
    assert {path.name for path in sources if starts.search(path.read_text())} == {"daemon_link.py"}
