"""Every operation through every interface, on a small host and on one ten times as large.

usage: python -m tests.bench.wide [OPERATION...]
"""

import argparse
import contextlib
import io
import os
import random
import shutil
import tempfile
import time
from pathlib import Path
from unittest import mock

from tests.bench import cost, wide_bus, wide_cases, wide_hosts
from tests.bench.wide_cases import CASES, LEFT_OUT, VERIFY
from tuneprof import api, cli
from tuneprof.host.snapshot import SnapshotHost
from tuneprof.operations.table import COMMANDS, OPERATIONS

MOST_GROWTH, MOST_VERIFIES = 11, 2
COMMAND_LINE, API, BUS = "command line", "API", "D-Bus"


def interfaces_of(operation):
    offers = {
        COMMAND_LINE: operation.name in COMMANDS,
        API: hasattr(api, operation.name),
        BUS: operation.methods,
    }
    return [name for name, is_offered in offers.items() if is_offered]


def copy(source, target):
    """Copies only what differs, since a large host has too many files to copy for each run."""
    target.mkdir(exist_ok=True)
    wanted, found = map(_entries, (source, target))
    for path, stamp in sorted(found - wanted, reverse=True):
        (os.unlink if stamp else os.rmdir)(target / path)
    for path, stamp in sorted(wanted - found):
        if not stamp:
            os.mkdir(target / path)
        (shutil.copy2 if stamp else shutil.copymode)(
            source / path, target / path, follow_symlinks=False
        )
    return target


def _entries(folder):
    """Gives each path below it, and for all but a folder the time at which that was written."""
    formats = ["-type", "d", "-printf", "%P\t\n", "-o", "-printf", "%P\t%T@\n"]
    lines = cost.output_of(["find", folder, "-mindepth", "1", *formats]).decode().splitlines()
    return {tuple(line.split("\t")) for line in lines}


class Site:
    """A host of one size, untuned and tuned. A case that writes is given a copy."""

    def __init__(self, folder, sizes, seed):
        self.folder, self.layers = folder, wide_hosts.layers_of(sizes)
        self.untuned, self.tuned = folder / "untuned", folder / "tuned"
        if not (folder / "built").exists():
            shutil.rmtree(folder, ignore_errors=True)
            host = wide_hosts.build(self.tuned, sizes, seed)
            copy(self.tuned, self.untuned)
            wide_hosts.tune(host, sizes, seed)
            (folder / "built").touch()

    def prepared_for(self, case):
        if not case.before:
            return self.tuned
        root = copy(self.tuned, self.folder / "prepared")
        for line in case.before:
            self._prepare(root, wide_cases.words_of(line, root, self.layers))
        return root

    def _prepare(self, root, words):
        if words == ["!reboot"]:
            for tree in ("proc", "sys"):
                copy(self.untuned / tree, root / tree)
            (root / "proc/sys/kernel/random/boot_id").write_text("boot-2\n")
            shutil.rmtree(root / "run", ignore_errors=True)
            return
        if words == ["!wait"]:
            time.sleep(2)
            return
        printed = io.StringIO()
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(SnapshotHost, "wake_daemon", lambda host: True))
            stack.enter_context(contextlib.redirect_stdout(printed))
            stack.enter_context(contextlib.redirect_stderr(printed))
            assert cli.main(["--root", str(root), *words]) == 0, printed.getvalue()


class Meter:
    def __init__(self, python, address):
        self.python, self.address = python, address

    def measure(self, case, interface, site, root):
        if not case.only_reads:
            root = copy(root, site.folder / "copy")
            shutil.rmtree(f"{root}.out", ignore_errors=True)
        words = wide_cases.words_of(case.line, root, site.layers)
        if interface == COMMAND_LINE:
            return cost.of_command(root, words, case.exits)
        if interface == API:
            return cost.of_call(root, words[0], wide_cases.keywords_of(words), case.exits)
        calls = [*(line.split() for line in case.as_the_caller), words]
        return wide_bus.of_calls(self.python, self.address, root, [*map(wide_cases.call_of, calls)])

    def rows(self, case, sites, rounds, interfaces, counts_verifies):
        """The hosts take turns, so that a drifting machine slows both alike."""
        runs = [(case, site, site.prepared_for(case)) for site in sites]
        runs += [(VERIFY, sites[0], sites[0].tuned)] * (case.only_reads and counts_verifies)
        for interface in (each for each in interfaces_of(case.operation) if each in interfaces):
            turns = [[self.measure(c, interface, *at) for c, *at in runs] for _ in range(rounds)]
            yield row(f"{case.line[:34]:34} {interface:12}", *map(cost.middle, zip(*turns)))


def row(title, small, large, verify=None):
    text = f"{title} {cost.growth(small, large)}"
    is_missed = any(after > MOST_GROWTH * before for before, after in zip(small, large))
    if verify:
        text += f", {small.seconds / verify.seconds:.1f} verifies"
        is_missed |= small.seconds > MOST_VERIFIES * verify.seconds
    return text + ": MISSED" * is_missed


def _options(words):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("operations", nargs="*", metavar="OPERATION", help="default: all")
    add("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
    add("--rounds", type=int, default=5, help="how many runs make a median (default: 5)")
    add("--scale", type=int, default=1, help="make both hosts this many times as large")
    add("--way", action="append", choices=wide_hosts.SMALL, help="grow only in this way")
    add("--by", action="append", choices=(COMMAND_LINE, API, BUS), help="use only this interface")
    add("--keep", type=Path, metavar="DIR", help="keep the hosts here, for a rerun or a profiler")
    options = parser.parse_args(words)
    if unknown := set(options.operations) - OPERATIONS.keys():
        parser.error(f"there is no operation {min(unknown)}")
    return options


def _sites(options, folder):
    small = {way: count * options.scale for way, count in wide_hosts.SMALL.items()}
    large = small | {way: 10 * small[way] for way in options.way or small}
    grown = ", ".join(f"{small[way]:,} to {large[way]:,} {way}" for way in small)
    print(f"Seed {options.seed}: {grown}", flush=True)
    return [
        Site(folder / "-".join(map(str, (options.seed, *sizes.values()))), sizes, options.seed)
        for sizes in (small, large)
    ]


def main(words=()):
    options = _options(words)
    chosen, interfaces = options.operations or OPERATIONS, options.by or [COMMAND_LINE, API, BUS]
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        sites = _sites(options, options.keep.resolve() if options.keep else scratch)
        if python := wide_bus.python_for_the_bus():
            meter = Meter(python, stack.enter_context(wide_bus.private_bus(scratch)))
        else:
            print("D-Bus is left out: it needs dbus-daemon, dbus-python and PyGObject")
            meter, interfaces = Meter(None, None), [each for each in interfaces if each != BUS]
        for name in chosen:
            if name in LEFT_OUT:
                print(f"{name} is left out: {LEFT_OUT[name]}")
            for case in (case for case in CASES if case.operation.name == name):
                for text in meter.rows(case, sites, options.rounds, interfaces, options.scale == 1):
                    print(text, flush=True)


if __name__ == "__main__":
    main(None)
