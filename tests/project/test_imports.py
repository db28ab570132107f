"""Which package may import which, and what a plugin may touch."""

import ast
import os
import re
import subprocess
import sys
import time
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from tuneprof import paths

PACKAGE = Path(__file__).resolve().parents[2] / "tuneprof"

_BASICS = set("errors tuples legible units values cpulist regexes times paths".split())
_TO_PLUGIN = _BASICS | {"host", "profile", "config", "journal", "plugin"}
_TO_COMMANDS = _TO_PLUGIN | {"engine", "commands"}
_FOR_A_FACE = _TO_COMMANDS | {"operations"}
# Every part of the package, and the others that it may import.
ALLOWED = {
    **dict.fromkeys(_BASICS, _BASICS),
    **dict.fromkeys(("__init__", "profiles", "schemas", "start"), frozenset()),
    "host": _BASICS,
    "profile": _BASICS | {"host"},
    "config": _BASICS | {"host", "profile"},
    "journal": _BASICS | {"host", "profile"},
    "plugin": _TO_PLUGIN,
    "plugins": {"plugin"},
    "engine": _TO_PLUGIN,
    "commands": _TO_COMMANDS | {"plugins"},
    "measure": _TO_COMMANDS | {"plugins"},
    "report": _TO_COMMANDS | {"measure"},
    "tuned": _TO_COMMANDS,
    "operations": _BASICS | {"host", "engine"},
    "daemon": _FOR_A_FACE | {"tuned"},
    "kubernetes": _FOR_A_FACE | {"daemon"},
    "api": _FOR_A_FACE,
    "cli": _FOR_A_FACE | {"measure", "report"},
    "__main__": {"cli"},
}
EXCEPTIONS = {
    # The table of built-in plugins, which imports none of them.
    *((f"plugin.{name}", "plugins") for name in ("registry", "renaming", "device_names")),
    # The two commands that are about TuneD.
    *((name, "tuned") for name in ("cli.upkeep", "cli.tuned_adm")),
}
# The imports between plugins, and why each is more than knowledge of the host.
BETWEEN_PLUGINS = {
    ("bootloader", "hugepages"): "a `hugepagesz=` argument must name the size of a pool",
    ("irqbalance", "irq"): "both set variables of the one irqbalance service",
    ("multipath", "disk"): "a reload of the maps resets the disk plugin's knobs",
    ("net", "irq"): "a queue is steered to the CPUs of its interrupt",
    ("scheduler", "irq"): "isolation moves interrupts, unless irqbalance does",
    ("scheduler", "irqbalance"): "isolation bans its CPUs through that plugin's knob",
    ("sysctl", "hugepages"): "the memory guards count the pools' knobs",
    ("sysctl", "limits"): "the guard of fs.nr_open counts the limits of logins",
    ("systemd", "unit"): "the manager's affinity is the default of each service",
    ("unit", "hugepages"): "a service that leaves a node must not keep that pool's pages",
    ("unit", "sysfs"): "a [sysfs] line for a service's cgroup file means the service's setting",
}
# All that a plugin may use of the standard library. None of it reaches the machine.
HARMLESS = set(
    """__future__ collections contextlib copy errno fnmatch functools hashlib itertools json math
    posixpath re shlex time typing zlib""".split()
)
FORBIDDEN_CALLS = {"open", "exec", "eval", "compile", "__import__"}


def sources(package=PACKAGE):
    """{module: text}, named from the package down. A folder's own module has the folder's name."""
    paths = [path for top in package.iterdir() for path in (top, *top.rglob("*"))]
    parts = {p: p.relative_to(package).with_suffix("").parts for p in paths if p.suffix == ".py"}
    return {".".join(parts[p]).removesuffix(".__init__"): p.read_text() for p in parts}


def imported(module, text):
    """Dotted names, from anywhere in the file."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def import_graph(texts):
    def module_of(name):
        return name if name in texts or not name else module_of(name.rpartition(".")[0])

    def own_imports(module):
        names = imported(module, texts[module])
        ours = (name.removeprefix("tuneprof.") for name in names if name.startswith("tuneprof."))
        return {module_of(name) for name in ours} - {module, ""}

    return {module: own_imports(module) for module in texts}


def breaches(texts):
    for module, others in import_graph(texts).items():
        part = module.partition(".")[0]
        if part not in ALLOWED:
            yield f"{part} is not in ALLOWED"
            continue
        for other in others:
            other_part = other.partition(".")[0]
            is_excepted = (module, other_part) in EXCEPTIONS and not other.startswith("plugins.")
            if other_part not in {part, *ALLOWED[part]} and not is_excepted:
                yield f"{module} imports {other}"


def circle(texts):
    try:
        TopologicalSorter(import_graph(texts)).prepare()
    except CycleError as error:
        return error.args[1]
    return []


def escapes(module, text):
    """The ways in which a plugin could reach the machine without its host."""
    for name in imported(module, text):
        if name.partition(".")[0] not in {*HARMLESS, "tuneprof"}:
            yield f"{module} imports {name}"
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Name) and node.id in FORBIDDEN_CALLS:
            yield f"{module} uses {node.id}"
        if isinstance(node, ast.Attribute) and node.attr in ("root", "real"):
            yield f"{module} asks where its host is"


@pytest.fixture(scope="module")
def texts():
    return sources()


def test_every_part_is_known_and_imports_only_what_it_may(texts):
    assert {module.partition(".")[0] for module in texts} >= ALLOWED.keys()
    assert list(breaches(texts)) == []


def test_there_is_no_import_circle(texts):
    assert circle(texts) == []


def test_plugins_reach_the_machine_only_through_their_host(texts):
    plugins = [module for module in texts if module.startswith("plugins.")]
    assert "plugins.disk.knobs" in plugins
    assert [each for module in plugins for each in escapes(module, texts[module])] == []


def test_plugins_import_each_other_only_for_a_listed_reason(texts):
    pairs = {
        (module.split(".")[1], other.split(".")[1])
        for module, others in import_graph(texts).items()
        for other in others
        if module.startswith("plugins.") and other.startswith("plugins.")
    }
    assert {(user, used) for user, used in pairs if user != used} == BETWEEN_PLUGINS.keys()


def test_every_name_that_is_loaded_on_demand_exists():
    from tuneprof import plugin

    names = " ".join([*plugin._MODULES.values(), *plugin._MEMBERS.values()]).split()
    assert all(getattr(plugin, name) for name in [*names, *plugin.__all__])
    assert not hasattr(plugin, "nothing")


def test_a_verify_loads_nothing_that_only_writes(tuneprof, host):
    tuneprof("apply", "jvm")
    os.utime(host.path(paths.SEAL), (time.time() + 1,) * 2)  # A tick has surely passed by then.
    code = f"import sys, tuneprof.cli as c; c.main(['--root', {str(host.root)!r}, 'verify'])"
    argv = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    loaded = subprocess.run(argv, check=True, capture_output=True, text=True).stdout.split()
    writing = {f"tuneprof.engine.{name}" for name in ("planner", "executor", "audit_trail")}
    assert "tuneprof.engine.verify" in loaded
    assert {"sqlite3", *writing}.isdisjoint(loaded)


def test_the_engine_does_not_know_tuned(texts):
    engine = [module for module in texts if module.startswith("engine.")]
    assert [
        module for module in engine if re.search(r"TuneD|/tuned|tuned\.\w", texts[module])
    ] == []
    assert engine


@pytest.mark.parametrize(
    "line",
    [
        "import tuneprof.cli",
        "import tuneprof.cli.run as run",
        "from tuneprof import cli",
        "from tuneprof.cli import main",
        "def late():\n    from tuneprof.cli.run import run",
    ],
)
def test_each_form_of_import_is_seen(line):
    assert len(list(breaches({"host.base": line, "cli": "", "cli.run": ""}))) == 1


def test_a_new_package_is_not_passed_over(tmp_path):
    (tmp_path / "new/deep").mkdir(parents=True)
    (tmp_path / "new/deep/file.py").touch()
    assert list(breaches(sources(tmp_path))) == ["new is not in ALLOWED"]


def test_a_circle_is_seen_even_if_it_only_serves_annotations():
    late = "if TYPE_CHECKING:\n    from tuneprof.host.a import A"
    assert circle({"host.a": "import tuneprof.host.b", "host.b": late})


@pytest.mark.parametrize(
    "line", ['open(path, "w")', "import shutil", "from os import remove", "self.host.root is None"]
)
def test_a_plugin_that_goes_round_its_host_is_seen(line):
    assert len(list(escapes("plugins.new", line))) == 1
