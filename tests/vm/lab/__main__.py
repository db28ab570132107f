"""usage: python -m tests.vm.lab VERB

build [GUEST]       make a guest's image (needs root; done once)
up [GUEST [6.1]]    boot a fresh guest
deploy              copy this checkout's tuneprof into it
sh [COMMAND]        run COMMAND, or standard input, in it as root
reboot              reboot cleanly; the disk is kept
powercut            stop without syncing, and boot
down                stop the guest and drop its disk

GUEST is bookworm (the default), bullseye or trixie; arm64 or ppc64el; grub or systemd-boot.
"""

import sys

from . import image, small_guests
from .deploy import deploy
from .machine import Machine

machine = Machine()


def sh(command=None):
    code, output = machine.ask(command or sys.stdin.read())
    sys.stdout.write(output)
    sys.exit(code)


def build(guest="bookworm"):
    small_guests.IMAGES.get(guest, image.ensure)(guest)


def up(guest="bookworm", series=""):
    if guest in small_guests.IMAGES:
        small_guests.up(machine, guest)
    else:
        machine.up(series, guest)


VERBS = {
    "build": build,
    "up": up,
    "deploy": lambda: deploy(machine),
    "sh": sh,
    "reboot": machine.reboot,
    "powercut": machine.powercut,
    "down": machine.down,
}
if len(sys.argv) < 2 or sys.argv[1] not in VERBS:
    sys.exit(__doc__)
VERBS[sys.argv[1]](*sys.argv[2:])
