"""usage: python -m tests.bench [guest] [scaling] [--reuse-guest]"""

import shutil
import sys
from pathlib import Path

from tests.bench import scaling
from tests.vm.lab.deploy import deploy
from tests.vm.lab.machine import Machine


def in_guest(is_ours):
    machine = Machine()
    try:
        if is_ours:
            machine.up("6.12")
        deploy(machine)
        shutil.copy(Path(__file__).with_name("beside_tuned.py"), machine.io)
        code, output = machine.ask("python3 /io/beside_tuned.py", timeout=3000)
        print(output, flush=True)
        if code:
            sys.exit(code)
    finally:
        if is_ours:
            machine.down()


parts = {"guest", "scaling"} & set(sys.argv) or {"guest", "scaling"}
if "guest" in parts:
    in_guest("--reuse-guest" not in sys.argv)
if "scaling" in parts:
    scaling.main()
