"""Tries a sample of mutants, one at a time, in a copy of the checkout."""

from __future__ import annotations

import argparse
import contextlib
import gc
import importlib
import json
import multiprocessing
import os
import resource
import runpy
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from multiprocessing.process import BaseProcess
from pathlib import Path

import pytest

from tests.mutation.mutants import Mutant, mutants_of, sample

CHECKOUT = Path(__file__).resolve().parents[2]
DAEMON = "clock drift hotplug published service survey timed_revert watcher workers".split()
TARGETS = (
    "tuneprof/engine/*.py",
    "tuneprof/journal/*.py",
    *(f"tuneprof/daemon/{name}.py" for name in DAEMON),
    # Who may do what.
    "tuneprof/commands/access.py",
    "tuneprof/daemon/jobs/__init__.py",
    "tuneprof/daemon/polkit.py",
    # The guards and the layers, beside their parts in the engine.
    "tuneprof/plugin/guards.py",
    "plugins/*/guards.py",
    *(f"tuneprof/profile/{name}.py" for name in ("stack", "given", "layer")),
)
LEAST_SCORE = 0.90
MOST_MEMORY = 4 << 30
# Every Python process that a test starts is guarded too, since it runs the mutant.
SITE = "from tests import guard\n\nguard.install()\n"


class Copy:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.root = scratch, scratch / "checkout"
        left_out = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
        shutil.copytree(CHECKOUT, self.root, symlinks=True, ignore=left_out)
        (self.root / "sitecustomize.py").write_text(SITE)
        self.seconds: dict[str, float] = {}
        self.lines: dict[str, dict[str, list[str]]] = {}

    @contextlib.contextmanager
    def pytest(self, *words: str, quiet: bool = False) -> Iterator[BaseProcess]:
        """By fork, which saves importing the test tools again for each mutant."""
        child = multiprocessing.get_context("fork").Process(
            target=self._pytest, args=(words, quiet)
        )
        child.start()
        try:
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.join()

    def _pytest(self, words: tuple[str, ...], quiet: bool) -> None:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
        for descriptor in (1, 2) if quiet else ():
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        temporary = self.scratch / "tmp"
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir(exist_ok=True)
        tempfile.tempdir = str(temporary)
        os.environ.update(PYTHONPATH=str(self.root), TMPDIR=str(temporary))
        os.chdir(self.root)
        sys.path[0] = str(self.root)
        for name in [each for each in sys.modules if each.partition(".")[0] == "tests"]:
            del sys.modules[name]
        runpy.run_path("sitecustomize.py")
        sys.exit(int(pytest.main(["-qx", "-p", "tests.mutation.plugin", *words])))

    def survey(self, files: list[str], paths: list[str]) -> None:
        """Runs the snapshot tests unmutated, to learn which runs each line of the files."""
        report = self.scratch / "survey.json"
        # The project's own checks read the source, and would take credit for any odd mutant.
        words = ["--ignore=tests/project", *(f"--measure={file}" for file in files), *paths]
        with self.pytest(f"--survey={report}", *words) as tests:
            tests.join()
        if tests.exitcode:
            sys.exit("the tests fail with no mutant")
        self.seconds, self.lines = json.loads(report.read_text())

    def covering(self, mutant: Mutant, budget: float) -> list[str]:
        """Fastest first, but each path through the mutant's file has a turn before any repeats."""
        lines = self.lines.get(mutant.file, {})
        tests = {test for line in mutant.lines() for test in lines.get(str(line), ())}
        if mutant.is_constant() and not tests:  # Its file runs only as it is imported.
            lines = self._lines_of_importers(mutant.file)
            tests = {test for visitors in lines.values() for test in visitors}
        paths = defaultdict(list)
        for line, visitors in lines.items():
            for test in visitors:
                paths[test].append(line)
        taken, turn = Counter(), {}
        for test in sorted(tests, key=lambda test: (self.seconds[test], test)):
            taken[tuple(paths[test])] += 1
            turn[test] = taken[tuple(paths[test])]
        chosen = []
        for test in sorted(turn, key=turn.__getitem__):
            if self.seconds[test] <= budget or not chosen:
                chosen.append(test)
                budget -= self.seconds[test]
        return chosen

    def _lines_of_importers(self, file: str) -> dict[str, list[str]]:
        module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        return {
            f"{other}:{line}": visitors
            for other, lines in self.lines.items()
            if f"from {module} import" in (self.root / other).read_text()
            for line, visitors in lines.items()
        }

    def attempt(self, mutant: Mutant, budget: float) -> tuple[str, str]:
        """The outcome, and the test that brought it."""
        if not (tests := self.covering(mutant, budget)):
            return "not run", ""
        self._put(mutant.file, mutant.mutated())
        try:
            return self._run(tests)
        finally:
            self._put(mutant.file, mutant.source)

    def require_passing(self, tests: set[str]) -> None:
        """A test that fails by itself, when run in this way, has caught nothing."""
        outcome, test = self._run(sorted(tests & self.seconds.keys()))
        if outcome != "survived":
            sys.exit(f"{test} fails with no mutant, so the score would be false")

    def _put(self, file: str, source: str) -> None:
        path = self.root / file
        path.write_text(source)
        # Python trusts its cache if the size and the second are the same.
        for cached in path.parent.glob(f"__pycache__/{path.stem}.*"):
            cached.unlink()

    def _run(self, tests: list[str]) -> tuple[str, str]:
        chosen, running = self.scratch / "chosen.json", self.scratch / "running"
        chosen.write_text(json.dumps(tests))
        running.write_text("(start-up)")
        files = sorted({test.partition("::")[0] for test in tests})
        words = (f"--chosen={chosen}", f"--running={running}", "--tb=no", *files)
        with self.pytest(*words, quiet=True) as run:
            test, deadline = None, 0.0
            while run.is_alive():
                if (now := running.read_text()) != test:
                    test, deadline = now, time.monotonic() + 60 + 5 * self.seconds.get(now, 0)
                elif time.monotonic() > deadline:
                    return "timed out", now
                run.join(0.2)
        return ("caught", running.read_text()) if run.exitcode else ("survived", "")


def targets_in(paths: list[str]) -> list[str]:
    """Returns the files to mutate, from the top of the checkout."""
    targets = []
    for pattern in TARGETS:
        targets += sorted(CHECKOUT.glob(pattern)) or sys.exit(f"there is no {pattern}")
    chosen = []
    for path in paths:
        inside = [file for file in targets if file.is_relative_to((CHECKOUT / path).resolve())]
        chosen += inside or sys.exit(f"{path} holds none of the targets")
    return [str(file.relative_to(CHECKOUT)) for file in dict.fromkeys(chosen)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument("paths", nargs="*", help="mutate only the targets in these paths")
    parser.add_argument(
        "--tests", action="append", default=[], metavar="PATH", help="run only the tests there"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--size", type=int, default=200, help="how many mutants to try")
    parser.add_argument(
        "--seconds", type=float, default=8, help="of tests for each mutant; inf runs them all"
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the copy is removed
    started, outcomes, catchers = time.monotonic(), Counter(), set()
    memory = "/dev/shm" if os.path.isdir("/dev/shm") else None
    with tempfile.TemporaryDirectory(prefix="tuneprof-mutate-", dir=memory) as scratch:
        copy = Copy(Path(scratch))
        files = targets_in(options.paths or ["."])
        mutants = [mutant for file in files for mutant in mutants_of(copy.root, file)]
        chosen = sample(mutants, options.size, options.seed)
        for tool in ("hypothesis.stateful", "jsonschema"):
            importlib.import_module(tool)
        gc.freeze()
        copy.survey(targets_in(["."]), options.tests)
        for mutant in chosen:
            outcome, test = copy.attempt(mutant, options.seconds)
            outcomes[outcome] += 1
            catchers.add(test)
            print(f"{outcome:9}  {mutant.file}:{mutant.line}  {test}".rstrip(), flush=True)
            if outcome != "caught":
                print(mutant.diff(), flush=True)
        copy.require_passing(catchers)
    score = (outcomes["caught"] + outcomes["timed out"]) / len(chosen)
    print(
        f"{score:.1%} of {len(chosen)} mutants out of {len(mutants)}, with seed {options.seed}, "
        f"in {(time.monotonic() - started) / 60:.0f} minutes: "
        + ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    )
    return int(score < LEAST_SCORE)


if __name__ == "__main__":
    sys.exit(main())
