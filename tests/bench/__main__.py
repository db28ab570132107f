"""usage: python -m tests.bench [PART...] [--reuse-guest]

The parts in the guest are commands, lifetimes, idle, boot, migrated, disks and udev.
They are run in three new guests, or in as many as $BOOTS says.
Outside it: switch, scaling, wide, audit, search and kubernetes.
"""

import json
import os
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from tests.vm.lab.deploy import deploy
from tests.vm.lab.machine import Machine

BOOTS = int(os.environ.get("BOOTS", 3))
IN_GUEST = ("commands", "lifetimes", "idle", "boot", "migrated", "disks", "udev")
OUTSIDE = ("switch", "scaling", "wide", "audit", "search", "kubernetes")


class Boot:
    """The figures of one new guest."""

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
        if part in ("disks", "udev"):  # A new boot is much quicker than to remove the disks.
            for program in ("tuneprof", "tuned" if part == "disks" else "nothing"):
                self.measure(part, program)
                self.machine.powercut()
            return
        for program in ("tuned", "tuneprof") if part == "boot" else ():
            self.measure("enable", program)
            self.machine.reboot()
            self.measure("booted", program)
        self.measure(part)

    def pair(self, label):
        """Our median, and that of what it is set beside."""
        others = self.found.get(label.removesuffix(", migrated"), defaultdict(list))
        sides = self.found[label]["tuneprof"], others["tuned"] or others["nothing"]
        return [median(side) if side else 0 for side in sides]


def print_figures(boots):
    print(f"After {len(boots)} of {BOOTS} boots:")
    for label in list(boots[0].found):
        pairs = [boot.pair(label) for boot in boots]
        ours, theirs = map(median, zip(*pairs))
        row = f"{label:66} {ours:8.2f}"
        if ratios := [a / b for a, b in pairs if b]:
            row += f" beside {theirs:8.2f}: {median(ratios):.2f}"
            row += f" ({min(ratios):.2f} to {max(ratios):.2f})"
        print(row, flush=True)


def in_guest(parts, is_ours):
    machine = Machine()
    try:
        if is_ours:
            machine.up("6.12")
        deploy(machine)
        shutil.copy(Path(__file__).with_name("beside_tuned.py"), machine.io)
        boot = Boot(machine)
        boot.measure("prepare")
        for part in parts:
            boot.measure_part(part)
        return boot
    finally:
        if is_ours:
            machine.down()


parts = [word for word in sys.argv[1:] if word[0] != "-"] or [*IN_GUEST, *OUTSIDE]
if unknown := set(parts) - {*IN_GUEST, *OUTSIDE}:
    sys.exit(f"there is no part {unknown.pop()}\n{__doc__}")
if "migrated" in parts:  # It is set beside TuneD's commands in the same boot.
    parts.append("commands")
if chosen := [each for each in IN_GUEST if each in parts]:
    boots = []
    for _ in range(BOOTS):
        boots.append(in_guest(chosen, "--reuse-guest" not in sys.argv))
        print_figures(boots)
if "switch" in parts:
    from tests.bench import switch

    switch.main()
if "scaling" in parts:
    from tests.bench import scaling

    scaling.main()
if "wide" in parts:
    from tests.bench import wide

    wide.main()
if "audit" in parts:
    from tests.bench import scaling

    scaling.audits()
if "search" in parts:
    from tests.bench import search

    search.main()
if "kubernetes" in parts:
    from tests.bench import kubernetes

    kubernetes.main()
