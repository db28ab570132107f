"""usage: python -m tests.vm.lab VERB

build [SUITE]       make the image of bookworm, bullseye or trixie (needs root; done once)
up [SUITE [6.1]]    boot a fresh guest
deploy              copy this checkout's tuneprof into it
sh [COMMAND]        run COMMAND, or standard input, in it as root
reboot              reboot cleanly; the disk is kept
powercut            stop without syncing, and boot
down                stop the guest and drop its disk
"""

import sys

from . import image
from .deploy import deploy
from .machine import Machine

machine = Machine()


def sh(command=None):
    code, output = machine.ask(command or sys.stdin.read())
    sys.stdout.write(output)
    sys.exit(code)


VERBS = {
    "build": image.ensure,
    "up": lambda suite="bookworm", series="": machine.up(series, suite),
    "deploy": lambda: deploy(machine),
    "sh": sh,
    "reboot": machine.reboot,
    "powercut": machine.powercut,
    "down": machine.down,
}
if len(sys.argv) < 2 or sys.argv[1] not in VERBS:
    sys.exit(__doc__)
VERBS[sys.argv[1]](*sys.argv[2:])
