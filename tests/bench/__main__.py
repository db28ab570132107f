"""usage: python -m tests.bench [PART...] [--reuse-guest]

The parts in the guest are commands, lifetimes, idle, boot, migrated and disks.
Outside it: switch, scaling, audit, search and kubernetes.
"""

import json
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from tests.vm.lab.deploy import deploy
from tests.vm.lab.machine import Machine

IN_GUEST = ("commands", "lifetimes", "idle", "boot", "migrated", "disks")
OUTSIDE = ("switch", "scaling", "audit", "search", "kubernetes")


class Figures:
    def __init__(self, machine):
        self.machine = machine
        self.found = defaultdict(lambda: defaultdict(list))

    def measure(self, *words):
        command = f"python3 /io/beside_tuned.py {' '.join(words)}"
        code, output = self.machine.ask(
            f"set -o pipefail; {command} | tee -a /io/figures.log", 3000
        )
        if code:
            sys.exit(output)
        for label, program, value in map(json.loads, output.splitlines()):
            self.found[label][program].append(value)

    def measure_part(self, part):
        if part == "disks":
            self.measure("disks", "tuneprof")
            self.machine.powercut()
            self.measure("disks", "tuned")
            return
        for program in ("tuned", "tuneprof") if part == "boot" else ():
            self.measure("enable", program)
            self.machine.reboot()
            self.measure("booted", program)
        self.measure(part)

    def print(self, labels):
        for label in labels:
            ours = self.found[label]["tuneprof"]
            theirs = self.found[label.removesuffix(", migrated")]["tuned"]
            row = f"{label:58} tuneprof {median(ours):8.2f}" if ours else ""
            if ours and theirs and median(theirs):
                ratios = [a / b for a, b in zip(ours, theirs) if b]
                row += f"  TuneD {median(theirs):8.2f}  ratio {median(ours) / median(theirs):.2f}"
                row += f" ({min(ratios):.2f} to {max(ratios):.2f})" * (len(ratios) > 1)
            print(row, end="\n" * bool(row), flush=True)


def in_guest(parts, is_ours):
    machine = Machine()
    try:
        if is_ours:
            machine.up("6.12")
        deploy(machine)
        shutil.copy(Path(__file__).with_name("beside_tuned.py"), machine.io)
        figures = Figures(machine)
        figures.measure("prepare")
        for part in parts:
            known = set(figures.found)
            figures.measure_part(part)
            figures.print([label for label in figures.found if label not in known])
    finally:
        if is_ours:
            machine.down()


parts = [word for word in sys.argv[1:] if word[0] != "-"] or [*IN_GUEST, *OUTSIDE]
if unknown := set(parts) - {*IN_GUEST, *OUTSIDE}:
    sys.exit(f"there is no part {unknown.pop()}\n{__doc__}")
if chosen := [each for each in IN_GUEST if each in parts]:
    in_guest(chosen, "--reuse-guest" not in sys.argv)
if "switch" in parts:
    from tests.bench import switch

    switch.main()
if "scaling" in parts:
    from tests.bench import scaling

    scaling.main()
if "audit" in parts:
    from tests.bench import scaling

    scaling.audits()
if "search" in parts:
    from tests.bench import search

    search.main()
if "kubernetes" in parts:
    from tests.bench import kubernetes

    kubernetes.main()
