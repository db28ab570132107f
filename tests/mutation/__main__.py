"""Tries a sample of mutants, one at a time, in a copy of the checkout."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.mutation.mutants import Mutant, mutants_of, sample

CHECKOUT = Path(__file__).resolve().parents[2]
TARGETS = (
    "tuneprof/engine/*.py",
    "tuneprof/journal/*.py",
    "tuneprof/daemon/jobs.py",
    "tuneprof/daemon/polkit.py",
)
LEAST_SCORE = 0.85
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

    def pytest(self, *words: str, **options: object) -> subprocess.Popen[bytes]:
        temporary = self.scratch / "tmp"
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir(exist_ok=True)
        return subprocess.Popen(
            [sys.executable, "-m", "pytest", "-qx", "-p", "tests.mutation.plugin", *words],
            cwd=self.root,
            env={**os.environ, "PYTHONPATH": str(self.root), "TMPDIR": str(temporary)},
            start_new_session=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY,) * 2),
            **options,
        )

    def survey(self) -> None:
        """Runs the snapshot tests unmutated, to learn which of them runs each line."""
        found = self.scratch / "survey.json"
        # The project's own checks read the source, and would take credit for any odd mutant.
        left_out = ("--ignore=tests/project", "--ignore=tests/test_project.py")
        with _ending(self.pytest(f"--survey={found}", *left_out)) as tests:
            if tests.wait():
                sys.exit("the tests fail with no mutant")
        self.seconds, self.lines = json.loads(found.read_text())

    def covering(self, mutant: Mutant) -> list[str]:
        """Fastest first."""
        lines = self.lines.get(mutant.file, {})
        tests = {test for line in mutant.lines() for test in lines.get(str(line), ())}
        return sorted(tests, key=lambda test: (self.seconds[test], test))

    def attempt(self, mutant: Mutant) -> tuple[str, str]:
        """The outcome, and the test that brought it."""
        if not (tests := self.covering(mutant)):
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
        with _ending(
            self.pytest(*words, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT)
        ) as run:
            test, deadline = None, 0.0
            while run.poll() is None:
                if (now := running.read_text()) != test:
                    test, deadline = now, time.monotonic() + 60 + 5 * self.seconds.get(now, 0)
                elif time.monotonic() > deadline:
                    return "timed out", now
                time.sleep(0.1)
        return ("caught", running.read_text()) if run.returncode else ("survived", "")


@contextlib.contextmanager
def _ending(child: subprocess.Popen[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    try:
        yield child
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.mutation", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--size", type=int, default=200, help="how many mutants to try")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the copy is removed
    started, outcomes, catchers = time.monotonic(), Counter(), set()
    memory = "/dev/shm" if os.path.isdir("/dev/shm") else None
    with tempfile.TemporaryDirectory(prefix="tuneprof-mutate-", dir=memory) as scratch:
        copy = Copy(Path(scratch))
        mutants = []
        for target in TARGETS:
            for path in sorted(copy.root.glob(target)) or sys.exit(f"there is no {target}"):
                mutants += mutants_of(copy.root, str(path.relative_to(copy.root)))
        chosen = sample(mutants, options.size, options.seed)
        copy.survey()
        for mutant in chosen:
            outcome, test = copy.attempt(mutant)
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
