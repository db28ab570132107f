"""The package, the layering of its imports, and the manual."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import generate

CHECKOUT = Path(__file__).resolve().parent.parent
LAYERS = [
    "host",
    "profile",
    "journal",
    "plugin",
    "engine",
    "commands",
    "measure",
    "report",
    "tuned",
    "daemon",
    "cli",
]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    for index, layer in enumerate(LAYERS):
        higher = tuple(f"tuneprof.{name}." for name in LAYERS[index + 1 :])
        for path in (CHECKOUT / "tuneprof" / layer).glob("*.py"):
            assert not [name for name in imports_of(path) if name.startswith(higher)], path


def test_plugins_reach_the_machine_only_through_the_plugin_api():
    for path in (CHECKOUT / "plugins").rglob("*.py"):
        for name in imports_of(path):
            assert name.partition(".")[0] not in (
                "os",
                "subprocess",
                "pathlib",
                "socket",
                "pyudev",
            ), path
            assert not name.startswith("tuneprof") or name.startswith("tuneprof.plugin"), path


def test_generated_files_are_current():
    stale = [
        name for name, text in generate.files().items() if (CHECKOUT / name).read_text() != text
    ]
    assert not stale, "run `make generate`"


def test_the_manuals_example_profiles_load(tuneprof):
    pages = [CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")]
    examples = [
        text for page in pages for text in re.findall(r"```ini\n(.*?)```", page.read_text(), re.S)
    ]
    assert len(examples) >= 2
    for text in examples:
        tuneprof("lint", tuneprof.host.profile("p", text))
        tuneprof.plan(text)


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
